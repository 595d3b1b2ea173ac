"""The risk of each dimension, and the quantity that chose among them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from adrstats._plotting.canvas import count_axes, create_canvas
from adrstats._plotting.labels import add_note, add_shared_legend, set_labels, set_log_ticks, set_plain_ticks
from adrstats._plotting.marks import BLUE, GREEN, GREY, RED
from adrstats._plotting.tables import RiskTable
from adrstats._typing import Array

# Where the largest risk is this many times the least, a linear axis hides the differences that matter.
_LOG_AXIS_RATIO = 5.0
# A fit whose held-out risk is this many times its own nearly interpolates, and would dominate a log axis.
_INTERPOLATION_RATIO = 20.0
# Smaller p-values are drawn at this value, to leave room for those near the level.
_MIN_PVALUE = 1e-8
# Inches for each of two panels, with the legend under them.
_PANEL_SIZE = (3.7, 3.2)

type Handles = dict[str, Any]


def _mark_choice(ax: Axes, table: RiskTable, values: Array) -> Handles:
    position = table.risks.index.tolist().index(table.dim)
    label = f"{'fixed' if table.limit is None else 'chosen'}: ℓ = {table.dim}"
    style: dict[str, Any] = {"markersize": 12, "fillstyle": "none", "color": ax.xaxis.label.get_color()}
    return {label: ax.plot([position], [values[position]], "o", label=label, zorder=4, **style)[0]}


def _draw_limit(ax: Axes, limit: float | None, label: str = "tolerance") -> Handles:
    return {} if limit is None else {label: ax.axhline(limit, color=RED, ls="--", lw=1, label=label)}


def _draw_risks(ax: Axes, table: RiskTable) -> Handles:
    risks, positions = table.risks, np.arange(len(table.risks))
    artists: list[Any] = ax.plot(
        positions, risks["risk"], "s:", color=GREY, markersize=4, label="on the fitted rows"
    )
    if "cv_risk" in risks:
        style: dict[str, Any] = {"fmt": "o-", "color": BLUE, "markersize": 4.5, "capsize": 3}
        artists.append(
            ax.errorbar(positions, risks["cv_risk"], risks["cv_se"], label="cross-validated ± s.e.", **style)
        )
    if table.full_rank is not None:
        risk, error = table.full_rank
        ax.axhspan(risk - error, risk + error, color=GREEN, alpha=0.12, linewidth=0)
        artists.append(ax.axhline(risk, color=GREEN, ls="-.", lw=1.1, label="full rank, CV ± s.e."))
    shown = risks["cv_risk" if "cv_risk" in risks else "risk"]
    handles = {artist.get_label(): artist for artist in artists}
    if table.is_decided_by_risk:
        handles |= _draw_limit(ax, table.limit)
    handles |= _mark_choice(
        ax, table, (risks[table.decision] if table.is_decided_by_risk else shown).to_numpy()
    )
    least = shown.min()
    if 0 < _LOG_AXIS_RATIO * least < shown.max() and least < _INTERPOLATION_RATIO * risks["risk"].min():
        ax.set_yscale("log")
        set_log_ticks(ax.yaxis, shown.max() / least)
    ax.margins(y=0.08)
    set_labels(ax, y=table.risk_label[0].upper() + table.risk_label[1:])
    return handles


def _draw_decision(ax: Axes, table: RiskTable) -> Handles:
    """Draw the deciding quantity where it is not a risk: a p-value, or a criterion less its minimum."""
    values, limit = table.risks[table.decision].to_numpy(), table.limit
    if is_test := table.decision == "pvalue":
        values, name = np.maximum(values, _MIN_PVALUE), "p-value"
        ax.set(yscale="log", ylim=(_MIN_PVALUE / 3, 3))
        set_labels(ax, y=f"p-value, cut off at {_MIN_PVALUE:.0e}" if (values <= _MIN_PVALUE).any() else name)
    else:
        values, name = np.where(np.isfinite(values), values, np.nan), table.decision
        least = np.nanmin(values)
        values, limit = values - least, None if limit is None else limit - least
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
        ax.set_ylim(-0.5, 2 * max(np.nanmax(values), limit or 0, 5))
        set_plain_ticks(ax.yaxis)
        set_labels(ax, y=f"{name.capitalize()} − minimum")
    (line,) = ax.plot(np.arange(len(values)), values, "D-", color=RED, markersize=4, label=name)
    _mark_choice(ax, table, values)
    return {name: line} | _draw_limit(ax, limit, "level" if is_test else "tolerance")


def _format_dimensions(ax: Axes, dims: list[int]) -> None:
    """Put the fitted dimensions at equal steps, since the search may have skipped from 2 to 100."""
    ax.set_xlim(-0.3, len(dims) - 0.7)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: str(dims[int(x)]) if 0 <= x < len(dims) else ""))
    set_labels(ax, x="Dimension ℓ" + " (not to scale)" * (len(set(np.diff(dims))) > 1))


def plot_risks(table: RiskTable, ax: Any = None) -> Any:
    """Draw the risks, and a deciding quantity that is not a risk in a second panel or on a second y axis."""
    has_two_panels = not table.is_decided_by_risk and count_axes(ax) != 1
    canvas = create_canvas(
        ax, 1 + has_two_panels, size=_PANEL_SIZE if has_two_panels else None, column_count=2
    )
    handles = _draw_risks(top := canvas.axes[0], table)
    if has_two_panels:
        handles |= _draw_decision(canvas.axes[1], table)
    elif not table.is_decided_by_risk:
        handles |= _draw_decision(top := top.twinx(), table)
    for each in canvas.axes:
        _format_dimensions(each, table.risks.index.tolist())
    add_shared_legend(canvas, handles, ax=top, is_dense=True)
    add_note(canvas.axes[0], table.note)
    return canvas.result
