"""The residuals of `plot_diagnostics`."""

import numpy as np
from scipy.special import ndtri

from adrstats._data.sample import Sample
from adrstats._errors import Unavailable
from adrstats._families.base import Family
from adrstats._formula import is_partitioned
from adrstats._parallel import numerical_context
from adrstats._plotting.tables import ResidualTable
from adrstats._results.fitted import Fitted
from adrstats._results.plot_tables.selection import label_positions
from adrstats._results.scales import resolve_scale
from adrstats._typing import Array

# Probabilities and leverages stay this far from 1, the rounding of their sums, so that residuals are finite.
_EDGE = 1e-14
# The randomisation has a stream of its own, so that data simulated from a small seed do not share its draws.
_RANDOM_STREAM = 1996


def _compute_quantile_residuals(family: Family, sample: Sample, eta: Array) -> Array | None:
    """Return Φ⁻¹(u) for u uniform between P(Y < y) and P(Y <= y), or None if the family has no such bounds.

    They are normal under the model however discrete the response (Dunn and Smyth, 1996). Unordered classes
    are ordered in each row by falling probability, so a large residual is an improbable class.
    """
    # The draws are stratified, so that the randomisation itself makes no outlier.
    shares = (np.random.default_rng([len(eta), _RANDOM_STREAM]).permutation(len(eta)) + 0.5) / len(eta)
    if (bounds := family.compute_cdf_bounds(sample, eta)) is None:
        if not family.is_probability or (probabilities := family.compute_mean(eta)).shape[1] == 1:
            return None
        own = np.take_along_axis(probabilities, sample.y.astype(int)[:, None], axis=1)
        bounds = np.array(
            [(probabilities * mask).sum(axis=1) for mask in (probabilities > own, probabilities >= own)]
        )
    return ndtri(np.clip(bounds[0] + shares * (bounds[1] - bounds[0]), _EDGE, 1 - _EDGE))


def _compute_fitted_values(fitted: Fitted, eta: Array) -> tuple[Array, str]:
    """Return what the residuals are drawn against, with a column for each response, and its label."""
    family = fitted.estimate.family
    if not np.ptp(eta, axis=0).any():
        return np.arange(1.0, len(eta) + 1)[:, None], label_positions(fitted)
    means, scale = family.compute_mean(eta), resolve_scale(fitted, "mean")
    if not family.has_intercept:
        return eta, "Log relative hazard" if family.is_censored else "Linear predictor"
    if family.is_probability and means.shape[1] > 1:
        return means.max(axis=1, keepdims=True), "Largest fitted probability"
    is_mean = family.is_probability or scale.label == fitted.design.response
    return scale.center + scale.factor * means, "Fitted mean" if is_mean else f"Fitted {scale.label}"


def tabulate_residuals(fitted: Fitted, has_leverage: bool = True) -> list[ResidualTable]:
    """Return the residuals of each response, at the rows in memory. The leverages are computed on request."""
    estimate, family, scaling = fitted.estimate, fitted.estimate.family, fitted.estimate.scaling
    rows, sample = fitted.require_rows(), scaling.create_sample(estimate.require_data().raw)
    leverage: Array | str = ""
    try:
        if has_leverage:
            leverage = np.clip(estimate.compute_leverage(sample), 0, 1 - _EDGE)
    except Unavailable as error:
        leverage = f"This fit has no leverages. {error}"
    with numerical_context():
        eta = estimate.predict_eta(sample)
        x, x_label = _compute_fitted_values(fitted, eta)
        raw, deviance = family.compute_residuals(sample, eta), family.compute_deviance_residuals(sample, eta)
        pearson = raw * np.sqrt(sample.weights[:, None] / family.compute_variance(eta))
        quantile = _compute_quantile_residuals(family, sample, eta)
        is_scaled = family.has_free_dispersion
        # Otherwise the variance function may lack a constant factor, which the residuals give.
        pearson_variance, deviance_variance = (
            estimate.dispersion if is_scaled else np.mean(each**2, axis=0) for each in (pearson, deviance)
        )
        remainder = 1.0 if isinstance(leverage, str) else 1 - leverage[:, None]
        standardized_pearson = pearson / np.sqrt(pearson_variance * remainder + 1e-300)
        standardized = deviance / np.sqrt(deviance_variance * remainder + 1e-300)
        standardized_label, pearson_label = "Standardised residual", "Standardised Pearson residual"
        centered = None
        if quantile is not None:
            values = standardized = quantile[:, None]
            label = standardized_label = "Quantile residual"
            if raw.shape[1] > 1:
                standardized_pearson, pearson_label = values, label
        elif family.is_censored:
            values, label = raw, "Martingale residual"
            standardized_label, pearson_label = (
                "Standardised deviance residual",
                "Standardised martingale residual",
            )
        elif family.is_location:
            unit = scaling.y_scale * np.sqrt(scaling.weight_scale * sample.weights[:, None])
            values, label = unit * raw, "Residual" if rows.weights is None else "Weighted residual"
            if not family.is_quadratic:
                derivatives = family.compute_derivatives(sample, eta)
                centered = unit * (derivatives.score / sample.weights).T / derivatives.weights[0].mean()
        else:
            values, label = deviance * np.sqrt(scaling.weight_scale), "Deviance residual"
    return [
        ResidualTable(
            None if is_partitioned(fitted.data) else rows.labels,
            x[:, min(j, x.shape[1] - 1)],
            x_label,
            values[:, j],
            label,
            (values if centered is None else centered)[:, j],
            standardized[:, j],
            standardized_label,
            standardized_pearson[:, j],
            pearson_label,
            leverage,
            estimate.df / family.output_count,
            estimate.row_count,
            str(fitted.response_labels[j]) * (values.shape[1] > 1),
        )
        for j in range(values.shape[1])
    ]
