"""Parse a formula and its keywords, and bind every name in them, before any row is read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from adrstats._checks import check_choice
from adrstats._errors import FormulaError, emit_warning
from adrstats._formula.binding import bind_argument, bind_atom
from adrstats._formula.columns import ColumnType
from adrstats._formula.expression import Expression
from adrstats._formula.messages import format_values
from adrstats._formula.response_syntax import (
    RESPONSE_KINDS,
    ResponseKind,
    ResponseSpecification,
    parse_response,
)
from adrstats._formula.source import FrameSource
from adrstats._formula.terms import Atom, RightSide, has_dot, parse_right_side, split_call, split_formula
from adrstats._formula.tokens import quote_name

# What pandas calls a column with no header, and what Arrow and Parquet call a stored index.
_UNNAMED_COLUMN = re.compile(r"Unnamed: \d+|")
_STORED_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True, eq=False)
class FormulaSpecification:
    formula: str
    linear_formula: str | None
    expanded: str
    response: ResponseSpecification
    inputs: list[Expression]  # every name or expression that a term uses
    index_terms: list[tuple[int, ...]]  # as indices into inputs
    linear_terms: list[tuple[int, ...]]
    offsets: list[Expression]
    strata: list[Expression]
    random_groupings: list[list[Expression]]
    arguments: dict[str, Expression]  # those of weights, offset, groups and subset that were text
    arrays: dict[str, Any]  # the others that were given
    raises_on_missing: bool

    @cached_property
    def expressions(self) -> list[Expression]:
        """Every expression but the subset."""
        groupings = [expression for grouping in self.random_groupings for expression in grouping]
        arguments = [expression for keyword, expression in self.arguments.items() if keyword != "subset"]
        parts = self.response.parts.values()
        return list(
            dict.fromkeys([*self.inputs, *self.offsets, *self.strata, *groupings, *arguments, *parts])
        )

    @cached_property
    def columns(self) -> list[str]:
        """The columns of `expressions`."""
        return list(dict.fromkeys([name for expression in self.expressions for name in expression.columns]))

    @property
    def source_columns(self) -> list[str]:
        """The columns to read, with those of the subset."""
        subset_columns = self.arguments["subset"].columns if "subset" in self.arguments else ()
        return list(dict.fromkeys([*self.columns, *subset_columns]))

    def iterate_column_uses(self) -> Iterator[tuple[str, str]]:
        """Yield each (column, use) of `expressions`, as `Expression.iterate_column_uses` does."""
        labels = [
            *self.strata,
            *(expression for grouping in self.random_groupings for expression in grouping),
        ]
        labels += [self.arguments["groups"]] if "groups" in self.arguments else []
        labels += self.response.parts.values() if self.response.kind in ("nominal", "ordinal") else []
        for expression in self.expressions:
            yield from expression.iterate_column_uses(is_label=expression in labels)

    def list_column_types(self) -> dict[str, ColumnType]:
        """Return how to read each column, as far as the formula alone decides it."""
        exact = {name for name, use in self.iterate_column_uses() if use != "value"}
        return {name: ColumnType(is_exact=name in exact) for name in self.columns}


def read_specification(
    formula: str,
    source: FrameSource,
    namespace: Mapping[str, Any],
    response_kind: ResponseKind,
    linear: str | None,
    keywords: dict[str, Any],
    missing: str,
) -> FormulaSpecification:
    """`keywords` holds weights, offset, groups and subset."""
    check_choice("missing", missing, ("drop", "raise"))
    check_choice("response_kind", response_kind, RESPONSE_KINDS)
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    arguments = {
        k: bind_argument(value, k, source, namespace) for k, value in given.items() if isinstance(value, str)
    }
    response_atom = _parse_left_side(formula)
    part_atoms = parse_response(response_atom, response_kind)
    parts = {role: bind_atom(atom, source, namespace, formula) for role, atom in part_atoms.items()}
    linear_side = _parse_linear_side(linear)
    linear_atoms = {*linear_side.atoms, *linear_side.specials}

    def bind_term_atom(atom: Atom, owner: Atom) -> Expression:
        return bind_atom(atom, source, namespace, str(linear) if owner in linear_atoms else formula)

    def bind_special(special: Atom) -> list[Expression]:
        return [bind_term_atom(atom, special) for atom in _list_special_atoms(special, response_kind)]

    bound = {atom: bind_term_atom(atom, atom) for atom in linear_side.atoms}
    special_atoms = dict.fromkeys(parse_right_side(formula).specials + linear_side.specials)
    specials = {atom: bind_special(atom) for atom in special_atoms}
    dot_names = []
    if has_dot(formula):
        others = [*parts.values(), *bound.values(), *(item for items in specials.values() for item in items)]
        others += [expression for keyword, expression in arguments.items() if keyword != "subset"]
        used = {name for expression in others for name in expression.columns}
        dot_names = [name for name in source.keys if name not in used and not _STORED_INDEX.fullmatch(name)]
    side = parse_right_side(formula, tuple([(Atom.from_name(name),) for name in dot_names]))
    indices = {atom: index for index, atom in enumerate(dict.fromkeys(side.atoms + linear_side.atoms))}
    inputs = [bound.get(atom) or bind_term_atom(atom, atom) for atom in indices]
    for atom in (atom for term in side.unmatched for atom in term if not atom.role):
        bind_term_atom(atom, atom)  # a misspelt `- id` must not pass in silence
    if response_kind != "binomial" or len(parts) == 1:  # the count of trials may be a predictor
        for role, atom in part_atoms.items():
            if role != "start" and (atom,) in side.terms + linear_side.terms:
                raise FormulaError(f"The response {atom.label!r} is also on the right side.")
    _warn_of_unnamed_columns(dot_names, inputs, formula)

    def list_specials(role: str) -> list[list[Expression]]:
        return [expressions for atom, expressions in specials.items() if atom.role == role]

    return FormulaSpecification(
        formula=formula,
        linear_formula=linear,
        expanded=f"{response_atom.code} ~ {side}",
        response=ResponseSpecification(response_kind, response_atom.label, parts),
        inputs=inputs,
        index_terms=[tuple([indices[atom] for atom in term]) for term in side.terms],
        linear_terms=[tuple([indices[atom] for atom in term]) for term in linear_side.terms],
        offsets=[expression for (expression,) in list_specials("offset")],
        strata=list({item.label: item for items in list_specials("strata") for item in items}.values()),
        random_groupings=list_specials("random"),
        arguments=arguments,
        arrays={keyword: value for keyword, value in given.items() if keyword not in arguments},
        raises_on_missing=missing == "raise",
    )


def _parse_left_side(formula: str) -> Atom:
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x1 + x2', but got {type(formula).__name__}."
        )
    tokens = split_formula(formula)[0]
    if not tokens:
        raise FormulaError(
            f"The formula needs a response and a '~', as in 'y ~ x1 + x2', but is {formula!r}."
        )
    return Atom.from_tokens(formula, tokens)


def _parse_linear_side(linear: str | None) -> RightSide:
    if linear is None:
        return RightSide()
    if not isinstance(linear, str):
        raise FormulaError(f"linear= must be text such as 'a + C(b)', but got {type(linear).__name__}.")
    if split_formula(linear)[0] or has_dot(linear):
        raise FormulaError(f"linear= lists terms, with no response and no '.', but is {linear!r}.")
    return parse_right_side(linear)


def _list_special_atoms(special: Atom, response_kind: ResponseKind) -> list[Atom]:
    """Return the expressions that an offset, a strata() or a random intercept evaluates."""
    if special.role != "strata":
        return list(special.grouping) or [special]
    if response_kind != "survival":
        raise FormulaError(
            f'{special.code} needs a survival response, as in "Surv(time, event) ~ ..." with family="cox". '
            "For an intercept in each group, put the column in linear=."
        )
    arguments = split_call(special, "strata")
    if arguments is None or any(keyword for keyword, _ in arguments):
        raise FormulaError(f"strata() takes only columns, as in strata(a, b), but is {special.code}.")
    return [atom for _, atom in arguments]


def _warn_of_unnamed_columns(dot_names: list[str], inputs: list[Expression], formula: str) -> None:
    names = [
        name for name in dot_names if _UNNAMED_COLUMN.fullmatch(name) and quote_name(name) not in formula
    ]
    if names := [name for name in names if any(name in expression.columns for expression in inputs)]:
        emit_warning(
            f"'.' includes {format_values(names)}, which had no name in the file: its row numbers, or "
            "the result of a separator at the end of each line. Read the file with index_col=0 for the "
            f"first, or write '. - {quote_name(names[0])}'."
        )
