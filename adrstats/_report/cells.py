"""Values as plain strings: numbers with a sensible number of digits, and text cut to a width."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

_SIGNIFICANT_DIGITS = 4  # significant digits of a column's largest number, as in R's summaries
_EXTRA_DECIMALS = 2  # added at most, to give a column's small numbers two digits
_FIXED_POINT_RANGE = (1e-3, 1e7)  # outside this range an exponent is easier to read than the zeros
_MIN_DISPLAYED_PVALUE = 1e-4  # approximate null distributions say little further out in the tail
_ELLIPSIS = "..."  # ASCII, which every console can print


def sanitize_text(value: object) -> str:
    """Return one line of text, with spaces in place of line breaks and control characters."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def format_column(values: Sequence[Any]) -> list[str]:
    """Format a column, its floats with a common number of decimals. Missing values are blank."""
    floats = [float(v) for v in values if isinstance(v, float | np.floating) and math.isfinite(v) and v]
    sizes = [abs(v) for v in floats] or [1.0]
    largest = max(sizes)
    if not _FIXED_POINT_RANGE[0] <= largest < _FIXED_POINT_RANGE[1]:
        return [_format_cell(v, f".{_SIGNIFICANT_DIGITS - 1}e") for v in values]
    if all(v.is_integer() for v in floats):
        return [_format_cell(v, ".0f") for v in values]
    min_decimals = max(_count_decimals(largest, _SIGNIFICANT_DIGITS), 0)
    required = (_count_decimals(size, 2) for size in sizes)
    decimals = max([min_decimals, *(d for d in required if d <= min_decimals + _EXTRA_DECIMALS)])
    return [
        _format_cell(v, f".{decimals}f", exponent_threshold=0.995 * 10.0 ** (1 - decimals)) for v in values
    ]


def format_pvalues(values: Sequence[Any]) -> list[str]:
    """Format a column of p-values, none of which reads as zero."""
    return [_format_pvalue(float(v)) if isinstance(v, Real) else _format_cell(v, "") for v in values]


def _format_pvalue(value: float) -> str:
    return f"<{_MIN_DISPLAYED_PVALUE}" if value < _MIN_DISPLAYED_PVALUE else _format_cell(value, ".4f")


def _count_decimals(size: float, digits: int) -> int:
    """Return how many decimals show `digits` significant digits of `size`, once it is rounded to them."""
    return digits - 1 - int(f"{size:.{digits - 1}e}".partition("e")[2])


def _format_cell(value: Any, spec: str, exponent_threshold: float = 0.0) -> str:
    if not isinstance(value, float | np.floating):
        return "" if value is None or value is pd.NA or value is pd.NaT else sanitize_text(value)
    if math.isnan(value):
        return ""
    if value == 0:
        return "0"
    return format(value, ".1e" if math.fabs(value) < exponent_threshold else spec)


def measure_width(text: str) -> int:
    """Return the columns on a terminal: a combining accent takes none and an ideograph two."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def pad_text(text: str, width: int, align: str) -> str:
    """Fill to `width` columns, with the text on the left ("l") or right ("r")."""
    space = " " * (width - measure_width(text))
    return text + space if align == "l" else space + text


def _take_prefix(text: str, width: int) -> str:
    if text.isascii():
        return text[:width]
    used = 0
    for position, character in enumerate(text):
        used += measure_width(character)
        if used > width:
            return text[:position]
    return text


def _take_suffix(text: str, width: int) -> str:
    return _take_prefix(text[::-1], width)[::-1]


def wrap_text(text: str, width: int) -> list[str]:
    """Break text into lines of at most `width` columns, at spaces where there are any."""
    lines = []
    while (line := _take_prefix(text, width)) != text:
        space = text.rfind(" ", 0, len(line) + 1)
        end = space if space > 0 else max(len(line), 1)
        lines.append(text[:end].rstrip())
        text = text[end:].lstrip()
    return [*lines, text] if text or not lines else lines


def shorten_names(names: Sequence[str], width: int) -> list[str]:
    """Cut names to `width` columns so that different names stay different.

    A name keeps its two ends. Names that then collide show the position where they differ instead,
    and are numbered if that is still not enough.
    """
    available_width = width - len(_ELLIPSIS)
    shortened = {
        name: _take_prefix(name, available_width - available_width // 2)
        + _ELLIPSIS
        + _take_suffix(name, available_width // 2)
        if measure_width(name) > width
        else name
        for name in names
    }
    if all(name == abbreviation for name, abbreviation in shortened.items()):
        return list(names)
    third = available_width // 3
    for group in _find_collisions(shortened):
        differing_indices = (k for k, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1)
        start = max(next(differing_indices) - third // 2, third)
        for name in group:
            shortened[name] = (
                _take_prefix(name, third)
                + _ELLIPSIS
                + _take_prefix(name[start:], available_width - third - len(_ELLIPSIS))
                + _ELLIPSIS
            )
    collisions = [name for group in _find_collisions(shortened) for name in group]
    for number, name in enumerate(collisions, 1):
        shortened[name] = _take_prefix(shortened[name], width - len(f"#{number}")) + f"#{number}"
    return [shortened[name] for name in names]


def _find_collisions(shortened: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, abbreviation in shortened.items():
        groups[abbreviation].append(name)
    return [group for group in groups.values() if len(group) > 1]
