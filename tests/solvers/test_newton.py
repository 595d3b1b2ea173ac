"""The Newton iteration never reports a failure as convergence."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

import adrstats as adr
from adrstats._optimize import Iterate, Status, Step, minimize_newton
from tests.selection.simulation import simulate_data


@dataclass
class LogBarrier(Iterate):
    """x - log x, whose least value is at 1. From above 2 a full Newton step leaves the domain."""

    x: float
    step_sign: float = 1.0

    def __post_init__(self):
        self.objective = self.x - math.log(self.x) if self.x > 0 else math.nan

    def compute_step(self, damping):
        return Step(np.array(self.step_sign * self.x * (1 - self.x)), (self.x - 1) ** 2 / 2)

    def apply_step(self, direction):
        return replace(self, x=self.x + float(direction))


def test_a_first_step_outside_the_domain_is_shortened():
    iterate, _, status = minimize_newton(LogBarrier(50.0), 1e-14, 50)
    assert status is Status.CONVERGED
    assert iterate.x == pytest.approx(1)


def test_an_ascent_direction_is_a_failure():
    iterate, _, status = minimize_newton(LogBarrier(5.0, step_sign=-1.0), 1e-8, 50)
    assert (iterate.x, status) == (5.0, Status.LINE_SEARCH_FAILED)


def test_a_start_outside_the_domain_is_a_failure():
    assert minimize_newton(LogBarrier(-1.0), 1e-8, 50).status is Status.LINE_SEARCH_FAILED


def test_the_iteration_limit_is_reported():
    assert minimize_newton(LogBarrier(1e-6), 1e-8, 3).status is Status.MAX_ITERATIONS


def test_a_fit_that_did_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("adrstats._solvers.variable_projection._MAX_STEPS", (1e-4, 1e-4, 1e-4))
    monkeypatch.setattr("adrstats._selection.link_search._MAX_ITERATIONS", 1)
    with pytest.warns(adr.ADRWarning, match="did not converge"):
        result = adr.fit("y ~ .", simulate_data(lambda a: np.sin(2 * a), 1, 300, 5)[0], dim=1)
    assert not result.converged


@pytest.mark.parametrize("seed", range(3))
def test_a_steep_poisson_mean_is_fitted(seed):
    data, _, index = simulate_data(lambda a: a, 1, 1000, 3, seed=seed)
    mean = np.exp(1 + 2 * index)
    result = adr.fit("y ~ .", data.assign(y=np.random.default_rng(seed).poisson(mean)), family="poisson")
    assert result.converged
    assert result.dim == 1
    assert np.median(np.abs(np.log(result.fittedvalues / mean))) < 0.1
