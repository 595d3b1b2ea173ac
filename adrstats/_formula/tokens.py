"""Split formula text into tokens, with R's names and operators."""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from adrstats._formula.messages import make_underlined_error

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_NAME = r"\.?[^\W\d][\w.]*"
_R_PACKAGE = r"(?:base|stats|splines|survival)::"  # these packages' functions are built in
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]*`|Q\(\s*{_STRING}\s*\))
    |(?P<string>{_STRING})
    |(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?:L\b)?)
    |(?P<name>(?:{_R_PACKAGE})?{_NAME})
    |(?P<symbol>%in%|%/%|%%|\*\*|//|&&|\|\||[=!<>]=|\S)""",
    re.VERBOSE,
)
_IS_NAME = re.compile(_NAME).fullmatch
_CLOSING_BRACKETS = frozendict({"(": ")", "[": "]", "{": "}"})


class Token(NamedTuple):
    kind: str  # "name", "quoted" (a name in backticks or Q()), "string", "number" or "symbol"
    text: str  # a name comes without its quotes or its R package
    start: int
    end: int
    depth: int  # the number of brackets around it

    @property
    def symbol(self) -> str:
        return self.text if self.kind == "symbol" else ""

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")


@lru_cache(maxsize=256)
def tokenize_text(text: str) -> tuple[Token, ...]:
    """Return the tokens of `text`, whose brackets and quotes must be balanced."""
    tokens: list[Token] = []
    open_brackets: list[Token] = []
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "quoted":
            word = word[1:-1] if word[0] == "`" else _parse_quoted_name(text, match)
        elif kind == "name":
            word = word.rpartition("::")[2]
        elif word in ("`", "'", '"'):
            raise make_underlined_error("This quote is never closed.", text, *match.span())
        elif word in (")", "]", "}") and (
            not open_brackets or _CLOSING_BRACKETS[open_brackets.pop().text] != word
        ):
            raise make_underlined_error(f"This '{word}' closes nothing.", text, *match.span())
        tokens.append(Token(kind, word, *match.span(), len(open_brackets)))
        if kind == "symbol" and word in _CLOSING_BRACKETS:
            open_brackets.append(tokens[-1])
    if open_brackets:
        bracket = open_brackets[-1]
        raise make_underlined_error(
            f"This '{bracket.text}' is never closed.", text, bracket.start, bracket.end
        )
    return tuple(tokens)


def _parse_quoted_name(text: str, match: re.Match[str]) -> str:
    try:
        return str(ast.literal_eval(match.group()[1:]))
    except SyntaxError:
        raise make_underlined_error("This name cannot be parsed.", text, *match.span()) from None


def find_bracket_end(tokens: Sequence[Token], start: int) -> int:
    """Return the index after the token that closes the bracket at `start`."""
    return next(i for i in range(start + 1, len(tokens)) if tokens[i].depth == tokens[start].depth) + 1


def quote_name(name: str) -> str:
    """Return a column name as a formula spells it."""
    if _IS_NAME(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def format_label(tokens: Sequence[Token]) -> str:
    """Return the text of `tokens` without backticks, Q() or line breaks."""
    words = [tokens[0].text]
    for i, token in enumerate(tokens[1:]):
        words.append(" " * (token.start > tokens[i].end) + token.text)
    return "".join(words)
