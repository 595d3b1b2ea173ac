"""Least squares."""

import math
from dataclasses import dataclass

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.base import NOISE_FLOOR, Family
from adrstats._families.hessian import Derivatives
from adrstats._families.multivariate import Multivariate
from adrstats._typing import Array


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """The normal distribution with the identity link."""

    name = "gaussian"
    label = "Gaussian"
    response_kind = "multivariate"
    is_location = True
    is_quadratic = True
    dispersion_range = (NOISE_FLOOR, math.inf)
    risk_label = "mean squared error"

    def bind_response(self, y: Array, level_count: int) -> Family:
        return self if y.ndim == 1 else Multivariate(np.eye(y.shape[1]))

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        return sample.weights * (sample.y - eta[:, 0]) ** 2

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        residuals = sample.y - eta[:, 0]
        score = sample.weights * residuals if sample.is_weighted else residuals
        return Derivatives(
            float(score @ residuals), score[None], sample.weights[None, None], not sample.is_weighted
        )

    def get_risk_unit(self, y_scale: Array) -> float:
        return float(y_scale) ** 2

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        variance = max(float(self.compute_loss(sample, eta).mean()), 1e-300)
        return -0.5 * float(
            len(sample) * (math.log(2 * math.pi * variance) + 1) - np.log(sample.weights).sum()
        )
