"""Migrate the design and the rows of a format 1 fit to the current states.

Format 1 stored each expression as text, which it parsed with Python's operator precedence. The current
format stores a syntax tree. So the text is parsed here as it was then, and each function whose meaning has
changed is replaced by one that computes what it computed then.
"""

import ast
import math
import re
from typing import Any

import numpy as np

from adrstats._errors import StorageError
from adrstats._formula.levels import parse_numeral
from adrstats._formula.serialization import find_time_zone_name
from adrstats._formula.tokens import tokenize_text
from adrstats._typing import State

type _Node = list[Any]  # [kind, value, *children], as in `SyntaxNode.to_state`

_PYTHON_SPELLINGS = frozendict(
    {
        "^": "**",
        "%%": "%",
        "%/%": "//",
        "%in%": "in",
        "&": "and",
        "&&": "and",
        "|": "or",
        "||": "or",
        "!": "not",
    }
)
_OPERATORS = frozendict(  # by the name of Python's node; `in` is missing where its left side is, unlike %in%
    {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "%/%", "Mod": "%%", "Pow": "^"}
    | {"And": "&", "Or": "|", "USub": "-", "UAdd": "+", "Not": "!", "Invert": "!", "In": "in", "NotIn": "in"}
    | {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">="}
)
_CONSTANTS = frozendict(
    {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False, "None": None}
    | {"NA": math.nan, "Inf": math.inf, "pi": math.pi}
)
_FACTOR_FUNCTIONS = ("C", "factor", "as.factor", "relevel")
_MISSING_AWARE_CALL = re.compile(r"(is\.na|isna|isnull|notna|notnull|isnan|fillna|nan_to_num)\(")
_RESPONSE_TRANSFORM = re.compile(
    r"(?:np\.|numpy\.)?(log|log2|log10|log1p|sqrt)\(\s*(\.?[^\W\d][\w.]*|`[^`]*`)\s*\) ~"
)


def migrate_design(state: State, weights: Any = None) -> State:
    """Convert a format 1 design to the state that `Design.from_state` takes.

    Parameters
    ----------
    state : dict
        The file's "design".
    weights : optional
        The file's "weights" keyword. Format 1 read the weights of new rows from the column of that name.

    Returns
    -------
    dict
    """
    kinds = state["kinds"]
    inputs = [_migrate_variable(variable, kinds) for variable in state["inputs"]]
    offsets = [_migrate_expression(expression, kinds) for expression in state["offset_terms"]]
    transform = _RESPONSE_TRANSFORM.match(state["expanded"])
    return {
        "formula": state["formula"],
        "expanded": state["expanded"],
        "linear_formula": state["linear_formula"],
        "response": state["response"],
        "response_columns": [state["response"]],
        "index": state["index"],
        "linear": state["linear"],
        "variables": state["variables"],
        "inputs": inputs,
        "column_types": {
            name: {"kind": kind, "is_exact": False, "time_zone": None, "ordered_levels": None}
            for name, kind in kinds.items()
        },
        "success": state["success"],
        "response_levels": [],
        "response_transform": transform and [transform[1], transform[2].strip("`")],
        "variable_levels": _list_variable_levels(state, inputs, offsets),
        "offset_terms": offsets,
        "offset_argument": state["offset_argument"] and _migrate_expression(state["offset_argument"], kinds),
        "offset_was_array": state["offset_was_array"],
        "weights_argument": _make_column_expression(weights) if isinstance(weights, str) else None,
        "count_terms": [],
        "strata": None,
        "random_groupings": [],
        "response_values": {},
    }


def migrate_rows(state: State) -> State:
    """Convert the "values" of format 1's rows to the state that `Rows.from_state` takes."""
    return {
        **{key: state[key] for key in ("y", "x", "z", "weights", "trials", "offset", "groups", "positions")},
        "strata": None,
        "random_codes": np.empty((len(state["y"]), 0), dtype=np.intp),
        "labels": _repair_time_zones(state["labels"]),
        "missing_count": state["n_missing"],
        "excluded_count": state["n_excluded"],
        "zero_weight_count": state["n_zero_weight"],
        "columns": [
            {"name": name, "kind": kind, "values": _repair_time_zones(values)}
            for name, kind, values in state["columns"]
        ],
    }


def _repair_time_zones(state: Any) -> Any:
    """Name the zones that format 1 stored as the repr of a dateutil object. The instants are in UTC."""
    if isinstance(state, list):
        return list(map(_repair_time_zones, state))
    if not isinstance(state, dict):
        return state
    repaired = {key: _repair_time_zones(value) for key, value in state.items()}
    if state.get("type") == "time" and "zone" in state:
        repaired["zone"] = find_time_zone_name(state["zone"]) or "UTC"
    return repaired


def _make_column_expression(name: str) -> State:
    return {
        "code": name,
        "label": name,
        "tree": ["column", name],
        "required_columns": [name],
        "caller_values": {},
        "learned": {},
    }


def _migrate_variable(state: State, kinds: dict[str, str]) -> State:
    expression, levels = _migrate_expression(state["expression"], kinds), state["levels"]
    kind = kinds[expression["tree"][1]] if expression["tree"][0] == "column" else None
    if levels is not None and kind not in ("text", "factor") and "-1" not in state["expression"]["learned"]:
        levels = list(map(_parse_level, levels))  # format 1 stored the labels of numbers
    return state | {"expression": expression, "levels": levels}


def _parse_level(label: str) -> Any:
    if label in ("False", "True"):
        return label == "True"
    number = parse_numeral(label)
    number = int(number) if number.is_integer() else number
    return number if str(number) == label else label


def _list_variable_levels(state: State, inputs: list[State], offsets: list[State]) -> dict[str, list[Any]]:
    """Format 1 has no levels for a text column that only an expression reads."""
    factor_levels: dict[str, list[Any]] = {}
    numeric_names = {name for offset in offsets for name in _list_columns(offset["tree"])}
    for variable in inputs:
        tree, levels, reference = variable["expression"]["tree"], variable["levels"], variable["reference"]
        if tree[0] == "column" and levels is not None:
            factor_levels.setdefault(
                tree[1], [levels[reference], *levels[:reference], *levels[reference + 1 :]]
            )
        else:
            numeric_names.update(_list_columns(tree))
    return {
        name: factor_levels.get(name, [False, True] if state["kinds"][name] == "boolean" else [])
        for name in state["variables"]
        if name not in numeric_names or state["kinds"][name] in ("text", "factor", "boolean")
    }


def _list_columns(node: _Node) -> list[str]:
    return [node[1]] if node[0] == "column" else [name for child in node[2:] for name in _list_columns(child)]


def _migrate_expression(state: State, kinds: dict[str, str]) -> State:
    columns = [name for origin, name, *_ in state["references"] if origin == "column"]
    if state["bare"]:
        return _make_column_expression(columns[0]) | {"code": state["code"], "label": state["label"]}
    converter = _TreeConverter(state, kinds)
    tree = converter.convert_node(converter.python_tree)
    is_aware = _MISSING_AWARE_CALL.search(state["code"]) and tree[0] != "column"
    return {
        "code": state["code"],
        "label": state["label"],
        "tree": tree,
        "required_columns": [] if is_aware else list(dict.fromkeys(_list_columns(tree))),
        "caller_values": converter.caller_values,
        "learned": converter.learned,
    }


def _parse_as_python(code: str) -> ast.expr:
    """Parse as format 1 did. The kth use of a name becomes `_k`."""
    tokens, words, use_count = tokenize_text(code), [], 0
    for i, token in enumerate(tokens):
        following = tokens[i + 1].symbol if i + 1 < len(tokens) else ")"
        follows_value = i > 0 and (tokens[i - 1].symbol in (")", "]") or tokens[i - 1].kind == "quoted")
        is_operator = token.text in ("and", "or", "not", "in") and following not in (")", "]", ",")
        is_attribute, is_keyword = (
            token.text.startswith(".") and follows_value,
            following == "=" and token.depth > 0,
        )
        if token.kind == "quoted" or (
            token.kind == "name" and not (is_operator or is_attribute or is_keyword)
        ):
            words.append(f"_{use_count}")
            use_count += 1
        else:
            words.append(_PYTHON_SPELLINGS.get(token.symbol, token.text))
    return ast.parse(" ".join(words), mode="eval").body


class _TreeConverter:
    """Converts Python's syntax tree of a format 1 expression, with what its calls learned."""

    def __init__(self, state: State, kinds: dict[str, str]) -> None:
        self.references, self.kinds = state["references"], kinds
        self.python_tree = _parse_as_python(state["code"])
        calls = [node for node in ast.walk(self.python_tree) if isinstance(node, ast.Call)]
        self.call_indices = {
            call: k for k, call in enumerate(sorted(calls, key=lambda call: call.end_col_offset or 0))
        }
        self.caller_values: State = _repair_time_zones(state["values"])
        self.learned: State = {
            key: _repair_time_zones(value) for key, value in state["learned"].items() if key != "-1"
        }

    def convert_node(self, node: ast.expr | None) -> _Node:
        convert = self.convert_node
        match node:
            case None:
                return ["literal", None]
            case ast.Constant(value):
                return ["literal", value]
            case ast.Name(name):
                return self.convert_reference(*self.references[int(name[1:])])
            case ast.Call():
                return self.convert_call(node)
            case ast.BinOp(left, op, right):
                return ["binary", _OPERATORS[type(op).__name__], convert(left), convert(right)]
            case ast.UnaryOp(op, operand):
                return ["unary", _OPERATORS[type(op).__name__], convert(operand)]
            case ast.BoolOp(op, operands):
                return _chain_nodes(_OPERATORS[type(op).__name__], list(map(convert, operands)))
            case ast.Compare(left, ops, others):
                sides = [convert(side) for side in (left, *others)]
                return _chain_nodes(
                    "&", list(map(self.convert_comparison, ops, sides, sides[1:], strict=False))
                )
            case ast.Attribute(value, attribute):
                return ["attribute", attribute, convert(value)]
            case ast.Subscript(value, key):
                return ["subscript", None, convert(value), convert(key)]
            case ast.Slice(lower, upper, step):
                return ["slice", None, convert(lower), convert(upper), convert(step)]
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return ["tuple" if isinstance(node, ast.Tuple) else "list", None, *map(convert, items)]
            case ast.Dict(keys, values):
                return [
                    "dict",
                    None,
                    *(convert(part) for item in zip(keys, values, strict=True) for part in item),
                ]
        raise StorageError(f"The fit is damaged: its formula holds a {type(node).__name__}.")

    def convert_reference(self, origin: str, name: str, *attributes: str) -> _Node:
        if origin == "constant" and name in _CONSTANTS:
            return ["literal", _CONSTANTS[name]]
        node: _Node = [origin if origin in ("column", "caller") else "builtin", name]
        for attribute in attributes:
            node = ["attribute", attribute, node]
        return node

    def convert_comparison(self, op: ast.cmpop, left: _Node, right: _Node) -> _Node:
        node: _Node = ["binary", _OPERATORS[type(op).__name__], left, right]
        is_text = any(side[0] == "column" and self.kinds[side[1]] == "text" for side in (left, right))
        if is_text and isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):  # text was ordered by code point
            name = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}[type(op)]
            node = ["call", None, self.import_function("operator", name), left, right]
        return ["unary", "!", node] if isinstance(op, ast.NotIn) else node

    def convert_call(self, node: ast.Call) -> _Node:
        index, function = self.call_indices[node], self.convert_node(node.func)
        name = function[1] if function[0] == "builtin" else ""
        keywords = {str(keyword.arg): self.convert_node(keyword.value) for keyword in node.keywords}
        arguments = list(map(self.convert_node, node.args)) or (
            [keywords.pop("x")] if name and "x" in keywords else []
        )
        if name in _FACTOR_FUNCTIONS:  # the variable holds the levels and the contrasts
            return arguments[0]
        if name == "as.numeric":  # it gave a factor's labels as numbers, not its codes
            return ["unary", "+", *arguments, *keywords.values()]
        if name == "round":
            function, arguments, keywords = (
                self.import_function("numpy", "round"),
                [*arguments, *keywords.values()],
                {},
            )
            arguments[0] = ["unary", "+", arguments[0]]
        elif name in ("ns", "poly"):
            function = ["builtin", self.convert_learned_state(name, str(index))]
        return [
            "call",
            index,
            function,
            *arguments,
            *(["keyword", key, value] for key, value in keywords.items()),
        ]

    def convert_learned_state(self, name: str, key: str) -> str:
        """Convert the state of ns() or poly(), and return the function that applies it now."""
        state = dict(self.learned[key]["value"])
        if name == "ns":
            return "cr" if "knots" in state else "scale"
        recurrence = (
            {"type": "dict", "value": [[part, state[part]] for part in ("center", "a", "b")]}
            if "a" in state
            else None
        )
        items = [["degree", state["degree"]], ["recurrences", {"type": "list", "value": [recurrence]}]]
        self.learned[key] = {"type": "dict", "value": items}
        return name

    def import_function(self, module: str, name: str) -> _Node:
        key = f"{module}.{name}"
        self.caller_values[key] = {"type": "function", "value": {"module": module, "path": name}}
        return ["caller", key]


def _chain_nodes(operator: str, nodes: list[_Node]) -> _Node:
    return (
        nodes[0] if len(nodes) == 1 else ["binary", operator, _chain_nodes(operator, nodes[:-1]), nodes[-1]]
    )
