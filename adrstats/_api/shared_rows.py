"""Several fits on one set of rows and folds, once it is certain that their risks can be compared."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from adrstats._data.folds import assign_folds
from adrstats._errors import ADRError
from adrstats._estimation.data import Data
from adrstats._estimation.fitting import create_method
from adrstats._results.fitted import OUTLIER_REASON, Fitted
from adrstats._results.results import Results
from adrstats._selection.method import Method
from adrstats._typing import Array


class SharedFit(NamedTuple):
    fitted: Fitted
    #: The shared rows, in one order for all the fits.
    data: Data
    method: Method

    @property
    def risk_unit(self) -> float:
        return self.data.family.get_risk_unit(self.data.scaling.y_scale)


def _find_common_rows(fits: Sequence[Fitted]) -> list[Array | slice]:
    """Return the rows of each fit that no fit excluded as an outlier."""
    counts = [
        len(fit.require_rows().y) + fit.dropped.get(OUTLIER_REASON, 0) * (not fit.is_partitioned)
        for fit in fits
    ]
    if len(set(counts)) > 1:
        raise ADRError(
            f"The fits use different rows: {min(counts)} and {max(counts)}. Drop the rows that any of them "
            "lacks, and refit."
        )
    if not any(fit.dropped.get(OUTLIER_REASON) for fit in fits):
        return [slice(None)] * len(fits)
    common = reduce(np.intersect1d, (fit.require_rows().positions for fit in fits))
    return [np.isin(fit.require_rows().positions, common) for fit in fits]


def share_rows(results: Sequence[Any], needs_same_offset: bool) -> tuple[list[SharedFit], Array]:
    """Return the fits on their shared rows, and fold labels from the last fit's seed."""
    if others := [result for result in results if not isinstance(result, Results)]:
        raise ADRError(f"Expected results of adr.fit, but got {type(others[0]).__name__}.")
    fits = [result._fitted for result in results]
    rows = [
        Data(fit.estimate.require_data().raw.take_rows(own), fit.estimate.require_data().family)
        for fit, own in zip(fits, _find_common_rows(fits), strict=True)
    ]
    last, shared = rows[-1], []
    for fit, data in zip(fits, rows, strict=True):
        if data.family.describe_likelihood() != last.family.describe_likelihood():
            raise ADRError(
                f"The fits have different families, {data.family.describe_likelihood()} and "
                f"{last.family.describe_likelihood()}, so their risks cannot be compared."
            )
        checked = {"y": "responses", "weights": "weights", "groups": "groups", "strata": "strata"}
        if needs_same_offset or not (last.family.is_quadratic and last.family.has_free_dispersion):
            checked["offset"] = "offsets"
        for name, label in checked.items():
            own, other = getattr(data.raw, name), getattr(last.raw, name)
            if (own is None) != (other is None) or not (
                own is None or (own.shape == other.shape and np.allclose(own, other, 1e-12, 0))
            ):
                raise ADRError(f"The fits have different {label}, so their risks cannot be compared.")
        vars(data)["order"] = last.order
        shared.append(
            SharedFit(
                fit,
                data,
                create_method(data, fit.estimate.options, tuple(map(len, fit.design.random_terms.values()))),
            )
        )
    return shared, assign_folds(last.sample, fits[-1].estimate.options.seed)
