"""The headings and the length of the summary's tables."""

import numpy as np
import pandas as pd

from adrstats._results.facts import format_count
from adrstats._typing import Array

#: Longer tables keep their most important rows. The methods that they come from return them whole.
MAX_ROW_COUNT = 30
HEADINGS = frozendict(
    cv_risk="CV risk",
    cv_se="s.e.",
    pvalue="p-value",
    se="s.e.",
    statistic="z",
    lower="2.5%",
    upper="97.5%",
    ci_lower="2.5%",
    ci_upper="97.5%",
)


def rename_columns(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis([HEADINGS.get(name, name) for name in frame.columns], axis=1)


def shorten_table(
    frame: pd.DataFrame, source: str, priorities: Array | None = None, max_count: int = MAX_ROW_COUNT
) -> tuple[pd.DataFrame, str]:
    """Return the rows of highest priority, in their own order, and a sentence on the others."""
    if len(frame) <= max_count:
        return frame, ""
    rows = (
        np.arange(max_count)
        if priorities is None
        else np.sort(np.argsort(-priorities, kind="stable")[:max_count])
    )
    return frame.iloc[rows], f" {source} has {format_count(len(frame) - max_count, 'more row')}."
