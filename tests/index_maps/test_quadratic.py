from functools import partial

import numpy as np
import pytest

import adrstats as adr
from benchmarks.common import simulate_data
from tests.index_maps.simulation import fit_simulated

fit_class = partial(fit_simulated, "quadratic")


def test_a_distance_is_one_dimension_with_its_centre():
    centre = np.array([0.5, -0.3, 0.0])
    result, error = fit_class(lambda x: np.cos(2 * np.linalg.norm(x[:3].T - centre, axis=1)), 500, 4, 0.15)
    assert result.dim == 1
    assert error < 0.015
    table = result.describe_index()["Centre of index1"]
    np.testing.assert_allclose(table["centre"], [*centre, np.nan], atol=0.05)
    # Weights are on standardised predictors, so they follow the variances in the sample.
    variances = simulate_data(lambda x: x[:, 0], 500, 4, 0, np.random.default_rng(0)).train.var()[:3]
    np.testing.assert_allclose(table["weight"], [*variances / variances.sum(), 0], atol=0.03)


def test_a_saddle_has_terms_and_no_centre():
    result, error = fit_class(lambda x: np.tanh(x[0] * x[1] - 0.5 * x[2] ** 2), 400, 4, 0.1)
    assert result.dim == 1
    assert error < 0.01
    (title, table), *others = result.describe_index().items()
    assert (title, others) == ("Main terms", [])
    assert list(table.index[:2]) == ["x1:x2", "x3^2"]
    assert table["index1"]["x3^2"] / table["index1"]["x1:x2"] == pytest.approx(-0.5, abs=0.08)


def test_a_distance_and_a_direction():
    result, error = fit_class(
        lambda x: np.exp(-(x[:3] ** 2).sum(axis=0) / 3) * (1 + x[0] - x[3]), 500, 4, 0.08
    )
    assert result.dim == 2
    assert error < 0.015


def test_curvature_is_shrunk_under_a_linear_truth():
    result, error = fit_class(lambda x: np.tanh(x[0] + x[1]), 300, 5, 0.2)
    assert result.dim == 1
    assert error < 0.005
    assert result.df_model < 16  # of 20 coefficients and a link


def test_products_are_limited_to_the_important_predictors():
    result, error = fit_class(lambda x: np.tanh(x[0] * x[1] + x[2]), 500, 40, 0.1, sparse=False)
    assert list(result.describe_index()["Main terms"].index[:2].sort_values()) == ["x1:x2", "x3"]
    assert result._fitted.estimate.model.index.theta.shape == (1, 40 + 40 + 14 * 13 // 2)
    assert error < 0.05


def test_too_many_predictors_are_refused_with_an_alternative():
    with pytest.raises(adr.ADRError, match=r"at most 100 predictor columns.* 101\. Move factors to linear="):
        fit_class(lambda x: x[0], 200, 101, 0.1)
