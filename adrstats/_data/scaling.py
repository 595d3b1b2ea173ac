"""Standard units for the predictors and the response, so that their own units cannot change a fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._linalg.dense import add_diagonal, compute_inverse_root
from adrstats._typing import Array

# Standardised values stay within this, where their squares still fit in a float.
_MAX_MAGNITUDE = 1e100
#: Limits that would otherwise reveal one row's value are rounded to this many standard deviations.
ROUNDING_STEP = 0.1


class RawData(NamedTuple):
    """The rows in the user's units and order."""

    x: Array
    z: Array
    y: Array
    terms: Array  #: for each column of x, its term
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    strata: Array | None = None
    random_codes: Array | None = None

    def take_rows(self, rows: Array | slice) -> RawData:
        arrays = {
            name: values[rows]
            for name, values in self._asdict().items()
            if name != "terms" and values is not None
        }
        return self._replace(**arrays)


def compute_moments(values: Array) -> tuple[Array, Array]:
    """Return the mean and the standard deviation (1 for a constant) of axis 0, without overflow."""
    center = values.mean(axis=0)
    centered = values - center
    size = np.abs(centered).max(axis=0)
    centered /= np.where(size > 0, size, 1.0)
    return center, np.where(
        size > 0, size * np.sqrt(np.einsum("i...,i...->...", centered, centered) / len(values)), 1.0
    )


def round_outward(low: Array, high: Array) -> Array:
    """Return the limits, stacked, on the nearest multiples of `ROUNDING_STEP` that contain them."""
    return ROUNDING_STEP * np.array(
        [np.floor(low / ROUNDING_STEP - 1e-6), np.ceil(high / ROUNDING_STEP + 1e-6)]
    )


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardised predictor j is (x[:, order[j]] - center[j]) / scale[j]."""

    order: Array
    center: Array
    scale: Array  #: may be negative
    z_center: Array
    z_matrix: Array  #: (q, q); the standardised linear terms are (z - z_center) @ z_matrix
    y_center: Array  #: a scalar, or one for each column of the response
    y_scale: Array
    weight_scale: float
    #: (n_outputs,): what one unit of the user's offset adds to each standardised output.
    offset_scale: Array

    def take_columns(self, columns: Array) -> Scaling:
        """Return the scaling of some of the standardised predictors."""
        return replace(
            self, order=self.order[columns], center=self.center[columns], scale=self.scale[columns]
        )

    def transform_x(self, x: Array) -> Array:
        values = x.T[self.order]
        values -= self.center[:, None]
        values /= self.scale[:, None]
        return np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=values).T

    def restore_x(self, x: Array) -> Array:
        """Return standardised predictors in their own units, and still in the standardised order."""
        return x * self.scale + self.center

    def transform_z(self, z: Array) -> Array:
        values = np.ones((z.shape[1] + 1, len(z)))
        values[1:] = self.z_matrix.T @ (z - self.z_center).T
        return values.T

    def transform_offset(self, offset: Array | None, row_count: int) -> Array:
        return (
            np.zeros((row_count, len(self.offset_scale)))
            if offset is None
            else np.outer(offset, self.offset_scale)
        )

    def create_sample(self, raw: RawData, units: Array | None = None) -> Sample:
        """Return the rows in standard units, in the order given. By default each row is its own unit."""
        row_count = len(raw.y)
        return Sample(
            self.transform_x(raw.x),
            self.transform_z(raw.z),
            (raw.y - self.y_center) / self.y_scale,
            np.ones(row_count) if raw.weights is None else raw.weights / self.weight_scale,
            self.transform_offset(raw.offset, row_count),
            np.arange(row_count) if units is None else units,
            np.unique(raw.terms[self.order], return_inverse=True)[1],
            units is not None and bool(units[-1] - units[0] + 1 < row_count),
            raw.strata,
            raw.random_codes,
        )


def learn_linear_scaling(z: Array) -> tuple[Array, Array]:
    """Return the centre and the matrix that orthonormalise the linear terms, so no ridge biases them."""
    if not z.shape[1]:
        return np.zeros(0), np.zeros((0, 0))
    center, scale = compute_moments(z)
    standardized = (z - center) / scale
    correlation = standardized.T @ standardized / len(z)
    is_constant = correlation.diagonal() == 0  # possible in a subsample
    return center, compute_inverse_root(add_diagonal(correlation, 1e-14 + is_constant)).T / scale[:, None]
