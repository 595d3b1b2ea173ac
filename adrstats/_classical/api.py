"""The entry point of the classical methods."""

import inspect
from typing import Any

from adrstats._checks import check_integer
from adrstats._classical.base import whiten_predictors
from adrstats._classical.gradient import ADE, OPG
from adrstats._classical.hessian import PHD
from adrstats._classical.inverse import PFC, SAVE, SIR
from adrstats._classical.results import ClassicalResults
from adrstats._errors import ADRError, DataError, FormulaError
from adrstats._formula import Design, build_design, get_caller_namespace

_METHODS: dict[str, Any] = {"sir": SIR, "save": SAVE, "phd": PHD, "ade": ADE, "pfc": PFC, "opg": OPG}


def classical(
    formula: str,
    data: Any,
    method: str = "sir",
    *,
    numdir: int | None = None,
    nslices: int | None = None,
    residuals: bool | None = None,
    degree: int | None = None,
    bandwidth: float | None = None,
    trim: float | None = None,
    dim: int | None = None,
    subset: Any = None,
    missing: str = "drop",
) -> ClassicalResults:
    """Estimate directions by a classical method of sufficient dimension reduction.

    An option that the method does not use is an error.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x1 + log(x2)"``. The response is a number or a factor. For "sir", "save" and "pfc"
        each level of a factor is a slice. The other methods take two levels, as 0 and 1.
    data : DataFrame
        Or anything else that `fit` takes.
    method : {"sir", "save", "phd", "ade", "pfc", "opg"}
        Sliced inverse regression, sliced average variance estimation, principal Hessian directions,
        average derivative estimation, principal fitted components, or the outer product of gradients.
    numdir : int, optional
        How many directions to show and dimensions to test; by default 4, or `dim` if that is given.
        It is lowered to the number that the method can estimate.
    nslices : int, optional
        For "sir" and "save", about how many slices to cut the response into; by default max(8, p + 3).
        For "pfc", use that many slices in place of a polynomial basis.
    residuals : bool, optional
        For "phd", use the residuals of a linear fit (the default), or with False the response.
    degree : int, optional
        For "pfc", the degree of the polynomial in the response; by default 3.
    bandwidth : float, optional
        For "ade" and "opg", the standard deviation of the Gaussian kernel on whitened predictors.
        By default it follows from the numbers of rows and predictors.
    trim : float, optional
        For "ade" and "opg", the fraction of points of lowest density to leave out; by default 0.05.
    dim : int, optional
        For "opg", refine the estimate with a kernel on this many directions.
    subset : str or array_like, optional
        The rows to use, as in `fit`.
    missing : {"drop", "raise"}
        What to do with incomplete rows.

    Returns
    -------
    ClassicalResults

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> res = adr.classical("mpg ~ horsepower + weight + model_year", cars, method="sir")
    >>> res.eigenvalues.round(2).tolist()
    [0.88, 0.1, 0.05]
    """
    if not isinstance(method, str) or method not in _METHODS:
        raise ADRError(
            f"method must be one of {', '.join(map(repr, _METHODS))}, not {method!r}. "
            "R's 'phdres' is 'phd', and its 'phdy' is 'phd' with residuals=False."
        )
    given = {
        "nslices": nslices,
        "residuals": residuals,
        "degree": degree,
        "bandwidth": bandwidth,
        "trim": trim,
        "dim": dim,
    }
    options = {name: value for name, value in given.items() if value is not None}
    for name in options:
        accepting_methods = [
            key for key, kind in _METHODS.items() if name in inspect.signature(kind).parameters
        ]
        if method not in accepting_methods:
            raise ADRError(
                f"Method {method!r} does not use {name}. It is for {', '.join(map(repr, accepting_methods))}."
            )
    if numdir is not None:
        numdir = check_integer("numdir", numdir, 1)

    design, rows = build_design(
        formula,
        data,
        namespace=get_caller_namespace(),
        response_kind="numeric_or_nominal",
        subset=subset,
        missing=missing,
    )
    (n, p), index = rows.x.shape, design.index
    if rows.offset is not None:
        raise FormulaError("The classical methods take no offset. Subtract it from the response instead.")
    if design.random_terms:
        raise FormulaError("The classical methods take no random intercepts. Use adr.fit.")
    if design.response_levels:
        options |= _choose_factor_options(method, options, design, n)
    if p == 0:
        raise FormulaError("The formula has no predictor that varies.")
    if n < p + 2:
        raise DataError(
            f"{n} rows are too few for {p} predictors. The classical methods need at least {p + 2}."
        )
    if not _METHODS[method].takes_factors and any(index.categorical):
        column = index.columns[index.categorical.index(True)]
        raise DataError(f"Method {method!r} needs continuous predictors, but {column!r} is categorical.")

    whitened = whiten_predictors(rows.x)
    fitted = _METHODS[method](whitened.z, rows.y, **options)
    return ClassicalResults(method, design, rows, whitened, fitted, min(numdir or fitted.numdir, fitted.rank))


def _choose_factor_options(
    method: str, options: dict[str, Any], design: Design, row_count: int
) -> dict[str, int]:
    """Return the options that make each level of a factor response a slice."""
    level_count = len(design.response_levels)
    description = f"The response {design.response!r} is a factor with {level_count} levels"
    if not _METHODS[method].slices_response:
        if level_count > 2:
            raise DataError(
                f"{description}, but method {method!r} needs a numeric response or two levels. "
                "Use 'sir', 'save' or 'pfc'."
            )
        return {}
    if conflicting := sorted(options.keys() & {"nslices", "degree"}):
        raise ADRError(f"{description}, each of which is a slice, so {conflicting[0]} cannot be used.")
    if 2 * level_count > row_count:
        raise DataError(
            f"{description} in {row_count} rows, but slices need two rows on average. Merge levels."
        )
    return {"nslices": level_count}
