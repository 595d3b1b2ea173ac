"""A search for a direction along which the response oscillates too fast for any moment or pilot to see.

F(w) = mean of y exp(i w'x) has a peak of about unit width at the frequency w of a wave in whitened
predictors x. Many random frequencies climb log |F|², and the worse half of them is dropped after each step.
"""

import numpy as np

from adrstats._index_maps.context import StartContext
from adrstats._index_maps.pilot import CLIP_LIMIT
from adrstats._linalg.dense import TINY, center_rows, compute_whitener, normalize_rows
from adrstats._typing import Array

# Slower waves show in the pilot. With more predictors than this, no affordable number of starts finds a peak.
_FREQUENCY_RANGE, _MAX_COLUMN_COUNT = (2.5, 5.5), 14
_MAX_ROWS, _MIN_ROWS, _STARTS_PER_PREDICTOR, _STEP_COUNT = 500, 100, 300, 8
# A step is at most the width of a peak.
_MAX_STEP = 1.2


def find_oscillation(context: StartContext) -> Array | None:
    """Return the direction of the highest peak, if noise would not reach its height."""
    x, (row_count, p) = context.x[:_MAX_ROWS].T, context.x[:_MAX_ROWS].shape
    if not 1 < p <= _MAX_COLUMN_COUNT or row_count < _MIN_ROWS:
        return None
    whitener, scores = compute_whitener(x, 0.02), center_rows(context.residuals.scores[0, :row_count])
    points = (whitener @ center_rows(x)).astype(np.float32)
    scores = np.clip(scores / (scores.std() + TINY), -CLIP_LIMIT, CLIP_LIMIT).astype(np.float32) / row_count
    moments, count = (
        (np.vstack([points, np.ones(row_count, np.float32)]) * scores).T,
        _STARTS_PER_PREDICTOR * p,
    )
    frequencies = normalize_rows(context.rng.standard_normal((count, p))) * context.rng.uniform(
        *_FREQUENCY_RANGE, (count, 1)
    )
    for _ in range(_STEP_COUNT):
        phases = frequencies.astype(np.float32) @ points
        real, imaginary = np.cos(phases) @ moments, np.sin(phases) @ moments
        heights = real[:, -1] ** 2 + imaginary[:, -1] ** 2 + 1e-12
        steps = (imaginary[:, -1:] * real[:, :-1] - real[:, -1:] * imaginary[:, :-1]) / heights[:, None]
        steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True) / _MAX_STEP, 1.0)
        frequencies = (frequencies + steps)[np.argsort(-heights)[: max(len(heights) // 2, 1)]]
    # In noise n |F|² is exponential, and its largest value over all frequencies is under 2 p + 10.
    return frequencies[0] @ whitener if row_count * heights.max() > 2 * p + 10 else None
