"""Quantiles and probabilities of counts and proportions."""

import numpy as np
lazy from scipy import stats

from adrstats._typing import Array


def compute_count_quantiles(mean: Array, variance: Array, exposure: Array, levels: Array) -> Array:
    """Return negative binomial quantiles (levels × n) of a count per unit of exposure."""
    probability = np.clip(mean / (variance * exposure), 1e-12, 1 - 1e-6)
    size = np.minimum(mean * exposure, 1e12) * probability / (1 - probability)
    return stats.nbinom.ppf(levels[:, None], size, probability) / exposure


def compute_proportion_quantiles(mean: Array, variance: Array, trials: Array, levels: Array) -> Array:
    """Return beta-binomial quantiles (levels × n) of a proportion of so many trials."""
    trials = np.maximum(np.round(trials), 1)
    if (trials == 1).all():
        return (levels[:, None] > 1 - mean).astype(float)
    correlation = (variance * trials / (mean * (1 - mean)) - 1) / np.maximum(trials - 1, 1)
    precision = 1 / np.clip(correlation, 1e-6, 0.99) - 1
    return stats.betabinom.ppf(levels[:, None], trials, mean * precision, (1 - mean) * precision) / trials


def compute_count_bounds(counts: Array, distribution: str, *parameters: Array | float) -> Array | None:
    """Return P(Y < y) and P(Y <= y) under a SciPy distribution, or None unless the counts are whole."""
    rounded = np.round(counts)
    if not np.allclose(counts, rounded):
        return None
    return getattr(stats, distribution).cdf([rounded - 1, rounded], *parameters)
