"""The fitted link against the full convex programme, solved by other means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit

import adrstats as adr
from adrstats._solvers.holder.constraints import ConstraintBlock
from adrstats._solvers.holder.profile import EXACT_SLACK, HolderProblem, WarmStart
from adrstats._terms.holder_link import Ball

N = 36
FORMULA = "y ~ a + b + c"


def draw_frame(seed, n=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 4)), columns=["a", "b", "c", "z"])
    mean = np.abs(frame.a + frame.b) + np.sin(frame.c) + 0.5 * frame.z
    return frame.assign(
        y=mean + 0.3 * rng.standard_normal(n),
        w=rng.uniform(0.2, 3, n),
        count=rng.poisson(np.exp(0.6 * mean)),
        success=rng.binomial(1, expit(2 * (mean - 1))),
        size=rng.gamma(4, np.exp(0.5 * mean) / 4),
    )


def compute_distances(index, weights=None):
    """Between the rows, once the index is whitened."""
    index = np.asarray(index).reshape(len(index), -1)
    covariance = np.atleast_2d(np.cov(index.T, aweights=weights, bias=True))
    return cdist(index, index, "mahalanobis", VI=np.linalg.inv(covariance))


def solve_full_program(loss, block_moduli, linear=None, bound=None):
    """The sum of blocks and linear terms with the least loss, by SLSQP with every pair's constraint."""
    n = len(block_moduli[0])
    linear = np.zeros((n, 0)) if linear is None else linear
    design = np.hstack([*(np.eye(n) for _ in block_moduli), linear])
    first, second = np.nonzero(1 - np.eye(n))
    unit = np.eye(design.shape[1])
    rows = np.vstack([unit[k * n + first] - unit[k * n + second] for k in range(len(block_moduli))])
    limits = np.concatenate([moduli[first, second] for moduli in block_moduli])

    def evaluate_objective(x):
        value, slope = loss(design @ x)
        return value, slope @ design

    found = minimize(
        evaluate_objective,
        np.zeros(design.shape[1]),
        jac=True,
        method="SLSQP",
        bounds=[(None if bound is None else -bound, bound)] * (n * len(block_moduli))
        + [(None, None)] * linear.shape[1],
        constraints={"type": "ineq", "fun": lambda x: limits - rows @ x, "jac": lambda _: -rows},
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert (rows @ found.x <= limits + 1e-7).all()
    return design @ found.x


def create_squared_loss(y, weights=1.0):
    y, weights = np.asarray(y), np.asarray(weights)
    return lambda eta: (np.sum(weights * (y - eta) ** 2) / 2, weights * (eta - y))


@pytest.mark.parametrize(("dim", "beta"), [(1, 1), (1, 0.5), (2, 1), (2, 0.3), (3, 0.8)])
def test_least_squares(dim, beta):
    data = draw_frame(dim)
    result = adr.fit(FORMULA, data, dim=dim, link=adr.Holder(beta, 0.7))
    moduli = 0.7 * data.y.std(ddof=0) * compute_distances(result.transform()) ** beta
    assert_allclose(result.fittedvalues, solve_full_program(create_squared_loss(data.y), [moduli]), atol=1e-3)
    assert result.resid.std() > 0.05
    assert result.converged


def test_weights_and_linear_terms():
    data = draw_frame(4)
    result = adr.fit(FORMULA, data, dim=2, link=adr.Holder(constant=0.8), weights="w", linear="z")
    deviation = np.sqrt(np.cov(data.y, aweights=data.w, bias=True))
    moduli = 0.8 * deviation * compute_distances(result.transform(), data.w)
    expected = solve_full_program(create_squared_loss(data.y, data.w), [moduli], data[["z"]].to_numpy())
    assert_allclose(result.fittedvalues, expected, atol=1e-3)


def test_bound():
    data = draw_frame(5)
    result = adr.fit(FORMULA, data, dim=2, link=adr.Holder(constant=1.5, bound=0.6))
    centre, deviation = data.y.mean(), data.y.std(ddof=0)
    moduli = 1.5 * deviation * compute_distances(result.transform())
    expected = centre + solve_full_program(
        create_squared_loss(data.y - centre), [moduli], bound=0.6 * deviation
    )
    assert_allclose(result.fittedvalues, expected, atol=1e-3)
    assert_allclose(np.abs(result.fittedvalues - centre).max(), 0.6 * deviation, rtol=1e-6)


@pytest.mark.parametrize("index", ["additive", "ppr"])
def test_sum_of_terms(index):
    data = draw_frame(6, 28)
    result = adr.fit(FORMULA, data, index, dim=2, link=adr.Holder(constant=0.6))
    block_moduli = [
        0.6 * data.y.std(ddof=0) * compute_distances(term) for term in result.transform().to_numpy().T
    ]
    assert_allclose(
        result.fittedvalues, solve_full_program(create_squared_loss(data.y), block_moduli), atol=2e-3
    )


@pytest.mark.parametrize(
    ("family", "response", "mean", "loss"),
    [
        ("binomial", "success", expit, lambda y, eta: (np.logaddexp(0, eta) - y * eta, expit(eta) - y)),
        ("poisson", "count", np.exp, lambda y, eta: (np.exp(eta) - y * eta, np.exp(eta) - y)),
        ("gamma", "size", np.exp, lambda y, eta: (y * np.exp(-eta) + eta, 1 - y * np.exp(-eta))),
    ],
)
def test_families_with_an_offset(family, response, mean, loss):
    data = draw_frame(7)
    offset = 0.3 * data.z.to_numpy()
    link = adr.Holder(constant=0.7)
    result = adr.fit(f"{response} ~ a + b + c", data, dim=2, link=link, family=family, offset=offset)

    def evaluate_loss(eta):
        values, slope = loss(data[response].to_numpy(), eta + offset)
        return values.sum(), slope

    expected = mean(offset + solve_full_program(evaluate_loss, [0.7 * compute_distances(result.transform())]))
    assert_allclose(result.fittedvalues, expected, rtol=2e-3)


def test_rows_at_one_point_share_a_value():
    data = draw_frame(8).round({"a": 0, "b": 0})
    result = adr.fit("y ~ a + b", data, dim=2, link=adr.Holder(0.5, 100.0))
    assert_allclose(result.fittedvalues, data.groupby(["a", "b"]).y.transform("mean"), atol=1e-5)


def test_no_constraint_is_left_out_of_a_large_problem():
    rng = np.random.default_rng(9)
    u, target = rng.standard_normal((3, 400)), rng.standard_normal(400)
    solved = ConstraintBlock(u, np.zeros((400, 0)), Ball(0.7, 0.5, None)).solve_block(
        target, np.ones(400), EXACT_SLACK
    )
    used = pdist(solved.values[:, None]) / (0.5 * pdist(u.T) ** 0.7)
    assert solved.is_solved
    assert used.max() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("dim", "beta"), [(1, 1), (2, 0.6)])
def test_gradient_in_the_index(dim, beta):
    estimate = adr.fit(FORMULA, draw_frame(10), dim=dim, weights="w", sparse=False)._fitted.estimate
    problem = HolderProblem(estimate.sample, estimate.family, Ball(beta, 0.7, None), 0.0)
    index, start = estimate.model.index, WarmStart.from_model(estimate.model, estimate.sample)

    def compute_loss(step):
        return problem.solve_link(index.move_theta(step), start, EXACT_SLACK).objective

    differences = [
        (compute_loss(step) - compute_loss(-step)) / 2e-4 for step in 1e-4 * np.eye(index.theta.size)
    ]
    assert np.abs(differences).max() > 0.1
    assert_allclose(problem.solve_link(index, start, EXACT_SLACK).compute_gradient(), differences, atol=0.01)


def test_the_index_is_optimised_under_this_link():
    """The smooth link's direction is the start. The end is as good as any in a scan of all directions."""
    data = draw_frame(11, 120).assign(y=lambda d: d.y + 2 * d.a)
    x, y = data[["a", "b"]].to_numpy(), ((data.y - data.y.mean()) / data.y.std(ddof=0)).to_numpy()

    def compute_risk(direction):
        u = x @ direction
        block = ConstraintBlock(u[None] / u.std(), np.zeros((len(y), 0)), Ball(1, 0.6, None))
        return np.mean((y - block.solve_block(y, np.ones(len(y)), EXACT_SLACK).values) ** 2)

    least = min(compute_risk([np.cos(angle), np.sin(angle)]) for angle in np.linspace(0, np.pi, 120))
    smooth = adr.fit("y ~ a + b", data, dim=1)
    result = smooth.update(link=adr.Holder(constant=0.6))
    assert 1 - result.rsquared < 1.001 * least < compute_risk(smooth.directions().to_numpy()[:, 0])
