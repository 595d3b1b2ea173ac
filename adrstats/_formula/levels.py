"""The levels of a factor: their labels, their sort order, and how values are matched to them."""

import bisect
import datetime
import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from adrstats._errors import DataError
from adrstats._formula.messages import format_values
from adrstats._typing import Array

_LABEL_DIGITS = 15  # significant digits, as in R: 0.1 + 0.2 and 0.3 are one level

# The Unicode collation algorithm's default order, which R follows in an English locale: punctuation and
# symbols in this order, then digits, then letters. Each is mapped to a control character below "0".
_PUNCTUATION = "\t\n _-–—,;:!?.'’\"()[]{}@*/\\&#%`^°+±<=>|~−≤≥$£€"
_PRIMARY_WEIGHTS = str.maketrans(
    {character: chr(rank) for rank, character in enumerate(_PUNCTUATION)}
    | {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d"}
    | dict.fromkeys(map(chr, range(0x300, 0x370)), "")  # combining accents
)
_SECONDARY_WEIGHTS = str.maketrans("\u0300\u0301", "\u0301\u0300")  # acute sorts before grave


def normalize_level(value: Any) -> Any:
    """Return a value as a bool, int, float, date, duration or stripped text."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, int | datetime.date | datetime.timedelta):
        return value
    return normalize_level(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def format_level(value: Any) -> str:
    """Return a level's label, which is the same whether 4 comes as an integer, a float or text."""
    value = normalize_level(value)
    if isinstance(value, float):
        return f"{value:.{_LABEL_DIGITS}g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def parse_numeral(text: str) -> float:
    """Return the number that `text` spells, or NaN."""
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort numerals by value. Sort other text by letters, then by accents, then with lower case first."""
    labels = list(labels)
    if not any(math.isnan(parse_numeral(label)) for label in labels):
        return sorted(labels, key=lambda label: (float(label), label))
    return sorted(labels, key=_compute_collation_key)


def _compute_collation_key(label: str) -> tuple[str, str, str]:
    folded = unicodedata.normalize("NFD", label.casefold())
    return folded.translate(_PRIMARY_WEIGHTS), folded.translate(_SECONDARY_WEIGHTS), label.swapcase()


class UnknownLevelError(DataError):
    """A value of the column or expression `name` is not among a factor's levels."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(name, description)
        self.name, self.description = name, description

    def __str__(self) -> str:
        return f"{self.name!r} {self.description}"


class LevelTable:
    """An ordered set of levels.

    A value matches the level with the same label. If there is none, a number also matches the one level
    that equals it in value ("01" and 1), or in single precision. Text never matches other text by value,
    so "1.1" and "1.10" stay distinct.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)

    @staticmethod
    def from_distinct(values: Iterable[Any]) -> LevelTable:
        """Return the table of the first value with each label."""
        by_label: dict[str, Any] = {}
        for value in map(normalize_level, values):
            by_label.setdefault(format_level(value), value)
        return LevelTable(by_label.values())

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def labels(self) -> list[str]:
        return list(map(format_level, self.values))

    @cached_property
    def _indices(self) -> dict[str, int]:
        # A float's exact spelling comes last, so that it wins over a neighbour with the same label.
        spellings = [*enumerate(self.labels), *enumerate(map(str, self.values))]
        return {spelling: index for index, spelling in spellings}

    @cached_property
    def _numbers(self) -> list[tuple[float, int]]:
        """The (value, index) pairs of the levels that are numbers or numerals, sorted."""
        numbers = map(_convert_to_number, self.values)
        return sorted((number, index) for index, number in enumerate(numbers) if not math.isnan(number))

    def find_indices(self, values: Iterable[Any]) -> Array:
        """Return the index of each value's level, or -1."""
        return np.array([self._find_index(normalize_level(value)) for value in values], dtype=np.intp)

    def require_indices(self, values: Sequence[Any], name: str) -> Array:
        """Return the index of each value's level. Every value must have one."""
        indices = self.find_indices(values)
        if (indices < 0).any():
            unknown = [format_level(values[i]) for i in np.flatnonzero(indices < 0).tolist()]
            raise UnknownLevelError(
                name,
                f"has a level that the fit has not seen: {format_values(unknown)}. "
                f"Its levels are {format_values(self.labels, 8)}.",
            )
        return indices

    def _find_index(self, value: Any) -> int:
        index = self._indices.get(str(value))
        if index is None:
            index = self._indices.get(format_level(value))
        if index is not None:
            return index
        number = _convert_to_number(value)
        if math.isnan(number):
            return -1
        nearest = bisect.bisect_left(self._numbers, (number, -1))
        matches = [
            index
            for level, index in self._numbers[max(nearest - 2, 0) : nearest + 2]
            if not (isinstance(value, str) and isinstance(self.values[index], str))
            and _is_same_number(number, level)
        ]
        return matches[0] if len(matches) == 1 else -1


def _convert_to_number(value: Any) -> float:
    if isinstance(value, str):
        return int(value) if value.isdecimal() else parse_numeral(value)
    return value if isinstance(value, int | float) else math.nan


def _is_same_number(first: float, second: float) -> bool:
    if first.is_integer() and second.is_integer():
        return first == second
    with np.errstate(over="ignore"):
        is_rounded = float(np.float32(first)) == second or float(np.float32(second)) == first
    return is_rounded or math.isclose(first, second, rel_tol=10.0**-_LABEL_DIGITS)
