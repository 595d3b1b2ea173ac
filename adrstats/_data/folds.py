"""The one place where rows are split for validation."""

import numpy as np

from adrstats._data.sample import Sample
from adrstats._typing import Array

FOLD_COUNT = 5
#: Above this many rows one held-out split replaces cross-validation.
MAX_CROSS_VALIDATED_ROWS = 20_000
#: The label of rows that are never held out.
TRAINING_ONLY = -1


def assign_folds(sample: Sample, seed: int, repeat: int = 0) -> Array:
    """Return the fold in which each row is held out. Units stay whole."""
    ranks = np.cumsum(np.diff(sample.units, prepend=sample.units[0]) > 0)
    labels = np.random.default_rng([seed, repeat]).permutation(ranks[-1] + 1)[ranks] % FOLD_COUNT
    return np.where(labels == 0, 0, TRAINING_ONLY) if len(sample) > MAX_CROSS_VALIDATED_ROWS else labels


def split_folds(sample: Sample, labels: Array) -> list[tuple[Sample, Array]]:
    """Return each fold's training rows, and the mask of its held-out rows."""
    return [(sample.take_rows(labels != fold), labels == fold) for fold in range(labels.max() + 1)]
