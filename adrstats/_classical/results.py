"""The result of a classical method: names and tables around its arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from adrstats._classical.base import ClassicalMethod, WhitenedPredictors, check_integer_range
from adrstats._errors import ADRError
from adrstats._formula import Design, Rows
from adrstats._report import Facts, Notes, Section, Summary, Table, format_names
from adrstats._typing import Array

_HEADERS = {
    "pvalue": "p-value",
    "pvalue_general": "p-value (general)",
    "pvalue_independence": "p-value (independence)",
}


@dataclass(frozen=True, eq=False, repr=False)
class ClassicalResults:
    """Directions and tests from `classical`.

    Attributes
    ----------
    method : str
        The method's name, as given to `classical`.
    numdir : int
        How many directions are shown, and how many dimensions are tested.

    Examples
    --------
    >>> import adrstats as adr
    >>> res = adr.classical("mpg ~ horsepower + weight + model_year", adr.datasets.load("auto_mpg"))
    >>> res.directions(1, standardized=True).round(2)[1].to_dict()
    {'horsepower': 0.19, 'weight': 0.9, 'model_year': -0.39}
    >>> res.transform(dim=2).shape
    (392, 2)
    >>> res.dimension_tests()["df"].tolist()
    [21, 12, 5]
    """

    method: str
    _design: Design
    _rows: Rows
    _whitened: WhitenedPredictors
    _estimate: ClassicalMethod
    numdir: int

    @property
    def formula(self) -> str:
        """The formula as it was typed."""
        return self._design.formula

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._rows.y)

    @property
    def eigenvalues(self) -> pd.Series:
        """All p eigenvalues of the method's matrix on whitened predictors, by decreasing absolute value."""
        values = self._estimate.values
        return pd.Series(values, index=_make_direction_index(len(values)), name="eigenvalue", copy=True)

    @property
    def response_levels(self) -> tuple[Any, ...]:
        """The levels of a factor response, in the order of the slices or as 0 and 1. Otherwise empty."""
        return self._design.response_levels

    @property
    def slice_sizes(self) -> tuple[int, ...] | None:
        """The number of rows in each slice from the lowest response up, or None if there are no slices."""
        sizes = getattr(self._estimate, "sizes", None)
        return None if sizes is None else tuple(sizes.tolist())

    def directions(self, dim: int | None = None, *, standardized: bool = False) -> pd.DataFrame:
        """The estimated directions, most important first.

        Parameters
        ----------
        dim : int, optional
            How many; by default `numdir`.
        standardized : bool
            Give loadings on predictors of unit variance, which can be compared with each other.

        Returns
        -------
        DataFrame
            A row for each design column and a column for each direction, from 1. Each has unit length,
            and its largest standardized loading is positive.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> res.directions().shape
        (2, 2)
        """
        loadings = self._compute_directions(dim, standardized)
        return pd.DataFrame(
            loadings, list(self._design.index.columns), _make_direction_index(loadings.shape[1])
        )

    def _compute_directions(self, dim: int | None, standardized: bool = False) -> Array:
        dim = self.numdir if dim is None else check_integer_range("dim", dim, 0, self._estimate.rank)
        raw = self._whitened.matrix @ self._estimate.vectors[:, :dim]
        scaled = raw * self._rows.x.std(axis=0)[:, None]
        signs = np.sign(scaled[np.abs(scaled).argmax(axis=0), np.arange(dim)])
        loadings = scaled if standardized else raw
        return loadings * signs / np.linalg.norm(loadings, axis=0)

    def transform(self, new: Any = None, dim: int | None = None) -> pd.DataFrame:
        """The reduced predictors: the design, less its mean in the fitted rows, times `directions`.

        Parameters
        ----------
        new : DataFrame, optional
            By default, the rows that were fitted.
        dim : int, optional
            How many directions; by default `numdir`.

        Returns
        -------
        DataFrame
            On the rows' own index, with NaN for incomplete rows of `new`.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> res.transform({"horsepower": [90], "weight": [2500]}, dim=1).shape
        (1, 1)
        """
        directions = self._compute_directions(dim)
        if new is None:
            values, labels = (self._rows.x - self._whitened.center) @ directions, self._rows.labels
        else:
            rows = self._design.encode(new)
            values, labels = np.full((len(rows.labels), directions.shape[1]), np.nan), rows.labels
            values[rows.complete] = (rows.x - self._whitened.center) @ directions
        return pd.DataFrame(values, index=labels, columns=_make_direction_index(directions.shape[1]))

    def dimension_tests(self) -> pd.DataFrame:
        """Test each dimension against a larger one, for "sir", "save", "phd" and "pfc".

        Returns
        -------
        DataFrame
            Row ℓ, from 0 to `numdir` - 1, tests "d <= ℓ". The columns are `statistic`, `df` and `pvalue`.
            SAVE and pHd of residuals add `pvalue_general`, which does not assume normal predictors.
            pHd of residuals adds `pvalue_independence` in row 0, for residuals independent of the predictors.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> res.dimension_tests()["df"].tolist()
        [14, 6]
        """
        test = self._get_method_attribute("test_dimension", "dimension tests")
        return pd.DataFrame([test(dim) for dim in range(self.numdir)]).rename_axis("ℓ")

    def coordinate_tests(self, dim: int | None = None) -> pd.DataFrame:
        """Test that each term is not needed beside the others, for "sir", "save", "pfc" and "ade".

        `predictor_tests` is another name for this method.

        Parameters
        ----------
        dim : int, optional
            For "sir" and "pfc", assume this dimension, which gains power if it is right.

        Returns
        -------
        DataFrame
            A row for each term, a factor being one term. The columns are `statistic`, `pvalue` and, where
            the method has them, `df` and `pvalue_general`. A row is NaN if the other terms have fewer than
            `dim` columns.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> res.coordinate_tests().index.tolist()
        ['horsepower', 'weight']
        """
        terms = self._design.index.terms
        bases = {
            term: self._whitened.compute_tested_basis(np.array(columns)) for term, columns in terms.items()
        }
        if dim is None:
            test = self._get_method_attribute("test_coordinates", "coordinate tests")
            table = pd.DataFrame([test(basis) for basis in bases.values()], index=list(terms))
        else:
            test = self._get_method_attribute(
                "test_coordinates_given_dimension", "coordinate tests that assume a dimension"
            )
            dim = check_integer_range("dim", dim, 1, self._estimate.rank)
            table = pd.DataFrame([test(basis, dim) for basis in bases.values()], index=list(terms))
            table = table.mask(pd.Series({t: len(b) - b.shape[1] < dim for t, b in bases.items()}), axis=0)
        return table.rename_axis("term")

    predictor_tests = coordinate_tests

    def average_derivatives(self) -> pd.DataFrame:
        """The average slope of the mean in each predictor, for "ade".

        Returns
        -------
        DataFrame
            A row for each design column, with `estimate` and its standard error `se` in the data's units.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"), "ade")
        >>> bool(res.average_derivatives().loc["weight", "estimate"] < 0)
        True
        """
        matrix, delta = self._whitened.matrix, self._get_method_attribute("delta", "average derivatives")
        variances = np.diag(
            matrix @ self._get_method_attribute("covariance", "average derivatives") @ matrix.T
        )
        table = {"estimate": matrix @ delta, "se": np.sqrt(variances)}
        return pd.DataFrame(table, index=list(self._design.index.columns))

    def _get_method_attribute(self, name: str, description: str) -> Any:
        if not hasattr(self._estimate, name):
            raise ADRError(f"Method {self.method!r} has no {description}.")
        return getattr(self._estimate, name)

    def summary(self) -> Summary:
        """The settings, directions, eigenvalues and tests.

        Returns
        -------
        Summary
            It prints as text, and has `as_text`, `as_html`, `as_latex` and `tables`.

        Examples
        --------
        >>> import adrstats as adr
        >>> res = adr.classical("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> list(res.summary().tables)
        ['Directions', 'Eigenvalues', 'Dimension tests', 'Coordinate tests']
        """
        fit, rows, index = self._estimate, self._rows, self._design.index
        counts = {
            "used": self.nobs,
            "incomplete": rows.missing_count,
            "outside the subset": rows.excluded_count,
        }
        used = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        levels = (
            {"Levels": format_names(list(map(str, self.response_levels)))} if self.response_levels else {}
        )
        sizes = self.eigenvalues.abs()
        spectrum = self.eigenvalues.to_frame().assign(
            **{"cumulative proportion": sizes.cumsum() / sizes.sum()}
        )
        sections: list[Section] = [
            Facts("", {"Formula": self.formula, "Rows": used, **levels, **fit.settings}),
            Table("Directions", self.directions(), "Unit length, in the data's own units."),
        ]
        if hasattr(fit, "delta"):
            sections.append(Table("Average derivatives", self.average_derivatives()))
        else:
            sections.append(Table("Eigenvalues", spectrum.head(self.numdir)))
        if hasattr(fit, "test_dimension"):
            table = self.dimension_tests().rename(columns=_HEADERS)
            sections.append(Table("Dimension tests", table, "Row ℓ tests that ℓ directions are enough."))
        if hasattr(fit, "test_coordinates"):
            table = self.coordinate_tests().rename(columns=_HEADERS)
            sections.append(
                Table("Coordinate tests", table, "Each row tests that the other terms are enough.")
            )
        notes = [fit.assumptions]
        if any(index.categorical):
            notes.append("The method is meant for continuous predictors, and some here are categorical.")
        if index.aliased:
            notes.append(f"Aliased, as constant or collinear: {format_names(index.aliased)}.")
        return Summary(fit.title, [*sections, Notes("Notes", notes)])

    def __repr__(self) -> str:
        return f"<ClassicalResults: {self.method} of {self.formula!r}, {self.nobs:,} rows>"


def _make_direction_index(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1)
