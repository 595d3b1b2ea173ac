"""Migrate format 1's families, index maps and links, so that a model computes the same function."""

import numpy as np

from adrstats._typing import Array, State

_FAMILY_NAMES = frozendict(Binomial="binomial", Poisson="count", NegativeBinomial="count")


def migrate_family(state: State | None, is_binary: bool = False) -> State:
    if state is None:
        return {"name": "gaussian", "state": {}}
    name = _FAMILY_NAMES.get(state["family"]["name"], "glm")
    # Format 1 held the mean inside its domain by a margin that ignored the response's unit.
    units = {"mean_unit": 1.0, "loss_unit": 1.0}
    return {"name": name, "state": state | units | ({"is_binary": is_binary} if name == "binomial" else {})}


def migrate_model(state: State, family: State) -> State:
    """Format 1 had one output, no fences on the predictors, and no limits on the link's value."""
    link, dim = state["link"], len(state["view"])
    extrapolation = None
    if dim and link["kind"] == "smooth":
        extrapolation = {key: link[key] for key in ("view", "low", "high")} | {
            "trend": link["drift"][None],
            "limits": np.array([[-np.inf], [np.inf]]),
        }
    return {
        "columns": state["columns"],
        "index": _migrate_index_map(state["index"], dim, len(state["columns"])),
        "link": _migrate_link(link),
        "linear_coef": state["linear"][:, None],
        "family": family,
        "orientation": {
            "view": state["view"],
            "center": state["centre"],
            "importance": state["importance"][None],
        },
        "extrapolation": extrapolation,
        "risk": state["risk"],
        "df": state["df"],
        "status": "converged" if state["converged"] else "max_iterations",
        "fences": None,
        "random": None,
        "effects": np.zeros(0),
    }


def _migrate_link(state: State) -> State:
    if state["kind"] == "holder":
        arrays = {
            "center": state["whitening"]["centre"],
            "root": state["whitening"]["root"],
            "knots": state["knots"],
            "values": state["values"],
        }
        return {"name": "holder", "state": state["ball"] | arrays}
    return {
        "name": "kernel",
        "state": {
            "kernel": state["basis"]["kernel"],
            "metric": state["basis"]["metric"],
            "centers": state["basis"]["centres"],
            "has_fixed_metric": False,
            "coef": state["coef"][:, None],
            "log_penalty": state["log_penalty"][:, None],
            "edf": state["edf"],
        },
    }


def _pool_precisions(values: Array) -> float:
    """Return the weakest of the precisions that format 2 shares between the coordinates."""
    return float(values.min()) if values.size else 1.0


def _migrate_index_map(saved: State, dim: int, p: int) -> State:
    """Return the same h, whose theta has the same layout.

    The precisions affect only refits and covariances that were not stored. Format 1 had none for the linear
    part, which gets p: that of a uniform prior on directions.
    """
    name, old = saved["name"], saved["state"]
    theta, precision = old["theta"], old["precision"]
    state: State
    match name:
        case _ if not dim:
            name, state = "linear", {"theta": np.zeros(0), "precision": np.zeros(0)}
        case "sdr" | "single" | "ppr":
            name = "ridge_sum" if name == "ppr" else "linear"
            state = {"theta": theta, "precision": np.array([float(p)])}
        case "additive" | "subset":
            state = {"columns": old["columns"]}
        case "warped":
            state = {
                "theta": theta,
                "precision": np.array([p, _pool_precisions(precision[:1]), _pool_precisions(precision[1:])]),
                "columns": old["bent"],
                "knots": old["knots"],
                "masses": old["mass"],
                "shapes": old["shapes"],
                "p": p,
            }
        case "quadratic":
            precision = np.array([p, _pool_precisions(precision[::2]), _pool_precisions(precision[1::2])])
            state = {"theta": theta, "precision": precision, "pairs": old["pairs"], "box": old["box"]}
        case "neural":
            precision = np.array([p, _pool_precisions(precision[p:]), *precision[:p]])
            state = {"theta": theta, "precision": precision, "p": p, "unit_count": old["units"]}
        case "custom":
            state = {
                "theta": theta,
                "order": old["scaling"]["order"],
                "center": old["scaling"]["centre"],
                "scale": old["scaling"]["scale"],
                "output_count": old["outputs"],
                "initial_theta": old["initial"],
                "step_scales": old["steps"],
                "moments": old["moments"],
                "box": old["box"],
            }
        case _:
            raise ValueError(f"the index class {name!r} is unknown")
    return {"name": name, "state": state}
