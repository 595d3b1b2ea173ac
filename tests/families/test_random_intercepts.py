"""Random intercepts against lme4, and under the families that it lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from tests.families.simulation import TERMS, get_many_levels, get_reference, get_rows

CALLS = {
    "one_factor": ("y_site ~ (1 | site)", {}),
    "weights": ("y_site ~ offset(shift) + (1 | site)", {"weights": "weight"}),
    "nested": ("y_nested ~ (1 | site / ward)", {}),
    "crossed": ("y_crossed ~ (1 | site) + (1 | rater)", {}),
    "many_levels": ("y ~ (1 | student) + (1 | teacher)", {"linear": "a"}),
    "binary": ("binary_site ~ (1 | site)", {"family": "binomial"}),
    "trials": ("cbind(successes, trials - successes) ~ (1 | site)", {"family": "binomial"}),
    "poisson": ("count_site ~ (1 | site)", {"family": "poisson"}),
    "poisson_crossed": ("count_crossed ~ (1 | site) + (1 | rater)", {"family": "poisson"}),
    "binary_crossed": ("binary_crossed ~ (1 | site) + (1 | rater)", {"family": "binomial"}),
    "negative_binomial": ("overdispersed_site ~ (1 | site)", {"family": "negative_binomial"}),
}


@pytest.mark.parametrize("name", CALLS)
def test_fit_is_lme4s(name):
    (formula, keywords), expected = CALLS[name], get_reference()["mixed"][name]
    rows = get_many_levels() if name == "many_levels" else get_rows()
    result = adr.fit(formula, rows, **{"linear": TERMS} | keywords)
    # glmer stops its own iteration at about this precision.
    tolerance = 5e-3 if "family" in keywords else 3e-4
    deviations = result.variance_components["sd"].rename({"site:ward": "ward:site"})
    assert deviations.to_dict() == pytest.approx(expected["sd"], rel=tolerance)
    assert np.sqrt(result.scale) == pytest.approx(expected["sigma"], rel=tolerance)
    assert_allclose(result.params, expected["coef"], atol=tolerance / 3)
    assert_allclose(result.bse, expected["se"], rtol=5 * tolerance)
    assert_allclose(result.fittedvalues[:5], expected["fitted"], rtol=tolerance)
    assert_allclose(
        next(iter(result.random_effects.values()))["estimate"][:5], expected["effects"], atol=tolerance
    )
    if "alpha" in expected:  # glmer.nb does not allow for the effects' degrees of freedom
        assert result.shape_parameters.loc["alpha", "estimate"] == pytest.approx(expected["alpha"], rel=0.05)


def test_cox_frailty_is_near_coxph():
    result, expected = (
        adr.fit("Surv(time_site, event) ~ (1 | site)", get_rows(), linear=TERMS),
        get_reference()["frailty"],
    )
    assert_allclose(result.params, expected["coef"], atol=5e-3)
    assert result.variance_components.loc["site", "sd"] == pytest.approx(expected["sd"], rel=0.03)


@pytest.mark.parametrize(
    ("family", "response"),
    [
        ("ordinal", "rating"),
        ("cox", "Surv(time, time > 0)"),
        ("gamma", "I(1 / rate)"),
        ("tweedie", "amount"),
        ("beta", "share"),
        ("student_t", "y"),
        (adr.Quantile(0.7), "y"),
    ],
    ids=str,
)
def test_variance_component_from_many_small_levels(family, response):
    rng = np.random.default_rng(0)
    a, site, effects = rng.normal(size=1000), np.arange(1000) % 250, rng.normal(size=250)
    eta = a + (effects / effects.std())[site]
    columns = {
        "rating": np.digitize(eta + rng.logistic(size=1000), [-1, 0, 2]),
        "time": rng.exponential(np.exp(-eta)),
        "rate": 1 / rng.gamma(2, np.exp(eta)),
        "amount": rng.gamma(rng.poisson(3 * np.exp(eta / 2)), np.exp(eta / 2)),
        "share": rng.beta(20 / (1 + np.exp(-eta)), 20 / (1 + np.exp(eta))).clip(1e-9, 1 - 1e-9),
        "y": eta + rng.normal(size=1000),
    }
    rows = pd.DataFrame(columns).assign(a=a, site=site)
    result = adr.fit(f"{response} ~ (1 | site)", rows, linear="a", family=family)
    assert result.variance_components.loc["site", "sd"] == pytest.approx(1, abs=0.2)
    assert result.params.item() == pytest.approx(1, abs=0.2)


def test_new_level_gets_the_population_value():
    result = adr.fit("y_site ~ a + b + (1 | site)", get_rows())
    known = get_rows()[:5]
    difference = result.predict(known) - result.predict(known.assign(site=999))
    assert_allclose(
        difference, result.random_effects["site"]["estimate"].to_numpy()[known["site"]], atol=1e-9
    )


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("binary", "binomial")])
def test_factor_without_effect_leaves_the_fit_unchanged(response, family):
    rows = get_rows()
    # Dealing out the sorted rows makes the levels more alike than chance would.
    rows = rows.assign(site=rows.sort_values([response, "a"]).index.argsort() % 20)
    result = adr.fit(f"{response} ~ (1 | site)", rows, linear=TERMS, family=family)
    assert result.variance_components.loc["site", "sd"] < 0.02
    assert_allclose(result.params, result.update(f"{response} ~ 1").params, atol=1e-3)
