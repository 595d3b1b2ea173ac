"""Data with a known index."""

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles


def simulate_data(link, d, n, p, sd=0.3, seed=0, active=None, noise=None):
    """Return a frame with y = link(x B) + noise, B and the mean. B uses the first `active` predictors."""
    rng = np.random.default_rng(seed)
    basis = np.zeros((p, d))
    basis[: active or p] = np.linalg.qr(rng.standard_normal((active or p, d)))[0]
    x = rng.standard_normal((n, p))
    mean = link(*(x @ basis).T) + np.zeros(n)
    y = mean + sd * (noise(rng, x) if noise else rng.standard_normal(n))
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(p)]).assign(y=y), basis, mean


def compute_angle(result, basis):
    """Return the largest principal angle between the fitted and the true subspace."""
    return subspace_angles(result.directions().to_numpy(), basis).max()


def compute_error(result, data, mean):
    return np.mean((result.predict(data) - mean) ** 2)
