"""Arithmetic, comparison and logic, with R's treatment of missing values."""

import datetime
import math
import operator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from adrstats._formula.columns import ColumnType, DataColumn, list_categories, read_column
from adrstats._formula.functions.vectors import UNNAMED, convert_to_numeric, make_sequence, wrap_numbers
from adrstats._formula.levels import LevelTable, parse_numeral, sort_labels
from adrstats._typing import Array

_ARITHMETIC = frozendict(
    {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": operator.truediv,
        "%/%": operator.floordiv,
        "%%": operator.mod,
        "^": operator.pow,
    }
)
_COMPARISONS = frozendict(
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    }
)
_BOOLEAN_SPELLINGS = frozendict({"true": 1.0, "false": 0.0})


def apply_unary_operator(symbol: str, operand: Any) -> Any:
    if symbol == "!":
        return wrap_numbers(1 - convert_to_logical(operand), [operand], "boolean")
    return wrap_numbers(convert_to_numeric(operand) * (-1 if symbol == "-" else 1), [operand])


def apply_binary_operator(symbol: str, left: Any, right: Any) -> Any:
    if symbol == ":":
        return make_sequence(left, right)
    if symbol in ("%in%", "in"):
        return _test_membership(left, right, propagates_missing=symbol == "in")
    left, right = align_operands([left, right])
    if symbol in _ARITHMETIC:
        return _apply_arithmetic(symbol, left, right)
    if symbol in _COMPARISONS:
        return _compare_values(symbol, left, right)
    first, second = convert_to_logical(left), convert_to_logical(right)
    deciding = float(symbol == "|")  # the value that decides the result even if the other side is missing
    result = np.where((first == deciding) | (second == deciding), deciding, first * second)
    return wrap_numbers(result, [left, right], "boolean")


def align_operands(operands: list[Any]) -> list[Any]:
    """Refuse to recycle a vector along the rows, as R would. A vector of one value becomes a scalar."""
    column = next((operand for operand in operands if isinstance(operand, DataColumn)), None)
    aligned = []
    for operand in operands:
        if column is not None and pd.api.types.is_list_like(operand):
            if len(operand) == 1:
                operand = next(iter(operand))
            elif column.values.ndim == 1:
                raise ValueError(f"a vector in it has {len(operand)} values for {len(column.values)} rows")
        aligned.append(operand)
    return aligned


def convert_to_logical(value: Any) -> Array:
    """Return 1 for a nonzero value, 0 for zero and NaN for a missing value."""
    return np.abs(np.sign(np.asarray(convert_to_numeric(value), dtype=float)))


def _get_kind(value: Any) -> str:
    if isinstance(value, DataColumn):
        return value.kind
    if isinstance(value, datetime.date | np.datetime64):
        return "date"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    return "text" if isinstance(value, str) else "number"


def _convert_to_pandas(value: Any) -> Any:
    if isinstance(value, DataColumn):
        return pd.Series(value.to_array())
    return pd.Timestamp(value) if isinstance(value, datetime.date) else value


def _apply_arithmetic(symbol: str, left: Any, right: Any) -> Any:
    is_temporal = symbol in ("+", "-") and {_get_kind(left), _get_kind(right)} <= {"date", "duration"}
    is_concatenation = symbol == "+" and (isinstance(left, str) or isinstance(right, str))
    if is_temporal or is_concatenation:
        result = _ARITHMETIC[symbol](_convert_to_pandas(left), _convert_to_pandas(right))
        column_type = ColumnType("text" if is_concatenation else None)
        return read_column(result, UNNAMED, column_type) if isinstance(result, pd.Series) else result
    first, second = convert_to_numeric(left), convert_to_numeric(right)
    if np.ndim(first) == 0 and (symbol in ("^", "/") or isinstance(first, bool)):
        first = np.float64(first)  # so that 2^-1, 1/0 and (-8)^0.5 follow floating-point rules
    if (
        np.ndim(first) + np.ndim(second) == 3
        and isinstance(left, DataColumn)
        and isinstance(right, DataColumn)
    ):
        first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    return wrap_numbers(_ARITHMETIC[symbol](first, second), [left, right])


def _find_missing(value: Any) -> Any:
    return value.find_missing() if isinstance(value, DataColumn) and value.values.ndim == 1 else False


def _compare_values(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(right, DataColumn) and not isinstance(left, DataColumn):
        return _compare_values(symbol.translate(str.maketrans("<>", "><")), right, left)
    if not isinstance(left, DataColumn):
        return np.asarray(_COMPARISONS[symbol](np.asarray(left), np.asarray(right))).tolist()
    is_missing = _find_missing(left) | _find_missing(right)
    if symbol in ("==", "!=") and np.ndim(left.values) == 1 and not isinstance(right, DataColumn):
        result = _find_members(left, [right]) == (symbol == "==")
        is_missing = is_missing | pd.isna(right)
    elif left.has_levels or (isinstance(right, DataColumn) and right.has_levels):
        result = _COMPARISONS[symbol](*_rank_levels(left, right, needs_order=symbol not in ("==", "!=")))
    elif left.kind in ("date", "duration") and _get_kind(right) in (left.kind, "text"):
        result = _COMPARISONS[symbol](_convert_to_pandas(left), _convert_to_pandas(right))
    else:
        first, second = (
            left.to_numbers(),
            float(right) if isinstance(right, str) else convert_to_numeric(right),
        )
        result, is_missing = _COMPARISONS[symbol](first, second), np.isnan(first) | np.isnan(second)
    return DataColumn(UNNAMED, "boolean", np.where(is_missing, np.nan, result))


def _rank_levels(left: DataColumn, right: Any, *, needs_order: bool) -> tuple[Array, Array]:
    """Return the positions of both sides in a common order of levels."""
    columns = [side for side in (left, right) if isinstance(side, DataColumn)]
    ordered = [column for column in columns if column.has_levels and column.is_ordered]
    if needs_order and ordered:
        levels = LevelTable.from_distinct(list_categories(ordered[0].values))
        if not isinstance(right, DataColumn) and levels.find_indices([right])[0] < 0:
            raise ValueError(f"{left.name!r} has no level {right!r}")
    else:
        if needs_order and any(_get_kind(side) != "text" for side in (left, right)):
            name = next(column.name for column in columns if column.has_levels)
            raise TypeError(f"the levels of {name!r} have no order; declare one with ordered(..., levels=)")
        labels = {label for column in columns for label in column.find_levels().labels}
        levels = LevelTable(
            sort_labels(labels if isinstance(right, DataColumn) else labels | {right.strip()})
        )
    second = right.find_codes(levels) if isinstance(right, DataColumn) else levels.find_indices([right])
    return left.find_codes(levels), second


def _test_membership(left: Any, right: Any, *, propagates_missing: bool) -> Any:
    """R's %in% is never missing. Python's `in` is missing where `left` is."""
    if isinstance(right, DataColumn):
        choices = right.factorize_values()[1]
    else:
        choices = list(right) if pd.api.types.is_list_like(right) else [right]
    if not isinstance(left, DataColumn):
        return [item in choices for item in left] if isinstance(left, list) else left in choices
    missing_result = np.nan if propagates_missing else any(map(pd.isna, choices))
    result = np.where(left.find_missing(), missing_result, _find_members(left, choices))
    return DataColumn(UNNAMED, "boolean", result.astype(float))


def _find_members(column: DataColumn, choices: list[Any]) -> Array:
    """Return a mask of the rows that equal one of `choices`, which are read in the column's own terms."""
    choices = [choice for choice in choices if not pd.isna(choice)]
    has_numbers = any(isinstance(choice, Real) for choice in choices)
    if column.kind == "text" and has_numbers and column.labels is None and len(column.values.categories):
        raise TypeError(f"{column.name!r} is text, and is compared with a number")
    if column.has_levels or column.labels is not None:
        return column.find_codes(LevelTable.from_distinct(choices), allow_unknown=True) >= 0
    if column.kind in ("date", "duration") and not has_numbers:
        values, result = _convert_to_pandas(column), np.zeros(len(column.values), dtype=bool)
        for choice in choices:
            result |= (values == _convert_to_pandas(choice)).to_numpy()
        return result
    numbers = [
        _parse_choice(choice) if isinstance(choice, str) else convert_to_numeric(choice) for choice in choices
    ]
    return np.isin(column.to_numbers(), [number for number in numbers if not math.isnan(number)])


def _parse_choice(text: str) -> float:
    return _BOOLEAN_SPELLINGS.get(text.casefold(), parse_numeral(text))
