"""How well a fit predicts rows that it did not see."""

from typing import Any

import numpy as np
import pandas as pd

from adrstats._data.folds import FOLD_COUNT, MAX_CROSS_VALIDATED_ROWS
from adrstats._errors import Unavailable
from adrstats._inference.metrics import get_class_shares
from adrstats._report import Facts, Summary, Table
from adrstats._results.fitted import Fitted
from adrstats._results.scales import resolve_scale
from adrstats._results.tables import get_known_path
lazy from adrstats._plotting.calibration import plot_calibration

# The held-out rows are put in this many bins of equal size, or in fewer of at least the second size.
_BIN_COUNT, _MIN_BIN_SIZE = 10, 15
# A bin of n trials with one outcome has the 95% limit 3 / n, which this over n gives as a standard error.
_MIN_ERROR_COUNT = 1.5


def describe_folds(fitted: Fitted) -> str:
    estimate = fitted.estimate
    if estimate.row_count <= MAX_CROSS_VALIDATED_ROWS:
        return f"{FOLD_COUNT}-fold cross-validation"
    count = estimate.path.search_row_count
    return f"validation of a fit to {count:,} of the rows" if count else "one held-out split"


def create_metrics(fitted: Fitted) -> Any:
    scores, family = fitted.estimate.get_validation_scores(), fitted.estimate.family
    if len(fitted.design.response_columns) > 1:
        return pd.DataFrame(scores.metrics, fitted.response_labels).T
    metrics = {name: float(values[0]) for name, values in scores.metrics.items()}
    return pd.Series(metrics | {family.risk_label: fitted.risk_unit * scores.risk}, name="held out")


class Validation:
    """Held-out measures of a fit, from `Results.get_validation`. It prints as a summary.

    Attributes
    ----------
    metrics : Series, or DataFrame for several responses
        R-squared, RMSE and MAE for a mean; log loss, AUC, accuracy and the Brier score for classes;
        concordance for survival; the pinball loss for a quantile. The folds are fitted at the result's
        dimension.
    dimensions : Series
        The share of the folds that would choose each dimension.

    Examples
    --------
    >>> import adrstats as adr
    >>> validation = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg")).get_validation()
    >>> bool(validation.metrics["R-squared"] > 0.8)
    True
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self.metrics, dims = (
            fitted,
            create_metrics(fitted),
            fitted.estimate.get_validation_scores().dims,
        )
        index = pd.Index(sorted({*dims, *get_known_path(fitted).models}), name="dim")
        self.dimensions = pd.Series([dims.count(dim) / len(dims) for dim in index], index, name="share")

    def get_calibration(self) -> pd.DataFrame:
        """Return the mean response against the mean held-out prediction, in bins of the prediction.

        Returns
        -------
        DataFrame
            The columns ``predicted``, ``observed``, its ``se`` and ``rows``, and ``response`` if there are
            several responses or classes.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> result.get_validation().get_calibration().shape
        (10, 4)
        """
        fitted, estimate = self._fitted, self._fitted.estimate
        if estimate.family.is_censored:
            raise Unavailable("A censored time has no mean to compare with. See get_survival().")
        sample, means, *_ = estimate.get_held_out()
        is_classes = estimate.family.is_probability and means.shape[1] > 1
        observed, tables = (
            get_class_shares(sample, means)[0] if is_classes else sample.y.reshape(means.shape),
            [],
        )
        count = int(np.clip(len(sample) // _MIN_BIN_SIZE, 1, _BIN_COUNT))
        centers, scales = np.broadcast_arrays(estimate.scaling.y_center, estimate.scaling.y_scale, means[0])[
            :2
        ]
        for label, y, predicted, center, scale in zip(
            fitted.response_labels, observed.T, means.T, centers, scales, strict=True
        ):
            codes = np.unique(
                np.quantile(predicted, np.arange(1, count) / count).searchsorted(predicted),
                return_inverse=True,
            )[1]
            shares = sample.weights / np.bincount(codes, sample.weights)[codes]
            average = np.bincount(codes, shares * y)
            columns = {
                "predicted": center + scale * np.bincount(codes, shares * predicted),
                "observed": center + scale * average,
            }
            errors = scale * np.sqrt(np.bincount(codes, (shares * (y - average[codes])) ** 2))
            if estimate.family.is_probability:
                errors = np.maximum(errors, _MIN_ERROR_COUNT / np.bincount(codes, sample.weights))
            tables.append(
                pd.DataFrame(
                    ({"response": label} if means.shape[1] > 1 else {})
                    | columns
                    | {"se": errors, "rows": np.bincount(codes)}
                )
            )
        return pd.concat(tables, ignore_index=True)

    def plot_calibration(self, *, ax: Any = None) -> Any:
        """Draw `get_calibration`, with 95% limits and the line of equality.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> import adrstats as adr, matplotlib.pyplot as plt
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> ax = result.get_validation().plot_calibration()
        >>> plt.close()
        """
        return plot_calibration(self.get_calibration(), resolve_scale(self._fitted, "mean").label, ax)

    def summary(self) -> Summary:
        """Return the metrics and the dimensions that the folds choose.

        Returns
        -------
        Summary

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> list(result.get_validation().summary().tables)[0]
        'Held-out metrics'
        """
        facts = Facts(
            "", {"Method": describe_folds(self._fitted), "Dimension": self._fitted.estimate.path.dim}
        )
        return Summary(
            "Validation",
            [
                facts,
                Table("Held-out metrics", pd.DataFrame(self.metrics)),
                Table("Dimension that the folds choose", self.dimensions.to_frame()),
            ],
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
