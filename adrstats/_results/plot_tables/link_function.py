"""The fitted link as a function of the coordinates that ``transform(standardized=True)`` gives."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import orth
from scipy.special import stdtrit

from adrstats._index_maps.base import IndexMap
from adrstats._inference.posterior import Posterior
from adrstats._inference.predictor import Points, Predictor, join_estimates
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import get_index_signs
from adrstats._results.scales import Scale
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.model import Model
from adrstats._typing import Array

# Singular values below this share of the largest are rounding: a network has changes that leave h as it is.
_RANK_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class _CoordinateMap(IndexMap):
    """The index of `source` as a function of its standardised coordinates. It has no parameters."""

    name = "coordinates"

    source: IndexMap
    inverse_view: Array
    center: Array

    @property
    def dim(self) -> int:
        return self.source.dim

    @property
    def block_shape(self) -> tuple[int, int]:
        return self.source.block_shape

    def transform(self, x: Array) -> Array:
        return self.inverse_view @ x.T + self.center[:, None]


def _condition_on_index(posterior: Posterior, model: Model) -> Posterior:
    """Return the posterior of `model`, the link on a `_CoordinateMap`, given the index and its predictors.

    With the root R of the covariance, that of the conditional covariance is R (I - P), where P projects on
    the rows of R that belong to the known parameters.
    """
    linearization = posterior.linearization
    is_known = np.zeros(linearization.size, bool)
    is_known[linearization.slices[2]] = True
    is_known[linearization.slices[3]] = np.repeat(
        linearization.omitted_owners >= 0, model.family.output_count
    )
    known = posterior.root[is_known, :-1]
    known = known / (np.linalg.norm(known, axis=1, keepdims=True) + 1e-300)
    basis = orth(known.T, _RANK_TOLERANCE) if len(known) else known.T
    root, shape_root = (
        np.pad(each[:, :-1] - each[:, :-1] @ basis @ basis.T, ((0, 0), (0, 1)))
        for each in (posterior.root[~is_known], posterior.shape_root)
    )
    own = Linearization(model, link_moments=linearization.link_moments)
    return replace(posterior, linearization=own, root=root, shape_root=shape_root)


class LinkFunction:
    """g on one scale, with the linear terms at their means, and no offset or random intercept."""

    def __init__(self, fitted: Fitted, model: Model, scale: Scale) -> None:
        self._fitted, self._source, self.scale = fitted, model, scale
        view = get_index_signs(fitted, model)[:, None] * model.orientation.view
        index = _CoordinateMap(
            source=model.index, inverse_view=np.linalg.inv(view), center=model.orientation.center
        )
        self._model = replace(model, index=index, columns=np.arange(model.dim), fences=None)

    def _create_points(self, coordinates: Array) -> Points:
        z = np.zeros((len(coordinates), len(self._model.linear_coef)))
        z[:, 0] = 1.0
        return Points(coordinates, z, np.zeros((len(z), self._model.family.output_count)))

    def compute_values(self, coordinates: Array) -> Array:
        """Return g in the user's units, (..., columns), at coordinates of shape (..., ℓ)."""
        shape = coordinates.shape[:-1]
        points = self._create_points(coordinates.reshape(math.prod(shape), self._model.dim))
        values = self.scale.function(points, self._model.predict_fixed(points.x, points.z)).values
        return (self.scale.center + self.scale.factor * values).reshape(*shape, -1)

    @cached_property
    def _predictor(self) -> Predictor | None:
        estimate = self._fitted.estimate
        if self._source is not estimate.model or not self._fitted.has_intervals:
            return None
        return Predictor([(1.0, _condition_on_index(estimate.get_posterior(is_relaxed=False), self._model))])

    def compute_errors(self, coordinates: Array) -> Array | None:
        """Return the errors, (points, columns), of the means of g over coordinates (points, rows, ℓ).

        Only the chosen fit with the smooth link has them.
        """
        if (predictor := self._predictor) is None:
            return None
        shares = np.full((coordinates.shape[1], 1), 1 / coordinates.shape[1])
        parts = [
            predictor.estimate_averages(self._create_points(rows), self.scale.function, shares)[0]
            for rows in coordinates
        ]
        return self.scale.factor * join_estimates(parts).errors[:, 0]

    def compute_limits(self, values: Array, errors: Array, alpha: float) -> Array:
        """Return pointwise limits, (2, points, columns). Those of a mean stay in the family's support."""
        margins = stdtrit(self._fitted.estimate.test_df, 1 - alpha / 2) * errors
        if self.scale.name == "mean":
            return np.sort(self._model.family.compute_mean_limits(values, margins), axis=0)
        return np.array([values - margins, values + margins])
