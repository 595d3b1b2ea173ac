"""Newton steps on a large sample's log smoothing parameters, from a factorised Hessian and no rows.

For coefficients β with the penalty S = Σ_j S_j and the posterior covariance φ C, -2 log marginal likelihood
has the gradient β'S_j β / φ - df_j, with df_j = tr((S⁻¹ - C) S_j). Its Hessian is taken to be the average
information β'S_j (S⁻¹ - C) S_k β / φ (Gilmour, Thompson and Cullis, 1995).
"""

from typing import NamedTuple

import numpy as np

from adrstats._linalg.banded import BorderedMatrix
from adrstats._linalg.dense import TINY, add_diagonal, solve_positive
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.spline_prior import SplinePrior
from adrstats._typing import Array

# Random probes for the traces of a spline's inverse Hessian, which they give to a few percent.
_PROBE_COUNT = 24
# A step is at most about this many times that of the Fellner-Schall update, which is safe but short.
_MAX_STEP_FACTOR = 8.0
# One step changes a log smoothing parameter by at most this.
_MAX_CHANGE = 3.0
# A penalty that leaves its term fewer degrees of freedom than this is not raised further.
_MIN_DF = 0.5


class PenaltyStatistics(NamedTuple):
    dfs: Array
    squares: Array  #: β'S_j β
    information: Array  #: β'S_j (S⁻¹ - C) S_k β
    edf: Array  #: of each smooth


def measure_kernel_penalties(link: KernelLink, inverse_root: Array, coef: Array) -> PenaltyStatistics:
    """C is R'R, for the link's columns R of the Hessian's inverse root."""
    ridge, (block_count, column_count) = link.compute_penalty().ravel(), link.log_penalty.shape
    positions = np.arange(link.log_penalty.size).reshape(block_count, 1, column_count)
    owners = np.broadcast_to(positions, (block_count, link.width // block_count, link.coef.shape[1])).ravel()
    dfs = np.bincount(owners, 1 - ridge * np.einsum("ij,ij->j", inverse_root, inverse_root))
    squares = np.bincount(owners, ridge * coef**2)
    whitened = inverse_root @ (np.eye(len(dfs))[owners] * (ridge * coef)[:, None])
    information = np.diag(squares) - whitened.T @ whitened
    return PenaltyStatistics(dfs, squares, information, dfs.reshape(block_count, -1).sum(axis=1))


def _subtract_posterior(
    prior: SplinePrior, matrix: BorderedMatrix, kernel_coef: Array, departures: Array
) -> tuple[Array, Array]:
    """Return (I - C S) β for columns β = (α, u). `matrix` is the Hessian in c, with α profiled out."""
    root, weighted = prior.kernel_root, prior.precision @ departures
    pulls = prior.weights[-1] * root @ kernel_coef - prior.downdate.T @ departures
    right_side = np.pad(weighted + prior.downdate @ pulls, ((0, len(matrix.dense)), (0, 0)))
    coef = matrix.solve_system(right_side)[: len(departures)]
    solved = root.T @ (prior.downdate.T @ coef + pulls)
    return kernel_coef - solved, departures - (coef - prior.matrices.features @ solved)


def measure_spline_penalties(prior: SplinePrior, matrix: BorderedMatrix, coef: Array) -> PenaltyStatistics:
    """For draws v of precision S, df_j is the mean of v' S_j (I - C S) v."""
    (kernel_coef, departure), ridge = prior.split_coefficients(coef), prior.weights[-1]
    penalties = list(zip(prior.weights[:-1], prior.matrices.penalties, strict=True))
    # A column for each penalty holds S_j β. That of the kernel's ridge is last.
    gradients = np.column_stack([*(weight * (each @ departure) for weight, each in penalties), 0 * coef])
    kernel_columns = np.outer(kernel_coef, np.arange(-len(penalties), 1 + _PROBE_COUNT) == 0)
    noise = np.random.default_rng(0).standard_normal((len(coef), _PROBE_COUNT))
    draws, count = prior.apply_power(-0.5, noise), len(prior.weights)
    by_kernel, by_spline = _subtract_posterior(
        prior, matrix, kernel_columns, np.hstack([prior.apply_power(-1.0, gradients), draws])
    )
    information = gradients.T @ by_spline[:, :count] + ridge * (kernel_columns.T @ by_kernel)[:count, :count]
    dfs = [weight * np.vdot(by_spline[:, count:], each @ draws) / _PROBE_COUNT for weight, each in penalties]
    variance = np.vdot(matrix.compute_downdate_inverse() @ prior.kernel_root, prior.kernel_root)
    dfs.append(len(kernel_coef) - ridge * variance)
    squares = np.append(departure @ gradients[:, :-1], ridge * kernel_coef @ kernel_coef)
    return PenaltyStatistics(np.array(dfs), squares, (information + information.T) / 2, np.array([sum(dfs)]))


def compute_penalty_step(statistics: PenaltyStatistics, scale: float) -> tuple[Array, float]:
    """Return the change in the log penalties, and the predicted decrease of -2 log marginal likelihood.

    The gradient is taken in the logarithmic form of Wood and Fasiolo (2017), valid far from the optimum.
    """
    dfs, squares = np.maximum(statistics.dfs, 1e-3), statistics.squares / scale + TINY
    hessian = add_diagonal(statistics.information / scale, squares / _MAX_STEP_FACTOR)
    change = solve_positive(hessian, squares * np.log(dfs / squares))
    change = np.clip(change, -_MAX_CHANGE, _MAX_CHANGE * (dfs > _MIN_DF))
    return change, float((dfs - squares) @ change / 2)
