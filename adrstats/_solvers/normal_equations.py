"""Sums over all the rows for a linearised model, one batch at a time, and the systems that they form."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from adrstats._data.sample import BatchSource, Sample, split_rows
from adrstats._linalg.banded import BorderedMatrix
from adrstats._linalg.dense import add_ridge, compute_inverse_root
from adrstats._parallel import sum_tuples
from adrstats._solvers.linearization import Linearization
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array

#: The matrix that a pass sums beside the loss and the score: the Hessian, the scores' outer product, or none.
type MatrixKind = Literal["hessian", "meat"] | None

# Rows in a batch. A spline visits every cell once in each batch, so its batches are large.
KERNEL_BATCH_SIZE, _SPLINE_BATCH_SIZE = 20_000, 250_000
# Rows whose spline features are computed at once: about 2 MB of them.
_SPLINE_CHUNK_SIZE = 4096


class RowSums(NamedTuple):
    loss: float
    risk: float
    #: The sum of squared Pearson residuals.
    pearson: float
    score: Array
    #: A dense matrix; or for a spline its stencil, its products with the other parameters, and theirs.
    matrices: tuple[Array, ...]


def _sum_dense_rows(linearization: Linearization, kind: MatrixKind, sample: Sample) -> tuple[Any, ...]:
    likelihood, jacobian = linearization.model.likelihood, linearization.compute_jacobian(sample.x, sample.z)
    eta = jacobian.eta + sample.offset
    derivatives, effects = likelihood.evaluate_loss(sample, eta)
    risk = likelihood.family.compute_risk(sample, eta if effects is None else effects.eta).sum()
    sums = (
        derivatives.loss,
        risk,
        np.sum(derivatives.pearson_residuals**2),
        jacobian.compute_pullback(derivatives.score.T[:, :, None])[:, 0],
    )
    return sums if kind is None else (*sums, jacobian.compute_information(derivatives))


def _sum_dense_batch(linearization: Linearization, kind: MatrixKind, sample: Sample) -> tuple[Any, ...]:
    if linearization.model.likelihood.is_coupled:
        return _sum_dense_rows(linearization, kind, sample)
    parts = split_rows(len(sample), linearization.size * linearization.model.family.output_count)
    return sum_tuples(
        _sum_dense_rows(linearization, kind, sample.take_rows(rows) if len(parts) > 1 else sample)
        for rows in parts
    )


def _sum_spline_batch(linearization: Linearization, kind: MatrixKind, sample: Sample) -> tuple[Any, ...]:
    """Sort the rows by cell, so that each cell's products are one matrix product."""
    model, link = linearization.model, linearization.link
    assert isinstance(link, SplineLink) and model.extrapolation is not None
    grid, h, x = link.grid, model.transform(sample.x), np.ascontiguousarray(sample.x)
    order = np.argsort(grid.find_corners(h).astype(np.min_scalar_type(grid.size)), kind="stable")
    dense_count, stencil = linearization.size - grid.size, None if kind is None else grid.create_stencil()
    cross, gram = (
        np.zeros((grid.size, 1 + dense_count * (kind is not None))),
        np.zeros((dense_count, dense_count)),
    )
    totals, score = np.zeros(3), np.zeros(dense_count)
    for start in range(0, len(order), _SPLINE_CHUNK_SIZE):
        rows = order[start : start + _SPLINE_CHUNK_SIZE]
        part = replace(
            sample,
            x=x.take(rows, axis=0),
            z=sample.z[rows],
            y=sample.y[rows],
            weights=sample.weights[rows],
            offset=sample.offset[rows],
        )
        inside, excess = model.clip_index(own := h.take(rows, axis=1))
        cells = grid.locate_rows(inside)
        values, slopes = link.evaluate_cells(cells)
        values = values[None] if excess is None else values + model.extrapolation.trend @ excess
        slopes, eta = (
            model.correct_slopes(own, slopes[None], excess),
            part.z @ model.linear_coef + values.T + part.offset,
        )
        derivatives, products = model.family.compute_derivatives(part, eta), cells.products
        totals += (
            derivatives.loss,
            model.family.compute_risk(part, eta).sum(),
            np.sum(derivatives.pearson_residuals**2),
        )
        inputs, omitted = model.select_inputs(part.x), linearization.compute_omitted(part.x, values, slopes)
        scores = derivatives.score[0]
        score += np.concatenate(
            [scores @ part.z, model.index.compute_pullback(inputs, slopes[0] * scores), omitted @ scores]
        )
        if kind is None:
            grid.accumulate_cells(cells.corners, products, scores[None], None, cross)
            continue
        others = np.concatenate(
            [products, scores[None], part.z.T, model.index.compute_jacobian(inputs, slopes[0]), omitted]
        )
        if kind == "meat" or not derivatives.is_identity:
            roots = (np.abs(scores) if kind == "meat" else derivatives.roots[0, 0]) + 1e-150
            others *= roots
            others[len(products)] = scores / roots
        grid.accumulate_cells(cells.corners, others[: len(products)], others, stencil, cross)
        gram += others[-dense_count:] @ others[-dense_count:].T
    sums = *totals, np.insert(score, len(model.linear_coef), cross[:, 0])
    return sums if kind is None else (*sums, stencil, cross[:, 1:], gram)


def sum_rows(source: BatchSource, linearization: Linearization, kind: MatrixKind) -> RowSums:
    """Return the loss and its derivatives in all the parameters, summed over all the rows."""
    if isinstance(linearization.link, SplineLink):
        function, batch_size = _sum_spline_batch, min(_SPLINE_BATCH_SIZE, -(-len(source) // 2))
    else:
        function, batch_size = (
            _sum_dense_batch,
            len(source) if linearization.model.likelihood.is_coupled else KERNEL_BATCH_SIZE,
        )
    loss, risk, pearson, score, *matrices = source.sum_batches(
        partial(function, linearization, kind), batch_size
    )
    return RowSums(float(loss), float(risk), float(pearson), score, tuple(matrices))


@dataclass(frozen=True, eq=False)
class DenseSystem:
    matrix: Array

    @cached_property
    def inverse_root(self) -> Array:
        return compute_inverse_root(add_ridge(self.matrix, 1e-11))

    def solve_system(self, values: Array) -> Array:
        return self.inverse_root.T @ (self.inverse_root @ values)


@dataclass(frozen=True, eq=False)
class SplineSystem:
    """A `BorderedMatrix`, for vectors in the order of a `Linearization`."""

    matrix: BorderedMatrix
    #: The positions of the spline's coefficients, and then of the other parameters.
    order: Array

    def apply_operator(self, operator: str, values: Array) -> Array:
        result = np.empty_like(values)
        result[self.order] = getattr(self.matrix, operator)(values[self.order])
        return result

    def solve_system(self, values: Array) -> Array:
        return self.apply_operator("solve_system", values)


def get_dense_positions(linearization: Linearization) -> Array:
    """Return the positions of the parameters other than a spline's coefficients."""
    positions = np.arange(linearization.size)
    return (
        np.delete(positions, linearization.slices[1])
        if isinstance(linearization.link, SplineLink)
        else positions
    )


def create_system(
    linearization: Linearization, matrices: tuple[Any, ...], precision: Array, link_weight: float = 1.0
) -> DenseSystem | SplineSystem:
    """Return the sum of a matrix from `sum_rows`, a precision on `get_dense_positions`, and a spline's
    penalty.
    """
    link = linearization.link
    if not isinstance(link, SplineLink):
        return DenseSystem(matrices[0] + precision)
    stencil, cross, dense = matrices
    banded = link.grid.convert_stencil(stencil) + link_weight * link.compute_penalty()
    order = np.append(
        np.arange(linearization.size)[linearization.slices[1]], get_dense_positions(linearization)
    )
    downdate = np.sqrt(link_weight) * link.prior.downdate
    return SplineSystem(
        BorderedMatrix(banded, cross, add_ridge(dense + precision, 1e-11), link.grid.bandwidth, downdate),
        order,
    )
