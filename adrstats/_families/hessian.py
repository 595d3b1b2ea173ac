"""The derivatives of a loss in the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from adrstats._linalg.dense import TINY
from adrstats._typing import Array


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The score s and the expected Hessian H of half the loss, for K outputs and n rows.

    H is block diagonal with the blocks `weights`, unless parameters that were profiled out couple the rows.
    Then K = 1 and H v = weights * absorb(v), where `absorb` removes what those parameters can explain of v.
    """

    loss: float
    score: Array  #: (K, n): minus half the gradient of the loss
    weights: Array  #: (K, K, n)
    is_identity: bool = False
    absorb: Callable[[Array], Array] | None = None
    #: For coupled rows: each row's influence on the score along v, (k, n) for (k, n). A sandwich estimate
    #: needs it, since ``absorb(v) * score`` has the same sum but a larger variance.
    compute_row_scores: Callable[[Array], Array] | None = None
    #: For coupled rows: the gradient in eta of c'weights, as the profiled parameters follow, (n,) for c (n,).
    pull_back_weights: Callable[[Array], Array] | None = None

    @cached_property
    def output_pairs(self) -> list[tuple[int, int]]:
        """The entries (a, b) of the blocks with a <= b that are not zero in every row."""
        pairs = combinations_with_replacement(range(len(self.score)), 2)
        return [(a, b) for a, b in pairs if a == b or self.weights[a, b].any()]

    @property
    def mean_weights(self) -> Array:
        """The mean diagonal entry of each row's block."""
        return (
            self.weights[0, 0]
            if len(self.score) == 1
            else np.einsum("aan->n", self.weights) / len(self.score)
        )

    def apply_absorption(self, values: Array) -> Array:
        return values if self.absorb is None else self.absorb(values)

    def multiply_hessian(self, values: Array) -> Array:
        """Return H v for each of several v, given as (K, count, n)."""
        if self.is_identity:
            return values
        if len(values) == 1:
            return (self.apply_absorption(values[0]) * self.weights[0, 0])[None]
        return np.einsum("abn,bqn->aqn", self.weights, values)

    def compute_gram(self, features: Array) -> Array:
        """Return the Hessian in coefficients C (P × K, flattened), where eta = features' C."""
        output_count, width = len(self.score), len(features)
        if output_count == 1 and self.absorb is not None:
            gram = features @ self.multiply_hessian(features[None])[0].T
            return (gram + gram.T) / 2
        if output_count == 1:
            weighted = features if self.is_identity else features * np.sqrt(self.weights[0, 0])
            return weighted @ weighted.T
        blocks = np.zeros((width, output_count, width, output_count))
        for a, b in self.output_pairs:
            blocks[:, a, :, b] = blocks[:, b, :, a] = (features * self.weights[a, b]) @ features.T
        return blocks.reshape(width * output_count, -1)

    @cached_property
    def roots(self) -> Array:
        """(K, K, n): the lower Cholesky factor L of each block."""
        if len(self.score) == 1:
            return np.sqrt(self.weights)
        floor = (1e-9 * self.mean_weights + 1e-100)[:, None, None] * np.eye(len(self.score))
        return np.linalg.cholesky(np.nan_to_num(self.weights.transpose(2, 0, 1)) + floor).transpose(1, 2, 0)

    def whiten_values(self, values: Array) -> Array:
        """Return L' v as (count, K, n) for each v in (K, count, n), so that v'Hv is a sum of squares."""
        if len(values) == 1:
            return (values[0] if self.is_identity else values[0] * self.roots[0, 0])[:, None]
        return np.einsum("abn,aqn->qbn", self.roots, values)

    @cached_property
    def pearson_residuals(self) -> Array:
        """(K, n): L⁻¹ s, which has the dispersion as its variance."""
        if len(self.score) == 1:
            return self.score / (self.roots[0] + TINY)
        return np.linalg.solve(self.roots.transpose(2, 0, 1), self.score.T[:, :, None])[:, :, 0].T


def create_scalar_derivatives(
    losses: Array, score: Array, weights: Array, is_identity: bool = False
) -> Derivatives:
    """Return the derivatives of a loss with one output and independent rows, from per-row values."""
    return Derivatives(float(losses.sum()), score[None], weights[None, None], is_identity)
