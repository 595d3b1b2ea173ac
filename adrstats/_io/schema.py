"""The top level of the current format. A change to any key, here or below, needs a new `FORMAT_VERSION`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._errors import StorageError
from adrstats._estimation.data import Data
from adrstats._estimation.estimate import Estimate
from adrstats._estimation.options import Options
from adrstats._formula import Design, Rows
from adrstats._formula.serialization import decode_index, encode_index
from adrstats._index_maps.custom import CustomClass
from adrstats._inference.predictor import Points
from adrstats._io.archive import FORMAT_VERSION, check_version
from adrstats._io.estimate import decode_estimate, encode_estimate
from adrstats._io.values import check_type
from adrstats._parallel import numerical_context
from adrstats._typing import State
lazy from adrstats._io.format_1 import migrate_state

_KEYWORDS = ("linear", "weights", "offset", "groups", "subset", "missing")

type DataFactory = Callable[[Design, Rows, Options], Data]


class SavedFit(NamedTuple):
    design: Design
    estimate: Estimate
    rows: Rows | None
    dropped: dict[str, int]
    #: Text, None, or ``{"array": True}`` for a keyword that was given as an array.
    keywords: dict[str, Any]
    pivots: tuple[str, ...] | None
    outlier_labels: pd.Index
    outlier_descriptions: list[str]


def encode_state(fit: SavedFit) -> State:
    return {
        "format": FORMAT_VERSION,
        "design": fit.design.to_state(),
        "estimate": encode_estimate(fit.estimate),
        "rows": fit.rows and fit.rows.to_state(),
        "dropped": fit.dropped,
        "keywords": {name: fit.keywords[name] for name in _KEYWORDS},
        "pivots": fit.pivots and list(fit.pivots),
        "outliers": {"labels": encode_index(fit.outlier_labels), "descriptions": fit.outlier_descriptions},
    }


def decode_state(state: State, create_data: DataFactory) -> SavedFit:
    """Return the fit that a state of any format holds, or raise `StorageError`."""
    check_version(state)
    try:
        fit = _decode_current_state(migrate_state(state) if state["format"] == 1 else state, create_data)
        _check_shapes(fit)
    except StorageError:
        raise
    except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise StorageError(f"The saved fit is damaged: {cause}.") from error
    return fit


def _decode_current_state(state: State, create_data: DataFactory) -> SavedFit:
    design, rows = Design.from_state(state["design"]), state["rows"] and Rows.from_state(state["rows"])
    return SavedFit(
        design=design,
        estimate=decode_estimate(state["estimate"], partial(create_data, design, rows) if rows else None),
        rows=rows,
        dropped={reason: int(count) for reason, count in state["dropped"].items()},
        keywords={name: state["keywords"][name] for name in _KEYWORDS},
        pivots=state["pivots"] and tuple(state["pivots"]),
        outlier_labels=decode_index(state["outliers"]["labels"]),
        outlier_descriptions=check_type(state["outliers"]["descriptions"], list),
    )


def _check_shapes(fit: SavedFit) -> None:
    """Raise if the arrays of the rows, the design and the models disagree in their shapes."""
    estimate, scaling, rows = fit.estimate, fit.estimate.scaling, fit.rows
    if rows is not None and {len(rows.x), len(rows.z), len(rows.y), len(rows.labels)} != {estimate.row_count}:
        raise ValueError(f"its rows do not number {estimate.row_count:,}")
    x, z = (np.zeros((1, len(block.columns))) for block in (fit.design.index, fit.design.linear))
    with numerical_context():
        points = Points(scaling.transform_x(x), scaling.transform_z(z), scaling.transform_offset(None, 1))
        if not isinstance(estimate.index_class, CustomClass):  # a user's index may refuse an arbitrary row
            estimate.predict_eta(points)
