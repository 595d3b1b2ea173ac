"""Each family's derivatives against finite differences of its loss."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from adrstats import Quantile
from adrstats._data.sample import Sample
from adrstats._families import FAMILIES, resolve_family
from adrstats._terms.random_intercept import RandomIntercepts
from tests.families.simulation import get_rows

ROW_COUNT, STEP = 40, 1e-4
# family, response columns
CASES = {
    "gaussian": ("gaussian", "y"),
    "multivariate": ("gaussian", ["y", "heavy", "spread"]),
    "binary": ("binomial", "binary"),
    "proportion": ("binomial", "share"),
    "poisson": ("poisson", "count"),
    "gamma": ("gamma", "positive"),
    "probit": (families.Binomial(links.Probit()), "binary"),
    "cloglog": (families.Binomial(links.CLogLog()), "share"),
    "poisson_sqrt": (families.Poisson(links.Sqrt()), "count"),
    "gamma_identity": (families.Gamma(links.Identity()), "positive"),
    "gaussian_log": (families.Gaussian(links.Log()), "positive"),
    "inverse_gaussian": (families.InverseGaussian(links.Log()), "positive"),
    "fixed_alpha": (families.NegativeBinomial(alpha=0.5), "count"),
    "fixed_power": (families.Tweedie(var_power=1.4), "amount"),
    "negative_binomial": ("negative_binomial", "count"),
    "tweedie": ("tweedie", "amount"),
    "beta": ("beta", "share"),
    "student_t": ("student_t", "heavy"),
    "quantile": (Quantile(0.8), "y"),
    "location_scale": ("location_scale", "spread"),
    "multinomial": ("multinomial", "rating"),
    "ordinal": ("ordinal", "rating"),
    "cox": ("cox", ["entry", "time", "event"]),
}
OBSERVED_HESSIANS = [
    "gaussian",
    "multivariate",
    "binary",
    "proportion",
    "poisson",
    "multinomial",
    "ordinal",
    "cox",
]


def create_case(name):
    """Return a family, weighted rows and a linear predictor away from the optimum."""
    family, columns = CASES[name]
    rows, rng = get_rows()[:ROW_COUNT], np.random.default_rng(0)
    y = rows[columns].to_numpy(float)
    family = resolve_family(family).bind_response(y, 4 if columns == "rating" else 0)
    sample = Sample(
        x=np.zeros((ROW_COUNT, 0)),
        z=np.ones((ROW_COUNT, 1)),
        y=y,
        weights=rows["weight"].to_numpy(),
        offset=np.zeros((ROW_COUNT, family.output_count)),
        units=np.arange(ROW_COUNT),
        terms=np.zeros(0, int),
        strata=rows["ward"].to_numpy() % 2,
        random_codes=rows[["rater"]].to_numpy(),
    )
    family = family.initialize_shape(sample)
    eta = family.compute_start(sample) + 0.3 * rng.normal(size=sample.offset.shape)
    return family.estimate_shape(sample, eta, 0.0), sample, eta


def draw_directions(eta):
    return np.random.default_rng(1).normal(size=(3, *eta.shape))


def differentiate_along(function, eta, direction):
    return (function(eta + STEP * direction) - function(eta - STEP * direction)) / (2 * STEP)


def test_every_registered_family_has_a_case():
    assert {create_case(name)[0].name for name in CASES} == set(FAMILIES)


@pytest.mark.parametrize("name", CASES)
def test_score_is_minus_half_the_gradient(name):
    family, sample, eta = create_case(name)
    derivatives = family.compute_derivatives(sample, eta)
    assert derivatives.loss == pytest.approx(family.compute_loss(sample, eta).sum())
    for direction in draw_directions(eta):
        slope = differentiate_along(lambda eta: family.compute_derivatives(sample, eta).loss, eta, direction)
        assert -2 * np.vdot(derivatives.score.T, direction) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("name", OBSERVED_HESSIANS)
def test_hessian_is_minus_the_jacobian_of_the_score(name):
    family, sample, eta = create_case(name)
    for direction in draw_directions(eta):
        change = differentiate_along(
            lambda eta: family.compute_derivatives(sample, eta).score, eta, direction
        )
        product = family.compute_derivatives(sample, eta).multiply_hessian(direction.T[:, None])[:, 0]
        assert_allclose(product, -change, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [name for name in CASES if create_case(name)[0].name in ("glm", "count", "binomial")]
    + ["negative_binomial", "tweedie"],
)
def test_fisher_weights_are_the_hessian_where_the_response_is_its_mean(name):
    """These scores are linear in the response, so that is the expected Hessian."""
    family, sample, eta = create_case(name)
    family = replace(family, is_binary=False) if family.name == "binomial" else family
    sample = replace(sample, y=family.compute_mean(eta)[:, 0])
    change = differentiate_along(lambda eta: family.compute_derivatives(sample, eta).score, eta, 1.0)
    assert_allclose(family.compute_derivatives(sample, eta).weights[0], -change, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("beta", (0, 1)),
        ("student_t", (-np.inf, np.inf)),
        ("location_scale", (-np.inf, np.inf)),
        ("tweedie", (0, np.inf)),
    ],
)
def test_likelihood_is_a_density_whose_information_is_the_weights(name, bounds):
    family, sample, eta = create_case(name)
    sample, eta = replace(sample.take_rows([0]), weights=np.ones(1)), eta[:1]

    def compute_moments(value):
        derivatives = family.compute_derivatives(replace(sample, y=np.array([value])), eta)
        return np.exp(-derivatives.loss / 2) * np.append(1, derivatives.score @ derivatives.score.T)

    moments = integrate.quad_vec(compute_moments, *bounds, epsrel=1e-6)[0]
    moments += compute_moments(0.0) if name == "tweedie" else 0
    assert_allclose(
        moments, np.append(1, family.compute_derivatives(sample, eta).weights), rtol=1e-4, atol=1e-6
    )


def test_location_scale_score_with_an_uncertain_mean():
    family, sample, eta = create_case("location_scale")
    family, direction = family.estimate_shape(sample, eta, 10.0), draw_directions(eta)[0]
    slope = differentiate_along(lambda eta: family.compute_loss(sample, eta).sum(), eta, direction)
    assert -2 * np.vdot(family.compute_derivatives(sample, eta).score.T, direction) == pytest.approx(
        slope, rel=1e-5
    )
    assert family.compute_loss(sample, eta).sum() == pytest.approx(family.compute_risk(sample, eta).sum())


def test_quantile_weights_are_the_hessian_plus_a_small_floor():
    family, sample, eta = create_case("quantile")
    change = differentiate_along(lambda eta: family.compute_derivatives(sample, eta).score[0], eta, 1.0)
    weights = family.compute_derivatives(sample, eta).weights[0, 0]
    assert_allclose(weights + change, 0.02 * family.compute_expected_weights(sample, eta, weights), rtol=1e-3)


def test_negative_binomial_loss_is_scipys():
    family, sample, eta = create_case("negative_binomial")
    logs = stats.nbinom.logpmf(sample.y, 1 / family.alpha, 1 / (1 + family.alpha * np.exp(eta[:, 0])))
    assert_allclose(family.compute_loss(sample, eta), -2 * sample.weights * logs)


@pytest.mark.parametrize("name", CASES)
def test_mean_jacobian(name):
    family, _, eta = create_case(name)
    direction = draw_directions(eta)[0]
    product = (family.compute_mean_jacobian(eta) @ direction[:, :, None])[:, :, 0]
    assert_allclose(product, differentiate_along(family.compute_mean, eta, direction), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", ["cox", "ordinal"])
def test_pullback_of_coupled_weights(name):
    family, sample, eta = create_case(name)
    direction, cotangent = draw_directions(eta)[:2]
    change = differentiate_along(
        lambda eta: family.compute_derivatives(sample, eta).weights[0, 0], eta, direction
    )
    gradient = family.compute_derivatives(sample, eta).pull_back_weights(cotangent[:, 0])
    assert gradient @ direction[:, 0] == pytest.approx(cotangent[:, 0] @ change, rel=1e-4)


@pytest.mark.parametrize("name", ["cox", "ordinal"])
def test_row_scores_are_derivatives_in_the_log_weights(name):
    family, sample, eta = create_case(name)
    if name == "cox":  # Efron's method averages the weights of tied events
        sample = replace(sample, y=sample.y + np.outer(np.arange(ROW_COUNT) / 100, [0, 1, 0]))
    values, direction = draw_directions(eta)[:2, :, 0]

    def compute_score(logs):
        return family.compute_derivatives(replace(sample, weights=np.exp(logs)), eta).score[0] @ values

    scores = family.compute_derivatives(sample, eta).compute_row_scores(values[None])[0]
    expected = differentiate_along(compute_score, np.log(sample.weights), direction)
    assert scores @ direction == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "gaussian",
        "binary",
        "probit",
        "poisson",
        "gamma",
        "negative_binomial",
        "tweedie",
        "beta",
        "student_t",
        "quantile",
        "ordinal",
        "cox",
    ],
)
def test_score_with_random_intercepts_profiled_out(name):
    family, sample, eta = create_case(name)
    term = RandomIntercepts((12,), np.zeros(1))
    direction = draw_directions(eta)[0]
    slope = differentiate_along(
        lambda eta: term.fit_effects(family, sample, eta).derivatives.loss, eta, 10 * direction
    )
    score = term.fit_effects(family, sample, eta).derivatives.score
    assert -20 * np.vdot(score.T, direction) == pytest.approx(slope, rel=1e-3)
