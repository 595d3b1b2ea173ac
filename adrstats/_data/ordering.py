"""A canonical order for rows and columns, so that the order of a data frame cannot change a fit."""

import numpy as np

from adrstats._data.folds import FOLD_COUNT
from adrstats._data.scaling import RawData, compute_moments
from adrstats._typing import Array

# Rows whose keys differ by less than this are identical: only rounding separates them.
_TIE_TOLERANCE = 1e-12
# Identical rows are chance ties, and not copies, if two responses are equal with at least the first
# probability, and design points with several responses number at least the second share of the repeated rows.
_DISCRETE_PROBABILITY, _REPLICATED_SHARE = 0.02, 0.1


def _get_generic_weights(count: int) -> Array:
    """Return numbers with no rational relation among them, so that distinct rows get distinct keys."""
    return (np.sin(1.0 + np.arange(count)) + 2.0) / 3


def standardize_probe(values: Array) -> Array:
    """Return one standardised column that summarises the response, whatever its units and signs."""
    center, scale = compute_moments(values)
    standardized = ((values - center) / scale).reshape(len(values), -1)
    standardized = standardized * np.sign((standardized**3).mean(axis=0) + 1e-9)
    return standardized @ _get_generic_weights(standardized.shape[1])


def order_columns(columns: Array, probe: Array) -> tuple[Array, Array]:
    """Return an order and signs for standardised columns (p × n) that depend on their values alone.

    The coefficients are arbitrary. They only keep different moments from cancelling.
    """
    probe = probe + 0.618 * np.tanh(probe) ** 2
    squares = np.minimum(columns * columns, 9.0)
    odd_moments = columns @ probe + 0.377 * np.einsum("ij,ij->i", columns, squares)
    even_moments = 0.271 * (squares @ probe + 0.1 * np.einsum("ij,ij->i", squares, squares))
    return np.argsort(-np.abs(odd_moments) - even_moments, kind="stable"), np.where(
        odd_moments < 0, -1.0, 1.0
    )


def _compute_keys(columns: Array, probe: Array) -> Array:
    center, scale = compute_moments(columns)
    standardized = ((columns - center) / scale).T
    order, signs = order_columns(standardized, probe)
    weights = np.empty(len(order))
    weights[order] = _get_generic_weights(len(order))
    return (weights * signs) @ standardized


def _rank_ties(keys: Array) -> Array:
    """Return codes that rise with the keys, and that equal keys share."""
    order = np.argsort(keys)
    codes = np.empty(len(keys), int)
    codes[order] = np.concatenate([[0], np.cumsum(np.diff(keys[order]) > _TIE_TOLERANCE)])
    return codes


def _are_chance_ties(distinct: Array, design_keys: Array, response_keys: Array) -> bool:
    copy_counts = np.bincount(distinct)
    if len(copy_counts) < FOLD_COUNT:  # too few to be units
        return True
    is_discrete = (
        np.sum((np.bincount(_rank_ties(response_keys)) / len(distinct)) ** 2) > _DISCRETE_PROBABILITY
    )
    replicated_count = len(copy_counts) - (_rank_ties(design_keys).max() + 1)
    return bool(is_discrete and replicated_count > _REPLICATED_SHARE * np.sum(copy_counts > 1))


def order_rows(raw: RawData, probe: Array) -> tuple[Array, Array]:
    """Return a pseudo-random order of the rows that depends on their values alone, and their units in it.

    A unit is a group if there are groups, and otherwise a set of copies of one row.
    """
    others = [raw.offset, raw.strata, raw.random_codes]
    design_keys = _compute_keys(np.column_stack([raw.x, raw.z, *(a for a in others if a is not None)]), probe)
    keys = design_keys + 0.5772 * probe
    units = distinct = _rank_ties(keys)
    if raw.groups is not None:
        groups = np.unique(raw.groups, return_inverse=True)[1]
        units = np.argsort(np.argsort(np.bincount(groups, np.cos(keys)), kind="stable"))[groups]
    elif distinct.max() + 1 < len(keys) and _are_chance_ties(distinct, design_keys, probe):
        units = np.argsort(np.lexsort([distinct] if raw.weights is None else [raw.weights, distinct]))
    rng = np.random.default_rng(0)
    units = rng.permutation(units.max() + 1)[units]
    positions = units * len(keys) + rng.permutation(distinct.max() + 1)[distinct]
    order = np.argsort(positions) if raw.weights is None else np.lexsort([raw.weights, positions])
    return order, units[order]


def select_representative_rows(raw: RawData, size: int) -> Array:
    """Return about `size` rising positions: a systematic sample along a key, and each column's extremes.

    The extremes bring in the range of every predictor, and a row of every rare level.
    """
    keys, extremes = np.zeros(len(raw.y)), []
    for column in (*raw.x.T, *raw.z.T, *raw.y.reshape(len(keys), -1).T):
        ends = [column.argmin(), column.argmax()]
        low, high = column[ends]
        if np.isfinite(low) and low < high:
            extremes += ends
            keys += np.abs((column - (low + high) / 2) * (1 / (high - low)))
    return np.union1d(np.argsort(keys)[np.arange(size) * len(keys) // size], extremes)
