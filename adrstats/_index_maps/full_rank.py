"""The unrestricted fit at ℓ = p: a rough kernel on all the predictors, whose metric follows the gradients."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from adrstats._index_maps.base import Description, DescriptionInputs, IndexClass, IndexMap
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.piecewise import KNOT_SCORES, Knots, create_knots
from adrstats._linalg.dense import TINY, compute_eigenpairs
from adrstats._typing import Array, State

# Each predictor is replaced by this share of its normal score plus the rest of itself. The scores keep skewed
# predictors from crowding the rows together, and the rest keeps a linear effect nearly linear.
_SCORE_SHARE = 0.4
# An update of the metric takes this share from the gradients, and keeps the rest isotropic.
_GRADIENT_SHARE = 0.9
# With this many rows for each predictor the gradients are half noise, and that share is halved.
_ROWS_PER_PREDICTOR = 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class FullRankMap(IndexMap):
    """h(x) = M t(x), for increasing transformations t and a square matrix M. The solver moves neither."""

    name = "full_rank"
    has_fixed_metric = True

    knots: Knots
    heights: Array  #: t at the knots
    matrix: Array

    @property
    def dim(self) -> int:
        return len(self.matrix)

    def transform_predictors(self, x: Array) -> Array:
        if not len(self.knots.columns):
            return x
        t = x.T.copy()
        t[self.knots.columns] = self.knots.locate_rows(x).interpolate_values(self.heights.ravel())
        return t.T

    def transform(self, x: Array) -> Array:
        return self.matrix @ self.transform_predictors(x).T

    def adapt_matrix(self, x: Array, slopes: Array) -> Self:
        """Return the map whose metric follows the average outer product of a fit's gradients, (K, p, n)."""
        gradients = self.matrix.T @ np.concatenate(slopes, axis=1)
        importance, axes = compute_eigenpairs(gradients @ gradients.T)
        importance = np.sqrt(np.maximum(importance, 0))
        share = _GRADIENT_SHARE * len(x) / (len(x) + _ROWS_PER_PREDICTOR * self.dim)
        importance = share * importance / (importance.mean() + TINY) + 1 - share
        return replace(self, matrix=np.sqrt(importance)[:, None] * axes).normalize_matrix(x)

    def normalize_matrix(self, x: Array) -> Self:
        """Return the map scaled so that the variances of its coordinates sum to 1."""
        return replace(self, matrix=self.matrix / np.sqrt(self.transform(x[:500]).var(axis=1).sum() + TINY))

    def to_state(self) -> State:
        return {
            "columns": self.knots.columns,
            "knots": self.knots.values,
            "heights": self.heights,
            "matrix": self.matrix,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            knots=Knots(state["columns"], state["knots"]), heights=state["heights"], matrix=state["matrix"]
        )


def create_full_rank_map(x: Array) -> FullRankMap:
    knots = create_knots(x)
    masses = knots.compute_masses(x)
    scores = ndtri(np.clip(masses.cumsum(axis=1) - masses / 2, 0.5 / len(x), 1 - 0.5 / len(x)))
    heights = _SCORE_SHARE * scores + (1 - _SCORE_SHARE) * knots.values
    return FullRankMap(knots=knots, heights=heights, matrix=np.eye(x.shape[1]))


def create_identity_map(p: int) -> FullRankMap:
    """Return h(x) = x."""
    empty = np.zeros((0, len(KNOT_SCORES)))
    return FullRankMap(knots=Knots(np.zeros(0, int), empty), heights=empty, matrix=np.eye(p))


@dataclass(frozen=True, eq=False)
class FullRankClass(IndexClass[FullRankMap]):
    name = "full"
    is_identified = False
    screening = "never"
    has_path = False
    max_column_count = 500

    def propose_larger(self, index: FullRankMap | None, context: StartContext) -> list[FullRankMap]:
        return [create_full_rank_map(context.x).normalize_matrix(context.x)]

    def describe_index(self, index: FullRankMap, inputs: DescriptionInputs) -> list[Description]:
        energy = ((index.matrix.T @ inputs.slopes) ** 2).mean(axis=1)
        order = np.argsort(-energy, kind="stable")
        caption = "Importance is the predictor's share of the fit's mean squared partial derivatives."
        columns = {"importance": energy[order] / (energy.sum() + TINY)}
        return [
            Description("Importance of the predictors", [inputs.names[j] for j in order], columns, caption)
        ]
