"""Migrate a format 1 state to format 2. Both sides are plain values."""

import numpy as np

from adrstats._io.format_1_cache import migrate_cache
from adrstats._io.format_1_design import migrate_design, migrate_rows
from adrstats._io.format_1_models import migrate_family, migrate_model
from adrstats._io.values import encode_by_dim
from adrstats._typing import Array, State

# Above this many rows, format 2 marks the chosen model as refined, so that inference sums over batches.
_MAX_SEARCH_ROW_COUNT = 20_000


def migrate_state(state: State) -> State:
    """Return the format 2 state of the same fit."""
    options, rows = state["options"], state["rows"] and migrate_rows(state["rows"]["values"])
    family = migrate_family(options["family"], _is_binary(state))
    # The path comes first, so each of its models has the position of its dimension.
    models = [migrate_model(model, family) for model in state["path"]["models"]]
    path = _migrate_path(state)
    cache = migrate_cache(state["kept"], path, models)
    return {
        "format": 2,
        "design": migrate_design(state["design"], weights=state["keywords"]["weights"]),
        "estimate": {
            "user_index": options["index"] and options["index"]["state"].get("user"),
            "scaling": _migrate_scaling(state["scaling"]),
            "models": models,
            "fit": {
                "options": _migrate_options(options),
                "index_class": state["path"]["models"][0]["index"]["name"],
                "path": path,
                "decision": state["decision"] | {"values": _migrate_by_dim(state["decision"]["values"])},
                "row_count": state["nobs"],
                "group_count": state["clusters"],
                "unit_count": state["clusters"],
                "comparison": state["comparison"] and _migrate_comparison(state["comparison"]),
                "stack": None,
                "cache": cache,
            },
        },
        "rows": rows,
        "dropped": state["dropped"],
        "keywords": state["keywords"],
        "pivots": state["pivots"],
        "outliers": {"labels": {"names": [None], "range": [0, 0, 1]}, "descriptions": []},
    }


def _is_binary(state: State) -> bool:
    """Return whether a binomial response is all 0 and 1. A fit without rows always stored its totals."""
    if state["rows"]:
        return bool(np.isin(state["rows"]["values"]["y"], (0, 1)).all())
    return state["kept"]["totals"]["plain"]["binary"]


def _migrate_by_dim(values: Array) -> State:
    return encode_by_dim(dict(enumerate(values.tolist())))


def _migrate_options(state: State) -> State:
    select, link = state["select"], state["link"]
    return {
        "index": "auto" if state["index"] is None else state["index"]["name"],
        "dim": state["dim"],
        "max_dim": state["max_dim"],
        "select": {"kind": select[0]} | select[1],
        "link": link and {"kind": link[0]} | link[1],
        "sparse": state["sparse"],
        "family": migrate_family(state["family"], is_binary=False),
        "excludes_outliers": False,
        "seed": state["seed"],
        "n_jobs": state["runner"]["n_jobs"],
        "progress": state["runner"]["progress"],
    }


def _migrate_scaling(state: State) -> State:
    return {
        "order": state["order"],
        "center": state["centre"],
        "scale": state["scale"],
        "z_center": state["z_centre"],
        "z_matrix": np.diag(1 / state["z_scale"]),
        "y_center": np.array(float(state["y_centre"])),
        "y_scale": np.array(float(state["y_scale"])),
        "weight_scale": state["weight_scale"],
        "offset_scale": np.array([1 / state["y_scale"]]),
    }


def _migrate_path(state: State) -> State:
    path, design = state["path"], state["design"]
    dim, dims = path["dim"], range(len(path["models"]))
    # Format 1's variance was a function of eta without the offset, which format 2 cannot express.
    has_offset = design["offset_terms"] or state["keywords"]["offset"] is not None
    variance = None if has_offset else path["models"][dim]["variance"]
    return {
        "models": encode_by_dim({each: each for each in dims}),
        "criteria": _migrate_by_dim(path["criteria"]),
        "dim": dim,
        "decisive_dim": -1,
        "design_effect": 1.0,
        "variance": variance
        and {"center": variance["centre"]} | {key: variance[key] for key in ("width", "slope", "scale")},
        "fences": None,
        "refined": dim if state["nobs"] > _MAX_SEARCH_ROW_COUNT else None,
        "search_row_count": None,
    }


def _migrate_comparison(columns: State) -> State:
    return {
        name: {key: columns[key][row] for key in ("dim", "cv_risk", "cv_se", "folds", "rows")}
        for row, name in enumerate(columns["index"])
    }
