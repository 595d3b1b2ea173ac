"""Factored Jacobians equal the explicit ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from adrstats._inference.factored import factor_linearization, get_known_slopes
from adrstats._solvers.linearization import Linearization


@pytest.mark.parametrize(("response", "index"), [("y", "sdr"), ("y", "additive"), ("cbind(y, v)", "sdr")])
def test_products_inside_and_outside_the_fitted_range(response, index):
    rng = np.random.default_rng(0)
    a, b, c, noise, v = rng.normal(size=(5, 150))
    data = {"a": a, "b": b, "c": c, "y": np.sin(2 * a) + b**2 + 0.2 * noise, "v": a + v}
    estimate = adr.fit(f"{response} ~ a + b + c", data, index, dim=2)._fitted.estimate
    explicit, x, z = Linearization(estimate.model), 4 * estimate.sample.x, estimate.sample.z
    expected, actual = (each.compute_jacobian(x, z) for each in (explicit, factor_linearization(explicit)))
    weights, matrix = rng.normal(size=(*expected.eta.shape, 3)), rng.normal(size=(explicit.size, 3))
    assert get_known_slopes(actual) is not None and get_known_slopes(expected) is None
    assert_allclose(actual.eta, expected.eta, atol=1e-6)
    assert_allclose(actual.compute_pullback(weights), expected.compute_pullback(weights), atol=1e-6)
    assert_allclose(actual.multiply_matrix(matrix), expected.multiply_matrix(matrix), atol=1e-6)
