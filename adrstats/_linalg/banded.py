"""Symmetric positive definite systems with a large banded block and a small dense border."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from adrstats._linalg.dense import compute_cholesky, compute_eigenpairs, compute_inverse_root
from adrstats._parallel import map_threads
from adrstats._typing import Array

# The band is covered by this many square blocks below the diagonal, of at least this size.
_BLOCKS_PER_BAND, _MIN_BLOCK_SIZE = 5, 64
# A downdate leaves at least this share of the matrix in every direction. Less would be rounding error.
_MIN_REMAINING_SHARE = 1e-10


def _compute_update(width: int, tail: Array) -> Array:
    return tail @ tail[:width].T


class BandedCholesky:
    """L with L L' = a sparse banded matrix, in dense column panels.

    LAPACK's banded routines solve for one right side at a time. Panels make every step a matrix product.
    """

    def __init__(self, matrix: Any, bandwidth: int) -> None:
        self.size, size = max(-(-bandwidth // _BLOCKS_PER_BAND), _MIN_BLOCK_SIZE), matrix.shape[0]
        height = self.size * (1 + -(-bandwidth // self.size))
        self.starts = range(0, size, self.size)
        #: For each panel, the inverse of its diagonal block, and the blocks below that.
        self.inverses: list[Array] = []
        self.panels: list[Array] = []
        for number, start in enumerate(self.starts):
            panel = matrix[start : start + self.size, start : start + height].toarray().T
            width = panel.shape[1]
            tails = [earlier[(number - 1 - k) * self.size :] for k, earlier in enumerate(self.panels)]
            for update in map_threads(partial(_compute_update, width), [tail for tail in tails if len(tail)]):
                panel[: len(update)] -= update
            self.inverses.append(compute_inverse_root(panel[:width]))
            self.panels.append(panel[width:] @ self.inverses[-1].T)

    def _get_blocks(self) -> list[tuple[slice, slice, Array, Array]]:
        return [
            (
                slice(start, start + self.size),
                slice(start + self.size, start + self.size + len(panel)),
                inverse,
                panel,
            )
            for start, inverse, panel in zip(self.starts, self.inverses, self.panels, strict=True)
        ]

    def solve_lower(self, values: Array) -> Array:
        """Return L⁻¹ values."""
        values = values.copy()
        for rows, below, inverse, panel in self._get_blocks():
            values[rows] = inverse @ values[rows]
            values[below] -= panel @ values[rows]
        return values

    def multiply_lower(self, values: Array) -> Array:
        """Return L values."""
        products = np.zeros_like(values)
        for rows, below, inverse, panel in self._get_blocks():
            products[rows] += lapack.dtrtri(inverse, lower=True)[0] @ values[rows]
            products[below] += panel @ values[rows]
        return products

    def solve_upper(self, values: Array) -> Array:
        """Return L'⁻¹ values."""
        values = values.copy()
        for rows, below, inverse, panel in reversed(self._get_blocks()):
            values[rows] = inverse.T @ (values[rows] - panel.T @ values[below])
        return values


@dataclass(frozen=True, eq=False)
class BorderedMatrix:
    """[[banded - W W', cross], [cross', dense]]. Vectors have the banded part's entries first.

    With L L' the matrix without W, and U = L⁻¹ W, it is factorised as L (I - U U') L'.
    """

    banded: Any  #: a sparse CSR array
    cross: Array
    dense: Array
    bandwidth: int
    downdate: Array | None = None  #: W, of few columns

    @cached_property
    def factor(self) -> BandedCholesky:
        return BandedCholesky(self.banded, self.bandwidth)

    @cached_property
    def _whitened_cross(self) -> Array:
        return self.factor.solve_lower(self.cross)

    @cached_property
    def _schur_complement(self) -> Array:
        return self.dense - self._whitened_cross.T @ self._whitened_cross

    @cached_property
    def _schur_root(self) -> Array:
        return compute_inverse_root(self._schur_complement)

    def _solve_lower(self, values: Array) -> Array:
        first = self.factor.solve_lower(values[: len(self.cross)])
        second = self._schur_root @ (values[len(self.cross) :] - self._whitened_cross.T @ first)
        return np.concatenate([first, second])

    def _solve_upper(self, values: Array) -> Array:
        second = self._schur_root.T @ values[len(self.cross) :]
        first = self.factor.solve_upper(values[: len(self.cross)] - self._whitened_cross @ second)
        return np.concatenate([first, second])

    @cached_property
    def _downdate_spectrum(self) -> tuple[Array, Array, Array]:
        """U, and the eigenvalues and the eigenvectors, as rows, of I - U'U."""
        downdate = self.cross[:, :0] if self.downdate is None else self.downdate
        whitened = self._solve_lower(np.pad(downdate, ((0, len(self.dense)), (0, 0))))
        values, vectors = compute_eigenpairs(whitened.T @ whitened)
        return whitened, np.maximum(1 - values, _MIN_REMAINING_SHARE), vectors

    def _add_low_rank(self, factors: Array, values: Array) -> Array:
        """Return (I + U V' diag(factors) V U') values, for the eigenvectors V of `_downdate_spectrum`."""
        whitened, _, vectors = self._downdate_spectrum
        return values + whitened @ (vectors.T * factors @ (vectors @ (whitened.T @ values)))

    def compute_downdate_inverse(self) -> Array:
        """Return I + W' A⁻¹ W, for this matrix A."""
        _, shares, vectors = self._downdate_spectrum
        return vectors.T / shares @ vectors

    def solve_system(self, values: Array) -> Array:
        shares = self._downdate_spectrum[1]
        return self._solve_upper(self._add_low_rank(1 / shares, self._solve_lower(values)))

    def multiply_vectors(self, values: Array) -> Array:
        first, second = values[: len(self.cross)], values[len(self.cross) :]
        upper = self.banded @ first + self.cross @ second
        if self.downdate is not None:
            upper -= self.downdate @ (self.downdate.T @ first)
        return np.concatenate([upper, self.cross.T @ first + self.dense @ second])

    def correlate_noise(self, noise: Array) -> Array:
        """Return vectors with this matrix as their covariance, from independent standard normal ones."""
        noise = self._add_low_rank(-1 / (1 + np.sqrt(self._downdate_spectrum[1])), noise)
        first, second = noise[: len(self.cross)], noise[len(self.cross) :]
        lower = self._whitened_cross.T @ first + compute_cholesky(self._schur_complement) @ second
        return np.concatenate([self.factor.multiply_lower(first), lower])
