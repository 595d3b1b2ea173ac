"""Polynomials in one variable or several, orthonormal on the fitted rows or raw."""

import itertools
import math

import numpy as np

from adrstats._formula.functions.summaries import Distribution
from adrstats._formula.functions.vectors import check_count
from adrstats._formula.memory import check_design_size
from adrstats._typing import Array, State


def check_distinct_count(name: str, count: int, values: Array) -> None:
    """Refuse a basis of `count` columns that `values` cannot support beside an intercept."""
    if count >= (distinct_count := len(np.unique(values))):
        raise ValueError(f"{name} must be less than the number of distinct values, {distinct_count}")


def learn_polynomials(x: Distribution, degree: int = 1, raw: bool = False) -> State:
    degree = check_count("degree", degree, 1)
    variables = np.atleast_2d(x.finite_values.T)
    for values in variables:
        check_distinct_count("degree", degree, values)
    check_design_size(variables.shape[1], {"poly()": math.comb(len(variables) + degree, degree) - 1})
    recurrences = [None if raw else _compute_recurrence(values, degree) for values in variables]
    return {"degree": degree, "recurrences": recurrences}


def _compute_recurrence(values: Array, degree: int) -> State:
    """Return a and b of b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1], for p orthonormal on `values`."""
    center = values.mean()
    x = values - center
    a, b = np.zeros(degree), np.full(degree + 1, np.sqrt(len(x)))
    previous, current = np.zeros_like(x), np.ones_like(x) / b[0]
    for k in range(degree):
        a[k] = x @ current**2
        following = (x - a[k]) * current - b[k] * previous
        b[k + 1] = np.linalg.norm(following)
        previous, current = current, following / b[k + 1]
    return {"center": center, "a": a, "b": b}


def evaluate_polynomials(x: Array, degree: int, recurrences: list[State | None]) -> Array:
    """Return every product of total degree 1 to `degree`, the first variable's degree varying fastest."""
    bases = [
        _evaluate_univariate(values, degree, recurrence)
        for values, recurrence in zip(np.atleast_2d(x.T), recurrences, strict=True)
    ]
    if len(bases) == 1:
        return bases[0]
    # A multiset of `degree` variables, where index len(bases) stands for none, is a monomial.
    multisets = itertools.combinations_with_replacement(range(len(bases) + 1), degree)
    exponents = sorted([multiset.count(j) for j in reversed(range(len(bases)))] for multiset in multisets)[1:]
    columns = [
        math.prod(basis[:, power - 1] for basis, power in zip(reversed(bases), powers, strict=True) if power)
        for powers in exponents
    ]
    return np.column_stack(columns)


def _evaluate_univariate(x: Array, degree: int, recurrence: State | None) -> Array:
    if recurrence is None:
        return x[:, None] ** np.arange(1, degree + 1)
    center, a, b = recurrence["center"], recurrence["a"], recurrence["b"]
    p = [np.zeros_like(x), np.ones_like(x) / b[0]]
    for k in range(degree):
        p.append(((x - center - a[k]) * p[-1] - b[k] * p[-2]) / b[k + 1])
    return np.column_stack(p[2:])
