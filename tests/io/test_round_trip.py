import ast
import dataclasses
import pickle
import pickletools
import subprocess
import sys
import zipfile
from math import erf
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import adrstats as adr
from adrstats._estimation.data import Data
from adrstats._estimation.estimate import Estimate
from adrstats._families import FAMILIES
from adrstats._families.glm_sources import StatsmodelsSource
from adrstats._index_maps import INDEX_CLASSES, INDEX_MAPS
from adrstats._io.cache import CODECS
from adrstats._io.models import STATUSES
from adrstats._io.options import SETTING_PARAMETERS
from adrstats._optimize import Status
from adrstats._results.storage import decode_fitted
from adrstats._selection.links import LINK_SETTINGS
from adrstats._selection.rules import RULES
from tests.io.helpers import CASE_NAMES, assert_same_outputs, get_fit, iterate_nodes, reload_result
from tests.io.recording import CASES, encode_outputs, make_case_frame, make_frame

FRAME = make_frame()
LOADING_SCRIPT = """
import pickle, joblib, adrstats as adr
cars = adr.datasets.load("auto_mpg")
fits = adr.load("fit.adr"), pickle.load(open("fit.pickle", "rb")), joblib.load("fit.joblib")
joblib.dump([fit.predict(cars) for fit in fits], "predictions")
"""


@dataclasses.dataclass(frozen=True, slots=True)
class PowerIndex(adr.Index):
    transform: object
    powers: tuple

    def start(self, x):
        return [1.0]

    def __call__(self, theta, x):
        return self.transform(x[:, 0] ** self.powers[0] / 50) + theta[0] * x[:, 1] ** self.powers[1]


def assert_same_fields(actual, expected, name):
    """Compare by reflection, which finds a field that the explicit schema forgot."""
    if isinstance(expected, Data):
        assert_same_fields(actual.sample, expected.sample, name)
    elif dataclasses.is_dataclass(expected):
        assert type(actual) is type(expected), name
        for field in dataclasses.fields(expected):
            if field.init:
                assert_same_fields(*(getattr(each, field.name) for each in (actual, expected)), field.name)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), name
        assert_same_fields(list(actual.values()), list(expected.values()), name)
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same_fields(*pair, name)
    elif isinstance(expected, adr.Index | sm.families.Family | StatsmodelsSource):
        assert type(actual) is type(expected), name
    else:
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("name", CASE_NAMES)
def test_loaded_fit_is_identical_and_computes_nothing_again(name, monkeypatch):
    result = get_fit(name)
    loaded = reload_result(result)
    if name in ("dask", "polars"):
        assert loaded._fitted.rows is None
        result = result.remove_data()
    assert_same_fields(loaded._fitted.estimate, result._fitted.estimate, "estimate")
    expected, summary = encode_outputs(result), str(result.summary())
    # The other fits attempt some tables again, to find them unavailable.
    if loaded._fitted.rows is not None and loaded._fitted.estimate.method.link.is_differentiable:
        monkeypatch.setattr(Estimate, "compute_once", lambda self, key, compute: self.cache[key])
    assert_same_outputs(encode_outputs(loaded), expected)
    assert str(loaded.summary()) == summary


@pytest.mark.parametrize("name", CASE_NAMES)
def test_pickle_names_only_the_public_class(name):
    content = pickle.dumps(result := get_fit(name))
    names = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    assert {name for name in names if name.startswith(("adrstats", "pandas", "statsmodels"))} == {"adrstats"}
    assert pickle.loads(content).predict(FRAME).equals(result.predict(FRAME))


def test_cases_cover_every_registered_type_and_cached_value():
    states = [get_fit(name).__getstate__()["estimate"] for name in CASE_NAMES]
    nodes = [(key_path, value) for state in states for key_path, value in iterate_nodes(state) if key_path]

    def collect_names(key):
        return {
            value for key_path, value in nodes if key_path[0] == "models" and key_path[2:] == (key, "name")
        }

    assert collect_names("family") == set(FAMILIES)
    assert collect_names("index") == set(INDEX_MAPS)
    assert collect_names("link") == {"kernel", "spline", "holder"}
    assert {state["fit"]["index_class"] for state in states} == {*INDEX_CLASSES, "custom"}
    keys = {key_path[-1].partition(" ")[0] for key_path, _ in nodes if key_path[-2:-1] == ("cache",)}
    assert keys | {"model"} == set(CODECS)


def test_every_cache_key_in_the_source_has_a_codec():
    package, keys = Path(adr.__file__).parent, set()
    for path in (*package.glob("_estimation/**/*.py"), *package.glob("_results/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Attribute(attr="compute_once"), [key, *_]) | ast.Subscript(
                    ast.Attribute(attr="cache"), key
                ):
                    texts = (each.value for each in ast.walk(key) if isinstance(each, ast.Constant))
                    keys.update(word for text in texts for word in str(text).split()[:1])
    assert keys == set(CODECS)


def test_unknown_cache_key_is_an_error():
    result = adr.fit("y ~ a", FRAME, dim=0)
    result._fitted.estimate.cache["novelty"] = 1.0
    with pytest.raises(adr.StorageError, match="novelty"):
        pickle.dumps(result)


def test_schema_lists_every_setting_and_status():
    settings = RULES | LINK_SETTINGS
    expected = {kind: tuple(field.name for field in dataclasses.fields(settings[kind])) for kind in settings}
    assert dict(SETTING_PARAMETERS) == expected
    assert set(STATUSES.values()) == set(Status)


def test_shared_objects_are_saved_once():
    estimate = reload_result(get_fit("ensemble"))._fitted.estimate
    assert estimate.model is estimate.stack.members[0].model
    for member in estimate.stack.members:
        assert member.data is estimate.data and member.scaling is estimate.scaling
        assert member.cache["posterior"].linearization.model is member.model


def test_model_beyond_the_path_is_saved():
    result = adr.fit("y ~ a + b + c", FRAME, dim=1)
    expected = result.predict(FRAME, dim=3)
    assert reload_result(result.remove_data()).predict(FRAME, dim=3).equals(expected)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {"linear": "a + g"}),
        ("y ~ a + b", {"select": adr.CrossValidation(2), "link": adr.Smooth(k=np.int64(9)), "sparse": True}),
        ("y ~ a + b", {"weights": "w", "groups": "site", "offset": "c", "subset": "c > -1", "dim": 1}),
        ("cbind(w, 3 - w) ~ a + b", {"family": sm.families.Binomial(sm.families.links.CLogLog()), "dim": 1}),
        ("y ~ a + b", {"index": PowerIndex(np.log, (1, 1))}),
        *(CASES[name] for name in ("multinomial", "cox", "random_intercept")),
    ],
)
def test_loaded_fit_computes_the_same_tables_from_its_rows(formula, options):
    result = adr.fit(formula, FRAME, **options)
    loaded = reload_result(result)
    assert_same_outputs(encode_outputs(loaded), encode_outputs(result), rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(loaded.update().resid, result.resid, atol=1e-6)


def test_large_fit_orders_its_rows_again(monkeypatch):
    monkeypatch.setattr("adrstats._estimation.data.BOUNDED_SAMPLE_SIZE", 20_500)
    result = adr.fit("y ~ a + b", make_case_frame("large"), dim=1)
    loaded = reload_result(result)
    assert len(loaded._fitted.estimate.sample) < loaded.nobs
    pd.testing.assert_frame_equal(loaded.coefficients(), result.coefficients())


def test_partitions_beyond_the_sample_are_saved_without_rows(monkeypatch):
    monkeypatch.setattr("adrstats._results.fitting.BOUNDED_SAMPLE_SIZE", 20_500)
    result = adr.fit("y ~ a + b", make_case_frame("large dask"), dim=1)
    assert result._fitted.is_partitioned
    loaded = reload_result(result)
    assert loaded._fitted.rows is None and loaded.nobs == 21_000
    assert loaded.get_slopes().equals(result.get_slopes())
    assert loaded.get_prediction(FRAME).summary_frame().equals(result.get_prediction(FRAME).summary_frame())


def test_outliers_keep_their_labels():
    with pytest.warns(adr.ADRWarning, match="row car 3"):
        result = adr.fit("mistyped ~ a + b", FRAME.rename(index="car {}".format), dim=1)
    assert reload_result(result).outliers.tolist() == ["car 3"]


def test_ensemble_computes_its_intervals_from_the_loaded_rows():
    state = (result := get_fit("ensemble")).__getstate__()
    for member in state["estimate"]["fit"]["stack"]["members"]:
        member["cache"] = {}
    loaded = adr.Results(decode_fitted(state))
    np.testing.assert_allclose(loaded.get_prediction().se_mean, result.get_prediction().se_mean, rtol=1e-6)


def test_member_of_an_ensemble_is_saved_alone():
    member = list(get_fit("ensemble").members.values())[-1]
    assert reload_result(member).predict(FRAME).equals(member.predict(FRAME))


def test_loaded_fit_keeps_the_arrays_that_it_was_given():
    arrays = {"weights": FRAME.w.to_numpy(), "offset": FRAME.c, "groups": list(FRAME.site)}
    result = adr.fit("y ~ a + b + offset(share / 9)", FRAME, subset=FRAME.c < 1, dim=1, **arrays)
    pd.testing.assert_frame_equal(reload_result(result).update().coefficients(), result.coefficients())


def test_fit_predicts_identically_in_a_new_process(tmp_path):
    cars, knee, squash = adr.datasets.load("auto_mpg"), 75, expit
    formula = "log(mpg) ~ center(weight) + bs(horsepower, df=4) + poly(acceleration, 2) + origin"
    result = adr.fit(formula, cars, linear="squash(model_year - knee)", dim=1)
    del knee, squash
    result.save(tmp_path / "fit.adr")
    (tmp_path / "fit.pickle").write_bytes(pickle.dumps(result))
    joblib.dump(result, tmp_path / "fit.joblib")
    subprocess.run([sys.executable, "-c", LOADING_SCRIPT], cwd=tmp_path, check=True)
    predictions = joblib.load(tmp_path / "predictions")
    assert [values.equals(result.predict(cars)) for values in predictions] == [True] * 3


def test_only_the_columns_of_the_formula_are_saved(tmp_path):
    private = "a variable of the caller's"
    result = adr.fit("y ~ a + b", FRAME.assign(patient=private, salary=123456.789), dim=1)
    result.save(tmp_path / "fit.adr")
    with zipfile.ZipFile(tmp_path / "fit.adr") as archive:
        contents = [pickle.dumps(result), b"".join(map(archive.read, archive.namelist()))]
    for trace in (private.encode(), b"patient", b"salary", np.float64(123456.789).tobytes()):
        assert not any(trace in content for content in contents)


def test_function_without_an_import_path_is_named_and_the_earlier_file_stays(tmp_path):
    get_fit("sdr").save(tmp_path / "fit.adr")
    squash = np.vectorize(erf)  # noqa: F841
    result = adr.fit("y ~ a + squash(b)", FRAME, dim=1)
    for save in (lambda: result.save(tmp_path / "fit.adr"), lambda: pickle.dumps(result)):
        with pytest.raises(adr.StorageError, match="squash"):
            save()
    assert adr.load(tmp_path / "fit.adr").predict().equals(get_fit("sdr").predict())


def test_index_attribute_without_an_import_path_is_named():
    result = adr.fit("y ~ a + b", FRAME, PowerIndex(lambda values: values, (1, 1)))
    with pytest.raises(adr.StorageError, match=r"PowerIndex\.transform"):
        pickle.dumps(result)
