"""Linear indices of monotonically transformed predictors, h(x) = B t(x)."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from adrstats._index_maps.base import (
    Description,
    DescriptionInputs,
    IndexPenalty,
    compute_relative_penalty,
    compute_row_scales,
    get_coordinate_names,
)
from adrstats._index_maps.context import StartContext
from adrstats._index_maps.flexible import STIFF_PRECISION, FlexibleClass, FlexibleMap
from adrstats._index_maps.linear import extend_rows
from adrstats._index_maps.piecewise import KNOT_SCORES, Knots, Segments, create_knots
from adrstats._linalg.dense import normalize_rows
from adrstats._typing import Array, State

# A log slope is a straight line in the normal score plus this many cosines.
_COSINE_COUNT = 6
# A weight of 1 on the line turns a lognormal predictor into its logarithm. This is the scale of steps.
_WEIGHT_SCALE = 1.5
# The precisions of the lines and of the cosines that learning starts from.
_INITIAL_PRECISIONS = (2.0, 4.0)
# Weights on the line among which a start picks the one that leaves a predictor least skewed.
_TILTS = np.linspace(-2.0, 2.0, 17)
# Milder skewness than this is no reason to start from a transformation, and a unit of weight must remove this
# much, or a column of mostly zeros would be bent as far as it can.
_MIN_SKEWNESS, _TILT_COST = 0.5, 0.3
# Log slopes are held softly within this, so that nothing overflows.
_MAX_LOG_SLOPE = 15.0
# A curve resembles another if they correlate this well over the data.
_MIN_RESEMBLANCE = 0.99
_POWERS = frozendict(
    {
        1.0: "linear",
        0.0: "log",
        0.5: "sqrt",
        -1.0: "-1/x",
        2.0: "x^2",
        -0.5: "-1/sqrt",
        3.0: "x^3",
        -2.0: "-1/x^2",
    }
)


@dataclass(frozen=True, eq=False, kw_only=True)
class WarpedMap(FlexibleMap):
    """theta is B (ℓ × p) and then the weights w (q × m) of the q predictors that have knots.

    Each of those has a piecewise linear t_j with slopes exp(shapes_j w_j), brought to mean 0 and variance 1.
    The other predictors are left as they are.
    """

    name = "warped"

    p: int
    knots: Knots
    masses: Array  #: the share of the rows at each knot
    shapes: Array = field(repr=False)  #: (q, segments, m)

    @property
    def dim(self) -> int:
        return (self.theta.size - self.shapes[:, 0].size) // self.p

    @property
    def loadings(self) -> Array:
        return self.theta[: self.dim * self.p].reshape(self.dim, self.p)

    @property
    def weights(self) -> Array:
        return self.theta[self.dim * self.p :].reshape(self.shapes[:, 0].shape)

    @cached_property
    def heights(self) -> tuple[Array, Array]:
        """t at the knots, (q, knots), and its derivative in the weights, (q, knots, m)."""
        bounded = np.tanh(self.shapes @ self.weights[:, :, None] / _MAX_LOG_SLOPE)
        rises = np.diff(self.knots.values)[:, :, None] * np.exp(_MAX_LOG_SLOPE * bounded)
        both = np.zeros((*self.masses.shape, 1 + self.shapes.shape[2]))
        both[:, 1:] = np.concatenate([rises, rises * (1 - bounded**2) * self.shapes], axis=2).cumsum(axis=1)
        masses = self.masses[:, None]
        both -= masses @ both
        both /= np.sqrt(masses @ both[:, :, :1] ** 2)
        heights, changes = both[:, :, :1], both[:, :, 1:]
        return heights[:, :, 0], changes - heights * (masses @ (heights * changes))

    def _apply_segments(self, x: Array, segments: Segments) -> Array:
        t = x.T.copy()
        t[self.knots.columns] = segments.interpolate_values(self.heights[0].ravel())
        return t

    def transform_predictors(self, x: Array) -> Array:
        """Return t(x), (n, p). Each column rises with its standardised predictor."""
        return self._apply_segments(x, self.knots.locate_rows(x)).T

    def transform(self, x: Array) -> Array:
        return self.loadings @ self.transform_predictors(x).T

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        segments = self.knots.locate_rows(x)
        by_weight = segments.interpolate_values(self.heights[1].reshape(-1, self.shapes.shape[2]).T)
        by_weight *= self.loadings.T[self.knots.columns] @ slopes
        return np.concatenate(
            [*slopes[:, None] * self._apply_segments(x, segments), *by_weight.swapaxes(0, 1)]
        )

    def compute_pullback(self, x: Array, slopes: Array) -> Array:
        segments = self.knots.locate_rows(x)
        by_height = segments.bin_values(self.loadings.T[self.knots.columns] @ slopes, self.masses.size)
        by_weight = by_height.reshape(self.masses.shape)[:, None] @ self.heights[1]
        return np.append(slopes @ self._apply_segments(x, segments).T, by_weight)

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        """The loadings, the lines and the cosines each have a precision."""
        groups = np.append(
            np.zeros(self.p, int), np.tile([1] + [2] * _COSINE_COUNT, len(self.shapes))
        ).astype(int)
        return compute_relative_penalty(
            self, reference, np.arange(self.dim * self.p).reshape(self.dim, self.p), groups
        )

    def compute_step_scales(self) -> Array:
        return np.append(compute_row_scales(self.loadings), np.full(self.weights.size, _WEIGHT_SCALE))

    def to_state(self) -> State:
        arrays = {
            "columns": self.knots.columns,
            "knots": self.knots.values,
            "masses": self.masses,
            "shapes": self.shapes,
        }
        return super().to_state() | arrays | {"p": self.p}

    @classmethod
    def from_state(cls, state: State) -> Self:
        knots = Knots(state["columns"], state["knots"])
        return cls(
            state["theta"],
            state["precision"],
            p=state["p"],
            knots=knots,
            masses=state["masses"],
            shapes=state["shapes"],
        )


@dataclass(frozen=True, eq=False)
class WarpedClass(FlexibleClass[WarpedMap]):
    name = "warped"
    is_universal = True
    max_column_count = 100
    # Transformations of single predictors merge no directions.
    max_expected_dim = max_column_count

    def extend_map(self, index: WarpedMap | None, context: StartContext) -> list[WarpedMap]:
        """Return the pilots' axes, and this h with one more row."""
        if index is not None and not index.weights.size:
            layout = _create_layout(context.x)
            index = replace(layout, theta=np.append(index.loadings, layout.weights))
        pilots = context.compute_once(
            "warps", lambda: _run_pilots(index or _create_layout(context.x), context)
        )
        dim = 0 if index is None else index.dim
        starts = [_create_start(warp, axes[: dim + 1]) for warp, axes in pilots]
        starts.insert(
            0, replace(starts[-1], precision=np.array([starts[-1].p, STIFF_PRECISION, STIFF_PRECISION]))
        )
        for warp, axes in pilots if index is None else [(index, pilots[0][1])]:
            extra = context.find_residual_directions(warp.transform_predictors(context.x))
            starts += [
                _create_start(warp, rows) for rows in extend_rows(warp.loadings, axes, extra)[not dim :]
            ]
        return starts

    def project_map(self, index: WarpedMap, context: StartContext) -> WarpedMap:
        return _create_start(index, normalize_rows(context.principal[:-1] @ index.loadings))

    def convert_linear(self, loadings: Array) -> WarpedMap:
        # Constant columns get no knots, so every transformation is the identity.
        return replace(_create_layout(np.zeros((3, loadings.shape[1]))), theta=loadings.ravel())

    def describe_map(self, index: WarpedMap, inputs: DescriptionInputs) -> list[Description]:
        signs, order = np.sign(inputs.scaling.scale), np.argsort(inputs.scaling.order)
        t, raw = index.transform_predictors(inputs.x) * signs, inputs.scaling.restore_x(inputs.x)
        loadings = normalize_rows(inputs.view @ index.loadings * signs)
        columns: dict[str, Any] = {
            "resembles": [
                name_transformation(raw[:, j], t[:, j]) if j in index.knots.columns else "linear"
                for j in order
            ]
        }
        columns |= zip(get_coordinate_names(index.dim), loadings[:, order], strict=True)
        caption = (
            "Unit-length loadings on the transformed predictors, each of which rises with its predictor and "
            "has variance 1. The transformations are free curves, named after the nearest Box-Cox power."
        )
        return [
            Description("Transformations and loadings", [inputs.names[j] for j in order], columns, caption)
        ]


def _create_start(warp: WarpedMap, loadings: Array) -> WarpedMap:
    """Return a start. No precision stays so high that a predictor could not bend for a new direction."""
    precision = np.append(warp.p, np.minimum(warp.precision[1:], _INITIAL_PRECISIONS))
    return replace(warp, theta=np.append(loadings, warp.weights), precision=precision)


def _create_layout(x: Array) -> WarpedMap:
    """Return the map of dimension 0 with knots for these rows, and every transformation the identity."""
    knots = create_knots(x)
    masses = knots.compute_masses(x)
    scores = ndtri(np.clip(masses.cumsum(axis=1)[:, :-1], *ndtr(KNOT_SCORES[[0, -1]])))[:, :, None]
    frequencies, phases = np.arange(2, _COSINE_COUNT + 2), (scores - KNOT_SCORES[0]) / np.ptp(KNOT_SCORES)
    shapes = np.concatenate([scores, np.cos(np.pi * frequencies * phases) * 2 / frequencies], axis=2)
    return WarpedMap(
        np.zeros(shapes[:, 0].size),
        np.full(3, np.inf),
        p=x.shape[1],
        knots=knots,
        masses=masses,
        shapes=shapes,
    )


def _tilt_transformations(warp: WarpedMap, tilts: Array | float) -> WarpedMap:
    """Return the transformations alone, with log slopes that are these multiples of the normal score."""
    weights = np.zeros_like(warp.weights)
    weights[:, 0] = tilts
    return replace(warp, theta=weights.ravel())


def _run_pilots(warp: WarpedMap, context: StartContext) -> list[tuple[WarpedMap, Array]]:
    """Return a pilot's axes on the symmetrised predictors, if any is skewed, and on the plain ones."""
    skewness = np.abs(
        [(warp.masses * _tilt_transformations(warp, tilt).heights[0] ** 3).sum(axis=1) for tilt in _TILTS]
    )
    costs = np.maximum(skewness, _MIN_SKEWNESS / 2) + _TILT_COST * np.abs(_TILTS)[:, None]
    tilts = np.where(skewness[len(_TILTS) // 2] > _MIN_SKEWNESS, _TILTS[costs.argmin(axis=0)], 0.0)
    warps = [_tilt_transformations(warp, tilts)] if tilts.any() else []
    warps.append(_tilt_transformations(warp, 0.0))
    return [(each, context.run_pilot(each.transform_predictors(context.x)).axes) for each in warps]


def name_transformation(raw: Array, t: Array) -> str:
    """Return a name for an increasing transformation t: a Box-Cox power, or else its curvature."""
    size = np.abs(raw).max()
    curves = {"linear": raw / size}
    if raw.min() > 1e-12 * size:
        logs = np.log(raw / size)
        curves = {name: np.expm1(power * logs) / power if power else logs for power, name in _POWERS.items()}
    elif raw.min() > -1e-12 * size:
        curves["sqrt"] = np.sqrt(np.abs(raw) / size)
    matches = {name: float(np.corrcoef(curve, t)[0, 1]) for name, curve in curves.items()}
    best = max(matches, key=matches.__getitem__)
    if matches["linear"] > max(_MIN_RESEMBLANCE, matches[best] - (1 - _MIN_RESEMBLANCE) / 5):
        return "linear"
    if matches[best] > _MIN_RESEMBLANCE:
        return best
    distinct, first_rows = np.unique(raw, return_index=True)
    ends = np.interp(np.linspace(0, len(distinct) - 1, 4), np.arange(len(distinct)), distinct)
    low, middle, high = np.diff(np.interp(ends, distinct, t[first_rows])) / np.diff(ends)
    if middle > max(low, high):
        return "S-shaped"
    if middle < min(low, high):
        return "flat in the middle"
    return "concave" if low > high else "convex"
