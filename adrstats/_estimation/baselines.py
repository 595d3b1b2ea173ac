"""The estimates that `compare` sets beside the fits. They see a sample's x, and not its z."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from sklearn.base import clone, is_classifier
lazy from sklearn.utils.validation import has_fit_parameter

from adrstats._data.sample import Sample
from adrstats._data.scaling import Scaling
from adrstats._errors import ADRError
from adrstats._families.base import Family
from adrstats._selection.crossfit import compute_held_out_risks
from adrstats._selection.ridge import fit_null
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.model import create_model
from adrstats._solvers.problem import create_problem, fit_constant
from adrstats._typing import Array

# Tuning leaves out so many rows in turn, and distances are held this many (8 MB) at a time.
_TUNING_ROWS, _DISTANCE_CELLS = 1000, 1_000_000
# In standard deviations: from all but interpolation to all but the mean, in steps of a quarter.
_BANDWIDTHS = 0.01 * 1.25 ** np.arange(32)
# Counts of neighbours, in the same steps.
_NEIGHBOR_COUNTS = np.unique(np.round(1.25 ** np.arange(35)).astype(int))
# exp(-700) is the least normal float. Smaller weights are slow to compute and change nothing.
_MIN_EXPONENT = -700.0
# A bounded mean gets this much of a row at the overall mean, since a fitted 0 has an infinite deviance.
_PRIOR_ROWS = 0.5


class FoldScore(NamedTuple):
    risks: Array  #: of the held-out rows
    tuning: float = np.nan  #: what the fold chose


def score_linear(likelihood: Likelihood, sample: Sample, is_held_out: Array) -> FoldScore:
    """Score the unpenalised linear model of the family. Collinear columns share their effect."""
    x = sample.x - sample.x[~is_held_out].mean(axis=0)
    _, sizes, axes = np.linalg.svd(x[~is_held_out], full_matrices=False)
    is_kept = sizes > 1e-7 * sizes.max(initial=0)
    sample = replace(
        sample, z=np.column_stack([np.ones(len(x)), x @ axes[is_kept].T * (np.sqrt(len(x)) / sizes[is_kept])])
    )
    model = create_model(
        fit_null(create_problem(sample.take_rows(~is_held_out), likelihood), likelihood, is_final=True),
        np.zeros(0, int),
        False,
    )
    return FoldScore(compute_held_out_risks(model.family, sample, model.predict_eta(sample), is_held_out))


def _sum_kernel(squares: Array, values: Array, bandwidths: Array) -> Array:
    """Return Σ_j exp(-d_ij² / 2b²) values_j over the largest weight, as (bandwidths, m, columns)."""
    excess = squares - squares.min(axis=1, keepdims=True)
    return np.array(
        [
            np.exp(np.maximum(excess * (-0.5 / bandwidth**2), _MIN_EXPONENT)) @ values
            for bandwidth in bandwidths
        ]
    )


def _sum_neighbors(squares: Array, values: Array, counts: Array) -> Array:
    """Return the sums of the values of the k nearest rows, as (counts, m, columns)."""
    counts = np.minimum(counts, squares.shape[1])
    nearest = np.argpartition(squares, counts.max() - 1, axis=1)[:, : counts.max()]
    distances = np.take_along_axis(squares, nearest, axis=1)
    ordered = np.take_along_axis(
        values[nearest] * np.isfinite(distances)[:, :, None], distances.argsort(axis=1)[:, :, None], axis=1
    )
    return ordered.cumsum(axis=1)[:, counts - 1].swapaxes(0, 1)


def _split_offset(family: Family, training: Sample, sample: Sample) -> tuple[Array, Array]:
    """Return a and b, (n, columns) each, for which the offset alone makes the mean a + b × a constant."""
    shape = len(sample), family.compute_mean(sample.offset[:1]).shape[1]
    if family.is_location:
        return sample.offset, np.ones(shape)
    if not training.offset.any():
        return np.zeros(shape), np.ones(shape)
    return np.zeros(shape), family.compute_mean(fit_constant(training, family).intercept + sample.offset)


def _score_local(
    sum_values: Callable[[Array, Array, Array], Array],
    grid: Array,
    likelihood: Likelihood,
    sample: Sample,
    is_held_out: Array,
) -> FoldScore:
    """Score a local average, tuned by leaving out one unit at a time.

    With an offset it is the local ratio of the responses to the means that the offset alone implies.
    """
    family, training = likelihood.family, sample.take_rows(~is_held_out)
    (shift, factor), zeros = _split_offset(family, training, training), np.zeros_like(training.offset)
    observed = family.compute_residuals(training, zeros) + family.compute_mean(zeros)
    values = training.weights[:, None] * np.hstack([observed - shift, factor])
    prior = 0.0 if family.is_location else _PRIOR_ROWS * values.mean(axis=0)

    def compute_risks(rows: Sample, settings: Array) -> Array:
        parts, size = [], max(_DISTANCE_CELLS // len(training) // shift.shape[1], 1)
        for start in range(0, len(rows), size):
            squares = cdist(rows.x[start : start + size], training.x, "sqeuclidean")
            squares[rows.units[start : start + size, None] == training.units] = np.inf
            parts.append(sum_values(squares, values, settings) + prior)
        (totals, counts), (own_shift, own_factor) = (
            np.split(np.concatenate(parts, axis=1), 2, axis=2),
            _split_offset(family, training, rows),
        )
        return np.array(
            [family.compute_mean_risk(rows, means) for means in own_shift + own_factor * totals / counts]
        )

    best = grid[compute_risks(training.sample_rows(_TUNING_ROWS), grid).sum(axis=1).argmin()]
    return FoldScore(compute_risks(sample.take_rows(is_held_out), np.array([best]))[0], float(best))


#: Nadaraya and Watson's estimate, with a Gaussian kernel and one bandwidth for the standardised predictors.
score_kernel = partial(_score_local, _sum_kernel, _BANDWIDTHS)
#: The mean of the k nearest rows, on the standardised predictors.
score_neighbors = partial(_score_local, _sum_neighbors, _NEIGHBOR_COUNTS)


def score_estimator(
    estimator: Any, x: Array, scaling: Scaling, likelihood: Likelihood, sample: Sample, is_held_out: Array
) -> FoldScore:
    """Score a scikit-learn estimator on predictors `x` and a response in the user's units."""
    family, training, name = likelihood.family, sample.take_rows(~is_held_out), type(estimator).__name__
    (shift, factor), model = _split_offset(family, training, sample), clone(estimator)
    has_classes = is_classifier(model)
    if has_classes and (
        not family.is_probability
        or not hasattr(model, "predict_proba")
        or sample.offset.any()
        or (sample.y % 1).any()
    ):
        raise ADRError(
            f"The baseline {name} is a classifier, which needs predict_proba, one class in each row and no "
            "offset."
        )
    if not has_classes and shift.shape[1] > 1 and family.is_probability:
        raise ADRError(f"The baseline {name} must be a classifier, since the response has several classes.")
    weights = training.weights * factor[~is_held_out, 0] / factor.mean()
    if (is_weighted := bool(np.ptp(weights) > 1e-12)) and not has_fit_parameter(model, "sample_weight"):
        raise ADRError(
            f"The baseline {name} takes no sample_weight, which the fits' weights or exposure need."
        )
    y = (
        training.y.astype(int)
        if has_classes
        else scaling.y_center
        + scaling.y_scale
        * ((sample.y.reshape(shift.shape) - shift) / factor)[~is_held_out].reshape(training.y.shape)
    )
    model.fit(x[~is_held_out], y, **{"sample_weight": weights} if is_weighted else {})
    if has_classes:
        means = np.zeros((is_held_out.sum(), max(shift.shape[1], 2)))
        means[:, model.classes_] = model.predict_proba(x[is_held_out])
        means = means[:, -shift.shape[1] :]
    else:
        predicted = (
            np.reshape(model.predict(x[is_held_out]), (-1, shift.shape[1])) - scaling.y_center
        ) / scaling.y_scale
        means = shift[is_held_out] + factor[is_held_out] * predicted
    return FoldScore(family.compute_mean_risk(sample.take_rows(is_held_out), means))
