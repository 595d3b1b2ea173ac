"""A conditional quantile, by a smoothed pinball loss."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, ndtri
lazy from scipy.optimize import brentq

from adrstats._checks import check_number
from adrstats._data.sample import Sample
from adrstats._families.student_t import RobustLocationFamily
from adrstats._typing import Array, State

# At this many bandwidths from a residual its smoothed indicator is 0 or 1 to rounding.
_MAX_SHIFT = 60.0
# It keeps the information positive definite, and overstates it by about this share.
_MIN_CURVATURE_SHARE = 0.02
# Residuals enter the scale clipped to this many times their median size. Gross errors would otherwise widen
# the bandwidth until the loss is quadratic.
_MAX_RESIDUAL = 10.0


@dataclass(frozen=True, eq=False)
class Quantile(RobustLocationFamily):
    """The family of the conditional quantile at level `q`.

    The pinball loss is smoothed over a bandwidth that shrinks with the number of rows, and is shifted so that
    a share `q` of the rows lies below the fit.

    Parameters
    ----------
    q : float
        The level, strictly between 0 and 1.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> result = adr.fit("mpg ~ weight + model_year", cars, family=adr.Quantile(0.9))
    >>> round(float((cars.mpg < result.fittedvalues).mean()), 1)
    0.9
    """

    name = "quantile"
    risk_label = "mean pinball loss"
    has_likelihood_risk = False
    shape_bounds = ((-10.0,), (12.0,))

    q: float = 0.5
    #: The bandwidth of the smoothing and the shift of the residuals, in units of the scale.
    bandwidth: float = 1.0
    shift: float = 0.0

    def __init__(
        self, q: float, *, shape: Array | None = None, bandwidth: float = 1.0, shift: float = 0.0
    ) -> None:
        shape = np.zeros(1) if shape is None else shape
        vars(self).update(q=check_number("q", q, 0, 1), shape=shape, bandwidth=bandwidth, shift=shift)

    def __repr__(self) -> str:
        return f"Quantile({self.q!r})"

    @property
    def label(self) -> str:
        return f"quantile {self.q:g}"

    def describe_mean(self, response: str, success: str | None) -> str:
        return f"{self.q:g} quantile of {response}"

    @cached_property
    def _normal_density(self) -> float:
        return math.exp(-(ndtri(self.q) ** 2) / 2) / math.sqrt(2 * math.pi)

    @property
    def _learning_rate(self) -> float:
        """The power of the likelihood at which, for normal noise, its information is its score's variance."""
        return self._normal_density**2 / (self.q * (1 - self.q))

    def initialize_shape(self, sample: Sample) -> Self:
        # The mean pinball loss of normal noise is its standard deviation times the density at the quantile.
        # The bandwidth is that deviation times n^(-1/3), the rate at which the coefficients' error is least.
        bandwidth = (5 / len(sample)) ** (1 / 3) / (2 * self._normal_density)
        return replace(self, shape=np.log([self._normal_density]), bandwidth=bandwidth)

    def compute_start(self, sample: Sample) -> Array:
        return sample.offset + np.quantile(sample.y - sample.offset[:, 0], self.q)

    def _standardize(self, y: Array, eta: Array) -> Array:
        return (y - eta) * math.exp(-self.shape[0]) + self.shift

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        values = self._standardize(sample.y, eta[:, 0])
        smoothed = (self.q - 1) * values + self.bandwidth * np.logaddexp(0, values / self.bandwidth)
        return 2 * self._learning_rate * sample.weights * (smoothed + self.shape[0])

    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        above, inverse_scale = expit(self._standardize(y, eta) / self.bandwidth), math.exp(-self.shape[0])
        # Most rows have nearly no curvature, so each gets a share of its mean under normal noise.
        density = above * (1 - above) / self.bandwidth + _MIN_CURVATURE_SHARE * self._normal_density**2
        factor = self._learning_rate * inverse_scale
        return factor * (above + self.q - 1), factor * inverse_scale * density

    def compute_expected_weights(self, sample: Sample, eta: Array, weights: Array) -> Array:
        """Return the score's variance, which is the expected curvature under normal noise."""
        return sample.weights * self._learning_rate * (self._normal_density * math.exp(-self.shape[0])) ** 2

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        """Return the scale, and the shift at which the best intercept has a share q of the rows below."""
        residuals, shares = sample.y - eta[:, 0], sample.weights / sample.weights.sum()
        residuals = residuals - np.quantile(residuals, self.q, weights=shares, method="inverted_cdf")
        limit = _MAX_RESIDUAL * np.median(np.abs(residuals[residuals != 0])) if residuals.any() else 0.0
        losses = np.clip(residuals, -limit, limit) * (self.q - (residuals < 0))
        # The fit has spent degrees of freedom on these residuals.
        scale = shares @ losses / max(1 - penalized_df / len(sample), 0.5)
        log_scale = max(math.log(scale + 1e-300), self.shape_bounds[0][0])
        values = residuals * math.exp(-log_scale) / self.bandwidth
        shift = brentq(
            lambda shift: shares @ expit(values + shift) + self.q - 1, -_MAX_SHIFT, _MAX_SHIFT, xtol=1e-4
        )
        return replace(self, shape=np.array([log_scale]), shift=shift * self.bandwidth)

    def compute_risk(self, sample: Sample, eta: Array) -> Array:
        residuals = sample.y - eta[:, 0]
        return sample.weights * residuals * (self.q - (residuals < 0))

    def compute_own_metrics(self, sample: Sample, means: Array, y_scale: Array) -> dict[str, Array]:
        return {
            "pinball loss": y_scale
            * self.compute_risk(sample, means).sum(keepdims=True)
            / sample.weights.sum(),
            "share below the quantile": np.average(
                sample.y < means[:, 0], weights=sample.weights, keepdims=True
            ),
        }

    def get_risk_unit(self, y_scale: Array) -> float:
        return float(y_scale)

    def report_shape(self, y_scale: float) -> dict[str, float]:
        return {}

    def describe_shape(self, sample: Sample, eta: Array, y_scale: Array) -> dict[str, tuple[float, float]]:
        return {}

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        """Return the likelihood of the asymmetric Laplace distribution, as quantreg does."""
        scale = max(float(self.compute_risk(sample, eta).mean()), 1e-300)
        return len(sample) * (math.log(self.q * (1 - self.q) / scale) - 1)

    def to_state(self) -> State:
        return {"q": self.q, "shape": self.shape, "bandwidth": self.bandwidth, "shift": self.shift}
