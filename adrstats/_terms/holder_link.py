"""The Hölder ball, the coordinates in which it is measured, and a function in it."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from scipy.stats import qmc

from adrstats._data.scaling import round_outward
from adrstats._linalg.dense import add_diagonal, add_ridge, compute_inverse_root
from adrstats._typing import Array, State

# The link has a kink at every fitted row, so its slope is a secant this many standard deviations each way.
_SECANT_WIDTH = 0.25
# Keeps the whitening finite where two coordinates of an index coincide.
_RIDGE = 1e-12
# The knots that replace the rows when the data are removed, for each coordinate and at most.
_KNOTS_PER_AXIS, _MAX_KNOT_COUNT = 64, 4096
# Near a row the link equals its value at that row, so the values at those knots are rounded to this many
# units.
_VALUE_STEP = 0.01


class Ball(NamedTuple):
    """The functions with |g(u) - g(v)| <= constant |u - v|^beta and |g| <= bound, for g in `unit`s."""

    beta: float
    constant: float
    bound: float | None
    unit: float = 1.0

    @property
    def height(self) -> float:
        """How far g may be from 0."""
        return np.inf if self.bound is None else self.unit * self.bound

    def compute_modulus(self, distance: Array) -> Array:
        """Return how far g may move over a distance."""
        return self.unit * self.constant * (distance if self.beta == 1 else distance**self.beta)

    def compute_pairwise_moduli(self, first: Array, second: Array) -> Array:
        """Return `compute_modulus` between each of m points (k × m) and each of n (k × n), as (m, n)."""
        return self.compute_modulus(cdist(first.T, second.T))

    def extend_values(self, knots: Array, values: Array, points: Array) -> Array:
        """Return at each point the mean of min_j (v_j + C |u - u_j|^beta) and max_j (v_j - C ...).

        These are McShane's and Whitney's extensions. Both are in the ball whatever the values, and pass
        through values that satisfy its constraints. The midpoint lies in their range, and so in the bound.
        """
        moduli = self.compute_pairwise_moduli(points, knots)
        middle = ((values + moduli).min(axis=1) + (values - moduli).max(axis=1)) / 2
        return np.clip(middle, values.min(), values.max())


class Whitening(NamedTuple):
    """The map from h to u, in which each block of coordinates has mean 0 and identity covariance."""

    center: Array  #: (ℓ,)
    root: Array  #: (blocks, k, k)

    @classmethod
    def from_index(cls, h: Array, weights: Array, block_shape: tuple[int, int]) -> Whitening:
        shares = weights / weights.sum()
        center = h @ shares
        centered = (h - center[:, None]).reshape(*block_shape, -1)
        # A coordinate that is constant but for rounding must not be blown up.
        floors = _RIDGE**2 * center.reshape(block_shape) ** 2
        covariances = (
            add_diagonal((u * shares) @ u.T, floor) for u, floor in zip(centered, floors, strict=True)
        )
        return cls(
            center, np.array([compute_inverse_root(add_ridge(matrix, _RIDGE)) for matrix in covariances])
        )

    def transform(self, h: Array) -> Array:
        """Return u, as (blocks, k, n)."""
        return self.root @ (h - self.center[:, None]).reshape(*self.root.shape[:2], h.shape[1])

    def convert_gradient(self, by_point: Array) -> Array:
        """Return a gradient in h, (ℓ, n), from one in u, with the whitening held fixed."""
        return (self.root.swapaxes(1, 2) @ by_point).reshape(len(self.center), by_point.shape[2])

    def compute_pullback(self, by_point: Array, u: Array, weights: Array) -> Array:
        """Return `convert_gradient` where the whitening follows h, for any function of the distances in u."""
        return self.convert_gradient(by_point - by_point @ u.swapaxes(1, 2) @ u * (weights / weights.sum()))


@dataclass(frozen=True, eq=False)
class HolderLink:
    """One function of the ball for each block, known at its knots and extended between and beyond them."""

    name: ClassVar[str] = "holder"

    ball: Ball
    whitening: Whitening
    knots: Array  #: (blocks, k, n), in the units of u
    values: Array  #: (blocks, n)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def _evaluate_blocks(self, u: Array) -> Array:
        return np.array(list(map(self.ball.extend_values, self.knots, self.values, u, strict=True)))

    def compute_terms(self, h: Array) -> Array:
        return self._evaluate_blocks(self.whitening.transform(h))[:, None]

    def compute_slopes(self, h: Array) -> Array:
        u = self.whitening.transform(h)
        steps = _SECANT_WIDTH * np.eye(u.shape[1])[:, :, None]
        rises = np.stack(
            [self._evaluate_blocks(u + step) - self._evaluate_blocks(u - step) for step in steps], axis=1
        )
        return self.whitening.convert_gradient(rises / (2 * _SECANT_WIDTH))[None]

    def remove_rows(self) -> Self:
        """Return the link interpolated at a Halton sequence, so that it holds no training rows."""
        k, step = self.knots.shape[1], _VALUE_STEP * self.ball.unit
        low, high = round_outward(self.knots.min(axis=2), self.knots.max(axis=2))[..., None]
        knots = (
            low
            + (high - low) * qmc.Halton(k, scramble=False).random(min(_KNOTS_PER_AXIS**k, _MAX_KNOT_COUNT)).T
        )
        return replace(self, knots=knots, values=np.round(self._evaluate_blocks(knots) / step) * step)

    def describe_basis(self) -> str:
        beta, constant, bound, _ = self.ball
        return f"Hölder ball, beta {beta:g}, constant {constant:.3g}" + (
            "" if bound is None else f", bound {bound:g}"
        )

    def to_state(self) -> State:
        return {
            "beta": self.ball.beta,
            "constant": self.ball.constant,
            "bound": self.ball.bound,
            "unit": self.ball.unit,
            "center": self.whitening.center,
            "root": self.whitening.root,
            "knots": self.knots,
            "values": self.values,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        ball = Ball(state["beta"], state["constant"], state["bound"], state["unit"])
        return cls(ball, Whitening(state["center"], state["root"]), state["knots"], state["values"])
