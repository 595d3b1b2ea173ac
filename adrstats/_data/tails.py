"""The tails of a sample: a test for gross values, and the compression of far ones."""

import numpy as np

from adrstats._typing import Array

# The level of the test. A power tail, the worst case, gives a false alarm in about 3 samples of 1,000.
GROSS_LEVEL = 1e-3
# Gross errors are isolated: at most this many, or this share of the values if that is more.
_MAX_COUNT, _MAX_SHARE = 3, 0.02
# The tail index of a normal sample of a few hundred values. Ties would otherwise give an index of 0.
_MIN_TAIL_INDEX = 0.17
# The tail is not estimated from fewer values than this.
_MIN_TAIL_SIZE = 8
# A value is far if it lies this many interdecile ranges beyond a decile: 4.9 standard deviations if normal.
_FAR_DISTANCE, _MIN_DISTINCT_COUNT = 1.4, 5
# Beyond a fence a predictor grows like the logarithm of its excess, in units of this many standard
# deviations.
_COMPRESSION_SCALE = 0.5


def find_gross_values(magnitudes: Array, level: float = GROSS_LEVEL) -> Array:
    """Return the positions of the largest magnitudes that the tail of the others cannot explain.

    In a power tail with index γ, the log spacing log(m_i / m_(i+1)) of the ordered values is exponential with
    mean γ / i (Rényi). Each of the first few spacings is compared with Hill's estimate from the k values
    below it, as if it were the first, which gives the p-value (1 + spacing / (k γ))^-k. All the values above
    the last significant spacing are gross.
    """
    count = int(np.count_nonzero(magnitudes))
    candidate_count = max(_MAX_COUNT, int(_MAX_SHARE * count))
    tail_size = min(max(int(1.5 * np.sqrt(count)), 12), count // 2 - candidate_count)
    if tail_size < _MIN_TAIL_SIZE:
        return np.zeros(0, int)
    size = candidate_count + tail_size + 1
    largest = np.argpartition(magnitudes, -size)[-size:]
    largest = largest[np.argsort(-magnitudes[largest], kind="stable")]
    logs, ranks = np.log(magnitudes[largest]), np.arange(1, candidate_count + 1)
    totals = np.cumsum(logs)
    # Hill's estimate for the values that remain once the first i are removed.
    tail_index = (totals[ranks + tail_size - 1] - totals[ranks - 1]) / tail_size - logs[ranks + tail_size]
    gaps = logs[ranks - 1] - logs[ranks]
    log_pvalues = -tail_size * np.log1p(gaps / (tail_size * np.maximum(tail_index, _MIN_TAIL_INDEX)))
    significant = np.flatnonzero(log_pvalues < np.log(level))
    return largest[: significant[-1] + 1 if len(significant) else 0]


def compute_gross_limit(magnitudes: Array, level: float) -> float:
    """Return the magnitude that another sample as large exceeds with this probability (Weissman, 1978)."""
    magnitudes = np.delete(magnitudes, find_gross_values(magnitudes))
    size = min(int(1.5 * np.sqrt(len(magnitudes))), int(np.count_nonzero(magnitudes)) // 2)
    if size < _MIN_TAIL_SIZE:
        return np.inf
    logs = np.log(np.partition(magnitudes, -size - 1)[-size - 1 :])
    tail_index = max(float(logs[1:].mean() - logs[0]), _MIN_TAIL_INDEX)
    return max(float(np.exp(logs[0] + tail_index * np.log(size / level))), float(magnitudes.max()))


def find_far_columns(x: Array) -> Array:
    """Return the positions of the columns that may hold gross values, without sorting all their rows."""
    ordered = np.sort(x[:: -(-len(x) // 2000)], axis=0)
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    return np.flatnonzero(
        np.maximum(low - x.min(axis=0), x.max(axis=0) - high) > _FAR_DISTANCE * (high - low)
    )


def compress_tails(values: Array, low: Array, high: Array, scale: Array | float) -> Array:
    """Return the values, growing like ``scale * log(1 + excess / scale)`` outside [low, high]."""
    inside = np.minimum(np.maximum(values, low), high)
    excess = values - inside
    return inside + np.sign(excess) * scale * np.log1p(np.abs(excess) / scale)


def compress_columns(x: Array, fences: Array | None) -> Array:
    """Return standardised predictors (n × p) with `compress_tails` beyond their fences (2 × p)."""
    if fences is None or not ((x < fences[0]) | (x > fences[1])).any():
        return x
    return compress_tails(x, fences[0], fences[1], _COMPRESSION_SCALE)


def compute_fences(x: Array, distance: float = 1.0) -> Array:
    """Return limits (2 × p), this many interdecile ranges beyond the deciles, for columns with far values.

    The other columns have infinite limits. So do those with few distinct values, such as rare indicators.
    """
    ordered, positions = np.sort(x, axis=0), np.arange(x.shape[1])
    low, high = ordered[len(x) // 10], ordered[-1 - len(x) // 10]
    width = high - low
    # A column that is constant between its deciles is measured by the median distance of its other values.
    for j in positions[width == 0]:
        others = np.abs(ordered[:, j] - low[j])
        width[j] = np.median(others[others > 0]) if others.any() else 0.0
    is_far = np.maximum(low - ordered[0], ordered[-1] - high) > _FAR_DISTANCE * width
    is_far[is_far] = np.count_nonzero(np.diff(ordered[:, is_far], axis=0), axis=0) >= _MIN_DISTINCT_COUNT
    return np.where(is_far, [low - distance * width, high + distance * width], [[-np.inf], [np.inf]])
