"""What a fit remembers of its formula: names, and how to encode new rows."""

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from adrstats._checks import check_choice
from adrstats._errors import DataError, FormulaError, StorageError
from adrstats._formula.binding import bind_argument
from adrstats._formula.block import ColumnBlock, compute_matrix
from adrstats._formula.columns import ColumnType, DataColumn, read_column
from adrstats._formula.evaluation import EvaluationMode, evaluate_expression
from adrstats._formula.expression import Expression
from adrstats._formula.grouping import Grouping
from adrstats._formula.memory import check_design_size
from adrstats._formula.messages import format_values, suggest_names
from adrstats._formula.response import count_trials
from adrstats._formula.rows import NewRows
from adrstats._formula.selection import read_weights, sum_offsets
from adrstats._formula.serialization import decode_column_type, decode_value, encode_column_type, encode_value
from adrstats._formula.source import FrameSource
from adrstats._formula.variable import DesignVariable
from adrstats._typing import Array, State


@dataclass(frozen=True, eq=False)
class Design:
    """A formula bound to the data that it was fitted on. It holds none of the rows.

    Attributes
    ----------
    formula, linear_formula : str
        As typed.
    expanded : str
        The formula with every term written out.
    response : str
    response_columns : tuple of str
        The labels of several responses, or `(response,)`.
    response_levels : tuple
        The classes of a nominal or ordinal response, in code order.
    response_transform : (str, str) or None
        The function and the column, if the response is log, log2, log10, log1p or sqrt of one column.
    success : str or None
        The level of a two-level binomial response that counts as 1.
    index, linear : ColumnBlock
    variables : tuple of str
        The columns that the terms and offset() use. Strata and grouping columns are not among them.
    offset_was_array : bool
    """

    formula: str
    expanded: str
    linear_formula: str | None
    response: str
    response_columns: tuple[str, ...]
    index: ColumnBlock
    linear: ColumnBlock
    variables: tuple[str, ...]
    inputs: tuple[DesignVariable, ...] = field(repr=False)  # what the blocks' recipes refer to
    column_types: dict[str, ColumnType] = field(repr=False)  # of every column that new data may supply
    success: str | None = None
    response_levels: tuple[Any, ...] = ()
    response_transform: tuple[str, str] | None = None
    variable_levels: dict[str, tuple[Any, ...]] = field(default_factory=dict, repr=False)
    offset_terms: tuple[Expression, ...] = field(default=(), repr=False)
    offset_argument: Expression | None = field(default=None, repr=False)  # offset=, if it was text
    offset_was_array: bool = field(default=False, repr=False)
    weights_argument: Expression | None = field(default=None, repr=False)  # weights=, if it was text
    count_terms: tuple[Expression, ...] = field(default=(), repr=False)  # successes and failures
    strata: Grouping | None = field(default=None, repr=False)
    random_groupings: tuple[Grouping, ...] = field(default=(), repr=False)
    response_values: dict[str, Any] = field(default_factory=dict, repr=False)  # from the caller's namespace

    @classmethod
    def from_columns(cls, names: Iterable[str]) -> Self:
        """Return the design of numeric columns that enter the index as they are.

        Parameters
        ----------
        names : iterable of str

        Returns
        -------
        Design

        Examples
        --------
        >>> Design.from_columns(["a", "body mass"]).expanded
        'y ~ a + `body mass`'
        """
        columns = tuple(map(str, names))
        inputs = tuple(DesignVariable(Expression.from_column(name)) for name in columns)
        formula = "y ~ " + (" + ".join(variable.expression.code for variable in inputs) or "1")
        terms = {name: (j,) for j, name in enumerate(columns)}
        recipes = tuple(((j, False, 0),) for j in range(len(columns)))
        index = ColumnBlock(columns, dict(terms), (False,) * len(columns), (), recipes)
        column_types = dict.fromkeys(columns, ColumnType("number"))
        return cls(
            formula,
            formula,
            None,
            "y",
            ("y",),
            index,
            ColumnBlock((), {}, (), ()),
            columns,
            inputs,
            column_types,
        )

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column: "number", "boolean", "date", "duration", "text" or "factor"."""
        return {name: str(column_type.kind) for name, column_type in self.column_types.items()}

    @property
    def factor_variables(self) -> frozenset[str]:
        """The `variables` that are text, categorical or boolean, or whose values serve only as labels."""
        return frozenset(self.variable_levels)

    @property
    def strata_levels(self) -> tuple[str, ...]:
        return () if self.strata is None else self.strata.level_labels

    @cached_property
    def random_terms(self) -> dict[str, tuple[str, ...]]:
        """The levels of each random intercept, by its label."""
        return {grouping.label: grouping.level_labels for grouping in self.random_groupings}

    @property
    def remembered_values(self) -> Mapping[str, Any]:
        """The caller's variables that the formula, `linear=`, `offset=` and `weights=` captured."""
        values = [expression.caller_values for expression in self._list_expressions()]
        return frozendict(ChainMap(*values, self.response_values))

    def _list_expressions(self) -> list[Expression]:
        groupings = [grouping for grouping in (self.strata, *self.random_groupings) if grouping is not None]
        return [
            *(variable.expression for variable in self.inputs),
            *self.offset_terms,
            *self.count_terms,
            *(argument for argument in (self.offset_argument, self.weights_argument) if argument is not None),
            *(expression for grouping in groupings for expression in grouping.expressions),
        ]

    def get_column_variables(self, block: Literal["index", "linear"]) -> list[tuple[str, ...]]:
        """Return, for each design column of `block`, the data columns that it depends on."""
        is_index = check_choice("block", block, ("index", "linear")) == "index"
        return [
            tuple(dict.fromkeys(name for part in recipe for name in self.inputs[part[0]].expression.columns))
            for recipe in (self.index if is_index else self.linear).recipes
        ]

    def get_variable_levels(self, name: str) -> tuple[Any, ...]:
        """Return the fitted values of one of `factor_variables` as `encode` takes them, reference first.

        The result is empty for an identifier that only an expression reads, as in `name.str.len()`.
        """
        if name not in self.variable_levels:
            raise FormulaError(
                f"{name!r} is not a factor of the fit. {suggest_names(name, self.variable_levels)}".strip()
            )
        return self.variable_levels[name]

    def without_offset(self) -> Design:
        """Return the design for new data that need not have the offset's columns."""
        return replace(self, offset_terms=(), offset_argument=None, offset_was_array=False)

    def encode(self, new: Any, *, offset: Any = None, namespace: Mapping[str, Any] = frozendict()) -> NewRows:
        """Compute the design's columns for new data.

        Parameters
        ----------
        new : data frame
            Anything that `read_frame` takes.
        offset : str, array or float, optional
            Replaces the fit's `offset=`: a column name, an expression, a value for each row, or one number.
        namespace : mapping
            Variables that an expression in `offset` may use, beside `remembered_values`.

        Returns
        -------
        NewRows

        Examples
        --------
        >>> rows = Design.from_columns(["a"]).encode({"a": [1.5, None]})
        >>> rows.x.tolist(), rows.complete.tolist()
        ([[1.5]], [True, False])
        """
        self._check_offset(offset)
        source = FrameSource(new)
        offset = self._bind_argument(offset, "offset", source, namespace)
        offsets = [
            *self.offset_terms,
            *([self.offset_argument] if self.offset_argument and offset is None else []),
        ]
        strata = () if self.strata is None else self.strata.expressions
        expressions = [*(variable.expression for variable in self.inputs), *offsets, *strata]
        names = list(dict.fromkeys([name for expression in expressions for name in expression.columns]))
        if absent := [name for name in names if name not in source]:
            hint = suggest_names(absent[0], [name for name in source.keys if name not in names])
            raise DataError(
                f"The new data lack {format_values(absent, 8)}, which the fit uses. {hint}".strip()
            )
        source.load_columns([*self.column_types, *(offset.columns if isinstance(offset, Expression) else ())])

        given_offsets = [] if offset is None else [self._read_argument(offset, "offset", source)]
        complete = (
            ~given_offsets[0].find_missing() if given_offsets else np.ones(source.row_count, dtype=bool)
        )
        values = _evaluate_complete_rows(expressions, self._read_columns(source, names), complete, "predict")
        row_count, input_count = int(np.count_nonzero(complete)), len(self.inputs)
        if row_count > 1:
            terms = self.index.terms | self.linear.terms
            check_design_size(row_count, {label: len(indices) for label, indices in terms.items()})
        x, z = self.compute_matrices(values[:input_count], row_count)
        offset_values = values[input_count : input_count + len(offsets)]
        total_offset = sum_offsets(offset_values + [column.take_rows(complete) for column in given_offsets])
        strata_codes = None if self.strata is None else self.strata.require_codes(values[-len(strata) :])
        random_codes = np.empty((row_count, len(self.random_groupings)), dtype=np.intp)
        for j, grouping in enumerate(self.random_groupings):
            random_codes[:, j] = self._encode_groups(grouping, source)[complete]
        return NewRows(x, z, total_offset, strata_codes, random_codes, complete, source.index)

    def compute_matrices(self, values: Sequence[DataColumn], row_count: int) -> tuple[Array, Array]:
        """Return x and z, given the value of each of `inputs` on complete rows."""
        if not row_count:
            return np.empty((0, len(self.index.columns))), np.empty((0, len(self.linear.columns)))
        encoded = list(map(DesignVariable.encode_value, self.inputs, values, strict=True))
        x, z = (
            compute_matrix(block.recipes, self.inputs, encoded.__getitem__, row_count)
            for block in (self.index, self.linear)
        )
        if not (np.isfinite(x).all() and np.isfinite(z).all()):
            check_finite_values(values)
        return x, z

    def encode_weights(
        self, new: Any, weights: Any = None, *, namespace: Mapping[str, Any] = frozendict()
    ) -> Array:
        """Compute the prior weight times the binomial trials for each row of new data.

        Parameters
        ----------
        new : data frame
        weights : str, array or float, optional
            The product itself: a column name, an expression, a value for each row, or one number. By default
            it comes from the fit's `weights=` and its cbind(successes, failures), each of which is 1 if
            `new` lacks its columns.
        namespace : mapping
            Variables that an expression in `weights` may use, beside `remembered_values`.

        Returns
        -------
        ndarray of shape (n_rows,)
            NaN where the product is missing or 0.

        Examples
        --------
        >>> Design.from_columns(["a"]).encode_weights({"variance": [2, None]}, "1 / variance").tolist()
        [0.5, nan]
        """
        source = FrameSource(new)
        weights = self._bind_argument(weights, "weights", source, namespace)
        source.load_columns(
            [*self.column_types, *(weights.columns if isinstance(weights, Expression) else ())]
        )
        if weights is not None:
            column = self._read_argument(weights, "weights", source)
            complete = ~column.find_missing()
            product = _expand_rows(read_weights(column.take_rows(complete)), complete)
        else:
            product = np.ones(source.row_count)
            for expressions in ([self.weights_argument] if self.weights_argument else [], self.count_terms):
                names = [name for expression in expressions for name in expression.columns]
                if names and all(name in source for name in names):
                    complete = np.ones(source.row_count, dtype=bool)
                    values = _evaluate_complete_rows(
                        expressions, self._read_columns(source, names), complete, "predict"
                    )
                    product *= _expand_rows(
                        read_weights(*values) if len(values) == 1 else count_trials(*values), complete
                    )
        return np.where(product > 0, product, np.nan)

    def _check_offset(self, offset: Any) -> None:
        if offset is None and self.offset_was_array:
            raise DataError("The fit's offset was an array, so new data need their own: pass offset=.")
        if offset is not None and not self.offset_was_array and self.offset_argument is None:
            reason = "takes its offset from the formula" if self.offset_terms else "has no offset"
            raise DataError(f"offset= cannot be used here, because the fit {reason}.")

    def _read_columns(self, source: FrameSource, names: Iterable[str]) -> dict[str, DataColumn]:
        return {
            name: read_column(source[name], name, self.column_types.get(name, ColumnType())) for name in names
        }

    def _bind_argument(
        self, value: Any, keyword: str, source: FrameSource, namespace: Mapping[str, Any]
    ) -> Any:
        """Return text as an `Expression`, and any other value as it is."""
        if not isinstance(value, str):
            return value
        fitted = self.offset_argument if keyword == "offset" else self.weights_argument
        if fitted is not None and fitted.code == value and all(name in source for name in fitted.columns):
            return fitted  # with the summaries that it learned
        return bind_argument(value, keyword, source, {**self.remembered_values, **namespace})

    def _read_argument(self, value: Any, keyword: str, source: FrameSource) -> DataColumn:
        """Return a value for each row, from an expression, one number or an array."""
        if not isinstance(value, Expression):
            is_scalar = np.isscalar(value) or getattr(value, "ndim", 1) == 0
            series = (
                pd.Series(np.full(source.row_count, value))
                if is_scalar
                else source.align_values(value, keyword)
            )
            return read_column(series, keyword)
        complete = np.ones(source.row_count, dtype=bool)
        (column,) = _evaluate_complete_rows(
            [value], self._read_columns(source, value.columns), complete, "learn"
        )
        return DataColumn(value.label, "number", _expand_rows(column.to_vector(), complete))

    def _encode_groups(self, grouping: Grouping, source: FrameSource) -> Array:
        """Return the group of each row given, or -1."""
        columns = {}
        for expression in grouping.expressions:
            for name, use in expression.iterate_column_uses(is_label=True):
                if name not in source:
                    return np.full(source.row_count, -1)
                column_type = self.column_types[name]
                if use == "label" and column_type.kind not in ("date", "duration"):
                    column_type = ColumnType("text", is_exact=True)  # a new label may be of any type
                columns[name] = read_column(source[name], name, column_type)
        complete = np.ones(source.row_count, dtype=bool)
        values = _evaluate_complete_rows(grouping.expressions, columns, complete, "predict_groups")
        return _expand_rows(grouping.find_codes(values), complete, -1)

    def to_state(self) -> State:
        response_values = {}
        for name, value in self.response_values.items():
            with contextlib.suppress(StorageError):  # only a refit needs it, and then asks for it by name
                response_values[name] = encode_value(value, name)
        computed_from = {
            name for item in self._list_expressions() if not item.is_bare for name in item.columns
        }
        return {
            "formula": self.formula,
            "expanded": self.expanded,
            "linear_formula": self.linear_formula,
            "response": self.response,
            "response_columns": list(self.response_columns),
            "index": self.index.to_state(),
            "linear": self.linear.to_state(),
            "variables": list(self.variables),
            "inputs": [variable.to_state() for variable in self.inputs],
            "column_types": {
                name: encode_column_type(column_type, name, uses_local_time=name in computed_from)
                for name, column_type in self.column_types.items()
            },
            "success": self.success,
            "response_levels": [encode_value(level, self.response) for level in self.response_levels],
            "response_transform": self.response_transform and list(self.response_transform),
            "variable_levels": {
                name: [encode_value(level, name) for level in levels]
                for name, levels in self.variable_levels.items()
            },
            "offset_terms": [expression.to_state() for expression in self.offset_terms],
            "offset_argument": self.offset_argument and self.offset_argument.to_state(),
            "offset_was_array": self.offset_was_array,
            "weights_argument": self.weights_argument and self.weights_argument.to_state(),
            "count_terms": [expression.to_state() for expression in self.count_terms],
            "strata": self.strata and self.strata.to_state(),
            "random_groupings": [grouping.to_state() for grouping in self.random_groupings],
            "response_values": response_values,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        response_values = {}
        for name, value in state["response_values"].items():
            with contextlib.suppress(StorageError):
                response_values[name] = decode_value(value)
        return cls(
            formula=state["formula"],
            expanded=state["expanded"],
            linear_formula=state["linear_formula"],
            response=state["response"],
            response_columns=tuple(state["response_columns"]),
            index=ColumnBlock.from_state(state["index"]),
            linear=ColumnBlock.from_state(state["linear"]),
            variables=tuple(state["variables"]),
            inputs=tuple(map(DesignVariable.from_state, state["inputs"])),
            column_types={name: decode_column_type(item) for name, item in state["column_types"].items()},
            success=state["success"],
            response_levels=tuple(map(decode_value, state["response_levels"])),
            response_transform=state["response_transform"] and tuple(state["response_transform"]),
            variable_levels={
                name: tuple(map(decode_value, item)) for name, item in state["variable_levels"].items()
            },
            offset_terms=tuple(map(Expression.from_state, state["offset_terms"])),
            offset_argument=state["offset_argument"] and Expression.from_state(state["offset_argument"]),
            offset_was_array=state["offset_was_array"],
            weights_argument=state["weights_argument"] and Expression.from_state(state["weights_argument"]),
            count_terms=tuple(map(Expression.from_state, state["count_terms"])),
            strata=state["strata"] and Grouping.from_state(state["strata"]),
            random_groupings=tuple(map(Grouping.from_state, state["random_groupings"])),
            response_values=response_values,
        )


def check_finite_values(values: Iterable[DataColumn]) -> None:
    for value in values:
        if not value.has_levels:
            value.to_finite_numbers()


def _evaluate_complete_rows(
    expressions: Sequence[Expression], columns: dict[str, DataColumn], complete: Array, mode: EvaluationMode
) -> list[DataColumn]:
    """Evaluate on the rows in which every expression has a value, and narrow the mask `complete` to them."""
    for name in {name for expression in expressions for name in expression.required_columns}:
        complete &= ~columns[name].find_missing()
    if not complete.any():
        return [DataColumn(expression.label, "number", np.empty(0)) for expression in expressions]
    if not complete.all():
        columns = {name: column.take_rows(complete) for name, column in columns.items()}
    values = [evaluate_expression(expression, columns, mode) for expression in expressions]
    masks = [
        value.find_missing() for item, value in zip(expressions, values, strict=True) if not item.is_bare
    ]
    if masks and not (is_defined := ~np.any(masks, axis=0)).all():
        complete[complete] = is_defined
        return [value.take_rows(is_defined) for value in values]
    return values


def _expand_rows(values: Array, complete: Array, fill_value: float = np.nan) -> Array:
    result = np.full(len(complete), fill_value)
    result[complete] = values
    return result
