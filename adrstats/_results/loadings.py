"""Directions and coefficients in the data's own units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from adrstats._errors import ADRError, Unavailable
from adrstats._index_maps.base import get_coordinate_names
from adrstats._inference.loadings import choose_pivots, pivot_loadings, remove_mixing
from adrstats._inference.posterior import Posterior
from adrstats._linalg.dense import TINY
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted
from adrstats._solvers.model import Model
from adrstats._typing import Array

type Pivots = Sequence[str] | str | None


def get_index_signs(fitted: Fitted, model: Model) -> Array:
    """Return the sign that makes each coordinate's largest standardised loading positive."""
    if not model.dim or (loadings := model.index.get_loadings(len(model.columns))) is None:
        return np.ones(model.dim)
    rows = model.orientation.view @ loadings * np.sign(fitted.estimate.scaling.scale[model.columns])
    return np.sign(rows[np.arange(model.dim), np.abs(rows).argmax(axis=1)])


def compute_unit_directions(fitted: Fitted, model: Model, standardized: bool = False) -> Array | None:
    """Return directions of unit length, as design columns × ℓ, or None for a curved h."""
    if (loadings := model.index.get_loadings(len(model.columns))) is None:
        return None
    own, directions = (
        fitted.estimate.scaling.take_columns(model.columns),
        np.zeros((len(fitted.design.index.columns), model.dim)),
    )
    if model.dim:
        rows = (
            get_index_signs(fitted, model)[:, None]
            * model.orientation.view
            @ loadings
            / (np.sign(own.scale) if standardized else own.scale)
        )
        rows /= np.abs(rows).max(axis=1, keepdims=True)
        directions[own.order] = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).T + 0.0
    return directions


def compute_directions(fitted: Fitted, model: Model, standardized: bool) -> pd.DataFrame:
    if (values := compute_unit_directions(fitted, model, standardized)) is None:
        raise Unavailable(
            f"index={fitted.estimate.index_class.name!r} is not linear in the predictors, so it has no "
            "directions. "
            "Call describe_index() for its form, or transform() for its values."
        )
    return pd.DataFrame(values, list(fitted.design.index.columns), get_coordinate_names(model.dim))


def _get_viewed_loadings(posterior: Posterior) -> tuple[Array, Array]:
    """Return the loadings of the coordinates that users see, (ℓ, p), and their deviations, (ℓ, p, R)."""
    model = posterior.linearization.model
    deviations = posterior.root[posterior.linearization.slices[2]].reshape(*model.index.theta.shape, -1)
    return model.orientation.view @ model.index.theta, np.tensordot(model.orientation.view, deviations, 1)


def get_direction_errors(fitted: Fitted) -> Array:
    """Return the standard errors of the standardised `compute_unit_directions`, with NaN for a dropped
    column.

    They are for the nearest direction in the true subspace, so a rotation within it adds nothing.
    """

    def compute_errors() -> Array:
        model, estimate = fitted.get_model(), fitted.estimate
        loadings, deviations = _get_viewed_loadings(estimate.get_posterior(is_relaxed=True))
        changes = remove_mixing(
            loadings,
            deviations,
            model.index.block_shape[0],
            model.select_inputs(estimate.sample.sample_rows(2000).x),
        )
        lengths = np.linalg.norm(loadings, axis=1)[:, None, None]
        units = loadings[:, :, None] / lengths
        changes = (changes - units * (units * changes).sum(axis=1, keepdims=True)) / lengths
        errors = np.full((len(estimate.scaling.order), model.dim), np.nan)
        errors[estimate.scaling.order[model.columns]] = np.linalg.norm(changes, axis=2).T
        return errors

    return fitted.estimate.compute_once("direction_errors", compute_errors)


class Coefficients(NamedTuple):
    pivots: tuple[str, ...]
    labels: pd.MultiIndex
    values: Array
    #: A root of their mean squared error.
    deviations: Array
    df: float

    def create_table(self, alpha: float = 0.05) -> pd.DataFrame:
        errors = np.hypot.reduce(self.deviations, axis=1) + TINY
        margins, t = stdtrit(self.df, 1 - alpha / 2) * errors, self.values / errors
        columns = (
            self.values,
            errors,
            t,
            2 * stdtr(self.df, -np.abs(t)),
            self.values - margins,
            self.values + margins,
        )
        return pd.DataFrame(
            np.column_stack(columns), self.labels, ["estimate", "se", "statistic", "pvalue", "lower", "upper"]
        )


def find_pivots(fitted: Fitted, pivots: Pivots) -> Array:
    """Return where the pivots stand among the model's predictors, in the order of the directions."""
    model, pivots = fitted.get_model(), fitted.pivots if pivots is None else pivots
    if not model.has_loadings:
        if pivots is not None:
            raise ADRError(
                f"pivots has no meaning for index={fitted.estimate.index_class.name!r}, which has no "
                "loadings."
            )
        return np.zeros(0, int)
    block_count = model.index.block_shape[0]
    if pivots is None:
        return (
            choose_pivots(model.orientation.view @ model.index.theta, block_count)
            if model.dim
            else np.zeros(0, int)
        )
    names, pivots = (
        fitted.get_column_names(model.columns),
        [pivots] if isinstance(pivots, str) else list(pivots),
    )
    if len(pivots) != model.dim or (block_count == 1 and len(set(pivots)) < model.dim):
        raise ADRError(
            f"pivots must name {model.dim} different predictors, one for each direction, but is {pivots!r}."
        )
    if unknown := [name for name in pivots if name not in names]:
        cause = (
            "was dropped by sparse"
            if unknown[0] in fitted.design.index.columns
            else "is not a column of the index"
        )
        raise ADRError(f"The pivot {unknown[0]!r} {cause}.")
    return np.array([names.index(name) for name in pivots], int)


def convert_linear_terms(fitted: Fitted, values: Array) -> Array:
    """Convert values for the standardised linear terms, (q + 1, K, R), to the design's, (q, reported, R)."""
    outputs = fitted.estimate.family.reported_outputs * fitted.output_scaling[1]
    return outputs @ np.tensordot(fitted.estimate.scaling.z_matrix, values[1:], 1)


def estimate_linear_terms(fitted: Fitted, posterior: Posterior) -> tuple[Array, Array]:
    """Return the coefficients, (q, reported), and their deviations, (q, reported, R)."""
    coef = posterior.linearization.model.linear_coef
    deviations = posterior.root[posterior.linearization.slices[0]].reshape(*coef.shape, -1)
    return convert_linear_terms(fitted, coef[:, :, None])[:, :, 0], convert_linear_terms(fitted, deviations)


def list_linear_labels(fitted: Fitted) -> list[str]:
    """Return a name for each linear coefficient, with its output if there are several."""
    outputs = fitted.output_labels if fitted.estimate.family.output_count > 1 else [None]
    return [
        name if output is None else f"{name} ({output})"
        for name in fitted.design.linear.columns
        for output in outputs
    ]


def compute_coefficients(fitted: Fitted, pivots: Pivots = None, has_loadings: bool = True) -> Coefficients:
    """Return the free loadings, once the pivots' block is the identity, and then the linear terms."""
    estimate, model = fitted.estimate, fitted.get_model()
    posterior, positions = (
        estimate.get_posterior(is_relaxed=True),
        find_pivots(fitted, pivots) if has_loadings else np.zeros(0, int),
    )
    names, labels = fitted.get_column_names(model.columns), list[tuple[Any, str]]()
    values, deviations = estimate_linear_terms(fitted, posterior)
    values, deviations = values.ravel(), deviations.reshape(values.size, posterior.root.shape[1])
    if len(positions):
        own, (block_count, k) = estimate.scaling.take_columns(model.columns), model.index.block_shape
        with numerical_context():
            loadings, changes = pivot_loadings(*_get_viewed_loadings(posterior), positions, block_count)
        units = np.outer(own.scale[positions], 1 / own.scale)
        cells = [
            (row, j)
            for row in range(model.dim)
            for j in np.argsort(own.order).tolist()
            if j not in positions[row // k * k :][:k]
        ]
        labels, free = [(row + 1, names[j]) for row, j in cells], tuple(np.array(cells, int).reshape(-1, 2).T)
        values, deviations = (
            np.append((units * loadings)[free], values),
            np.vstack([(units[:, :, None] * changes)[free], deviations]),
        )
    labels += [("linear", name) for name in list_linear_labels(fitted)]
    return Coefficients(
        tuple(names[j] for j in positions),
        create_multi_index(labels, ["index", "column"]),
        values,
        deviations,
        estimate.test_df,
    )


def create_multi_index(labels: Sequence[tuple[Any, ...]], names: list[Any]) -> pd.MultiIndex:
    """Return an index whose levels are in order of appearance: numbers and text cannot be sorted together."""
    codes, levels = zip(
        *(pd.factorize(np.array([label[k] for label in labels], object)) for k in range(len(names))),
        strict=True,
    )
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)
