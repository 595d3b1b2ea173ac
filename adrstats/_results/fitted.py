"""The parts of a result, which its tables, summary and plots all read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._checks import check_integer
from adrstats._data.scaling import RawData
from adrstats._estimation.estimate import Estimate
from adrstats._formula import Design, NewRows, Rows
from adrstats._formula.partitions import ChunkRows
from adrstats._inference.predictor import Points
from adrstats._solvers.model import Model
from adrstats._typing import Array

#: The key in `Fitted.dropped` of the rows that were excluded as gross errors.
OUTLIER_REASON = "as outliers"


class Outliers(NamedTuple):
    """The rows that were excluded as gross errors, and for each the column and the value."""

    labels: pd.Index
    descriptions: list[str]


def _create_no_outliers() -> Outliers:
    return Outliers(pd.Index([]), [])


@dataclass(frozen=True, eq=False)
class Fitted:
    design: Design
    estimate: Estimate
    #: The rows that the fit used, or a sample of partitioned ones.
    rows: Rows | None
    #: The counts of rows that were left out, by reason.
    dropped: dict[str, int]
    #: The keywords of `fit` that concern the data, as they were given.
    keywords: dict[str, Any]
    pivots: tuple[str, ...] | None = None
    outliers: Outliers = field(default_factory=_create_no_outliers)
    #: The user's data, for `update` and ``by=``. They are never saved.
    data: Any = None

    def require_rows(self) -> Rows:
        self.estimate.require_data()
        assert self.rows is not None
        return self.rows

    def remove_rows(self, keeps_knots: bool = False) -> Fitted:
        """Return the fit with nothing of a single row, unless it keeps the Hölder link's knots to predict
        exactly.
        """
        keywords = mask_array_keywords(self.keywords)
        return replace(
            self,
            estimate=self.estimate.remove_data(keeps_knots),
            rows=None,
            data=None,
            keywords=keywords,
            outliers=_create_no_outliers(),
        )

    @property
    def is_partitioned(self) -> bool:
        return self.estimate.data is not None and self.estimate.data.partitions is not None

    def get_model(self, dim: int | None = None) -> Model:
        return self.estimate.model if dim is None else self.estimate.get_model(check_integer("dim", dim))

    def get_members(self, dim: int | None = None) -> list[tuple[float, Model]]:
        """Return the weighted models that predict: the ensemble's, or the one at this ℓ."""
        return (
            [(weight, member.model) for weight, member in self.estimate.members]
            if dim is None
            else [(1.0, self.get_model(dim))]
        )

    def get_column_names(self, columns: Array) -> list[str]:
        """Return the design's names of some of the standardised predictors."""
        return [self.design.index.columns[j] for j in self.estimate.scaling.order[columns]]

    @property
    def response_labels(self) -> list[Any]:
        """The names of the columns of the mean."""
        return list(self.design.response_levels or self.design.response_columns)

    @property
    def output_labels(self) -> list[Any]:
        """The names of the columns of the linear predictor."""
        return self.estimate.family.get_output_labels(self.response_labels)

    @property
    def output_scaling(self) -> tuple[Array, Array]:
        """The centre and the scale that take the linear predictor to the user's units."""
        return self.estimate.family.compute_output_scaling(
            self.estimate.scaling.y_center, self.estimate.scaling.y_scale
        )

    @property
    def risk_unit(self) -> float:
        return self.estimate.family.get_risk_unit(self.estimate.scaling.y_scale)

    @property
    def has_intervals(self) -> bool:
        return self.estimate.method.link.is_differentiable

    @property
    def has_exposure(self) -> bool:
        """Whether the offset is an exposure, which effects leave out so that their means are rates."""
        return self.estimate.family.link_name == "log" and bool(
            self.design.offset_terms or self.keywords.get("offset") is not None
        )

    def encode_rows(
        self, new: Any, offset: Any = None, namespace: Mapping[str, Any] = frozendict()
    ) -> NewRows:
        """Return new data as arrays, or the fitted rows if there are none."""
        if new is not None or offset is not None:
            return self.design.encode(
                self.require_rows().frame if new is None else new, offset=offset, namespace=namespace
            )
        rows = self.require_rows()
        return NewRows(
            rows.x,
            rows.z,
            rows.offset,
            rows.strata,
            rows.random_codes,
            np.ones(len(rows.y), bool),
            rows.labels,
        )

    def create_points(self, new: NewRows, rows: Array | slice = slice(None)) -> Points:
        """Return some of the complete rows in standard units."""
        scaling, z = self.estimate.scaling, new.z[rows]
        offset = scaling.transform_offset(None if new.offset is None else new.offset[rows], len(z))
        return Points(
            scaling.transform_x(new.x[rows]),
            scaling.transform_z(z),
            offset,
            new.random_codes[rows] if new.random_codes.size else None,
        )


def mask_array_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords with a dict in the place of each that was given as an array."""
    return {
        name: value if value is None or isinstance(value, str) else {"array": True}
        for name, value in keywords.items()
    }


def create_raw_data(design: Design, rows: Rows | ChunkRows) -> RawData:
    """Return what the solver needs of the rows. Trials multiply the weights."""
    terms = np.zeros(len(design.index.columns), int)
    for term, positions in enumerate(design.index.terms.values()):
        terms[list(positions)] = term
    factors = [factor for factor in (rows.weights, rows.trials) if factor is not None]
    raw = RawData(rows.x, rows.z, rows.y, terms, np.prod(factors, axis=0) if factors else None, rows.offset)
    if isinstance(rows, ChunkRows):
        return raw
    return raw._replace(
        groups=rows.groups,
        strata=rows.strata,
        random_codes=rows.random_codes if rows.random_codes.size else None,
    )


def expand_rows(new: NewRows, values: Array) -> Array:
    """Return values for the complete rows, with NaN for the others."""
    if len(values) == len(new.complete):
        return values
    expanded = np.full((len(new.complete), *values.shape[1:]), np.nan)
    expanded[new.complete] = values
    return expanded


def label_values(values: Array, labels: pd.Index, columns: list[Any], name: str) -> Any:
    """Return one column (n × 1) as a Series with this name, and several as a DataFrame."""
    return (
        pd.Series(values[:, 0], labels, name=name)
        if values.shape[1] == len(columns) == 1
        else pd.DataFrame(values, labels, columns)
    )
