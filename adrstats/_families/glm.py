"""Generalised linear families."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from adrstats._data.sample import Sample
from adrstats._families import discrete
from adrstats._families.base import MAX_LOG, NOISE_FLOOR, Family, check_support
from adrstats._families.glm_sources import GLMSource, decode_source
from adrstats._families.hessian import Derivatives, create_scalar_derivatives
from adrstats._typing import Array, State

# Means are held this far inside their domain, relative to the response's mean, so that separation leaves
# every weight and deviance finite.
_MARGIN = 1e-10


@dataclass(frozen=True, eq=False)
class GLM(Family):
    """A family with a free dispersion, such as the gamma or the inverse Gaussian."""

    name = "glm"

    source: GLMSource
    #: The mean absolute response and the mean null deviance, which make margins and floors free of units.
    mean_unit: float = 1.0
    loss_unit: float = 1.0

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def link_name(self) -> str:
        return self.source.link_label.lower()

    @property
    def dispersion_range(self) -> tuple[float, float]:
        return NOISE_FLOOR * min(self.loss_unit, 1.0), math.inf

    @cached_property
    def support(self) -> tuple[float, float]:
        return (-math.inf if self.source.kind == "Gaussian" else 0.0), math.inf

    @cached_property
    def _mean_range(self) -> tuple[float, float]:
        low, high = self.support
        low = 0.0 if self.source.is_log_link else low
        return low + _MARGIN * self.mean_unit, min(high - _MARGIN, math.exp(MAX_LOG))

    def validate_response(self, y: Array, label: str) -> None:
        power = self.source.settings.get("var_power", 0)
        if self.source.kind in ("Gamma", "InverseGaussian") or power >= 2:
            check_support(y, y > 0, label, f"a {self.label} response must be positive")
        elif self.support[0] == 0:
            check_support(y, y >= 0, label, f"a {self.label} response must not be negative")

    def initialize_shape(self, sample: Sample) -> Self:
        family = replace(self, mean_unit=float(np.abs(sample.y).mean()) or 1.0)
        eta = np.full((len(sample), 1), family._apply_link(np.average(sample.y, weights=sample.weights)))
        return replace(family, loss_unit=float(family.compute_risk(sample, eta).mean()))

    def _apply_link(self, mean: Array) -> Array:
        return self.source.apply_link(np.clip(mean, *self._mean_range))

    def compute_start(self, sample: Sample) -> Array:
        mean = np.average(sample.y, weights=sample.weights)
        floor = -math.inf if self._mean_range[0] < 0 else self.mean_unit / 10
        return self._apply_link(np.maximum((sample.y + mean) / 2, floor))[:, None]

    def _invert_link(self, eta: Array) -> tuple[Array, Array]:
        """Return the mean held inside its range, and whether eta is in the link's domain."""
        mean, (low, high) = self.source.invert_link(eta[:, 0]), self.support
        is_valid = (mean >= low) & (mean <= high) & np.isfinite(mean)
        if self.source.is_power_link and low == 0:
            is_valid &= eta[:, 0] > 0
        return np.clip(np.where(np.isnan(mean), self._mean_range[0], mean), *self._mean_range), is_valid

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        mean, is_valid = self._invert_link(eta)
        return np.where(is_valid, sample.weights * self.source.compute_deviance(sample.y, mean), np.inf)

    def compute_risk(self, sample: Sample, eta: Array) -> Array:
        return sample.weights * self.source.compute_deviance(sample.y, self._invert_link(eta)[0])

    def compute_mean_risk(self, sample: Sample, mean: Array) -> Array:
        return sample.weights * self.source.compute_deviance(sample.y, np.clip(mean[:, 0], *self._mean_range))

    def describe_likelihood(self) -> str:
        shapes = list(self.source.settings.items())[:1]
        return self.source.kind + "".join(f" with {key} = {value:g}" for key, value in shapes)

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        mean, is_valid = self._invert_link(eta)
        slope = 1.0 / self.source.differentiate_link(mean)
        factor = sample.weights * slope / self.source.compute_variance(mean)
        losses = np.where(is_valid, sample.weights * self.source.compute_deviance(sample.y, mean), np.inf)
        return create_scalar_derivatives(losses, factor * (sample.y - mean), factor * slope)

    def compute_mean(self, eta: Array) -> Array:
        return self._invert_link(eta)[0][:, None]

    def compute_mean_jacobian(self, eta: Array) -> Array:
        return (1.0 / self.source.differentiate_link(self._invert_link(eta)[0]) + np.zeros(len(eta)))[
            :, None, None
        ]

    def compute_mean_limits(self, mean: Array, margin: Array) -> Array:
        shape, mean = mean.shape, np.clip(mean.ravel(), *self._mean_range)
        ends = self._apply_link(mean) + np.outer(
            [-1, 1], margin.ravel() * self.source.differentiate_link(mean)
        )
        limits, is_valid = self._invert_link(ends.reshape(-1, 1))
        limits = np.where(is_valid, limits, np.repeat(self._mean_range, len(mean)))
        return limits.reshape(2, *shape)

    def compute_variance(self, eta: Array) -> Array:
        return self.source.compute_variance(self._invert_link(eta)[0])[:, None]

    def compute_deviance_residuals(self, sample: Sample, eta: Array) -> Array:
        return np.sign(self.compute_residuals(sample, eta)) * np.sqrt(self.compute_risk(sample, eta))[:, None]

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        scale = float(self.compute_risk(sample, eta).mean()) if self.has_free_dispersion else 1.0
        mean = self._invert_link(eta)[0]
        logs = self.source.compute_log_densities(sample.y, mean, sample.weights, max(scale, 1e-300))
        return float(logs.sum())

    def to_state(self) -> State:
        return self.source.to_state() | {"mean_unit": self.mean_unit, "loss_unit": self.loss_unit}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(decode_source(state), state["mean_unit"], state["loss_unit"])


@dataclass(frozen=True, eq=False)
class Count(GLM):
    """The Poisson family, or the negative binomial with a given shape. Overdispersion raises the penalty."""

    name = "count"
    is_discrete = True
    dispersion_range = (1.0, math.inf)

    @property
    def ratio_label(self) -> str | None:
        return "rate ratio" if self.link_name == "log" else None

    @property
    def overdispersed_alternative(self) -> str | None:
        return "negative_binomial" if self.source.kind == "Poisson" else None

    def compute_quantiles(self, mean: Array, variance: Array, weights: Array, levels: Array) -> Array:
        return discrete.compute_count_quantiles(mean, variance, weights, levels)

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array | None:
        counts, mean = sample.y * sample.weights, self._invert_link(eta)[0] * sample.weights
        if self.source.kind == "Poisson":
            return discrete.compute_count_bounds(counts, "poisson", mean)
        size = sample.weights / self.source.settings["alpha"]
        return discrete.compute_count_bounds(counts, "nbinom", size, size / (size + mean))


@dataclass(frozen=True, eq=False)
class Binomial(GLM):
    """Proportions, with the numbers of trials as weights."""

    name = "binomial"
    response_kind = "binomial"
    is_discrete = True
    is_outlier_sensitive = False
    is_probability = True
    support = (0.0, 1.0)

    #: Whether each row is a success or a failure, so that overdispersion cannot show.
    is_binary: bool = False

    @property
    def dispersion_range(self) -> tuple[float, float]:
        return 1.0, 1.0 if self.is_binary else math.inf

    @property
    def ratio_label(self) -> str | None:
        return {"logit": "odds ratio", "log": "risk ratio"}.get(self.link_name)

    def validate_response(self, y: Array, label: str) -> None:
        requirement = (
            "a Binomial response must lie between 0 and 1; give counts as cbind(successes, failures)"
        )
        check_support(y, (y >= 0) & (y <= 1), label, requirement)

    def initialize_shape(self, sample: Sample) -> Self:
        return replace(self, is_binary=bool(((sample.y == 0) | (sample.y == 1)).all()))

    def compute_start(self, sample: Sample) -> Array:
        return self._apply_link((sample.y + np.average(sample.y, weights=sample.weights) + 0.05) / 2.1)[
            :, None
        ]

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        if not self.is_binary or not self.source.is_logit_link:
            return super().compute_derivatives(sample, eta)
        # The canonical link needs no clipping, so the loss keeps its slope under separation.
        signs = 2 * sample.y - 1
        margins = signs * eta[:, 0]
        errors = expit(-margins)
        losses = 2 * sample.weights * (np.maximum(-margins, 0) - np.log1p(-np.minimum(errors, 1 - errors)))
        weights = sample.weights * np.maximum(errors * (1 - errors), _MARGIN)
        return create_scalar_derivatives(losses, sample.weights * signs * errors, weights)

    def compute_quantiles(self, mean: Array, variance: Array, weights: Array, levels: Array) -> Array:
        return discrete.compute_proportion_quantiles(mean, variance, weights, levels)

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array | None:
        trials = np.ones(len(sample)) if self.is_binary else np.round(sample.weights)
        return discrete.compute_count_bounds(sample.y * trials, "binom", trials, self._invert_link(eta)[0])

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        # As in R, the weights stand for the trials where none are given.
        size, mean = sample.weights if trials is None else trials, self._invert_link(eta)[0]
        return float(sample.weights / size @ self.source.compute_log_densities(sample.y, mean, size, 1.0))

    def to_state(self) -> State:
        return super().to_state() | {"is_binary": self.is_binary}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return replace(super().from_state(state), is_binary=state["is_binary"])


def create_glm(source: GLMSource) -> GLM:
    """Return the family that suits the source's distribution."""
    if source.kind == "Binomial":
        return Binomial(source)
    return Count(source) if source.kind in ("Poisson", "NegativeBinomial") else GLM(source)
