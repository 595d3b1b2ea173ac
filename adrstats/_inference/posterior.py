"""The uncertainty of a model's parameters, as a root of their covariance.

The covariance is A⁻¹ (M + scale Λ) A⁻¹, for the penalty Λ, the penalised information A, and the outer product
M of the units' scores. M makes it robust, and Λ allows for smoothing bias, as in a Bayesian interval for a
spline (Nychka, 1988). The parameters include those of the features that the search left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adrstats._data.sample import BatchSource, Sample, map_rows
from adrstats._inference.lack_of_fit import estimate_missed_variance
from adrstats._inference.sandwich import compute_leverage_floor, compute_meat, sum_meat
from adrstats._linalg.dense import TINY, add_ridge, compute_cholesky, compute_inverse_root
from adrstats._selection.dimension_tests import compute_link_moments
from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._solvers.model import Model
from adrstats._solvers.normal_equations import (
    DenseSystem,
    SplineSystem,
    create_system,
    get_dense_positions,
    sum_rows,
)
from adrstats._solvers.tangent import Prior, Tangent, compute_prior, estimate_scale
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array

#: So many of the dropped predictors, the most promising, have intervals. The cost is cubic in their number.
MAX_OMITTED_COUNT = 2000
# Dropped predictors get a loading on each coordinate only with this many rows for each such parameter.
_ROWS_PER_LOADING, _MAX_LOADING_COUNT = 8, 200
# Beyond what their score statistics show, the omitted features are expected to hold this much chi-squared:
# about what the search would have needed to admit them.
_UNSEEN_CHI_SQUARED = 4.0
# Random draws stand for a spline's coefficients. This many give a standard error to 5%.
_DRAW_COUNT = 200


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each root has a column for each independent source of error, and a last one for the estimated bias."""

    linearization: Linearization
    root: Array  #: (parameters, sources + 1)
    shape_root: Array  #: the same for the family's profiled parameters
    effect_root: Array  #: the same for the random intercepts, less each one's own `effect_variances`
    effect_variances: Array
    #: Whether predictions leave out the rival dimensions, as those of a fit saved in format 1 do.
    assumes_known_dim: bool = False

    def _get_level_rows(self, values: Array, codes: Array) -> Array:
        """Return the sum over the factors of each row's entry of `values`, with 0 for a new level."""
        padded = np.concatenate([values, np.zeros((1, *values.shape[1:]))])
        return padded[self.linearization.model.get_random_levels(codes)].sum(axis=1)

    def compute_deviations(self, jacobian: Jacobian, codes: Array | None) -> tuple[Array, Array | float]:
        """Return the change in eta with each source, (n, K, sources + 1), and the variance that they lack."""
        deviations = jacobian.multiply_matrix(self.root)
        if not len(self.effect_root) or codes is None:
            return deviations, 0.0
        return deviations + self._get_level_rows(self.effect_root, codes)[:, None], self._get_level_rows(
            self.effect_variances, codes
        )[:, None]

    def sum_deviations(self, jacobian: Jacobian, codes: Array | None, weights: Array) -> Array:
        """Return the change in Σ_ik weights[i, k, m] eta[i, k] with each source, (M, sources + 1)."""
        deviations = jacobian.compute_pullback(weights).T @ self.root
        if not len(self.effect_root) or codes is None:
            return deviations
        by_level = np.zeros((len(self.effect_root) + 1, weights.shape[2]))
        np.add.at(by_level, self.linearization.model.get_random_levels(codes), weights)
        return deviations + by_level[:-1].T @ self.effect_root


def _add_common_error(posterior: Posterior, variances: Array) -> Posterior:
    """Return the posterior with an error of these variances, (K,), in the level of each output."""
    roots = posterior.root, posterior.shape_root, posterior.effect_root
    root, shape_root, effect_root = (np.pad(each, ((0, 0), (len(variances), 0))) for each in roots)
    root[: len(variances), : len(variances)] = np.diag(np.sqrt(variances))
    return replace(posterior, root=root, shape_root=shape_root, effect_root=effect_root)


def create_linearization(model: Model, sample: Sample) -> Linearization:
    """Return the model with the features that its search rejected: other predictors, and a curve."""
    columns, is_single = (
        np.setdiff1d(np.arange(sample.x.shape[1]), model.used_columns),
        model.family.output_count == 1,
    )
    if len(columns) > (limit := MAX_OMITTED_COUNT // model.family.output_count):
        scores = model.family.compute_derivatives(sample, model.predict_eta(sample)).score
        columns = np.sort(columns[np.argsort(-((scores @ sample.x)[:, columns] ** 2).sum(axis=0))[:limit]])
    is_curved, moments = model.link.width > model.dim, compute_link_moments(model, sample)
    has_room = len(columns) * model.dim <= min(len(sample) // _ROWS_PER_LOADING, _MAX_LOADING_COUNT)
    return Linearization(
        model, columns, is_curved and is_single and has_room and model.index.theta.size > 0, moments
    )


def needs_direct_effects(model: Model, row_count: int) -> bool:
    """Return whether the effects' posterior gives the index's predictors a linear term each.

    A curved link ties the shape of each predictor's effect to that of the others. Where the dimension is too
    low, an average slope is then biased, and too precise. A linear term removes that bias to first order, as
    in doubly robust estimation. The loadings cannot share this posterior, since it barely identifies them.
    """
    count = len(model.used_columns) * model.family.output_count
    return (
        len(model.used_columns) > 1
        and model.link.width > model.dim
        and count * _ROWS_PER_LOADING <= row_count
    )


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """All that the posteriors of one model need from the rows."""

    linearization: Linearization
    #: All the rows, or a bounded sample of them.
    sample: Sample
    row_count: int
    #: The information, as in `RowSums.matrices`.
    matrices: tuple[Any, ...]
    score: Array
    #: The dispersion, times the design effect.
    scale: float
    #: Gives M in the form of `matrices`, from the penalised information.
    compute_meat: Callable[[DenseSystem | SplineSystem], tuple[Any, ...]]
    #: Where the rows are few enough to hold it.
    tangent: Tangent | None = None

    @classmethod
    def from_sample(cls, model: Model, sample: Sample) -> NormalEquations:
        return cls._from_tangent(Tangent(create_linearization(model, sample), sample))

    def add_direct_effects(self) -> NormalEquations:
        """Return the equations with the index's own predictors among the omitted features."""
        own = self.linearization
        columns = np.union1d(own.omitted_columns, own.model.used_columns)
        has_loadings = own.has_omitted_loadings and len(own.omitted_columns) > 0
        linearization = replace(own, omitted_columns=columns, has_omitted_loadings=has_loadings)
        return self._from_tangent(Tangent(linearization, self.sample))

    @classmethod
    def _from_tangent(cls, tangent: Tangent) -> NormalEquations:
        sample = tangent.sample
        score = tangent.jacobian.compute_pullback(tangent.derivatives.score.T[:, :, None])[:, 0]

        def compute_own_meat(system: DenseSystem | SplineSystem) -> tuple[Array]:
            assert isinstance(system, DenseSystem)
            return (compute_meat(tangent, system.inverse_root),)

        return cls(
            tangent.linearization,
            sample,
            len(sample),
            (tangent.information,),
            score,
            tangent.scale * sample.design_effect,
            compute_own_meat,
            tangent,
        )

    @classmethod
    def from_source(cls, model: Model, source: BatchSource, sample: Sample) -> NormalEquations:
        """Sum over rows that are too many to hold. Of the leverages, only those of the linear terms count."""
        linearization = create_linearization(model, sample)
        sums, meat = sum_rows(source, linearization, "hessian"), sum_meat(source, linearization)
        scale, by_z = (
            estimate_scale(sums.pearson, len(source), linearization) * sample.design_effect,
            linearization.slices[0],
        )
        meat[-1][by_z, by_z] += scale * compute_leverage_floor(model, sample, sums.matrices[-1][by_z, by_z])
        return cls(linearization, sample, len(source), sums.matrices, sums.score, scale, lambda system: meat)

    @cached_property
    def _positions(self) -> Array:
        return get_dense_positions(self.linearization)

    @cached_property
    def _prior(self) -> Prior:
        """The model's own prior, and for the omitted features the variance that their scores suggest."""
        linearization, dense = self.linearization, self.matrices[-1]
        prior = compute_prior(linearization, self.sample, self.scale, dense.diagonal())
        if not (count := linearization.size - linearization.slices[3].start):
            return prior
        own, omitted = slice(-count), slice(-count, None)
        half = DenseSystem(dense[own, own] + prior.precision[own, own]).inverse_root @ dense[own, omitted]
        information = (
            np.maximum(
                dense.diagonal()[omitted] - (half * half).sum(axis=0), 1e-6 * dense.diagonal()[omitted]
            )
            + TINY
        )
        excess = np.sum(self.score[omitted] ** 2 / information) / self.scale - count - np.sqrt(2 * count)
        prior.precision[omitted, omitted] = np.diag(
            information * count / (max(excess, 0.0) + _UNSEEN_CHI_SQUARED)
        )
        return prior

    def create_posterior(self, is_relaxed: bool) -> Posterior:
        """Return the posterior of predictions, or with `is_relaxed` that of single effects.

        Shrinkage suits the fit as a whole, but biases each large effect. So the second has almost none on the
        linear effects, and its bias column holds the Newton step to that optimum.
        """
        linearization, prior, score = self.linearization, self._prior, self.score.copy()
        if is_relaxed:
            prior = prior.relax_linear(
                self.matrices[-1].diagonal(), self.row_count / self.sample.design_effect
            )
            score[self._positions] -= prior.gradient
            if isinstance(link := linearization.link, SplineLink):
                score[linearization.slices[1]] -= link.compute_penalty() @ (link.coef[:, 0] - link.prior_coef)
        else:
            score[: linearization.slices[3].start] = 0.0
        system = create_system(linearization, self.matrices, prior.precision)
        middle = create_system(
            linearization, self.compute_meat(system), self.scale * prior.precision, self.scale
        )
        bias = system.solve_system(score) * bool(
            linearization.model.dim or len(linearization.omitted_columns)
        )
        posterior = self._add_profiled(np.column_stack([self._compute_root(system, middle), bias]))
        return (
            posterior
            if is_relaxed or self.tangent is None
            else _add_common_error(posterior, estimate_missed_variance(self.tangent))
        )

    def compute_leverage(self, sample: Sample) -> Array:
        """Return the diagonal of the hat matrix of the model's own parameters, at some of the rows."""
        own, precision = Linearization(self.linearization.model), self._prior.precision.copy()
        omitted = np.arange(len(precision) - (self.linearization.size - own.size), len(precision))
        precision[omitted, omitted] = 1e6 * self.matrices[-1][omitted, omitted] + 1.0
        system = create_system(self.linearization, self.matrices, precision)
        if isinstance(system, DenseSystem):
            root = system.inverse_root.T[: own.size]
        else:
            root = self._compute_root(system, system)[: own.size]
        derivatives = own.model.family.compute_derivatives(sample, own.model.predict_eta(sample))

        def compute_chunk(rows: slice) -> Array:
            deviations = own.compute_jacobian(sample.x[rows], sample.z[rows]).multiply_matrix(root)
            return np.einsum(
                "nab,abn->n", deviations @ deviations.swapaxes(1, 2), derivatives.weights[:, :, rows]
            )

        return map_rows(compute_chunk, len(sample), root.shape[1]) / len(derivatives.score)

    def _compute_root(self, system: DenseSystem | SplineSystem, middle: DenseSystem | SplineSystem) -> Array:
        if isinstance(middle, DenseSystem):
            return system.solve_system(compute_cholesky(add_ridge(middle.matrix, 1e-12)))
        # The dense parameters get their exact covariance, and the spline random draws given those.
        positions, size = self._positions, self.linearization.size
        units = np.zeros((size, len(positions)))
        units[positions, np.arange(len(positions))] = 1.0
        noise = np.random.default_rng(0).standard_normal((size, _DRAW_COUNT)) / np.sqrt(_DRAW_COUNT)
        covariance = system.solve_system(
            middle.apply_operator("multiply_vectors", system.solve_system(units))
        )
        draws = system.solve_system(middle.apply_operator("correlate_noise", noise))
        whitener = compute_inverse_root(add_ridge(covariance[positions], 1e-12))
        exact = covariance @ whitener.T
        return np.column_stack([exact, draws - exact @ (whitener @ draws[positions])])

    def _add_profiled(self, root: Array) -> Posterior:
        """Return the posterior with the profiled parameters: shapes and random intercepts."""
        model, tangent, none = self.linearization.model, self.tangent, np.zeros((0, root.shape[1]))
        if tangent is None or not model.likelihood.is_coupled:
            return Posterior(self.linearization, root, none, none, np.zeros(0))
        deviations, sample = tangent.jacobian.multiply_matrix(root)[:, 0], self.sample
        if not model.family.has_intercept:  # the linear predictor is centred
            root[0] -= deviations.mean(axis=0)
            deviations -= deviations.mean(axis=0)
        effects = model.likelihood.evaluate_loss(sample, tangent.jacobian.eta + sample.offset)[1]
        effect_root, variances = none, np.zeros(0)
        if effects is not None:
            effect_root, variances = (
                -effects.regress_levels(deviations.T),
                self.scale / effects.system.diagonal,
            )
            deviations += effects.design.expand_levels(effect_root)
        sensitivity, covariance = model.family.compute_shape_sensitivity(sample, model.predict_eta(sample))
        own = compute_cholesky(self.scale * covariance) if len(covariance) else covariance
        root, effect_root = (np.pad(each, ((0, 0), (len(own), 0))) for each in (root, effect_root))
        return Posterior(
            self.linearization, root, np.hstack([own, sensitivity @ deviations]), effect_root, variances
        )
