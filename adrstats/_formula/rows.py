"""The arrays that a formula makes of the fitted rows, and of new ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from adrstats._formula.columns import DataColumn
from adrstats._formula.serialization import decode_array, decode_index, encode_array, encode_index
from adrstats._typing import Array, State


class SharedColumn(NamedTuple):
    """A column of the data that is also a column of x or z, and is stored only there."""

    matrix: str  # "x" or "z"
    column_index: int


@dataclass(frozen=True, eq=False)
class Rows:
    """The n rows that a fit uses. No array shares memory with the caller's data.

    Attributes
    ----------
    y : ndarray of shape (n,), (n, k) or (n, 3)
        Numbers, class codes, or the proportion of successes; k responses; or start, stop and event.
    x, z : ndarray of shape (n, p) and (n, q)
        The columns of the index and of the linear part. `frame` shares their memory.
    weights : ndarray or None
        Positive prior weights, not multiplied by `trials`.
    trials, offset : ndarray or None
    groups : ndarray of int, or None
        Codes from 0, in order of first appearance.
    strata : ndarray of int, or None
        Indices into `Design.strata_levels`.
    random_codes : ndarray of int, of shape (n, r)
        Indices into the levels of each of `Design.random_terms`.
    labels : Index
    positions : ndarray of int
        The rows' positions in the caller's data.
    missing_count, excluded_count, zero_weight_count : int
        The rows dropped for missing values, by `subset`, and for zero weight.
    """

    y: Array
    x: Array
    z: Array
    weights: Array | None
    trials: Array | None
    offset: Array | None
    groups: Array | None
    strata: Array | None
    random_codes: Array
    labels: pd.Index
    positions: Array
    missing_count: int
    excluded_count: int
    zero_weight_count: int
    columns: dict[str, DataColumn | SharedColumn] = field(repr=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The columns that the fit uses, as floats, booleans, dates, durations, categoricals or text."""
        data = {}
        for name, column in self.columns.items():
            if isinstance(column, SharedColumn):
                data[name] = (self.x if column.matrix == "x" else self.z)[:, column.column_index]
            else:
                data[name] = column.values if column.has_levels else column.to_array()
        return pd.DataFrame(data, index=self.labels, copy=False)

    def take(self, indices: Any) -> Rows:
        """Select rows.

        Parameters
        ----------
        indices : array of int or bool, or slice

        Returns
        -------
        Rows
            `groups` is renumbered from 0. The other codes, and the counts of dropped rows, are unchanged.
        """
        indices = np.arange(len(self.y))[indices]

        def take_optional(values: Array | None) -> Array | None:
            return None if values is None else values[indices]

        return replace(
            self,
            y=self.y[indices],
            x=self.x.T.take(indices, axis=1).T,
            z=self.z.T.take(indices, axis=1).T,
            weights=take_optional(self.weights),
            trials=take_optional(self.trials),
            offset=take_optional(self.offset),
            groups=None if self.groups is None else pd.factorize(self.groups[indices])[0],
            strata=take_optional(self.strata),
            random_codes=self.random_codes[indices],
            labels=self.labels[indices],
            positions=self.positions[indices],
            columns={
                name: column if isinstance(column, SharedColumn) else column.take_rows(indices)
                for name, column in self.columns.items()
            },
        )

    def to_state(self) -> State:
        return {
            "y": self.y,
            "x": self.x,
            "z": self.z,
            "weights": self.weights,
            "trials": self.trials,
            "offset": self.offset,
            "groups": self.groups,
            "strata": self.strata,
            "random_codes": self.random_codes,
            "labels": encode_index(self.labels),
            "positions": self.positions,
            "missing_count": self.missing_count,
            "excluded_count": self.excluded_count,
            "zero_weight_count": self.zero_weight_count,
            "columns": [_encode_column(name, column) for name, column in self.columns.items()],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            y=state["y"],
            x=state["x"],
            z=state["z"],
            weights=state["weights"],
            trials=state["trials"],
            offset=state["offset"],
            groups=state["groups"],
            strata=state["strata"],
            random_codes=state["random_codes"],
            labels=decode_index(state["labels"]),
            positions=state["positions"],
            missing_count=state["missing_count"],
            excluded_count=state["excluded_count"],
            zero_weight_count=state["zero_weight_count"],
            columns={column["name"]: _decode_column(column) for column in state["columns"]},
        )


def _encode_column(name: str, column: DataColumn | SharedColumn) -> State:
    if isinstance(column, SharedColumn):
        return {"name": name, "matrix": column.matrix, "column_index": column.column_index}
    return {"name": name, "kind": column.kind, "values": encode_array(column.values)}


def _decode_column(state: State) -> DataColumn | SharedColumn:
    if "matrix" in state:
        return SharedColumn(state["matrix"], state["column_index"])
    return DataColumn(state["name"], state["kind"], decode_array(state["values"]))


@dataclass(frozen=True, eq=False)
class NewRows:
    """New data, encoded. The first five attributes are as in `Rows`, and hold only the complete rows.

    Attributes
    ----------
    x, z, offset, strata
    random_codes : ndarray of int, of shape (n, r)
        -1 for a new or missing level, or an absent grouping column.
    complete : ndarray of bool
        A mask over all the rows given.
    labels : Index
        Of all the rows given.
    """

    x: Array
    z: Array
    offset: Array | None
    strata: Array | None
    random_codes: Array
    complete: Array
    labels: pd.Index
