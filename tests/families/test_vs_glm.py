"""With only linear terms, a fit is statsmodels' GLM."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import adrstats as adr
from adrstats._solvers import irls
from tests.families.simulation import TERMS, get_rows

SCALE_FAMILIES = [
    *(families.Gaussian(link) for link in (links.Identity(), links.Log(), links.InversePower())),
    *(
        families.Gamma(link, check_link=False)
        for link in (links.Log(), links.Identity(), links.InversePower())
    ),
    *(
        families.InverseGaussian(link, check_link=False)
        for link in (links.InverseSquared(), links.InversePower(), links.Identity(), links.Log())
    ),
    *(families.Poisson(link, check_link=False) for link in (links.Log(), links.Identity(), links.Sqrt())),
    *(
        families.Tweedie(link, power)
        for link, power in [(links.Log(), 1.5), (links.Power(0.5), 1.2), (links.Log(), 2.5)]
    ),
]
COUNT_FAMILIES = [
    families.NegativeBinomial(link, 0.5, check_link=False)
    for link in (links.Log(), links.Identity(), links.Power(0.5), links.NegativeBinomial(0.5))
]
BINOMIAL_FAMILIES = [
    families.Binomial(link, check_link=False)
    for link in (
        links.Logit(),
        links.Probit(),
        links.Cauchy(),
        links.CLogLog(),
        links.LogLog(),
        links.Log(),
        links.LogC(),
        links.Identity(),
    )
]


def format_family(family):
    return f"{type(family).__name__}-{type(family.link).__name__}"


def fit_glm(formula, rows, family, **keywords):
    """Return statsmodels' fit from a constant start, since its own start can leave the link's domain."""
    with warnings.catch_warnings(action="ignore"):
        model = smf.glm(formula, rows, family=family, **keywords)
        start = np.append(family.link(model.endog.mean()), np.zeros(model.exog.shape[1] - 1))
        result = model.fit(start_params=start, tol_criterion="params", atol=0, rtol=1e-9)
    assert result.converged
    return result


@pytest.mark.parametrize("family", SCALE_FAMILIES, ids=format_family)
def test_fit_follows_the_unit_of_the_response(family):
    rows = get_rows()[:200]
    expected = fit_glm(f"positive ~ {TERMS}", rows, family).fittedvalues
    for unit in (1e-6, 1e-3, 1, 1e3, 1e6):
        result = adr.fit("y ~ 1", rows.assign(y=unit * rows["positive"]), linear=TERMS, family=family)
        assert_allclose(result.fittedvalues, unit * expected, rtol=1e-4)


@pytest.mark.parametrize("family", SCALE_FAMILIES + COUNT_FAMILIES + BINOMIAL_FAMILIES, ids=format_family)
def test_coefficients_deviance_and_residuals(family):
    rows = (
        get_rows()
        .assign(
            y=lambda rows: (
                0.4 + rows["positive"].clip(15, 35) / 100 > rows["shift"] + 0.5
                if isinstance(family, families.Binomial)
                else rows["positive"].clip(18).round()
            )
        )
        .astype({"y": float})
    )
    expected = fit_glm("y ~ a + b", rows, family, var_weights=rows["copies"])
    result = adr.fit("y ~ 1", rows, linear="a + b", family=family, weights="copies")
    assert_allclose(result.params, expected.params[1:], rtol=1e-4)
    assert result.deviance == pytest.approx(expected.deviance, rel=1e-7)
    assert result.scale == pytest.approx(expected.scale, rel=1e-5)
    assert_allclose(result.resid_pearson, expected.resid_pearson, rtol=1e-3, atol=1e-4)
    assert_allclose(result.resid_deviance, expected.resid_deviance, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "family", "response"),
    [
        ("binomial", families.Binomial(), "binary"),
        ("poisson", families.Poisson(), "count"),
        ("gamma", families.Gamma(links.Log()), "positive"),
    ],
)
def test_named_family_with_an_offset(name, family, response):
    rows = get_rows()
    expected = smf.glm(f"{response} ~ a + b", rows, family=family, offset=rows["shift"]).fit(tol=1e-12)
    result = adr.fit(f"{response} ~ offset(shift)", rows, linear="a + b", family=name)
    scale = expected.deviance / len(rows) if name == "gamma" else 1.0
    assert_allclose(result.fittedvalues, expected.fittedvalues, rtol=1e-5)
    assert result.llf == pytest.approx(family.loglike(rows[response], expected.fittedvalues, scale=scale))
    assert result.update(family=family).params.equals(result.params)


def test_named_families_do_not_import_statsmodels():
    code = (
        "import sys, adrstats as adr\n"
        "for family, y in [('binomial', 'dole'), ('poisson', 'tv_news'), ('gamma', 'age')]:\n"
        "    adr.fit(f'{y} ~ income + party', adr.datasets.load('election')[:100], family=family)\n"
        "sys.exit('statsmodels' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


@pytest.mark.parametrize("link", [links.Log(), links.Identity()], ids=["log", "identity"])
@pytest.mark.parametrize("seed", range(12))
def test_bounded_link_reaches_the_maximum_likelihood(link, seed):
    """The probabilities come near 1, where unchecked steps diverge. At 1 itself the solver may warn."""
    rng = np.random.default_rng(seed)
    a = rng.uniform(size=300)
    y = rng.binomial(1, 0.17 * np.exp(1.7 * a))

    def compute_loss(coef):
        mean = link.inverse(coef[0] + coef[1] * a)
        return -np.log(np.where(y, mean, 1 - mean)).sum() if 0 < mean.min() <= mean.max() < 1 else np.inf

    expected = minimize(compute_loss, [link(y.mean()), 0], method="Nelder-Mead", options={"fatol": 1e-9})
    family = families.Binomial(link, check_link=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = adr.fit("y ~ 1", pd.DataFrame({"a": a, "y": y}), linear="a", family=family)
    assert result.converged == (not caught)
    assert result.converged or result.fittedvalues.max() == pytest.approx(1)
    assert result.llf == pytest.approx(-expected.fun, abs=1e-3)


def test_binomial_subclass_behaves_as_binomial():
    class Labelled(families.Binomial):
        pass

    rows = get_rows()[:300]
    expected, actual = (
        adr.fit("binary ~ a + b", rows, family=family).get_prediction(rows).summary_frame()
        for family in (families.Binomial(), Labelled())
    )
    assert_allclose(actual, expected, rtol=1e-6)
    assert actual.max(axis=None) <= 1


def test_poisson_with_a_wide_range_of_means():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    result = adr.fit("y ~ a + b + c", rows.assign(y=rng.poisson(np.exp(1 + 2 * rows["a"]))), family="poisson")
    assert result.dim == 1
    assert np.median(np.abs(result.predict(which="linear") - 1 - 2 * rows["a"])) < 0.1


def test_non_convergence_is_reported(monkeypatch):
    monkeypatch.setattr(irls, "_MAX_ITERATIONS", 1)
    with pytest.warns(adr.ADRWarning, match="did not converge.*iteration limit"):
        result = adr.fit("count ~ 1", get_rows(), linear=TERMS, family="poisson")
    assert not result.converged
    assert "converge" in str(result.summary())
