"""Fits of more rows than the search sees, in memory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from threadpoolctl import threadpool_limits

import adrstats as adr
from adrstats._data.batches import ArrayPartitions
from adrstats._index_maps.linear import LinearMap
from adrstats._parallel import numerical_context
from adrstats._selection.large_sample import refine_path
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.normal_equations import sum_rows
from adrstats._solvers.refinement import compute_gauge_precision

FORMULA = "y ~ a + b + c + d"


def compute_error(result, rows):
    return np.mean((result.predict(rows) - rows.truth) ** 2)


@pytest.fixture(scope="module")
def result(make_frame):
    return adr.fit(FORMULA, make_frame(25_000), linear="g")


def test_error_falls_with_the_rows_in_two_passes(make_frame, new_rows, result, monkeypatch):
    passes, sum_partitions = [], ArrayPartitions.sum_partitions
    monkeypatch.setattr(
        ArrayPartitions, "sum_partitions", lambda *each: passes.append(1) or sum_partitions(*each)
    )
    larger = adr.fit(FORMULA, make_frame(400_000), linear="g")
    assert (larger.dim, larger.nobs, larger.converged, len(passes)) == (2, 400_000, True, 2)
    assert compute_error(larger, new_rows) < compute_error(result, new_rows) / 6


def test_accuracy_is_continuous_where_the_subsample_begins(make_frame, new_rows):
    frame = make_frame(20_001)
    errors = [compute_error(adr.fit(FORMULA, rows, linear="g"), new_rows) for rows in (frame[1:], frame)]
    assert errors[1] < 1.3 * errors[0]


def test_intervals_cover_the_mean_and_are_as_wide_as_the_error(result, new_rows):
    table = result.get_prediction(new_rows).summary_frame()
    assert new_rows.truth.between(table.mean_ci_lower, table.mean_ci_upper).mean() > 0.9
    assert 0.7 < np.mean(table.mean_se**2) / compute_error(result, new_rows) < 2.5


def test_thread_count_does_not_change_the_fit(make_frame, new_rows):
    predictions = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            predictions.append(adr.fit(FORMULA, make_frame(21_000), linear="g").predict(new_rows))
    pd.testing.assert_series_equal(*predictions, check_exact=True)


def test_extrapolation_is_continuous_and_has_the_slopes_of_its_values(result):
    model = result._fitted.estimate.model
    assert model.link.name == "spline"
    h = np.random.default_rng(0).normal(scale=8.0, size=(2, 400))
    inside, excess = model.clip_index(h)
    assert excess.any(axis=0).mean() > 0.5

    def compute_values(h):
        return model.compute_terms(h)[0, 0]

    differences = [
        compute_values(h + shift) - compute_values(h - shift) for shift in 1e-6 * np.eye(2)[:, :, None]
    ]
    assert_allclose(model.compute_slopes(h)[0], np.array(differences) / 2e-6, atol=1e-6)
    assert_allclose(compute_values(inside + 1e-9 * excess), compute_values(inside), atol=1e-6)


def test_sums_equal_finite_differences_and_the_dense_hessian(result):
    estimate = result._fitted.estimate
    sample, linearization = estimate.sample.sample_rows(3000), Linearization(estimate.model)
    sample = replace(sample, weights=np.linspace(0.5, 1.5, len(sample)))
    sums = sum_rows(sample, linearization, "hessian")
    step = 1e-6 * np.random.default_rng(0).normal(size=linearization.size)
    losses = [
        sum_rows(sample, Linearization(linearization.move_model(sign * step)), None).loss for sign in (-1, 1)
    ]
    assert (losses[0] - losses[1]) / 4 == pytest.approx(sums.score @ step, rel=1e-5)
    jacobian, (stencil, cross, dense) = linearization.compute_jacobian(sample.x, sample.z), sums.matrices
    basis, others = jacobian.basis.toarray(), np.vstack([jacobian.z, jacobian.theta[0]])
    gram = estimate.model.link.grid.convert_stencil(stencil).toarray()
    assert_allclose(gram, basis * sample.weights @ basis.T, atol=1e-9)
    assert_allclose(cross, basis * sample.weights @ others.T, atol=1e-9)
    assert_allclose(dense, others * sample.weights @ others.T, atol=1e-8)


def test_gauge_precision_blocks_exactly_the_mixing_of_coordinates():
    rng = np.random.default_rng(0)
    x, loadings = rng.normal(size=(500, 5)), rng.normal(size=(2, 5))
    precision = compute_gauge_precision(LinearMap(loadings), x, np.eye(10))
    mixing = (rng.normal(size=(2, 2)) @ loadings).ravel()
    assert np.linalg.matrix_rank(precision, hermitian=True, rtol=1e-9) == 4
    assert mixing @ precision @ mixing > 100 * mixing @ mixing


def simulate_index(row_count, seed, column_count=3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    return frame, (frame.x0 + frame.x1) / np.sqrt(2), rng


@pytest.mark.parametrize(
    ("family", "inverse_link", "draw_response"),
    [
        ("binomial", expit, lambda rng, mean: rng.binomial(1, mean)),
        ("poisson", np.exp, lambda rng, mean: rng.poisson(mean)),
        ("negative_binomial", np.exp, lambda rng, mean: rng.poisson(rng.gamma(3, mean / 3))),
    ],
)
def test_other_families_reach_the_parametric_order_of_error(family, inverse_link, draw_response):
    frame, index, rng = simulate_index(130_000, 1)
    eta = np.sin(2 * index)
    result = adr.fit("y ~ .", frame.assign(y=draw_response(rng, inverse_link(eta))), family=family)
    assert (result.dim, result.converged) == (1, True)
    assert np.mean((result.predict(frame[:5000], which="linear") - eta[:5000]) ** 2) < 200 / len(frame)


def test_structure_that_the_first_subsample_misses_is_found():
    frame, index, rng = simulate_index(100_000, 2)
    result = adr.fit("y ~ .", frame.assign(y=index + 0.025 * index**2 + rng.normal(size=len(frame))))
    ends = result.predict(pd.DataFrame({"x0": [-1.5, 0, 1.5], "x1": [-1.5, 0, 1.5], "x2": 0}))
    assert ends @ [1, -2, 1] == pytest.approx(2 * 0.025 * 4.5, rel=0.3)


def test_spline_resolves_a_jump_that_the_kernel_cannot():
    frame, index, rng = simulate_index(200_000, 3, 2)
    frame["truth"] = (index > 0.5) + index / 2
    result = adr.fit("y ~ x0 + x1", frame.assign(y=frame.truth + 0.3 * rng.normal(size=len(frame))))
    assert compute_error(result, frame) < 1e-3


def test_rows_beyond_the_searched_ones_are_not_compressed():
    frame, _, rng = simulate_index(100_000, 4)
    frame = np.exp(frame / 2)
    frame["truth"] = frame.x0 + frame.x1
    result = adr.fit("y ~ x0 + x1 + x2", frame.assign(y=frame.truth + rng.normal(size=len(frame))))
    extremes = frame.nlargest(5, "truth")
    assert_allclose(result.predict(extremes), extremes.truth, rtol=0.02)


def test_value_limits_follow_the_refined_link(result):
    estimate = result._fitted.estimate
    path, searched = estimate.path, estimate.path.best
    stale = searched.extrapolation._replace(limits=searched.extrapolation.limits + 100)
    path = replace(path, models=path.models | {path.dim: replace(searched, extrapolation=stale)})
    with numerical_context():
        refined = refine_path(estimate.sample, estimate.method, path, estimate.search_sample).final
    assert_allclose(
        refined.predict_eta(estimate.sample), estimate.model.predict_eta(estimate.sample), atol=0.01
    )


def test_noisy_tail_is_weighted_down_and_not_fitted():
    frame, index, rng = simulate_index(130_000, 5)
    frame["y"] = np.tanh(index) + index + 0.3 * np.exp(0.6 * index) * rng.normal(size=len(frame))
    links = adr.Smooth(), adr.Smooth(reweight=False)
    weighted, plain = (adr.fit("y ~ .", frame, dim=1, link=link) for link in links)
    quiet_rows = frame[index < -1][:200]
    errors = [each.get_prediction(quiet_rows).summary_frame().mean_se.mean() for each in (weighted, plain)]
    assert errors[0] < 0.9 * errors[1]
    for each in (weighted, plain):
        assert each._fitted.estimate.model.link.edf.sum() < 25
        assert np.mean((each.predict(frame) - np.tanh(index) - index) ** 2) < 3e-4


def test_additive_class_keeps_its_kernel_basis():
    frame, _, rng = simulate_index(130_000, 6)
    frame["truth"] = np.sin(2 * frame.x0) + frame.x1**2 / 2
    frame["y"] = frame.truth + 0.3 * rng.normal(size=len(frame))
    result = adr.fit("y ~ x0 + x1 + x2", frame, index="additive")
    assert (result.dim, result.converged) == (2, True)
    assert compute_error(result, frame[:5000]) < 5e-5
