"""The fit at ℓ = p, against which the theory measures every reduction."""

import math
from dataclasses import replace

import numpy as np

from adrstats._data.sample import Sample
from adrstats._errors import ADRError
from adrstats._index_maps.full_rank import FullRankMap, create_full_rank_map, create_identity_map
from adrstats._selection.dimension_search import Plan
from adrstats._selection.evidence import compare_fits
from adrstats._selection.link_search import COARSE_TOLERANCE, LinkSearch, LinkStart, get_initial_penalty
from adrstats._selection.ridge import fit_null, fit_ridge, is_decisively_curved
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.model import Model, Path, create_model
from adrstats._solvers.problem import Problem, create_problem
from adrstats._solvers.variable_projection import Fit

# Under a Laplace kernel a long lengthscale gives a fit that hardly depends on it: only the penalty is tuned.
_KERNEL, _SCALE, _LOG_PENALTY_SHIFT = "matern12", 0.15, -1.0
# The centres in each round, for the root of the rows. On real data the first schedule predicts as well as a
# centre for every row. The second has 2% more risk, in a fifth of the time.
_ACCURATE_SCHEDULE, _QUICK_SCHEDULE = (3.0, 4.5, 9.0), (2.0, 3.5)
# The cost is quadratic in the centres. Their number stops growing at this many rows.
_MAX_SCHEDULED_ROWS = 3000
# The kernel fit holds a trend and predicts better than its evidence says, so a ridge must lead by this.
_RIDGE_MARGIN = 10.0


def _fit_rounds(problem: Problem, likelihood: Likelihood, link: LinkSearch, counts: list[int]) -> Fit:
    """Fit with an isotropic metric, then in each round with one that follows the last gradients."""
    x = problem.sample.x
    index, eta = create_identity_map(x.shape[1]).normalize_matrix(x), None
    metric = _SCALE * np.eye(index.dim)[None]
    log_penalty = get_initial_penalty(problem, likelihood, 1) + _LOG_PENALTY_SHIFT
    for position, count in enumerate(counts, 1):
        start = LinkStart(likelihood, index, link.kernel or _KERNEL, metric, log_penalty, count, eta)
        fit = replace(link, center_count=count).create_fit(problem, start)
        if position == len(counts) or not math.isfinite(fit.objective):
            break
        if position > 1:
            fit = link.optimize_link(fit, COARSE_TOLERANCE)
        index, eta = index.adapt_matrix(x, fit.link.slopes), fit.link.fixed_eta
        likelihood, log_penalty = fit.link.likelihood, fit.link.log_penalty
    return link.optimize_link(fit, COARSE_TOLERANCE)


def _fit_full_rank(
    problem: Problem, likelihood: Likelihood, link: LinkSearch, schedule: tuple[float, ...]
) -> tuple[Fit, Model]:
    """Return the kernel fit, or the ridge regression if that has more evidence."""
    sample, columns = problem.sample, np.arange(problem.sample.x.shape[1])
    root = math.sqrt(min(len(sample), _MAX_SCHEDULED_ROWS))
    counts = [link.center_count or round(factor * root) for factor in schedule]
    index = create_full_rank_map(sample.x)
    transformed = problem.replace_sample(replace(sample, x=index.transform_predictors(sample.x)))
    fit = _fit_rounds(transformed, likelihood, link, counts)
    assert isinstance(fit.index, FullRankMap)
    index = replace(index, matrix=fit.index.matrix)
    if link == LinkSearch() and not is_decisively_curved(fit, sample.x):
        ridge = fit_ridge(fit_null(problem, fit.link.likelihood))
        if ridge.value < fit.value - _RIDGE_MARGIN:
            fit, index = ridge, create_identity_map(len(columns))
    model = create_model(fit, columns, False)
    # The kernel is bounded and the trend is penalised, so the link needs no box outside which to extrapolate.
    assert model.extrapolation is not None
    unbounded = np.full(len(columns), np.inf)
    extrapolation = model.extrapolation._replace(low=-unbounded, high=unbounded)
    return fit, replace(model, index=index, extrapolation=extrapolation)


def search_reference(likelihood: Likelihood, sample: Sample) -> Path:
    """Return a path with only a quick full-rank fit, whose held-out risk the summary shows."""
    model = _fit_full_rank(create_problem(sample, likelihood), likelihood, LinkSearch(), _QUICK_SCHEDULE)[1]
    return Path({model.dim: model}, {model.dim: 0.0}, model.dim)


def search_full_rank(sample: Sample, plan: Plan) -> Path:
    """Return the path of ``index="full"``, which has the dimensions 0 and p only."""
    problem, p = create_problem(sample, plan.likelihood), sample.x.shape[1]
    if plan.dim not in (None, 0, p):
        raise ADRError(
            f"index='full' has the dimension {p}, the number of predictor columns, so dim cannot be "
            f"{plan.dim}."
        )
    null = fit_null(problem, plan.likelihood)
    models, criteria = {0: create_model(null, np.arange(p), False)}, {0: 0.0}
    if p and (plan.dim != 0 or plan.min_fitted_dim):
        fit, models[p] = _fit_full_rank(problem, null.link.likelihood, plan.link, _ACCURATE_SCHEDULE)
        criteria[p] = -compare_fits(null, fit).advantage
    return Path(models, criteria, p if plan.get_max_dim(p) == p else 0)
