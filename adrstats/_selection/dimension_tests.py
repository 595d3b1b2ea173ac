"""Cross-fitted tests that a richer fit finds nothing that a simpler one lacks."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from adrstats._data.sample import Sample
from adrstats._linalg.dense import TINY, center_rows
from adrstats._selection.crossfit import CrossFit
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.model import Model
from adrstats._solvers.tangent import Tangent
from adrstats._typing import Array

#: Given k and ℓ, it refits the k-th split into folds through ℓ.
type SplitFunction = Callable[[int, int], CrossFit]

#: The level at which the summary reads the tests.
LEVEL = 0.05
# The sum of K folds' statistics has variance 2K where each fold's test function is noise from the others
# (a degenerate U-statistic). A little more allows for that statistic's long right tail.
_POOLED_VARIANCE = 2.2
# Projections keep this share of the penalties, so that the fit's smoothing bias is projected away too.
_PENALTY_SHARE = 0.05
# A test function levels off at this many standard deviations, or its few far rows would decide the test.
_SATURATION = 2.0
# The mean of this many splits has less than half the spread of one. More would cost much and change little.
_MAX_SPLIT_COUNT = 6
# How far below and above the critical value one split leaves a test open. A statistic moves by about 0.5 from
# split to split. The range is longer above, where a fold's poor optimum could pass for a further direction.
_OPEN_RANGE = (-0.9, 1.6)
# The moments of a link only scale its polynomials, so this many rows give them.
_MOMENT_ROWS = 2000


def bound_functions(values: Array) -> Array:
    """Return tanh of each function along the last axis, centred and in its own standard deviations."""
    centered = center_rows(values)
    unit = _SATURATION * np.sqrt((centered * centered).mean(axis=-1, keepdims=True)) + 1e-9
    return unit * np.tanh(centered / unit)


def studentize_scores(sample: Sample, scores: Array) -> float:
    """Return a sum of per-row scores over the root of its units' sum of squares."""
    totals = sample.sum_units(scores)
    return float(totals.sum() / np.sqrt(totals @ totals + TINY))


def pool_statistics(statistics: Sequence[float]) -> float:
    """Return one z statistic from those of the folds. The largest is capped in case its fit failed."""
    if len(statistics) == 1:
        return statistics[0]
    ordered = np.sort(statistics)
    ordered[-1] = min(ordered[-1], ordered[-2] + 1.0)
    return float(ordered.sum() / np.sqrt(min(_POOLED_VARIANCE, len(ordered)) * len(ordered)))


def score_functions(tangent: Tangent, functions: Array) -> Array:
    """Return each row's score, (count, n), along the parts of functions (K, count, n) outside the tangent
    space.
    """
    novel = tangent.project_functions(functions, _PENALTY_SHARE)
    is_novel = (novel**2).sum(axis=(0, 2)) > 1e-8 * (functions**2).sum(axis=(0, 2))
    return (novel * tangent.derivatives.score[:, None]).sum(axis=0) * is_novel[:, None]


def compute_link_moments(model: Model, sample: Sample) -> Array | None:
    """Return `Linearization.link_moments`: those of a straight link, and None for any other."""
    if not model.dim or model.link.width > model.dim:
        return None
    values = model.compute_link(model.transform(sample.sample_rows(_MOMENT_ROWS).x))[0]
    return np.array([values.mean(), values.std() + 1e-100])


def _linearize_null(folds: CrossFit, dim: int) -> Tangent:
    """Return the tangent space of the fold's fit with the least risk on all the rows.

    The hypothesis allows any link and any index. A fold whose own fit missed the best index, or kept a
    straight link, would reject it as soon as its richer fit did better.
    """
    sample = folds.sample
    model = min(
        folds.get_models(dim),
        key=lambda each: each.family.compute_risk(sample, folds.predict_eta(each)).sum(),
    )
    return Tangent(Linearization(model, link_moments=compute_link_moments(model, sample)), sample)


def compute_improvement(simple: CrossFit, simple_dim: int, rich: CrossFit, rich_dim: int) -> float:
    """Return the z statistic of two sets of fits to the same folds.

    Each fold's richer fit, in which its held-out rows had no part, gives a test function: its departure from
    the best simpler fit, bounded and projected off that fit's tangent space. It multiplies the held-out
    scores.
    """
    tangent = _linearize_null(simple, simple_dim)
    etas = [
        model.predict_fixed(rich.sample.x, rich.sample.z)
        if model.random
        else rich.predict_eta(model) - rich.sample.offset
        for model in rich.get_models(rich_dim)
    ]
    scores = score_functions(
        tangent, bound_functions((np.array(etas) - tangent.jacobian.eta).transpose(2, 0, 1))
    )
    return pool_statistics(
        [studentize_scores(simple.sample, own * mask) for own, mask in zip(scores, simple.masks, strict=True)]
    )


def compute_dimension_statistics(
    first: CrossFit,
    split: SplitFunction,
    dims: Sequence[int],
    level: float = LEVEL,
    repeats: int | None = None,
) -> Array:
    """Return, for each of `dims` against the next, the mean z statistic over splits and their number.

    Without `repeats`, a test takes further splits while they could still carry it across the critical value.
    A mean of statistics has no more variance than one, however they depend on each other.
    """
    pairs, max_count = list(pairwise(dims)), repeats or (_MAX_SPLIT_COUNT if len(first.paths) > 1 else 1)
    totals, counts, pending = np.zeros(len(pairs)), np.zeros(len(pairs)), np.arange(len(pairs))
    for count in range(1, max_count + 1):
        if not len(pending):
            break
        folds = first if count == 1 else split(count - 1, pairs[pending.max()][1])
        totals[pending] += [compute_improvement(folds, pairs[k][0], folds, pairs[k][1]) for k in pending]
        counts[pending] = count
        if repeats is None:
            excess, room = totals[pending] / count + ndtri(level), np.sqrt(1 / count - 1 / max_count)
            pending = pending[(_OPEN_RANGE[0] * room < excess) & (excess < _OPEN_RANGE[1] * room)]
    return np.column_stack([totals / counts, counts])
