"""Rows for the solvers."""

import numpy as np

from adrstats._data.sample import Sample


def create_sample(row_count, family="gaussian", is_weighted=False, linear_count=0):
    """Return rows whose linear predictor is sin(x1 + x2 / 2) + tanh(x3² / 3) plus the linear terms."""
    rng = np.random.default_rng(0)
    x, z = rng.standard_normal((row_count, 4)), rng.standard_normal((row_count, 1 + linear_count))
    z[:, 0] = 1
    eta = np.sin(x[:, 0] + x[:, 1] / 2) + np.tanh(x[:, 2] ** 2 / 3) + z[:, 1:].sum(axis=1) / 2
    y = eta + 0.3 * rng.standard_normal(row_count) if family == "gaussian" else 1.0 * rng.poisson(np.exp(eta))
    weights = rng.uniform(0.5, 2, row_count) if is_weighted else np.ones(row_count)
    return Sample(x, z, y, weights, np.zeros((row_count, 1)), np.arange(row_count), np.arange(4))
