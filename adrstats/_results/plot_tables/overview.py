"""The tables of `plot`."""

import numpy as np

from adrstats._plotting.tables import DirectionTable, OverviewTables, PanelGrid
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.diagnostics import tabulate_residuals
from adrstats._results.plot_tables.directions import choose_curve, tabulate_directions
from adrstats._results.plot_tables.effects import EffectOptions, tabulate_effects
from adrstats._results.plot_tables.link import tabulate_link
from adrstats._results.plot_tables.risks import tabulate_risks

# Half of the figure has room for this many panels, or for this many loadings in 5 to 15 rows.
_PANEL_COUNT, _LOADING_COUNT, _ROW_COUNT_RANGE = 4, 36, (5, 15)


def tabulate_overview(fitted: Fitted) -> OverviewTables:
    fitted.require_rows()
    model, options = fitted.get_model(), EffectOptions()
    # The terms of such a link are already the effects of single predictors.
    has_single_terms = model.dim and model.index.is_additive and not model.has_loadings
    predictors: DirectionTable | PanelGrid | None = None
    if model.dim and model.has_loadings:
        is_curve, top = (
            choose_curve(fitted, "auto", None),
            int(np.clip(_LOADING_COUNT // model.dim, *_ROW_COUNT_RANGE)),
        )
        predictors = tabulate_directions(fitted, is_curve, top, options.alpha)
    elif not has_single_terms and (model.dim or fitted.design.linear.columns):
        predictors = tabulate_effects(fitted, None, options, _PANEL_COUNT)
    link = tabulate_link(fitted, None, None, None, options.alpha, _PANEL_COUNT * (1 + (predictors is None)))
    return OverviewTables(
        tabulate_risks(fitted), tabulate_residuals(fitted, has_leverage=False)[0], link, predictors
    )
