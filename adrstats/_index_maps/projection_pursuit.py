"""Projection pursuit: a sum of ℓ ridge functions g_k(b_k'x), fitted jointly."""

from dataclasses import dataclass

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.linear import LinearClass, LinearMap
from adrstats._index_maps.scan import ScoreScan, compute_polynomials, squash_values
from adrstats._linalg.dense import TINY, center_rows, compute_eigenpairs, normalize_rows, solve_ridge
from adrstats._typing import Array

# There may be twice as many terms as predictors, or this many: a bound on the search, not on the class.
_MIN_DIM_LIMIT = 10
# Random directions in each round of the scan, per predictor and within bounds: a few solver steps' worth.
_DRAWS_PER_PREDICTOR, _DRAW_COUNTS = 8, (60, 200)
# Later rounds draw around the best directions, at about these angles in radians.
_ANGLES = (0.5, 0.25)
# So many directions survive each round and become starts. No two have a correlation above the second number.
_SURVIVOR_COUNT, _MAX_CORRELATION = 3, 0.9
# So many terms are tried as two, each turned by this angle: wide enough for the link to tell them apart.
_SPLIT_COUNT, _SPLIT_ANGLE = 2, 0.25
# The scan sees at most this many rows: enough to rank directions, which the solver then refines on all.
_SCAN_ROWS = 2000


@dataclass(frozen=True, eq=False)
class RidgeSumMap(LinearMap):
    """theta holds one direction for each term. They need not be orthogonal, nor fewer than the predictors."""

    name = "ridge_sum"
    is_additive = True


@dataclass(frozen=True, eq=False)
class ProjectionPursuitClass(LinearClass):
    name = "ppr"
    unit = "term"
    is_identified = False
    is_universal = False
    is_ranked_by_score = False
    corrects_small_samples = True
    map_type = RidgeSumMap

    def get_dim_limit(self, p: int) -> int:
        return p if p <= 1 else max(2 * p, _MIN_DIM_LIMIT)

    def propose_larger(self, index: LinearMap | None, context: StartContext) -> list[LinearMap]:
        """Return the current terms plus a direction in which the residuals vary, or with one term split."""
        current = np.zeros((0, context.x.shape[1])) if index is None else normalize_rows(index.theta)
        starts = [np.vstack([current, row]) for row in _search_directions(context, len(current))]
        for k, turn in _find_splits(context, current):
            starts.append(
                normalize_rows(
                    np.vstack([np.delete(current, k, axis=0), current[k] + turn, current[k] - turn])
                )
            )
        return [self.create_map(theta, context.x) for theta in starts]


def _search_directions(context: StartContext, dim: int) -> Array:
    """Return a few unlike directions, best first, from a random search on the gain of one more smooth.

    A pilot finds the subspace that holds the ridges but not their axes, so the draws fill that subspace.
    """
    rows, pilot = get_spaced_rows(len(context.x), _SCAN_ROWS), context.pilot
    x, scan = context.x[rows], ScoreScan(context, rows)
    count = int(np.clip(_DRAWS_PER_PREDICTOR * x.shape[1], *_DRAW_COUNTS))

    def draw_directions() -> Array:
        return normalize_rows(
            context.rng.standard_normal((count, len(pilot.axes))) * np.sqrt(pilot.importance) @ pilot.axes
        )

    def select_survivors(directions: Array) -> Array:
        values = normalize_rows(center_rows(directions @ x.T))
        gains = np.nan_to_num(scan.compute_smooth_gains(values * np.sqrt(len(x))))
        best: list[int] = []
        while len(best) < _SURVIVOR_COUNT and np.isfinite(gains).any():
            best.append(int(gains.argmax()))
            gains[best[-1]] = gains[np.abs(values @ values[best[-1]]) > _MAX_CORRELATION] = -np.inf
        return directions[best]

    best = select_survivors(
        normalize_rows(
            np.vstack([context.find_residual_directions(context.x), pilot.axes[: dim + 2], draw_directions()])
        )
    )
    for angle in _ANGLES:
        best = select_survivors(
            np.vstack([best, normalize_rows(best[np.arange(count) % len(best)] + angle * draw_directions())])
        )
    return best


def _find_splits(context: StartContext, current: Array) -> list[tuple[int, Array]]:
    """Return the terms that most look like two close ones, each with the turn d that parts them.

    Replacing g(b'x) by the mean of g((b ± d)'x) adds about g''(b'x) (d'x)² / 2 to the fit. So the best d is
    the leading eigenvector of Σ score g'' x x' among those orthogonal to b. g'' comes from a polynomial fit
    to the slopes.
    """
    found = []
    for k, h in enumerate(context.h):
        u = (h - h.mean()) / (h.std() + TINY)
        before, after = (
            np.vstack([np.ones(len(u)), compute_polynomials(squash_values(u[None] + step))[0]])
            for step in (0, 1e-3)
        )
        scores = (
            solve_ridge(before, context.slopes[:, k], 1e-6).T @ (after - before) * context.residuals.scores
        ).sum(axis=0)
        across = context.x - np.outer(context.x @ current[k], current[k])
        values, axes = compute_eigenpairs((across.T * scores) @ across)
        found.append((-values[0] / (np.linalg.norm(scores) + TINY), k, _SPLIT_ANGLE * axes[0]))
    return [(k, turn) for _, k, turn in sorted(found, key=lambda item: item[:2])[:_SPLIT_COUNT]]
