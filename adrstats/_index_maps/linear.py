"""Linear indices h(x) = B x under a joint link: sufficient dimension reduction and the single index."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from adrstats._index_maps.base import (
    IndexClass,
    IndexMap,
    IndexPenalty,
    compute_relative_penalty,
    compute_row_scales,
)
from adrstats._index_maps.context import StartContext
from adrstats._linalg.dense import normalize_rows, orthonormalize_rows
from adrstats._typing import Array

# Subspaces whose principal angles all have a cosine above this make the same start.
_SAME_COSINE = 0.95


@dataclass(frozen=True, eq=False)
class LinearMap(IndexMap):
    """theta is B. Its one precision is that of a ridge prior on the loadings."""

    name = "linear"

    @property
    def dim(self) -> int:
        return len(self.theta)

    def transform(self, x: Array) -> Array:
        return self.get_loadings(x.shape[1]) @ x.T

    def get_loadings(self, p: int) -> Array:
        return self.theta.reshape(self.dim, p)

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        return (slopes[:, None] * x.T).reshape(self.theta.size, len(x))

    def compute_pullback(self, x: Array, slopes: Array) -> Array:
        return (slopes @ x).ravel()

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        if not self.dim:
            return super().compute_penalty(reference)
        positions = np.arange(self.theta.size).reshape(self.theta.shape)
        return compute_relative_penalty(self, reference, positions, np.zeros(reference.shape[1], int))

    def compute_step_scales(self) -> Array:
        return compute_row_scales(self.theta) if self.dim else np.zeros(0)


#: The index at ℓ = 0, in every class.
NULL_MAP = LinearMap()


@dataclass(frozen=True, eq=False)
class LinearClass(IndexClass[LinearMap]):
    name = "sdr"
    is_universal = True
    screening = "own"
    is_ranked_by_score = True
    map_type: ClassVar[type[LinearMap]] = LinearMap

    def create_map(self, loadings: Array, x: Array) -> LinearMap:
        """Return a start whose precision is that of a uniform prior on directions like these."""
        variances = (x[:500] @ loadings.T).var(axis=0) + 1e-12
        return self.map_type(loadings, np.array([loadings.size / np.sum(loadings.T**2 / variances)]))

    def propose_larger(self, index: LinearMap | None, context: StartContext) -> list[LinearMap]:
        current = np.zeros((0, context.x.shape[1])) if index is None else index.theta
        starts = extend_rows(current, context.pilot.axes, context.find_residual_directions(context.x))
        return [self.create_map(rows, context.x) for rows in starts]

    def propose_smaller(self, index: LinearMap, context: StartContext) -> LinearMap:
        return self.create_map(normalize_rows(context.principal[:-1] @ index.theta), context.x)

    def embed_linear(self, coef: Array, x: Array) -> LinearMap:
        return self.create_map(normalize_rows(coef[None]), x)


@dataclass(frozen=True, eq=False)
class SingleClass(LinearClass):
    name = "single"
    is_universal = False
    max_dim = 1


def extend_rows(current: Array, axes: Array, extra: Array) -> list[Array]:
    """Return starts with one more row: a pilot's leading axes, and the `current` rows with each new one."""
    leading = axes[: len(current) + 1]
    if not len(current):
        return [leading, *normalize_rows(extra)[:, None]]
    current = orthonormalize_rows(current)
    _, cosines, rotations = np.linalg.svd(current @ leading.T)
    # The last rotation is the combination of the leading axes that the current rows do not span.
    rows = np.vstack([rotations[-1] @ leading, extra])
    rows = normalize_rows(rows - rows @ current.T @ current)
    starts = [np.vstack([current, row]) for row in rows if row.any()]
    return starts if cosines.min() > _SAME_COSINE and starts else [leading, *starts]
