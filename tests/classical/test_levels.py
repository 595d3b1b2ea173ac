"""The level of every p-value that the classical methods print.

Run as a script, this file prints the table in docs/classical.md.
"""

import numpy as np
import pandas as pd
import pytest

from adrstats._classical.base import whiten_predictors
from adrstats._classical.gradient import ADE
from adrstats._classical.hessian import PHD
from adrstats._classical.inverse import PFC, SAVE, SIR

N, P = 400, 5


def draw_predictors(rng, predictors):
    """Five predictors, of which the last never matters."""
    if predictors == "uniform":
        return rng.uniform(-np.sqrt(3), np.sqrt(3), (N, P))
    x = rng.normal(size=(N, P))
    if predictors == "curved":
        x[:, -1] += 0.5 * x[:, 0] ** 2
    return x


def compute_null_pvalues(rng, predictors):
    """One sample's p-values for true hypotheses, by method, hypothesis and column."""
    x, noise = draw_predictors(rng, predictors), 0.5 * rng.normal(size=N)
    whitened = whiten_predictors(x)
    z, last = whitened.z, whitened.compute_tested_basis([P - 1])
    rising, even = x[:, 0] + np.sin(x[:, 0]) + noise, x[:, 0] ** 2 + noise
    sir, save = SIR(z, rising), SAVE(z, even)
    # PFC models the predictors given the response.
    y = rng.normal(size=N)
    inverse = whiten_predictors(draw_predictors(rng, predictors) + np.outer(y + y**2 / 2, np.eye(P)[0]))
    pfc, pfc_last = PFC(inverse.z, y), inverse.compute_tested_basis([P - 1])
    tests = {
        ("sir", "d = 0"): SIR(z, noise).test_dimension(0),
        ("sir", "d ≤ 1"): sir.test_dimension(1),
        ("sir", "term"): sir.test_coordinates(last),
        ("sir", "term, dim=1"): sir.test_coordinates_given_dimension(last, 1),
        ("save", "d = 0"): SAVE(z, noise).test_dimension(0),
        ("save", "d ≤ 1"): save.test_dimension(1),
        ("save", "term"): save.test_coordinates(last),
        ("phd, response", "d = 0"): PHD(z, noise, residuals=False).test_dimension(0),
        ("phd, response", "d ≤ 1"): PHD(z, even, residuals=False).test_dimension(1),
        ("phd", "d = 0"): PHD(z, x[:, 0] + noise).test_dimension(0),
        ("phd", "d ≤ 1"): PHD(z, even).test_dimension(1),
        ("pfc", "d = 0"): PFC(z, noise).test_dimension(0),
        ("pfc", "d ≤ 1"): pfc.test_dimension(1),
        ("pfc", "term"): pfc.test_coordinates(pfc_last),
        ("pfc", "term, dim=1"): pfc.test_coordinates_given_dimension(pfc_last, 1),
        ("ade", "term"): ADE(z, rising + even).test_coordinates(last),
    }
    return {
        (*key, column): value
        for key, test in tests.items()
        for column, value in test.items()
        if column.startswith("pvalue") and not np.isnan(value)
    }


def simulate_pvalues(predictors, samples):
    rng = np.random.default_rng(0)
    return pd.DataFrame([compute_null_pvalues(rng, predictors) for _ in range(samples)])


@pytest.fixture(scope="module")
def pvalues():
    return simulate_pvalues("normal", 200)


def test_level_is_held_for_normal_predictors(pvalues):
    rejected = (pvalues < 0.05).mean()
    assert len(rejected) == 23
    assert rejected.max() < 0.1, rejected  # three standard errors above 5%


def test_pvalues_are_not_too_large_either(pvalues):
    assert pvalues.mean().between(0.42, 0.65).all(), pvalues.mean()


if __name__ == "__main__":
    rates = [100 * (simulate_pvalues(kind, 2000) < 0.05).mean() for kind in ("normal", "uniform", "curved")]
    for (method, hypothesis, column), row in pd.concat(rates, axis=1).iterrows():
        print(f"| {method} | {hypothesis} | `{column}` |", *(f"{rate:.1f} |" for rate in row))
