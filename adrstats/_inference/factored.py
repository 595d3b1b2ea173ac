"""Jacobians that are only multiplied with a few vectors, and so need not form the kernel's features.

The features are R k(c, u). Forming them costs m² for each row, and applying R to a product with k costs m.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._terms.kernel_link import KernelLink
from adrstats._typing import Array


class FactoredBasis(NamedTuple):
    """An operator for the (m, n) features of `KernelLink.compute_basis`, or for their transpose."""

    trend: Array  #: (blocks, k, n)
    whitener: Array  #: (blocks, centres, centres)
    kernel: Array  #: (blocks, centres, n)
    #: The link's gradient at the same rows, (K, ℓ, n).
    slopes: Array
    is_transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        blocks, k, row_count = self.trend.shape
        return (blocks * (k + self.kernel.shape[1]), row_count)[:: -1 if self.is_transposed else 1]

    @property
    def T(self) -> FactoredBasis:
        return self._replace(is_transposed=not self.is_transposed)

    def __matmul__(self, matrix: Array) -> Array:
        (blocks, k, _), width = self.trend.shape, matrix.shape[1]
        if not self.is_transposed:
            parts = self.trend @ matrix, self.whitener @ (self.kernel @ matrix)
            return np.concatenate(parts, axis=1).reshape(self.shape[0], width)
        coef = matrix.reshape(blocks, len(matrix) // blocks, width).swapaxes(1, 2)
        return (coef[:, :, :k] @ self.trend + coef[:, :, k:] @ self.whitener @ self.kernel).sum(axis=0).T


@dataclass(frozen=True, eq=False)
class _FactoredLink(KernelLink):
    def compute_basis(self, h: Array, excess: Array | None) -> tuple[Any, Array]:
        kernel = self.basis.evaluate_kernel(h)
        trend, slopes = kernel.points[:, :-2], self.basis.compute_slopes(self.coef, kernel)
        if excess is not None:
            trend = trend + self.basis.metric @ excess.reshape(trend.shape)
        return FactoredBasis(trend, self.basis.whitener, kernel.values, slopes), slopes


def factor_linearization(linearization: Linearization) -> Linearization:
    """Return an equivalent whose Jacobians support only `compute_pullback` and `multiply_matrix`."""
    model, link = linearization.model, linearization.model.link
    if not model.dim or not isinstance(link, KernelLink):
        return linearization
    factored = _FactoredLink(link.basis, link.coef, link.log_penalty, link.edf)
    return replace(linearization, model=replace(model, link=factored))


def get_known_slopes(jacobian: Jacobian) -> Array | None:
    """Return the link's gradient, (K, ℓ, n), if the Jacobian holds it."""
    return jacobian.basis.slopes if isinstance(jacobian.basis, FactoredBasis) else None
