"""Principal Hessian directions.

statsmodels' dimred is not used: it divides two moments by n and n - 1, so its eigenvalues differ from R's.
"""

import numpy as np

from adrstats._classical.base import (
    ClassicalMethod,
    TestStatistics,
    compute_centered_products,
    compute_chi2_test,
    compute_gram,
    compute_mixture_pvalue,
)
from adrstats._errors import ADRError, DataError
from adrstats._typing import Array

_EXACT_FIT_TOLERANCE = 1e-10  # residuals this small beside the response are rounding error


class PHD(ClassicalMethod):
    """Li (1992) and Cook (1998): M = mean of e z z', with e the centred response or its OLS residuals."""

    title = "Principal Hessian directions"
    assumptions = (
        "pHd finds curvature and misses linear trends. p-value assumes normal predictors, and that the "
        "remaining directions have no effect at all: a linear trend or unequal variance along them makes "
        "it too small. For residuals, p-value (general) does not assume normality, and p-value "
        "(independence) tests that they are independent of the predictors."
    )

    def __init__(self, z: Array, y: Array, *, residuals: bool = True) -> None:
        if not isinstance(residuals, bool | np.bool_):
            raise ADRError(f"residuals must be True or False, not {residuals!r}.")
        n, p = z.shape
        e = y - y.mean()
        if residuals:
            e = e - z @ (z.T @ e / n)
            if e.std() <= _EXACT_FIT_TOLERANCE * y.std():
                raise DataError(
                    "The response is exactly linear in the predictors, which leaves pHd no residuals."
                )
        self.z, self.e, self.residuals = z, e, residuals
        self.settings = {"Applied to": "residuals of a linear fit" if residuals else "the response"}
        self._decompose_matrix((z.T * e) @ z / n, p)

    def test_dimension(self, dim: int) -> TestStatistics:
        """n sum_(j > dim) lambda_j^2 / (2 Var e), on r (r + 1) / 2 degrees of freedom, r = p - dim.

        With W the centred products of the remaining directions, the general limit for residuals weights
        chi2_1 variables by the eigenvalues of Cov(e W) / (2 Var e). If e is independent of z, they are
        those of Cov(W) / 2.
        """
        n, p = self.z.shape
        deviation = self.e.std(ddof=1)
        statistic = n / 2 * np.sum((self.values[dim:] / deviation) ** 2)
        test = compute_chi2_test(statistic, (p - dim) * (p - dim + 1) // 2)
        if self.residuals:
            w = compute_centered_products(self.z @ self.vectors[:, dim:])
            scores = w * (self.e / deviation)[:, None]
            test["pvalue_general"] = compute_mixture_pvalue(
                statistic, compute_gram(scores - scores.mean(axis=0)) / (2 * n)
            )
            test["pvalue_independence"] = (
                np.nan if dim else compute_mixture_pvalue(statistic, compute_gram(w) / (2 * n))
            )
        return test
