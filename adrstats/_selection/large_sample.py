"""A sample that is too large to search: the search sees some of its rows, and the chosen fit all of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adrstats._data.folds import MAX_CROSS_VALIDATED_ROWS, assign_folds
from adrstats._data.sample import BatchSource, Sample
from adrstats._index_maps.context import SearchMemory, StartContext, WorkingResiduals
from adrstats._index_maps.scan import ScoreScan, score_extensions
from adrstats._linalg.dense import TINY, center_rows
from adrstats._selection.dimension_search import Plan
from adrstats._selection.large_basis import (
    convert_to_spline,
    enlarge_kernel,
    enlarge_spline,
    estimate_variance_inflation,
    is_curved,
    limit_values,
    suits_spline,
    update_orientation,
    widen_domain,
)
from adrstats._selection.method import Method
from adrstats._selection.screening import rank_omitted_terms
from adrstats._selection.search import ROW_GROWTH, get_first_row_count
from adrstats._solvers.model import Adjustment, Model, Path
from adrstats._solvers.refinement import refine_model
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import Array

type BatchFunction = Callable[[Sample], tuple[Any, ...]]

#: The rows that are held in memory in standard units, for the search, the tests and the plots.
BOUNDED_SAMPLE_SIZE = 120_000
# The search takes more rows if a further direction or term scores this many times what noise would.
_MIN_SCORE_RATIO = 3.0
# And this many times what the residuals score with random signs.
_MIN_NULL_RATIO = 2.0
# An omitted term must score this much for each coordinate of the index.
_MIN_TERM_SCORE = 30.0
# It also takes more rows while their count times the model's width is at most this: about a second's search.
_CHEAP_FEATURE_COUNT = 1_000_000
# A search on less than this many times the rows would find nothing new.
_MIN_ROW_GROWTH = 1.5
# Smoothing parameters are tuned on the bounded sample in at most this many rounds. On all the rows they get
# one for each factor of e in the rows, so that a few far rows cannot overturn them.
_PENALTY_ROUNDS = 8


def _apply_weighted(
    adjustment: Adjustment, model: Model, function: BatchFunction, sample: Sample
) -> tuple[Any, ...]:
    return function(adjustment.weight_sample(sample, model.predict_eta(sample)))


@dataclass(frozen=True, eq=False)
class _WeightedBatches:
    source: BatchSource
    adjustment: Adjustment
    model: Model

    def __len__(self) -> int:
        return len(self.source)

    def sum_batches(self, function: BatchFunction, batch_size: int) -> tuple[Any, ...]:
        return self.source.sum_batches(
            partial(_apply_weighted, self.adjustment, self.model, function), batch_size
        )

    def sample_rows(self, row_count: int) -> Sample:
        sample = self.source.sample_rows(row_count)
        return self.adjustment.weight_sample(sample, self.model.predict_eta(sample))


def weight_source(source: BatchSource, adjustment: Adjustment, model: Model) -> BatchSource:
    """Return the rows with the weights of the search's variance function, at the model's linear predictor."""
    if adjustment.variance is None:
        return source
    weighted = _WeightedBatches(source, adjustment, model)
    return weighted.sample_rows(len(source)) if isinstance(source, Sample) else weighted


def _score_structure(model: Model, sample: Sample, plan: Plan, score: Array, weights: Array) -> Array:
    """Return the evidence in a score (K, n) for a term, a curve and a dimension more. 1 is enough."""
    x, p, h = model.select_inputs(sample.x), len(model.columns), model.transform(sample.x)
    slopes = model.compute_slopes(h) if model.dim else np.zeros((len(score), 0, len(sample)))
    residuals = WorkingResiduals(weights, score / weights)
    memory = SearchMemory(residuals, runs_pilot=False, max_dim=model.dim + 1)
    context = StartContext(x, sample.z, residuals, h, slopes, model.orientation.view, memory)
    kept, min_score, ratios = (
        np.unique(sample.terms[model.columns]),
        _MIN_TERM_SCORE * max(model.dim, 1),
        np.zeros(3),
    )
    if p < sample.x.shape[1]:
        ratios[0] = rank_omitted_terms(sample, kept, context, score, min_score)[1]
    if model.dim and not is_curved(model):
        gains = ScoreScan(context).compute_smooth_gains(center_rows(h) / (h.std(axis=1)[:, None] + TINY))
        ratios[1] = gains.max() / (_MIN_TERM_SCORE * sample.design_effect)
    if plan.dim is None and model.dim < plan.get_max_dim(p):
        if model.index.theta.size or not model.dim:
            indices = [np.vstack([h, x @ row]) for row in context.find_residual_directions(x)]
        else:
            indices = [start.transform(x) for start in plan.index_class.propose_larger(model.index, context)]
        gains = score_extensions(context, indices)[0]
        ratios[2] = gains.max() / (_MIN_SCORE_RATIO * sample.design_effect * (p + 3))
    return ratios


def _has_unfitted_structure(path: Path, sample: Sample, plan: Plan) -> bool:
    """Return whether the residuals of all the bounded sample call for a larger model.

    Unequal variances inflate the scores, so they must also exceed those of residuals with random signs.
    """
    model = path.final
    sample = path.adjustment.weight_sample(sample, eta := model.predict_eta(sample))
    derivatives = model.family.compute_derivatives(sample, eta)
    score, weights = derivatives.score, derivatives.mean_weights + TINY
    if (ratios := _score_structure(model, sample, plan, score, weights)).max() < 1:
        return False
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(sample))
    null_ratios = _score_structure(model, sample, plan, score * signs, weights)
    return bool((ratios >= np.maximum(_MIN_NULL_RATIO * null_ratios, 1)).any())


def get_search_rows(sample: Sample, row_count: int) -> Sample:
    """Return the rows that a search of this size sees. None of them is among those that validate it."""
    return sample.take_rows(assign_folds(sample, 0) != 0).sample_rows(row_count)


def _scale_design_effect(effect: float, sample: Sample, factor: float) -> float:
    """Return the design effect on `factor` times the rows of the same clusters."""
    return 1 + (effect - 1) * (factor if sample.is_clustered else 1)


def _refine_rows(source: BatchSource, model: Model, design_effect: float, plan: Plan, rounds: int) -> Model:
    inflation = estimate_variance_inflation(model, source.sample_rows(BOUNDED_SAMPLE_SIZE))
    return refine_model(source, model, design_effect * inflation, 0 if plan.link.penalty else rounds)


def _refine_bounded(
    source: BatchSource, plan: Plan, path: Path, rows: Sample, needs_spline: bool
) -> Path | None:
    """Return the path of a search on `rows`, with its chosen fit carried to the bounded sample.

    With `needs_spline`, return None if no spline can hold the link.
    """
    sample, fences = source.sample_rows(BOUNDED_SAMPLE_SIZE), path.adjustment.fences
    effect = _scale_design_effect(path.adjustment.design_effect, sample, len(sample) / len(rows))
    weighted = weight_source(sample, path.adjustment, path.best)
    models: list[Model] = []
    # Far values that the search's rows could not follow may be followed by these, so both are tried.
    for kept_fences in [None] if fences is None else [fences, None]:
        start, spline = widen_domain(path.best, sample, kept_fences), None
        if suits_spline(start, sample, plan.link):
            spline = convert_to_spline(start, sample)
        if spline is None and needs_spline:
            continue
        start = spline or widen_domain(
            enlarge_kernel(path.best, rows, len(source), plan.link), sample, kept_fences
        )
        models.append(_refine_rows(weighted, start, effect, plan, _PENALTY_ROUNDS))
    if not models:
        return None
    model = min(models, key=lambda model: model.risk * (1 + 2 * effect * model.df / len(sample)))
    adjustment = path.adjustment._replace(design_effect=effect)
    return replace(path, refined=model, search_row_count=len(rows), adjustment=adjustment)


def _refine_all(source: BatchSource, plan: Plan, path: Path) -> Path:
    """Return the path with its refined fit carried from the bounded sample to all the rows."""
    sample, model = source.sample_rows(BOUNDED_SAMPLE_SIZE), path.final
    effect = _scale_design_effect(path.adjustment.design_effect, sample, len(source) / len(sample))
    if model.family.has_shape:
        family = model.family.estimate_shape(sample, model.predict_eta(sample), model.df)
        model = replace(model, family=family)
    if len(source) > len(sample) and isinstance(model.link, SplineLink):
        model = enlarge_spline(model, sample, len(source))
    if len(source) > len(sample) or model.family.has_shape:
        rounds = max(math.ceil(math.log(len(source) / len(sample))), 1)
        model = _refine_rows(weight_source(source, path.adjustment, model), model, effect, plan, rounds)
    if path.adjustment.variance is not None:  # the risk is that of the rows as they were given
        model = replace(
            model, risk=float(model.family.compute_risk(sample, model.predict_eta(sample)).mean())
        )
    adjustment = path.adjustment._replace(design_effect=effect)
    model = update_orientation(limit_values(model, path.best, sample), sample)
    return replace(path, refined=model, adjustment=adjustment)


def refine_path(source: BatchSource, method: Method, path: Path, rows: Sample) -> Path:
    """Return the path of a search on `rows`, with its chosen fit carried to all the rows."""
    plan = method.link.configure_plan(method.plan)
    bounded = _refine_bounded(source, plan, path, rows, needs_spline=False)
    assert bounded is not None
    return _refine_all(source, plan, bounded)


def _is_growth_cheap(model: Model, row_count: int) -> bool:
    """Return whether a search on this many rows costs little. It finds weaker structure than a score test."""
    width = (model.link.width + len(model.columns)) * model.family.output_count
    return row_count <= MAX_CROSS_VALIDATED_ROWS and row_count * width <= _CHEAP_FEATURE_COUNT


def search_large(source: BatchSource, method: Method) -> Path:
    """Search on as many rows as the structure calls for, and refine the chosen fit on all the rows."""
    sample = source.sample_rows(BOUNDED_SAMPLE_SIZE)
    plan = method.link.configure_plan(method.plan)
    has_choices = bool(plan.get_max_dim(sample.x.shape[1])) and plan.index_class.has_path
    row_count, available_count = get_first_row_count(sample), np.count_nonzero(assign_folds(sample, 0))
    while True:
        rows = get_search_rows(sample, row_count)
        path = method.link.search_path(rows, plan)
        is_last = available_count < _MIN_ROW_GROWTH * len(rows) or not has_choices
        # Only the search tunes a kernel's lengthscale, so it must see more rows than a spline needs.
        needs_spline = not is_last and row_count < MAX_CROSS_VALIDATED_ROWS and is_curved(path.best)
        row_count *= ROW_GROWTH
        if not is_last and _is_growth_cheap(path.best, row_count):
            continue
        if (bounded := _refine_bounded(source, plan, path, rows, needs_spline)) is None:
            continue
        if is_last or not _has_unfitted_structure(bounded, sample, plan):
            return _refine_all(source, plan, bounded)
