"""The four residual plots of R's ``plot.lm``."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from adrstats._plotting.canvas import create_canvas
from adrstats._plotting.labels import (
    LITERAL,
    add_legend,
    add_note,
    create_sparse_locator,
    draw_message,
    set_labels,
    shorten_text,
)
from adrstats._plotting.marks import GREY, RED, draw_points
from adrstats._plotting.tables import (
    MAX_POINT_COUNT,
    ResidualTable,
    compute_bin_means,
    describe_subset,
    join_notes,
    sample_positions,
)
from adrstats._typing import Array

# As in R, this many rows are labelled, and Cook's distance is drawn at this value.
_LABELLED_COUNT, _COOK_DISTANCE = 3, 0.5
# A subsample keeps this many of the most extreme rows, which are what these plots are for.
_EXTREME_COUNT = 50
# A subsample is sparse in the tails of a Q-Q plot, which get a point at each of this many even steps.
_TAIL_STEP_COUNT = 300
# Inches for each of several panels.
_PANEL_SIZE = (3.6, 2.9)


def _draw_rows(ax: Axes, table: ResidualTable, x: Array, y: Array, extremity: Array) -> None:
    """Draw the rows or a subsample, always with the most extreme, and label the first few of those."""
    count = min(_EXTREME_COUNT, len(x))
    extreme = np.argpartition(-extremity, count - 1)[:count]
    shown = np.union1d(sample_positions(len(x), MAX_POINT_COUNT), extreme)
    draw_points(ax, x[shown], y[shown])
    ax.margins(y=0.08)
    ax.xaxis.set_major_locator(create_sparse_locator())
    if table.row_labels is None:
        return
    labelled = extreme[np.argsort(-extremity[extreme])][:_LABELLED_COUNT]
    draw_points(ax, x[labelled], y[labelled], s=12, alpha=1)
    for rank, row in enumerate(labelled[np.argsort(-y[labelled])]):
        # Labels point inwards, and step down so that those of neighbours stay apart.
        side = -1 if x[row] > (x.min() + x.max()) / 2 else 1
        ax.annotate(
            shorten_text(table.row_labels[row], 16),
            (x[row], y[row]),
            xytext=(4 * side, 6 - 6 * rank),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="x-small",
            **LITERAL,
        )


def _draw_against_fit(ax: Axes, table: ResidualTable, y: Array, averaged: Array, label: str) -> None:
    _draw_rows(ax, table, table.fitted, y, np.abs(table.standardized))
    means = compute_bin_means(table.fitted, averaged)
    ax.plot(*means, "D-", color=RED, linewidth=1.3, markersize=2.5, label="means of bins")
    set_labels(ax, table.fitted_label, label)


def _draw_residuals(ax: Axes, table: ResidualTable) -> None:
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
    _draw_against_fit(ax, table, table.residuals, table.centered, table.residual_label)


def _draw_quantiles(ax: Axes, table: ResidualTable) -> None:
    values, row_count = table.standardized, len(table.standardized)
    order, scores = np.argsort(values), ndtri((np.arange(row_count) + 0.5) / row_count)
    _draw_rows(ax, table, scores[np.argsort(order)], values, np.abs(values))
    if row_count > MAX_POINT_COUNT:
        ranks = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _TAIL_STEP_COUNT)))
        draw_points(ax, scores[ranks], values[order[ranks]], s=5)
    ax.axline((0, 0), slope=1, color=RED, linewidth=1.1)
    set_labels(ax, "Normal quantile", table.standardized_label)


def _draw_spread(ax: Axes, table: ResidualTable) -> None:
    roots = np.sqrt(np.abs(table.standardized))
    _draw_against_fit(ax, table, roots, roots, f"√|{table.standardized_label}|")
    ax.set_ylim(bottom=0)


def _draw_leverage(ax: Axes, table: ResidualTable) -> None:
    if isinstance(leverage := table.leverage, str):
        draw_message(ax, leverage)
        return
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
    _draw_rows(ax, table, leverage, table.pearson, table.pearson**2 * leverage / (1 - leverage))
    largest = leverage.max() or 1.0
    ax.set(xlim=(-0.02 * largest, 1.05 * largest), ylim=ax.get_ylim())
    grid = np.linspace(0, min(ax.get_xlim()[1], 1), 100)[1:]
    bound = np.sqrt(_COOK_DISTANCE * table.df * (1 - grid) / grid)
    if table.df and bound[-1] < np.abs(ax.get_ylim()).max():
        lines = ax.plot(grid, np.outer(bound, [1, -1]), "--", color=RED, linewidth=1)
        add_legend(ax, {f"Cook's distance {_COOK_DISTANCE}": lines[0]})
    set_labels(ax, "Leverage", table.pearson_label)


#: By the value of ``which=``, each panel's title and what draws it.
DIAGNOSTICS: frozendict[str, tuple[str, Callable[[Axes, ResidualTable], None]]] = frozendict(
    residuals=("Residuals", _draw_residuals),
    qq=("Normal Q-Q", _draw_quantiles),
    scale=("Scale-location", _draw_spread),
    leverage=("Leverage", _draw_leverage),
)


def plot_diagnostics(tables: Sequence[ResidualTable], names: Sequence[str], note: str, ax: Any = None) -> Any:
    """Draw the panels of `DIAGNOSTICS` in `names`, in a row for each of several responses."""
    count, column_count = len(tables) * len(names), len(names) if len(tables) > 1 < len(names) else None
    canvas = create_canvas(ax, count, size=_PANEL_SIZE if count > 1 else None, column_count=column_count)
    for each, (table, name) in zip(canvas.axes, product(tables, names), strict=True):
        title, draw_panel = DIAGNOSTICS[name]
        draw_panel(each, table)
        set_labels(each, title=f"{title}: {table.response}" if table.response else title)
    if len(tables[0].fitted) > MAX_POINT_COUNT + _EXTREME_COUNT:
        rows = describe_subset(MAX_POINT_COUNT, tables[0].row_count, "rows")
        note = join_notes(f"{rows} and {_EXTREME_COUNT} extremes", note)
    add_note(canvas.axes[0], note)
    return canvas.result
