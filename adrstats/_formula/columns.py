"""Read a column of any dtype as one of a few kinds."""

import datetime
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._errors import DataError
from adrstats._formula.levels import LevelTable, format_level, parse_numeral, sort_labels
from adrstats._formula.messages import format_values
from adrstats._typing import Array

NAIVE = "naive"  # the time zone of dates that have none

_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?"
ISO_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d{_TIME}(?: ?Z| ?[-+]\d\d:?\d\d)?")
_NUMERIC_OBJECT_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DAY = np.timedelta64(1, "D")
_MAX_EXACT_INTEGER = 2**53  # float64 merges neighbouring integers from here on
_FLOAT32_DIGITS = 7  # the longest decimal that is tried as the origin of a single-precision value


class ColumnType(NamedTuple):
    """How to read a column, so that new data are read as the fitted data were."""

    kind: str | None = None  # as in `DataColumn`; None infers it
    is_exact: bool = False  # whether the values serve as labels, which conversion to float must not alter
    time_zone: datetime.tzinfo | str | None = None  # a zone or NAIVE; None leaves dates as they come
    ordered_levels: LevelTable | None = None  # of an ordered categorical


@dataclass(frozen=True, slots=True)
class DataColumn:
    """Values of one kind, one for each row.

    kind        values
    number      float64 array; an expression may also give an (n, k) matrix
    boolean     float64 array of 0, 1 and NaN
    date        pandas DatetimeArray
    duration    pandas TimedeltaArray
    text        Categorical of stripped strings, in sorted order
    factor      Categorical, in the caller's order
    object      object array; only `Rows` holds these, for values that must be read again as they were given

    `labels` holds the values as given, if they were converted and `ColumnType.is_exact` asked for that:
    numerals such as "1.10", or integers above 2^53.
    """

    name: str  # for messages
    kind: str
    values: Any
    labels: pd.Categorical | None = None

    @property
    def has_levels(self) -> bool:
        return self.kind in ("text", "factor")

    @property
    def is_ordered(self) -> bool:
        """Whether the order of the values has a meaning."""
        return not self.has_levels or bool(self.values.ordered)

    def find_missing(self) -> Array:
        """Return a mask of the rows with a missing value."""
        if not isinstance(self.values, np.ndarray):
            return np.asarray(self.values.isna())
        is_missing = np.isnan(self.values)
        return is_missing if is_missing.ndim == 1 else np.asarray(is_missing.any(axis=1))

    def take_rows(self, rows: Array) -> DataColumn:
        labels = None if self.labels is None else self.labels[rows]
        return DataColumn(self.name, self.kind, self.values[rows], labels)

    def to_array(self) -> Any:
        """Return the values in the dtype that a user expects."""
        if self.kind == "boolean" and ((self.values == 0) | (self.values == 1)).all():
            return self.values == 1
        return np.asarray(self.values, dtype=object) if self.kind == "text" else self.values

    def to_numbers(self) -> Array:
        """Return the values as floats. Dates are days since 1970, and durations are days."""
        if self.kind == "date":
            naive = self.values if self.values.tz is None else self.values.tz_convert(None)
            return (naive.to_numpy() - np.datetime64(0, "s")) / _DAY
        if self.kind == "duration":
            return self.values.to_numpy() / _DAY
        if self.has_levels:
            column = _infer_column(pd.Series(np.asarray(self.values, dtype=object)), self.name, ColumnType())
            if column.has_levels:
                raise _make_kind_error(column, "number")
            return column.to_numbers()
        return self.values

    def to_finite_numbers(self) -> Array:
        values = self.to_numbers()
        if not np.isfinite(values).all():
            count = np.count_nonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
            cause = " The log of zero, or a division by zero, gives infinity." if "(" in self.name else ""
            raise DataError(f"{self.name!r} is infinite in {count:,} of {len(values):,} rows.{cause}")
        return values

    def to_vector(self) -> Array:
        """Return one finite number for each row."""
        values = self.to_finite_numbers()
        if values.ndim > 1:
            raise DataError(
                f"{self.name!r} must give one number for each row, but has {values.shape[1]} columns."
            )
        return values

    def factorize_values(self) -> tuple[Array, list[Any]]:
        """Return each row's code, -1 if it is missing, and the distinct values that occur, in order."""
        categorical = self.values if self.labels is None and self.has_levels else self.labels
        if categorical is not None:
            codes = categorical.codes
            is_used = np.bincount(codes[codes >= 0], minlength=len(categorical.categories)) > 0
            new_codes = np.append(np.cumsum(is_used) - 1, -1)
            return new_codes[codes], list_categories(categorical, is_used)
        if self.values.ndim > 1:
            raise DataError(f"{self.name!r} must give one label for each row, but has several columns.")
        codes, distinct = pd.factorize(self.values, sort=True)
        if self.kind == "boolean":
            return codes, [bool(value) if value in (0, 1) else value for value in distinct.tolist()]
        return codes, distinct.tolist()

    def find_levels(self) -> LevelTable:
        """Return the levels that occur, in order."""
        return LevelTable.from_distinct(self.factorize_values()[1])

    def find_codes(self, levels: LevelTable, *, allow_unknown: bool = False) -> Array:
        """Return each row's index in `levels`, or -1 for a missing value."""
        codes, distinct = self.factorize_values()
        indices = (
            levels.find_indices(distinct) if allow_unknown else levels.require_indices(distinct, self.name)
        )
        return np.append(indices, -1)[codes]

    def get_type(self, is_exact: bool) -> ColumnType:
        """Return the type that reads new data as this column was read."""
        if self.kind == "date":
            return ColumnType("date", is_exact, NAIVE if self.values.tz is None else self.values.tz)
        if self.kind == "factor" and self.is_ordered:
            return ColumnType(
                "factor", is_exact, None, LevelTable.from_distinct(list_categories(self.values))
            )
        return ColumnType(self.kind, is_exact)


def list_categories(categorical: pd.Categorical, mask: Array | None = None) -> list[Any]:
    categories = categorical.categories
    values = categories.tolist()
    if _is_single_precision(categories.dtype):
        values = _restore_decimals(np.array(values)).tolist()
    return values if mask is None else [value for value, keep in zip(values, mask, strict=True) if keep]


def make_categorical(codes: Array, levels: Any, *, is_ordered: bool = False) -> pd.Categorical:
    dtype = pd.CategoricalDtype(pd.Index(list(levels), dtype=object), is_ordered)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)


def read_column(series: pd.Series, name: str, column_type: ColumnType = ColumnType()) -> DataColumn:  # noqa: B008
    """Return a column as the kind that it is, or as `column_type` requires. It may share memory."""
    column = _infer_column(series, name, column_type)
    if column_type.kind not in (None, column.kind):
        column = _convert_kind(column, series, name, column_type)
    if column_type.time_zone is not None:
        return DataColumn(name, "date", _convert_time_zone(column.values, name, column_type.time_zone))
    if (levels := column_type.ordered_levels) is not None:
        codes = column.find_codes(levels)
        return DataColumn(name, "factor", make_categorical(codes, levels.values, is_ordered=True))
    return column


def read_computed_column(series: pd.Series, name: str) -> DataColumn:
    """Read the result of a function. As in R, computed text is text even if it is all numerals."""
    is_text = pd.api.types.infer_dtype(series) in ("string", "mixed-integer")
    return read_column(series, name, ColumnType("text" if is_text else None))


def _convert_kind(column: DataColumn, series: pd.Series, name: str, column_type: ColumnType) -> DataColumn:
    kind = str(column_type.kind)
    if kind in ("text", "factor"):
        if column.has_levels:
            return DataColumn(name, kind, column.values)
        codes, distinct = _infer_column(series, name, ColumnType(is_exact=True)).factorize_values()
        labels = make_categorical(codes, distinct)
        if kind == "factor":
            return DataColumn(name, kind, labels)
        return DataColumn(name, kind, make_text(codes, list(map(format_level, distinct))), labels)
    if column.kind == "factor":
        return read_column(pd.Series(np.asarray(column.values, dtype=object)), name, column_type)
    if column.find_missing().all():
        dtype = {"date": "datetime64[s]", "duration": "timedelta64[s]"}.get(kind, "float64")
        empty = pd.Series(np.full(len(series), None, dtype=dtype))
        return DataColumn(name, kind, _infer_column(empty, name, ColumnType()).values)
    if {kind, column.kind} == {"number", "boolean"}:
        return DataColumn(name, kind, column.values)
    raise _make_kind_error(column, kind)


def _make_kind_error(column: DataColumn, kind: str) -> DataError:
    content = f"{column.kind}s"
    if column.kind == "text":
        labels = column.values.categories.tolist()
        if kind in ("number", "boolean"):
            labels = [label for label in labels if math.isnan(parse_numeral(label))]
        content = f"text: {format_values(labels)}"
    return DataError(f"{column.name!r} must hold {kind}s, but holds {content}.")


def _convert_time_zone(dates: Any, name: str, time_zone: datetime.tzinfo | str) -> Any:
    if time_zone == NAIVE:
        if dates.tz is not None:
            raise DataError(
                f"{name!r} has the time zone {dates.tz}, but had none in the fit. Convert it to the fitted "
                "data's local time, and remove the zone with .dt.tz_localize(None)."
            )
        return dates
    try:
        return dates.tz_localize(time_zone) if dates.tz is None else dates.tz_convert(time_zone)
    except ValueError as error:
        raise DataError(f"{name!r} needs a time zone, as it had {time_zone} in the fit: {error}") from error


def _infer_column(series: pd.Series, name: str, column_type: ColumnType) -> DataColumn:
    dtype = series.dtype
    if dtype.kind in "fiub":
        if isinstance(dtype, np.dtype):
            values = np.asarray(series.values, dtype=float)
        else:
            values = series.to_numpy(dtype=float, na_value=np.nan)
        if dtype.kind == "b":
            return DataColumn(name, "boolean", values)
        if column_type.is_exact and dtype.kind in "iu":
            return _read_integers(series, name, values)
        is_rounded = column_type.is_exact and _is_single_precision(dtype)
        return DataColumn(name, "number", _restore_decimals(values) if is_rounded else values)
    if isinstance(dtype, pd.CategoricalDtype):
        return DataColumn(name, "factor", series.array)
    if isinstance(dtype, pd.PeriodDtype):
        return DataColumn(name, "date", series.dt.to_timestamp().array)
    if isinstance(dtype, pd.ArrowDtype):
        return _infer_column(series.array.__arrow_array__().to_pandas(), name, column_type)
    if dtype.kind in "Mm":
        return DataColumn(name, "date" if dtype.kind == "M" else "duration", series.array)
    if isinstance(dtype, pd.StringDtype):
        return _read_text(series, name, column_type)
    return _read_objects(series.to_numpy(dtype=object), name, column_type)


def _is_single_precision(dtype: Any) -> bool:
    return dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4


def _restore_decimals(values: Array) -> Array:
    """Replace each widened float32 by the short decimal that rounds to it, if any: 0.10000000149 by 0.1."""
    with np.errstate(all="ignore"):
        exponents = _FLOAT32_DIGITS - 1 - np.floor(np.log10(np.abs(values)))
        scales = 10.0 ** np.maximum(exponents, 0)
        decimals = np.round(values * scales) / scales
        return np.where(decimals.astype(np.float32) == values, decimals, values)


def _read_integers(series: pd.Series, name: str, values: Array) -> DataColumn:
    if not (np.abs(values) >= _MAX_EXACT_INTEGER).any():
        return DataColumn(name, "number", values)
    codes, distinct = pd.factorize(series, sort=True)
    return DataColumn(name, "number", values, make_categorical(codes, distinct.tolist()))


def _read_objects(objects: Array, name: str, column_type: ColumnType) -> DataColumn:
    is_missing = pd.isna(objects)
    content = pd.api.types.infer_dtype(objects[~is_missing])
    series = pd.Series(np.where(is_missing, None, objects), dtype="object")  # type: ignore[call-overload]
    if content in _NUMERIC_OBJECT_TYPES:
        values = np.where(is_missing, np.nan, objects).astype(float)
        if column_type.is_exact and content in ("integer", "decimal"):
            return _read_integers(series, name, values)
        return DataColumn(name, "boolean" if content == "boolean" else "number", values)
    if content in ("date", "datetime", "datetime64"):
        zones = {str(getattr(value, "tzinfo", None)) for value in objects[~is_missing]}
        return DataColumn(name, "date", pd.to_datetime(series, utc=len(zones) > 1).array)
    if content in ("timedelta", "timedelta64"):
        return DataColumn(name, "duration", pd.to_timedelta(series).array)
    if content == "time":
        clock_times = series.map(lambda time: time.replace(tzinfo=None).isoformat(), na_action="ignore")
        return DataColumn(name, "duration", pd.to_timedelta(clock_times).array)
    if content == "period":
        starts = series.map(pd.Period.to_timestamp, na_action="ignore")
        return DataColumn(name, "date", pd.to_datetime(starts).array)
    if content == "interval":
        return DataColumn(name, "factor", pd.Categorical(series))
    if content not in ("string", "bytes"):
        for value in objects[~is_missing]:
            is_collection = pd.api.types.is_list_like(value) and not isinstance(value, tuple)
            if is_collection or isinstance(value, complex):
                raise DataError(
                    f"{name!r} holds {type(value).__name__} values. A column must hold real numbers, "
                    "text or dates, one in each row."
                )
    return _read_text(series, name, column_type)


def _read_text(series: pd.Series, name: str, column_type: ColumnType) -> DataColumn:
    """Text that is all numerals is numbers, and text that is all year-month-day is dates."""
    codes, distinct = pd.factorize(series.array)
    labels = list(map(format_level, distinct.tolist()))
    if column_type.kind not in ("text", "factor"):
        if not any(math.isnan(parse_numeral(label)) for label in labels if label):
            values = np.array([*map(parse_numeral, labels), np.nan])[codes]
            return DataColumn(
                name, "number", values, make_text(codes, labels) if column_type.is_exact else None
            )
        if all(ISO_DATE.fullmatch(label) for label in labels if label):
            has_zone = any(re.search(r":.*[-+Z]", label) for label in labels)
            dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=has_zone)
            if dates.isna().sum() == labels.count(""):
                return DataColumn(name, "date", dates.array.take(codes, allow_fill=True))
    return DataColumn(name, "text", make_text(codes, labels))


def make_text(codes: Array, labels: list[str]) -> pd.Categorical:
    """Return `labels[codes]` with sorted, distinct categories. A blank label is missing."""
    levels = sort_labels(set(labels) - {""})
    indices = {level: index for index, level in enumerate(levels)}
    return make_categorical(np.array([*(indices.get(label, -1) for label in labels), -1])[codes], levels)
