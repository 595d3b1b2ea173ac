"""The colours, points and bands that the plots share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from adrstats._plotting.tables import MAX_POINT_COUNT
from adrstats._typing import Array

#: Okabe and Ito's colours, which readers with any common colour blindness can distinguish.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
BLUE, RED, GREEN, GREY = *PALETTE[:3], "#777777"
#: Its lightness rises steadily, so it also reads in greyscale.
SEQUENTIAL_COLORMAP = "viridis"
# Series differ in shape as well as in colour, so that they survive printing in greyscale.
_MARKERS = "osD^vP*"
# Several series at one level spread over this share of the distance between levels.
_DODGE_WIDTH = 0.7


def choose_colors(count: int, is_ordered: bool = False) -> list[Any]:
    """Return a colour for each of `count` series."""
    if count <= len(PALETTE) and not (is_ordered and count > 2):
        return list(PALETTE[:count])
    # The light end of either map is too faint for a line on white.
    return list(colormaps[SEQUENTIAL_COLORMAP if is_ordered else "turbo"](np.linspace(0.03, 0.92, count)))


def get_marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]


def compute_dodge(position: int, count: int) -> float:
    """Return the shift that separates one of `count` series from the others at the same level."""
    return _DODGE_WIDTH * ((position + 0.5) / count - 0.5)


def draw_points(ax: Axes, x: Array, y: Array, **style: Any) -> Any:
    """Draw a scatter whose points are smaller and fainter the more there are."""
    size, alpha = (
        np.interp(np.log(max(len(x), 1)), np.log([50, MAX_POINT_COUNT]), ends)
        for ends in ((18, 5), (0.7, 0.3))
    )
    defaults: dict[str, Any] = {"s": size, "alpha": alpha, "linewidths": 0}
    if "c" not in style:
        defaults["color"] = GREY
    return ax.scatter(x, y, **defaults | style)


def draw_curve(
    ax: Axes, x: Array, y: Array, limits: Array | None, color: Any, label: str, is_step: bool = False
) -> Any:
    """Draw a line, and its band if it has `limits` of shape (2, points). Return the line."""
    if limits is not None:
        step: Any = "post" if is_step else None
        ax.fill_between(x, limits[0], limits[1], step=step, color=color, alpha=0.2, linewidth=0, zorder=2)
    style = "steps-post" if is_step else "default"
    return ax.plot(x, y, color=color, linewidth=1.8, zorder=3, label=label, drawstyle=style)[0]


def draw_intervals(
    ax: Axes,
    positions: Array,
    values: Array,
    limits: Array | None,
    position: int,
    colors: list[Any],
    label: str,
    is_horizontal: bool = False,
) -> Any:
    """Draw estimates with their `limits` as the series at `position` among those of `colors`."""
    errors = None if limits is None else np.abs(limits - values)
    shifted = positions + compute_dodge(position, len(colors))
    style: dict[str, Any] = {"fmt": get_marker(position), "color": colors[position], "label": label}
    style |= {"markersize": 4.5, "elinewidth": 1.3}
    if is_horizontal:
        return ax.errorbar(values, shifted, xerr=errors, **style)
    return ax.errorbar(shifted, values, yerr=errors, **style)


def draw_rug(ax: Axes, x: Array) -> None:
    ax.plot(x, np.zeros(len(x)), "|", color=GREY, alpha=0.4, markersize=9, transform=ax.get_xaxis_transform())
