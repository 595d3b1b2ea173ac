"""R's update() of a formula."""

from adrstats._errors import FormulaError
from adrstats._formula.design import Design
from adrstats._formula.messages import suggest_names
from adrstats._formula.terms import Atom, RightSide, format_term, has_dot, parse_right_side, split_formula


def update_formula(design: Design, change: str) -> str:
    """Apply a change to a design's formula.

    Parameters
    ----------
    design : Design
    change : str
        A formula in which `.` stands for what was on that side.

    Returns
    -------
    str

    Examples
    --------
    >>> update_formula(Design.from_columns(["a", "b"]), "log(.) ~ . - a + (1 | site)")
    'log(y) ~ b + (1 | site)'
    """
    if not isinstance(change, str):
        raise FormulaError(f"The change must be text such as '. ~ . - x', but got {type(change).__name__}.")
    old = parse_right_side(design.expanded)
    new = parse_right_side(change, old.terms)
    # Offsets, strata and random intercepts come with the dot, but take no part in `.^2` or `. * g`.
    kept = [atom for atom in old.specials if has_dot(change) and (atom,) not in new.unmatched]
    unmatched = [term for term in new.unmatched if term[0] not in old.specials]
    if unmatched and all(len(term) == 1 for term in unmatched):
        atom = unmatched[0][0]
        hint = suggest_names(
            atom.label, [*map(format_term, old.terms), *(item.code for item in old.specials)]
        )
        linear = parse_right_side(design.linear_formula or "1")
        if (atom,) in linear.terms or atom in linear.specials:
            hint = "It is a linear term: pass a new linear= instead."
        raise FormulaError(
            f"The formula has no term {atom.code if atom.role else atom.label!r} to remove. {hint}"
        )
    side = RightSide(new.terms, tuple(dict.fromkeys([*kept, *new.specials])))
    return f"{_update_response(design.expanded, change)} ~ {side}"


def _update_response(formula: str, change: str) -> str:
    old_tokens, new_tokens = split_formula(formula)[0], split_formula(change)[0]
    old_response = Atom.from_tokens(formula, old_tokens).code
    if not new_tokens:
        return old_response
    has_operator = any(token.depth == 0 and token.symbol not in ("", "(", ")") for token in old_tokens)
    replacement = f"({old_response})" if has_operator and len(new_tokens) > 1 else old_response
    response = change[: new_tokens[-1].end]
    for token in reversed(new_tokens):
        if token.symbol == ".":
            response = response[: token.start] + replacement + response[token.end :]
    return response.strip()
