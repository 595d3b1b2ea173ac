"""The attributes of a result, against the truth and against their definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import norm

import adrstats as adr


def test_directions_are_in_the_datas_units(single_index_fit):
    assert (
        single_index_fit.dim,
        single_index_fit.index,
        single_index_fit.nobs,
        single_index_fit.converged,
    ) == (1, "sdr", 300, True)
    direction = single_index_fit.directions()["index1"]
    assert list(direction.index) == ["a", "b", "c", "null"]
    assert np.linalg.norm(direction) == pytest.approx(1)
    assert direction["b"] / direction["a"] == pytest.approx(200, rel=0.06)
    assert_allclose(single_index_fit.directions(standardized=True)["index1"], [0.447, 0.894, 0, 0], atol=0.04)


def test_transform_is_the_design_times_the_directions(double_index_fit, data):
    assert double_index_fit.dim == 2
    expected = data[["a", "b", "c", "null"]] @ double_index_fit.directions()
    pd.testing.assert_frame_equal(double_index_fit.transform(), expected)
    pd.testing.assert_frame_equal(double_index_fit.transform(data[:3]), expected[:3])


@pytest.mark.parametrize("dim", [0, 1, 4])
def test_any_dimension_can_be_asked_for(single_index_fit, data, dim):
    assert single_index_fit.directions(dim).shape == (4, dim)
    assert single_index_fit.transform(data[:5], dim).shape == (5, dim)
    truth = 3 * data["mean"] + 7 if dim else data["y"].mean()
    assert np.mean((single_index_fit.predict(dim=dim) - truth) ** 2) < (0.1 if dim else 1e-20)


def test_a_dimension_that_does_not_exist(single_index_fit):
    with pytest.raises(adr.ADRError, match="dim=5 is too large"):
        single_index_fit.predict(dim=5)


def test_measures_of_fit_follow_their_definitions(single_index_fit, data):
    resid = data["y"] - single_index_fit.fittedvalues
    pd.testing.assert_series_equal(single_index_fit.resid, resid, check_names=False)
    assert single_index_fit.deviance == pytest.approx(resid @ resid)
    assert single_index_fit.rsquared == pytest.approx(1 - resid @ resid / (300 * data["y"].var(ddof=0)))
    assert single_index_fit.df_model + single_index_fit.df_resid + 1 == pytest.approx(300)
    assert (
        single_index_fit.scale
        == pytest.approx(resid @ resid / single_index_fit.df_resid)
        == pytest.approx(0.36, rel=0.15)
    )
    assert single_index_fit.llf == pytest.approx(norm.logpdf(resid, scale=np.sqrt(resid @ resid / 300)).sum())
    assert single_index_fit.aic == pytest.approx(
        -2 * single_index_fit.llf + 2 * (single_index_fit.df_model + 1)
    )
    assert single_index_fit.leverage.sum() == pytest.approx(single_index_fit.df_model + 1, rel=0.1)


def test_risks(double_index_fit, data):
    risks = double_index_fit.risks
    assert list(risks) == ["df", "risk", "criterion", "cv_risk", "cv_se"]
    assert list(risks.index) == list(range(len(risks)))
    assert risks.loc[0, "risk"] == pytest.approx(data["y2"].var(ddof=0))
    assert risks.loc[2, "risk"] == pytest.approx(np.mean(double_index_fit.resid**2))
    assert risks.loc[2, "risk"] < risks.loc[2, "cv_risk"] < risks.loc[1, "cv_risk"] / 3
    assert (risks["criterion"] <= risks["criterion"].min() + 2).idxmax() == 2


def test_dimension_zero_is_the_mean(null_fit, data):
    assert (null_fit.dim, null_fit.selected, null_fit.pivots) == (0, (), ())
    assert_allclose(null_fit.predict(data[:4]), data["noise"].mean())
    assert (
        null_fit.directions().shape == (3, 0)
        and null_fit.params.empty
        and null_fit.conf_int().shape == (0, 2)
    )
    assert null_fit.rsquared == pytest.approx(0, abs=1e-12) and null_fit.df_model == 0
    # The error exceeds that of a mean, and grows with the predictors, which might have weak effects.
    errors = null_fit.get_prediction(pd.DataFrame({"a": 50, "b": 0, "c": [0, 3]})).se_mean
    assert data["noise"].sem() <= errors[0] < errors[1] < 5 * data["noise"].sem()


def test_without_an_index_it_is_least_squares_with_hc3(data):
    result = adr.fit("y ~ 1", data, linear="a + b + g", weights="w")
    ols = smf.wls("y ~ a + b + g", data, weights=data["w"]).fit(cov_type="HC3", use_t=True)
    for name in ("params", "bse", "pvalues"):
        ours = getattr(result, name)["linear"]
        assert_allclose(ours, getattr(ols, name)[ours.index], rtol=1e-5)
    for name in ("rsquared", "scale", "llf", "aic", "df_model", "df_resid", "fittedvalues"):
        assert_allclose(getattr(result, name), getattr(ols, name), rtol=1e-7)
    assert_allclose(result.get_prediction().se_mean, ols.get_prediction().se_mean, rtol=1e-6)
    joint = ols.f_test("g[T.q] = 0, g[T.r] = 0").pvalue
    assert result.predictor_tests().loc["g", "pvalue"] == pytest.approx(joint, rel=0.01)


def test_predict_gives_one_value_for_each_row_given(single_index_fit, data):
    new = data[:4].set_axis(list("wwxz")).assign(a=[np.nan, 50, 60, 40], y=np.nan)
    before = new.copy()
    for table in (
        single_index_fit.predict(new),
        single_index_fit.transform(new),
        single_index_fit.get_prediction(new).summary_frame(),
    ):
        assert list(table.index) == list("wwxz")
        assert pd.DataFrame(table).isna().mean(axis=1).tolist() == [1, 0, 0, 0]
    pd.testing.assert_frame_equal(new, before)
    for rows in (new[:0], new[:1]):
        assert (
            len(single_index_fit.predict(rows))
            == len(single_index_fit.get_prediction(rows).summary_frame())
            == len(rows)
        )
    assert single_index_fit.predict(new.iloc[1].to_dict()).item() == pytest.approx(
        single_index_fit.predict(new).iloc[1]
    )


def test_a_result_cannot_be_changed(data):
    own = data.copy()
    result = adr.fit("y ~ a + b", own, dim=1)
    before = result.fittedvalues.copy(), result.params.copy(), result.risks.copy()
    with pytest.raises(AttributeError):
        result.dim = 2
    for table in (result.fittedvalues, result.params, result.risks, result.resid, result.leverage, own["a"]):
        table.iloc[:] = 0.0
    own.loc[:, "b"] = 0.0
    for old, new in zip(before, (result.fittedvalues, result.params, result.risks), strict=True):
        assert old.equals(new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": -1}, "dim must be an integer"),
        ({"dim": 1.5}, "dim must be an integer"),
        ({"dim": 3}, "dim=3 is too large"),
        ({"dim": 2, "max_dim": 1}, "above max_dim"),
        ({"dim": 1, "select": "cv"}, "only one of them"),
        ({"select": "aic"}, "select must be one of 'risk', 'cv'"),
        ({"link": "logit"}, "link must be one of 'smooth'"),
        ({"sparse": "yes"}, "sparse must be"),
        ({"family": "cauchy"}, "family must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"groups": "g"}, "only 3 distinct values"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(adr.ADRError, match=message):
        adr.fit("y ~ a + b", data, **options)


def test_a_misspelt_keyword_raises(single_index_fit, data):
    with pytest.raises(TypeError, match="wieghts"):
        adr.fit("y ~ a", data, wieghts="w")
    with pytest.raises(TypeError, match="wieghts"):
        single_index_fit.update(wieghts="w")


def test_settings_of_the_smooth_link(single_index_fit):
    stiff, small = (
        single_index_fit.update(dim=1, link=link) for link in (adr.Smooth(penalty=1e3), adr.Smooth(k=3))
    )
    assert max(stiff.df_model, small.df_model) < single_index_fit.df_model - 1
    with pytest.raises(adr.ADRError, match="k must be"):
        adr.Smooth(k=2)
