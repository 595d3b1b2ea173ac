"""Rows that are too many to standardise at once. They are standardised one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from adrstats._data.sample import Sample
from adrstats._data.scaling import RawData, Scaling
from adrstats._parallel import map_threads, numerical_context, sum_tuples
from adrstats._typing import Array

type RawFunction = Callable[[RawData], tuple[Any, ...]]


class RawSource(Protocol):
    """Partitions of the user's rows."""

    def __len__(self) -> int: ...

    def sum_partitions(self, function: RawFunction, batch_size: int) -> tuple[Any, ...]:
        """Return the element-wise sum of `function` over the partitions. Groups are whole and contiguous."""


@dataclass(frozen=True, eq=False)
class ArrayPartitions:
    """Arrays in memory."""

    raw: RawData

    def __len__(self) -> int:
        return len(self.raw.y)

    def sum_partitions(self, function: RawFunction, batch_size: int) -> tuple[Any, ...]:
        count, groups = -(-len(self) // batch_size), self.raw.groups
        bounds = np.arange(count + 1) * len(self) // count
        parts: list[Array | slice] = [slice(*ends) for ends in pairwise(bounds)]
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            parts = list(
                np.split(order, np.unique(groups[order].searchsorted(groups[order[bounds[:-1]]]))[1:])
            )
        return sum_tuples(map_threads(lambda rows: function(self.raw.take_rows(rows)), parts))


def _apply_scaled(
    scaling: Scaling, function: Callable[[Sample], tuple[Any, ...]], raw: RawData
) -> tuple[Any, ...]:
    units = None if raw.groups is None else np.cumsum(np.diff(raw.groups, prepend=raw.groups[0]) != 0)
    with numerical_context():
        return function(scaling.create_sample(raw, units))


@dataclass(frozen=True, eq=False)
class ScaledBatches:
    """A `BatchSource` of all the rows, with a bounded sample of them in memory."""

    source: RawSource
    scaling: Scaling
    sample: Sample

    def __len__(self) -> int:
        return len(self.source)

    def sum_batches(self, function: Callable[[Sample], tuple[Any, ...]], batch_size: int) -> tuple[Any, ...]:
        return self.source.sum_partitions(partial(_apply_scaled, self.scaling, function), batch_size)

    def sample_rows(self, row_count: int) -> Sample:
        return self.sample.sample_rows(row_count)
