"""Indices whose coordinates are penalised quadratic forms, h_k(x) = b_k'x + x'A_k x."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adrstats._data.sample import get_spaced_rows
from adrstats._data.scaling import round_outward
from adrstats._index_maps.base import (
    Description,
    DescriptionInputs,
    IndexPenalty,
    compute_relative_penalty,
    get_coordinate_names,
)
from adrstats._index_maps.context import StartContext, WorkingResiduals
from adrstats._index_maps.flexible import STIFF_PRECISION, FlexibleClass, FlexibleMap, regress_residuals
from adrstats._index_maps.linear import extend_rows
from adrstats._linalg.dense import compute_eigenpairs, compute_whitener
from adrstats._typing import Array, State

# The form is trusted this share of each predictor's range beyond the data. Further out it continues straight.
_TRUSTED_MARGIN = 0.25
# There is at most one product for this many rows, among at most this many predictors. A step of the solver is
# cubic in the products, and with more of them than the rows can determine the evidence favours interpolation.
_ROWS_PER_PRODUCT, _MAX_INTERACTING_COUNT = 5, 20
# Squares are scaled so that, like products, they have variance 1 on independent normal predictors.
_SQUARE_SCALE = 0.5**0.5
# The ridge of the regressions that give starts, as a share of a feature's variance, and their rows.
_START_RIDGE, _START_ROWS = 0.05, 5000
# The summary lists this many terms, and calls a form a distance if that misses this share of its variance.
_REPORTED_TERM_COUNT, _DISTANCE_ERROR = 12, 0.02
# An axis or a predictor with less than this share of the largest one's weight is no part of a distance.
_MIN_WEIGHT_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class QuadraticMap(FlexibleMap):
    """Row k of theta holds h_k's coefficients of the predictors, and then of their squares and products."""

    name = "quadratic"

    #: The two predictors of each square or product.
    pairs: Array = field(default_factory=lambda: np.zeros((2, 0), int))
    #: The least and the greatest predictors for which the form holds.
    box: Array = field(default_factory=lambda: np.zeros((2, 0)))

    @property
    def dim(self) -> int:
        return len(self.theta)

    @property
    def p(self) -> int:
        return self.box.shape[1]

    @property
    def is_square(self) -> Array:
        return self.pairs[0] == self.pairs[1]

    def compute_features(self, x: Array) -> Array:
        """Return x, then x_i x_j. With c the nearest point of the box, that is c_i x_j + (x_i - c_i) c_j."""
        (i, j), x = self.pairs, np.ascontiguousarray(x.T)
        inside = np.clip(x, *self.box[:, :, None])
        products = inside[i] * x[j]
        if (inside != x).any():
            products += (x - inside)[i] * inside[j]
        products[self.is_square] *= _SQUARE_SCALE
        return np.concatenate([x, products])

    @cached_property
    def forms(self) -> Array:
        """The symmetric matrices A, (ℓ, p, p)."""
        forms = np.zeros((self.dim, self.p, self.p))
        forms[:, *self.pairs] = self.theta[:, self.p :] * np.where(self.is_square, _SQUARE_SCALE, 1.0)
        return (forms + forms.swapaxes(1, 2)) / 2

    def encode_form(self, form: Array) -> Array:
        """Return the coefficients of x'Ax for a symmetric A."""
        return np.append(
            np.zeros(self.p), form[*self.pairs] * np.where(self.is_square, 1 / _SQUARE_SCALE, 2.0)
        )

    def transform(self, x: Array) -> Array:
        inside = np.clip(x, *self.box).T
        return self.theta[:, : self.p] @ x.T + np.einsum("kin,in->kn", self.forms @ inside, 2 * x.T - inside)

    def compute_jacobian(self, x: Array, slopes: Array) -> Array:
        return (slopes[:, None] * self.compute_features(x)).reshape(self.theta.size, len(x))

    def compute_pullback(self, x: Array, slopes: Array) -> Array:
        inside = np.clip(x, *self.box)
        moments = (slopes[:, None] * inside.T) @ (2 * x - inside)
        moments = (moments + moments.swapaxes(1, 2))[:, *self.pairs] / 2
        return np.hstack([slopes @ x, moments * np.where(self.is_square, _SQUARE_SCALE, 1.0)]).ravel()

    def compute_penalty(self, reference: Array) -> IndexPenalty:
        """The linear part, the squares and the products each have a precision."""
        groups = np.append(np.zeros(self.p, int), 2 - self.is_square)
        return compute_relative_penalty(
            self, reference, np.arange(self.theta.size).reshape(self.theta.shape), groups
        )

    def compute_step_scales(self) -> Array:
        return np.sqrt((self.theta**2).sum(axis=1) / self.p).repeat(self.theta.shape[1])

    def to_state(self) -> State:
        return super().to_state() | {"pairs": self.pairs, "box": self.box}


@dataclass(frozen=True, eq=False)
class QuadraticClass(FlexibleClass[QuadraticMap]):
    name = "quadratic"
    unit = "quadratic form"
    is_universal = True
    max_column_count = 100

    def extend_map(self, index: QuadraticMap | None, context: StartContext) -> list[QuadraticMap]:
        """Return the pilots' axes, and this h plus a direction, a distance or a fit to the residuals."""
        base = index
        if base is None or not base.pairs.size:
            base = context.compute_once(
                "layout", lambda: _create_layout(context.x, _select_interacting_columns(context))
            )
            if index is not None:
                base = replace(base, theta=np.pad(index.theta, ((0, 0), (0, base.pairs.shape[1]))))
        separable, distances = context.compute_once(
            f"forms {base.pairs.tolist()}", lambda: _guess_forms(base, context)
        )
        rows, dim = get_spaced_rows(len(context.x), _START_ROWS), base.dim
        features, weights, values = (
            base.compute_features(context.x[rows]),
            context.residuals.weights[rows],
            context.residuals.values[:, rows],
        )
        linear = np.vstack([context.pilot.axes[: dim + 1], context.find_residual_directions(context.x)])
        linear = np.pad(linear, ((0, 0), (0, base.pairs.shape[1])))
        fitted = [
            regress_residuals(features, WorkingResiduals(weights, target), _START_RIDGE)
            for target in (values, values**2)
        ]
        extra = np.vstack([linear[dim + 1 :], fitted, distances])
        extra = extra[np.abs(extra).max(axis=1) > 0]
        spans = [*extend_rows(base.theta, linear, extra), *extend_rows(base.theta, separable, extra[:0])]
        starts = [_create_start(base, span, context.x) for span in spans]
        return [replace(starts[0], precision=np.array([base.p, STIFF_PRECISION, STIFF_PRECISION])), *starts]

    def project_map(self, index: QuadraticMap, context: StartContext) -> QuadraticMap:
        return _create_start(index, context.principal[:-1] @ index.theta, context.x)

    def convert_linear(self, loadings: Array) -> QuadraticMap:
        return QuadraticMap(loadings, box=np.zeros((2, loadings.shape[1])))

    def describe_map(self, index: QuadraticMap, inputs: DescriptionInputs) -> list[Description]:
        viewed = replace(index, theta=inputs.view @ index.theta)
        return [_describe_terms(viewed, inputs), *_describe_distances(viewed, inputs)]


def _select_interacting_columns(context: StartContext) -> Array:
    """Return the mask of the predictors that have products: the pilot's most important, as rows allow."""
    row_count, p = context.x.shape
    count = int((1 + np.sqrt(1 + 8 * row_count / _ROWS_PER_PRODUCT)) / 2)
    importance = context.pilot.importance @ context.pilot.axes**2
    return np.isin(np.arange(p), np.argsort(-importance, kind="stable")[: min(count, _MAX_INTERACTING_COUNT)])


def _create_layout(x: Array, is_interacting: Array) -> QuadraticMap:
    """Return the map of dimension 0 for these rows. A predictor with two values has no square."""
    low, high = x.min(axis=0), x.max(axis=0)
    pairs, has_square = np.array(np.triu_indices(x.shape[1])), ((x > low) & (x < high)).any(axis=0)
    pairs = pairs[:, np.where(pairs[0] == pairs[1], has_square[pairs[0]], is_interacting[pairs].all(axis=0))]
    box = round_outward(low - _TRUSTED_MARGIN * (high - low), high + _TRUSTED_MARGIN * (high - low))
    return QuadraticMap(np.zeros((0, x.shape[1] + pairs.shape[1])), pairs=pairs, box=box)


def _create_start(base: QuadraticMap, rows: Array, x: Array) -> QuadraticMap:
    """Return a start that spans `rows`, with a prior variance of 1 in all for each group of terms."""
    rows = compute_whitener(replace(base, theta=rows).transform(x[:500])) @ rows
    counts = np.maximum([base.p, base.is_square.sum(), (~base.is_square).sum()], 1.0)
    return replace(base, theta=rows, precision=counts)


def _guess_forms(base: QuadraticMap, context: StartContext) -> tuple[Array, Array]:
    """Return a pilot's axes in x and its squares, and two squared distances from the mean."""
    is_separable = np.append(np.ones(base.p, bool), base.is_square)
    squares = _SQUARE_SCALE * (context.x[:, base.pairs[0, base.is_square]] ** 2 - 1)
    axes = context.run_pilot(np.column_stack([context.x, squares])).axes
    separable = np.zeros((len(axes), len(is_separable)))
    separable[:, is_separable] = axes
    # The gradients of g(x'Ax) have a mean outer product near a multiple of A².
    pilot = context.pilot
    forms = [pilot.axes.T * sizes @ pilot.axes for sizes in (np.sqrt(pilot.importance), np.ones(base.p))]
    return separable, np.array([base.encode_form(form) for form in forms])


def _describe_terms(index: QuadraticMap, inputs: DescriptionInputs) -> Description:
    names, signs, (i, j) = inputs.names, np.sign(inputs.scaling.scale), index.pairs
    labels = [*names] + [
        f"{names[a]}^2"
        if a == b
        else ":".join(names[c] for c in sorted((a, b), key=inputs.scaling.order.item))
        for a, b in index.pairs.T
    ]
    values = index.theta * np.append(
        signs, signs[i] * signs[j] * np.where(index.is_square, _SQUARE_SCALE, 1.0)
    )
    sizes = np.abs(index.theta).max(axis=0) * index.compute_features(inputs.x).std(axis=1)
    largest = np.argsort(-sizes, kind="stable")[: max(_REPORTED_TERM_COUNT, 2 * index.p)]
    caption = (
        f"The largest {len(largest)} of {len(labels)} coefficients, on standardised predictors. "
        "Each index has variance 1."
    )
    columns: dict[str, Any] = dict(zip(get_coordinate_names(index.dim), values[:, largest], strict=True))
    return Description("Main terms", [labels[k] for k in largest], columns, caption)


def _describe_distances(index: QuadraticMap, inputs: DescriptionInputs) -> list[Description]:
    """Return the centre and axes of each coordinate that is nearly ± (x - c)'A(x - c) with A positive."""
    tables, order = [], np.argsort(inputs.scaling.order)
    for label, h, form, row in zip(
        get_coordinate_names(index.dim), index.transform(inputs.x), index.forms, index.theta, strict=True
    ):
        sign = np.sign(form.trace())
        sizes, axes = compute_eigenpairs(sign * form)
        rank = int(np.sum(sizes > _MIN_WEIGHT_SHARE * sizes[0]))
        sizes, axes = sizes[:rank], axes[:rank]
        center = -sign * (axes @ row[: index.p]) / (2 * sizes) @ axes
        distance = sign * sizes @ (axes @ (inputs.x - center).T) ** 2
        is_inside = (index.box[0] <= center).all() and (center <= index.box[1]).all()
        if rank < 2 or not is_inside or np.var(h - distance) > _DISTANCE_ERROR * h.var():
            continue
        weights = sizes @ axes**2 / sizes.sum()
        raw_center = np.where(
            weights > _MIN_WEIGHT_SHARE * weights.max(), inputs.scaling.restore_x(center), np.nan
        )
        columns: dict[str, Any] = {"centre": raw_center[order], "weight": weights.round(4)[order]}
        caption = (
            f"{label} {'rises' if sign > 0 else 'falls'} with a squared distance from this centre, in "
            f"the data's units. Its contours have {rank} axes, the longest "
            f"{np.sqrt(sizes[0] / sizes[-1]):.1f} times the shortest on standardised predictors. "
            "A predictor with next to no weight has no centre."
        )
        tables.append(Description(f"Centre of {label}", [inputs.names[j] for j in order], columns, caption))
    return tables
