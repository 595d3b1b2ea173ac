"""Quick statistics on single terms: which look relevant, which a fit could lose, and which it lacks."""

import numpy as np
from scipy.special import betaln

from adrstats._data.sample import Sample, get_spaced_rows
from adrstats._index_maps.context import StartContext, WorkingResiduals
from adrstats._index_maps.pilot import CLIP_LIMIT, estimate_relevance, get_pilot_size
from adrstats._linalg.dense import (
    TINY,
    add_ridge,
    center_rows,
    compute_inverse_root,
    solve_positive,
    solve_ridge,
)
from adrstats._solvers.variable_projection import Fit
from adrstats._typing import Array

# The pilot weighs at most this many predictors, those with the largest marginal effects. More would swamp it.
_POOL_SIZE = 100
# The first sparse fit takes one term for this many rows, within these bounds.
_ROWS_PER_TERM, _FIRST_TERM_COUNTS = 25, (6, 14)
# Score statistics are summed over blocks of columns with at most this many cells.
_BLOCK_CELLS = 2_000_000


def compute_support_cost(kept_count: int, total: int) -> float:
    """Return -2 log prior odds of one subset of terms against all of them, with every size equally likely."""
    return 0.0 if kept_count == total else -2.0 * float(betaln(kept_count + 1, total - kept_count + 1))


def _compute_statistics(
    x: Array, factors: Array, scores: Array, weights: Array, harmonic_count: int
) -> Array:
    """Return for each column of x a sum of squared robust z statistics of the scores (K × n), less its df.

    They are along the column times each factor (k × n), and along its first few bounded harmonics.
    """
    total, width = np.zeros(x.shape[1]), max(_BLOCK_CELLS // len(x), 1)
    variances = np.maximum(scores**2, np.outer((scores**2).sum(axis=1), weights / weights.sum() / 2)) + TINY
    weighted, squares = (
        np.concatenate(factors * scores[:, None]),
        np.concatenate(factors**2 * variances[:, None]),
    )
    for start in range(0, x.shape[1], width):
        block, part = (
            np.clip(x[:, start : start + width], -CLIP_LIMIT, CLIP_LIMIT),
            total[start : start + width],
        )
        part += ((weighted @ block) ** 2 / (squares @ block**2 + TINY)).sum(axis=0)
        for harmonic in range(harmonic_count):
            wave = np.sin(2 * block.astype(np.float32)) if harmonic else np.cos(block.astype(np.float32))
            wave = wave - weights @ wave / weights.sum()
            part += ((scores @ wave) ** 2 / (variances @ wave**2 + TINY)).sum(axis=0)
    return total - len(scores) * (len(factors) + harmonic_count)


def shortlist_terms(sample: Sample, residuals: WorkingResiduals) -> Array:
    """Return the terms that look most relevant, from marginal effects on the mean and the spread, then
    jointly.
    """
    ones, scores = np.ones((1, len(sample))), residuals.scores
    marginal = _compute_statistics(sample.x, ones, scores, residuals.weights, 2)
    marginal += 0.5 * _compute_statistics(sample.x, ones, center_rows(np.abs(scores)), ones[0], 1)
    pool = np.argsort(-marginal, kind="stable")[:_POOL_SIZE]
    rows, relevance = get_spaced_rows(len(sample), get_pilot_size(len(pool) // 2)), np.zeros(len(marginal))
    start = marginal[pool] + 4 * len(scores) + 1e-9
    relevance[pool] = estimate_relevance(
        sample.x[rows][:, pool], residuals.values[:, rows], residuals.weights[rows], start
    )
    count = int(np.clip(len(sample) // _ROWS_PER_TERM, *_FIRST_TERM_COUNTS))
    joint, alone = (
        np.argsort(-np.bincount(sample.terms, value), kind="stable") for value in (relevance, marginal)
    )
    return np.union1d(joint[:count], alone[: count // 3])


def _extrapolate_costs(fit: Fit) -> Array:
    """Return the fit's `cost` as it would be with 0, 1, ..., p + 1 predictors and the same information."""
    dim, p = fit.index.theta.shape
    information, counts = p * np.expm1(np.clip(fit.cost / (dim * p) - 1, 0, 30)), np.arange(p + 2)
    shape = counts * (1 + np.log1p(information / np.maximum(counts, 1)))
    return max(fit.cost, 0.0) * shape / shape[p]


def compute_loading_covariance(fit: Fit, inflation: float = 1.0) -> Array:
    """Return the covariance of a linear index's loadings, less the changes that mix its coordinates."""
    p = fit.index.theta.shape[1]
    precision = fit.theta_information / inflation + fit.penalty.hessian
    stiffness = 1e4 * precision.diagonal().max()
    for k, span in enumerate(
        fit.index.theta.reshape(*fit.index.block_shape, p).repeat(fit.index.block_shape[1], axis=0)
    ):
        precision[k * p : (k + 1) * p, k * p : (k + 1) * p] += stiffness * span.T @ span / np.sum(span**2)
    root = compute_inverse_root(add_ridge(precision, 1e-12))
    return root.T @ root


def compute_column_statistics(theta: Array, covariance: Array, slots: Array) -> Array:
    """Return the Wald statistic of each column's loadings, whose positions are the rows of `slots`."""
    blocks = np.nan_to_num(covariance[slots[:, :, None], slots[:, None, :]]) + 1e-14 * np.eye(slots.shape[1])
    return (np.linalg.solve(blocks, theta[slots][..., None])[..., 0] * theta[slots]).sum(axis=1)


def prune_terms(fit: Fit, total: int, inflation: float, max_count: int) -> tuple[Array, float]:
    """Return at most `max_count` terms that a fit with loadings should keep, and its change in criterion.

    Terms leave in order of their Wald statistics, each conditional on those already gone.
    """
    terms, (dim, p) = fit.link.sample.terms, fit.index.theta.shape
    covariance, theta = compute_loading_covariance(fit, inflation), fit.index.theta.ravel().copy()
    costs, slots = _extrapolate_costs(fit), np.arange(dim * p).reshape(dim, p).T
    is_kept, loss, count = np.ones(p, bool), 0.0, len(np.unique(terms))
    initial_cost = costs[p] + compute_support_cost(count, total)
    best = np.unique(terms), 0.0 if count <= max_count else np.inf
    for remaining in range(count - 1, 0, -1):
        sizes = np.bincount(terms[is_kept])
        statistics = np.bincount(terms[is_kept], compute_column_statistics(theta, covariance, slots[is_kept]))
        is_weakest = terms == np.argmin(np.where(sizes, statistics / np.maximum(sizes, 1), np.inf))
        removed = slots[is_weakest].ravel()
        solved = solve_positive(
            covariance[removed][:, removed], np.column_stack([theta[removed], covariance[removed]])
        )
        loss += abs(theta[removed] @ solved[:, 0])
        is_kept &= ~is_weakest
        if is_kept.sum() < dim or not loss <= initial_cost:
            break
        theta -= covariance[:, removed] @ solved[:, 0]
        covariance -= covariance[:, removed] @ solved[:, 1:]
        change = loss + costs[is_kept.sum()] + compute_support_cost(remaining, total) - initial_cost
        if remaining <= max_count and change < best[1]:
            best = np.unique(terms[is_kept]), change
    return best


def rank_omitted_terms(
    sample: Sample, kept: Array, context: StartContext, scores: Array, column_cost: float
) -> tuple[Array, int]:
    """Return the other terms, most promising first, and how many promise more than they cost."""
    known, weights = np.vstack([context.z.T, context.x.T]), context.residuals.weights
    x = sample.x - known.T @ solve_ridge(known, sample.x.T, 1e-8)
    total, ones, dim = sample.terms.max() + 1, np.ones((1, len(x))), len(context.h)

    def sum_terms(factors: Array, own_scores: Array, harmonic_count: int = 0) -> Array:
        return np.bincount(sample.terms, _compute_statistics(x, factors, own_scores, weights, harmonic_count))

    gains = sum_terms(ones, scores, 2) - 5.0 * np.sqrt(len(scores))
    if dim:
        along = (np.linalg.pinv(context.principal).T @ context.slopes * scores[:, None]).sum(axis=0)
        across = sum_terms(np.tanh(context.principal @ center_rows(context.h)), scores) - 6.0 * np.sqrt(
            len(scores)
        )
        gains = np.maximum.reduce([gains, sum_terms(ones, along) + dim - 0.5 * column_cost, across])
    gains[kept] = -np.inf
    entry_cost = compute_support_cost(len(kept) + 1, total) - compute_support_cost(len(kept), total)
    return np.argsort(-gains, kind="stable")[: total - len(kept)], int(np.sum(gains > max(entry_cost, 0)))
