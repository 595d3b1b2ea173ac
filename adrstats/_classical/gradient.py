"""Methods that average the gradient of the mean, estimated with a Gaussian kernel: ADE and OPG."""

from collections.abc import Iterator

import numpy as np

from adrstats._classical.base import (
    ClassicalMethod,
    TestStatistics,
    check_integer_range,
    check_number_range,
    compute_chi2_test,
)
from adrstats._errors import DataError
from adrstats._typing import Array

_DEFAULT_TRIM = 0.05  # the fraction of points, of lowest density, that Härdle and Stoker leave out
_BANDWIDTH_RANGE = (1e-3, 1e3)  # in standard deviations; outside, the kernel covers one row or is flat
_KERNEL_BLOCK_SIZE = 1 << 21  # kernel weights held at a time: 16 MB
_MAX_EVALUATION_ROW_COUNT = 1000  # more hardly change the mean gradient, and this keeps OPG linear in n
_BANDWIDTH_FACTOR = 1.5  # times n^(-1/(p + 6)): a local plane in p dimensions needs a wide kernel
_BANDWIDTH_DECAY = 0.7  # refinement narrows the kernel gradually, since the first directions are rough
_MAX_ITERATIONS = 20
_TOLERANCE = 1e-3  # change in the projection, far below its sampling error
_RIDGE = 1e-2  # a hundredth of one neighbour's weight: keeps the plane at an isolated point finite


class ADE(ClassicalMethod):
    """Härdle and Stoker (1989): E grad m(z) = E s(z) y, with s = -grad f / f the score of z's density.

    The score comes from a leave-one-out kernel estimate. The average is taken in its instrumental-variables
    form, delta = (sum s z')^-1 sum s y on centred data, which undoes the shrinkage of a smoothed score and is
    exact for a linear mean.

    Attributes
    ----------
    delta, covariance : ndarray
        The average derivative in z, (p,), and its covariance, (p, p).
    """

    title = "Average derivative estimation"
    takes_factors = False
    assumptions = (
        "ADE gives one direction, assumes continuous predictors, and misses effects that average to zero. "
        "Its tests allow unequal variances but not for the bias of smoothing, which matters when the "
        "predictors are related in a curved way."
    )

    def __init__(
        self, z: Array, y: Array, *, bandwidth: float | None = None, trim: float = _DEFAULT_TRIM
    ) -> None:
        n, p = z.shape
        reference = (4 / ((p + 4) * n)) ** (1 / (p + 6))  # best for the gradient of a normal density
        h = reference if bandwidth is None else check_number_range("bandwidth", bandwidth, *_BANDWIDTH_RANGE)
        trim = check_number_range("trim", trim, 0, 0.5)
        local, density = np.empty_like(z), np.empty(n)
        for rows, weights, log_total in _iterate_kernel_weights(z, h):
            local[rows], density[rows] = weights @ z, log_total
        kept = _select_densest(density, trim)
        score = (z - local) * kept[:, None]
        zc, yc = z - z[kept].mean(axis=0), y - y[kept].mean()
        cross_moments = score.T @ zc
        if np.linalg.matrix_rank(cross_moments, tol=n * np.sqrt(np.finfo(float).eps) * min(h, 1) ** 2) < p:
            raise DataError("The predictors' density has no slope at this bandwidth. Raise it.")
        self.delta = np.linalg.solve(cross_moments, score.T @ yc)

        # A row moves the estimate through its own term, and through the score of each of its neighbours.
        residuals = (yc - zc @ self.delta) * kept
        influence = (score - score[kept].mean(axis=0)) * residuals[:, None]
        for rows, weights, _ in _iterate_kernel_weights(z, h):
            influence += (
                weights.T @ (local[rows] * residuals[rows, None]) - z * (residuals[rows] @ weights)[:, None]
            )
        effects = np.linalg.solve(cross_moments, influence.T)
        self.covariance = effects @ effects.T * n / (n - p - 1)
        self.settings = {"Bandwidth": h, "Trimmed": f"{n - kept.sum()} rows"}
        self._decompose_matrix(np.outer(self.delta, self.delta), 1)

    def test_coordinates(self, basis: Array) -> TestStatistics:
        """Wald's test that the average derivative is zero along the basis."""
        estimate = basis.T @ self.delta
        statistic = estimate @ np.linalg.pinv(basis.T @ self.covariance @ basis) @ estimate
        return compute_chi2_test(statistic, basis.shape[1])


class OPG(ClassicalMethod):
    """Xia, Tong, Li and Zhu (2002): M = mean of b b', with b the slope of a local linear fit.

    With `dim`, the kernel is then placed on the leading `dim` directions and narrowed, until they converge.
    """

    title = "Outer product of gradients"
    assumptions = (
        "OPG assumes a smooth mean and nothing about the predictors' distribution. It has no tests: look "
        "for a gap in the eigenvalues."
    )

    def __init__(
        self,
        z: Array,
        y: Array,
        *,
        bandwidth: float | None = None,
        trim: float = _DEFAULT_TRIM,
        dim: int | None = None,
    ) -> None:
        n, p = z.shape
        trim = check_number_range("trim", trim, 0, 0.5)
        self.dim = None if dim is None else check_integer_range("dim", dim, 1, p)
        h = _BANDWIDTH_FACTOR * n ** (-1 / (p + 6))
        if bandwidth is not None:
            final_bandwidth = check_number_range("bandwidth", bandwidth, *_BANDWIDTH_RANGE)
        else:
            final_bandwidth = h if self.dim is None else n ** (-1 / (self.dim + 4))
        h = final_bandwidth if self.dim is None else max(h, final_bandwidth)
        # Spread evenly by distance from the centre, which depends on neither row order nor units.
        evaluation_rows = np.argsort(np.sum(z**2, axis=1))[
            np.linspace(0, n - 1, min(n, _MAX_EVALUATION_ROW_COUNT)).round().astype(int)
        ]
        self._decompose_matrix(_average_gradient_products(z, y, z / h, evaluation_rows, trim, h), p)
        self.settings = {"Bandwidth": final_bandwidth}
        if self.dim is None:
            return
        for count in range(1, _MAX_ITERATIONS + 1):
            h, previous = max(h * _BANDWIDTH_DECAY, final_bandwidth), self.vectors[:, : self.dim]
            self._decompose_matrix(
                _average_gradient_products(z, y, z @ previous / h, evaluation_rows, trim, h), p
            )
            if h == final_bandwidth and np.linalg.norm(previous.T @ self.vectors[:, self.dim :]) < _TOLERANCE:
                outcome = f"converged in {count} iterations"
                break
        else:
            outcome = f"not converged after {_MAX_ITERATIONS} iterations"
        self.settings = {"Bandwidth": h, "Refined": f"in dimension {self.dim}, {outcome}"}

    @property
    def numdir(self) -> int:
        return self.dim or super().numdir


def _select_densest(density: Array, trim: float) -> Array:
    """Mark all but the fraction `trim` of lowest density. Rows that tie up to rounding stay together."""
    return density >= np.quantile(density, trim, method="lower") - 1e-9


def _iterate_kernel_weights(z: Array, h: float) -> Iterator[tuple[Array, Array, Array]]:
    """Yield for each m rows their indices, leave-one-out weights that sum to 1, (m, n), and log density."""
    n, u = len(z), z / h
    half_norms = np.sum(u**2, axis=1) / 2
    for rows in np.array_split(np.arange(n), min(n, 1 + n * n // _KERNEL_BLOCK_SIZE)):
        weights = u[rows] @ u.T - half_norms
        weights[np.arange(len(rows)), rows] = -np.inf
        log_maximum = weights.max(axis=1)
        np.exp(weights - log_maximum[:, None], out=weights)
        total = weights.sum(axis=1)
        yield rows, weights / total[:, None], np.log(total) + log_maximum - half_norms[rows]


def _average_gradient_products(
    z: Array, y: Array, u: Array, evaluation_rows: Array, trim: float, h: float
) -> Array:
    """Return the mean of b b', (p, p), over planes fitted at rows a with weights exp(-|u_i - u_a|^2 / 2)."""
    n, p = z.shape
    table = np.vstack([np.ones(n), z.T, y - y.mean()])
    half_norms = np.sum(u**2, axis=1) / 2
    moments = np.array(
        [(table[:-1] * np.exp(u @ u[a] - half_norms - half_norms[a])) @ table.T for a in evaluation_rows]
    )
    moments = moments[_select_densest(moments[:, 0, 0], trim)]
    slopes = np.linalg.solve(
        moments[:, :, :-1] + np.diag([0.0] + [_RIDGE * min(h, 1) ** 2] * p), moments[:, :, -1:]
    )[:, 1:, 0]
    return slopes.T @ slopes / len(slopes)
