"""Proportions strictly between 0 and 1, with the precision estimated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, betaln, digamma, expit, logit

from adrstats._data.sample import Sample
from adrstats._families.base import check_support
from adrstats._families.shape import ShapeFamily
from adrstats._typing import Array

# The mean stays this many logits from 0, where both of the distribution's parameters are above 0.
_MAX_LOGIT = 30.0


def _compute_trigamma(values: Array) -> Array:
    """Return ψ'(x) by its recurrence and asymptotic series, to 1e-7. SciPy's takes twenty times as long."""
    inverse = 1 / (values + 4)
    series = inverse * (1 + inverse * (1 / 2 + inverse * (1 / 6 - inverse**2 * (1 / 30 - inverse**2 / 42))))
    return series + sum(1 / (values + k) ** 2 for k in range(4))


@dataclass(frozen=True, eq=False)
class Beta(ShapeFamily):
    """The logit link, and the variance mean (1 - mean) / (1 + precision). The shape is log precision."""

    name = "beta"
    label = "beta"
    link_name = "logit"
    support = (0.0, 1.0)
    has_relative_weights = True
    is_outlier_sensitive = False
    shape_bounds = ((-4.0,), (18.0,))

    @property
    def precision(self) -> float:
        return math.exp(self.shape[0])

    def validate_response(self, y: Array, label: str) -> None:
        requirement = 'a beta response lies strictly between 0 and 1; family="binomial" takes 0 and 1 too'
        check_support(y, (y > 0) & (y < 1), label, requirement)

    def initialize_shape(self, sample: Sample) -> Self:
        mean = sample.y.mean()
        return replace(self, shape=np.log([max(mean * (1 - mean) / (sample.y.var() + 1e-12) - 1, 0.5)]))

    def compute_start(self, sample: Sample) -> Array:
        return logit((sample.y + sample.y.mean()) / 2)[:, None]

    def _compute_parameters(self, eta: Array) -> tuple[Array, Array]:
        mean = self.compute_mean(eta)
        return self.precision * mean, self.precision * (1 - mean)

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        a, b = self._compute_parameters(eta[:, 0])
        return (
            -2 * sample.weights * ((a - 1) * np.log(sample.y) + (b - 1) * np.log1p(-sample.y) - betaln(a, b))
        )

    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        a, b = self._compute_parameters(eta)
        slope = a * b / self.precision
        return slope * (logit(y) - digamma(a) + digamma(b)), slope**2 * (
            _compute_trigamma(a) + _compute_trigamma(b)
        )

    def report_shape(self, y_scale: float) -> dict[str, float]:
        return {"precision": self.precision}

    def compute_mean(self, eta: Array) -> Array:
        return expit(np.clip(eta, -_MAX_LOGIT, _MAX_LOGIT))

    def compute_mean_risk(self, sample: Sample, mean: Array) -> Array:
        return self.compute_risk(sample, logit(np.clip(mean, 0, 1)))

    def compute_mean_jacobian(self, eta: Array) -> Array:
        mean = self.compute_mean(eta)
        return (mean * (1 - mean))[:, :, None]

    def compute_variance(self, eta: Array) -> Array:
        return self.compute_mean_jacobian(eta)[:, 0] / (1 + self.precision)

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array:
        return np.tile(betainc(*self._compute_parameters(eta[:, 0]), sample.y), (2, 1))
