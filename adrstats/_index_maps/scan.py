"""How much a smooth of one variable would take from the residuals, for many variables at once."""

from collections.abc import Sequence

import numpy as np

from adrstats._index_maps.context import StartContext
from adrstats._linalg.dense import TINY, add_ridge, center_rows, compute_inverse_root, normalize_rows
from adrstats._typing import Array

# Polynomials of this degree follow three waves across the data.
_DEGREE = 8
# Each degree must earn this much in -2 log likelihood, so that a trend outranks a wiggle of the same size.
_DEGREE_COST = 3.0
# Variables are scanned in blocks of at most this many cells (8 MB).
_BLOCK_CELLS = 1_000_000


def squash_values(values: Array) -> Array:
    """Return standardised values mapped into (-1, 1), nearly straight within two standard deviations."""
    return values / np.sqrt(6.0 + values * values)


def compute_polynomials(u: Array, degree: int = _DEGREE) -> Array:
    """Return the Chebyshev polynomials T_1..T_degree of u (c × n), as (c, degree, n)."""
    out, twice = np.empty((len(u), degree, u.shape[1])), 2.0 * u
    previous: Array | float = 1.0
    out[:, 0] = u
    for k in range(1, degree):
        np.multiply(twice, out[:, k - 1], out=out[:, k])
        out[:, k] -= previous
        previous = out[:, k - 1]
    return out


def _factorize_grams(gram: Array) -> Array:
    """Return Cholesky factors of (c, k, k) Gram matrices, with a slight ridge for columns with few values."""
    sizes = gram.trace(axis1=1, axis2=2)[:, None, None]
    return np.linalg.cholesky(gram + 1e-6 * (np.abs(sizes) + 1.0) * np.eye(gram.shape[1]))


def orthonormalize_sets(features: Array) -> Array:
    """Return sets of features (c, k, n) centred, and made orthonormal in their order."""
    features = center_rows(features)
    return np.linalg.inv(_factorize_grams(features @ features.swapaxes(1, 2))) @ features


class ScoreScan:
    """Score tests of new features against one fit, whose linear terms and linear trends may readjust."""

    def __init__(self, context: StartContext, rows: Array | slice = slice(None)) -> None:
        weights = context.residuals.weights[rows]
        self.roots = np.sqrt(weights / weights.mean())
        known = np.vstack([context.z[rows].T, context.h[:, rows]]) * self.roots
        self.known = compute_inverse_root(add_ridge(known @ known.T, 1e-8)) @ known
        scores = context.residuals.values[:, rows] * self.roots
        scores = scores - (scores @ self.known.T) @ self.known
        #: (K, n): weighted residuals with unit variance.
        self.scores = scores / (np.sqrt(np.mean(scores**2)) + TINY)

    def compute_gains(self, features: Array, cost: float = _DEGREE_COST) -> Array:
        """Return for each set of features (c, k, n) the best score statistic of its leading parts, less their
        cost.
        """
        features = features * self.roots
        gram, shared = features @ features.swapaxes(1, 2), features @ self.known.T
        parts = np.linalg.solve(
            _factorize_grams(gram - shared @ shared.swapaxes(1, 2)), features @ self.scores.T
        )
        return np.cumsum((parts**2).sum(axis=2) - cost - (len(self.scores) - 1), axis=1).max(axis=1)

    def split_variables(self, count: int, width: int) -> list[slice]:
        """Return slices of `count` variables, with `width` features each, whose arrays stay small."""
        size = max(_BLOCK_CELLS // (width * len(self.roots)), 1)
        return [slice(start, start + size) for start in range(0, count, size)]

    def compute_smooth_gains(self, values: Array) -> Array:
        """Return `compute_gains` of a smooth of each row of `values` (c × n), which have unit variance."""
        parts = self.split_variables(len(values), _DEGREE)
        return np.concatenate(
            [self.compute_gains(compute_polynomials(squash_values(values[part]))) for part in parts]
        )


def score_extensions(context: StartContext, indices: Sequence[Array]) -> tuple[Array, Array]:
    """Return what the new coordinate of each larger index, (ℓ', n), promises, and whether it lacks an old
    one.

    The promise is a score statistic of the residuals, along a smooth of that coordinate and along its
    products with the present ones.
    """
    scan, old = ScoreScan(context), context.principal @ center_rows(context.h)
    values = center_rows(np.array(indices))
    values /= np.sqrt((values * values).mean(axis=2, keepdims=True)) + TINY
    if len(old):
        values -= values @ old.T @ np.linalg.pinv(old @ old.T, hermitian=True) @ old
    variances, axes = np.linalg.eigh(np.nan_to_num(values @ values.swapaxes(1, 2) / values.shape[2]))
    new = squash_values((axes[:, None, :, -1] @ values)[:, 0] / np.sqrt(np.abs(variances[:, -1:]) + TINY))
    smooths = compute_polynomials(new)
    gains = scan.compute_gains(smooths)
    if len(old):
        partners = compute_polynomials(squash_values(old), 3).swapaxes(0, 1)
        slopes = center_rows(context.slopes.reshape(-1, len(context.x))[: 2 * len(old)])
        first, second = smooths[:, :1], center_rows(smooths[:, 1:2])
        products = [
            smooths[:, :2],
            first * partners[0],
            first * partners[1],
            second * partners[0],
            first * normalize_rows(slopes) * np.sqrt(len(context.x)),
            first * partners[2],
        ]
        gains = np.maximum(gains, scan.compute_gains(np.concatenate(products, axis=1), 1.5))
    return gains, variances[:, :-1].sum(axis=1) > 0.1
