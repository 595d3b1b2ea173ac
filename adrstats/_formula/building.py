"""From a formula and data to the design and the rows of a fit."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._errors import DataError, emit_warning
from adrstats._formula.aliasing import find_independent_block_columns
from adrstats._formula.block import BlockLayout, ColumnBlock, compute_matrix
from adrstats._formula.columns import ColumnType, DataColumn
from adrstats._formula.design import Design, check_finite_values
from adrstats._formula.evaluation import depends_on_other_rows
from adrstats._formula.expression import Expression
from adrstats._formula.grouping import Grouping
from adrstats._formula.level_checks import is_identifier, warn_of_suspect_levels
from adrstats._formula.levels import LevelTable
from adrstats._formula.memory import check_design_size
from adrstats._formula.response import check_response_varies, encode_response, learn_response_levels
from adrstats._formula.response_syntax import ResponseKind
from adrstats._formula.rows import Rows, SharedColumn
from adrstats._formula.selection import RowSelection
from adrstats._formula.source import FrameSource
from adrstats._formula.specification import FormulaSpecification, read_specification
from adrstats._formula.variable import DesignVariable
from adrstats._typing import Array


class BuiltBlock(NamedTuple):
    layout: BlockLayout
    block: ColumnBlock
    matrix: Array


class BuiltDesign(NamedTuple):
    design: Design
    rows: Rows
    response_levels: LevelTable | None
    layouts: tuple[BlockLayout, BlockLayout]  # of the linear part and the index, with the aliased columns


def build_design(
    formula: str,
    data: Any,
    *,
    namespace: Mapping[str, Any],
    response_kind: ResponseKind = "numeric",
    linear: str | None = None,
    weights: Any = None,
    offset: Any = None,
    groups: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> tuple[Design, Rows]:
    """Evaluate a formula on data.

    Rows are dropped in this order: those outside `subset`, incomplete ones, and those of zero weight.
    Summaries, knots and levels are learned from the rows that remain.

    Parameters
    ----------
    formula : str
        The response and the terms of the index.
    data : data frame
        Anything that `read_frame` takes.
    namespace : mapping
        The variables and functions that the formula may use beside the columns.
    response_kind : str
        "numeric" for one number; "multivariate" for that or cbind(y1, y2, ...); "binomial" for a proportion,
        two levels or cbind(successes, failures); "nominal" or "ordinal" for classes; "survival" for
        Surv(...); "numeric_or_nominal" for classes if the response is text or a factor, and else a number.
    linear : str, optional
        The terms beside the index.
    weights, offset, groups, subset : str or array, optional
        A column name, an expression, or a value for each row.
    missing : {"drop", "raise"}

    Returns
    -------
    design : Design
    rows : Rows

    Examples
    --------
    >>> data = {"y": range(12), "x": [k % 5 for k in range(12)], "g": list("abc") * 4}
    >>> design, rows = build_design("y ~ log1p(x) + g", data, namespace={})
    >>> design.index.columns, rows.x.shape
    (('log1p(x)', 'g[T.b]', 'g[T.c]'), (12, 3))
    """
    source = FrameSource(data)
    keywords = {"weights": weights, "offset": offset, "groups": groups, "subset": subset}
    specification = read_specification(formula, source, namespace, response_kind, linear, keywords, missing)
    source.load_columns(specification.source_columns)
    selection = RowSelection(source, specification, specification.list_column_types())
    selection.drop_before_learning()
    selection.counts.check_enough_rows()
    selection.evaluate_expressions()
    selection.counts.check_enough_rows()
    selection.counts.warn_of_dropped_rows()
    for expression in find_row_dependent(selection, [*specification.inputs, *specification.offsets]):
        emit_warning(
            f"The value of {expression.label!r} in one row depends on the other rows, so predictions for "
            "new data will be wrong. Compute it as a column first, or use scale(), center() or poly()."
        )
    built = assemble_design(selection)
    return built.design, built.rows


def find_row_dependent(selection: RowSelection, expressions: list[Expression]) -> list[Expression]:
    """Return the expressions whose value in one row depends on the other rows."""
    return [
        item
        for item in expressions
        if not item.is_bare
        and depends_on_other_rows(item, selection.get_value(item), selection.get_columns(item))
    ]


def assemble_design(selection: RowSelection) -> BuiltDesign:
    """Learn the levels and the aliasing of evaluated rows, and build their arrays."""
    specification, counts = selection.specification, selection.counts
    response, parts = specification.response, list(specification.response.parts.values())
    response_values = list(map(selection.get_value, parts))
    levels = learn_response_levels(response, response_values[0], selection.get_columns(parts[0]))
    y, trials = encode_response(response, response_values, levels)
    check_response_varies(response, y)
    _check_event_coding(selection)
    offset = selection.compute_offset()
    inputs = tuple([_learn_variable(selection, expression) for expression in specification.inputs])
    linear, index = _build_blocks(selection, inputs)
    strata, strata_codes = (
        _learn_grouping(selection, specification.strata) if specification.strata else (None, None)
    )
    random_groupings, random_codes = _learn_random_groupings(selection)

    variables = tuple(
        dict.fromkeys(
            [name for item in specification.inputs + specification.offsets for name in item.columns]
        )
    )
    is_binomial = response.kind == "binomial"
    design = Design(
        formula=specification.formula,
        expanded=specification.expanded,
        linear_formula=specification.linear_formula,
        response=response.label,
        response_columns=response.column_labels,
        index=index.block,
        linear=linear.block,
        variables=variables,
        inputs=inputs,
        column_types=_learn_column_types(selection),
        success=levels.labels[1] if levels is not None and is_binomial else None,
        response_levels=levels.values if levels is not None and not is_binomial else (),
        response_transform=response.transform,
        variable_levels=_learn_variable_levels(selection, inputs),
        offset_terms=tuple(specification.offsets),
        offset_argument=specification.arguments.get("offset"),
        offset_was_array="offset" in specification.arrays,
        weights_argument=specification.arguments.get("weights"),
        count_terms=tuple(parts) if response.has_trials else (),
        strata=strata,
        random_groupings=random_groupings,
        response_values=dict(ChainMap(*(part.caller_values for part in parts))),
    )
    labels = selection.source.index
    is_whole_range = len(y) == len(labels) and isinstance(labels, pd.RangeIndex)
    rows = Rows(
        y=y,
        x=index.matrix,
        z=linear.matrix,
        weights=selection.compute_weights(),
        trials=trials,
        offset=offset,
        groups=_encode_groups(selection),
        strata=strata_codes,
        random_codes=random_codes,
        labels=labels.copy() if is_whole_range else labels[selection.positions],
        positions=selection.positions,
        missing_count=counts.missing,
        excluded_count=counts.excluded,
        zero_weight_count=counts.zero_weight,
        columns=_store_columns(selection, design),
    )
    return BuiltDesign(design, rows, levels, (linear.layout, index.layout))


def _check_event_coding(selection: RowSelection) -> None:
    """Refuse events coded 1/2 whose 2s were all dropped, since the remaining 1s would pass for events."""
    response = selection.specification.response
    event = response.parts.get("event") if response.kind == "survival" else None
    if event is None or not event.is_bare or (selection.get_value(event).values != 1).any():
        return
    if (pd.to_numeric(selection.source[event.tree.value], errors="coerce") == 2).any():
        raise DataError(
            f"The event {event.label!r} is 1 in every row used, and 2 in dropped rows, so every row is "
            f"censored. If 1 is the event, write {event.code} == 1."
        )


def _learn_variable(selection: RowSelection, expression: Expression) -> DesignVariable:
    if expression.is_bare and selection.is_plain_number(expression.tree.value):
        return DesignVariable(expression)
    return DesignVariable.from_value(
        expression, selection.get_value(expression), selection.get_columns(expression)
    )


def _build_blocks(
    selection: RowSelection, inputs: tuple[DesignVariable, ...]
) -> tuple[BuiltBlock, BuiltBlock]:
    """Return the linear block and the index block."""
    specification, row_count = selection.specification, selection.row_count
    linear, index = (
        BlockLayout(specification.linear_terms, inputs),
        BlockLayout(specification.index_terms, inputs),
    )
    check_design_size(row_count, linear.column_counts | index.column_counts)
    factor_codes = {
        v: variable.encode_value(selection.get_value(variable.expression))
        for v, variable in enumerate(inputs)
        if variable.levels is not None
    }

    def get_encoded(v: int) -> Array:  # numeric columns are not kept, so that the data are copied only once
        return (
            factor_codes[v] if v in factor_codes else selection.get_value(inputs[v].expression).to_numbers()
        )

    linear.list_columns()
    index.list_columns()
    z, x = (compute_matrix(layout.recipes, inputs, get_encoded, row_count) for layout in (linear, index))
    minimum, maximum = np.append(z.min(axis=0), x.min(axis=0)), np.append(z.max(axis=0), x.max(axis=0))
    if not (is_finite := np.isfinite(minimum) & np.isfinite(maximum)).all():
        check_finite_values(map(selection.get_value, specification.inputs))
        name = (linear.names + index.names)[int(is_finite.argmin())]
        raise DataError(f"{name!r} is infinite: the product overflows. Rescale its variables.")
    keep, has_unit_range = (
        find_independent_block_columns(z, x, minimum, maximum),
        (minimum == 0) & (maximum == 1),
    )
    q = z.shape[1]
    return _remove_aliased(linear, z, keep[:q], has_unit_range[:q]), _remove_aliased(
        index, x, keep[q:], has_unit_range[q:]
    )


def _remove_aliased(layout: BlockLayout, matrix: Array, keep: Array, has_unit_range: Array) -> BuiltBlock:
    is_binary = has_unit_range.copy()
    for j in np.flatnonzero(has_unit_range):
        is_binary[j] = np.count_nonzero(matrix[:, j]) == np.count_nonzero(matrix[:, j] == 1)
    if not keep.all():
        for target, j in enumerate(
            np.flatnonzero(keep)
        ):  # in place, to spare a second copy of a large design
            matrix[:, target] = matrix[:, j]
        matrix = matrix[:, : keep.sum()]
    return BuiltBlock(layout, layout.make_block(keep, is_binary), matrix)


def _learn_grouping(selection: RowSelection, expressions: list[Expression]) -> tuple[Grouping, Array]:
    values = list(map(selection.get_value, expressions))
    grouping = Grouping.from_values(expressions, values)
    return grouping, grouping.find_codes(values)


def _learn_random_groupings(selection: RowSelection) -> tuple[tuple[Grouping, ...], Array]:
    groupings = []
    codes = np.empty((selection.row_count, len(selection.specification.random_groupings)), dtype=np.intp)
    for j, expressions in enumerate(selection.specification.random_groupings):
        grouping, codes[:, j] = _learn_grouping(selection, expressions)
        if len(grouping.combinations) == 1:
            raise DataError(
                f"A random intercept needs at least two groups, but {grouping.label!r} is "
                f"{grouping.level_labels[0]!r} in every row."
            )
        groupings.append(grouping)
    return tuple(groupings), codes


def _encode_groups(selection: RowSelection) -> Array | None:
    column, expression = selection.get_argument("groups"), selection.specification.arguments.get("groups")
    if column is None:
        return None
    if not column.has_levels:
        return pd.factorize(column.factorize_values()[0])[0]
    levels = column.find_levels()
    if expression is None or expression.is_bare:
        warn_of_suspect_levels(levels.labels, column.name, expression.code if expression else None)
    return pd.factorize(column.find_codes(levels))[0]


def _learn_column_types(selection: RowSelection) -> dict[str, ColumnType]:
    """Return the type of every column that new data may supply."""
    specification = selection.specification
    unread = [] if specification.response.has_trials else list(specification.response.parts.values())
    unread += [specification.arguments["groups"]] if "groups" in specification.arguments else []
    names = {name for item in specification.expressions if item not in unread for name in item.columns}
    return {
        name: ColumnType("number", column_type.is_exact)
        if selection.is_plain_number(name)
        else selection.get_column(name).get_type(column_type.is_exact)
        for name, column_type in selection.column_types.items()
        if name in names
    }


def _learn_variable_levels(
    selection: RowSelection, inputs: tuple[DesignVariable, ...]
) -> dict[str, tuple[Any, ...]]:
    """Return the values of each factor variable, ordered as the first factor that uses only it."""
    specification = selection.specification
    uses = [
        use for item in specification.inputs + specification.offsets for use in item.iterate_column_uses()
    ]
    numeric_names = {name for name, use in uses if use != "label"}
    result: dict[str, tuple[Any, ...]] = {}
    for name in dict.fromkeys([name for name, _ in uses]):
        if name in numeric_names and selection.is_plain_number(name):
            continue
        column = selection.get_column(name)
        if name in numeric_names and column.kind in ("date", "duration"):
            continue
        levels = column.find_levels()
        order = np.arange(len(levels))
        factor = next((v for v in inputs if v.levels is not None and v.expression.columns == (name,)), None)
        if factor is not None:
            codes, example_rows = column.find_codes(levels), np.empty(len(levels), dtype=np.intp)
            example_rows[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
            ranks = factor.encode_value(selection.get_value(factor.expression).take_rows(example_rows))
            order = np.argsort(np.where(ranks == factor.reference, -1, ranks), kind="stable")
        is_omitted = is_identifier(len(levels), selection.row_count, is_declared=True)
        result[name] = () if is_omitted else tuple(levels.values[index] for index in order)
    return result


def _store_columns(selection: RowSelection, design: Design) -> dict[str, DataColumn | SharedColumn]:
    """Return the columns of `Rows.frame`: references to x and z where possible, and otherwise copies."""
    shared = {}
    for matrix, block in (("z", design.linear), ("x", design.index)):
        for j, recipe in enumerate(block.recipes):
            expression = design.inputs[recipe[0][0]].expression
            if len(recipe) == 1 and expression.is_bare and selection.is_plain_number(expression.tree.value):
                shared[expression.tree.value] = SharedColumn(matrix, j)
    columns: dict[str, DataColumn | SharedColumn] = {}
    for name, column_type in selection.column_types.items():
        is_shared = name in shared and not (
            column_type.is_exact and selection.get_column(name).labels is not None
        )
        columns[name] = (
            shared[name] if is_shared else _copy_column(selection.specification, selection.get_column(name))
        )
    return columns


def _copy_column(specification: FormulaSpecification, column: DataColumn) -> DataColumn:
    """Copy a column in a form that gives the same design when it is read again, as a refit does."""
    name = column.name
    if column.labels is not None and column.kind == "number":
        uses = {use for other, use in specification.iterate_column_uses() if other == name}
        is_lossy = column.labels.dropna().unique().size > pd.Series(column.values).nunique()
        if uses == {"label"}:
            return DataColumn(name, "factor", column.labels.as_ordered())
        if is_lossy or "label" in uses or not isinstance(column.labels.categories[0], str):
            return DataColumn(name, "object", np.asarray(column.labels, dtype=object))
    if column.kind == "text" and any(
        name in item.columns and not item.is_bare and (name, "label") not in item.iterate_column_uses()
        for item in specification.expressions
    ):
        return DataColumn(name, "object", column.to_array())  # a categorical lacks text's order and methods
    return DataColumn(name, column.kind, column.values.copy())
