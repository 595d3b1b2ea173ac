"""Groups of rows, for strata and random intercepts: the combinations of some factors' levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from adrstats._errors import DataError
from adrstats._formula.columns import DataColumn
from adrstats._formula.expression import Expression
from adrstats._formula.level_checks import warn_of_suspect_levels
from adrstats._formula.levels import LevelTable
from adrstats._formula.messages import format_values
from adrstats._formula.serialization import decode_value, encode_levels
from adrstats._typing import Array, State


@dataclass(frozen=True, eq=False)
class Grouping:
    expressions: tuple[Expression, ...]
    levels: tuple[LevelTable, ...]  # of each expression
    combinations: Array  # (groups, expressions): the indices of each group's levels, sorted

    @classmethod
    def from_values(cls, expressions: Sequence[Expression], values: Sequence[DataColumn]) -> Self:
        levels = tuple(value.find_levels() for value in values)
        for expression, value, table in zip(expressions, values, levels, strict=True):
            if expression.is_bare and value.has_levels:
                warn_of_suspect_levels(table.labels, expression.label, expression.code)
        if len(values) == 1:
            return cls(tuple(expressions), levels, np.arange(len(levels[0]))[:, None])
        combinations = pd.MultiIndex.from_arrays(
            list(map(DataColumn.find_codes, values, levels, strict=True))
        )
        return cls(tuple(expressions), levels, combinations.unique().sort_values().to_frame().to_numpy())

    @property
    def label(self) -> str:
        return ":".join(expression.label for expression in self.expressions)

    @cached_property
    def level_labels(self) -> tuple[str, ...]:
        """The label of each group, such as "north" or "north:3"."""
        return tuple(
            ":".join([table.labels[index] for table, index in zip(self.levels, combination, strict=True)])
            for combination in self.combinations.tolist()
        )

    @cached_property
    def _combination_index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(self.combinations.T)

    def find_codes(self, values: Sequence[DataColumn]) -> Array:
        """Return each row's group, or -1 if the group is new or a value is missing."""
        codes = [
            value.find_codes(table, allow_unknown=True)
            for value, table in zip(values, self.levels, strict=True)
        ]
        return (
            codes[0]
            if len(codes) == 1
            else self._combination_index.get_indexer(pd.MultiIndex.from_arrays(codes))
        )

    def require_codes(self, values: Sequence[DataColumn]) -> Array:
        """Return each row's stratum, which must be one of the fitted ones."""
        codes = self.find_codes(values)
        if (codes < 0).any():
            first_row = np.flatnonzero(codes < 0)[:1]
            label = ":".join(value.take_rows(first_row).find_levels().labels[0] for value in values)
            raise DataError(
                f"{self.label!r} has a stratum that the fit has not seen: {label!r}. "
                f"Its strata are {format_values(self.level_labels, 8)}."
            )
        return codes

    def to_state(self) -> State:
        return {
            "expressions": [expression.to_state() for expression in self.expressions],
            "levels": list(map(encode_levels, self.levels)),
            "combinations": self.combinations,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        levels = tuple(LevelTable(map(decode_value, values)) for values in state["levels"])
        return cls(tuple(map(Expression.from_state, state["expressions"])), levels, state["combinations"])
