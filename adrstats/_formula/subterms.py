"""Decide which factors of each term are coded by contrasts, and which by a column for every level."""

import itertools
from collections.abc import Sequence

type Subterm = tuple[
    tuple[int, bool], ...
]  # each variable of a product, and whether it is coded at full rank


def find_subterms(terms: Sequence[tuple[int, ...]], factors: set[int]) -> list[list[Subterm]]:
    """Return for each term the products that span its part of R's design, without redundant columns.

    R codes a factor by contrasts if the rest of its term is contained in an earlier term, and otherwise by
    indicators. Indicators span the contrasts and the constant, so the term is a sum of products of contrasts,
    one for each subset of its indicator-coded factors. Those that are already spanned are left out.
    """
    spanned: set[frozenset[int]] = {frozenset()}
    terms_by_variable: dict[int, list[frozenset[int]]] = {}
    result = []
    for term in terms:
        variables = frozenset(term)
        optional = [
            v for v in term if v in factors and not _is_in_earlier_term(variables - {v}, terms_by_variable)
        ]
        products = [
            variables.difference(optional).union(subset)
            for size in range(len(optional) + 1)
            for subset in itertools.combinations(optional, size)
        ]
        merged = _merge_products(
            [dict.fromkeys(product, False) for product in products if product not in spanned]
        )
        result.append([tuple((v, product[v]) for v in term if v in product) for product in merged])
        spanned.update(products)
        for variable in term:
            terms_by_variable.setdefault(variable, []).append(variables)
    return result


def _is_in_earlier_term(
    variables: frozenset[int], terms_by_variable: dict[int, list[frozenset[int]]]
) -> bool:
    return not variables or any(variables <= term for term in terms_by_variable.get(min(variables), ()))


def _merge_products(products: list[dict[int, bool]]) -> list[dict[int, bool]]:
    """Replace each pair P and P:contrasts(f) by the one product P:indicators(f), shortest first."""
    while True:
        for shorter, longer in itertools.combinations(products, 2):
            if len(longer) == len(shorter) + 1 and shorter.items() <= longer.items():
                (factor,) = longer.keys() - shorter.keys()
                if not longer[factor]:
                    longer[factor] = True
                    products.remove(shorter)
                    break
        else:
            return products
