"""The values of ``select=``: rules that choose the dimension."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr

from adrstats._checks import check_choice, check_number
from adrstats._data.folds import assign_folds
from adrstats._data.sample import Sample
from adrstats._errors import ADRError
from adrstats._index_maps import REDUCING_CLASSES
from adrstats._index_maps.base import IndexClass
from adrstats._parallel import TaskRunner
from adrstats._selection.crossfit import CrossFit, run_folds
from adrstats._selection.dimension_search import MARGIN
from adrstats._selection.dimension_tests import LEVEL, SplitFunction, compute_dimension_statistics
from adrstats._selection.links import Holder, LinkSettings, Smooth, check_exponent
from adrstats._selection.method import Method
from adrstats._solvers.model import Path
from adrstats._solvers.problem import fit_constant
from adrstats._typing import Array

# The default gamma, as a share of its upper limit. The nearer the limit, the weaker the directions it keeps.
_GAMMA_SHARE = 0.9
# The threshold rule fits every ℓ through p. With this many predictors its tolerance is 0.6 of the variance.
_MAX_THRESHOLD_COLUMNS = 30
# Winsorising limits at most this many units at each end, and at most one in this many.
_MAX_WINSORIZED_COUNT, _UNITS_PER_WINSORIZED = 3, 30


class Decision(NamedTuple):
    """The quantity that decided: the chosen ℓ is the first whose value is on the right side of the limit."""

    label: str  #: its column in the table of risks
    values: dict[int, float]
    limit: float
    #: Whether the values are risks in standard units, to be shown in those of the response.
    is_risk: bool
    explanation: str


class Choice(NamedTuple):
    path: Path  #: with the chosen ℓ as its `dim`
    decision: Decision
    #: Refits of the whole path on folds, and their `compute_dimension_statistics`, if the rule read them.
    folds: CrossFit | None = None
    statistics: Array | None = None


def refit_folds(
    sample: Sample, method: Method, path: Path, seed: int, runner: TaskRunner, repeat: int, dim: int
) -> CrossFit:
    """Return one split into folds, each refitted through this ℓ."""
    labels = assign_folds(sample, seed, repeat)
    # A straight fit on all the columns can have a high ℓ, but needs none of the curved fits below it.
    is_straight = dim in path.models and dim > 1 and path.models[dim].link.width == dim
    depth = max(key for key in path.models if key < dim) if is_straight else dim
    return CrossFit(
        sample,
        labels,
        run_folds(
            "Cross-validating", partial(method.refit_fold, path=path, depth=depth), sample, labels, runner
        ),
    )


@dataclass(frozen=True)
class Rule(ABC):
    """The fields are plain values."""

    kind: ClassVar[str]

    def resolve_link(self, link: LinkSettings | None) -> LinkSettings:
        """Return the link to use, where None stands for the default."""
        return link or Smooth()

    def check_class(self, index_class: IndexClass | None) -> None:
        """Refuse an index class, or None for a choice among classes, before any work is done."""
        return

    @abstractmethod
    def choose_dim(self, sample: Sample, method: Method, seed: int, runner: TaskRunner) -> Choice: ...


@dataclass(frozen=True)
class Evidence(Rule):
    """The default: the search's own criterion, a penalised log risk."""

    kind = "risk"

    @staticmethod
    def describe_path(path: Path) -> Choice:
        text = f"the smallest dimension whose criterion is within {MARGIN:g} of the least"
        limit = float(np.nanmin(list(path.criteria.values())) + MARGIN)
        return Choice(path, Decision("criterion", path.criteria, limit, False, text))

    def choose_dim(self, sample: Sample, method: Method, seed: int, runner: TaskRunner) -> Choice:
        return self.describe_path(method.search_path(sample))


class _Verdict(NamedTuple):
    dim: int
    decision: Decision
    statistics: Array | None = None


@dataclass(frozen=True)
class _FoldRule(Rule):
    """A rule that reads refits on folds, and looks further for as long as it picks the last ℓ fitted."""

    @abstractmethod
    def _decide(self, folds: CrossFit, split: SplitFunction, dims: list[int], max_dim: int) -> _Verdict:
        """Choose among those of `dims` that are at most `max_dim`."""

    def _get_fold_method(self, method: Method) -> Method:
        return method

    def choose_dim(self, sample: Sample, method: Method, seed: int, runner: TaskRunner) -> Choice:
        path, fold_method, p = method.search_path(sample), self._get_fold_method(method), sample.x.shape[1]
        max_dim, limit, dim = method.plan.get_max_dim(p), method.get_dim_limit(p), path.dim
        while True:
            # At a bound on ℓ, the tests still look one step past it.
            path = method.extend_path(sample, path, min(dim + 1, limit))
            guide = path if fold_method == method else fold_method.search_path(sample)
            split, dims = partial(refit_folds, sample, fold_method, guide, seed, runner), list(path.models)
            folds = split(0, dims[-1])
            previous, (dim, decision, statistics) = dim, self._decide(folds, split, dims, max_dim)
            if dim < dims[-1] or dim in (limit, previous):
                break
        if dim != path.dim:
            # Only the search's own choice was converged tightly.
            model = method.fix_dim(dim).search_path(sample).best
            path = replace(
                path, models=path.models | {dim: model}, dim=dim, decisive_dim=min(path.decisive_dim, dim)
            )
        return Choice(path, decision, folds if fold_method == method else None, statistics)


def compute_paired_margin(sample: Sample, differences: Array) -> float:
    """Return the largest mean of these per-row differences in risk that counts as one standard error.

    A mean that comes from one extrapolated unit equals its own standard error, so the plain error would
    decide such a case by rounding. The mean must also exceed its error when the units are winsorised.
    """
    mean, error = sample.compute_mean_and_error(differences)
    totals = np.sort(sample.sum_units(differences - mean))
    count = min(_MAX_WINSORIZED_COUNT, len(totals) // _UNITS_PER_WINSORIZED)
    totals = totals.clip(totals[count], totals[-1 - count])
    return max(error, float(np.sqrt(len(totals)) * totals.std() - totals.sum()) / len(differences))


@dataclass(frozen=True)
class CrossValidation(_FoldRule):
    """Choose the smallest dimension whose cross-validated risk is close to the least.

    Parameters
    ----------
    tolerance : float
        How close, in standard errors of the paired difference from the best dimension. The error is widened
        where a few rows make up the difference. ``select="cv"`` uses 1, and 0 takes the least risk.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> adr.fit("mpg ~ weight + model_year", cars, select=adr.CrossValidation(tolerance=3)).dim
    1
    """

    kind = "cv"
    tolerance: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "tolerance", 0.0 if self.tolerance == 0 else check_number("tolerance", self.tolerance, 0)
        )

    def _decide(self, folds: CrossFit, split: SplitFunction, dims: list[int], max_dim: int) -> _Verdict:
        losses = [folds.compute_risks(dim) for dim in dims]
        risks = np.array([each.mean() for each in losses])
        best = int(risks[np.less_equal(dims, max_dim)].argmin())
        margins = self.tolerance * np.array(
            [compute_paired_margin(folds.held_out, each - losses[best]) for each in losses[: best + 1]]
        )
        # The limit is that of the smallest ℓ within its own margin, or else of the one below the best.
        first = int(np.argmax(risks[: best + 1] <= risks[best] + margins))
        limit = risks[best] + margins[min(first, max(best - 1, 0))]
        margin = f"{self.tolerance:g} paired standard error{'s' * (self.tolerance != 1)}"
        text = f"the smallest dimension whose CV risk is within {margin} of the least"
        decision = Decision("cv_risk", dict(zip(dims, risks.tolist(), strict=True)), float(limit), True, text)
        return _Verdict(dims[np.argmax(risks <= limit)], decision)


@dataclass(frozen=True)
class SequentialTest(_FoldRule):
    """Choose the first dimension ℓ for which "d <= ℓ" is not rejected.

    Parameters
    ----------
    alpha : float
        The level of each test. ``select="test"`` uses 0.05.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> adr.fit("mpg ~ weight + model_year", cars, select=adr.SequentialTest(alpha=1e-6)).dim
    1
    """

    kind = "test"
    alpha: float = LEVEL

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", check_number("alpha", self.alpha, 0, 1))

    def _get_fold_method(self, method: Method) -> Method:
        return method.smooth

    def _decide(self, folds: CrossFit, split: SplitFunction, dims: list[int], max_dim: int) -> _Verdict:
        statistics = compute_dimension_statistics(folds, split, dims, self.alpha)
        pvalues = ndtr(-statistics[:, 0])
        first = dims[np.argmax([*(pvalues >= self.alpha), True])]
        text = f"the first dimension that is not rejected at level {self.alpha:g}"
        if first > max_dim:
            text = f"the largest dimension allowed, though it is rejected at level {self.alpha:g}"
        decision = Decision(
            "pvalue", dict(zip(dims, pvalues.tolist(), strict=False)), self.alpha, False, text
        )
        return _Verdict(max(dim for dim in dims if dim <= min(first, max_dim)), decision, statistics)


@dataclass(frozen=True)
class Threshold(Rule):
    """Choose the smallest ℓ whose empirical risk is at most that of ℓ = p, plus n^-gamma, as Paris does.

    Risks are shares of the response's variance, or of the null deviance. Every ℓ through p is fitted, with
    the `Holder` link and all the predictors, of which there may be 30. The index must be "sdr", "subset",
    "warped" or "quadratic". The rule is asymptotic: in small samples it keeps only strong directions.

    Parameters
    ----------
    gamma : float, optional
        Between 0 and 2 beta / (2 beta + p). By default, 0.9 of that limit.
    beta : float, optional
        The link's exponent. By default that of ``link=``, or 1.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> adr.fit("mpg ~ weight + model_year", cars, select=adr.Threshold(gamma=0.4)).dim
    1
    """

    kind = "threshold"

    gamma: float | None = None
    beta: float | None = None

    def __post_init__(self) -> None:
        if self.gamma is not None:
            object.__setattr__(self, "gamma", check_number("gamma", self.gamma, 0, 1))
        if self.beta is not None:
            object.__setattr__(self, "beta", check_exponent(self.beta))

    def resolve_link(self, link: LinkSettings | None) -> Holder:
        if link is None:
            return Holder(self.beta or 1)
        if not isinstance(link, Holder):
            raise ADRError(
                "select='threshold' needs risks that never rise with the dimension, which only the Hölder "
                "link has. Pass link=adr.Holder(), or leave link= out."
            )
        if self.beta not in (None, link.beta):
            raise ADRError(f"The rule has beta={self.beta:g} and the link beta={link.beta:g}. Give it once.")
        return link

    def check_class(self, index_class: IndexClass | None) -> None:
        if index_class is None or not index_class.is_universal:
            names = ", ".join(repr(kind.name) for kind in REDUCING_CLASSES if kind.is_universal)
            raise ADRError(
                "select='threshold' needs a class that holds every function at dimension p: "
                f"index must be one of {names}, not {'auto' if index_class is None else index_class.name!r}."
            )

    def _get_gamma(self, beta: float, p: int) -> float:
        limit = 2 * beta / (2 * beta + p)
        if self.gamma is not None and self.gamma >= limit:
            raise ADRError(
                f"gamma must be below 2 beta / (2 beta + p), which is {limit:.4g} for beta={beta:g} "
                f"and {p} predictor columns, not {self.gamma:g}."
            )
        return self.gamma or _GAMMA_SHARE * limit

    def choose_dim(self, sample: Sample, method: Method, seed: int, runner: TaskRunner) -> Choice:
        (n, p), plan = sample.x.shape, method.plan
        if plan.sparse:
            raise ADRError("select='threshold' needs the fit on all predictors, so sparse cannot be True.")
        if p > _MAX_THRESHOLD_COLUMNS:
            raise ADRError(
                f"select='threshold' takes at most {_MAX_THRESHOLD_COLUMNS} predictor columns, and the "
                f"formula has {p:,}. Use the default rule."
            )
        if plan.likelihood.family.has_shape:
            raise ADRError(
                "select='threshold' measures risks as shares of the null deviance, which the "
                f"{plan.likelihood.family.label} family does not have. Use the default rule."
            )
        gamma, family = self._get_gamma(self.resolve_link(method.link).beta, p), plan.likelihood.family
        path = method.replace_plan(min_fitted_dim=p, sparse=False).search_path(sample)
        risks = {dim: model.risk for dim, model in path.models.items()}
        limit = risks[p] + n**-gamma * fit_constant(sample, family).risk
        first = min(dim for dim, risk in risks.items() if risk <= limit)
        text = (
            f"the smallest dimension whose risk is at most that of dimension {p} plus n^-{gamma:.3g} = "
            f"{n**-gamma:.3g} of "
            + ("the response's variance" if family.is_quadratic else "the null deviance")
        )
        if first > plan.get_max_dim(p):
            text = f"max_dim, which is below {first}, {text}"
        return Choice(
            replace(path, dim=min(first, plan.get_max_dim(p))),
            Decision("risk", risks, float(limit), True, text),
        )


RULES: frozendict[str, type[Rule]] = frozendict(
    {kind.kind: kind for kind in (Evidence, CrossValidation, SequentialTest, Threshold)}
)


def resolve_rule(select: object) -> Rule:
    """Return the rule that ``select=`` names."""
    return select if isinstance(select, Rule) else RULES[check_choice("select", select, RULES)]()
