"""The function in front."""

from collections.abc import Sequence
from typing import Any

from adrstats._estimation.options import check_options
from adrstats._formula import get_caller_namespace, has_survival_response
from adrstats._results.fitting import fit_formula
from adrstats._results.results import Results


def fit(
    formula: str,
    data: Any,
    index: Any = "sdr",
    *,
    dim: int | None = None,
    max_dim: int | None = None,
    select: Any = "risk",
    link: Any = "smooth",
    linear: str | None = None,
    sparse: bool | str = "auto",
    family: Any = None,
    weights: Any = None,
    offset: Any = None,
    groups: Any = None,
    subset: Any = None,
    missing: str = "drop",
    outliers: str = "auto",
    pivots: Sequence[str] | str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Results:
    """Fit E[Y | X] = g(h(X)) for each dimension of h, and choose the dimension.

    Parameters
    ----------
    formula : str
        As in R: ``"log(y) ~ x1 + I(x2^2) + group"``, ``"y ~ ."``, ``"cbind(y1, y2) ~ ..."``,
        ``"Surv(time, event) ~ ..."`` or ``"y ~ x + (1 | site)"``. It is code, so never take it from someone
        that you do not trust.
    data : DataFrame
        Or a dict of columns, or a Polars frame. A Dask DataFrame or a Polars LazyFrame is fitted without
        being loaded.
    index : str or Index
        The class of h: "sdr" (linear combinations), "single" (one of them), "additive", "ppr", "subset",
        "warped", "quadratic", "neural", "full" (no reduction), or your own `Index`. "auto" chooses one class,
        and "ensemble" weights several for prediction.
    dim, max_dim : int, optional
        Fix the dimension, or bound the search. By default it goes on until the evidence stops rising.
    select : {"risk", "cv", "test", "threshold"}, CrossValidation, SequentialTest or Threshold
        The rule that chooses the dimension.
    link : "smooth", Smooth or Holder
        The class of g.
    linear : str, optional
        Terms beside the index, as the right side of a formula.
    sparse : {"auto", True, False}
        Whether to drop predictors. "auto" does when at most half of six or more terms matter, True drops any
        that the evidence does not support, and False keeps them all.
    family : str, Quantile or a statsmodels family, optional
        "gaussian" (the default), "binomial", "poisson", "gamma" (with the log link), "negative_binomial",
        "tweedie", "beta", "student_t", "location_scale", "multinomial", "ordinal", or "cox" (the default for
        a ``Surv()`` response).
    weights, offset, groups : str or array, optional
        Prior weights as in R's ``glm``, a known part of the linear predictor, and clusters of dependent rows.
    subset : str or array of bool, optional
        The rows to use, as a mask or an expression such as ``"year > 1975"``.
    missing : {"drop", "raise"}
        What to do about incomplete rows.
    outliers : {"auto", "keep"}
        "auto" excludes, with a warning, the few rows whose value the tail of the others cannot explain.
    pivots : sequence of str, optional
        The design columns whose loadings `Results.params` fixes, one for each direction.
    random_state : int, Generator or None
        The seed of the folds. A fit that reads no folds, as the default does not, is the same for every seed.
    n_jobs : int, optional
        How many folds or resamples joblib fits at once. The numbers do not depend on it.
    progress : {"auto", True, False}
        "auto" shows a bar in terminals and notebooks once work has lasted two seconds.

    Returns
    -------
    Results

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> result = adr.fit("mpg ~ horsepower + weight + model_year", cars, index="single")
    >>> result.dim, result.nobs
    (1, 392)
    >>> result.directions(standardized=True)["index1"].idxmax()
    'weight'
    """
    options = check_options(
        index=index,
        dim=dim,
        max_dim=max_dim,
        select=select,
        link=link,
        sparse=sparse,
        family=("cox" if has_survival_response(formula) else "gaussian") if family is None else family,
        outliers=outliers,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
    )
    keywords = {
        "linear": linear,
        "weights": weights,
        "offset": offset,
        "groups": groups,
        "subset": subset,
        "missing": missing,
    }
    return Results(fit_formula(formula, data, options, keywords, pivots, get_caller_namespace()))
