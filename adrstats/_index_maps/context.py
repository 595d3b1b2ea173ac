"""What a fit and its residuals suggest about the next dimension. Index classes build their starts from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._index_maps.pilot import CLIP_LIMIT, PilotAxes, estimate_axes, get_pilot_size
from adrstats._linalg.dense import (
    TINY,
    add_diagonal,
    add_ridge,
    center_rows,
    compute_eigenpairs,
    compute_inverse_root,
)
from adrstats._typing import Array

# Correlations are shrunk by this share before features are whitened, so that no start follows mere rounding.
_WHITENING_RIDGE = 0.02


class WorkingResiduals(NamedTuple):
    """A fit's residuals as those of a weighted least-squares problem."""

    weights: Array  #: (n,)
    values: Array  #: (K, n)

    @property
    def scores(self) -> Array:
        return self.weights * self.values


@dataclass(eq=False)
class SearchMemory:
    """What all the fits of one search share."""

    null_residuals: WorkingResiduals
    #: Whether pilots run. A search that resumes from a fit takes its directions from the residuals alone.
    runs_pilot: bool = True
    values: dict[str, Any] = field(default_factory=dict)
    #: The ℓ that the search should reach, whatever the fits below it gain.
    expected_dim: int = 0
    #: The largest ℓ that the search may fit.
    max_dim: int = 0


@dataclass(frozen=True, eq=False)
class StartContext:
    x: Array
    z: Array
    residuals: WorkingResiduals
    h: Array  #: (ℓ, n), the fit's index
    slopes: Array  #: (K, ℓ, n), the link's gradient in it
    #: (ℓ, ℓ): ``principal @ h`` has unit variance and its most important coordinate first.
    principal: Array
    memory: SearchMemory

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that does not depend on ``random_state``, so that the fit does not either."""
        return np.random.default_rng(len(self.h))

    def expect_dim(self, dim: int) -> None:
        self.memory.expected_dim = max(self.memory.expected_dim, dim)

    def compute_once[T](self, key: str, compute: Callable[[], T]) -> T:
        """Return a value that is computed once in the whole search."""
        if key not in self.memory.values:
            self.memory.values[key] = compute()
        return self.memory.values[key]

    def run_pilot(self, features: Array) -> PilotAxes:
        """Return `estimate_axes` of the residuals at ℓ = 0 on (n, k) features."""
        if not self.memory.runs_pilot:
            axes = np.linalg.qr(self.find_residual_directions(features).T, "complete")[0].T
            return PilotAxes(np.ones(len(axes)), axes)
        rows, null = (
            get_spaced_rows(len(features), get_pilot_size(features.shape[1])),
            self.memory.null_residuals,
        )
        pilot = estimate_axes(features[rows], null.values[:, rows], null.weights[rows])
        self.expect_dim(pilot.rank)
        return pilot

    @property
    def pilot(self) -> PilotAxes:
        return self.compute_once("pilot", lambda: self.run_pilot(self.x))

    def find_residual_directions(self, features: Array) -> Array:
        """Return rows b such that the residuals have a slope or a curve in b'features, or a product with h.

        They are in order of how far each one's score statistic exceeds what noise would give.
        """
        centered, (row_count, p) = center_rows(features.T), features.shape
        covariance = add_diagonal(add_ridge(centered @ centered.T / row_count, _WHITENING_RIDGE), 1e-8)
        whitener, scores = compute_inverse_root(covariance), self.residuals.scores
        white = whitener @ centered
        scores = np.clip(scores / (scores.std() + TINY), -CLIP_LIMIT, CLIP_LIMIT) / np.sqrt(row_count)
        scored = white * scores[:, None]
        # Each set of moments has a row for each test function, and noise gives it a Wishart spectrum.
        moments = [scored.sum(axis=2), np.vstack(scored @ white.T) / np.sqrt(2)]
        expected = [(np.sqrt(p) + np.sqrt(len(scores)) - 1) ** 2, (1 + len(scores)) * p]
        if len(self.h):
            h = self.principal @ center_rows(self.h)
            waves = np.concatenate([np.sin(h), np.sin(2 * h), np.cos(1.5 * h)])
            waves = compute_inverse_root(add_ridge(waves @ waves.T / row_count, _WHITENING_RIDGE)) @ waves
            moments.append(np.vstack(waves @ scored.swapaxes(1, 2)))
            expected.append((np.sqrt(p) + np.sqrt(len(moments[-1]))) ** 2 - np.sqrt(p))
        values, axes = np.linalg.eigh(np.nan_to_num([each.T @ each for each in moments]))
        return axes[np.argsort(expected - values[:, -1], kind="stable"), :, -1] @ whitener


def compute_principal_axes(h: Array, slopes: Array, is_mixable: bool) -> tuple[Array, Array]:
    """Return the mean squared slope along each coordinate of M h, largest first, and the (ℓ, ℓ) matrix M.

    The coordinates have unit variance. If they may mix, they are also uncorrelated and as unequal in
    importance as can be. Otherwise they are those of h, reordered. `slopes` has the shape (K, ℓ, n).
    """
    centered = center_rows(h)
    covariance = centered @ centered.T / h.shape[1]
    energy = (slopes @ slopes.swapaxes(1, 2)).sum(axis=0) / h.shape[1]
    if not is_mixable:
        importance = covariance.diagonal() * energy.diagonal()
        order = np.argsort(-importance, kind="stable")
        return importance[order], np.diag((covariance.diagonal() + 1e-30) ** -0.5)[order]
    covariance = add_ridge(covariance, 1e-10)
    whitener = compute_inverse_root(covariance)
    factor = whitener @ covariance
    importance, axes = compute_eigenpairs(factor @ energy @ factor.T)
    return np.maximum(importance, 0.0), axes @ whitener
