"""The small values that every part of the schema holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adrstats._typing import Array, State


def check_type[T](value: Any, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise TypeError(f"expected {expected.__name__}, but found {type(value).__name__}")
    return value


def check_array(value: Any) -> Array:
    return check_type(value, np.ndarray)


def check_optional_array(value: Any) -> Array | None:
    return None if value is None else check_array(value)


def check_optional_integer(value: Any) -> int | None:
    return None if value is None else int(value)


def encode_by_dim(values: Mapping[int, Any]) -> State:
    """Return a mapping from dimensions with the text keys that JSON requires."""
    return {str(dim): value for dim, value in values.items()}


def decode_floats_by_dim(state: State) -> dict[int, float]:
    return {int(dim): float(value) for dim, value in state.items()}


def encode_registered(value: Any) -> State:
    """Return the registry key and the state of a family, an index map or a link."""
    return {"name": value.name, "state": value.to_state()}


def decode_registered(registry: Mapping[str, Any], state: State) -> Any:
    """Return the object of `encode_registered`. A missing key is an error, even if it has a default."""
    value = registry[state["name"]].from_state(state["state"])
    for key, item in value.to_state().items():
        if isinstance(item, np.ndarray) != isinstance(state["state"][key], np.ndarray):
            raise TypeError(f"{key!r} of {state['name']!r} has the wrong type")
    return value
