"""The table of `plot_directions`."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from adrstats._checks import check_choice
from adrstats._data.sample import get_spaced_rows
from adrstats._errors import ADRError, Unavailable
from adrstats._index_maps.base import get_coordinate_names
from adrstats._plotting.tables import Axis, DirectionTable, describe_subset, join_notes
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import compute_unit_directions, get_direction_errors
from adrstats._results.plot_tables.selection import describe_member
from adrstats._results.plot_tables.transformations import has_transformations

#: By default this many rows are drawn, which fill half a page. Ordered columns that are more make a curve.
DEFAULT_ROW_COUNT = 25
# Columns are ordered if neighbours differ by less than this share of the variance by which distant ones do.
_MAX_NEIGHBOR_SHARE = 0.3
# That share is estimated well enough from this many rows.
_ORDER_ROW_COUNT = 200
_NUMBERED_NAME = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")


def _has_ordered_columns(fitted: Fitted) -> bool:
    """Return whether the predictors are samples of a curve. Without the rows, their means decide."""
    scaling, count = fitted.estimate.scaling, len(fitted.design.index.columns)
    if count <= DEFAULT_ROW_COUNT or any(fitted.design.index.categorical):
        return False
    order = np.argsort(scaling.order)
    values = scaling.center[None, order]
    if fitted.rows is not None:
        rows = fitted.rows.x[get_spaced_rows(len(fitted.rows.x), _ORDER_ROW_COUNT)]
        values = (rows - values) / np.abs(scaling.scale[order])
    near, far = (np.mean((values[:, lag:] - values[:, :-lag]) ** 2) for lag in (1, count // 3))
    return bool(near < _MAX_NEIGHBOR_SHARE * far)


def _create_column_axis(names: Sequence[str]) -> Axis:
    """Return the numbers in names such as "nm850" if they are monotone, and otherwise the names in order."""
    parts = [match.groups() for name in names if (match := _NUMBERED_NAME.fullmatch(name))]
    if len(parts) == len(names) > 1 and len({(prefix, suffix) for prefix, _, suffix in parts}) == 1:
        numbers = np.array([float(part[1]) for part in parts])
        if (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all():
            return Axis(f"Predictor ({names[0]} to {names[-1]})", numbers)
    return Axis("Predictor", np.arange(len(names)), names)


def choose_curve(fitted: Fitted, kind: str, top: int | None) -> bool:
    """Return whether the loadings are drawn as a curve."""
    if check_choice("kind", kind, ("auto", "rows", "curve")) == "curve" and top is not None:
        raise ADRError(f"top={top!r} cannot go with kind='curve', which draws every column.")
    return kind == "curve" or (kind == "auto" and top is None and _has_ordered_columns(fitted))


def tabulate_directions(fitted: Fitted, is_curve: bool, top: int | None, alpha: float) -> DirectionTable:
    """Return the standardised directions at a positive dimension: every column, or the `top` largest."""
    estimate, model, names = fitted.estimate, fitted.get_model(), fitted.design.index.columns
    if (values := compute_unit_directions(fitted, model, standardized=True)) is None:
        other = "plot_transformations()" if has_transformations(estimate.index_class) else "plot_link()"
        raise Unavailable(
            f"index={estimate.index_class.name!r} is not linear in the predictors, so it has no directions. "
            f"Call plot_effects() or {other}."
        )
    rows, margins = np.arange(len(names)), None
    if not is_curve:
        sizes = np.abs(values) @ np.sqrt(estimate.family.view_weights @ model.orientation.importance + 1e-300)
        count = DEFAULT_ROW_COUNT if top is None else top
        rows = np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(values.any(axis=1)))]
    if model.has_loadings:
        with suppress(Unavailable):
            errors = np.nan_to_num(get_direction_errors(fitted)[rows])
            margins = stdtrit(estimate.test_df, 1 - alpha / 2) * errors
    return DirectionTable(
        pd.DataFrame(values, list(names), get_coordinate_names(model.dim)).iloc[rows],
        margins,
        _create_column_axis(names) if is_curve else None,
        join_notes(describe_subset(len(rows), len(names), "columns"), describe_member(fitted)),
    )
