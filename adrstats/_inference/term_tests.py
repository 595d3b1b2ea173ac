"""Robust score tests that the response does not depend on a term of the index.

A term's own part is what the other terms do not predict of it linearly. With that part taken out of the
predictors, the fitted model is one of the hypothesis, whatever its dimension and whether or not it uses the
term. The test functions D are made of the own part. The statistic is T = D's, for the scores s of that model.

T depends on the response directly, and through the fitted parameters. To first order it is u's for
u = D - J A⁻¹ J₀'H D, where J and J₀ are the Jacobians with and without the own part. That gives its variance
with no refit, and with no need for the term's loadings to be identified.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._inference.factored import factor_linearization, get_known_slopes
from adrstats._inference.posterior import Posterior
from adrstats._inference.pvalues import (
    combine_tails,
    compute_hotelling_tail,
    compute_quadratic_form,
    compute_wald_tail,
)
from adrstats._inference.sandwich import whiten_rows
from adrstats._linalg.dense import add_ridge, compute_inverse_root, solve_positive
from adrstats._parallel import map_threads
from adrstats._progress import report_iteration
from adrstats._selection.dimension_tests import bound_functions
from adrstats._solvers.leverage import MAX_LEVERAGE
from adrstats._solvers.linearization import Jacobian, Linearization
from adrstats._solvers.model import Model, Path
from adrstats._solvers.normal_equations import DenseSystem
from adrstats._solvers.tangent import Tangent
from adrstats._typing import Array


class _Shares(NamedTuple):
    """Those of the level. Most terms that matter do so through the directions that the others have too."""

    loadings: float = 0.5
    linear: float = 0.35
    quadratic: float = 0.1
    fitted: float = 0.05


_SHARES = _Shares()
# With this many rows for each column, a term is tested given all the others, whether they are used or not.
_ROWS_PER_COLUMN = 4
# A link's slopes serve in test functions only at this much evidence for it, which noise reaches in about one
# sample in a thousand. The slopes of a link that was fitted to noise would find that same noise.
_MIN_EVIDENCE = 10.0
# Scores are inflated by this power of 1 - leverage: between HC2, which is unbiased but noisy, and HC3.
_LEVERAGE_POWER = 0.75
# A link of more coordinates than this is not split among them.
_MAX_SLOPE_COUNT = 6
# The large-sample test measures each term's contribution on this many rows.
_CONTRIBUTION_ROWS = 2000


def find_established_model(path: Path) -> tuple[Model, float]:
    """Return the largest fit up to the chosen one with clear evidence for each ℓ, and its noise share."""
    criteria = {dim: value for dim, value in path.criteria.items() if dim <= path.dim}
    dims = [
        dim
        for dim, value in criteria.items()
        if all(value < other - _MIN_EVIDENCE for key, other in criteria.items() if key < dim)
    ]
    model = path.models[max(dims)]
    df = model.df - path.models[0].df
    return model, df / (df - criteria[model.dim]) if model.dim else 0.0


class OwnParts:
    """Weighted regressions on all the columns but one term's."""

    def __init__(self, sample: Sample, weights: Array, used_columns: Array) -> None:
        (n, p), q = sample.x.shape, sample.z.shape[1]
        is_given = np.full(p, _ROWS_PER_COLUMN * (p + q) <= n)
        is_given[used_columns] = True
        self.sample, self.weights, self.terms = (
            sample,
            weights,
            np.append(sample.terms[is_given], np.full(q, -1)),
        )
        self.columns = np.vstack([sample.x.T[is_given], sample.z.T])
        gram = (self.columns * weights) @ self.columns.T
        # More columns than rows predict each other exactly, unless a ridge holds them back.
        ridge = np.where(self.terms < 0, 1e-10, 1e-8 + max(len(gram) / n - 0.7, 0.0))
        root = compute_inverse_root(add_ridge(gram, 1e-12) + np.diag(ridge * gram.diagonal()))
        self.inverse = root.T @ root
        self.duals = self.inverse @ self.columns

    def remove_others(self, values: Array, term: int) -> Array:
        """Return the residuals of values (k × n) on the columns of the other terms."""
        coef, own = (values * self.weights) @ self.duals.T, np.flatnonzero(self.terms == term)
        coef -= coef[:, own] @ solve_positive(self.inverse[np.ix_(own, own)], self.inverse[own])
        return values - coef @ self.columns

    def split_term(self, term: int) -> tuple[Array, Array]:
        """Return the term's own part (k × n), and the predictors without it."""
        is_own, x = self.sample.terms == term, self.sample.x.copy(order="F")
        own = self.remove_others(x.T[is_own], term)
        x[:, is_own] -= own.T
        return own, x


def _spread_outputs(functions: Array, count: int) -> Array:
    """Return each function (k × n) for each output in turn, as (K, k K, n)."""
    return (np.eye(count)[:, None, :, None] * functions[:, None]).reshape(count, -1, functions.shape[1])


def _has_usable_slopes(guide: Model) -> bool:
    return (
        0 < guide.dim <= _MAX_SLOPE_COUNT
        and guide.link.width > guide.dim
        and not guide.index.has_fixed_metric
    )


def _compute_slopes(guide: Model, x: Array) -> Array:
    """Return the slopes that serve in test functions, as (K, count, n)."""
    if not _has_usable_slopes(guide):
        return np.zeros((guide.family.output_count, 0, len(x)))
    return guide.compute_slopes(guide.transform(x))


def _multiply_slopes(slopes: Array, own: Array) -> Array:
    """Return the own part times each of the slopes, as (K, count, n)."""
    return (slopes[:, :, None] * own).reshape(len(slopes), -1, own.shape[1])


class TermTester:
    """The tests of one model. `guide` lends its slopes to the test functions."""

    def __init__(self, model: Model, guide: Model, noise_share: float, sample: Sample) -> None:
        #: The part of the guide that follows the noise inflates the statistic of its slopes.
        self.slope_inflation = 1 + noise_share
        self.model, self.guide, self.sample = model, guide, sample
        tangent = self.tangent = Tangent(Linearization(model), sample)
        self.factored = factor_linearization(tangent.linearization)
        self.residual_df = max(
            min(len(sample) - model.df / model.family.output_count, len(sample.unit_starts) - 1), 2.0
        )
        self.parts = OwnParts(sample, tangent.derivatives.mean_weights, model.used_columns)
        self.prior = tangent.prior.relax_linear(
            tangent.information.diagonal(), len(sample) / sample.design_effect
        )
        self.system = DenseSystem(tangent.information + self.prior.precision)
        self.gradient = (
            tangent.jacobian.compute_pullback(tangent.derivatives.score.T[:, :, None])[:, 0]
            - self.prior.gradient
        )
        whitened = self.system.inverse_root @ whiten_rows(tangent.jacobian, tangent.derivatives)[0]
        #: With the variance of the noise, which the fit has reduced by their leverage.
        self.scores = (
            tangent.derivatives.score
            / (1 - np.minimum((whitened * whitened).sum(axis=0), MAX_LEVERAGE)) ** _LEVERAGE_POWER
        )

    @cached_property
    def _search_df(self) -> float:
        """A bound on the dimension of the functions among which the fit was chosen."""
        return 2 * (self.model.df - self.model.linear_coef.size) + 4

    @cached_property
    def _observed_slopes(self) -> Array:
        return _compute_slopes(self.guide, self.sample.x)

    def _compute_null_slopes(self, term: int, x: Array, jacobian: Jacobian) -> Array:
        """Return the guide's slopes at the predictors `x` that lack the term's own part."""
        if not _has_usable_slopes(self.guide) or term not in self.sample.terms[self.guide.used_columns]:
            return self._observed_slopes
        slopes = get_known_slopes(jacobian) if self.guide is self.model else None
        return _compute_slopes(self.guide, x) if slopes is None else slopes

    def _compute_moments(self, functions: Array, jacobian: Jacobian) -> tuple[Array, Array]:
        """Return T, and its covariance by each estimate that it must pass. `jacobian` is the null model's."""
        tangent, sample, null = self.tangent, self.sample, self.tangent.derivatives
        if jacobian is not tangent.jacobian:
            substituted = self.model.likelihood.evaluate_loss(sample, jacobian.eta + sample.offset)[0]
            null = substituted if np.isfinite(substituted.loss) else null
        coef = self.system.solve_system(
            jacobian.compute_pullback(null.multiply_hessian(functions).transpose(2, 0, 1))
        )
        statistics = np.einsum("kcn,kn->c", functions, null.score) - self.gradient @ coef
        influence = functions - tangent.jacobian.multiply_matrix(coef).transpose(1, 2, 0)
        weighted = tangent.derivatives.multiply_hessian(influence)
        bias = tangent.scale * sample.design_effect * coef.T @ self.prior.precision @ coef
        assumed = (
            tangent.scale * sum(left @ right.T for left, right in zip(influence, weighted, strict=True))
            + bias
        )
        compute_row_scores = tangent.derivatives.compute_row_scores
        has_weighted_scores = sample.is_weighted and compute_row_scores is not None
        if null.absorb is not None and not (sample.is_clustered or has_weighted_scores):
            return statistics, assumed[None]
        absorbed = (
            influence if null.absorb is None else tangent.derivatives.apply_absorption(influence[0])[None]
        )
        scores = np.einsum("kcn,kn->cn", absorbed, self.scores)
        if compute_row_scores is not None:
            scores += compute_row_scores(influence[0]) - absorbed[0] * tangent.derivatives.score
        totals = sample.sum_units(scores)
        robust = totals @ totals.T + bias
        # Few rows can carry a test function, and then their own squares are a poor estimate of its variance.
        return statistics, np.array([robust, (robust + assumed) / 2])

    def test_term(self, term: int) -> list[tuple[float | None, float]]:
        """Return the log p-value of each part of the test, with its share of the level."""
        model, sample, count = self.model, self.sample, self.model.family.output_count
        (own, x), is_used = self.parts.split_term(term), term in sample.terms[model.used_columns]
        bounded = self.parts.remove_others(bound_functions(own), term)
        column = sample.x[:, np.argmax(sample.terms == term)]
        is_numeric = len(own) == 1 and ((column > column.min()) & (column < column.max())).any()
        square = self.parts.remove_others(bounded**2, term) if is_numeric else own[:0]
        jacobian = self.factored.compute_jacobian(x, sample.z) if is_used else self.tangent.jacobian
        groups = [
            _multiply_slopes(self._compute_null_slopes(term, x, jacobian), bounded),
            _spread_outputs(bounded, count),
            _spread_outputs(square, count),
            (self.tangent.jacobian.eta - jacobian.eta).T[:, None][:, : int(is_used)],
        ]
        statistics, covariances = self._compute_moments(np.concatenate(groups, axis=1), jacobian)
        ends = np.cumsum([0, *(group.shape[1] for group in groups)])

        def compute_tail(start: int, stop: int, inflation: float = 1.0, df: float = 0.0) -> float | None:
            part = slice(ends[start], ends[stop])
            if ends[stop] == ends[stop - 1]:
                return None
            statistic, rank = min(
                compute_quadratic_form(statistics[part], each[part, part]) for each in covariances
            )
            return (
                compute_hotelling_tail(statistic / inflation, df or rank, self.residual_df) if rank else None
            )

        # The fit chose its own contribution, so that is judged as the best of many functions (Scheffé).
        tails = (
            compute_tail(0, 1, self.slope_inflation),
            compute_tail(1, 2),
            compute_tail(1, 3),
            compute_tail(3, 4, df=self._search_df),
        )
        report_iteration()
        return list(zip(tails, _SHARES, strict=True))


def compute_term_tails(path: Path, sample: Sample, posterior: Posterior | None = None) -> Array:
    """Return the log p-value of each term. A `posterior` from more rows than `sample` adds a Wald test."""
    terms = range(sample.terms.max(initial=-1) + 1)
    if not terms:
        return np.zeros(0)
    tester = TermTester(path.best, *find_established_model(path), sample)
    parts = list(
        map_threads(tester.test_term, terms) if sample.x.size > 20_000 else map(tester.test_term, terms)
    )
    if posterior is not None:
        parts = [
            [*own, (tail, 1.0)]
            for own, tail in zip(parts, _test_contributions(posterior, sample, terms), strict=True)
        ]
    return np.array([combine_tails(own) for own in parts])


def _test_contributions(posterior: Posterior, sample: Sample, terms: range) -> list[float]:
    """Return the Wald test of each term's own part of the fit, along itself and the link's slopes."""
    linearization, sample = (
        factor_linearization(posterior.linearization),
        sample.sample_rows(_CONTRIBUTION_ROWS),
    )
    model, base, tails = linearization.model, linearization.compute_jacobian(sample.x, sample.z), []
    parts = OwnParts(sample, np.ones(len(sample)), model.used_columns)
    for term in terms:
        own, x = parts.split_term(term)
        functions = (
            _multiply_slopes(_compute_slopes(model, x), own)
            if model.has_loadings and model.index.theta.size
            else own[:0]
        )
        weights = (
            functions if functions.size else _spread_outputs(own, model.family.output_count)
        ).transpose(2, 0, 1)
        null = linearization.compute_jacobian(x, sample.z)
        deviations = posterior.sum_deviations(base, None, weights) - posterior.sum_deviations(
            null, None, weights
        )
        values = np.einsum("nk,nkc->c", base.eta - null.eta, weights) + deviations[:, -1]
        tails.append(compute_wald_tail(values, deviations[:, :-1] @ deviations[:, :-1].T, 1e9))
    return tails
