"""Predictions and their averages, with standard errors, from one fit or a weighted sum of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from adrstats._data.sample import Sample, map_rows, split_rows
from adrstats._families.base import Family
from adrstats._inference.factored import factor_linearization
from adrstats._inference.posterior import Posterior
from adrstats._parallel import map_threads, sum_tuples
from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._solvers.model import Model
from adrstats._typing import Array

# Draws for the critical value of a simultaneous band, which they give to about 1%.
_DRAW_COUNT = 4000


class Points(NamedTuple):
    """Rows without a response, in standard units."""

    x: Array
    z: Array
    offset: Array  #: (n, K)
    random_codes: Array | None = None

    @classmethod
    def from_sample(cls, sample: Sample | Points) -> Points:
        return cls(sample.x, sample.z, sample.offset, sample.random_codes)

    def take_rows(self, rows: Array | slice) -> Points:
        return Points(
            self.x[rows],
            self.z[rows],
            self.offset[rows],
            None if self.random_codes is None else self.random_codes[rows],
        )


class Response(NamedTuple):
    """A function of eta at some rows, with its derivatives in eta and in the family's profiled parameters."""

    values: Array  #: (n, C)
    jacobian: Array  #: (n, C, K)
    shape_jacobian: Array  #: (n, C, r)


type ResponseFunction = Callable[[Points, Array], Response]


class Estimates(NamedTuple):
    """Values, and their change with each source of error (..., sources) and with the estimated bias."""

    values: Array
    deviations: Array
    bias: Array
    #: Where the sources of each member of a sum of fits begin.
    starts: tuple[int, ...] = (0,)

    @property
    def errors(self) -> Array:
        """The members' errors are taken as perfectly correlated, which bounds that of their sum."""
        return np.sqrt(np.add.reduceat(self.deviations**2, self.starts, axis=-1)).sum(axis=-1)

    def apply_linear(self, function: Callable[[Array], Array]) -> Estimates:
        """Return the estimates of a linear function of the leading axes."""
        return Estimates(function(self.values), function(self.deviations), function(self.bias), self.starts)

    def apply_elementwise(self, values: Array, slopes: Array) -> Estimates:
        """Return the estimates of a function with these values and derivatives, by the delta method."""
        return Estimates(values, slopes[..., None] * self.deviations, slopes * self.bias, self.starts)

    def subtract(self, other: Estimates) -> Estimates:
        return Estimates(
            self.values - other.values,
            self.deviations - other.deviations,
            self.bias - other.bias,
            self.starts,
        )


def join_estimates(parts: Sequence[Estimates]) -> Estimates:
    """Return estimates stacked along a new first axis."""
    values, deviations, bias = (np.array([part[field] for part in parts]) for field in range(3))
    return Estimates(values, deviations, bias, parts[0].starts)


def compute_simultaneous_quantile(deviations: Array, alpha: float, df: float) -> float:
    """Return the 1 - alpha quantile of the largest absolute t statistic of values with these deviations."""
    rows = deviations.reshape(-1, deviations.shape[-1])
    rows, rng = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300), np.random.default_rng(0)
    largest = np.abs(rows @ rng.standard_normal((rows.shape[1], _DRAW_COUNT))).max(axis=0, initial=0)
    return float(np.quantile(largest / np.sqrt(rng.chisquare(df, _DRAW_COUNT) / df), 1 - alpha))


def predict_eta(members: Sequence[tuple[float, Model]], points: Points) -> Array:
    """Return the weighted sum of the models' linear predictors, offset included."""
    return sum(
        (
            weight * (model.predict_fixed(points.x, points.z) + model.predict_random(points.random_codes))
            for weight, model in members
        ),
        points.offset,
    )


def compute_family_mean(family: Family, points: Points, eta: Array) -> Response:
    return Response(
        family.compute_mean(eta), family.compute_mean_jacobian(eta), family.compute_shape_jacobian(eta)
    )


def compute_linear_predictor(family: Family, points: Points, eta: Array) -> Response:
    matrix = family.reported_outputs
    shape_jacobian = np.zeros((len(eta), len(matrix), family.compute_shape_jacobian(eta[:1]).shape[2]))
    return Response(eta @ matrix.T, np.broadcast_to(matrix, (len(eta), *matrix.shape)), shape_jacobian)


@dataclass(frozen=True, eq=False)
class Predictor:
    members: Sequence[tuple[float, Posterior]]
    #: Fits at other dimensions, with their probabilities. Their departures count as errors of predictions.
    rivals: Sequence[tuple[float, Model]] = ()

    @cached_property
    def _starts(self) -> tuple[int, ...]:
        return tuple(
            np.cumsum([0, *(posterior.root.shape[1] - 1 for _, posterior in self.members[:-1])]).tolist()
        )

    @property
    def _width(self) -> int:
        posterior = max((posterior for _, posterior in self.members), key=lambda each: each.root.size)
        return posterior.root.shape[1] * posterior.linearization.model.family.output_count

    @cached_property
    def _factored(self) -> list[Linearization]:
        return [factor_linearization(posterior.linearization) for _, posterior in self.members]

    def _linearize_rows(self, points: Points) -> tuple[list[Jacobian], Array]:
        jacobians, eta = [], points.offset
        for (weight, _), linearization in zip(self.members, self._factored, strict=True):
            jacobians.append(linearization.compute_jacobian(points.x, points.z))
            eta = eta + weight * (jacobians[-1].eta + linearization.model.predict_random(points.random_codes))
        return jacobians, eta

    def _join_members(self, values: Array, parts: Sequence[Array]) -> Estimates:
        deviations = np.concatenate([part[..., :-1] for part in parts], axis=-1)
        return Estimates(values, deviations, np.sum([part[..., -1] for part in parts], axis=0), self._starts)

    def estimate_rows(self, points: Points, function: ResponseFunction) -> tuple[Estimates, Array]:
        """Return the estimates at a few rows, (n, C), and the variance that their deviations lack."""
        jacobians, eta = self._linearize_rows(points)
        response, parts, variance = function(points, eta), [], np.zeros(1)
        for (weight, posterior), jacobian in zip(self.members, jacobians, strict=True):
            deviations, own_variance = posterior.compute_deviations(jacobian, points.random_codes)
            parts.append(
                weight * (response.jacobian @ deviations + response.shape_jacobian @ posterior.shape_root)
            )
            variance = variance + weight * own_variance * response.jacobian[:, :, 0] ** 2
        for probability, model in self.rivals:
            change = predict_eta([(1.0, model)], points) - eta
            variance = variance + probability * (response.jacobian @ change[:, :, None])[:, :, 0] ** 2
        return self._join_members(response.values, parts), variance

    def predict_rows(self, points: Points, function: ResponseFunction) -> Array:
        """Return the values and their root mean squared errors, as (2, n, C)."""

        def predict_chunk(rows: slice) -> Array:
            estimates, variance = self.estimate_rows(points.take_rows(rows), function)
            return np.array(
                [estimates.values, np.hypot(np.hypot(estimates.errors, estimates.bias), np.sqrt(variance))]
            )

        return map_rows(predict_chunk, len(points.z), self._width, axis=1)

    def estimate_averages(
        self, points: Points, function: ResponseFunction, shares: Array
    ) -> tuple[Estimates, Array]:
        """Return the averages (G, C) under each column of `shares` (n × G), and the rows' values (n, C)."""

        def sum_chunk(rows: slice) -> tuple[Any, ...]:
            part, own_shares = points.take_rows(rows), shares[rows]
            jacobians, eta = self._linearize_rows(part)
            response = function(part, eta)
            weights = (own_shares[:, None, :, None] * response.jacobian.swapaxes(1, 2)[:, :, None]).reshape(
                *eta.shape, shares.shape[1] * response.values.shape[1]
            )
            by_shape = np.tensordot(own_shares, response.shape_jacobian, (0, 0))
            sums = (
                weight
                * (
                    posterior.sum_deviations(jacobian, part.random_codes, weights).reshape(
                        *by_shape.shape[:2], -1
                    )
                    + by_shape @ posterior.shape_root
                )
                for (weight, posterior), jacobian in zip(self.members, jacobians, strict=True)
            )
            return [response.values], *sums

        width = max(
            posterior.linearization.link.width + posterior.linearization.model.index.theta.size
            for _, posterior in self.members
        )
        chunks, *parts = sum_tuples(map_threads(sum_chunk, split_rows(len(shares), width + shares.shape[1])))
        values = np.concatenate(chunks)
        return self._join_members(shares.T @ values, parts), values


@dataclass(frozen=True, eq=False)
class PointPredictor:
    """Averages whose errors are NaN, for a link that has none and for curves that need none."""

    members: Sequence[tuple[float, Model]]

    def estimate_averages(
        self, points: Points, function: ResponseFunction, shares: Array
    ) -> tuple[Estimates, Array]:
        values = function(points, predict_eta(self.members, points)).values
        means = shares.T @ values
        return Estimates(means, np.full((*means.shape, 1), np.nan), np.zeros_like(means)), values
