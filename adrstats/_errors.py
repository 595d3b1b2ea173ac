"""The package's errors and its warning."""

import sys
import warnings
from types import FrameType


class ADRError(ValueError):
    """Base of every error that adrstats raises on purpose."""


class FormulaError(ADRError):
    """The formula cannot be parsed, or names something that does not exist."""


class DataError(ADRError):
    """The data cannot be used as they are. The message names the column and the cause."""


class StorageError(ADRError):
    """A fit cannot be saved or loaded."""


class Unavailable(ADRError):
    """This fit cannot give what was asked for. The summary leaves it out and says why."""


class ADRWarning(UserWarning):
    """Base of every warning that adrstats emits."""


def emit_warning(message: str) -> None:
    """Emit an `ADRWarning` that is attributed to the innermost stack frame outside the package."""
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] == "adrstats":
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message, ADRWarning, stacklevel=stack_level)
