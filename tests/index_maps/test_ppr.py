from functools import partial

import numpy as np
import pytest

import adrstats as adr
from tests.index_maps.simulation import fit_simulated

fit_class = partial(fit_simulated, "ppr")


def compute_cosines(result, axes):
    """For each true axis, its cosine with the nearest fitted direction."""
    axes = np.array(axes) / np.linalg.norm(axes, axis=1, keepdims=True)
    return np.abs(axes @ result.directions().to_numpy()[: axes.shape[1]]).max(axis=1)


def test_finds_oblique_axes_and_not_only_their_span():
    axes = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1]]

    def truth(x):
        u = np.array(axes) @ x[:4]
        return np.sin(1.5 * u[0]) + 2 * np.exp(-(u[1] ** 2)) + np.tanh(2 * u[2])

    result, error = fit_class(truth, 600, 5, 0.2)
    assert result.dim == 3
    assert compute_cosines(result, axes).min() > 0.998
    assert error < 0.01


def test_separates_two_close_terms():
    axes = [[1, 0.2, 0], [1, -0.2, 0]]
    result, _ = fit_class(
        lambda x: np.tanh(3 * (x[0] + 0.2 * x[1])) + np.tanh(3 * (x[0] - 0.2 * x[1])), 500, 3, 0.1
    )
    assert result.dim == 2
    assert compute_cosines(result, axes).min() > 0.999


def test_more_terms_than_predictors():
    result, error = fit_class(
        lambda x: np.sin(3 * x[0]) + np.cos(3 * x[1]) + np.sin(2 * (x[0] - x[1])), 600, 2, 0.1
    )
    assert result.dim == 3
    assert compute_cosines(result, [[1, 0], [0, 1], [1, -1]]).min() > 0.999
    assert error < 0.02
    assert list(result.transform().columns) == ["index1", "index2", "index3"]
    assert "3 terms" in str(result.summary())


def test_a_product_is_two_ridges():
    result, error = fit_class(lambda x: x[0] * x[1], 400, 4, 0.2)
    assert result.dim == 2
    assert error < 0.01


def test_more_predictors_than_rows():
    result, error = fit_class(lambda x: np.tanh(x[0] + x[1]) + 0.3 * (x[1] + x[2] + 1) ** 2, 200, 250, 0.2)
    assert result.selected[:3] == ("x1", "x2", "x3")
    assert len(result.selected) <= 4
    assert error < 0.005


@pytest.mark.parametrize(("p", "dim_limit"), [(1, 1), (2, 10), (8, 16)])
def test_the_number_of_terms_is_bounded(p, dim_limit):
    with pytest.raises(adr.ADRError, match=f"at most {dim_limit}"):
        fit_class(lambda x: x[0], 100, p, 0.2, dim=dim_limit + 1)


def test_a_fixed_number_of_terms_beyond_what_is_needed():
    result, error = fit_class(lambda x: np.sin(x[0] + x[1]), 300, 2, 0.2, dim=4)
    assert result.directions().shape == (2, 4)
    assert error < 0.03
