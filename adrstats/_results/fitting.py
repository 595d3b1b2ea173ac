"""From a formula, data and options to a `Fitted`, for the first time or with changes."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from adrstats._data.batches import RawFunction
from adrstats._errors import ADRError, emit_warning
from adrstats._estimation.data import Data
from adrstats._estimation.fitting import check_data, fit_estimate
from adrstats._estimation.options import Options, check_options
from adrstats._estimation.outliers import Outlier, filter_partitions
from adrstats._formula import (
    Design,
    PartitionedRows,
    Rows,
    build_design,
    build_partitioned_design,
    format_names,
    is_partitioned,
    read_frame,
    update_formula,
)
from adrstats._formula.partitions import ChunkRows
from adrstats._optimize import Status
from adrstats._progress import track_progress
from adrstats._results.fitted import OUTLIER_REASON, Fitted, Outliers, create_raw_data, mask_array_keywords
from adrstats._results.loadings import Pivots, find_pivots
from adrstats._selection.large_sample import BOUNDED_SAMPLE_SIZE
from adrstats._selection.links import Smooth


def _apply_to_chunk(design: Design, function: RawFunction, chunk: ChunkRows) -> tuple[Any, ...]:
    return function(create_raw_data(design, chunk))


@dataclass(frozen=True, eq=False)
class _FramePartitions:
    """The `RawSource` of a Dask or Polars frame."""

    design: Design
    rows: PartitionedRows
    progress: bool | None

    def __len__(self) -> int:
        return self.rows.row_count

    def sum_partitions(self, function: RawFunction, batch_size: int) -> tuple[Any, ...]:
        with track_progress("Reading the partitions", self.progress, 1) as tracker:
            return self.rows.sum_partitions(
                partial(_apply_to_chunk, self.design, function), tracker.set_count
            )


def create_data(design: Design, rows: Rows, options: Options) -> Data:
    """Return the rows as arrays, with the family bound to their response."""
    return Data(
        create_raw_data(design, rows), options.family.bind_response(rows.y, len(design.response_levels))
    )


def _describe_outliers(design: Design, outliers: list[Outlier]) -> list[str]:
    names = [*design.index.columns, *design.linear.columns, *design.response_columns]
    return [f"{names[each.column]} = {each.value:.6g}" for each in outliers]


def format_outliers(outliers: Outliers) -> str:
    """Return the first few, such as "row 17 (y = 1004)"."""
    return format_names(
        [text if text == label else f"row {label} ({text})" for label, text in zip(*outliers, strict=True)], 5
    )


def fit_rows(
    design: Design, rows: Rows, options: Options, partitions: PartitionedRows | None = None
) -> Fitted:
    """Return the fit of rows that a design has encoded, with a warning of whatever it excluded or missed."""
    data, filtered = create_data(design, rows, options), list[Outlier]()
    data.family.validate_response(rows.y, design.response)
    if partitions is not None:
        data = replace(data, partitions=_FramePartitions(design, partitions, options.runner.progress))
    check_data(data)
    if partitions is not None and options.excludes_outliers and design.index.columns:
        data, kept, filtered = filter_partitions(data)
        rows = rows.take(kept) if filtered else rows
    estimate, found = fit_estimate(data, options, tuple(map(len, design.random_terms.values())))
    descriptions, positions = _describe_outliers(design, found or filtered), [each.row for each in found]
    outliers = Outliers(pd.Index(descriptions) if filtered else rows.labels[positions], descriptions)
    if found:
        rows = rows.take(np.delete(np.arange(len(rows.y)), positions))
    if descriptions:
        emit_warning(
            f"The fit excludes {format_outliers(outliers)}, which the tail of the other rows cannot explain. "
            "Correct the data, or pass outliers='keep'."
        )
    if estimate.model.status is not Status.CONVERGED:
        emit_warning(
            f"The fit did not converge: the solver {estimate.model.status}. Its estimates may be off their "
            "optimum."
        )
    counts = rows.missing_count, rows.excluded_count, rows.zero_weight_count, len(descriptions)
    dropped = dict(
        zip(("incomplete", "outside the subset", "of zero weight", OUTLIER_REASON), counts, strict=True)
    )
    return Fitted(design, estimate, rows, dropped, {}, None, outliers)


def fit_formula(
    formula: str,
    data: Any,
    options: Options,
    keywords: dict[str, Any],
    pivots: Pivots,
    namespace: Mapping[str, Any],
) -> Fitted:
    settings = {"namespace": namespace, "response_kind": options.family.response_kind, **keywords}
    if is_partitioned(data := read_frame(data)):
        design, rows, partitions = build_partitioned_design(
            formula, data, sample_size=BOUNDED_SAMPLE_SIZE, progress=options.runner.progress, **settings
        )
        fitted = fit_rows(design, rows, options, partitions if partitions.row_count > len(rows.y) else None)
    else:
        fitted = fit_rows(*build_design(formula, data, **settings), options)
    fitted = replace(
        fitted,
        keywords=keywords,
        data=data,
        pivots=None if pivots is None else (pivots,) if isinstance(pivots, str) else tuple(pivots),
    )
    if pivots is not None:
        find_pivots(fitted, None)
    return fitted


def _get_source(fitted: Fitted, data: Any) -> tuple[Any, dict[str, Any]]:
    """Return the data and the keywords of a refit. A loaded result has only the rows that it used."""
    if data is not None:
        # An array is matched by position, which means nothing in other data. A Series is matched by label.
        labelled = {name: value for name, value in fitted.keywords.items() if isinstance(value, pd.Series)}
        return data, mask_array_keywords(fitted.keywords) | labelled
    if fitted.data is not None:
        return fitted.data, fitted.keywords
    rows, keywords = fitted.require_rows(), fitted.keywords | {"subset": None}
    keywords |= {
        name: getattr(rows, name)
        for name in ("weights", "groups", "offset")
        if isinstance(keywords[name], dict)
    }
    if isinstance(keywords["offset"], np.ndarray):
        keywords["offset"] = keywords["offset"] - fitted.design.encode(rows.frame, offset=0.0).offset
    return rows.frame, keywords


def refit_formula(
    fitted: Fitted, formula: str, data: Any, changes: dict[str, Any], namespace: Mapping[str, Any]
) -> Fitted:
    """Return `Results.update`. A new ``dim`` and a new ``select`` or ``max_dim`` each replace the other."""
    settings = fitted.estimate.options.to_keywords()
    if unknown := changes.keys() - settings.keys() - fitted.keywords.keys() - {"pivots"}:
        raise TypeError(f"update() got an unexpected keyword argument {min(unknown)!r}")
    if changes.get("dim") is not None:
        link = fitted.estimate.method.link  # which the old rule may have implied
        settings |= {"select": "risk", "max_dim": None, "link": "smooth" if link == Smooth() else link}
    elif "select" in changes or "max_dim" in changes or changes.get("index") == "ensemble":
        settings["dim"] = None
    # Pivots name one predictor for each direction, so they go only with an unchanged model.
    pivots = changes.get(
        "pivots", fitted.pivots if formula == ". ~ ." and not changes and data is None else None
    )
    data, keywords = _get_source(fitted, data)
    keywords = {name: changes.get(name, value) for name, value in keywords.items()}
    if lost := [name for name, value in keywords.items() if isinstance(value, dict)]:
        raise ADRError(f"The fit's {lost[0]} was an array, so the new data need their own: pass {lost[0]}=.")
    options = check_options(**{name: changes.get(name, value) for name, value in settings.items()})
    return fit_formula(
        update_formula(fitted.design, formula),
        data,
        options,
        keywords,
        pivots,
        ChainMap(dict(fitted.design.remembered_values), dict(namespace)),
    )
