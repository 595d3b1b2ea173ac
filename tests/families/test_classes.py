"""The multinomial and the ordinal family."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import adrstats as adr
from adrstats._solvers import irls
from tests.families.simulation import TERMS, get_design, get_rows


def test_multinomial_is_mnlogit():
    rows = get_rows()
    expected = sm.MNLogit(rows["label"], sm.add_constant(get_design(rows))).fit(disp=0)
    result = adr.fit("label ~ 1", rows, linear=TERMS, family="multinomial")
    assert list(result.fittedvalues) == ["x", "y", "z"]
    assert_allclose(result.fittedvalues, expected.predict(), atol=1e-6)
    assert_allclose(result.params, expected.params[1:].to_numpy().ravel(), rtol=1e-5)
    assert_allclose(result.bse, expected.bse[1:].to_numpy().ravel(), rtol=0.12)
    assert (result.llf, result.aic) == pytest.approx((expected.llf, expected.aic))


@pytest.mark.parametrize(
    "recode",
    [
        lambda labels: pd.Categorical(labels, ["z", "x", "y"]),
        lambda labels: labels.map({"x": 7, "y": 2, "z": 30}),
    ],
    ids=["reordered", "coded"],
)
def test_multinomial_does_not_depend_on_the_reference_level(recode):
    rows = get_rows()[:300]
    expected = adr.fit("label ~ a + b + shift", rows, family="multinomial")
    actual = expected.update(data=rows.assign(label=recode(rows["label"])))
    assert actual.dim == expected.dim > 0
    assert_allclose(
        actual.fittedvalues[list(recode(pd.Series(list("xyz"))))], expected.fittedvalues, atol=1e-8
    )
    assert_allclose(actual.predictor_tests()["statistic"], expected.predictor_tests()["statistic"], atol=1e-4)


def test_many_coefficients_by_conjugate_gradients(monkeypatch):
    rows = get_rows().assign(label=lambda rows: pd.qcut(rows["y"], 10, labels=False) * 7 % 10)
    expected = adr.fit("label ~ 1", rows, linear=TERMS, family="multinomial")
    monkeypatch.setattr(irls, "_MIN_ITERATIVE_SIZE", 0)
    assert_allclose(expected.update().params, expected.params, atol=1e-5)


def test_two_classes_are_a_logistic_regression():
    expected = adr.fit("binary ~ 1", get_rows(), linear=TERMS, family="binomial")
    for family in ("multinomial", "ordinal"):
        assert_allclose(expected.update(family=family).params, expected.params, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "response", "rare"), [("multinomial", "label", "rare"), ("ordinal", "rating", 9)]
)
def test_class_with_one_row(family, response, rare):
    rows = get_rows()[:200].copy()
    rows.loc[0, response] = rare
    result = adr.fit(f"{response} ~ a + b", rows, family=family)
    assert result.fittedvalues[rare].mean() == pytest.approx(1 / 200, rel=0.3)
    assert_allclose(result.fittedvalues.sum(axis=1), 1)
    assert result.risks["cv_risk"].max() < 3.2


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize(("formula", "linear"), [("y ~ a + b", None), ("y ~ 1", "a + b")])
def test_separated_classes(family, formula, linear):
    rows = get_rows()[:200].assign(y=lambda rows: np.digitize(rows["a"], [-0.5, 0.5]))
    result = adr.fit(formula, rows, linear=linear, family=family)
    assert (result.fittedvalues.idxmax(axis=1) == rows["y"]).mean() > 0.98
    assert np.isfinite(result.coefficients()).all(axis=None)
    assert "separat" in str(result.summary())


def test_ordinal_is_ordered_model():
    rows = get_rows()
    model = OrderedModel(rows["rating"], get_design(rows), distr="logit", offset=rows["shift"].to_numpy())
    expected = model.fit(method="newton", disp=0)
    result = adr.fit("rating ~ offset(shift)", rows, linear=TERMS, family="ordinal")
    assert_allclose(result.params, expected.params[:4], rtol=1e-4)
    assert_allclose(result.bse, expected.bse[:4], rtol=1e-3)
    assert_allclose(result.fittedvalues, expected.predict(), atol=1e-5)
    assert (result.llf, result.aic) == pytest.approx((expected.llf, expected.aic))
    # The linear predictor is centred, and the thresholds with it.
    center = get_design(rows).mean() @ expected.params[:4]
    thresholds = model.transform_threshold_params(expected.params)[1:-1] - center
    assert_allclose(result.shape_parameters["estimate"], thresholds, atol=1e-4)
    gradient = np.append(-get_design(rows).mean(), [1, 0, 0])
    error = np.sqrt(gradient @ expected.cov_params() @ gradient)
    assert result.shape_parameters["se"].iloc[0] == pytest.approx(error, rel=1e-3)


def test_ordinal_errors_with_groups_are_the_sandwich():
    rows = get_rows()
    expected = OrderedModel(rows["rating"], get_design(rows), distr="logit").fit(method="newton", disp=0)
    scores = pd.DataFrame(expected.model.score_obs(expected.params.to_numpy())).groupby(rows["site"]).sum()
    errors = np.linalg.norm(scores.to_numpy() @ expected.cov_params().to_numpy(), axis=0)
    result = adr.fit("rating ~ 1", rows, linear=TERMS, family="ordinal", groups="site")
    assert_allclose(result.bse, errors[:4], rtol=0.05)


def test_ordinal_follows_the_order_of_the_categories():
    rows, names = get_rows(), ["low", "mid", "high", "top"]
    expected = adr.fit("rating ~ 1", rows, linear=TERMS, family="ordinal")
    rating = pd.Categorical.from_codes(3 - rows["rating"], names[::-1], ordered=True)
    actual = expected.update(data=rows.assign(rating=rating))
    assert_allclose(actual.params, -expected.params, rtol=1e-5)
    assert_allclose(actual.fittedvalues[names], expected.fittedvalues, atol=1e-6)


@pytest.mark.parametrize(("family", "response"), [("multinomial", "label"), ("ordinal", "rating")])
def test_weights_move_the_fit_as_copies_do(family, response):
    rows = get_rows()
    weighted = adr.fit(f"{response} ~ 1", rows, linear=TERMS, family=family, weights="copies")
    copied = weighted.update(data=rows.loc[rows.index.repeat(rows["copies"])], weights=None)
    assert_allclose(weighted.params, copied.params, rtol=1e-5)
