"""The analytic derivatives of every index map, against central differences."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from adrstats._index_maps import REDUCING_CLASSES
from adrstats._index_maps.base import DescriptionInputs
from adrstats._index_maps.neural import NeuralClass, NeuralMap
from adrstats._selection.link_search import LinkSearch, LinkStart
from adrstats._solvers.problem import create_problem
from adrstats._terms.kernels import SMOOTH_KERNELS


class Curved(adr.Index):
    dim = 2

    def start(self, x):
        return [0.5, 1.0, -0.3]

    def __call__(self, theta, x):
        a, b, c, d = x.T
        return np.column_stack([np.hypot(a - theta[0], theta[1] * b), np.log(c) + theta[2] * d])


pytestmark = pytest.mark.parametrize("index", [*(kind.name for kind in REDUCING_CLASSES), "custom"])


def compute_differences(function, size, step=1e-6):
    """Return central differences of a function of a vector at zero, with one row for each coordinate."""
    return np.array([(function(shift) - function(-shift)) / (2 * step) for shift in step * np.eye(size)])


@cache
def get_estimate(index):
    """Return a curved fit with two coordinates, to normal, skewed and binary predictors."""
    rng = np.random.default_rng(0)
    a, b, c, d = rng.standard_normal((4, 150))
    frame = pd.DataFrame({"a": a, "b": b, "c": np.exp(c / 2), "d": 1.0 * (d > 0)})
    frame["y"] = np.sin(np.hypot(a - 0.5, b) * 2) + np.tanh(c - frame.d) + 0.1 * rng.standard_normal(150)
    options = {"index": Curved()} if index == "custom" else {"index": index, "sparse": False}
    return adr.fit("y ~ .", frame, dim=1 if index == "single" else 2, **options)._fitted.estimate


def get_perturbed_map(index):
    """Return the fitted map moved off its optimum, and the rows that it sees."""
    estimate, rng = get_estimate(index), np.random.default_rng(0)
    index_map = estimate.model.index
    if index == "neural":  # The fit may have pruned every hidden unit.
        index_map = NeuralMap(rng.standard_normal(3 * 5 + 2 * 7), np.arange(1.0, 7), p=4, unit_count=3)
    step = 0.1 * index_map.compute_step_scales() * rng.standard_normal(index_map.theta.size)
    return index_map.move_theta(step), estimate.sample


@pytest.mark.parametrize("factor", [1.0, 3.0], ids=["inside", "extrapolated"])
def test_parameter_jacobian(index, factor):
    index_map, sample = get_perturbed_map(index)
    x, size = factor * sample.x[:30], index_map.theta.size
    slopes = np.random.default_rng(1).standard_normal((index_map.dim, len(x)))
    expected = compute_differences(
        lambda step: (index_map.move_theta(step).transform(x) * slopes).sum(axis=0), size
    ).reshape(size, len(x))
    assert_allclose(index_map.compute_jacobian(x, slopes), expected, rtol=1e-5, atol=1e-6)
    assert_allclose(index_map.compute_pullback(x, slopes), expected.sum(axis=1), rtol=1e-5, atol=1e-5)


def test_penalty_gradient(index):
    index_map, sample = get_perturbed_map(index)
    expected = compute_differences(
        lambda step: index_map.move_theta(step).compute_penalty(sample.x).value / 2, index_map.theta.size
    )
    gradient = index_map.compute_penalty(sample.x).gradient
    assert_allclose(gradient, expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max(initial=1))


def test_input_jacobian(index):
    """The link's slopes, chained through h, give the gradient of the prediction in the predictors."""
    estimate = get_estimate(index)
    model, x, z = estimate.model, estimate.sample.x[:30], estimate.sample.z[:30]
    by_input = compute_differences(lambda shift: model.transform(x + shift), 4)
    expected = compute_differences(lambda shift: model.predict_fixed(x + shift, z)[:, 0], 4, 1e-6)
    gradient = (by_input * model.compute_slopes(model.transform(x))[0]).sum(axis=1)
    assert np.abs(expected).max() > 0.1
    assert_allclose(gradient, expected, atol=1e-4)
    if index == "neural":  # The only class whose description differentiates h analytically.
        index_map, slopes = get_perturbed_map(index)[0], np.ones((2, len(x)))
        expected = compute_differences(lambda shift: index_map.transform(x + shift).sum(axis=0), 4)
        inputs = DescriptionInputs(x, slopes, np.eye(2), list("0123"), estimate.scaling)
        table = NeuralClass().describe_index(index_map, inputs)[0]
        energy = (expected**2).mean(axis=1)[list(map(int, table.rows))]
        assert_allclose(table.columns["importance"], energy / energy.sum(), rtol=1e-6)


@pytest.mark.parametrize("kernel", SMOOTH_KERNELS)
def test_gradient_of_the_marginal_likelihood(index, kernel):
    index_map, sample = get_perturbed_map(index)
    likelihood, (block_count, k) = get_estimate(index).model.likelihood, index_map.block_shape
    problem = create_problem(replace(sample, weights=np.linspace(0.5, 1.5, len(sample))), likelihood)
    metric = 2 * np.eye(k) / index_map.transform(sample.x).std(axis=1).reshape(block_count, 1, k)
    start = LinkStart(likelihood, index_map, kernel, metric, np.full((block_count, 1), -2.0), 6)
    fit = LinkSearch().create_fit(problem, start)

    def compute_objective(step):
        link = fit.apply_step(step).link
        return (link.penalized_loss / fit.scale + link.complexity) / 2

    gradient = fit.link.compute_gradient(fit.inducing, fit.scale)
    expected = compute_differences(compute_objective, len(gradient), 1e-5)
    assert_allclose(gradient, expected, rtol=1e-3, atol=1e-5 * np.abs(expected).max())
