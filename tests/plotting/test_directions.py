"""The plots of directions and of transformations."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from tests.plotting.artists import (
    get_band,
    get_intervals,
    get_line,
    get_tick_labels,
    list_texts,
)


@pytest.fixture(scope="module")
def spectra():
    rng, wavelengths = np.random.default_rng(2), np.arange(850, 930, 2)
    peaks = np.exp(-(((wavelengths - np.linspace(850, 930, 6)[:, None]) / 15) ** 2))
    amounts = rng.normal(size=(120, 6))
    values = amounts @ peaks + wavelengths / 100 + 0.02 * rng.normal(size=(120, 40))
    return pd.DataFrame(values, columns=[f"nm{k}" for k in wavelengths]).assign(
        y=amounts[:, 2] + 0.1 * rng.normal(size=120)
    )


def test_directions_have_the_loadings_and_errors_of_the_summary(single_fit):
    ax, table = single_fit.plot_directions(alpha=0.1), single_fit.summary().tables["Directions"]
    assert get_tick_labels(ax.yaxis) == ["a", "b", "c"]
    values, lower, upper = get_intervals(ax.containers[0])
    assert_allclose(values, single_fit.directions(standardized=True).index1)
    assert_allclose([upper - values, values - lower], [1.65 * table["s.e."]] * 2, rtol=0.01)


def test_directions_share_one_axes(double_fit):
    ax = double_fit.plot_directions(ax=plt.subplots()[1])
    expected = double_fit.directions(standardized=True).loc[get_tick_labels(ax.yaxis)]
    assert_allclose([get_intervals(each)[0] for each in ax.containers], expected.T)


def test_ordered_predictors_make_a_curve(spectra):
    result = adr.fit("y ~ .", spectra, dim=1, sparse=False)
    ax, expected = result.plot_directions(), result.directions(standardized=True).index1
    assert_allclose(get_line(ax, "index1"), [np.arange(850, 930, 2), expected])
    assert_allclose(get_band(ax).mean(axis=0), expected)
    assert_allclose(get_line(result.remove_data().plot_directions(), "index1")[1], expected)
    assert get_tick_labels(result.plot_directions(top=3).yaxis) == expected.abs().nlargest(3).index.tolist()
    with pytest.raises(adr.ADRError, match="cannot go with kind='curve'"):
        result.plot_directions(top=3, kind="curve")


def test_many_unordered_predictors_keep_the_most_important():
    rng = np.random.default_rng(5)
    x = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x")
    result = adr.fit(
        "y ~ .", x.assign(y=x.sum(axis=1) + 5 * x.x17 + rng.normal(size=200)), dim=1, sparse=False
    )
    ax = result.plot_directions()
    assert get_tick_labels(ax.yaxis)[0] == "x17" and "25 of 30 columns" in list_texts(ax)
    effects = result.plot_effects()
    assert (len(effects.axes), effects.axes[0].get_xlabel()) == (12, "x17")
    assert "the 12 largest of 30 effects" in list_texts(effects)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_learned_logarithm_rises_in_the_units_of_the_data(data, sign):
    frame = data.assign(size=sign * data["size"], y=np.log(data["size"]) + data.a + 0.1 * data.noise)
    x, y = get_line(adr.fit("y ~ size + a", frame, index="warped", dim=1).plot_transformations("size"))
    assert (x.min(), x.max()) == pytest.approx((frame["size"].min(), frame["size"].max()))
    assert np.corrcoef(sign * np.log(sign * x), y)[0, 1] > 0.97


def test_a_warped_fit_of_linear_data_has_straight_transformations(data):
    result = adr.fit("y ~ a + b", data.assign(y=data.a + data.b + data.noise), index="warped")
    for ax in result.plot_transformations().axes:
        assert_allclose(get_line(ax), get_line(ax, "untransformed"), atol=0.1)
