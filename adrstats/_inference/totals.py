"""Sums over all the rows that measure a fit."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import BatchSource, Sample
from adrstats._families.base import Family
from adrstats._inference.predictor import Points, predict_eta
from adrstats._solvers.model import Model
from adrstats._solvers.normal_equations import KERNEL_BATCH_SIZE
from adrstats._solvers.problem import ConstantFit, fit_constant

# A fitted probability this near to 0 or 1 is a sign of separation.
_CERTAIN_PROBABILITY = 1e-5


class Totals(NamedTuple):
    #: The mean risk of the fit, and of a constant.
    risk: float
    null_risk: float
    pearson_sum: float
    #: The share of the rows whose fitted probability is all but 0 or 1.
    certain_share: float


def _sum_batch(
    members: Sequence[tuple[float, Model]], family: Family, constant: ConstantFit, sample: Sample
) -> tuple[float, ...]:
    eta = predict_eta(members, Points.from_sample(sample))
    means = family.compute_mean(eta)
    is_certain = np.maximum(means.max(axis=1), 1 - means.sum(axis=1)) > 1 - _CERTAIN_PROBABILITY
    return (
        float(family.compute_risk(sample, eta).sum()),
        float(constant.family.compute_risk(sample, constant.intercept + sample.offset).sum()),
        float(np.sum(family.compute_derivatives(sample, eta).pearson_residuals ** 2)),
        float(family.is_probability * is_certain.sum()),
    )


def compute_totals(
    source: BatchSource, sample: Sample, members: Sequence[tuple[float, Model]], family: Family
) -> Totals:
    """Return the totals. The constant is fitted to `sample`, which changes its risk by O(1 / rows)."""
    function = partial(_sum_batch, members, family, fit_constant(sample, family))
    risk, null_risk, pearson_sum, certain_count = source.sum_batches(
        function, len(source) if family.is_coupled else KERNEL_BATCH_SIZE
    )
    return Totals(risk / len(source), null_risk / len(source), pearson_sum, certain_count / len(source))
