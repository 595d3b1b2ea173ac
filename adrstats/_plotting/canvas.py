"""Figures and their panels. Every style is set on the artists, so rcParams are only read."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase, SubFigure
lazy import matplotlib.pyplot as plt

from adrstats._errors import ADRError
from adrstats._plotting.tables import MAX_PANEL_COUNT

# Inches for a plot of one panel, and for each panel of a grid. Three of those span a page.
_SINGLE_SIZE, _GRID_SIZE = (5.2, 3.8), (2.9, 2.6)
# Inches added to the height of a grid for its notes and its legend.
_GRID_MARGIN = 0.3


class NotebookFigure(Figure):
    """A figure that a notebook shows once, even if it is the value of a cell."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        # IPython is about to render it, and the inline backend would show it again if it stayed open.
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


class Canvas(NamedTuple):
    axes: list[Axes]
    #: What the plot returns: the caller's ``ax``, or else the only Axes, or the Figure of several.
    result: Any
    #: The figure that the plot divided, or None if the caller gave the Axes.
    figure: FigureBase | None
    #: The panels in each row. Axes that the caller gave count as a row each.
    column_count: int

    @property
    def leading_axes(self) -> list[Axes]:
        """The panels that begin a row, which carry the labels of a shared y axis."""
        return self.axes[:: self.column_count]


def create_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=NotebookFigure)


def count_axes(ax: Any) -> int | None:
    """Return how many Axes the caller gave as `ax`, or None if the plot is to create them."""
    return None if ax is None or isinstance(ax, FigureBase) else max(np.size(np.array(ax, object)), 1)


def get_panel_limit(ax: Any) -> int:
    """Return how many panels a plot may choose for itself."""
    return count_axes(ax) or MAX_PANEL_COUNT


def _choose_column_count(figure: Figure | SubFigure | None, panel_count: int) -> int:
    """Return the columns that leave few cells empty, or keep the panels' usual shape in a given figure."""
    if figure is None:
        return 2 if panel_count == 4 else 3 if panel_count <= 6 or panel_count == 9 else 4
    aspect = figure.bbox.width / figure.bbox.height * _GRID_SIZE[1] / _GRID_SIZE[0]
    return max(round(np.sqrt(panel_count * aspect)), 1)


def create_canvas(
    ax: Any, panel_count: int, *, size: tuple[float, float] | None = None, column_count: int | None = None
) -> Canvas:
    """Return the Axes given, or a grid in the figure given, or in a new one with panels of `size` inches."""
    if count_axes(ax) is not None:
        given = list(np.ravel(np.array(ax, object)))
        if len(given) != panel_count or not all(isinstance(each, Axes) for each in given):
            expected = "one matplotlib Axes" if panel_count == 1 else f"{panel_count} matplotlib Axes"
            raise ADRError(f"This plot needs {expected} as ax, one for each panel, or a Figure to divide.")
        return Canvas(given, ax, None, 1)
    column_count = min(panel_count, column_count or _choose_column_count(ax, panel_count))
    row_count = -(-panel_count // column_count)
    width, height = size or (_SINGLE_SIZE if panel_count == 1 else _GRID_SIZE)
    figure = ax
    if figure is None:
        figure = create_figure(width * column_count, height * row_count + _GRID_MARGIN * (panel_count > 1))
    grid = figure.add_gridspec(row_count, column_count)
    axes = [figure.add_subplot(grid[k]) for k in range(panel_count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return Canvas(axes, axes[0] if ax is None and panel_count == 1 else figure, figure, column_count)
