"""Censored times, by Cox's partial likelihood with Efron's treatment of ties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, xlogy
lazy from scipy import sparse

from adrstats._data.sample import Sample
from adrstats._errors import DataError
from adrstats._families.base import MAX_LOG, Family
from adrstats._families.hessian import Derivatives
from adrstats._typing import Array


class RiskSets:
    """The distinct event times of each stratum, in order, and the rows that are at risk at each.

    Row i is at risk at the times from ``first[i]`` up to ``last[i] - 1``. Sums over risk sets are then
    cumulative sums, which take time linear in the rows.
    """

    def __init__(self, sample: Sample) -> None:
        start, stop, event = sample.y.T
        strata = np.zeros(len(stop), int) if sample.strata is None else sample.strata
        self.events = np.flatnonzero(event)
        distinct = np.unique(stop[self.events])

        def encode_times(times: Array) -> Array:
            return strata * (len(distinct) + 1) + distinct.searchsorted(times, side="right")

        keys, self.groups, counts = np.unique(
            encode_times(stop)[self.events], return_inverse=True, return_counts=True
        )
        self.strata, self.times = keys // (len(distinct) + 1), distinct[keys % (len(distinct) + 1) - 1]
        self.first, self.last = (
            keys.searchsorted(encode_times(times), side="right") for times in (start, stop)
        )
        #: For each event, the share of the tied events that Efron's method has removed from its risk set.
        self.fractions = np.empty(len(self.events))
        self.fractions[np.argsort(self.groups, kind="stable")] = np.arange(len(self.events)) - (
            counts.cumsum() - counts
        ).repeat(counts)
        self.fractions /= counts[self.groups]
        self.event_weights = (self.sum_events(sample.weights[self.events]) / counts)[self.groups]
        self.event_counts = counts
        self.has_ties = bool(self.fractions.any())
        rows, shape = np.arange(len(stop)), (len(keys) + 1, len(stop))
        signs = np.repeat([1.0, -1.0], len(rows))
        self._bounds = sparse.csr_array((signs, (np.append(self.last, self.first), np.tile(rows, 2))), shape)[
            1:
        ]
        self._members = sparse.csr_array(
            (np.ones(len(self.events)), (self.groups, self.events)), (len(keys), len(rows))
        )

    def sum_events(self, values: Array) -> Array:
        """Return the sum of per-event values (events, ...) at each time."""
        if values.ndim == 1:
            return np.bincount(self.groups, values, len(self.times))
        return self._members[:, self.events] @ values

    def sum_at_risk(self, values: Array) -> tuple[Array, Array]:
        """Return the sums of per-row values (n, ...) over the rows at risk, and over those with the event."""
        return (self._bounds @ values)[::-1].cumsum(axis=0)[::-1], self._members @ values

    def distribute_times(self, at_risk: Array, tied: Array) -> Array:
        """Return for each row the sum of `at_risk` over its times at risk, less `tied` at its own event."""
        totals = np.concatenate([np.zeros((1, *at_risk.shape[1:])), at_risk.cumsum(axis=0)])
        values = totals[self.last] - totals[self.first]
        if self.has_ties:
            values[self.events] -= tied[self.groups]
        return values


def get_risk_sets(sample: Sample) -> RiskSets:
    if "risk sets" not in sample.cache:
        sample.cache["risk sets"] = RiskSets(sample)
    return sample.cache["risk sets"]


class PartialLikelihood:
    """The sums over risk sets at one linear predictor."""

    def __init__(self, sample: Sample, eta: Array) -> None:
        self.sample, self.sets = sample, (sets := get_risk_sets(sample))
        self.eta = np.clip(eta[:, 0], -MAX_LOG, MAX_LOG)
        self.hazards = sample.weights * np.exp(self.eta)
        at_risk, tied = sets.sum_at_risk(self.hazards)
        #: For each event, the total hazard of its risk set.
        self.totals = np.maximum(at_risk, tied)[sets.groups] - sets.fractions * tied[sets.groups]
        increments = sets.event_weights / self.totals
        #: At each time, the jump of the baseline cumulative hazard.
        self.baseline = sets.sum_events(increments)
        cumulative = sets.distribute_times(self.baseline, sets.sum_events(increments * sets.fractions))
        #: Each row's weighted expected and observed number of events.
        self.expected, self.observed = (
            self.hazards * np.maximum(cumulative, 0),
            sample.weights * sample.y[:, 2],
        )

    @cached_property
    def losses(self) -> Array:
        """They sum to -2 log partial likelihood, since the expected events sum to the observed."""
        sets, logs = self.sets, self.observed * (self.eta + 1) - self.expected
        mean_logs = sets.sum_events(np.log(self.totals)) / sets.event_counts
        logs[sets.events] -= self.sample.weights[sets.events] * mean_logs[sets.groups]
        return -2 * logs

    def compute_risk_means(self, values: Array) -> Array:
        """Return for each event the hazard-weighted mean of per-row values (n × k) over its risk set."""
        sets = self.sets
        at_risk, tied = sets.sum_at_risk(values * self.hazards[:, None])
        return (at_risk[sets.groups] - sets.fractions[:, None] * tied[sets.groups]) / self.totals[:, None]

    def absorb_baseline(self, values: Array) -> Array:
        """Return the values (k × n) less the mean of each row's risk sets, weighted by expected events."""
        sets = self.sets
        at_risk, tied = sets.sum_at_risk(np.ascontiguousarray((values * self.hazards).T))
        a, b, c = (
            sets.sum_events(sets.event_weights * sets.fractions**k / self.totals**2)[:, None]
            for k in range(3)
        )
        parts = (a * at_risk - b * tied, b * at_risk - c * tied) if sets.has_ties else (a * at_risk, tied)
        return values - sets.distribute_times(*parts).T * (self.hazards / (self.expected + 1e-300))

    def compute_score_residuals(self, values: Array) -> Array:
        """Return ∫ (v - the risk set's mean of v) dM for each row's martingale M and values v, (k, n)."""
        sets, means = self.sets, self.compute_risk_means(values.T)
        weighted = means * (sets.event_weights / self.totals)[:, None]
        compensator = sets.distribute_times(
            sets.sum_events(weighted), sets.sum_events(weighted * sets.fractions[:, None])
        )
        residuals = values * (self.observed - self.expected) + compensator.T * self.hazards
        tied_means = (sets.sum_events(means) / sets.event_counts[:, None])[sets.groups]
        residuals[:, sets.events] -= tied_means.T * self.observed[sets.events]
        return residuals


@dataclass(frozen=True, eq=False)
class Cox(Family):
    """The response has the columns start, stop and event. eta is the log relative hazard."""

    name = "cox"
    label = "Cox proportional hazards"
    link_name = "log"
    response_kind = "survival"
    is_coupled = True
    is_censored = True
    has_intercept = False
    has_relative_weights = True
    is_outlier_sensitive = False
    has_observation_limits = False
    ratio_label = "hazard ratio"
    support = (0.0, np.inf)
    risk_label = "mean -2 log partial likelihood"
    has_likelihood_risk = True
    has_mean_risk = False

    def describe_mean(self, response: str, success: str | None) -> str:
        return "relative hazard"

    def describe_linear_predictor(self, response: str, success: str | None) -> str:
        return "log relative hazard"

    def validate_response(self, y: Array, label: str) -> None:
        if (count := int(y[:, 2].sum())) < 2:
            raise DataError(f"The response {label!r} has {count} events, and a Cox fit needs at least 2.")

    def compute_probe(self, y: Array) -> Array:
        return np.column_stack([np.unique(y[:, 1], return_inverse=True)[1], y[:, 2]])

    def compute_loss(self, sample: Sample, eta: Array) -> Array:
        return PartialLikelihood(sample, eta).losses

    def compute_derivatives(self, sample: Sample, eta: Array) -> Derivatives:
        sums = PartialLikelihood(sample, eta)
        score, weights = sums.observed - sums.expected, sums.expected + 1e-300
        return Derivatives(
            float(sums.losses.sum()),
            score[None],
            weights[None, None],
            absorb=sums.absorb_baseline,
            compute_row_scores=sums.compute_score_residuals,
            # The weights are the expected events, whose Jacobian in eta is the Hessian.
            pull_back_weights=lambda values: weights * sums.absorb_baseline(values[None])[0],
        )

    def compute_expected_weights(self, sample: Sample, eta: Array, weights: Array) -> Array:
        """Return the probability of an event, which is logistic in eta under exponential censoring."""
        event_share = (sample.y[:, 2].sum() + 0.5) / (len(sample) + 1)
        expected = sample.weights * expit(eta[:, 0] - eta.mean() + logit(event_share))
        return expected * (weights.sum() / expected.sum())

    def compute_mean(self, eta: Array) -> Array:
        return np.exp(np.clip(eta, -MAX_LOG, MAX_LOG))

    def compute_mean_jacobian(self, eta: Array) -> Array:
        return self.compute_mean(eta)[:, :, None]

    def compute_residuals(self, sample: Sample, eta: Array) -> Array:
        """Return the martingale residuals."""
        sums = PartialLikelihood(sample, eta)
        return ((sums.observed - sums.expected) / sample.weights)[:, None]

    def compute_deviance_residuals(self, sample: Sample, eta: Array) -> Array:
        residuals, event = self.compute_residuals(sample, eta), sample.y[:, 2:]
        deviance = -2 * (residuals + xlogy(event, event - residuals))
        return np.sign(residuals) * np.sqrt(sample.weights[:, None] * np.maximum(deviance, 0))
