"""Evaluate an expression on columns."""

import datetime
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from adrstats._errors import DataError, FormulaError
from adrstats._formula.columns import DataColumn, make_categorical, read_computed_column
from adrstats._formula.expression import Expression, handles_missing_values, propagate_missing
from adrstats._formula.functions import FUNCTIONS, LearnedFunction
from adrstats._formula.functions.operators import apply_binary_operator, apply_unary_operator
from adrstats._formula.functions.summaries import Distribution, Moments, compute_moments, find_finite_rows
from adrstats._formula.functions.vectors import UNNAMED, convert_to_numeric, convert_to_vector
from adrstats._formula.level_checks import check_unparsed_text
from adrstats._formula.levels import LevelTable, UnknownLevelError, format_level
from adrstats._formula.syntax import SyntaxNode
from adrstats._typing import Array

_PROBE_ROW_COUNT = 5  # few enough that a rank, or a mean inside a function, comes out differently
_ARRAY_TYPES = (pd.Series, pd.DataFrame, pd.Index, np.ndarray, pd.api.extensions.ExtensionArray)

type EvaluationMode = Literal["learn", "probe", "frozen", "predict", "predict_groups"]


class UnlearnedCallError(Exception):
    """The expression needs a state that it has not learned, and the evaluator may not learn."""


def evaluate_expression(
    expression: Expression, columns: Mapping[str, DataColumn], mode: EvaluationMode
) -> DataColumn:
    """Return the expression's value in each row. `mode` is described in `ExpressionEvaluator`."""
    if expression.is_bare:
        return columns[expression.tree.value]
    return ExpressionEvaluator(expression, columns, mode).evaluate_rows()


def depends_on_other_rows(
    expression: Expression, value: DataColumn, columns: Mapping[str, DataColumn]
) -> bool:
    """Return whether a few rows, evaluated alone, get other values than in `value`, as with a rank."""
    if not any(
        node.kind in ("caller", "attribute", "subscript")
        or (node.kind == "binary" and node.value in ("%in%", "in") and node.children[1].uses_columns)
        for node in expression.tree.iterate_nodes()
    ):
        return False
    rows = np.linspace(min(1, len(value.values) - 1), len(value.values) - 1, _PROBE_ROW_COUNT).astype(int)
    expected, probe_columns = (
        value.take_rows(rows),
        {name: columns[name].take_rows(rows) for name in expression.columns},
    )
    try:
        actual = evaluate_expression(expression, probe_columns, "predict")
        if expected.has_levels:
            return list(map(format_level, expected.values)) != list(map(format_level, actual.values))
        return not np.allclose(actual.to_numbers(), expected.to_numbers(), rtol=1e-7, atol=0, equal_nan=True)
    except ValueError:
        return True


class ExpressionEvaluator:
    """Evaluates the nodes of one expression.

    A value is a `DataColumn`, a scalar, a list, or any object from a function of the caller's, which receives
    columns as pandas Series.

    `mode` decides what a call does if it needs a state, such as a mean or knots:

    learn            learns the state if the expression lacks it, and stores it there
    probe            raises `UnlearnedCallError`
    frozen           requires the state, on one partition of the fitted rows
    predict          uses the state, on new rows
    predict_groups   the same, and an unknown level of a factor is missing rather than an error
    """

    def __init__(
        self, expression: Expression, columns: Mapping[str, DataColumn], mode: EvaluationMode
    ) -> None:
        self.expression, self.mode, self.is_predicting = expression, mode, mode.startswith("predict")
        self.columns = {name: columns[name] for name in expression.columns}
        self.row_count = len(next(iter(self.columns.values())).values)

    def evaluate_rows(self) -> DataColumn:
        label, value = self.expression.label, self.call_guarded(self.evaluate_operand, self.expression.tree)
        shape = value.values.shape if isinstance(value, DataColumn) else np.shape(value)
        if not isinstance(value, DataColumn) or shape[0] != self.row_count or 0 in shape[1:]:
            raise FormulaError(
                f"{label!r} must give a value for each of {self.row_count} rows, but has shape {shape}."
            )
        return DataColumn(
            label, value.kind, value.values[:, 0] if shape[1:] == (1,) else value.values, value.labels
        )

    def find_certainly_missing(self) -> Array:
        """Return a mask of the rows in which the expression is missing, whatever it will learn."""
        empty, is_aware = np.zeros(self.row_count, dtype=bool), handles_missing_values(self.expression.tree)

        def find_missing(node: SyntaxNode) -> Array:
            if not node.uses_columns:
                return empty
            try:
                value = None if node.kind == "keyword" else self.call_guarded(self.evaluate_operand, node)
            except UnlearnedCallError:
                return propagate_missing(node, find_missing, empty, is_aware)
            return value.find_missing() if isinstance(value, DataColumn) else empty

        return propagate_missing(self.expression.tree, find_missing, empty, is_aware)

    def call_guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, and turn a failure into an error that names the expression."""
        label = self.expression.label
        try:
            with np.errstate(all="ignore"):
                return function(*arguments)
        except UnlearnedCallError:
            if self.mode == "probe":
                raise
            raise FormulaError(
                f"{label!r} needs a summary of all the rows, which cannot be computed by partition. Compute "
                "it first. Outside subset=, you can also write mean(), sd(), min(), max(), sum(), median() "
                "or quantile()."
            ) from None
        except UnknownLevelError as error:
            raise UnknownLevelError(label, error.description) from None
        except Exception as error:
            for column in self.columns.values():
                check_unparsed_text(column)
            error_type = DataError if isinstance(error, DataError) or self.is_predicting else FormulaError
            raise error_type(f"{label!r} cannot be computed: {error}") from error

    def evaluate_node(self, node: SyntaxNode) -> Any:
        kind, value, children = node
        match kind:
            case "literal":
                return value
            case "column":
                return self.columns[value]
            case "builtin":
                return FUNCTIONS[value]
            case "caller":
                return self.expression.caller_values[value]
            case "call":
                return self.evaluate_call(node)
            case "unary":
                return apply_unary_operator(value, self.evaluate_operand(children[0]))
            case "binary":
                return apply_binary_operator(value, *map(self.evaluate_operand, children))
        items = list(map(self.evaluate_for_caller, children))
        match kind:
            case "attribute":
                return getattr(items[0], value)
            case "subscript":
                return items[0][items[1]]
            case "slice":
                return slice(*items)
            case "tuple":
                return tuple(items)
            case "list":
                return items
            case "dict":
                return dict(zip(items[::2], items[1::2], strict=True))
        raise ValueError(f"{value}= is outside a function's brackets; to compare two values, write '=='")

    def evaluate_operand(self, node: SyntaxNode) -> Any:
        """Evaluate for an operator or a built-in function, where values pair by position."""
        value = self.evaluate_node(node)
        is_array = isinstance(value, _ARRAY_TYPES) or (
            isinstance(value, list) and node.kind == "call" and not node.builtin_name
        )
        if not is_array or np.shape(value)[:1] != (self.row_count,) or not node.uses_columns:
            return value
        if np.ndim(value) == 1:
            return read_computed_column(pd.Series(value), str(getattr(value, "name", None) or UNNAMED))
        matrix = np.asarray(value)
        if matrix.shape[1:] == (1,):
            return read_computed_column(pd.Series(matrix[:, 0]), UNNAMED)
        if matrix.ndim > 2 or matrix.dtype.kind not in "fiub":
            raise ValueError(f"a result of shape {matrix.shape} must be a matrix of numbers")
        return DataColumn(UNNAMED, "number", matrix.astype(float))

    def evaluate_for_caller(self, node: SyntaxNode) -> Any:
        """Evaluate for code of the caller's, which gets its own copy of a column."""
        value = self.evaluate_node(node)
        if not isinstance(value, DataColumn):
            return value
        if value.values.ndim > 1:
            return value.values.copy()
        series = pd.Series(value.to_array(), name=value.name, copy=True)
        # A missing condition must not pass for true, as NaN would.
        is_condition = value.kind == "boolean" and node.kind != "column" and series.hasnans
        return series.astype("boolean") if is_condition else series

    def evaluate_arguments(
        self, nodes: tuple[SyntaxNode, ...], evaluate: Callable[[SyntaxNode], Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        positional = [evaluate(node) for node in nodes if node.kind != "keyword"]
        return positional, {
            node.value: evaluate(node.children[0]) for node in nodes if node.kind == "keyword"
        }

    def evaluate_call(self, node: SyntaxNode) -> Any:
        learned = self.expression.learned
        if node.value in learned and self.mode == "probe":
            self.check_can_learn(node)
        if node.value in learned and not isinstance(learned[node.value], dict):
            return learned[node.value]
        if not node.builtin_name:
            return self.call_caller_function(node)
        function = FUNCTIONS[node.builtin_name]
        if not isinstance(function, LearnedFunction):
            positional, keywords = self.evaluate_arguments(node.children[1:], self.evaluate_operand)
            return function(*positional, **keywords)
        if node.value not in learned:
            self.check_can_learn(node)
        x = self.evaluate_operand(node.children[1])
        if node.value not in learned:
            self.learn_call(node, x)
        if function.apply is None:
            return learned[node.value]
        if function.takes_levels:
            if self.mode == "predict_groups" and (levels := learned[node.value]["levels"]) is not None:
                codes = x.find_codes(LevelTable(levels), allow_unknown=True)
                x = DataColumn(x.name, "factor", make_categorical(codes, levels))
            return function.apply(x, **learned[node.value])
        return _apply_to_numbers(function.apply, x, learned[node.value], node.builtin_name == "cut")

    def check_can_learn(self, node: SyntaxNode) -> None:
        if self.mode in ("probe", "frozen") and node.uses_columns:
            raise UnlearnedCallError

    def learn_call(self, node: SyntaxNode, x: Any, moments: Moments | None = None) -> None:
        """Learn a built-in function's state from `x`, which is a sample if `moments` is given."""
        function = FUNCTIONS[node.builtin_name]
        if function.apply is not None and not isinstance(x, DataColumn):
            raise ValueError(f"{node.builtin_name}() takes a column")
        if not function.takes_levels:
            values = convert_to_vector(x)
            name = x.name if isinstance(x, DataColumn) and x.name != UNNAMED else self.expression.label
            x = Distribution(name, values, moments or compute_moments(values))
            if not x.moments.finite_count and node.builtin_name != "sum":
                raise ValueError(f"{node.builtin_name}() has no finite value to learn from")
        positional, keywords = self.evaluate_arguments(node.children[2:], self.evaluate_operand)
        self.expression.learned[node.value] = function.learn(x, *positional, **keywords)

    def call_caller_function(self, node: SyntaxNode) -> Any:
        function, learned = self.evaluate_node(node.children[0]), self.expression.learned
        positional, keywords = self.evaluate_arguments(node.children[1:], self.evaluate_for_caller)
        transform_class = inspect.unwrap(function)  # patsy.stateful_transform wraps a class
        if isinstance(transform_class, type) and hasattr(transform_class, "memorize_chunk"):
            transform = transform_class()
            if node.value not in learned:
                self.check_can_learn(node)
                transform.memorize_chunk(*positional, **keywords)
                transform.memorize_finish()
                learned[node.value] = dict(vars(transform))
            vars(transform).update(learned[node.value])
            return transform.transform(*positional, **keywords)
        if isinstance(function, np.ufunc):
            positional = list(map(_convert_for_ufunc, positional))
        result = function(*positional, **keywords)
        if not self.is_predicting and isinstance(result, Real | datetime.date | datetime.timedelta):
            self.check_can_learn(node)
            learned[node.value] = result  # a summary such as x.mean() keeps its value for new rows
        return result

    def evaluate_contrast(self) -> Any:
        """Return the contrast that the outermost C() of a nest of factor functions names, or None."""
        node = self.expression.tree
        while node.builtin_name in ("I", "as.factor", "C"):
            if node.builtin_name == "C" and len(node.children) > 2 and node.children[2].kind != "keyword":
                return self.call_guarded(self.evaluate_node, node.children[2])
            node = node.children[1]
        return None


def _convert_for_ufunc(value: Any) -> Any:
    numbers = convert_to_numeric(value)
    return pd.Series(numbers, value.index) if isinstance(value, pd.Series) else numbers


def _apply_to_numbers(
    function: Callable[..., Any], x: DataColumn, state: dict[str, Any], takes_any: bool
) -> DataColumn:
    """Apply a learned function to the finite rows. Unless `takes_any`, the others stay non-finite."""
    values = x.to_numbers()
    if takes_any:
        return replace(function(values, **state), name=x.name)
    is_finite = find_finite_rows(values)
    result = function(values if is_finite.all() else np.where(np.isfinite(values), values, 0.0), **state)
    result.T[..., ~is_finite] = values.reshape(len(values), -1)[~is_finite].sum(axis=1)
    return DataColumn(UNNAMED, "number", result[:, 0] if result.shape[1:] == (1,) else result)
