"""Predictions and index values for new rows, with their uncertainty."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from adrstats._checks import check_number
from adrstats._data.sample import get_spaced_rows, map_rows
from adrstats._errors import ADRError, Unavailable
from adrstats._formula import NewRows, is_partitioned, map_partitions
from adrstats._index_maps.base import get_coordinate_names
from adrstats._inference.predictor import Points, ResponseFunction, compute_simultaneous_quantile, predict_eta
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted, expand_rows, label_values
from adrstats._results.loadings import compute_unit_directions, get_index_signs
from adrstats._results.scales import INVERSES, resolve_scale
from adrstats._results.tables import compute_random_variances
from adrstats._typing import Array

# A simultaneous band's critical value is simulated on at most this many of its rows.
_BAND_ROWS = 2000


def map_points(
    fitted: Fitted, new: NewRows, function: Callable[[Points], Array], width: int = 0, axis: int = 0
) -> Array:
    """Return a function of the complete rows in standard units, a few of them at a time."""
    with numerical_context():
        return map_rows(
            lambda rows: function(fitted.create_points(new, rows)),
            len(new.x),
            max(new.x.shape[1] + new.z.shape[1], width) // 2,
            axis,
        )


def predict_values(fitted: Fitted, new: NewRows, dim: int | None = None, which: str = "mean") -> Any:
    scale, members = resolve_scale(fitted, which, dim), fitted.get_members(dim)
    values = map_points(
        fitted,
        new,
        lambda points: scale.function(points, predict_eta(members, points)).values,
        1000 * (which == "original"),
    )
    name = scale.label if which == "original" else fitted.design.response
    return label_values(
        expand_rows(new, scale.center + scale.factor * values), new.labels, scale.columns, name
    )


def compute_index_values(
    fitted: Fitted, new: NewRows, dim: int | None = None, standardized: bool = False
) -> pd.DataFrame:
    model = fitted.get_model(dim)
    directions, view = (
        compute_unit_directions(fitted, model),
        get_index_signs(fitted, model)[:, None] * model.orientation.view,
    )

    def compute_coordinates(points: Points) -> Array:
        own = (
            model.index.transform_natural(model.select_inputs(points.x))
            if model.dim and not standardized
            else None
        )
        return (
            view @ (model.transform(points.x) - model.orientation.center[:, None]) if own is None else own
        ).T

    values = (
        map_points(fitted, new, compute_coordinates)
        if directions is None or standardized
        else new.x @ directions
    )
    return pd.DataFrame(expand_rows(new, values), new.labels, get_coordinate_names(model.dim))


def _apply_to_frame(
    fitted: Fitted, function: Callable[[Fitted, NewRows], Any], offset: Any, frame: pd.DataFrame
) -> Any:
    return function(fitted, fitted.design.encode(frame, offset=offset))


def apply_to_data(
    fitted: Fitted,
    function: Callable[[Fitted, NewRows], Any],
    new: Any,
    offset: Any,
    namespace: Mapping[str, Any],
) -> Any:
    """Return a function of the encoded rows, which is lazy if they are partitioned."""
    new = fitted.data if new is None and is_partitioned(fitted.data) else new
    if not is_partitioned(new):
        return function(fitted, fitted.encode_rows(new, offset, namespace))
    if not (offset is None or isinstance(offset, str | float | int)):
        raise ADRError("With partitioned data, offset= must be a column name, an expression or one number.")
    x, z = (np.zeros((0, len(block.columns))) for block in (fitted.design.index, fitted.design.linear))
    # This also computes whatever the workers need from the fitted rows.
    meta = function(
        fitted, NewRows(x, z, None, None, np.zeros((0, 0), int), np.zeros(0, bool), pd.RangeIndex(0))
    )
    return map_partitions(
        new, partial(_apply_to_frame, fitted.remove_rows(keeps_knots=True), function, offset), meta
    )


class Prediction:
    """Predicted means with their uncertainty, from `Results.get_prediction`.

    Attributes
    ----------
    predicted_mean, se_mean : Series, or DataFrame for several responses or classes

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> prediction = adr.fit("mpg ~ weight + model_year", cars).get_prediction(cars[:2])
    >>> list(prediction.summary_frame())
    ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper', 'obs_ci_lower', 'obs_ci_upper']
    """

    def __init__(self, fitted: Fitted, new: NewRows, weights: Array, which: str = "mean") -> None:
        self._fitted, self._new, self._scale = fitted, new, resolve_scale(fitted, which)
        self._is_weightless, self._weights = (
            np.isnan(weights[new.complete]),
            np.nan_to_num(weights[new.complete], nan=1.0),
        )
        self._predictor = fitted.estimate.get_predictor(is_relaxed=False)
        self._values, errors = self._predict_rows(self._scale.function)
        self._errors = np.hypot(errors, self._scale.relative_error * self._values)
        self.predicted_mean = self._label_values(
            self._scale.center + self._scale.factor * self._values, "mean"
        )
        self.se_mean = self._label_values(self._scale.factor * self._errors, "mean_se")

    def _predict_rows(self, function: ResponseFunction) -> Array:
        return map_points(
            self._fitted, self._new, lambda points: self._predictor.predict_rows(points, function), axis=1
        )

    def _label_values(self, values: Array, name: str) -> Any:
        return label_values(expand_rows(self._new, values), self._new.labels, self._scale.columns, name)

    def _join_columns(self, parts: dict[str, Array]) -> pd.DataFrame:
        columns = (
            list(parts)
            if self._values.shape[1] == 1
            else pd.MultiIndex.from_product([list(parts), self._scale.columns])
        )
        return pd.DataFrame(
            expand_rows(self._new, np.hstack(list(parts.values()))), self._new.labels, columns
        )

    def _compute_mean_limits(self, alpha: float, is_simultaneous: bool) -> Array:
        estimate, scale = self._fitted.estimate, self._scale
        quantile = stdtrit(estimate.test_df, 1 - alpha / 2)
        with numerical_context():
            if is_simultaneous:
                points = self._fitted.create_points(self._new, get_spaced_rows(len(self._values), _BAND_ROWS))
                deviations = self._predictor.estimate_rows(points, scale.function)[0].deviations
                quantile = max(compute_simultaneous_quantile(deviations, alpha, estimate.test_df), quantile)
            limits = self._values + np.multiply.outer([-quantile, quantile], self._errors)
            if scale.name == "mean":
                limits = np.sort(
                    estimate.family.compute_mean_limits(self._values, quantile * self._errors), axis=0
                )
        return scale.center + scale.factor * limits

    @cached_property
    def _observation_moments(self) -> tuple[Array, Array]:
        """The mean of a new observation, and its variance with that of the fit."""
        fitted, estimate, family = self._fitted, self._fitted.estimate, self._fitted.estimate.family
        means, errors = (
            (self._values, self._errors)
            if self._scale.name == "mean"
            else self._predict_rows(resolve_scale(fitted, "mean").function)
        )
        noises, dispersion = (
            (None, max(estimate.dispersion, 1.0)) if family.is_discrete else (estimate.get_noise(), 1.0)
        )
        random_variances = compute_random_variances(fitted)

        def compute_variances(points: Points) -> Array:
            eta = estimate.predict_eta(points)
            within = dispersion * family.compute_variance(eta)
            if noises is not None:
                within *= np.column_stack(
                    [
                        noise.compute_deviation(points.x, points.z, own) ** 2
                        for noise, own in zip(noises, (eta - points.offset).T, strict=False)
                    ]
                )
            between = (
                0.0
                if points.random_codes is None
                else ((points.random_codes < 0) @ random_variances)[:, None]
            )
            return np.array([within, between * family.compute_mean_jacobian(eta)[:, :, 0] ** 2])

        within, between = map_points(fitted, self._new, compute_variances, axis=1)
        return means, within * estimate.scaling.weight_scale / self._weights[:, None] + between + errors**2

    def _compute_observation_limits(self, alpha: float) -> Array:
        estimate, family, transform = (
            self._fitted.estimate,
            self._fitted.estimate.family,
            self._fitted.design.response_transform,
        )
        if not self._has_observation_limits:
            raise Unavailable(f"A new observation has no limits on the scale of {self._scale.label}.")
        means, variances = self._observation_moments
        with numerical_context():
            if family.is_discrete:
                limits = family.compute_quantiles(
                    means[:, 0], variances[:, 0], self._weights, np.array([alpha / 2, 1 - alpha / 2])
                )[:, :, None]
            else:
                scores = np.transpose([noise.compute_limits(alpha) for noise in estimate.get_noise()])
                limits = np.clip(means + scores[:, None] * np.sqrt(variances), *family.support)
            limits = estimate.scaling.y_center + estimate.scaling.y_scale * limits
            limits = (
                INVERSES[transform[0]][0](limits) if transform and self._scale.name == "original" else limits
            )
        return np.where(self._is_weightless[:, None], np.nan, limits)

    @property
    def _has_observation_limits(self) -> bool:
        return self._fitted.estimate.family.has_observation_limits and self._scale.name != "linear"

    def conf_int(self, alpha: float = 0.05, obs: bool = False, *, simultaneous: bool = False) -> pd.DataFrame:
        """Return limits for the mean, or for a new observation.

        Parameters
        ----------
        alpha : float
            The limits cover with probability 1 - alpha.
        obs : bool
            Give limits for a new observation.
        simultaneous : bool
            Give limits that cover the means of all the rows at once.

        Returns
        -------
        DataFrame
            The columns ``lower`` and ``upper``. Under each, several responses or classes have a column each.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> list(result.get_prediction().conf_int(obs=True))
        ['lower', 'upper']
        """
        if obs and simultaneous:
            raise ADRError("simultaneous=True is for the mean, so it cannot go with obs=True.")
        alpha = check_number("alpha", alpha, 0, 1)
        limits = (
            self._compute_observation_limits(alpha) if obs else self._compute_mean_limits(alpha, simultaneous)
        )
        return self._join_columns({"lower": limits[0], "upper": limits[1]})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the means with their standard errors and limits.

        Parameters
        ----------
        alpha : float
            The limits cover with probability 1 - alpha.

        Returns
        -------
        DataFrame
            The columns ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, and where the response
            is a number, ``obs_ci_lower`` and ``obs_ci_upper``.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> result.get_prediction().summary_frame(alpha=0.1).shape
        (398, 6)
        """
        scale, (lower, upper) = (
            self._scale,
            self._compute_mean_limits(check_number("alpha", alpha, 0, 1), False),
        )
        parts = {
            "mean": scale.center + scale.factor * self._values,
            "mean_se": scale.factor * self._errors,
            "mean_ci_lower": lower,
            "mean_ci_upper": upper,
        }
        if self._has_observation_limits:
            parts["obs_ci_lower"], parts["obs_ci_upper"] = self._compute_observation_limits(alpha)
        return self._join_columns(parts)


def create_prediction(
    fitted: Fitted, new: Any, offset: Any, weights: Any, which: str, namespace: Mapping[str, Any]
) -> Prediction:
    if is_partitioned(new) or (new is None and fitted.is_partitioned):
        raise ADRError(
            "get_prediction needs its rows in memory: pass new=. predict() takes partitioned rows."
        )
    rows = fitted.encode_rows(new, offset, namespace)
    if new is None and weights is None:
        weights = fitted.estimate.require_data().raw.weights
        return Prediction(fitted, rows, np.ones(len(rows.x)) if weights is None else weights, which)
    return Prediction(
        fitted,
        rows,
        fitted.design.encode_weights(
            fitted.require_rows().frame if new is None else new, weights, namespace=namespace
        ),
        which,
    )
