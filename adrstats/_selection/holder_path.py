"""Hölder fits for ℓ = 0, 1, ..., whose risks never rise, and the choice of the ball's constant.

Each block of h is whitened, so adding a coordinate can only lengthen distances, and every link that was in
the ball still is. A start that contains the fit at ℓ - 1 is therefore at least as good as that fit.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from adrstats._data.folds import assign_folds, split_folds
from adrstats._data.sample import Sample
from adrstats._index_maps.base import IndexMap
from adrstats._index_maps.context import SearchMemory
from adrstats._optimize import Status
from adrstats._selection.dimension_search import Plan, create_context
from adrstats._selection.link_search import LinkSearch, LinkStart, get_initial_penalty
from adrstats._selection.ridge import fit_null
from adrstats._selection.search import search_path
from adrstats._selection.support import is_too_wide
from adrstats._solvers.holder.profile import EXACT_SLACK, HolderFit, HolderProblem, WarmStart, optimize_index
from adrstats._solvers.model import Model, Path, orient_index
from adrstats._solvers.problem import create_problem
from adrstats._solvers.variable_projection import Fit
from adrstats._terms.holder_link import Ball, Whitening
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.kernels import SMOOTH_KERNELS
from adrstats._typing import Array

# Smooth fits beyond the best are only starts, and past this ℓ they cost more than they give.
_MAX_SMOOTH_DIM = 3
# So many of the starts that contain the fit below are tried. Each costs a solve from cold.
_NESTED_START_COUNT = 3
# Risks that differ by less than this share of the risk at ℓ = 0 differ by the solver's rounding.
_ROUNDING = 1e-6
# The search for a constant starts no lower than this, where the smooth link is flat. Neighbouring constants
# differ by the factor, over which the risk near its least changes by about 1%.
_MIN_CONSTANT, _CONSTANT_FACTOR, _MAX_CONSTANT_STEPS = 0.05, 2**0.5, 12


def search_holder_path(
    sample: Sample, plan: Plan, beta: float, constant: float | None, bound: float | None
) -> Path:
    """Return the path under one ball. A smooth search gives the predictors, the starts and the dimension."""
    is_dense = plan.sparse is None and plan.min_fitted_dim >= sample.x.shape[1]
    plan = replace(plan, allows_straight=False, looks_ahead=True, sparse=False if is_dense else plan.sparse)
    smooth = search_path(sample, replace(plan, min_fitted_dim=min(plan.min_fitted_dim, _MAX_SMOOTH_DIM))).path
    columns, models = smooth.best.columns, {0: smooth.models[0]}
    last = max(min(smooth.dim + 1, plan.get_max_dim(len(columns))), plan.min_fitted_dim)
    if last := min(last, replace(plan, dim=None, max_dim=None).get_max_dim(len(columns))):
        guide = smooth.get_model(max(smooth.dim, 1))
        # The response's standard deviation is weighted, so that weights and repeated rows give the same ball.
        unit = (
            float(np.sqrt(np.cov(sample.y, aweights=sample.weights, bias=True)))
            if guide.family.is_location
            else 1.0
        )
        ball = Ball(beta, constant or _estimate_steepness(guide, unit or 1.0), bound, unit or 1.0)
        problem = HolderProblem(sample, guide.family, ball, models[0].linear_coef[0, 0])
        constant = constant or _cross_validate_constant(
            problem, replace(plan, dim=guide.dim, max_dim=None, min_fitted_dim=0)
        )
        problem = replace(problem, sample=sample.take_columns(columns), ball=ball._replace(constant=constant))
        search = _HolderSearch(sample, problem, smooth, plan)
        for dim in range(1, last + 1):
            models[dim] = search.fit_above(models[dim - 1])
    return Path(models, {dim: smooth.criteria.get(dim, np.nan) for dim in models}, smooth.dim)


def _estimate_steepness(model: Model, unit: float) -> float:
    """Return the root mean squared slope of a smooth fit's steepest block, on the whitened index."""
    by_block = model.orientation.importance[0].reshape(model.index.block_shape).sum(axis=1)
    return max(float(f"{np.sqrt(by_block.max()) / unit:.2g}"), _MIN_CONSTANT)


def _cross_validate_constant(problem: HolderProblem, plan: Plan) -> float:
    """Return the constant with the least held-out risk. A smooth fit to each fold gives its index."""
    folds, starts = [], []
    for training, is_held_out in split_folds(problem.sample, assign_folds(problem.sample, 0)):
        guide = search_path(training, plan).path.best
        folds.append(
            (
                training.take_columns(guide.columns),
                problem.sample.take_rows(is_held_out).take_columns(guide.columns),
                guide.index,
            )
        )
        starts.append(WarmStart.from_model(guide, training))

    def compute_risk(step: int) -> float:
        ball, risk = problem.ball._replace(constant=problem.ball.constant * _CONSTANT_FACTOR**step), 0.0
        for k, (training, held_out, index) in enumerate(folds):
            fit = replace(problem, sample=training, ball=ball).solve_link(index, starts[k])
            starts[k] = fit.warm_start
            eta = (
                held_out.offset
                + held_out.z @ fit.linear_coef
                + fit.link.compute_terms(index.transform(held_out.x)).sum(axis=0).T
            )
            risk += float(problem.family.compute_risk(held_out, eta).sum())
        return risk

    best, least = 0, compute_risk(0)
    for direction in (1, -1):
        while abs(best) < _MAX_CONSTANT_STEPS and (
            risk := compute_risk(best + direction)
        ) < least - 1e-4 * abs(least):
            best, least = best + direction, risk
        if best:
            break
    return float(problem.ball.constant * _CONSTANT_FACTOR**best)


class _HolderSearch:
    """Makes the fit at each ℓ from the smooth fit there, or from the fit below."""

    def __init__(self, sample: Sample, problem: HolderProblem, smooth: Path, plan: Plan) -> None:
        self.sample, self.problem, self.smooth, self.plan = sample, problem, smooth, plan
        self.columns, self.null_risk = smooth.best.columns, abs(smooth.models[0].risk)

    def fit_above(self, below: Model) -> Model:
        dim, models = below.dim + 1, []
        guide = self.smooth.get_model(dim)
        if guide.dim == dim and np.array_equal(guide.columns, self.columns):
            models.append(
                self._create_model(
                    self.problem.solve_link(guide.index, WarmStart.from_model(guide, self.sample))
                )
            )
        # An index with no parameters to move is optimised by trying other columns.
        if not models or models[0].risk > below.risk or not guide.index.theta.size:
            start = WarmStart.from_model(below, self.sample)
            fits = [self.problem.solve_link(index, start) for index in self._propose_nested(below)]
            models.append(self._create_model(min(fits, key=lambda fit: fit.objective)))
        best = min(models, key=lambda model: model.risk)
        return (
            replace(best, risk=below.risk)
            if below.risk < best.risk <= below.risk + _ROUNDING * self.null_risk
            else best
        )

    @cached_property
    def _null(self) -> Fit:
        return fit_null(create_problem(self.problem.sample, self.plan.likelihood), self.plan.likelihood)

    @cached_property
    def _memory(self) -> SearchMemory:
        return SearchMemory(self._null.link.working_residuals)

    def _whiten_index(self, index: IndexMap) -> tuple[Whitening, Array]:
        h = index.transform(self.problem.sample.x)
        whitening = Whitening.from_index(h, np.ones(h.shape[1]), index.block_shape)
        return whitening, whitening.transform(h)

    def _propose_nested(self, below: Model) -> list[IndexMap]:
        """Return those of the class's starts for the next dimension that contain this fit's index."""
        null, index_class = self._null.link, self.plan.index_class
        self._memory.max_dim = below.dim + 1
        if not below.dim:
            return index_class.propose_larger(None, create_context(self._null, self._memory))[
                :_NESTED_START_COUNT
            ]
        whitening, u = self._whiten_index(below.index)
        log_penalty = get_initial_penalty(null.problem, null.likelihood, len(u))
        start = LinkStart(
            null.likelihood, below.index, SMOOTH_KERNELS[0], 0.6 * whitening.root, log_penalty, 30, null.eta
        )
        starts = index_class.propose_larger(
            below.index, create_context(LinkSearch().create_fit(null.problem, start), self._memory)
        )
        # The sum of squared cosines between each old block and the new one most like it is ℓ at most.
        cosines = (u[:, None] @ self._whiten_index(each)[1].swapaxes(1, 2) / u.shape[2] for each in starts)
        overlaps = np.array([(each**2).sum(axis=(2, 3)).max(axis=1).sum() for each in cosines])
        return [
            starts[k] for k in np.flatnonzero(overlaps >= overlaps.max() - _ROUNDING)[:_NESTED_START_COUNT]
        ]

    def _create_model(self, start: HolderFit) -> Model:
        """Return the model at the local optimum that a start leads to."""
        sample, family, status = self.problem.sample, self.problem.family, Status.CONVERGED
        # With too few rows for its predictors, least squares would turn h until the link interpolates.
        if not is_too_wide(sample):
            start, status = optimize_index(start, 1e-5 * self.null_risk)
        fit = self.problem.solve_link(start.index, start.warm_start, EXACT_SLACK)
        index, link, h = fit.index, fit.link, fit.index.transform(sample.x)
        terms = link.compute_terms(h)
        risk = float(
            family.compute_risk(
                sample, sample.offset + sample.z @ fit.linear_coef + terms.sum(axis=0).T
            ).mean()
        )
        orientation = orient_index(index, h, terms, link.compute_slopes(h), np.ones(1))[0]
        df = min(fit.solution.df + self._estimate_index_df(index), len(sample))
        status = status if fit.solution.is_solved else Status.MAX_ITERATIONS
        return Model(self.columns, index, link, fit.linear_coef, family, orientation, None, risk, df, status)

    def _estimate_index_df(self, index: IndexMap) -> float:
        """Return h's free parameter count, shrunk by a curvature penalty as in the nearest smooth fit."""
        guide, free_count = self.smooth.get_model(index.dim), index.theta.size - index.gauge_count
        if len(index.precision) < 2 or not guide.dim:
            return float(free_count)
        assert isinstance(guide.link, KernelLink)
        used = guide.df - guide.linear_coef.size - guide.link.edf.sum()
        return float(free_count * used / max(guide.index.theta.size - guide.index.gauge_count, 1))
