"""Every family finds a two-dimensional index, and estimates its link."""

import numpy as np
import pytest
from scipy.special import expit

import adrstats as adr
from tests.families.simulation import draw_index_rows

ROW_COUNT = 800
# Each draws a response whose linear predictor is eta, up to a constant.
SAMPLERS = {
    "ordinal": lambda rng, eta: np.digitize(eta + rng.logistic(size=ROW_COUNT), [-1.5, 0, 1.5]),
    "cox": lambda rng, eta: rng.exponential(np.exp(-eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta))),
    "tweedie": lambda rng, eta: rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2)),
    "beta": lambda rng, eta: rng.beta(20 * expit(eta), 20 * expit(-eta)).clip(1e-9, 1 - 1e-9),
    "student_t": lambda rng, eta: eta + 0.5 * rng.standard_t(1.5, ROW_COUNT),
    adr.Quantile(0.8): lambda rng, eta: eta + 0.6 * rng.exponential(size=ROW_COUNT),
}


@pytest.mark.parametrize("family", SAMPLERS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_single_output(family, seed):
    rows, eta, rng = draw_index_rows(ROW_COUNT, seed)
    response = "Surv(y, y < 4)" if family == "cox" else "y"
    result = adr.fit(f"{response} ~ .", rows.assign(y=SAMPLERS[family](rng, eta)), family=family)
    assert result.dim == 2
    assert np.var(result.predict(which="linear") - eta) < 0.15 * np.var(eta)


def test_classes_and_several_responses_share_the_index():
    rows, eta, rng = draw_index_rows(ROW_COUNT, seed=0)
    means = np.column_stack([eta, np.abs(rows["x2"] - rows["x3"]) - 1, 0 * eta])
    classes = adr.fit(
        "y ~ .",
        rows.assign(y=(2 * means + rng.gumbel(size=means.shape)).argmax(axis=1)),
        family="multinomial",
    )
    y1, y2, y3 = (means + rng.normal(size=means.shape)).T
    responses = adr.fit("cbind(y1, y2, y3) ~ .", rows.assign(y1=y1, y2=1000 * y2, y3=y3))
    assert classes.dim == responses.dim == 2
    assert np.mean((responses.fittedvalues / [1, 1000, 1] - means) ** 2) < 0.04
