"""The table of `plot_slopes`, from that of `get_slopes`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from adrstats._checks import check_choice, check_number
from adrstats._errors import ADRError, Unavailable
from adrstats._families.base import MAX_LOG
from adrstats._plotting.tables import ForestTable
from adrstats._results.effects import compute_slopes
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.selection import (
    find_responses,
    format_level,
    label_column,
    label_effect,
    label_groups,
)
from adrstats._results.scales import Scale, resolve_effect_scale
from adrstats._results.scenarios import check_variables, get_levels


def _compute_deviation(fitted: Fitted, name: str) -> float:
    """Return a variable's standard deviation over the fitted rows, in days for a date or a duration."""
    if fitted.rows is None:
        raise Unavailable("per='sd' needs the fitted rows, which remove_data() has dropped. Pass per='unit'.")
    deviation = fitted.rows.frame[name].std()
    return float(deviation / pd.Timedelta(days=1) if isinstance(deviation, pd.Timedelta) else deviation)


def _resolve_steps(fitted: Fitted, names: list[str], per: Any) -> dict[str, float]:
    """Return the increase for which each slope in `names` is shown."""
    if not isinstance(per, Mapping):
        is_standardized = check_choice("per", per, ("sd", "unit")) == "sd"
        return {name: _compute_deviation(fitted, name) if is_standardized else 1.0 for name in names}
    if unknown := [name for name in per if name not in names]:
        raise ADRError(f"per names {unknown[0]!r}, which is not among the numeric variables of the plot.")
    return {name: check_number(f"per[{name!r}]", per.get(name, 1.0), 0) for name in names}


def _label_row(
    fitted: Fitted, label: str, names: list[str], steps: dict[str, float], is_standardized: bool
) -> str:
    if label in steps:
        step = steps[label]
        amount = f"{float(f'{step:.3g}'):g}" if is_standardized else f"{step:g}"
        unit = " day" + "s" * (step != 1) if fitted.design.kinds[label] in ("date", "duration") else ""
        return f"{label}, per s.d. ({amount}{unit})" if is_standardized else f"{label}, per {amount}{unit}"
    for name in names:
        if levels := get_levels(fitted, name):
            if label == name:
                return f"{name}: {format_level(levels[1])} vs {format_level(levels[0])}"
            if label.startswith(prefix := f"{name}[T."):
                return f"{name}: {label.removeprefix(prefix)[:-1]} vs {format_level(levels[0])}"
    return label


def _label_axis(fitted: Fitted, scale: Scale, column: int, ratio_label: str | None) -> str:
    if ratio_label is None:
        return f"Average change in {label_effect(fitted, scale, label_column(fitted, scale, column))}"
    contrast = (
        f" of {scale.columns[column]} against {fitted.response_labels[0]}" if len(scale.columns) > 1 else ""
    )
    return ratio_label.capitalize() + contrast


def tabulate_slopes(
    fitted: Fitted,
    new: Any,
    by: Any,
    variables: Any,
    per: Any,
    which: str | None,
    responses: Any,
    top: int,
    alpha: float,
) -> ForestTable:
    """Return the average slopes times the increases of `per`, as ratios on a log or logit scale."""
    scale, names, family = (
        resolve_effect_scale(fitted, which),
        check_variables(fitted, variables),
        fitted.estimate.family,
    )
    columns, is_inferred = find_responses(responses, scale.columns), fitted.has_intervals
    table = compute_slopes(fitted, new, by, names, which, alpha)
    if table.empty:
        raise Unavailable("The fit has no variable with a slope.")
    keys = table[[]].reset_index(allow_duplicates=True)
    labels = keys.iloc[:, 0].drop_duplicates().tolist()
    by_columns = keys.iloc[:, 1 : keys.shape[1] - (len(scale.columns) > 1)]
    groups = label_groups(by_columns)
    steps = _resolve_steps(
        fitted, [name for name in names if name in labels and get_levels(fitted, name) is None], per
    )
    values = table[["estimate", "ci_lower", "ci_upper"]].to_numpy().reshape(len(labels), len(groups), -1, 3).T
    values = values[:, columns] * [steps.get(label, 1.0) for label in labels]
    sizes = np.abs(values[0]).max(axis=1)
    sizes = (sizes / (sizes.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
    rows = np.sort(np.argsort(-sizes, kind="stable")[:top])
    ratio_label = family.ratio_label if scale.name == "linear" else None
    values = (
        values[..., rows] if ratio_label is None else np.exp(np.clip(values[..., rows], -MAX_LOG, MAX_LOG))
    )
    return ForestTable(
        [_label_row(fitted, labels[row], names, steps, per == "sd") for row in rows],
        values[0],
        values[1:] if is_inferred else None,
        [_label_axis(fitted, scale, j, ratio_label) for j in columns],
        groups,
        ratio_label is not None,
        family.is_probability,
        f"Estimate ({100 * (1 - alpha):g}% CI)" if is_inferred else "Estimate",
        ", ".join(by_columns.columns),
        f"the {len(rows)} largest of {len(labels):,}" * (len(rows) < len(labels)),
    )
