"""Small real data sets that come with the package."""

import textwrap
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from adrstats._errors import ADRError

__all__ = ["describe", "load", "names"]

_PAGE_WIDTH = 80  # the width of a summary


def names() -> list[str]:
    """List the data sets.

    Returns
    -------
    list of str
        The names that `load` and `describe` take, in alphabetical order.

    Examples
    --------
    >>> import adrstats.datasets
    >>> adrstats.datasets.names()
    ['auto_mpg', 'concrete', 'doctor_visits', 'election', 'meats', 'nhefs', 'pbc', 'penguins', 'travel_mode']
    """
    return sorted(_read_index())


def load(name: str) -> pd.DataFrame:
    """Read a data set.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    DataFrame
        A fresh copy. Factors are categorical, with the reference level first; missing values are NaN.

    Examples
    --------
    >>> import adrstats.datasets
    >>> cars = adrstats.datasets.load("auto_mpg")
    >>> cars.shape
    (398, 9)
    >>> list(cars["origin"].cat.categories)
    ['USA', 'Europe', 'Japan']
    """
    factors = {
        column: pd.CategoricalDtype(levels) for column, levels in _get_entry(name).get("levels", {}).items()
    }
    return pd.read_csv(_find_directory() / f"{name}.csv", dtype=factors)


def describe(name: str) -> str:
    """Give a data set's columns and their units, its credit and its licence.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    str
        Text to print.

    Examples
    --------
    >>> import adrstats.datasets
    >>> print(adrstats.datasets.describe("concrete"))  # doctest: +ELLIPSIS
    Compressive strength of 1,030 concrete specimens
    <BLANKLINE>
    cement            Cement, kg per cubic metre
    slag              Blast furnace slag, kg per cubic metre
    ...
    """
    entry = _get_entry(name)
    columns = dict(entry["columns"])
    for column, levels in entry.get("levels", {}).items():
        columns[column] += f" ({', '.join(levels)})"
    terms = {key.capitalize(): entry[key] for key in ("credit", "source", "licence", "changes")}
    return "\n\n".join(
        [textwrap.fill(entry["title"], _PAGE_WIDTH), _format_definitions(columns), _format_definitions(terms)]
    )


def _format_definitions(items: dict[str, str]) -> str:
    indent = max(map(len, items)) + 2
    return "\n".join(
        textwrap.fill(text, _PAGE_WIDTH, initial_indent=label.ljust(indent), subsequent_indent=" " * indent)
        for label, text in items.items()
    )


def _find_directory() -> Path:
    """The files are inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    packaged_directory = package / "_datasets"
    return packaged_directory if packaged_directory.is_dir() else package.parent / "datasets"


@cache
def _read_index() -> dict[str, dict[str, Any]]:
    return tomllib.loads((_find_directory() / "index.toml").read_text(encoding="utf-8"))


def _get_entry(name: str) -> dict[str, Any]:
    if name not in names():
        raise ADRError(f"There is no data set {name!r}. Choose one of: {', '.join(names())}.")
    return _read_index()[name]
