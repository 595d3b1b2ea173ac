"""A Gaussian response whose mean and standard deviation both depend on the index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from adrstats._data.sample import Sample
from adrstats._families.base import MAX_LOG, Family
from adrstats._families.hessian import Derivatives
from adrstats._typing import Array, State

# Without a floor on the variance, as a share of the response's, the likelihood has a pole at every row.
_MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class LocationScale(Family):
    """The outputs are the mean and the log standard deviation.

    Where the mean passes through a row, the likelihood gains without bound from a vanishing variance. So, as
    in REML, the loss adds the variance of the fitted mean to each squared residual.
    """

    name = "location_scale"
    label = "Gaussian location-scale"
    link_name = "identity and log"
    is_location = True
    output_count = 2
    risk_label = "mean -2 log likelihood of the standardised response"
    has_likelihood_risk = True
    has_mean_risk = False
    has_shape = True

    #: The variance of the fitted mean, and a row's mean leverage, which is what that adds to a row's loss.
    mean_variance: float = 0.0
    leverage: float = 0.0

    @property
    def offset_pattern(self) -> Array:
        return np.array([1.0, 0.0])

    @property
    def view_weights(self) -> Array:
        """The directions of the mean come first, so that those after them move the spread alone."""
        return np.array([1.0, 0.01])

    def get_output_labels(self, response_labels: Sequence[object]) -> list[object]:
        return ["mean", "log s.d."]

    def describe_linear_predictor(self, response: str, success: str | None) -> str:
        return f"mean and log s.d. of {response}"

    def compute_output_scaling(self, y_center: Array, y_scale: Array) -> tuple[Array, Array]:
        return np.array([y_center, np.log(y_scale)]), np.array([y_scale, 1.0])

    def compute_variance(self, eta: Array) -> Array:
        return np.exp(np.minimum(2 * eta[:, 1:], MAX_LOG)) + _MIN_VARIANCE

    def compute_risk(self, sample: Sample, eta: Array) -> Array:
        variance = self.compute_variance(eta)[:, 0] / sample.weights
        return (sample.y - eta[:, 0]) ** 2 / variance + np.log(2 * math.pi * variance)

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        # The leverage is taken off again, since the marginal likelihood already charges for it.
        excess = self.mean_variance * sample.weights / self.compute_variance(eta)[:, 0] - self.leverage
        return self.compute_risk(sample, eta) + excess

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        leverage = min(penalized_df / self.output_count / len(sample), 0.5)
        precision = float(np.mean(sample.weights / self.compute_variance(eta)[:, 0]))
        return replace(self, mean_variance=leverage / precision, leverage=leverage)

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        return -0.5 * float(self.compute_risk(sample, eta).sum())

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        variance, residuals = self.compute_variance(eta)[:, 0], sample.y - eta[:, 0]
        precision, slope = sample.weights / variance, 1 - _MIN_VARIANCE / variance
        weights = np.zeros((2, 2, len(sample)))
        weights[0, 0], weights[1, 1] = precision, 2 * slope**2 + 1e-12
        score = np.array(
            [precision * residuals, slope * (precision * (residuals**2 + self.mean_variance) - 1)]
        )
        return Derivatives(float(self.compute_loss(sample, eta).sum()), score, weights)

    def compute_mean(self, eta: Array) -> Array:
        return eta[:, :1]

    def compute_mean_jacobian(self, eta: Array) -> Array:
        return np.broadcast_to([[1.0, 0.0]], (len(eta), 1, 2))

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array:
        return np.tile(ndtr(self.compute_deviance_residuals(sample, eta).T), (2, 1))

    def to_state(self) -> State:
        return {"mean_variance": self.mean_variance, "leverage": self.leverage}
