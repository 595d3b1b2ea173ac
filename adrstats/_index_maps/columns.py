"""What the classes share whose h only selects design columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import lgamma
from typing import ClassVar

import numpy as np

from adrstats._index_maps.base import IndexClass, IndexMap
from adrstats._index_maps.context import StartContext
from adrstats._typing import Array, State

# Each start costs a link solve, so a scan passes on at most this many, within this share of its best gain.
_MAX_START_COUNT, _RIVAL_SHARE = 3, 0.7
# From this ℓ on, the predictors that are clearly needed enter together, so that time is not cubic in p.
_BATCH_DIM = 6
# One is clearly needed if its gain exceeds 2 log p, the largest that noise gives, by this margin.
_BATCH_MARGIN = 4.0
# Predictors with a correlation above this do not enter together, since either may serve for both.
_MAX_BATCH_CORRELATION = 0.5


@dataclass(frozen=True, eq=False)
class ColumnMap(IndexMap):
    """h(x) = x[columns]. The solver has nothing to move but the link."""

    has_fixed_axes = True

    #: Positions among the standardised predictors, in order of entry.
    columns: Array = field(default_factory=lambda: np.zeros(0, int))

    @property
    def dim(self) -> int:
        return len(self.columns)

    def transform(self, x: Array) -> Array:
        return x.T[self.columns]

    def get_loadings(self, p: int) -> Array:
        return (self.columns[:, None] == np.arange(p)).astype(float)

    def get_used_columns(self, p: int) -> Array:
        return np.sort(self.columns)

    def compute_choice_cost(self, p: int) -> float:
        """Return 2 log C(p, ℓ), constant beyond ℓ = p / 2 so that a null predictor never lowers it."""
        return compute_subset_cost(p, min(self.dim, p // 2))

    def to_state(self) -> State:
        return {"columns": self.columns}


@dataclass(frozen=True, eq=False)
class ColumnClass(IndexClass[ColumnMap]):
    unit = "predictor"
    screening = "inherent"
    corrects_small_samples = True
    # `compute_choice_cost` is already a whole prior on the sets of columns.
    dimension_cost = 0.0
    map_type: ClassVar[type[ColumnMap]]

    def create_map(self, columns: Iterable[int]) -> ColumnMap:
        return self.map_type(columns=np.array(list(columns), int))

    def rank_unused(self, index: ColumnMap | None, gains: Array) -> tuple[list[int], Array]:
        """Return the columns in use, and the others by falling gain."""
        used = [] if index is None else index.columns.tolist()
        order = np.argsort(-gains, kind="stable")
        return used, order[~np.isin(order, used)]

    def add_columns(self, index: ColumnMap | None, gains: Array) -> list[ColumnMap]:
        """Return the index with one more column, for each of the unused columns that promise most."""
        used, order = self.rank_unused(index, gains)
        order = order[:_MAX_START_COUNT]
        is_rival = gains[order] >= min(gains[order[0]], _RIVAL_SHARE * gains[order[0]])
        return [self.create_map([*used, column]) for column in order[is_rival]]

    def add_batch(
        self, index: ColumnMap | None, gains: Array, context: StartContext, max_count: int
    ) -> list[ColumnMap]:
        """Return the index with 2 to `max_count` more columns that are clearly needed, or else no start."""
        used, order = self.rank_unused(index, gains)
        if len(used) < _BATCH_DIM:
            return []
        batch: list[int] = []
        for column in order[gains[order] > 2 * np.log(len(gains)) + _BATCH_MARGIN]:
            correlations = np.abs(context.x[:, column] @ context.x[:, batch]) / len(context.x)
            batch += [column] if (correlations < _MAX_BATCH_CORRELATION).all() else []
        batch = batch[: min(max_count, context.memory.max_dim - len(used))]
        return [self.create_map([*used, *batch])] if len(batch) > 1 else []

    def propose_smaller(self, index: ColumnMap, context: StartContext) -> ColumnMap:
        return self.create_map(np.delete(index.columns, get_reported_order(context.principal)[-1]))

    def embed_linear(self, coef: Array, x: Array) -> ColumnMap:
        return self.create_map(range(len(coef)))


def compute_subset_cost(p: int, count: int) -> float:
    """Return 2 log C(p, count): -2 log of the chance of one set of columns among all of its size."""
    return 2 * (lgamma(p + 1) - lgamma(count + 1) - lgamma(p - count + 1))


def get_reported_order(view: Array) -> Array:
    """Return which coordinates of h users know as index1, index2, ..."""
    return np.abs(view).argmax(axis=1)
