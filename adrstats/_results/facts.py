"""The lines at the head of the summary."""

import numpy as np

from adrstats._formula import format_names
from adrstats._optimize import Status
from adrstats._report import Facts
from adrstats._results.fitted import Fitted
from adrstats._results.tables import get_known_path, list_selected_terms
from adrstats._results.validation import describe_folds

# Characters of a formula: four lines.
_MAX_FORMULA_LENGTH = 260
# Another dimension is named if it has at least this probability.
_PLAUSIBLE_WEIGHT = 0.1


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_formula(fitted: Fitted) -> str:
    formula = " ".join(fitted.design.formula.split())
    if len(formula) <= _MAX_FORMULA_LENGTH:
        return formula
    head = formula[:_MAX_FORMULA_LENGTH].rpartition("+")[0] or formula[:_MAX_FORMULA_LENGTH]
    return f"{head.strip()} + ... ({format_count(len(fitted.design.index.terms), 'term')})"


def _format_share(value: float) -> str:
    """Return three decimals, or as many as distinguish the value from 1."""
    if not np.isfinite(value):
        return "undefined"
    return f"{value:.{3 if abs(1 - value) < 1e-12 else int(np.clip(1 - np.log10(abs(1 - value)), 3, 6))}f}"


def _format_metric(name: str, value: float) -> str:
    return _format_share(value) if name in ("R-squared", "AUC", "concordance") else f"{value:.4g}"


def _describe_held_out(fitted: Fitted) -> str:
    metrics = fitted.estimate.get_validation_scores().metrics
    if len(fitted.design.response_columns) > 1:
        values = [
            f"{_format_share(value)} for {name}"
            for name, value in zip(fitted.response_labels, metrics["R-squared"], strict=True)
        ]
        text = f"R-squared {format_names(values, 6)}"
    else:
        text = ", ".join(
            f"{name} {_format_metric(name, value[0])}" for name, value in list(metrics.items())[:2]
        )
    return f"{text} ({describe_folds(fitted)})"


def _describe_in_sample(fitted: Fitted) -> str:
    estimate, family, totals = fitted.estimate, fitted.estimate.family, fitted.estimate.get_totals()
    name = (
        "R-squared"
        if family.is_quadratic
        else "pseudo R-squared"
        if family.has_shape or family.has_likelihood_risk
        else "deviance explained"
    )
    parts = [f"{name} {_format_share(family.compute_explained_share(totals.risk, totals.null_risk))}"]
    if family.is_quadratic and family.has_free_dispersion:
        parts.append(
            "residual s.d. "
            f"{estimate.scaling.y_scale * np.sqrt(estimate.dispersion * estimate.scaling.weight_scale):.4g}"
        )
    elif family.dispersion_range[1] > 1:
        parts.append(f"dispersion {estimate.dispersion * estimate.scaling.weight_scale:.3g}")
    status = "converged" if estimate.model.status is Status.CONVERGED else "NOT converged"
    return f"{', '.join(parts)}, {estimate.df:.1f} df; {status}"


def _describe_dimension(fitted: Fitted) -> str:
    estimate, options = fitted.estimate, fitted.estimate.options
    text = format_count(estimate.path.dim, estimate.index_class.unit)
    if estimate.stack is not None:
        return f"{text}, in the member with most weight"
    if options.dim is not None or not estimate.index_class.has_path:
        return text + ", fixed by dim=" * (options.dim is not None)
    text += f', chosen by select="{options.select.kind}"' + (
        f" up to max_dim={options.max_dim}" if options.max_dim is not None else ""
    )
    weights = estimate.compute_dimension_weights(get_known_path(fitted))
    if estimate.decision.label != "criterion" or len(weights) < 2:
        return text
    others = [
        f"{weight:.0%} for {dim}"
        for dim, weight in weights.items()
        if weight >= _PLAUSIBLE_WEIGHT and dim != estimate.path.dim
    ]
    return (
        f"{text} with probability {min(weights[estimate.path.dim], 0.99):.0%}"
        + f" ({', '.join(others)})" * bool(others)
    )


def _describe_index(fitted: Fitted) -> str:
    estimate, kept, total = fitted.estimate, len(list_selected_terms(fitted)), len(fitted.design.index.terms)
    text = estimate.index_class.name + (f", using {kept:,} of {total:,} terms" if 0 < kept < total else "")
    if estimate.stack is not None:
        return f"an ensemble of {format_count(len(estimate.stack.members), 'fit')}, led by {text}"
    return text + ", chosen automatically" * (estimate.comparison is not None)


def create_facts(fitted: Fitted) -> Facts:
    """The held-out fit is among them only if it has been computed."""
    design, estimate, model, family = (
        fitted.design,
        fitted.estimate,
        fitted.get_model(),
        fitted.estimate.family,
    )
    facts = {"Formula": _format_formula(fitted)}
    for name in ("linear", "weights", "offset", "groups", "subset"):
        if (value := fitted.keywords[name]) is not None:
            facts[name.capitalize()] = value if isinstance(value, str) else "an array"
    if not (family.is_quadratic and family.has_free_dispersion):
        facts["Family"] = f"{family.label}, {family.link_name} link" + (
            f"; success is {design.success}" if design.success else ""
        )
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in fitted.dropped.items() if count)
    units = (
        f" in {estimate.group_count:,} groups"
        if estimate.group_count
        else f", of which {estimate.unit_count:,} are distinct"
        if estimate.unit_count
        else ""
    )
    facts["Rows"] = f"{estimate.row_count:,} used{units}" + (f"; dropped {dropped}" if dropped else "")
    if "validation" in estimate.cache:
        facts["Held-out fit"] = _describe_held_out(fitted)
    if design.index.terms:
        facts |= {"Dimension": _describe_dimension(fitted), "Index": _describe_index(fitted)}
    if model.dim:
        facts["Link"] = estimate.method.link.describe_link(model)
    if (variance := estimate.path.adjustment.variance) is not None:
        facts["Variance"] = (
            f"{'rises' if variance.slope > 0 else 'falls'} with the mean, and the fit weights the rows by it"
        )
    return Facts("", facts | {"In-sample fit": _describe_in_sample(fitted)})
