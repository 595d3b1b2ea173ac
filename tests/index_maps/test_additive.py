from functools import partial

import numpy as np
import pytest

from adrstats._index_maps.additive import AdditiveClass, describe_shape
from tests.index_maps.simulation import draw_uniform, fit_simulated

fit_class = partial(fit_simulated, "additive", draw=draw_uniform)


def sum_three_smooths(x):
    return np.sin(2.5 * x[0]) + 0.5 * x[1] ** 2 - x[2]


def test_finds_and_describes_the_predictors_in_use():
    result, error = fit_class(sum_three_smooths, 500, 8, 0.3)
    assert result.selected == ("x1", "x2", "x3")
    assert error < 0.005
    table = result.describe_index()["Smooths"].sort_index()
    # The sine's two outer turns, at ±1.88, come back by 2% of its range and are too slight to count.
    assert list(table["shape"]) == ["wavy, 2 turns", "falls, then rises", "linear, down"]
    variances = np.array([0.527, 0.356, 1.333])
    np.testing.assert_allclose(table["share"], variances / variances.sum(), atol=0.04)
    for name, label in table["index"].items():
        assert result.directions().loc[name, label] == 1.0


def test_dim_p_is_the_classical_additive_model():
    result, error = fit_class(sum_three_smooths, 300, 5, 0.3, dim=5)
    assert len(result.selected) == 5
    assert error < 0.01
    assert result.describe_index()["Smooths"]["share"][["x4", "x5"]].max() < 0.005


def test_more_predictors_than_rows():
    result, error = fit_class(sum_three_smooths, 120, 400, 0.3)
    assert result.selected == ("x1", "x2", "x3")
    assert error < 0.02


def test_zero_one_columns():
    result, error = fit_class(
        lambda x: 2 * x[0] - x[1], 100, 150, 0.2, draw=lambda rng, size: 1.0 * (rng.random(size) < 0.4)
    )
    table = result.describe_index()["Smooths"].sort_index()
    assert table["shape"].to_dict() == {"x1": "step, up", "x2": "step, down"}
    np.testing.assert_allclose(table["share"], [0.8, 0.2], atol=0.05)
    assert error < 0.005


def test_proxy_is_dropped_after_its_sources_enter():
    def draw_with_proxy(rng, size):
        x = rng.standard_normal(size)
        x[:, 2] = x[:, 0] + x[:, 1] + 0.5 * x[:, 2]
        return x

    result, _ = fit_class(lambda x: x[0] + x[1], 300, 6, 0.3, draw=draw_with_proxy)
    assert result.predict(dim=1).corr(result.transform(dim=1)["index1"]) > 0.99
    assert result.directions(dim=1)["index1"].idxmax() == "x3"
    assert result.selected == ("x1", "x2")


def test_choice_cost_is_monotone():
    costs = [AdditiveClass().create_map(range(dim)).compute_choice_cost(6) for dim in range(7)]
    expected = 2 * np.log([1, 6, 15, 20, 20, 20, 20]) + [0, 2, 4, 6, 6, 6, 6]
    np.testing.assert_allclose(costs, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda u: 0 * u, "flat"),
        (lambda u: 3 * u + 0.01 * u**2, "linear, up"),
        (np.exp, "increasing"),
        (lambda u: -np.tanh(3 * u) + 0.02 * np.sin(9 * u), "decreasing"),
        (np.cos, "rises, then falls"),
        (lambda u: np.sin(1.5 * u), "wavy, 2 turns"),
    ],
)
def test_describe_shape(function, expected):
    u = np.linspace(-2, 2, 200)
    assert describe_shape(u, function(u)) == expected
