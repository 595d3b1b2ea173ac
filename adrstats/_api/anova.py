"""Tests of nested fits."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtr

from adrstats._api.shared_rows import share_rows
from adrstats._errors import ADRError
from adrstats._parallel import numerical_context
from adrstats._results.fitted import Fitted
from adrstats._results.results import Results
from adrstats._selection.crossfit import CrossFit, run_folds
from adrstats._selection.dimension_tests import compute_improvement


def _is_nested(first: Fitted, second: Fitted) -> bool:
    """Return whether the first fit is plainly the smaller of the two."""
    own, other = ({*fit.design.index.terms, *fit.design.linear.terms} for fit in (first, second))
    is_same = own == other and first.design.linear.terms == second.design.linear.terms
    is_same_class = first.estimate.index_class.name == second.estimate.index_class.name
    return own < other or (is_same and is_same_class and first.estimate.path.dim < second.estimate.path.dim)


def anova(small: Results, big: Results, *more: Results) -> pd.DataFrame:
    """Test each fit against the one before it.

    The hypothesis is that the smaller model is right: that what the bigger one learns on some folds does not
    line up with the smaller one's residuals on the others. The fits may differ in terms, dimension or index
    class, and each is refitted at its own dimension. The test is robust to unequal variances and to
    ``groups``. The earlier fit counts as the smaller, unless the later one plainly is: it lacks some of the
    terms and adds none, or has the same terms and class at a lower dimension.

    Parameters
    ----------
    small, big, *more : Results
        They must share their rows, response, weights, offset, groups, random intercepts and family.

    Returns
    -------
    DataFrame
        A row for each fit: ``formula``, ``index``, ``dim``, ``df``, ``deviance``, ``cv_risk``, and from the
        second row on the z ``statistic`` and its ``pvalue``.

    Examples
    --------
    >>> import adrstats as adr
    >>> small = adr.fit("mpg ~ weight", adr.datasets.load("auto_mpg"))
    >>> bool(adr.anova(small, small.update(". ~ . + model_year")).loc[2, "pvalue"] < 0.001)
    True
    """
    results = [small, big, *more]
    with numerical_context():
        fits, labels = share_rows(results, needs_same_offset=True)
        if len({fit.data.family.link_name for fit in fits}) > 1:
            raise ADRError("The fits' families have different links, so neither is nested. Call adr.compare.")
        if len({tuple(fit.fitted.design.random_terms) for fit in fits}) > 1:
            raise ADRError(
                "The fits have different random intercepts, and anova tests only the other terms. Call "
                "adr.compare."
            )
        if any(fit.fitted.estimate.stack for fit in fits):
            raise ADRError(
                "An ensemble is not nested in any fit. Call adr.compare, or test one of its members."
            )
        dims, folds, statistics = [result.dim for result in results], [], [np.nan]
        for (fitted, data, method), dim in zip(fits, dims, strict=True):
            method = method.smooth.replace_plan(
                index_class=fitted.estimate.index_class.bind_scaling(data.scaling)
            ).fix_dim(dim)
            folds.append(
                CrossFit(
                    data.sample,
                    labels,
                    run_folds(
                        "Cross-validating",
                        method.search_path,
                        data.sample,
                        labels,
                        fitted.estimate.options.runner,
                    ),
                )
            )
        for pair in pairwise(range(len(fits))):
            simple, rich = pair[::-1] if _is_nested(fits[pair[1]].fitted, fits[pair[0]].fitted) else pair
            statistics.append(compute_improvement(folds[simple], dims[simple], folds[rich], dims[rich]))
        risks = [
            fit.risk_unit * own.compute_risks(dim).mean()
            for fit, own, dim in zip(fits, folds, dims, strict=True)
        ]
    columns = {name: [getattr(result, name) for result in results] for name in ("formula", "index", "dim")}
    columns |= {
        "df": [fit.fitted.estimate.df for fit in fits],
        "deviance": [result.deviance for result in results],
        "cv_risk": risks,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(fits) + 1, name="model")).assign(
        statistic=statistics, pvalue=ndtr(-np.array(statistics))
    )
