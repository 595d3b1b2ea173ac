"""The evidence for one fit over another, allowing for noise that is not as the likelihood assumes."""

import math
from typing import NamedTuple

import numpy as np

from adrstats._solvers.variable_projection import Fit
from adrstats._typing import Array

# A gain is also judged without up to this many units, and without at most one in this many.
_MAX_TRIMMED_COUNT, _UNITS_PER_TRIMMED = 3, 30


class Comparison(NamedTuple):
    #: Twice the log Bayes factor for the richer fit.
    advantage: float
    #: The factor by which the noise inflates the gain in likelihood.
    inflation: float
    #: The standard deviation of `advantage` over samples.
    error: float


def _compute_trimmed_sums(values: Array, largest: Array) -> Array:
    """Return the sum of the values, then the sum without the first of `largest`, the first two, ..."""
    return values.sum() - np.concatenate([[0.0], values[largest].cumsum()])


def compare_fits(simple: Fit, rich: Fit) -> Comparison:
    """Compare two fits to the same rows.

    Unequal variances, outliers and clusters inflate the gain in likelihood by the sandwich variance of the
    score along the fits' difference, over its model-based variance. One far unit can make that ratio huge
    though the gain owes little to it, so the gain also counts as it is without the few units that weigh most.
    """
    if not math.isfinite(rich.criterion) or not math.isfinite(simple.criterion):
        return Comparison(math.inf if math.isfinite(rich.criterion) else -math.inf, 1.0, 0.0)
    link, gain = rich.link, simple.value - rich.value
    sample, change = link.sample, (link.fixed_eta - simple.link.fixed_eta).T
    change = link.derivatives.apply_absorption(change)
    robust = sample.sum_units((change * rich.held_out_scores).sum(axis=0)) ** 2
    model_based = rich.scale * sample.sum_units(
        (link.derivatives.whiten_values(change[:, None])[0] ** 2).sum(axis=0)
    )
    largest = np.argsort(-robust)[: min(_MAX_TRIMMED_COUNT, len(robust) // _UNITS_PER_TRIMMED)]
    # A unit's part of the gain, to second order around the richer fit.
    parts = (
        model_based / rich.scale + 2 * sample.sum_units((change * link.derivatives.score).sum(axis=0))
    ) / rich.scale
    shares = _compute_trimmed_sums(parts, largest) / max(parts.sum(), 1e-300)
    gains = gain - (1 - np.minimum(shares, 1.0)) * max(min(parts.sum(), 2 * gain), 0.0)
    inflation = np.maximum(
        _compute_trimmed_sums(robust, largest) / (_compute_trimmed_sums(model_based, largest) + 1e-300), 1.0
    )
    best = int(np.argmax(gains / inflation))
    deflated = gain if gain <= 0 else float(gains[best] / inflation[best])
    cost = rich.cost - simple.cost
    if gain > 0 and cost > 0 and simple.index.dim:
        # The inflation also divides the information on the added parameters, which lowers their Occam factor.
        cost -= min(max(rich.index_df - simple.index_df, 0.0) * math.log(inflation[best]), cost / 2)
    return Comparison(deflated - cost, float(inflation[best]), 2 * math.sqrt(max(deflated, 1.0)))
