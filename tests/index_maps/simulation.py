"""Seeded fits of one index class to a known regression function."""

import numpy as np

import adrstats as adr
from benchmarks.common import simulate_data


def draw_uniform(rng, shape):
    return rng.uniform(-2, 2, shape)


def draw_normal(rng, shape):
    return rng.standard_normal(shape)


def fit_simulated(index, truth, n, p, sd, draw=draw_normal, seed=0, **options):
    """Return the fit to n rows of truth(x) plus noise, for x of shape (p, n), and its relative test error."""
    rng = np.random.default_rng(seed)
    data = simulate_data(lambda x: truth(x.T), n, p, sd, rng, lambda shape: draw(rng, shape))
    result = adr.fit("y ~ .", data.train, index=index, **options)
    return result, np.mean((result.predict(data.test) - data.truth) ** 2) / data.truth.var()
