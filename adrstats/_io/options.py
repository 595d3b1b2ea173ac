"""The schema of a fit's options."""

from typing import Any

from adrstats._errors import StorageError
from adrstats._estimation.options import Options, check_options
from adrstats._families import FAMILIES
from adrstats._formula import decode_function, decode_value, encode_function, encode_value
from adrstats._index_maps import resolve_index_class
from adrstats._index_maps.base import IndexClass
from adrstats._index_maps.custom import CustomClass, Index
from adrstats._io.values import decode_registered, encode_registered
from adrstats._selection.links import LINK_SETTINGS, LinkSettings
from adrstats._selection.rules import RULES, Rule
from adrstats._typing import State

#: By kind, the public parameters of each rule and of each link.
SETTING_PARAMETERS = frozendict(
    risk=(),
    cv=("tolerance",),
    test=("alpha",),
    threshold=("gamma", "beta"),
    smooth=("k", "penalty", "kernel", "reweight"),
    holder=("beta", "constant", "bound"),
)


def _encode_setting(setting: Rule | LinkSettings) -> State:
    return {"kind": setting.kind} | {key: getattr(setting, key) for key in SETTING_PARAMETERS[setting.kind]}


def _decode_setting(state: State) -> Any:
    kind = state["kind"]
    parameters = {key: state[key] for key in SETTING_PARAMETERS[kind]}
    return RULES[kind](**parameters) if kind in RULES else LINK_SETTINGS[kind](**parameters)


def encode_user_index(options: Options) -> State | None:
    """Return the import path and the attributes of the user's `Index`, if the fit has one."""
    if not isinstance(options.index, CustomClass):
        return None
    user, label = options.index.user, type(options.index.user).__name__
    # With __slots__, the default state is a pair: the instance's dict, and its slots.
    parts = state if isinstance(state := object.__getstate__(user), tuple) else (state,)
    return {
        "class": encode_function(type(user), label),
        "attributes": {
            name: encode_value(value, f"{label}.{name}")
            for part in parts
            for name, value in (part or {}).items()
        },
    }


def decode_user_index(state: State | None) -> Index | None:
    if state is None:
        return None
    index_type = decode_function(state["class"])
    if not (isinstance(index_type, type) and issubclass(index_type, Index)):
        raise StorageError(f"The fit's index {state['class']['path']!r} is not an adr.Index.")
    user = object.__new__(index_type)
    for name, value in state["attributes"].items():
        object.__setattr__(user, name, decode_value(value))
    return user


def decode_index_class(name: str, user: Index | None) -> IndexClass:
    return CustomClass(user) if name == CustomClass.name and user is not None else resolve_index_class(name)


def encode_options(options: Options) -> State:
    return {
        "index": options.index if isinstance(options.index, str) else options.index.name,
        "dim": options.dim,
        "max_dim": options.max_dim,
        "select": _encode_setting(options.select),
        "link": options.link and _encode_setting(options.link),
        "sparse": options.sparse,
        "family": encode_registered(options.family),
        "excludes_outliers": options.excludes_outliers,
        "seed": options.seed,
        "n_jobs": options.runner.n_jobs,
        "progress": options.runner.progress,
    }


def decode_options(state: State, user: Index | None) -> Options:
    name = state["index"]
    return check_options(
        index=name if name in ("auto", "ensemble") else decode_index_class(name, user),
        dim=state["dim"],
        max_dim=state["max_dim"],
        select=_decode_setting(state["select"]),
        link="smooth" if state["link"] is None else _decode_setting(state["link"]),
        sparse=state["sparse"],
        family=decode_registered(FAMILIES, state["family"]),
        outliers="auto" if state["excludes_outliers"] else "keep",
        random_state=int(state["seed"]),
        n_jobs=state["n_jobs"],
        progress=state["progress"],
    )
