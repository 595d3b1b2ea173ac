"""The panels of `plot_link`."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.interpolate import make_interp_spline

from adrstats._index_maps.base import get_coordinate_names
from adrstats._parallel import numerical_context
from adrstats._plotting.tables import (
    HULL_MARGIN,
    MAX_POINT_COUNT,
    MAX_RUG_COUNT,
    MAX_SURFACE_POINT_COUNT,
    Axis,
    CurvePanel,
    Line,
    PanelGrid,
    SurfacePanel,
    compute_bin_means,
    describe_subset,
    join_notes,
    sample_positions,
)
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import compute_unit_directions
from adrstats._results.plot_tables.link_function import LinkFunction
from adrstats._results.plot_tables.selection import (
    describe_member,
    find_choices,
    find_responses,
    has_classes,
    has_ordered_classes,
    label_column,
    label_positions,
)
from adrstats._results.prediction import compute_index_values
from adrstats._results.scales import resolve_scale
from adrstats._typing import Array

# The rows behind the bin means and the range of the axes: 500 in each bin.
_ROW_COUNT = 20_000
# The points along a curve, and along each side of a surface: enough to look smooth in print.
_CURVE_SIZE, _SURFACE_SIZE = 120, 90
# A link of several coordinates is averaged over this many rows, and traced for a few to show interactions.
_AVERAGED_COUNT, _TRACE_COUNT = 100, 15
# The error of an average linear predictor varies slowly, so it is interpolated from every third point.
_ERROR_STRIDE = 3
# The colours of a surface leave out this share of the fitted values at each end, so no corner dominates them.
_COLOR_TAIL = 0.002


class _LinkRows:
    """A sample of the rows, with their coordinates and their residuals on the scale of the plot."""

    def __init__(self, fitted: Fitted, dim: int | None, is_surface: bool) -> None:
        rows, model = fitted.require_rows(), fitted.get_model(dim)
        self.fitted, self.model, self.family = fitted, model, (family := model.family)
        self.positions = sample_positions(len(rows.y), _ROW_COUNT)
        own = rows.take(self.positions)
        self.x = own.x
        self.sample = sample = fitted.estimate.scaling.create_sample(
            fitted.estimate.require_data().raw.take_rows(self.positions)
        )
        subsample = replace(fitted, rows=own)
        self.coordinates = compute_index_values(fitted, subsample.encode_rows(None), dim, True).to_numpy()
        axes = [self._find_axis(k) for k in range(model.dim)]
        #: The coordinates in the units of their axes, (rows, ℓ), and the labels of those.
        self.displayed = np.reshape([values for _, values in axes], (model.dim, len(self.x))).T
        self.labels = [label for label, _ in axes]
        #: Whether other terms move the response, so that the points are partial residuals.
        self.has_other_terms = rows.offset is not None or rows.z.shape[1] > 0 or model.random is not None
        self.has_classes = has_classes(fitted)
        # Parts add up only in the linear predictor, but classes and their colours are read as probabilities.
        is_sum = self.has_other_terms or (model.dim > 1 and not is_surface)
        is_linear = family.is_location or family.is_censored or is_sum
        is_linear = is_linear and not self.has_classes and not (family.is_probability and is_surface)
        self.scale = scale = resolve_scale(fitted, "linear" if is_linear else "mean", model.dim)
        self.link = LinkFunction(fitted, model, scale)
        self.values = self.link.compute_values(self.coordinates)
        eta = model.predict_eta(sample)
        #: (rows, columns): residuals whose weighted mean in a bin estimates the fit's error there.
        self.residuals = family.compute_residuals(sample, eta)
        self.weights = np.broadcast_to(sample.weights[:, None], self.values.shape)
        #: The residuals that are drawn as points, for the first columns.
        self.point_residuals = scale.factor[: self.residuals.shape[1]] * self.residuals
        if is_linear:
            derivatives = family.compute_derivatives(sample, eta)
            information = derivatives.weights.transpose(2, 0, 1)
            working = (np.linalg.pinv(information) @ derivatives.score.T[:, :, None])[:, :, 0]
            self.residuals, self.weights = scale.factor * working, np.einsum("naa->na", information)
            if not family.is_location:
                self.point_residuals = self.residuals
        # The working residuals of counts and events would dwarf the curve, and a class is not a number.
        if self.has_classes or (is_linear and (family.is_discrete or family.is_censored)):
            self.point_residuals = self.point_residuals[:, :0]

    def label_response(self, label: str) -> str:
        """Return the label of the values, with what they leave out."""
        if self.scale.name == "mean":
            return label + "\n(other terms at their means)" * self.has_other_terms
        is_partial = self.has_other_terms or self.model.index.block_shape[0] > 1
        return label + " (partial)" * is_partial

    def _find_axis(self, k: int) -> tuple[str, Array]:
        """Return a coordinate's label and values: in its own units if it is a predictor or a custom index."""
        model, directions = self.model, compute_unit_directions(self.fitted, self.model)
        if directions is not None and len(used := np.flatnonzero(directions[:, k])) == 1:
            return self.fitted.design.index.columns[used[0]], self.x[:, used[0]]
        if (natural := model.index.transform_natural(model.select_inputs(self.sample.x))) is not None:
            row = int(np.abs(model.orientation.view[k]).argmax())
            return get_coordinate_names(model.dim)[row], natural[row]
        return get_coordinate_names(model.dim)[k], self.coordinates[:, k]

    def standardize_grid(self, k: int, grid: Array) -> Array:
        """Return coordinate k at values in the units of its axis, to which it is monotonically related."""
        # Values that differ only by rounding would give a false slope beyond the data.
        if len(rows := np.unique(self.coordinates[:, k].round(6), return_index=True)[1]) == 1:
            return np.full(len(grid), self.coordinates[0, k])
        rows = rows[np.unique(self.displayed[rows, k], return_index=True)[1]]
        return make_interp_spline(self.displayed[rows, k], self.coordinates[rows, k], k=1)(grid)


def _compute_curve(rows: _LinkRows, k: int, alpha: float) -> tuple[Array, Array, Array | None, Array]:
    """Return a grid along coordinate k, g averaged over the others, its limits, and g for single rows."""
    coordinates, link = rows.coordinates, rows.link
    grid = np.unique(rows.displayed[:, k])
    grid = grid if len(grid) == 2 else np.linspace(grid[0], grid[-1], _CURVE_SIZE)
    others = coordinates[: _AVERAGED_COUNT if rows.model.dim > 1 else 1]
    moved = np.where(np.arange(rows.model.dim) == k, rows.standardize_grid(k, grid)[:, None, None], others)
    is_linear = rows.scale.name == "linear"
    is_separable = rows.model.index.is_additive and is_linear
    traces = link.compute_values(moved[:, :1] if is_separable else moved)
    values = traces.mean(axis=1)
    # The few rows that are averaged would leave the curve off the level of all the rows.
    if is_separable:
        values += rows.values.mean(axis=0) - _interpolate_columns(rows.displayed[:, k], grid, values).mean(
            axis=0
        )
    elif rows.model.dim > 1 and is_linear:
        values += rows.values.mean(axis=0) - rows.values[: len(others)].mean(axis=0)
    knots = np.unique(
        [*range(0, len(grid), _ERROR_STRIDE if len(others) > 1 and is_linear else 1), len(grid) - 1]
    )
    if (errors := link.compute_errors(moved[knots])) is None:
        return grid, values, None, traces
    return (
        grid,
        values,
        link.compute_limits(values, _interpolate_columns(grid, grid[knots], errors), alpha),
        traces,
    )


def _interpolate_columns(x: Array, grid: Array, values: Array) -> Array:
    return np.column_stack([np.interp(x, grid, column) for column in values.T])


def _create_curve_panels(
    rows: _LinkRows, k: int | None, groups: list[list[int]], alpha: float
) -> list[CurvePanel]:
    """Return a panel for each group of columns, along coordinate k, or at dimension 0 along the rows."""
    model, family, title, traces = rows.model, rows.family, "", None
    if k is None:
        x, grid, title = (
            rows.positions + 1.0,
            np.array([1.0, rows.positions.max() + 1]),
            "Dimension 0: no index",
        )
        axis, values = Axis(label_positions(rows.fitted), grid), rows.values[[0, 0]]
        errors = rows.link.compute_errors(np.zeros((2, 1, 0)))
        limits = None if errors is None else rows.link.compute_limits(values, errors, alpha)
    else:
        grid, values, limits, traces = _compute_curve(rows, k, alpha)
        x, axis = rows.displayed[:, k], Axis(rows.labels[k], grid)
    is_joint = model.index.block_shape[1] > 1
    on_curve = _interpolate_columns(x, grid, values)
    panels = []
    for columns in groups:
        first = columns[0]
        has_points = first < rows.point_residuals.shape[1]
        # Points show the response itself, unless the panel is one of several terms.
        centers = rows.values if has_points and model.index.block_shape[0] <= 1 else on_curve
        has_bins = not has_points or family.is_discrete or len(x) > MAX_POINT_COUNT
        lines = [
            Line(
                values[:, j],
                None if limits is None else limits[:, :, j],
                str(rows.scale.columns[j]) * rows.has_classes,
                compute_bin_means(x, centers[:, j] + rows.residuals[:, j], rows.weights[:, j])
                if has_bins
                else None,
                traces[:, :_TRACE_COUNT, j]
                if traces is not None and is_joint and len(columns) == 1
                else None,
            )
            for j in columns
        ]
        points = np.array([x, centers[:, first] + rows.point_residuals[:, first]]) if has_points else None
        panels.append(
            CurvePanel(
                axis,
                rows.label_response(
                    rows.scale.label if rows.has_classes else label_column(rows.fitted, rows.scale, first)
                ),
                lines,
                None if points is None else points[:, :MAX_POINT_COUNT],
                None if has_points else x[:MAX_RUG_COUNT],
                title=title,
            )
        )
    return panels


def _create_surface_panels(rows: _LinkRows, groups: list[list[int]]) -> list[SurfacePanel]:
    """Return a surface for each column, or one panel for a group of all the classes."""
    coordinates, shown = rows.displayed, slice(MAX_SURFACE_POINT_COUNT)
    span = np.where(np.ptp(coordinates, axis=0) > 0, np.ptp(coordinates, axis=0), 1.0)
    steps = np.linspace(-1.5 * HULL_MARGIN, 1 + 1.5 * HULL_MARGIN, _SURFACE_SIZE)
    x, y = (coordinates.min(axis=0) + np.outer(steps, span)).T
    heights = rows.link.compute_values(
        np.stack(np.meshgrid(rows.standardize_grid(0, x), rows.standardize_grid(1, y)), axis=2)
    )
    template = SurfacePanel(
        Axis(rows.labels[0], x),
        Axis(rows.labels[1], y),
        "",
        heights,
        (0.0, 1.0),
        (coordinates[shown, 0], coordinates[shown, 1]),
        hull_points=coordinates[:MAX_POINT_COUNT].T,
    )
    if len(groups[0]) > 1:
        classes, response = list(map(str, rows.scale.columns)), rows.fitted.design.response
        template = template._replace(point_values=rows.sample.y[shown], classes=classes)
        if not has_ordered_classes(rows.fitted):
            return [template._replace(legend_title=f"Most probable {response}")]
        codes, label = np.arange(len(classes)), rows.label_response(f"Expected level of {response}")
        return [template._replace(label=label, heights=heights @ codes, color_range=(0, len(classes) - 1))]
    panels = []
    for (j,) in groups:
        label, observed = rows.label_response(label_column(rows.fitted, rows.scale, j)), None
        if rows.has_classes:
            observed = (rows.sample.y == j).astype(float)
        elif rows.family.is_probability:
            observed = rows.sample.y
        elif j < rows.point_residuals.shape[1]:
            observed = rows.values[:, j] + rows.point_residuals[:, j]
        low, high = np.quantile(rows.values[:, j], [_COLOR_TAIL, 1 - _COLOR_TAIL]).tolist()
        panels.append(
            template._replace(
                label=label,
                heights=heights[:, :, j],
                color_range=(low, high),
                point_values=None if observed is None else observed[shown],
            )
        )
    return panels


def tabulate_link(
    fitted: Fitted,
    indices: Any,
    dim: int | None,
    responses: Any,
    alpha: float,
    max_panel_count: int,
    axes_count: int | None = None,
) -> PanelGrid:
    """Return a panel for each coordinate and response, or a surface of two coordinates for each response.

    `axes_count` is the number of Axes that the caller gave. With one for each curve, no surface is drawn.
    """
    fitted.require_rows()
    model = fitted.get_model(dim)
    is_categorical = has_classes(fitted)
    names = fitted.response_labels if is_categorical else fitted.output_labels
    columns = find_responses(responses, names)
    coordinates = (
        range(model.dim) if indices is None else find_choices("indices", indices, range(1, model.dim + 1))
    )
    surface_count = 1 if is_categorical and responses is None else len(columns)
    is_surface = indices is None and model.index.block_shape == (1, 2) and (axes_count or 1) <= surface_count
    is_combined = is_categorical and (responses is None or not is_surface)
    all_groups = [columns] if is_combined else [[j] for j in columns]
    panels_per_group = 1 if is_surface or indices is None else len(coordinates)
    groups = (
        all_groups if responses is not None else all_groups[: max(max_panel_count // panels_per_group, 1)]
    )
    note = describe_subset(len(groups), len(all_groups), "responses")
    with numerical_context():
        rows = _LinkRows(fitted, dim, is_surface)
        if is_surface:
            panels: list[Any] = _create_surface_panels(rows, groups)
            point_count, column_count = MAX_SURFACE_POINT_COUNT, None
        else:
            shown = (
                coordinates if indices is not None else coordinates[: max(max_panel_count // len(groups), 1)]
            )
            by_coordinate = [_create_curve_panels(rows, k, groups, alpha) for k in shown]
            by_coordinate = by_coordinate or [_create_curve_panels(rows, None, groups, alpha)]
            panels = [panel for row in zip(*by_coordinate, strict=True) for panel in row]
            point_count = MAX_POINT_COUNT if panels[0].points is not None else _ROW_COUNT
            column_count = len(shown) if len(groups) > 1 < len(shown) else None
            note = join_notes(
                note, f"the first {len(shown)} of {model.dim}" * (len(shown) < len(coordinates))
            )
    note = join_notes(
        describe_subset(point_count, fitted.estimate.row_count, "rows"), note, describe_member(fitted)
    )
    return PanelGrid(panels, note, column_count, is_ordered=has_ordered_classes(fitted))
