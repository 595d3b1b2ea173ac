"""The schema of what a fit has computed so far: one codec for each key of `Estimate.cache`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from adrstats._errors import StorageError
from adrstats._estimation.estimate import ValidationScores
from adrstats._index_maps.base import Description
from adrstats._inference.noise import Noise
from adrstats._inference.posterior import Posterior
from adrstats._inference.totals import Totals
from adrstats._io.models import ModelTable, decode_path, encode_path
from adrstats._io.values import check_array, check_optional_array, check_type
from adrstats._solvers.linearization import Linearization
from adrstats._solvers.model import Model
from adrstats._typing import Array, State


class Codec(NamedTuple):
    encode: Callable[[Any, ModelTable], Any]
    decode: Callable[[Any, Sequence[Model]], Any]


def _create_plain_codec(decode: Callable[[Any], Any], encode: Callable[[Any], Any] | None = None) -> Codec:
    """Return the codec of a value that refers to no model. By default `decode` also encodes it."""
    return Codec(lambda value, _: (encode or decode)(value), lambda state, _: decode(state))


def _check_named_arrays(values: State) -> dict[str, Array]:
    return {name: check_array(value) for name, value in values.items()}


def _encode_totals(totals: Totals) -> State:
    return {
        "risk": totals.risk,
        "null_risk": totals.null_risk,
        "pearson_sum": totals.pearson_sum,
        "certain_share": totals.certain_share,
    }


def _decode_totals(state: State) -> Totals:
    return Totals(*(float(state[key]) for key in ("risk", "null_risk", "pearson_sum", "certain_share")))


def _encode_validation(scores: ValidationScores) -> State:
    return {
        "risk": scores.risk,
        "risk_error": scores.risk_error,
        "metrics": scores.metrics,
        "dims": scores.dims,
    }


def _decode_validation(state: State) -> ValidationScores:
    return ValidationScores(
        risk=float(state["risk"]),
        risk_error=float(state["risk_error"]),
        metrics=_check_named_arrays(state["metrics"]),
        dims=list(map(int, state["dims"])),
    )


def _encode_descriptions(tables: list[Description]) -> list[State]:
    return [
        {"title": table.title, "rows": list(table.rows), "columns": table.columns, "caption": table.caption}
        for table in tables
    ]


def _decode_descriptions(states: list[State]) -> list[Description]:
    return [
        Description(
            title=check_type(state["title"], str),
            rows=check_type(state["rows"], list),
            columns=check_type(state["columns"], dict),
            caption=check_type(state["caption"], str),
        )
        for state in states
    ]


def _encode_posterior(posterior: Posterior, table: ModelTable) -> State:
    linearization = posterior.linearization
    return {
        "model": table.add_model(linearization.model),
        "omitted_columns": linearization.omitted_columns,
        "has_omitted_loadings": linearization.has_omitted_loadings,
        "link_moments": linearization.link_moments,
        "root": posterior.root,
        "shape_root": posterior.shape_root,
        "effect_root": posterior.effect_root,
        "effect_variances": posterior.effect_variances,
        "assumes_known_dim": posterior.assumes_known_dim,
    }


def _decode_posterior(state: State, models: Sequence[Model]) -> Posterior:
    linearization = Linearization(
        model=models[state["model"]],
        omitted_columns=check_array(state["omitted_columns"]),
        has_omitted_loadings=bool(state["has_omitted_loadings"]),
        link_moments=check_optional_array(state["link_moments"]),
    )
    if len(state["root"]) != linearization.size:
        raise ValueError("a covariance does not match its model")
    return Posterior(
        linearization=linearization,
        root=check_array(state["root"]),
        shape_root=check_array(state["shape_root"]),
        effect_root=check_array(state["effect_root"]),
        effect_variances=check_array(state["effect_variances"]),
        assumes_known_dim=bool(state["assumes_known_dim"]),
    )


def _encode_noises(noises: list[Noise], table: ModelTable) -> list[State]:
    return [
        {
            "spread": table.add_model(noise.spread),
            "eta_center": noise.eta_center,
            "eta_scale": noise.eta_scale,
            "root_center": noise.root_center,
            "root_scale": noise.root_scale,
            "levels": noise.levels,
            "quantiles": noise.quantiles,
        }
        for noise in noises
    ]


def _decode_noises(states: list[State], models: Sequence[Model]) -> list[Noise]:
    return [
        Noise(
            spread=models[state["spread"]],
            eta_center=float(state["eta_center"]),
            eta_scale=float(state["eta_scale"]),
            root_center=float(state["root_center"]),
            root_scale=float(state["root_scale"]),
            levels=check_array(state["levels"]),
            quantiles=check_array(state["quantiles"]),
        )
        for state in states
    ]


_ARRAY, _FLOAT = _create_plain_codec(check_array), _create_plain_codec(float)
_POSTERIOR = Codec(_encode_posterior, _decode_posterior)

#: By the first word of the key. The rest of a key is an argument, as in "model 3" or "slopes mean".
CODECS = frozendict(
    cv_risks=_ARRAY,
    descriptions=_create_plain_codec(_decode_descriptions, _encode_descriptions),
    dimension_tests=_ARRAY,
    direction_errors=_ARRAY,
    dispersion=_FLOAT,
    effect_posterior=_POSTERIOR,
    extended_path=Codec(encode_path, decode_path),
    full_rank_risk=_ARRAY,
    linear_tests=_ARRAY,
    linearity_test=_FLOAT,
    log_likelihood=_FLOAT,
    model=Codec(lambda model, table: table.add_model(model), lambda position, models: models[position]),
    noise=Codec(_encode_noises, _decode_noises),
    posterior=_POSTERIOR,
    proportionality_tests=_ARRAY,
    shape=_create_plain_codec(
        lambda shapes: {name: (float(value), float(error)) for name, (value, error) in shapes.items()}
    ),
    slopes=_create_plain_codec(
        lambda slopes: {name: _check_named_arrays(effects) for name, effects in slopes.items()}
    ),
    term_tests=_ARRAY,
    totals=_create_plain_codec(_decode_totals, _encode_totals),
    validation=_create_plain_codec(_decode_validation, _encode_validation),
)


def _get_codec(key: str) -> Codec:
    if (codec := CODECS.get(key.partition(" ")[0])) is None:
        raise StorageError(f"The saved format has no schema for the computed value {key!r}.")
    return codec


def encode_cache(cache: dict[str, Any], table: ModelTable) -> State:
    return {key: _get_codec(key).encode(value, table) for key, value in cache.items()}


def decode_cache(state: State, models: Sequence[Model]) -> dict[str, Any]:
    return {key: _get_codec(key).decode(value, models) for key, value in state.items()}
