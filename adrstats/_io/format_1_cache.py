"""Migrate what a format 1 fit had computed, so that its tables stay as they were."""

import numpy as np
from scipy.special import log_ndtr

from adrstats._io.format_1_models import migrate_family, migrate_model
from adrstats._linalg.dense import TINY
from adrstats._typing import Array, State

_RENAMED_KEYS = frozendict(cv="cv_risks", dispersion="dispersion", llf="log_likelihood")
_TEST_KEYS = frozendict(
    {"terms": "term_tests", "linear terms": "linear_tests", "linearity": "linearity_test"}
)


def migrate_cache(kept: State, path: State, models: list[State]) -> State:
    """Return the cache of format 1's "kept", and append the models that it refers to to `models`."""
    cache: State = {}
    chosen = models[path["dim"]]

    def add_model(state: State, family: State) -> int:
        models.append(migrate_model(state, family))
        return len(models) - 1

    for key, entry in kept.items():
        (value,) = entry.values()
        match key.split():
            case _ if key in _RENAMED_KEYS:
                cache[_RENAMED_KEYS[key]] = value
            case _ if key in _TEST_KEYS:  # from the two-sided normal score to the log p-value
                cache[_TEST_KEYS[key]] = np.log(2) + log_ndtr(-value)
            case ["dimension", repeats]:
                cache["dimension_tests" + f" {repeats}" * (repeats != "settled")] = value
            case ["model", _]:
                cache[key] = add_model(value, chosen["family"])
            case ["covariance"]:
                cache["posterior"] = cache["effect_posterior"] = _migrate_covariance(value, path["dim"])
            case ["noise"]:
                cache["noise"] = [_migrate_noise(value, add_model(value["spread"], migrate_family(None)))]
            case ["descriptions"]:
                cache[key] = [
                    dict(zip(("title", "rows", "columns", "caption"), table, strict=True)) for table in value
                ]
            case ["totals"]:
                cache[key] = {
                    "risk": chosen["risk"],
                    "null_risk": value["null_risk"],
                    "pearson_sum": value["pearson"],
                    # Format 1 stored only whether this share was large enough for a note.
                    "certain_share": float("separated" in kept and kept["separated"]["plain"]),
                }
            case ["separated"]:
                pass
            case _:
                raise ValueError(f"the computed value {key!r} is unknown")
    if any(key.startswith(("cv_risks", "dimension_tests")) for key in cache):
        cache["extended_path"] = (
            path  # the rows of those tables are the path's dimensions, so it must not grow
        )
    return cache


def _migrate_covariance(covariance: Array, model_position: int) -> State:
    """Return the posterior with this covariance of [z, link, theta], no omitted features and no bias."""
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0))
    values, vectors = np.linalg.eigh(covariance / (np.outer(deviations, deviations) + TINY))
    root = deviations[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    empty_root = np.zeros((0, len(root) + 1))
    return {
        "model": model_position,
        "omitted_columns": np.zeros(0, int),
        "has_omitted_loadings": False,
        "link_moments": None,
        "root": np.pad(root, ((0, 0), (0, 1))),
        "shape_root": empty_root,
        "effect_root": empty_root,
        "effect_variances": np.zeros(0),
        "assumes_known_dim": True,
    }


def _migrate_noise(state: State, spread_position: int) -> State:
    count = len(state["scores"])
    return {
        "spread": spread_position,
        "eta_center": state["eta_centre"],
        "eta_scale": state["eta_scale"],
        "root_center": state["root_centre"],
        "root_scale": state["root_scale"],
        "levels": np.arange(1, count + 1) / (count + 1),
        "quantiles": state["scores"],
    }
