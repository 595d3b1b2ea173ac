"""Banded and bordered systems against dense ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from adrstats._linalg.banded import BandedCholesky, BorderedMatrix


def make_banded(size, bandwidth, rng):
    lower = np.tril(np.triu(rng.normal(size=(size, size)), -bandwidth))
    return lower @ lower.T + np.eye(size)


@pytest.mark.parametrize(("size", "bandwidth"), [(5, 3), (64, 3), (65, 64), (300, 70), (900, 333)])
def test_factor_equals_the_dense_cholesky_factor(size, bandwidth):
    rng = np.random.default_rng(0)
    matrix, values = make_banded(size, bandwidth, rng), rng.normal(size=(size, 3))
    factor, expected = BandedCholesky(sparse.csr_array(matrix), bandwidth), np.linalg.cholesky(matrix)
    assert_allclose(factor.multiply_lower(values), expected @ values, atol=1e-9)
    assert_allclose(factor.solve_lower(values), np.linalg.solve(expected, values), atol=1e-9)
    assert_allclose(factor.solve_upper(values[:, 0]), np.linalg.solve(expected.T, values[:, 0]), atol=1e-9)


@pytest.mark.parametrize("rank", [None, 1, 6])
def test_bordered_matrix_equals_its_dense_form(rank):
    rng, size, border = np.random.default_rng(1), 150, 4
    banded, cross = make_banded(size, 20, rng), rng.normal(size=(size, border)) / 10
    downdate = rng.normal(size=(size, rank or 0)) / 20
    expected = np.block([[banded - downdate @ downdate.T, cross], [cross.T, 9 * np.eye(border)]])
    matrix = BorderedMatrix(sparse.csr_array(banded), cross, 9 * np.eye(border), 20, rank and downdate)
    identity, inverse = np.eye(size + border), np.linalg.inv(expected)
    assert_allclose(matrix.multiply_vectors(identity), expected, atol=1e-12)
    assert_allclose(matrix.solve_system(identity), inverse, atol=1e-10)
    assert_allclose(matrix.solve_system(identity[3]), inverse[3], atol=1e-10)
    root = matrix.correlate_noise(identity)
    assert_allclose(root @ root.T, expected, atol=1e-10)
    quadratic_form = downdate.T @ inverse[:size, :size] @ downdate
    assert_allclose(matrix.compute_downdate_inverse(), np.eye(rank or 0) + quadratic_form, atol=1e-10)
