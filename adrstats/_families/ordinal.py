"""Ordered classes, by the cumulative logit."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import expit, logit

from adrstats._data.sample import Sample
from adrstats._families.classes import ClassFamily
from adrstats._families.hessian import Derivatives
from adrstats._linalg.dense import add_ridge, compute_inverse_root
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._typing import Array, State

# A class that a fold lacks gets one row of this weight at eta = 0, which keeps its thresholds apart.
_ABSENT_WEIGHT = 0.1
_TOLERANCE, _MAX_ITERATIONS = 1e-10, 50


class _ThresholdIterate(Iterate):
    """The loss as a function of the thresholds t, with P(Y <= k) = expit(t_k - eta)."""

    def __init__(self, codes: Array, weights: Array, eta: Array, thresholds: Array) -> None:
        self.codes, self.weights, self.eta, self.thresholds = codes, weights, eta, thresholds
        padded = np.concatenate([[-np.inf], thresholds, [np.inf]])
        # P = upper - lower = upper (1 - lower) (1 - exp(-gap)), which keeps its precision in both tails.
        self.upper, self.lower_complement = expit(padded[codes + 1] - eta), expit(eta - padded[codes])
        self.gaps = np.diff(padded)
        probabilities = self.upper * self.lower_complement * -np.expm1(-self.gaps)[codes]
        self.objective = -2 * float(weights @ np.log(probabilities)) if (self.gaps > 0).all() else np.inf

    def _sum_thresholds(self, by_upper: Array, by_lower: Array) -> Array:
        count = len(self.gaps)
        return np.bincount(self.codes, by_upper, count)[:-1] + np.bincount(self.codes, by_lower, count)[1:]

    @cached_property
    def densities(self) -> Array:
        """The weighted logistic densities at each row's upper and lower threshold."""
        return np.array([self.weights * value * (1 - value) for value in (self.upper, self.lower_complement)])

    @property
    def density_slopes(self) -> Array:
        """The derivatives of `densities` in their thresholds."""
        return self.densities * [1 - 2 * self.upper, 2 * self.lower_complement - 1]

    @cached_property
    def inverse_root(self) -> Array:
        """That of the information in the thresholds, which is tridiagonal."""
        inverse = 1 / np.expm1(self.gaps)
        coupling = np.bincount(self.codes, self.weights, len(self.gaps)) * inverse * (1 + inverse)
        information = np.diag(self._sum_thresholds(*self.densities) + coupling[:-1] + coupling[1:])
        information -= np.diag(coupling[1:-1], 1) + np.diag(coupling[1:-1], -1)
        return compute_inverse_root(add_ridge(information, 1e-12))

    @property
    def scores(self) -> Array:
        """The weighted scores of each row's upper and lower threshold."""
        inverse = (1 / np.expm1(self.gaps))[self.codes]
        return self.weights * np.array([1 - self.upper + inverse, self.lower_complement - 1 - inverse])

    def compute_step(self, damping: float) -> Step:
        half = self.inverse_root @ self._sum_thresholds(*self.scores)
        direction = half @ self.inverse_root
        return Step(direction, float(half @ half), 5 / max(np.abs(direction).max(), 1e-12))

    def apply_step(self, direction: Array) -> Self:
        return type(self)(self.codes, self.weights, self.eta, self.thresholds + direction)

    def expand_thresholds(self, values: Array, row_count: int) -> Array:
        """Return values for the first rows' upper and lower thresholds, (2, n), as (thresholds, rows)."""
        codes, rows = self.codes[:row_count], np.arange(row_count)
        matrix = np.zeros((len(self.gaps) + 1, row_count))
        matrix[codes + 1, rows], matrix[codes, rows] = values[:, :row_count]
        return matrix[1:-1]


@dataclass(frozen=True, eq=False)
class Ordinal(ClassFamily):
    """The thresholds are profiled out of the derivatives, so they take the place of the intercept."""

    name = "ordinal"
    label = "ordinal"
    link_name = "cumulative logit"
    response_kind = "ordinal"
    is_coupled = True
    has_intercept = False
    has_relative_weights = True
    has_shape = True

    thresholds: Array = field(default_factory=lambda: np.zeros(0))

    def _compute_marginal_thresholds(self, sample: Sample) -> Array:
        totals = np.bincount(sample.y.astype(int), sample.weights, self.level_count) + _ABSENT_WEIGHT
        return logit(totals.cumsum()[:-1] / totals.sum())

    def initialize_shape(self, sample: Sample) -> Self:
        return replace(self, thresholds=self._compute_marginal_thresholds(sample))

    def _fit_thresholds(self, sample: Sample, eta: Array) -> _ThresholdIterate:
        codes = sample.y.astype(int)
        absent = np.flatnonzero(np.bincount(codes, minlength=self.level_count) == 0)
        weights = np.append(sample.weights, np.full(len(absent), _ABSENT_WEIGHT))
        create_iterate = partial(
            _ThresholdIterate, np.append(codes, absent), weights, np.append(eta, 0 * absent)
        )
        # The last solution on these rows is usually the nearest start. The optimum does not depend on it.
        start = create_iterate(sample.cache.get("thresholds", self.thresholds))
        if not start.objective < 2 * weights.sum() * math.log(self.level_count):  # worse than equal shares
            marginal = create_iterate(self._compute_marginal_thresholds(sample) + eta.mean())
            start = start if start.objective < marginal.objective else marginal
        fitted = minimize_newton(start, _TOLERANCE, _MAX_ITERATIONS).iterate
        if np.isfinite(fitted.objective):
            sample.cache["thresholds"] = fitted.thresholds
        return fitted

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        fitted, row_count = self._fit_thresholds(sample, eta), len(sample)
        score = (fitted.weights * (fitted.upper - fitted.lower_complement))[:row_count]
        weights = fitted.densities.sum(axis=0)[:row_count] + 1e-12 * sample.weights

        def whiten_thresholds(values: Array) -> Array:
            return fitted.inverse_root @ fitted.expand_thresholds(values, row_count)

        def absorb_thresholds(values: Array) -> Array:
            cross = whiten_thresholds(fitted.densities)
            return values - (values @ cross.T) @ (cross / weights)

        def compute_row_scores(values: Array) -> Array:
            return values * score + values @ whiten_thresholds(fitted.densities).T @ whiten_thresholds(
                fitted.scores
            )

        def pull_back_weights(values: Array) -> Array:
            slopes = fitted.density_slopes[:, :row_count] * values
            by_threshold = whiten_thresholds(slopes).sum(axis=1)
            return by_threshold @ whiten_thresholds(fitted.densities) - slopes.sum(axis=0)

        return Derivatives(
            fitted.objective,
            score[None],
            weights[None, None],
            absorb=absorb_thresholds,
            compute_row_scores=compute_row_scores,
            pull_back_weights=pull_back_weights,
        )

    def estimate_shape(self, sample: Sample, eta: Array, penalized_df: float) -> Self:
        return replace(self, thresholds=self._fit_thresholds(sample, eta).thresholds)

    def describe_shape(self, sample: Sample, eta: Array, y_scale: Array) -> dict[str, tuple[float, float]]:
        """Return the thresholds and their errors at a known eta. Their names have a field for each level."""
        errors = np.linalg.norm(self._fit_thresholds(sample, eta).inverse_root, axis=0).tolist()
        return {
            f"threshold {{{k}}} | {{{k + 1}}}": pair
            for k, pair in enumerate(zip(self.thresholds.tolist(), errors, strict=True))
        }

    def compute_shape_sensitivity(self, sample: Sample, eta: Array) -> tuple[Array, Array]:
        fitted = self._fit_thresholds(sample, eta)
        covariance = fitted.inverse_root.T @ fitted.inverse_root
        return covariance @ fitted.expand_thresholds(fitted.densities, len(sample)), covariance

    def _compute_cumulative(self, eta: Array) -> Array:
        """Return P(Y <= k) for k from -1 to the last class."""
        return expit(np.concatenate([[-np.inf], self.thresholds, [np.inf]]) - eta)

    def compute_mean(self, eta: Array) -> Array:
        padded = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        return expit(padded[1:] - eta) * expit(eta - padded[:-1]) * -np.expm1(-np.diff(padded))

    def compute_shape_jacobian(self, eta: Array) -> Array:
        cumulative = self._compute_cumulative(eta)[:, 1:-1]
        count = self.level_count
        return (cumulative * (1 - cumulative))[:, None] * (
            np.eye(count, count - 1) - np.eye(count, count - 1, -1)
        )

    def compute_mean_jacobian(self, eta: Array) -> Array:
        return -self.compute_shape_jacobian(eta).sum(axis=2, keepdims=True)

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array:
        codes = sample.y.astype(int)
        return self._compute_cumulative(eta)[np.arange(len(codes)), [codes, codes + 1]]

    def to_state(self) -> State:
        return {"level_count": self.level_count, "thresholds": self.thresholds}
