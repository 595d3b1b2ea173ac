"""Designs for data that do not fit in memory: a Dask DataFrame or a Polars LazyFrame."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._checks import check_integer
from adrstats._errors import ADRError, DataError, FormulaError
from adrstats._formula.building import BuiltDesign, assemble_design, find_row_dependent
from adrstats._formula.columns import ColumnType
from adrstats._formula.design import Design
from adrstats._formula.levels import LevelTable
from adrstats._formula.partition_execution import (
    PartitionReader,
    ProgressCallback,
    check_partitioned,
    is_partitioned,
    map_partitions,
    read_header,
)
from adrstats._formula.partition_sampling import MAX_LEVEL_COUNT, merge_sketches
from adrstats._formula.partition_survey import (
    AliasingCheck,
    ChunkSelector,
    ChunkSurvey,
    PendingCall,
    SurveyResult,
    find_column_kinds,
    merge_surveys,
)
from adrstats._formula.response import encode_response
from adrstats._formula.response_syntax import ResponseKind, has_survival_response
from adrstats._formula.rows import Rows
from adrstats._formula.selection import MIN_ROW_COUNT, RowCounts, make_row_dependence_error
from adrstats._formula.source import FrameSource
from adrstats._formula.specification import FormulaSpecification, read_specification
from adrstats._typing import Array

__all__ = ["ChunkRows", "PartitionedRows", "build_partitioned_design", "is_partitioned", "map_partitions"]

_LOAD_HINT = "Load the columns that the fit uses into memory, with .compute() or .collect()."


class ChunkRows(NamedTuple):
    """The usable rows of one partition, or of a part of a large one. The attributes are those of `Rows`."""

    x: Array
    z: Array
    y: Array
    weights: Array | None
    trials: Array | None
    offset: Array | None


@dataclass(frozen=True)
class _ChunkFunction:
    selector: ChunkSelector
    design: Design
    response_levels: LevelTable | None
    function: Callable[[ChunkRows], tuple[Any, ...]]

    def __call__(self, frame: pd.DataFrame) -> tuple[Any, ...] | None:
        rows = self.encode_chunk(frame)
        return None if rows is None else tuple(self.function(rows))

    def encode_chunk(self, frame: pd.DataFrame) -> ChunkRows | None:
        selection, specification = self.selector.select_rows(frame), self.selector.specification
        if not selection.row_count:
            return None
        x, z = self.design.compute_matrices(
            list(map(selection.get_value, specification.inputs)), selection.row_count
        )
        response_values = list(map(selection.get_value, specification.response.parts.values()))
        y, trials = encode_response(specification.response, response_values, self.response_levels)
        return ChunkRows(x, z, y, selection.compute_weights(), trials, selection.compute_offset())


def _add_tuples(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, first, second, strict=True))


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """All the usable rows of partitioned data, which are read again for each sum.

    Attributes
    ----------
    row_count : int
    """

    row_count: int
    _reader: PartitionReader = field(repr=False)
    _selector: ChunkSelector = field(repr=False)
    _design: Design = field(repr=False)
    _response_levels: LevelTable | None = field(repr=False)

    def sum_partitions(
        self, function: Callable[[ChunkRows], tuple[Any, ...]], on_progress: ProgressCallback | None = None
    ) -> tuple[Any, ...]:
        """Sum a function of the rows over all partitions, in a fixed order, on Dask's current scheduler.

        Parameters
        ----------
        function : callable
            Takes the `ChunkRows` of one non-empty partition, or of at most 250,000 of its rows, and returns a
            tuple of arrays or floats. It is sent to the cluster once.
        on_progress : callable, optional
            Called in this thread with (finished partitions, all partitions).

        Returns
        -------
        tuple
            The element-wise sum.
        """
        chunk_function = _ChunkFunction(self._selector, self._design, self._response_levels, function)
        total = self._reader.reduce_chunks(chunk_function, _add_tuples, on_progress)
        if total is None:
            raise DataError(
                f"The data had {self.row_count:,} usable rows when the fit began, and now have none."
            )
        return total


def build_partitioned_design(
    formula: str,
    data: Any,
    *,
    sample_size: int,
    namespace: Mapping[str, Any],
    response_kind: ResponseKind = "numeric",
    linear: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    groups: None = None,
    subset: str | None = None,
    missing: str = "drop",
    progress: bool | None = False,
) -> tuple[Design, Rows, PartitionedRows]:
    """Evaluate a formula on partitioned data, of which only sums and a bounded sample reach the client.

    Levels, boundary knots, aliasing and every summary but quantiles are those of all the rows. Quantiles,
    inner knots, and the orthogonalisation of poly(), cr() and cc() are those of the sample.

    One pass over the columns used is enough for most formulas. Text columns take a pass of their own, and
    there is one more for each level of nested summaries, and one if a column is aliased in the sample.

    Parameters
    ----------
    formula, namespace, response_kind, linear, missing
        As in `build_design`. Surv(), ordinal responses and random intercepts are refused.
    data : Dask DataFrame or Polars LazyFrame
    sample_size : int
    weights, offset, subset : str, optional
        A column name or an expression.
    groups : None
        Any other value is refused.
    progress : bool or None
        Whether each pass shows a progress bar. None shows one for long passes in a terminal or a notebook.

    Returns
    -------
    design : Design
    rows : Rows
        A uniform sample of at most `sample_size` usable rows, and a few more for each rare level. Its counts
        of dropped rows are those of all the data. It does not depend on the order of the rows. Nor does it
        depend on the partitions, unless some rows are repeated very often among many that are not.
    partitioned_rows : PartitionedRows

    Examples
    --------
    >>> import polars as pl
    >>> data = pl.LazyFrame({"x": range(1000)}).with_columns(y=pl.col("x").sqrt() + 1)
    >>> design, rows, partitioned = build_partitioned_design("y ~ x", data, sample_size=50, namespace={})
    >>> rows.x.shape, int(partitioned.sum_partitions(lambda chunk: (chunk.x.sum(),))[0])
    ((50, 1), 499500)
    """
    check_partitioned(data)
    sample_size = check_integer("sample_size", sample_size, MIN_ROW_COUNT)
    keywords = {"weights": weights, "offset": offset, "subset": subset}
    _check_supported(formula, response_kind, keywords, groups)
    header = read_header(data)
    specification = read_specification(formula, header, namespace, response_kind, linear, keywords, missing)
    if specification.random_groupings:
        raise FormulaError(f"A random intercept needs all the rows of each group at once. {_LOAD_HINT}")
    selector = ChunkSelector(specification, _learn_column_types(specification, data, header, progress))
    reader = PartitionReader(data, header, specification.source_columns, progress)
    arguments = {keyword: item for keyword, item in specification.arguments.items() if keyword != "subset"}
    sample_selector = replace(selector, specification=replace(specification, arguments=arguments))
    counts, sample = _learn_expressions(reader, selector, sample_selector, sample_size)
    counts.warn_of_dropped_rows()
    built = _learn_design(reader, selector, sample_selector, sample, is_complete=counts.used <= sample_size)
    rows = replace(
        built.rows,
        missing_count=counts.missing,
        excluded_count=counts.excluded,
        zero_weight_count=counts.zero_weight,
    )
    return (
        built.design,
        rows,
        PartitionedRows(counts.used, reader, selector, built.design, built.response_levels),
    )


def _check_supported(
    formula: str, response_kind: ResponseKind, keywords: dict[str, Any], groups: Any
) -> None:
    if has_survival_response(formula):
        raise FormulaError(f"A survival response needs all the rows at once, for its risk sets. {_LOAD_HINT}")
    if response_kind == "ordinal":
        raise ADRError(f"The ordinal family needs all the rows at once, for its thresholds. {_LOAD_HINT}")
    if groups is not None:
        raise ADRError(f"groups= needs all the rows of each group at once. {_LOAD_HINT}")
    for keyword, value in keywords.items():
        if value is not None and not isinstance(value, str):
            raise ADRError(
                f"With partitioned data, {keyword}= must be a column name or an expression, because a "
                f"{type(value).__name__} cannot be aligned with the partitions. Make it a column."
            )


def _learn_column_types(
    specification: FormulaSpecification, data: Any, header: FrameSource, progress: bool | None
) -> dict[str, ColumnType]:
    """Fix the kind of each column that could look different in different partitions, as "1" and "1a" do."""
    column_types = specification.list_column_types()
    dtypes = {name: header[name].dtype for name in column_types}
    kinds = {name: "factor" for name, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    if names := [name for name, dtype in dtypes.items() if dtype.kind in "OU" and name not in kinds]:
        subset = specification.arguments.get("subset")
        reader = PartitionReader(data, header, [*names, *(subset.columns if subset else ())], progress)
        pairs = reader.reduce_chunks(partial(find_column_kinds, specification, names), operator.or_) or set()
        for name, kind in sorted(pairs):
            found = {kinds.get(name, kind), kind}
            kinds[name] = kind if len(found) == 1 else "number" if found == {"number", "boolean"} else "text"
    return {name: column_type._replace(kind=kinds.get(name)) for name, column_type in column_types.items()}


def _learn_expressions(
    reader: PartitionReader, selector: ChunkSelector, sample_selector: ChunkSelector, sample_size: int
) -> tuple[RowCounts, pd.DataFrame]:
    """Let every built-in function learn, innermost first, and return the counts and a sample of the rows."""
    specification = selector.specification
    decides_rows = [
        *specification.arguments.values(),
        *(specification.response.parts.values() if specification.response.has_trials else ()),
    ]
    separates_copies, is_first_round = False, True
    while True:
        unlearned = [
            PendingCall(item, node)
            for item in specification.expressions
            for node in item.find_unlearned_calls(item.tree)
        ]
        ready = [call for call in unlearned if len(call.expression.find_unlearned_calls(call.node)) == 1]
        # An outermost function other than cut() makes no value missing, so the usable rows are already known.
        is_last_round = not unlearned or (
            is_first_round
            and all(
                node is item.tree and node.builtin_name != "cut" and item not in decides_rows
                for item, node in unlearned
            )
        )
        survey = reader.reduce_chunks(
            ChunkSurvey(selector, ready, sample_size, separates_copies), merge_surveys
        )
        counts, sketch, moments = survey or SurveyResult(RowCounts(0), None, {})
        counts.check_enough_rows()
        assert sketch is not None
        if not separates_copies and not sketch.is_representative(counts.used):
            separates_copies = True
            continue
        for (label, _), key in sketch.keys.items():
            if key.hashes is None and key.max_count == MAX_LEVEL_COUNT:
                raise DataError(
                    f"{label!r} has more than {MAX_LEVEL_COUNT:,} different values, too many for a factor. "
                    "It may be an identifier, or numbers with text among them."
                )
        sample = sketch.select_rows()
        selection = sample_selector.select_rows(sample, is_learned=False)
        for index, call in enumerate(ready):
            evaluator, argument = call.evaluate_argument(selection)
            evaluator.call_guarded(evaluator.learn_call, call.node, argument, moments.get(index))
        if is_last_round:
            return counts, sample
        is_first_round = False


def _learn_design(
    reader: PartitionReader,
    selector: ChunkSelector,
    sample_selector: ChunkSelector,
    sample: pd.DataFrame,
    *,
    is_complete: bool,
) -> BuiltDesign:
    """Build the sample's design, adding rows until only the columns aliased in all the rows are aliased."""
    previous_aliased_count = np.inf
    while True:
        selection = sample_selector.select_rows(sample)
        if row_dependent := find_row_dependent(selection, selector.specification.expressions):
            raise make_row_dependence_error(row_dependent[0])
        built = assemble_design(selection)
        if is_complete:
            return built
        check = AliasingCheck(selector, built, selection)
        if not 0 < len(check.aliased) < previous_aliased_count:
            return built
        if (violations := reader.reduce_chunks(check, merge_sketches)) is None:
            return built
        sample, previous_aliased_count = (
            pd.concat([sample, violations.frame], ignore_index=True),
            len(check.aliased),
        )
