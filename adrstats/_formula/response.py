"""The response as numbers, for each kind of response."""

from collections.abc import Mapping

import numpy as np

from adrstats._errors import DataError, FormulaError
from adrstats._formula.aliasing import is_constant
from adrstats._formula.columns import DataColumn
from adrstats._formula.level_checks import (
    check_unparsed_text,
    describe_suspect_levels,
    is_identifier,
    warn_of_suspect_levels,
)
from adrstats._formula.levels import LevelTable, format_level
from adrstats._formula.messages import format_values
from adrstats._formula.response_syntax import ResponseSpecification
from adrstats._formula.variable import find_coding
from adrstats._typing import Array

# Numbers are taken for class codes up to the first count. Up to the second they must also be integers, with
# enough rows in the average class. factor() and ordered() lift these limits.
_MAX_UNCHECKED_CLASS_COUNT = 20
_MAX_CODED_CLASS_COUNT = 50
_MIN_MEAN_CLASS_SIZE = 5


def learn_response_levels(
    response: ResponseSpecification, value: DataColumn, columns: Mapping[str, DataColumn]
) -> LevelTable | None:
    """Return the classes of a response in code order, or None if it is read as numbers."""
    has_classes = response.kind in ("nominal", "ordinal") or (
        response.kind in ("binomial", "numeric_or_nominal") and value.has_levels
    )
    if not has_classes or len(response.parts) > 1:
        return None
    (expression,), label = response.parts.values(), response.label
    levels = value.find_levels()
    if len(levels) == 1:
        raise DataError(f"The response {label!r} is constant: it is {levels.labels[0]!r} in every row.")
    check_unparsed_text(value)
    if response.kind == "binomial":
        if len(levels) > 2:
            raise _make_categorical_error(value)
        is_reversed = find_coding(expression, levels, columns).reference == 1
        levels = LevelTable(reversed(levels.values)) if is_reversed else levels
    else:
        _check_classes(response, value, levels, is_declared=expression.declares_factor)
    if expression.is_bare and value.has_levels:
        warn_of_suspect_levels(levels.labels, label, expression.code)
    return levels


def _check_classes(
    response: ResponseSpecification, value: DataColumn, levels: LevelTable, is_declared: bool
) -> None:
    label, row_count = response.label, len(value.values)
    (expression,) = response.parts.values()
    description = f"The response {label!r} has {len(levels):,} different values in {row_count:,} rows"
    is_identifying = is_identifier(len(levels), row_count, is_declared=is_declared)
    if not value.has_levels:
        numbers = value.to_vector()
        is_continuous = len(levels) > _MAX_UNCHECKED_CLASS_COUNT and (
            len(levels) > min(_MAX_CODED_CLASS_COUNT, row_count / _MIN_MEAN_CLASS_SIZE) or (numbers % 1).any()
        )
        if is_continuous or is_identifying:
            raise DataError(
                f"{description}, so it looks continuous or like an identifier, and not like classes. Pass "
                f'family="gaussian", or write {"ordered" if response.kind == "ordinal" else "factor"}'
                f"({expression.code}) if they are classes."
            )
    elif is_identifying:
        raise DataError(
            f"{description}, such as {levels.labels[0]!r}, so it is an identifier and not classes."
        )
    if response.kind == "ordinal" and not value.is_ordered:
        name = expression.columns[0] if expression.declares_factor else expression.code
        raise DataError(
            f"The response {label!r} has the levels {format_values(levels.labels, 8)}, which have no order. "
            f"List them from lowest to highest, as in ordered({name}, levels=c(...)), or make the column an "
            'ordered categorical. For classes with no order, pass family="multinomial".'
        )


def _make_categorical_error(value: DataColumn) -> DataError:
    labels = value.find_levels().labels
    if len(labels) == 1:
        return DataError(f"The response {value.name!r} is constant: it is {labels[0]!r} in every row.")
    remedy = 'Pass family="multinomial", or family="ordinal" if they have an order.'
    if len(labels) == 2:
        remedy = 'With two levels, pass family="binomial".'
    elif causes := describe_suspect_levels(labels, value.name):
        remedy = f'{" ".join(causes)} Two levels then need family="binomial", and more family="multinomial".'
    content = "text" if value.kind == "text" else "categorical"
    return DataError(
        f"The response {value.name!r} is {content}, with the levels {format_values(labels, 5)}. {remedy}"
    )


def _read_numbers(value: DataColumn) -> Array:
    if value.has_levels:
        check_unparsed_text(value)
        raise _make_categorical_error(value)
    if value.values.ndim > 1:
        raise FormulaError(
            f"The response {value.name!r} has {value.values.shape[1]} columns. Write several responses as "
            'cbind(y1, y2), with family="gaussian".'
        )
    return value.to_finite_numbers()


def count_trials(successes: DataColumn, failures: DataColumn) -> Array:
    """Return the row totals of cbind(successes, failures)."""
    for value in (successes, failures):
        check_unparsed_text(value)
        if (is_negative := value.to_vector() < 0).any():
            raise DataError(
                f"The response has negative counts: {value.name!r} holds {_list_values(value, is_negative)}. "
                "Its columns are successes and failures."
            )
    return successes.to_numbers() + failures.to_numbers()


def encode_response(
    response: ResponseSpecification, values: list[DataColumn], levels: LevelTable | None
) -> tuple[Array, Array | None]:
    """Return y and the binomial trials, given the value of each part of the response."""
    if levels is not None:
        return values[0].find_codes(levels).astype(float), None
    if response.kind == "survival":
        return _encode_survival(dict(zip(response.parts, values, strict=True)), response.label), None
    if response.has_trials:
        trials = count_trials(*values)
        return values[0].to_numbers() / trials, trials
    if len(values) > 1:
        return np.column_stack(list(map(_read_numbers, values))), None
    y = np.array(_read_numbers(values[0]))
    if response.kind == "binomial" and (y.min() < 0 or y.max() > 1):
        raise DataError(
            f"The response {response.label!r} runs from {y.min():g} to {y.max():g}, but a binomial response "
            "lies between 0 and 1. For two codes, write factor(y). For counts, write cbind(successes, "
            'failures). For more classes, pass family="multinomial" or family="ordinal".'
        )
    return y, None


def check_response_varies(response: ResponseSpecification, y: Array) -> None:
    if response.kind == "survival":
        return
    for label, values in zip(response.column_labels, np.atleast_2d(y.T), strict=True):
        if is_constant(minimum := values.min(), values.max()):
            raise DataError(f"The response {label!r} is constant: it is {minimum:g} in every row.")


def _list_values(value: DataColumn, mask: Array) -> str:
    return format_values(map(format_level, np.unique(value.to_numbers()[mask])), 5)


def _encode_survival(parts: dict[str, DataColumn], label: str) -> Array:
    """Return the columns start, stop and event."""
    for value in parts.values():
        check_unparsed_text(value)
    stop = parts["stop"].to_vector()
    start = parts["start"].to_vector() if "start" in parts else np.full(len(stop), -np.inf)
    if "start" not in parts and (stop < 0).any():
        raise DataError(
            f"Times cannot be negative, but {parts['stop'].name!r} holds "
            f"{_list_values(parts['stop'], stop < 0)}."
        )
    if (is_empty := start >= stop).any():
        intervals = [f"({start[i]:g}, {stop[i]:g}]" for i in np.flatnonzero(is_empty)]
        raise DataError(
            f"{parts['stop'].name!r} must be later than {parts['start'].name!r}, but is not in "
            f"{len(intervals):,} of {len(stop):,} rows: {format_values(intervals)}."
        )
    event = _encode_events(parts["event"]) if "event" in parts else np.ones(len(stop))
    if not event.any():
        raise DataError(f"The response {label!r} has no event: every row is censored.")
    return np.column_stack([start, stop, event])


def _encode_events(value: DataColumn) -> Array:
    """Return 1 for an event, from 0/1, 1/2 or booleans."""
    if value.kind in ("number", "boolean"):
        codes = value.to_vector()
        events = codes - (codes.max() == 2)
        if ((events == 0) | (events == 1)).all():
            return events
    labels = value.find_levels().labels
    example = repr(labels[-1]) if value.has_levels else labels[-1]
    raise DataError(
        f"The event {value.name!r} holds {format_values(labels, 5)}, but must be 0/1, 1/2 or False/True, "
        f"with the event second. State which value is the event, as in {value.name} == {example}."
    )
