"""The mean response against the mean held-out prediction."""

from typing import Any

import pandas as pd
from scipy.special import ndtri

from adrstats._plotting.canvas import count_axes, create_canvas
from adrstats._plotting.labels import add_legend, create_sparse_locator, set_labels
from adrstats._plotting.marks import GREY, choose_colors, get_marker

# The limits are this many standard errors from the mean, and cover 95%.
_QUANTILE = float(ndtri(0.975))
# Inches for a panel alone and in a grid. Both are about square, so that equality is the diagonal.
_SINGLE_SIZE, _GRID_SIZE = (4.3, 4.0), (3.0, 2.9)


def plot_calibration(table: pd.DataFrame, label: str, ax: Any = None) -> Any:
    """Draw ``observed`` with limits from its ``se`` against ``predicted``, for a mean that is called `label`.

    Each value of a column ``response`` has a panel, or they share `ax` if that is one Axes.
    """
    is_multiple = "response" in table
    parts = [(str(key), part) for key, part in table.groupby("response", sort=False)] if is_multiple else []
    parts = parts or [("", table)]
    count = 1 if count_axes(ax) == 1 else len(parts)
    canvas = create_canvas(ax, count, size=_SINGLE_SIZE if count == 1 else _GRID_SIZE)
    is_combined, handles = count < len(parts), {}
    colors = choose_colors(len(parts) if is_combined else 1)
    for position, (name, part) in enumerate(parts):
        each, series = (canvas.axes[0], position) if is_combined else (canvas.axes[position], 0)
        style: dict[str, Any] = {"fmt": get_marker(series), "color": colors[series], "markersize": 4.5}
        handles[name] = each.errorbar(
            part["predicted"], part["observed"], _QUANTILE * part["se"], elinewidth=1.3, label=name, **style
        )
        set_labels(each, title="" if is_combined else name)
    for each in canvas.axes:
        ends = [*each.get_xlim(), *each.get_ylim()]
        each.axline((ends[0], ends[0]), slope=1, color=GREY, linestyle=":", linewidth=1.1, zorder=1)
        each.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
        for axis in (each.xaxis, each.yaxis):
            axis.set_major_locator(create_sparse_locator())
        subject = "" if is_multiple and not is_combined else f" {label}"
        set_labels(each, f"Predicted{subject}, held out", f"Observed{subject}")
    if is_combined:
        add_legend(canvas.axes[0], handles)
    return canvas.result
