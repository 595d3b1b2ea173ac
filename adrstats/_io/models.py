"""The schema of models and of paths. A state lists each model once, and refers to it by its position."""

from collections.abc import Sequence

from adrstats._families import FAMILIES
from adrstats._index_maps import INDEX_MAPS
from adrstats._index_maps.base import IndexMap
from adrstats._index_maps.custom import CustomMap, Index
from adrstats._io.values import (
    check_array,
    check_optional_array,
    check_optional_integer,
    decode_floats_by_dim,
    decode_registered,
    encode_by_dim,
    encode_registered,
)
from adrstats._optimize import Status
from adrstats._solvers.model import Adjustment, Extrapolation, Model, Orientation, Path, VarianceFunction
from adrstats._terms.holder_link import HolderLink
from adrstats._terms.kernel_link import KernelLink
from adrstats._terms.random_intercept import RandomIntercepts
from adrstats._terms.spline_link import SplineLink
from adrstats._typing import State

_LINKS = frozendict({link.name: link for link in (KernelLink, SplineLink, HolderLink)})
STATUSES = frozendict(
    converged=Status.CONVERGED,
    max_iterations=Status.MAX_ITERATIONS,
    line_search_failed=Status.LINE_SEARCH_FAILED,
    target_unreachable=Status.TARGET_UNREACHABLE,
)
_STATUS_NAMES = frozendict({status: name for name, status in STATUSES.items()})


class ModelTable:
    """Collects the models that a state refers to."""

    def __init__(self) -> None:
        self._positions: dict[Model, int] = {}

    def add_model(self, model: Model) -> int:
        """Return the model's position in `to_state`."""
        return self._positions.setdefault(model, len(self._positions))

    def to_state(self) -> list[State]:
        return list(map(_encode_model, self._positions))


def _encode_index_map(index: IndexMap) -> State:
    """The user's `Index` is left out, since the top level of the state holds it."""
    state = encode_registered(index)
    state["state"].pop("user", None)
    return state


def _decode_index_map(state: State, user: Index | None) -> IndexMap:
    if state["name"] == CustomMap.name:
        state = state | {"state": state["state"] | {"user": user}}
    return decode_registered(INDEX_MAPS, state)


def _encode_model(model: Model) -> State:
    orientation, extrapolation, random = model.orientation, model.extrapolation, model.random
    return {
        "columns": model.columns,
        "index": _encode_index_map(model.index),
        "link": encode_registered(model.link),
        "linear_coef": model.linear_coef,
        "family": encode_registered(model.family),
        "orientation": {
            "view": orientation.view,
            "center": orientation.center,
            "importance": orientation.importance,
        },
        "extrapolation": extrapolation
        and {
            "view": extrapolation.view,
            "low": extrapolation.low,
            "high": extrapolation.high,
            "trend": extrapolation.trend,
            "limits": extrapolation.limits,
        },
        "risk": model.risk,
        "df": model.df,
        "status": _STATUS_NAMES[model.status],
        "fences": model.fences,
        "random": random and {"level_counts": list(random.level_counts), "log_penalty": random.log_penalty},
        "effects": model.effects,
    }


def decode_model(state: State, user: Index | None) -> Model:
    orientation, extrapolation, random = state["orientation"], state["extrapolation"], state["random"]
    return Model(
        columns=check_array(state["columns"]),
        index=_decode_index_map(state["index"], user),
        link=decode_registered(_LINKS, state["link"]),
        linear_coef=check_array(state["linear_coef"]),
        family=decode_registered(FAMILIES, state["family"]),
        orientation=Orientation(*(check_array(orientation[key]) for key in ("view", "center", "importance"))),
        extrapolation=extrapolation
        and Extrapolation(
            *(check_array(extrapolation[key]) for key in ("view", "low", "high", "trend", "limits"))
        ),
        risk=float(state["risk"]),
        df=float(state["df"]),
        status=STATUSES[state["status"]],
        fences=check_optional_array(state["fences"]),
        random=random and RandomIntercepts(tuple(random["level_counts"]), check_array(random["log_penalty"])),
        effects=check_array(state["effects"]),
    )


def encode_path(path: Path, table: ModelTable) -> State:
    variance = path.adjustment.variance
    return {
        "models": encode_by_dim({dim: table.add_model(model) for dim, model in path.models.items()}),
        "criteria": encode_by_dim(path.criteria),
        "dim": path.dim,
        "decisive_dim": path.decisive_dim,
        "design_effect": path.adjustment.design_effect,
        "variance": variance
        and {
            "center": variance.center,
            "width": variance.width,
            "slope": variance.slope,
            "scale": variance.scale,
        },
        "fences": path.adjustment.fences,
        "refined": path.refined and table.add_model(path.refined),
        "search_row_count": path.search_row_count,
    }


def decode_path(state: State, models: Sequence[Model]) -> Path:
    variance = state["variance"]
    path = Path(
        models={int(dim): models[position] for dim, position in state["models"].items()},
        criteria=decode_floats_by_dim(state["criteria"]),
        dim=int(state["dim"]),
        decisive_dim=int(state["decisive_dim"]),
        adjustment=Adjustment(
            design_effect=float(state["design_effect"]),
            variance=variance
            and VarianceFunction(*(float(variance[key]) for key in ("center", "width", "slope", "scale"))),
            fences=check_optional_array(state["fences"]),
        ),
        refined=None if state["refined"] is None else models[state["refined"]],
        search_row_count=check_optional_integer(state["search_row_count"]),
    )
    if not {0, path.dim} <= path.models.keys():
        raise ValueError("the path lacks a model")
    return path
