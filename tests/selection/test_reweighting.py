import pickle

import numpy as np
import pytest

import adrstats as adr
from tests.selection.simulation import simulate_data

UNWEIGHTED = adr.Smooth(reweight=False)


def simulate_proportional_noise(seed):
    """Return data whose noise has a standard deviation of 0.3 times the mean, and that mean."""
    data, _, mean = simulate_data(lambda a, b: 1.2 + a * a + np.sin(b), 2, 400, 8, sd=1, seed=seed)
    return data.assign(y=mean + 0.3 * mean * (data.y - mean)), mean


def test_weighting_by_the_variance_lowers_the_error():
    errors = [
        [
            np.mean((adr.fit("y ~ .", data, link=link).fittedvalues - mean) ** 2)
            for link in ("smooth", UNWEIGHTED)
        ]
        for data, mean in map(simulate_proportional_noise, range(4))
    ]
    weighted, unweighted = np.mean(errors, axis=0)
    assert weighted < 0.7 * unweighted


def test_the_risk_stays_unweighted_and_the_summary_says_what_was_done():
    data = simulate_proportional_noise(0)[0]
    result, flipped, unweighted = (
        adr.fit("y ~ .", data),
        adr.fit("-y ~ .", data),
        adr.fit("y ~ .", data, link=UNWEIGHTED),
    )
    assert result.deviance == pytest.approx((result.resid**2).sum())
    np.testing.assert_allclose(flipped.fittedvalues, -result.fittedvalues, atol=1e-5)
    assert "rises with the mean" in repr(result)
    assert "falls with the mean" in repr(flipped)
    assert "with the mean" not in repr(unweighted)
    assert result.bse.mean() < 0.9 * unweighted.coefficients(pivots=result.pivots).iloc[:, 1].mean()


def test_a_loaded_fit_has_the_same_standard_errors():
    result = adr.fit("y ~ .", simulate_proportional_noise(1)[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).bse, result.bse)


def test_constant_variance_is_not_reweighted():
    data = simulate_data(np.exp, 1, 400, 6, noise=lambda rng, x: rng.standard_t(3, len(x)))[0]
    np.testing.assert_array_equal(adr.fit("y ~ .", data).resid, adr.fit("y ~ .", data, link=UNWEIGHTED).resid)


def test_reweight_is_checked():
    with pytest.raises(adr.ADRError, match="True or False"):
        adr.Smooth(reweight="no")
