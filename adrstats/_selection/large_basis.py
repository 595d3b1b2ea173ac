"""The basis and the domain of a model that was searched on few rows, made ready for many."""

import math
from dataclasses import replace

import numpy as np

from adrstats._data.sample import Sample, get_spaced_rows, map_rows
from adrstats._data.scaling import ROUNDING_STEP, round_outward
from adrstats._selection.link_search import LinkSearch, LinkStart
from adrstats._solvers.model import Model, create_model, orient_index
from adrstats._solvers.problem import create_problem
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.spline_grid import SplineGrid
from adrstats._terms.spline_link import SplineLink
from adrstats._terms.spline_prior import DIFFERENCE_ORDER, PriorMatrices, SplinePrior
from adrstats._typing import Array

# A row has 4^ℓ spline features, and the band is as wide as ℓ - 1 axes are long.
_MAX_SPLINE_DIM = 3
# The coefficients of a spline in one, two and three coordinates at a million rows. Their number follows a
# power of the rows, under the first exponent up to there, and under the second beyond.
_SPLINE_SIZES, _SIZE_EXPONENTS = (800, 3000, 6500), (0.4, 0.2)
# Each axis has at least four cells.
_MIN_AXIS_SIZE = 7
# Knots are nearly equally spaced within this many standard deviations of the median, and spread out beyond.
_KNOT_SCALE = 2.2
# A spline replaces a kernel link only if it reproduces it to this share of the noise's variance.
_MAX_INTERPOLATION_ERROR = 0.02
# Means of a link's values and slopes are taken over this many rows: enough to know them to a few percent.
_SUMMARY_ROWS = 4000
# Tuning starts from a spline that resolves this many times what the kernel link does along each axis: from a
# smoother start the marginal likelihood is flat. Its log ridge, relative to one row's weight, is slight.
_START_RESOLUTION, _START_LOG_RIDGE = 2.5, -5.0
# More rows may show detail along an axis that fewer found smooth, and a very high penalty falls only slowly.
# So on a finer grid the log penalties of the axes start within this of each other.
_MAX_START_ANISOTROPY = 6.0
# A kernel basis grows with this power of the rows, while a pass costs at most this many multiplications.
_BASIS_EXPONENT, _MAX_PASS_WORK = 0.2, 3e11
# The link's value is trusted this many times its range beyond that range, since a few rows measure it.
_VALUE_MARGIN = 1.0


def is_curved(model: Model) -> bool:
    return model.link.width > model.dim


def suits_spline(model: Model, sample: Sample, search: LinkSearch) -> bool:
    """Return whether a tensor spline can hold the model's link, with no setting of the user's lost."""
    is_joint = model.index.block_shape[0] == 1 and model.dim <= _MAX_SPLINE_DIM and is_curved(model)
    is_scalar = model.family.output_count == 1
    return is_joint and is_scalar and not sample.is_clustered and search == LinkSearch()


def _create_grid(view: Array, metric: Array, h: Array, row_count: int) -> SplineGrid:
    """Return a grid around h along the rows of `view`, with more cells where `metric` is larger."""
    low, middle, high = np.quantile(view @ h, [0.16, 0.5, 0.84], axis=1)
    scales = np.maximum(np.round((high - low) / 2, 1), 0.3) * _KNOT_SCALE
    axes, origin = view / scales[:, None], np.round(middle, 1) / scales
    warped = np.arcsinh(axes @ h - origin[:, None])
    low, high = round_outward(warped.min(axis=1) - 0.05, warped.max(axis=1) + 0.05)
    demand = (high - low) * np.linalg.norm(metric @ np.linalg.inv(axes), axis=0) ** 0.5 + 1e-12
    demand = np.maximum(demand, demand.max() / 3)
    size = _SPLINE_SIZES[len(h) - 1] * (row_count / 1e6) ** _SIZE_EXPONENTS[row_count > 1e6]
    shape = np.maximum(np.rint(demand * (size / demand.prod()) ** (1 / len(h))), _MIN_AXIS_SIZE).astype(int)
    order = np.argsort(-shape, kind="stable")  # the longest axis first, for the narrowest band
    step = (high - low) / (shape - 3)
    return SplineGrid(axes[order], origin[order], low[order], step[order], tuple(shape[order].tolist()))


def _replace_link(model: Model, link: SplineLink) -> Model:
    """Return the model with this link, which follows the overall trend beyond its grid."""
    assert model.extrapolation is not None
    grid = link.grid
    low, high = np.sinh([grid.low, grid.low + grid.step * (np.array(grid.shape) - 3)]) + grid.origin
    extrapolation = model.extrapolation._replace(view=grid.axes, low=low, high=high)
    return replace(model, link=link, extrapolation=extrapolation)


def convert_to_spline(model: Model, sample: Sample) -> Model | None:
    """Return a model with a kernel link in a spline basis, or None if that cannot reproduce the link."""
    kernel, h, part = model.link, model.transform(sample.x), sample.sample_rows(_SUMMARY_ROWS)
    assert isinstance(kernel, KernelLink)
    grid = _create_grid(model.orientation.view, kernel.basis.metric[0], h, len(sample))
    derivatives = model.family.compute_derivatives(part, model.predict_eta(part))
    cell_counts = np.array(grid.shape) - 3
    lengths = cell_counts * grid.step
    mode_counts = cell_counts * min(
        _START_RESOLUTION * (kernel.edf.sum() / cell_counts.prod()) ** (1 / model.dim), 1.0
    )
    # The penalty equals the rows' information at the highest frequency that is resolved.
    by_axis = np.log(len(sample) / lengths.prod()) - 2 * DIFFERENCE_ORDER * np.log(
        np.pi * np.maximum(mode_counts, 2.0) / lengths
    )
    start = np.append(by_axis, _START_LOG_RIDGE) + math.log(derivatives.weights.mean())
    log_penalty = np.append(start, kernel.log_penalty)
    prior = SplinePrior(PriorMatrices(grid, kernel.basis), log_penalty)
    link, h = SplineLink(prior, prior.matrices.features @ kernel.coef, kernel.edf), model.transform(part.x)
    error = np.mean(derivatives.weights[0, 0] * (link.compute_terms(h) - kernel.compute_terms(h)) ** 2)
    is_close = error < _MAX_INTERPOLATION_ERROR * np.mean(derivatives.pearson_residuals**2)
    return _replace_link(model, link) if is_close else None


def enlarge_spline(model: Model, sample: Sample, row_count: int) -> Model:
    """Return a model with a spline link on the finer grid that suits this many rows."""
    link = model.link
    assert isinstance(link, SplineLink)
    kernel = link.prior.matrices.kernel
    grid = _create_grid(model.orientation.view, kernel.metric[0], model.transform(sample.x), row_count)
    sources = np.abs(grid.axes @ np.linalg.inv(link.grid.axes)).argmax(axis=1)  # the axes may be reordered
    by_axis = link.log_penalty[sources]
    by_axis = np.minimum(by_axis, by_axis.min() + _MAX_START_ANISOTROPY)
    prior = SplinePrior(PriorMatrices(grid, kernel), np.append(by_axis, link.log_penalty[-2:]))
    coef = grid.interpolate_functions(lambda h: model.compute_terms(h)[0])
    return _replace_link(model, SplineLink(prior, coef, link.edf))


def estimate_variance_inflation(model: Model, sample: Sample) -> float:
    """Return the noise's variance where a spline spends its degrees of freedom, over its mean in the rows.

    Sparse cells take a share of those far above their share of the rows. If they are also noisier, penalties
    that are tuned at the mean variance fit their noise. Variances are taken within cells, where the link's
    own error is nearly constant, and a cell of n rows has about n^(ℓ / 6) degrees of freedom.
    """
    if not isinstance(model.link, SplineLink) or not model.family.has_free_dispersion:
        return 1.0
    residuals = model.family.compute_derivatives(sample, model.predict_eta(sample)).pearson_residuals[0]
    cells = model.link.grid.find_corners(model.transform(sample.x))
    counts, sums, squares = (np.bincount(cells, residuals**power) for power in range(3))
    counts, sums, squares = counts[counts > 1], sums[counts > 1], squares[counts > 1]
    variances = (squares - sums**2 / counts) / (counts - 1)
    dfs = counts ** (model.dim / (2 * DIFFERENCE_ORDER))
    ratio = np.average(variances, weights=dfs) / (np.average(variances, weights=counts) + 1e-300)
    return max(float(ratio), 1.0)


def enlarge_kernel(model: Model, sample: Sample, row_count: int, search: LinkSearch) -> Model:
    """Return the model on more centres, which can also carry a shorter lengthscale."""
    link = model.link
    if not isinstance(link, KernelLink) or not is_curved(model) or search.center_count is not None:
        return model
    start, (blocks, k) = LinkStart.from_model(model, model.predict_eta(sample)), model.index.block_shape
    limit = math.sqrt(_MAX_PASS_WORK / row_count) / (blocks * model.family.output_count)
    growth = (row_count / len(sample)) ** _BASIS_EXPONENT
    count = round(min(start.center_count * growth, limit, len(sample) / blocks))
    if count <= start.center_count:
        return model
    start = start._replace(metric=start.metric * (count / start.center_count) ** (1 / (3 * k)))
    problem = create_problem(replace(sample, x=model.select_inputs(sample.x)), model.likelihood)
    fit = replace(replace(search, center_count=count).create_fit(problem, start), index_df=0.0)
    if not math.isfinite(fit.objective):
        return model
    larger = create_model(fit, model.columns, False)
    index_df = model.df - model.linear_coef.size - link.edf.sum()
    return replace(larger, fences=model.fences, df=larger.df + index_df)


def _cover_values(bounds: Array, values: Array) -> Array:
    """Return bounds (2, m) widened to contain values (m, n). Rounding keeps them from revealing a row."""
    excess = np.array([bounds[0] - values.min(axis=1), values.max(axis=1) - bounds[1]])
    return bounds + np.array([[-1], [1]]) * ROUNDING_STEP * np.maximum(np.ceil(excess / ROUNDING_STEP) + 1, 0)


def widen_domain(model: Model, sample: Sample, kept_fences: Array | None) -> Model:
    """Return the model with its predictors and index trusted over all of `sample`, and its value everywhere.

    Refinement changes the link's level and range, so its value has no limits until `limit_values`. Where
    `kept_fences` (2, p) is finite, the search chose to compress a predictor, and its fences stay.
    """
    if (bounds := model.extrapolation) is None:
        return model
    if model.fences is not None:
        fences = _cover_values(model.fences, sample.x.T[model.columns])
        if kept_fences is not None:
            fences = np.where(np.isfinite(kept_fences[:, model.columns]), model.fences, fences)
        model = replace(model, fences=fences)
    low, high = _cover_values(np.array([bounds.low, bounds.high]), bounds.view @ model.transform(sample.x))
    limits = np.outer([-np.inf, np.inf], np.ones(model.family.output_count))
    return replace(model, extrapolation=bounds._replace(low=low, high=high, limits=limits))


def limit_values(model: Model, searched: Model, sample: Sample) -> Model:
    """Return the model with limits around its link's values, no narrower than those of `searched`."""
    if model.extrapolation is None or searched.extrapolation is None:
        return model
    h = model.transform(sample.x)
    coordinates = model.extrapolation.view @ h
    ends = np.concatenate([coordinates.argmin(axis=1), coordinates.argmax(axis=1)])
    h = np.hstack([h[:, get_spaced_rows(len(sample), _SUMMARY_ROWS)], h[:, ends]])
    values = map_rows(lambda rows: model.compute_link(h[:, rows]), h.shape[1], model.link.width, axis=1)
    low, high, unit = values.min(axis=1), values.max(axis=1), values.std(axis=1) + 1e-100
    margin = np.maximum(_VALUE_MARGIN * (high - low), np.ptp(searched.extrapolation.limits, axis=0) / 2)
    limits = round_outward((low - margin) / unit, (high + margin) / unit) * unit
    return replace(model, extrapolation=model.extrapolation._replace(limits=limits))


def update_orientation(model: Model, sample: Sample) -> Model:
    """Return the model with the axes and the importances of its present index and link."""
    if not model.dim:
        return model
    part = sample.sample_rows(_SUMMARY_ROWS)
    h, derivatives = model.transform(part.x), model.family.compute_derivatives(part, model.predict_eta(part))
    weights = model.family.view_weights * np.einsum("aan->a", derivatives.weights)
    orientation, _ = orient_index(
        model.index, h, model.compute_terms(h), model.compute_slopes(h), weights / weights.max()
    )
    # The unit and the centre are those of all of `sample`.
    h = model.transform(sample.x)
    view = orientation.view / ((orientation.view @ h).std(axis=1)[:, None] + 1e-100)
    return replace(model, orientation=orientation._replace(view=view, center=h.mean(axis=1)))
