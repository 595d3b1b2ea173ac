"""What the families share whose shape parameters are estimated by maximum likelihood."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.base import MAX_LOG, Family
from adrstats._families.hessian import Derivatives, create_scalar_derivatives
from adrstats._linalg.dense import compute_eigenpairs
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._typing import Array, State

# Shape parameters are logarithms or logits, on which this step balances rounding against curvature.
_DIFFERENCE_STEP = 1e-3
_TOLERANCE, _MAX_ITERATIONS = 1e-4, 30


class _ShapeIterate(Iterate):
    """A function of a few bounded parameters, with derivatives by central differences."""

    def __init__(self, function: Callable[[Array], float], values: Array, bounds: Array) -> None:
        self.function, self.values, self.bounds = function, values, bounds
        self.objective = function(values)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the Hessian."""
        steps = _DIFFERENCE_STEP * np.eye(len(self.values))
        up, down = (
            np.array([self.function(self.values + sign * step) for step in steps]) for sign in (1, -1)
        )
        hessian = np.diag(up + down - 2 * self.objective)
        for a, b in combinations(range(len(steps)), 2):
            both = self.function(self.values + steps[a] + steps[b])
            hessian[a, b] = hessian[b, a] = both - up[a] - up[b] + self.objective
        return (up - down) / (2 * _DIFFERENCE_STEP), hessian / _DIFFERENCE_STEP**2

    def compute_step(self, damping: float) -> Step:
        gradient, hessian = self.derivatives
        is_free = np.where(gradient > 0, self.values > self.bounds[0], self.values < self.bounds[1])
        values, vectors = compute_eigenpairs(hessian * np.outer(is_free, is_free))
        direction = -(vectors @ (gradient * is_free) / (np.abs(values) + 1e-3)) @ vectors
        return Step(direction, -float(gradient @ direction) / 2, 2 / max(np.abs(direction).max(), 1e-12))

    def apply_step(self, direction: Array) -> Self:
        return type(self)(self.function, np.clip(self.values + direction, *self.bounds), self.bounds)


@dataclass(frozen=True, eq=False)
class ShapeFamily(Family):
    """One output, and prior weights that multiply the log likelihood."""

    has_shape = True
    risk_label = "mean -2 log likelihood"
    has_likelihood_risk = True
    #: The lower and the upper limits of `shape`.
    shape_bounds: ClassVar[tuple[tuple[float, ...], tuple[float, ...]]]

    #: The parameters, on scales on which they are unbounded in principle.
    shape: Array = field(default_factory=lambda: np.zeros(0))

    @abstractmethod
    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return d log likelihood / d eta and the expected information of each row, at unit weight."""

    @abstractmethod
    def report_shape(self, y_scale: float) -> dict[str, float]:
        """Return the parameters as users know them."""

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        score, information = self.compute_score_and_information(sample.y, eta[:, 0])
        losses = self.compute_loss(sample, eta)
        return create_scalar_derivatives(losses, sample.weights * score, sample.weights * information)

    def _create_iterate(self, sample: Sample, eta: Array, penalized_df: float) -> _ShapeIterate:
        def compute_objective(shape: Array) -> float:
            """The loss, and the part of the Laplace approximation that the shape sets through the weights."""
            family = replace(self, shape=shape)
            information = family.compute_score_and_information(sample.y[:200], eta[:200, 0])[1]
            return float(family.compute_loss(sample, eta).sum() + penalized_df * np.log(information.mean()))

        return _ShapeIterate(compute_objective, self.shape, np.array(self.shape_bounds))

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        start = self._create_iterate(sample, eta, penalized_df)
        tolerance = _TOLERANCE * (1 + 10 * penalized_df)
        return replace(self, shape=minimize_newton(start, tolerance, _MAX_ITERATIONS).iterate.values)

    def describe_shape(self, sample: Sample, eta: Array, y_scale: Array) -> dict[str, tuple[float, float]]:
        values, vectors = compute_eigenpairs(self._create_iterate(sample, eta, 0.0).derivatives[1] / 2)
        steps = vectors * _DIFFERENCE_STEP
        estimates = self.report_shape(float(y_scale))
        moved = [
            list(replace(self, shape=self.shape + step).report_shape(float(y_scale)).values())
            for step in steps
        ]
        slopes = (np.array(moved) - list(estimates.values())) / _DIFFERENCE_STEP
        errors = np.sqrt(1 / np.maximum(values, 1e-12) @ slopes**2)
        return {
            name: (value, float(error))
            for (name, value), error in zip(estimates.items(), errors, strict=True)
        }

    def to_state(self) -> State:
        return {"shape": self.shape}


@dataclass(frozen=True, eq=False)
class LogLinkFamily(ShapeFamily):
    """A response that is not negative, with the log link."""

    link_name = "log"
    support = (0.0, np.inf)

    def compute_start(self, sample: Sample) -> Array:
        return np.log((sample.y + np.average(sample.y, weights=sample.weights)) / 2 + 1e-100)[:, None]

    def compute_mean(self, eta: Array) -> Array:
        return np.exp(np.clip(eta, -MAX_LOG, MAX_LOG))

    def compute_mean_jacobian(self, eta: Array) -> Array:
        return self.compute_mean(eta)[:, :, None]

    def compute_mean_risk(self, sample: Sample, mean: Array) -> Array:
        return self.compute_risk(sample, np.log(np.maximum(mean, 1e-10 * sample.y.mean() + 1e-300)))
