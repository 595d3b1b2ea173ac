"""Penalised iteratively reweighted least squares: the coefficients of a linear predictor, for any family."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._families.hessian import Derivatives
from adrstats._linalg.dense import add_diagonal, compute_inverse_root
from adrstats._optimize import Iterate, OptimizeResult, Status, Step, minimize_newton
from adrstats._parallel import map_threads, sum_tuples
from adrstats._terms.random_intercept import EffectIterate, RandomIntercepts
from adrstats._typing import Array

_MAX_ITERATIONS = 100
# The determinant of random intercepts moves with the error in their optimum, so the loss has this noise.
_MIN_RANDOM_TOLERANCE = 1e-7
# No line search can confirm a decrease below this share of the objective.
_ROUNDING_SHARE = 1e-14
# From this many coefficients, one factorisation costs more than this many conjugate gradient iterations.
_MIN_ITERATIVE_SIZE, _MAX_CG_ITERATIONS = 300, 30


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family's loss, with any random intercepts profiled out."""

    family: Family
    random: RandomIntercepts | None = None

    @property
    def is_coupled(self) -> bool:
        return self.family.is_coupled or self.random is not None

    def get_dispersion_range(self, column_count: int) -> tuple[float, float]:
        """Return the family's range, or 1 for a GLMM with no index, as in lme4."""
        is_fixed = self.random is not None and not column_count and not self.family.has_free_dispersion
        return (1.0, 1.0) if is_fixed else self.family.dispersion_range

    def evaluate_loss(self, sample: Sample, eta: Array) -> tuple[Derivatives, EffectIterate | None]:
        if self.random is None:
            return self.family.compute_derivatives(sample, eta), None
        effects = self.random.fit_effects(self.family, sample, eta)
        return effects.derivatives, effects


@dataclass(frozen=True, eq=False)
class FeatureBatch:
    """Some rows and their features F, of shape (P, n). The linear predictor is F'C plus the offset."""

    sample: Sample
    features: Array
    #: The Gram matrix under each quadratic likelihood, which no penalty changes.
    grams: dict[Likelihood, Array] = field(default_factory=dict, kw_only=True)


class CoefficientIterate(Iterate):
    """The penalised loss at coefficients C, of shape (P, K), under a ridge of the same shape."""

    #: The `inverse_root` of a nearby point, with which a large system is solved without its own.
    preconditioner: Array | None = None

    def __init__(
        self, batches: list[FeatureBatch], likelihood: Likelihood, ridge: Array, coef: Array
    ) -> None:
        self.batches, self.likelihood, self.ridge, self.coef = batches, likelihood, ridge, coef
        self.etas = [batch.features.T @ coef + batch.sample.offset for batch in batches]
        evaluated = [
            likelihood.evaluate_loss(batch.sample, eta) for batch, eta in zip(batches, self.etas, strict=True)
        ]
        self.derivatives, self.effects = [pair[0] for pair in evaluated], evaluated[0][1]
        self.loss = sum(derivatives.loss for derivatives in self.derivatives)
        self.objective = self.loss + float(np.vdot(ridge * coef, coef))

    @cached_property
    def gram(self) -> Array:
        return sum_grams(self.batches, self.derivatives)

    @cached_property
    def inverse_root(self) -> Array:
        """That of the penalised Hessian A = F H F' + Λ."""
        return compute_inverse_root(add_diagonal(self.gram, self.ridge.ravel()))

    def compute_step(self, damping: float) -> Step:
        score = sum(
            batch.features @ each.score.T for batch, each in zip(self.batches, self.derivatives, strict=True)
        )
        gradient = (score - self.ridge * self.coef).ravel()
        if (direction := self._solve_iteratively(gradient)) is not None:
            return Step(direction.reshape(self.coef.shape), float(gradient @ direction))
        half = self.inverse_root @ gradient
        return Step((half @ self.inverse_root).reshape(self.coef.shape), float(half @ half))

    def _multiply_hessian(self, values: Array) -> Array:
        """Return A v for flattened coefficients v."""
        coef = values.reshape(self.coef.shape)
        product = self.ridge * coef
        for batch, each in zip(self.batches, self.derivatives, strict=True):
            product += batch.features @ each.multiply_hessian((coef.T @ batch.features)[:, None])[:, 0].T
        return product.ravel()

    def _solve_iteratively(self, gradient: Array) -> Array | None:
        """Return A⁻¹ gradient by conjugate gradients, or None if A is better factorised."""
        root = self.preconditioner
        if root is None or len(root) < _MIN_ITERATIVE_SIZE:
            return None
        system = LinearOperator(root.shape, self._multiply_hessian, dtype=float)
        inverse = LinearOperator(root.shape, lambda values: root @ values @ root, dtype=float)
        direction, failure = cg(system, gradient, rtol=1e-2, maxiter=_MAX_CG_ITERATIONS, M=inverse)
        return None if failure else direction

    def apply_step(self, direction: Array) -> Self:
        moved = type(self)(self.batches, self.likelihood, self.ridge, self.coef + direction)
        moved.preconditioner = vars(self).get("inverse_root", self.preconditioner)
        return moved


def sum_grams(batches: list[FeatureBatch], derivatives: list[Derivatives]) -> Array:
    pairs = list(zip(batches, derivatives, strict=True))
    return sum_tuples(map_threads(lambda pair: (pair[1].compute_gram(pair[0].features),), pairs))[0]


def _project_start(
    batches: list[FeatureBatch], likelihood: Likelihood, ridge: Array, etas: list[Array]
) -> CoefficientIterate:
    """Return the Newton step from linear predictors that need not be in the span of the features."""
    derivatives = [
        likelihood.evaluate_loss(batch.sample, eta)[0] for batch, eta in zip(batches, etas, strict=True)
    ]
    moments = np.zeros(ridge.shape)
    for batch, eta, each in zip(batches, etas, derivatives, strict=True):
        targets = each.score
        if eta is not batch.sample.offset:
            targets = targets + each.multiply_hessian((eta - batch.sample.offset).T[:, None])[:, 0]
        moments += batch.features @ targets.T
    if (gram := batches[0].grams.get(likelihood)) is None:
        gram = sum_grams(batches, derivatives)
    root = compute_inverse_root(add_diagonal(gram, ridge.ravel()))
    iterate = CoefficientIterate(
        batches, likelihood, ridge, (root @ moments.ravel() @ root).reshape(ridge.shape)
    )
    if likelihood.family.is_quadratic:
        iterate.gram, iterate.inverse_root = gram, root
        batches[0].grams[likelihood] = gram
    else:
        iterate.preconditioner = root
    return iterate


def fit_coefficients(
    batches: list[FeatureBatch],
    likelihood: Likelihood,
    ridge: Array,
    start_etas: list[Array],
    fallback: tuple[Array, float],
    tolerance: float,
) -> OptimizeResult[CoefficientIterate]:
    """Minimise the penalised loss, from a nearby linear predictor for each batch.

    `fallback` holds leading coefficients at which the loss is finite, and a bound on that loss. The iteration
    starts there if the first step leaves the link's domain or is worse than the bound.
    """
    if likelihood.family.is_quadratic:
        iterate = _project_start(batches, likelihood, ridge, [batch.sample.offset for batch in batches])
        is_finite = np.isfinite(iterate.objective)
        return OptimizeResult(iterate, 1, Status.CONVERGED if is_finite else Status.LINE_SEARCH_FAILED)
    iterate = _project_start(batches, likelihood, ridge, start_etas)
    if not iterate.objective < fallback[1]:
        coef = np.zeros(ridge.shape)
        coef[: len(fallback[0])] = fallback[0]
        restart = CoefficientIterate(batches, likelihood, ridge, coef)
        iterate = (
            iterate
            if iterate.objective < restart.objective or not np.isfinite(restart.objective)
            else restart
        )
    if likelihood.random is not None and not likelihood.family.has_free_dispersion:
        tolerance = max(tolerance, _MIN_RANDOM_TOLERANCE)
    return minimize_newton(iterate, max(tolerance, _ROUNDING_SHARE * abs(iterate.objective)), _MAX_ITERATIONS)
