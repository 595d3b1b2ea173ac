"""A panel of contours, or of the most probable class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.patches import Patch, Polygon
from matplotlib.ticker import MaxNLocator
from scipy.spatial import ConvexHull

from adrstats._plotting import marks
from adrstats._plotting.labels import LITERAL, format_axis, set_named_ticks, wrap_text
from adrstats._plotting.tables import HULL_MARGIN, SurfacePanel
from adrstats._typing import Array

# Enough filled contours to look graded, and few enough that neighbours differ in colour.
_CONTOUR_COUNT = 16
# The margin around each corner of the hull is a polygon of this many sides, which looks round.
_CORNER_SIDE_COUNT = 24
# A class of probability 1 has this opacity, which leaves its points visible on it.
_MAX_OPACITY = 0.55
# Longer names on a colour bar would take the width of the panel.
_CLASS_NAME_LENGTH = 14
_POINT_STYLE: frozendict[str, Any] = frozendict(alpha=1, edgecolors="white", linewidths=0.35, zorder=3)


def _compute_outline(points: Array) -> Array:
    """Return the corners, (corners, 2), of the convex hull of points (2, rows), widened by `HULL_MARGIN`."""
    span = np.where(np.ptp(points, axis=1) > 0, np.ptp(points, axis=1), 1.0)
    angles = np.linspace(0, 2 * np.pi, _CORNER_SIDE_COUNT, endpoint=False)
    circle = HULL_MARGIN * np.column_stack([np.cos(angles), np.sin(angles)])
    around = ((points.T / span)[:, None] + circle).reshape(-1, 2)
    return span * around[ConvexHull(around).vertices]


def _draw_contours(ax: Axes, panel: SurfacePanel) -> Any:
    levels = np.asarray(MaxNLocator(_CONTOUR_COUNT, steps=[1, 2, 2.5, 5, 10]).tick_values(*panel.color_range))
    is_below, is_above = panel.heights.min() < levels[0], panel.heights.max() > levels[-1]
    extend = ("neither", "min", "max", "both")[int(is_below) + 2 * int(is_above)]
    colors: dict[str, Any] = {"cmap": marks.SEQUENTIAL_COLORMAP, "norm": Normalize(levels[0], levels[-1])}
    contours = ax.contourf(panel.x.values, panel.y.values, panel.heights, levels, extend=extend, **colors)
    x, y = panel.points
    if panel.point_values is None:
        marks.draw_points(ax, x, y, color="black", s=5, alpha=0.45, zorder=3)
    else:
        marks.draw_points(ax, x, y, c=panel.point_values, **_POINT_STYLE, **colors)
    bar = ax.figure.colorbar(contours, ax=ax)
    bar.set_label(wrap_text(panel.label), **LITERAL)
    if panel.classes:
        set_named_ticks(bar.ax.yaxis, panel.classes, _CLASS_NAME_LENGTH)
    return contours


def _draw_classes(ax: Axes, panel: SurfacePanel, colors: Array) -> Any:
    """Tint each point by its most probable class, the more strongly the further it leads the next."""
    second, first = np.moveaxis(np.sort(panel.heights, axis=2)[:, :, -2:], 2, 0)
    image = colors[panel.heights.argmax(axis=2)]
    image[:, :, 3] = _MAX_OPACITY * np.sqrt(first - second)
    x, y = panel.x.values, panel.y.values
    tint = ax.imshow(
        image, origin="lower", extent=(x[0], x[-1], y[0], y[-1]), aspect="auto", interpolation="bilinear"
    )
    assert panel.point_values is not None
    marks.draw_points(ax, *panel.points, c=colors[panel.point_values.astype(int)], **_POINT_STYLE)
    return tint


def draw_surface(ax: Axes, panel: SurfacePanel) -> dict[str, Any]:
    """Draw the panel, and return the artists that need a legend, by label."""
    classes = panel.classes if panel.heights.ndim == 3 else ()
    colors = to_rgba_array(marks.choose_colors(len(classes)))
    surface = _draw_classes(ax, panel, colors) if classes else _draw_contours(ax, panel)
    if panel.hull_points is not None:
        surface.set_clip_path(Polygon(_compute_outline(panel.hull_points), transform=ax.transData))
    ax.set(xlim=panel.x.values[[0, -1]], ylim=panel.y.values[[0, -1]])
    format_axis(ax, "x", panel.x)
    format_axis(ax, "y", panel.y)
    return {name: Patch(color=color) for name, color in zip(classes, colors, strict=True)}
