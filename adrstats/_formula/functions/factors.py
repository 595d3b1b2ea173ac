"""Functions that make factors, and that convert them to numbers or text."""

import math
from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import DataError
from adrstats._formula.columns import DataColumn, list_categories, make_categorical, make_text
from adrstats._formula.functions.summaries import Distribution
from adrstats._formula.functions.vectors import UNNAMED, check_count, concatenate_values, convert_to_vector
from adrstats._formula.levels import LevelTable, format_level
from adrstats._formula.messages import format_values
from adrstats._typing import Array, State

_MAX_COMBINATION_COUNT = 10**6  # listing more combinations of levels takes seconds
_MAX_BREAK_DIGITS = 17  # enough to tell any two floats apart
_RANGE_MARGIN = 1e-3  # cut() moves its outer breaks out by this fraction of the range, as in R


def _list_all_levels(x: DataColumn) -> LevelTable:
    """Return the levels of `x`, with those of a categorical that do not occur."""
    return LevelTable.from_distinct(list_categories(x.values)) if x.kind == "factor" else x.find_levels()


def _make_state(levels: LevelTable, labels: list[Any] | None, is_ordered: bool) -> State:
    return {"levels": list(levels.values), "labels": labels, "is_ordered": is_ordered}


def learn_factor(x: DataColumn, levels: Any = None, labels: Any = None, *, ordered: bool = False) -> State:
    """The result is ordered if its order was chosen: by `levels`, by numbers, or by a categorical."""
    table = x.find_levels()
    if levels is not None:
        occurring, table = table, LevelTable.from_distinct(concatenate_values(levels))
        unlisted = np.array(occurring.labels)[table.find_indices(occurring.values) < 0]
        if len(unlisted):
            raise DataError(f"{x.name!r} holds {format_values(unlisted)}, which levels= does not list.")
    if labels is not None:
        labels = concatenate_values(labels)
        if len(labels) == 1 < len(table):
            labels = [f"{labels[0]}{number}" for number in range(1, len(table) + 1)]
        if len(labels) != len(table):
            raise ValueError(f"it has {len(labels)} labels for the levels {format_values(table.labels, 8)}")
    return _make_state(table, labels, x.is_ordered or levels is not None or (ordered and x.kind == "factor"))


def learn_ordered(x: DataColumn, levels: Any = None, labels: Any = None) -> State:
    return learn_factor(x, levels, labels, ordered=True)


def learn_unordered(x: DataColumn) -> State:
    return _make_state(_list_all_levels(x), None, x.is_ordered)


def learn_contrasted(x: DataColumn, contrast: Any = None, levels: Any = None) -> State:
    """Learn C(). Its `contrast` is applied by `DesignVariable`, once the fitted levels are known."""
    return learn_unordered(x) if levels is None else learn_factor(x, levels)


def learn_relevel(x: DataColumn, ref: Any) -> State:
    """As in R, a number in `ref` is a position from 1, and text is a level."""
    levels = _list_all_levels(x)
    if isinstance(ref, int | float) and not isinstance(ref, bool):
        index = check_count("ref", ref, 1) - 1
        if index >= len(levels):
            raise ValueError(
                f"ref={ref} is a position among {len(levels)} levels; for a level, write ref='{ref}'"
            )
    elif (index := int(levels.find_indices([ref])[0])) < 0:
        raise DataError(f"there is no level {ref!r}. The levels are {format_values(levels.labels, 8)}.")
    values = list(levels.values)
    return _make_state(LevelTable([values.pop(index), *values]), None, False)


def make_factor(x: DataColumn, levels: list[Any], labels: list[Any] | None, is_ordered: bool) -> DataColumn:
    codes = x.find_codes(LevelTable(levels))
    return _label_codes(codes, levels if labels is None else labels, is_ordered)


def _label_codes(codes: Array, labels: list[Any], is_ordered: bool) -> DataColumn:
    """Return the factor `labels[codes]`. Repeated labels merge their levels."""
    table = LevelTable.from_distinct(labels)
    if len(table) < len(labels):
        codes = np.append(table.find_indices(labels), -1)[codes]
    return DataColumn(UNNAMED, "factor", make_categorical(codes, table.values, is_ordered=is_ordered))


def learn_codes(x: DataColumn) -> State:
    return {"levels": list(_list_all_levels(x).values) if x.kind == "factor" else None}


def convert_to_numbers(x: DataColumn, levels: list[Any] | None) -> DataColumn:
    """As in R, a factor gives the positions of its levels, from 1."""
    if levels is None:
        return DataColumn(x.name, "number", x.to_numbers())
    codes = x.find_codes(LevelTable(levels))
    return DataColumn(x.name, "number", np.where(codes < 0, np.nan, codes + 1))


def convert_to_integers(x: DataColumn, levels: list[Any] | None) -> DataColumn:
    return DataColumn(x.name, "number", np.trunc(convert_to_numbers(x, levels).values))


def convert_to_text(x: DataColumn) -> DataColumn:
    codes, distinct = x.factorize_values()
    return DataColumn(x.name, "text", make_text(codes, list(map(format_level, distinct))))


def make_interaction(
    x: DataColumn, *others: DataColumn, drop: bool = False, sep: str = ".", lex_order: bool = False
) -> DataColumn:
    """Return the factor of the combinations of levels. Unless `lex_order`, the first varies fastest."""
    columns = [x, *others]
    if not all(isinstance(column, DataColumn) for column in columns):
        raise ValueError("interaction() takes columns")
    step = 1 if lex_order else -1
    tables = [_list_all_levels(column) for column in columns][::step]
    codes = np.array(
        [column.find_codes(table) for column, table in zip(columns[::step], tables, strict=True)]
    )
    is_complete, sizes = (codes >= 0).all(axis=0), [max(len(table), 1) for table in tables]
    if not drop and math.prod(sizes) > _MAX_COMBINATION_COUNT:
        raise ValueError(f"it has {math.prod(sizes):,} combinations of levels; pass drop=TRUE")
    flat_codes = np.ravel_multi_index(tuple(codes[:, is_complete]), sizes)
    kept = np.unique(flat_codes) if drop or not is_complete.any() else np.arange(math.prod(sizes))
    labels = [
        sep.join([table.labels[code] for table, code in zip(tables, combination, strict=True)][::step])
        for combination in zip(*np.unravel_index(kept, sizes), strict=True)
    ]
    if len(set(labels)) < len(labels):
        duplicate = pd.Index(labels)[pd.Index(labels).duplicated()][0]
        raise ValueError(f"two combinations have the label {duplicate!r}; pass another sep=")
    result = np.full(len(is_complete), -1)
    result[is_complete] = np.searchsorted(kept, flat_codes)
    return DataColumn(UNNAMED, "factor", make_categorical(result, labels))


def learn_intervals(
    x: Distribution,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = True,
) -> State:
    """R's cut(). One number in `breaks` is a count of intervals of equal length."""
    if x.values.ndim > 1:
        raise ValueError("cut() takes one column")
    breaks = np.sort(convert_to_vector(breaks))
    if len(breaks) == 1:
        lower, upper = x.moments.minimum, x.moments.maximum
        breaks = np.linspace(lower, upper, check_count("the number of intervals", breaks[0], 2) + 1)
        breaks[[0, -1]] += _RANGE_MARGIN * (upper - lower) * np.array([-1, 1])
    if not (breaks[1:] > breaks[:-1]).all():
        raise ValueError(
            f"the breaks must be distinct, but are {format_values(map(format_level, breaks), 12)}"
        )
    if labels is None:
        labels = _format_intervals(breaks, include_lowest, right, check_count("dig.lab", dig_lab, 1))
    elif labels is not False and len(labels := concatenate_values(labels)) != len(breaks) - 1:
        raise ValueError(f"it has {len(labels)} labels for {len(breaks) - 1} intervals")
    return {
        "breaks": breaks,
        "labels": labels or None,
        "include_lowest": bool(include_lowest),
        "right": bool(right),
        "is_ordered": bool(ordered_result),
    }


def _format_intervals(breaks: Array, include_lowest: bool, right: bool, digits: int) -> list[str]:
    while len(set(texts := [f"{value + 0:.{digits}g}" for value in breaks])) < len(breaks) and (
        digits < _MAX_BREAK_DIGITS
    ):
        digits += 1
    texts = [text.replace("inf", "Inf") for text in texts]
    opening, closing = "(]" if right else "[)"
    labels = [f"{opening}{texts[k]},{texts[k + 1]}{closing}" for k in range(len(breaks) - 1)]
    if include_lowest and right:
        labels[0] = "[" + labels[0][1:]
    elif include_lowest:
        labels[-1] = labels[-1][:-1] + "]"
    return labels


def find_intervals(
    x: Array, breaks: Array, labels: list[Any] | None, include_lowest: bool, right: bool, is_ordered: bool
) -> DataColumn:
    """Return each value's interval, which is missing outside the breaks. Without labels, its number."""
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    codes[codes >= len(breaks) - 1] = -1
    if labels is None:
        return DataColumn(UNNAMED, "number", np.where(codes < 0, np.nan, codes + 1))
    return _label_codes(codes, labels, is_ordered)
