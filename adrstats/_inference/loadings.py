"""Loadings of which only the span is identified, and the normalisations that give them standard errors."""

import numpy as np
from scipy.linalg import qr

from adrstats._typing import Array


def choose_pivots(loadings: Array, block_count: int) -> Array:
    """Return, for standardised loadings (ℓ × p), the predictors whose block is furthest from singular."""
    if block_count > 1:
        return np.abs(loadings).argmax(axis=1)
    chosen = list(qr(np.linalg.qr(loadings.T)[0].T, mode="r", pivoting=True)[1][: len(loadings)])
    # Each direction is paired with the pivot that it loads on most.
    return np.array([chosen.pop(int(np.abs(row[chosen]).argmax())) for row in loadings])


def pivot_loadings(
    loadings: Array, deviations: Array, pivots: Array, block_count: int
) -> tuple[Array, Array]:
    """Return L = B[:, pivots]⁻¹ B within each block, and its change with each change of B (ℓ, p, R)."""
    values, changes = np.empty_like(loadings), np.empty_like(deviations)
    for rows in np.arange(len(loadings)).reshape(block_count, -1):
        inverse = np.linalg.inv(loadings[rows][:, pivots[rows]])
        values[rows], mixed = inverse @ loadings[rows], np.tensordot(inverse, deviations[rows], 1)
        changes[rows] = mixed - values[rows].T @ mixed[:, pivots[rows]]
    return values, changes


def remove_mixing(loadings: Array, deviations: Array, block_count: int, x: Array) -> Array:
    """Return changes of B (ℓ, p, R) without the parts that only rescale or mix a block's rows.

    What is left is uncorrelated with the block's indices over the predictors x. If it were orthogonal to the
    rows instead, a correlated predictor's variance would move with its own estimate.
    """
    changes = np.empty_like(deviations)
    for rows in np.arange(len(loadings)).reshape(block_count, -1):
        duals = np.linalg.pinv(x @ loadings[rows].T) @ x
        changes[rows] = deviations[rows] - loadings[rows].T @ (duals @ deviations[rows])
    return changes
