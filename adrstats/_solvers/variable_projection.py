"""Newton steps on the index, the link's metric and the smoothing parameters, with the link solved out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from adrstats._index_maps.base import IndexMap, IndexPenalty
from adrstats._linalg.dense import (
    add_diagonal,
    add_ridge,
    compute_inverse_root,
    compute_log_determinant,
    solve_positive,
)
from adrstats._optimize import Iterate, Status, Step, minimize_newton
from adrstats._solvers.leverage import inflate_residuals
from adrstats._solvers.link_fit import InducingPoints, LinkFit
from adrstats._typing import Array

# The longest steps: theta by half its scale, the metric by a factor of 2, a penalty by a factor of 50.
_MAX_STEPS = (0.5, 0.7, 4.0)
# Damping, as a precision, of the log metric and of the log penalties.
_METRIC_DAMPING, _PENALTY_DAMPING = 0.5, 0.05
# An update changes a precision of the index by at most this factor, and keeps it below this limit.
_MAX_PRECISION_CHANGE, _MAX_PRECISION = 5.0, 1e7
_MAX_SHAPE_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Fit(Iterate):
    """An index with its best link, a point of the marginal likelihood in (theta, metric, log penalties)."""

    link: LinkFit
    inducing: InducingPoints
    #: The link's index, with the current precisions.
    index: IndexMap
    #: The degrees of freedom that estimating theta uses.
    index_df: float
    tunes_penalty: bool = True
    status: Status = Status.CONVERGED
    #: The criterion, where the index was integrated out exactly and its shrinkage is already in the link.
    exact_criterion: float | None = None

    @cached_property
    def penalty(self) -> IndexPenalty:
        return self.index.compute_penalty(self.link.problem.reference)

    @cached_property
    def _degrees_of_freedom(self) -> tuple[float, float]:
        """Those of the residuals without the index, and with it. As in REML it never uses them all."""
        sample = self.link.sample
        total = max(len(sample) / sample.design_effect - self.link.linear_count, 1.0)
        return total, total * total / (total + self.index_df)

    @cached_property
    def scale(self) -> float:
        """The dispersion, times the design effect."""
        sample = self.link.sample
        (low, high), effect = (
            self.link.likelihood.get_dispersion_range(sample.x.shape[1]),
            sample.design_effect,
        )
        return min(max(self.link.penalized_loss / self._degrees_of_freedom[1], effect * low), effect * high)

    @cached_property
    def objective(self) -> float:  # type: ignore[override]
        """-2 log marginal likelihood at this theta, its prior, and the scale's part of its Occam factor."""
        if not math.isfinite(self.link.complexity):
            return math.inf
        log_scale = math.log(self.scale / self.link.sample.design_effect)
        misfit = self.link.penalized_loss / self.scale + self._degrees_of_freedom[1] * log_scale
        return misfit + self.link.complexity + self.penalty.value

    @cached_property
    def value(self) -> float:
        """-2 log marginal likelihood at this theta."""
        total, remaining = self._degrees_of_freedom
        log_scale = math.log(self.scale / self.link.sample.design_effect)
        return self.objective - self.penalty.value + (total - remaining) * log_scale

    @cached_property
    def theta_information(self) -> Array:
        size = self.index.theta.size
        return self.link.information[:size, :size] / self.scale if size else np.zeros((0, 0))

    @cached_property
    def _posterior_root(self) -> Array:
        return compute_inverse_root(add_ridge(self.theta_information + self.penalty.hessian, 1e-9))

    @cached_property
    def held_out_scores(self) -> Array:
        """`LinkFit.held_out_scores`, with the leverage that a row has through a curved index included."""
        link = self.link
        if not self.index.has_curvature or link.output_count > 1:
            return link.held_out_scores
        derivatives, roots = link.derivatives, np.sqrt(link.derivatives.mean_weights) + 1e-150
        features = np.concatenate([batch.features for batch in link.batches], axis=1)
        whitened = link.solution.inverse_root @ derivatives.apply_absorption(features) * roots
        jacobian = (
            derivatives.apply_absorption(self.index.compute_jacobian(link.sample.x, link.slopes[0])) * roots
        )
        jacobian = self._posterior_root @ (jacobian - jacobian @ whitened.T @ whitened)
        whitened = np.vstack([whitened, jacobian / math.sqrt(self.scale)])
        return roots * inflate_residuals(link.sample, derivatives.score / roots, whitened, roots)[0]

    @cached_property
    def cost(self) -> float:
        """What estimating the index adds to `value`: Laplace's Occam factor, and the cost of its choices."""
        if self.exact_criterion is not None:
            return self.exact_criterion - self.value
        cost = self.index.compute_choice_cost(self.link.sample.x.shape[1])
        if self.index.theta.size:
            prior_root = compute_inverse_root(self.penalty.hessian)
            cost += (
                self.penalty.value
                + compute_log_determinant(self._posterior_root)
                - compute_log_determinant(prior_root)
            )
        return cost

    @property
    def criterion(self) -> float:
        """-2 log marginal likelihood of the model."""
        value = self.value + self.cost if math.isfinite(self.objective) else math.inf
        return value if math.isfinite(value) else math.inf

    @property
    def _log_penalties(self) -> Array:
        random = self.link.likelihood.random
        return np.append(self.link.log_penalty, [] if random is None else random.log_penalty)

    def compute_step(self, damping: float) -> Step:
        size, log_penalties = self.index.theta.size, self._log_penalties
        gradient = self.link.compute_gradient(self.inducing, self.scale)
        hessian, first = self.link.information / self.scale, len(gradient) - len(log_penalties)
        gradient[:size] += self.penalty.gradient
        hessian[:size, :size] += self.penalty.hessian
        diagonal = 1e-9 * np.abs(hessian.diagonal())
        diagonal[size:first] += damping * _METRIC_DAMPING
        low, high = self.link.problem.log_penalty_range
        is_held = np.where(gradient[first:] > 0, log_penalties <= low, log_penalties >= high)
        is_held[: self.link.log_penalty.size] |= not self.tunes_penalty
        diagonal[first:] += np.where(is_held, 1e30, damping * _PENALTY_DAMPING)
        direction = -solve_positive(add_diagonal(hessian, diagonal), gradient)
        relative = direction[:size] / self.index.compute_step_scales()
        lengths = (
            math.sqrt(relative @ relative * self.index.dim / max(size, 1)),
            np.abs(direction[size:first]).max(initial=0),
            np.abs(direction[first:]).max(initial=0),
        )
        excess = max(length / limit for length, limit in zip(lengths, _MAX_STEPS, strict=True))
        return Step(direction, -float(gradient @ direction), 1 / max(excess, 1e-12))

    def apply_step(self, direction: Array) -> Self:
        link, size, first = self.link, self.index.theta.size, len(direction) - len(self._log_penalties)
        log_penalties = np.clip(self._log_penalties + direction[first:], *link.problem.log_penalty_range)
        log_penalty, likelihood = link.log_penalty, link.likelihood
        if self.tunes_penalty:
            log_penalty = log_penalties[: log_penalty.size].reshape(log_penalty.shape)
        if likelihood.random is not None:
            likelihood = replace(
                likelihood, random=replace(likelihood.random, log_penalty=log_penalties[log_penalty.size :])
            )
        if not first:
            return replace(self, link=link.refit_coefficients(likelihood, log_penalty))
        index = self.index.move_theta(direction[:size])
        basis = self.inducing.create_basis(
            link.basis.kernel, index, link.basis.move_metric(direction[size:first])
        )
        return replace(
            self,
            link=LinkFit(link.problem, likelihood, index, basis, log_penalty, link.fixed_eta),
            index=index,
        )

    def update_hyperparameters(self) -> Self:
        """Apply MacKay's update: a precision is its group's degrees of freedom over its sum of squares."""
        if not self.index.theta.size:
            return self
        index, index_df = update_precision(self.index, self.penalty, self._posterior_root)
        return replace(self, index=index, index_df=index_df)


def update_precision(index: IndexMap, penalty: IndexPenalty, posterior_root: Array) -> tuple[IndexMap, float]:
    """Return the index after MacKay's update of its precisions, and its degrees of freedom."""
    used = 1 - ((posterior_root @ penalty.hessian) * posterior_root).sum(axis=0)
    counts = np.bincount(penalty.groups + 1, used, len(index.precision) + 1)[1:]
    counts[:1] += index.gauge_count
    # A group that has not yet moved from zero says nothing about its precision.
    ratios = np.where(penalty.squares > 0, counts / (index.precision * penalty.squares + 1e-300), 1.0)
    precision = index.precision * np.clip(ratios, 1 / _MAX_PRECISION_CHANGE, _MAX_PRECISION_CHANGE)
    return replace(index, precision=np.clip(precision, index.min_precision, _MAX_PRECISION)), max(
        float(used.sum()), 0.0
    )


def _update_shape(fit: Fit) -> Fit:
    link = fit.link
    random_df = 0.0 if link.solution.effects is None else link.solution.effects.edf.sum()
    family = link.likelihood.family.estimate_shape(
        link.sample, link.eta, link.edf.sum() + fit.index_df + random_df
    )
    return replace(
        fit, link=link.refit_coefficients(replace(link.likelihood, family=family), link.log_penalty)
    )


def optimize_fit(
    fit: Fit, tolerance: float, max_iterations: int, target: float = math.inf, min_iterations: int = 0
) -> Fit:
    """Lower the fit's objective until a step promises less than `tolerance`, alternating with the family's
    shape.

    It stops early if the steps have become too small ever to bring `Fit.value` below `target`.
    """
    family, status = fit.link.likelihood.family, Status.CONVERGED
    fit = fit.update_hyperparameters() if math.isfinite(fit.objective) else fit
    is_profiled = family.is_coupled or not family.has_shape
    for round_number in range(1 if is_profiled else _MAX_SHAPE_ROUNDS):
        if not is_profiled and math.isfinite(fit.objective):
            before, updated = fit.objective, _update_shape(fit)
            fit = updated if math.isfinite(updated.objective) else fit
            if round_number and abs(before - fit.objective) < tolerance:
                break
        if fit._log_penalties.size:
            objective_target = target + fit.objective - fit.value if math.isfinite(fit.objective) else target
            fit, _, status = minimize_newton(
                fit, tolerance, max_iterations, target=objective_target, min_iterations=min_iterations
            )
            min_iterations = 0
    if family.has_shape and family.is_coupled and math.isfinite(fit.objective):
        fit = _update_shape(fit)
    status = fit.link.status if status is Status.CONVERGED else status
    return fit if status is fit.status else replace(fit, status=status)
