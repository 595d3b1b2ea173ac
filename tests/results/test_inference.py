"""Tests, standard errors, intervals, `anova` and the bootstrap. benchmarks/inference.py has their levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, t

import adrstats as adr


def test_dimension_tests(null_fit, single_index_fit, double_index_fit):
    for result in (null_fit, single_index_fit, double_index_fit):
        tests = result.dimension_tests()
        assert list(tests["hypothesis"]) == [f"d <= {dim}" for dim in tests.index]
        assert_allclose(tests["pvalue"], norm.sf(tests["statistic"]))
        assert (tests["pvalue"][: result.dim] < 1e-3).all() and tests.loc[result.dim, "pvalue"] > 0.05
    assert set(single_index_fit.dimension_tests(repeats=2)["splits"]) == {2}


def test_there_is_no_test_at_full_dimension(data):
    result = adr.fit("y2 ~ u + c", data)
    assert result.dim == 2 and list(result.dimension_tests().index) == [0, 1]


def test_a_dimension_that_is_not_identified_is_labelled(data):
    tests = adr.fit("y ~ a + b + g", data).dimension_tests()
    assert tests.loc[1, "hypothesis"] == "2 predicts no better than 1"


@pytest.mark.parametrize(("select", "column"), [("cv", "cv_risk"), ("test", "pvalue")])
def test_other_rules_find_the_dimension(null_fit, single_index_fit, double_index_fit, select, column):
    for result in (null_fit, single_index_fit, double_index_fit):
        chosen = result.update(select=select)
        assert chosen.dim == result.dim and column in chosen.risks and "criterion" not in chosen.risks
    assert f'2 directions, chosen by select="{select}"' in str(chosen.summary())
    assert chosen.update(max_dim=1).dim == 1


def test_selection_by_tests_agrees_with_the_tests_shown(single_index_fit):
    result = single_index_fit.update(select=adr.SequentialTest(alpha=0.3))
    assert (result.dimension_tests()["pvalue"] >= 0.3).idxmax() == result.dim


def test_predictor_tests(single_index_fit, double_index_fit):
    for result, active in ((single_index_fit, ["a", "b"]), (double_index_fit, ["a", "b", "c"])):
        pvalues = result.predictor_tests()["pvalue"]
        assert (pvalues[active] < 1e-6).all() and (pvalues.drop(active) > 0.01).all()


def test_dropped_terms_are_tested_too(sparse_fit):
    tests = sparse_fit.predictor_tests()
    assert list(tests["role"].value_counts().items()) == [("dropped", 98), ("index", 2)]
    null_pvalues = tests.loc[tests["role"] == "dropped", "pvalue"]
    assert (null_pvalues < 0.05).sum() <= 10 and 0.4 < null_pvalues.mean() < 0.7
    assert len(sparse_fit.params) == 1


def test_a_term_outside_a_too_small_index_is_found(data):
    result = adr.fit("I(y + 0.6 * c^2) ~ a + b + c + null", data, dim=1)
    assert result.predictor_tests().loc["c", "pvalue"] < 1e-3


def test_linearity(single_index_fit, null_fit, data):
    assert single_index_fit.linearity_test()["pvalue"] < 1e-6
    assert adr.fit("I(u + noise) ~ a + b + c", data).linearity_test()["pvalue"] > 0.05
    with pytest.raises(adr.ADRError, match="no link to test"):
        null_fit.linearity_test()


def test_params_are_the_subspace_with_the_pivots_fixed(double_index_fit):
    directions, pivots = double_index_fit.directions(), list(double_index_fit.pivots)
    assert sorted(pivots) == ["b", "c"]
    expected = (directions @ np.linalg.inv(directions.loc[pivots])).drop(pivots).set_axis([1, 2], axis=1)
    assert list(double_index_fit.params.index) == list(expected.unstack().index)
    assert_allclose(double_index_fit.params, expected.unstack(), rtol=1e-7)
    truth = pd.Series(0.0, double_index_fit.params.index)
    truth[pivots.index("b") + 1, "a"] = 1 / 200
    assert (abs(double_index_fit.params - truth) < 3 * double_index_fit.bse).all()


def test_the_tables_of_params_agree(double_index_fit):
    assert_allclose(np.diag(double_index_fit.cov_params()), double_index_fit.bse**2)
    assert_allclose(
        double_index_fit.pvalues,
        2 * t.sf(abs(double_index_fit.params / double_index_fit.bse), double_index_fit.df_resid),
    )
    assert_allclose(
        double_index_fit.conf_int(0.2)[1],
        double_index_fit.params + t.ppf(0.9, double_index_fit.df_resid) * double_index_fit.bse,
    )


def test_another_pivot_follows_the_delta_method(single_index_fit):
    assert single_index_fit.pivots == ("b",)
    ratio, error = single_index_fit.coefficients().loc[(1, "a"), ["estimate", "se"]]
    other = single_index_fit.update(pivots="a")
    assert other.pivots == ("a",) and other.params.equals(
        single_index_fit.coefficients(pivots=["a"])["estimate"]
    )
    assert other.params[1, "b"] == pytest.approx(1 / ratio)
    assert other.bse[1, "b"] == pytest.approx(error / ratio**2)
    assert "loadings of a fixed" in str(single_index_fit.summary(pivots="a"))


@pytest.mark.parametrize(
    ("pivots", "message"), [("a", "must name 2"), (["a", "a"], "2 different"), (["a", "g"], "not a column")]
)
def test_bad_pivots(double_index_fit, pivots, message):
    with pytest.raises(adr.ADRError, match=message):
        double_index_fit.conf_int(pivots=pivots)


def simulate_skewed_data(rng, n):
    """The noise is skewed, and five times larger at one end of c than at the other."""
    a, b, c = rng.normal(size=(3, n))
    mean, spread = 2 * np.tanh(a + 0.5 * b), 0.3 * np.exp(0.8 * np.tanh(c))
    y = mean + spread * (rng.exponential(size=n) - 1)
    return pd.DataFrame({"a": a, "b": b, "c": c, "mean": mean, "y": y})


def test_standard_errors_match_the_spread_of_the_estimates():
    rng = np.random.default_rng(0)
    new, loadings, covered = simulate_skewed_data(rng, 50), [], []
    for _ in range(60):
        result = adr.fit("y ~ a + b + c", simulate_skewed_data(rng, 200), dim=1, pivots="a")
        loadings.append((result.params - [0.5, 0]) / result.bse)
        covered.append(new["mean"].between(*result.get_prediction(new).conf_int().T.to_numpy()))
    assert_allclose(np.sqrt(np.mean(np.square(loadings), axis=0)), 1, atol=0.25)
    assert 0.92 < np.mean(covered) < 0.99


def test_prediction_intervals_follow_skewed_and_unequal_noise():
    rng = np.random.default_rng(0)
    result, new = adr.fit("y ~ a + b + c", simulate_skewed_data(rng, 800)), simulate_skewed_data(rng, 4000)
    band = result.get_prediction(new).summary_frame(alpha=0.1)
    assert list(band) == ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
    assert_allclose(band["mean"], result.predict(new))
    below, above = new["y"] < band["obs_ci_lower"], new["y"] > band["obs_ci_upper"]
    assert_allclose([below.mean(), above.mean()], 0.05, atol=0.025)
    width = band["obs_ci_upper"] - band["obs_ci_lower"]
    assert width[new["c"] > 1].mean() > 2.5 * width[new["c"] < -1].mean()


def test_the_interval_for_the_mean_includes_the_uncertainty_in_the_index(single_index_fit):
    """The two rows have the same index, and the second is far out along a predictor with no effect."""
    direction = single_index_fit.directions()["index1"]
    new = pd.DataFrame({"a": 50, "b": [0, -5 * direction["null"] / direction["b"]], "c": 0, "null": [0, 5]})
    prediction = single_index_fit.get_prediction(new)
    assert prediction.predicted_mean[1] == pytest.approx(prediction.predicted_mean[0])
    assert prediction.se_mean[1] > 2 * prediction.se_mean[0]


def test_a_heavier_observation_has_a_narrower_interval(data):
    result = adr.fit("I(mean + noise / sqrt(w)) ~ a + b", data, weights="w")
    light, heavy = (np.diff(result.get_prediction(data, weights=w).conf_int(obs=True)).mean() for w in (1, 4))
    assert light == pytest.approx(2 * 1.96, rel=0.15) and heavy == pytest.approx(light / 2, rel=0.1)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_intervals_for_counts_are_counts(data, family):
    rng, probability = np.random.default_rng(0), 1 / (1 + np.exp(-data["mean"]))
    size = 1 if family == "poisson" else 40
    y, new_y = (
        rng.poisson(40 * probability) if size == 1 else rng.binomial(40, probability) / 40 for _ in range(2)
    )
    result = adr.fit("y ~ a + b", data.assign(y=y, size=size), family=family, weights="size")
    lower, upper = result.get_prediction().conf_int(obs=True).T.to_numpy()
    assert_allclose(size * upper, np.round(size * upper))
    assert 0.93 < np.mean((lower <= new_y) & (new_y <= upper)) < 0.99


def test_anova(single_index_fit, double_index_fit):
    table = adr.anova(
        single_index_fit.update(". ~ b"), single_index_fit.update(". ~ a + b"), single_index_fit
    )
    assert list(table.index) == [1, 2, 3] and table.loc[3, "deviance"] == single_index_fit.deviance
    assert (
        np.isnan(table.loc[1, "pvalue"]) and table.loc[2, "pvalue"] < 1e-6 and table.loc[3, "pvalue"] > 0.05
    )
    assert table.loc[3, "cv_risk"] == pytest.approx(single_index_fit.risks.loc[1, "cv_risk"], rel=0.02)
    small = double_index_fit.update(dim=1)
    assert (
        adr.anova(small, double_index_fit).loc[2, "pvalue"] < 1e-3
        and adr.anova(double_index_fit, small).loc[2, "pvalue"] < 1e-3
    )
    assert adr.anova(single_index_fit, single_index_fit).loc[2, "pvalue"] > 0.2


def test_anova_refuses_fits_that_cannot_be_compared(single_index_fit, double_index_fit):
    for other, message in (
        (double_index_fit, "different responses"),
        (
            single_index_fit.update(subset="site > 0"),
            "different rows: 300 and 294|different rows: 294 and 300",
        ),
        (single_index_fit.update(weights="w"), "different weights"),
        (single_index_fit.update(offset="c"), "different offsets"),
        ("one", "Expected results"),
    ):
        with pytest.raises(adr.ADRError, match=message):
            adr.anova(single_index_fit, other)


def test_bootstrap(single_index_fit):
    bootstrap = single_index_fit.bootstrap(20)
    assert bootstrap.frequencies.sum() == pytest.approx(1) and bootstrap.frequencies[1] >= 0.8
    # With three free loadings of standard error s, the squared sine is about 3 s².
    expected = np.sqrt(3) * single_index_fit.bse[1, "c"] / 0.1 * 0.894
    assert np.sqrt(np.mean(bootstrap.distances**2)) == pytest.approx(expected, rel=0.35)
    assert bootstrap.draws[:3].equals(single_index_fit.bootstrap(3).draws)
    assert not bootstrap.draws[:3].equals(single_index_fit.bootstrap(3, random_state=1).draws)
    assert "Dimension chosen" in repr(bootstrap) and "Movement of the index" in bootstrap._repr_html_()


def test_bootstrap_of_noise_and_of_a_sparse_fit(null_fit, single_index_fit):
    bootstrap = null_fit.bootstrap(10)
    assert (
        bootstrap.frequencies[0] >= 0.7
        and bootstrap.distances.isna().all()
        and "Movement" not in repr(bootstrap)
    )
    inclusion = single_index_fit.update(sparse=True).bootstrap(8).inclusion
    assert (inclusion[["a", "b"]] == 1).all() and (inclusion[["c", "null"]] < 0.5).all()


def test_a_large_sample_is_tested_on_one_split(monkeypatch):
    # Every statistic is then near enough to the critical value to ask for another split.
    monkeypatch.setattr("adrstats._selection.dimension_tests._OPEN_RANGE", (-1e9, 1e9))
    a, b, noise = np.random.default_rng(0).normal(size=(3, 21_000))
    result = adr.fit("y ~ a + b", {"a": a, "b": b, "y": np.tanh(a + b) + noise})
    assert list(result.dimension_tests()["splits"]) == [1, 1]
    with pytest.raises(adr.Unavailable, match="one held-out split"):
        result.dimension_tests(repeats=2)


def test_null_predictor_when_dimension_equals_predictor_count(data):
    pvalues = adr.fit("y ~ u + null", data, dim=2).predictor_tests()["pvalue"]
    assert pvalues["null"] > 0.01
    assert pvalues["u"] < 1e-10


def test_null_exposure_with_linear_confounders(data):
    result = adr.fit("y ~ null", data, linear="u", dim=1)
    assert result.predictor_tests().loc["null", "pvalue"] > 0.01
