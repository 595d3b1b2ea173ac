"""The fits with no curve: the linear terms alone, and a ridge regression on all the predictors."""

import math
from dataclasses import replace

import numpy as np

from adrstats._index_maps.base import IndexClass
from adrstats._index_maps.linear import NULL_MAP, LinearMap
from adrstats._index_maps.subset import SubsetMap
from adrstats._linalg.dense import solve_ridge
from adrstats._selection.link_search import FINE_TOLERANCE, LinkSearch, LinkStart, get_initial_penalty
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.problem import Problem
from adrstats._solvers.variable_projection import Fit
from adrstats._terms.kernels import LINEAR
from adrstats._typing import Array

# Users compare the variance components and shapes of a fit with no index with those of other programs.
_NULL_TOLERANCE = 1e-6
# A gain in likelihood of this many times a fit's complexity survives the deflation for unequal variances.
_DECISIVE_GAIN_RATIO = 3.0


def fit_null(problem: Problem, likelihood: Likelihood, is_final: bool = False) -> Fit:
    """Return the fit at ℓ = 0."""
    start = LinkStart(
        likelihood, NULL_MAP, LINEAR, np.zeros((0, 1, 1)), get_initial_penalty(problem, likelihood, 0), 0
    )
    search = LinkSearch()
    return search.optimize_link(
        search.create_fit(problem, start), _NULL_TOLERANCE if is_final else FINE_TOLERANCE
    )


def fit_ridge(null: Fit) -> Fit:
    """Return the ridge regression on all the predictors, with its penalty by marginal likelihood."""
    problem, likelihood, p = null.link.problem, null.link.likelihood, null.link.sample.x.shape[1]
    log_penalty = get_initial_penalty(problem, likelihood, 1) + math.log(20 * p)
    start = LinkStart(
        likelihood,
        SubsetMap(columns=np.arange(p)),
        LINEAR,
        np.eye(p)[None],
        log_penalty,
        0,
        null.link.fixed_eta,
    )
    search = LinkSearch()
    return search.optimize_link(search.create_fit(problem, start), FINE_TOLERANCE)


def is_decisively_curved(fit: Fit, x: Array) -> bool:
    """Return whether even an unpenalised straight fit on x is too far behind for `fit_ridge` to compete."""
    link = fit.link
    if link.output_count > 1 or link.likelihood.is_coupled or not math.isfinite(fit.criterion):
        return False
    (weights, residuals), sample = link.working_residuals, link.sample
    features = np.vstack([sample.z.T, x.T]) * np.sqrt(weights)
    targets = ((link.eta - sample.offset).T + residuals) * np.sqrt(weights)
    errors = targets - solve_ridge(features, targets, 1e-10).T @ features
    gain = np.vdot(errors, errors) - weights @ residuals[0] ** 2
    return bool(gain / fit.scale > _DECISIVE_GAIN_RATIO * (link.complexity + fit.cost))


def get_ridge_direction(ridge: Fit) -> Array:
    """Return the leading direction of the ridge coefficients."""
    coef = ridge.link.link_coef
    return (
        coef[:, 0]
        if coef.shape[1] == 1
        else coef @ np.linalg.svd(np.nan_to_num(coef), full_matrices=False)[2][0]
    )


def embed_ridge(ridge: Fit, index_class: IndexClass) -> Fit | None:
    """Return the same fit as a member of an index class, with a straight link."""
    link, coef = ridge.link, get_ridge_direction(ridge)
    if not math.isfinite(ridge.objective) or not coef.any():
        return None
    index = index_class.embed_linear(coef, link.sample.x)
    if index is None or (index.theta.size and link.output_count > 1):
        return None
    blocks, k = index.block_shape
    start = LinkStart.from_fit(ridge)._replace(
        index_map=index,
        metric=np.tile(np.eye(k), (blocks, 1, 1)),
        log_penalty=link.log_penalty.repeat(blocks, axis=0),
    )
    if not index.theta.size:
        return replace(
            LinkSearch().create_fit(link.problem, start), exact_criterion=ridge.value, status=ridge.status
        )
    # h is x @ coef / |coef|, so the same penalty on its slope gives the same fit and the same penalised loss.
    variance = LinearMap(coef[None]).transform(link.problem.reference).var()
    precision = np.append(np.exp(link.log_penalty[0, 0]) * variance / ridge.scale, index.precision[1:])
    fit = LinkSearch().create_fit(link.problem, start._replace(index_map=replace(index, precision=precision)))
    index_df = max(float(link.edf.sum() - fit.link.edf.sum()), 0.0)
    return replace(fit, index_df=index_df, exact_criterion=ridge.value, status=ridge.status)
