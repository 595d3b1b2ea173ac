"""Short vectors such as c(1, 2) and 1:3, which are lists, and conversion of arguments to numbers."""

import datetime
import math
from typing import Any

import numpy as np
import pandas as pd

from adrstats._formula.columns import DataColumn, read_column
from adrstats._typing import Array

UNNAMED = "the value"  # the name of an intermediate result in messages

_MAX_SEQUENCE_LENGTH = 10**7  # a longer sequence is a typing error, and would exhaust memory
_STEP_TOLERANCE = 1e-10  # lets seq(0, 0.3, 0.1) reach 0.3 despite rounding


def convert_to_numeric(value: Any) -> Any:
    """Return a number or an array of floats: booleans are 0 and 1, and dates and durations are days."""
    if isinstance(value, DataColumn):
        return value.to_numbers()
    if isinstance(value, datetime.date | datetime.timedelta):
        return convert_to_numeric(pd.Series([value]))[0]
    if isinstance(value, pd.Series):
        return read_column(value, str(value.name or UNNAMED)).to_numbers()
    return value if np.ndim(value) == 0 else np.asarray(value, dtype=float)


def convert_to_vector(value: Any) -> Array:
    return np.array(convert_to_numeric(value), dtype=float, ndmin=1)


def wrap_numbers(values: Any, operands: list[Any], kind: str = "number") -> Any:
    """Return `values` as a column if an operand is one, and otherwise as a scalar or a list."""
    if any(isinstance(operand, DataColumn) for operand in operands):
        return DataColumn(UNNAMED, kind, np.asarray(values, dtype=float))
    if kind == "boolean" and not np.isnan(values).any():
        values = np.asarray(values, dtype=bool)
    return np.asarray(values).tolist()


def check_count(name: str, value: Any, minimum: int) -> int:
    if not isinstance(value, int | float | np.number) or not float(value).is_integer() or value < minimum:
        raise ValueError(f"{name} must be one integer, at least {minimum}")
    return int(value)


def concatenate_values(*values: Any) -> list[Any]:
    """R's c()."""
    if any(isinstance(value, DataColumn) for value in values):
        raise ValueError("c() takes constants; to combine columns, write cbind()")
    return [item for value in values for item in (value if pd.api.types.is_list_like(value) else [value])]


def make_sequence(from_: Any, to: Any = None, by: Any = None, length_out: Any = None) -> list[float]:
    """R's seq(), and its `:` operator."""
    if any(isinstance(value, DataColumn) or np.ndim(value) for value in (from_, to, by)):
        raise ValueError("a sequence such as 1:3 takes single numbers; for a product of columns, write a * b")
    if length_out is not None:
        length = check_count("length.out", length_out, 1)
        if (to is None) == (by is None):
            raise ValueError("with length.out, give either to or by")
        by = (to - from_) / max(length - 1, 1) if by is None else by
    else:
        from_, to = (1, from_) if to is None else (from_, to)
        by = (1 if to >= from_ else -1) if by is None else by
        if by == 0 or (to - from_) / by < 0:
            raise ValueError(f"by={by} does not lead from {from_} to {to}")
        length = math.floor((to - from_) / by + _STEP_TOLERANCE) + 1
    if length > _MAX_SEQUENCE_LENGTH:
        raise ValueError(f"the sequence would have {length:,} values")
    values = (from_ + np.arange(length) * by).tolist()
    if to is not None and length > 1 and abs(values[-1] - to) < _STEP_TOLERANCE * abs(by):
        values[-1] = to
    return values
