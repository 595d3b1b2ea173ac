"""Survival curves of a Cox fit, and the check of proportional hazards."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.cox import PartialLikelihood, RiskSets
from adrstats._inference.pvalues import compute_chi_squared_tail, compute_quadratic_form
from adrstats._linalg.dense import TINY, add_ridge, solve_positive
from adrstats._typing import Array


class Baseline(NamedTuple):
    """The jump of the baseline cumulative hazard at each event time of each stratum, and its errors."""

    strata: Array
    times: Array
    jumps: Array
    variances: Array
    deviations: Array  #: (times, sources): the change of each jump with each source of error in eta

    def compute_log_hazards(
        self, stratum: int, times: Array, eta: Array, deviations: Array
    ) -> tuple[Array, Array]:
        """Return the log cumulative hazard (times × rows) and its standard error, for rows of one stratum."""
        is_own = self.strata == stratum
        counts = self.times[is_own].searchsorted(times, side="right")
        hazard, variance, changes = (
            np.cumulative_sum(values[is_own], axis=0, include_initial=True)[counts] for values in self[2:]
        )
        hazard = hazard[:, None] + TINY
        changes = changes / hazard
        squares = (
            (changes**2).sum(axis=1, keepdims=True) + 2 * changes @ deviations.T + (deviations**2).sum(axis=1)
        )
        return np.log(hazard) + eta, np.sqrt(np.maximum(squares + variance[:, None] / hazard / hazard, 0)) * (
            counts > 0
        )[:, None]


def estimate_baseline(sample: Sample, eta: Array, deviations: Array) -> Baseline:
    """Return Breslow's estimate with Efron's ties, given the deviations of the rows' eta, (n, sources)."""
    sums = PartialLikelihood(sample, eta)
    sets = sums.sets
    increments = sets.event_weights / sums.totals
    changes = -sets.sum_events(increments[:, None] * sums.compute_risk_means(deviations))
    variances = sets.sum_events((sample.weights[sets.events] / sums.totals) ** 2)
    return Baseline(sets.strata, sets.times, sums.baseline, variances, changes)


def _transform_event_times(sample: Sample) -> Array:
    """Return 1 - S(t-) at each event, for the unweighted Kaplan-Meier curve S of all the strata together."""
    sets = RiskSets(replace(sample, strata=None))
    at_risk, tied = sets.sum_at_risk(np.ones(len(sample)))
    return 1 - np.cumulative_prod(1 - tied / at_risk, include_initial=True)[sets.groups]


def compute_proportionality_tails(
    sample: Sample, eta: Array, covariates: Array, groups: list[Array]
) -> Array:
    """Return the statistic, df and log p-value of each group of covariates (n × k), and then of them all.

    It is Grambsch and Therneau's (1994) score test for their products with the event time on the
    Kaplan-Meier scale.
    """
    sums = PartialLikelihood(sample, eta)
    sets, count, weights = sums.sets, covariates.shape[1], sample.weights[sums.sets.events]
    times, means = _transform_event_times(sample), sums.compute_risk_means(covariates)
    times -= times.mean()
    scores = weights[:, None] * covariates[sets.events] - sets.event_weights[:, None] * means
    moments = np.empty((3, count, count))
    for k in range(count):
        covariances = sums.compute_risk_means(covariates * covariates[:, k, None]) - means * means[:, k, None]
        moments[:, k] = (sets.event_weights * times ** np.arange(3)[:, None]) @ covariances
    solved = solve_positive(add_ridge(moments[0], 1e-10), moments[1])
    score, information = times @ scores - scores.sum(axis=0) @ solved, moments[2] - moments[1] @ solved
    forms = [
        compute_quadratic_form(score[group], sample.design_effect * information[np.ix_(group, group)])
        for group in [*groups, np.arange(count)]
    ]
    return np.array(
        [(statistic, rank, compute_chi_squared_tail(statistic, max(rank, 1))) for statistic, rank in forms]
    )
