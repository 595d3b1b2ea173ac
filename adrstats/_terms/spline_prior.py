"""The prior of a spline link: the search's kernel smooth, plus a departure from it that is penalised.

The spline's coefficients are c = K α + u. The columns of K interpolate the features of the kernel basis, and
the penalty is λ α'α + u'S u. So the kernel smooth is fitted to all the rows from the spline's sums alone, and
u adds the detail that those rows support. Profiling out α leaves the penalty c'(S - W W')c.
"""

import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from adrstats._data.sample import map_rows
from adrstats._linalg.dense import add_diagonal, compute_inverse_root
from adrstats._terms.kernel_basis import KernelBasis
from adrstats._terms.spline_grid import SplineGrid, multiply_axis
from adrstats._typing import Array

#: The order of the differences that are penalised. It is the highest that does not widen the band.
DIFFERENCE_ORDER = 3
# Differences are weighted so that the link is as smooth where the knots spread out as at the centre, up to
# this ratio of spacings. Farther out rows are few, and the prior grows smoother with the knots.
_MAX_SPACING = 2.5


@dataclass(frozen=True, eq=False)
class PriorMatrices:
    """The parts of the prior that do not depend on its smoothing parameters."""

    grid: SplineGrid
    kernel: KernelBasis

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the cached matrices out of what is sent to workers."""
        return PriorMatrices, (replace(self.grid), replace(self.kernel))

    def _compute_features(self, h: Array) -> Array:
        def compute_chunk(rows: slice) -> Array:
            features = np.empty((self.kernel.width, h[:, rows].shape[1]))
            self.kernel.fill_features(features, self.kernel.evaluate_kernel(h[:, rows]))
            return features

        return map_rows(compute_chunk, h.shape[1], self.kernel.width, axis=1)

    @cached_property
    def features(self) -> Array:
        """K, (size, m)."""
        return self.grid.interpolate_functions(self._compute_features)

    @cached_property
    def axis_penalties(self) -> list[Array]:
        """For each axis, the squared differences that approximate the integral of a squared derivative."""
        grid, matrices = self.grid, []
        for size, low, step in zip(grid.shape, grid.low, grid.step, strict=True):
            differences = np.diff(np.eye(size), DIFFERENCE_ORDER, axis=0) / step**DIFFERENCE_ORDER
            spacings = np.cosh(low + step * (np.arange(len(differences)) + DIFFERENCE_ORDER / 2 - 1))
            weights = grid.step.prod() / np.minimum(spacings, _MAX_SPACING) ** (2 * DIFFERENCE_ORDER - 1)
            matrices.append(differences.T * weights @ differences)
        return matrices

    @cached_property
    def penalties(self) -> list[Any]:
        """The sparse terms of S: the differences along each axis, and then a ridge."""
        shape = self.grid.shape
        return [
            sparse.kron(
                sparse.eye_array(math.prod(shape[:axis])),
                sparse.kron(sparse.csr_array(matrix), sparse.eye_array(math.prod(shape[axis + 1 :]))),
                "csr",
            )
            for axis, matrix in enumerate(self.axis_penalties)
        ] + [sparse.eye_array(self.grid.size, format="csr") * self.grid.step.prod()]


@dataclass(frozen=True, eq=False)
class SplinePrior:
    matrices: PriorMatrices
    #: The log weight of each of `PriorMatrices.penalties`, and then log λ.
    log_penalty: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return SplinePrior, (self.matrices, self.log_penalty)

    @cached_property
    def precision(self) -> Any:
        """S."""
        first, *others = map(operator.mul, self.matrices.penalties, self.weights[:-1], strict=True)
        return sum(others, first)

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_penalty)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        weighted = self.precision @ self.matrices.features
        root = compute_inverse_root(add_diagonal(self.matrices.features.T @ weighted, self.weights[-1]))
        return root, weighted @ root.T

    @property
    def kernel_root(self) -> Array:
        """R, where R'R is the inverse of K'S K + λ."""
        return self._factors[0]

    @property
    def downdate(self) -> Array:
        """W = S K R'."""
        return self._factors[1]

    def split_coefficients(self, coef: Array) -> tuple[Array, Array]:
        """Return the α and the u of least penalty, for one or more columns of coefficients c."""
        kernel_coef = self.kernel_root.T @ (self.downdate.T @ coef)
        return kernel_coef, coef - self.matrices.features @ kernel_coef

    def apply_power(self, exponent: float, values: Array) -> Array:
        """Return S^exponent values. The eigenvectors of S are products of those of each axis."""
        grid, matrices = self.matrices.grid, self.matrices.axis_penalties
        pairs = [
            np.linalg.eigh(weight * matrix) for weight, matrix in zip(self.weights, matrices, strict=False)
        ]
        by_axis = np.meshgrid(*(np.maximum(pair.eigenvalues, 0) for pair in pairs), indexing="ij")
        eigenvalues = self.weights[-2] * grid.step.prod() + np.sum(by_axis, axis=0)
        tensor = values.reshape(*grid.shape, -1)
        for axis, pair in enumerate(pairs):
            tensor = multiply_axis(pair.eigenvectors.T, tensor, axis)
        tensor = tensor * eigenvalues[..., None] ** exponent
        for axis, pair in enumerate(pairs):
            tensor = multiply_axis(pair.eigenvectors, tensor, axis)
        return tensor.reshape(values.shape)
