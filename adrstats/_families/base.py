"""The protocol that every response family follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from adrstats._data.sample import Sample
from adrstats._data.scaling import RawData, compute_moments
from adrstats._errors import DataError
from adrstats._families.hessian import Derivatives
from adrstats._typing import Array, State

type ResponseKind = Literal["numeric", "multivariate", "binomial", "nominal", "ordinal", "survival"]

#: Residual variance below this share of the response's is rounding. Without it, exact data have no optimum.
NOISE_FLOOR = 1e-9
#: exp of this exceeds any count, and its cube still fits in a float.
MAX_LOG = 100.0


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A loss of the linear predictor eta, of shape (n_samples, n_outputs), and the distribution behind it.

    The loss is -2 log likelihood at unit dispersion, up to terms in the response alone. Shape parameters are
    fields, so `estimate_shape` returns a new family. All values are in the units of the `Sample`.
    """

    #: The key in the registry, and in saved fits.
    name: ClassVar[str]
    response_kind: ClassVar[ResponseKind] = "numeric"
    #: Whether the response may be shifted and rescaled, with eta following it.
    is_location: ClassVar[bool] = False
    #: Whether the loss is quadratic in eta, so that one Newton step is exact.
    is_quadratic: ClassVar[bool] = False
    #: Whether parameters that are profiled out couple the rows, so that all rows are needed at once.
    is_coupled: ClassVar[bool] = False
    #: Whether the loss depends on the level of eta.
    has_intercept: ClassVar[bool] = True
    #: Whether all outputs share one smoothing parameter, which makes the fit invariant to their rotation.
    has_shared_penalty: ClassVar[bool] = False
    #: Whether a gross error in the response has unbounded influence.
    is_outlier_sensitive: ClassVar[bool] = True
    #: Whether the response has a distribution around its mean for which limits can be given.
    has_observation_limits: ClassVar[bool] = True
    #: Whether those limits come from `compute_quantiles`, and not from the residuals.
    is_discrete: ClassVar[bool] = False
    #: Whether the response is a censored time, so that the mean is only a relative hazard.
    is_censored: ClassVar[bool] = False
    #: Whether a row's risk follows from its predicted mean alone.
    has_mean_risk: ClassVar[bool] = True
    #: Whether the family estimates shape parameters.
    has_shape: ClassVar[bool] = False
    risk_label: ClassVar[str] = "mean deviance"
    #: Whether the risk is a log likelihood, which unlike a deviance has no natural zero.
    has_likelihood_risk: ClassVar[bool] = False

    @property
    @abstractmethod
    def label(self) -> str:
        """The distribution's name, for the summary."""

    @property
    def link_name(self) -> str:
        return "identity"

    @property
    def output_count(self) -> int:
        return 1

    @property
    def dispersion_range(self) -> tuple[float, float]:
        """The limits of the factor by which the loss is divided."""
        return 1.0, 1.0

    @property
    def has_free_dispersion(self) -> bool:
        return self.dispersion_range[0] < 1 and math.isinf(self.dispersion_range[1])

    @property
    def has_relative_weights(self) -> bool:
        """Whether the unit of the prior weights is arbitrary. Otherwise they count trials or exposure."""
        return self.is_location or self.has_free_dispersion

    @property
    def is_probability(self) -> bool:
        """Whether `compute_mean` gives probabilities."""
        return False

    @property
    def ratio_label(self) -> str | None:
        """What the exponential of a linear coefficient is called, if it has a meaning."""
        return {"logit": "odds ratio", "log": "ratio"}.get(self.link_name)

    @property
    def overdispersed_alternative(self) -> str | None:
        """The name of the family to suggest if the dispersion is clearly above 1."""
        return None

    def describe_likelihood(self) -> str:
        """Return the distribution's name and fixed settings. Risks are comparable where they agree."""
        return self.label

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def offset_pattern(self) -> Array | None:
        """(n_outputs,): what an offset adds to each output, or None if it has no meaning."""
        return np.ones(self.output_count)

    @property
    def view_weights(self) -> Array:
        """(n_outputs,): how much each output counts when the directions are ordered by importance."""
        return np.ones(self.output_count)

    @property
    def reported_outputs(self) -> Array:
        """(n_reported, n_outputs): the combinations of the outputs that users see as the linear predictor."""
        return np.eye(self.output_count)

    def get_output_labels(self, response_labels: Sequence[object]) -> list[object]:
        """Return the names of `reported_outputs`, given the response's columns or levels."""
        return list(response_labels) if self.output_count > 1 else [""]

    def describe_mean(self, response: str, success: str | None) -> str:
        """Return what `compute_mean` is called, given the response's name and its level that counts as 1."""
        if self.is_probability:
            return f"P({response} = {success})" if success else f"P({response})"
        return response

    def describe_linear_predictor(self, response: str, success: str | None) -> str:
        if self.link_name == "identity":
            return self.describe_mean(response, success)
        return (
            f"log odds of {response}"
            if self.ratio_label == "odds ratio"
            else f"{self.link_name} of {self.describe_mean(response, success)}"
        )

    # Binding to data

    def bind_response(self, y: Array, level_count: int) -> Family:
        """Return the family for a response of this shape. `level_count` is 0 unless it has classes."""
        return self

    def validate_response(self, y: Array, label: str) -> None:
        """Refuse a response that the family cannot have produced."""
        return

    def compute_response_scaling(self, raw: RawData) -> tuple[Array, Array]:
        """Return the centre and the scale that standardise the response."""
        if not self.is_location:
            return np.array(0.0), np.array(1.0)
        return compute_moments(raw.y if raw.offset is None else (raw.y.T - raw.offset).T)

    def compute_output_scaling(self, y_center: Array, y_scale: Array) -> tuple[Array, Array]:
        """Return the centre and the scale, (n_outputs,) each, that take eta to the response's units."""
        return y_center + np.zeros(self.output_count), y_scale * np.ones(self.output_count)

    def compute_probe(self, y: Array) -> Array:
        """Return numbers that distinguish the responses, for the canonical order of the rows."""
        return y

    def initialize_shape(self, sample: Sample) -> Self:
        """Return the family with starting values that suit these rows."""
        return self

    def compute_start(self, sample: Sample) -> Array:
        """Return a linear predictor (n, n_outputs), offset included, at which the loss is finite."""
        return sample.offset

    # The loss

    @abstractmethod
    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        """Return each row's weighted loss, which is not finite where eta is outside the link's domain."""

    @abstractmethod
    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives: ...

    def compute_expected_weights(self, sample: Sample, eta: Array, weights: Array) -> Array:
        """Return the expectation given eta of a single output's Hessian `weights`, (n,).

        Working residuals are divided by it. An observed weight can be near 0 where the score is not, and
        would give them an infinite variance.
        """
        return weights

    def compute_risk(self, sample: Sample, eta: Array) -> Array:
        """Return each row's weighted loss as the tables report it, finite for every eta."""
        return self.compute_loss(sample, eta)

    def compute_mean_risk(self, sample: Sample, mean: Array) -> Array:
        """Return `compute_risk` from the predicted mean, (n, n_columns)."""
        return self.compute_risk(sample, mean)

    def adopt_shape(self, fitted: Family) -> Family:
        """Return the family with the shape parameters of a fit to much the same rows."""
        return fitted if self.has_shape else self

    def get_risk_unit(self, y_scale: Array) -> float:
        """Return the factor that takes `compute_risk` to the response's units."""
        return 1.0

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        """Return the family with the best shape parameters at eta, of which `penalized_df` were estimated."""
        return self

    def describe_shape(self, sample: Sample, eta: Array, y_scale: Array) -> dict[str, tuple[float, float]]:
        """Return the estimate and the standard error of each shape parameter, by name."""
        return {}

    def compute_log_likelihood(self, sample: Sample, eta: Array, trials: Array | None) -> float:
        """Return the log likelihood, with a free dispersion at its best value."""
        return -0.5 * float(self.compute_loss(sample, eta).sum())

    def compute_explained_share(self, risk: float, null_risk: float) -> float:
        """Return the share of the null model's risk that a fit removes, or Cox and Snell's R-squared."""
        if self.has_likelihood_risk:
            return float(-np.expm1(min(risk - null_risk, MAX_LOG)))
        return 1 - risk / max(null_risk, 1e-300)

    def compute_own_metrics(self, sample: Sample, means: Array, y_scale: Array) -> dict[str, Array]:
        """Return measures of held-out predictions, where squared error does not suit them."""
        return {}

    # Predictions

    def compute_mean(self, eta: Array) -> Array:
        """Return what `predict` gives, as (n, n_columns)."""
        return eta

    def compute_mean_jacobian(self, eta: Array) -> Array:
        """Return d mean / d eta, as (n, n_columns, n_outputs)."""
        return np.broadcast_to(np.eye(eta.shape[1]), (len(eta), eta.shape[1], eta.shape[1]))

    def compute_shape_jacobian(self, eta: Array) -> Array:
        """Return d mean / d shape, (n, n_columns, r), for the parameters of `compute_shape_sensitivity`."""
        return np.zeros((len(eta), self.compute_mean(eta[:1]).shape[1], 0))

    def compute_shape_sensitivity(self, sample: Sample, eta: Array) -> tuple[Array, Array]:
        """Return d shape / d eta (r × n) for profiled parameters that move the mean, and their covariance."""
        return np.zeros((0, len(sample))), np.zeros((0, 0))

    def compute_mean_limits(self, mean: Array, margin: Array) -> Array:
        """Return ``mean ∓ margin`` as (2, ...), made symmetric on a scale that keeps them in the support."""
        low, high = self.support
        signs = np.array([-1.0, 1.0]).reshape(2, *[1] * mean.ndim)
        if math.isinf(low):
            return mean + signs * margin
        if math.isinf(high):
            return mean * np.exp(signs * np.minimum(margin / (mean + 1e-300), MAX_LOG))
        odds = np.exp(signs * np.minimum(margin / (mean * (1 - mean) + 1e-300), MAX_LOG))
        return mean * odds / (1 - mean + mean * odds)

    def compute_variance(self, eta: Array) -> Array:
        """Return the response's variance at unit weight, up to a constant factor, as (n, n_columns)."""
        return np.ones_like(self.compute_mean(eta))

    def compute_residuals(self, sample: Sample, eta: Array) -> Array:
        """Return the response less its fitted mean, as (n, n_columns)."""
        return sample.y.reshape(len(eta), -1) - self.compute_mean(eta)

    def compute_deviance_residuals(self, sample: Sample, eta: Array) -> Array:
        """Return signed roots of each row's weighted deviance, as (n, n_columns)."""
        return self.compute_residuals(sample, eta) * np.sqrt(
            sample.weights[:, None] / self.compute_variance(eta)
        )

    def compute_quantiles(self, mean: Array, variance: Array, weights: Array, levels: Array) -> Array:
        """Return quantiles (levels × n) of a discrete response with this mean and variance."""
        raise NotImplementedError

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array | None:
        """Return P(Y < y) and P(Y <= y) as (2, n), where quantile residuals suit the family."""
        return None

    # Storage

    def to_state(self) -> State:
        """Return the plain values from which `from_state` rebuilds the family."""
        return {}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


def check_support(y: Array, is_valid: Array, label: str, requirement: str) -> None:
    """Refuse a response with invalid values, naming the column and the first few."""
    if is_valid.all():
        return
    values = np.unique(y[~is_valid])
    shown = ", ".join(f"{value:g}" for value in values[:5]) + (", ..." if len(values) > 5 else "")
    raise DataError(
        f"The response {label!r} has {shown} in {np.count_nonzero(~is_valid):,} of {len(y):,} rows, "
        f"but {requirement}."
    )
