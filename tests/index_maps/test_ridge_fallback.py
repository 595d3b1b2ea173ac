"""With few rows and a weak linear signal, every class is the ridge regression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adrstats._index_maps import REDUCING_CLASSES
from tests.index_maps.simulation import fit_simulated


def fit_weak_signal(index):
    return fit_simulated(index, lambda x: 0.5 * x.sum(axis=0), 50, 6, 1.0, sparse=False)[0]


@pytest.mark.parametrize("index", [kind.name for kind in REDUCING_CLASSES])
def test_fit_is_a_ridge_regression(index):
    result = fit_weak_signal(index)
    assert_allclose(result.fittedvalues, fit_weak_signal("sdr").fittedvalues, atol=1e-6)
    assert 4 < result.df_model < 7


@pytest.mark.parametrize(
    ("index", "title", "column"),
    [
        ("warped", "Transformations and loadings", "index1"),
        ("quadratic", "Main terms", "index1"),
        ("neural", "Importance of the predictors", "mean slope"),
    ],
)
def test_class_reports_its_own_table(index, title, column):
    values = fit_weak_signal(index).describe_index()[title][column].sort_index()
    expected = fit_weak_signal("sdr").describe_index()["Directions"]["index1"]
    assert_allclose(values / np.linalg.norm(values), expected, atol=1e-6)
