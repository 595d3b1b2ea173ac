"""Methods that regress the predictors on the response: SIR, SAVE and principal fitted components.

statsmodels' dimred is not used: it splits tied responses between slices, and has no tests.
"""

import numpy as np

from adrstats._checks import check_integer
from adrstats._classical.base import (
    ClassicalMethod,
    TestStatistics,
    check_integer_range,
    compute_centered_products,
    compute_chi2_test,
    compute_gram,
    compute_mixture_pvalue,
    compute_projected_eigenvalues,
)
from adrstats._errors import ADRError, DataError
from adrstats._typing import Array

_MAX_REMAINDER = 2  # at most this many rows at the top join the last slice, as in R's dr
_DEFAULT_DEGREE = 3  # a cubic lets PFC find up to three directions


def slice_response(y: Array, nslices: int) -> Array:
    """Number each row's slice, from 0. Tied responses share a slice.

    With no more than `nslices` distinct values, each is a slice. Otherwise each slice in turn takes the next
    n // nslices rows and whatever is tied with the last of them, so the count can differ from `nslices`.
    """
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(counts) <= nslices:
        return codes
    n, cumulative_counts = len(y), np.cumsum(counts)
    ends = [0]
    while ends[-1] < n - _MAX_REMAINDER:
        last = np.searchsorted(cumulative_counts, min(ends[-1] + n // nslices, n))
        ends.append(int(cumulative_counts[last]))
    return np.searchsorted(ends[1:-1], cumulative_counts)[codes]


class _SlicedMethod(ClassicalMethod):
    slices_response = True

    def _make_slices(self, z: Array, y: Array, nslices: int | None) -> None:
        n, p = z.shape
        if nslices is None:
            nslices = max(min(max(8, p + 3), n // 2), 2)  # dr's default, with two rows or more to a slice
        self.z, self.slices = z, slice_response(y, check_integer_range("nslices", nslices, 2, max(n // 2, 2)))
        self.sizes = np.bincount(self.slices)
        if len(self.sizes) < 2:
            raise DataError("Ties in the response leave a single slice. Raise nslices.")
        self.settings = {"Slices": f"{len(self.sizes)}, of sizes {', '.join(map(str, self.sizes))}"}

    def _compute_slice_means(self) -> Array:
        """Return sqrt(f_h) * mean of z in slice h, (H, p), with f_h the slice's fraction of the rows."""
        sums = np.column_stack([np.bincount(self.slices, column) for column in self.z.T])
        return sums / np.sqrt(self.sizes * len(self.z))[:, None]


class SIR(_SlicedMethod):
    """Li (1991): M = sum_h f_h m_h m_h', with m_h the mean of z in slice h."""

    title = "Sliced inverse regression"
    assumptions = (
        "SIR assumes that the predictors are linearly related, and misses directions in which the response "
        "is symmetric. p-value also assumes that their covariance given the directions is constant, as it "
        "is for normal predictors; p-value (general) does not."
    )

    def __init__(self, z: Array, y: Array, *, nslices: int | None = None) -> None:
        self._make_slices(z, y, nslices)
        self.means = self._compute_slice_means()
        self.matrix = self.means.T @ self.means
        self._decompose_matrix(self.matrix, min(z.shape[1], len(self.sizes) - 1))

    def test_dimension(self, dim: int) -> TestStatistics:
        """n times the sum of the remaining eigenvalues, on (p - dim)(H - dim - 1) degrees of freedom."""
        n, p = self.z.shape
        return compute_chi2_test(n * self.values[dim:].sum(), (p - dim) * (len(self.sizes) - dim - 1))

    def test_coordinates(self, basis: Array) -> TestStatistics:
        """Cook's (2004) marginal test: n tr(B' M B).

        Its limit is sum_j (1 - lambda_j) chi2_r over j < H under constant covariance. In general the weights
        are the eigenvalues of Cov(e ⊗ B'z), with e the residuals of the scaled slice indicators on z.
        """
        n, count = len(self.z), len(self.sizes)
        statistic = float(n * np.sum((self.means @ basis) ** 2))
        weights = 1 - np.pad(self.values, (0, count))[: count - 1]
        root = np.sqrt(self.sizes / n)
        residuals = np.eye(count)[self.slices] / root - root - self.z @ self.means.T
        scores = (residuals[:, :, None] * (self.z @ basis)[:, None, :]).reshape(n, -1)
        return {
            "statistic": statistic,
            "pvalue": compute_mixture_pvalue(statistic, np.diag(weights), basis.shape[1]),
            "pvalue_general": compute_mixture_pvalue(statistic, compute_gram(scores) / n),
        }

    def test_coordinates_given_dimension(self, basis: Array, dim: int) -> TestStatistics:
        """Cook's (2004) test given the dimension: n times the decrease in the first `dim` eigenvalues."""
        kept = self.values[:dim]
        statistic = float(
            len(self.z) * np.sum(kept - compute_projected_eigenvalues(self.matrix, basis)[:dim])
        )
        return {
            "statistic": statistic,
            "pvalue": compute_mixture_pvalue(statistic, np.diag(1 - kept), basis.shape[1]),
        }


class SAVE(_SlicedMethod):
    """Cook and Weisberg (1991): M = sum_h A_h^2, with A_h = sqrt(f_h) (Cov(z in slice h) - I)."""

    title = "Sliced average variance estimation"
    assumptions = (
        "SAVE assumes that the predictors are linearly related and have constant covariance given the "
        "directions. It needs many rows in each slice. p-value assumes normal predictors; p-value "
        "(general) does not."
    )

    def __init__(self, z: Array, y: Array, *, nslices: int | None = None) -> None:
        self._make_slices(z, y, nslices)
        n, p = z.shape
        parts = (z[self.slices == h] for h in range(len(self.sizes)))
        self.terms = np.array([np.sqrt(len(u) / n) * (np.cov(u.T, ddof=0) - np.eye(p)) for u in parts])
        self._decompose_matrix((self.terms @ self.terms).sum(axis=0), p)

    def test_dimension(self, dim: int) -> TestStatistics:
        return self._compute_test(self.vectors[:, dim:], ddof=1)  # dr's two tests differ in this divisor

    def test_coordinates(self, basis: Array) -> TestStatistics:
        return self._compute_test(basis, ddof=0)

    def _compute_test(self, basis: Array, ddof: int) -> TestStatistics:
        """Shao, Cook and Weisberg (2007): n / 2 sum_h |B' A_h B|^2.

        Its limit is chi-squared on (H - 1) r (r + 1) / 2 degrees of freedom for normal predictors. In general
        it is sum_j w_j chi2_(H-1), with w the eigenvalues of Cov(vec(B'z z'B)) / 2.
        """
        n, r, multiplicity = len(self.z), basis.shape[1], len(self.sizes) - 1
        statistic = n / 2 * np.sum((basis.T @ self.terms @ basis) ** 2)
        general = compute_mixture_pvalue(
            statistic,
            compute_gram(compute_centered_products(self.z @ basis)) / (2 * (n - ddof)),
            multiplicity,
        )
        return compute_chi2_test(statistic, multiplicity * r * (r + 1) // 2) | {"pvalue_general": general}


class PFC(_SlicedMethod):
    """Cook and Forzani (2008): maximum likelihood for x = mu + Gamma beta f(y) + correlated normal noise.

    M is the covariance of the fitted values of z on the r functions f, so its eigenvalues are the squared
    canonical correlations of x and f(y).
    """

    title = "Principal fitted components"
    assumptions = (
        "PFC assumes that, given the response, the predictors are normal with constant covariance and a "
        "mean that the basis can follow. The tests are likelihood ratios with Bartlett's correction."
    )

    def __init__(self, z: Array, y: Array, *, degree: int | None = None, nslices: int | None = None) -> None:
        self.n, p = z.shape
        if nslices is None:
            basis = _compute_polynomials(
                y, check_integer("degree", _DEFAULT_DEGREE if degree is None else degree, 1)
            )
            fitted, self.r = basis.T @ z / np.sqrt(self.n), basis.shape[1]
            self.settings = {"Basis": f"polynomial of degree {self.r}"}
        elif degree is None:
            self._make_slices(z, y, nslices)
            fitted, self.r = self._compute_slice_means(), len(self.sizes) - 1
        else:
            raise ADRError("Give degree for a polynomial basis or nslices for a sliced one, not both.")
        if self.n <= p + self.r + 1:
            raise DataError(
                f"{self.n} rows are too few for {p} predictors and {self.r} basis functions. "
                "Lower degree or nslices."
            )
        self.matrix = fitted.T @ fitted
        self._decompose_matrix(self.matrix, min(p, self.r))

    def test_dimension(self, dim: int) -> TestStatistics:
        """-c sum_(j > dim) log(1 - lambda_j), on (p - dim)(r - dim) degrees of freedom."""
        p = len(self.values)
        factor = self.n - 1 - (p + self.r + 1) / 2
        return compute_chi2_test(factor * _compute_information(self.values[dim:]), (p - dim) * (self.r - dim))

    def test_coordinates(self, basis: Array) -> TestStatistics:
        return self.test_coordinates_given_dimension(basis, self.r)

    def test_coordinates_given_dimension(self, basis: Array, dim: int) -> TestStatistics:
        """The likelihood ratio of the fits in `dim` dimensions with and without the tested columns."""
        p, tested = basis.shape
        gain = _compute_information(self.values[:dim]) - _compute_information(
            compute_projected_eigenvalues(self.matrix, basis)[:dim]
        )
        factor = self.n - 1 - (p - tested) - (tested + self.r + 1) / 2
        return compute_chi2_test(factor * gain, dim * tested)


def _compute_information(squared_correlations: Array) -> float:
    """-sum log(1 - lambda), kept finite where a predictor is a function of the response."""
    return float(-np.log(np.maximum(1 - squared_correlations, np.finfo(float).eps)).sum())


def _compute_polynomials(y: Array, degree: int) -> Array:
    """Return orthonormal, centred polynomials in y, (n, r), with r below the number of distinct values."""
    u = (y - y.mean()) / y.std()
    basis = np.full((len(y), 1), len(y) ** -0.5)
    for _ in range(min(degree, len(np.unique(y)) - 1)):
        column = u * basis[:, -1]
        for _ in range(2):  # one pass of Gram-Schmidt loses orthogonality on a skewed response
            column -= basis @ (basis.T @ column)
        basis = np.column_stack([basis, column / np.linalg.norm(column)])
    return basis[:, 1:]
