"""From a sample and a plan to the path of fits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._index_maps.linear import LinearClass
from adrstats._selection.dimension_search import DimensionSearch, Plan, select_dim
from adrstats._selection.link_search import LinkStart
from adrstats._selection.screening import compute_column_statistics, compute_loading_covariance
from adrstats._selection.support import Support, is_crowded, is_too_wide, select_support
from adrstats._solvers.model import Path, create_model
from adrstats._solvers.problem import Problem, create_problem
from adrstats._solvers.variable_projection import Fit
from adrstats._typing import Array

# With too few rows for all the predictors, the index sees at most this many principal components.
_MAX_COMPONENT_COUNT = 200
# The search begins on at most this many rows, or this many for each predictor, and takes five times more at a
# time.
_FIRST_ROW_COUNT, _FIRST_ROWS_PER_PREDICTOR, ROW_GROWTH = 4000, 50, 5
# An optimum is decisive when its advantage is this many times its standard deviation over samples, and each
# selected predictor has this Wald statistic. Four fifths of the rows then lead to the same optimum.
_DECISIVE_Z, _DECISIVE_WALD = 3.0, 30.0


class SearchResult(NamedTuple):
    path: Path
    #: The search that gave the chosen fit.
    search: DimensionSearch


def get_first_row_count(sample: Sample) -> int:
    return max(_FIRST_ROW_COUNT, _FIRST_ROWS_PER_PREDICTOR * sample.x.shape[1])


def search_path(sample: Sample, plan: Plan) -> SearchResult:
    """Fit ℓ = 0, 1, ... until the evidence stops rising, on the predictors that matter."""
    first_count, (screening, p) = get_first_row_count(sample), (plan.index_class.screening, sample.x.shape[1])
    has_index = bool(p and plan.dim != 0 and (plan.max_dim != 0 or plan.min_fitted_dim))
    if has_index and len(sample) > first_count:
        smaller = sample.sample_rows(max(len(sample) // ROW_GROWTH, first_count // 2))
        return advance_search(sample, plan, search_path(smaller, plan).path)
    problem, support = create_problem(sample, plan.likelihood), None
    if has_index and plan.max_dim != 0 and plan.sparse is not False:
        if screening == "own":
            support = select_support(problem, plan)
        elif screening == "linear" and (plan.sparse or is_crowded(sample)):
            linear = select_support(problem, Plan(LinearClass(), plan.likelihood, sparse=plan.sparse))
            support = linear and Support(problem, linear.terms, plan)
    if screening == "own" and p > 1 and is_too_wide(sample) and (support is None or plan.dim is None):
        reduced = _search_components(problem, plan)
        if support is None or reduced.path.criteria[reduced.path.dim] < min(support.search.criteria.values()):
            return reduced
    return complete_path(support or Support(problem, np.unique(sample.terms), plan))


def create_starts(path: Path, sample: Sample, max_dim: int) -> tuple[LinkStart, ...]:
    """Return the curved fits up to `max_dim` that see the predictors of the chosen one, as starts on these
    rows.
    """
    models = [
        model
        for dim, model in path.models.items()
        if 0 < dim <= max_dim and np.array_equal(model.columns, path.best.columns)
    ]
    is_quadratic = path.best.family.is_quadratic
    return tuple(
        LinkStart.from_model(
            model, sample.offset if is_quadratic else model.predict_fixed(sample.x, sample.z) + sample.offset
        )
        for model in models
        if model.link.width > model.dim
    )


def resume_support(sample: Sample, plan: Plan, path: Path, max_dim: int) -> Support:
    """Return a search on the path's predictors that starts from its fits up to `max_dim`."""
    plan = replace(plan, likelihood=path.models[0].likelihood)
    terms = np.unique(sample.terms[path.best.columns])
    return Support(create_problem(sample, plan.likelihood), terms, plan, create_starts(path, sample, max_dim))


def advance_search(sample: Sample, plan: Plan, path: Path) -> SearchResult:
    """Carry a search over to more rows, and add the terms that those call for."""
    support = resume_support(sample, replace(plan, runs_pilot=not path.dim), path, path.dim)
    while len(support.terms) < support.total:
        omitted, count = support.rank_omitted(support.search.best)
        larger = Support(support.problem, np.union1d(support.terms, omitted[:count]), plan)
        if not count or not larger.is_better(support):
            break
        support = larger
    return complete_path(support)


def _is_support_decisive(support: Support, fit: Fit) -> bool:
    if len(support.terms) == support.total:
        return True
    if support.plan.index_class.screening != "own" or not fit.index.dim:
        return False
    slots = np.arange(fit.index.theta.size).reshape(fit.index.theta.shape).T
    statistics = compute_column_statistics(fit.index.theta.ravel(), compute_loading_covariance(fit), slots)
    is_identified = fit.index.dim < len(slots)
    return bool(
        not is_identified
        or np.bincount(fit.link.sample.terms, statistics)[support.terms].min() > _DECISIVE_WALD
    )


def _find_decisive_dim(search: DimensionSearch) -> int:
    criteria, decisive = search.criteria, 0
    for dim, value in criteria.items():
        if 0 < dim <= search.dim:
            rival = min((key for key in criteria if key < dim), key=criteria.__getitem__)
            error = search.compare_pair(search.fits[rival], search.fits[dim]).error
            decisive = dim if criteria[rival] - value > _DECISIVE_Z * error else decisive
    return decisive


def create_path(search: DimensionSearch, columns: Array) -> Path:
    has_fences = search.plan.index_class.allows_compression
    return Path(
        {dim: create_model(fit, columns, has_fences) for dim, fit in search.fits.items()},
        search.criteria,
        search.dim,
    )


def complete_path(support: Support, refines: bool = True) -> SearchResult:
    """Return the support's path. If its predictors are too few for a required ℓ, the next best join."""
    search, plan, p = support.search, support.plan, support.problem.sample.x.shape[1]
    path = create_path(search.refine_fits() if refines else search, support.columns)
    if refines and _is_support_decisive(support, search.best):
        path = replace(path, decisive_dim=_find_decisive_dim(search))
    next_dim, last = min(path.dim + 1, plan.get_max_dim(p)), max(path.models)
    is_saturated = plan.dim is None and path.dim == search.dim_limit
    required = min(
        max(next_dim if is_saturated else plan.dim or 0, plan.min_fitted_dim),
        plan.index_class.get_dim_limit(p),
    )
    if required <= last or len(support.terms) == support.total:
        return SearchResult(path, search)
    terms = np.union1d(support.terms, support.rank_omitted(search.best)[0][: required - last])
    wider = Support(support.problem, terms, replace(plan, min_fitted_dim=required))
    extra = {dim: fit for dim, fit in wider.search.fits.items() if last < dim <= required}
    base = path.criteria[path.dim] + wider.search.support_cost - (search.support_cost if path.dim else 0.0)
    criteria = {dim: base - search.compare_pair(search.best, fit).advantage for dim, fit in extra.items()}
    is_preferred = (
        plan.dim is None and min(select_dim(path.criteria | criteria, next_dim), wider.search.dim) > path.dim
    )
    if refines and ((plan.dim or 0) > path.dim or is_preferred):
        return complete_path(wider)
    if plan.dim is None:
        # These fits were only needed to look ahead, and their own search did not prefer them.
        criteria = {dim: max(value, path.criteria[path.dim]) for dim, value in criteria.items()}
    models = {
        dim: create_model(fit, wider.columns, plan.index_class.allows_compression)
        for dim, fit in extra.items()
    }
    return SearchResult(replace(path, models=path.models | models, criteria=path.criteria | criteria), search)


def _search_components(problem: Problem, plan: Plan) -> SearchResult:
    """Return linear indices of all the predictors, confined to their leading principal components.

    The components keep their own variances, so the ridge prior on the loadings is the same.
    """
    sample = problem.sample
    left, sizes, axes = np.linalg.svd(sample.x, full_matrices=False)
    count = min(
        max(min(len(sample) - sample.z.shape[1] - 1, _MAX_COMPONENT_COUNT), 1),
        int(np.sum(sizes > 1e-7 * sizes[0])),
    )
    scores = np.asfortranarray(left[:, :count] * sizes[:count])
    search = (
        DimensionSearch(
            problem.replace_sample(replace(sample, x=scores, terms=np.arange(count))),
            replace(plan, looks_ahead=True),
        )
        .extend_search()
        .refine_fits()
    )
    path = create_path(search, np.arange(sample.x.shape[1]))
    fences = np.array([sample.x.min(axis=0) - 0.5, sample.x.max(axis=0) + 0.5]).round(1)
    models = {
        dim: replace(model, index=replace(model.index, theta=model.index.theta @ axes[:count]), fences=fences)
        if dim
        else model
        for dim, model in path.models.items()
    }
    return SearchResult(replace(path, models=models), search)
