"""The forest plot draws the numbers of `get_slopes`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from tests.plotting.artists import get_intervals, get_tick_labels, list_texts

VALUES = ["estimate", "ci_lower", "ci_upper"]


@pytest.fixture(scope="module")
def result(data):
    return adr.fit("one ~ a + b + size", data, linear="g", dim=1)


def test_slopes_are_per_standard_deviation_and_contrasts_as_they_are(result, data):
    ax, steps = result.plot_slopes(), [*data[["a", "b", "size"]].std(), 1, 1]
    expected = result.get_slopes()[VALUES].to_numpy().T * steps
    assert_allclose(get_intervals(ax.containers[0]), expected)
    assert get_tick_labels(ax.yaxis)[2:] == [f"size, per s.d. ({steps[2]:.3g})", "g: v vs u", "g: w vs u"]
    written = [
        text.get_text().replace("−", "-").translate(str.maketrans("", "", "(),")).split()
        for text in ax.texts[1:]
    ]
    assert_allclose(np.array(written, float), expected.T, atol=0.006)


def test_the_units_of_a_variable_do_not_change_the_plot(result, data):
    other = result.update(data=data.assign(a=1000 * data.a))
    assert_allclose(*(get_intervals(each.plot_slopes().containers[0]) for each in (result, other)), atol=1e-3)


@pytest.mark.parametrize(("per", "steps"), [("unit", [1, 1]), ({"size": 10}, [10, 1])])
def test_each_group_has_a_series(result, per, steps):
    ax = result.plot_slopes(by="g", variables=["size", "a"], per=per, alpha=0.1)
    table = result.get_slopes(by="g", variables=["size", "a"], alpha=0.1)[VALUES]
    for container, group in zip(ax.containers, "uvw", strict=True):
        assert_allclose(get_intervals(container), table.xs(group, level="g").to_numpy().T * steps)
    assert "Estimate (90% CI)" in list_texts(ax)


def test_top_keeps_the_largest(result):
    ax = result.plot_slopes(top=2)
    assert [label[0] for label in get_tick_labels(ax.yaxis)] == ["a", "b"]
    assert "the 2 largest of 5" in list_texts(ax)


def test_a_cox_fit_has_hazard_ratios(cox_fit):
    ax = cox_fit.plot_slopes(per="unit")
    assert (ax.get_xlabel(), ax.get_xscale()) == ("Hazard ratio", "log")
    assert_allclose(get_intervals(ax.containers[0]), np.exp(cox_fit.get_slopes()[VALUES].T))


def test_each_class_has_a_panel(class_fit):
    table = class_fit.get_slopes()[VALUES]
    for ax, level in zip(class_fit.plot_slopes(per="unit").axes, ["low", "mid", "high"], strict=True):
        assert ax.get_xlabel() == f"Average change in P(grade = {level})"
        assert_allclose(get_intervals(ax.containers[0]), table.xs(level, level="response").T)


def test_slopes_computed_before_remove_data_remain(result):
    expected, stripped = result.get_slopes()[VALUES].T, result.remove_data()
    assert_allclose(get_intervals(stripped.plot_slopes(per="unit").containers[0]), expected)
    with pytest.raises(adr.Unavailable, match="per='unit'"):
        stripped.plot_slopes()
