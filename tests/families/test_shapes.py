"""The families with shape parameters, and several responses, against statsmodels and mgcv."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.othermod.betareg import BetaModel

import adrstats as adr
from tests.families.simulation import TERMS, draw_index_rows, get_design, get_reference, get_rows


def fit_linear(response, family, **keywords):
    return adr.fit(f"{response} ~ 1", get_rows(), linear=TERMS, family=family, **keywords)


def get_full_design():
    return sm.add_constant(get_design(get_rows()))


def test_several_responses_in_different_units_are_ols():
    result = fit_linear("cbind(y, y2)", "gaussian")
    expected = [sm.OLS(get_rows()[name], get_full_design()).fit() for name in ("y", "y2")]
    assert_allclose(result.fittedvalues, np.transpose([each.fittedvalues for each in expected]), rtol=1e-5)
    assert_allclose(result.params, np.ravel([each.params[1:] for each in expected], "F"), rtol=1e-6)
    assert_allclose(result.bse, np.ravel([each.HC3_se[1:] for each in expected], "F"), rtol=0.01)
    correlation = np.corrcoef([each.resid for each in expected])[0, 1]
    shapes = [*(np.sqrt(each.scale) for each in expected), correlation]
    assert_allclose(result.shape_parameters["estimate"], shapes, rtol=1e-3)
    assert result.shape_parameters.index[2] == "residual correlation of y and y2"
    expected_llf = sum(each.llf for each in expected) - 300 * np.log(1 - correlation**2)
    assert result.llf == pytest.approx(expected_llf, abs=0.05)


def test_responses_that_sum_to_a_constant():
    rows = get_rows()[:200].assign(rest=lambda rows: 10 - rows["y"] - rows["heavy"])
    result = adr.fit("cbind(y, heavy, rest) ~ a + b + shift", rows)
    assert result.dim == 1
    assert_allclose(result.fittedvalues.sum(axis=1), 10, atol=0.05)


def test_negative_binomial_is_statsmodels():
    rows = get_rows()
    model = sm.NegativeBinomial(rows["count"], get_full_design(), offset=rows["shift"].to_numpy())
    expected = model.fit(method="newton", start_params=[2, 0.6, -0.2, 0.5, 0, 0.5], disp=0)
    result = fit_linear("count", "negative_binomial", offset="shift")
    assert_allclose(result.params, expected.params[1:5], atol=1e-4)
    assert_allclose(
        result.shape_parameters.loc["alpha"], [expected.params["alpha"], expected.bse["alpha"]], rtol=2e-3
    )
    assert (result.llf, result.aic) == pytest.approx((expected.llf, expected.aic))


def test_negative_binomial_without_overdispersion_is_poisson():
    result = fit_linear("binary", "negative_binomial")
    assert result.shape_parameters.loc["alpha", "estimate"] < 1e-3
    assert_allclose(result.params, fit_linear("binary", "poisson").params, atol=1e-4)


def test_only_an_overdispersed_poisson_fit_points_to_the_negative_binomial():
    assert "negative_binomial" in str(fit_linear("count", "poisson").summary())
    rows = get_rows().assign(y=np.random.default_rng(0).poisson(3, 600))
    assert "negative_binomial" not in str(adr.fit("y ~ 1", rows, linear="a", family="poisson").summary())


def test_beta_is_beta_model():
    expected = BetaModel(get_rows()["share"], get_full_design()).fit(method="newton", disp=0)
    result, precision = fit_linear("share", "beta"), np.exp(expected.params.iloc[-1])
    assert_allclose(result.params, expected.params[1:5], atol=1e-4)
    assert result.shape_parameters.loc["precision", "estimate"] == pytest.approx(precision, rel=1e-3)
    assert result.shape_parameters.loc["precision", "se"] == pytest.approx(
        precision * expected.bse.iloc[-1], rel=0.02
    )
    assert result.llf == pytest.approx(expected.llf)


@pytest.mark.parametrize(
    ("family", "response", "keys"),
    [("tweedie", "amount", ["power", "dispersion"]), ("student_t", "heavy", ["shape"])],
)
def test_family_is_mgcvs(family, response, keys):
    """mgcv's shapes are by REML, and these by maximum likelihood."""
    result, expected = fit_linear(response, family), get_reference()[family]
    assert_allclose(result.params, expected["coef"][1:], atol=1e-3)
    assert_allclose(result.fittedvalues[:5], np.ravel(expected["fitted"]), rtol=1e-3)
    assert_allclose(
        result.shape_parameters["estimate"], np.hstack([expected[key] for key in keys]), rtol=0.01
    )
    assert 0 < result.llf - expected["loglik"] < 0.05


def test_location_scale_is_gaulss():
    result, expected = fit_linear("spread", "location_scale"), get_reference()["location_scale"]
    assert_allclose(result.params, np.reshape(expected["coef"], (2, 5))[:, 1:].ravel("F"), atol=1e-5)
    mean, inverse_deviation = np.transpose(expected["fitted"])
    assert_allclose(
        result.predict(which="linear")[:5], np.column_stack([mean, -np.log(inverse_deviation)]), atol=1e-4
    )
    assert result.llf == pytest.approx(expected["loglik"], abs=1e-3)


def test_location_scale_separates_the_directions_of_mean_and_spread():
    rows, _, rng = draw_index_rows(600, seed=0)
    rows["y"] = np.sin(rows["x0"] + rows["x1"]) + 0.3 * np.exp(np.tanh(rows["x2"])) * rng.normal(size=600)
    result = adr.fit("y ~ .", rows, family="location_scale")
    assert list(result.describe_index()["What each direction moves"]["acts on"]) == ["mean", "log s.d."]
    assert_allclose(result.directions().loc[["x0", "x1", "x2"]], [[0.71, 0], [0.71, 0], [0, 1]], atol=0.15)


@pytest.mark.parametrize("seed", [1, 9, 11])
def test_location_scale_variance_does_not_collapse_on_single_rows(seed):
    """In these samples the plain likelihood takes a log s.d. 5 to 9 below the truth."""
    rows, _, rng = draw_index_rows(2200, seed)
    log_deviation = np.log(0.3) + np.tanh(rows["x2"])
    rows["y"] = np.sin(rows["x0"] + rows["x1"]) + np.exp(log_deviation) * rng.normal(size=2200)
    result = adr.fit("y ~ .", rows[:200], family="location_scale")
    assert (result.predict(which="linear")["log s.d."] - log_deviation[:200]).min() > -2.5


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_quantile_is_near_quantreg(q):
    """The loss is smoothed, so the two differ by a fraction of a standard error."""
    rows = get_rows()
    expected, result = sm.QuantReg(rows["y"], get_full_design()).fit(q), fit_linear("y", adr.Quantile(q))
    assert np.abs((result.params.to_numpy() - expected.params[1:]) / expected.bse[1:]).max() < 0.75
    assert_allclose(result.bse, expected.bse[1:], rtol=0.35)
    assert (rows["y"] < result.fittedvalues).mean() == pytest.approx(q, abs=0.005)
    assert result.deviance == pytest.approx(expected.resid @ (q - (expected.resid < 0)), rel=0.005)


@pytest.mark.parametrize(
    ("family", "response"),
    [("tweedie", "amount"), ("student_t", "heavy"), ("location_scale", "spread"), (adr.Quantile(0.8), "y")],
    ids=str,
)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_fit_follows_the_unit_of_the_response(family, response, unit):
    expected = unit * fit_linear(response, family).fittedvalues
    assert_allclose(fit_linear(f"I({unit} * {response})", family).fittedvalues, expected, rtol=1e-4)


@pytest.mark.parametrize("family", ["student_t", adr.Quantile(0.5)], ids=str)
def test_robust_family_resists_gross_errors(family):
    rows = get_rows().assign(heavy=lambda rows: rows["heavy"].mask(rows.index < 10, 1e8))
    result = adr.fit("heavy ~ 1", rows, linear=TERMS, family=family)
    assert_allclose(result.params, fit_linear("heavy", family).params, atol=0.04)
