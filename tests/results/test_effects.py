"""Slopes, contrasts and partial dependence, against statsmodels and finite differences of `predict`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import adrstats as adr

COLUMNS = ["estimate", "se", "pvalue", "ci_lower", "ci_upper"]


@pytest.fixture(scope="module")
def study():
    rng, row_count = np.random.default_rng(3), 400
    rows = pd.DataFrame(
        {
            "dose": rng.gamma(4, 1, row_count),
            "age": rng.normal(50, 10, row_count),
            "c": rng.normal(size=row_count),
            "treated": rng.integers(2, size=row_count),
            "g": rng.choice(list("pqr"), row_count),
            "w": rng.uniform(0.2, 3, row_count),
            "site": np.arange(row_count) // 10,
        }
    )
    eta = np.tanh(2 * np.log(rows.dose / 4) + (rows.age - 50) / 15) + 0.4 * rows.treated + 0.3 * rows.c
    probabilities = softmax(np.outer(eta, [0, 1, 2]), axis=1)
    return rows.assign(
        eta=eta,
        y=eta + 0.3 * rng.normal(size=row_count),
        hit=rng.binomial(1, expit(eta)),
        count=rng.poisson(rows.w * np.exp(eta)),
        level=(probabilities.cumsum(axis=1) < rng.random((row_count, 1))).sum(axis=1),
        time=rng.exponential(np.exp(-eta)),
    )


@pytest.fixture(scope="module")
def result(study):
    return adr.fit("y ~ log(dose) + age + dose:c + treated", study, linear="poly(c, 2) + g + g:age", dim=2)


def compute_row_slopes(result, rows, name, which="mean"):
    step = 1e-5 * rows[name].std()
    after, before = (
        result.predict(rows.assign(**{name: rows[name] + s}), which=which) for s in (step, -step)
    )
    return (after - before) / (2 * step)


def compute_mean_prediction(result, rows, **values):
    return result.predict(rows.assign(**values)).mean()


@pytest.mark.parametrize(
    ("response", "family", "model"), [("hit", "binomial", smf.logit), ("count", "poisson", smf.poisson)]
)
def test_linear_terms_agree_with_get_margeff(study, response, family, model):
    actual = adr.fit(f"{response} ~ 1", study, linear="dose + age + treated", family=family).get_slopes()
    reference = model(f"{response} ~ dose + age + treated", study).fit(disp=0, cov_type="HC0")
    expected = reference.get_margeff(dummy=True)
    assert list(actual) == COLUMNS and list(actual.index) == ["dose", "age", "treated"]
    assert_allclose(actual["estimate"], expected.margeff, rtol=1e-3)
    assert_allclose(actual["se"], expected.margeff_se, rtol=0.08)  # HC3 exceeds HC0
    assert_allclose(actual["ci_upper"] - actual["estimate"], 1.966 * actual["se"], rtol=1e-3)


def test_multinomial_linear_terms_agree_with_get_margeff(study):
    actual = adr.fit("level ~ 1", study, linear="dose + c", family="multinomial").get_slopes()
    expected = smf.mnlogit("level ~ dose + c", study).fit(disp=0, cov_type="HC0").get_margeff()
    assert actual.index.names == ["variable", "response"]
    assert_allclose(actual["estimate"], expected.margeff.ravel(), atol=1e-4)
    assert_allclose(actual["se"], expected.margeff_se.ravel(), rtol=0.05)


def test_clustered_slopes_agree_with_statsmodels(study):
    rng = np.random.default_rng(0)
    level, effect = rng.normal(size=(2, 40))[:, study.site]
    rows = study.assign(x=level + 0.2 * study.c, y=study.y + level + effect)
    clustered, independent = (
        adr.fit("y ~ 1", rows, linear="x", groups=groups).get_slopes().loc["x", "se"]
        for groups in ("site", None)
    )
    expected = smf.ols("y ~ x", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.site}).bse["x"]
    assert expected < clustered < 1.2 * expected and clustered > 2 * independent


def test_slopes_pass_through_transforms_and_interactions(result, study):
    slopes = result.get_slopes()["estimate"]
    assert set(slopes.index) == {"dose", "age", "c", "treated", "g[T.q]", "g[T.r]"}
    for name in ("dose", "age", "c"):
        assert slopes[name] == pytest.approx(compute_row_slopes(result, study, name).mean(), rel=1e-3)
    for label, name, before, after in (("treated", "treated", 0, 1), ("g[T.r]", "g", "p", "r")):
        means = [compute_mean_prediction(result, study, **{name: value}) for value in (before, after)]
        assert slopes[label] == pytest.approx(means[1] - means[0])


@pytest.mark.parametrize(
    "index", ["single", "additive", "subset", "ppr", "warped", "quadratic", "neural", "full"]
)
def test_slopes_of_every_index_class(study, index):
    result = adr.fit(
        "y ~ dose + age", study[:200], index, linear="c + treated", dim=None if index == "full" else 1
    )
    slope = result.get_slopes(variables="dose").loc["dose"]
    assert slope["estimate"] == pytest.approx(
        compute_row_slopes(result, study[:200], "dose").mean(), rel=1e-3
    )
    assert 0 < slope["ci_lower"] <= slope["estimate"] <= slope["ci_upper"] < 0.5


@pytest.mark.parametrize(
    ("response", "family", "which"),
    [
        ("hit", "binomial", "mean"),
        ("hit", "binomial", "linear"),
        ("count", "negative_binomial", "mean"),
        ("level", "multinomial", "mean"),
        ("level", "ordinal", "mean"),
        ("cbind(y, time)", "gaussian", "mean"),
        ("y", "location_scale", "linear"),
        ("y", adr.Quantile(0.8), "mean"),
        ("Surv(time, hit)", "cox", "linear"),
    ],
)
def test_slopes_of_other_families(study, response, family, which):
    result = adr.fit(f"{response} ~ dose + age + c", study, family=family, dim=1)
    slopes = result.get_slopes(variables="age", which=which)
    assert_allclose(
        slopes["estimate"], compute_row_slopes(result, study, "age", which).mean(), rtol=1e-3, atol=1e-7
    )
    assert (slopes["se"] > 0).all() and slopes["pvalue"].min() < 0.01


def test_slopes_by_group_and_at_given_rows(result, study):
    by_group = result.get_slopes(by=["g", "treated"], variables="dose")
    expected = compute_row_slopes(result, study, "dose").groupby([study.g, study.treated]).mean()
    assert by_group.index.names == ["variable", "g", "treated"]
    assert_allclose(by_group["estimate"], expected, rtol=1e-3)
    subgroup = result.get_slopes(study.query("g == 'q' and treated == 1"), variables="dose")
    assert_allclose(subgroup.loc["dose"], by_group.loc["dose", "q", 1], rtol=1e-3, atol=1e-6)
    assert len(result.get_slopes(by="site", variables="age")) == 40  # a column that the formula lacks


def test_averages_use_the_prior_weights(study):
    rows = study.assign(w=np.where(study.dose > 5, 10, 1))
    result = adr.fit("y ~ dose + age", rows, weights="w", dim=1)
    slopes = compute_row_slopes(result, rows, "dose")
    expected = np.average(slopes, weights=rows.w)
    assert expected < 0.9 * slopes.mean()
    for new in (None, rows):
        assert result.get_slopes(new).loc["dose", "estimate"] == pytest.approx(expected, rel=1e-3)


def test_an_exposure_model_gives_rates(study):
    result = adr.fit("count ~ dose + age + offset(log(w))", study, family="poisson", dim=1)
    rates = study.assign(w=1.0)
    assert result.get_slopes().loc["age", "estimate"] == pytest.approx(
        compute_row_slopes(result, rates, "age").mean(), rel=1e-3
    )
    assert result.get_effects({"age": [50]})["estimate"].item() == pytest.approx(
        compute_mean_prediction(result, rates, age=50)
    )


def test_a_null_slope_is_no_more_precise_than_the_noise_allows():
    """Under an even link a single index implies a slope near 0 in every other direction, with no error."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    slopes = adr.fit("y ~ a + b", {"a": a, "b": b, "y": a**2 + 0.15 * b + noise}, dim=1).get_slopes()
    assert slopes.loc["b", "se"] == pytest.approx(1 / 400**0.5, rel=0.25)
    assert slopes.loc["b", "ci_lower"] < 0.15 < slopes.loc["b", "ci_upper"]


def test_variables_inside_a_factor_have_contrasts(study):
    rows = study.assign(day=np.arange(400) % 99, other=np.arange(400) % 2 * 100)
    result = adr.fit("y ~ dose + age", rows, linear="factor(day %% 3)", dim=1)
    expected = compute_mean_prediction(result, rows, day=73) - compute_mean_prediction(result, rows, day=24)
    assert result.get_slopes().loc["day[24 to 73]", "estimate"] == pytest.approx(expected)
    assert result.get_effects("day")["estimate"].notna().all()
    # Half of the rows would have a level that does not occur.
    result = adr.fit("y ~ dose + factor(other + 10 * (day %% 2))", rows[:100], dim=1)
    assert result.get_slopes()["estimate"].isna().sum() == 2 and "Effects" in str(result.summary())


def test_a_log_response_is_retransformed_without_bias():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 2000))
    rows = pd.DataFrame({"a": a, "b": b, "y": np.exp(0.5 * a + 0.8 * noise)})
    result, expected = adr.fit("log(y) ~ a + b", rows), np.exp(0.5 * a + 0.8**2 / 2)
    assert result.predict(which="original").mean() == pytest.approx(expected.mean(), rel=0.05)
    assert np.exp(result.predict()).mean() < 0.8 * expected.mean()
    slope = result.get_slopes(which="original").loc["a"]
    assert slope["ci_lower"] < 0.5 * expected.mean() < slope["ci_upper"] < 1.5 * slope["ci_lower"]
    band = result.get_prediction(which="original").summary_frame()
    assert rows.y.between(band["obs_ci_lower"], band["obs_ci_upper"]).mean() == pytest.approx(0.95, abs=0.015)


def test_contrasts_are_differences_of_average_predictions(result, study):
    (dose, age), half_sd = (
        (study[name].quantile([0.25, 0.75]).tolist() for name in ("dose", "age")),
        study.c.std() / 2,
    )
    cases = [
        ({"dose": (2, 6)}, {"dose": 2}, {"dose": 6}),
        ({"age": 5}, {}, {"age": study.age + 5}),
        ({"dose": "iqr", "age": "iqr"}, {"dose": dose[0], "age": age[0]}, {"dose": dose[1], "age": age[1]}),
        ({"c": "sd"}, {"c": study.c.mean() - half_sd}, {"c": study.c.mean() + half_sd}),
        ({"age": "minmax"}, {"age": study.age.min()}, {"age": study.age.max()}),
        ({"g": "r"}, {"g": "p"}, {"g": "r"}),
        ({"treated": 1}, {"treated": 0}, {"treated": 1}),
    ]
    table = result.get_contrasts([changes for changes, _, _ in cases])
    expected = [
        compute_mean_prediction(result, study, **after) - compute_mean_prediction(result, study, **before)
        for _, before, after in cases
    ]
    assert list(table) == COLUMNS and list(table.index[:2]) == ["dose: 2 to 6", "age + 5"]
    assert_allclose(table["estimate"], expected, rtol=1e-6)
    assert_allclose(table.loc["treated: 0 to 1"], result.get_slopes().loc["treated"])


@pytest.mark.parametrize(("scale", "transform"), [("ratio", np.log), ("odds_ratio", logit)])
def test_ratios_compare_average_predictions(study, scale, transform):
    result = adr.fit("hit ~ dose + age", study, family="binomial", dim=1)
    before, after = (compute_mean_prediction(result, study, dose=dose) for dose in (2, 6))
    row = result.get_contrasts({"dose": (2, 6)}, scale=scale).iloc[0]
    assert row["estimate"] == pytest.approx(np.exp(transform(after) - transform(before)))
    assert 1 < row["ci_lower"] < row["estimate"] < row["ci_upper"] and row["pvalue"] < 0.05


def test_a_conditional_odds_ratio_is_that_of_the_coefficient(study):
    result = adr.fit("hit ~ 1", study, linear="dose + treated", family="binomial")
    row = result.get_contrasts({"treated": 1}, scale="odds_ratio", which="linear").iloc[0]
    expected = np.exp(result.coefficients().loc[("linear", "treated"), ["estimate", "lower", "upper"]])
    assert_allclose(row[["estimate", "ci_lower", "ci_upper"]], expected, rtol=1e-4)


def test_effects_are_average_predictions(result, study):
    curve = result.get_effects("dose")
    assert list(curve) == ["dose", "estimate", "se", "ci_lower", "ci_upper"] and len(curve) == 41
    expected = [compute_mean_prediction(result, study, dose=dose) for dose in curve["dose"][::10]]
    assert_allclose(curve["estimate"][::10], expected)
    surface = result.get_effects({"dose": [2, 5], "g": ["p", "r"]}, by="treated")
    assert list(surface)[:3] == ["dose", "g", "treated"] and len(surface) == 8
    expected = compute_mean_prediction(result, study.query("treated == 1"), dose=5, g="r")
    assert surface["estimate"].iloc[-1] == pytest.approx(expected)


def test_simultaneous_bands_lie_between_pointwise_and_bonferroni(result, study):
    widths = [
        np.diff(result.get_effects("dose", **options)[["ci_lower", "ci_upper"]])
        for options in ({}, {"simultaneous": True}, {"alpha": 0.05 / 41})
    ]
    assert (1.1 * widths[0] < widths[1]).all() and (widths[1] < widths[2]).all()
    prediction = result.get_prediction(study[:50])
    widths = [
        np.diff(prediction.conf_int(**options))
        for options in ({}, {"simultaneous": True}, {"alpha": 0.05 / 100})
    ]
    assert (1.2 * widths[0] < widths[1]).all() and (widths[1] < widths[2]).all()


def test_a_band_for_a_straight_line_has_the_working_hotelling_width(study):
    prediction = adr.fit("y ~ 1", study, linear="c").get_prediction(
        {"c": np.tan(np.linspace(-1.55, 1.55, 99))}
    )
    margins = np.diff(prediction.conf_int(simultaneous=True))[:, 0] / 2
    assert_allclose(margins / prediction.se_mean, np.sqrt(-2 * np.log(0.05)), rtol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.get_slopes(variables="w"), "'w' is not a variable of the fit"),
        (lambda result: result.get_slopes(by="missing"), "by='missing' is not a column"),
        (lambda result: result.get_slopes(which="original"), "undoes log"),
        (lambda result: result.get_slopes(alpha=5), "alpha"),
        (lambda result: result.get_slopes(adjust="sidak"), "adjust"),
        (lambda result: result.get_contrasts("dose"), "must be a dict"),
        (lambda result: result.get_contrasts({"dose": "double"}), "must be a pair"),
        (lambda result: result.get_contrasts({"dose": (-1, 1)}), "dose"),
        (lambda result: result.get_contrasts({"treated": 2}), "only 0 and 1"),
        (lambda result: result.get_contrasts({"g": "s"}), "'s'"),
        (lambda result: result.get_contrasts({"dose": 1}, scale="odds_ratio"), "needs probabilities"),
        (lambda result: result.get_contrasts({"dose": (1, 6)}, scale="ratio"), "needs positive means"),
        (lambda result: result.get_effects(["dose", "age", "c"]), "one variable or two"),
    ],
)
def test_invalid_requests_are_refused(result, call, message):
    with pytest.raises(adr.ADRError, match=message):
        call(result)
