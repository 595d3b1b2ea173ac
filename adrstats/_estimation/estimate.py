"""A fit on arrays, with the costly things that are computed from it on first use.

Everything here is in standard units, and in the solver's order of rows and predictors.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from adrstats._data.folds import MAX_CROSS_VALIDATED_ROWS, assign_folds
from adrstats._data.sample import Sample, get_spaced_rows
from adrstats._data.scaling import Scaling
from adrstats._errors import Unavailable
from adrstats._estimation.data import Data
from adrstats._estimation.options import Options
from adrstats._families.base import Family
from adrstats._index_maps.base import IndexClass
from adrstats._index_maps.full_rank import FullRankClass
from adrstats._inference.linearity import compute_linearity_tail
from adrstats._inference.metrics import compute_metrics
from adrstats._inference.noise import Noise, learn_noise
from adrstats._inference.posterior import NormalEquations, Posterior
from adrstats._inference.predictor import Points, Predictor, predict_eta
from adrstats._inference.term_tests import compute_term_tails
from adrstats._inference.totals import Totals, compute_totals
from adrstats._parallel import numerical_context
from adrstats._progress import track_progress
from adrstats._selection.crossfit import CrossFit, run_folds
from adrstats._selection.dimension_tests import compute_dimension_statistics
from adrstats._selection.full_rank import search_reference
from adrstats._selection.large_sample import get_search_rows, weight_source
from adrstats._selection.links import Smooth
from adrstats._selection.method import Method
from adrstats._selection.rules import Choice, Decision, Evidence, refit_folds
from adrstats._selection.stacking import Stacking, cross_fit_classes, stack_classes
from adrstats._selection.successive_halving import ClassScore
from adrstats._solvers.model import Model, Path
from adrstats._terms.holder_link import HolderLink
from adrstats._typing import Array


@dataclass(eq=False)
class Stack:
    """The members of an ensemble, by falling weight."""

    members: list[Estimate]
    weights: Array
    #: (members, 2): each one's held-out risk and its standard error.
    risks: Array
    #: With the shape that suits the weighted sum.
    family: Family
    #: The rows on which the weights were chosen.
    row_count: int = 0


class HeldOut(NamedTuple):
    """Rows, and what the folds that did not see them make of them."""

    sample: Sample
    means: Array
    risks: Array
    #: The dimension that each fold chose.
    dims: list[int]


class ValidationScores(NamedTuple):
    risk: float
    risk_error: float
    metrics: dict[str, Array]
    dims: list[int]


@dataclass(eq=False)
class Estimate:
    """For an ensemble, the class, the path and the tests are those of the member with most weight."""

    options: Options
    index_class: IndexClass
    scaling: Scaling
    path: Path
    decision: Decision
    row_count: int
    group_count: int | None
    #: The independent units, if the rows are clustered by groups or by copies.
    unit_count: int | None
    data: Data | None
    comparison: dict[str, ClassScore] | None = None
    stack: Stack | None = None
    #: What has been computed so far. It is saved, and holds nothing that belongs to a single row.
    cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_choice(
        cls,
        options: Options,
        index_class: IndexClass,
        data: Data,
        choice: Choice,
        comparison: dict[str, ClassScore] | None = None,
    ) -> Estimate:
        group_count = None if data.raw.groups is None else len(np.unique(data.raw.groups))
        is_whole = data.sample.is_clustered and len(data.sample) == len(data)
        unit_count = group_count or (len(data.sample.unit_starts) if is_whole else None)
        estimate = cls(
            options,
            index_class,
            data.scaling,
            choice.path,
            choice.decision,
            len(data),
            group_count,
            unit_count,
            data,
            comparison,
        )
        if choice.folds is not None:
            estimate.cache["extended_path"], estimate.folds = choice.path, choice.folds
            estimate.get_cv_risks()
        if choice.statistics is not None:
            estimate.cache["dimension_tests"] = choice.statistics
        return estimate

    def compute_once[T](self, key: str, compute: Callable[[], T]) -> T:
        if key not in self.cache:
            with numerical_context(), track_progress("Computing", self.options.runner.progress):
                self.cache[key] = compute()
        return self.cache[key]

    def remove_data(self, keeps_knots: bool) -> Estimate:
        """Return the fit without its rows. The Hölder link's knots are rows, so they move to a grid."""

        def clean_model(model: Model) -> Model:
            return (
                replace(model, link=model.link.remove_rows())
                if isinstance(model.link, HolderLink) and not keeps_knots
                else model
            )

        def clean_value(value: Any) -> Any:
            if isinstance(value, Path):
                return replace(value, models={dim: clean_model(model) for dim, model in value.models.items()})
            return clean_model(value) if isinstance(value, Model) else value

        stack = self.stack and replace(
            self.stack, members=[member.remove_data(keeps_knots) for member in self.stack.members]
        )
        return replace(
            self,
            data=None,
            path=clean_value(self.path),
            stack=stack,
            cache={key: clean_value(value) for key, value in self.cache.items()},
        )

    # The fit

    @property
    def model(self) -> Model:
        return self.path.final

    @property
    def members(self) -> list[tuple[float, Estimate]]:
        """The fits whose weighted sum is the linear predictor."""
        return (
            [(1.0, self)]
            if self.stack is None
            else list(zip(self.stack.weights.tolist(), self.stack.members, strict=True))
        )

    @property
    def family(self) -> Family:
        return self.model.family if self.stack is None else self.stack.family

    @property
    def df(self) -> float:
        return sum(weight * member.model.df for weight, member in self.members)

    @property
    def test_df(self) -> float:
        """The degrees of freedom of the t distribution for intervals."""
        residual_df = self.row_count - self.df / self.family.output_count
        return max(min(residual_df, (self.unit_count or np.inf) - 1), 1.0)

    @cached_property
    def method(self) -> Method:
        options = self.options if self.stack is None else self.stack.members[0].options
        return options.create_method(
            self.index_class.bind_scaling(self.scaling), self.path.models[0].likelihood
        )

    def require_data(self) -> Data:
        if self.data is None:
            raise Unavailable(
                "This needs the fitted rows, which remove_data() has dropped, as save() does for "
                "partitioned data. Compute it before that."
            )
        return self.data

    @property
    def sample(self) -> Sample:
        return self.require_data().sample

    @cached_property
    def search_sample(self) -> Sample:
        """The rows that the path's fits saw."""
        count = self.path.search_row_count
        return self.sample if count is None else get_search_rows(self.sample, count)

    def predict_eta(self, rows: Sample | Points) -> Array:
        return predict_eta(
            [(weight, member.model) for weight, member in self.members], Points.from_sample(rows)
        )

    @property
    def extended_path(self) -> Path:
        """The path with the fit after the chosen one, which the search skips when no start is promising."""
        depth = min(self.path.dim + 1, self.method.get_dim_limit(len(self.scaling.order)))
        if max(self.path.models) >= depth or not self.index_class.has_path:
            return self.path
        return self.compute_once(
            "extended_path", lambda: self.method.extend_path(self.search_sample, self.path, depth)
        )

    def get_model(self, dim: int) -> Model:
        """Return the fit at any ℓ. One that the search did not reach is fitted now."""
        if dim == self.path.dim:
            return self.model
        if dim in self.path.models or (
            dim == self.path.dim + 1
            and (self.data or "extended_path" in self.cache)
            and dim in self.extended_path.models
        ):
            return (self.path if dim in self.path.models else self.extended_path).models[dim]
        method = self.method.fix_dim(dim)
        method.check_problem(self.row_count, len(self.scaling.order))
        return self.compute_once(f"model {dim}", lambda: method.search_path(self.search_sample).best)

    def get_totals(self) -> Totals:
        members = [(weight, member.model) for weight, member in self.members]
        return self.compute_once(
            "totals", lambda: compute_totals(self.require_data().source, self.sample, members, self.family)
        )

    @property
    def dispersion(self) -> float:
        """Pearson's estimate. It is far too low after a constrained fit, so there it is the smooth fit's."""
        if not self.method.link.is_differentiable:
            return self.compute_once("dispersion", lambda: self.smooth.dispersion)
        return self.get_totals().pearson_sum / max(self.row_count * self.family.output_count - self.df, 1.0)

    def compute_dimension_weights(self, path: Path) -> dict[int, float]:
        """Return the probability that each ℓ would have the best criterion in another sample.

        A difference Δ of criteria varies over samples with the standard deviation 2 √Δ.
        """
        max_dim = self.method.plan.get_max_dim(len(self.scaling.order))
        criteria = {
            dim: value for dim, value in path.criteria.items() if dim <= max_dim and np.isfinite(value)
        }
        if self.method.plan.dim is not None or not criteria:
            return {path.dim: 1.0}
        z = np.sqrt(np.array(list(criteria.values())) - min(criteria.values())) / 2
        odds = ndtr(-z) / ndtr(z)
        return dict(zip(criteria, (odds / odds.sum()).tolist(), strict=True))

    # Validation

    def _refit_folds(self, repeat: int, dim: int) -> CrossFit:
        return refit_folds(
            self.sample, self.method, self.extended_path, self.options.seed, self.options.runner, repeat, dim
        )

    @cached_property
    def folds(self) -> CrossFit:
        """A large sample's search is validated on rows that it did not see, with no refit."""
        path = self.extended_path
        if path.search_row_count is None:
            return self._refit_folds(0, max(path.models))
        held_out = self.sample.take_rows(assign_folds(self.sample, 0) == 0).sample_rows(
            MAX_CROSS_VALIDATED_ROWS
        )
        return CrossFit(held_out, np.zeros(len(held_out), int), [path])

    def get_cv_risks(self) -> Array:
        """Return the held-out risk of each fit of `extended_path` and its standard error, (fits, 2)."""

        def compute_risks() -> Array:
            return np.array(
                [
                    self.folds.held_out.compute_mean_and_error(self.folds.compute_risks(dim))
                    for dim in self.extended_path.models
                ]
            )

        return self.compute_once("cv_risks", compute_risks)

    @cached_property
    def stacking(self) -> Stacking:
        assert self.stack is not None
        sample = (
            self.sample
            if self.stack.row_count == len(self.sample)
            else get_search_rows(self.sample, self.stack.row_count)
        )
        method = self.options.create_method(self.index_class, self.method.plan.likelihood)
        return stack_classes(cross_fit_classes(sample, method, self.options.seed, self.options.runner))

    def get_held_out(self) -> HeldOut:
        """Return the held-out predictions at the chosen dimension, or those of the ensemble."""
        with numerical_context():
            if self.stack is None:
                folds, dim = self.folds, self.path.dim
                return HeldOut(
                    folds.held_out,
                    folds.predict_means(dim),
                    folds.compute_risks(dim),
                    [path.dim for path in folds.paths],
                )
            _, sample, _, eta, family, dims = self.stacking
            return HeldOut(sample, family.compute_mean(eta), family.compute_risk(sample, eta), dims)

    def get_validation_scores(self) -> ValidationScores:
        def compute_scores() -> ValidationScores:
            sample, means, risks, dims = self.get_held_out()
            return ValidationScores(
                *sample.compute_mean_and_error(risks),
                compute_metrics(self.family, sample, means, self.scaling.y_scale),
                dims,
            )

        return self.compute_once("validation", compute_scores)

    def get_full_rank_risk(self) -> Array:
        """Return the unrestricted fit's held-out risk, and that less the chosen fit's, each with its standard
        error.
        """

        def compute_risk() -> Array:
            search, folds = partial(search_reference, self.method.plan.likelihood), self.folds
            if self.path.search_row_count is None:
                label = "Cross-validating the full-rank fit"
                paths = run_folds(label, search, folds.sample, folds.labels, self.options.runner)
            else:
                paths = [search(self.search_sample)]
            risks = CrossFit(folds.sample, folds.labels, paths).compute_risks(None)
            return np.ravel(
                [
                    folds.held_out.compute_mean_and_error(each)
                    for each in (risks, risks - folds.compute_risks(self.path.dim))
                ]
            )

        p = len(self.scaling.order)
        limit = FullRankClass.max_column_count or p
        if not 0 < p <= limit:
            raise Unavailable(
                f"The full-rank fit takes from 1 to {limit} predictor columns, and the formula has {p:,}."
            )
        return self.compute_once("full_rank_risk", compute_risk)

    # Tests

    @cached_property
    def smooth(self) -> Estimate:
        """This fit, or its counterpart with the smooth link if it cannot be linearised. Tests are made on
        that.
        """
        if self.method.link.is_differentiable:
            return self
        options = replace(
            self.options,
            index=self.index_class,
            dim=self.path.dim,
            max_dim=None,
            select=Evidence(),
            link=Smooth(),
        )
        with numerical_context():
            path = self.method.smooth.fix_dim(self.path.dim).search_path(self.sample)
        return replace(self, options=options, path=path, cache={})

    def get_dimension_statistics(self, repeats: int | None) -> Array:
        """Return `compute_dimension_statistics` for the first rows of `extended_path`."""

        def compute_statistics() -> Array:
            smooth = self.smooth
            if repeats not in (None, 1) and smooth.path.search_row_count is not None:
                raise Unavailable(
                    f"Above {MAX_CROSS_VALIDATED_ROWS:,} rows there is one held-out split, so "
                    "repeats must be 1."
                )
            dims = [dim for dim in self.extended_path.models if dim <= max(smooth.extended_path.models)]
            return compute_dimension_statistics(smooth.folds, smooth._refit_folds, dims, repeats=repeats)

        return self.compute_once("dimension_tests" + f" {repeats}" * bool(repeats), compute_statistics)

    def _weight_sample(self, sample: Sample) -> Sample:
        adjustment = self.path.adjustment
        return adjustment.weight_sample(
            sample, sample.offset if adjustment.variance is None else self.model.predict_eta(sample)
        )

    def get_term_tails(self) -> Array:
        """Return the log p-value of each term of the index."""

        def compute_tails() -> Array:
            smooth = self.smooth
            if smooth.path.refined is None:
                return compute_term_tails(smooth.path, smooth._weight_sample(smooth.sample))
            sample = self._weight_sample(self.sample.sample_rows(MAX_CROSS_VALIDATED_ROWS))
            return compute_term_tails(self.path, sample, self.get_posterior(is_relaxed=True))

        return self.compute_once("term_tests", compute_tails)

    def get_linearity_tail(self) -> float:
        if not self.path.dim:
            raise Unavailable("At dimension 0 there is no link to test.")
        return self.compute_once(
            "linearity_test", lambda: compute_linearity_tail(self.smooth.path.best, self.smooth.folds)
        )

    # Intervals

    @cached_property
    def equations(self) -> NormalEquations:
        if not self.method.link.is_differentiable:
            raise Unavailable(
                "Standard errors and intervals need the smooth link. See bootstrap(), or call "
                "update(link='smooth', dim=...)."
            )
        sample = self._weight_sample(self.sample)
        if self.path.refined is None:
            return NormalEquations.from_sample(self.model, sample)
        source = weight_source(self.require_data().source, self.path.adjustment, self.model)
        return NormalEquations.from_source(self.model, source, sample)

    def get_posterior(self, is_relaxed: bool) -> Posterior:
        if self.stack is not None:
            return self.stack.members[0].get_posterior(is_relaxed)
        return self.compute_once(
            "effect_posterior" if is_relaxed else "posterior",
            lambda: self.equations.create_posterior(is_relaxed),
        )

    def get_predictor(self, is_relaxed: bool) -> Predictor:
        """Return what gives predictions with their errors, or with `is_relaxed` effects with theirs."""
        members = [(weight, member.get_posterior(is_relaxed)) for weight, member in self.members]
        is_conditional = is_relaxed or members[0][1].assumes_known_dim
        if is_conditional or self.stack is not None or self.path.refined is not None:
            return Predictor(members)
        weights = self.compute_dimension_weights(self.path)
        return Predictor(
            members,
            [
                (weight, self.path.models[dim])
                for dim, weight in weights.items()
                if dim != self.path.dim and weight > 1e-3
            ],
        )

    def compute_leverage(self, sample: Sample) -> Array:
        """Return the diagonal of the hat matrix at rows that the fit used."""
        with numerical_context():
            leverages = [
                weight * member.equations.compute_leverage(member._weight_sample(sample))
                for weight, member in self.members
            ]
        return np.sum(leverages, axis=0)

    def get_noise(self) -> list[Noise]:
        """Return the noise of each column of the response."""

        def learn_columns() -> list[Noise]:
            sample = self.sample.take_rows(get_spaced_rows(len(self.sample), MAX_CROSS_VALIDATED_ROWS))
            eta, family = self.predict_eta(sample), self.family
            # A residual has the variance 1 - leverage, and a new one 1. The rows of a unit pull together.
            leverage = self.compute_leverage(sample)
            if sample.is_clustered:
                leverage = leverage * self.path.adjustment.design_effect
            variances = (
                family.compute_variance(eta) * (np.maximum(1 - leverage, 0.05) / sample.weights)[:, None]
            )
            residuals = family.compute_residuals(sample, eta) / np.sqrt(variances)
            return list(map(partial(learn_noise, sample), (eta - sample.offset).T, residuals.T, strict=False))

        return self.compute_once("noise", learn_columns)
