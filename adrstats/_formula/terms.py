"""R's term algebra: expand `a*b - a + (c + d)^2` into a list of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from adrstats._errors import FormulaError
from adrstats._formula.messages import make_underlined_error
from adrstats._formula.tokens import Token, find_bracket_end, format_label, quote_name, tokenize_text

_MAX_TERM_COUNT = 200_000  # beyond this the list of terms alone takes seconds, and no fit could follow


@dataclass(frozen=True)
class Atom:
    """A name, an expression or a random intercept. Spellings that differ in spaces or quoting are equal."""

    key: tuple[object, ...]
    code: str = field(compare=False)  # as typed
    label: str = field(compare=False)  # as displayed
    name: str | None = field(compare=False, default=None)  # set for a bare name
    # "offset", "strata" or "random" for a term that gives no design column, and otherwise empty.
    role: str = field(compare=False, default="")
    grouping: tuple[Atom, ...] = field(compare=False, default=())  # a and b in (1 | a:b)

    @classmethod
    def from_name(cls, name: str) -> Self:
        return cls((name,), quote_name(name), name, name)

    @classmethod
    def from_tokens(cls, text: str, tokens: Sequence[Token]) -> Self:
        first = tokens[0]
        if len(tokens) == 1 and first.is_name:
            return cls.from_name(first.text)
        key = tuple(token.text.replace("'", '"').replace("**", "^") for token in tokens)
        role = first.text if key[:2] in (("offset", "("), ("strata", "(")) else ""
        return cls(("", *key), text[first.start : tokens[-1].end], format_label(tokens), role=role)

    @classmethod
    def from_text(cls, text: str) -> Self:
        tokens = tokenize_text(text)
        if not tokens:
            raise FormulaError("Expected a column name or an expression, but the text is empty.")
        return cls.from_tokens(text, tokens)

    @classmethod
    def from_grouping(cls, grouping: tuple[Atom, ...]) -> Self:
        label = ":".join(atom.label for atom in grouping)
        return cls((frozenset(grouping),), f"(1 | {format_term(grouping)})", label, None, "random", grouping)


type FormulaTerm = tuple[Atom, ...]
type _TermSet = dict[frozenset[Atom], FormulaTerm]  # an ordered set in which a:b equals b:a


@dataclass(frozen=True)
class RightSide:
    """The expanded right side of a formula."""

    terms: tuple[FormulaTerm, ...] = ()  # main effects first, as in R
    specials: tuple[Atom, ...] = ()  # offsets, strata and random intercepts
    unmatched: tuple[FormulaTerm, ...] = ()  # subtracted, but not present

    def __str__(self) -> str:
        return " + ".join([*map(format_term, self.terms), *(atom.code for atom in self.specials)]) or "1"

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for term in self.terms for atom in term))


def format_term(term: FormulaTerm) -> str:
    return ":".join([atom.code for atom in term])


def split_formula(text: str) -> tuple[tuple[Token, ...], tuple[Token, ...]]:
    """Return the tokens to the left and right of `~`. Without one, all are on the right."""
    tokens = tokenize_text(text)
    for i, token in enumerate(tokens):
        if token.depth == 0 and token.symbol == "~":
            return tokens[:i], tokens[i + 1 :]
    return (), tokens


def split_call(atom: Atom, function: str) -> list[tuple[str | None, Atom]] | None:
    """Return the (keyword, argument) pairs of `atom` if it is one call of `function`."""
    tokens = tokenize_text(atom.code)
    if atom.key[1:3] != (function, "(") or find_bracket_end(tokens, 1) != len(tokens):
        return None
    separators = [i for i, token in enumerate(tokens) if token.symbol == "," and token.depth == 1]
    arguments = []
    for start, end in zip([1, *separators], [*separators, len(tokens) - 1], strict=True):
        argument, keyword = tokens[start + 1 : end], None
        if len(argument) > 1 and argument[1].symbol == "=":
            keyword, argument = argument[0].text.strip("'\""), argument[2:]
        if not argument:
            raise make_underlined_error(
                "An argument is missing.", atom.code, tokens[end].start, tokens[end].end
            )
        arguments.append((keyword, Atom.from_tokens(atom.code, argument)))
    return arguments


def has_dot(text: str) -> bool:
    return any(token.symbol == "." for token in split_formula(text)[1])


@lru_cache(maxsize=32)
def parse_right_side(text: str, dot_terms: tuple[FormulaTerm, ...] = ()) -> RightSide:
    """Return the terms to the right of `~`, where `.` stands for `dot_terms`."""
    parser = _TermParser(text, dot_terms)
    try:
        terms = parser.parse_sum()
    except RecursionError:
        raise FormulaError("The formula's brackets are nested too deeply.") from None
    if parser.position < len(parser.tokens):
        raise parser.make_unexpected_token_error()
    ordinary, specials = [], []
    for term in sorted(terms.values(), key=len):
        special = next((atom for atom in term if atom.role), None)
        if special is None:
            ordinary.append(term)
        elif len(term) == 1:
            specials.append(special)
        else:
            raise FormulaError(f"{special.code} cannot be part of an interaction: {format_term(term)}.")
    return RightSide(tuple(ordinary), tuple(specials), tuple(parser.unmatched))


def _collect_terms(terms: Iterable[FormulaTerm]) -> _TermSet:
    collected: _TermSet = {}
    for term in terms:
        collected.setdefault(frozenset(term), term)
    return collected


def _merge_terms(terms: _TermSet) -> _TermSet:
    """Return the one interaction of every atom in `terms`."""
    return _collect_terms([tuple(dict.fromkeys(atom for term in terms.values() for atom in term))])


class _TermParser:
    """A recursive descent parser, with one method for each level of R's precedence."""

    def __init__(self, text: str, dot_terms: tuple[FormulaTerm, ...]) -> None:
        self.text, self.dot_terms = text, dot_terms
        self.tokens = split_formula(text)[1]
        self.position = 0
        self.unmatched: list[FormulaTerm] = []

    def accept_symbol(self, *symbols: str) -> str:
        if self.position < len(self.tokens) and self.tokens[self.position].symbol in symbols:
            self.position += 1
            return self.tokens[self.position - 1].text
        return ""

    def parse_sum(self) -> _TermSet:
        terms: _TermSet = {}
        sign = self.accept_symbol("+", "-") or "+"
        while sign:
            for key, term in self.parse_product().items():
                if sign == "+":
                    terms.setdefault(key, term)
                elif terms.pop(key, None) is None:
                    self.unmatched.append(term)
            sign = self.accept_symbol("+", "-")
            if sign == "+":
                sign = self.accept_symbol("+", "-") or sign
        return terms

    def parse_product(self) -> _TermSet:
        start = self.position
        left = self.parse_nesting()
        while operator := self.accept_symbol("*", "/"):
            right = self.parse_nesting()
            if operator == "*":
                added = [*right.values(), *self.cross_operands(left, right, start).values()]
            else:
                added = [*self.cross_operands(left and _merge_terms(left), right, start).values()]
            left = _collect_terms([*left.values(), *added])
        return left

    def parse_nesting(self) -> _TermSet:
        start = self.position
        left = self.parse_interaction()
        while self.accept_symbol("%in%"):
            right = self.parse_interaction()
            left = self.cross_operands(left, right and _merge_terms(right), start)
        return left

    def parse_interaction(self) -> _TermSet:
        start = self.position
        left = self.parse_power()
        while self.accept_symbol(":"):
            left = self.cross_operands(left, self.parse_power(), start)
        return left

    def parse_power(self) -> _TermSet:
        start = self.position
        base = self.parse_operand()
        if not self.accept_symbol("^", "**"):
            return base
        is_negative = bool(self.accept_symbol("-"))
        if self.position == len(self.tokens):
            raise self.make_unexpected_token_error()
        token = self.tokens[self.position]
        exponent = token.text.removesuffix("L")
        self.position = (
            find_bracket_end(self.tokens, self.position) if token.symbol == "(" else self.position + 1
        )
        is_valid = exponent.isdecimal() and not is_negative and int(exponent) >= 1
        if not is_valid or (len(base) < 2 and not self.contains_dot(start)):
            raise self.make_arithmetic_error("a power crosses terms, as in (a + b)^2", start)
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = _collect_terms([*terms.values(), *self.cross_terms(terms, base, start).values()])
        return terms

    def parse_operand(self) -> _TermSet:
        start = self.position
        if self.accept_symbol("("):
            terms = self.parse_sum()
            if self.accept_symbol("|", "||"):
                terms = self.parse_random_intercepts(start)
            if not self.accept_symbol(")"):
                raise self.make_unexpected_token_error()
            return terms
        if self.accept_symbol("."):
            return _collect_terms(self.dot_terms)
        if start == len(self.tokens) or self.tokens[start].kind in ("symbol", "string"):
            raise self.make_unexpected_token_error()
        token = self.tokens[start]
        self.position += 1
        if token.kind == "number":
            if token.text in ("0", "1", "0L", "1L") and not self.is_name_adjacent(token):
                return {}  # the link has its own intercept, so none is added or removed
            raise self.make_error(
                "A number is not a term. Put arithmetic in I(...), and a name that starts with a digit "
                "in backticks.",
                start,
            )
        while self.position < len(self.tokens):
            following = self.tokens[self.position]
            if following.symbol in ("(", "["):
                self.position = find_bracket_end(self.tokens, self.position)
            elif following.text.startswith(".") and self.is_name_adjacent(self.tokens[self.position - 1]):
                self.position += 1
            else:
                break
        return _collect_terms([(Atom.from_tokens(self.text, self.tokens[start : self.position]),)])

    def parse_random_intercepts(self, start: int) -> _TermSet:
        """Parse the grouping factors after the `|` of the bracket at `start`."""
        if [token.text for token in self.tokens[start + 1 : self.position - 1]] != ["1"]:
            self.position = find_bracket_end(self.tokens, start)
            raise self.make_error(
                "Random slopes are not supported, only random intercepts such as (1 | site). For a fixed "
                "slope in each group, write site:x. Put a logical expression in I(...).",
                start,
            )
        groupings = self.parse_sum().values()
        if not groupings or self.contains_dot(start) or any(atom.role for term in groupings for atom in term):
            raise self.make_error("A random intercept needs a grouping column, as in (1 | site).", start)
        return _collect_terms((Atom.from_grouping(term),) for term in groupings)

    def is_name_adjacent(self, token: Token) -> bool:
        following = self.tokens[self.position : self.position + 1]
        return any(other.kind == "name" and other.start == token.end for other in following)

    def contains_dot(self, start: int) -> bool:
        return any(token.symbol == "." for token in self.tokens[start : self.position])

    def cross_operands(self, left: _TermSet, right: _TermSet, start: int) -> _TermSet:
        """Cross the two sides of an operator, unless it looks like arithmetic, as in x*x or 1/x."""
        is_arithmetic = not left or not right or (len(left) == 1 and left.keys() == right.keys())
        if is_arithmetic and not self.contains_dot(start):
            raise self.make_arithmetic_error("*, / and : combine different terms", start)
        return self.cross_terms(left, right, start)

    def cross_terms(self, left: _TermSet, right: _TermSet, start: int) -> _TermSet:
        if len(left) * len(right) > 2 * _MAX_TERM_COUNT:  # a power generates most terms at least twice
            raise self.make_error(
                f"This expands to more than {_MAX_TERM_COUNT:,} terms, too many for memory.", start
            )
        return _collect_terms(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())

    def make_arithmetic_error(self, meaning: str, start: int) -> FormulaError:
        code = self.text[self.tokens[start].start : self.tokens[self.position - 1].end]
        return self.make_error(f"In a formula {meaning}. For arithmetic, write I({code}).", start)

    def make_error(self, message: str, start: int) -> FormulaError:
        end = self.tokens[self.position - 1].end
        return make_underlined_error(message, self.text, self.tokens[start].start, end)

    def make_unexpected_token_error(self) -> FormulaError:
        if self.position == len(self.tokens):
            return make_underlined_error("A term is missing.", self.text, len(self.text), len(self.text))
        token = self.tokens[self.position]
        if token.symbol in ("|", "||"):
            message = "A random intercept goes in brackets, as in (1 | site), and a logical 'or' in I(...)."
        elif token.symbol == "~":
            message = "A formula has only one '~'."
        elif token.symbol == "$":
            message = "Name the column alone, without the data frame and '$'. Or put the name in backticks."
        elif token.symbol in ("<", ">", "<=", ">=", "==", "!=", "&", "!", "%", "%%", "%/%", "//"):
            message = f"Put an expression with '{token.text}' in I(...), or such a name in backticks."
        elif token.symbol:
            message = f"Unexpected '{token.text}'. A name with special characters goes in backticks."
        else:
            message = "Terms are joined by '+', and a name with spaces goes in backticks: `body mass`."
        return make_underlined_error(message, self.text, token.start, token.end)
