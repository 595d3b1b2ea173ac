"""Measures of held-out predictions."""

import numpy as np

from adrstats._data.sample import Sample
from adrstats._families.base import Family
from adrstats._families.cox import get_risk_sets
from adrstats._linalg.dense import TINY
from adrstats._typing import Array


def compute_auc(scores: Array, positives: Array, negatives: Array) -> float:
    """Return the probability that a positive outscores a negative, given each row's weight as each."""
    codes = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(codes, positives), np.bincount(codes, negatives)
    return float(
        positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum() + TINY)
    )


def _sum_dominated(keys: Array, ranks: Array, weights: Array, key_limits: Array, rank_limits: Array) -> Array:
    """Return for each pair of limits the weight of the rows with a lower key and a lower rank.

    The keys below a limit are one aligned block for each bit that is set in it, as in a Fenwick tree.
    """
    totals, base = np.zeros(len(key_limits)), int(max(ranks.max(), rank_limits.max())) + 1
    for bit in range(int(key_limits.max()).bit_length()):
        codes = (keys >> bit) * base + ranks
        order, blocks = np.argsort(codes), ((key_limits >> bit) - 1) * base
        cumulative = np.append(0.0, weights[order].cumsum())
        low, high = codes[order].searchsorted([blocks, blocks + rank_limits])
        totals += (cumulative[high] - cumulative[low]) * (key_limits >> bit & 1)
    return totals


def compute_concordance(sample: Sample, eta: Array) -> float:
    """Return Harrell's C: the chance that an event has a higher hazard than a row that outlasts it."""
    sets, ranks = get_risk_sets(sample), np.unique(eta, return_inverse=True)[1].ravel()
    ends = sets.last - sample.y[:, 2].astype(int)  # tied events are not compared with each other
    keys, weights = np.append(sets.first, ends), np.append(sample.weights, -sample.weights)
    own = ranks[sets.events]
    lower, not_higher, total = (
        sample.weights[sets.events]
        @ _sum_dominated(keys, np.tile(ranks, 2), weights, sets.groups + 1, limits)
        for limits in (own, own + 1, np.full(len(own), ranks.max() + 1))
    )
    return float((lower + not_higher) / 2 / total) if total > 0 else np.nan


def get_class_shares(sample: Sample, means: Array) -> tuple[Array, Array]:
    """Return the observed and the predicted share of each class, (n, classes) each."""
    if means.shape[1] == 1:
        return np.column_stack([1 - sample.y, sample.y]), np.column_stack([1 - means, means])
    return (sample.y[:, None] == np.arange(means.shape[1])).astype(float), means


def compute_metrics(family: Family, sample: Sample, means: Array, y_scale: Array) -> dict[str, Array]:
    """Return the measures that suit the family, by name, each with a value for each response."""
    shares = sample.weights / sample.weights.sum()
    if family.is_censored:
        return {"concordance": np.array([compute_concordance(sample, means[:, 0])])}
    if family.is_probability:
        observed, predicted = get_class_shares(sample, means)
        present = np.flatnonzero(observed.any(axis=0))
        values = {
            "log loss": -shares @ (observed * np.log(np.maximum(predicted, 1e-15))).sum(axis=1),
            "AUC": np.mean(
                [
                    compute_auc(predicted[:, k], shares * observed[:, k], shares * (1 - observed[:, k]))
                    for k in present
                ]
            ),
            "accuracy": shares @ observed[np.arange(len(shares)), predicted.argmax(axis=1)],
            "Brier score": shares
            @ (1 - 2 * (observed * predicted).sum(axis=1) + (predicted**2).sum(axis=1))
            / (1 + (means.shape[1] == 1)),
        }
        return {name: np.array([value]) for name, value in values.items()}
    y = sample.y.reshape(means.shape)
    squares, variances = shares @ (y - means) ** 2, shares @ (y - shares @ y) ** 2
    return family.compute_own_metrics(sample, means, y_scale) or {
        "R-squared": 1 - squares / (variances + TINY),
        "RMSE": y_scale * np.sqrt(squares),
        "MAE": y_scale * (shares @ np.abs(y - means)),
    }
