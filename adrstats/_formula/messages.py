"""Parts of error messages and warnings."""

import difflib
import re
from collections.abc import Iterable, Sequence

from adrstats._errors import FormulaError

_CONTEXT_WIDTH = 40  # characters shown on each side of an error, so that the message fits on a line


def format_names(names: Sequence[str], limit: int = 8) -> str:
    """Join the first `limit` names with commas, and count the others.

    Examples
    --------
    >>> format_names(["a", "b", "c"], limit=2)
    'a, b and 1 more'
    """
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def format_values(values: Iterable[object], limit: int = 3) -> str:
    """Like `format_names`, with each value in quotes."""
    return format_names([repr(str(value)) for value in values], limit)


def suggest_names(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that offers the known names nearest to a misspelt one."""
    names = list(known_names)
    folded = {other.strip().casefold(): other for other in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=3, cutoff=0.5)
    if matches:
        return f"Did you mean {' or '.join(repr(folded[match]) for match in matches)}?"
    return f"The choices are {format_values(names, 8)}." if names else ""


def make_underlined_error(message: str, text: str, start: int, end: int) -> FormulaError:
    """Return an error that underlines `text[start:end]`."""
    left, right = max(start - _CONTEXT_WIDTH, 0), end + _CONTEXT_WIDTH
    prefix = "... " * (left > 0) + text[left:start]
    line = re.sub(r"\s", " ", prefix + text[start:right] + " ..." * (right < len(text)))
    return FormulaError(f"{message}\n    {line}\n    {' ' * len(prefix)}{'^' * max(end - start, 1)}")
