"""The caller's data: look up columns by name, and align arrays with its rows."""

import copy
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from adrstats._errors import DataError
from adrstats._formula.columns import make_categorical
from adrstats._formula.levels import sort_labels


def is_dask_frame(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def read_frame(data: Any) -> Any:
    """Return a handle on `data` that later in-place changes to `data` do not affect.

    Parameters
    ----------
    data
        A data frame of pandas, Dask, Polars, Arrow or another library that narwhals supports; a dict of
        columns; one row as a dict or Series; a list of dicts; or a record array.

    Returns
    -------
    data frame
        A frame of the same library that shares the columns' memory, or a pandas frame for other inputs.

    Examples
    --------
    >>> data = {"x": [1, 2]}
    >>> frame = read_frame(data)
    >>> data["x"][0] = 5
    >>> frame["x"].tolist()
    [1, 2]
    """
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)  # pandas copies on write
    if is_dask_frame(data):
        return data.copy()
    frame = _convert_to_frame(data)
    return frame if isinstance(frame, pd.DataFrame) else copy.copy(frame.to_native())


def _convert_to_frame(data: Any) -> Any:
    """Return a pandas or Dask frame, or a narwhals frame for another library's."""
    if isinstance(data, pd.DataFrame) or is_dask_frame(data):
        return data
    if isinstance(data, pd.Series):
        return pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    if isinstance(data, Mapping):
        return _convert_mapping(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(data)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return frame
    if hasattr(data, "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    raise DataError(
        f"The data must have named columns, as a data frame or a dict has, but got {type(data).__name__}. "
        "Wrap an array in pandas.DataFrame(array, columns=[...])."
    )


def _convert_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    lengths = {name: len(values) for name, values in data.items() if pd.api.types.is_list_like(values)}
    for name, length in lengths.items():
        first = next(iter(lengths))
        if getattr(data[name], "ndim", 1) != 1:
            raise DataError(f"Column {name!r} has shape {data[name].shape}. Give each column its own name.")
        if length != lengths[first]:
            raise DataError(f"Column {name!r} has {length} values, but {first!r} has {lengths[first]}.")
    try:
        return pd.DataFrame(dict(data), index=None if lengths else [0])
    except (TypeError, ValueError) as error:
        raise DataError(f"The dict cannot be read as columns: {error}") from error


def _convert_series(series: nw.Series[Any]) -> pd.Series:
    """Convert to pandas without pyarrow, which Polars' own conversion needs."""
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128) or (dtype in (nw.Int64, nw.UInt64) and series.null_count()):
        return pd.Series(series.to_list(), dtype=object)  # floats would merge long identifiers
    if not series.implementation.is_polars():
        return series.to_pandas()
    if dtype in (nw.Categorical, nw.Enum):
        codes, labels = pd.factorize(series.to_numpy())
        levels = pd.Index(dtype.categories if isinstance(dtype, nw.Enum) else sort_labels(labels))
        codes = np.append(levels.get_indexer(labels), -1)[codes]
        return pd.Series(make_categorical(codes, levels, is_ordered=dtype == nw.Enum))
    converted = pd.Series(series.to_numpy(), copy=False)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return converted.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return converted


def convert_to_pandas(data: Any) -> pd.DataFrame:
    """Convert every column of an eager frame."""
    source = FrameSource(data)
    return pd.DataFrame({name: source[name] for name in source.keys}, copy=False)


def read_columns(data: Any, names: Iterable[str]) -> pd.DataFrame:
    """Return those of the named columns that the data have, as a pandas frame."""
    source = FrameSource(data)
    source.load_columns(names := [name for name in names if name in source])
    return pd.DataFrame({name: source[name].array for name in names}, source.index, copy=False)


class FrameSource:
    """A frame whose columns, and named index levels, are looked up by the text of their names.

    Only the columns that are looked up are converted. Call `load_columns` before reading any.
    """

    def __init__(self, data: Any) -> None:
        self.frame = _convert_to_frame(data)
        self.is_pandas = isinstance(self.frame, pd.DataFrame)
        self.keys: dict[str, Any] = {}  # the text of each column's name -> the name itself
        self.duplicate_names: set[str] = set()
        is_native = self.is_pandas or is_dask_frame(self.frame)
        for key in self.frame.columns.tolist() if is_native else self.frame.collect_schema().names():
            if str(key) in self.keys:
                self.duplicate_names.add(str(key))
            self.keys[str(key)] = key
        self.caller_columns: dict[str, pd.Series] = {}  # the caller's variables with a value for each row

    @cached_property
    def index(self) -> pd.Index:
        if self.is_pandas:
            return self.frame.index
        if isinstance(self.frame, nw.LazyFrame):
            return pd.RangeIndex(self.frame.select(nw.len()).collect().item())
        return pd.RangeIndex(len(self.frame))

    @property
    def row_count(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        if name in self.keys or name in self.caller_columns:
            return True
        if is_dask_frame(self.frame):
            return name == self.frame.index.name
        return self.is_pandas and name in self.index.names

    def __getitem__(self, name: str) -> pd.Series:
        if name in self.duplicate_names:
            raise DataError(f"More than one column is named {name!r}. Rename or drop the others.")
        if name in self.keys:
            key = self.keys[name]
            return self.frame[key] if self.is_pandas else _convert_series(self.frame.get_column(key))
        if name in self.caller_columns:
            return self.caller_columns[name]
        return pd.Series(self.index.get_level_values(self.index.names.index(name)))

    def load_columns(self, names: Iterable[str]) -> None:
        """Compute these columns of a lazy frame, all at once so that their rows are aligned."""
        if self.is_pandas:
            return
        keys = [self.keys[name] for name in dict.fromkeys(names) if name in self.keys]
        if is_dask_frame(self.frame):
            self.frame, self.is_pandas = self.frame[keys].compute(), True
            self.index = self.frame.index
        elif keys and isinstance(self.frame, nw.LazyFrame):
            self.frame = self.frame.select(keys).collect()

    def align_values(self, values: Any, description: str) -> pd.Series:
        """Return one value for each row: a Series is matched by label, and anything else by position."""
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            if values.index.equals(self.index):
                return values
            if values.index.is_unique and self.index.is_unique and self.index.isin(values.index).all():
                return values.reindex(self.index)
            raise DataError(
                f"The index of {description} does not match the data's, so its rows cannot be aligned. "
                "Give it the same index, or pass its .to_numpy() to match by position."
            )
        if not isinstance(values, list | tuple | np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            series = nw.from_native(values, series_only=True, pass_through=True)
            values = _convert_series(series).array if isinstance(series, nw.Series) else np.asarray(values)
        if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
            values = values[:, 0]
        shape = getattr(values, "shape", None)
        if (shape := (len(values),) if shape is None else shape) != (self.row_count,):
            raise DataError(
                f"{description} needs one value for each of the {self.row_count} rows, but has shape {shape}."
            )
        return pd.Series(values.to_flat_index() if isinstance(values, pd.MultiIndex) else values)
