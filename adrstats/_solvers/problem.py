"""One set of rows under one family, with the scales that make every penalty and tolerance free of units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample, split_rows
from adrstats._errors import DataError
from adrstats._families.base import Family
from adrstats._optimize import OptimizeResult
from adrstats._solvers.irls import CoefficientIterate, FeatureBatch, Likelihood, fit_coefficients
from adrstats._typing import Array

# The ridge on unpenalised terms, as a share of the intercept's information. It only keeps the coefficient of
# a separated level finite.
FLAT_RIDGE = 1e-10
# A log penalty over the intercept's information lies in this range. Below it rounding swamps the ridge, and
# above it the link is flat.
_LOG_PENALTY_RANGE = (-23.0, 6.0)
# The spread of an index is measured on this many rows for its penalty: enough to know it to a few percent.
REFERENCE_ROWS = 500
# An intercept and a shape are nearly orthogonal, so this many alternations converge.
_CONSTANT_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Problem:
    sample: Sample
    #: (K,): the mean Hessian weight of a row under the intercept alone.
    information_unit: Array
    #: The mean loss there if the dispersion is free, and otherwise 1.
    loss_unit: float
    #: Coefficients of the linear terms at which the loss is finite, and that loss.
    fallback: tuple[Array, float]
    is_coupled: bool

    @cached_property
    def reference(self) -> Array:
        return self.sample.sample_rows(REFERENCE_ROWS).x

    @cached_property
    def log_penalty_range(self) -> tuple[float, float]:
        total = math.log(self.information_unit.mean() * len(self.sample))
        return total + _LOG_PENALTY_RANGE[0], total + _LOG_PENALTY_RANGE[1]

    def get_flat_ridge(self, family: Family) -> Array:
        """Return the ridge on the linear terms, (q, K). An intercept that the loss ignores is held at 0."""
        ridge = np.tile(FLAT_RIDGE * len(self.sample) * self.information_unit, (self.sample.z.shape[1], 1))
        if not family.has_intercept:
            ridge[0] = len(self.sample) * self.information_unit
        return ridge

    def split_sample(self, width: int) -> list[tuple[slice, Sample]]:
        """Return the batches in which features of this width are computed, and their rows."""
        parts = [slice(None)] if self.is_coupled else split_rows(len(self.sample), width)
        key = "batches", len(parts)
        if key not in self.sample.cache:
            self.sample.cache[key] = (
                [(rows, self.sample.take_rows(rows)) for rows in parts] if len(parts) > 1 else None
            )
        return self.sample.cache[key] or [(slice(None), self.sample)]

    def replace_sample(self, sample: Sample) -> Problem:
        """Return the problem for the same rows with other predictors."""
        return replace(self, sample=sample)


def fit_intercept(sample: Sample, family: Family) -> tuple[OptimizeResult[CoefficientIterate], Array, float]:
    """Return the fit of a constant, and the `Problem.information_unit` and `Problem.loss_unit`."""
    start = family.compute_start(sample)
    derivatives = family.compute_derivatives(sample, start)
    information = np.einsum("aan->a", derivatives.weights) / len(sample)
    loss_unit = derivatives.loss / len(sample) if family.has_free_dispersion else 1.0
    ridge = len(sample) * information[None] * (FLAT_RIDGE if family.has_intercept else 1.0)
    batches = [FeatureBatch(sample, np.ones((1, len(sample))))]
    # Where an offset takes the mean of the start out of the link's domain, one of its extremes may be inside.
    levels = start - sample.offset
    for level in (levels.mean(axis=0), levels.max(axis=0), levels.min(axis=0)):
        fallback = level[None] * family.has_intercept, -math.inf
        result = fit_coefficients(batches, Likelihood(family), ridge, [start], fallback, 1e-9 * loss_unit)
        if math.isfinite(result.iterate.objective):
            return result, information, max(loss_unit, family.dispersion_range[0])
    raise DataError(
        f"No intercept keeps the mean of every row inside the range of the {family.label} family with the "
        f"{family.link_name} link. Check the offset, or use another link."
    )


def create_problem(sample: Sample, likelihood: Likelihood) -> Problem:
    result, information, loss_unit = fit_intercept(sample, likelihood.family)
    return Problem(
        sample, information, loss_unit, (result.iterate.coef, result.iterate.objective), likelihood.is_coupled
    )


class ConstantFit(NamedTuple):
    family: Family
    intercept: Array  #: (1, K)
    risk: float


def fit_constant(sample: Sample, family: Family) -> ConstantFit:
    """Return the fit of the intercept alone, with the family's shape estimated too."""
    for _ in range(_CONSTANT_ROUNDS if family.has_shape else 1):
        iterate = fit_intercept(sample, family)[0].iterate
        family = family.estimate_shape(sample, iterate.etas[0], 0.0)
    return ConstantFit(family, iterate.coef, float(family.compute_risk(sample, iterate.etas[0]).mean()))
