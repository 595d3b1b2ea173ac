"""The object that `fit` returns. It only names things: the work is done in the modules beside it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from adrstats._checks import check_integer, check_number
from adrstats._errors import Unavailable
from adrstats._estimation.options import resolve_runner, resolve_seed
from adrstats._formula import get_caller_namespace, is_partitioned
from adrstats._io.archive import PathOrFile, write_archive
from adrstats._optimize import Status
from adrstats._report import Summary
from adrstats._results import effects, loadings, prediction, residuals, survival, tables
from adrstats._results.bootstrap import Bootstrap, run_bootstrap
from adrstats._results.fitted import Fitted
from adrstats._results.fitting import refit_formula
from adrstats._results.loadings import Pivots
from adrstats._results.plot_methods import PlotMethods
from adrstats._results.prediction import Prediction
from adrstats._results.summary import create_overview, create_summary
from adrstats._results.validation import Validation
from adrstats._typing import State
lazy from adrstats._results.storage import decode_fitted, encode_fitted


def _check_alpha(alpha: Any) -> float:
    return check_number("alpha", alpha, 0, 1)


class Results(PlotMethods):
    """A fitted model, from `fit`. It cannot be changed, and its costly parts are computed on first use.

    What a fit cannot give raises `Unavailable`, with the reason.

    Examples
    --------
    >>> import adrstats as adr
    >>> cars = adr.datasets.load("auto_mpg")
    >>> result = adr.fit("mpg ~ horsepower + weight + model_year", cars, dim=1)
    >>> result.nobs, round(result.rsquared, 2)
    (392, 0.87)
    """

    __slots__ = ()
    # Pickles name the class by its public path, so that modules can move.
    __module__ = "adrstats"

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    # The model

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._fitted.design.formula

    @property
    def index(self) -> str:
        """The name of the index class: the one that "auto" chose, or that of an ensemble's leading member."""
        return self._fitted.estimate.index_class.name

    @property
    def dim(self) -> int:
        """The chosen dimension. 0 means that no predictor helps."""
        return int(self._fitted.estimate.path.dim)

    @property
    def selected(self) -> tuple[str, ...]:
        """The terms that the index uses."""
        return tables.list_selected_terms(self._fitted)

    @property
    def aliased(self) -> tuple[str, ...]:
        """The design columns that were left out as constant or collinear."""
        return self._fitted.design.index.aliased + self._fitted.design.linear.aliased

    @property
    def outliers(self) -> pd.Index:
        """The labels of the rows that were excluded as gross errors. For partitioned data, their values."""
        return self._fitted.outliers.labels

    @property
    def risks(self) -> pd.DataFrame:
        """For each ℓ: ``df``, the empirical ``risk``, the quantity that decided, ``cv_risk`` and ``cv_se``.

        The risk is the mean squared error, or the family's mean loss.
        """
        return tables.create_risk_table(self._fitted)

    @property
    def full_rank_risk(self) -> pd.Series:
        """The ``cv_risk`` and ``cv_se`` of a fit with no reduction, and the ``gap`` and ``gap_se``.

        The gap is that risk less this fit's, so it is negative where the reduction loses accuracy.
        """
        return pd.Series(
            self._fitted.risk_unit * self._fitted.estimate.get_full_rank_risk(),
            ["cv_risk", "cv_se", "gap", "gap_se"],
            name="full",
        )

    @property
    def dimension_weights(self) -> pd.Series:
        """For each ℓ, the approximate probability that it would have the best criterion in another sample."""
        return tables.compute_dimension_weights(self._fitted)

    @property
    def comparison(self) -> pd.DataFrame:
        """After ``index="auto"``, each class's dimension and cross-validated risk."""
        return tables.create_class_comparison(self._fitted)

    @property
    def ensemble(self) -> pd.DataFrame:
        """For an ensemble, each member's ``index``, ``dim``, ``weight``, ``cv_risk`` and ``cv_se``."""
        return tables.create_ensemble_table(self._fitted)

    @property
    def members(self) -> dict[str, Results]:
        """After ``index="ensemble"``, the members as ordinary results, by their names in `ensemble`."""
        return {name: Results(fitted) for name, fitted in tables.list_members(self._fitted).items()}

    @property
    def shape_parameters(self) -> pd.DataFrame:
        """The ``estimate`` and ``se`` of the family's parameters, such as a power or thresholds."""
        return tables.create_shape_table(self._fitted)

    @property
    def variance_components(self) -> pd.DataFrame:
        """For each random intercept, its number of ``levels``, its ``variance`` and its ``sd``."""
        return tables.create_variance_components(self._fitted)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each random intercept, the predicted ``estimate`` and ``se`` of each level."""
        return tables.create_random_effects(self._fitted)

    def directions(self, dim: int | None = None, *, standardized: bool = False) -> pd.DataFrame:
        """Return the directions of a linear index, most important first.

        Parameters
        ----------
        dim : int, optional
            Take them from the fit at this dimension instead of the chosen one.
        standardized : bool
            Give loadings on standardised predictors, as the summary and the plots do, and not in the data's
            units.

        Returns
        -------
        DataFrame
            A row for every design column. Each column has unit length, and its largest standardised loading
            is positive.

        Examples
        --------
        >>> import adrstats as adr
        >>> adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"), dim=1).directions().shape
        (2, 1)
        """
        return loadings.compute_directions(self._fitted, self._fitted.get_model(dim), standardized)

    def describe_index(self) -> dict[str, pd.DataFrame]:
        """Return tables that describe h. Each index class has its own.

        Returns
        -------
        dict of DataFrame
            By title.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"), "additive")
        >>> list(result.describe_index())
        ['Smooths']
        """
        return tables.describe_index(self._fitted)

    # Prediction

    def predict(
        self, new: Any = None, dim: int | None = None, *, which: str = "mean", offset: Any = None
    ) -> Any:
        """Return the fitted mean of each row. An incomplete row gets NaN.

        Parameters
        ----------
        new : DataFrame, optional
            By default, the fitted rows.
        dim : int, optional
            Use the fit at this dimension instead of the chosen one.
        which : {"mean", "linear", "link", "original"}
            "linear" and "link" give the linear predictor, such as log odds. "original" gives the mean of y
            after a fit of ``log(y)`` or ``sqrt(y)``, with the bias of the retransformation corrected.
        offset : str, array or float, optional
            Replaces the fit's ``offset=``. It is needed if that was an array.

        Returns
        -------
        Series or DataFrame
            On the rows' own index, with a column for each of several responses or classes. It is lazy for a
            Dask DataFrame or a Polars LazyFrame.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("log(mpg) ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> round(float(result.predict(which="original").mean()), 1)
        23.5
        """
        function = partial(prediction.predict_values, dim=dim, which=which)
        return prediction.apply_to_data(
            self._fitted, function, new, offset, get_caller_namespace() if isinstance(offset, str) else {}
        )

    def transform(self, new: Any = None, dim: int | None = None, *, standardized: bool = False) -> Any:
        """Return the index h(x) of each row.

        Parameters
        ----------
        new, dim
            As in `predict`.
        standardized : bool
            Give coordinates of mean 0 and variance 1 over the fitted rows, as the plots show them. A
            nonlinear built-in index always has those. Otherwise a linear index is the design times
            `directions`.

        Returns
        -------
        DataFrame
            The columns index1, index2, ...

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"), dim=1)
        >>> result.transform(standardized=True).std().round(1).tolist()
        [1.0]
        """
        fitted = replace(self._fitted, design=self._fitted.design.without_offset())
        return prediction.apply_to_data(
            fitted,
            partial(prediction.compute_index_values, dim=dim, standardized=standardized),
            new,
            None,
            {},
        )

    def get_prediction(
        self, new: Any = None, *, offset: Any = None, weights: Any = None, which: str = "mean"
    ) -> Prediction:
        """Return predictions with intervals for the mean and for new observations.

        They include the uncertainty of the index, of the dimension and of the dropped predictors.

        Parameters
        ----------
        new, offset, which
            As in `predict`.
        weights : str, array or float, optional
            The prior weights of the new observations, or their numbers of trials. By default the fit's
            ``weights=`` and ``cbind()`` are read from the new rows if they have those columns, and are
            otherwise 1.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> import adrstats as adr
        >>> cars = adr.datasets.load("auto_mpg")
        >>> adr.fit("mpg ~ weight + model_year", cars).get_prediction(cars[:3]).summary_frame().shape
        (3, 6)
        """
        return prediction.create_prediction(self._fitted, new, offset, weights, which, get_caller_namespace())

    def get_survival(self, new: Any = None, times: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return the survival curve of each row after a Cox fit, with pointwise limits.

        Parameters
        ----------
        new : DataFrame, optional
            By default, the fitted rows.
        times : array of float, optional
            By default, up to 200 of the event times.
        alpha : float
            The limits cover with probability 1 - alpha.

        Returns
        -------
        DataFrame
            The columns ``survival``, ``se``, ``ci_lower`` and ``ci_upper``, indexed by the row and the time.

        Examples
        --------
        >>> import adrstats as adr
        >>> cars = adr.datasets.load("auto_mpg").assign(event=1)
        >>> adr.fit("Surv(mpg, event) ~ weight", cars).get_survival(cars[:2], [15, 20, 25]).shape
        (6, 4)
        """
        return survival.compute_survival(self._fitted, new, times, _check_alpha(alpha))

    # Effects

    def get_slopes(
        self,
        new: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        variables: str | Sequence[str] | None = None,
        which: str | None = None,
        alpha: float = 0.05,
        adjust: str | None = None,
    ) -> pd.DataFrame:
        """Return the average marginal effect of each of the data's variables.

        It is the derivative of the prediction, through transforms, interactions, the index and the linear
        terms, averaged with the prior weights. A factor, or a variable of 0 and 1, has the difference from
        its first level. With an offset under a log link, the effects are on the rate.

        Parameters
        ----------
        new : DataFrame, optional
            The rows to average over. By default, the fitted rows.
        by : str or sequence of str, optional
            Columns within whose groups to average.
        variables : str or sequence of str, optional
            By default, all.
        which : {"mean", "linear", "original"}, optional
            As in `predict`. By default "mean", or "linear" for a Cox fit.
        alpha : float
            The limits cover with probability 1 - alpha.
        adjust : {"holm", "bonferroni", "fdr_bh", "fdr_by"}, optional
            Add the column ``adjusted_pvalue``.

        Returns
        -------
        DataFrame
            The columns ``estimate``, ``se``, ``pvalue``, ``ci_lower`` and ``ci_upper``. The estimate is the
            fit's own. The others are corrected for its shrinkage, so the limits need not be symmetric around
            it.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ log(weight) + model_year", adr.datasets.load("auto_mpg"))
        >>> result.get_slopes()["estimate"].round(2).to_dict()
        {'weight': -0.01, 'model_year': 0.78}
        """
        return tables.add_adjusted_pvalues(
            effects.compute_slopes(self._fitted, new, by, variables, which, _check_alpha(alpha)), adjust
        )

    def get_contrasts(
        self,
        changes: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        new: Any = None,
        by: str | Sequence[str] | None = None,
        scale: str = "difference",
        *,
        which: str | None = None,
        alpha: float = 0.05,
        adjust: str | None = None,
    ) -> pd.DataFrame:
        """Return the average effect of changing one variable, or several at once.

        Parameters
        ----------
        changes : dict, or list of dict
            For each variable: a pair (from, to); a number to add to each row's value; "iqr", from the first
            quartile to the third; "sd", one standard deviation around the mean; "minmax"; or a factor's
            level, against its first. A variable of 0 and 1 goes from 0 to 1. Each dict is one contrast.
        new, by, which, alpha, adjust
            As in `get_slopes`.
        scale : {"difference", "ratio", "odds_ratio"}
            How the two average predictions are compared. For a Cox fit, "ratio" is the hazard ratio.

        Returns
        -------
        DataFrame
            The columns of `get_slopes`. The p-value of a ratio tests that it is 1.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> list(result.get_contrasts({"weight": (3000, 2000), "model_year": 5}, scale="ratio").index)
        ['weight: 3000 to 2000, model_year + 5']
        """
        return tables.add_adjusted_pvalues(
            effects.compute_contrasts(self._fitted, changes, new, by, scale, which, _check_alpha(alpha)),
            adjust,
        )

    def get_effects(
        self,
        variables: str | Sequence[str] | Mapping[str, Any],
        new: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        which: str | None = None,
        alpha: float = 0.05,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """Return the average prediction with one variable, or two, set to each value of a grid.

        This is the partial dependence that `plot_effects` draws.

        Parameters
        ----------
        variables : str, sequence of str, or dict
            One or two columns of the data. A dict gives their values, which by default are a factor's levels
            or a grid over the middle 99%.
        new, by, which, alpha
            As in `get_slopes`.
        simultaneous : bool
            Give limits that cover the whole curve at once.

        Returns
        -------
        DataFrame
            A column for each variable, each of `by` and any of several ``response``; then ``estimate``,
            ``se``, ``ci_lower`` and ``ci_upper``.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> list(result.get_effects("weight"))
        ['weight', 'estimate', 'se', 'ci_lower', 'ci_upper']
        """
        return effects.compute_curves(
            self._fitted, variables, new, by, which, _check_alpha(alpha), simultaneous
        )

    # Residuals and measures of fit

    @property
    def fittedvalues(self) -> Any:
        """The fitted mean of each row used."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The response less the fitted mean. A Cox fit has martingale residuals."""
        return residuals.compute_residuals(self._fitted, "response")

    @property
    def resid_pearson(self) -> Any:
        """Residuals over the standard deviation that the family and the weights imply."""
        return residuals.compute_residuals(self._fitted, "pearson")

    @property
    def resid_deviance(self) -> Any:
        """Signed roots of each row's weighted deviance."""
        return residuals.compute_residuals(self._fitted, "deviance")

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix of the fit, linearised in the link and the index."""
        return residuals.compute_leverage(self._fitted)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fitted.estimate.row_count

    @property
    def rsquared(self) -> float:
        """The share of the variance or the deviance explained, or else Cox and Snell's R-squared."""
        totals = self._fitted.estimate.get_totals()
        return self._fitted.estimate.family.compute_explained_share(totals.risk, totals.null_risk)

    @property
    def deviance(self) -> float:
        """The weighted residual sum of squares, or the family's total loss."""
        estimate = self._fitted.estimate
        return (
            estimate.get_totals().risk
            * estimate.row_count
            * self._fitted.risk_unit
            * estimate.scaling.weight_scale
        )

    @property
    def scale(self) -> float:
        """The dispersion at unit weight, or 1 where the family fixes it or has its own parameter."""
        estimate = self._fitted.estimate
        return (
            estimate.dispersion * self._fitted.risk_unit * estimate.scaling.weight_scale
            if estimate.family.has_free_dispersion
            else 1.0
        )

    @property
    def df_model(self) -> float:
        """The effective degrees of freedom of the link, the index and the other terms, less the intercept."""
        family = self._fitted.estimate.family
        return self._fitted.estimate.df - family.has_intercept * family.output_count

    @property
    def df_resid(self) -> float:
        """The rows less all the effective degrees of freedom of one linear predictor."""
        return self.nobs - self._fitted.estimate.df / self._fitted.estimate.family.output_count

    @property
    def llf(self) -> float:
        """The log likelihood, given any random intercepts."""
        return residuals.get_log_likelihood(self._fitted)

    @property
    def aic(self) -> float:
        """-2 `llf` + 2 (degrees of freedom + `shape_parameters`). As in statsmodels, `scale` is omitted."""
        return -2 * self.llf + 2 * (self._fitted.estimate.df + len(self.shape_parameters))

    @property
    def converged(self) -> bool:
        """Whether the solver reached a local optimum at the chosen dimension."""
        return self._fitted.get_model().status is Status.CONVERGED

    def get_validation(self) -> Validation:
        """Return held-out metrics that suit the family, and how often the folds choose each dimension.

        Returns
        -------
        Validation

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("dole ~ .", adr.datasets.load("election"), family="binomial")
        >>> bool(result.get_validation().metrics["AUC"] > 0.9)
        True
        """
        return Validation(self._fitted)

    # Tests

    def dimension_tests(self, repeats: int | None = None) -> pd.DataFrame:
        """Test "d <= ℓ" for each ℓ from 0. Where ℓ is not identified, test that the next predicts no better.

        Parameters
        ----------
        repeats : int, optional
            How many five-fold splits to pool. By default a test near the 5% level takes up to six, so that
            its conclusion hardly depends on the seed, and any other takes one.

        Returns
        -------
        DataFrame
            The columns ``hypothesis``, the z ``statistic``, ``pvalue`` and ``splits``.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> result.dimension_tests().hypothesis[0]
        'd <= 0'
        """
        return tables.create_dimension_tests(
            self._fitted, None if repeats is None else check_integer("repeats", repeats, 1)
        )

    def predictor_tests(self, adjust: str | None = None) -> pd.DataFrame:
        """Test for each term that the response does not depend on it, whether or not the fit uses it.

        Parameters
        ----------
        adjust : {"holm", "bonferroni", "fdr_bh", "fdr_by"}, optional
            Add the column ``adjusted_pvalue``.

        Returns
        -------
        DataFrame
            The columns ``role``, ``statistic`` and ``pvalue``. The p-value combines several score tests, and
            the statistic is its two-sided normal score.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> bool((result.predictor_tests("holm").adjusted_pvalue < 0.001).all())
        True
        """
        return tables.add_adjusted_pvalues(tables.create_predictor_tests(self._fitted), adjust)

    def linearity_test(self) -> pd.Series:
        """Test that the link is linear.

        Returns
        -------
        Series
            The ``pvalue``, and as ``statistic`` its two-sided normal score.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"))
        >>> bool(result.linearity_test().pvalue < 0.01)
        True
        """
        return tables.create_linearity_test(self._fitted)

    def proportional_hazards_tests(self) -> pd.DataFrame:
        """Test that a Cox fit's hazard ratios do not change with time, as R's ``cox.zph`` does.

        Returns
        -------
        DataFrame
            The chi-squared ``statistic``, ``df`` and ``pvalue`` of the index's function, of each linear term,
            and of them all.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("Surv(mpg, event) ~ weight", adr.datasets.load("auto_mpg").assign(event=1))
        >>> list(result.proportional_hazards_tests().index)
        ['index', 'all']
        """
        return survival.create_proportionality_tests(self._fitted)

    # Coefficients

    def _get_coefficients(self, pivots: Pivots) -> loadings.Coefficients:
        fitted = self._fitted
        if not fitted.get_model().has_loadings and self.dim and not fitted.design.linear.columns:
            raise Unavailable(
                f"index={self.index!r} has no loadings to estimate. Call get_slopes(), describe_index() or "
                "predictor_tests()."
            )
        return loadings.compute_coefficients(fitted, pivots)

    def coefficients(self, alpha: float = 0.05, *, pivots: Pivots = None) -> pd.DataFrame:
        """Return the free loadings and the linear terms, with their tests and confidence limits.

        Only the subspace is identified, so the loadings of the `pivots` are fixed to the identity. A
        loading's p-value is about that one coordinate. `predictor_tests` says whether a predictor matters.

        Parameters
        ----------
        alpha : float
            The limits cover with probability 1 - alpha.
        pivots : sequence of str, optional
            One design column for each direction, in place of the fit's own.

        Returns
        -------
        DataFrame
            The columns ``estimate``, ``se``, ``statistic``, ``pvalue``, ``lower`` and ``upper``. The rows are
            (k, design column) from k = 1, and then ("linear", column). A dropped predictor has no row.

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"), dim=1)
        >>> list(result.coefficients(pivots="weight").index)
        [(1, 'model_year')]
        """
        return self._get_coefficients(pivots).create_table(_check_alpha(alpha))

    @property
    def pivots(self) -> tuple[str, ...]:
        """The design columns whose loadings are fixed, one for each direction."""
        fitted = self._fitted
        return tuple(fitted.get_column_names(fitted.get_model().columns[loadings.find_pivots(fitted, None)]))

    @property
    def params(self) -> pd.Series:
        """The estimates of `coefficients`."""
        return self.coefficients()["estimate"]

    @property
    def bse(self) -> pd.Series:
        """Standard errors of `params`, robust to unequal variances, and clustered by ``groups``."""
        return self.coefficients()["se"]

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`."""
        return self.coefficients()["statistic"]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for `params` being zero."""
        return self.coefficients()["pvalue"]

    def conf_int(self, alpha: float = 0.05, *, pivots: Pivots = None) -> pd.DataFrame:
        """Return confidence limits for `params`.

        Parameters
        ----------
        alpha, pivots
            As in `coefficients`.

        Returns
        -------
        DataFrame
            The columns 0 and 1, as in statsmodels.

        Examples
        --------
        >>> import adrstats as adr
        >>> adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg"), dim=1).conf_int().shape
        (1, 2)
        """
        return self.coefficients(alpha, pivots=pivots)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def cov_params(self, *, pivots: Pivots = None) -> pd.DataFrame:
        """Return the covariance matrix of `params`.

        Parameters
        ----------
        pivots
            As in `coefficients`.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import adrstats as adr
        >>> adr.fit("mpg ~ 1", adr.datasets.load("auto_mpg"), linear="weight + model_year").cov_params().shape
        (2, 2)
        """
        coefficients = self._get_coefficients(pivots)
        return pd.DataFrame(
            coefficients.deviations @ coefficients.deviations.T, coefficients.labels, coefficients.labels
        )

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> Bootstrap:
        """Refit on resampled rows or groups: how often each dimension is chosen, and how the index moves.

        Parameters
        ----------
        replicates : int
        random_state : int, Generator or None
        n_jobs, progress : optional
            As in `fit`, and by default those of the fit.

        Returns
        -------
        Bootstrap

        Examples
        --------
        >>> import adrstats as adr
        >>> len(adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg")).bootstrap(5).draws)
        5
        """
        runner = resolve_runner(n_jobs, progress, self._fitted.estimate.options.runner)
        return run_bootstrap(
            self._fitted, check_integer("replicates", replicates, 1), resolve_seed(random_state), runner
        )

    # Showing

    def summary(self, *, pivots: Pivots = None) -> Summary:
        """Return the held-out fit, the dimension, each variable's effect and test, and the index.

        Parameters
        ----------
        pivots : sequence of str, optional
            Also show the loadings in the data's units, relative to these design columns.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html()`` and ``as_latex()``.

        Examples
        --------
        >>> import adrstats as adr
        >>> list(adr.fit("mpg ~ weight + model_year", adr.datasets.load("auto_mpg")).summary().tables)[0]
        'Effects'
        """
        return create_summary(self._fitted, pivots)

    def __repr__(self) -> str:
        return create_overview(self._fitted).as_text()

    def _repr_html_(self) -> str:
        return create_overview(self._fitted).as_html()

    # Refitting and keeping

    def update(self, formula: str = ". ~ .", data: Any = None, **changes: Any) -> Results:
        """Fit again with a changed formula, other data, or other values for any keyword of `fit`.

        Parameters
        ----------
        formula : str
            ``.`` stands for what was on that side.
        data : DataFrame, optional
        **changes
            Keywords of `fit`.

        Returns
        -------
        Results

        Examples
        --------
        >>> import adrstats as adr
        >>> result = adr.fit("mpg ~ horsepower + weight", adr.datasets.load("auto_mpg"))
        >>> result.update(". ~ . - horsepower + model_year", dim=1).formula
        'mpg ~ weight + model_year'
        """
        return Results(refit_formula(self._fitted, formula, data, changes, get_caller_namespace()))

    def remove_data(self) -> Results:
        """Return a result with nothing that belongs to a single row.

        It still predicts, and keeps the measures of fit and the tables that have been computed so far.

        Returns
        -------
        Results

        Examples
        --------
        >>> import adrstats as adr
        >>> cars = adr.datasets.load("auto_mpg")
        >>> len(adr.fit("mpg ~ weight", cars).remove_data().predict(cars))
        398
        """
        if self._fitted.rows is not None:
            for result in (self, *(self.members.values() if self._fitted.estimate.stack else ())):
                create_overview(result._fitted), result.describe_index(), result.shape_parameters
                with suppress(Unavailable):
                    residuals.get_log_likelihood(result._fitted)
        return Results(self._fitted.remove_rows())

    def save(self, path: PathOrFile) -> None:
        """Write the result to a file that `load` reads. A file already there survives a failed save.

        A fit to partitioned data is saved with its summary and its intervals, and without any row.

        Parameters
        ----------
        path : str, path or binary file

        Examples
        --------
        >>> import adrstats as adr, io
        >>> adr.fit("mpg ~ weight", adr.datasets.load("auto_mpg")).save(io.BytesIO())
        """
        write_archive(self.__getstate__(), path)

    def __deepcopy__(self, memo: dict[int, Any]) -> Results:
        """A result cannot change, so it is its own copy, even where it cannot be pickled."""
        return self

    def __getstate__(self) -> State:
        fitted = self._fitted
        if is_partitioned(fitted.data):
            self.summary()
            self.get_slopes()
            if fitted.has_intervals:
                self.get_prediction(fitted.require_rows().frame[:1]).summary_frame()
            fitted = self.remove_data()._fitted
        return encode_fitted(fitted)

    def __setstate__(self, state: State) -> None:
        self._fitted = decode_fitted(state)
