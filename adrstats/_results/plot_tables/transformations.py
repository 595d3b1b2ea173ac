"""The panels of `plot_transformations`."""

from types import get_original_bases
from typing import Any, get_args

import numpy as np

from adrstats._errors import Unavailable
from adrstats._index_maps.base import IndexClass
from adrstats._plotting.tables import (
    MAX_RUG_COUNT,
    Axis,
    CurvePanel,
    Line,
    MessagePanel,
    PanelGrid,
    join_notes,
    sample_positions,
)
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.selection import describe_member, find_choices

# The rows that set the range and the scale of each curve, and its points, which resolve every knot.
_ROW_COUNT, _GRID_SIZE = 5000, 200


def has_transformations(index_class: IndexClass[Any]) -> bool:
    """Return whether the class's own type of map transforms each predictor, even if a fit is linear."""
    map_types = (kind for base in get_original_bases(type(index_class)) for kind in get_args(base))
    return any(hasattr(kind, "transform_predictors") for kind in map_types)


def tabulate_transformations(fitted: Fitted, columns: Any, max_panel_count: int) -> PanelGrid:
    estimate, model = fitted.estimate, fitted.get_model()
    if not has_transformations(estimate.index_class):
        raise Unavailable(
            f"index={estimate.index_class.name!r} learns no transformation of each predictor. "
            "Call plot_effects(), or update(index='warped')."
        )
    if not model.dim:
        return PanelGrid([MessagePanel("Dimension 0: the fit has no transformations.")])
    own, names = estimate.scaling.take_columns(model.columns), fitted.get_column_names(model.columns)
    x = estimate.sample.x[sample_positions(len(estimate.sample), _ROW_COUNT)]
    grid = np.linspace(x.min(axis=0), x.max(axis=0), _GRID_SIZE)
    # The search returns a linear index where no transformation helps.
    transform = getattr(model.index, "transform_predictors", None)
    at_rows, at_grid = ((transform or np.asarray)(model.select_inputs(each)) for each in (x, grid))
    x, grid, signs = x[:, model.columns], grid[:, model.columns], np.sign(own.scale)
    # The solver may have negated a predictor. Negating its transformation too keeps a rising one rising.
    curves, lines = (
        signs * (values - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-300)
        for values, rows in ((at_grid, at_rows), (grid, x))
    )
    if columns is None:
        # A column with two values has no shape to learn. Of the rest, those that bend most are kept.
        order = np.argsort(own.order).tolist()
        candidates = [j for j in order if len(np.unique(x[:, j])) > 2] or order
        covariances = np.mean((at_rows - at_rows.mean(axis=0)) * x, axis=0)
        correlations = covariances / (at_rows.std(axis=0) * x.std(axis=0) + 1e-300)
        kept = set(sorted(candidates, key=lambda j: correlations[j])[:max_panel_count])
        shown = [j for j in candidates if j in kept]
    else:
        shown = candidates = find_choices("columns", columns, names)
    panels = []
    for j in shown:
        rising = slice(None, None, int(signs[j]))
        panels.append(
            CurvePanel(
                Axis(names[j], own.restore_x(grid)[rising, j]),
                "Standardised value",
                [Line(curves[rising, j])],
                rug=own.restore_x(x[:MAX_RUG_COUNT])[:, j],
                reference=Line(lines[rising, j], label="untransformed"),
            )
        )
    note = join_notes(
        f"the {len(shown)} most curved of {len(candidates):,}" * (len(shown) < len(candidates)),
        "the fitted index is linear" * (transform is None),
        describe_member(fitted),
    )
    return PanelGrid(panels, note, shares_y=False)
