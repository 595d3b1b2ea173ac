from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import adrstats as adr
from adrstats._index_maps.network import Network
from tests.index_maps.simulation import fit_simulated

fit_class = partial(fit_simulated, "neural")


def test_one_output_where_a_linear_index_needs_four():
    def truth(x):
        return np.sin(np.tanh(1.5 * (x[:4] + 0.4 * x[1:5]) + 0.3).sum(axis=0))

    result, error = fit_class(truth, 500, 5, 0.15)
    assert result.dim == 1
    with pytest.raises(adr.ADRError, match="describe_index"):
        result.directions()
    assert error < 0.4 * fit_simulated("sdr", truth, 500, 5, 0.15)[1]


def test_importance_and_slopes_in_the_units_of_the_response():
    result, error = fit_class(lambda x: 20 * x[0] - 10 * x[1], 200, 3, 2.0)
    assert error < 0.001
    table = result.describe_index()["Importance of the predictors"]
    assert list(table.index) == ["x1", "x2", "x3"]
    np.testing.assert_allclose(table["importance"], [0.8, 0.2, 0], atol=0.04)
    np.testing.assert_allclose(table["mean slope"], [20, -10, 0], atol=1.5)
    assert list(table["rising"][:2]) == [1, 0]


def create_network(row_count):
    rng = np.random.default_rng(0)
    inputs = np.vstack([rng.standard_normal((2, row_count)), np.ones(row_count)])
    theta = rng.standard_normal(4 * 3 + 2 * 7 + 9)
    roots = np.linspace(0.5, 2, row_count)
    return Network(inputs, np.tanh(inputs[0]), roots, theta, np.ones(theta.size), unit_count=4, head_count=2)


def test_pilot_jacobian_matches_finite_differences():
    network, step = create_network(20), 1e-2  # The network computes in single precision.
    expected = [
        (network.apply_step(-shift).residuals - network.apply_step(shift).residuals) / (2 * step)
        for shift in step * np.eye(network.theta.size)
    ]
    np.testing.assert_allclose(network.compute_jacobian(), expected, rtol=1e-2, atol=5e-3)


def test_pruning_unused_nodes_preserves_the_output():
    network = create_network(200)
    _, head, output = network.split_parameters(network.theta)
    head[:, 1] = output[2 + 1] = output[0] = 0.0
    # Precision group 3 holds the weights out of head 0, and group 6 those out of unit 1.
    network = replace(network, precision=np.where(np.isin(network.groups, [3, 6]), 1e9, 1.0))
    pruned = network.update_precision()
    assert (pruned.head_count, pruned.unit_count) == (1, 3)
    np.testing.assert_allclose(pruned.residuals, network.residuals, atol=1e-6)
