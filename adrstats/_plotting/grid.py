"""A figure of curves and surfaces: the link, the effects or the transformations."""

from collections.abc import Sequence
from typing import Any

from adrstats._plotting.canvas import Canvas, create_canvas
from adrstats._plotting.curves import draw_curves
from adrstats._plotting.labels import add_legend, add_note, add_shared_legend, draw_message, set_labels
from adrstats._plotting.surfaces import draw_surface
from adrstats._plotting.tables import CurvePanel, MessagePanel, Panel, PanelGrid, SurfacePanel, join_notes

# Inches for a surface alone, and for each panel of a grid that has one. A colour bar needs the extra width.
_SINGLE_SURFACE_SIZE, _GRID_SURFACE_SIZE = (5.6, 4.3), (4.1, 3.2)


def _label_y_axes(canvas: Canvas, panels: Sequence[Panel], shares_y: bool) -> None:
    """Label each y axis unless the panel to its left has that label, and share the limits of equal labels."""
    labels = [panel.y_label if isinstance(panel, CurvePanel) else None for panel in panels]
    for position, (ax, label) in enumerate(zip(canvas.axes, labels, strict=True)):
        if label is None:
            continue
        if shares_y and canvas.figure is not None and (first := labels.index(label)) < position:
            ax.sharey(canvas.axes[first])
        if position % canvas.column_count == 0 or labels[position - 1] != label:
            set_labels(ax, y=label)
        elif shares_y:
            ax.tick_params(labelleft=False)


def plot_grid(grid: PanelGrid, ax: Any = None) -> Any:
    """Draw the panels. Return `ax`, or else the only Axes or the Figure of several."""
    count, size = len(grid.panels), None
    if has_surface := any(isinstance(panel, SurfacePanel) for panel in grid.panels):
        size = _SINGLE_SURFACE_SIZE if count == 1 else _GRID_SURFACE_SIZE
    canvas = create_canvas(ax, count, size=size, column_count=grid.column_count)
    _label_y_axes(canvas, grid.panels, grid.shares_y)
    legends: dict[tuple[str, ...], tuple[Any, dict[str, Any], str]] = {}
    for each, panel in zip(canvas.axes, grid.panels, strict=True):
        if isinstance(panel, MessagePanel):
            draw_message(each, panel.text)
            continue
        if isinstance(panel, CurvePanel):
            handles = draw_curves(each, panel, grid.is_ordered)
        else:
            handles = draw_surface(each, panel)
        set_labels(each, title=panel.title)
        add_note(each, join_notes(panel.note, grid.note if each is canvas.axes[0] else ""))
        if handles:
            legends.setdefault((panel.legend_title, *handles), (each, handles, panel.legend_title))
    for each, handles, title in legends.values():
        if len(legends) == 1:
            add_shared_legend(canvas, handles, title, each, is_dense=has_surface)
        else:
            add_legend(each, handles, title)
    return canvas.result
