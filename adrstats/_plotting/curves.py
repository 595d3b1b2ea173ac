"""A panel of curves, or of estimates at a factor's levels."""

from typing import Any

from matplotlib.axes import Axes

from adrstats._plotting import marks
from adrstats._plotting.labels import format_axis
from adrstats._plotting.tables import CurvePanel


def draw_curves(ax: Axes, panel: CurvePanel, is_ordered: bool) -> dict[str, Any]:
    """Draw the panel, and return the artists that need a legend, by label."""
    x, colors, handles = panel.x.values, marks.choose_colors(len(panel.lines), is_ordered), {}
    is_single = len(panel.lines) == 1
    if panel.points is not None:
        marks.draw_points(ax, *panel.points)
    for position, (line, color) in enumerate(zip(panel.lines, colors, strict=True)):
        label = line.label or "fit"
        if panel.x.levels is None:
            handles[label] = marks.draw_curve(ax, x, line.values, line.limits, color, label)
        else:
            handles[label] = marks.draw_intervals(ax, x, line.values, line.limits, position, colors, label)
        if line.traces is not None:
            ax.plot(x, line.traces, color=color, alpha=0.3, linewidth=0.6, zorder=1, label="_trace")
        if line.bin_means is not None:
            style: dict[str, Any] = {"color": marks.RED if is_single else color, "label": "means of bins"}
            (markers,) = ax.plot(*line.bin_means, "D", markersize=3.5, zorder=4, **style)
            if is_single:
                handles[style["label"]] = markers
    if (reference := panel.reference) is not None:
        (handles[reference.label],) = ax.plot(
            x, reference.values, ":", color=marks.GREY, linewidth=1.1, label=reference.label
        )
    if panel.rug is not None:
        marks.draw_rug(ax, panel.rug)
    format_axis(ax, "x", panel.x)
    return handles if len(handles) > 1 or panel.lines[0].label else {}
