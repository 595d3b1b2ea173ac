"""The marginal likelihood of the link, its gradient, and the model that it gives."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from adrstats._families import resolve_family
from adrstats._index_maps.linear import LinearMap
from adrstats._parallel import numerical_context
from adrstats._selection.link_search import LinkSearch, LinkStart
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.model import create_model
from adrstats._solvers.problem import create_problem
from adrstats._terms.kernels import KERNELS, SMOOTH_KERNELS
from tests.solvers.samples import create_sample

START = LinearMap(np.array([[0.9, 0.4, 0.1, 0.1], [0.1, -0.1, 1.0, 0.1]]), np.array([2.0]))


def create_fit(sample, family="gaussian", kernel="gaussian"):
    likelihood = Likelihood(resolve_family(family).bind_response(sample.y, 0))
    metric = np.array([[[0.7, 0.1], [0.0, 0.6]]])
    start = LinkStart(likelihood, START, kernel, metric, np.array([[-2.0]]), 25)
    return LinkSearch().create_fit(create_problem(sample, likelihood), start)


@pytest.mark.parametrize("kernel", [*SMOOTH_KERNELS, "matern12"])
def test_kernel_slopes_match_finite_differences(kernel):
    exponents, function = -np.linspace(0.01, 6, 30), KERNELS[kernel].function
    above, below = (function(exponents + step)[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(function(exponents.copy())[1], (above - below) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("kernel", SMOOTH_KERNELS)
@pytest.mark.parametrize(
    ("family", "is_weighted"), [("gaussian", False), ("gaussian", True), ("poisson", True)]
)
def test_the_gradient_matches_finite_differences(monkeypatch, kernel, family, is_weighted):
    monkeypatch.setattr("adrstats._solvers.link_fit._TOLERANCE", 1e-16)
    fit = create_fit(create_sample(200, family, is_weighted, 1), family, kernel)

    def compute_objective(step):
        link = fit.apply_step(step).link
        return link.penalized_loss / fit.scale + link.complexity

    expected = [(compute_objective(step) - compute_objective(-step)) / 4e-5 for step in 1e-5 * np.eye(12)]
    np.testing.assert_allclose(fit.link.compute_gradient(fit.inducing, fit.scale), expected, 1e-3, 1e-2)


def test_the_link_is_the_ridge_regression_on_its_features():
    sample = create_sample(150, is_weighted=True, linear_count=2)
    link = create_fit(sample).link
    features = link.batches[0].features
    gram = (features * sample.weights) @ features.T
    inverse = np.linalg.inv(gram + np.diag(link.ridge[:, 0]))
    np.testing.assert_allclose(link.eta[:, 0], inverse @ features @ (sample.weights * sample.y) @ features)
    assert link.edf.sum() + 3 == pytest.approx(np.trace(inverse @ gram))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_batches_and_threads_do_not_change_the_sums(monkeypatch, family):
    def compute_sums(thread_count):
        with threadpool_limits(thread_count), numerical_context():
            fit = create_fit(create_sample(1700, family, is_weighted=True), family)
            gradient = fit.link.compute_gradient(fit.inducing, fit.scale)
            return len(fit.link.batches), np.r_[fit.value, gradient, fit.link.information.ravel()]

    batch_count, expected = compute_sums(1)
    monkeypatch.setattr("adrstats._data.sample.CHUNK_CELLS", 1)
    (split_count, serial), (_, threaded) = compute_sums(1), compute_sums(2)
    assert split_count > batch_count
    np.testing.assert_allclose(serial, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(threaded, serial)


def test_slopes_match_the_values_inside_and_beyond_the_data():
    model = create_model(create_fit(create_sample(200)), np.arange(4), False)
    h = 6 * np.random.default_rng(0).standard_normal((2, 200))
    assert 20 < model.clip_index(h)[1].any(axis=0).sum() < 180
    differences = [
        (model.compute_terms(h + step) - model.compute_terms(h - step))[0, 0] / 2e-6
        for step in 1e-6 * np.eye(2)[:, :, None]
    ]
    np.testing.assert_allclose(model.compute_slopes(h)[0], differences, atol=1e-5)
