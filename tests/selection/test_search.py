"""The choice of dimension and of predictors, through `adr.fit`."""

import numpy as np
import pytest

import adrstats as adr
from tests.selection.simulation import compute_angle, compute_error, simulate_data


@pytest.mark.parametrize(
    ("link", "d"),
    [
        (lambda a: np.tanh(2 * a), 1),
        (lambda a: np.cos(2 * a), 1),
        (lambda a, b: a * b, 2),
        (lambda a, b: np.abs(a) + np.sin(2 * b), 2),
        (lambda a, b, c: a * b * c, 3),
    ],
    ids=["monotone", "even", "saddle", "kink", "triple"],
)
def test_finds_the_dimension_and_the_subspace(link, d):
    data, basis, mean = simulate_data(link, d, 500, 8)
    result = adr.fit("y ~ .", data)
    assert result.dim == d
    assert compute_angle(result, basis) < 0.15
    assert np.mean((result.fittedvalues - mean) ** 2) < 0.03
    assert result.converged


@pytest.mark.parametrize(("n", "p"), [(60, 3), (300, 10), (100, 20), (80, 200)])
def test_noise_has_dimension_zero(n, p):
    dims = [adr.fit("y ~ .", simulate_data(lambda: 0, 0, n, p, seed=seed)[0]).dim for seed in range(10)]
    assert dims.count(0) >= 9


@pytest.mark.parametrize("p", [2, 4, 6])
def test_a_function_of_every_direction_has_dimension_p(p):
    data = simulate_data(lambda *u: sum(v * v for v in u), p, 600, p)[0]
    assert adr.fit("y ~ .", data).dim == p


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, x: rng.standard_t(2.5, len(x)),
        lambda rng, x: np.exp(0.8 * x[:, 0]) * rng.standard_normal(len(x)),
        lambda rng, x: rng.lognormal(size=len(x)),
    ],
    ids=["heavy tails", "unequal variances", "skewed"],
)
def test_irregular_noise_does_not_inflate_the_dimension(noise):
    dims = [adr.fit("y ~ .", simulate_data(np.sin, 1, 400, 8, seed=s, noise=noise)[0]).dim for s in range(10)]
    assert dims.count(1) >= 9


def test_a_weak_signal_is_found_in_few_rows():
    dims = [adr.fit("y ~ .", simulate_data(lambda a: a, 1, 100, 20, sd=1, seed=s)[0]).dim for s in range(10)]
    assert dims.count(1) >= 9


@pytest.mark.parametrize(("n", "p"), [(300, 40), (300, 500)])
def test_finds_the_few_predictors_that_matter(n, p):
    data, basis, _ = simulate_data(lambda a, b: 2 * np.tanh(a) + b + a * b, 2, n, p, active=4)
    result = adr.fit("y ~ .", data)
    assert result.dim == 2
    assert list(np.flatnonzero(result.directions().abs().sum(axis=1))) == [0, 1, 2, 3]
    assert compute_angle(result, basis) < 0.1


def test_sparse_false_keeps_every_predictor():
    data = simulate_data(np.sin, 1, 300, 12, active=2)[0]
    assert (adr.fit("y ~ .", data, sparse=False).directions() != 0).all(axis=None)
    assert (adr.fit("y ~ .", data).directions() != 0).sum().item() == 2


def test_dim_and_max_dim_bind():
    data = simulate_data(lambda a, b: a * b, 2, 300, 5)[0]
    assert adr.fit("y ~ .", data, max_dim=1).dim == 1
    assert adr.fit("y ~ .", data, dim=4).directions().shape == (5, 4)


def test_exact_data_are_fitted_exactly():
    data, basis, mean = simulate_data(lambda a: 3 * a + 1, 1, 100, 5, sd=0)
    result = adr.fit("y ~ .", data)
    assert result.dim == 1
    assert compute_angle(result, basis) < 1e-4
    np.testing.assert_allclose(result.fittedvalues, mean, atol=1e-3)


def test_rows_beyond_the_first_subsample_lower_the_error():
    data, _, mean = simulate_data(lambda a, b: np.sin(a) * b, 2, 10_000, 6)
    small, large = (adr.fit("y ~ .", data[:row_count]) for row_count in (1000, 10_000))
    assert large.dim == 2
    assert compute_error(large, data, mean) < compute_error(small, data, mean) / 4


@pytest.mark.parametrize("seed", range(4))
def test_a_rough_link_does_not_add_a_null_dimension(seed):
    def compute_cone(a, b, c):
        return np.abs(np.sqrt((a - 0.5) ** 2 + (b - 0.5) ** 2 + (c - 0.5) ** 2) - 1)

    assert adr.fit("y ~ .", simulate_data(compute_cone, 3, 1000, 5, sd=0.2, seed=seed)[0]).dim == 3


def test_finds_a_fast_oscillation():
    samples = [simulate_data(lambda a: np.sin(4 * a), 1, 400, 10, sd=0.2, seed=seed) for seed in range(5)]
    fits = [(adr.fit("y ~ .", data), basis) for data, basis, _ in samples]
    assert sum(result.dim == 1 and compute_angle(result, basis) < 0.05 for result, basis in fits) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_sparse_even_link_among_many_predictors(seed):
    data, basis, _ = simulate_data(lambda a: np.cos(1.5 * a), 1, 300, 50, sd=0.2, seed=seed, active=5)
    result = adr.fit("y ~ .", data)
    assert result.dim == 1
    assert compute_angle(result, basis) < 0.12


def test_finds_the_index_of_partly_binary_predictors():
    data, basis, _ = simulate_data(lambda a: a, 1, 300, 10)
    data.iloc[:, :10:2] = 2.0 * (data.iloc[:, :10:2] > 0) - 1
    noise = 0.3 * np.random.default_rng(1).standard_normal(300)
    result = adr.fit("y ~ .", data.assign(y=np.cos(2 * data.iloc[:, :10] @ basis[:, 0]) + noise))
    assert result.dim == 1
    assert compute_angle(result, basis) < 0.1


def test_a_weak_straight_signal_gives_a_ridge_regression():
    data, _, mean = simulate_data(lambda a: a, 1, 60, 15, sd=1.2, seed=1)
    reduced, unshrunk = (
        adr.fit("y ~ .", data, sparse=False),
        adr.fit("y ~ 1", data, linear=" + ".join(data.columns[:-1])),
    )
    design = data.assign(y=1.0).to_numpy()
    assert np.linalg.lstsq(design, reduced.fittedvalues)[1][0] < 0.01 * len(data)
    assert compute_error(reduced, data, mean) < 0.8 * compute_error(unshrunk, data, mean)


def test_the_fit_does_not_depend_on_the_seed():
    cars = adr.datasets.load("auto_mpg")
    first, second = (adr.fit("mpg ~ . - name", cars, random_state=seed) for seed in (0, 1))
    np.testing.assert_array_equal(first.fittedvalues, second.fittedvalues)


@pytest.mark.parametrize("seed", range(6))
def test_a_fit_past_the_true_dimension_is_no_worse_than_the_one_below(seed):
    data = simulate_data(lambda a, b: np.sin(a) + b * b / 2, 2, 200, 4, sd=0.2, seed=seed)[0]
    risks = adr.fit("y ~ .", data.loc[data.index.repeat(3)]).risks.cv_risk
    assert risks[3] < 1.3 * risks[2]


def test_predictions_far_beyond_the_rows_stay_moderate():
    data = simulate_data(np.exp, 1, 200, 4, sd=1)[0]
    predictions = adr.fit("y ~ .", data).predict(1000 * data)
    assert np.abs(predictions).max() < 10 * np.ptp(data.y)
