"""Turn an expression's value into numbers, or into a factor's codes and contrasts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from adrstats._errors import DataError
from adrstats._formula.columns import DataColumn
from adrstats._formula.contrasts import FactorCoding, compute_coding
from adrstats._formula.evaluation import ExpressionEvaluator
from adrstats._formula.expression import Expression
from adrstats._formula.level_checks import check_unparsed_text, is_identifier, warn_of_suspect_levels
from adrstats._formula.levels import LevelTable
from adrstats._formula.serialization import decode_levels, encode_levels
from adrstats._typing import Array, State


@dataclass(frozen=True, slots=True)
class DesignVariable:
    """An expression, and how its value becomes columns."""

    expression: Expression
    suffixes: tuple[str, ...] = ("",)  # of its columns' names; a factor's in reduced-rank coding
    levels: LevelTable | None = None  # of a factor
    reference: int = 0  # the level that treatment coding omits
    contrasts: Array | None = None  # (levels, columns), for any other coding

    @classmethod
    def from_value(cls, expression: Expression, value: DataColumn, columns: Mapping[str, DataColumn]) -> Self:
        """Learn the variable from its `value` on the fitted rows, which was computed from `columns`."""
        if not value.has_levels:
            if value.values.ndim == 1:
                return cls(expression)
            return cls(expression, tuple(f"[{k + 1}]" for k in range(value.values.shape[1])))
        check_unparsed_text(value)
        levels, row_count = value.find_levels(), len(value.values)
        if is_identifier(len(levels), row_count, is_declared=expression.declares_factor):
            raise DataError(
                f"{expression.label!r} has {len(levels):,} different values in {row_count:,} rows, such as "
                f"{levels.labels[0]!r}, so it is an identifier and not a factor. Leave it out, as in "
                f"'y ~ . - {expression.code}'."
            )
        if expression.is_bare:
            warn_of_suspect_levels(levels.labels, expression.label, expression.code)
        coding = find_coding(expression, levels, columns)
        return cls(expression, coding.suffixes, levels, coding.reference, coding.matrix)

    def get_column_names(self, is_full_rank: bool) -> list[str]:
        if self.levels is None or not is_full_rank:
            return [self.expression.label + suffix for suffix in self.suffixes]
        return [f"{self.expression.label}[{level}]" for level in self.levels.labels]

    def count_columns(self, is_full_rank: bool) -> int:
        return len(self.suffixes if self.levels is None or not is_full_rank else self.levels)

    def encode_value(self, value: DataColumn) -> Array:
        """Return numbers, or a factor's codes in the fitted order of levels."""
        return value.to_numbers() if self.levels is None else value.find_codes(self.levels)

    def compute_column(self, encoded: Array, is_full_rank: bool, index: int) -> Array:
        """Return one of its columns, given the result of `encode_value`."""
        if self.levels is None:
            return encoded if encoded.ndim == 1 else encoded[:, index]
        if is_full_rank or self.contrasts is None:
            return encoded == index + (not is_full_rank and index >= self.reference)
        return self.contrasts[encoded, index]

    def to_state(self) -> State:
        return {
            "expression": self.expression.to_state(),
            "suffixes": list(self.suffixes),
            "levels": encode_levels(self.levels),
            "reference": self.reference,
            "contrasts": self.contrasts,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            Expression.from_state(state["expression"]),
            tuple(state["suffixes"]),
            decode_levels(state["levels"]),
            state["reference"],
            state["contrasts"],
        )


def find_coding(
    expression: Expression, levels: LevelTable, columns: Mapping[str, DataColumn]
) -> FactorCoding:
    """Return the coding that a factor's expression asks for."""
    contrast = ExpressionEvaluator(expression, columns, "learn").evaluate_contrast()
    return compute_coding(contrast, levels, expression.label)
