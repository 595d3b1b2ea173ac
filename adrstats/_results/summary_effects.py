"""The summary's tables of each variable's effect and each term's test."""

from typing import Any

import numpy as np
import pandas as pd

from adrstats._formula import format_names
from adrstats._report import Section, Table
from adrstats._results.effects import EffectValues, create_effect_table, get_average_slopes
from adrstats._results.facts import format_count
from adrstats._results.fitted import Fitted
from adrstats._results.loadings import create_multi_index
from adrstats._results.scales import Scale, resolve_scale
from adrstats._results.scenarios import get_levels, list_variables
from adrstats._results.summary_tables import MAX_ROW_COUNT, rename_columns, shorten_table
from adrstats._results.tables import add_adjusted_pvalues
from adrstats._selection.dimension_tests import LEVEL
from adrstats._typing import Array

# Up to this many dropped predictors each get a row. Of more, the three with the least p-values do.
_MAX_DROPPED_COUNT = 10
_DROPPED_ROLES = ("dropped", "unused")


def _map_variable_terms(fitted: Fitted) -> dict[str, list[int]]:
    """Return for each variable the positions, among all the terms, of those that involve it."""
    design, terms = fitted.design, {name: list[int]() for name in list_variables(fitted)}
    pairs = (
        (design.index, design.get_column_variables("index")),
        (design.linear, design.get_column_variables("linear")),
    )
    for term, names in enumerate(
        variables[positions[0]] for block, variables in pairs for positions in block.terms.values()
    ):
        for name in names:
            terms[name].append(term)
    return terms


def _select_variables(
    fitted: Fitted, tests: pd.DataFrame, terms: dict[str, list[int]], column_count: int
) -> list[str]:
    """Return the variables whose effects are shown: those with the best tests, as far as there is room."""
    roles, pvalues, family = tests["role"].to_numpy(), tests["pvalue"].to_numpy(), fitted.estimate.family
    sizes = {name: max(len(get_levels(fitted, name) or ()) - 1, 1) for name in terms}
    # The table of linear terms already has these.
    is_repeated = family.is_location or not family.has_intercept
    names = [
        name
        for name, own in terms.items()
        if (roles[own] != "linear").any() or not (is_repeated or sizes[name] > 1)
    ]
    names.sort(key=lambda name: pvalues[terms[name]].min())
    dropped = [name for name in names if np.isin(roles[terms[name]], _DROPPED_ROLES).all()]
    names = [name for name in names if name not in dropped] + dropped[
        : len(dropped) if len(dropped) <= _MAX_DROPPED_COUNT else 3
    ]
    shown, room = set(), MAX_ROW_COUNT if len(names) <= MAX_ROW_COUNT else MAX_ROW_COUNT // 2
    for name in names:
        if sizes[name] * column_count <= room:
            shown.add(name)
            room -= sizes[name] * column_count
    return [name for name in terms if name in shown]


def _find_own_terms(terms: dict[str, list[int]]) -> dict[str, int]:
    """Return the term of each variable that is in one term only, and alone in it."""
    counts = np.bincount([term for own in terms.values() for term in own])
    return {name: own[0] for name, own in terms.items() if len(own) == counts[own[0]] == 1}


def _get_ratio_label(fitted: Fitted, scale: Scale) -> str | None:
    return fitted.estimate.family.ratio_label if scale.name == "linear" else None


def _tabulate_effects(
    fitted: Fitted, scale: Scale, slopes: dict[str, EffectValues], pvalues: dict[str, Array]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the effects with their variables' tests, and notes on where the two disagree.

    `pvalues` holds each tested variable's p-value, and its adjusted one or NaN.
    A variable with several levels or responses has its test in a row of its own, above theirs.
    """
    effects = {label: values for own in slopes.values() for label, values in own.items()}
    table = create_effect_table(fitted, effects, None, scale.columns, LEVEL)
    cells, ratio_label = table.to_numpy()[:, [0, 3, 4]], _get_ratio_label(fitted, scale)
    excludes_zero, column_count = (cells[:, 1] > 0) | (cells[:, 2] < 0), len(scale.columns)
    cells = np.exp(np.minimum(cells, 700)) if ratio_label else cells
    keys, labels, rows, start = table.index.tolist(), list[Any](), [], 0
    inconclusive, unconfirmed, blank = [], [], np.full(2, np.nan)
    for name, own in slopes.items():
        stop, tests = start + len(own) * column_count, pvalues.get(name, blank)
        is_single = stop - start == 1
        if not is_single and name in pvalues:
            labels.append((name, "all") if column_count > 1 else name)
            rows.append([np.nan, np.nan, np.nan, *tests])
        labels += keys[start:stop]
        rows += [[*each, *(tests if is_single else blank)] for each in cells[start:stop]]
        if fitted.has_intervals and np.fmax(*tests) < LEVEL and not excludes_zero[start:stop].any():
            inconclusive.append(name)
        if is_single and tests[0] >= LEVEL and excludes_zero[start]:
            unconfirmed.append(name)
        start = stop
    values, remarks = np.reshape(rows, (-1, 5)), []
    kept = [0, *[1, 2] * fitted.has_intervals, *(k for k in (3, 4) if np.isfinite(values[:, k]).any())]
    frame = pd.DataFrame(
        values[:, kept],
        create_multi_index(labels, [None, None]) if column_count > 1 else labels,
        [(ratio_label or "effect", "2.5%", "97.5%", "p-value", "adjusted p-value")[k] for k in kept],
    )
    null_value = int(ratio_label is not None)
    if inconclusive:
        remarks.append(
            f"For {format_names(inconclusive)} the test finds an effect, but the interval of its average "
            f"includes {null_value}: the effect changes sign or its size is poorly determined. See "
            "plot_effects()."
        )
    if unconfirmed:
        remarks.append(
            f"For {format_names(unconfirmed)} the interval excludes {null_value}, but the test, which also "
            "looks for other shapes, does not reject. The evidence is borderline."
        )
    return frame, remarks


def _describe_effects(fitted: Fitted, scale: Scale, has_factors: bool, has_tests: bool) -> str:
    subject = "each response" if len(fitted.design.response_columns) > 1 else scale.label
    subject = f"change in the rate of {subject}" if fitted.has_exposure else f"change in {subject}"
    ratio_label = _get_ratio_label(fitted, scale)
    caption = f"Geometric mean {ratio_label}" if ratio_label else f"Average {subject}"
    caption += " per unit of each variable"
    caption += ", or against a factor's first level." if has_factors else "."
    if fitted.has_intervals:
        caption += " The limits are corrected for shrinkage, so they can be asymmetric."
    return caption + " In the index, a p-value tests for an effect of any shape." * has_tests


def create_effect_sections(fitted: Fitted, tests: pd.DataFrame) -> tuple[list[Section], set[int], list[str]]:
    """Return the table of effects, the terms whose tests it covers, and its notes."""
    scale = resolve_scale(fitted, "mean" if fitted.estimate.family.has_intercept else "linear")
    terms, roles, pvalues = _map_variable_terms(fitted), tests["role"].to_numpy(), tests["pvalue"].to_numpy()
    if not (names := _select_variables(fitted, tests, terms, len(scale.columns))):
        return [], set(), []
    own_terms = _find_own_terms(terms)
    omitted = [name for name, own in terms.items() if name not in names and (roles[own] != "linear").any()]
    # Rows that were selected by their p-values would mislead without the adjustment.
    adjusted = (
        add_adjusted_pvalues(tests, "holm")["adjusted_pvalue"].to_numpy() if omitted else np.nan * pvalues
    )
    tested = {name: np.array([pvalues[k], adjusted[k]]) for name, k in own_terms.items() if name in names}
    frame, remarks = _tabulate_effects(fitted, scale, get_average_slopes(fitted, names, scale.name), tested)
    has_factors = any(name in fitted.design.factor_variables for name in names)
    caption = _describe_effects(fitted, scale, has_factors, bool(tested))
    if any(np.isin(roles[terms[name]], _DROPPED_ROLES).all() for name in names):
        caption += " A dropped variable has no effect in the fit."
    if omitted:
        caption += f" The adjustment is Holm's, for {format_count(len(tests), 'term')}." * bool(tested)
        caption += f" get_slopes() and predictor_tests() have {format_count(len(omitted), 'more variable')}."
    # The numeric variables that were omitted have weaker tests than those that are shown.
    covered = [*tested, *(name for name in omitted if name in own_terms and get_levels(fitted, name) is None)]
    return [Table("Effects", frame, caption)], {own_terms[name] for name in covered}, remarks


def create_test_sections(fitted: Fitted, tests: pd.DataFrame, shown: set[int]) -> list[Section]:
    """Return the tests that no other table holds."""
    count, is_single = (
        len(fitted.design.index.terms),
        fitted.estimate.family.output_count == 1 and fitted.estimate.method.link.is_differentiable,
    )
    shown = shown | {
        count + k
        for k, positions in enumerate(fitted.design.linear.terms.values())
        if len(positions) == 1 and is_single
    }
    if not (rows := [k for k in range(len(tests)) if k not in shown]):
        return []
    tests = tests.iloc[rows]
    is_dropped = tests["role"].isin(_DROPPED_ROLES).to_numpy()
    # The effects already show the dropped terms with the least p-values.
    max_count = (
        len(tests) if is_dropped.sum() <= _MAX_DROPPED_COUNT else int((~is_dropped).sum()) + 3 * (not shown)
    )
    frame, rest = shorten_table(
        tests, "predictor_tests()", -tests["pvalue"].to_numpy() - is_dropped, min(max_count, MAX_ROW_COUNT)
    )
    caption = "Each tests that the response does not depend on the term, unadjusted."
    caption += " The other terms' tests are above." * bool(shown)
    return (
        [
            Table(
                "Predictor tests",
                rename_columns(frame.drop(columns="statistic")).rename_axis(None),
                caption + rest,
            )
        ]
        if len(frame)
        else []
    )
