"""Survival curves and the check of proportional hazards, under the user's names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from adrstats._errors import ADRError, Unavailable
from adrstats._inference.predictor import Points
from adrstats._inference.survival import compute_proportionality_tails, estimate_baseline
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted
from adrstats._results.scales import resolve_scale
from adrstats._typing import Array

# By default a curve is given at no more than this many event times.
_MAX_TIME_COUNT = 200
# The table has a row for each time of each curve, and at most this many.
_MAX_ROW_COUNT = 20_000_000


def _require_survival(fitted: Fitted) -> None:
    if not fitted.estimate.family.is_censored:
        raise Unavailable("This needs a survival response, such as Surv(time, event) ~ ...")


def compute_survival(fitted: Fitted, new: Any, times: Any, alpha: float) -> pd.DataFrame:
    _require_survival(fitted)
    estimate, function, rows = (
        fitted.estimate,
        resolve_scale(fitted, "linear").function,
        fitted.encode_rows(new),
    )
    sample, predictor = estimate.sample, estimate.get_predictor(is_relaxed=False)
    if times is None:
        times = np.unique(sample.y[sample.y[:, 2] > 0, 1])
        times = times[np.unique(np.linspace(0, len(times) - 1, _MAX_TIME_COUNT).round().astype(int))]
    times = np.atleast_1d(times)
    if times.ndim > 1 or times.dtype.kind not in "fiu" or not np.isfinite(times).all():
        raise ADRError("times must be finite numbers, in the units of the response's times.")
    if len(times) * len(rows.complete) > _MAX_ROW_COUNT:
        raise ADRError(
            f"{len(rows.complete):,} curves at {len(times):,} times make over {_MAX_ROW_COUNT:,} rows. "
            "Pass fewer rows or times."
        )

    def estimate_eta(points: Points) -> tuple[Array, Array]:
        estimates = predictor.estimate_rows(points, function)[0]
        return estimates.values, np.column_stack([estimates.deviations[:, 0], estimates.bias])

    values = np.full((2, len(rows.complete), len(times)), np.nan)
    with numerical_context():
        baseline, (eta, deviations) = (
            estimate_baseline(sample, *estimate_eta(Points.from_sample(sample))),
            estimate_eta(fitted.create_points(rows)),
        )
        strata = np.zeros(len(eta), int) if rows.strata is None else rows.strata
        for stratum in np.unique(strata).tolist():
            is_own = strata == stratum
            values[:, np.flatnonzero(rows.complete)[is_own]] = np.swapaxes(
                baseline.compute_log_hazards(stratum, times, eta[is_own, 0], deviations[is_own]), 1, 2
            )
        (logs, errors), quantile = values.reshape(2, -1), ndtri(1 - alpha / 2)
        survival, lower, upper = np.exp(-np.exp([logs, logs + quantile * errors, logs - quantile * errors]))
        columns = {
            "survival": survival,
            "se": survival * np.exp(logs) * errors,
            "ci_lower": lower,
            "ci_upper": upper,
        }
    return pd.DataFrame(
        columns,
        pd.MultiIndex.from_product(
            [rows.labels.to_flat_index(), times], names=[rows.labels.name or "row", "time"]
        ),
    )


def create_proportionality_tests(fitted: Fitted) -> pd.DataFrame:
    _require_survival(fitted)
    estimate, terms, has_index = (
        fitted.estimate,
        fitted.design.linear.terms,
        any(model.dim for _, model in fitted.get_members()),
    )
    if not has_index and not terms:
        raise Unavailable("At dimension 0 with no linear terms there is no hazard ratio to check.")

    def compute_tails() -> Array:
        sample = estimate.sample
        eta = estimate.predict_eta(sample)
        link = sum(
            weight * model.predict_fixed(sample.x, 0 * sample.z) for weight, model in fitted.get_members()
        )
        z = np.linalg.solve(estimate.scaling.z_matrix.T, sample.z.T[1:]).T
        groups = [np.zeros(1, int)] * has_index + [
            np.array(positions) + has_index for positions in terms.values()
        ]
        return compute_proportionality_tails(
            estimate.path.adjustment.weight_sample(sample, eta),
            eta,
            np.column_stack([*[link] * has_index, z]),
            groups,
        )

    statistics, df, tails = estimate.compute_once("proportionality_tests", compute_tails).T
    labels = pd.Index([*["index"] * has_index, *terms, "all"], name="term")
    return pd.DataFrame({"statistic": statistics, "df": df.astype(int), "pvalue": np.exp(tails)}, labels)
