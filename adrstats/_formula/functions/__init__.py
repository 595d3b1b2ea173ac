"""The functions and constants that every formula knows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from adrstats._formula.contrasts import CONTRASTS
from adrstats._formula.functions import elementwise, factors, polynomials, splines, summaries, vectors


class LearnedFunction(NamedTuple):
    """A function that learns a state from the fitted rows, and uses that state for new rows.

    `learn` takes the first argument and the formula's other arguments. The first is a `DataColumn` if
    `takes_levels`, and otherwise a `Distribution`. `apply` takes the first argument, as a `DataColumn` or as
    finite numbers, and the state as keywords. Without `apply`, the state is the function's value.
    """

    learn: Callable[..., Any]
    apply: Callable[..., Any] | None = None
    takes_levels: bool = False


_POLYNOMIAL = LearnedFunction(polynomials.learn_polynomials, polynomials.evaluate_polynomials)
_FACTOR_LEARNERS: frozendict[str, Callable[..., Any]] = frozendict(
    {
        "factor": factors.learn_factor,
        "as.factor": factors.learn_unordered,
        "ordered": factors.learn_ordered,
        "as.ordered": factors.learn_ordered,
        "relevel": factors.learn_relevel,
        "C": factors.learn_contrasted,
    }
)

FUNCTIONS: frozendict[str, Any] = frozendict(
    {
        **elementwise.ELEMENTWISE_FUNCTIONS,
        **CONTRASTS,
        **{name: LearnedFunction(learn) for name, learn in summaries.SUMMARIES.items()},
        **{
            name: LearnedFunction(learn, factors.make_factor, True)
            for name, learn in _FACTOR_LEARNERS.items()
        },
        "as.numeric": LearnedFunction(factors.learn_codes, factors.convert_to_numbers, True),
        "as.double": LearnedFunction(factors.learn_codes, factors.convert_to_numbers, True),
        "as.integer": LearnedFunction(factors.learn_codes, factors.convert_to_integers, True),
        "as.character": factors.convert_to_text,
        "interaction": factors.make_interaction,
        "cut": LearnedFunction(factors.learn_intervals, factors.find_intervals),
        "center": LearnedFunction(summaries.learn_center, summaries.shift_and_scale),
        "scale": LearnedFunction(summaries.learn_scale, summaries.shift_and_scale),
        "standardize": LearnedFunction(summaries.learn_standardize, summaries.shift_and_scale),
        "poly": _POLYNOMIAL,
        "polym": _POLYNOMIAL,
        "bs": LearnedFunction(splines.learn_b_spline, splines.evaluate_b_spline),
        "ns": LearnedFunction(splines.learn_natural_spline, splines.evaluate_natural_spline),
        "cr": LearnedFunction(splines.learn_cubic_spline, splines.evaluate_cubic_spline),
        "cc": LearnedFunction(splines.learn_cyclic_spline, splines.evaluate_cubic_spline),
        "c": vectors.concatenate_values,
        "seq": vectors.make_sequence,
    }
)

#: Functions that declare their first argument to be a factor.
FACTOR_FUNCTIONS = frozenset(_FACTOR_LEARNERS)
#: Functions that use the values of their column arguments only as labels.
LABEL_FUNCTIONS = FACTOR_FUNCTIONS | {"interaction", "as.character"}

CONSTANTS: frozendict[str, Any] = frozendict(
    {
        **dict.fromkeys(("True", "TRUE", "T"), True),
        **dict.fromkeys(("False", "FALSE", "F"), False),
        **dict.fromkeys(("None", "NULL"), None),
        **dict.fromkeys(("NA", "NA_real_", "NA_integer_", "NA_character_", "NaN"), math.nan),
        "Inf": math.inf,
        "pi": math.pi,
    }
)
