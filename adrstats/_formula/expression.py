"""An expression whose names are bound, with the state that it learned from the fitted rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any, Self

from adrstats._formula.functions import FACTOR_FUNCTIONS, FUNCTIONS, LABEL_FUNCTIONS, LearnedFunction
from adrstats._formula.functions.summaries import SUMMARIES
from adrstats._formula.serialization import decode_value, encode_value
from adrstats._formula.syntax import COMPARISONS, SyntaxNode
from adrstats._formula.tokens import quote_name
from adrstats._typing import State

# Functions and methods that give a value where their argument is missing.
_MISSING_AWARE_NAMES = frozenset(
    ("na", "isna", "isnull", "notna", "notnull", "isnan", "fillna", "nan_to_num")
)


@dataclass(frozen=True, eq=False)
class Expression:
    code: str  # as typed
    label: str  # as displayed
    tree: SyntaxNode
    required_columns: tuple[str, ...]  # those in which a missing value makes the result missing
    caller_values: dict[str, Any] = field(default_factory=dict)  # what it uses of the caller's namespace
    learned: dict[int, Any] = field(default_factory=dict)  # by the index of the call that learned it

    @classmethod
    def from_column(cls, name: str) -> Self:
        return cls(quote_name(name), name, SyntaxNode("column", name), (name,))

    @property
    def is_bare(self) -> bool:
        """Whether it is only a column's name."""
        return self.tree.kind == "column"

    @property
    def declares_factor(self) -> bool:
        return self.tree.builtin_name in FACTOR_FUNCTIONS

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in self.tree.iterate_nodes() if node.kind == "column"))

    def iterate_column_uses(self, *, is_label: bool = False) -> Iterator[tuple[str, str]]:
        """Yield (column, use), with use "label", "comparison" or "value". `is_label` is the root's use."""
        if self.is_bare:
            yield self.tree.value, "label" if is_label else "value"
        for node in self.tree.iterate_nodes():
            use = "value"
            if node.builtin_name in LABEL_FUNCTIONS:
                use = "label"
            elif node.builtin_name == "cut" or (
                node.kind == "binary" and node.value in (*COMPARISONS, "%in%", "in")
            ):
                use = "comparison"
            yield from ((child.value, use) for child in node.children if child.kind == "column")

    def find_unlearned_calls(self, node: SyntaxNode) -> list[SyntaxNode]:
        """Return the calls of built-in functions under `node` that have yet to learn from the rows."""
        return [
            call
            for call in node.iterate_nodes()
            if isinstance(FUNCTIONS.get(call.builtin_name), LearnedFunction)
            and call.value not in self.learned
            and call.uses_columns
        ]

    def to_state(self) -> State:
        return {
            "code": self.code,
            "label": self.label,
            "tree": self.tree.to_state(),
            "required_columns": list(self.required_columns),
            "caller_values": {name: encode_value(value, name) for name, value in self.caller_values.items()},
            "learned": {str(index): encode_value(value, self.label) for index, value in self.learned.items()},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            state["code"],
            state["label"],
            SyntaxNode.from_state(state["tree"]),
            tuple(state["required_columns"]),
            {name: decode_value(value) for name, value in state["caller_values"].items()},
            {int(index): decode_value(value) for index, value in state["learned"].items()},
        )


def handles_missing_values(tree: SyntaxNode) -> bool:
    return any(
        node.kind in ("builtin", "caller", "attribute")
        and node.value.rpartition(".")[2] in _MISSING_AWARE_NAMES
        for node in tree.iterate_nodes()
    )


def propagate_missing(
    node: SyntaxNode, find_missing: Callable[[SyntaxNode], Any], empty: Any, is_aware: bool
) -> Any:
    """Return where `node` is certainly missing, given `find_missing` for its children.

    The results are sets of columns or masks of rows, and `empty` is the empty one. A function of the caller's
    is taken to propagate missing values, unless the expression `is_aware` of them.
    """
    name, children = node.builtin_name, node.children
    if node.kind == "binary" and node.value in ("&", "|"):
        return find_missing(children[0]) & find_missing(children[1])
    if name == "ifelse":
        test, yes, no = map(find_missing, children[1:])
        return test | (yes & no)
    skips_missing = any(child.kind == "keyword" and child.value == "na_rm" for child in children)
    is_opaque = not name and node.kind in ("call", "subscript", "attribute")
    if name in SUMMARIES or name == "is.na" or skips_missing or (is_opaque and is_aware):
        return empty
    if node.kind == "binary" and node.value in ("%in%", "in"):
        return find_missing(children[0]) if node.value == "in" else empty
    return reduce(or_, map(find_missing, children), empty)


def find_required_columns(tree: SyntaxNode) -> tuple[str, ...]:
    is_aware = handles_missing_values(tree)

    def find_columns(node: SyntaxNode) -> frozenset[str]:
        if node.kind == "column":
            return frozenset([node.value])
        return propagate_missing(node, find_columns, frozenset(), is_aware)

    return tuple(sorted(find_columns(tree)))
