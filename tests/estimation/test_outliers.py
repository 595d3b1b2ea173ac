"""Gross errors are excluded, and long tails are not."""

import warnings

import numpy as np
import pytest

import adrstats as adr
from adrstats._data.tails import find_gross_values
from tests.selection.simulation import simulate_data


def create_data(column=None):
    data = simulate_data(lambda a: 3 + np.sin(a), 1, 300, 5, active=2)[0].rename(index="row {}".format)
    if column:
        data.loc["row 7", column] *= 1000
    return data


@pytest.mark.parametrize("column", ["y", "x0"])
def test_a_mistyped_value_gives_the_fit_without_its_row(column):
    with pytest.warns(adr.ADRWarning, match="row 7"):
        result = adr.fit("y ~ .", create_data(column))
    expected = adr.fit("y ~ .", create_data().drop("row 7"))
    assert list(result.outliers) == ["row 7"]
    assert "row 7" in str(result.summary())
    np.testing.assert_allclose(result.predict(create_data()), expected.predict(create_data()))


def test_keep_fits_every_row():
    result = adr.fit("y ~ .", create_data("y"), outliers="keep")
    assert (result.nobs, len(result.outliers)) == (300, 0)


def test_a_model_without_an_index_keeps_every_row():
    data = create_data("y")
    assert adr.fit("y ~ 1", data, linear="x0").fittedvalues.mean() == pytest.approx(data.y.mean())


@pytest.mark.parametrize(
    "noise",
    [lambda rng, x: rng.lognormal(0, 1.5, len(x)), lambda rng, x: rng.standard_t(2, len(x))],
    ids=["skewed", "heavy tails"],
)
def test_a_long_tail_keeps_its_rows(noise):
    for seed in range(8):
        with warnings.catch_warnings(action="error"):
            assert adr.fit("y ~ .", simulate_data(np.sin, 1, 300, 3, seed=seed, noise=noise)[0]).nobs == 300


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
@pytest.mark.parametrize("event_count", [2, 18])
def test_rare_events_are_not_errors(family, event_count):
    data = simulate_data(np.sin, 1, 1000, 2)[0].assign(y=1.0 * (np.arange(1000) < event_count))
    assert adr.fit("y ~ .", data, family=family).nobs == 1000


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_cauchy", "lognormal", "exponential"])
def test_false_alarms_are_rare_in_any_tail(distribution):
    samples = np.abs(getattr(np.random.default_rng(0), distribution)(size=(2000, 300)))
    assert sum(len(find_gross_values(sample)) > 0 for sample in samples) <= 10


def test_several_gross_values_do_not_mask_each_other():
    values = np.abs(np.random.default_rng(0).standard_normal(500))
    values[:3] = 900, 1000, 1100
    assert sorted(find_gross_values(values)) == [0, 1, 2]


def test_an_unknown_setting_is_refused():
    with pytest.raises(adr.ADRError, match="outliers"):
        adr.fit("y ~ .", create_data(), outliers="drop")
