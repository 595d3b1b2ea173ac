"""A tensor product of cubic B-splines in up to three coordinates.

A row has 4^ℓ features that are not zero, so its cost does not grow with the basis, and the Gram matrix is
banded. The knots are equally spaced in asinh of each coordinate, so they are closest where the rows are.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from adrstats._typing import Array

# The four B-splines that overlap a cell, as cubics in the position within it.
_CUBICS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_CUBIC_SLOPES = _CUBICS[:, 1:] * [1, 2, 3]


def multiply_axis(matrix: Array, values: Array, axis: int) -> Array:
    """Return the product of a matrix with one axis of an array."""
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


class CellValues(NamedTuple):
    """Some rows on the grid."""

    corners: Array  #: (n,): the flat position of each row's first coefficient
    values: Array  #: (ℓ, 4, n): the B-splines along each axis
    slopes: Array  #: (ℓ, 4, n): their derivatives in the coordinate

    @property
    def products(self) -> Array:
        """(4^ℓ, n): the features that are not zero."""
        return reduce(lambda left, right: (left[:, None] * right).reshape(-1, right.shape[1]), self.values)


@dataclass(frozen=True, eq=False)
class SplineGrid:
    """Along axis a, the knots are at the integers of (asinh(axes[a] @ h - origin[a]) - low[a]) / step[a]."""

    axes: Array
    origin: Array
    low: Array
    step: Array
    shape: tuple[int, ...]  #: the coefficients along each axis: three more than its cells

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def strides(self) -> Array:
        return np.array([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))])

    @property
    def bandwidth(self) -> int:
        return 3 * int(self.strides.sum())

    @cached_property
    def _corner_offsets(self) -> Array:
        """(ℓ, 4^ℓ): the coefficients of a cell, relative to its first."""
        return np.indices([4] * len(self.shape)).reshape(len(self.shape), -1)

    @cached_property
    def cell_offsets(self) -> Array:
        return self.strides @ self._corner_offsets

    def _compute_positions(self, h: Array) -> tuple[Array, Array, Array]:
        """Return the cosh of each warped coordinate, its position in cells, and its cell."""
        coordinates, limits = self.axes @ h - self.origin[:, None], np.array(self.shape)[:, None] - 3
        cosh = np.sqrt(1 + coordinates * coordinates)
        positions = np.copysign(np.log(np.abs(coordinates) + cosh), coordinates)  # twice as fast as arcsinh
        positions -= self.low[:, None]
        positions /= self.step[:, None]
        positions = np.clip(positions, 0, limits, out=positions)
        # Unlike minimum, fmin gives a missing value a cell.
        return cosh, positions, np.fmin(positions, limits - 1).astype(np.intp)

    def find_corners(self, h: Array) -> Array:
        return self.strides @ self._compute_positions(h)[2]

    def locate_rows(self, h: Array) -> CellValues:
        cosh, positions, cells = self._compute_positions(h)
        powers = np.empty((len(h), 4, h.shape[1]))
        powers[:, 0], powers[:, 1] = 1.0, positions - cells
        powers[:, 2] = powers[:, 1] * powers[:, 1]
        powers[:, 3] = powers[:, 2] * powers[:, 1]
        rates = 1 / (self.step[:, None] * cosh)
        return CellValues(
            self.strides @ cells, _CUBICS @ powers, _CUBIC_SLOPES @ powers[:, :3] * rates[:, None]
        )

    def interpolate_functions(self, function: Callable[[Array], Array]) -> Array:
        """Return the coefficients, (size, m), of the splines that equal m functions of h at the knots.

        `function` maps (ℓ, n) to (m, n). The end conditions are not-a-knot, so cubics are reproduced.
        """
        knot_counts = [size - 2 for size in self.shape]
        positions = np.indices(knot_counts).reshape(len(self.shape), -1)
        knots = np.sinh(self.low[:, None] + self.step[:, None] * positions) + self.origin[:, None]
        coef = function(np.linalg.solve(self.axes, knots)).T.reshape(*knot_counts, -1)
        for axis, size in enumerate(self.shape):
            collocation = (4 * np.eye(size) + np.eye(size, k=1) + np.eye(size, k=-1)) / 6
            collocation[[0, -1]] = np.diff(np.eye(size), 4, axis=0)[[0, -1]]
            coef = multiply_axis(np.linalg.inv(collocation)[:, 1:-1], coef, axis)
        return coef.reshape(self.size, -1)

    @cached_property
    def _stencil_positions(self) -> Array:
        """The flat position in a stencil of each pair of a cell's coefficients, relative to its first."""
        dim, offsets = len(self.shape), self._corner_offsets
        differences = np.ravel_multi_index(tuple(offsets[:, None] - offsets[:, :, None] + 3), [7] * dim)
        return self.cell_offsets[:, None] * 7**dim + differences

    def create_stencil(self) -> Array:
        """Return a Gram matrix of zeros, stored as each coefficient's products with its 7^ℓ neighbours."""
        return np.zeros((self.size, 7 ** len(self.shape)))

    def accumulate_cells(
        self, corners: Array, weighted: Array, others: Array, stencil: Array | None, cross: Array
    ) -> None:
        """Add the products of some rows' features, which must be sorted by cell.

        `weighted` (4^ℓ × n) is multiplied with the rows of `others`. The first 4^ℓ of those are the features
        themselves and go to `stencil`, if there is one. The rest go to `cross`.
        """
        width = 0 if stencil is None else len(weighted)
        for start, stop in pairwise([*np.flatnonzero(np.diff(corners, prepend=-1)).tolist(), len(corners)]):
            block, corner = weighted[:, start:stop] @ others[:, start:stop].T, corners[start]
            cross[corner:][self.cell_offsets] += block[:, width:]
            if stencil is not None:
                stencil[corner:].reshape(-1)[self._stencil_positions] += block[:, :width]

    def convert_stencil(self, stencil: Array) -> Any:
        """Return the sparse matrix of a stencil."""
        offsets = self.strides @ (np.indices([7] * len(self.shape)).reshape(len(self.shape), -1) - 3)
        is_stored = stencil != 0
        columns = np.add.outer(np.arange(self.size, dtype=np.int32), offsets.astype(np.int32))[is_stored]
        pointers = np.append(0, is_stored.sum(axis=1).cumsum()).astype(np.int32)
        return sparse.csr_array((stencil[is_stored], columns, pointers), (self.size, self.size))
