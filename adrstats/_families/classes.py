"""What the families share whose response is one of several classes."""

from dataclasses import dataclass, replace

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._typing import Array, State


@dataclass(frozen=True, eq=False)
class ClassFamily(Family):
    """The response holds codes from 0, and the mean holds a probability for each class."""

    is_outlier_sensitive = False
    has_observation_limits = False
    is_probability = True
    ratio_label = "odds ratio"
    support = (0.0, 1.0)

    level_count: int = 0

    def bind_response(self, y: Array, level_count: int) -> Family:
        return replace(self, level_count=level_count)

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        return self.compute_mean_risk(sample, self.compute_mean(eta))

    def compute_mean_risk(self, sample: Sample, mean: Array) -> Array:
        probabilities = mean[np.arange(len(mean)), sample.y.astype(int)]
        return -2 * sample.weights * np.log(np.maximum(probabilities, 1e-300))

    def compute_variance(self, eta: Array) -> Array:
        probabilities = self.compute_mean(eta)
        return np.maximum(probabilities * (1 - probabilities), 1e-300)

    def compute_residuals(self, sample: Sample, eta: Array) -> Array:
        return (sample.y[:, None] == np.arange(self.level_count)) - self.compute_mean(eta)

    def compute_deviance_residuals(self, sample: Sample, eta: Array) -> Array:
        return np.sqrt(self.compute_loss(sample, eta))[:, None]

    def to_state(self) -> State:
        return {"level_count": self.level_count}
