"""Bind the names in an expression such as `log(x + k)` to columns, functions and the caller's variables."""

import builtins
import copy
import inspect
import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from adrstats._errors import FormulaError
from adrstats._formula.contrasts import CONTRASTS
from adrstats._formula.expression import Expression, find_required_columns
from adrstats._formula.functions import CONSTANTS, FUNCTIONS, LearnedFunction
from adrstats._formula.messages import make_underlined_error, suggest_names
from adrstats._formula.source import FrameSource
from adrstats._formula.syntax import SyntaxNode, parse_expression
from adrstats._formula.terms import Atom
from adrstats._formula.tokens import Token

_MODULES = frozendict({"np": np, "numpy": np, "pd": pd, "pandas": pd})  # known without an import
_SMOOTH_HINT = (
    "is not needed: the link is already smooth. For a sum of smooth terms, list the variables plainly and "
    'pass index="additive".'
)
_FUNCTION_HINTS = frozendict(  # for functions of R's that a formula cannot use at this position
    {
        **dict.fromkeys(("s", "te", "ti", "t2", "lo", "pspline"), _SMOOTH_HINT),
        "cluster": "is not supported. Pass the column as groups=.",
        "frailty": "is not supported. Write a random intercept as (1 | site).",
        "Surv": "can only be the whole response, as in 'Surv(time, event) ~ x'.",
        "strata": "can only be a term of its own, as in 'Surv(time, event) ~ x + strata(site)'.",
    }
)


def get_caller_namespace(depth: int = 1) -> Mapping[str, Any]:
    """Return the variables that are visible `depth` stack frames above the function that calls this one.

    Examples
    --------
    >>> def get_names():
    ...     return get_caller_namespace()
    >>> power = 3
    >>> get_names()["power"]
    3
    """
    frame = sys._getframe(1)
    for _ in range(depth):
        frame = frame.f_back or frame
    scopes = [dict(frame.f_locals)]
    while frame.f_code.co_name == "<genexpr>" and frame.f_back and frame.f_back.f_globals is frame.f_globals:
        frame = frame.f_back  # a generator expression sees only the outer variables that its own code names
        scopes.append(dict(frame.f_locals))
    return ChainMap(*scopes, frame.f_globals)


def bind_atom(atom: Atom, source: FrameSource, namespace: Mapping[str, Any], formula: str) -> Expression:
    """Look up every name of `atom`: columns first, then the caller's names. Errors underline `formula`."""
    if atom.name is not None and atom.name in source:
        return Expression(atom.code, atom.label, SyntaxNode("column", atom.name), (atom.name,))
    binder = _NameBinder(atom, source, namespace, formula)
    try:
        tree = binder.bind_node(parse_expression(atom.code))
        required_columns = find_required_columns(tree)
    except RecursionError:
        raise FormulaError("An expression is nested too deeply. Compute it as a column first.") from None
    if not tree.uses_columns:
        hint = suggest_names(atom.name, source.keys) if atom.name else ""
        message = f"{atom.label!r} uses no column of the data, and has no value for each row. {hint}"
        raise FormulaError(message.strip())
    return Expression(atom.code, atom.label, tree, required_columns, binder.caller_values)


def bind_argument(text: str, keyword: str, source: FrameSource, namespace: Mapping[str, Any]) -> Expression:
    """Bind a keyword's text: a column name, whatever characters it has, or else an expression."""
    try:
        return bind_atom(
            Atom.from_name(text) if text in source else Atom.from_text(text), source, namespace, text
        )
    except FormulaError as error:
        hint = suggest_names(text, source.keys) if "cannot be parsed" in str(error) else ""
        raise FormulaError(f"In {keyword}=: {error}\n{hint}".strip()) from None


class _NameBinder:
    def __init__(self, atom: Atom, source: FrameSource, namespace: Mapping[str, Any], formula: str) -> None:
        self.code, self.source, self.namespace, self.formula = atom.code, source, namespace, formula
        self.caller_values: dict[str, Any] = {}

    def bind_node(self, node: SyntaxNode) -> SyntaxNode:
        if node.kind == "name":
            return self.bind_name(node.value, is_called=False)
        if node.kind == "call" and node.children[0].kind == "name":
            return self.bind_call(node)
        bound = node._replace(children=tuple(map(self.bind_node, node.children)))
        if bound.kind == "subscript":
            self.check_subscript(*bound.children)
        return bound

    def bind_call(self, node: SyntaxNode) -> SyntaxNode:
        token, unbound = node.children[0].value, list(node.children[1:])
        is_named_contrast = token.text == "C" and len(unbound) > 1 and unbound[1].kind == "name"
        if is_named_contrast and (contrast := f"contr.{unbound[1].value.text}") in CONTRASTS:
            unbound[1] = SyntaxNode("builtin", contrast)  # R's C(g, sum)
        arguments = list(map(self.bind_node, unbound))
        function = self.bind_name(token, is_called=True)
        if function == SyntaxNode("builtin", "range") and not any(item.uses_columns for item in arguments):
            function, self.caller_values["range"] = SyntaxNode("caller", "range"), range  # Python's
        if function.kind == "builtin":
            arguments = self.match_parameters(function.value, arguments, token)
        return node._replace(children=(function, *arguments))

    def match_parameters(self, name: str, arguments: list[SyntaxNode], token: Token) -> list[SyntaxNode]:
        """Return the arguments with the parameters' own names, and positional where that is possible."""
        signature = _get_signature(name)
        names = [
            key
            for key, parameter in signature.parameters.items()
            if parameter.kind != parameter.VAR_POSITIONAL
        ]
        positional = [argument for argument in arguments if argument.kind != "keyword"]
        if (
            name in ("poly", "polym")
            and len(variables := [item for item in positional if item.uses_columns]) > 1
        ):
            stacked = SyntaxNode("call", None, (SyntaxNode("builtin", "cbind"), *variables))
            positional = [stacked, *(item for item in positional if not item.uses_columns)]
        keywords = {}
        for argument in arguments:
            if argument.kind == "keyword":  # as in R, a unique prefix is enough
                key = argument.value.lower().replace(".", "_")
                matches = [parameter for parameter in names if parameter.startswith(key)]
                keywords[matches[0] if len(matches) == 1 and key not in names else key] = argument.children[0]
        try:
            bound = signature.bind(*positional, **keywords)
        except TypeError as error:
            spellings = [key.strip("_").replace("_", ".").replace("boundary", "Boundary") for key in names]
            hint = f" For a value in each row, write p{name}()." if name in ("min", "max") else ""
            message = f"{name}() takes {', '.join(spellings) or 'nothing'}: {error}.{hint}"
            raise self.make_error(message, token) from None
        return [*bound.args, *(SyntaxNode("keyword", key, (value,)) for key, value in bound.kwargs.items())]

    def check_subscript(self, target: SyntaxNode, key: SyntaxNode) -> None:
        """Refuse an index that is valid in both languages, since R counts from 1 and Python from 0."""
        is_python = any(
            node.kind == "slice" and SyntaxNode("literal") in node.children for node in key.iterate_nodes()
        )
        if (target.kind == "column" or target.builtin_name) and not key.uses_columns and not is_python:
            raise FormulaError(
                f"{self.code!r} selects by position, which R counts from 1 and Python from 0. Ask for the "
                "values directly, as in quantile(x, c(0.25, 0.75)) or min(x), or compute them first."
            )

    def bind_name(self, token: Token, *, is_called: bool) -> SyntaxNode:
        name, namespace = token.text, self.namespace
        parts = [name] if token.kind == "quoted" else name.split(".")
        is_module = len(parts) > 1 and inspect.ismodule(namespace.get(parts[0], _MODULES.get(parts[0])))
        for length in range(len(parts) - is_called, 0, -1):
            prefix = ".".join(parts[:length])
            is_method = length < len(parts) and hasattr(pd.Series, parts[length]) and not is_module
            if prefix in self.source and (length == len(parts) or is_method):
                node = SyntaxNode("column", prefix)
                for attribute in parts[length:]:
                    node = SyntaxNode("attribute", attribute, (node,))
                return node
        is_builtin = name in FUNCTIONS if is_called else name in CONTRASTS and name not in namespace
        if is_builtin and not _is_user_function(namespace.get(name)):
            return SyntaxNode("builtin", name)
        if is_called and name in _FUNCTION_HINTS and not callable(namespace.get(name)):
            raise self.make_error(f"{name}() {_FUNCTION_HINTS[name]}", token)
        if not is_called and name in CONSTANTS and name not in namespace:
            return SyntaxNode("literal", CONSTANTS[name])
        value = self.find_caller_value(token, parts, is_called)
        if _has_value_per_row(value, self.source):
            self.source.caller_columns[name] = self.source.align_values(value, repr(name))
            return SyntaxNode("column", name)
        if parts[-1] in FUNCTIONS and getattr(value, "__module__", "").startswith("patsy."):
            return SyntaxNode("builtin", parts[-1])
        is_mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
        self.caller_values[name] = copy.deepcopy(value) if is_mutable else value
        return SyntaxNode("caller", name)

    def find_caller_value(self, token: Token, parts: list[str], is_called: bool) -> Any:
        name = token.text
        if name in self.namespace:  # a remembered value is stored under its whole dotted name
            parts = [name]
        can_be_builtin = is_called or name in ("int", "float", "str", "bool")
        scopes: list[Mapping[str, Any]] = [self.namespace, _MODULES, vars(builtins) if can_be_builtin else {}]
        try:
            value = next((scope for scope in scopes if parts[0] in scope), {})[parts[0]]
            for part in parts[1:]:
                value = value if isinstance(value, pd.DataFrame) else getattr(value, part)
        except KeyError, AttributeError:
            raise self.make_error(self.describe_unknown_name(name, is_called), token) from None
        if isinstance(value, pd.DataFrame) or (
            getattr(value, "ndim", 1) == 2 and len(value) == self.source.row_count
        ):
            message = f"{parts[0]!r} is a whole table. Put its columns in the data, and name them alone."
            raise self.make_error(message, token)
        if is_called and not callable(value):
            raise self.make_error(f"{name!r} is not a function.", token)
        return value

    def describe_unknown_name(self, name: str, is_called: bool) -> str:
        if is_called:
            return f"There is no function {name!r}. {suggest_names(name, FUNCTIONS)}"
        keys = self.source.keys
        if joined := [key for key in keys if key != name and name in re.split(r'"?[;,\t|]"?', key)]:
            return (
                f"There is no column {name!r}, but one named {joined[0]!r}. Read the file with its own sep=."
            )
        if padded := [key for key in keys if key.strip() == name]:
            return (
                f"There is no column {name!r}, but one named {padded[0]!r}. Remove the spaces with "
                "data.rename(columns=str.strip)."
            )
        unnamed_count = sum(key.startswith("Unnamed: ") for key in keys)
        is_misread = len(keys) == 1 or 2 * unnamed_count >= len(keys) > 0
        hint = " If the file has lines above its header, read it with skiprows=." * is_misread
        return f"There is no column {name!r}. {suggest_names(name, keys)}{hint}"

    def make_error(self, message: str, token: Token) -> FormulaError:
        text = self.formula if self.code in self.formula else self.code
        whole_word = re.search(rf"(?<![\w.]){re.escape(self.code)}(?![\w.])", text)
        start = whole_word.start() if whole_word else text.find(self.code)
        return make_underlined_error(message.strip(), text, start + token.start, start + token.end)


@cache
def _get_signature(name: str) -> inspect.Signature:
    function = FUNCTIONS[name]
    return inspect.signature(function.learn if isinstance(function, LearnedFunction) else function)


def _is_user_function(value: Any) -> bool:
    """Return whether the caller wrote it. An imported `math.log` must not replace the built-in `log`."""
    if not callable(value) or isinstance(value, np.ufunc):
        return False
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in sys.stdlib_module_names and (package == "__main__" or "-packages" not in path)


def _has_value_per_row(value: Any, source: FrameSource) -> bool:
    if isinstance(value, pd.Series) and len(value) > source.row_count > 0:
        return bool(source.index.isin(value.index).all())
    is_vector = isinstance(value, list | np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    return is_vector and getattr(value, "ndim", 1) == 1 and len(value) == source.row_count > 0
