"""The residual plots, and those of survival and calibration."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import adrstats as adr
from tests.plotting.artists import (
    get_band,
    get_intervals,
    get_line,
    get_points,
    list_texts,
)


def test_diagnostics_show_the_residuals_and_leverages(single_fit):
    against_fit, _, _, against_leverage = single_fit.plot_diagnostics().axes
    fitted, leverage = single_fit.fittedvalues, single_fit.leverage
    assert_allclose(get_points(against_fit), [np.sort(fitted), single_fit.resid[np.argsort(fitted)]])
    standardized = single_fit.resid / np.sqrt(single_fit.scale * (1 - leverage))
    assert_allclose(get_points(against_leverage), [np.sort(leverage), standardized[np.argsort(leverage)]])
    assert {int(text.get_text()) for text in against_fit.texts} == set(standardized.abs().nlargest(3).index)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_weighted_residuals_are_the_deviance_residuals(data, family):
    result = adr.fit("one ~ a + b", data, family=family, weights="size", dim=1)
    expected = result.resid_deviance[np.argsort(result.fittedvalues)]
    assert_allclose(get_points(result.plot_diagnostics("residuals"))[1], expected)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("success ~ a + b", "binomial"),
        ("count ~ a + offset(log(size))", "poisson"),
        ("count ~ a + offset(log(size))", "negative_binomial"),
        ("share ~ a", "beta"),
        ("one ~ a + b", "student_t"),
        ("one ~ a + b", "location_scale"),
        ("grade ~ a + b", "ordinal"),
        ("grade ~ a + b", "multinomial"),
    ],
)
def test_quantile_residuals_are_normal(data, formula, family):
    ax = adr.fit(formula, data, family=family, dim=1).plot_diagnostics("qq")
    assert ax.get_ylabel() == "Quantile residual"
    assert stats.kstest(get_points(ax)[1], "norm").pvalue > 0.05


def test_the_trend_of_a_quantile_fit_is_centred(data):
    ax = adr.fit("one ~ a + b", data, family=adr.Quantile(0.9), dim=1).plot_diagnostics("residuals")
    assert get_points(ax)[1].mean() < -0.3 and abs(get_line(ax, "means of bins")[1].mean()) < 0.1


def test_each_response_has_its_residuals(multivariate_fit):
    for ax, name in zip(multivariate_fit.plot_diagnostics("residuals").axes, ["one", "large"], strict=True):
        expected = multivariate_fit.resid[name][np.argsort(multivariate_fit.fittedvalues[name])]
        assert_allclose(get_points(ax)[1], expected)
    assert multivariate_fit.plot_diagnostics("qq", responses="large").get_title("left") == "Normal Q-Q: large"


def test_a_cox_fit_has_martingale_residuals(cox_fit):
    eta = cox_fit.predict(which="linear")
    assert_allclose(
        get_points(cox_fit.plot_diagnostics("residuals")), [np.sort(eta), cox_fit.resid[np.argsort(eta)]]
    )


def test_survival_curves_are_those_of_get_survival(cox_fit):
    new = pd.DataFrame({"a": [-1, 1, np.nan], "b": 0.0, "g": "u"})
    ax, table = cox_fit.plot_survival(new, alpha=0.1), cox_fit.get_survival(new, alpha=0.1)
    assert [line.get_label() for line in ax.lines] == ["a = -1", "a = 1"]
    for row, line in enumerate(ax.lines):
        own = table.loc[row]
        assert line.get_drawstyle() == "steps-post"
        assert_allclose(line.get_data(), [[0, *own.index], [1, *own.survival]])
        assert_allclose(get_band(ax, row)[0, 1:], own.ci_lower)
    assert "incomplete rows left out: 1" in list_texts(ax)


def test_survival_curves_take_times_and_row_labels(cox_fit, single_fit, data):
    new = data[:2].set_axis(["young", "old"])
    expected = cox_fit.get_survival(new, [0.5, 2]).loc["old"].survival
    assert_allclose(get_line(cox_fit.plot_survival(new, [2, 0.5]), "old"), [[0.5, 2], expected])
    with pytest.raises(adr.ADRError, match="from 1 to 12 rows"):
        cox_fit.plot_survival(data)
    with pytest.raises(adr.Unavailable, match="survival response"):
        single_fit.plot_survival(new)


def test_calibration_shows_its_table(class_fit):
    validation = class_fit.get_validation()
    parts = validation.get_calibration().groupby("response", sort=False)
    shared = validation.plot_calibration(ax=plt.subplots()[1])
    for ax, container, (level, part) in zip(
        validation.plot_calibration().axes, shared.containers, parts, strict=True
    ):
        expected = part.observed.to_numpy() + np.outer([0, -1.959964, 1.959964], part.se)
        assert_allclose(
            [get_intervals(ax.containers[0]), get_intervals(container)], [expected] * 2, atol=1e-6
        )
        assert_allclose(ax.containers[0].lines[0].get_xdata().astype(float), part.predicted)
        assert ax.get_title("left") == level and ax.get_xlim() == ax.get_ylim()
