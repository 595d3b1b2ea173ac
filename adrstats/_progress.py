"""A progress bar that appears only for long work in a terminal or a notebook."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

lazy from tqdm import tqdm
lazy from tqdm.notebook import tqdm_notebook

# Seconds of work before a bar appears, so that quick fits print nothing.
_DELAY_SECONDS = 2.0


def _is_notebook() -> bool:
    """Return whether a Jupyter kernel runs this code. Some libraries import ipykernel in scripts too."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def _is_interactive() -> bool:
    return _is_notebook() or bool(getattr(sys.stderr, "isatty", bool)())


def _create_bar(**settings: Any) -> Any:
    """Create a widget where one can be shown, and otherwise text. tqdm's own choice warns in notebooks."""
    if _is_notebook() and find_spec("ipywidgets"):
        return tqdm_notebook(**settings)
    return tqdm(file=sys.stdout if _is_notebook() else sys.stderr, **settings)


class ProgressTracker:
    """Counts finished tasks if it has a total, and otherwise solver iterations, from `start_time` on."""

    def __init__(self, label: str, total: int | None, start_time: float) -> None:
        self.label, self.total, self.start_time, self.count = label, total, start_time, 0
        self.bar: Any = None

    def add_count(self, count: int) -> None:
        self.count += count
        if self.bar is not None:
            self.bar.update(count)
        elif time.monotonic() >= self.start_time:
            unit = " tasks" if self.total else " steps"
            self.bar = _create_bar(
                desc=self.label, total=self.total, initial=self.count, unit=unit, leave=False, miniters=0
            )

    def set_count(self, count: int, total: int) -> None:
        if total != self.total and self.bar is not None:
            self.bar.total = total
            self.bar.refresh()
        self.total = total
        self.add_count(count - self.count)

    def close_bar(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


_TRACKER: ContextVar[ProgressTracker | None] = ContextVar("tracker", default=None)


@contextmanager
def track_progress(label: str, progress: bool | None, total: int | None = None) -> Iterator[ProgressTracker]:
    """Report the work inside. `progress` is True for always, False for never and None for long work.

    One bar shows at a time: the outermost that has a total, or else the innermost. The delay counts from the
    start of the outermost, so that many short steps also show a bar.
    """
    outer = _TRACKER.get()
    if outer is not None and outer.total is not None:
        yield ProgressTracker(label, total, math.inf)
        return
    start_time = math.inf
    if _is_interactive() if progress is None else progress:
        start_time = time.monotonic() + (0.0 if progress else _DELAY_SECONDS)
        start_time = min(start_time, outer.start_time if outer else math.inf)
    if outer is not None:
        outer.close_bar()
    token = _TRACKER.set(tracker := ProgressTracker(label, total, start_time))
    try:
        tracker.add_count(0)
        yield tracker
    finally:
        _TRACKER.reset(token)
        tracker.close_bar()


def report_iteration() -> None:
    """Count one iteration of a solver."""
    if (tracker := _TRACKER.get()) is not None:
        tracker.add_count(0 if tracker.total else 1)
