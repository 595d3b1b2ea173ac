"""The error of predictions from curvature and interactions that were too weak for the search to fit."""

import numpy as np

from adrstats._inference.pvalues import compute_quadratic_form
from adrstats._selection.dimension_tests import bound_functions, score_functions
from adrstats._solvers.tangent import Tangent
from adrstats._typing import Array

# The products of at most this many predictors are tested, and at most one product for this many units.
_MAX_COLUMN_COUNT, _UNITS_PER_PRODUCT = 12, 4


def estimate_missed_variance(tangent: Tangent) -> Array:
    """Return for each output the variance of what the fit lacks.

    The score statistic of the predictors and their products exceeds its degrees of freedom by the chi-squared
    of what they would add to the fit.
    """
    sample, model, derivatives = tangent.sample, tangent.linearization.model, tangent.derivatives
    count, variances = model.family.output_count, np.zeros(model.family.output_count)
    limit = min(int(np.sqrt(2 * len(sample.unit_starts) / _UNITS_PER_PRODUCT)), _MAX_COLUMN_COUNT)
    columns = np.append(model.used_columns, np.setdiff1d(np.arange(sample.x.shape[1]), model.used_columns))[
        :limit
    ]
    if not len(columns):
        return variances
    x, (first, second) = bound_functions(sample.x.T[columns]), np.triu_indices(len(columns))
    functions = np.vstack([x[first] * x[second], x[np.isin(columns, model.used_columns)]])
    for output in range(count):
        totals = sample.sum_units(score_functions(tangent, np.eye(count)[output][:, None, None] * functions))
        statistic, rank = compute_quadratic_form(totals.sum(axis=1), totals @ totals.T)
        # Each unit's own score is in the statistic's variance, which holds the statistic down.
        excess = statistic / max(1 - (statistic - rank) / totals.shape[1], 0.5) - rank
        variances[output] = (
            max(excess, 0.0)
            * tangent.scale
            * sample.design_effect
            / derivatives.weights[output, output].sum()
        )
    return variances
