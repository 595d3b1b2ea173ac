"""The link solved out for a given index, and the derivatives of its marginal likelihood.

With features F (the linear terms, then the basis), the Hessian H of the loss and ridge penalties Λ, let
A = F H F' + Λ, and let D be the least penalised loss. By Laplace's method, -2 log marginal likelihood is then
D / scale + log |A| - log |Λ|, up to terms in the scale alone.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.hessian import Derivatives
from adrstats._index_maps.base import IndexMap
from adrstats._index_maps.context import WorkingResiduals
from adrstats._linalg.dense import compute_inverse_root
from adrstats._parallel import map_threads, sum_tuples
from adrstats._solvers.irls import FeatureBatch, Likelihood, fit_coefficients
from adrstats._solvers.leverage import inflate_residuals
from adrstats._solvers.problem import Problem
from adrstats._terms.kernel_basis import KernelBasis, KernelValues
from adrstats._terms.kernel_link import expand_penalty
from adrstats._terms.kernels import sum_displacements
from adrstats._typing import Array

# The weight of the share of the kernel's variance that the centres do not reach. Without it the lengthscale
# could shrink until the centres pick out single rows.
_COVERAGE_WEIGHT = 2.0
# IRLS stops at this predicted decrease, in units of the dispersion. With no link to fit the model is a plain
# GLM, which is cheap, and which users compare with other programs.
_TOLERANCE, _GLM_TOLERANCE = 3e-3, 1e-11
# The step in eta for the derivative of the weights, in units of one row's standard error.
_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class InducingPoints:
    """Rows of x, m for each block. The centres are their index values plus `shifts`, and follow the index."""

    x: Array
    shifts: Array  #: (blocks, k, m)

    def create_basis(self, kernel: str, index: IndexMap, metric: Array) -> KernelBasis:
        blocks, k, m = self.shifts.shape
        if not m:
            return KernelBasis(kernel, metric, self.shifts)
        values = np.einsum("bkbm->bkm", index.transform(self.x).reshape(blocks, k, blocks, m))
        return KernelBasis(kernel, metric, metric @ (values + self.shifts), index.has_fixed_metric)

    def compute_pullback(self, index: IndexMap, by_center: Array) -> Array:
        """Return a gradient in theta from one in the index values of the points, (ℓ, m)."""
        blocks, k, m = self.shifts.shape
        by_value = np.zeros((blocks, k, blocks, m))
        np.einsum("bkbm->bkm", by_value)[:] = by_center.reshape(blocks, k, m)
        return index.compute_pullback(self.x, by_value.reshape(blocks * k, blocks * m))


@dataclass(frozen=True, eq=False)
class KernelBatch(FeatureBatch):
    rows: slice
    h: Array
    kernel: KernelValues


class _BatchState(NamedTuple):
    batch: KernelBatch
    eta: Array
    derivatives: Derivatives


class LinkFit:
    """The best link for an index, a basis and log penalties. `start_eta` is a nearby linear predictor."""

    def __init__(
        self,
        problem: Problem,
        likelihood: Likelihood,
        index: IndexMap,
        basis: KernelBasis,
        log_penalty: Array,
        start_eta: Array | None = None,
        batches: list[KernelBatch] | None = None,
    ) -> None:
        self.problem, self.likelihood, self.index = problem, likelihood, index
        self.basis, self.log_penalty, self.sample = basis, log_penalty, problem.sample
        family, self.linear_count = likelihood.family, self.sample.z.shape[1]
        self.width, self.output_count = self.linear_count + basis.width, family.output_count
        self.batches = batches or list(map_threads(self._create_batch, problem.split_sample(self.width)))
        self.ridge = np.vstack(
            [problem.get_flat_ridge(family), expand_penalty(basis, log_penalty, self.output_count)]
        )
        if start_eta is None:
            start_eta = family.compute_start(self.sample)
        tolerance = _TOLERANCE if basis.width else _GLM_TOLERANCE
        if family.has_free_dispersion and not family.is_quadratic:
            tolerance *= min(
                problem.loss_unit,
                float(family.compute_risk(self.sample, start_eta).mean()) + family.dispersion_range[0],
            )
        starts = [start_eta[batch.rows] for batch in self.batches]
        self.solution, _, self.status = fit_coefficients(
            list(self.batches), likelihood, self.ridge, starts, problem.fallback, tolerance
        )
        self.coef, self.penalized_loss = self.solution.coef, self.solution.objective
        # The linear terms are integrated out as in REML only where their information does not depend on eta.
        self._skipped = 0 if family.is_quadratic else self.linear_count * self.output_count
        #: The terms of -2 log marginal likelihood other than the penalised loss.
        self.complexity = self._compute_complexity() if math.isfinite(self.penalized_loss) else math.inf

    def _create_batch(self, part: tuple[slice, Sample]) -> KernelBatch:
        rows, sample = part
        features, h = np.empty((self.width, len(sample))), self.index.transform(sample.x)
        features[: self.linear_count] = sample.z.T
        kernel = self.basis.evaluate_kernel(h)
        self.basis.fill_features(features[self.linear_count :], kernel)
        return KernelBatch(sample, features, rows, h, kernel)

    def _compute_complexity(self) -> float:
        logs = np.log(self.solution.inverse_root.diagonal()[self._skipped :]).sum()
        value = -2 * logs - np.log(self.ridge[self.linear_count :]).sum()
        if self.solution.effects is not None:
            value += self.solution.effects.log_determinant
        return float(value + _COVERAGE_WEIGHT * self._unit_count * (self._uncovered @ self._uncovered))

    def refit_coefficients(self, likelihood: Likelihood, log_penalty: Array) -> LinkFit:
        """Return the fit on the same features under another likelihood or penalty."""
        return LinkFit(
            self.problem, likelihood, self.index, self.basis, log_penalty, self.fixed_eta, self.batches
        )

    @property
    def _unit_count(self) -> float:
        return len(self.sample) / self.sample.design_effect

    @property
    def _states(self) -> list[_BatchState]:
        return list(
            map(_BatchState, self.batches, self.solution.etas, self.solution.derivatives, strict=True)
        )

    def _split_blocks(self, values: Array) -> Array:
        """Return a view of the basis's rows of an array over the features, as (blocks, k + m, ...)."""
        blocks, k, m = self.basis.centers.shape
        return values[self.linear_count :].reshape(blocks, k + m, *values.shape[1:])

    def _get_diagonal_blocks(self, matrix: Array) -> Array:
        blocks, k, m = self.basis.centers.shape
        square = matrix[self.linear_count :, self.linear_count :]
        return np.einsum("bibj->bij", square.reshape(blocks, k + m, blocks, k + m))

    @cached_property
    def _uncovered(self) -> Array:
        """For each block, the mean share of the kernel's variance that its centres do not reach."""
        blocks, k, m = self.basis.centers.shape
        if not m:
            return np.zeros(blocks)
        if self.solution.derivatives[0].is_identity:
            squares = self.solution.gram.diagonal()
        else:
            squares = np.sum(
                [np.einsum("ij,ij->i", each.features, each.features) for each in self.batches], 0
            )
        return 1 - self._split_blocks(squares)[:, k:].sum(axis=1) / len(self.sample)

    @property
    def link_coef(self) -> Array:
        return self.coef[self.linear_count :]

    @cached_property
    def fixed_eta(self) -> Array:
        """The linear predictor without the random intercepts."""
        return np.concatenate(self.solution.etas)

    @property
    def eta(self) -> Array:
        return self.fixed_eta if self.solution.effects is None else self.solution.effects.eta

    @cached_property
    def h(self) -> Array:
        return np.concatenate([batch.h for batch in self.batches], axis=1)

    @cached_property
    def slopes(self) -> Array:
        """The link's gradient in the index, (K, ℓ, n)."""
        return np.concatenate(
            [self.basis.compute_slopes(self.link_coef, batch.kernel) for batch in self.batches], axis=2
        )

    @cached_property
    def derivatives(self) -> Derivatives:
        """Those of all the rows."""
        parts = self.solution.derivatives
        if len(parts) == 1:
            return parts[0]
        score, weights = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in ("score", "weights")
        )
        return Derivatives(self.solution.loss, score, weights, parts[0].is_identity)

    @cached_property
    def working_residuals(self) -> WorkingResiduals:
        derivatives = self.derivatives
        if self.output_count == 1:
            weights = self.likelihood.family.compute_expected_weights(
                self.sample, self.eta, derivatives.weights[0, 0]
            )
            weights = weights + 1e-12 * self.problem.information_unit[0]
            return WorkingResiduals(weights, derivatives.score / weights)
        whitener = compute_inverse_root(derivatives.weights.mean(axis=2))
        return WorkingResiduals(np.ones(len(self.sample)), whitener @ derivatives.score)

    @cached_property
    def _inverse(self) -> Array:
        """A⁻¹, less the inverse of the linear terms' own block where that is left out of the determinant."""
        root = self.solution.inverse_root[self._skipped :]
        return root.T @ root

    @cached_property
    def edf(self) -> Array:
        """The effective degrees of freedom of each block, summed over the outputs."""
        used = 1 - self.ridge * self._inverse.diagonal().reshape(self.ridge.shape)
        return self._split_blocks(used).sum(axis=(1, 2))

    @cached_property
    def held_out_scores(self) -> Array:
        """(K, n): the scores as if each unit had been left out, with the index held fixed."""
        derivatives, root = self.derivatives, self.solution.inverse_root
        features = derivatives.apply_absorption(
            np.concatenate([batch.features for batch in self.batches], axis=1)
        )
        if self.output_count == 1:
            whitened = root @ features * derivatives.roots[0, 0]
        else:  # one leverage for each row, from the outputs' mean weight
            gram = (features * derivatives.mean_weights) @ features.T + np.diag(self.ridge.mean(axis=1))
            whitened = compute_inverse_root(gram) @ features * np.sqrt(derivatives.mean_weights)
        roots = np.sqrt(derivatives.mean_weights) + 1e-150
        return roots * inflate_residuals(self.sample, derivatives.score / roots, whitened, roots)[0]

    def _differentiate_determinant(self, state: _BatchState) -> tuple[Array, Array | None]:
        """Return half of d log |A| / d features at fixed weights, and d log |A| / d eta through them."""
        derivatives, family, count = state.derivatives, self.likelihood.family, self.output_count
        features, inverse = derivatives.apply_absorption(state.batch.features), self._inverse
        by_feature, covariances = np.zeros(0), {}
        for a, b in derivatives.output_pairs:
            block = inverse[a::count, b::count]
            product = (block if a == b else block + block.T) @ features
            if not family.is_quadratic:
                covariances[a, b] = np.einsum("ij,ij->j", product, features)
            if not derivatives.is_identity:
                product *= derivatives.weights[a, b]
            by_feature = product if a == b == 0 else np.add(by_feature, product, out=by_feature)
        if family.is_quadratic:
            return by_feature, None
        eta = state.eta if self.solution.effects is None else self.solution.effects.eta
        by_eta = np.empty((count, len(eta)))
        for k, step in enumerate(np.diag(_DIFFERENCE_STEP / np.sqrt(self.problem.information_unit))):
            change = (
                family.compute_derivatives(state.batch.sample, eta + step).weights - derivatives.weights
            ) / step[k]
            by_eta[k] = sum(change[pair] * covariance for pair, covariance in covariances.items())
        return by_feature, by_eta

    def compute_gradient(self, inducing: InducingPoints, scale: float) -> Array:
        """Return half the gradient of D / scale + `complexity` in (theta, metric, log penalties).

        In the features it is A⁻¹ F H - C s' / scale, for the score s, plus terms for the weights' own
        dependence on eta. The chain rule carries that to the index of the rows and the centres, and to theta.
        """
        basis, (blocks, k, m), count = self.basis, self.basis.centers.shape, self.output_count
        states = self._states
        is_identity = states[0].derivatives.is_identity
        parts = (
            [(np.zeros(0), None)] * len(states)
            if is_identity
            else list(map_threads(self._differentiate_determinant, states))
        )
        adjoint = np.zeros_like(self.coef)
        if not self.likelihood.family.is_quadratic:
            root = self.solution.inverse_root
            moments = sum(
                state.derivatives.apply_absorption(state.batch.features) @ by_eta.T
                for state, (_, by_eta) in zip(states, parts, strict=True)
                if by_eta is not None
            )
            adjoint = (root @ np.ravel(moments) @ root).reshape(self.coef.shape)
        dual = self.coef / scale - adjoint
        by_gram = np.zeros((blocks, k + m, k + m))
        by_penalty, penalties = np.empty((blocks, count)), np.exp(self.log_penalty) * np.ones(count)
        for a in range(count):
            cross = self._split_blocks(self.coef[:, a])[:, :, None] * self._split_blocks(dual[:, a])[:, None]
            moment = (
                self._get_diagonal_blocks(self._inverse[a::count, a::count])
                + (cross + cross.swapaxes(1, 2)) / 2
            )
            moment *= penalties[:, a, None, None]
            by_penalty[:, a] = moment.trace(axis1=1, axis2=2) - (k + m)
            by_gram += moment
        by_log_penalty = (
            by_penalty.reshape(blocks, self.log_penalty.shape[1], count // self.log_penalty.shape[1])
            .sum(axis=2)
            .ravel()
            / 2
        )
        if (effects := self.solution.effects) is not None:
            whitened = self.solution.inverse_root[self._skipped :] @ self.batches[0].features
            by_log_penalty = np.append(by_log_penalty, effects.compute_penalty_gradient(whitened, scale) / 2)
        if not len(basis.metric_entries[0]) and not self.index.theta.size:
            return by_log_penalty
        pull = 2 * _COVERAGE_WEIGHT / self.sample.design_effect * self._uncovered[:, None, None]
        back = basis.whitener.swapaxes(1, 2)
        mixer = self._inverse.copy()
        if is_identity:  # without weights, the three products with the features are one
            self._get_diagonal_blocks(mixer)[:, k:, k:] -= pull * np.eye(m)
            mixer = np.column_stack([mixer, -self.coef / scale])
            self._split_blocks(mixer)[:, k:] = back @ self._split_blocks(mixer)[:, k:]

        def sum_batch(item: tuple[_BatchState, tuple[Array, Array | None]]) -> tuple[Array, ...]:
            (batch, _, derivatives), (by_feature, by_eta) = item
            radial = self._split_blocks(batch.features)[:, k:]
            if is_identity:
                by_block = self._split_blocks(mixer @ np.concatenate([batch.features, derivatives.score]))
                by_exponent = by_block[:, k:]
            else:
                left, right = -self.coef / scale + adjoint / 2, derivatives.score
                if by_eta is not None:
                    implied = derivatives.multiply_hessian((adjoint.T @ batch.features)[:, None])[:, 0]
                    if derivatives.absorb is not None:
                        by_eta = derivatives.multiply_hessian((by_eta / derivatives.weights[0])[None])[0]
                    left, right = np.hstack([left, self.coef / 2]), np.vstack([right, by_eta - implied])
                by_block = self._split_blocks(by_feature + left @ right)
                by_exponent = back @ (by_block[:, k:] - pull * radial)
            by_exponent *= batch.kernel.slopes
            points = batch.kernel.points
            by_point = by_block[:, :k] + sum_displacements(
                basis.augmented_centers[:, :-1] @ by_exponent, points
            )
            return (
                points[:, :-1] @ by_exponent.swapaxes(1, 2),
                self.index.compute_pullback(batch.sample.x, basis.convert_gradient(by_point)),
                by_point @ points[:, :k].swapaxes(1, 2),
                np.zeros(1) if is_identity else radial @ radial.swapaxes(1, 2),
            )

        by_basis, by_theta, by_metric, squares = sum_tuples(
            map_threads(sum_batch, list(zip(states, parts, strict=True)))
        )
        if m:
            squares = self._get_diagonal_blocks(self.solution.gram)[:, k:, k:] if is_identity else squares
            by_gram = by_gram[:, k:, k:] - count * np.eye(m) + pull * squares
            by_center = basis.compute_center_gradient(back @ by_gram @ basis.whitener) / 2
            by_center += sum_displacements(by_basis, basis.augmented_centers)
            by_theta += inducing.compute_pullback(self.index, basis.convert_gradient(by_center))
            by_metric += by_center @ basis.centers.swapaxes(1, 2)
        return np.concatenate([by_theta, by_metric[:, *basis.metric_entries].ravel(), by_log_penalty])

    @cached_property
    def information(self) -> Array:
        """J (H - H F' A⁻¹ F H) J': the information about (theta, metric, log penalties) at unit scale.

        For theta, J = d eta / d theta and this is Gauss-Newton. For the variance parameters it is the average
        information of Gilmour, Thompson and Cullis (1995), which is half that of a mean with the same J.
        """
        (blocks, k, m), count, groups = self.basis.centers.shape, self.output_count, self.log_penalty.shape[1]
        size, effects = self.index.theta.size, self.solution.effects
        shaped = self.link_coef.T.reshape(count, blocks, 1, k + m)

        def sum_batch(state: _BatchState) -> tuple[Array, Array]:
            batch, row_count = state.batch, len(state.eta)
            slopes, by_metric = self.basis.compute_sensitivities(self.link_coef, batch.kernel)
            terms = -(shaped @ self._split_blocks(batch.features))
            if groups > 1:
                terms = terms * np.eye(count)[:, None, :, None]
            parts = [
                np.array([self.index.compute_jacobian(batch.sample.x, each) for each in slopes])
                if count > 1
                else self.index.compute_jacobian(batch.sample.x, slopes[0])[None],
                by_metric,
                terms.reshape(count, blocks * groups, row_count),
            ]
            if effects is not None:
                parts.append(-effects.effects[effects.design.levels][None])
            jacobian = np.concatenate(parts, axis=1)
            jacobian[:, size:] *= math.sqrt(0.5)
            weighted = state.derivatives.multiply_hessian(jacobian)
            own = sum(left @ right.T for left, right in zip(jacobian, weighted, strict=True))
            return own, (batch.features @ weighted.swapaxes(1, 2)).swapaxes(0, 1).reshape(self.coef.size, -1)  # type: ignore[return-value]

        own, shared = sum_tuples(map_threads(sum_batch, self._states))
        shared = self.solution.inverse_root @ shared
        return (own + own.T) / 2 - shared.T @ shared
