from functools import partial

import numpy as np
import pytest

import adrstats as adr
from adrstats._index_maps.warped import name_transformation
from tests.index_maps.simulation import draw_normal, fit_simulated

TABLE = "Transformations and loadings"


def draw_lognormal(rng, shape):
    return np.exp(0.8 * rng.standard_normal(shape))


fit_class = partial(fit_simulated, "warped", draw=draw_lognormal)


def test_identifies_logarithmic_transformations():
    result, error = fit_class(lambda x: np.sin(np.log(x[0] / x[1]) + 0.4 * x[2]), 600, 4, 0.1)
    assert result.dim == 1
    assert error < 0.02
    table = result.describe_index()[TABLE]
    assert list(table["resembles"][:3]) == ["log", "log", "linear"]
    # The standard deviations of the three terms, with their signs.
    sizes = np.array([0.8, -0.8, 0.4 * 1.304, 0.0])
    loadings = table["index1"] * np.sign(table["index1"].iloc[0])
    np.testing.assert_allclose(loadings, sizes / np.linalg.norm(sizes), atol=0.07)


def test_two_indices_share_their_transformations():
    result, error = fit_class(
        lambda x: np.tanh(np.log(x[0] * x[1])) * (1 + np.log(x[2] / x[0])), 500, 4, 0.15
    )
    assert result.dim == 2
    assert error < 0.02


def test_a_linear_truth_is_left_straight():
    result, error = fit_class(lambda x: np.sin(x[0] - x[1]), 300, 3, 0.1, draw=draw_normal)
    assert list(result.describe_index()[TABLE]["resembles"]) == ["linear"] * 3
    assert error < 0.02


def test_transformations_are_strictly_increasing():
    result, _ = fit_class(lambda x: np.cos(2 * np.log(x[0])) + np.log(x[1]), 300, 2, 0.1)
    grid = np.linspace(-30, 30, 2000)[:, None].repeat(2, axis=1)
    assert (np.diff(result._fitted.estimate.model.index.transform_predictors(grid), axis=0) > 0).all()


def test_only_zero_one_columns():
    result, error = fit_class(
        lambda x: x[0] - 2 * x[1], 200, 3, 0.2, draw=lambda rng, size: rng.integers(0, 2, size)
    )
    assert result.dim == 1
    assert error < 0.005


def test_directions_names_what_to_call():
    result, _ = fit_class(lambda x: np.log(x[0]), 100, 2, 0.1)
    with pytest.raises(adr.ADRError, match="describe_index"):
        result.directions()


@pytest.mark.parametrize(
    ("function", "shift", "expected"),
    [
        (np.log, 0, "log"),
        (lambda u: -1 / u, 0, "-1/x"),
        (np.square, 0, "x^2"),
        (lambda u: 2 * u, -3, "linear"),
        (np.exp, -3, "convex"),
        (lambda u: np.tanh(2 * u), -3, "S-shaped"),
        (lambda u: u**3, -3, "flat in the middle"),
    ],
)
def test_name_transformation(function, shift, expected):
    raw = np.linspace(0.2, 6, 200) + shift
    assert name_transformation(raw, function(raw)) == expected
