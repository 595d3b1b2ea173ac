"""Functions whose value in a row depends only on that row."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from adrstats._formula.columns import DataColumn, read_computed_column
from adrstats._formula.functions.operators import align_operands, convert_to_logical
from adrstats._formula.functions.vectors import UNNAMED, check_count, convert_to_numeric, wrap_numbers

_NUMPY_NAMES = "exp expm1 log2 log10 log1p sqrt abs sign floor ceil trunc sin cos tan sinh cosh tanh"
_MAX_ROUNDING_DIGITS = 300  # beyond this, 10^digits overflows


def _wrap_ufunc(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: wrap_numbers(ufunc(convert_to_numeric(x)), [x])


def _wrap_parallel_extreme(propagating: np.ufunc, skipping: np.ufunc) -> Callable[..., Any]:
    def find_extreme(x: Any, *others: Any, na_rm: bool = False) -> Any:
        operands = align_operands([x, *others])
        return wrap_numbers(
            reduce(skipping if na_rm else propagating, map(convert_to_numeric, operands)), operands
        )

    return find_extreme


def _compute_log(x: Any, base: Any = None) -> Any:
    divisor = 1.0 if base is None else np.log(convert_to_numeric(base))
    return wrap_numbers(np.log(convert_to_numeric(x)) / divisor, [x, base])


def _round_numbers(x: Any, digits: int = 0) -> Any:
    """Round to the nearer candidate as it is stored, so that 0.15 gives 0.1. A tie goes to the even digit."""
    values = np.asarray(convert_to_numeric(x), dtype=float)
    scale = 10.0 ** min(check_count("digits", digits, -_MAX_ROUNDING_DIGITS), _MAX_ROUNDING_DIGITS)
    floor = np.floor(values * scale)
    lower, upper = floor / scale, np.ceil(values * scale) / scale
    below, above = values - lower, upper - values
    rounded = np.where((below < above) | ((below == above) & (floor % 2 == 0)), lower, upper)
    return wrap_numbers(np.where(np.isfinite(rounded), rounded, values), [x])


def _select_values(test: Any, yes: Any, no: Any) -> Any:
    """R's ifelse()."""
    operands = test, yes, no = align_operands([test, yes, no])
    condition = convert_to_logical(test)
    kinds = {
        value.kind if isinstance(value, DataColumn) else np.asarray(value).dtype.kind for value in (yes, no)
    }
    if kinds <= {"number", "boolean", "f", "i", "u", "b"}:
        values = np.where(condition == 1, convert_to_numeric(yes), convert_to_numeric(no))
        kind = "boolean" if kinds <= {"boolean", "b"} else "number"
        return wrap_numbers(np.where(np.isnan(condition), np.nan, values), list(operands), kind)
    branches = (value.to_array() if isinstance(value, DataColumn) else value for value in (yes, no))
    objects = np.where(condition == 1, *(np.asarray(branch, dtype=object) for branch in branches))
    objects = np.where(np.isnan(condition), np.nan, objects)
    if not any(isinstance(operand, DataColumn) for operand in operands):
        return objects.tolist()
    return read_computed_column(pd.Series(objects, dtype=object), UNNAMED)


def _find_missing(x: Any) -> Any:
    return wrap_numbers(x.find_missing() if isinstance(x, DataColumn) else pd.isna(x), [x], "boolean")


def _compute_exclusive_or(x: Any, y: Any) -> Any:
    return wrap_numbers(np.abs(convert_to_logical(x) - convert_to_logical(y)), [x, y], "boolean")


def _stack_columns(x: Any, *others: Any) -> Any:
    operands = align_operands([x, *others])
    columns = [convert_to_numeric(operand) for operand in operands]
    row_count = max(len(np.atleast_1d(column)) for column in columns)
    filled = [np.full(row_count, column) if np.ndim(column) == 0 else column for column in columns]
    return wrap_numbers(np.column_stack(filled), operands)


ELEMENTWISE_FUNCTIONS: frozendict[str, Callable[..., Any]] = frozendict(
    {
        **{name: _wrap_ufunc(getattr(np, name)) for name in _NUMPY_NAMES.split()},
        **{f"a{name}": _wrap_ufunc(getattr(np, f"arc{name}")) for name in _NUMPY_NAMES.split()[-6:]},
        "ceiling": _wrap_ufunc(np.ceil),
        "log": _compute_log,
        "round": _round_numbers,
        "pmin": _wrap_parallel_extreme(np.minimum, np.fmin),
        "pmax": _wrap_parallel_extreme(np.maximum, np.fmax),
        "ifelse": _select_values,
        "is.na": _find_missing,
        "xor": _compute_exclusive_or,
        "as.logical": lambda x: wrap_numbers(convert_to_logical(x), [x], "boolean"),
        "cbind": _stack_columns,
        "I": lambda x: x,
        "offset": lambda x: wrap_numbers(convert_to_numeric(x), [x]),
    }
)
