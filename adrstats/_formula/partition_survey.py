"""What a pass over the partitions gathers for a design: column kinds, counts, moments and sampled rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from adrstats._formula.block import ColumnRecipe, compute_matrix
from adrstats._formula.building import BuiltDesign
from adrstats._formula.columns import ColumnType, DataColumn, read_column
from adrstats._formula.design import check_finite_values
from adrstats._formula.evaluation import ExpressionEvaluator
from adrstats._formula.expression import Expression
from adrstats._formula.functions import FACTOR_FUNCTIONS, FUNCTIONS
from adrstats._formula.functions.summaries import Moments, compute_moments, merge_moments
from adrstats._formula.functions.vectors import convert_to_vector
from adrstats._formula.level_checks import check_unparsed_text
from adrstats._formula.partition_sampling import (
    MAX_LEVEL_COUNT,
    MAX_NUMERIC_LEVEL_COUNT,
    LevelKey,
    LevelKeys,
    RowSketch,
    build_sketch,
    hash_rows,
    make_level_key,
    merge_sketches,
)
from adrstats._formula.response import encode_response
from adrstats._formula.selection import RowCounts, RowSelection, select_subset
from adrstats._formula.source import FrameSource
from adrstats._formula.specification import FormulaSpecification
from adrstats._formula.syntax import SyntaxNode
from adrstats._formula.variable import DesignVariable
from adrstats._typing import Array

_RESIDUAL_MARGIN = 10  # times the sample's largest residual, which is rounding error
_RELATIVE_TOLERANCE = 1e-9  # of a row's terms: above the error of fitted coefficients, below aliasing's limit


def find_column_kinds(
    specification: FormulaSpecification, names: list[str], frame: pd.DataFrame
) -> set[tuple[str, str]]:
    """Return the (name, kind) pairs of these columns in one chunk, where they have a value."""
    source = FrameSource(frame)
    positions = select_subset(source, specification, "frozen")
    columns = [read_column(source[name].iloc[positions], name) for name in names]
    return {(column.name, column.kind) for column in columns if not column.find_missing().all()}


class PendingCall(NamedTuple):
    """A call of a built-in function that has yet to learn."""

    expression: Expression
    node: SyntaxNode

    def evaluate_argument(self, selection: RowSelection) -> tuple[ExpressionEvaluator, DataColumn]:
        evaluator = ExpressionEvaluator(self.expression, selection.get_columns(self.expression), "frozen")
        return evaluator, evaluator.call_guarded(evaluator.evaluate_operand, self.node.children[1])


class SurveyResult(NamedTuple):
    counts: RowCounts
    sketch: RowSketch | None  # None if no row is usable
    moments: dict[int, Moments]  # by the index of the pending call


def merge_surveys(first: SurveyResult, second: SurveyResult) -> SurveyResult:
    counts = first.counts + second.counts
    if first.sketch is None or second.sketch is None:
        return (second if first.sketch is None else first)._replace(counts=counts)
    moments = {index: merge_moments(item, second.moments[index]) for index, item in first.moments.items()}
    return SurveyResult(counts, merge_sketches(first.sketch, second.sketch), moments)


@dataclass(frozen=True)
class ChunkSelector:
    """Selects and evaluates the rows of one chunk, as `build_design` does for all the rows."""

    specification: FormulaSpecification
    column_types: dict[str, ColumnType]

    def select_rows(self, frame: pd.DataFrame, *, is_learned: bool = True) -> RowSelection:
        """Return the rows of the fit, or until everything `is_learned`, those that functions learn from."""
        selection = RowSelection(FrameSource(frame), self.specification, self.column_types, "frozen")
        selection.drop_before_learning()
        if is_learned:
            selection.evaluate_expressions()
        return selection

    def sketch_rows(
        self, selection: RowSelection, size: int, keys: LevelKeys, *, separates_copies: bool = False
    ) -> RowSketch:
        names = self.specification.columns
        hashes = hash_rows(
            map(selection.get_column, names), selection.row_count, separates_copies=separates_copies
        )
        frame = pd.DataFrame({name: selection.source[name].array for name in names}, copy=False)
        return build_sketch(size, frame, selection.positions, hashes, np.ones(len(hashes)), keys)


@dataclass(frozen=True)
class ChunkSurvey:
    """Counts, validates and samples a chunk, and computes what the pending calls need of it."""

    selector: ChunkSelector
    pending_calls: list[PendingCall]
    sample_size: int
    separates_copies: bool

    def __call__(self, frame: pd.DataFrame) -> SurveyResult:
        specification = self.selector.specification
        selection = self.selector.select_rows(frame, is_learned=not self.pending_calls)
        if not selection.row_count:
            return SurveyResult(selection.counts, None, {})
        response = specification.response
        has_classes = response.kind == "nominal"
        keys: LevelKeys = {}
        for expression in filter(selection.has_value, specification.expressions):
            value = selection.get_value(expression)
            check_finite_values([value])
            is_factor = value.has_levels or (has_classes and expression in response.parts.values())
            key = make_level_key(value, MAX_LEVEL_COUNT if is_factor else MAX_NUMERIC_LEVEL_COUNT)
            if value.has_levels and len(value.values.categories) > MAX_LEVEL_COUNT:
                check_unparsed_text(value)
            keys[expression.label, -1] = key
        if not has_classes and all(map(selection.has_value, response.parts.values())):
            values = list(map(selection.get_value, response.parts.values()))
            if not any(value.has_levels for value in values):
                y = encode_response(response, values, None)[0].reshape(selection.row_count, -1)
                keys["the nonzero response", -2] = LevelKey((y != 0).any(axis=1).astype(np.uint64), 2)
        moments = {}
        for index, call in enumerate(self.pending_calls):
            evaluator, argument = call.evaluate_argument(selection)
            if not FUNCTIONS[call.node.builtin_name].takes_levels:
                moments[index] = compute_moments(evaluator.call_guarded(convert_to_vector, argument))
            elif isinstance(argument, DataColumn):
                is_factor = call.node.builtin_name in FACTOR_FUNCTIONS or argument.kind == "factor"
                max_count = MAX_LEVEL_COUNT if is_factor else MAX_NUMERIC_LEVEL_COUNT
                keys[call.expression.label, index] = make_level_key(argument, max_count)
        sketch = self.selector.sketch_rows(
            selection, self.sample_size, keys, separates_copies=self.separates_copies
        )
        return SurveyResult(selection.counts, sketch, moments)


class AliasingCheck:
    """Finds the rows that violate the linear relations by which a sample's columns are aliased."""

    def __init__(self, selector: ChunkSelector, built: BuiltDesign, sample: RowSelection) -> None:
        design = built.design
        self.selector = selector
        self.variables: tuple[DesignVariable, ...] = design.inputs
        self.kept: list[ColumnRecipe] = [*design.linear.recipes, *design.index.recipes]
        self.aliased = sorted(
            {recipe for layout in built.layouts for recipe in layout.recipes} - set(self.kept)
        )
        if not self.aliased:
            return
        kept, aliased = self.compute_columns(sample)
        self.kept_means, self.aliased_means = kept.mean(axis=0), aliased.mean(axis=0)
        scales = kept.std(axis=0)
        solution = np.linalg.lstsq((kept - self.kept_means) / scales, aliased - self.aliased_means)[0]
        self.coefficients = solution / scales[:, None]
        self.tolerances = _RESIDUAL_MARGIN * self.compute_residuals(kept, aliased)[0].max(axis=0)

    def compute_columns(self, selection: RowSelection) -> tuple[Array, Array]:
        encoded = [
            variable.encode_value(selection.get_value(variable.expression)) for variable in self.variables
        ]
        matrix = compute_matrix(
            [*self.kept, *self.aliased], self.variables, encoded.__getitem__, selection.row_count
        )
        return matrix[:, : len(self.kept)], matrix[:, len(self.kept) :]

    def compute_residuals(self, kept: Array, aliased: Array) -> tuple[Array, Array]:
        """Return the absolute residuals of the aliased columns, and the size of the terms that give them."""
        centered = kept - self.kept_means
        residuals = np.abs(aliased - self.aliased_means - centered @ self.coefficients)
        return residuals, np.abs(centered, out=centered) @ np.abs(self.coefficients)

    def __call__(self, frame: pd.DataFrame) -> RowSketch | None:
        """Return a few violating rows for each aliased column, or None if there are none."""
        selection = self.selector.select_rows(frame)
        if not selection.row_count:
            return None
        residuals, magnitudes = self.compute_residuals(*self.compute_columns(selection))
        is_violated = residuals > self.tolerances + _RELATIVE_TOLERANCE * magnitudes
        if not (has_violation := is_violated.any(axis=1)).any():
            return None
        key = LevelKey(is_violated[has_violation].argmax(axis=1).astype(np.uint64), len(self.aliased))
        selection.drop_rows([~has_violation])
        return self.selector.sketch_rows(selection, 0, {("the first violated column", -1): key})
