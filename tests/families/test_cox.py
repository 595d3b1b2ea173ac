"""The Cox family against R's survival package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from adrstats._inference.metrics import compute_concordance
from tests.families.simulation import TERMS, draw_index_rows, get_reference, get_rows

CALLS = {
    "plain": ("Surv(time, event) ~ 1", {}),
    "strata": ("Surv(time, event) ~ strata(ward)", {}),
    "start_stop": ("Surv(entry, time, event) ~ 1", {}),
    "offset": ("Surv(time, event) ~ offset(shift)", {}),
    "weights": ("Surv(time, event) ~ 1", {"weights": "weight"}),
    "groups": ("Surv(time, event) ~ 1", {"groups": "site"}),
}


def fit_call(name):
    formula, keywords = CALLS[name]
    return adr.fit(formula, get_rows(), linear=TERMS, **keywords), get_reference()["cox"][name]


@pytest.mark.parametrize("name", CALLS)
def test_fit_is_coxph_with_efron_ties(name):
    result, expected = fit_call(name)
    assert_allclose(result.params, expected["coef"], rtol=1e-5)
    # R's robust errors are HC0, and these are HC3.
    assert_allclose(result.bse, expected["se"], rtol=0.05 if CALLS[name][1] else 1e-5)
    assert result.llf == pytest.approx(expected["loglik"], rel=1e-6)
    assert_allclose(result.resid[:5], expected["martingale"], atol=1e-5)
    if name != "weights":  # R leaves the weights out of them
        assert_allclose(result.resid_deviance[:5], expected["deviance"], atol=1e-5)


@pytest.mark.parametrize("name", CALLS)
def test_curves_and_bands_are_survfit(name):
    result, expected = fit_call(name)
    curves, tolerance = result.get_survival(get_rows()[:3], [2, 5, 15]), 0.01 if CALLS[name][1] else 1e-5
    assert_allclose(curves["survival"], expected["survival"], atol=1e-5)
    for column, key in {"se": "survival_se", "ci_lower": "lower", "ci_upper": "upper"}.items():
        assert_allclose(curves[column], expected[key], atol=tolerance)


@pytest.mark.parametrize("name", CALLS)
def test_proportional_hazards_tests_are_cox_zph(name):
    result, expected = fit_call(name)
    assert_allclose(result.proportional_hazards_tests(), expected["zph"], rtol=1e-4)


@pytest.mark.parametrize("name", CALLS)
def test_concordance(name):
    result, expected = fit_call(name)
    estimate = result._fitted.estimate
    concordance = compute_concordance(estimate.sample, estimate.predict_eta(estimate.sample)[:, 0])
    assert concordance == pytest.approx(expected["concordance"], rel=1e-6)


@pytest.mark.parametrize("event", ["event + 1", "event == 1"])
def test_event_codings(event):
    result = adr.fit("Surv(time, status) ~ 1", get_rows().eval(f"status = {event}"), linear=TERMS)
    assert_allclose(result.params, get_reference()["cox"]["plain"]["coef"], rtol=1e-5)


def test_fit_depends_on_neither_the_unit_of_the_weights_nor_the_time_scale():
    expected = adr.fit("Surv(time, event) ~ a + b", get_rows(), weights="weight")
    actual = adr.fit("Surv(sqrt(time), event) ~ a + b", get_rows(), weights="weight / 1024")
    assert actual.dim == expected.dim == 1
    assert_allclose(actual.fittedvalues, expected.fittedvalues, rtol=1e-6)
    assert_allclose(actual.bse, expected.bse, rtol=1e-6)


def test_survival_is_one_before_the_first_event_and_missing_for_an_incomplete_row():
    new = get_rows()[:2].assign(a=[0.0, np.nan])
    curves = fit_call("plain")[0].get_survival(new, [0.5])
    assert_allclose(curves.loc[0], [[1, 0, 1, 1]], atol=1e-12)
    assert curves.loc[1].isna().all(axis=None)


def test_crossing_hazards_are_detected():
    rows, _, rng = draw_index_rows(400, seed=0)
    rows["time"] = rng.weibull(np.exp(0.5 * rows["x0"]))
    tests = adr.fit("Surv(time, time > 0) ~ 1", rows, linear="x0 + x1").proportional_hazards_tests()
    assert tests.loc["x0", "pvalue"] < 1e-6
    assert tests.loc["x1", "pvalue"] > 0.01
