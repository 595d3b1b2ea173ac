"""Summaries of a column, such as mean() and quantile(), and the scalings that are built on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adrstats._formula.functions.vectors import convert_to_numeric
from adrstats._typing import Array, State


class Moments(NamedTuple):
    """Statistics of the finite rows of each column. Those of several partitions can be merged."""

    finite_count: int
    missing_count: int
    infinite_count: int
    total: Any
    centered_squares: Any  # the sum of squared deviations from the mean
    minimum: Any
    maximum: Any

    @property
    def mean(self) -> Any:
        return self.total / max(self.finite_count, 1)


class Distribution(NamedTuple):
    """What a function learns from. For partitioned data, `values` is a sample and `moments` is exact."""

    name: str  # for messages
    values: Array
    moments: Moments

    @property
    def finite_values(self) -> Array:
        return self.values[find_finite_rows(self.values)]


def find_finite_rows(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return is_finite if values.ndim == 1 else np.asarray(is_finite.all(axis=1))


def compute_moments(values: Array) -> Moments:
    is_finite = find_finite_rows(values)
    finite = values if is_finite.all() else values[is_finite]
    is_missing = np.isnan(values[~is_finite])
    missing_count = int(np.count_nonzero(is_missing if values.ndim == 1 else is_missing.any(axis=1)))
    total = finite.sum(axis=0)
    return Moments(
        len(finite),
        missing_count,
        len(is_missing) - missing_count,
        total,
        ((finite - total / max(len(finite), 1)) ** 2).sum(axis=0),
        finite.min(axis=0, initial=np.inf),
        finite.max(axis=0, initial=-np.inf),
    )


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the moments of the union of two sets of rows (Chan, Golub and LeVeque, 1979)."""
    count = first.finite_count + second.finite_count
    between = (first.mean - second.mean) ** 2 * (first.finite_count * second.finite_count / max(count, 1))
    return Moments(
        count,
        first.missing_count + second.missing_count,
        first.infinite_count + second.infinite_count,
        first.total + second.total,
        first.centered_squares + second.centered_squares + between,
        np.minimum(first.minimum, second.minimum),
        np.maximum(first.maximum, second.maximum),
    )


def _check_summary_argument(x: Distribution, na_rm: bool) -> None:
    if x.values.ndim != 1:
        raise ValueError("a summary takes one column")
    if x.moments.missing_count and not na_rm:
        raise ValueError(
            f"a summary in it meets {x.moments.missing_count:,} missing values. To skip them, pass "
            "na.rm=TRUE, as in mean(x, na.rm=TRUE)"
        )


def _wrap_moment_summary(compute: Callable[[Moments], Any]) -> Callable[..., Any]:
    def compute_summary(x: Distribution, *, na_rm: bool = False) -> Any:
        _check_summary_argument(x, na_rm)
        if x.moments.infinite_count:
            raise ValueError(f"a summary in it meets {x.moments.infinite_count:,} infinite values")
        return np.asarray(compute(x.moments)).tolist()

    return compute_summary


def _compute_variance(moments: Moments) -> Any:
    return moments.centered_squares / (moments.finite_count - 1)


def _compute_quantiles(x: Distribution, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = False) -> Any:
    _check_summary_argument(x, na_rm)
    probabilities = np.asarray(convert_to_numeric(probs))
    quantiles = np.quantile(x.values[~np.isnan(x.values)], probabilities)
    if not x.moments.infinite_count:  # a sample lacks the extremes
        quantiles = np.select(
            [probabilities == 0, probabilities == 1], [x.moments.minimum, x.moments.maximum], quantiles
        )
    return quantiles.tolist()


def _compute_median(x: Distribution, na_rm: bool = False) -> float:
    _check_summary_argument(x, na_rm)
    return float(np.nanmedian(x.values))


def _compute_interquartile_range(x: Distribution, na_rm: bool = False) -> float:
    lower, upper = _compute_quantiles(x, [0.25, 0.75], na_rm)
    return upper - lower


SUMMARIES: frozendict[str, Callable[..., Any]] = frozendict(
    {
        "mean": _wrap_moment_summary(lambda moments: moments.mean),
        "sum": _wrap_moment_summary(lambda moments: moments.total),
        "min": _wrap_moment_summary(lambda moments: moments.minimum),
        "max": _wrap_moment_summary(lambda moments: moments.maximum),
        "range": _wrap_moment_summary(lambda moments: [moments.minimum, moments.maximum]),
        "var": _wrap_moment_summary(_compute_variance),
        "sd": _wrap_moment_summary(lambda moments: np.sqrt(_compute_variance(moments))),
        "median": _compute_median,
        "quantile": _compute_quantiles,
        "IQR": _compute_interquartile_range,
    }
)


def learn_center(x: Distribution) -> State:
    return {"center": x.moments.mean, "scale": 1.0}


def learn_scale(x: Distribution, center: Any = True, scale: Any = True, ddof: int = 1) -> State:
    moments = x.moments
    center = (moments.mean if center else 0.0) if isinstance(center, bool) else convert_to_numeric(center)
    if scale is True:
        squares = moments.centered_squares + moments.finite_count * (moments.mean - center) ** 2
        deviation = np.sqrt(squares / (moments.finite_count - ddof))
        scale = np.where(moments.maximum > moments.minimum, deviation, 1.0)  # a constant is aliased later
    return {"center": center, "scale": 1.0 if scale is False else convert_to_numeric(scale)}


def learn_standardize(x: Distribution, center: bool = True, rescale: bool = True, ddof: int = 0) -> State:
    return learn_scale(x, True, rescale, ddof) | ({} if center else {"center": 0.0})


def shift_and_scale(x: Array, center: Any, scale: Any) -> Array:
    return (x - center) / scale
