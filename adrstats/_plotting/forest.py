"""Estimates with their intervals, a row each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from adrstats._plotting import marks
from adrstats._plotting.canvas import Canvas, create_canvas
from adrstats._plotting.labels import (
    LITERAL,
    add_note,
    add_shared_legend,
    create_sparse_locator,
    set_log_ticks,
    set_named_ticks,
    wrap_text,
)
from adrstats._plotting.tables import ForestTable
from adrstats._typing import Array

#: Inches for a row of text, and for the axis and the titles of a panel.
ROW_HEIGHT, FRAME_HEIGHT = 0.24, 1.3
# Inches for the row labels, and for a panel with its column of numbers.
_LABEL_WIDTH, _PANEL_WIDTH = 2.2, 4.3
# More panels than this, each with its numbers, do not fit across a page.
_COLUMN_COUNT = 2
# A row label holds a variable, a level and the reference level.
_LABEL_LENGTH = 40
# Beyond these, fixed notation is too long for the column of numbers.
_MAX_DECIMAL_COUNT, _MAX_FIXED_VALUE = 5, 1e7


def format_rows(canvas: Canvas, names: Sequence[object], null_value: float, max_length: int = 28) -> None:
    """Name the rows from the top down, and mark the value that means no effect."""
    for ax in canvas.axes:
        ax.axvline(null_value, color=marks.GREY, linewidth=0.8, zorder=0)
        ax.xaxis.set_major_locator(create_sparse_locator())
        set_named_ticks(ax.yaxis, names, max_length)
        ax.tick_params(labelleft=ax in canvas.leading_axes)
        ax.grid(axis="y", color=marks.GREY, alpha=0.15)
        ax.set(ylim=(len(names) - 0.5, -0.5), axisbelow=True)


def format_intervals(values: Array, is_ratio: bool) -> list[str]:
    """Return each column of `values` as text: an estimate, and any limits after it.

    The decimals give two digits of each interval's width. Rows that need about as many get the same number.
    """
    widths = np.ptp(values, axis=0) if len(values) > 1 else np.abs(values[0]) / 10
    if is_ratio:  # the lower limit must stay distinct from 1 and from 0, however large the upper one
        widths = np.minimum(widths, np.minimum(values.min(axis=0), 0.5))
    needed = np.maximum(1 - np.floor(np.log10(np.where(widths > 0, widths, 1.0))), 0).astype(int)
    common, texts = needed[needed <= np.median(needed) + 1].max(), []
    for column, count in zip(values.T, needed, strict=True):
        decimals = common if common - 2 <= count <= common else count
        is_fixed = decimals <= _MAX_DECIMAL_COUNT and np.abs(column).max() < _MAX_FIXED_VALUE
        first, *limits = (f"{value:z.{decimals}f}" if is_fixed else f"{value:.3g}" for value in column)
        texts.append((f"{first} ({', '.join(limits)})" if limits else first).replace("-", "−"))
    return texts


def _write_numbers(ax: Axes, table: ForestTable, positions: Array, values: Array) -> None:
    """Write a column to the right of the panel, from values of shape (1 or 3, positions)."""
    style: dict[str, Any] = {"xytext": (6, 0), "textcoords": "offset points", "fontsize": "small", **LITERAL}
    ax.annotate(table.heading, (1, 1), xycoords="axes fraction", va="bottom", **style)
    for position, text in zip(positions, format_intervals(values, table.is_ratio), strict=True):
        ax.annotate(text, (1, position), xycoords=ax.get_yaxis_transform(), va="center", **style)


def plot_forest(table: ForestTable, ax: Any = None) -> Any:
    """Draw a forest plot, with the numbers beside it. Return `ax`, or else the only Axes or the Figure."""
    panel_count, series_count, row_count = table.estimates.shape
    width = _PANEL_WIDTH + _LABEL_WIDTH / min(panel_count, _COLUMN_COUNT)
    height = (
        FRAME_HEIGHT + ROW_HEIGHT * row_count * (series_count + 0.2) + 2 * ROW_HEIGHT * (series_count > 1)
    )
    canvas = create_canvas(ax, panel_count, size=(width, height), column_count=_COLUMN_COUNT)
    rows, colors, handles = np.arange(row_count), marks.choose_colors(series_count), {}
    values = table.estimates[None] if table.limits is None else np.array([table.estimates, *table.limits])
    for panel, each in enumerate(canvas.axes):
        if table.is_ratio:
            each.set_xscale("log")
        if panel and table.shares_x and canvas.figure is not None:
            each.sharex(canvas.axes[0])
        for series, label in enumerate(table.series_labels):
            own = values[:, panel, series]
            limits = None if table.limits is None else own[1:]
            handles[label] = marks.draw_intervals(each, rows, own[0], limits, series, colors, label, True)
        shifts = [marks.compute_dodge(series, series_count) for series in range(series_count)]
        _write_numbers(
            each, table, np.add.outer(shifts, rows).ravel(), values[:, panel].reshape(len(values), -1)
        )
        each.set_xlabel(wrap_text(table.axis_labels[panel], _LABEL_LENGTH), **LITERAL)
    format_rows(canvas, table.row_labels, float(table.is_ratio), _LABEL_LENGTH)
    for each in canvas.axes if table.is_ratio else ():
        low, high = each.get_xlim()
        set_log_ticks(each.xaxis, high / low)
    add_note(canvas.axes[0], table.note)
    if any(handles):
        add_shared_legend(canvas, handles, table.legend_title, is_dense=True)
    return canvas.result
