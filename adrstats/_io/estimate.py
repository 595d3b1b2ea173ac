"""The schema of a fit on arrays. An ensemble's members share its scaling, its rows and its list of models."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from adrstats._data.scaling import Scaling
from adrstats._estimation.data import Data
from adrstats._estimation.estimate import Estimate, Stack
from adrstats._estimation.options import Options
from adrstats._families import FAMILIES
from adrstats._index_maps.custom import Index
from adrstats._io.cache import decode_cache, encode_cache
from adrstats._io.models import ModelTable, decode_model, decode_path, encode_path
from adrstats._io.options import (
    decode_index_class,
    decode_options,
    decode_user_index,
    encode_options,
    encode_user_index,
)
from adrstats._io.values import (
    check_array,
    check_optional_integer,
    check_type,
    decode_floats_by_dim,
    decode_registered,
    encode_by_dim,
    encode_registered,
)
from adrstats._selection.rules import Decision
from adrstats._selection.successive_halving import ClassScore
from adrstats._solvers.model import Model
from adrstats._typing import State


def _encode_scaling(scaling: Scaling) -> State:
    return {
        "order": scaling.order,
        "center": scaling.center,
        "scale": scaling.scale,
        "z_center": scaling.z_center,
        "z_matrix": scaling.z_matrix,
        "y_center": np.asarray(scaling.y_center),
        "y_scale": np.asarray(scaling.y_scale),
        "weight_scale": scaling.weight_scale,
        "offset_scale": scaling.offset_scale,
    }


def _decode_scaling(state: State) -> Scaling:
    return Scaling(
        order=check_array(state["order"]),
        center=check_array(state["center"]),
        scale=check_array(state["scale"]),
        z_center=check_array(state["z_center"]),
        z_matrix=check_array(state["z_matrix"]),
        y_center=check_array(state["y_center"]),
        y_scale=check_array(state["y_scale"]),
        weight_scale=float(state["weight_scale"]),
        offset_scale=check_array(state["offset_scale"]),
    )


def _encode_decision(decision: Decision) -> State:
    return {
        "label": decision.label,
        "values": encode_by_dim(decision.values),
        "limit": decision.limit,
        "is_risk": decision.is_risk,
        "explanation": decision.explanation,
    }


def _decode_decision(state: State) -> Decision:
    return Decision(
        label=check_type(state["label"], str),
        values=decode_floats_by_dim(state["values"]),
        limit=float(state["limit"]),
        is_risk=bool(state["is_risk"]),
        explanation=check_type(state["explanation"], str),
    )


def _encode_class_score(score: ClassScore) -> State:
    return {
        "dim": score.dim,
        "cv_risk": score.cv_risk,
        "cv_se": score.cv_se,
        "folds": score.folds,
        "rows": score.rows,
    }


def _decode_class_score(state: State) -> ClassScore:
    return ClassScore(
        dim=int(state["dim"]),
        cv_risk=float(state["cv_risk"]),
        cv_se=float(state["cv_se"]),
        folds=int(state["folds"]),
        rows=int(state["rows"]),
    )


def _encode_fit(estimate: Estimate, table: ModelTable) -> State:
    comparison, stack = estimate.comparison, estimate.stack
    return {
        "options": encode_options(estimate.options),
        "index_class": estimate.index_class.name,
        "path": encode_path(estimate.path, table),
        "decision": _encode_decision(estimate.decision),
        "row_count": estimate.row_count,
        "group_count": estimate.group_count,
        "unit_count": estimate.unit_count,
        "comparison": comparison and {name: _encode_class_score(score) for name, score in comparison.items()},
        "stack": stack
        and {
            "members": [_encode_fit(member, table) for member in stack.members],
            "weights": stack.weights,
            "risks": stack.risks,
            "family": encode_registered(stack.family),
            "row_count": stack.row_count,
        },
        "cache": encode_cache(estimate.cache, table),
    }


def _decode_fit(
    state: State, models: Sequence[Model], user: Index | None, scaling: Scaling, data: Data | None
) -> Estimate:
    comparison, stack = state["comparison"], state["stack"]
    return Estimate(
        options=decode_options(state["options"], user),
        index_class=decode_index_class(state["index_class"], user).bind_scaling(scaling),
        scaling=scaling,
        path=decode_path(state["path"], models),
        decision=_decode_decision(state["decision"]),
        row_count=int(state["row_count"]),
        group_count=check_optional_integer(state["group_count"]),
        unit_count=check_optional_integer(state["unit_count"]),
        data=data,
        comparison=comparison and {name: _decode_class_score(score) for name, score in comparison.items()},
        stack=stack
        and Stack(
            members=[_decode_fit(member, models, user, scaling, data) for member in stack["members"]],
            weights=check_array(stack["weights"]),
            risks=check_array(stack["risks"]),
            family=decode_registered(FAMILIES, stack["family"]),
            row_count=int(stack["row_count"]),
        ),
        cache=decode_cache(state["cache"], models),
    )


def encode_estimate(estimate: Estimate) -> State:
    """Return all of the estimate but its rows."""
    table = ModelTable()
    fit = _encode_fit(estimate, table)
    return {
        "user_index": encode_user_index(estimate.options),
        "scaling": _encode_scaling(estimate.scaling),
        "models": table.to_state(),
        "fit": fit,
    }


def decode_estimate(state: State, create_data: Callable[[Options], Data] | None) -> Estimate:
    """Return the estimate, with the rows that `create_data` gives. Their order is not saved."""
    user, scaling, data = decode_user_index(state["user_index"]), _decode_scaling(state["scaling"]), None
    if create_data is not None:
        data = replace(create_data(decode_options(state["fit"]["options"], user)), saved_scaling=scaling)
    models = [decode_model(model, user) for model in state["models"]]
    return _decode_fit(state["fit"], models, user, scaling, data)
