"""A robust score test that the link is straight."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from adrstats._data.sample import Sample
from adrstats._inference.pvalues import combine_tails, compute_chi_squared_tail, compute_quadratic_form
from adrstats._selection.crossfit import CrossFit
from adrstats._selection.dimension_tests import (
    bound_functions,
    pool_statistics,
    score_functions,
    studentize_scores,
)
from adrstats._selection.ridge import fit_null
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.model import Model, create_model
from adrstats._solvers.problem import create_problem
from adrstats._solvers.tangent import Tangent
from adrstats._typing import Array


def _compute_straight_features(model: Model, sample: Sample) -> Array:
    """Return features (k × n) whose span holds the fits of the model's class with a straight link."""
    x = model.select_inputs(sample.x)
    if model.index.get_loadings(x.shape[1]) is not None:
        return sample.x.T[model.used_columns]
    assert model.extrapolation is not None
    slopes = np.repeat(model.extrapolation.trend[0][:, None], len(x), axis=1)
    return np.vstack([model.index.transform(x), model.index.compute_jacobian(x, slopes)])


def compute_linearity_tail(model: Model, folds: CrossFit) -> float:
    """Return the log p-value, against powers of the straight fit and against what the folds learned."""
    sample, count = folds.sample, model.family.output_count
    features = np.column_stack([sample.z[:, 1:], _compute_straight_features(model, sample).T])
    axes, sizes, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    axes = axes[:, sizes > 1e-6 * sizes[0]][:, : len(sample) // (2 * count)] * np.sqrt(len(sample))
    straight = replace(sample, z=np.column_stack([sample.z[:, 0], axes]))
    null = create_model(
        fit_null(create_problem(straight, model.likelihood), model.likelihood), np.zeros(0, int), False
    )
    tangent = Tangent(Linearization(null), straight)
    trend = bound_functions(
        (tangent.jacobian.eta - sample.z @ np.linalg.lstsq(sample.z, tangent.jacobian.eta)[0]).T
    )
    learned = [
        (each.predict_fixed(sample.x, sample.z) - tangent.jacobian.eta).T
        for each in folds.get_models(model.dim)
    ]
    scores = score_functions(tangent, np.stack([trend**2, trend**3, *learned], axis=1))
    totals = sample.sum_units(scores[:2])
    statistic, rank = compute_quadratic_form(totals.sum(axis=1), totals @ totals.T)
    powers = compute_chi_squared_tail(statistic * (1 - axes.shape[1] / len(sample)), rank) if rank else None
    z = pool_statistics(
        [studentize_scores(sample, own * mask) for own, mask in zip(scores[2:], folds.masks, strict=True)]
    )
    return combine_tails([(powers, 0.5), (float(log_ndtr(-z)) if scores[2:].any() else None, 0.5)])
