"""Fits for ℓ = 0, 1, ... on one set of predictors, and the evidence for each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from adrstats._index_maps.base import IndexClass
from adrstats._index_maps.context import SearchMemory, StartContext, compute_principal_axes
from adrstats._index_maps.periodogram import find_oscillation
from adrstats._index_maps.scan import score_extensions
from adrstats._selection.evidence import Comparison, compare_fits
from adrstats._selection.link_search import FINE_TOLERANCE, LinkSearch, LinkStart
from adrstats._selection.ridge import (
    embed_ridge,
    fit_null,
    fit_ridge,
    get_ridge_direction,
    is_decisively_curved,
)
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.problem import Problem
from adrstats._solvers.variable_projection import Fit

#: The smallest ℓ within this much of the best criterion is chosen: odds under e to 1 are barely worth a
# mention.
MARGIN = 2.0
# Fits this close to the best are refined too, since the choice of kernel can reverse their order.
_RIVAL_MARGIN = 8.0
# The search looks at most this many dimensions past the best, while a pilot sees more directions.
_MAX_LOOKAHEAD = 3
# -2 log prior odds of a curve against a straight link: Akaike's cost of the curve's lengthscale.
_CURVE_COST = 2.0
# A further dimension is fitted only if its score statistic is this many times that of noise. Below that it
# was chosen in none of 150 simulated samples, and in 2% of the real ones.
_MIN_SCORE_RATIO = 1.4
# Where no start explains this share of the variance, the search also looks for a fast oscillation.
_WEAK_SHARE = 0.25


@dataclass(frozen=True)
class Plan:
    """What to search."""

    index_class: IndexClass
    likelihood: Likelihood
    link: LinkSearch = field(default_factory=LinkSearch)
    dim: int | None = None
    max_dim: int | None = None
    #: Fit every ℓ up to this one, even past the best.
    min_fitted_dim: int = 0
    sparse: bool | None = None
    runs_pilot: bool = True
    #: Whether the ridge regression competes with the curved fits.
    allows_straight: bool = True
    #: Whether to fit the dimension after the best even if no start for it is promising.
    looks_ahead: bool = False
    #: Whether to weight the rows by a variance that follows the mean.
    reweights: bool = False

    def get_max_dim(self, p: int) -> int:
        """Return the largest ℓ that may be chosen with p predictors."""
        bounds = (
            self.index_class.get_dim_limit(p) if p else 0,
            self.dim,
            self.max_dim,
            self.index_class.max_dim,
        )
        return min(bound for bound in bounds if bound is not None)

    def get_prior_cost(self, fit: Fit) -> float:
        """Return -2 log prior odds of the fit's ℓ and link, against a straight link."""
        is_curved = bool(fit.link.basis.centers.size)
        cost = self.index_class.dimension_cost * (fit.index.dim - 1) + _CURVE_COST
        if self.index_class.corrects_small_samples:
            df = (fit.link.edf.sum() + fit.index_df) / fit.link.output_count
            cost += 2 * df * (df + 1) / max(len(fit.link.sample) - df - 1, 1.0)
        return cost * is_curved


def select_dim(criteria: Mapping[int, float], max_dim: int) -> int:
    """Return the smallest ℓ up to `max_dim` whose criterion is within `MARGIN` of the least."""
    allowed = {dim: value for dim, value in criteria.items() if dim <= max_dim}
    return min(dim for dim, value in allowed.items() if value <= min(allowed.values()) + MARGIN)


def create_context(fit: Fit, memory: SearchMemory) -> StartContext:
    link, index = fit.link, fit.index
    slopes = link.slopes if index.dim else np.zeros((link.output_count, 0, len(link.sample)))
    is_mixable = not (index.is_additive or index.has_fixed_axes)
    principal = compute_principal_axes(link.h, slopes, is_mixable)[1] if index.dim else np.zeros((0, 0))
    return StartContext(
        link.sample.x, link.sample.z, link.working_residuals, link.h, slopes, principal, memory
    )


class DimensionSearch:
    """The search over ℓ. `starts` are fits to other rows from which it begins, by rising ℓ."""

    def __init__(
        self, problem: Problem, plan: Plan, support_cost: float = 0.0, starts: tuple[LinkStart, ...] = ()
    ) -> None:
        self.problem, self.plan, self.link = problem, plan, plan.link
        p = problem.sample.x.shape[1]
        self.dim_limit, self.max_dim = plan.index_class.get_dim_limit(p) if p else 0, plan.get_max_dim(p)
        #: Added to the criterion of every ℓ > 0: the cost of having picked these predictors among others.
        self.support_cost = support_cost
        self.null = fit_null(problem, plan.likelihood, is_final=not self.max_dim)
        self.memory = SearchMemory(
            self.null.link.working_residuals, plan.runs_pilot, max_dim=max(self.max_dim, plan.min_fitted_dim)
        )
        #: The best fit with a curved link at each ℓ.
        self.curved: dict[int, Fit] = {0: self.null}
        self._refined: set[Fit] = set()
        self._exhausted_dim = -1
        self._pending_subclass = None if starts else plan.index_class.linear_subclass
        self._comparisons: dict[tuple[Fit, Fit], Comparison] = {}
        for start in starts:
            self.curved[start.index_map.dim] = self.link.refit_start(problem, start)

    @cached_property
    def _ridge(self) -> Fit:
        return fit_ridge(self.null)

    @cached_property
    def straight(self) -> Fit | None:
        """The ridge regression as a member of the class, where the class and the settings allow it."""
        if (
            not self.plan.allows_straight
            or self.link != LinkSearch()
            or not self.dim_limit
            or not max(self.max_dim, self.plan.min_fitted_dim)
            or (1 in self.curved and is_decisively_curved(self.curved[1], self.problem.sample.x))
        ):
            return None
        fit = embed_ridge(self._ridge, self.plan.index_class)
        return (
            fit if fit is not None and fit.index.dim <= max(self.max_dim, self.plan.min_fitted_dim) else None
        )

    def compare_pair(self, simple: Fit, rich: Fit) -> Comparison:
        """Return `compare_fits`, with the prior odds included."""
        if (simple, rich) not in self._comparisons:
            result = compare_fits(simple, rich)
            prior = self.plan.get_prior_cost(rich) - self.plan.get_prior_cost(simple)
            self._comparisons[simple, rich] = result._replace(advantage=result.advantage - prior)
        return self._comparisons[simple, rich]

    @property
    def fits(self) -> dict[int, Fit]:
        """The best fit at each ℓ. A curve must beat a straight link robustly."""
        straight = self.straight
        if straight is None:
            return self.curved
        curved = self.curved.get(straight.index.dim)
        if curved is not None and self.compare_pair(straight, curved).advantage > 0:
            return self.curved
        return dict(sorted((self.curved | {straight.index.dim: straight}).items()))

    def _accumulate_criteria(self, fits: dict[int, Fit]) -> dict[int, float]:
        criteria, best = {0: 0.0}, 0
        for dim, fit in list(fits.items())[1:]:
            pair = fits[best], fit
            is_reversed = fit is self.straight and best > 0
            advantage = (
                -self.compare_pair(*pair[::-1]).advantage
                if is_reversed
                else self.compare_pair(*pair).advantage
            )
            criteria[dim] = criteria[best] - advantage
            best = dim if criteria[dim] < criteria[best] - MARGIN else best
        return {dim: value + self.support_cost * (dim > 0) for dim, value in criteria.items()}

    @property
    def criteria(self) -> dict[int, float]:
        """-2 log posterior odds of each ℓ against 0. Each is measured against the best before it."""
        return self._accumulate_criteria(self.fits)

    @property
    def dim(self) -> int:
        if self.plan.dim is not None:
            return max(dim for dim in self.fits if dim <= self.max_dim)
        return select_dim(self.criteria, self.max_dim)

    @property
    def best(self) -> Fit:
        return self.fits[self.dim]

    def create_context(self, fit: Fit) -> StartContext:
        return create_context(fit, self.memory)

    def _is_finished(self) -> bool:
        last = max(self.curved)
        if last < min(self.dim_limit, max(self.plan.min_fitted_dim, self.plan.dim or 0)):
            return False
        if last >= self.max_dim or last == self._exhausted_dim:
            return True
        fits = {dim: fit for dim, fit in self.fits.items() if dim <= last}
        dim = select_dim(self._accumulate_criteria(fits), self.max_dim)
        # Some functions, such as a product of three indices, gain little until all are there. The pilot sees
        # that.
        return last > dim and (last > dim + _MAX_LOOKAHEAD or last >= self.memory.expected_dim)

    def extend_search(self) -> DimensionSearch:
        """Fit further dimensions until the evidence stops rising."""
        while not self._is_finished():
            below = self.curved[max(self.curved)]
            if (fit := self.grow_fit(below)) is None:
                self._exhausted_dim = below.index.dim
                break
            self.curved[fit.index.dim] = fit
            if below.index.dim and fit.criterion < below.criterion:
                self._restart_below(fit)
        self._offer_subclass_fits()
        return self

    def _offer_subclass_fits(self) -> None:
        """Once, take the subclass's fit at each ℓ where the class's own does not beat it robustly."""
        subclass, self._pending_subclass = self._pending_subclass, None
        if subclass is None or not self.max_dim:
            return
        search = DimensionSearch(self.problem, replace(self.plan, index_class=subclass()))
        # Past the class's own best ℓ, the subclass is fitted only for as long as it is the better.
        last = self.dim + 1
        for dim in range(1, min(max(self.max_dim, self.plan.min_fitted_dim), search.dim_limit) + 1):
            search.max_dim = min(dim, self.max_dim)
            if dim > last or (fit := search.extend_search().curved.get(dim)) is None:
                break
            # Comparisons are not transitive, so the own fit must also beat the straight one.
            own, rivals = self.curved.get(dim), filter(None, (fit, self.straight))
            if own is None or any(self.compare_pair(each, own).advantage <= 0 for each in rivals):
                self._exhausted_dim = dim if own is None else self._exhausted_dim
                self.curved[dim], last = fit, max(last, dim + 1)

    def grow_fit(self, below: Fit) -> Fit | None:
        """Return a fit of a higher dimension from one below it, or None if no start is promising."""
        index_class, dim = self.plan.index_class, below.index.dim
        context = self.create_context(below)
        starts = index_class.propose_larger(below.index if dim else None, context)
        if (
            not dim
            and self.straight is not None
            and type(self.straight.index) is type(starts[0])
            and starts[0].theta.size
        ):
            starts.append(index_class.embed_linear(get_ridge_direction(self._ridge), context.x))
        gains, is_rotated = score_extensions(context, [start.transform(context.x) for start in starts])
        may_oscillate = self.memory.expected_dim > dim and (not dim or is_rotated[0])
        is_weak = not dim and gains.max() < _WEAK_SHARE * len(context.x)
        seeks_oscillation = is_weak and index_class.is_ranked_by_score and self.plan.runs_pilot
        if seeks_oscillation and (direction := find_oscillation(context)) is not None:
            starts.insert(0, index_class.embed_linear(direction, context.x))
            gains, may_oscillate = np.append(0, gains), True
        is_required = (
            dim < max(self.plan.dim or 1, self.plan.min_fitted_dim) or dim < self.memory.expected_dim
        )
        # The best of p directions in noise scores about p. A new coordinate has fewer where they are
        # collinear.
        direction_count = (
            min(context.x.shape[1], below.index_df / max(dim, 1) + dim + 1) + 3 * below.link.output_count
        )
        if (
            index_class.screening == "own"
            and not (is_required or self.plan.looks_ahead)
            and gains.max() < _MIN_SCORE_RATIO * direction_count
        ):
            return None
        target = math.inf if dim < (self.plan.dim or 0) else below.value - 0.5 * below.cost / max(dim, 1)
        fit_starts = partial(
            self.link.fit_starts, source=below, target=target, min_iterations=index_class.min_iterations
        )
        if not index_class.is_ranked_by_score:
            return fit_starts(starts, may_oscillate=may_oscillate)
        best = int(gains.argmax())
        chosen = [starts[0], starts[best]] if best and may_oscillate else [starts[best]]
        fit = fit_starts(chosen, may_oscillate=may_oscillate)
        if dim and is_rotated[best] and not is_rotated.all() and fit.value > below.criterion:
            # The start gave up a coordinate that mattered. One that extends `below` cannot do that badly.
            nested = fit_starts([starts[int(np.where(is_rotated, -np.inf, gains).argmax())]])
            return min(fit, nested, key=lambda each: each.criterion)
        return fit

    def _offer_fit(self, fit: Fit | None) -> bool:
        """Keep a fit if it is the best yet at its dimension."""
        if fit is None or (
            fit.index.dim in self.curved and not fit.criterion < self.curved[fit.index.dim].criterion
        ):
            return False
        self.curved[fit.index.dim] = fit
        return True

    def _restart_below(self, fit: Fit) -> None:
        """A gain at ℓ may only mean that ℓ - 1 had a poor start, so restart that from this fit."""
        below = self.curved.get(fit.index.dim - 1)
        if below is not None and (
            start := self.plan.index_class.propose_smaller(fit.index, self.create_context(fit))
        ):
            self._offer_fit(
                self.link.fit_starts(
                    [start], fit, min(below.value, fit.criterion - below.cost + _RIVAL_MARGIN)
                )
            )

    def _project_best(self) -> bool:
        """The best fit may owe its lead to a better kernel or better centres, so lend those to ℓ - 1."""
        fit = self.best
        below = self.curved.get(fit.index.dim - 1)
        if (
            self.plan.dim is not None
            or fit.index.dim < 2
            or fit.index.is_additive
            or below is None
            or fit is self.straight
        ):
            return False
        start = self.plan.index_class.propose_smaller(fit.index, self.create_context(fit))
        projected = start and self.link.project_fit(fit, start, fit.criterion - below.cost + _RIVAL_MARGIN)
        if projected is None or not self._offer_fit(projected):
            return False
        self._refined.add(projected)
        return True

    def _refine_fit(self, coarse: Fit) -> Fit:
        """Choose the kernel. A rougher one that only follows a few rows must not cost the fit its lead."""
        fit, below = self.link.refine_kernel(coarse), self.curved.get(coarse.index.dim - 1)
        if below is None or fit.link.basis.kernel == coarse.link.basis.kernel:
            return fit
        before, after = (self.compare_pair(below, each).advantage for each in (coarse, fit))
        return self.link.optimize_link(coarse, FINE_TOLERANCE) if after < min(before, _RIVAL_MARGIN) else fit

    def refine_fits(self) -> DimensionSearch:
        """Refine the best fit and its close rivals. A better link may make room for another dimension."""
        while True:
            criteria, dim, fits = self.criteria, self.dim, self.fits
            rivals = (
                [dim]
                if self.plan.dim is not None
                else [
                    key
                    for key, value in criteria.items()
                    if key <= self.max_dim and value <= criteria[dim] + _RIVAL_MARGIN
                ]
            )
            pending = [
                key
                for key in rivals
                if key and fits[key] is not self.straight and fits[key] not in self._refined
            ]
            if not pending and not self._project_best():
                return self
            for key in pending:
                coarse = self.curved[key]
                self.curved[key] = fit = self._refine_fit(coarse)
                self._refined.add(fit)
                gain = coarse.criterion - fit.criterion
                if (
                    key - 1 in self.curved
                    and key > 1
                    and gain > MARGIN
                    and 0 < self.curved[key - 1].criterion - fit.criterion < _RIVAL_MARGIN + gain
                ):
                    self._restart_below(fit)
                if gain > _RIVAL_MARGIN and key == self._exhausted_dim:
                    self._exhausted_dim = -1
                elif gain > _RIVAL_MARGIN and criteria.get(key + 1, math.inf) - criteria[key] < gain:
                    larger = self.grow_fit(fit)
                    self._offer_fit(larger if larger and larger.index.dim == key + 1 else None)
            self.extend_search()
