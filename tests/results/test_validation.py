"""`get_validation`, against scikit-learn's metrics of the same held-out predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics

import adrstats as adr


@pytest.fixture(scope="module")
def binary_fit(data):
    hits = np.random.default_rng(0).binomial(1, expit(2 * data["mean"]))
    return adr.fit("hit ~ a + b", data.assign(hit=hits), family="binomial", weights="w")


def test_regression_metrics(single_index_fit, data):
    validation, risk = single_index_fit.get_validation(), single_index_fit.risks.loc[1, "cv_risk"]
    assert validation.metrics["RMSE"] == pytest.approx(risk**0.5) == pytest.approx(0.6, rel=0.1)
    assert validation.metrics["R-squared"] == pytest.approx(1 - risk / data["y"].var(ddof=0))
    assert validation.metrics["MAE"] == pytest.approx((2 * risk / np.pi) ** 0.5, rel=0.05)
    assert validation.dimensions[1] == validation.dimensions.sum() == 1
    assert "5-fold cross-validation" in repr(validation) and "<table" in validation._repr_html_()


def test_held_out_metrics_expose_an_overfitted_model():
    x = np.random.default_rng(0).normal(size=(41, 80))
    result = adr.fit(
        "y ~ 1",
        {f"x{j}": x[j] for j in range(40)} | {"y": x[40]},
        linear=" + ".join(f"x{j}" for j in range(40)),
    )
    assert result.rsquared > 0.3 and result.get_validation().metrics["R-squared"] < 0


def test_classification_metrics(binary_fit):
    sample, means, *_ = binary_fit._fitted.estimate.get_held_out()
    actual, probabilities = binary_fit.get_validation().metrics, means[:, 0]
    for name, function, predicted in (
        ("log loss", metrics.log_loss, probabilities),
        ("AUC", metrics.roc_auc_score, probabilities),
        ("Brier score", metrics.brier_score_loss, probabilities),
        ("accuracy", metrics.accuracy_score, probabilities > 0.5),
    ):
        assert actual[name] == pytest.approx(function(sample.y, predicted, sample_weight=sample.weights))


def test_multinomial_metrics(data):
    result = adr.fit(
        "g ~ a + b", data.assign(g=np.digitize(data["u"] + data["noise"], [-1, 1])), family="multinomial"
    )
    sample, means, *_ = result._fitted.estimate.get_held_out()
    actual = result.get_validation().metrics
    assert actual["log loss"] == pytest.approx(metrics.log_loss(sample.y, means))
    assert actual["AUC"] == pytest.approx(metrics.roc_auc_score(sample.y, means, multi_class="ovr"))


def test_concordance_counts_comparable_pairs(data):
    rows = data.assign(time=np.ceil(5 * np.exp(data["noise"] - data["u"])), event=data["null"] > -0.5)
    result = adr.fit("Surv(time, event) ~ a + b", rows)
    estimate = result._fitted.estimate
    hazards, rows = estimate.get_held_out().means[:, 0], rows.iloc[estimate.data.order[0]]
    time, event = rows["time"].to_numpy(), rows["event"].to_numpy()
    is_comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    expected = (1 + np.sign(hazards[:, None] - hazards)[is_comparable].mean()) / 2
    assert result.get_validation().metrics["concordance"] == pytest.approx(expected)


def test_several_responses_have_a_column_each(data):
    table = (
        adr.fit("cbind(y, mean) ~ a + b", data.assign(mean=data["mean"] + data["null"]), dim=1)
        .get_validation()
        .metrics
    )
    assert list(table) == ["y", "mean"]
    assert_allclose(table.loc["RMSE"], [0.6, 1], rtol=0.1)


def test_calibration(binary_fit):
    table = binary_fit.get_validation().get_calibration()
    assert list(table) == ["predicted", "observed", "se", "rows"] and table["rows"].sum() == 300
    assert table["predicted"].is_monotonic_increasing
    assert_allclose(table["observed"], table["predicted"], atol=0.2)
    assert (table["se"] > 0).all()
