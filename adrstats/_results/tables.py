"""The tables of risks, tests and parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from adrstats._checks import check_choice
from adrstats._data.sample import Sample
from adrstats._errors import Unavailable
from adrstats._index_maps.base import Description, DescriptionInputs, get_coordinate_names
from adrstats._inference.pvalues import adjust_pvalues, compute_wald_tail, convert_to_normal_score
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import compute_directions, estimate_linear_terms
from adrstats._solvers.model import Path
from adrstats._typing import Array

_ADJUSTMENTS = ("bonferroni", "holm", "fdr_bh", "fdr_by")
# An index is described from at most this many rows.
_DESCRIPTION_ROWS = 20_000
# A direction acts on an output if permuting it has this excess chi-squared, and this share of the output's.
_MIN_CHI_SQUARED, _MIN_SHARE = 15.0, 0.02


def get_known_path(fitted: Fitted) -> Path:
    """Return the longest path that needs no further fit."""
    return fitted.estimate.cache.get("extended_path", fitted.estimate.path)


def create_risk_table(fitted: Fitted, cross_validated: bool = True) -> pd.DataFrame:
    estimate, unit, decision = fitted.estimate, fitted.risk_unit, fitted.estimate.decision
    path = estimate.extended_path if cross_validated else get_known_path(fitted)
    decided = path.criteria if decision.label == "criterion" else decision.values
    columns: dict[str, Any] = {
        "df": [model.df for model in path.models.values()],
        "risk": [unit * model.risk for model in path.models.values()],
        decision.label: [
            decided.get(dim, np.nan) * (unit if decision.is_risk else 1.0) for dim in path.models
        ],
    }
    if cross_validated:
        columns["cv_risk"], columns["cv_se"] = unit * estimate.get_cv_risks().T
    return pd.DataFrame(columns, pd.Index(list(path.models), name="dim"))


def compute_dimension_weights(fitted: Fitted) -> pd.Series:
    weights = fitted.estimate.compute_dimension_weights(
        fitted.estimate.extended_path if fitted.estimate.data else get_known_path(fitted)
    )
    return pd.Series(list(weights.values()), pd.Index(list(weights), name="dim"), name="weight")


def create_dimension_tests(fitted: Fitted, repeats: int | None = None) -> pd.DataFrame:
    estimate = fitted.estimate
    (z, counts), dims = estimate.get_dimension_statistics(repeats).T, list(estimate.extended_path.models)
    is_identified = estimate.index_class.is_identified and not any(fitted.design.index.categorical)
    hypotheses = [
        f"d <= {dim}"
        if is_identified or not dim
        else f"{[*dims, dim + 1][k + 1]} predicts no better than {dim}"
        for k, dim in enumerate(dims[: len(z)])
    ]
    columns = {"hypothesis": hypotheses, "statistic": z, "pvalue": ndtr(-z), "splits": counts.astype(int)}
    return pd.DataFrame(columns, pd.Index(dims[: len(z)], name="dim", dtype=int))


def list_selected_terms(fitted: Fitted) -> tuple[str, ...]:
    used = set(fitted.estimate.scaling.order[fitted.get_model().used_columns].tolist())
    return tuple(
        term for term, positions in fitted.design.index.terms.items() if used.intersection(positions)
    )


def _get_linear_tails(fitted: Fitted) -> Array:
    def compute_tails() -> Array:
        smooth = fitted.estimate.smooth
        values, deviations = estimate_linear_terms(fitted, smooth.get_posterior(is_relaxed=True))
        units = np.hypot.reduce(deviations, axis=2) + 1e-300
        values, deviations = values / units, deviations / units[:, :, None]
        blocks = (
            (values[list(at)].ravel(), deviations[list(at)].reshape(-1, deviations.shape[2]))
            for at in fitted.design.linear.terms.values()
        )
        return np.array([compute_wald_tail(own, root @ root.T, smooth.test_df) for own, root in blocks])

    return (
        fitted.estimate.compute_once("linear_tests", compute_tails)
        if fitted.design.linear.terms
        else np.zeros(0)
    )


def add_adjusted_pvalues(table: pd.DataFrame, adjust: str | None) -> pd.DataFrame:
    if adjust is None:
        return table
    method, pvalues = check_choice("adjust", adjust, _ADJUSTMENTS), table["pvalue"].to_numpy(copy=True)
    if (is_known := np.isfinite(pvalues)).any():
        pvalues[is_known] = adjust_pvalues(pvalues[is_known], method)
    return table.assign(adjusted_pvalue=pvalues)


def create_predictor_tests(fitted: Fitted) -> pd.DataFrame:
    design, selected = fitted.design, set(list_selected_terms(fitted))
    tails = np.append(fitted.estimate.get_term_tails(), _get_linear_tails(fitted))
    roles = [
        "index" if term in selected else "dropped" if fitted.get_model().dim else "unused"
        for term in design.index.terms
    ]
    columns = {
        "role": roles + ["linear"] * len(design.linear.terms),
        "statistic": list(map(convert_to_normal_score, tails)),
        "pvalue": np.exp(tails),
    }
    return pd.DataFrame(columns, pd.Index([*design.index.terms, *design.linear.terms], name="term"))


def create_linearity_test(fitted: Fitted) -> pd.Series:
    tail = fitted.estimate.get_linearity_tail()
    return pd.Series({"statistic": convert_to_normal_score(tail), "pvalue": np.exp(tail)}, name="linear link")


def _describe_outputs(fitted: Fitted, sample: Sample) -> Description:
    """Return which directions act on which outputs, from the change when one coordinate is permuted."""
    model, labels = fitted.get_model(), list(map(str, fitted.output_labels))
    weights = np.einsum(
        "aan->an", model.family.compute_derivatives(sample, model.predict_eta(sample)).weights
    )
    h, view = model.transform(sample.x), model.orientation.view
    values, shifts = model.compute_link(h), view @ (np.roll(h, 1, axis=1) - h)
    changes = [
        model.compute_link(h + np.outer(axis, shift)) - values
        for axis, shift in zip(np.linalg.inv(view).T, shifts, strict=True)
    ]
    statistics = fitted.estimate.row_count * (weights * np.square(changes)).mean(axis=2).T / 2
    shares = statistics / (statistics.sum(axis=1, keepdims=True) + 1e-300)
    # Noise alone gives an output a chi-squared of about its degrees of freedom.
    acts = (statistics > _MIN_CHI_SQUARED + 2 * model.df / len(labels)) & (shares > _MIN_SHARE)
    columns: dict[str, Any] = dict(zip(labels, shares, strict=True))
    columns["acts on"] = [", ".join(np.compress(column, labels)) or "none clearly" for column in acts.T]
    return Description(
        "What each direction moves",
        get_coordinate_names(model.dim),
        columns,
        "Each column is the relative importance of the directions for one output.",
    )


def get_descriptions(fitted: Fitted) -> list[Description]:
    """Return the index class's own tables about the chosen h."""
    estimate, model = fitted.estimate, fitted.get_model()

    def describe_index() -> list[Description]:
        sample, tables = estimate.sample.sample_rows(_DESCRIPTION_ROWS), []
        if not (model.has_loadings and estimate.index_class.screening == "own"):
            slopes = model.compute_slopes(model.transform(sample.x))[0]
            inputs = DescriptionInputs(
                model.select_inputs(sample.x),
                slopes,
                model.orientation.view,
                fitted.get_column_names(model.columns),
                estimate.scaling.take_columns(model.columns),
            )
            tables = estimate.index_class.describe_index(model.index, inputs)
        if model.family.output_count > 1 and not model.family.has_shared_penalty:
            tables.append(_describe_outputs(fitted, sample))
        return tables

    return estimate.compute_once("descriptions", describe_index) if model.dim else []


def describe_index(fitted: Fitted) -> dict[str, pd.DataFrame]:
    tables, model = (
        {table.title: pd.DataFrame(table.columns, list(table.rows)) for table in get_descriptions(fitted)},
        fitted.get_model(),
    )
    return ({"Directions": compute_directions(fitted, model, True)} if model.has_loadings else {}) | tables


def create_class_comparison(fitted: Fitted) -> pd.DataFrame:
    if (scores := fitted.estimate.comparison) is None:
        raise Unavailable("Only index='auto' compares classes. Call adr.compare to compare fits of your own.")
    frame = pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="index"))
    frame[["cv_risk", "cv_se"]] *= fitted.risk_unit
    return frame


def list_members(fitted: Fitted) -> dict[str, Fitted]:
    if (stack := fitted.estimate.stack) is None:
        raise Unavailable("Only index='ensemble' has members.")
    names = [
        f"{member.index_class.name} {member.path.dim}" if member.path.dim else "no index"
        for member in stack.members
    ]
    return {
        name: replace(fitted, estimate=member, pivots=None)
        for name, member in zip(names, stack.members, strict=True)
    }


def create_ensemble_table(fitted: Fitted) -> pd.DataFrame:
    names, stack = list(list_members(fitted)), fitted.estimate.stack
    assert stack is not None
    columns = {
        "index": [member.index_class.name for member in stack.members],
        "dim": [member.path.dim for member in stack.members],
        "weight": stack.weights,
    }
    return pd.DataFrame(columns, pd.Index(names, name="member")).assign(
        cv_risk=fitted.risk_unit * stack.risks[:, 0], cv_se=fitted.risk_unit * stack.risks[:, 1]
    )


def create_shape_table(fitted: Fitted) -> pd.DataFrame:
    estimate, family = fitted.estimate, fitted.estimate.family

    def describe_shape() -> dict[str, tuple[float, float]]:
        sample = estimate.sample
        shapes = family.describe_shape(sample, estimate.predict_eta(sample), estimate.scaling.y_scale)
        errors = np.sqrt(estimate.path.adjustment.design_effect) * np.array(
            [error for _, error in shapes.values()]
        )
        if family.is_coupled:  # the shape is profiled out, and so moves with the fit
            errors = np.linalg.norm(estimate.get_posterior(is_relaxed=True).shape_root, axis=1)
        return {
            name.format(*fitted.response_labels): (value, float(error))
            for (name, (value, _)), error in zip(shapes.items(), errors, strict=True)
        }

    shapes = estimate.compute_once("shape", describe_shape) if family.has_shape else {}
    return pd.DataFrame(list(shapes.values()), list(shapes), ["estimate", "se"], dtype=float)


def compute_random_variances(fitted: Fitted) -> Array:
    """Return the variance of each random intercept, in standard units."""
    model = fitted.get_model()
    if model.random is None:
        return np.zeros(0)
    # The penalty was fitted relative to the deviance's estimate of the dispersion, not to Pearson's.
    estimate = fitted.estimate
    dispersion = estimate.get_totals().risk * estimate.row_count / max(estimate.row_count - estimate.df, 1.0)
    limits = model.likelihood.get_dispersion_range(len(fitted.design.index.columns))
    return np.exp(-model.random.log_penalty) * np.clip(dispersion, *limits)


def _require_random_terms(fitted: Fitted) -> dict[str, tuple[str, ...]]:
    if not fitted.design.random_terms:
        raise Unavailable("The formula has no random intercept, such as + (1 | site).")
    return fitted.design.random_terms


def create_variance_components(fitted: Fitted) -> pd.DataFrame:
    terms, variances = (
        _require_random_terms(fitted),
        compute_random_variances(fitted) * fitted.output_scaling[1] ** 2,
    )
    return pd.DataFrame(
        {"levels": list(map(len, terms.values())), "variance": variances, "sd": np.sqrt(variances)},
        list(terms),
    )


def create_random_effects(fitted: Fitted) -> dict[str, pd.DataFrame]:
    terms, posterior = _require_random_terms(fitted), fitted.estimate.get_posterior(is_relaxed=False)
    errors = np.sqrt(posterior.effect_variances + (posterior.effect_root**2).sum(axis=1))
    values = np.column_stack([fitted.get_model().effects, errors]) * fitted.output_scaling[1]
    parts = np.split(values, np.cumsum(list(map(len, terms.values())))[:-1])
    return {
        name: pd.DataFrame(part, pd.Index(levels, name=name), ["estimate", "se"])
        for (name, levels), part in zip(terms.items(), parts, strict=True)
    }
