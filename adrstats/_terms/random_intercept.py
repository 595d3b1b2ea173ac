"""Random intercepts, nested or crossed, profiled out of a family's loss.

With Z their indicator matrix and Λ their precisions, the loss at eta becomes the least value over u of
loss(eta + Z u) + u'Λu. Its Hessian is H - H Z S⁻¹ Z'H for the sparse S = Z'HZ + Λ, and Laplace's
approximation adds log |S| - log |Λ|. The solvers therefore need no dense column for any level.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import LinearOperator, cg, splu

from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._families.hessian import Derivatives
from adrstats._optimize import Iterate, Step, minimize_newton
from adrstats._typing import Array

_TOLERANCE, _MAX_ITERATIONS = 1e-11, 60
_DIFFERENCE_STEP = 1e-5


class IndicatorDesign:
    """Z, for the levels of all the grouping factors side by side."""

    def __init__(self, codes: Array, level_counts: tuple[int, ...]) -> None:
        self.factors = np.arange(len(level_counts)).repeat(level_counts)  #: the factor of each level
        self.levels = codes.T + (np.cumsum(level_counts) - level_counts)[:, None]  #: (r, n)
        rows = np.tile(np.arange(len(codes)), len(level_counts))
        #: Z', of shape (levels, n).
        self.matrix = sparse.csr_array(
            (np.ones(rows.size), (self.levels.ravel(), rows)), (len(self.factors), len(codes))
        )

    def expand_levels(self, values: Array) -> Array:
        """Return Z values, for values of shape (levels, ...)."""
        return values[self.levels].sum(axis=0)


class LevelSystem:
    """The factorisation of S = Z'WZ + Λ."""

    def __init__(self, design: IndicatorDesign, weights: Array, precision: Array) -> None:
        self.diagonal = design.matrix @ weights + precision
        self._factor = None
        if len(design.levels) > 1:
            matrix = (design.matrix * weights) @ design.matrix.T + sparse.diags_array(precision)
            options = {"SymmetricMode": True}
            self._factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)

    def solve_system(self, values: Array) -> Array:
        return (values.T / self.diagonal).T if self._factor is None else self._factor.solve(values)

    @cached_property
    def log_determinant(self) -> float:
        return float(
            np.log(np.abs(self.diagonal if self._factor is None else self._factor.U.diagonal())).sum()
        )


@dataclass(frozen=True, eq=False)
class RandomIntercepts:
    """The grouping factors, with each one's log ratio of the dispersion to its variance."""

    level_counts: tuple[int, ...]
    log_penalty: Array

    def get_design(self, sample: Sample) -> IndicatorDesign:
        if "indicators" not in sample.cache:
            assert sample.random_codes is not None
            sample.cache["indicators"] = IndicatorDesign(sample.random_codes, self.level_counts)
        return sample.cache["indicators"]

    def fit_effects(self, family: Family, sample: Sample, eta: Array) -> EffectIterate:
        """Return the best effects at this fixed part of the linear predictor."""
        # The last solution on these rows is the nearest start. The optimum does not depend on it.
        zeros = np.zeros(sum(self.level_counts))
        start = EffectIterate(self, family, sample, eta, sample.cache.get("effects", zeros))
        if not np.isfinite(start.objective):
            start = EffectIterate(self, family, sample, eta, zeros)
        if family.is_quadratic:
            return start.apply_step(start.compute_step(0.0).direction)
        tolerance = _TOLERANCE * (start.objective / len(sample) if family.has_free_dispersion else 1.0)
        fitted = minimize_newton(start, tolerance, _MAX_ITERATIONS).iterate
        sample.cache["effects"] = fitted.effects
        return fitted


class EffectIterate(Iterate):
    """The penalised loss as a function of the effects u."""

    def __init__(
        self, term: RandomIntercepts, family: Family, sample: Sample, eta: Array, effects: Array
    ) -> None:
        self.term, self.family, self.sample, self.fixed_eta, self.effects = term, family, sample, eta, effects
        self.design = term.get_design(sample)
        self.precision = np.exp(term.log_penalty)[self.design.factors]
        self.eta = eta + self.design.expand_levels(effects)[:, None]
        self.base = family.compute_derivatives(sample, self.eta)
        self.weights = self.base.weights[0, 0]
        self.objective = self.base.loss + float(self.precision @ effects**2)

    @cached_property
    def system(self) -> LevelSystem:
        key, cached = (
            (self.precision.tobytes(), self.weights.tobytes()),
            self.sample.cache.get("level system"),
        )
        if cached is None or cached[0] != key:
            self.sample.cache["level system"] = cached = (
                key,
                LevelSystem(self.design, self.weights, self.precision),
            )
        return cached[1]

    def compute_step(self, damping: float) -> Step:
        gradient = self.design.matrix @ self.base.score[0] - self.precision * self.effects
        direction = self._solve_coupled(gradient)
        return Step(direction, float(gradient @ direction))

    def _solve_coupled(self, values: Array) -> Array:
        """Return (Z'HZ + Λ)⁻¹ values. Where H couples the rows, S only preconditions conjugate gradients."""
        if self.base.absorb is None:
            return self.system.solve_system(values)

        def multiply_system(vector: Array) -> Array:
            return (
                self.design.matrix @ self._multiply_hessian(self.design.expand_levels(vector))
                + self.precision * vector
            )

        shape = (len(values),) * 2
        operator, preconditioner = (
            LinearOperator(shape, each, dtype=float) for each in (multiply_system, self.system.solve_system)
        )
        return cg(operator, values, rtol=_DIFFERENCE_STEP, maxiter=_MAX_ITERATIONS, M=preconditioner)[0]

    def _multiply_hessian(self, values: Array) -> Array:
        return self.base.multiply_hessian(values[None, None])[0, 0]

    def apply_step(self, direction: Array) -> Self:
        return type(self)(self.term, self.family, self.sample, self.fixed_eta, self.effects + direction)

    def regress_levels(self, values: Array) -> Array:
        """Return S⁻¹ Z'H v as (levels, k), for values v of shape (k, n): how the effects offset a change."""
        return self.system.solve_system(self.design.matrix @ self.base.multiply_hessian(values[None])[0].T)

    def absorb_levels(self, values: Array) -> Array:
        return self.base.apply_absorption(values - self.design.expand_levels(self.regress_levels(values)).T)

    @property
    def _has_variable_determinant(self) -> bool:
        """Whether log |S| is part of the loss that the coefficients minimise, as in lme4's Laplace fit."""
        family = self.family
        is_fixed = family.dispersion_range[1] == 1 or not (
            family.has_free_dispersion or self.sample.x.shape[1]
        )
        return is_fixed and not family.is_location

    @cached_property
    def _determinant_gradients(self) -> tuple[Array, Array]:
        """The gradient of Σ log S_jj, which with one factor is log |S|, as the best effects follow.

        The first is in the fixed part of eta. The second is in the score of the effects.
        """
        by_weight = self.design.expand_levels(1 / self.system.diagonal)
        if self.base.pull_back_weights is not None:
            direct = self.base.pull_back_weights(by_weight)
            by_score = self._solve_coupled(self.design.matrix @ direct)
            return direct - self._multiply_hessian(self.design.expand_levels(by_score)), by_score
        step = _DIFFERENCE_STEP / np.sqrt(self.weights.mean())
        moved = self.family.compute_derivatives(self.sample, self.eta + step)
        direct = (moved.weights[0, 0] - self.weights) / step * by_weight
        # The effects follow the observed Hessian, which equals the weights only under a canonical link.
        observed, system = (self.base.score[0] - moved.score[0]) / step, self.system
        if not np.allclose(observed, self.weights, rtol=1e-3):
            system = LevelSystem(self.design, observed, self.precision)
        by_score = system.solve_system(self.design.matrix @ direct)
        return direct - observed * self.design.expand_levels(by_score), by_score

    @cached_property
    def derivatives(self) -> Derivatives:
        """Those of the profiled loss."""
        loss, score = self.objective, self.base.score
        if not np.isfinite(loss):
            return self.base
        if self._has_variable_determinant:
            loss += float(np.log(self.system.diagonal / self.precision).sum())
            score = score - self._determinant_gradients[0] / 2
        return Derivatives(loss, score, self.base.weights, absorb=self.absorb_levels)

    @cached_property
    def _laplace_system(self) -> tuple[Array, LevelSystem]:
        """The weights of Laplace's approximation, and their S.

        A location's are the expected ones: with few rows in a level, a quantile's optimum lies on one of
        them, where the observed curvature is far above its average.
        """
        weights = self.weights
        if self.family.is_location:
            weights = self.family.compute_expected_weights(self.sample, self.eta, weights)
        is_observed = weights is self.weights
        return weights, self.system if is_observed else LevelSystem(self.design, weights, self.precision)

    @property
    def log_determinant(self) -> float:
        """The part of log |S| - log |Λ| that the loss of `derivatives` lacks."""
        included = self.system.diagonal if self._has_variable_determinant else self.precision
        return self._laplace_system[1].log_determinant - float(np.log(included).sum())

    @cached_property
    def edf(self) -> Array:
        """The effective degrees of freedom of each factor: its levels less d log |S| / d log penalty."""
        weights, system = self._laplace_system
        if len(self.term.level_counts) == 1:
            return np.array([np.sum(1 - self.precision / system.diagonal)])
        moved = [
            self.precision * np.exp(_DIFFERENCE_STEP * (self.design.factors == k))
            for k in range(len(self.design.levels))
        ]
        changes = [
            LevelSystem(self.design, weights, each).log_determinant - system.log_determinant for each in moved
        ]
        return np.array(self.term.level_counts) - np.array(changes) / _DIFFERENCE_STEP

    def compute_added_df(self, whitened_features: Array) -> float:
        """Return the sum of `edf`, less what the fixed part already spans, such as the mean of the effects.

        `whitened_features` are as in `compute_penalty_gradient`.
        """
        return float(
            self.edf.sum() - self.precision @ (self.regress_levels(whitened_features) ** 2).sum(axis=1)
        )

    def compute_penalty_gradient(self, whitened_features: Array, scale: float) -> Array:
        """Return the gradient of -2 log marginal likelihood in the log penalties.

        `whitened_features` are the fixed part's features F times the inverse root of their penalised Gram.
        """
        by_level = self.effects**2 / scale + (self.regress_levels(whitened_features) ** 2).sum(axis=1)
        if self._has_variable_determinant:
            by_level -= self.effects * self._determinant_gradients[1] / scale
        elif not self.family.is_location:
            by_level -= self.effects * self._determinant_gradients[1]
        return np.bincount(self.design.factors, self.precision * by_level) - self.edf
