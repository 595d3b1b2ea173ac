"""Effects of the data's own variables: average slopes, contrasts and partial dependence."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, stdtr, stdtrit

from adrstats._checks import check_choice
from adrstats._errors import ADRError, DataError
from adrstats._formula import format_names
from adrstats._inference.predictor import Estimates, Points, compute_simultaneous_quantile, join_estimates
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import create_multi_index
from adrstats._results.scales import resolve_effect_scale
from adrstats._results.scenarios import (
    MAX_AVERAGED_ROWS,
    Scenarios,
    check_variables,
    format_value,
    get_levels,
    is_in_factor,
)
from adrstats._typing import Array

#: By an effect's label, (3, G, C): its estimate, its standard error and the correction of its bias.
type EffectValues = dict[str, Array]

# A curve has this many points, and a surface this many along each variable, over the middle 99% of its
# values.
_CURVE_SIZE, _SURFACE_SIZE, _TAIL_SHARE = 41, 15, 0.005
# Each point of a curve is averaged over at most this many rows, and all the points together over the second.
_CURVE_ROWS, _GRID_ROWS = 2000, 200_000
_QUANTILE_CHANGES = frozendict(iqr=(0.25, 0.75), minmax=(0.0, 1.0))


def _pack_values(estimates: Estimates, sampling_errors: Array) -> Array:
    return np.array([estimates.values, np.hypot(estimates.errors, sampling_errors), estimates.bias])


def _compare_points(
    scenarios: Scenarios, before: tuple[Estimates, Array], after: Points, step: float = 1.0
) -> Array:
    estimates, values = scenarios.compute_average(after)
    return (
        _pack_values(estimates.subtract(before[0]), scenarios.compute_sampling_errors(values - before[1]))
        / step
    )


def _is_indicator(scenarios: Scenarios, name: str, levels: tuple[Any, ...]) -> bool:
    design = scenarios.design
    return levels == (0, 1) and (name not in design.factor_variables or design.kinds[name] == "boolean")


def estimate_slopes(scenarios: Scenarios, name: str) -> EffectValues:
    """Return a variable's average slope, or the contrasts of its levels with the first."""
    levels, labels = get_levels(scenarios.fitted, name), None
    if levels is None:
        if (stepped := scenarios.step_variable(name)) is not None:
            return {name: _compare_points(scenarios, scenarios.observed, *stepped)}
        # It acts through steps or a factor, so it has no slope that would describe its effect.
        levels = tuple(scenarios.get_values(name).quantile([0.25, 0.75], "nearest").tolist())
        labels = [f"{name}[{' to '.join(map(format_value, levels))}]"]
    if not levels:
        return {}
    labels = labels or (
        [name]
        if _is_indicator(scenarios, name, levels)
        else [
            f"{name}[T.{int(level) if isinstance(level, float) and level.is_integer() else level}]"
            for level in levels[1:]
        ]
    )
    effects = dict.fromkeys(
        labels, np.full((3, scenarios.shares.shape[1], len(scenarios.scale.columns)), np.nan)
    )
    # A level can be undefined in some rows, as where factor(a + b) then has a value that the fit never saw.
    with suppress(DataError):
        before = scenarios.compute_average(scenarios.change_variables({name: levels[0]}))
        for label, level in zip(labels, levels[1:], strict=True):
            with suppress(DataError):
                effects[label] = _compare_points(scenarios, before, scenarios.change_variables({name: level}))
    return effects


def get_average_slopes(fitted: Fitted, variables: Sequence[str], which: str) -> dict[str, EffectValues]:
    """Return `estimate_slopes` over the fitted rows, by variable. They are kept, and so outlive the rows."""
    known: dict[str, EffectValues] = fitted.estimate.cache.get(f"slopes {which}", {})
    if missing := [name for name in variables if name not in known]:
        with numerical_context():
            scenarios = Scenarios(fitted, None, None, which)
            known = fitted.estimate.cache[f"slopes {which}"] = known | {
                name: estimate_slopes(scenarios, name) for name in missing
            }
    return {name: known[name] for name in variables}


def compute_limits(values: Array, quantile: float) -> Array:
    """Return limits around the corrected estimate, stretched if need be to hold the estimate itself."""
    estimates, errors, corrections = values
    return np.array(
        [
            np.minimum(estimates + corrections - quantile * errors, estimates),
            np.maximum(estimates + corrections + quantile * errors, estimates),
        ]
    )


def create_effect_table(
    fitted: Fitted,
    effects: EffectValues,
    groups: pd.Index | None,
    columns: list[Any],
    alpha: float,
    name: str = "variable",
) -> pd.DataFrame:
    df, values = (
        fitted.estimate.test_df,
        np.concatenate([np.zeros((3, 0)), *(each.reshape(3, -1) for each in effects.values())], axis=1),
    )
    is_multiple = len(columns) > 1
    keys = [()] if groups is None else groups.tolist() if groups.nlevels > 1 else [(key,) for key in groups]
    labels = [
        (label, *key, *column)
        for label in effects
        for key in keys
        for column in ([(each,) for each in columns] if is_multiple else [()])
    ]
    names = [name, *([] if groups is None else groups.names), *["response"] * is_multiple]
    index = create_multi_index(labels, names) if len(names) > 1 else pd.Index(list(effects), name=name)
    pvalues = 2 * stdtr(df, -np.abs(values[0] + values[2]) / (values[1] + 1e-300))
    table = np.column_stack(
        [values[0], values[1], pvalues, *compute_limits(values, stdtrit(df, 1 - alpha / 2))]
    )
    return pd.DataFrame(table, index, ["estimate", "se", "pvalue", "ci_lower", "ci_upper"])


def compute_slopes(
    fitted: Fitted, new: Any, by: Any, variables: Any, which: str | None, alpha: float
) -> pd.DataFrame:
    names, scale = check_variables(fitted, variables), resolve_effect_scale(fitted, which)
    if new is None and by is None:
        effects, groups = list(get_average_slopes(fitted, names, scale.name).values()), None
    else:
        with numerical_context():
            scenarios = Scenarios(fitted, new, by, which)
            effects, groups = [estimate_slopes(scenarios, name) for name in names], scenarios.groups
    return create_effect_table(
        fitted,
        {label: values for each in effects for label, values in each.items()},
        groups,
        scale.columns,
        alpha,
    )


def _resolve_change(scenarios: Scenarios, name: str, change: Any) -> tuple[Any, Any, str]:
    """Return a variable's values before and after, and a description."""
    levels = get_levels(scenarios.fitted, name)
    is_sequence = isinstance(change, tuple | list | np.ndarray | pd.Series)
    if is_sequence and len(change) == 2:
        before, after = change
    elif levels and _is_indicator(scenarios, name, levels):
        if is_sequence or change not in (1, *_QUANTILE_CHANGES):
            raise ADRError(
                f"{name!r} takes only 0 and 1, so its change must be 1 or a pair (from, to), not {change!r}."
            )
        before, after = levels
    elif levels and not is_sequence:
        before, after = levels[0], change
    elif isinstance(change, str) and change in _QUANTILE_CHANGES:
        before, after = scenarios.get_values(name).quantile(list(_QUANTILE_CHANGES[change])).tolist()
    elif isinstance(change, str) and change == "sd":
        values = scenarios.get_values(name)
        before, after = values.mean() - values.std() / 2, values.mean() + values.std() / 2
    elif isinstance(change, int | float | np.number | pd.Timedelta) and not isinstance(change, bool):
        values, is_in_days = (
            scenarios.get_values(name),
            scenarios.design.kinds[name] != "number" and not isinstance(change, pd.Timedelta),
        )
        return (
            values,
            values + (change * pd.Timedelta(days=1) if is_in_days else change),
            f"{name} + {format_value(change)}",
        )
    else:
        raise ADRError(
            f"The change of {name!r} must be a pair (from, to), a number to add, 'iqr', 'sd' or 'minmax', "
            f"not {change!r}."
        )
    return before, after, f"{name}: {format_value(before)} to {format_value(after)}"


def _transform_average(
    scenarios: Scenarios, average: tuple[Estimates, Array], scale: str
) -> tuple[Estimates, Array]:
    """Return an average on the scale on which two are subtracted, and the rows' values linearised there."""
    (estimates, values), family = average, scenarios.fitted.estimate.family
    if scale == "difference":
        return average
    if scenarios.scale.name == "linear":
        if (
            family.link_name.rpartition(" ")[2] != (link := "log" if scale == "ratio" else "logit")
            or family.is_location
        ):
            raise ADRError(
                f"With which='linear', scale={scale!r} needs the {link} link, not {family.link_name}."
            )
        return average
    if scale == "odds_ratio" and family.support != (0.0, 1.0):
        raise ADRError(
            f"scale='odds_ratio' needs probabilities, which the {family.label} family does not give. Use "
            "'ratio' or 'difference'."
        )
    if not ((means := estimates.values) > 0).all():
        raise ADRError(
            f"scale={scale!r} needs positive means, and one of the averages is {means.min():.4g}. Use "
            "'difference'."
        )
    slopes = 1 / means if scale == "ratio" else 1 / (means * (1 - means))
    return estimates.apply_elementwise(
        np.log(means) if scale == "ratio" else logit(means), slopes
    ), values * ((scenarios.shares > 0) @ slopes)


def compute_contrasts(
    fitted: Fitted, changes: Any, new: Any, by: Any, scale: str, which: str | None, alpha: float
) -> pd.DataFrame:
    check_choice("scale", scale, ("difference", "ratio", "odds_ratio"))
    contrasts = [changes] if isinstance(changes, Mapping) else changes
    if (
        not isinstance(contrasts, list | tuple)
        or not contrasts
        or not all(isinstance(each, Mapping) and each for each in contrasts)
    ):
        raise ADRError(
            f"changes must be a dict such as {{'dose': (0, 10)}}, or a list of them, not {changes!r}."
        )
    effects: EffectValues = {}
    with numerical_context():
        scenarios = Scenarios(fitted, new, by, which)
        for contrast in contrasts:
            names = check_variables(fitted, list(contrast))
            *states, labels = zip(
                *(_resolve_change(scenarios, name, contrast[name]) for name in names), strict=True
            )
            before, after = (
                _transform_average(
                    scenarios,
                    scenarios.compute_average(
                        scenarios.change_variables(dict(zip(names, state, strict=True)))
                    ),
                    scale,
                )
                for state in states
            )
            effects[", ".join(labels)] = _pack_values(
                after[0].subtract(before[0]), scenarios.compute_sampling_errors(after[1] - before[1])
            )
        table = create_effect_table(
            fitted, effects, scenarios.groups, scenarios.scale.columns, alpha, "contrast"
        )
        if scale != "difference":
            table[["estimate", "ci_lower", "ci_upper"]] = np.exp(table[["estimate", "ci_lower", "ci_upper"]])
            table["se"] *= table["estimate"]
    return table


def list_grid_values(scenarios: Scenarios, name: str, size: int) -> list[Any]:
    """Return a factor's levels, the values of a variable that has few, or else an even grid."""
    if (levels := get_levels(scenarios.fitted, name)) is not None:
        if not levels:
            raise ADRError(f"{name!r} is an identifier that only an expression reads, so it has no curve.")
        return list(levels)
    values = (
        scenarios.get_values(name) if scenarios.fitted.rows is None else scenarios.fitted.rows.frame[name]
    )
    if values.nunique() <= size // 2:
        return sorted(values.dropna().drop_duplicates().tolist())
    low, high = values.quantile([_TAIL_SHARE, 1 - _TAIL_SHARE]).tolist()
    low, high = (low, high) if low < high else (values.min(), values.max())
    grid = [low + (high - low) * (k / (size - 1)) for k in range(size - 1)] + [high]
    if not is_in_factor(scenarios.fitted, name):
        return grid
    # Only observed values are sure to give levels that the fit knows.
    observed = values.dropna().drop_duplicates().sort_values()
    return observed.iloc[np.unique(observed.searchsorted(grid).clip(max=len(observed) - 1))].tolist()


def compute_curves(
    fitted: Fitted, variables: Any, new: Any, by: Any, which: str | None, alpha: float, is_simultaneous: bool
) -> pd.DataFrame:
    """Return the partial dependence on one variable or two, or on those at the values that a dict gives."""
    names, family = check_variables(fitted, variables), fitted.estimate.family
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise ADRError(
            f"variables must name one variable or two different ones, not {format_names(names) or 'none'}."
        )
    size, df = (_CURVE_SIZE, _SURFACE_SIZE)[len(names) - 1], fitted.estimate.test_df
    with numerical_context():
        scenarios = Scenarios(
            fitted,
            new,
            by,
            which,
            MAX_AVERAGED_ROWS if by is not None else min(_CURVE_ROWS, _GRID_ROWS // size ** len(names)),
        )
        grid = list(
            product(
                *(
                    np.atleast_1d(variables[name]).tolist()
                    if isinstance(variables, Mapping)
                    else list_grid_values(scenarios, name, size)
                    for name in names
                )
            )
        )
        averages = [scenarios.compute_defined_average(dict(zip(names, point, strict=True))) for point in grid]
        estimates = join_estimates([each[0] for each in averages])
        values = _pack_values(
            estimates, np.array([scenarios.compute_sampling_errors(each[1]) for each in averages])
        ).reshape(3, -1)
        quantile = stdtrit(df, 1 - alpha / 2)
        quantile = (
            max(compute_simultaneous_quantile(estimates.deviations, alpha, df), quantile)
            if is_simultaneous
            else quantile
        )
        limits = compute_limits(values, quantile)
        if scenarios.scale.name == "mean" and np.isfinite(family.support[0]):
            corrected = np.clip(values[0] + values[2], values[0] / 4, (values[0] + 3 * family.support[1]) / 4)
            low, high = np.sort(family.compute_mean_limits(corrected, quantile * values[1]), axis=0)
            limits = np.array([np.minimum(low, values[0]), np.maximum(high, values[0])])
    table = pd.DataFrame(grid, columns=names)
    if scenarios.groups is not None:
        table = table.merge(scenarios.groups.to_frame(index=False), "cross", suffixes=("", " (observed)"))
    if len(scenarios.scale.columns) > 1:
        table = table.merge(
            pd.DataFrame({"response": scenarios.scale.columns}), "cross", suffixes=(" (variable)", "")
        )
    results = pd.DataFrame(
        {"estimate": values[0], "se": values[1], "ci_lower": limits[0], "ci_upper": limits[1]}
    )
    return table.merge(results, left_index=True, right_index=True, suffixes=(" (variable)", ""))
