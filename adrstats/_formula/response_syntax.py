"""Parse the left side of a formula, and check that its form suits the kind of response."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from adrstats._errors import FormulaError
from adrstats._formula.expression import Expression
from adrstats._formula.terms import Atom, split_call, split_formula

type ResponseKind = Literal[
    "numeric", "multivariate", "binomial", "nominal", "ordinal", "survival", "numeric_or_nominal"
]

RESPONSE_KINDS = get_args(ResponseKind.__value__)

_INVERTIBLE_TRANSFORMS = ("log", "log2", "log10", "log1p", "sqrt")
_SURV_PARAMETERS = ("time", "time2", "event", "type")
_SURV_USAGE = "Write Surv(time, event), Surv(time) or Surv(start, stop, event)."


@dataclass(frozen=True)
class ResponseSpecification:
    kind: ResponseKind
    label: str
    parts: dict[
        str, Expression
    ]  # the response alone, cbind's arguments by label, or "start", "stop", "event"

    @property
    def has_trials(self) -> bool:
        return self.kind == "binomial" and len(self.parts) == 2

    @property
    def column_labels(self) -> tuple[str, ...]:
        return tuple(self.parts) if self.kind == "multivariate" and len(self.parts) > 1 else (self.label,)

    @property
    def transform(self) -> tuple[str, str] | None:
        """The function and the column, if the response is exactly an invertible function of one column."""
        if self.kind == "survival" or len(self.parts) > 1:
            return None
        (expression,) = self.parts.values()
        tree = expression.tree
        tree = tree.children[1] if tree.builtin_name == "I" else tree
        if tree.kind != "call" or [child.kind for child in tree.children[1:]] != ["column"]:
            return None
        function, column = tree.children
        caller_function = expression.caller_values.get(function.value) if function.kind == "caller" else None
        for name in _INVERTIBLE_TRANSFORMS:
            if tree.builtin_name == name or caller_function is getattr(np, name):
                return name, column.value
        return None


def has_survival_response(formula: str) -> bool:
    """Return whether the response of `formula` is a call of Surv().

    Examples
    --------
    >>> has_survival_response("Surv(time, status) ~ age"), has_survival_response("time ~ age")
    (True, False)
    """
    tokens = split_formula(formula)[0] if isinstance(formula, str) else ()
    return bool(tokens) and split_call(Atom.from_tokens(formula, tokens), "Surv") is not None


def parse_response(atom: Atom, kind: ResponseKind) -> dict[str, Atom]:
    """Return the atoms of `ResponseSpecification.parts`."""
    if (arguments := split_call(atom, "Surv")) is not None:
        if kind != "survival":
            raise FormulaError(f'The response {atom.label!r} is a survival time. Fit it with family="cox".')
        return _match_surv_arguments(arguments, atom.label)
    if kind == "survival":
        raise FormulaError(f'family="cox" needs a survival response, but it is {atom.label!r}. {_SURV_USAGE}')
    arguments = split_call(atom, "cbind")
    if arguments is None or len(arguments) == 1:
        return {atom.label: arguments[0][1] if arguments else atom}
    if kind == "numeric_or_nominal":
        raise FormulaError(f"The response must be one column, but {atom.label!r} has {len(arguments)}.")
    if kind != "multivariate" and (kind != "binomial" or len(arguments) != 2):
        counts = ', and cbind(successes, failures) needs family="binomial"' * (len(arguments) == 2)
        raise FormulaError(
            f"The response {atom.label!r} has {len(arguments)} columns. Several responses need "
            f'family="gaussian"{counts}.'
        )
    if kind == "binomial":
        return {"successes": arguments[0][1], "failures": arguments[1][1]}
    parts = {keyword or argument.label: argument for keyword, argument in arguments}
    if len(parts) < len(arguments):
        raise FormulaError(f"The response {atom.label!r} lists a column twice.")
    return parts


def _match_surv_arguments(arguments: list[tuple[str | None, Atom]], label: str) -> dict[str, Atom]:
    """Match as R's Surv() does: the second of two arguments is the event."""
    named = {keyword: atom for keyword, atom in arguments if keyword}
    free_parameters = [name for name in _SURV_PARAMETERS if name not in named]
    named |= dict(zip(free_parameters, (atom for keyword, atom in arguments if not keyword), strict=False))
    if len(named) < len(arguments) or "time" not in named or named.keys() - _SURV_PARAMETERS:
        raise FormulaError(f"The arguments of {label!r} are not supported. {_SURV_USAGE}")
    atoms = [named[name] for name in _SURV_PARAMETERS[:3] if name in named]
    roles, censoring = (
        (("start", "stop", "event"), "counting") if len(atoms) == 3 else (("stop", "event"), "right")
    )
    if "type" in named and named["type"].code.strip("'\"") != censoring:
        raise FormulaError(
            f"{label!r} is not supported: times can only be censored on the right. {_SURV_USAGE}"
        )
    return dict(zip(roles, atoms, strict=False))
