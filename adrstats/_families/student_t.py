"""Heavy-tailed noise around a location, with its scale and degrees of freedom estimated."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betaln, stdtr

from adrstats._data.sample import Sample
from adrstats._data.scaling import RawData
from adrstats._families.shape import ShapeFamily
from adrstats._typing import Array


@dataclass(frozen=True, eq=False)
class RobustLocationFamily(ShapeFamily):
    """A location whose loss grows slowly, in units that a few gross errors cannot set."""

    is_location = True
    is_outlier_sensitive = False

    def compute_response_scaling(self, raw: RawData) -> tuple[Array, Array]:
        values = raw.y if raw.offset is None else raw.y - raw.offset
        deviations = np.abs(values - np.median(values))
        center = np.sort(values)[len(values) // 4 : len(values) - len(values) // 4].mean()
        scale = 1.5 * np.median(deviations[deviations > 0]) if deviations.any() else 1.0
        return np.array(center), np.array(scale)

    def compute_own_metrics(self, sample: Sample, means: Array, y_scale: Array) -> dict[str, Array]:
        errors = y_scale * np.abs(sample.y - means[:, 0])
        return {
            "median absolute error": np.median(errors, keepdims=True),
            "MAE": np.average(errors, weights=sample.weights, keepdims=True),
        }


@dataclass(frozen=True, eq=False)
class StudentT(RobustLocationFamily):
    """The shape is log scale and log degrees of freedom."""

    name = "student_t"
    label = "Student t"
    risk_label = "mean -2 log likelihood of the standardised response"
    # Below one degree of freedom the likelihood rewards a fit that passes exactly through some of the rows.
    shape_bounds = ((-9.0, 0.0), (12.0, 6.0))

    def initialize_shape(self, sample: Sample) -> Self:
        return replace(self, shape=np.array([0.0, math.log(4)]))

    def compute_start(self, sample: Sample) -> Array:
        return sample.offset

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        scale, df = np.exp(self.shape)
        constant = 2 * betaln(df / 2, 0.5) + math.log(df * scale**2)
        return sample.weights * (
            (df + 1) * np.log1p((sample.y - eta[:, 0]) ** 2 / (df * scale**2)) + constant
        )

    def compute_score_and_information(self, y: Array, eta: Array) -> tuple[Array, Array]:
        (scale, df), residuals = np.exp(self.shape), y - eta
        information = np.full(len(y), (df + 1) / ((df + 3) * scale**2))
        return (df + 1) * residuals / (df * scale**2 + residuals**2), information

    def report_shape(self, y_scale: float) -> dict[str, float]:
        return {"degrees of freedom": math.exp(self.shape[1]), "scale": y_scale * math.exp(self.shape[0])}

    def compute_variance(self, eta: Array) -> Array:
        return np.full_like(eta, math.exp(2 * self.shape[0]))

    def compute_cdf_bounds(self, sample: Sample, eta: Array) -> Array:
        scale, df = np.exp(self.shape)
        return np.tile(stdtr(df, (sample.y - eta[:, 0]) / scale), (2, 1))
