"""scikit-learn estimators on the same core as `adrstats.fit`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        OneToOneFeatureMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils import Tags, check_array, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "adrstats.sklearn needs scikit-learn 1.10 or later. Install it with: pip install -U scikit-learn"
    ) from error

from adrstats._data.ordering import order_rows, standardize_probe
from adrstats._data.scaling import RawData
from adrstats._errors import ADRError, DataError
from adrstats._estimation.options import check_options
from adrstats._families import resolve_family
from adrstats._families.base import Family
from adrstats._formula import Design, NewRows, Rows, find_independent_columns
from adrstats._index_maps.base import get_coordinate_names
from adrstats._linalg.dense import TINY
from adrstats._results.fitting import fit_rows
from adrstats._results.loadings import compute_unit_directions
from adrstats._results.prediction import compute_index_values, predict_values
from adrstats._results.tables import create_ensemble_table, create_risk_table
from adrstats._typing import Array

__all__ = ["ADRClassifier", "ADRRegressor"]


class _ADREstimator(TransformerMixin, BaseEstimator):
    """The parameters, the fit and the transformation that the estimators share."""

    def __init__(
        self,
        index: Any = "sdr",
        *,
        dim: int | None = None,
        max_dim: int | None = None,
        select: Any = "risk",
        link: Any = "smooth",
        sparse: bool | str = "auto",
        family: Any = "gaussian",
        outliers: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.index = index
        self.dim = dim
        self.max_dim = max_dim
        self.select = select
        self.link = link
        self.sparse = sparse
        self.family = family
        self.outliers = outliers
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dim_")

    def _fit_arrays(self, x: Array, y: Array, weights: Array, family: Family, **response: Any) -> None:
        """Fit the samples of positive weight. `response` holds the fields of the `Design` that describe y."""
        options = check_options(**self.get_params(deep=False) | {"family": family}, progress=False)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(np.column_stack([x, y])), index=False).to_numpy()
        representatives = _find_representatives(x, y, hashes, np.flatnonzero(weights))
        positions, weights = np.unique(representatives[weights > 0]), np.bincount(representatives, weights)
        if (weights[positions] != 1).any():  # in one order, weights and repeats agree even in their rounding
            positions = positions[np.argsort(hashes[positions], kind="stable")]
        is_kept = find_independent_columns(x[positions])
        names = OneToOneFeatureMixin.get_feature_names_out(self)[is_kept]
        rows = _create_rows(x[np.ix_(positions, is_kept)], y[positions], weights[positions], positions)
        fitted = fit_rows(replace(Design.from_columns(names), **response), rows, options)
        estimate, features = fitted.estimate, np.flatnonzero(is_kept)

        self._is_kept, self._fitted = is_kept, fitted.remove_rows(keeps_knots=True)
        self.dim_, self.index_ = int(estimate.path.dim), estimate.index_class.name
        self.risks_ = create_risk_table(fitted, cross_validated=False)
        self.ensemble_ = None if estimate.stack is None else create_ensemble_table(fitted)
        self.outliers_ = np.flatnonzero(np.isin(representatives, fitted.outliers.labels))
        self.support_ = np.zeros(len(is_kept), bool)
        for _, model in fitted.get_members():
            self.support_[features[estimate.scaling.order[model.used_columns]]] = True
        self.directions_: Array | None = None
        if (directions := compute_unit_directions(fitted, estimate.model)) is not None:
            self.directions_ = np.zeros((len(is_kept), self.dim_))
            self.directions_[is_kept] = directions

    def _encode_rows(self, X: Any) -> NewRows:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)[:, self._is_kept]
        return NewRows(x, x[:, :0], None, None, x[:, :0], np.ones(len(x), bool), pd.RangeIndex(len(x)))

    def _predict_mean(self, X: Any) -> Array:
        rows = self._encode_rows(X)
        return predict_values(self._fitted, rows).to_numpy(copy=True)

    def transform(self, X: Any) -> Array:
        """Return the index h(x), as `Results.transform` does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, max(``dim_``, 1))
            At dimension 0 it is one column of zeros, since the next step of a pipeline needs a feature.
        """
        rows = self._encode_rows(X)
        if not self.dim_:
            return np.zeros((len(rows.x), 1))
        return compute_index_values(self._fitted, rows).to_numpy(copy=True)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            They are only checked against the features that `fit` saw.

        Returns
        -------
        ndarray of str
            index1, index2, ...
        """
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(get_coordinate_names(max(self.dim_, 1)), object)


class ADRRegressor(RegressorMixin, _ADREstimator):
    """Regression with adaptive dimension reduction: `predict` gives g(h(x)), and `transform` gives h(x).

    Parameters
    ----------
    index, dim, max_dim, select, link, sparse, outliers, random_state, n_jobs
        As in `adrstats.fit`.
    family : str, Quantile or a statsmodels family
        Any family of `adrstats.fit` whose response is a number. Only "gaussian" takes several outputs.

    Attributes
    ----------
    dim_ : int
        The chosen dimension.
    index_ : str
        The name of the index class: the one that "auto" chose, or that of an ensemble's leading member.
    directions_ : ndarray of shape (n_features, ``dim_``), or None
        The directions of a linear index, in the data's units. None if the index is not linear.
    support_ : ndarray of bool, of shape (n_features,)
        The features that the predictions depend on.
    risks_ : DataFrame
        For each dimension: ``df``, the empirical ``risk`` and the quantity that decided.
    ensemble_ : DataFrame or None
        After ``index="ensemble"``, the members and their weights.
    outliers_ : ndarray of int
        The indices of the samples that were excluded as gross errors.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had names.

    Examples
    --------
    >>> import adrstats as adr
    >>> from adrstats.sklearn import ADRRegressor
    >>> cars = adr.datasets.load("auto_mpg").dropna()
    >>> X, y = cars[["horsepower", "weight", "model_year"]], cars["mpg"]
    >>> model = ADRRegressor(dim=1).fit(X, y)
    >>> round(model.score(X, y), 1), model.transform(X).shape
    (0.9, (392, 1))
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            tags.target_tags.multi_output = resolve_family(self.family).response_kind == "multivariate"
        except ADRError:  # `fit` reports an invalid parameter
            tags.target_tags.multi_output = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, and choose the dimension.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers. Constant and collinear features are left out.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Several outputs share one index.
        sample_weight : array-like of shape (n_samples,), optional
            Prior weights, as in `adrstats.fit`. Copies of a sample count as one with their total weight.

        Returns
        -------
        self
        """
        family = resolve_family(self.family)
        if family.response_kind not in ("numeric", "multivariate", "binomial"):
            raise ADRError(
                f"ADRRegressor needs a family whose response is a number, not the {family.label} family. "
                "Use ADRClassifier for classes, and adrstats.fit for survival times."
            )
        X, y = validate_data(self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2)
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if y.ndim == 1 or y.shape[1] == 1:
            y, columns = column_or_1d(y, warn=True), ["y"]
        elif family.response_kind == "multivariate":
            columns = [f"y{k}" for k in range(y.shape[1])]
        else:
            raise ADRError(
                f"y has {y.shape[1]} columns, and the {family.label} family takes one. Use "
                "family='gaussian', or wrap the estimator in MultiOutputRegressor."
            )
        self._fit_arrays(X, y, _check_weights(sample_weight, len(X)), family, response_columns=tuple(columns))
        return self

    def predict(self, X: Any) -> Array:
        """Return the fitted mean of each sample, or the quantile of a `Quantile` family.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predict_mean(X)


class ADRClassifier(ClassifierMixin, _ADREstimator):
    """Classification with adaptive dimension reduction: the probabilities of all classes share one index.

    Parameters
    ----------
    index, dim, max_dim, select, link, sparse, outliers, random_state, n_jobs
        As in `adrstats.fit`.
    family : {"auto", "binomial", "multinomial", "ordinal"} or a statsmodels Binomial
        "auto" is binomial for two classes, and multinomial for more. "ordinal" takes the order of the
        classes from numbers, or from an ordered pandas Categorical.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the samples of positive weight.
    dim_, index_, directions_, support_, risks_, ensemble_, outliers_, n_features_in_, feature_names_in_
        As in `ADRRegressor`.

    Examples
    --------
    >>> import adrstats as adr
    >>> from adrstats.sklearn import ADRClassifier
    >>> cars = adr.datasets.load("auto_mpg").dropna()
    >>> X, y = cars[["displacement", "horsepower", "weight"]], cars["origin"]
    >>> model = ADRClassifier(dim=1).fit(X, y)
    >>> model.predict_proba(X).shape, model.score(X, y) > 0.7
    ((392, 3), True)
    """

    # scikit-learn reads the parameters from the signature, and the default of `family` differs.
    def __init__(
        self,
        index: Any = "sdr",
        *,
        dim: int | None = None,
        max_dim: int | None = None,
        select: Any = "risk",
        link: Any = "smooth",
        sparse: bool | str = "auto",
        family: Any = "auto",
        outliers: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            index,
            dim=dim,
            max_dim=max_dim,
            select=select,
            link=link,
            sparse=sparse,
            family=family,
            outliers=outliers,
            random_state=random_state,
            n_jobs=n_jobs,
        )

    def _resolve_family(self, class_count: int) -> Family:
        if isinstance(self.family, str) and self.family == "auto":
            return resolve_family("binomial" if class_count == 2 else "multinomial")
        family = resolve_family(self.family)
        if family.response_kind not in ("binomial", "nominal", "ordinal"):
            raise ADRError(
                f"family must be 'auto', 'binomial', 'multinomial' or 'ordinal', not the {family.label} "
                "family. Use ADRRegressor for a response that is a number."
            )
        if family.response_kind == "binomial" and class_count > 2:
            raise DataError(
                f"y has {class_count} classes, and the binomial family takes 2. Use family='auto'."
            )
        return family

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, and choose the dimension.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Finite numbers. Constant and collinear features are left out.
        y : array-like of shape (n_samples,)
            The labels of 2 to 30 classes.
        sample_weight : array-like of shape (n_samples,), optional
            The number of observations that each sample stands for.

        Returns
        -------
        self
        """
        dtype = getattr(y, "dtype", None)
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        weights = _check_weights(sample_weight, len(X))
        if len(classes := np.unique(y[weights > 0])) < 2:
            raise DataError(f"y has only one class of positive weight, {classes.tolist()[0]!r}, and needs 2.")
        family = self._resolve_family(len(classes))
        codes = (
            _rank_classes(classes, dtype) if family.response_kind == "ordinal" else np.arange(len(classes))
        )
        levels = () if family.response_kind == "binomial" else tuple(range(len(classes)))
        # A class of zero weight has no code. Its samples get any, since they are not fitted.
        y = codes[np.minimum(classes.searchsorted(y), len(classes) - 1)].astype(float)
        self._fit_arrays(X, y, weights, family, response_levels=levels)
        self.classes_, self._codes = classes, codes
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        means = self._predict_mean(X)
        return np.column_stack([1 - means, means]) if means.ndim == 1 else means[:, self._codes]

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.log(np.maximum(self.predict_proba(X), TINY))

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of the second of two classes, or the log probability of each of more.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]


def _check_weights(sample_weight: Any, sample_count: int) -> Array:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(sample_count, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (sample_count,):
        raise DataError(f"sample_weight must have the shape {(sample_count,)}, not {weights.shape}.")
    if np.count_nonzero(weights) < 2:
        raise DataError("sample_weight must be above zero for at least two samples.")
    return weights


def _rank_classes(classes: Array, dtype: Any) -> Array:
    """Return the rank of each of the sorted classes of an ordinal y, which had this dtype."""
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return np.argsort(np.argsort(dtype.categories.get_indexer(classes)))
    if len(classes) > 2 and isinstance(classes[0], str):
        raise DataError(
            "family='ordinal' needs the order of the classes, and y is text. Pass numbers, or "
            "pd.Categorical(y, categories, ordered=True)."
        )
    return np.arange(len(classes))


def _find_representatives(x: Array, y: Array, hashes: Array, positions: Array) -> Array:
    """Return for each sample the index of its first copy among `positions`, or else its own index.

    scikit-learn equates weights with repeats. But samples that are equal by chance, in a design of few
    distinct points, are not copies. That takes more distinct samples than features.
    """
    representatives = np.arange(len(x))
    _, first_copies, codes = np.unique(hashes[positions], return_index=True, return_inverse=True)
    if x.shape[1] < len(first_copies) < len(positions):
        raw = RawData(x[positions], x[positions, :0], y[positions], np.arange(x.shape[1]))
        units = order_rows(raw, standardize_probe(raw.y))[1]
        if len(np.unique(units)) == len(units):
            return representatives
    representatives[positions] = positions[first_copies[codes]]
    return representatives


def _create_rows(x: Array, y: Array, weights: Array, positions: Array) -> Rows:
    return Rows(
        y=y,
        x=x,
        z=x[:, :0],
        weights=None if (weights == 1).all() else weights,
        trials=None,
        offset=None,
        groups=None,
        strata=None,
        random_codes=np.zeros((len(y), 0), int),
        labels=pd.Index(positions),
        positions=positions,
        missing_count=0,
        excluded_count=0,
        zero_weight_count=0,
        columns={},
    )
