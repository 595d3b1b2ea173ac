"""The curves of `plot_survival`, from the table of `get_survival`."""

from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import ADRError, DataError
from adrstats._formula import read_columns
from adrstats._plotting.tables import MAX_LINE_COUNT, Axis, Line
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.selection import format_level
from adrstats._results.survival import compute_survival

# A legend's entry has room for the values of this many variables.
_MAX_NAMED_COUNT = 2


def _label_rows(frame: pd.DataFrame) -> list[str]:
    """Return distinct labels: the rows' own unless they are integers, or the values in which they differ."""
    varying = frame.loc[:, frame.nunique(dropna=False) > 1]
    if frame.index.dtype.kind not in "iu":
        labels = list(map(str, frame.index))
    elif 0 < varying.shape[1] <= _MAX_NAMED_COUNT:
        labels = [
            ", ".join(f"{name} = {format_level(value)}" for name, value in zip(varying, row, strict=True))
            for row in varying.itertuples(index=False)
        ]
    else:
        labels = [f"row {label}" for label in frame.index]
    return (
        labels if len(set(labels)) == len(labels) else [f"{k + 1}: {text}" for k, text in enumerate(labels)]
    )


def tabulate_survival(fitted: Fitted, new: Any, times: Any, alpha: float) -> tuple[Axis, list[Line], str]:
    """Return the times, a line for each complete row of `new`, and a note on the incomplete ones."""
    frame = fitted.require_rows().frame if new is None else read_columns(new, fitted.design.kinds)
    if fitted.estimate.family.is_censored and not 0 < len(frame) <= MAX_LINE_COUNT:
        raise ADRError(
            f"new must have from 1 to {MAX_LINE_COUNT} rows, one for each curve, and has {len(frame):,}. "
            "get_survival() takes any number."
        )
    table = compute_survival(fitted, new, times, alpha)
    values = table[["survival", "ci_lower", "ci_upper"]].to_numpy().T.reshape(3, len(frame), -1)
    grid, order = np.unique(table.index.get_level_values(-1)[: values.shape[2]], return_index=True)
    values, is_complete = values[:, :, order], ~np.isnan(values[0]).all(axis=1)
    if not len(grid) or not is_complete.any():
        raise DataError("There is no curve to draw: times is empty, or every row of new has a missing value.")
    if times is None and grid[0] > 0:
        grid, values = np.append(0.0, grid), np.pad(values, ((0, 0), (0, 0), (1, 0)), constant_values=1.0)
    lines = [
        Line(values[0, k], values[1:, k], label)
        for k, label in enumerate(_label_rows(frame))
        if is_complete[k]
    ]
    return (
        Axis("Time", grid),
        lines,
        f"incomplete rows left out: {np.sum(~is_complete)}" * (not is_complete.all()),
    )
