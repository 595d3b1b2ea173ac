"""Intervals and tests in designs where the textbook formulas fail."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

import adrstats as adr


def simulate_predictors(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(row_count, 4)), columns=["a", "b", "c", "noise"]), rng


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ a + b"])
def test_a_level_with_one_row_has_the_error_of_one_observation(formula):
    data, rng = simulate_predictors(200)
    data = data.assign(y=np.tanh(data.a) + data.noise, g=["rare", *rng.choice(["p", "q"], 199)])
    result = adr.fit(formula, data, linear="g")
    assert result.bse["linear", "g[T.rare]"] == pytest.approx(result.scale**0.5, rel=0.15)
    assert result.get_prediction(data[:1]).se_mean.item() == pytest.approx(result.scale**0.5, rel=0.15)


def test_prediction_intervals_read_weights_from_new_data():
    data, rng = simulate_predictors(3000)
    data["variance"] = rng.choice([0.01, 4.0], len(data))
    data["y"] = data.a + np.sqrt(data.variance) * data.noise
    result, new = adr.fit("y ~ a + b", data[:1000], weights="1 / variance"), data[1000:]
    limits = result.get_prediction(new).conf_int(obs=True)
    assert_allclose(new.y.between(limits.lower, limits.upper).groupby(new.variance).mean(), 0.95, atol=0.025)
    assert_allclose(result.get_prediction(new, weights=1 / new.variance).conf_int(obs=True), limits)


def test_prediction_intervals_read_trials_from_new_data():
    data, rng = simulate_predictors(2400)
    data["trials"] = rng.choice([20, 500], len(data))
    data["successes"] = rng.binomial(data.trials, expit(data.a))
    data["failures"] = data.trials - data.successes
    result, new = adr.fit("cbind(successes, failures) ~ a + b", data[:400], family="binomial"), data[400:]
    limits = result.get_prediction(new).conf_int(obs=True)
    coverage = (new.successes / new.trials).between(limits.lower, limits.upper).groupby(new.trials).mean()
    assert coverage.between(0.93, 0.99).all()
    widths = (limits.upper - limits.lower).groupby(new.trials).mean()
    assert widths[20] / widths[500] == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("row_count", [60, 150])
def test_spectra_with_few_rows_for_each_wavelength(row_count):
    rng, wavelengths = np.random.default_rng(0), np.linspace(0, 1, 100)
    peaks = np.exp(-(((wavelengths - np.linspace(0.1, 0.9, 6)[:, None]) / 0.1) ** 2))
    concentrations = rng.normal(size=(row_count + 1000, 6))
    data = pd.DataFrame(
        concentrations @ peaks + 0.02 * rng.normal(size=(len(concentrations), 100))
    ).add_prefix("x")
    mean = 2 * np.tanh((concentrations[:, 1] - concentrations[:, 3]) / 2)
    data["y"] = mean + 0.2 * rng.normal(size=len(data))
    result, new = adr.fit("y ~ .", data[:row_count], dim=1, sparse=False), data[row_count:]
    band = result.get_prediction(new).summary_frame()
    assert 0.92 < new.y.between(band.obs_ci_lower, band.obs_ci_upper).mean() < 0.995
    assert (
        pd.Series(mean[row_count:], new.index).between(band.mean_ci_lower, band.mean_ci_upper).mean() > 0.88
    )
    assert band.mean_se.mean() < 0.35
    assert result.predictor_tests()["pvalue"].between(0, 1).all() and (result.bse > 0).all()


def test_null_pvalues_are_not_small_at_any_dimension():
    pvalues = []
    for seed in range(12):
        data, _ = simulate_predictors(200, seed)
        for dim in range(4):
            result = adr.fit("I(0.3 * a + noise) ~ a + b + c", data, dim=dim)
            pvalues += result.predictor_tests()["pvalue"][["b", "c"]].tolist()
    assert min(pvalues) > 0.001 and np.mean(np.array(pvalues) < 0.05) < 0.12


def test_a_predictor_test_is_of_the_size_of_the_glm_test():
    data, rng = simulate_predictors(1500)
    data["y"] = rng.binomial(1, expit(0.5 * data.a + data.b))
    actual = adr.fit("y ~ a", data, linear="b", family="binomial").predictor_tests().loc["a", "statistic"]
    assert actual == pytest.approx(smf.logit("y ~ a + b", data).fit(disp=0).tvalues["a"], rel=0.15)


def test_mean_intervals_cover_a_signal_too_weak_to_select():
    coverages, dims = [], []
    for seed in range(40):
        data, _ = simulate_predictors(200, seed)
        result = adr.fit("I(0.15 * a + noise) ~ a + b + c", data)
        limits = result.get_prediction().conf_int()
        coverages.append((0.15 * data.a).between(limits.lower, limits.upper).mean())
        dims.append(result.dim)
    assert dims.count(0) > 15 and 0.92 < np.mean(coverages) < 0.995


@pytest.mark.parametrize("method", ["bonferroni", "holm", "fdr_bh", "fdr_by"])
def test_adjusted_pvalues_agree_with_statsmodels(method):
    data, rng = simulate_predictors(150)
    data = data.assign(y=0.4 * data.a + 0.2 * data.b + data.pop("noise"), d=rng.normal(size=150))
    result = adr.fit("y ~ .", data, dim=1)
    for table in (
        result.predictor_tests(method),
        result.get_slopes(adjust=method),
        result.get_contrasts([{"a": 1}, {"b": 1}, {"c": "iqr"}], adjust=method),
    ):
        assert_allclose(table["adjusted_pvalue"], multipletests(table["pvalue"], method=method)[1])


def test_a_fold_with_a_straight_link_does_not_reject_the_true_dimension():
    """With so few rows, a fold often finds the link's curvature only at the next dimension."""
    statistics = []
    for seed in range(16):
        x = np.random.default_rng(seed).normal(size=(9, 50))
        index = (x[0] + x[1]) / 2**0.5
        data = {f"x{j}": x[j] for j in range(8)} | {"y": np.sin(1.5 * index) + 0.5 * index + 0.5 * x[8]}
        statistics.append(adr.fit("y ~ .", data, dim=1).dimension_tests(repeats=1).loc[1, "statistic"])
    assert np.mean(statistics) < 0.4
