import ast
import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags

import adrstats as adr
import adrstats.sklearn
from adrstats._index_maps import INDEX_CLASSES
from adrstats.sklearn import ADRClassifier, ADRRegressor

RNG = np.random.default_rng(4)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abcd"))
NOISE = RNG.normal(size=200)
Y = np.sin(X.a + X.b) + 0.5 * X.c**2 + 0.1 * NOISE
LATENT = X.a + X.b + 0.5 * NOISE
RATING = pd.cut(LATENT, [-np.inf, -0.7, 0.7, np.inf], labels=["low", "medium", "high"])


@checks.parametrize_with_checks([ADRRegressor(), ADRClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator_type", [ADRRegressor, ADRClassifier])
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
        checks.check_set_output_transform,
    ],
)
def test_feature_name_checks(estimator_type, check):
    check(estimator_type.__name__, estimator_type())


def test_only_public_names_of_scikit_learn_are_imported():
    imports = [
        node
        for node in ast.walk(ast.parse(Path(adrstats.sklearn.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn")
    ]
    names = [
        name for node in imports for name in (*node.module.split("."), *(each.name for each in node.names))
    ]
    assert names and not [name for name in names if name.startswith("_")]


def test_import_error_names_the_dependency(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "adrstats.sklearn")
    with pytest.raises(ImportError, match="needs scikit-learn"):
        importlib.import_module("adrstats.sklearn")


@pytest.mark.parametrize(("estimator", "y"), [(ADRRegressor(), Y), (ADRClassifier(), RATING)])
def test_training_rows_are_not_kept(estimator, y):
    content = pickle.dumps(estimator.fit(X, y))
    scaling = estimator._fitted.estimate.scaling
    values = np.concatenate([X.to_numpy().ravel(), scaling.transform_x(X.to_numpy()).ravel(), Y])
    assert not any(value.tobytes() in content for value in values)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(3), "shape"), (-np.ones(200), "Negative"), (np.eye(200)[0], "at least two samples")],
)
def test_invalid_weights_are_refused(weights, message):
    model = ADRRegressor()
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, weights)
    with pytest.raises(NotFittedError):
        model.predict(X)


class TestRegressor:
    @pytest.mark.parametrize("weights", [None, RNG.uniform(0.5, 2, 200)])
    def test_agrees_with_fit(self, weights):
        model, result = ADRRegressor().fit(X, Y, weights), adr.fit("y ~ .", X.assign(y=Y), weights=weights)
        assert model.dim_ == result.dim == 2
        assert_allclose(model.predict(X), result.predict(), atol=1e-6)
        assert_allclose(model.transform(X), result.transform(), atol=1e-6)
        assert_allclose(model.directions_, result.directions(), atol=1e-6)
        assert_allclose(model.risks_.risk, result.risks.risk[model.risks_.index], rtol=1e-6)

    @pytest.mark.parametrize("index", [*INDEX_CLASSES, "auto", "ensemble"])
    def test_every_index_class_predicts_and_pickles(self, index):
        model = ADRRegressor(index, max_dim=None if index == "full" else 2).fit(X[:120], Y[:120])
        loaded = pickle.loads(pickle.dumps(model))
        assert loaded.score(X, Y) == pytest.approx(model.score(X, Y), abs=1e-12)
        assert model.score(X, Y) > 0.25
        assert loaded.transform(X).shape == (200, model.dim_)
        if model.index_ not in ("warped", "quadratic", "neural", "full"):
            assert model.directions_.shape == (4, model.dim_)
        if index == "ensemble":
            assert model.ensemble_.weight.sum() == pytest.approx(1)
        else:
            assert model.ensemble_ is None

    def test_nonlinear_index_has_no_directions(self):
        model = ADRRegressor("quadratic", dim=1).fit(X, np.sqrt((X**2).sum(axis=1)) + 0.1 * NOISE)
        assert model.directions_ is None and model.support_.all()

    def test_several_outputs_agree_with_cbind(self):
        outputs = pd.DataFrame({"u": Y, "v": 100 * LATENT})
        model, result = ADRRegressor().fit(X, outputs), adr.fit("cbind(u, v) ~ .", X.join(outputs))
        assert model.predict(X).shape == (200, 2)
        assert (np.abs(model.predict(X) - result.predict()).max() < 0.03 * outputs.std()).all()

    def test_column_vector_is_one_output(self):
        with pytest.warns(DataConversionWarning):
            assert ADRRegressor(dim=1).fit(X, Y.to_frame()).predict(X).shape == (200,)

    def test_several_outputs_need_the_gaussian_family(self):
        model = ADRRegressor(family="poisson")
        assert not get_tags(model).target_tags.multi_output
        with pytest.raises(adr.ADRError, match="MultiOutputRegressor"):
            model.fit(X, np.ones((200, 2)))

    def test_weights_equal_repeats(self):
        counts = np.arange(200) % 3
        repeated = ADRRegressor().fit(X.loc[X.index.repeat(counts)], Y.repeat(counts))
        assert repeated.score(X, Y) > 0.85
        assert_allclose(ADRRegressor().fit(X, Y, counts).predict(X), repeated.predict(X), atol=1e-6)

    def test_samples_that_are_equal_by_chance_all_count(self):
        x = np.sign(X[["a", "b"]])
        y = (x.a + NOISE > 0).astype(float)
        result = adr.fit("y ~ a + b", x.assign(y=y))
        assert result.dim >= 1
        assert_allclose(ADRRegressor().fit(x, y).predict(x), result.predict(), atol=1e-6)

    def test_constant_and_collinear_features_are_left_out(self):
        wide = X.assign(twice=2 * X.a, one=1.0)[["one", "a", "twice", "b", "c", "d"]]
        model = ADRRegressor().fit(wide, Y)
        assert model.support_.tolist() == model.directions_.any(axis=1).tolist() == [0, 1, 0, 1, 1, 1]
        assert_allclose(model.predict(wide), ADRRegressor().fit(X, Y).predict(X), atol=1e-6)

    def test_only_constant_features_predict_the_mean(self):
        assert_allclose(ADRRegressor().fit(0 * X, Y).predict(X), Y.mean())

    def test_outliers_are_reported_by_their_indices(self):
        x, y = X.loc[[*range(200), 17]], Y.mask(Y.index == 17, 1e4).loc[[*range(200), 17]]
        with pytest.warns(adr.ADRWarning, match="row 17"):
            model = ADRRegressor().fit(x, y, np.arange(201) != 3)
        assert model.outliers_.tolist() == [17, 200] and model.score(X, Y) > 0.9
        model.set_params(outliers="keep").fit(x, y)
        assert not len(model.outliers_) and model.score(X, Y) < 0

    def test_family_predicts_the_mean(self):
        model = ADRRegressor(family="binomial").fit(X, X.a + NOISE > 0)
        assert np.abs(model.predict(X) - expit(1.7 * X.a)).mean() < 0.1
        with pytest.raises(adr.DataError, match="between 0 and 1"):
            model.fit(X, Y)

    @pytest.mark.parametrize(("family", "share"), [(adr.Quantile(0.8), 0.8), ("location_scale", 0.5)])
    def test_location_families_predict_one_column(self, family, share):
        predicted = ADRRegressor(family=family, dim=1).fit(X, LATENT).predict(X)
        assert (predicted > LATENT).mean() == pytest.approx(share, abs=0.08)

    @pytest.mark.parametrize("family", ["multinomial", "ordinal", "cox"])
    def test_families_of_other_responses_are_refused(self, family):
        with pytest.raises(adr.ADRError, match="ADRClassifier"):
            ADRRegressor(family=family).fit(X, Y)

    def test_holder_link_approximates_fit_without_its_rows(self):
        options = {"link": adr.Holder(constant=1.5), "dim": 1}
        expected = adr.fit("y ~ .", X[:80].assign(y=LATENT), **options).predict(X)
        assert_allclose(ADRRegressor(**options).fit(X[:80], LATENT[:80]).predict(X), expected, atol=0.2)

    def test_pipeline_at_dimension_zero_predicts_the_mean(self):
        pipeline = make_pipeline(ADRRegressor(dim=0), LinearRegression()).set_output(transform="pandas")
        assert_allclose(pipeline.fit(X, NOISE).predict(X), NOISE.mean())
        assert list(pipeline[0].transform(X)) == ["index1"]

    def test_grid_search_finds_the_dimension(self):
        pipeline = make_pipeline(StandardScaler(), ADRRegressor())
        search = GridSearchCV(pipeline, {"adrregressor__dim": [0, 1, 2]}, cv=3, error_score="raise").fit(X, Y)
        assert search.best_params_ == {"adrregressor__dim": 2} and search.best_score_ > 0.9


class TestClassifier:
    @pytest.mark.parametrize(
        ("y", "family", "expected_family"),
        [
            (np.where(LATENT > 0, "yes", "no"), "auto", "binomial"),
            (RATING.astype(str), "auto", "multinomial"),
            (RATING, "ordinal", "ordinal"),
            (10 * RATING.cat.codes, "ordinal", "ordinal"),
        ],
        ids=["binary", "nominal", "ordered categorical", "ordered numbers"],
    )
    def test_agrees_with_fit(self, y, family, expected_family):
        model = ADRClassifier(family=family).fit(X, y)
        result = adr.fit("y ~ .", X.assign(y=y), family=expected_family)
        expected = result.predict()
        expected = (
            np.column_stack([1 - expected, expected]) if expected.ndim == 1 else expected[model.classes_]
        )
        assert model.classes_.tolist() == sorted(set(y))
        assert_allclose(model.predict_proba(X), expected, atol=1e-6)
        assert_allclose(model.transform(X), result.transform(), atol=1e-6)
        assert model.score(X, y) > 0.7

    @pytest.mark.parametrize(
        "family", ["multinomial", "ordinal", sm.families.Binomial(sm.families.links.CLogLog())]
    )
    def test_decision_function_of_two_classes_is_the_log_odds(self, family):
        model = ADRClassifier(family=family, dim=1).fit(X, LATENT > 0)
        assert_allclose(expit(model.decision_function(X)), model.predict_proba(X)[:, 1], atol=1e-9)
        assert_array_equal(model.decision_function(X) > 0, model.predict(X))

    def test_log_probabilities_are_finite_far_from_the_data(self):
        assert np.isfinite(ADRClassifier().fit(X, RATING).predict_log_proba(1e12 * X)).all()

    def test_class_of_zero_weight_is_absent(self):
        model = ADRClassifier().fit(X, RATING, RATING != "medium")
        assert model.classes_.tolist() == ["high", "low"]
        assert model.predict_proba(X).shape == (200, 2)

    def test_ensemble_gives_probabilities(self):
        model = ADRClassifier("ensemble", max_dim=1).fit(X[:100], RATING[:100])
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert model.score(X, RATING) > 0.65

    def test_probability_scorers_work(self):
        assert cross_val_score(ADRClassifier(dim=1), X, LATENT > 0, cv=3, scoring="roc_auc").mean() > 0.85

    @pytest.mark.parametrize(
        ("y", "family", "message"),
        [
            (RATING.astype(str), "ordinal", "ordered=True"),
            (RATING, "binomial", "3 classes"),
            (RATING, "poisson", "ADRRegressor"),
            (np.arange(200) % 40, "auto", "at most 30"),
            (np.zeros(200, int), "auto", "one class"),
        ],
        ids=["unordered text", "binomial", "poisson", "many classes", "one class"],
    )
    def test_invalid_response_is_refused(self, y, family, message):
        with pytest.raises(adr.ADRError, match=message):
            ADRClassifier(family=family).fit(X, y)
