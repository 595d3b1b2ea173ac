"""Residuals, leverages and the likelihood, in the response's units and the user's order."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from adrstats._data.sample import Sample
from adrstats._errors import Unavailable
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted, label_values


def _create_sample(fitted: Fitted, subject: str) -> Sample:
    if fitted.is_partitioned:
        raise Unavailable(
            f"{subject} would need all the partitioned rows in memory. predict() is lazy, and deviance "
            "covers every row."
        )
    return fitted.estimate.scaling.create_sample(fitted.estimate.require_data().raw)


def compute_residuals(fitted: Fitted, kind: Literal["response", "pearson", "deviance"]) -> Any:
    estimate, family, scaling = fitted.estimate, fitted.estimate.family, fitted.estimate.scaling
    sample = _create_sample(fitted, "Residuals")
    with numerical_context():
        eta = estimate.predict_eta(sample)
        values = (
            family.compute_deviance_residuals(sample, eta)
            if kind == "deviance"
            else family.compute_residuals(sample, eta)
        )
        if kind == "pearson":
            values = values * np.sqrt(sample.weights[:, None] / family.compute_variance(eta))
    # A free dispersion is not divided out, so those residuals keep the units of the response and the weights.
    unit = (
        scaling.y_scale
        if kind == "response"
        else scaling.y_scale * np.sqrt(scaling.weight_scale)
        if family.has_free_dispersion
        else 1.0
    )
    return label_values(
        unit * values, fitted.require_rows().labels, fitted.response_labels[: values.shape[1]], "resid"
    )


def compute_leverage(fitted: Fitted) -> pd.Series:
    return pd.Series(
        fitted.estimate.compute_leverage(_create_sample(fitted, "Leverages")),
        fitted.require_rows().labels,
        name="leverage",
    )


def get_log_likelihood(fitted: Fitted) -> float:
    def compute_value() -> float:
        estimate, sample = fitted.estimate, _create_sample(fitted, "The log likelihood")
        value = estimate.family.compute_log_likelihood(
            sample, estimate.predict_eta(sample), fitted.require_rows().trials
        )
        return value - len(sample) * float(np.log(estimate.scaling.y_scale).sum())

    return fitted.estimate.compute_once("log_likelihood", compute_value)
