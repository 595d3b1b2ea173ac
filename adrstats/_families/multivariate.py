"""Several Gaussian responses with correlated errors."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.base import NOISE_FLOOR, Family
from adrstats._families.hessian import Derivatives
from adrstats._linalg.dense import add_diagonal, compute_inverse_root, compute_log_determinant
from adrstats._typing import Array, State

# Correlations are shrunk by this share, so that responses with an exact linear relation, such as the parts of
# a composition, have a likelihood.
_SHRINKAGE = 1e-4


@dataclass(frozen=True, eq=False)
class Multivariate(Family):
    """The loss of a row is r' Σ⁻¹ r + log |Σ|, for its residuals r and their covariance Σ."""

    name = "multivariate"
    label = "multivariate Gaussian"
    response_kind = "multivariate"
    is_location = True
    is_quadratic = True
    has_shape = True
    risk_label = "mean squared error over the variance, averaged over the responses"

    covariance: Array

    @property
    def output_count(self) -> int:
        return len(self.covariance)

    @cached_property
    def _inverse_root(self) -> Array:
        return compute_inverse_root(self.covariance)

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        whitened = self._inverse_root @ (sample.y - eta).T
        return sample.weights * (whitened * whitened).sum(axis=0) + compute_log_determinant(
            self._inverse_root
        )

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        precision = self._inverse_root.T @ self._inverse_root
        score = precision @ (sample.y - eta).T * sample.weights
        return Derivatives(
            float(self.compute_loss(sample, eta).sum()), score, precision[:, :, None] * sample.weights
        )

    def compute_risk(self, sample: Sample, eta: Array) -> Array:
        return sample.weights * ((sample.y - eta) ** 2).mean(axis=1)

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        residuals = (sample.y - eta).T
        residual_df = max(len(sample) - sample.z.shape[1] - penalized_df / self.output_count, 1.0)
        covariance = (residuals * sample.weights) @ residuals.T / residual_df
        return replace(
            self, covariance=add_diagonal(covariance, _SHRINKAGE * covariance.diagonal() + NOISE_FLOOR)
        )

    def describe_shape(self, sample: Sample, eta: Array, y_scale: Array) -> dict[str, tuple[float, float]]:
        """Return the residual s.d.s and correlations. Their names have a format field for each column."""
        deviations, root_count = np.sqrt(self.covariance.diagonal()), math.sqrt(len(sample))
        table = {
            f"residual s.d. of {{{k}}}": (value, value / math.sqrt(2) / root_count)
            for k, value in enumerate((deviations * y_scale).tolist())
        }
        for a, b in combinations(range(self.output_count), 2):
            correlation = float(self.covariance[a, b] / deviations[a] / deviations[b])
            table[f"residual correlation of {{{a}}} and {{{b}}}"] = (
                correlation,
                (1 - correlation**2) / root_count,
            )
        return table

    def compute_variance(self, eta: Array) -> Array:
        return np.broadcast_to(self.covariance.diagonal(), eta.shape)

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        constant = self.output_count * (math.log(2 * math.pi) - np.log(sample.weights))
        return -0.5 * float(np.sum(self.compute_loss(sample, eta) + constant))

    def to_state(self) -> State:
        return {"covariance": self.covariance}
