"""A first estimate of which directions matter: kernel ridge regression that learns its own metric.

Each round reshapes the metric by the average outer product of the last fit's gradients: the recursive
feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from adrstats._linalg.dense import TINY, center_rows, compute_eigenpairs
from adrstats._progress import report_iteration
from adrstats._terms.kernels import augment_points, evaluate_gaussian, sum_displacements, transpose_augmented
from adrstats._typing import Array

# The cost is cubic in the rows. Many predictors need more of them before any direction shows.
_MIN_ROWS, _ROWS_PER_PREDICTOR, _MAX_ROWS = 600, 20, 4000
# The root mean squared length of the points in the first round, where all the predictors count, and in later
# ones. With this ridge the fit nearly interpolates, which finds oscillations that a smoother fit misses.
_FIRST_SPREAD, _SPREAD, _RIDGE = 1.5, 2.0, 0.02
# The rounds end early once two in a row agree on a rank.
_MAX_ROUNDS = 4
#: Values are clipped to this many standard deviations, so that no outlier decides a start.
CLIP_LIMIT = 4.0
# An axis is distinct when it has this share of the first one's importance, and the next less than this of
# its.
_EIGENGAP = 0.05
# Up to this many axes all count if the last has this share. Among more, a flat spectrum is that of noise.
_MAX_FULL_RANK, _FULL_RANK_SHARE = 5, 0.2


class PilotAxes(NamedTuple):
    importance: Array  #: (p,), largest first and at most 1
    axes: Array  #: (p, p), orthonormal rows

    @property
    def rank(self) -> int:
        """How many axes are distinct from the rest; 0 if the importance only fades, as it does in noise."""
        last = self.importance[-1]
        is_full_rank = last >= _FULL_RANK_SHARE and len(self.importance) <= _MAX_FULL_RANK
        ratios = np.append(self.importance[1:], 0 if is_full_rank else last) / self.importance
        return int(
            np.max(1 + np.flatnonzero((self.importance > _EIGENGAP) & (ratios < _EIGENGAP)), initial=0)
        )


def get_pilot_size(p: int) -> int:
    """Return how many rows a pilot in p predictors should see."""
    return min(max(_MIN_ROWS, _ROWS_PER_PREDICTOR * p), _MAX_ROWS)


def _prepare_inputs(x: Array, targets: Array, weights: Array) -> tuple[Array, Array, Array]:
    targets = center_rows(targets)
    targets = np.clip(targets / (targets.std() + TINY), -CLIP_LIMIT, CLIP_LIMIT)
    points = np.clip(x.T, -CLIP_LIMIT, CLIP_LIMIT).astype(np.float32, order="C")
    return points, targets.T.astype(np.float32), np.clip(weights.mean() / weights, 0.5, 1e3)


def _compute_gradients(u: Array, targets: Array, noise: Array, spread: float, ridge: float = _RIDGE) -> Array:
    """Return gradients (k × K n, up to a factor) of the kernel ridge fit on the points u (k × n)."""
    report_iteration()
    row_count = len(targets)
    points = augment_points(u * np.float32(spread / np.sqrt(np.vdot(u, u) / row_count + 1e-30)))
    gram = evaluate_gaussian(transpose_augmented(points) @ points)[0]
    # Rounding in single precision grows with the rows, and the ridge must stay above it.
    gram.reshape(-1)[:: row_count + 1] += ridge * noise * max(row_count / _MIN_ROWS, 1.0)
    _, heights, info = lapack.sposv(gram.T, targets, lower=True)
    if info:
        return _compute_gradients(u, targets, noise, spread, 10 * ridge) if ridge < 10 else u
    return np.concatenate(sum_displacements((points[:-1] * heights.T[:, None]) @ gram, points), axis=1)


def estimate_axes(x: Array, targets: Array, weights: Array) -> PilotAxes:
    """Return the directions along which the targets (K × n) vary most with x (n × p)."""
    points, targets, noise = _prepare_inputs(x, targets, weights)
    metric, rank = np.eye(len(points), dtype=np.float32), 0
    for round_number in range(_MAX_ROUNDS):
        gradients = _compute_gradients(
            metric @ points, targets, noise, _SPREAD if round_number else _FIRST_SPREAD
        )
        gradients = (metric.T @ gradients).astype(float)
        importance, axes = compute_eigenpairs(gradients @ gradients.T)
        pilot = PilotAxes(np.maximum(importance / (importance[0] + TINY), 1e-8), axes)
        if pilot.rank == rank > 0:
            break
        metric, rank = (np.sqrt(pilot.importance)[:, None] * axes).astype(np.float32), pilot.rank
    return pilot


def estimate_relevance(
    x: Array, targets: Array, weights: Array, relevance: Array, round_count: int = 6
) -> Array:
    """Return each predictor's importance, by the same rounds with a diagonal metric that starts at
    `relevance`.
    """
    points, targets, noise = _prepare_inputs(x, targets, weights)
    for _ in range(round_count):
        scales = np.sqrt(relevance / relevance.max() + 1e-12).astype(np.float32)[:, None]
        gradients = scales * _compute_gradients(scales * points, targets, noise, _FIRST_SPREAD)
        relevance = (gradients.astype(float) ** 2).sum(axis=1) + TINY
    return relevance / relevance.max()
