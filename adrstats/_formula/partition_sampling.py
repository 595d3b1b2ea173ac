"""A uniform sample of partitioned rows, chosen by a hash of their values, with rows for every rare level."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adrstats._formula.columns import DataColumn, list_categories
from adrstats._formula.levels import format_level
from adrstats._typing import Array

MAX_LEVEL_COUNT = 20_000  # bounds the sample; a dense design with more columns could not be fitted
MAX_NUMERIC_LEVEL_COUNT = 8  # a numeric column with no more distinct values is sampled as a factor is

_ROWS_PER_LEVEL = 5  # one for each fold of a cross-validation
_MAX_COPY_COUNT = 16  # copies of one row in a sample of distinct rows, beyond which it is too clustered
_MAX_STANDARD_ERRORS = 4  # by which a sample's estimate of the row count may be off
_HASH_SEED = np.uint64(0x9E3779B97F4A7C15)  # any nonzero value: the hash of 0 is 0


def _hash_labels(labels: Iterable[object]) -> Array:
    """Return a hash for each label, and 0 at the end for the code -1."""
    return np.append(
        pd.util.hash_array(np.array(list(map(format_level, labels)), dtype=object)), np.uint64(0)
    )


def hash_column(column: DataColumn) -> Array:
    """Return an integer for each row that depends on its value, and not on its partition's dtype."""
    if column.has_levels:
        return _hash_labels(list_categories(column.values))[column.values.codes]
    numbers = column.to_numbers() + 0.0  # -0 becomes 0
    numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns
    hashes = numbers.view(np.uint64)
    if column.labels is not None:  # tell "1.10" from "1.1", and 2^60 + 1 from 2^60
        labels = list_categories(column.labels)
        is_altered = [format_level(label) != format_level(float(label)) for label in labels]
        hashes ^= np.where([*is_altered, False], _hash_labels(labels), np.uint64(0))[column.labels.codes]
    return hashes


def hash_rows(columns: Iterable[DataColumn], row_count: int, *, separates_copies: bool) -> Array:
    """With `separates_copies`, equal rows get different hashes, which then depend on the partition's rows."""
    hashes = np.full(row_count, _HASH_SEED)
    for column in columns:
        hashes = pd.util.hash_array(hashes ^ hash_column(column)) + _HASH_SEED
    if separates_copies:
        hashes[np.argsort(hashes)] = pd.util.hash_array(np.arange(row_count, dtype=np.uint64) + hashes.sum())
    return hashes


@dataclass(frozen=True)
class LevelKey:
    """A hash of each row's level. `hashes` is None once there are more than `max_count` levels."""

    hashes: Array | None
    max_count: int


type LevelKeys = dict[tuple[str, int], LevelKey]  # by an expression's label and a number within it


def make_level_key(column: DataColumn, max_count: int) -> LevelKey:
    if column.values.ndim > 1:
        return LevelKey(None, max_count)
    is_numeric = column.kind == "number"
    if (
        is_numeric and len(np.unique(column.values[: 4 * max_count])) > max_count
    ):  # spares a continuous column
        return LevelKey(None, max_count)
    return LevelKey(hash_column(column), max_count)


@dataclass(frozen=True)
class RowSketch:
    """The `size` distinct rows of lowest hash, and the few of lowest hash for each level, in order of hash.

    A sketch of the union of two sets of rows follows from their sketches, so it does not depend on the order
    of the rows or on how they are partitioned.
    """

    size: int
    frame: pd.DataFrame
    hashes: Array
    counts: Array  # how often each row occurs
    keys: LevelKeys

    def select_rows(self) -> pd.DataFrame:
        """Return a uniform sample of `size` rows, and more rows for the levels that are rare in it."""
        counts = self.counts[: self.size]
        rate = min(self.size / counts.sum(), 1.0)
        copies = np.zeros(len(self.counts), dtype=np.intp)
        copies[: self.size] = np.diff(np.floor(np.cumsum(counts) * rate + 0.5), prepend=0)
        is_needed = np.zeros(len(copies), dtype=bool)
        for key in self.keys.values():
            if key.hashes is not None:
                codes = pd.factorize(key.hashes)[0]
                is_rare = np.bincount(codes, copies)[codes] < _ROWS_PER_LEVEL
                is_needed |= is_rare & (_rank_within_levels(codes) < _ROWS_PER_LEVEL)
        rows = np.repeat(np.arange(len(copies)), np.maximum(copies, is_needed))
        return self.frame.iloc[rows].reset_index(drop=True)

    def is_representative(self, row_count: int) -> bool:
        """Return whether the sample represents `row_count` rows. It does not if some repeat very often."""
        covered_count = self.counts[: self.size].sum()
        if covered_count == row_count:
            return True
        estimate = covered_count / (float(self.hashes[self.size - 1]) / 2**64)
        is_close = abs(estimate / row_count - 1) < _MAX_STANDARD_ERRORS / np.sqrt(self.size)
        return bool(
            is_close and self.counts[: self.size].max() * self.size <= _MAX_COPY_COUNT * covered_count
        )


def _rank_within_levels(codes: Array) -> Array:
    return pd.Series(codes).groupby(codes, sort=False).cumcount().to_numpy()


def build_sketch(
    size: int, frame: pd.DataFrame, positions: Array, hashes: Array, counts: Array, keys: LevelKeys
) -> RowSketch:
    """Sketch the rows of `frame` at `positions`, with which the other arrays are aligned."""
    distinct_hashes, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    keep, level_hashes = np.arange(len(first_rows)) < size, {}
    for name, key in keys.items():
        if key.hashes is not None:
            codes, levels = pd.factorize(key.hashes[first_rows])
            if len(levels) <= key.max_count:
                keep |= _rank_within_levels(codes) < _ROWS_PER_LEVEL
                level_hashes[name] = key.hashes
    rows = first_rows[keep]
    return RowSketch(
        size,
        frame.iloc[positions[rows]].reset_index(drop=True),
        distinct_hashes[keep],
        np.bincount(inverse, counts)[keep].astype(np.int64),
        {
            name: LevelKey(level_hashes[name][rows] if name in level_hashes else None, key.max_count)
            for name, key in keys.items()
        },
    )


def merge_sketches(first: RowSketch, second: RowSketch) -> RowSketch:
    keys = {}
    for name, key in first.keys.items():
        other = second.keys[name]
        hashes = None if key.hashes is None or other.hashes is None else np.append(key.hashes, other.hashes)
        keys[name] = LevelKey(hashes, max(key.max_count, other.max_count))
    frame = pd.concat([first.frame, second.frame], ignore_index=True)
    hashes, counts = np.append(first.hashes, second.hashes), np.append(first.counts, second.counts)
    return build_sketch(first.size, frame, np.arange(len(frame)), hashes, counts, keys)
