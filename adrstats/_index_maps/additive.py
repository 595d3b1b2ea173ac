"""The additive model: a sum of smooths of single predictors, of which ℓ are in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adrstats._index_maps.base import Description, DescriptionInputs, get_coordinate_names
from adrstats._index_maps.columns import ColumnClass, ColumnMap, get_reported_order
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.scan import ScoreScan
from adrstats._linalg.dense import TINY
from adrstats._typing import Array

# A curve is straight if a line leaves less than this share of its variance.
_STRAIGHT_SHARE = 0.01
# A turn counts if the curve comes back by this share of its range, within the middle 96% of the rows.
_TURN_SHARE, _TAIL_SHARE = 0.1, 0.02
# A smooth's penalty is tuned, and so costs what a parameter does in Akaike's criterion. Without that, with
# five null predictors of eight, one entered in 12% of samples.
_SMOOTH_COST = 2.0
_SHAPES = frozendict(
    {(1,): "increasing", (-1,): "decreasing", (-1, 1): "falls, then rises", (1, -1): "rises, then falls"}
)


@dataclass(frozen=True, eq=False)
class AdditiveMap(ColumnMap):
    name = "additive"
    is_additive = True

    def compute_choice_cost(self, p: int) -> float:
        return super().compute_choice_cost(p) + _SMOOTH_COST * min(self.dim, p // 2)


@dataclass(frozen=True, eq=False)
class AdditiveClass(ColumnClass):
    name = "additive"
    is_identified = False
    map_type = AdditiveMap

    def propose_larger(self, index: ColumnMap | None, context: StartContext) -> list[ColumnMap]:
        gains = ScoreScan(context).compute_smooth_gains(context.x.T)
        return self.add_batch(index, gains, context, len(gains)) or self.add_columns(index, gains)

    def describe_index(self, index: ColumnMap, inputs: DescriptionInputs) -> list[Description]:
        order = get_reported_order(inputs.view)
        columns = index.columns[order]
        signs = np.sign(inputs.scaling.scale[columns])[:, None]
        curves = list(
            map(integrate_slopes, signs * inputs.x.T[columns], signs * inputs.slopes[order], strict=True)
        )
        variances = np.array([values.var() for _, values in curves])
        table: dict[str, Sequence[Any] | Array] = {
            "index": get_coordinate_names(index.dim),
            "share": variances / max(variances.sum(), TINY),
            "shape": [describe_shape(u, values) for u, values in curves],
        }
        caption = "A share is the variance of one smooth over the sum of their variances."
        return [Description("Smooths", [inputs.names[j] for j in columns], table, caption)]


def integrate_slopes(u: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the sorted points u, and the integral of the slopes up to each, by the trapezoid rule."""
    order = np.argsort(u)
    u, slopes = u[order], slopes[order]
    return u, np.concatenate([[0.0], np.cumsum(np.diff(u) * (slopes[1:] + slopes[:-1]) / 2)])


def describe_shape(u: Array, values: Array) -> str:
    """Return a few words on a curve, from its values at rising points u."""
    if not np.ptp(values):
        return "flat"
    correlation = np.corrcoef(u, values / np.ptp(values))[0, 1]
    if 1 - correlation**2 < _STRAIGHT_SHARE:
        kind = "step" if np.count_nonzero(np.diff(u)) == 1 else "linear"
        return f"{kind}, {'up' if correlation > 0 else 'down'}"
    cut = int(_TAIL_SHARE * len(values))
    middle = values[cut : len(values) - cut]
    runs = _find_runs(middle if np.ptp(middle) else values)
    return _SHAPES.get(runs, f"wavy, {len(runs) - 1} turns")


def _find_runs(values: Array) -> tuple[int, ...]:
    """Return the signs of a sequence's successive rises and falls, without the slight ones."""
    threshold, runs = _TURN_SHARE * np.ptp(values), [0]
    low = high = values[0]
    for value in values.tolist():
        low, high = min(low, value), max(high, value)
        if runs[-1] != 1 and value - low > threshold:
            runs.append(1)
            high = value
        elif runs[-1] != -1 and high - value > threshold:
            runs.append(-1)
            low = value
    return tuple(runs[1:])
