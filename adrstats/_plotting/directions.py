"""The standardised loadings of a linear index, with intervals."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from adrstats._plotting import marks
from adrstats._plotting.canvas import Canvas, count_axes, create_canvas
from adrstats._plotting.forest import FRAME_HEIGHT, ROW_HEIGHT, format_rows
from adrstats._plotting.labels import add_legend, add_note, format_axis, set_labels, shorten_text
from adrstats._plotting.tables import Axis, DirectionTable

_LABEL = "Standardised loading"
# The entries of a legend that fit across the overview's panel, and the share of its height that a row takes.
_LEGEND_COLUMN_COUNT, _LEGEND_ROW_SHARE = 3, 0.09
# Inches for a curve, which is wide so that neighbouring columns stay apart.
_CURVE_SIZE = (6.4, 2.6)
# Four panels of rows fit across a page, with their names.
_COLUMN_COUNT = 4
# The characters of a column's name under a curve, at which five ticks do not overlap.
_TICK_LENGTH = 12


def _format_curves(canvas: Canvas, axis: Axis) -> None:
    # Names are written by a formatter, whose ticks would read a dollar sign as mathtext.
    names = [shorten_text(name, _TICK_LENGTH).replace("$", r"\$") for name in axis.levels or ()]
    for ax in canvas.axes:
        ax.axhline(0, color=marks.GREY, linewidth=0.8, zorder=0)
        ax.margins(x=0.01)
        format_axis(ax, "x", axis._replace(levels=None))
        set_labels(ax, y=_LABEL)
        if names:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            ax.xaxis.set_major_formatter(
                FuncFormatter(lambda x, _: names[int(x)] if 0 <= x < len(names) else "")
            )


def _create_direction_canvas(table: DirectionTable, ax: Any) -> Canvas:
    row_count, dim = table.loadings.shape
    count = 1 if count_axes(ax) == 1 else dim
    if table.axis is not None:
        return create_canvas(ax, count, size=_CURVE_SIZE, column_count=-(-count // _COLUMN_COUNT))
    width = 4.8 if count == 1 else 2.0 + 1.8 / min(count, _COLUMN_COUNT)
    return create_canvas(
        ax, count, size=(width, FRAME_HEIGHT + ROW_HEIGHT * row_count), column_count=_COLUMN_COUNT
    )


def plot_directions(table: DirectionTable, ax: Any = None) -> Any:
    """Draw each direction in a panel, or all of them together if `ax` is one Axes."""
    canvas, values, handles = _create_direction_canvas(table, ax), table.loadings.to_numpy(), {}
    is_combined = len(canvas.axes) < values.shape[1]
    colors = marks.choose_colors(values.shape[1] if is_combined else 1)
    for k, (name, own) in enumerate(zip(table.loadings.columns, values.T, strict=True)):
        each, series = (canvas.axes[0], k) if is_combined else (canvas.axes[k], 0)
        limits = None if table.margins is None else own + np.outer([-1, 1], table.margins[:, k])
        if table.axis is None:
            handles[name] = marks.draw_intervals(
                each, np.arange(len(own)), own, limits, series, colors, name, True
            )
        else:
            handles[name] = marks.draw_curve(each, table.axis.values, own, limits, colors[series], name)
        set_labels(each, title=name if len(canvas.axes) > 1 else "")
    if table.axis is None:
        format_rows(canvas, table.loadings.index.tolist(), 0.0)
        reach = 1.1 * np.max(np.abs(values) + (0 if table.margins is None else table.margins))
        for each in canvas.axes:
            each.set_xlim(-reach, reach)
            set_labels(each, x=_LABEL)
    else:
        _format_curves(canvas, table.axis)
    if is_combined:
        # The legend has a strip of its own at the bottom, where it hides no interval.
        bottom, top = canvas.axes[0].get_ylim()
        share = _LEGEND_ROW_SHARE * -(-len(handles) // _LEGEND_COLUMN_COUNT)
        canvas.axes[0].set_ylim(bottom + share * (bottom - top), top)
        add_legend(canvas.axes[0], handles, loc="lower center", ncols=_LEGEND_COLUMN_COUNT, borderaxespad=0.1)
    add_note(canvas.axes[-1], table.note)
    return canvas.result
