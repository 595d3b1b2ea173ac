"""Survival curves."""

from collections.abc import Sequence
from typing import Any

from adrstats._plotting import marks
from adrstats._plotting.canvas import create_canvas
from adrstats._plotting.labels import add_note, add_shared_legend, format_axis, set_labels
from adrstats._plotting.tables import Axis, Line


def plot_survival(time: Axis, lines: Sequence[Line], note: str, ax: Any = None) -> Any:
    """Draw a step curve with its band for each line, on one Axes."""
    canvas, handles = create_canvas(ax, 1), {}
    (panel,) = canvas.axes
    for line, color in zip(lines, marks.choose_colors(len(lines)), strict=True):
        handles[line.label] = marks.draw_curve(
            panel, time.values, line.values, line.limits, color, line.label, is_step=True
        )
    panel.margins(x=0)
    panel.set_ylim(0, 1.02)
    format_axis(panel, "x", time)
    set_labels(panel, y="Survival probability")
    add_note(panel, note)
    add_shared_legend(canvas, handles)
    return canvas.result
