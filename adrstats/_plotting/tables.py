"""What the plots take: numbers in the user's units, and their labels. It does not load matplotlib."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adrstats._typing import Array

#: A grid of more panels than this is too small to read, so by default a plot keeps the most important.
MAX_PANEL_COUNT = 12
#: More points than this overplot a panel and enlarge a PDF.
MAX_POINT_COUNT = 3000
#: More ticks than this in a rug merge into a bar.
MAX_RUG_COUNT = 300
#: More lines than this in one panel cannot be matched to their legend.
MAX_LINE_COUNT = 12
#: More rows than this would hide the surface under them.
MAX_SURFACE_POINT_COUNT = 1200
#: A surface stops this share of the panel beyond the rows' convex hull, outside which it is extrapolated.
HULL_MARGIN = 0.03


class Axis(NamedTuple):
    label: str
    #: Numbers or dates in rising order, or the positions 0, 1, ... of `levels`.
    values: Array
    levels: Sequence[str] | None = None


class Line(NamedTuple):
    """One curve, or one estimate for each level. Without a label it is the panel's only line."""

    values: Array
    limits: Array | None = None  #: (2, points)
    label: str = ""
    #: (2, bins): the x and the y of the data's means in bins.
    bin_means: Array | None = None
    #: (points, rows): the same curve for single rows.
    traces: Array | None = None


class CurvePanel(NamedTuple):
    x: Axis
    y_label: str
    lines: Sequence[Line]
    points: Array | None = None  #: (2, rows)
    rug: Array | None = None
    #: A dotted line to compare with.
    reference: Line | None = None
    legend_title: str = ""
    title: str = ""
    note: str = ""


class SurfacePanel(NamedTuple):
    x: Axis
    y: Axis
    label: str
    #: (y, x), which are positions among any `classes`, or (y, x, classes) for their probabilities.
    heights: Array
    #: The heights that the colours span.
    color_range: tuple[float, float]
    #: The x and the y of some rows, and the heights or class codes that colour them, if any.
    points: tuple[Array, Array]
    point_values: Array | None = None
    classes: Sequence[str] = ()
    #: (2, rows): the surface is hidden outside their convex hull.
    hull_points: Array | None = None
    legend_title: str = ""
    title: str = ""
    note: str = ""


class MessagePanel(NamedTuple):
    """Text in the place of a panel that has nothing to show."""

    text: str


type Panel = CurvePanel | SurfacePanel | MessagePanel


class PanelGrid(NamedTuple):
    panels: Sequence[Panel]
    #: What the whole figure leaves out.
    note: str = ""
    #: The panels in each row, if the rows have a meaning.
    column_count: int | None = None
    #: Whether panels with the same y label have the same y limits.
    shares_y: bool = True
    #: Whether the lines or classes have an order, which their colours then follow.
    is_ordered: bool = False


class RiskTable(NamedTuple):
    #: `Results.risks`, in which the cross-validated columns may be absent.
    risks: pd.DataFrame
    risk_label: str
    dim: int
    #: The column of the quantity that decided, and its limit. That is None if the dimension was fixed.
    decision: str
    limit: float | None
    is_decided_by_risk: bool
    #: The cross-validated risk of the full-rank fit, and its standard error.
    full_rank: Array | None = None
    note: str = ""


class DirectionTable(NamedTuple):
    #: Design columns × coordinates.
    loadings: pd.DataFrame
    #: Half the width of each interval, in the same shape.
    margins: Array | None
    #: The axis along which ordered columns make a curve, or None for a row each.
    axis: Axis | None
    note: str = ""


class ResidualTable(NamedTuple):
    """The residuals of one response, with a value for each row in every array."""

    #: None for a sample of partitioned rows, which does not keep their labels.
    row_labels: pd.Index | None
    fitted: Array
    fitted_label: str
    residuals: Array
    residual_label: str
    #: Values whose means in bins are 0 under the model. Except for a quantile, they are `residuals`.
    centered: Array
    standardized: Array
    standardized_label: str
    #: The standardised residuals in Cook's distance.
    pearson: Array
    pearson_label: str
    #: The leverages, or why the fit has none.
    leverage: Array | str
    df: float
    #: The rows of the fit, which may be more than those here.
    row_count: int
    response: str = ""


class ForestTable(NamedTuple):
    row_labels: Sequence[str]
    #: (panels, series, rows).
    estimates: Array
    #: (2, panels, series, rows).
    limits: Array | None
    axis_labels: Sequence[str]
    series_labels: Sequence[str]
    #: Whether the estimates are ratios, which are drawn on a log axis around 1.
    is_ratio: bool
    #: Whether all the panels are in one unit.
    shares_x: bool
    heading: str
    legend_title: str = ""
    note: str = ""


class OverviewTables(NamedTuple):
    risks: RiskTable
    residuals: ResidualTable
    link: PanelGrid
    #: The directions or the largest effects, or None if the link already shows single predictors.
    predictors: DirectionTable | PanelGrid | None


def sample_positions(row_count: int, max_count: int) -> Array:
    """Return at most `max_count` positions in a fixed random order, so that any prefix is a random sample."""
    return np.random.default_rng(0).choice(row_count, min(row_count, max_count), replace=False)


def compute_bin_means(x: Array, y: Array, weights: Array | None = None) -> Array:
    """Return the weighted means of x and y, (2, bins), in bins of x with about equal counts."""
    # The exponent lets both the bins and the rows in each grow. Over 40 markers would touch.
    count = int(np.clip(len(x) ** 0.4, 2, 40))
    bins = np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)
    weights = np.ones(len(x)) if weights is None else weights
    sums = np.array([np.bincount(bins, weights * values) for values in (1.0, x, y)])
    sums = sums[:, sums[0] > 0]
    return sums[1:] / sums[0]


def describe_subset(shown_count: int, total_count: int, noun: str) -> str:
    """Return a note such as "3,000 of 25,000 rows", which is empty if all are shown."""
    return f"{shown_count:,} of {total_count:,} {noun}" if shown_count < total_count else ""


def join_notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))
