from functools import partial

import numpy as np
import pytest

import adrstats as adr
from benchmarks.common import simulate_data
from tests.index_maps.simulation import draw_uniform, fit_simulated

fit_class = partial(fit_simulated, "subset", draw=draw_uniform)


def draw_bernoulli(rng, size):
    return 1.0 * (rng.random(size) < 0.5)


@pytest.mark.parametrize(
    ("truth", "n", "p", "draw", "dim"),
    [
        pytest.param(lambda x: x[0] * x[1], 150, 400, None, 2, id="pair, p > n"),
        pytest.param(lambda x: x[0] * x[1] * x[2], 300, 20, None, 3, id="triple"),
        pytest.param(lambda x: x[0] * x[1] + x[2] * x[3], 300, 30, None, 4, id="two pairs"),
        pytest.param(lambda x: 2 * np.sin(2 * x[0]) * np.cos(2 * x[1]), 400, 15, None, 2, id="waves"),
        pytest.param(lambda x: 2.0 * (x[0] != x[1]), 100, 120, draw_bernoulli, 2, id="exclusive or"),
    ],
)
def test_finds_pure_interactions(truth, n, p, draw, dim):
    result, error = fit_class(truth, n, p, 0.3, draw=draw or draw_uniform)
    assert result.selected == tuple(f"x{j + 1}" for j in range(dim))
    assert error < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_a_curved_effect_is_found_after_a_straight_one(seed):
    def compute_friedman(x):
        u = (x + 2) / 4
        return 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]

    result, error = fit_class(compute_friedman, 300, 10, 1.0, seed=seed)
    assert {"x1", "x2", "x3", "x4", "x5"} <= set(result.selected)
    assert error < 0.03


def test_description_distinguishes_products_from_sums():
    result, _ = fit_class(lambda x: x[0] * x[1] - x[2], 400, 6, 0.2)
    table = result.describe_index()["Predictors in use"].sort_index()
    assert list(table["shape"]) == ["both ways", "both ways", "decreasing"]
    np.testing.assert_allclose(table["share"], np.array([4, 4, 3]) / 11, atol=0.04)
    np.testing.assert_allclose(table["interaction"], [1, 1, 0], atol=0.12)
    for name, label in table["index"].items():
        assert result.directions().loc[name, label] == 1.0


def test_many_active_predictors_enter_in_batches():
    result, error = fit_class(lambda x: np.tanh(2 * x[:9]).sum(axis=0) + x[0] * x[1], 500, 12, 0.2)
    assert set(result.selected) == {f"x{j + 1}" for j in range(9)}
    assert not {7, 8} <= set(result._fitted.estimate.path.models)
    assert error < 0.1


def test_every_predictor_may_be_needed():
    result, error = fit_class(lambda x: np.exp(-(x**2).sum(axis=0) / 4), 300, 3, 0.03)
    assert result.dim == 3
    assert error < 0.01


def test_a_fixed_dimension_keeps_the_strongest():
    result, _ = fit_class(lambda x: 2 * x[0] * x[1] + 0.5 * x[2], 300, 8, 0.3, dim=2)
    assert result.selected == ("x1", "x2")


def test_noise_among_many_predictors():
    rng = np.random.default_rng(1)
    frame = simulate_data(lambda x: np.zeros(len(x)), 100, 200, 1.0, rng).train
    assert adr.fit("y ~ .", frame, index="subset").dim == 0
