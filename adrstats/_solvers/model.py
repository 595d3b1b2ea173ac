"""A fitted function, g(h(x)) plus linear terms and random intercepts, as plain arrays."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample, map_rows
from adrstats._data.scaling import round_outward
from adrstats._data.tails import compress_columns, compress_tails
from adrstats._families.base import Family
from adrstats._index_maps.base import IndexMap
from adrstats._index_maps.context import compute_principal_axes
from adrstats._linalg.dense import center_rows, solve_ridge
from adrstats._optimize import Status
from adrstats._solvers.irls import Likelihood
from adrstats._solvers.variable_projection import Fit
from adrstats._terms.base import Link
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.random_intercept import RandomIntercepts
from adrstats._typing import Array

# The smooth is trusted this share of the index's range beyond the data.
_TRUSTED_MARGIN = 0.5
# A predictor, and the link's value, are trusted this share of their range beyond the data, over the share of
# the variance that the fit leaves unexplained: a relation that is nearly exact is trusted far.
_INPUT_MARGIN, _OUTPUT_MARGIN = 0.02, 0.1


class Extrapolation(NamedTuple):
    """Outside the box ``low <= view @ h <= high`` the link continues along its overall linear trend."""

    view: Array
    low: Array
    high: Array
    trend: Array  #: (K, ℓ), the least-squares slope of the link on h
    #: (2, K): beyond these limits the link's value grows only like the logarithm of its excess.
    limits: Array

    def compress_values(self, values: Array) -> Array:
        """Return the link's values (K × n) after `limits`."""
        low, high = self.limits[:, :, None]
        if not ((values < low) | (values > high)).any():
            return values
        return compress_tails(values, low, high, _OUTPUT_MARGIN * (high - low))

    def clip_index(self, h: Array) -> tuple[Array, Array | None]:
        """Return the nearest points of the box, and how far h lies beyond them, or None if nowhere."""
        coordinates = self.view @ h
        excess = coordinates - np.minimum(np.maximum(coordinates, self.low[:, None]), self.high[:, None])
        if not excess.any():
            return h, None
        inside, is_outside = h.copy(), excess.any(axis=0)
        inside[:, is_outside] = np.linalg.solve(
            self.view, np.clip(coordinates[:, is_outside].T, self.low, self.high).T
        )
        return inside, h - inside

    def correct_slopes(self, h: Array, slopes: Array) -> Array:
        """Return the slopes at h, given those of the smooth at `clip_index` of it."""
        coordinates, inverse = self.view @ h, np.linalg.inv(self.view)
        is_outside = (coordinates < self.low[:, None]) | (coordinates > self.high[:, None])
        return self.view.T @ np.where(is_outside, (self.trend @ inverse)[:, :, None], inverse.T @ slopes)


class Orientation(NamedTuple):
    """How users see an index: ``view @ (h - center)`` has unit variance and rises with the fit."""

    view: Array  #: (ℓ, ℓ), with the most important coordinate first
    center: Array
    #: (K, ℓ): each output's mean squared slope along each of those coordinates.
    importance: Array


@dataclass(frozen=True, eq=False)
class Model:
    """The fit at one ℓ, in standard units."""

    columns: Array  #: the predictors that h sees
    index: IndexMap
    link: Link
    linear_coef: Array  #: (q, K), of the intercept and the linear terms
    family: Family
    orientation: Orientation
    extrapolation: Extrapolation | None
    risk: float  #: the mean of the family's risk over the rows
    df: float  #: effective degrees of freedom in all
    status: Status
    #: (2, columns): beyond these a predictor is compressed. None leaves the predictors as they are.
    fences: Array | None = None
    random: RandomIntercepts | None = None
    #: The predicted random intercepts of all the factors, in turn.
    effects: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def dim(self) -> int:
        return self.index.dim

    @property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.family, self.random)

    @property
    def used_columns(self) -> Array:
        return self.columns[self.index.get_used_columns(len(self.columns))]

    @property
    def has_loadings(self) -> bool:
        """Whether the index's parameters are loadings."""
        loadings = self.index.get_loadings(len(self.columns))
        return loadings is not None and loadings.size == self.index.theta.size

    def select_inputs(self, x: Array) -> Array:
        return compress_columns(x if len(self.columns) == x.shape[1] else x[:, self.columns], self.fences)

    def transform(self, x: Array) -> Array:
        """Return the index, (ℓ, n), from all the standardised predictors."""
        return self.index.transform(self.select_inputs(x)) if self.dim else np.zeros((0, len(x)))

    def clip_index(self, h: Array) -> tuple[Array, Array | None]:
        return (h, None) if self.extrapolation is None else self.extrapolation.clip_index(h)

    def compute_terms(self, h: Array) -> Array:
        """Return the value of each of the link's smooths, (blocks, K, n)."""
        inside, excess = self.clip_index(h)
        terms = self.link.compute_terms(inside)
        if excess is not None and self.extrapolation is not None:
            beyond = self.extrapolation.trend[:, :, None] * excess
            terms += beyond.reshape(len(beyond), *self.index.block_shape, -1).sum(axis=2).swapaxes(0, 1)
        return terms

    def compute_slopes(self, h: Array) -> Array:
        """Return the link's gradient, (K, ℓ, n)."""

        def compute_chunk(rows: slice) -> Array:
            inside, excess = self.clip_index(h[:, rows])
            return self.correct_slopes(h[:, rows], self.link.compute_slopes(inside), excess)

        return map_rows(compute_chunk, h.shape[1], self.link.width, axis=2)

    def correct_slopes(self, h: Array, slopes: Array, excess: Array | None) -> Array:
        return (
            slopes
            if excess is None or self.extrapolation is None
            else self.extrapolation.correct_slopes(h, slopes)
        )

    def compute_link(self, h: Array) -> Array:
        """Return the link's value, (K, n)."""
        values = self.compute_terms(h).sum(axis=0)
        return values if self.extrapolation is None else self.extrapolation.compress_values(values)

    def predict_fixed(self, x: Array, z: Array) -> Array:
        """Return the linear predictor without the offset and the random intercepts, (n, K)."""
        value = z @ self.linear_coef
        if self.dim:
            value += map_rows(
                lambda rows: self.compute_link(self.transform(x[rows])).T, len(x), self.link.width
            )
        return value

    def get_random_levels(self, codes: Array) -> Array:
        """Return each row's positions in `effects`, (n, r), with -1 for a level that the fit has not seen."""
        assert self.random is not None
        return np.where(codes < 0, -1, codes + np.cumsum(self.random.level_counts) - self.random.level_counts)

    def predict_random(self, codes: Array | None) -> Array | float:
        if self.random is None or codes is None:
            return 0.0
        return np.append(self.effects, 0.0)[self.get_random_levels(codes)].sum(axis=1, keepdims=True)

    def predict_eta(self, sample: Sample) -> Array:
        return (
            self.predict_fixed(sample.x, sample.z) + sample.offset + self.predict_random(sample.random_codes)
        )


class VarianceFunction(NamedTuple):
    """The noise's variance relative to the family's, as a power of the linear predictor in its tails.

    It is (exp(slope asinh((eta - center) / width)) + 0.1) / scale, so no row weighs over ten times the
    median.
    """

    center: float
    width: float
    slope: float
    scale: float = 1.0

    def transform_eta(self, eta: Array) -> Array:
        return np.arcsinh((eta[:, 0] - self.center) / self.width)

    def compute_weights(self, eta: Array) -> Array:
        return self.scale / (np.exp(self.slope * self.transform_eta(eta)) + 0.1)


class Adjustment(NamedTuple):
    """What a first fit showed of the rows, and the final search allowed for."""

    design_effect: float = 1.0
    variance: VarianceFunction | None = None
    #: (2, p): the fences beyond which the search compressed the predictors, or None if it did not.
    fences: Array | None = None

    def weight_sample(self, sample: Sample, eta: Array) -> Sample:
        """Return the rows with the weights and the design effect of the search, given the fit's eta."""
        if self.variance is None and self.design_effect == sample.design_effect:
            return sample
        weights = (
            sample.weights if self.variance is None else sample.weights * self.variance.compute_weights(eta)
        )
        return replace(sample, weights=weights, design_effect=self.design_effect)


@dataclass(frozen=True, eq=False)
class Path:
    """The fits at rising ℓ, the evidence for each, and the one that the evidence or the user chose."""

    models: dict[int, Model]
    criteria: dict[int, float]  #: -2 log posterior odds against ℓ = 0
    dim: int
    #: Through this ℓ the data leave no doubt of the optimum, so refits on most of the rows may start from it.
    decisive_dim: int = -1
    #: How the rows were adjusted before the search.
    adjustment: Adjustment = field(default_factory=Adjustment)
    #: For a large sample: the chosen fit on all the rows, and how many rows `models` saw.
    refined: Model | None = None
    search_row_count: int | None = None

    @property
    def best(self) -> Model:
        return self.models[self.dim]

    @property
    def final(self) -> Model:
        return self.refined or self.best

    def get_model(self, dim: int) -> Model:
        """Return the fit at this ℓ, or at the largest below it."""
        return self.models[max(key for key in self.models if key <= dim)]


def orient_index(
    index: IndexMap, h: Array, terms: Array, slopes: Array, output_weights: Array
) -> tuple[Orientation, Array]:
    """Return the orientation of an index, and the link's linear trend, from values at some rows."""
    centered = center_rows(h).reshape(*index.block_shape, -1)
    trend = np.vstack(
        [solve_ridge(block, term, 1e-12) for block, term in zip(centered, terms, strict=True)]
    ).T
    is_mixable = not (index.is_additive or index.has_fixed_axes)
    view = compute_principal_axes(h, slopes * np.sqrt(output_weights)[:, None, None], is_mixable)[1]
    if index.has_fixed_order:
        view = np.diag(np.abs(view).sum(axis=0))
    inverse = np.linalg.pinv(view)
    if not index.has_fixed_order:
        view = view * np.where(trend[0] @ inverse < 0, -1.0, 1.0)[:, None]
    return Orientation(view, h.mean(axis=1), ((inverse.T @ slopes) ** 2).mean(axis=2)), trend


def _shrink_link(fit: Fit) -> tuple[float, Array]:
    """Return the factor by which to shrink the link, and the change in the linear terms that keeps their fit.

    The link is fitted to an index that was itself fitted to the same noise. The factor G / (G + df), for the
    link's chi-squared G and the index's degrees of freedom, is what a ridge prior gives a straight link.
    """
    link, count = fit.link, fit.link.linear_count * fit.link.output_count
    if not fit.index_df or fit.exact_criterion is not None:
        return 1.0, np.zeros_like(link.coef[: link.linear_count])
    root, gram, coef = link.solution.inverse_root[:count, :count], link.solution.gram, link.link_coef.ravel()
    half = root @ gram[:count, count:] @ coef
    chi_squared = max(coef @ gram[count:, count:] @ coef - half @ half, 0.0) / fit.scale
    factor = chi_squared / (chi_squared + fit.index_df)
    return factor, (1 - factor) * (half @ root).reshape(link.linear_count, -1)


def _widen_range(values: Array, share: float) -> Array:
    """Return the range of each standardised column, widened by a share of itself, as (2, columns)."""
    low, high = values.min(axis=0), values.max(axis=0)
    return round_outward(low - share * (high - low), high + share * (high - low))


def create_model(fit: Fit, columns: Array, has_fences: bool) -> Model:
    """Return the model of a fit. With `has_fences` it compresses predictors far beyond the rows."""
    link, index, family, effects = fit.link, fit.index, fit.link.likelihood.family, fit.link.solution.effects
    factor, linear_change = _shrink_link(fit)
    linear_coef, coef = link.coef[: link.linear_count] + linear_change, factor * link.link_coef
    orientation, extrapolation = (
        Orientation(np.zeros((0, 0)), np.zeros(0), np.zeros((link.output_count, 0))),
        None,
    )
    eta, fences = link.sample.z @ linear_coef, None
    if index.dim:
        terms = np.concatenate(
            [link.basis.compute_terms(coef, batch.kernel) for batch in link.batches], axis=2
        )
        values = terms.sum(axis=1)
        eta += values.T
        weights = family.view_weights * np.einsum("aan->a", link.derivatives.weights)
        orientation, trend = orient_index(
            index, link.h, terms.swapaxes(0, 1), factor * link.slopes, weights / weights.max()
        )
        coordinates = orientation.view @ link.h
        low, high = coordinates.min(axis=1), coordinates.max(axis=1)
        margin = _TRUSTED_MARGIN * (high - low)
        middle = orientation.view @ orientation.center
        box = round_outward(low - margin - middle, high + margin - middle) + middle
        deviations = values.std(axis=1) + 1e-100
        trust = 1 + np.max(deviations**2 * weights / family.view_weights) / len(eta) / fit.scale
        if index.has_curvature:  # the more h has bent to the rows, the less a close fit says beyond them
            trust = 1 + (trust - 1) / max(fit.index_df - index.dim * len(columns), 1.0)
        limits = _widen_range((values / deviations[:, None]).T, _OUTPUT_MARGIN * trust) * deviations
        extrapolation = Extrapolation(orientation.view, box[0], box[1], trend, limits)
        fences = _widen_range(link.sample.x, _INPUT_MARGIN * trust) if has_fences else None
    if not family.has_intercept:
        linear_coef[0] -= eta.mean(axis=0)
        eta -= eta.mean(axis=0)
    eta += link.eta - link.fixed_eta + link.sample.offset
    if family.is_coupled:
        family = family.estimate_shape(link.sample, eta, 0.0)
    df = linear_coef.size - (not family.has_intercept) + link.edf.sum() + factor * fit.index_df
    model = Model(
        columns,
        index,
        KernelLink(link.basis, coef, link.log_penalty, link.edf),
        linear_coef,
        family,
        orientation,
        extrapolation,
        float(family.compute_risk(link.sample, eta).mean()),
        float(df),
        fit.status,
        fences,
    )
    if effects is None:
        return model
    added_df = effects.compute_added_df(link.solution.inverse_root @ link.batches[0].features)
    return replace(model, random=link.likelihood.random, effects=effects.effects, df=model.df + added_df)
