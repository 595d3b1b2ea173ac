"""Responses outside a family's support, and combinations that have no meaning."""

import numpy as np
import pytest
from statsmodels.genmod import families

import adrstats as adr
from tests.families.simulation import get_rows


@pytest.mark.parametrize(
    ("family", "column", "value"),
    [
        ("poisson", "count", -2),
        ("gamma", "positive", 0),
        (families.InverseGaussian(), "positive", -1),
        (families.Tweedie(var_power=2.5), "positive", 0),
        ("negative_binomial", "count", 2.5),
        ("negative_binomial", "count", -1),
        ("tweedie", "amount", -0.25),
        ("beta", "share", 1),
        ("beta", "share", 0),
    ],
)
def test_support_error_names_the_column_and_the_values(family, column, value):
    rows = get_rows().astype({column: float})
    rows.loc[:2, column] = value
    with pytest.raises(adr.DataError, match=f"'{column}' has {value} in 3 of 600 rows"):
        adr.fit(f"{column} ~ a + b", rows, family=family)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("label ~ a", {"family": "ordinal"}, "no order.*ordered\\(label"),
        ("y ~ a", {"family": "binomial"}, "'y' runs from -0.* between 0 and 1"),
        ("label ~ a", {"family": "poisson"}, "label"),
        ("label ~ a + offset(shift)", {"family": "multinomial"}, "offset has no meaning"),
        ("label ~ a + (1 | site)", {"family": "multinomial"}, "one linear predictor"),
        ("y ~ a + (1 | site)", {"family": "location_scale"}, "one linear predictor"),
        ("cbind(y, y2) ~ a + (1 | site)", {}, "one linear predictor"),
        ("cbind(count, rating) ~ a", {"family": "poisson"}, "cbind"),
        ("y ~ a", {"family": "multinomial"}, "'y'"),
        ("y ~ a", {"family": "ordinal"}, "'y'"),
        ("y ~ a", {"family": "cox"}, "Surv"),
        ("Surv(time, event) ~ a", {"family": "poisson"}, "cox"),
        ("y ~ a + strata(ward)", {}, "strata"),
        ("Surv(time, rating) ~ a", {}, "rating"),
        ("Surv(time, entry, event) ~ a", {}, "'entry' must be later than 'time'"),
        ("Surv(time, time < 0) ~ a", {}, "no event"),
        ("Surv(time, event) ~ a", {"link": adr.Holder()}, "Hölder"),
        ("y ~ a", {"family": "gausian"}, "'gaussian'.*'location_scale'"),
    ],
)
def test_meaningless_call_is_refused_with_the_reason(formula, keywords, message):
    with pytest.raises(adr.ADRError, match=message):
        adr.fit(formula, get_rows(), **keywords)


@pytest.mark.parametrize("q", [0, 1, 90, np.nan, "0.5"])
def test_quantile_level_is_inside_the_unit_interval(q):
    with pytest.raises(adr.ADRError, match="q must"):
        adr.Quantile(q)


def test_survival_methods_need_a_survival_response():
    result = adr.fit("y ~ 1", get_rows(), linear="a")
    for method in (result.get_survival, result.proportional_hazards_tests):
        with pytest.raises(adr.Unavailable, match="Surv"):
            method()
