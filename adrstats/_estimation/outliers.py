"""Gross errors: rows that the tail of the other rows cannot explain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adrstats._data.batches import RawFunction, RawSource
from adrstats._data.sample import get_spaced_rows
from adrstats._data.scaling import RawData
from adrstats._data.tails import GROSS_LEVEL, compute_gross_limit, find_far_columns, find_gross_values
from adrstats._estimation.data import Data
from adrstats._estimation.estimate import Estimate
from adrstats._typing import Array

# The residuals of this many rows show their tail.
_RESIDUAL_ROWS = 20_000


class Outlier(NamedTuple):
    row: int
    #: The position among the columns of x, z and y, side by side.
    column: int
    value: float


def _list_columns(raw: RawData, has_response: bool) -> list[Array]:
    return [raw.x, raw.z, *[raw.y.reshape(len(raw.y), -1)] * has_response]


def find_gross_rows(raw: RawData, has_response: bool) -> list[Outlier]:
    """Return the values that are gross within their own column. The predictors share one level."""
    found, start, predictor_count = [], 0, raw.x.shape[1] + raw.z.shape[1]
    for matrix in _list_columns(raw, has_response):
        for j in find_far_columns(matrix).tolist():
            level = GROSS_LEVEL / (predictor_count if start < predictor_count else matrix.shape[1])
            rows = find_gross_values(np.abs(matrix[:, j] - np.median(matrix[:, j])), level)
            found += [Outlier(row, start + j, float(matrix[row, j])) for row in rows.tolist()]
        start += matrix.shape[1]
    return found


def _find_gross_residuals(estimate: Estimate, data: Data, rows: Array) -> list[Outlier]:
    """Return those of the rows whose residual is gross, and also larger than the response's own spread."""
    raw, family = data.raw.take_rows(rows), estimate.family
    sample = estimate.scaling.create_sample(raw)
    eta = estimate.predict_eta(sample)
    flat = np.broadcast_to(np.median(eta, axis=0), eta.shape)
    residuals, spreads = (np.abs(family.compute_deviance_residuals(sample, each)) for each in (eta, flat))
    y, start = raw.y.reshape(len(rows), -1), raw.x.shape[1] + raw.z.shape[1]
    # A point mass, such as the zeros of a rare count, says nothing about the tail of the other rows.
    residuals[y == np.median(y, axis=0)] = 0.0
    return [
        Outlier(int(rows[row]), start + k, float(y[row, k]))
        for k, values in enumerate(residuals.T)
        for row in find_gross_values(values, GROSS_LEVEL / residuals.shape[1])
        if values[row] > 3 * np.median(spreads[:, k])
    ]


def fit_without_outliers(data: Data, fit: Callable[[Data], Estimate]) -> tuple[Estimate, list[Outlier]]:
    """Fit without the gross values, and again if that fit explains some of them or exposes others."""

    def fit_others(outliers: list[Outlier]) -> Estimate:
        return fit(
            data.take_rows(np.delete(np.arange(len(data)), [each.row for each in outliers]))
            if outliers
            else data
        )

    suspects, predictor_count = (
        find_gross_rows(data.raw, data.family.is_outlier_sensitive),
        data.raw.x.shape[1] + data.raw.z.shape[1],
    )
    estimate, outliers = fit_others(suspects), [each for each in suspects if each.column < predictor_count]
    if data.family.is_outlier_sensitive:
        rows = np.arange(len(data))[get_spaced_rows(len(data), _RESIDUAL_ROWS)]
        if suspects:
            rows = np.setdiff1d(
                np.union1d(rows, [each.row for each in suspects]), [each.row for each in outliers]
            )
        outliers += _find_gross_residuals(estimate, data, rows)
        if {each.row for each in outliers} != {each.row for each in suspects}:
            estimate = fit_others(outliers)
    return estimate, sorted({each.row: each for each in reversed(outliers)}.values())


def _find_beyond(limits: Array, has_response: bool, raw: RawData) -> Array:
    """Return for each row the first column whose value is beyond its limits, or -1."""
    columns, start = np.full(len(raw.y), -1), 0
    for matrix in _list_columns(raw, has_response):
        low, high = limits[:, start : start + matrix.shape[1]]
        for j in np.flatnonzero((matrix.min(axis=0) < low) | (matrix.max(axis=0) > high)):
            columns[(columns < 0) & ((matrix[:, j] < low[j]) | (matrix[:, j] > high[j]))] = start + j
        start += matrix.shape[1]
    return columns


def _list_beyond(limits: Array, has_response: bool, raw: RawData) -> tuple[list[Outlier]]:
    columns = _find_beyond(limits, has_response, raw)
    rows = np.flatnonzero(columns >= 0)
    values = (
        np.hstack(_list_columns(raw.take_rows(rows), has_response))[np.arange(len(rows)), columns[rows]]
        if len(rows)
        else rows
    )
    return ([Outlier(-1, *pair) for pair in zip(columns[rows].tolist(), values.tolist(), strict=True)],)


def _apply_within(limits: Array, has_response: bool, function: RawFunction, raw: RawData) -> tuple[Any, ...]:
    is_kept = _find_beyond(limits, has_response, raw) < 0
    if is_kept.any():
        return function(raw if is_kept.all() else raw.take_rows(is_kept))
    return tuple(0 * value for value in function(raw))


@dataclass(frozen=True, eq=False)
class _FilteredPartitions:
    source: RawSource
    limits: Array
    has_response: bool
    row_count: int

    def __len__(self) -> int:
        return self.row_count

    def sum_partitions(self, function: RawFunction, batch_size: int) -> tuple[Any, ...]:
        return self.source.sum_partitions(
            partial(_apply_within, self.limits, self.has_response, function), batch_size
        )


def filter_partitions(data: Data) -> tuple[Data, Array, list[Outlier]]:
    """Return the data without the values that the sample's tails cannot reach, the sample's kept rows, and
    those values.
    """
    assert data.partitions is not None
    has_response, limits = data.family.is_outlier_sensitive, []
    columns = [column for matrix in _list_columns(data.raw, has_response) for column in matrix.T]
    for column in columns:
        median = np.median(column)
        limit = compute_gross_limit(
            np.abs(column - median), GROSS_LEVEL / len(columns) * len(column) / len(data)
        )
        limits.append((median - limit, median + limit))
    bounds = np.transpose(limits)
    (outliers,) = data.partitions.sum_partitions(partial(_list_beyond, bounds, has_response), len(data))
    rows = np.flatnonzero(_find_beyond(bounds, has_response, data.raw) < 0)
    if not outliers:
        return data, rows, []
    partitions = _FilteredPartitions(data.partitions, bounds, has_response, len(data) - len(outliers))
    return Data(data.raw.take_rows(rows), data.family, partitions), rows, outliers
