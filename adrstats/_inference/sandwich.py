"""The middle of the sandwich: the outer product of the units' scores, as if each had been left out (HC3)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adrstats._data.sample import BatchSource, Sample, split_rows
from adrstats._families.hessian import Derivatives
from adrstats._linalg.dense import TINY, add_ridge, compute_inverse_root
from adrstats._solvers.leverage import compute_cluster_leverage, inflate_residuals
from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._solvers.model import Model
from adrstats._solvers.normal_equations import KERNEL_BATCH_SIZE, sum_rows
from adrstats._solvers.tangent import Tangent
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array

# Over this range of leverage a row's own residual says less and less of its noise, and the pooled variance is
# added in its place. A level with one row then has the standard error of one observation.
_FLOOR_RANGE = (0.2, 0.6)


def _compute_floor_shares(leverage: Array) -> Array:
    return np.interp(leverage, _FLOOR_RANGE, (0.0, 1.0))


def whiten_rows(jacobian: Jacobian, derivatives: Derivatives) -> tuple[Array, Array]:
    """Return U (parameters × n) and residuals r whose products are the rows' scores.

    U'A⁻¹U is the hat matrix. With several outputs, U holds the weighted gradient along each row's residual.
    """
    residuals = derivatives.pearson_residuals
    if len(residuals) == 1:
        return derivatives.apply_absorption(
            jacobian.weight_rows(np.ones_like(residuals))
        ) * derivatives.roots[0, 0], residuals[0]
    sizes = np.sqrt((residuals * residuals).sum(axis=0))
    directions = np.where(sizes > 1e-8, residuals / (sizes + TINY), len(residuals) ** -0.5)
    return jacobian.weight_rows(np.einsum("abn,bn->an", derivatives.roots, directions)), sizes


def compute_meat(tangent: Tangent, inverse_root: Array) -> Array:
    """Return M, given the inverse root of the penalised information."""
    sample, derivatives = tangent.sample, tangent.derivatives
    has_weighted_scores = sample.is_weighted and derivatives.compute_row_scores is not None
    if derivatives.absorb is not None and not (sample.is_clustered or has_weighted_scores):
        return tangent.scale * tangent.information  # coupled rows have no scores of their own
    rows, residuals = whiten_rows(tangent.jacobian, derivatives)
    whitened, roots, is_single = (
        inverse_root @ rows,
        np.sqrt(derivatives.mean_weights) + TINY,
        len(derivatives.score) == 1,
    )
    inflated, leverage = inflate_residuals(
        sample if is_single else replace(sample, is_clustered=False), residuals[None], whitened, roots
    )
    scores = rows * inflated
    if derivatives.compute_row_scores is not None:
        gradients = tangent.jacobian.weight_rows(np.ones((1, len(sample))))
        scores += derivatives.compute_row_scores(gradients) - rows * residuals
    totals = sample.sum_units(scores)
    meat, shares = totals @ totals.T, _compute_floor_shares(leverage)
    if sample.is_clustered and is_single:
        # A cluster that alone determines a parameter gets the variance of a typical cluster's mean.
        sizes, cluster_shares = (
            sample.sum_units(roots**2),
            _compute_floor_shares(compute_cluster_leverage(sample, whitened, roots)),
        )
        variance = np.mean((sample.sum_units(roots * inflated[0]) / sizes) ** 2)
        totals = sample.sum_units(rows * roots)[:, cluster_shares > 0] * np.sqrt(
            variance * cluster_shares[cluster_shares > 0]
        )
        meat += totals @ totals.T
    if shares.any():
        meat += tangent.scale * tangent.jacobian.compute_information(
            Derivatives(0.0, derivatives.score, derivatives.weights * shares)
        )
    return meat


def _sum_batch_meat(linearization: Linearization, sample: Sample) -> tuple[Array]:
    meat = np.zeros((linearization.size,) * 2)
    for part in sample.split_batches(split_rows(len(sample), linearization.size)[0].stop):
        tangent = Tangent(linearization, part)
        totals = part.sum_units(tangent.jacobian.weight_rows(tangent.derivatives.score))
        meat += totals @ totals.T
    return (meat,)


def sum_meat(source: BatchSource, linearization: Linearization) -> tuple[Any, ...]:
    """Return M over many rows, without their leverages, in the form of `RowSums.matrices`."""
    if isinstance(linearization.link, SplineLink):
        return sum_rows(source, linearization, "meat").matrices
    return source.sum_batches(partial(_sum_batch_meat, linearization), KERNEL_BATCH_SIZE)


def compute_leverage_floor(model: Model, sample: Sample, information: Array) -> Array:
    """Return the floor of the linear terms' block of M at unit scale, given their total information."""
    if sample.z.shape[1] == 1:
        return np.zeros_like(information)
    derivatives, count = (
        model.family.compute_derivatives(sample, model.predict_eta(sample)),
        model.family.output_count,
    )
    whitened = compute_inverse_root(add_ridge(information[::count, ::count], 1e-11)) @ sample.z.T
    shares = _compute_floor_shares((whitened * whitened).sum(axis=0) * derivatives.weights[0, 0])
    return Derivatives(0.0, derivatives.score, derivatives.weights * shares).compute_gram(sample.z.T)
