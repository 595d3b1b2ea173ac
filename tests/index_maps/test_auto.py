from functools import cache

import numpy as np
import pandas as pd
import pytest

import adrstats as adr
from adrstats._index_maps import REDUCING_CLASSES
from benchmarks.common import simulate_data

TRUTHS = {
    "single": lambda x: np.tanh(x[0] + x[1] - x[2]),
    "additive": lambda x: np.sin(2.5 * x[0]) + np.cos(2 * x[1]) + np.tanh(3 * x[2]),
    "quadratic": lambda x: np.cos(2.5 * np.sqrt((x**2).sum(axis=0))),
}


def draw_frame(kind):
    return simulate_data(lambda x: TRUTHS[kind](x.T), 200, 3, 0.2, np.random.default_rng(0)).train


@cache
def get_fit(kind):
    return adr.fit("y ~ .", draw_frame(kind), index="auto")


@pytest.mark.parametrize("kind", ["single", "additive", "quadratic"])
def test_picks_the_simplest_class_that_holds_the_truth(kind):
    result = get_fit(kind)
    assert result.index == kind
    pd.testing.assert_series_equal(result.predict(), adr.fit("y ~ .", draw_frame(kind), index=kind).predict())


def test_noise_has_no_dimension():
    frame = draw_frame("single").assign(y=np.random.default_rng(1).standard_normal(200))
    result = adr.fit("y ~ .", frame, index="auto")
    assert (result.index, result.dim) == ("single", 0)


def test_the_comparison_is_in_the_units_of_the_response():
    table = get_fit("additive").comparison
    assert list(table.index) == [kind.name for kind in REDUCING_CLASSES]
    assert table["cv_risk"]["additive"] == pytest.approx(0.04, abs=0.02)
    assert table["cv_risk"]["single"] > 0.5
    assert (table["dim"]["additive"], table["folds"]["single"]) == (3, 1)
    assert "additive *" in str(get_fit("additive").summary())


def test_only_survivors_of_a_subsample_round_fit_all_rows():
    frame = simulate_data(lambda x: np.tanh(x[:, 0] + x[:, 1]), 1400, 2, 0.2, np.random.default_rng(0)).train
    result = adr.fit("y ~ .", frame, index="auto", max_dim=1)
    table = result.comparison
    assert result.index == "single"
    assert table["rows"].value_counts().to_dict() == {700: 5, 1120: 3}
    assert table["cv_risk"]["single"] == pytest.approx(0.04, rel=0.1)
    assert table["cv_risk"]["additive"] > 0.25


def test_the_comparison_is_saved(tmp_path):
    get_fit("single").save(tmp_path / "fit.adr")
    pd.testing.assert_frame_equal(adr.load(tmp_path / "fit.adr").comparison, get_fit("single").comparison)


def test_order_and_units_change_nothing():
    frame = draw_frame("additive")[::-1]
    result = adr.fit("I(-10 * y) ~ x3 + I(1000 * x1) + x2", frame, index="auto")
    expected = get_fit("additive").comparison
    assert list(result.comparison["folds"]) == list(expected["folds"])
    np.testing.assert_allclose(result.comparison["cv_risk"], 100 * expected["cv_risk"], rtol=0.01)


def test_classes_that_cannot_take_the_dimension_are_excluded():
    result = adr.fit("y ~ .", draw_frame("additive"), index="auto", dim=4)
    assert list(result.comparison.index) == ["ppr"]
    with pytest.raises(adr.ADRError, match="too large for every index class"):
        adr.fit("y ~ .", draw_frame("additive"), index="auto", dim=11)


def test_a_binary_response_with_a_linear_term():
    rng = np.random.default_rng(1)
    frame = draw_frame("single").assign(z=rng.standard_normal(200))
    probability = 1 / (1 + np.exp(-(frame.x1 + frame.x2 - frame.x3 + frame.z)))
    frame["y"] = rng.binomial(1, probability)
    result = adr.fit("y ~ x1 + x2 + x3", frame, index="auto", family="binomial", linear="z")
    assert np.mean((result.fittedvalues - probability) ** 2) < 0.08 * probability.var()


def test_other_fits_have_no_comparison():
    with pytest.raises(adr.ADRError, match="auto"):
        _ = adr.fit("y ~ .", draw_frame("single")).comparison
