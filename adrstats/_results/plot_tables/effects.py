"""The panels of `plot_effects`, from the table of `get_effects`."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._errors import ADRError, DataError
from adrstats._parallel import numerical_context
from adrstats._plotting.tables import (
    MAX_RUG_COUNT,
    MAX_SURFACE_POINT_COUNT,
    Axis,
    CurvePanel,
    Line,
    MessagePanel,
    Panel,
    PanelGrid,
    SurfacePanel,
    sample_positions,
)
from adrstats._results.effects import compute_curves
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.importance import rank_variables
from adrstats._results.plot_tables.selection import (
    find_responses,
    format_level,
    has_ordered_classes,
    label_column,
    label_effect,
    label_groups,
)
from adrstats._results.scales import Scale, resolve_effect_scale
from adrstats._results.scenarios import Scenarios, check_variables, get_levels
from adrstats._typing import Array

# A panel has room to name this many levels.
_MAX_LEVEL_COUNT = 15
# With ``individual``, this many rows are traced: enough to show a spread, and few enough to follow.
_TRACE_COUNT = 30
# Responses share a panel unless one would span less than this share of its height, and so look flat.
_MIN_SPAN_SHARE = 0.1
# With a row of panels for each response, this many variables fit across a page.
_MAX_COLUMN_COUNT = 4
_VALUE_COLUMNS = ("estimate", "ci_lower", "ci_upper")


class EffectOptions(NamedTuple):
    by: Any = None
    which: str | None = None
    responses: Any = None
    individual: bool = False
    simultaneous: bool = False
    alpha: float = 0.05


class _Effect(NamedTuple):
    """The table of `get_effects` for one variable or two, as an array."""

    names: list[str]
    axes: list[Axis]
    #: (1 or 3, *axes, groups, responses): the estimate and any limits.
    values: Array
    groups: list[str]
    #: For each group, (points, rows, responses).
    traces: list[Array] | None
    note: str


def _convert_positions(values: pd.Series) -> Array:
    """Return values that matplotlib can place: durations in days, and dates in their own time zone."""
    if values.dtype.kind == "m":
        return values.to_numpy() / np.timedelta64(1, "D")
    return values.dt.tz_localize(None).to_numpy() if values.dtype.kind == "M" else values.to_numpy(float)


def _create_axis(fitted: Fitted, name: str, values: pd.Series) -> Axis:
    if get_levels(fitted, name) is not None or len(values) <= 2:
        return Axis(name, np.arange(len(values)), list(map(format_level, values)))
    return Axis(name + " (days)" * (values.dtype.kind == "m"), _convert_positions(values))


def _resolve_grid(fitted: Fitted, variables: Any) -> tuple[Any, str]:
    """Return the argument of `compute_curves` for one panel, and a note on the levels that it leaves out."""
    names = check_variables(fitted, variables)
    if isinstance(variables, Mapping):
        grids = {name: pd.Series(np.atleast_1d(variables[name])).drop_duplicates() for name in names}
        if empty := [name for name, grid in grids.items() if grid.empty]:
            raise ADRError(f"variables gives no value for {empty[0]!r}.")
        return {
            name: (grid if get_levels(fitted, name) else grid.sort_values()).tolist()
            for name, grid in grids.items()
        }, ""
    if len(names) > 1 or len(levels := get_levels(fitted, names[0]) or ()) <= _MAX_LEVEL_COUNT:
        return names, ""
    common = set(fitted.require_rows().frame[names[0]].value_counts().index[:_MAX_LEVEL_COUNT])
    note = f"the {_MAX_LEVEL_COUNT} commonest of {len(levels):,}"
    return {names[0]: [level for level in levels if level in common]}, note


def _compute_traces(
    fitted: Fitted, name: str, grid: pd.Series, groups: list[str], options: EffectOptions
) -> list[Array]:
    with numerical_context():
        scenarios = Scenarios(fitted, None, options.by, options.which, _TRACE_COUNT, has_errors=False)
        values = np.array([scenarios.compute_defined_average({name: x})[1] for x in grid])
    labels = label_groups(
        pd.DataFrame() if scenarios.groups is None else scenarios.groups.to_frame(index=False)
    )
    row_groups = np.array(labels)[scenarios.shares.argmax(axis=1)]
    return [values[:, row_groups == group] for group in groups]


def _compute_effect(fitted: Fitted, scale: Scale, variables: Any, options: EffectOptions) -> _Effect:
    grid, note = _resolve_grid(fitted, variables)
    names, column_count, is_inferred = list(grid), len(scale.columns), fitted.has_intervals
    table = compute_curves(fitted, grid, None, options.by, options.which, options.alpha, options.simultaneous)
    # The columns are taken by position, since a variable may be called "estimate" or be among the groups.
    grids = [table.iloc[:, k].drop_duplicates() for k in range(len(names))]
    groups = label_groups(table.iloc[:, len(names) : -4 - (column_count > 1)])
    values = table[list(_VALUE_COLUMNS if is_inferred else _VALUE_COLUMNS[:1])].to_numpy().T
    is_traced = options.individual and len(names) == 1
    return _Effect(
        names,
        [_create_axis(fitted, name, own) for name, own in zip(names, grids, strict=True)],
        values.reshape(len(values), *map(len, grids), len(groups), column_count),
        groups,
        _compute_traces(fitted, names[0], grids[0], groups, options) if is_traced else None,
        note,
    )


def _is_surface(effect: _Effect) -> bool:
    return len(effect.axes) == 2 and all(axis.levels is None for axis in effect.axes)


def _sample_values(fitted: Fitted, name: str, count: int) -> Array:
    values = fitted.require_rows().frame[name]
    return _convert_positions(values.iloc[sample_positions(len(values), count)])


def _create_surface_panels(fitted: Fitted, effect: _Effect, labels: dict[int, str]) -> list[Panel]:
    x, y = (_sample_values(fitted, name, MAX_SURFACE_POINT_COUNT) for name in effect.names)
    return [
        SurfacePanel(
            effect.axes[0],
            effect.axes[1],
            label,
            effect.values[0, :, :, position, j].T,
            (effect.values[0, ..., j].min(), effect.values[0, ..., j].max()),
            (x, y),
            title=group,
        )
        for (j, label), (position, group) in product(labels.items(), enumerate(effect.groups))
    ]


def _create_curve_panel(
    fitted: Fitted, effect: _Effect, columns: dict[int, str], y_label: str, by_label: str
) -> CurvePanel:
    """Return a line for each group, each of `columns`, and each level of the factor of a pair."""
    values, axes, names = effect.values, effect.axes, effect.names
    if len(axes) == 1:
        values, levels, titles = values[:, :, None], [""], [by_label]
    else:
        if axes[1].levels is None:
            values, axes, names = values.swapaxes(1, 2), axes[::-1], names[::-1]
        levels, titles = list(axes[1].levels or ()), [names[1], by_label]
    lines = [
        Line(
            values[0, :, i, position, j],
            values[1:, :, i, position, j] if len(values) > 1 else None,
            ", ".join(filter(None, (level, group, column))),
            traces=None if effect.traces is None else effect.traces[position][:, :, j],
        )
        for (i, level), (position, group), (j, column) in product(
            enumerate(levels), enumerate(effect.groups), columns.items()
        )
    ]
    x, rug = axes[0], None
    if x.levels is None:
        rug = _sample_values(fitted, names[0], MAX_RUG_COUNT)
        rug = rug[(x.values[0] <= rug) & (rug <= x.values[-1])]
    return CurvePanel(
        x, y_label, lines, rug=rug, legend_title=", ".join(filter(None, titles)), note=effect.note
    )


def _needs_own_panels(fitted: Fitted, effects: list[_Effect], columns: list[int]) -> bool:
    """Return whether each response needs a panel: its lines are already several, or it would look flat."""
    if len(columns) == 1 or not effects:
        return False
    if any(len(effect.groups) > 1 or len(effect.axes) > 1 for effect in effects):
        return True
    values = np.concatenate([effect.values[..., columns].reshape(-1, len(columns)) for effect in effects])
    is_flat = np.ptp(values, axis=0).min() < _MIN_SPAN_SHARE * np.ptp(values)
    return bool(is_flat) and not fitted.estimate.family.is_probability


def _list_requests(variables: Any) -> list[Any]:
    """Return what each panel shows: a name, a pair of names, or a dict of their values."""
    requests = (
        [variables] if isinstance(variables, str | Mapping) or not np.iterable(variables) else list(variables)
    )
    if not requests or not all(isinstance(each, str | tuple | list | Mapping) and each for each in requests):
        raise ADRError(f"variables must be a name, or a list of names and pairs of names, not {variables!r}.")
    return requests


def tabulate_effects(
    fitted: Fitted,
    variables: Any,
    options: EffectOptions,
    max_panel_count: int,
    axes_count: int | None = None,
) -> PanelGrid:
    """Return a panel for each variable or pair. By default they are the variables of most importance.

    `axes_count` is the number of Axes that the caller gave. With one for each variable, responses share it.
    """
    fitted.require_rows()
    scale = resolve_effect_scale(fitted, options.which)
    columns = find_responses(options.responses, scale.columns)
    if options.simultaneous and not fitted.has_intervals:
        raise ADRError("simultaneous=True needs bands, which only the smooth link has.")
    if not (requests := rank_variables(fitted) if variables is None else _list_requests(variables)):
        return PanelGrid([MessagePanel("Dimension 0: the fit depends on no predictor.")])
    results: list[_Effect | MessagePanel] = []
    for request in requests[: max_panel_count if variables is None else None]:
        try:
            results.append(_compute_effect(fitted, scale, request, options))
        except DataError as error:
            # One variable that has no curve should not cost the plot of all the others.
            if variables is not None or options.by is not None:
                raise
            results.append(MessagePanel(str(error)))
    effects = [each for each in results if isinstance(each, _Effect)]
    curves = [effect for effect in effects if not _is_surface(effect)]
    if options.simultaneous and effects and not curves:
        raise ADRError("simultaneous=True needs a curve: a surface has no band. See get_effects().")
    if options.individual and effects and all(effect.traces is None for effect in effects):
        raise ADRError("individual=True needs a single variable, and variables has only pairs.")
    is_split = _needs_own_panels(fitted, curves, columns) if axes_count is None else axes_count > len(results)
    is_split = is_split and len(columns) > 1 and (variables is not None or axes_count is None)
    if is_split and variables is None:
        results = results[: max(min(max_panel_count // len(columns), _MAX_COLUMN_COUNT), 1)]
    labels = {j: label_effect(fitted, scale, label_column(fitted, scale, j)) for j in columns}
    by_label = ", ".join(np.atleast_1d(options.by or []))
    if is_split or len(columns) == 1:
        series = [({j: ""}, label) for j, label in labels.items()]
    else:
        series = [({j: str(scale.columns[j]) for j in columns}, label_effect(fitted, scale, scale.label))]
    panels: list[Panel] = []
    for (own, y_label), result in product(series, results):
        if isinstance(result, MessagePanel):
            panels.append(result)
        elif _is_surface(result):
            panels += _create_surface_panels(fitted, result, {j: labels[j] for j in own})
        else:
            panels.append(_create_curve_panel(fitted, result, own, y_label, by_label))
    return PanelGrid(
        panels,
        f"the {len(results)} largest of {len(requests):,} effects" * (len(results) < len(requests)),
        len(panels) // len(series) if 1 < len(series) < len(panels) else None,
        is_ordered=has_ordered_classes(fitted) and len(series[0][0]) > 1,
    )
