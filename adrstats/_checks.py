"""Validation of the values that users pass as options."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from adrstats._errors import ADRError


def check_integer(name: str, value: Any, minimum: int = 0) -> int:
    """Return `value` as an int, which must be at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ADRError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """Return `value` as a float, which must lie strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        bounds = f"above {low:g}" if math.isinf(high) else f"between {low:g} and {high:g}"
        raise ADRError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ADRError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
