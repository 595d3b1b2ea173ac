"""Parse an expression in R's or Python's spelling into a syntax tree, with R's operator precedence."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Self

from adrstats._errors import FormulaError
from adrstats._formula.messages import make_underlined_error
from adrstats._formula.tokens import Token, tokenize_text

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

# Levels of precedence, from the loosest. Python's %, // and `in` keep their levels in Python.
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _RANGE, _SIGN, _POWER = range(1, 11)
_BINARY_OPERATORS = frozendict(  # spelling -> (precedence, operator in the tree)
    {
        **dict.fromkeys(("|", "||", "or"), (_OR, "|")),
        **dict.fromkeys(("&", "&&", "and"), (_AND, "&")),
        **{spelling: (_COMPARISON, spelling) for spelling in (*COMPARISONS, "in")},
        "not": (_COMPARISON, "not in"),
        **{spelling: (_SUM, spelling) for spelling in "+-"},
        **{spelling: (_PRODUCT, spelling) for spelling in "*/"},
        "%": (_PRODUCT, "%%"),
        "//": (_PRODUCT, "%/%"),
        **{spelling: (_SPECIAL, spelling) for spelling in ("%%", "%/%", "%in%")},
        ":": (_RANGE, ":"),
        **dict.fromkeys(("^", "**"), (_POWER, "^")),
    }
)
_UNARY_OPERATORS = frozendict(
    {"!": (_NOT, "!"), "not": (_NOT, "!"), "~": (_SIGN, "!"), "-": (_SIGN, "-"), "+": (_SIGN, "+")}
)


class SyntaxNode(NamedTuple):
    """A node of a syntax tree.

    kind                      value                        children
    literal                   a number, text, bool or None
    name                      its token; binding replaces it with one of the next three
    column, builtin, caller   the name
    unary, binary             the operator                 the operands
    call                      its index among the calls    the function, then the arguments
    keyword                   the parameter's name         the argument
    attribute                 the attribute's name         the object
    subscript                                              the object and the key
    slice, list, tuple, dict                               the items; a dict's keys and values alternate
    """

    kind: str
    value: Any = None
    children: tuple[SyntaxNode, ...] = ()

    @property
    def builtin_name(self) -> str:
        """The name of the built-in function that this node calls, or ""."""
        return self.children[0].value if self.kind == "call" and self.children[0].kind == "builtin" else ""

    @property
    def uses_columns(self) -> bool:
        return any(node.kind == "column" for node in self.iterate_nodes())

    def iterate_nodes(self) -> Iterator[SyntaxNode]:
        """Yield this node and its descendants, in the order of the text."""
        stack: list[SyntaxNode] = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children)

    def to_state(self) -> list[Any]:
        return [self.kind, self.value, *(child.to_state() for child in self.children)]

    @classmethod
    def from_state(cls, state: list[Any]) -> Self:
        return cls(state[0], state[1], tuple(map(cls.from_state, state[2:])))


@lru_cache(maxsize=1024)
def parse_expression(code: str) -> SyntaxNode:
    parser = _ExpressionParser(code)
    tree = parser.parse_operators()
    if parser.token is not None:
        raise parser.make_error()
    return tree


class _ExpressionParser:
    """A precedence climbing parser."""

    def __init__(self, code: str) -> None:
        self.code, self.tokens = code, tokenize_text(code)
        self.position = self.call_count = 0

    @property
    def token(self) -> Token | None:
        return self.tokens[self.position] if self.position < len(self.tokens) else None

    def peek_spelling(self, distance: int = 0) -> str:
        """Return the text of a coming symbol or unquoted name, or ""."""
        tokens = self.tokens[self.position + distance : self.position + distance + 1]
        return tokens[0].text if tokens and tokens[0].kind in ("symbol", "name") else ""

    def accept_spelling(self, spelling: str) -> bool:
        is_next = self.peek_spelling() == spelling
        self.position += is_next
        return is_next

    def expect_spelling(self, spelling: str) -> None:
        if not self.accept_spelling(spelling):
            raise self.make_error()

    def parse_operators(self, minimum: int = _OR, *, has_range: bool = True) -> SyntaxNode:
        """Parse operators of precedence `minimum` or higher. Without `has_range`, stop at a colon."""
        left = self.parse_unary(has_range)
        compared = None  # the right side of the previous comparison in a chain such as 0 < a < 1
        while (spelling := self.peek_spelling()) in _BINARY_OPERATORS:
            precedence, operator = _BINARY_OPERATORS[spelling]
            if precedence < minimum or (operator == ":" and not has_range):
                break
            self.position += 1
            if operator == "not in":
                self.expect_spelling("in")
            right = self.parse_operators(precedence + (operator != "^"), has_range=has_range)
            is_chained = compared is not None and precedence == _COMPARISON
            operands = (compared if compared is not None and is_chained else left, right)
            node = SyntaxNode("binary", operator.removeprefix("not "), operands)
            if operator == "not in":
                node = SyntaxNode("unary", "!", (node,))
            left = SyntaxNode("binary", "&", (left, node)) if is_chained else node
            compared = right if precedence == _COMPARISON else None
        return left

    def parse_unary(self, has_range: bool) -> SyntaxNode:
        spelling = self.peek_spelling()
        is_last = self.position + 1 >= len(self.tokens) or self.peek_spelling(1) in (")", "]", ",")
        if spelling not in _UNARY_OPERATORS or is_last:  # a column may be named `not`
            return self.parse_postfix()
        self.position += 1
        precedence, operator = _UNARY_OPERATORS[spelling]
        return SyntaxNode("unary", operator, (self.parse_operators(precedence, has_range=has_range),))

    def parse_postfix(self) -> SyntaxNode:
        node = self.parse_primary()
        while True:
            if self.accept_spelling("("):
                node = SyntaxNode("call", None, (node, *self.parse_items(")")))
                node, self.call_count = node._replace(value=self.call_count), self.call_count + 1
            elif self.accept_spelling("["):
                keys = self.parse_items("]")
                key = keys[0] if len(keys) == 1 else SyntaxNode("tuple", None, keys)
                node = SyntaxNode("subscript", None, (node, key))
            elif (spelling := self.peek_spelling()).startswith(".") and len(spelling) > 1:
                self.position += 1
                for attribute in spelling[1:].split("."):
                    node = SyntaxNode("attribute", attribute, (node,))
            else:
                return node

    def parse_primary(self) -> SyntaxNode:
        token = self.token
        if token is None or token.symbol not in ("", "(", "[", "{"):
            raise self.make_error()
        self.position += 1
        if token.is_name:
            return SyntaxNode("name", token)
        if token.symbol == "(":
            items = self.parse_items(")")
            is_tuple = len(items) != 1 or self.tokens[self.position - 2].symbol == ","
            return SyntaxNode("tuple", None, items) if is_tuple else items[0]
        if token.symbol:
            items = self.parse_items("]" if token.symbol == "[" else "}")
            if token.symbol == "{" and all(
                item.kind == "slice" and len(item.children) == 2 for item in items
            ):
                return SyntaxNode("dict", None, tuple(part for item in items for part in item.children))
            return SyntaxNode("list", None, items)
        try:
            if token.kind == "string":
                return SyntaxNode("literal", ast.literal_eval(token.text))
            digits = token.text.removesuffix("L")
            return SyntaxNode(
                "literal", int(digits) if digits.replace("_", "").isdecimal() else float(digits)
            )
        except SyntaxError, ValueError:
            self.position -= 1
            raise self.make_error() from None

    def parse_items(self, closing_bracket: str) -> tuple[SyntaxNode, ...]:
        items = []
        while not self.accept_spelling(closing_bracket):
            items.append(self.parse_argument() if closing_bracket == ")" else self.parse_slice())
            if self.peek_spelling() != closing_bracket:
                self.expect_spelling(",")
        return tuple(items)

    def parse_argument(self) -> SyntaxNode:
        if self.token is None or self.token.kind != "name" or self.peek_spelling(1) != "=":
            return self.parse_operators()
        keyword, self.position = self.token.text, self.position + 2
        return SyntaxNode("keyword", keyword, (self.parse_operators(),))

    def parse_slice(self) -> SyntaxNode:
        """Parse an item in square or curly brackets, where a colon has Python's meaning."""
        parts: list[SyntaxNode] = []
        while not parts or self.accept_spelling(":"):
            is_omitted = self.peek_spelling() in ((":", ",", "]") if parts else (":",))
            parts.append(SyntaxNode("literal") if is_omitted else self.parse_operators(has_range=False))
        return parts[0] if len(parts) == 1 else SyntaxNode("slice", None, tuple(parts))

    def make_error(self) -> FormulaError:
        start, end = (self.token.start, self.token.end) if self.token else (len(self.code), len(self.code))
        hint = {
            "$": "Name the column alone, without the data frame and '$'.",
            "=": "To compare two values, write '=='.",
        }.get(self.peek_spelling(), "A name with spaces or symbols goes in backticks.")
        return make_underlined_error(f"This expression cannot be parsed. {hint}", self.code, start, end)
