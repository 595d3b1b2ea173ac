"""Residuals as they would be if their row, or their cluster, had been left out of a linear smoother."""

import numpy as np

from adrstats._data.sample import Sample
from adrstats._linalg.dense import TINY
from adrstats._typing import Array

#: Above this leverage a unit's residual says too little of its noise to be inflated any further.
MAX_LEVERAGE = 0.8


def compute_cluster_leverage(sample: Sample, whitened: Array, roots: Array) -> Array:
    """Return the leverage of each cluster's mean."""
    return (sample.sum_units(whitened * roots) ** 2).sum(axis=0) / (sample.sum_units(roots**2) + TINY)


def inflate_residuals(sample: Sample, residuals: Array, whitened: Array, roots: Array) -> tuple[Array, Array]:
    """Return r / (1 - leverage), and the leverages. A cluster's mean residual has the leverage of its mean.

    `residuals` (K × n) are weighted by `roots`, and the hat matrix is U'U for U = `whitened` (P × n).
    """
    leverage = np.einsum("ij,ij->j", whitened, whitened)
    freedom = 1 - np.minimum(leverage, MAX_LEVERAGE)
    if not sample.is_clustered:
        return residuals / freedom, leverage
    sizes, counts = sample.sum_units(roots**2) + TINY, np.diff(sample.unit_starts, append=len(sample))
    means = (sample.sum_units(roots * residuals) / sizes).repeat(counts, axis=-1) * roots
    cluster_freedom = 1 - np.minimum(compute_cluster_leverage(sample, whitened, roots), MAX_LEVERAGE)
    return (residuals - means) / freedom + means / cluster_freedom.repeat(counts), leverage
