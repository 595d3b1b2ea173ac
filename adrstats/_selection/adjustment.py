"""A search that allows for what its own first fit shows: clusters, far predictors and unequal variances."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from adrstats._data.sample import Sample
from adrstats._data.scaling import round_outward
from adrstats._data.tails import compress_columns, compute_fences
from adrstats._linalg.dense import TINY, center_rows
from adrstats._selection.dimension_search import DimensionSearch, Plan
from adrstats._selection.link_search import LinkStart
from adrstats._selection.ridge import fit_null, fit_ridge
from adrstats._selection.search import SearchResult, search_path
from adrstats._solvers.model import Adjustment, Path, VarianceFunction
from adrstats._solvers.problem import create_problem
from adrstats._solvers.variable_projection import Fit
from adrstats._typing import Array

# The search is repeated when the design effect that its fit shows differs by this factor from the one
# assumed.
_DESIGN_EFFECT_RATIO = 1.5
# The fences that are tried, in interdecile ranges beyond the deciles.
_FENCE_DISTANCES = (1.0, 0.4, 0.0)
# The variance must follow the mean at this level of a robust test, and ignoring that must raise the variance
# of a weighted mean by this factor.
_VARIANCE_LEVEL, _MIN_VARIANCE_GAIN = 0.002, 1.15
# A weighted fit may have this many times the unweighted fit's risk.
_MAX_RISK_RATIO = 2.0
# No design effect leaves fewer effective rows than a fit needs.
_MIN_UNIT_COUNT = 10
# Residuals below this share of the null risk are more the link's error than noise, and weights would hide it.
_EXACT_SHARE = 0.003


def estimate_design_effect(fit: Fit) -> float:
    """Return the variance of the fit's scores over units, relative to what its likelihood assumes.

    Clusters raise it (Moulton, 1986), and so does overdispersion that the deviance understates. The scores
    are those of the index's coordinates and their sizes, which stand for the link's features.
    """
    link, weights = fit.link, fit.link.derivatives.mean_weights
    h = center_rows(link.h if fit.index.dim else link.sample.x.T)
    features = np.vstack([h, np.abs(h)])
    features -= (features @ weights / weights.sum())[:, None]
    scores = features[:, None] * link.held_out_scores
    if link.likelihood.family.is_quadratic:  # unequal variances are left to `estimate_variance`
        assumed = (scores**2).sum(axis=(1, 2))
    else:
        assumed = fit.scale / link.sample.design_effect * link.output_count * (features**2 @ weights)
    ratios = ((link.sample.sum_units(scores) ** 2).sum(axis=(1, 2)) + TINY) / (assumed + TINY)
    return float(
        np.clip(ratios.mean(), 1.0, len(link.sample) / min(len(link.sample.unit_starts), _MIN_UNIT_COUNT))
    )


def estimate_variance(fit: Fit) -> VarianceFunction | None:
    """Fit a gamma regression to the absolute Pearson residuals. Return None if weighting would not pay."""
    link = fit.link
    sample, eta = link.sample, link.eta
    middle = np.sort(eta[:, 0])[len(eta) // 4 : 3 * len(eta) // 4]
    low, center, high = middle[0], middle.mean(), middle[-1]
    flat = VarianceFunction(float(center), float(max(high - low, eta.std() / 10, 1e-100) / 2), 0.0)
    sizes, positions = (
        np.abs(link.derivatives.pearson_residuals[0]) + 1e-100,
        center_rows(flat.transform_eta(eta)),
    )
    # The test is on logarithms, so that a few wild rows neither make nor hide the trend.
    scores = positions * center_rows(np.log(sizes + sizes.mean() / 4))
    z_squared = scores.sum() ** 2 / (np.sum(sample.sum_units(center_rows(scores)) ** 2) + TINY)
    if not z_squared > stdtrit(len(sample.unit_starts) / 2, 1 - _VARIANCE_LEVEL / 2) ** 2:
        return None
    slope = 0.0
    for _ in range(6):
        ratios = sizes * np.exp(-slope * positions)
        slope += float(np.clip(positions @ ratios / ratios.mean() / (positions @ positions), -0.5, 0.5))
    variance = flat._replace(slope=2 * slope)
    weights = variance.compute_weights(eta)
    if weights.mean() * np.mean(1 / weights) < _MIN_VARIANCE_GAIN:
        return None
    # The weights leave the sum of squared residuals as it is.
    return variance._replace(scale=float(sizes @ sizes / (weights @ sizes**2)))


def _select_fences(result: SearchResult, sample: Sample) -> Array | None:
    """Return the fences under which the chosen fit, or a straight one, has the most evidence."""
    search, columns, best_fences = result.search, result.path.best.columns, None
    best, is_reduced = search.best, search.problem.sample.x.shape[1] != len(columns)
    for distance in _FENCE_DISTANCES:
        fences = compute_fences(sample.x, distance)
        if np.isinf(fences[:, columns]).all():
            break
        fences = round_outward(*fences)
        problem = search.problem.replace_sample(
            replace(sample, x=compress_columns(sample.x, fences)).take_columns(columns)
        )
        starts = (LinkStart.from_fit(best),) if best.link.basis.centers.size and not is_reduced else ()
        trial = DimensionSearch(problem, replace(search.plan, likelihood=best.link.likelihood), starts=starts)
        fit = min(trial.fits.values(), key=lambda fit: fit.criterion + search.plan.get_prior_cost(fit))
        if not fit.criterion + search.plan.get_prior_cost(fit) < best.criterion + search.plan.get_prior_cost(
            best
        ):
            break
        best, best_fences = fit, fences
    return best_fences


def adjust_sample(sample: Sample, adjustment: Adjustment, eta: Array) -> Sample:
    """Return the rows as the search saw them."""
    sample = adjustment.weight_sample(sample, eta)
    return (
        sample
        if adjustment.fences is None
        else replace(sample, x=compress_columns(sample.x, adjustment.fences))
    )


def restore_path(path: Path, sample: Sample, adjustment: Adjustment) -> Path:
    """Return a path that was fitted to `adjust_sample` as one of the rows themselves."""
    models = dict(path.models)
    for dim, model in path.models.items():
        if dim and adjustment.fences is not None and model.fences is not None:
            own = adjustment.fences[:, model.columns]
            model = replace(model, fences=np.where(np.isfinite(own), own, model.fences))
        if adjustment.variance is not None:
            model = (
                model
                if dim
                else replace(
                    model,
                    linear_coef=fit_null(
                        create_problem(sample, model.likelihood), model.likelihood
                    ).link.coef,
                )
            )
            model = replace(
                model, risk=float(model.family.compute_risk(sample, model.predict_eta(sample)).mean())
            )
        models[dim] = model
    return replace(path, models=models, adjustment=adjustment)


def search_adjusted(sample: Sample, plan: Plan) -> Path:
    """Return `search_path`, repeated under each adjustment that its fit calls for."""
    if not plan.get_max_dim(sample.x.shape[1]):
        return search_path(sample, plan).path
    adjustment = Adjustment()
    if sample.is_clustered and plan.likelihood.random is None:
        ridge = fit_ridge(fit_null(create_problem(sample, plan.likelihood), plan.likelihood))
        adjustment = Adjustment(estimate_design_effect(ridge))
    result = search_path(adjust_sample(sample, adjustment, sample.offset), plan)
    eta, revised = result.search.best.link.eta, adjustment
    if plan.likelihood.random is None and (sample.is_clustered or not plan.likelihood.family.is_quadratic):
        effect = estimate_design_effect(result.search.best)
        if max(effect / adjustment.design_effect, adjustment.design_effect / effect) > _DESIGN_EFFECT_RATIO:
            revised = revised._replace(design_effect=effect)
    if plan.index_class.allows_compression:
        revised = revised._replace(fences=_select_fences(result, adjust_sample(sample, adjustment, eta)))
    if revised.fences is not None or revised.design_effect != adjustment.design_effect:
        adjustment, result = revised, search_path(adjust_sample(sample, revised, eta), plan)
    path, fit = result.path, result.search.best
    is_eligible = (
        plan.reweights and plan.likelihood.family.has_free_dispersion and plan.likelihood.random is None
    )
    if (
        is_eligible
        and path.dim
        and path.best.risk > _EXACT_SHARE * path.models[0].risk
        and (variance := estimate_variance(fit))
    ):
        revised = adjustment._replace(variance=variance)
        weighted = search_path(adjust_sample(sample, revised, fit.link.eta), plan).path
        restored = restore_path(weighted, sample, revised)
        # If the model is right, weights cost only the unweighted fit's optimism. Otherwise they bias the
        # mean.
        if weighted.dim and restored.best.risk < path.best.risk * (
            _MAX_RISK_RATIO + 6 * path.best.df / len(sample)
        ):
            return restored
    return restore_path(path, sample, adjustment)
