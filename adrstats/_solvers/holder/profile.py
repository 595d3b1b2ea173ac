"""The least loss over the ball at a given index, and its minimisation over that index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.optimize import minimize

from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._index_maps.base import IndexMap
from adrstats._linalg.dense import add_ridge, compute_inverse_root
from adrstats._optimize import Iterate, Status, Step, minimize_newton
from adrstats._solvers.holder.backfitting import ProgramSolution, QuadraticProgram
from adrstats._solvers.model import Model
from adrstats._terms.holder_link import Ball, HolderLink, Whitening
from adrstats._typing import Array

# The allowed constraint violation, in units of the ball's constant: in the search, and in the final fit.
LOOSE_SLACK, EXACT_SLACK = 3e-3, 1e-8
# Working weights are kept above this share of their mean, or separated rows would have wild targets.
_MIN_WEIGHT_SHARE = 1e-5
_MAX_ITERATIONS = 40
# The search over the index ends at this relative decrease. Most take under 20 solves of the link.
_INDEX_TOLERANCE, _MAX_SOLVES = 1e-4, 80


class WarmStart(NamedTuple):
    """What a similar fit on the same rows tells the solver. It changes the time, and not the optimum."""

    eta: Array
    values: Array  #: of the first few blocks, (blocks, n)
    pairs: Sequence[Array] = ()  #: for each of those, the pairs of rows whose constraints nearly bind

    @classmethod
    def from_model(cls, model: Model, sample: Sample) -> WarmStart:
        values = (
            model.compute_terms(model.transform(sample.x))[:, 0] if model.dim else np.zeros((0, len(sample)))
        )
        return cls(model.predict_eta(sample), values)


@dataclass(frozen=True, eq=False)
class HolderProblem:
    """The rows and the ball. The link is added to a fixed intercept, so that the bound means something."""

    sample: Sample
    family: Family
    ball: Ball
    intercept: float

    def solve_link(self, index: IndexMap, start: WarmStart, slack: float = LOOSE_SLACK) -> HolderFit:
        """Return the best link at this index."""
        sample, h = self.sample, index.transform(self.sample.x)
        whitening = Whitening.from_index(h, sample.weights, index.block_shape)
        u = whitening.transform(h)
        program = QuadraticProgram(
            u, sample.z[:, 1:], self.ball, slack * self.ball.unit * min(self.ball.constant, 1.0), start.pairs
        )
        solution = self.solve_working(
            program, start.eta, np.pad(start.values, ((0, len(u) - len(start.values)), (0, 0)))
        )
        fit = HolderFit(self, index, whitening, u, program, solution)
        if self.family.is_quadratic:
            return fit
        if not np.isfinite(fit.objective):
            fit = fit.apply_step(-np.append(solution.values, solution.linear))
        fit, _, status = minimize_newton(fit, 0.01 * slack * (abs(fit.objective) + 1), _MAX_ITERATIONS)
        if status is Status.CONVERGED:
            return fit
        return HolderFit(self, index, whitening, u, program, fit.solution._replace(is_solved=False))

    def solve_working(self, program: QuadraticProgram, eta: Array, values: Array) -> ProgramSolution:
        """Solve the weighted least-squares problem that approximates the loss at eta."""
        sample, derivatives = self.sample, self.family.compute_derivatives(self.sample, eta)
        weights = derivatives.weights[0, 0]
        weights = np.maximum(
            weights, _MIN_WEIGHT_SHARE * weights.sum() / sample.weights.sum() * sample.weights
        )
        return program.solve_program(
            (eta - sample.offset)[:, 0] - self.intercept + derivatives.score[0] / weights, weights, values
        )


class HolderFit(Iterate):
    """An index with a link in the ball. The ball is convex, so every shortened step stays in it."""

    def __init__(
        self,
        problem: HolderProblem,
        index: IndexMap,
        whitening: Whitening,
        u: Array,
        program: QuadraticProgram,
        solution: ProgramSolution,
    ) -> None:
        self.problem, self.index, self.whitening, self.u, self.program, self.solution = (
            problem,
            index,
            whitening,
            u,
            program,
            solution,
        )
        sample = problem.sample
        self.linear_coef = np.append(problem.intercept, solution.linear)[:, None]
        self.eta = sample.offset + sample.z @ self.linear_coef + solution.values.sum(axis=0)[:, None]
        self.derivatives = problem.family.compute_derivatives(sample, self.eta)
        self.objective = self.derivatives.loss

    @cached_property
    def _next_solution(self) -> ProgramSolution:
        return self.problem.solve_working(self.program, self.eta, self.solution.values)

    def compute_step(self, damping: float) -> Step:
        values, linear = (
            self._next_solution.values - self.solution.values,
            self._next_solution.linear - self.solution.linear,
        )
        change = values.sum(axis=0) + self.program.z @ linear
        return Step(np.append(values, linear), float(change @ self.derivatives.score[0]))

    def apply_step(self, direction: Array) -> Self:
        values, linear = np.split(direction, [self.solution.values.size])
        solution = (
            vars(self)
            .get("_next_solution", self.solution)
            ._replace(
                values=self.solution.values + values.reshape(self.solution.values.shape),
                linear=self.solution.linear + linear,
            )
        )
        return type(self)(self.problem, self.index, self.whitening, self.u, self.program, solution)

    @property
    def link(self) -> HolderLink:
        ball = self.problem.ball
        return HolderLink(ball, self.whitening, self.u, self.solution.values.clip(-ball.height, ball.height))

    @property
    def warm_start(self) -> WarmStart:
        return WarmStart(self.eta, self.solution.values, self.solution.pairs)

    def compute_gradient(self) -> Array:
        """Return that of the loss in the index's parameters, with the link and the whitening following."""
        sample = self.problem.sample
        return self.index.compute_pullback(
            sample.x, self.whitening.compute_pullback(self.solution.gradient, self.u, sample.weights)
        )


def optimize_index(start: HolderFit, min_dispersion: float) -> tuple[HolderFit, Status]:
    """Return a local optimum over the index whose loss is at most the start's.

    The profile has a kink wherever the set of binding constraints changes. L-BFGS copes with that, in
    coordinates whitened by the Gauss-Newton Hessian. A class with a penalty on the curvature of h keeps it.
    """
    index, sample = start.index, start.problem.sample
    dispersion = float(np.mean(start.derivatives.pearson_residuals**2))
    if not index.theta.size or dispersion <= min_dispersion:
        return start, Status.CONVERGED
    reference, penalty_weight = (
        sample.sample_rows(500).x,
        float(index.get_loadings(sample.x.shape[1]) is None),
    )
    jacobian = (
        index.compute_jacobian(sample.x, start.link.compute_slopes(index.transform(sample.x))[0])
        * start.derivatives.roots[0]
    )
    root = compute_inverse_root(
        add_ridge(2 * (jacobian @ jacobian.T / dispersion + index.compute_penalty(reference).hessian), 1e-6)
    )
    best, best_value, last = start, np.inf, start

    def evaluate_objective(coordinates: Array) -> tuple[float, Array]:
        nonlocal best, best_value, last
        last = (
            start.problem.solve_link(index.move_theta(coordinates @ root), last.warm_start)
            if coordinates.any()
            else start
        )
        penalty = last.index.compute_penalty(reference)
        value = (last.objective - start.objective) / dispersion + len(sample) + penalty_weight * penalty.value
        if value < best_value and last.objective <= start.objective:
            best, best_value = last, value
        return value, root @ (last.compute_gradient() / dispersion + 2 * penalty_weight * penalty.gradient)

    options = {"ftol": _INDEX_TOLERANCE, "maxfun": _MAX_SOLVES, "maxls": 5}
    result = minimize(
        evaluate_objective, np.zeros(index.theta.size), method="L-BFGS-B", jac=True, options=options
    )
    return best, Status.MAX_ITERATIONS if result.status == 1 else Status.CONVERGED
