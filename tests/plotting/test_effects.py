"""The plot of effects draws the numbers of `get_effects`."""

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

VALUES = ["estimate", "ci_lower", "ci_upper"]


def assert_curve_equal(ax, table, label="fit", position=0):
    assert_allclose(get_line(ax, label), [table.iloc[:, 0], table.estimate])
    assert_allclose(get_band(ax, position), table[VALUES[1:]].T)


@pytest.fixture(scope="module")
def rate_fit(data):
    return adr.fit("count ~ exp(a) + b", data, linear="g", family="poisson", offset="log(size)", dim=1)


@pytest.mark.parametrize("options", [{}, {"which": "linear"}, {"simultaneous": True, "alpha": 0.2}])
def test_curves_and_levels_are_those_of_get_effects(rate_fit, options):
    curve, levels = rate_fit.plot_effects(["a", "g"], **options).axes
    assert_curve_equal(curve, rate_fit.get_effects("a", **options))
    assert get_tick_labels(levels.xaxis) == ["u", "v", "w"]
    assert_allclose(get_intervals(levels.containers[0]), rate_fit.get_effects("g", **options)[VALUES].T)
    assert curve.get_ylabel().startswith("log of count" if "which" in options else "rate of count")


def test_a_dict_gives_the_values(rate_fit):
    assert_curve_equal(rate_fit.plot_effects({"a": [1, -1, 0]}), rate_fit.get_effects({"a": [-1, 0, 1]}))


def test_each_group_has_a_line(double_fit):
    ax, table = double_fit.plot_effects("a", by="g", individual=True), double_fit.get_effects("a", by="g")
    for position, (group, part) in enumerate(table.groupby("g")):
        assert_curve_equal(ax, part, group, position)
    assert sum(line.get_label() == "_trace" for line in ax.lines) == 30


def test_a_trace_is_the_prediction_of_one_row(double_fit, data):
    ax = double_fit.plot_effects("a", individual=True)
    x, y = get_line(ax, "_trace")
    predictions = np.array([double_fit.predict(data.assign(a=x[k])) for k in (3, 30)])
    assert np.isclose(predictions.T, y[[3, 30]]).all(axis=1).any()


def test_a_pair_of_numbers_is_a_surface(double_fit):
    ax, table = double_fit.plot_effects([("a", "b")]), double_fit.get_effects(["a", "b"])
    contours = ax.collections[0]
    assert (ax.get_xlabel(), ax.get_ylabel(), contours.colorbar.ax.get_ylabel()) == ("a", "b", "two")
    assert_allclose([contours.zmin, contours.zmax], [table.estimate.min(), table.estimate.max()])
    vertices = contours.get_paths()[0].vertices
    lowest = table.loc[table.estimate.idxmin(), ["a", "b"]].to_numpy(float)
    assert (vertices.min(axis=0) <= lowest).all() and (lowest <= vertices.max(axis=0)).all()
    assert len(double_fit.plot_effects(("a", "b")).axes) == 2


@pytest.mark.parametrize("pair", [("a", "g"), ("g", "a")])
def test_a_pair_with_a_factor_has_a_line_for_each_level(rate_fit, pair):
    ax = rate_fit.plot_effects([pair])
    for position, (level, part) in enumerate(rate_fit.get_effects(["a", "g"]).groupby("g")):
        assert_curve_equal(ax, part, level, position)


def test_each_class_has_a_line(class_fit):
    ax = class_fit.plot_effects("a")
    for position, (level, part) in enumerate(class_fit.get_effects("a").groupby("response", sort=False)):
        assert_curve_equal(ax, part, level, position)
    assert class_fit.plot_effects("a", responses="mid").get_ylabel() == "P(grade = mid)"


def test_responses_in_different_units_have_their_own_panels(multivariate_fit):
    parts = dict(list(multivariate_fit.get_effects("a").groupby("response", sort=False)))
    shared = multivariate_fit.plot_effects("a", ax=plt.subplots()[1])
    for position, (ax, name) in enumerate(zip(multivariate_fit.plot_effects("a").axes, parts, strict=True)):
        assert ax.get_ylabel() == name
        assert_curve_equal(ax, parts[name])
        assert_curve_equal(shared, parts[name], name, position)


def test_dates_durations_and_numeric_factors(data):
    frame = data.assign(
        when=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(100 * data.a, unit="D"),
        wait=pd.to_timedelta(data.b, unit="D"),
        k=np.arange(300) % 3 * 2 + 4,
    )
    result = adr.fit("one ~ when + wait", frame, linear="C(k)", dim=1)
    when, wait, k = result.plot_effects().axes
    x, y = when.lines[0].get_data()
    assert y[20] == pytest.approx(result.predict(frame.assign(when=pd.Timestamp(x[20], tz="UTC"))).mean())
    assert wait.get_xlabel() == "wait (days)" and 2 < get_line(wait)[0].max() <= data.b.max()
    assert get_tick_labels(k.xaxis) == ["4", "6", "8"]
    result.plot_effects([("when", "wait")]).figure.canvas.draw()
    assert get_tick_labels(result.plot_slopes(per={"wait": 7}).yaxis)[:2] == [
        "when, per 1 day",
        "wait, per 7 days",
    ]


def test_a_factor_keeps_its_commonest_levels(data):
    result = adr.fit(
        "one ~ a", data.assign(k=np.r_[np.arange(20), np.arange(280) % 15 + 5]), linear="C(k)", dim=1
    )
    ax = result.plot_effects("k")
    assert get_tick_labels(ax.xaxis) == list(map(str, range(5, 20)))
    assert "the 15 commonest of 20" in list_texts(ax)


def test_a_term_that_is_undefined_somewhere_leaves_the_other_panels(data):
    result = adr.fit("one ~ sqrt(top - a) + b", data.assign(top=data.a + data["size"] / 50), dim=1)
    (ax,) = [ax for ax in result.plot_effects().axes if ax.get_xlabel() == "b"]
    assert_curve_equal(ax, result.get_effects("b"))
