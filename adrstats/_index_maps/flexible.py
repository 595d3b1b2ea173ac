"""What the penalised nonlinear classes share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from adrstats._index_maps.base import Description, DescriptionInputs, IndexClass, IndexMap
from adrstats._index_maps.context import StartContext, WorkingResiduals
from adrstats._index_maps.linear import LinearClass, LinearMap
from adrstats._linalg.dense import add_diagonal, solve_positive
from adrstats._typing import Array

#: Under this precision a start is as good as linear, and six steps of the solver can still free it.
STIFF_PRECISION = 1e4


@dataclass(frozen=True, eq=False)
class FlexibleMap(IndexMap):
    """The first precision is that of the linear part. The others belong to the curvature."""

    has_curvature = True

    @property
    def min_precision(self) -> Array:
        """Without a floor, a few rows could argue the curvature out of its prior."""
        return np.where(np.arange(len(self.precision)), 1.0, 1e-9)


@dataclass(frozen=True, eq=False)
class FlexibleClass[M: FlexibleMap](IndexClass[M]):
    """A class that holds the linear indices, with many more parameters for each predictor."""

    min_iterations = 3
    corrects_small_samples = True
    linear_subclass = LinearClass
    #: A pilot's rank counts linear directions, several of which one curved coordinate can replace. It makes
    #: the search fit no ℓ above this without a gain in evidence.
    max_expected_dim: ClassVar[int] = 2

    @abstractmethod
    def extend_map(self, index: M | None, context: StartContext) -> list[M]:
        """Return the starts of `propose_larger` for the class's own type of map."""

    @abstractmethod
    def project_map(self, index: M, context: StartContext) -> M:
        """Return the start of `propose_smaller` for the class's own type of map."""

    def _convert_index(self, index: M | LinearMap) -> M:
        """Return the class's own type of map. A fit has a `LinearMap` where curvature did not pay."""
        return self.convert_linear(index.theta) if isinstance(index, LinearMap) else index

    def propose_larger(self, index: M | LinearMap | None, context: StartContext) -> list[M]:
        starts = self.extend_map(None if index is None else self._convert_index(index), context)
        context.memory.expected_dim = min(context.memory.expected_dim, self.max_expected_dim)
        return starts

    def propose_smaller(self, index: M | LinearMap, context: StartContext) -> Any:
        if isinstance(index, LinearMap):
            return LinearClass().propose_smaller(index, context)
        return self.project_map(index, context)

    def embed_linear(self, coef: Array, x: Array) -> IndexMap:
        return LinearClass().embed_linear(coef, x)

    @abstractmethod
    def convert_linear(self, loadings: Array) -> M:
        """Return the class's own map for h(x) = loadings @ x, with no parameter for curvature."""

    @abstractmethod
    def describe_map(self, index: M, inputs: DescriptionInputs) -> list[Description]:
        """Return the tables of `describe_index` for the class's own type of map."""

    def describe_index(self, index: M | LinearMap, inputs: DescriptionInputs) -> list[Description]:
        return self.describe_map(self._convert_index(index), inputs)


def regress_residuals(features: Array, residuals: WorkingResiduals, share: float) -> Array:
    """Regress the first output's residuals on features (k × n), with the ridge `share` × total weight."""
    weights = residuals.weights
    weighted = (features - (features @ weights / weights.sum())[:, None]) * np.sqrt(weights)
    gram = add_diagonal(weighted @ weighted.T, share * weights.sum())
    return solve_positive(gram, weighted @ (np.sqrt(weights) * residuals.values[0]))
