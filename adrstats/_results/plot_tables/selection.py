"""The arguments that select a plot's panels, and the labels that several plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import ADRError
from adrstats._formula import is_partitioned
from adrstats._plotting.tables import MAX_LINE_COUNT, MAX_PANEL_COUNT
from adrstats._results.fitted import Fitted
from adrstats._results.scales import Scale
from adrstats._results.tables import list_members


def find_choices(name: str, given: Any, choices: Sequence[Any]) -> list[int]:
    """Return the positions in `choices` of the value or the values of the argument `name`."""
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not values or any(value not in choices for value in values):
        shown = ", ".join(map(repr, choices[:MAX_PANEL_COUNT])) + ", ..." * (len(choices) > MAX_PANEL_COUNT)
        raise ADRError(f"{name} must be one or more of {shown or 'nothing in this fit'}, not {given!r}.")
    return [choices.index(value) for value in values]


def find_responses(responses: Any, columns: Sequence[Any]) -> list[int]:
    """Return the positions of ``responses=`` among the columns of a prediction. By default they are all."""
    if responses is None:
        return list(range(len(columns)))
    if len(columns) == 1:
        raise ADRError(f"responses={responses!r} needs several responses or classes, and this plot has one.")
    return find_choices("responses", responses, columns)


def format_level(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def label_groups(keys: pd.DataFrame) -> list[str]:
    """Return a label for each distinct row of the columns of ``by=``. Without columns there is one group."""
    if not keys.shape[1]:
        return [""]
    if len(groups := keys.drop_duplicates()) > MAX_LINE_COUNT:
        raise ADRError(
            f"by={list(groups.columns)!r} makes {len(groups):,} groups, and a plot can show "
            f"{MAX_LINE_COUNT}. Group by a column with fewer values."
        )
    return [", ".join(map(format_level, row)) for row in groups.itertuples(index=False)]


def label_column(fitted: Fitted, scale: Scale, position: int) -> str:
    """Return what one column of a scale is called."""
    if len(scale.columns) == 1:
        return scale.label
    family, column, response = fitted.estimate.family, scale.columns[position], fitted.design.response
    if not family.is_probability:
        return str(column) if column in fitted.response_labels else f"{column} of {response}"
    if scale.name == "mean":
        return f"P({response} = {column})"
    return f"log odds of {column} against {fitted.response_labels[0]}"


def label_effect(fitted: Fitted, scale: Scale, label: str) -> str:
    """Return the label of an average prediction, which leaves out an exposure."""
    if not fitted.has_exposure or fitted.estimate.family.is_censored:
        return label
    return f"rate of {label}" if scale.name == "mean" else f"{label}, less the offset"


def label_positions(fitted: Fitted) -> str:
    """Return the label of an axis that counts the rows in memory."""
    return "Row of the sample" if is_partitioned(fitted.data) else "Row"


def describe_member(fitted: Fitted) -> str:
    """Return the note of a plot that shows only the leading member of an ensemble."""
    return "" if fitted.estimate.stack is None else f"leading member: {next(iter(list_members(fitted)))}"


def has_classes(fitted: Fitted) -> bool:
    """Return whether the mean has a probability for each of several classes."""
    return fitted.estimate.family.is_probability and len(fitted.response_labels) > 1


def has_ordered_classes(fitted: Fitted) -> bool:
    return fitted.estimate.family.response_kind == "ordinal"
