"""Cross-validated risks of several fits and of baselines, on shared folds."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adrstats._api.shared_rows import SharedFit, share_rows
from adrstats._checks import check_choice
from adrstats._data.sample import Sample
from adrstats._data.scaling import compute_moments
from adrstats._errors import ADRError
from adrstats._estimation import baselines as scorers
from adrstats._estimation.baselines import FoldScore
from adrstats._estimation.fitting import refit_members
from adrstats._estimation.options import Options, resolve_runner
from adrstats._inference.predictor import Points, predict_eta
from adrstats._parallel import TaskRunner, numerical_context
from adrstats._results.results import Results
from adrstats._selection.crossfit import compute_held_out_risks
from adrstats._selection.method import Method
from adrstats._typing import Array

#: Each baseline, and the name of what it tunes.
_BASELINES = frozendict(
    kernel=(scorers.score_kernel, "bandwidth"),
    knn=(scorers.score_neighbors, "k"),
    ols=(scorers.score_linear, ""),
)


class _Entry(NamedTuple):
    score_fold: Callable[[Sample, Array], FoldScore]
    sample: Sample
    risk_unit: float
    dim: int | None
    tuning_name: str


def _score_fit(options: Options, method: Method, sample: Sample, is_held_out: Array) -> FoldScore:
    members, family = refit_members(options, method, sample.take_rows(~is_held_out))
    eta = predict_eta(members, Points.from_sample(sample))
    return FoldScore(compute_held_out_risks(family, sample, eta, is_held_out), members[0][1].dim)


def _score_entry(entry: _Entry, is_held_out: Array) -> FoldScore:
    return entry.score_fold(entry.sample, is_held_out)


def _number_duplicates(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({k})" for k, name in enumerate(names, 1)]


def _name_fit(fit: SharedFit) -> str:
    index, link = fit.fitted.estimate.options.index, fit.method.link
    return (index if isinstance(index, str) else index.name) + (
        "" if link.is_differentiable else f", {link.kind}"
    )


def _pool_columns(fits: Sequence[SharedFit]) -> tuple[Array, Sample]:
    """Return the design columns of all the fits, and the first fit's sample with those as its x."""
    x = np.hstack([matrix[fit.data.order[0]] for fit in fits for matrix in (fit.data.raw.x, fit.data.raw.z)])
    center, scale = compute_moments(x)
    standardized = (x - center) / scale
    is_new = ~np.triu(np.isclose(np.abs(standardized.T @ standardized), len(x), rtol=1e-9), 1).any(axis=0)
    return x[:, is_new], replace(
        fits[0].data.sample, x=standardized[:, is_new], terms=np.arange(is_new.sum())
    )


def _create_baselines(baselines: Any, fits: Sequence[SharedFit]) -> dict[str, _Entry]:
    first, entries = fits[0], {}
    likelihood = replace(
        first.method.plan.likelihood,
        family=first.method.plan.likelihood.family.adopt_shape(first.fitted.estimate.family),
    )
    family = likelihood.family
    if baselines is None:
        baselines = tuple(_BASELINES) if family.has_mean_risk else "ols"
    baselines = [baselines] if isinstance(baselines, str) or hasattr(baselines, "fit") else baselines
    if not isinstance(baselines, Sequence | Mapping):
        raise ADRError(
            "baselines must be a list of names and scikit-learn estimators, or () for none, not "
            f"{baselines!r}."
        )
    if not isinstance(baselines, Mapping):
        baselines = list(
            dict.fromkeys(
                each if hasattr(each, "fit") else check_choice("Each of baselines", each, _BASELINES)
                for each in baselines
            )
        )
        is_least_squares = family.is_quadratic
        names = [
            type(each).__name__
            if hasattr(each, "fit")
            else "glm"
            if each == "ols" and not is_least_squares
            else each
            for each in baselines
        ]
        baselines = dict(zip(_number_duplicates(names), baselines, strict=True))
    x, pooled = _pool_columns(fits) if baselines else (np.zeros(0), first.data.sample)
    for name, baseline in baselines.items():
        function: Any
        if hasattr(baseline, "fit"):
            function, tuning_name = partial(scorers.score_estimator, baseline, x, first.data.scaling), ""
        else:
            function, tuning_name = _BASELINES[check_choice("Each of baselines", baseline, _BASELINES)]
        if function is not scorers.score_linear and not family.has_mean_risk:
            raise ADRError(
                f"The baseline {name!r} predicts a mean, which does not give the risk of the {family.label} "
                "family. Use 'ols'."
            )
        entries[str(name)] = _Entry(partial(function, likelihood), pooled, first.risk_unit, None, tuning_name)
    return entries


def _describe_tuning(name: str, values: Sequence[float]) -> str:
    low, high = (f"{value:.0f}" if value >= 100 else f"{value:.2g}" for value in (min(values), max(values)))
    return "" if not name else f"{name} {low}" if low == high else f"{name} {low} to {high}"


def _create_table(entries: dict[str, _Entry], labels: Array, runner: TaskRunner) -> pd.DataFrame:
    masks = [labels == fold for fold in range(labels.max() + 1)]
    scores = iter(
        runner.run_tasks(
            "Comparing", _score_entry, [(entry, mask) for entry in entries.values() for mask in masks]
        )
    )
    risks, tunings, rows = (
        np.zeros((len(entries), len(labels))),
        [],
        next(iter(entries.values())).sample.take_rows(labels >= 0),
    )
    for entry, own in zip(entries.values(), risks, strict=True):
        parts = [next(scores) for _ in masks]
        for mask, part in zip(masks, parts, strict=True):
            own[mask] = entry.risk_unit * part.risks
        tunings.append(_describe_tuning(entry.tuning_name, [part.tuning for part in parts]))
    risks = risks[:, labels >= 0]
    best = risks[risks.mean(axis=1).argmin()]
    values = [(*rows.compute_mean_and_error(own), *rows.compute_mean_and_error(own - best)) for own in risks]
    table = pd.DataFrame(values, pd.Index(list(entries), name="model"), ["cv_risk", "cv_se", "gap", "gap_se"])
    table.insert(0, "dim", pd.array([entry.dim for entry in entries.values()], "Int64"))
    return table.assign(tuning=tunings)


def compare(
    *fits: Results | Sequence[Results] | Mapping[str, Results],
    baselines: Any = None,
    n_jobs: int | None = None,
    progress: bool | str | None = None,
) -> pd.DataFrame:
    """Cross-validate fits on the same five folds, beside baselines.

    Each fold repeats all that `fit` did, including the choice of the dimension and of the class, and tunes
    the baselines on its own rows. Groups stay whole. Above 20,000 rows there is one held-out split.

    Parameters
    ----------
    *fits : Results, or one list or dict of them
        They must share their rows, response, weights, groups and family, and outside the Gaussian family
        their offset. A dict's keys name them.
    baselines : list or dict of {"kernel", "knn", "ols"} and scikit-learn estimators, optional
        They see every design column of any fit. For other families "ols" is the linear model of that family,
        and its row is called "glm". By default all three, or "ols" where the risk needs more than a mean.
        Pass ``()`` for none.
    n_jobs, progress : optional
        As in `fit`. By default, those of the first fit.

    Returns
    -------
    DataFrame
        A row for each fit and baseline: the fit's ``dim``; ``cv_risk``, the held-out risk, with its standard
        error ``cv_se``; the ``gap`` to the least risk, with its paired standard error ``gap_se``; and the
        range of the ``tuning`` that the folds chose.

    Examples
    --------
    >>> import adrstats as adr
    >>> result = adr.fit("mpg ~ horsepower + weight + model_year", adr.datasets.load("auto_mpg"), dim=1)
    >>> table = adr.compare(result)
    >>> list(table.index)
    ['sdr', 'kernel', 'knn', 'ols']
    >>> bool(table.loc["sdr", "cv_risk"] < table.loc["ols", "cv_risk"])
    True
    """
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if not given:
        raise ADRError("compare needs at least one result of adr.fit.")
    with numerical_context():
        shared, labels = share_rows(
            list(given.values() if isinstance(given, Mapping) else given), needs_same_offset=False
        )
        names = (
            map(str, given)
            if isinstance(given, Mapping)
            else _number_duplicates(list(map(_name_fit, shared)))
        )
        entries = {
            name: _Entry(
                partial(_score_fit, fit.fitted.estimate.options, fit.method),
                fit.data.sample,
                fit.risk_unit,
                fit.fitted.estimate.path.dim,
                "dim",
            )
            for name, fit in zip(names, shared, strict=True)
        }
        others = _create_baselines(baselines, shared)
        if repeated := entries.keys() & others.keys():
            raise ADRError(
                f"A fit has the name of the baseline {min(repeated)!r}. Rename it, or change baselines=."
            )
        return _create_table(
            entries | others,
            labels,
            resolve_runner(n_jobs, progress, shared[0].fitted.estimate.options.runner),
        )
