"""The rows that a solver sees, and the interface through which it sums over them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from adrstats._parallel import map_threads, sum_tuples
from adrstats._typing import Array

# Cells in one chunk's feature matrix: 2 MB, so that its arrays stay in cache.
CHUNK_CELLS = 250_000
# Fewer rows than this in a chunk would starve the matrix products.
_MIN_CHUNK_ROWS = 400
_ROW_FIELDS = ("x", "z", "y", "weights", "offset", "units", "strata", "random_codes")


def split_rows(row_count: int, width: int) -> list[slice]:
    """Return equal slices of the rows whose arrays, of `width` columns, stay small."""
    # An even count keeps two threads equally busy.
    count = max(2 * round(row_count / max(_MIN_CHUNK_ROWS, CHUNK_CELLS // max(width, 1)) / 2 + 0.25), 1)
    return [slice(k * row_count // count, (k + 1) * row_count // count) for k in range(count)]


def map_rows(function: Callable[[slice], Array], row_count: int, width: int, axis: int = 0) -> Array:
    """Apply a function to each of `split_rows`, on several threads, and join the results along `axis`."""
    parts = list(map_threads(function, split_rows(row_count, width)))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=axis)


def get_spaced_rows(row_count: int, size: int) -> Array | slice:
    """Return the positions of at most `size` evenly spaced rows."""
    return slice(None) if size >= row_count else np.arange(size) * row_count // size


class BatchSource(Protocol):
    """Rows that can be summed over, wherever they are held."""

    def __len__(self) -> int: ...

    def sum_batches(self, function: Callable[[Sample], tuple[Any, ...]], batch_size: int) -> tuple[Any, ...]:
        """Return the element-wise sum of `function` over batches of about `batch_size` rows.

        No cluster is split between batches.
        """

    def sample_rows(self, row_count: int) -> Sample:
        """Return a representative sample of at most this many rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in standard units and a pseudo-random order, so that the first k are a fair subsample."""

    x: Array  #: (n, p), the predictors of the index
    z: Array  #: (n, q), a column of ones and then the linear terms
    y: Array  #: (n,), or (n, k) for a response with several columns
    weights: Array
    offset: Array  #: (n, n_outputs)
    #: The independent unit of each row: its cluster, its set of copies, or itself. Codes rise along the rows.
    units: Array
    #: For each column of x, the term of the formula that it belongs to.
    terms: Array
    #: Whether any unit has several rows.
    is_clustered: bool = False
    strata: Array | None = None
    random_codes: Array | None = None  #: (n, r), the level of each random intercept
    #: The number of rows that carry the information of one independent row.
    design_effect: float = 1.0
    #: Structures that depend on these rows only, such as risk sets, by name.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def take_rows(self, rows: Any) -> Sample:
        """Return the rows that a slice, a mask or a rising array of positions selects."""
        arrays = {name: values[rows] for name in _ROW_FIELDS if (values := getattr(self, name)) is not None}
        return replace(self, **arrays)

    def take_columns(self, columns: Array) -> Sample:
        """Return the sample with only these predictors, given in rising order."""
        if len(columns) == self.x.shape[1]:
            return self
        return replace(self, x=self.x[:, columns], terms=self.terms[columns])

    def sample_rows(self, row_count: int) -> Sample:
        if row_count >= len(self):
            return self
        return self.take_rows(
            get_spaced_rows(len(self), row_count) if self.is_clustered else slice(row_count)
        )

    def split_batches(self, batch_size: int) -> list[Sample]:
        if len(self) <= batch_size:
            return [self]
        count = -(-len(self) // batch_size)
        starts = np.arange(count) * len(self) // count
        if self.is_clustered:
            starts = np.unique(self.units.searchsorted(self.units[starts]))
        return [self.take_rows(slice(*ends)) for ends in pairwise([*starts, len(self)])]

    def sum_batches(self, function: Callable[[Sample], tuple[Any, ...]], batch_size: int) -> tuple[Any, ...]:
        return sum_tuples(map_threads(function, self.split_batches(batch_size)))

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @cached_property
    def unit_starts(self) -> Array:
        """The first row of each unit."""
        return np.flatnonzero(np.diff(self.units, prepend=-1))

    def sum_units(self, values: Array) -> Array:
        """Return the sums of per-row values (..., n) over the independent units."""
        return np.add.reduceat(values, self.unit_starts, axis=-1) if self.is_clustered else values

    def compute_mean_and_error(self, values: Array) -> tuple[float, float]:
        """Return the mean of per-row values, and its standard error from the independent units."""
        mean = float(values.mean())
        totals = self.sum_units(values - mean)
        return mean, float(np.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)) / len(values))
