"""Refuse a design that cannot fit in memory, and return the memory that a pass over partitions frees."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from adrstats._errors import DataError

_MEMORY_FRACTION = 1 / 3  # a fit holds working copies beside the design
_COLUMN_OVERHEAD_BYTES = 500  # a column's name and recipe, which dominate when rows are few
_DEFAULT_MEMORY_BYTES = 16 * 2**30  # where the system does not report its memory


@cache
def get_total_memory() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is lower."""
    total = _DEFAULT_MEMORY_BYTES
    with contextlib.suppress(AttributeError, ValueError, OSError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(ValueError, OSError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def release_free_memory() -> None:
    """Return freed memory to the system. Arrow and glibc keep several partitions' worth for each thread."""
    if (pyarrow := sys.modules.get("pyarrow")) is not None:
        pyarrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)


def check_design_size(row_count: int, column_counts: Mapping[str, int]) -> None:
    """`column_counts` gives the number of columns of each term."""
    column_count = sum(column_counts.values())
    size = column_count * (8 * row_count + _COLUMN_OVERHEAD_BYTES)
    limit = _MEMORY_FRACTION * get_total_memory()
    if size > limit:
        term = max(column_counts, key=column_counts.__getitem__)
        raise DataError(
            f"The design would have {row_count:,} rows and {column_count:,} columns and take "
            f"{size / 1e9:,.1f} GB, but the limit is {limit / 1e9:,.1f} GB. The largest term is {term!r}, "
            f"with {column_counts[term]:,} columns. Drop it, merge its levels, or use fewer rows."
        )
