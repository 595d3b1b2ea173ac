"""The rule as Paris states it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adrstats as adr
from adrstats._solvers.holder.constraints import ConstraintBlock
from adrstats._terms.holder_link import Ball

N, P = 100, 4
FORMULA = "y ~ a + b + c + d"
LINK = adr.Holder(constant=1.3)


def draw_frame(mean, seed=0, n=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, P)), columns=list("abcd"))
    return frame.assign(y=frame.eval(mean) + 0.2 * rng.standard_normal(n))


DATA = draw_frame("abs(a) + abs(b)")


@cache
def get_fit(gamma=None):
    return adr.fit(FORMULA, DATA, select=adr.Threshold(gamma), link=LINK)


def compute_risks(result, data, p=P):
    """Empirical risks, as shares of the variance, from the predictions at each dimension."""
    squares = [np.mean((data.y - result.predict(dim=dim)) ** 2) for dim in range(p + 1)]
    return np.array(squares) / data.y.var(ddof=0)


@pytest.mark.parametrize(("gamma", "dim"), [(None, 2), (0.1, 1), (0.001, 0)])
def test_the_rule(gamma, dim):
    result = get_fit(gamma)
    shares = compute_risks(result, DATA)
    within = shares <= shares[P] + N ** -(gamma or 0.9 * 2 / (2 + P))
    assert result.dim == within.argmax() == dim


def test_the_last_risk_is_least_squares_on_all_the_predictors():
    x = DATA[list("abcd")].to_numpy()
    u = np.linalg.solve(np.linalg.cholesky(np.cov(x.T, bias=True)), x.T)
    y = DATA.y.to_numpy() / DATA.y.std(ddof=0)
    values = ConstraintBlock(u, np.zeros((N, 0)), Ball(1, 1.3, None)).solve_block(y, np.ones(N), 1e-8).values
    assert compute_risks(get_fit(), DATA)[P] == pytest.approx(np.mean((y - values) ** 2), rel=1e-5)
    assert np.mean((y - values) ** 2) > 1e-3


@pytest.mark.parametrize("index", ["sdr", "subset", "warped", "quadratic"])
@pytest.mark.parametrize("mean", ["0 * a", "sin(a + b) + c * d"])
def test_risks_are_nonincreasing(index, mean):
    data = draw_frame(mean, 1, 60)
    result = adr.fit(FORMULA, data, index, select="threshold", link=adr.Holder(0.7, 0.6))
    shares = compute_risks(result, data)
    assert (np.diff(shares) <= 1e-6).all()
    assert shares[P] < shares[1] < shares[0] == pytest.approx(1)


def test_the_table_and_the_summary():
    data = DATA[:60]
    result = adr.fit("y ~ a + b", data, select=adr.Threshold(0.45), link=LINK)
    assert_allclose(result.risks["risk"], compute_risks(result, data, 2) * data.y.var(ddof=0), rtol=1e-6)
    assert f"n^-0.45 = {60**-0.45:.3g} of the response's variance" in " ".join(str(result.summary()).split())


def test_the_unit_of_the_response_does_not_matter():
    result = adr.fit(FORMULA, DATA.assign(y=1e-3 * DATA.y), select="threshold", link=LINK)
    assert result.dim == get_fit().dim
    assert_allclose(1e3 * result.fittedvalues, get_fit().fittedvalues, atol=2e-3)


def test_it_implies_the_link_and_passes_its_exponent():
    data = draw_frame("abs(a + b)", 2, 60)
    result = adr.fit("y ~ a + b", data, select=adr.Threshold(beta=0.5))
    same = adr.fit("y ~ a + b", data, select="threshold", link=adr.Holder(0.5))
    assert result.dim == 1
    assert_array_equal(result.fittedvalues, same.fittedvalues)


def test_counts():
    data = DATA.assign(y=np.random.default_rng(3).poisson(np.exp(1 + 0.5 * (DATA.a - DATA.b))))
    result = adr.fit("y ~ a + b + c", data, select="threshold", link=adr.Holder(constant=1), family="poisson")
    assert result.dim == 1
    assert_allclose(np.abs(result.directions()["index1"]), [0.5**0.5, 0.5**0.5, 0], atol=0.12)


def test_max_dim_caps_the_choice_and_not_the_reference():
    result = adr.fit(FORMULA, DATA, select="threshold", link=LINK, max_dim=1)
    assert result.dim == 1
    assert compute_risks(result, DATA)[P] == pytest.approx(compute_risks(get_fit(), DATA)[P], rel=1e-5)


def test_saving(tmp_path):
    get_fit(0.1).save(tmp_path / "fit.adr")
    loaded = adr.load(tmp_path / "fit.adr")
    assert_array_equal(loaded.predict(DATA, dim=P), get_fit(0.1).predict(DATA, dim=P))
    assert loaded.update(data=DATA).dim == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": adr.Threshold(1 / 3)}, r"gamma must be below .* 0\.3333 for beta=1 and 4"),
        ({"select": adr.Threshold(0.25, 0.5)}, r"gamma must be below .* 0\.2 for beta=0\.5"),
        ({"select": adr.Threshold(0.25), "link": adr.Holder(0.5)}, r"gamma must be below .* 0\.2 "),
        ({"select": adr.Threshold(beta=1), "link": adr.Holder(0.5)}, "Give it once"),
        ({"link": adr.Smooth(k=10)}, "only the Hölder link"),
        ({"sparse": True}, "sparse cannot be True"),
        *(({"index": index}, "index must be one of") for index in ("single", "additive", "ppr", "auto")),
    ],
)
def test_refusals(options, message):
    with pytest.raises(adr.ADRError, match=message):
        adr.fit(FORMULA, DATA, **{"select": "threshold"} | options)


def test_too_many_predictors():
    wide = pd.DataFrame(np.random.default_rng(4).standard_normal((N, 32))).add_prefix("x")
    with pytest.raises(adr.ADRError, match="at most 30 predictor columns, and the formula has 31"):
        adr.fit("x0 ~ .", wide, select="threshold")


@pytest.mark.parametrize("gamma", [0, -0.1, 1, np.nan, "0.1"])
def test_gamma_that_no_p_allows(gamma):
    with pytest.raises(adr.ADRError, match="gamma"):
        adr.Threshold(gamma)
