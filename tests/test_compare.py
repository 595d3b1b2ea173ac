"""`adr.compare` and its baselines."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import adrstats as adr
from adrstats._data.folds import assign_folds
from adrstats._estimation.baselines import score_kernel, score_neighbors

ROW_COUNT = 150
FORMULA = "y ~ a + b + c"


def simulate_data(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((ROW_COUNT, 3)), columns=["a", "b", "c"])
    return frame.assign(
        y=10 * np.abs(frame.a + frame.b) + 2 * rng.standard_normal(ROW_COUNT),
        w=rng.uniform(0.5, 2, ROW_COUNT),
        t=(exposure := rng.uniform(0.2, 5, ROW_COUNT)),
        count=rng.poisson(exposure * np.exp(0.7 * frame.a)),
        hit=rng.binomial(1, 1 / (1 + np.exp(-2 * frame.a))),
    )


DATA = simulate_data()


@cache
def get_fit(index="sdr"):
    return adr.fit(FORMULA, DATA, index, max_dim=2)


@cache
def get_table():
    return adr.compare(get_fit(), get_fit("additive"))


def get_fold_labels(result, data):
    """Return each row's fold, in the data's order."""
    estimate, labels = result._fitted.estimate, np.empty(len(data), int)
    labels[estimate.data.order[0]] = assign_folds(estimate.sample, estimate.options.seed)
    return labels


def predict_held_out(result, data, predict):
    labels = get_fold_labels(result, data)
    return pd.concat([predict(data[labels != k], data[labels == k]) for k in range(5)]).sort_index()


def test_the_table():
    table = get_table()
    assert list(table.index) == ["sdr", "additive", "kernel", "knn", "ols"]
    assert list(table.columns) == ["dim", "cv_risk", "cv_se", "gap", "gap_se", "tuning"]
    assert list(table.dim.isna()) == [False, False, True, True, True]
    assert list(table.loc["sdr", ["dim", "gap", "gap_se", "tuning"]]) == [1, 0, 0, "dim 1"]
    assert table.cv_risk["sdr"] == pytest.approx(4, rel=0.3)
    assert 2 * table.cv_risk["sdr"] < table.cv_risk["kernel"] < table.cv_risk["ols"] / 2
    assert_allclose(table.gap, table.cv_risk - table.cv_risk.min(), atol=1e-9)


def test_a_fit_has_the_risk_that_it_reports_itself():
    result = adr.fit(FORMULA, DATA, dim=1)
    assert adr.compare(result, baselines=()).cv_risk["sdr"] == pytest.approx(
        result.risks.cv_risk[1], rel=0.02
    )


def test_risks_errors_and_gaps_against_their_definitions():
    data = DATA.assign(y=DATA.y + 8 * DATA.c)
    null = adr.fit(FORMULA, data, dim=0)
    means = predict_held_out(null, data, lambda training, new: pd.Series(training.y.mean(), new.index))
    lines = predict_held_out(
        null, data, lambda training, new: sm.OLS.from_formula(FORMULA, training).fit().predict(new)
    )
    first, second = (data.y - means) ** 2, (data.y - lines) ** 2
    table = adr.compare(null, baselines="ols")
    assert_allclose(table.cv_risk, [first.mean(), second.mean()])
    assert_allclose(table.cv_se, [first.sem(), second.sem()])
    assert_allclose(table.gap_se, [(first - second).sem(), 0])


def test_weighted_least_squares():
    result = adr.fit(FORMULA, DATA, dim=0, weights="w")
    lines = predict_held_out(
        result,
        DATA,
        lambda training, new: sm.WLS.from_formula(FORMULA, training, weights=training.w).fit().predict(new),
    )
    expected = np.average((DATA.y - lines) ** 2, weights=DATA.w)
    assert adr.compare(result, baselines="ols").cv_risk["ols"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("response", "family", "offset"),
    [("count", sm.families.Poisson(), 1), ("hit", sm.families.Binomial(), 0)],
)
def test_other_families(response, family, offset):
    formula, data = f"{response} ~ a + b + c", DATA.assign(o=offset * np.log(DATA.t))
    result = adr.fit(formula, data, dim=0, family=family, offset="o")

    def glm(training, new):
        return (
            sm.GLM.from_formula(formula, training, family=family, offset=training.o)
            .fit()
            .predict(new, offset=new.o)
        )

    risks = adr.compare(result).cv_risk
    assert risks["glm"] == pytest.approx(
        family.deviance(data[response], predict_held_out(result, data, glm)) / ROW_COUNT
    )
    assert (
        risks["glm"] < risks[["kernel", "knn"]].min() <= risks[["kernel", "knn"]].max() < 0.9 * risks["sdr"]
    )


def score_baseline(score):
    """Return a baseline's score on the last 40 rows, with the training rows and those."""
    estimate = get_fit()._fitted.estimate
    sample, is_held_out = estimate.sample, np.arange(ROW_COUNT) >= 110
    fold_score = score(estimate.model.likelihood, sample, is_held_out)
    return fold_score, sample.take_rows(~is_held_out), sample.take_rows(is_held_out)


def test_kernel_against_its_definition():
    (risks, bandwidth), training, new = score_baseline(score_kernel)

    def compute_average(x, bandwidth, own=0):
        weights = np.exp(-cdist(x, training.x, "sqeuclidean") / (2 * bandwidth**2)) * (1 - own)
        return weights @ training.y / weights.sum(axis=1)

    def compute_risk(bandwidth):
        return np.mean((training.y - compute_average(training.x, bandwidth, np.eye(len(training)))) ** 2)

    assert_allclose(risks, (new.y - compute_average(new.x, bandwidth)) ** 2)
    assert compute_risk(bandwidth) < 1.02 * min(map(compute_risk, np.geomspace(0.1, 3, 60)))


def test_neighbors_against_scikit_learn():
    (risks, k), training, new = score_baseline(score_neighbors)
    models = [KNeighborsRegressor(k).fit(training.x, training.y) for k in range(1, 7)]
    best = min(models, key=lambda model: np.mean((training.y - model.predict(None)) ** 2))
    assert k == best.n_neighbors
    assert_allclose(risks, (new.y - best.predict(new.x)) ** 2)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"offset": "3 * t"}])
def test_a_scikit_learn_regressor_equals_the_built_in_baseline(options):
    estimator = LinearRegression()
    risks = adr.compare(adr.fit(FORMULA, DATA, dim=0, **options), baselines=["ols", estimator]).cv_risk
    assert risks["LinearRegression"] == pytest.approx(risks["ols"])
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(("response", "family"), [("hit", "binomial"), ("level", "multinomial")])
def test_a_scikit_learn_classifier_equals_the_built_in_baseline(response, family):
    data = DATA.assign(level=np.array(["z", "x", "y"])[DATA.hit + (DATA.w > 1.2)])
    result = adr.fit(f"{response} ~ a + b + c", data, dim=0, family=family)
    risks = adr.compare(
        result, baselines={"glm": "ols", "logistic": LogisticRegression(alpha=0, tol=1e-8)}
    ).cv_risk
    assert risks["logistic"] == pytest.approx(risks["glm"], rel=1e-3)


def test_a_scikit_learn_regressor_predicts_rates_under_an_exposure():
    result = adr.fit("count ~ a + b + c", DATA, dim=0, family="poisson", offset="log(t)")
    risks = adr.compare(result, baselines=DummyRegressor()).cv_risk
    assert risks["DummyRegressor"] == pytest.approx(risks["sdr"], rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "baseline", "message"),
    [
        (FORMULA, {}, LogisticRegression(), "is a classifier"),
        (FORMULA, {"weights": "w"}, KNeighborsRegressor(), "no sample_weight"),
        ("hit ~ a", {"family": "multinomial"}, LinearRegression(), "must be a classifier"),
        ("Surv(t, hit) ~ a", {}, LinearRegression(), "predicts a mean"),
    ],
)
def test_unsuitable_baselines_are_refused(formula, options, baseline, message):
    with pytest.raises(adr.ADRError, match=message):
        adr.compare(adr.fit(formula, DATA, dim=0, **options), baselines=[baseline])


@pytest.mark.parametrize("function", [adr.compare, adr.anova])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            {"family": sm.families.NegativeBinomial(alpha=0.5)},
            {"family": sm.families.NegativeBinomial(alpha=2.0)},
            "different families",
        ),
        ({"family": "poisson"}, {"family": "gaussian"}, "different families"),
        ({"family": adr.Quantile(0.5)}, {"family": adr.Quantile(0.9)}, "different families"),
        ({"family": "poisson"}, {"family": "poisson", "offset": "log(t)"}, "different offsets"),
    ],
)
def test_incomparable_likelihoods_are_refused(function, first, second, message):
    with pytest.raises(adr.ADRError, match=message):
        function(*(adr.fit("count ~ a", DATA, dim=0, **options) for options in (first, second)))


def test_folds_are_shared_whatever_the_seeds_and_the_order_of_terms():
    fits = [adr.fit(f, DATA, dim=0, random_state=k) for k, f in enumerate([FORMULA, "y ~ c + a"])]
    table = adr.compare(fits, baselines=())
    assert list(table.index) == ["sdr (1)", "sdr (2)"]
    assert_allclose(table[["gap", "gap_se"]], 0, atol=1e-9)


def test_baselines_see_each_column_of_any_fit_once():
    whole = adr.fit(FORMULA, DATA, dim=0)
    some = [adr.fit("y ~ b", DATA, dim=0, linear="c"), adr.fit("y ~ I(-2 * b) + a", DATA, dim=0)]
    assert_allclose(adr.compare(*some, whole).cv_risk[-3:], adr.compare(whole).cv_risk[-3:])
    assert_allclose(adr.compare(*some[::-1], whole).cv_risk[-3:], adr.compare(whole).cv_risk[-3:])


def test_groups_stay_whole():
    """Each group has its own x and its own level, which says nothing of any other group's."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.standard_normal((30, 4)).repeat(5, axis=0), columns=["a", "b", "c", "y"])
    data = (data + 0.02 * rng.standard_normal(data.shape)).assign(g=np.arange(ROW_COUNT) // 5)
    ungrouped, grouped = (adr.compare(adr.fit(FORMULA, data, dim=0, groups=groups)) for groups in (None, "g"))
    assert (ungrouped.cv_risk[["kernel", "knn"]] < 0.1 * data.y.var()).all()
    assert (grouped.cv_risk > 0.8 * data.y.var()).all()
    assert grouped.cv_se["sdr"] > 2 * ungrouped.cv_se["sdr"]


def test_the_same_numbers_for_any_n_jobs():
    assert_frame_equal(adr.compare(get_fit(), get_fit("additive"), n_jobs=2), get_table(), check_exact=True)


def test_names():
    link = adr.fit(FORMULA, DATA, dim=1, link=adr.Holder(constant=1.7))
    assert list(adr.compare(link, baselines="knn").index) == ["sdr, holder", "knn"]
    assert list(adr.compare({"flat": link.update(dim=0)}, baselines=["ols", "ols"]).index) == ["flat", "ols"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: adr.compare(), "at least one"),
        (lambda result: adr.compare(result, DATA), "got DataFrame"),
        (lambda result: adr.compare(result, baselines=["kernal"]), "kernel"),
        (lambda result: adr.compare(result, baselines=3), "list of names"),
        (lambda result: adr.compare({"knn": result}), "Rename"),
        (lambda result: adr.compare(result, result.update(data=DATA[1:])), "different rows"),
        (lambda result: adr.compare(result, result.update("w ~ .")), "different responses"),
        (lambda result: adr.compare(result, result.update(weights="w")), "different weights"),
        (lambda result: adr.compare(result.remove_data()), "data"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(adr.ADRError, match=message):
        call(adr.fit(FORMULA, DATA, dim=0))
