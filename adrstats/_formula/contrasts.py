"""Contrasts: how the levels of a factor become columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import patsy

from adrstats._errors import DataError, FormulaError
from adrstats._formula.levels import LevelTable
from adrstats._formula.memory import check_design_size
from adrstats._formula.messages import format_values
from adrstats._typing import Array


class FactorCoding(NamedTuple):
    """A factor's reduced-rank coding."""

    suffixes: tuple[str, ...]  # of its columns' names
    reference: int = 0  # the level that treatment coding omits
    matrix: Array | None = None  # (levels, columns), for any other coding


class _TreatmentByPosition(NamedTuple):
    """The arguments of R's contr.treatment()."""

    n: int | None = None  # the number of levels
    base: int = 1  # the reference level's position, from 1


CONTRASTS: frozendict[str, Callable[..., Any]] = frozendict(
    {
        "Treatment": patsy.Treatment,
        "Sum": patsy.Sum,
        "Helmert": patsy.Helmert,
        "Diff": patsy.Diff,
        "Poly": patsy.Poly,
        "contr.treatment": _TreatmentByPosition,
        "contr.sum": lambda: patsy.Sum(),
        "contr.helmert": lambda: patsy.Helmert(),
        "contr.poly": lambda: patsy.Poly(),
    }
)


def compute_coding(contrast: Any, levels: LevelTable, label: str) -> FactorCoding:
    """Code a factor by `contrast`: None, one of `CONTRASTS`, a contrast object of patsy's, or a matrix."""
    contrast = contrast() if callable(contrast) else contrast
    if contrast is None:
        reference = 0
    elif isinstance(contrast, _TreatmentByPosition):
        if contrast.n not in (None, len(levels)) or contrast.base not in range(1, len(levels) + 1):
            raise FormulaError(f"The contrast in {label!r} does not suit its {len(levels)} levels.")
        reference = int(contrast.base) - 1
    elif isinstance(contrast, patsy.Treatment):
        reference = _find_level(contrast.reference, levels, label)
    else:
        return _compute_matrix_coding(contrast, levels, label)
    suffixes = tuple(f"[T.{level}]" for index, level in enumerate(levels.labels) if index != reference)
    return FactorCoding(suffixes, reference)


def _compute_matrix_coding(contrast: Any, levels: LevelTable, label: str) -> FactorCoding:
    check_design_size(len(levels), {label: len(levels)})
    if isinstance(contrast, patsy.Sum) and contrast.omit is not None:
        contrast = patsy.Sum(_find_level(contrast.omit, levels, label))
    try:
        if hasattr(contrast, "code_without_intercept"):
            contrast = contrast.code_without_intercept(levels.labels)
        matrix = np.array(getattr(contrast, "matrix", contrast), dtype=float)
        suffixes = getattr(contrast, "column_suffixes", [f"[custom{k}]" for k in range(matrix.shape[1])])
    except Exception as error:
        raise FormulaError(f"The contrast in {label!r} cannot be used: {error}") from error
    if len(matrix) != len(levels):
        raise FormulaError(f"The contrast in {label!r} has {len(matrix)} rows for {len(levels)} levels.")
    return FactorCoding(tuple(suffixes), matrix=matrix)


def _find_level(level: object, levels: LevelTable, label: str) -> int:
    """Return the index of a level. As in patsy, an integer that names no level is an index."""
    if level is None:
        return 0
    if (index := int(levels.find_indices([level])[0])) >= 0:
        return index
    if isinstance(level, int) and -len(levels) <= level < len(levels):
        return level % len(levels)
    raise DataError(f"{label!r} has no level {level!r}. Its levels are {format_values(levels.labels, 8)}.")
