"""The protocols of a fitted link."""

from typing import Any, Protocol

from adrstats._typing import Array, State


class Link(Protocol):
    """A fitted g, for K outputs, at an index h of shape (ℓ, n)."""

    @property
    def name(self) -> str:
        """The key in saved fits."""

    @property
    def width(self) -> int:
        """How many numbers it computes for each row."""

    def compute_terms(self, h: Array) -> Array:
        """Return the value of each of its smooths, (blocks, K, n)."""

    def compute_slopes(self, h: Array) -> Array:
        """Return its gradient, (K, ℓ, n)."""

    def describe_basis(self) -> str:
        """Return a line for the summary."""

    def to_state(self) -> State: ...


class Term(Link, Protocol):
    """A link that is linear in penalised coefficients, and therefore has standard errors."""

    @property
    def coef(self) -> Array:
        """(coefficients, K)."""

    @property
    def edf(self) -> Array:
        """The effective degrees of freedom of each smooth, summed over the outputs."""

    def compute_basis(self, h: Array, excess: Array | None) -> tuple[Any, Array]:
        """Return the features, dense or sparse of shape (coefficients, n), and `compute_slopes`.

        `excess` is how far the true index lies beyond h, where the link is extrapolated.
        """
