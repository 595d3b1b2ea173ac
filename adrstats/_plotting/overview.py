"""The whole fit in one figure."""

from typing import Any

from matplotlib.figure import Figure

from adrstats._plotting.canvas import create_canvas, create_figure
from adrstats._plotting.diagnostics import plot_diagnostics
from adrstats._plotting.directions import plot_directions
from adrstats._plotting.grid import plot_grid
from adrstats._plotting.risks import plot_risks
from adrstats._plotting.tables import DirectionTable, OverviewTables

# Inches: the figure fills a notebook's width, and its lower row has room for two rows of panels.
_WIDTH, _ROW_HEIGHTS = 10.5, (3.3, 4.4)


def plot_overview(tables: OverviewTables) -> Figure:
    """Draw the risks and the residuals above the link and the predictors."""
    figure = create_figure(_WIDTH, sum(_ROW_HEIGHTS))
    rows: Any = figure.subfigures(2, 1, height_ratios=_ROW_HEIGHTS, hspace=0.03)
    risks, residuals = rows[0].subfigures(1, 2, width_ratios=[1 if tables.risks.is_decided_by_risk else 2, 1])
    plot_risks(tables.risks, risks)
    plot_diagnostics([tables.residuals], ["residuals"], "", residuals)
    if tables.predictors is None:
        plot_grid(tables.link, rows[1])
        return figure
    link, predictors = rows[1].subfigures(1, 2, wspace=0.03)
    plot_grid(tables.link, link)
    if isinstance(tables.predictors, DirectionTable):
        plot_directions(tables.predictors, create_canvas(predictors, 1).axes[0])
    else:
        plot_grid(tables.predictors, predictors)
    return figure
