"""The remarks at the foot of the summary."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from adrstats._formula import format_names
from adrstats._optimize import Status
from adrstats._results.fitted import OUTLIER_REASON, Fitted
from adrstats._results.fitting import format_outliers
from adrstats._results.tables import get_known_path
from adrstats._selection.dimension_search import select_dim
from adrstats._selection.dimension_tests import LEVEL

# Classes may be separated if this share of the fitted probabilities are all but 0 or 1.
_CERTAIN_SHARE = 0.05
# Below this many clusters, errors that rest on their totals are themselves uncertain.
_FEW_CLUSTERS = 20
# Overdispersion is clear from this size on, if it is also significant at the second value.
_MIN_DISPERSION, _DISPERSION_LEVEL = 1.3, 0.001


def explain_dimension_tests(fitted: Fitted, pvalues: pd.Series) -> list[str]:
    """Return why the tests, read in order, stop at another dimension than the fit's."""
    estimate, options, dim = fitted.estimate, fitted.estimate.options, fitted.estimate.path.dim
    level, index_class = getattr(options.select, "alpha", LEVEL), estimate.index_class
    is_rejected, lead = pvalues < level, f"At the {100 * level:g}% level"
    if is_rejected.get(dim, False):
        is_bounded = index_class.max_dim is not None and dim >= index_class.max_dim
        step = "update(index='sdr')" if is_bounded else f"update(dim={dim + 1})"
        is_free = options.dim is None and options.max_dim != dim and not is_bounded
        cause = f', though too weak for select="{options.select.kind}" to keep' if is_free else ""
        return [f"{lead} the tests reject dimension {dim}: some structure is left{cause}. See {step}."]
    below = is_rejected[is_rejected.index < dim]
    if below.all():
        return []
    if below.iloc[-1]:
        return [
            f"{lead} the test of dimension {below.idxmin()} does not reject, but that of {below.index[-1]} "
            "does, which "
            f"establishes {dim}. Each looks one step ahead, and some {index_class.unit}s help only together."
        ]
    first = below.index[np.flatnonzero(below).max(initial=-1) + 1]
    cause = f" They ask for more evidence than the choice does: {dim} may predict better but is not proven."
    return [f"{lead} the tests do not reject dimension {first}.{cause if options.dim is None else ''}"]


def _list_data_notes(fitted: Fitted) -> list[str]:
    design, estimate, notes = fitted.design, fitted.estimate, []
    if count := fitted.dropped.get(OUTLIER_REASON):
        rows = format_outliers(fitted.outliers) or f"{count:,} of the rows"
        notes.append(f"Excluded as gross errors: {rows}. outliers='keep' fits every row.")
    if aliased := [*design.index.aliased, *design.linear.aliased]:
        notes.append(f"Aliased, and so left out as constant or collinear: {format_names(aliased)}.")
    if estimate.unit_count and not estimate.group_count:
        notes.append("Identical rows count as one observation in folds, smoothing and standard errors.")
    if estimate.path.adjustment.fences is not None:
        columns = np.flatnonzero(np.isfinite(estimate.path.adjustment.fences[0]))
        if names := fitted.get_column_names(np.intersect1d(columns, estimate.model.used_columns)):
            notes.append(
                f"The index sees the far tails of {format_names(names, 5)} on a logarithmic scale, which "
                "fits better."
            )
    return notes


def list_fit_notes(fitted: Fitted) -> list[str]:
    """Return what a reader should know of the data and the fit."""
    design, estimate, model, options = (
        fitted.design,
        fitted.estimate,
        fitted.get_model(),
        fitted.estimate.options,
    )
    notes, totals = (
        _list_data_notes(fitted) + (estimate.method.link.list_notes(model) if model.dim else []),
        estimate.get_totals(),
    )
    if (
        not model.dim
        and options.dim is None
        and options.max_dim != 0
        and design.index.terms
        and estimate.stack is None
    ):
        notes.append("Dimension 0: no predictor of the index was found to help.")
    if model.status is not Status.CONVERGED:
        notes.append(f"The solver {model.status}, so the fit may be off its optimum.")
    criteria, max_dim = (
        get_known_path(fitted).criteria,
        estimate.method.plan.get_max_dim(len(estimate.scaling.order)),
    )
    if (
        estimate.decision.label == "criterion"
        and estimate.method.plan.dim is None
        and (best := select_dim(criteria, max_dim)) > model.dim
    ):
        notes.append(
            f"The search saw no promising start for dimension {best}, but its fit for this table has the "
            f"best criterion. See update(dim={best})."
        )
    if totals.certain_share > _CERTAIN_SHARE:
        notes.append(
            "Many fitted probabilities are all but 0 or 1. If the classes are separated, only the penalty "
            "keeps the fit finite, and its standard errors mean little."
        )
    if (
        (alternative := estimate.family.overdispersed_alternative)
        and estimate.dispersion > _MIN_DISPERSION
        and chdtrc(estimate.test_df, estimate.test_df * estimate.dispersion) < _DISPERSION_LEVEL
    ):
        notes.append(
            f"The counts are overdispersed by a factor of {estimate.dispersion:.3g}. The standard errors "
            f"allow for that, but family='{alternative}' would weight the rows better."
        )
    factors = [
        term for term, positions in design.index.terms.items() if design.index.categorical[positions[0]]
    ]
    if factors and model.dim and estimate.index_class.is_identified:
        notes.append(
            f"With factors in the index ({format_names(factors, 3)}) the dimension is a working one. linear= "
            "moves them out of it."
        )
    return notes


def list_inference_notes(fitted: Fitted) -> list[str]:
    """Return what the tests and the intervals take for granted."""
    estimate, notes = fitted.estimate, []
    if estimate.group_count:
        groups = fitted.keywords["groups"]
        notes.append(
            "Tests and intervals use clustered standard errors, by "
            f"{groups if isinstance(groups, str) else 'group'}."
        )
    elif fitted.has_intervals and not estimate.model.likelihood.is_coupled:
        notes.append("Tests and intervals use robust (sandwich) standard errors.")
    if estimate.stack is not None:
        notes.append(
            "The effects are the ensemble's. The tests and the other tables are those of the member with "
            "most weight."
        )
    if estimate.comparison is not None:
        notes.append("Tests and intervals are conditional on the chosen class.")
    if estimate.group_count is not None and estimate.group_count < _FEW_CLUSTERS:
        notes.append(f"With only {estimate.group_count} groups, clustered tests have little power.")
    if not estimate.method.link.is_differentiable:
        notes.append("The tests come from refits with the smooth link.")
    if not estimate.index_class.is_calibrated:
        notes.append("The level of these p-values was not simulated for your own index class.")
    return notes
