"""What must hold for every index class."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adrstats as adr
from adrstats._index_maps import REDUCING_CLASSES

pytestmark = pytest.mark.parametrize("index", [kind.name for kind in REDUCING_CLASSES])

FORMULA = "y ~ a + b + c"
N = 200
# Rounding may move the solver's last step, so "the same" predictions agree to this share of y's spread.
TOLERANCE = 2e-3


def compute_mean(frame):
    """Smooth and monotone, so that every class can come close, and with a bend that one direction misses."""
    return np.tanh(frame.a) + 0.6 * frame.b + 0.2 * frame.b**2


def draw_frame(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=["a", "b", "c"])
    return frame.assign(y=compute_mean(frame) + 0.2 * rng.standard_normal(n))


DATA, NEW = draw_frame(N, 0), draw_frame(60, 1)


@cache
def get_fit(index):
    return adr.fit(FORMULA, DATA, index=index)


def compute_error(predicted, truth):
    return np.mean((predicted - truth) ** 2) / np.var(truth)


def assert_same_fit(result, predicted, index):
    assert result.dim == get_fit(index).dim
    assert_allclose(predicted, get_fit(index).predict(NEW), atol=TOLERANCE * DATA.y.std(), rtol=0)


def compute_differences(function, size, step=1e-6):
    """Central differences of a function of a vector, at zero, with one row for each coordinate."""
    return np.array([(function(shift) - function(-shift)) / (2 * step) for shift in step * np.eye(size)])


def test_fit_is_accurate(index):
    result = get_fit(index)
    assert result.index == index
    assert result.converged
    assert compute_error(result.predict(NEW), compute_mean(NEW)) < (0.15 if index == "single" else 0.02)
    assert_allclose(result.predict(DATA), result.fittedvalues, atol=1e-9)
    assert result.transform(NEW).shape == (len(NEW), result.dim)


def test_fit_is_deterministic(index):
    repeated = adr.fit(FORMULA, DATA.copy(), index=index)
    assert_array_equal(repeated.predict(NEW), get_fit(index).predict(NEW))


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0.0), (-1.0, 1e9)])
def test_units_of_the_response(index, scale, shift):
    result = adr.fit(FORMULA, DATA.assign(y=scale * DATA.y + shift), index=index)
    assert_same_fit(result, (result.predict(NEW) - shift) / scale, index)
    assert result.rsquared == pytest.approx(get_fit(index).rsquared, abs=1e-3)


def test_units_of_the_predictors(index):
    def convert_units(frame):
        return frame.assign(a=1e-9 * frame.a, b=1e9 - frame.b, c=-1e6 * frame.c)

    result = adr.fit(FORMULA, convert_units(DATA), index=index)
    assert_same_fit(result, result.predict(convert_units(NEW)), index)


def test_order_of_rows_and_columns(index):
    shuffled = DATA.sample(frac=1.0, random_state=0)
    result = adr.fit("y ~ c + a + b", shuffled, index=index)
    assert_same_fit(result, result.predict(NEW), index)
    assert_allclose(
        result.fittedvalues.sort_index(), get_fit(index).fittedvalues, atol=TOLERANCE * DATA.y.std()
    )


def test_prediction_is_independent_of_other_rows(index):
    result = get_fit(index)
    batch = pd.concat([NEW, 1e3 * NEW], ignore_index=True)
    for method in (result.predict, result.transform):
        alone = pd.concat([method(batch.iloc[[row]]) for row in (0, 7, 70)])
        assert_allclose(alone, method(batch).loc[alone.index], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("factor", [3.0, 1e3, 1e12])
def test_far_outside_the_data(index, factor):
    """Predictions grow no faster than a line, of a few times the data's own steepness."""
    predicted = get_fit(index).predict(factor * NEW)
    assert np.abs(predicted - DATA.y.mean()).max() < 5 * factor * np.ptp(DATA.y)


def test_just_outside_the_data(index):
    beyond = 1.25 * NEW
    assert compute_error(get_fit(index).predict(beyond), compute_mean(beyond)) < (
        0.25 if index == "single" else 0.1
    )


def test_average_slopes_match_finite_differences(index):
    result, step = get_fit(index), 1e-4
    expected = compute_differences(lambda shift: result.predict(NEW[list("abc")] + shift).mean(), 3, step)
    assert_allclose(result.get_slopes(NEW)["estimate"][list("abc")], expected, atol=1e-3)


def test_binomial(index):
    frame = draw_frame(500, 2)
    probability = 1 / (1 + np.exp(-2 * compute_mean(frame)))
    frame["y"] = np.random.default_rng(3).binomial(1, probability)
    result = adr.fit(FORMULA, frame, index=index, family="binomial")
    assert compute_error(result.fittedvalues, probability) < 0.15
    assert result.predict(100 * NEW).between(0, 1).all()


def test_poisson_with_an_offset(index):
    rng = np.random.default_rng(4)
    frame = DATA.assign(exposure=rng.uniform(0.5, 2.0, N))
    frame["y"] = rng.poisson(np.exp(frame.exposure + compute_mean(frame) / 2))
    result = adr.fit(FORMULA, frame, index=index, family="poisson", offset="exposure")
    assert compute_error(np.log(result.predict(NEW.assign(exposure=0.0))), compute_mean(NEW) / 2) < 0.25


def test_weights_discount_noisy_rows(index):
    rng, noisy = np.random.default_rng(5), np.arange(N) % 3 == 0
    frame = DATA.assign(y=DATA.y + 10 * noisy * rng.standard_normal(N), w=np.where(noisy, 4e-4, 1.0))
    result = adr.fit(FORMULA, frame, index=index, weights="w")
    assert compute_error(result.predict(NEW), compute_mean(NEW)) < (0.15 if index == "single" else 0.04)


@cache
def get_clustered_fit(index):
    """A fit with a linear term and 40 groups, whose rows share a treatment and part of their noise."""
    group = np.arange(N) // 5
    shared = 0.3 * np.random.default_rng(6).standard_normal(N // 5)[group]
    frame = DATA.assign(group=group, treated=group % 2, y=DATA.y + 1.5 * (group % 2) + shared)
    return adr.fit(FORMULA, frame, index=index, linear="treated", groups="group")


def test_linear_terms_and_groups(index):
    result = get_clustered_fit(index)
    estimate, se = result.params["linear", "treated"], result.bse["linear", "treated"]
    assert estimate == pytest.approx(1.5, abs=0.25)
    # The true standard error is 0.1. With independent rows it would be 0.05.
    assert 0.07 < se < 0.16
    effect = result.predict(NEW.assign(treated=1)) - result.predict(NEW.assign(treated=0))
    assert_allclose(effect, estimate)


def test_summary(index):
    result = get_clustered_fit(index)
    text = str(result.summary())
    assert max(map(len, text.splitlines())) <= 80
    for part in (
        index,
        "in 40 groups",
        "CV risk",
        "Linear terms",
        "p-value",
        *result.describe_index(),
    ):
        assert part in text
    assert "nan" not in text.lower().split()
    assert result.risks["cv_risk"][result.dim] < 0.4 * result.risks["cv_risk"][0]
    assert (result.predictor_tests()["pvalue"][["a", "b", "treated"]] < 0.01).all()


def test_saving_and_pickling(index, tmp_path):
    result = get_fit(index)
    result.save(tmp_path / "fit.adr")
    for restored in (adr.load(tmp_path / "fit.adr"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(restored.predict(NEW), result.predict(NEW))
        pd.testing.assert_frame_equal(restored.transform(NEW), result.transform(NEW))
        for title, table in result.describe_index().items():
            pd.testing.assert_frame_equal(restored.describe_index()[title], table)


def test_noise_has_no_dimension(index):
    frame = DATA.assign(y=np.random.default_rng(7).standard_normal(N))
    result = adr.fit(FORMULA, frame, index=index)
    assert result.dim == 0
    assert_allclose(result.predict(NEW), frame.y.mean(), atol=1e-8)
