"""The basis of the smooth link: a linear trend and radial basis functions at a few centres, in blocks.

A joint link has one block of k = ℓ coordinates. An additive link has ℓ blocks of one coordinate each.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from adrstats._linalg.dense import center_rows, compute_inverse_root
from adrstats._terms.kernels import KERNELS, augment_points, sum_displacements, transpose_augmented
from adrstats._typing import Array

# Added to the centres' kernel matrix, which is singular to rounding when the lengthscale is long.
_JITTER = 1e-8
# The whitener is triangular, so multiplying this many of its rows at a time skips nearly half of the work.
_BAND_HEIGHT = 64
# Centres are picked among this many rows for each centre: more rows fill the space no better.
_POOL_RATIO = 30


class KernelValues(NamedTuple):
    """The kernel between the centres and some rows."""

    points: Array  #: (blocks, k + 2, n), from `augment_points`
    values: Array  #: (blocks, m, n)
    slopes: Array  #: (blocks, m, n): the derivatives in -|u - c|² / 2


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """Features [u, R k(c, u)] of each block, for u = metric h. R whitens the centres' kernel matrix.

    A ridge penalty on their coefficients is therefore the kernel's own norm. Coefficients have the shape
    (width, K).
    """

    kernel: str
    metric: Array  #: (blocks, k, k)
    centers: Array  #: (blocks, k, m), in the units of u
    has_fixed_metric: bool = False

    @property
    def width(self) -> int:
        blocks, k, m = self.centers.shape
        return blocks * (k + m)

    @cached_property
    def augmented_centers(self) -> Array:
        return augment_points(self.centers)

    @cached_property
    def _transposed_centers(self) -> Array:
        return transpose_augmented(self.augmented_centers)

    @cached_property
    def _center_kernel(self) -> tuple[Array, Array]:
        # Centring keeps the digits that the Cholesky factor needs, where the centres are far from 0.
        points = augment_points(center_rows(self.centers)) if self.centers.size else self.augmented_centers
        return KERNELS[self.kernel].function(transpose_augmented(points) @ points)

    @cached_property
    def whitener(self) -> Array:
        """R, of shape (blocks, m, m)."""
        gram = self._center_kernel[0] + _JITTER * np.eye(self.centers.shape[2])
        for block in gram:
            block[:] = compute_inverse_root(block)
        return gram

    def evaluate_kernel(self, h: Array) -> KernelValues:
        points = augment_points(self.metric @ h.reshape(*self.centers.shape[:2], h.shape[1]))
        return KernelValues(points, *KERNELS[self.kernel].function(self._transposed_centers @ points))

    def fill_features(self, out: Array, kernel: KernelValues) -> None:
        """Write the features into `out`, of shape (width, n)."""
        blocks, k, m = self.centers.shape
        features = out.reshape(blocks, k + m, out.shape[1])
        features[:, :k] = kernel.points[:, :k]
        for start in range(0, m, _BAND_HEIGHT):
            band, columns = slice(start, start + _BAND_HEIGHT), slice(start + _BAND_HEIGHT)
            np.matmul(
                self.whitener[:, band, columns], kernel.values[:, columns], out=features[:, k:][:, band]
            )

    def split_coefficients(self, coef: Array) -> tuple[Array, Array]:
        """Return those of the trend, (K, blocks, 1, k), and of the plain kernels, (K, blocks, 1, m)."""
        blocks, k, m = self.centers.shape
        shaped = coef.T.reshape(coef.shape[1], blocks, 1, k + m)
        return shaped[..., :k], shaped[..., k:] @ self.whitener

    def compute_terms(self, coef: Array, kernel: KernelValues) -> Array:
        """Return each block's value, (K, blocks, n)."""
        trend, heights = self.split_coefficients(coef)
        return (trend @ kernel.points[:, :-2] + heights @ kernel.values)[:, :, 0]

    def compute_slopes(self, coef: Array, kernel: KernelValues) -> Array:
        """Return the gradient in h, (K, ℓ, n)."""
        trend, heights = self.split_coefficients(coef)
        sums = (heights * self.augmented_centers[:, :-1]) @ kernel.slopes
        return self.convert_gradient(sum_displacements(sums, kernel.points) + trend.swapaxes(2, 3))

    def convert_gradient(self, by_point: Array) -> Array:
        """Return a gradient in h, (..., ℓ, n), from one in u, (..., blocks, k, n)."""
        *outputs, blocks, k, n = by_point.shape
        return (self.metric.swapaxes(1, 2) @ by_point).reshape(*outputs, blocks * k, n)

    def compute_sensitivities(self, coef: Array, kernel: KernelValues) -> tuple[Array, Array]:
        """Return `compute_slopes`, and how the fit moves with each free entry of the metric at fixed heights.

        The second, of shape (K, blocks × entries, n), is -Σ_j height_j k'_j (c_j - u)_a (c_j - u)_b for the
        entry (a, b), and the like for the trend.
        """
        k, (trend, heights) = self.centers.shape[1], self.split_coefficients(coef)
        a, b = self.metric_entries
        c, u, trend = self.centers, kernel.points[:, :k], trend.swapaxes(2, 3)
        sums = (
            heights * np.concatenate([self.augmented_centers[:, :-1], c[:, a] * c[:, b]], axis=1)
        ) @ kernel.slopes
        half = 0.5 * sums[:, :, k : k + 1] * u
        pull = sums[:, :, :k] - half + trend
        by_entry = pull[:, :, a] * u[:, b] + pull[:, :, b] * u[:, a] - sums[:, :, k + 1 :]
        return self.convert_gradient(pull - half), by_entry.reshape(len(trend), -1, u.shape[2])

    def compute_center_gradient(self, by_gram: Array) -> Array:
        """Return a gradient in the centres from the symmetric one in their kernel matrix."""
        centers = self.augmented_centers
        return 2.0 * sum_displacements(centers[:, :-1] @ (by_gram * self._center_kernel[1]), centers)

    @property
    def metric_entries(self) -> tuple[Array, ...]:
        """The rows and columns of a block's free entries. A straight link, or a fixed metric, has none."""
        return _get_upper_triangle(
            self.centers.shape[1] if self.centers.size and not self.has_fixed_metric else 0
        )

    def move_metric(self, step: Array) -> Array:
        """Return exp(E) metric to second order, where entry (a, b) of the step adds half to E_ab and E_ba."""
        if not step.size:
            return self.metric
        (a, b), half = self.metric_entries, np.zeros_like(self.metric)
        half[:, a, b] = step.reshape(len(half), len(a)) / 2
        change = half + half.swapaxes(1, 2)
        return self.metric + change @ (self.metric + change @ self.metric / 2)


@cache
def _get_upper_triangle(size: int) -> tuple[Array, ...]:
    return np.triu_indices(size)


def select_farthest_points(points: Array, count: int) -> tuple[Array, float]:
    """Return `count` positions in points (k × n), each farthest from those before, and that distance."""
    augmented = augment_points(points[:, : max(_POOL_RATIO * count, 1000)])
    # A slight tilt by position breaks the exact ties of gridded data the same way in any units.
    tilt = 1.0 - 1e-3 * np.arange(augmented.shape[1]) / augmented.shape[1]
    others, tilted = np.ascontiguousarray(transpose_augmented(augmented)), augmented * -tilt
    distances, rows = np.full(augmented.shape[1], np.inf), np.zeros(count, int)
    row = 0
    for position in range(1, count):
        np.minimum(distances, others[row].dot(tilted), out=distances)
        rows[position] = row = int(distances.argmax())
    return rows, float(np.sqrt(2 * max(distances[row], 0))) if count > 1 else 0.0
