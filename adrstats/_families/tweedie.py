"""Positive amounts with exact zeros: the compound Poisson-gamma distribution, with its power estimated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, gammaln

from adrstats._data.sample import Sample
from adrstats._families.base import check_support
from adrstats._families.shape import LogLinkFamily
from adrstats._typing import Array

# The density's series is summed over this many terms, which span five standard deviations each way.
_TERM_COUNT = 21


def _sum_series(y: Array, dispersion: float, power: float) -> Array:
    """Return log Σ_j z^j / (j! Γ(j a)) - log y for y > 0, the part of the density that is free of the mean.

    The terms are near a normal curve around j = y^(2 - p) / (dispersion (2 - p)) (Dunn and Smyth, 2005).
    Where that curve is wide, every k-th term stands for k.
    """
    a, log_y = (2 - power) / (power - 1), np.log(y)
    log_z = a * log_y - a * math.log(power - 1) - (1 + a) * math.log(dispersion) - math.log(2 - power)
    mode = np.exp((2 - power) * log_y) / (dispersion * (2 - power))
    stride = np.maximum(np.round(np.sqrt(mode / (1 + a)) / 1.5), 1.0)
    terms = np.maximum(np.round(mode) - stride * (_TERM_COUNT // 2), 1.0) + np.outer(
        np.arange(_TERM_COUNT), stride
    )
    if (largest := terms.max(initial=0)) < terms.size:
        table = np.arange(largest + 1)
        logs = terms * log_z - (gammaln(table + 1) + gammaln(a * table))[terms.astype(int)]
    else:
        logs = terms * log_z - gammaln(terms + 1) - gammaln(a * terms)
    peak = logs.max(axis=0)
    return peak + np.log(stride * np.exp(logs - peak).sum(axis=0)) - log_y


@dataclass(frozen=True, eq=False)
class Tweedie(LogLinkFamily):
    """The variance is dispersion × mean^power, with the power between 1 and 2.

    The shape is the logarithm of the squared coefficient of variation at `mean_unit`, and logit(power - 1).
    """

    name = "tweedie"
    label = "Tweedie"
    has_relative_weights = True
    shape_bounds = ((-16.0, -4.0), (10.0, 4.0))

    mean_unit: float = 1.0

    @property
    def power(self) -> float:
        return 1 + float(expit(self.shape[1]))

    @property
    def dispersion(self) -> float:
        return math.exp(self.shape[0]) * self.mean_unit ** (2 - self.power)

    def validate_response(self, y: Array, label: str) -> None:
        check_support(y, y >= 0, label, "a Tweedie response must not be negative")

    def initialize_shape(self, sample: Sample) -> Self:
        return replace(self, shape=np.zeros(2), mean_unit=float(sample.y.mean()) or 1.0)

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        key, power = self.shape.tobytes(), self.power
        cached_key, series = sample.cache.get("tweedie series", (None, None))
        if cached_key != key:
            series, is_positive = np.zeros(len(sample)), sample.y > 0
            series[is_positive] = _sum_series(sample.y[is_positive], self.dispersion, power)
            sample.cache["tweedie series"] = key, series
        factor = np.exp((1 - power) * eta[:, 0]) / self.dispersion
        exponent = factor * (sample.y / (1 - power) - self.compute_mean(eta)[:, 0] / (2 - power))
        return -2 * sample.weights * (series + exponent)

    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean, factor = self.compute_mean(eta), np.exp((1 - self.power) * eta) / self.dispersion
        return factor * (y - mean), factor * mean

    def report_shape(self, y_scale: float) -> dict[str, float]:
        return {"power": self.power, "dispersion": self.dispersion}

    def compute_variance(self, eta: Array) -> Array:
        return self.dispersion * self.compute_mean(eta) ** self.power

    def to_state(self) -> dict[str, Array | float]:
        return {"shape": self.shape, "mean_unit": self.mean_unit}
