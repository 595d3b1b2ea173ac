"""Overdispersed counts, with the shape estimated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, xlogy

from adrstats._data.sample import Sample
from adrstats._families import discrete
from adrstats._families.base import check_support
from adrstats._families.shape import LogLinkFamily
from adrstats._typing import Array


@dataclass(frozen=True, eq=False)
class NegativeBinomial(LogLinkFamily):
    """The variance is mean + alpha mean². The shape is log alpha."""

    name = "negative_binomial"
    label = "negative binomial"
    ratio_label = "rate ratio"
    is_discrete = True
    shape_bounds = ((-12.0,), (8.0,))

    @property
    def alpha(self) -> float:
        return math.exp(self.shape[0])

    def validate_response(self, y: Array, label: str) -> None:
        requirement = 'a negative binomial response is a count; family="tweedie" takes other values above 0'
        check_support(y, (y >= 0) & (y == np.round(y)), label, requirement)

    def initialize_shape(self, sample: Sample) -> Self:
        return replace(self, shape=np.zeros(1))

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        if "distinct counts" not in sample.cache:
            sample.cache["distinct counts"] = np.unique(sample.y, return_inverse=True)
        counts, positions = sample.cache["distinct counts"]
        size, mean = 1 / self.alpha, self.compute_mean(eta)[:, 0]
        constant = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1) - counts * math.log(size)
        logs = constant[positions] + sample.y * eta[:, 0] - (sample.y + size) * np.log1p(mean / size)
        return -2 * sample.weights * logs

    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        mean = self.compute_mean(eta)
        inflation = 1 + self.alpha * mean
        return (y - mean) / inflation, mean / inflation

    def report_shape(self, y_scale: float) -> dict[str, float]:
        return {"alpha": self.alpha}

    def compute_variance(self, eta: Array) -> Array:
        mean = self.compute_mean(eta)
        return mean * (1 + self.alpha * mean)

    def compute_deviance_residuals(self, sample: Sample, eta: Array) -> Array:
        y, mean, size = sample.y[:, None], self.compute_mean(eta), 1 / self.alpha
        deviance = 2 * (xlogy(y, y / mean) - (y + size) * np.log1p((y - mean) / (mean + size)))
        return np.sign(y - mean) * np.sqrt(sample.weights[:, None] * np.maximum(deviance, 0))

    def compute_quantiles(self, mean: Array, variance: Array, weights: Array, levels: Array) -> Array:
        return discrete.compute_count_quantiles(mean, variance, weights, levels)

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array | None:
        probability = 1 / (1 + self.alpha * self.compute_mean(eta)[:, 0])
        return discrete.compute_count_bounds(sample.y, "nbinom", 1 / self.alpha, probability)
