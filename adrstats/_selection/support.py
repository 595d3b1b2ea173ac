"""Which predictors the index should see: all of them, or the few that matter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adrstats._data.sample import Sample
from adrstats._selection.dimension_search import DimensionSearch, Plan
from adrstats._selection.evidence import compare_fits
from adrstats._selection.link_search import LinkStart
from adrstats._selection.ridge import fit_null
from adrstats._selection.screening import (
    compute_support_cost,
    prune_terms,
    rank_omitted_terms,
    shortlist_terms,
)
from adrstats._solvers.problem import Problem
from adrstats._solvers.variable_projection import Fit
from adrstats._typing import Array

# Up to this many predictors, and with at least this many rows for each, a fit on all of them is a safe start.
_MAX_SAFE_COLUMNS, _SAFE_ROWS_PER_COLUMN = 20, 8
# Unless the user asks for sparsity, it takes at least this many terms, of which at most half are kept.
_MIN_TERM_COUNT = 6
# A fit on all predictors is left alone if even the best subset is expected to be worse by this much.
_DENSE_MARGIN = 30.0
_MAX_ROUNDS = 8


@dataclass(eq=False)
class Support:
    """A search on some of the terms."""

    problem: Problem
    terms: Array
    plan: Plan
    starts: tuple[LinkStart, ...] = ()

    @cached_property
    def columns(self) -> Array:
        return np.flatnonzero(np.isin(self.problem.sample.terms, self.terms))

    @property
    def total(self) -> int:
        return int(self.problem.sample.terms.max(initial=-1)) + 1

    @cached_property
    def search(self) -> DimensionSearch:
        problem = self.problem.replace_sample(self.problem.sample.take_columns(self.columns))
        return DimensionSearch(
            problem, self.plan, compute_support_cost(len(self.terms), self.total), self.starts
        ).extend_search()

    @property
    def leader(self) -> Fit:
        """The best fit that uses the predictors at all."""
        search = self.search
        criteria = {dim: value for dim, value in search.criteria.items() if 0 < dim <= max(search.max_dim, 1)}
        return search.fits[search.dim or min(criteria, key=criteria.__getitem__)]

    def is_better(self, other: Support) -> bool:
        if self.leader.cost > other.leader.cost:
            return not other.is_better(self)
        own, theirs = (
            each.search.support_cost + self.plan.get_prior_cost(each.leader) for each in (self, other)
        )
        return compare_fits(self.leader, other.leader).advantage < theirs - own

    def prune_terms(self, max_count: int) -> tuple[Array, float]:
        inflation = self.search.compare_pair(self.search.null, self.leader).inflation
        return prune_terms(self.leader, self.total, inflation, max_count)

    def rank_omitted(self, fit: Fit) -> tuple[Array, int]:
        context, cost = self.search.create_context(fit), fit.cost / len(self.columns)
        return rank_omitted_terms(self.problem.sample, self.terms, context, fit.link.held_out_scores, cost)


def is_crowded(sample: Sample) -> bool:
    """Return whether there are too many predictors to trust a fit on all of them."""
    p = sample.x.shape[1]
    return p > _MAX_SAFE_COLUMNS or p * _SAFE_ROWS_PER_COLUMN > len(sample)


def is_too_wide(sample: Sample) -> bool:
    """Return whether there are too few rows to fit all the predictors at all."""
    return 2 * (sample.x.shape[1] + sample.z.shape[1]) > len(sample)


def _search_stepwise(problem: Problem, terms: Array, plan: Plan, max_count: int) -> Support | None:
    """Drop and add terms in turn. Return the best subset seen that has at most `max_count` terms."""
    best, seen, sample = None, set(), problem.sample
    for _ in range(_MAX_ROUNDS):
        seen.add(terms.tobytes())
        support = Support(problem, terms, plan)
        if len(terms) <= max_count and (best is None or support.is_better(best)):
            best = support
        kept, _ = support.prune_terms(len(terms))
        omitted, promising_count = support.rank_omitted(support.leader)
        terms = np.union1d(kept, omitted[: min(promising_count, max(len(kept), 4))])
        terms = kept if terms.tobytes() in seen else terms
        if (
            terms.tobytes() in seen
            or len(terms) > max_count + 4
            or is_too_wide(sample.take_columns(np.flatnonzero(np.isin(sample.terms, terms))))
        ):
            break
    return best


def select_support(problem: Problem, plan: Plan) -> Support | None:
    """Return the best search, on some terms or on all, or None if no subset will do and all are too many."""
    sample = problem.sample
    total = int(sample.terms.max()) + 1
    dense = None if is_too_wide(sample) else Support(problem, np.arange(total), plan)
    if total < 2 or (dense and not plan.sparse and total < _MIN_TERM_COUNT):
        return dense
    max_count = total - 1 if plan.sparse or not dense else total // 2
    terms, change = np.zeros(0, int), np.inf
    if dense and dense.search.dim:
        terms, change = dense.prune_terms(max_count)
        if change > (_DENSE_MARGIN if is_crowded(sample) else 0.0):
            return dense
    if change > 0 or is_crowded(sample):
        null = dense.search.null if dense else fit_null(problem, plan.likelihood)
        terms = np.union1d(
            terms if change < 0 else terms[:0],
            shortlist_terms(sample, null.link.working_residuals)[: total - 1],
        )
    sparse = _search_stepwise(problem, terms, plan, max_count)
    if sparse is None or (len(sparse.columns) < (plan.dim or 0) and dense):
        return dense
    return dense if dense and not sparse.is_better(dense) else sparse
