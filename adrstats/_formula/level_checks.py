"""Detect text and codes that would be fitted as a factor by mistake."""

import html
import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from adrstats._errors import DataError, emit_warning
from adrstats._formula.columns import ISO_DATE, DataColumn
from adrstats._formula.levels import parse_numeral
from adrstats._formula.messages import format_values
from adrstats._formula.tokens import quote_name

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_LIKE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}\b|\d\d?[- ]{_MONTH}[- ,]+\d\d|{_MONTH} \d\d?,? \d{{4}}"
    r"|(?:-?\d+ days? \+?)?\d+:\d\d:\d\d",
    re.IGNORECASE,
)
_NUMBER_LIKE = re.compile(  # with any sign, currency, separators or percent sign
    r"[-+−–(<>'=\"$€£¥\s]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-)%\"$€£¥\s]*"
)
_MISSING_MARKER = re.compile(
    r"[-–—?.]*|n[/.]?a\.?|#n/a|#[a-z/0]+[!?]|<na>|nan|nat|null|\\n|\(blank\)", re.IGNORECASE
)
_DECORATION = re.compile(
    r"[\s\0]|\x1b\[[\d;]*m|</?[a-z]+ ?/?>|^\*\*|\*\*$"
)  # spaces, colour codes, HTML, bold

# The number of levels per row above which a column is an identifier. Paired rows, at one half, pass.
_IDENTIFIER_RATIO = 0.6
_DECLARED_IDENTIFIER_RATIO = 0.9  # C() states that the user means a factor
_MAX_UNCHECKED_LEVEL_COUNT = 8  # this many levels are plausible categories in however few rows


def is_identifier(level_count: int, row_count: int, *, is_declared: bool = False) -> bool:
    ratio = _DECLARED_IDENTIFIER_RATIO if is_declared else _IDENTIFIER_RATIO
    return level_count > max(ratio * row_count, _MAX_UNCHECKED_LEVEL_COUNT)


def check_unparsed_text(column: DataColumn) -> None:
    """Refuse text that is mostly numbers or dates, which would give a meaningless factor."""
    if column.kind != "text":
        return
    name = column.name
    labels = column.values.categories.tolist()  # with those of dropped rows, which may have made it text
    codes = column.values.codes
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))

    def is_majority(matches: list[bool]) -> bool:
        return bool(2 * counts[matches].sum() > counts.sum() or 2 * sum(matches) > len(matches))

    factor_hint = f"If its values are categories, write C({quote_name(name)})."
    if is_majority([bool(_DATE_LIKE.match(label)) for label in labels]):
        examples = [label for label in labels if not ISO_DATE.fullmatch(label)] or labels
        raise DataError(
            f"{name!r} is text that looks like dates or times, such as {format_values(examples)}. "
            f"Convert it with pandas.to_datetime(..., format=...) or pandas.to_timedelta. {factor_hint}"
        )
    if is_majority([bool(_NUMBER_LIKE.fullmatch(label)) for label in labels]) and (
        examples := [label for label in labels if math.isnan(parse_numeral(label))]
    ):
        raise DataError(
            f"{name!r} is text that is mostly numbers, but holds {format_values(examples)}. Read the file "
            f"with na_values=, decimal= or thousands=, or convert it with pandas.to_numeric. {factor_hint}"
        )


def describe_suspect_levels(labels: Sequence[str], name: str) -> list[str]:
    """Return a message for levels that mark missing values, and one for variant spellings of a level.

    Variants such as "Oslo", "OSLO" and "Oslo." are not merged, which would be wrong for "Aa" and "AA".
    """
    messages = []
    has_signs = any(label.startswith("+") for label in labels)  # then "-" is a test result
    markers = [
        label for label in labels if _MISSING_MARKER.fullmatch(label) and not (has_signs and "-" in label)
    ]
    if markers:
        messages.append(
            f"{name!r} has levels that look like markers of missing values: {format_values(markers)}. "
            "Read the file with na_values=, or replace them with None."
        )
    spellings: dict[str, str] = {}
    for label in labels:
        folded = (
            _DECORATION.sub("", unicodedata.normalize("NFKC", html.unescape(label)))
            .casefold()
            .strip(".,;'\"")
        )
        if spellings.setdefault(folded, label) != label:
            messages.append(
                f"{name!r} has the levels {spellings[folded]!r} and {label!r}, which differ only in case, "
                "spaces, punctuation or markup, and count as different. Correct the spelling."
            )
            break
    return messages


def warn_of_suspect_levels(labels: Sequence[str], name: str, code: str | None) -> None:
    """`code` is the expression that gave the levels, if there is one."""
    hint = f" If the levels are as intended, write factor({code})." if code else ""
    for message in describe_suspect_levels(labels, name):
        emit_warning(message + hint)
