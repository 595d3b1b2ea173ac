"""The distribution of new observations around the fitted mean."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from adrstats._data.sample import Sample
from adrstats._families.gaussian import Gaussian
from adrstats._index_maps.linear import LinearClass
from adrstats._selection.adjustment import search_adjusted
from adrstats._selection.dimension_search import Plan
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.model import Model
from adrstats._typing import Array

# The root of the spread is kept above this share of its mean, so that no interval collapses.
_MIN_ROOT_SHARE = 0.25
# Each stored quantile is the mean of at least this many scores, so that it is no row's own.
_MIN_GROUP_SIZE, _MAX_QUANTILE_COUNT = 3, 1000


@dataclass(frozen=True, eq=False)
class Noise:
    """Held-out Pearson residuals, split into a spread that depends on the row and scores that do not.

    The spread is a fit of its own: sqrt |residual| on at most two directions of (eta, x, z).
    """

    spread: Model
    eta_center: float
    eta_scale: float
    root_center: float
    root_scale: float
    #: Rising probabilities, and the scores' quantiles at them.
    levels: Array
    quantiles: Array

    def compute_deviation(self, x: Array, z: Array, eta: Array) -> Array:
        """Return the standard deviation of a Pearson residual, given one output of eta without its offset."""
        features = _join_features(x, z, (eta - self.eta_center) / self.eta_scale)
        root = self.root_center + self.root_scale * self.spread.predict_fixed(features, z[:, :1])[:, 0]
        return np.maximum(root, _MIN_ROOT_SHARE * self.root_center) ** 2

    def compute_limits(self, alpha: float) -> Array:
        """Return the conformal limits for a score, with a normal tail beyond the last quantile."""
        stretch = max(ndtri(alpha / 2) / ndtri(self.levels[0]), 1.0)
        return np.interp([alpha / 2, 1 - alpha / 2], self.levels, self.quantiles) * stretch


def _join_features(x: Array, z: Array, eta: Array) -> Array:
    return np.column_stack([eta, x, z[:, 1:]])


def learn_noise(sample: Sample, eta: Array, residuals: Array) -> Noise:
    """Return the noise of Pearson residuals that have the variance of new ones."""
    roots, row_count = np.sqrt(np.abs(residuals)), len(sample)
    center, scale, unit = float(eta.mean()), float(eta.std()) or 1.0, float(roots.std()) or 1.0
    x = _join_features(sample.x, sample.z, (eta - center) / scale)
    sizes = Sample(
        x,
        sample.z[:, :1],
        (roots - roots.mean()) / unit,
        np.ones(row_count),
        np.zeros((row_count, 1)),
        sample.units,
        np.arange(x.shape[1]),
        sample.is_clustered,
    )
    spread = search_adjusted(sizes, Plan(LinearClass(), Likelihood(Gaussian()), max_dim=2, sparse=True)).best
    noise = Noise(spread, center, scale, float(roots.mean()) + 1e-100, unit, np.zeros(0), np.zeros(0))
    scores = np.sort(residuals / noise.compute_deviation(sample.x, sample.z, eta))
    size, count = float(scores.std()) or 1.0, min(row_count // _MIN_GROUP_SIZE, _MAX_QUANTILE_COUNT)
    bounds = np.round(np.linspace(0, row_count, count + 1)).astype(int)
    return replace(
        noise,
        root_center=noise.root_center * size**0.5,
        root_scale=unit * size**0.5,
        levels=(bounds[:-1] + bounds[1:] + 1) / 2 / (row_count + 1),
        quantiles=np.add.reduceat(scores / size, bounds[:-1]) / np.diff(bounds),
    )
