"""Radial kernels with unit lengthscale.

Each takes e = -|u - c|² / 2, may overwrite it, and returns k and dk/de.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adrstats._typing import Array

type KernelFunction = Callable[[Array], tuple[Array, Array]]

# exp(-40) is zero for every purpose, and smaller values make products of subnormal numbers, which are slow.
_MIN_EXPONENT = -40.0


def evaluate_gaussian(e: Array) -> tuple[Array, Array]:
    """k = exp(-r² / 2)."""
    value = np.exp(np.maximum(e, _MIN_EXPONENT, out=e), out=e)
    return value, value


def _compute_decay(e: Array, rate: float) -> tuple[Array, Array]:
    """Return s = sqrt(rate) r and exp(-s)."""
    e *= -2.0 * rate
    s = np.sqrt(np.abs(e, out=e), out=e)
    decay = np.negative(s)
    return s, np.exp(decay, out=decay)


def evaluate_matern12(e: Array) -> tuple[Array, Array]:
    """k = exp(-s) with s = sqrt(r² + 0.0001): the Laplace kernel, with its cusp rounded off."""
    e -= 5e-5
    s, decay = _compute_decay(e, 1.0)
    return decay, np.divide(decay, s, out=s)


def evaluate_matern32(e: Array) -> tuple[Array, Array]:
    """k = (1 + s) exp(-s) with s = sqrt(3) r."""
    value, decay = _compute_decay(e, 3.0)
    value += 1.0
    value *= decay
    decay *= 3.0
    return value, decay


def evaluate_matern52(e: Array) -> tuple[Array, Array]:
    """k = (1 + s + s² / 3) exp(-s) with s = sqrt(5) r."""
    s, decay = _compute_decay(e, 5.0)
    slope = 1.0 + s
    s *= s
    s *= 1.0 / 3.0
    s += slope
    s *= decay
    slope *= decay
    slope *= 5.0 / 3.0
    return s, slope


class Kernel(NamedTuple):
    label: str
    function: KernelFunction


#: The kernel of a straight link, which has no inducing points.
LINEAR = "linear"
#: The kernels that a search compares, from the smoothest to the roughest.
SMOOTH_KERNELS = ("gaussian", "matern52", "matern32")
KERNELS = frozendict(
    gaussian=Kernel("Gaussian", evaluate_gaussian),
    matern52=Kernel("Matern 5/2", evaluate_matern52),
    matern32=Kernel("Matern 3/2", evaluate_matern32),
    matern12=Kernel("Laplace", evaluate_matern12),
    linear=Kernel("straight line", evaluate_gaussian),
)


def augment_points(points: Array) -> Array:
    """Return rows [u, 1, -|u|² / 2] for points of shape (..., k, n).

    With `transpose_augmented` on the other side, one matrix product gives every -|u - c|² / 2.
    """
    *blocks, k, n = points.shape
    augmented = np.empty((*blocks, k + 2, n), points.dtype)
    augmented[..., :k, :] = points
    augmented[..., k, :] = 1.0
    augmented[..., k + 1, :] = -0.5 * (points * points).sum(axis=-2)
    return augmented


def transpose_augmented(augmented: Array) -> Array:
    """Return columns [c, -|c|² / 2, 1], of shape (..., n, k + 2)."""
    k = augmented.shape[-2] - 2
    return augmented.take([*range(k), k + 1, k], axis=-2).swapaxes(-1, -2)


def sum_displacements(sums: Array, augmented: Array) -> Array:
    """Return Σ_j t_j (c_j - u) at each point u, from the sums Σ_j t_j [c_j, 1] of shape (..., k + 1, n)."""
    return sums[..., :-1, :] - sums[..., -1:, :] * augmented[..., :-2, :]
