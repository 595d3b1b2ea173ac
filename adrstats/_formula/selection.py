"""Select the rows that a fit uses, and keep every column aligned as rows are dropped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from adrstats._errors import DataError, FormulaError, emit_warning
from adrstats._formula.columns import ColumnType, DataColumn, read_column
from adrstats._formula.evaluation import (
    EvaluationMode,
    ExpressionEvaluator,
    UnlearnedCallError,
    depends_on_other_rows,
    evaluate_expression,
)
from adrstats._formula.expression import Expression
from adrstats._formula.level_checks import check_unparsed_text
from adrstats._formula.messages import format_names
from adrstats._formula.response import count_trials
from adrstats._formula.source import FrameSource
from adrstats._formula.specification import FormulaSpecification
from adrstats._typing import Array

MIN_ROW_COUNT = 10  # fewer cannot support even a curve in one index

_MAX_SILENT_MISSING_FRACTION = 0.5  # once most rows are dropped, the fit describes other data than were given


@dataclass
class RowCounts:
    """How many rows were given, and how many were dropped for each reason."""

    total: int
    excluded: int = 0  # by subset
    missing: int = 0
    zero_weight: int = 0
    missing_by_column: Counter[str] = field(default_factory=Counter)
    undefined_by_expression: Counter[str] = field(default_factory=Counter)

    @property
    def used(self) -> int:
        return self.total - self.excluded - self.missing - self.zero_weight

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(
            self.total + other.total,
            self.excluded + other.excluded,
            self.missing + other.missing,
            self.zero_weight + other.zero_weight,
            self.missing_by_column + other.missing_by_column,
            self.undefined_by_expression + other.undefined_by_expression,
        )

    def describe_missing(self) -> str:
        counts = (self.missing_by_column + self.undefined_by_expression).most_common()
        return format_names([f"{name!r} ({count:,})" for name, count in counts], 5)

    def check_enough_rows(self) -> None:
        if self.used >= MIN_ROW_COUNT:
            return
        reasons = [
            f"{count:,} {reason}"
            for count, reason in (
                (self.excluded, "are outside subset"),
                (self.missing, f"have missing values, in {self.describe_missing()}"),
                (self.zero_weight, "have zero weight"),
            )
            if count
        ]
        explanation = f" Of the {self.total:,} given, {'; '.join(reasons)}." if reasons else ""
        raise DataError(
            f"There are too few rows: {self.used}, and a fit needs at least {MIN_ROW_COUNT}.{explanation}"
        )

    def warn_of_dropped_rows(self) -> None:
        selected_count = self.total - self.excluded
        for label, count in self.undefined_by_expression.items():
            emit_warning(
                f"{label!r} is undefined in {count:,} of {selected_count:,} rows, which are dropped as "
                "missing. Common causes are the log or root of a negative number, and a value outside the "
                "breaks of cut()."
            )
        if (
            self.missing - self.undefined_by_expression.total()
            > _MAX_SILENT_MISSING_FRACTION * selected_count
        ):
            emit_warning(
                f"{self.missing:,} of {selected_count:,} rows are dropped for missing values, in "
                f"{self.describe_missing()}. Leave a mostly empty column out of the formula, or fill it."
            )


class RowSelection:
    """The rows that remain, with the columns and the expressions' values on them.

    The constructor drops the rows outside the subset and those that lack a required value. Then
    `drop_before_learning` leaves the rows that functions learn from, and `evaluate_expressions` those of
    the fit.
    """

    def __init__(
        self,
        source: FrameSource,
        specification: FormulaSpecification,
        column_types: Mapping[str, ColumnType],
        mode: EvaluationMode = "learn",
    ) -> None:
        self.source, self.specification, self.mode = source, specification, mode
        self.column_types = column_types
        self.positions = select_subset(source, specification, mode)
        self.counts = RowCounts(source.row_count, source.row_count - len(self.positions))
        # NumPy columns stay in the caller's memory, with all their rows, until they are needed.
        self._numeric_arrays: dict[str, Array] = {}
        self._columns: dict[str, DataColumn] = {}
        self._arguments: dict[str, DataColumn] = {}  # weights, offset and groups that were arrays
        self._values: dict[Expression, DataColumn] = {}
        for name in specification.columns:
            series, column_type = source[name], column_types[name]
            dtype = series.dtype
            is_plain = (
                isinstance(dtype, np.dtype) and dtype.kind in "fiu" and column_type.kind in (None, "number")
            )
            if is_plain and (not column_type.is_exact or dtype == np.float64):
                self._numeric_arrays[name] = series.values
            else:
                self._columns[name] = self._read_selected(series, name, column_type)
        for keyword in specification.arrays.keys() - {"subset"}:
            series = source.align_values(specification.arrays[keyword], keyword)
            self._arguments[keyword] = self._read_selected(
                series, keyword, ColumnType(is_exact=keyword == "groups")
            )
        required = dict.fromkeys(
            [name for item in specification.expressions for name in item.required_columns]
        )
        masks = [(name, self._find_missing(name)) for name in required]
        masks += [(keyword, column.find_missing()) for keyword, column in self._arguments.items()]
        self._drop_missing([self._count_missing(name, mask) for name, mask in masks if mask.any()])

    @property
    def row_count(self) -> int:
        return len(self.positions)

    def get_column(self, name: str) -> DataColumn:
        """Return a column, which may share the caller's memory."""
        if name in self._columns:
            return self._columns[name]
        return DataColumn(
            name, "number", np.asarray(self._take_selected(self._numeric_arrays[name]), dtype=float)
        )

    def get_columns(self, expression: Expression) -> dict[str, DataColumn]:
        return {name: self.get_column(name) for name in expression.columns}

    def is_plain_number(self, name: str) -> bool:
        """Return whether a column holds only numbers, without building it."""
        return name in self._numeric_arrays or self._columns[name].kind == "number"

    def get_value(self, expression: Expression) -> DataColumn:
        return self.get_column(expression.tree.value) if expression.is_bare else self._values[expression]

    def has_value(self, expression: Expression) -> bool:
        return expression.is_bare or expression in self._values

    def get_argument(self, keyword: str) -> DataColumn | None:
        """Return the value of weights, offset or groups, if it was given."""
        expression = self.specification.arguments.get(keyword)
        return self._arguments.get(keyword) if expression is None else self.get_value(expression)

    def compute_weights(self) -> Array | None:
        column = self.get_argument("weights")
        return None if column is None else read_weights(column)

    def compute_offset(self) -> Array | None:
        columns = [*map(self.get_value, self.specification.offsets), self.get_argument("offset")]
        return sum_offsets([column for column in columns if column is not None])

    def drop_before_learning(self) -> None:
        """Drop the rows that are undefined or have zero weight, as far as that shows without learning."""
        masks = {}
        for expression in self._list_unevaluated():
            evaluator = ExpressionEvaluator(expression, self.get_columns(expression), "probe")
            try:
                self._values[expression] = evaluator.evaluate_rows()
                masks[expression] = self._values[expression].find_missing()
            except UnlearnedCallError:
                masks[expression] = evaluator.find_certainly_missing()
        self._drop_unusable(masks)

    def evaluate_expressions(self) -> None:
        """Evaluate the other expressions, and drop the rows that they make unusable."""
        expressions = self._list_unevaluated()
        for expression in expressions:
            self._values[expression] = evaluate_expression(
                expression, self.get_columns(expression), self.mode
            )
        self._drop_unusable(
            {expression: self._values[expression].find_missing() for expression in expressions}
        )

    def _list_unevaluated(self) -> list[Expression]:
        return [
            item for item in self.specification.expressions if not self.has_value(item) and self.row_count
        ]

    def _take_selected(self, values: Array) -> Array:
        return values if len(values) == len(self.positions) else values[self.positions]

    def _read_selected(self, series: pd.Series, name: str, column_type: ColumnType) -> DataColumn:
        """Read only the selected rows, so that values outside the subset cannot change a column's kind."""
        return read_column(series.iloc[self.positions] if self.counts.excluded else series, name, column_type)

    def _find_missing(self, name: str) -> Array:
        if name in self._columns:
            return self._columns[name].find_missing()
        return self._take_selected(np.isnan(self._numeric_arrays[name]))

    def _count_missing(self, name: str, mask: Array) -> Array:
        self.counts.missing_by_column[name] += int(np.count_nonzero(mask))
        return mask

    def _drop_unusable(self, masks: dict[Expression, Array]) -> None:
        """Drop the rows in which an expression is missing, and then those of zero weight."""
        masks = {expression: mask for expression, mask in masks.items() if mask.any()}
        for expression, mask in masks.items():
            is_undefined = mask.copy()
            for name in expression.columns:
                if (is_explained := mask & self._find_missing(name)).any():
                    is_undefined &= ~self._count_missing(name, is_explained)
            if is_undefined.any():
                self.counts.undefined_by_expression[expression.label] += int(np.count_nonzero(is_undefined))
        self._drop_missing(masks.values())

        response, weights = self.specification.response, self.specification.arguments.get("weights")
        factors = [self.compute_weights()] if weights is None or self.has_value(weights) else []
        if response.has_trials and all(map(self.has_value, response.parts.values())):
            factors.append(count_trials(*map(self.get_value, response.parts.values())))
        self.counts.zero_weight += self.drop_rows([factor == 0 for factor in factors if factor is not None])

    def _drop_missing(self, masks: Iterable[Array]) -> None:
        masks = list(masks)
        if masks and self.specification.raises_on_missing:
            first_position = self.positions[np.any(masks, axis=0)][:1]
            raise DataError(
                f"Values are missing in {self.counts.describe_missing()}, first in row "
                f'{self.source.index[first_position].tolist()[0]!r}, and missing="raise".'
            )
        self.counts.missing += self.drop_rows(masks)

    def drop_rows(self, masks: list[Array]) -> int:
        """Drop the rows that any mask marks, and return their number."""
        if not masks or (keep := ~np.any(masks, axis=0)).all():
            return 0
        self.positions = self.positions[keep]
        self._columns = {name: column.take_rows(keep) for name, column in self._columns.items()}
        self._arguments = {name: column.take_rows(keep) for name, column in self._arguments.items()}
        self._values = {expression: value.take_rows(keep) for expression, value in self._values.items()}
        return len(keep) - len(self.positions)


def select_subset(source: FrameSource, specification: FormulaSpecification, mode: EvaluationMode) -> Array:
    """Return the positions of the rows in the subset. As in R, a missing condition is false."""
    if (expression := specification.arguments.get("subset")) is not None and source.row_count:
        exact = {name for name, use in expression.iterate_column_uses() if use != "value"}
        columns = {
            name: read_column(source[name], name, ColumnType(is_exact=name in exact))
            for name in expression.columns
        }
        column = evaluate_expression(expression, columns, mode)
        if mode == "frozen" and depends_on_other_rows(expression, column, columns):
            raise make_row_dependence_error(expression)
    elif "subset" in specification.arrays:
        mask = source.align_values(specification.arrays["subset"], "subset (a mask of True and False)")
        column = read_column(mask, "subset")
    else:
        return np.arange(source.row_count)
    values = column.values
    is_vector = column.kind in ("boolean", "number") and values.ndim == 1
    if not is_vector or not ((values == 0) | (values == 1) | np.isnan(values)).all():
        raise DataError(
            "subset must be True or False for each row. For row labels, use data.index.isin(labels)."
        )
    return np.flatnonzero(values == 1)


def make_row_dependence_error(expression: Expression) -> FormulaError:
    return FormulaError(
        f"The value of {expression.label!r} in one row depends on the other rows, so it cannot be computed "
        "by partition. Compute it as a column first."
    )


def read_weights(column: DataColumn) -> Array:
    check_unparsed_text(column)
    values = np.array(column.to_vector())
    if count := np.count_nonzero(values < 0):
        raise DataError(
            f"Weights cannot be negative, but {column.name!r} is in {count:,} of {len(values):,} rows."
        )
    return values


def sum_offsets(columns: list[DataColumn]) -> Array | None:
    for column in columns:
        check_unparsed_text(column)
    return np.sum([column.to_vector() for column in columns], axis=0) if columns else None
