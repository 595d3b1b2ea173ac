"""Plain-value forms of functions, of the caller's variables, and of pandas arrays."""

import datetime
import importlib
import re
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import StorageError, emit_warning
from adrstats._formula.columns import NAIVE, ColumnType
from adrstats._formula.levels import LevelTable, format_level
from adrstats._typing import State

_CONTAINERS = frozendict({"list": list, "tuple": tuple, "set": set})


def encode_function(function: Any, name: str) -> State:
    """Return the import path of a function or class, which the user knows as `name`.

    Examples
    --------
    >>> encode_function(np.log, "log")
    {'module': 'numpy', 'path': 'log'}
    """
    path = getattr(function, "__qualname__", None) or getattr(function, "__name__", name)
    is_ufunc = isinstance(function, np.ufunc)
    for module in ["numpy", "scipy.special"] if is_ufunc else [getattr(function, "__module__", None)]:
        state = {"module": module, "path": path}
        try:
            is_importable = module is not None and decode_function(state) is function
        except StorageError:
            continue
        if is_importable:
            if module == "__main__":
                emit_warning(
                    f"{name!r} is defined in the script or notebook, and only its name is saved. "
                    "Define it again before loading, or move it to a module."
                )
            return state
    raise StorageError(
        f"{name!r} cannot be saved, because it cannot be imported by name. "
        "Define it with def or class at the top level of a module."
    )


def decode_function(state: State) -> Any:
    """Import the function or class that `encode_function` described."""
    try:
        return reduce(getattr, state["path"].split("."), importlib.import_module(state["module"]))
    except (ImportError, AttributeError) as error:
        raise StorageError(
            f"The fit uses {state['path']!r} from the module {state['module']!r}, which cannot be "
            f"imported: {error}"
        ) from error


def encode_value(value: Any, name: str) -> Any:
    """Return scalars and numeric arrays as they are, and anything else as a dict that gives its type.

    Examples
    --------
    >>> encode_value((1, "a"), "pair")
    {'type': 'tuple', 'value': [1, 'a']}
    """
    if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return value.item() if value.ndim == 0 else value
    if isinstance(value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64):
        return {"type": "time", "value": encode_array(pd.Index([pd.Series([value]).iloc[0]]))}
    if isinstance(value, pd.Series):
        return {"type": "series", "index": encode_index(value.index), "value": encode_array(value)}
    if isinstance(value, dict):
        return {
            "type": "dict",
            "value": [[encode_value(part, name) for part in item] for item in value.items()],
        }
    if isinstance(value, list | tuple | set | range | np.ndarray | pd.Index):
        kind = type(value).__name__ if type(value).__name__ in _CONTAINERS else "list"
        return {"type": kind, "value": [encode_value(item, name) for item in value]}
    if callable(value):
        return {"type": "function", "value": encode_function(value, name)}
    raise StorageError(
        f"{name!r} cannot be saved, because it is a {type(value).__name__}. A saved formula can use "
        "numbers, text, dates, arrays, lists and dicts of these, and importable functions."
    )


def decode_value(state: Any) -> Any:
    """Return the value that `encode_value` described."""
    if not isinstance(state, dict):
        return state
    kind, value = state["type"], state["value"]
    if kind == "time":
        return decode_array(value)[0]
    if kind == "series":
        return pd.Series(decode_array(value), index=decode_index(state["index"]))
    if kind == "dict":
        return {decode_value(key): decode_value(item) for key, item in value}
    if kind == "function":
        return decode_function(value)
    return _CONTAINERS[kind](map(decode_value, value))


def encode_levels(levels: LevelTable | None) -> list[Any] | None:
    return None if levels is None else [encode_value(value, "a level") for value in levels.values]


def decode_levels(state: list[Any] | None) -> LevelTable | None:
    return None if state is None else LevelTable(map(decode_value, state))


def encode_column_type(column_type: ColumnType, name: str, *, uses_local_time: bool) -> State:
    time_zone = column_type.time_zone
    if time_zone not in (None, NAIVE):
        time_zone = find_time_zone_name(time_zone)
        if time_zone is None and uses_local_time:
            raise StorageError(
                f"The time zone of {name!r}, {column_type.time_zone}, has no name to save. Convert the "
                "column to a named zone, as in .dt.tz_convert('Europe/Paris'), and fit again."
            )
    return {
        "kind": column_type.kind,
        "is_exact": column_type.is_exact,
        "time_zone": time_zone,
        "ordered_levels": encode_levels(column_type.ordered_levels),
    }


def decode_column_type(state: State) -> ColumnType:
    return ColumnType(
        state["kind"], state["is_exact"], state["time_zone"], decode_levels(state["ordered_levels"])
    )


def find_time_zone_name(time_zone: Any) -> str | None:
    """Return a name that pandas accepts for a zone of zoneinfo, dateutil, pytz or datetime, if it has one."""
    path = re.search(r"zoneinfo/(.+)'\)$", str(time_zone))
    candidates = [getattr(time_zone, "key", None), path and path[1], str(time_zone)]
    if isinstance(time_zone, datetime.tzinfo) and (offset := time_zone.utcoffset(None)) is not None:
        candidates.append(str(datetime.timezone(offset)))
    for name in candidates:
        if name and "(" not in name:  # "tzlocal()" would mean another zone on another machine
            try:
                pd.DatetimeTZDtype(tz=name)
            except KeyError, ValueError:
                continue
            return name
    return None


def encode_array(values: Any) -> State:
    """Describe a one-dimensional pandas or NumPy array. Objects of a type that is not plain become text."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        factor = pd.Categorical(values)
        levels = encode_array(factor.categories)
        return {
            "type": "factor",
            "values": np.array(factor.codes),
            "levels": levels,
            "ordered": factor.ordered,
        }
    if isinstance(dtype, pd.PeriodDtype):
        return {"type": "period", "values": np.array(pd.PeriodIndex(values).asi8), "dtype": str(dtype)}
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return {"type": "number", "values": np.asarray(values)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        instants = encode_array(pd.DatetimeIndex(values).tz_convert(None))
        return instants | {"zone": find_time_zone_name(dtype.tz) or "UTC"}
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        return {"type": "time", "values": np.asarray(values).view(np.int64), "dtype": str(dtype)}
    return {"type": "object", "values": [_encode_label(value) for value in values.tolist()]}


def decode_array(state: State) -> Any:
    kind, values = state["type"], state["values"]
    if kind == "factor":
        return pd.Categorical.from_codes(values, pd.Index(decode_array(state["levels"])), state["ordered"])
    if kind == "period":
        return pd.arrays.PeriodArray(values, dtype=pd.PeriodDtype(state["dtype"]))
    if kind == "time":
        times: Any = pd.Index(values.view(state["dtype"]))
        return (times.tz_localize("UTC").tz_convert(state["zone"]) if "zone" in state else times).array
    if kind == "object":
        return pd.Index([_decode_label(value) for value in values], tupleize_cols=False).to_numpy()
    return values


def _encode_label(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_encode_label(item) for item in value]
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if type(value) is datetime.date:
        return {"date": value.isoformat()}
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (bool, int, float, str) else format_level(value)


def _decode_label(value: Any) -> Any:
    if isinstance(value, dict):
        return datetime.date.fromisoformat(value["date"])
    return tuple(map(_decode_label, value)) if isinstance(value, list) else value


def encode_index(index: pd.Index) -> State:
    names = [_encode_label(name) for name in index.names]
    if isinstance(index, pd.RangeIndex):
        return {"names": names, "range": [int(index.start), int(index.stop), int(index.step)]}
    return {"names": names, "levels": [encode_array(index.get_level_values(k)) for k in range(index.nlevels)]}


def decode_index(state: State) -> pd.Index:
    names = [_decode_label(name) for name in state["names"]]
    if "range" in state:
        return pd.RangeIndex.from_range(range(*state["range"]), name=names[0])
    levels = [decode_array(level) for level in state["levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], name=names[0], tupleize_cols=False)
