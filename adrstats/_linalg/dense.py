"""Small dense factorisations, straight from LAPACK: at these sizes the checked wrappers cost more."""

import numpy as np
from scipy.linalg import lapack

from adrstats._typing import Array

TINY = 1e-300
# A matrix that rounding has made indefinite gets these shares of its mean diagonal added, in turn.
_JITTERS = 10.0 ** np.arange(-13, 4, 2)


def compute_cholesky(matrix: Array) -> Array:
    """Return the lower Cholesky factor of a positive semidefinite matrix, with the least jitter that works.

    The factor is NaN if the matrix is not finite, which makes the caller's objective NaN.
    """
    factor, info = lapack.dpotrf(matrix, lower=True)
    if not info:
        return factor
    diagonal = np.abs(matrix.diagonal())
    for jitter in _JITTERS:
        factor, info = lapack.dpotrf(
            matrix + np.diag(jitter * (diagonal + diagonal.mean()) + 1e-100), lower=True
        )
        if not info:
            return factor
    return np.full_like(matrix, np.nan)


def compute_inverse_root(matrix: Array) -> Array:
    """Return the lower triangular R with R matrix R' = I, so that the inverse is R'R."""
    if not len(matrix):
        return matrix
    return lapack.dtrtri(compute_cholesky(matrix), lower=True, overwrite_c=True)[0]


def solve_positive(matrix: Array, right_side: Array) -> Array:
    """Solve a positive semidefinite system."""
    if not right_side.size:
        return right_side
    return lapack.dpotrs(compute_cholesky(matrix), right_side, lower=True)[0]


def compute_log_determinant(inverse_root: Array) -> float:
    """Return log |matrix| from `compute_inverse_root` of it."""
    return -2.0 * float(np.log(inverse_root.diagonal()).sum())


def add_diagonal(matrix: Array, values: Array | float) -> Array:
    """Return a copy of the matrix with these values added to its diagonal."""
    result = matrix.copy()
    result.reshape(-1)[:: len(result) + 1] += values
    return result


def add_ridge(matrix: Array, share: float) -> Array:
    """Return the matrix with its diagonal raised by a share of itself, and kept above zero."""
    return add_diagonal(matrix, share * np.abs(matrix.diagonal()) + 1e-30)


def compute_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of a symmetric matrix, largest first, and the eigenvectors as rows."""
    values, vectors = np.linalg.eigh(matrix if np.isfinite(matrix).all() else np.eye(len(matrix)))
    return values[::-1], vectors.T[::-1]


def center_rows(values: Array) -> Array:
    """Return the values less their mean along the last axis."""
    return values - values.sum(axis=-1, keepdims=True) / values.shape[-1]


def normalize_rows(values: Array) -> Array:
    """Return the values scaled to unit length along the last axis."""
    return values / (np.sqrt((values * values).sum(axis=-1, keepdims=True)) + TINY)


def orthonormalize_rows(rows: Array) -> Array:
    """Return orthonormal rows, of which the first k span what the first k given do."""
    return np.linalg.qr(rows.T)[0].T


def compute_whitener(values: Array, ridge: float = 1e-10) -> Array:
    """Return the lower triangular R for which R values (k × n) is uncorrelated with unit variance."""
    centered = center_rows(values)
    return compute_inverse_root(add_ridge(centered @ centered.T / values.shape[1], ridge))


def solve_ridge(features: Array, targets: Array, share: float) -> Array:
    """Return the coefficients (k × t) of targets (t × n) on features (k × n), with a relative ridge."""
    return solve_positive(add_ridge(features @ features.T, share), features @ targets.T)
