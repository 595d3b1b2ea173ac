"""A block of the design: the columns that its terms give, their names, and how to compute them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from adrstats._formula.subterms import find_subterms
from adrstats._formula.variable import DesignVariable
from adrstats._typing import Array, State

# A column is a product. Each factor is (variable, whether it is coded at full rank, which of its columns).
type ColumnRecipe = tuple[tuple[int, bool, int], ...]


@dataclass(frozen=True)
class ColumnBlock:
    """The columns of the index, or of the linear part.

    Attributes
    ----------
    columns : tuple of str
        The names of the columns that are kept.
    terms : dict
        For each term that has a kept column, its indices in `columns`.
    categorical : tuple of bool
        For each column, whether it involves a factor or holds only 0 and 1.
    aliased : tuple of str
        The columns that are left out as constant or collinear.
    """

    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    categorical: tuple[bool, ...]
    aliased: tuple[str, ...]
    recipes: tuple[ColumnRecipe, ...] = field(default=(), repr=False)

    def to_state(self) -> State:
        return {
            "columns": list(self.columns),
            "terms": [[label, list(indices)] for label, indices in self.terms.items()],
            "categorical": list(self.categorical),
            "aliased": list(self.aliased),
            "recipes": [[list(part) for part in recipe] for recipe in self.recipes],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            tuple(state["columns"]),
            {label: tuple(indices) for label, indices in state["terms"]},
            tuple(state["categorical"]),
            tuple(state["aliased"]),
            tuple(tuple(map(tuple, recipe)) for recipe in state["recipes"]),
        )


class BlockLayout:
    """A block before aliased columns are removed. Its size is known without listing its columns."""

    def __init__(self, terms: Sequence[tuple[int, ...]], variables: Sequence[DesignVariable]) -> None:
        self.variables = variables
        self.factors = {v for term in terms for v in term if variables[v].levels is not None}
        labels = [":".join([variables[v].expression.label for v in term]) for term in terms]
        self.subterms = list(zip(labels, find_subterms(terms, self.factors), strict=True))
        self.column_counts = {
            label: sum(
                [math.prod([variables[v].count_columns(full) for v, full in part]) for part in subterms]
            )
            for label, subterms in self.subterms
        }
        self.term_labels: list[str] = []
        self.names: list[str] = []
        self.recipes: list[ColumnRecipe] = []

    def list_columns(self) -> None:
        """Set each column's term, name and recipe. The first variable of a product varies fastest."""
        for label, subterms in self.subterms:
            for subterm in subterms:
                choices = [
                    [(name, (v, full, k)) for k, name in enumerate(self.variables[v].get_column_names(full))]
                    for v, full in reversed(subterm)
                ]
                for choice in itertools.product(*choices):
                    names, recipe = zip(*reversed(choice), strict=True)
                    self.term_labels.append(label)
                    self.names.append(":".join(names))
                    self.recipes.append(recipe)

    def make_block(self, keep: Array, is_binary: Array) -> ColumnBlock:
        """Return the block of the columns marked in `keep`. `is_binary` marks those of only 0 and 1."""
        kept = np.flatnonzero(keep).tolist()
        terms: dict[str, list[int]] = {}
        for index, j in enumerate(kept):
            terms.setdefault(self.term_labels[j], []).append(index)
        empty_terms = [label for label, count in self.column_counts.items() if not count]  # one-level factors
        return ColumnBlock(
            tuple([self.names[j] for j in kept]),
            {label: tuple(indices) for label, indices in terms.items()},
            tuple(
                [bool(is_binary[j]) or any(part[0] in self.factors for part in self.recipes[j]) for j in kept]
            ),
            (*empty_terms, *(self.names[j] for j in np.flatnonzero(~keep))),
            tuple([self.recipes[j] for j in kept]),
        )


def compute_matrix(
    recipes: Sequence[ColumnRecipe],
    variables: Sequence[DesignVariable],
    get_encoded: Callable[[int], Array],
    row_count: int,
) -> Array:
    """Return the (row_count, len(recipes)) matrix, in column-major order."""
    transposed = np.empty((len(recipes), row_count))
    with np.errstate(over="ignore", invalid="ignore"):
        for column, ((v, full, k), *others) in zip(transposed, recipes, strict=True):
            column[:] = variables[v].compute_column(get_encoded(v), full, k)
            for v, full, k in others:
                column *= variables[v].compute_column(get_encoded(v), full, k)
    return transposed.T
