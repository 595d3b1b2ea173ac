"""The scales on which predictions and effects are reported: the values of ``which=``."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adrstats._checks import check_choice
from adrstats._errors import ADRError
from adrstats._inference.noise import Noise
from adrstats._inference.predictor import (
    Estimates,
    Points,
    Response,
    ResponseFunction,
    compute_family_mean,
    compute_linear_predictor,
)
from adrstats._results.fitted import Fitted
from adrstats._typing import Array

#: For each transformation of the response, its inverse and the derivative of that.
INVERSES: frozendict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = frozendict(
    log=(np.exp, np.exp),
    log2=(np.exp2, lambda values: np.log(2) * np.exp2(values)),
    log10=(lambda values: 10.0**values, lambda values: np.log(10) * 10.0**values),
    log1p=(np.expm1, np.exp),
    sqrt=(lambda values: np.maximum(values, 0) ** 2, lambda values: 2 * np.maximum(values, 0)),
)


class Scale(NamedTuple):
    """A function of eta, and the centre and the factor that take its values to the user's units."""

    name: str
    function: ResponseFunction
    center: Array
    factor: Array
    columns: list[Any]
    #: What the values are called.
    label: str
    #: The relative standard error of a retransformation's own correction.
    relative_error: float = 0.0

    def convert_estimates(self, estimates: Estimates) -> Estimates:
        converted = estimates.apply_elementwise(self.center + self.factor * estimates.values, self.factor)
        if not self.relative_error:
            return converted
        return converted._replace(
            deviations=np.concatenate(
                [converted.deviations, self.relative_error * converted.values[..., None]], axis=-1
            )
        )


def _retransform_response(
    fitted: Fitted, name: str, noise: Noise | None, points: Points, eta: Array
) -> Response:
    """Return the mean of the inverse over the noise (Duan, 1983), or without `noise` the inverse itself."""
    scaling, (inverse, derivative), values = fitted.estimate.scaling, INVERSES[name], eta[:, :1]
    if noise is not None:
        deviations = noise.compute_deviation(points.x, points.z, (eta - points.offset)[:, 0])
        values = (
            values
            + deviations[:, None] * np.sqrt(fitted.estimate.family.compute_variance(eta)) * noise.quantiles
        )
    values, jacobian = scaling.y_center + scaling.y_scale * values, np.zeros((len(eta), 1, eta.shape[1]))
    jacobian[:, 0, 0] = scaling.y_scale * derivative(values).mean(axis=1)
    return Response(inverse(values).mean(axis=1, keepdims=True), jacobian, jacobian[:, :, :0])


def _create_original_scale(fitted: Fitted) -> Scale:
    estimate, family = fitted.estimate, fitted.estimate.family
    if fitted.design.response_transform is None or not family.is_location:
        raise ADRError(
            f"which='original' undoes {', '.join(INVERSES)} of one column under a family with the identity "
            "link, "
            f"and this is a {family.label} fit of {fitted.design.response}."
        )
    # A quantile, or the centre of a symmetric distribution, needs no correction.
    (name, column), noise, error = (
        fitted.design.response_transform,
        estimate.get_noise()[0] if family.is_outlier_sensitive else None,
        0.0,
    )
    if noise is not None:
        shifts = (
            estimate.scaling.y_scale
            * noise.root_center**2
            * np.sqrt(family.compute_variance(estimate.model.linear_coef[:1])[0])
            * noise.quantiles
        )
        values, slopes = (function(estimate.scaling.y_center + shifts) for function in INVERSES[name])
        # The part that is linear in the noise is already in the intercept's error.
        error = float(
            (values - slopes.mean() * shifts).std()
            / abs(values.mean())
            / np.sqrt(estimate.unit_count or estimate.row_count)
        )
    return Scale(
        "original",
        partial(_retransform_response, fitted, name, noise),
        np.zeros(1),
        np.ones(1),
        [column],
        column,
        error,
    )


def resolve_scale(fitted: Fitted, which: str, dim: int | None = None) -> Scale:
    family, scaling = (
        fitted.estimate.family if dim is None else fitted.get_model(dim).family,
        fitted.estimate.scaling,
    )
    names = fitted.design.response, fitted.design.success
    if check_choice("which", which, ("mean", "linear", "link", "original")) == "original":
        return _create_original_scale(fitted)
    if which == "mean":
        return Scale(
            which,
            partial(compute_family_mean, family),
            np.atleast_1d(scaling.y_center),
            np.atleast_1d(scaling.y_scale),
            fitted.response_labels,
            family.describe_mean(*names),
        )
    return Scale(
        "linear",
        partial(compute_linear_predictor, family),
        *fitted.output_scaling,
        fitted.output_labels,
        family.describe_linear_predictor(*names),
    )


def resolve_effect_scale(fitted: Fitted, which: str | None) -> Scale:
    """A relative hazard has no natural unit, so by default its effects are on its logarithm."""
    return resolve_scale(
        fitted, ("linear" if fitted.estimate.family.is_censored else "mean") if which is None else which
    )
