"""Families, weights, offsets, subsets, groups, linear terms and `update`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import adrstats as adr


@pytest.fixture(scope="module")
def counts(data):
    rng = np.random.default_rng(1)
    trials, exposure = rng.integers(1, 9, 300), rng.uniform(1, 5, 300)
    won, rate = rng.binomial(trials, expit(1.5 * data["mean"])), np.exp(data["mean"])
    return data.assign(
        trials=trials,
        won=won,
        lost=trials - won,
        hit=rng.binomial(1, expit(2 * data["mean"])),
        exposure=exposure,
        k=rng.poisson(exposure * rate),
        cost=rng.gamma(5, rate / 5),
    )


def compute_rms(difference):
    return np.sqrt(np.mean(difference**2))


@pytest.mark.parametrize(
    ("response", "family", "reference_family"),
    [
        ("hit", "binomial", sm.families.Binomial()),
        ("hit", sm.families.Binomial(sm.families.links.Probit()), None),
        ("k", "poisson", sm.families.Poisson()),
        ("k", sm.families.NegativeBinomial(alpha=0.5), None),
        ("cost", "gamma", sm.families.Gamma(sm.families.links.Log())),
        ("cost", sm.families.Tweedie(var_power=1.5), None),
    ],
)
def test_without_an_index_it_is_a_glm(counts, response, family, reference_family):
    result = adr.fit(f"{response} ~ 1", counts, linear="a + b + g", family=family, offset="c / 10")
    glm = smf.glm(
        f"{response} ~ a + b + g", counts, family=reference_family or family, offset=counts["c"] / 10
    )
    glm = glm.fit(tol=1e-12)
    assert (
        (result.params["linear"] - glm.params).dropna().abs() < 0.1 * result.bse["linear"].sort_index()
    ).all()
    for name in ("fittedvalues", "resid_deviance", "resid_pearson", "deviance", "scale"):
        assert_allclose(getattr(result, name), getattr(glm, name), rtol=0.01, atol=0.01)
    assert result.rsquared == pytest.approx(1 - glm.deviance / glm.null_deviance, abs=1e-4)
    if glm.scale == 1:  # a free scale is estimated as in R's logLik, which statsmodels does not follow
        assert result.aic == pytest.approx(glm.aic, rel=1e-4)


def test_binomial(counts):
    result = adr.fit(
        "answer ~ a + b + c", counts.assign(answer=np.where(counts["hit"], "yes", "no")), family="binomial"
    )
    assert result.dim == 1 and compute_rms(result.predict() - expit(2 * counts["mean"])) < 0.1
    assert_allclose(result.predict(which="link"), logit(result.predict()))
    assert result.risks.loc[1, "risk"] == pytest.approx(np.mean(result.resid_deviance**2))
    text = str(result.summary())
    assert "logit link; success is yes" in text and "deviance explained" in text and "mean deviance" in text


def test_cbind_is_a_proportion_with_weights_and_one_row_for_each_trial(counts):
    result = adr.fit("cbind(won, lost) ~ a + b", counts, family="binomial")
    assert result.dim == 1 and compute_rms(result.predict(which="link") - 1.5 * counts["mean"]) < 0.3
    shares = adr.fit("I(won / trials) ~ a + b", counts, family="binomial", weights="trials")
    assert_allclose(shares.predict(), result.predict(), rtol=1e-6)
    assert shares.llf == pytest.approx(result.llf)
    long = counts.loc[counts.index.repeat(counts["trials"])]
    long = long.assign(won=long.groupby(level=0).cumcount() < long["won"])
    assert (
        compute_rms(adr.fit("won ~ a + b", long, family="binomial").predict(counts) - result.predict()) < 0.02
    )


@pytest.mark.parametrize(("formula", "linear"), [("I(u > 0) ~ a + b", None), ("I(u > 0) ~ c", "u")])
def test_separation_gives_a_finite_fit(data, formula, linear):
    result = adr.fit(formula, data, family="binomial", linear=linear)
    assert np.isfinite(result.predict(which="link")).all() and np.isfinite(result.coefficients()).all(
        axis=None
    )
    assert np.isfinite(result.get_prediction().summary_frame()).all(axis=None)
    assert ((result.predict() > 0.5) == (data["u"] > 0)).mean() > 0.98
    assert "classes are separated" in " ".join(str(result.summary()).split())


def test_an_offset_in_the_formula_as_an_expression_and_as_an_array(counts):
    result = adr.fit("k ~ a + b + offset(log(exposure))", counts, family="poisson")
    assert compute_rms(np.log(result.predict() / counts["exposure"]) - counts["mean"]) < 0.12
    assert_allclose(result.predict(counts.assign(exposure=2 * counts["exposure"])), 2 * result.predict())
    named = adr.fit("k ~ a + b", counts, family="poisson", offset="log(exposure)")
    assert_allclose(named.predict(counts), result.predict())
    assert_allclose(named.predict(offset=0), result.predict() / counts["exposure"])
    array = adr.fit("k ~ a + b", counts, family="poisson", offset=np.log(counts["exposure"]))
    assert_allclose(array.predict(counts, offset=np.log(counts["exposure"])), result.predict())
    with pytest.raises(adr.DataError, match="pass offset="):
        array.predict(counts)
    for fit in (result, named, array):
        assert_allclose(fit.transform(counts[["a", "b"]]), result.transform())


def test_a_gaussian_offset_is_subtracted(data, single_index_fit):
    result = adr.fit("I(y + 5 * c^2) ~ a + b + c + null", data, offset="5 * c^2")
    assert_allclose(result.predict() - 5 * data["c"] ** 2, single_index_fit.predict(), atol=1e-6)
    assert_allclose(result.resid, single_index_fit.resid, atol=1e-6)


def test_weights_stand_for_repeated_rows_in_the_fit(counts):
    long = counts.loc[counts.index.repeat(counts["w"])]
    for formula, family in (("y ~ a + b", "gaussian"), ("k ~ a + b + offset(log(exposure))", "poisson")):
        weighted = adr.fit(formula, counts, family=family, weights="w")
        repeated = adr.fit(formula, long, family=family)
        plain = adr.fit(formula, counts, family=family)
        differences = [compute_rms(fit.predict(counts) - weighted.predict()) for fit in (repeated, plain)]
        assert differences[0] < 0.5 * differences[1]
        assert repeated.deviance == pytest.approx(weighted.deviance, rel=0.01)


def test_the_unit_of_gaussian_weights_does_not_matter(data):
    first, second = (adr.fit("y ~ a + b + c", data, weights=weights) for weights in ("w", "1000 * w"))
    assert_allclose(first.bse, second.bse, rtol=1e-6)
    assert_allclose(
        first.get_prediction().summary_frame(), second.get_prediction().summary_frame(), rtol=1e-6
    )
    assert second.scale == pytest.approx(1000 * first.scale)


def test_subset_and_zero_weights_leave_rows_out(data):
    kept = data["g"] != "q"
    expected = adr.fit("y ~ a + b", data[kept]).fittedvalues
    for options in ({"subset": kept}, {"subset": "g != 'q'"}, {"weights": kept.astype(float)}):
        pd.testing.assert_series_equal(adr.fit("y ~ a + b", data, **options).fittedvalues, expected)


def test_identical_rows_do_not_inflate_the_dimension(data):
    copies = pd.concat([data[:100]] * 2)
    result = adr.fit("y ~ a + b + c + null", copies, select="cv")
    assert result.dim == 1 and result.risks["cv_risk"].min() > 0.3


def test_copies_of_a_row_count_as_one_observation(data):
    copies = pd.concat([data[:120]] * 4)
    once, ungrouped, grouped = (
        adr.fit("y ~ a + b", rows, linear="c", groups=groups, dim=1).bse
        for rows, groups in ((data[:120], None), (copies, None), (copies, "row"))
    )
    assert_allclose(ungrouped / once, 1, rtol=0.2)
    assert_allclose(grouped / once, 1, rtol=0.2)


def test_folds_keep_groups_together(data):
    """Each site has its own x and its own level of y, which a fold that saw part of the site would learn."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        rng.normal(size=(50, 3))[data["site"]] + rng.normal(size=(300, 3)) / 50, columns=list("aby")
    )
    result = adr.fit("y ~ a + b", rows, groups=data["site"].to_numpy())
    assert result.dim == 0 and result.risks["cv_risk"].min() > 0.9 * rows["y"].var()
    assert result.dimension_tests().loc[0, "pvalue"] > 0.05


def test_linear_terms_beside_the_index(data):
    rows = data.assign(y=data["y"] + 0.8 * data["c"] - 2 * (data["g"] == "r"))
    result = adr.fit("y ~ a + b", rows, linear="c + g")
    table = result.coefficients().loc["linear"].loc[["c", "g[T.q]", "g[T.r]"]]
    assert result.dim == 1 and (abs(table["estimate"] - [0.8, 0, -2]) < 3 * table["se"]).all()
    assert table.loc["c", "se"] == pytest.approx(0.6 / 300**0.5, rel=0.2)
    assert_allclose(
        result.predict(rows.assign(c=rows["c"] + 1)) - result.predict(), table.loc["c", "estimate"]
    )
    assert result.predictor_tests()["role"].to_dict() == {
        "a": "index",
        "b": "index",
        "c": "linear",
        "g": "linear",
    }


def test_a_factor_in_the_index(data):
    rows = data.assign(y=np.tanh(data["c"] + (data["g"] == "r")) + 0.1 * data["noise"])
    result = adr.fit("y ~ c + g", rows)
    assert result.dim == 1
    assert_allclose(result.coefficients(pivots="c").loc[1, "estimate"], [0, 1], atol=0.08)
    assert list(result.predictor_tests().index) == ["c", "g"]
    with pytest.raises(adr.DataError, match=r"'g'.*'s'"):
        result.predict(rows.assign(g="s"))


@pytest.mark.parametrize(
    ("response", "family", "message"),
    [("k", "binomial", "between 0 and 1"), ("c", "poisson", "not be negative"), ("hit", "gamma", "positive")],
)
def test_a_response_that_the_family_cannot_have(counts, response, family, message):
    with pytest.raises(adr.DataError, match=f"'{response}'.*{message}"):
        adr.fit(f"{response} ~ a", counts, family=family)


def test_update_equals_a_new_fit(data):
    def halve_values(values):
        return values / 2

    options = {"linear": "g", "weights": data["w"].to_numpy(), "subset": "site > 3", "random_state": 5}
    result = adr.fit("y ~ halve_values(a) + b + c", data, **options)
    updated = result.update(". ~ . - c + null")
    assert updated.formula == "y ~ halve_values(a) + b + null"
    assert updated.predict().equals(adr.fit(updated.formula, data, **options).predict())
    assert result.update(subset=None, linear=None).nobs == 300
    assert result.update("I(2 * .) ~ .").scale == pytest.approx(4 * result.scale)


def test_update_swaps_dim_and_select(single_index_fit):
    fixed = single_index_fit.update(dim=2)
    assert (fixed.dim, fixed.update(". ~ . - null").dim) == (2, 2)
    assert (fixed.update(select="risk").dim, fixed.update(dim=None).dim, fixed.update(max_dim=0).dim) == (
        1,
        1,
        0,
    )


def test_update_with_other_data(data):
    result = adr.fit("y ~ a + b", data, weights="w")
    assert (
        result.update(data=data[:100])
        .predict()
        .equals(adr.fit("y ~ a + b", data[:100], weights="w").predict())
    )
    with pytest.raises(adr.ADRError, match="pass weights="):
        result.update(weights=data["w"].to_numpy()).update(data=data[::-1])
