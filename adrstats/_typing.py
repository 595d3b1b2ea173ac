"""Type aliases that every layer shares."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type State = dict[str, Any]  # nested dicts, lists, None, bool, int, float, str and NumPy arrays
