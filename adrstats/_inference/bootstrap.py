"""The bootstrap of a whole search."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adrstats._data.sample import Sample
from adrstats._linalg.dense import center_rows
from adrstats._solvers.model import Model, Path
from adrstats._typing import Array

# Distances between indices are measured on at most this many rows.
_DISTANCE_ROWS = 5000


def resample_units(sample: Sample, has_relative_weights: bool, seed: int, draw: int) -> Sample:
    """Return units drawn with replacement. Each is kept once and weighted by its count.

    Copies of a row would pass for noiseless replicates, and the search would chase them.
    """
    count = len(sample.unit_starts)
    counts = np.bincount(np.random.default_rng([seed, draw]).integers(count, size=count), minlength=count)
    counts = counts.repeat(np.diff(sample.unit_starts, append=len(sample)))
    drawn = replace(sample, weights=sample.weights * counts).take_rows(counts > 0)
    return replace(drawn, weights=drawn.weights / drawn.weights.mean()) if has_relative_weights else drawn


def compute_index_distance(first: Model, second: Model, x: Array) -> float:
    """Return the root mean squared sine of the principal angles: 0 if equivalent, 1 if uncorrelated."""
    if not first.dim:
        return np.nan
    bases = []
    for model in (first, second):
        left, sizes, _ = np.linalg.svd(
            center_rows(model.transform(x[:_DISTANCE_ROWS])).T, full_matrices=False
        )
        bases.append(left[:, sizes > 1e-8 * sizes.max(initial=0)])
    return float(np.sqrt(max(1 - np.sum((bases[0].T @ bases[1]) ** 2) / max(bases[0].shape[1], 1), 0.0)))


def run_replicate(
    sample: Sample, model: Model, refit: Callable[[Sample], Path], seed: int, draw: int
) -> tuple[int, float, Array]:
    """Return one refit's dimension, the distance of its index at the model's dimension, and its terms."""
    path = refit(resample_units(sample, model.family.has_relative_weights, seed, draw))
    return (
        path.dim,
        compute_index_distance(model, path.get_model(model.dim), sample.x),
        np.unique(sample.terms[path.best.used_columns]),
    )
