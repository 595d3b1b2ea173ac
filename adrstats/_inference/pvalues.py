"""Logarithms of p-values, which stay finite where the p-values round to 0, and their combination."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, fdtrc, gammaln, ndtri_exp

from adrstats._linalg.dense import TINY, compute_eigenpairs
from adrstats._typing import Array


def convert_to_normal_score(log_pvalue: float) -> float:
    """Return the z >= 0 whose two tails hold this p-value."""
    return abs(float(ndtri_exp(min(log_pvalue, 0.0) - np.log(2))))


def compute_chi_squared_tail(statistic: float, df: float) -> float:
    if (tail := chdtrc(df, max(statistic, 0.0))) > 0:
        return float(np.log(tail))
    return float((df / 2 - 1) * np.log(statistic / 2) - statistic / 2 - gammaln(df / 2))


def compute_quadratic_form(values: Array, covariance: Array) -> tuple[float, int]:
    """Return v' V⁻ v, and the rank of V."""
    if len(values) == 1:
        return float(values[0] ** 2 / (covariance[0, 0] + TINY)), int(covariance[0, 0] > 0)
    scales = np.sqrt(np.maximum(covariance.diagonal(), 0)) + 1e-150
    sizes, axes = compute_eigenpairs(covariance / np.outer(scales, scales))
    is_kept = sizes > 1e-7
    return float(np.sum((axes[is_kept] @ (values / scales)) ** 2 / sizes[is_kept])), int(is_kept.sum())


def compute_hotelling_tail(statistic: float, rank: float, df: float) -> float:
    """Return the log p-value of a quadratic form whose covariance has `df` degrees of freedom."""
    remaining_df = max(df - rank + 1, 1.0)
    tail = fdtrc(rank, remaining_df, statistic / rank * remaining_df / df)
    return float(np.log(tail)) if tail > 0 else compute_chi_squared_tail(df * np.log1p(statistic / df), rank)


def compute_wald_tail(values: Array, covariance: Array, df: float) -> float:
    """Return the log p-value of "these coefficients are 0"."""
    statistic, rank = compute_quadratic_form(values, covariance)
    return compute_hotelling_tail(statistic, rank, df) if rank else 0.0


def combine_tails(parts: Sequence[tuple[float | None, float]]) -> float:
    """Return the log p-value of Simes's weighted test, from log p-values and their shares of the level.

    Parts that coincide cost nothing. None stands for a test of nothing, whose share goes to the others.
    """
    if not (pairs := sorted((value, share) for value, share in parts if value is not None)):
        return 0.0
    values, shares = np.array(pairs).T
    return float(np.min(values - np.log(shares.cumsum() / shares.sum())))


def adjust_pvalues(pvalues: Array, method: str) -> Array:
    """Return p-values adjusted by "bonferroni", "holm", "fdr_bh" or "fdr_by", as R's ``p.adjust`` does."""
    count, order = len(pvalues), np.argsort(pvalues)
    ordered, ranks, adjusted = pvalues[order], np.arange(1, count + 1), np.empty(count)
    if method == "bonferroni":
        adjusted[order] = count * ordered
    elif method == "holm":
        adjusted[order] = np.maximum.accumulate(ranks[::-1] * ordered)
    else:
        factor = count * (np.sum(1 / ranks) if method == "fdr_by" else 1.0)
        adjusted[order] = np.minimum.accumulate((factor * ordered / ranks)[::-1])[::-1]
    return np.minimum(adjusted, 1.0)
