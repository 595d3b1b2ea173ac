"""What the classical methods share: whitening, the protocol, and null distributions."""

from numbers import Integral, Real
from typing import ClassVar, NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from adrstats._errors import ADRError
from adrstats._typing import Array

type TestStatistics = dict[str, float]  # "statistic", "df" if there is one, "pvalue", and any "pvalue_*"


class WhitenedPredictors(NamedTuple):
    """z = (x - center) @ matrix, of shape (n, p), has mean 0 and z'z / n = I."""

    z: Array
    center: Array
    matrix: Array

    def compute_tested_basis(self, columns: Array) -> Array:
        """Return an orthonormal basis, (p, r), of the part of z that x's other columns do not explain.

        A direction v in z gives these r columns no weight if and only if it is orthogonal to the basis.
        """
        return np.linalg.qr(self.matrix[columns].T)[0]


def whiten_predictors(x: Array) -> WhitenedPredictors:
    """Whiten x, of shape (n, p) and full rank, through QR: a covariance matrix would square its condition."""
    center, scale = x.mean(axis=0), x.std(axis=0)
    q, r = np.linalg.qr((x - center) / scale)
    root = np.sqrt(len(x))
    return WhitenedPredictors(q * root, center, np.linalg.inv(r) * root / scale[:, None])


class ClassicalMethod:
    """A method fitted to whitened predictors z, (n, p), and a response y, (n,).

    A subclass takes z, y and its options, by keyword, and passes its matrix to `_decompose_matrix`.
    It defines the tests that it has: `test_dimension(dim)`, `test_coordinates(basis)` and
    `test_coordinates_given_dimension(basis, dim)`.

    Attributes
    ----------
    values, vectors : ndarray
        Eigenvalues, (p,), by decreasing size, and the directions in z that are estimated, (p, rank).
    settings : dict
        The options that were used, as labels and values for the summary.
    """

    title: ClassVar[str]
    assumptions: ClassVar[str]
    takes_factors: ClassVar[bool] = True
    slices_response: ClassVar[bool] = False
    values: Array
    vectors: Array
    settings: dict[str, object]

    def _decompose_matrix(self, matrix: Array, rank: int) -> None:
        values, vectors = np.linalg.eigh(matrix)
        order = np.argsort(-np.abs(values))
        self.values, self.vectors = values[order], vectors[:, order[:rank]]
        self.values[rank:] = 0.0

    @property
    def rank(self) -> int:
        return int(self.vectors.shape[1])

    @property
    def numdir(self) -> int:
        """How many directions to show by default: four, like R's dr."""
        return min(4, self.rank)


def compute_projected_eigenvalues(matrix: Array, basis: Array) -> Array:
    """Return the decreasing eigenvalues of Q M Q, where Q projects off the orthonormal `basis`, (p, r)."""
    projector = np.eye(len(matrix)) - basis @ basis.T
    return np.linalg.eigvalsh(projector @ matrix @ projector)[::-1]


def compute_chi2_test(statistic: float, df: float) -> TestStatistics:
    return {"statistic": float(statistic), "df": df, "pvalue": float(chdtrc(df, max(statistic, 0.0)))}


def compute_mixture_pvalue(statistic: float, weights: Array, multiplicity: int = 1) -> float:
    """P(sum_j w_j chi2_repeats > statistic), by the scaled chi-squared with the same mean and variance.

    The w_j are the eigenvalues of the symmetric matrix `weights`. Only their sum and their sum of squares
    are needed, and those are traces. This is the approximation of Satterthwaite, and of Bentler and Xie.
    """
    total, squares = np.trace(weights), np.sum(weights**2)
    if not total > np.sqrt(np.finfo(float).eps):  # a constant was averaged, as the square of a balanced 0/1
        return np.nan
    return compute_chi2_test(statistic * total / squares, multiplicity * total**2 / squares)["pvalue"]


def compute_centered_products(u: Array) -> Array:
    """Return centred products of the columns of u, (n, r), as (n, r (r + 1) / 2).

    Products of two different columns are multiplied by sqrt(2), so that lengths are those of vec(u u').
    """
    first, second = np.triu_indices(u.shape[1])
    result = u[:, first] * u[:, second] * np.where(first == second, 1.0, np.sqrt(2.0))
    return result - result.mean(axis=0)


def compute_gram(scores: Array) -> Array:
    """Return S'S or S S', whichever is smaller. They have the same nonzero eigenvalues."""
    return scores.T @ scores if scores.shape[1] <= len(scores) else scores @ scores.T


def check_integer_range(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise ADRError(f"{name} must be an integer from {low} to {high}, not {value!r}.")


def check_number_range(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return float(value)
    raise ADRError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
