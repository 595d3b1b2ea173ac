"""The result of a bootstrap."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from adrstats._data.sample import Sample
from adrstats._inference.bootstrap import run_replicate
from adrstats._parallel import SERIAL_RUNNER, TaskRunner
from adrstats._report import Facts, Section, Summary, Table
from adrstats._results.fitted import Fitted
from adrstats._selection.crossfit import MIN_THREADED_CELLS
from adrstats._selection.method import Method
from adrstats._selection.rules import Rule
from adrstats._solvers.model import Path


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """How the fit varies over resamples, from `Results.bootstrap`.

    Attributes
    ----------
    dim : int
        The dimension chosen on the data.
    draws : DataFrame
        For each resample, the ``dim`` chosen, and the ``distance`` of its index from the fitted one at the
        fitted dimension: the root mean squared sine of their principal angles, from 0 (the same) to 1.
    inclusion : Series
        For each term, the share of resamples whose index uses it.
    row_count : int
        The rows that were resampled: of a large sample, those on which its dimension was chosen.
    """

    dim: int
    draws: pd.DataFrame
    inclusion: pd.Series
    row_count: int

    @property
    def frequencies(self) -> pd.Series:
        """The share of resamples that chose each dimension."""
        dims = pd.RangeIndex(max(self.draws["dim"].max(), self.dim) + 1, name="dim")
        return self.draws["dim"].value_counts(normalize=True).reindex(dims, fill_value=0.0).rename("share")

    @property
    def distances(self) -> pd.Series:
        """How far the index moved in each resample."""
        return self.draws["distance"]

    def summary(self) -> Summary:
        """Return the frequencies, the distances, and the terms that not every resample uses.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> list(result.bootstrap(3).summary().tables)[0]
        'Dimension chosen'
        """
        facts = {"Resamples": len(self.draws), "Rows": self.row_count, "Dimension": self.dim}
        sections: list[Section] = [Facts("", facts), Table("Dimension chosen", self.frequencies.to_frame())]
        if self.dim:
            quantiles = pd.DataFrame(
                [self.distances.quantile([0.05, 0.5, 0.95]).to_numpy()], ["distance"], ["5%", "median", "95%"]
            )
            sections.append(
                Table("Movement of the index", quantiles, "0 is the same index and 1 an uncorrelated one.")
            )
        if self.inclusion.nunique() > 1:
            sections.append(Table("Terms used", self.inclusion[self.inclusion > 0].nlargest(30).to_frame()))
        return Summary("Bootstrap", sections)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _refit_path(rule: Rule, method: Method, seed: int, dim: int, sample: Sample) -> Path:
    return method.extend_path(sample, rule.choose_dim(sample, method, seed, SERIAL_RUNNER).path, dim)


def run_bootstrap(fitted: Fitted, count: int, seed: int, runner: TaskRunner) -> Bootstrap:
    estimate, options, sample = fitted.estimate, fitted.estimate.options, fitted.estimate.search_sample
    method = estimate.method.replace_plan(dim=options.dim, max_dim=options.max_dim)
    task = partial(
        run_replicate,
        sample,
        estimate.model,
        partial(_refit_path, options.select, method, options.seed, estimate.path.dim),
        seed,
    )
    draws = runner.run_tasks(
        "Bootstrap", task, [(draw,) for draw in range(count)], threaded=sample.x.size >= MIN_THREADED_CELLS
    )
    dims, distances, terms = zip(*draws, strict=True)
    names = pd.Index(list(fitted.design.index.terms), name="term")
    inclusion = pd.Series(
        np.bincount(np.concatenate(terms), minlength=len(names)) / count, names, name="share"
    )
    return Bootstrap(
        estimate.path.dim,
        pd.DataFrame({"dim": dims, "distance": distances}).rename_axis("draw"),
        inclusion,
        len(sample),
    )
