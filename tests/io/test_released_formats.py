"""Files that releases wrote. `tests.io.recording` says how to add those of a new format."""

import gzip
import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from adrstats._io.archive import read_archive
from adrstats._results.storage import decode_fitted
from tests.io.helpers import assert_same_outputs, reload_result
from tests.io.recording import FORMAT_1_CASES, encode_outputs, make_far_frame, make_frame

DIRECTORY = Path(__file__).parent
PATHS = sorted(DIRECTORY.glob("format-*/*.adr"))
# The last digits depend on the processor.
TOLERANCES = {"rtol": 1e-6, "atol": 1e-10}


@cache
def read_outputs(directory):
    return json.loads(gzip.decompress((directory / "outputs.json.gz").read_bytes()))


def read_format_1_state(name):
    return read_archive(DIRECTORY / "format-1" / f"{name}.adr")


def load_state(state):
    return adr.Results(decode_fitted(state))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_fit_gives_its_recorded_outputs_also_after_saving_again(path):
    result, expected = adr.load(path), read_outputs(path.parent)[path.stem]
    for loaded in (result, reload_result(result)):
        assert_same_outputs(encode_outputs(loaded, expected), expected, **TOLERANCES)


@pytest.mark.parametrize("name", ["additive", "auto", "holder", "linear_only", "reweighted", "removed"])
def test_format_1_fit_has_a_summary(name):
    result = load_state(read_format_1_state(name))
    assert ("Held-out fit" in str(result.summary())) == (name != "removed")


@pytest.mark.parametrize(
    "path", sorted(DIRECTORY.glob("format-*/*.pickle")), ids=lambda path: path.parent.name
)
def test_pickle_gives_its_recorded_outputs(path):
    result, expected = pickle.loads(path.read_bytes()), read_outputs(path.parent)[path.stem]
    assert_same_outputs(encode_outputs(result, expected), expected, **TOLERANCES)


@pytest.mark.parametrize("name", FORMAT_1_CASES)
def test_format_1_fit_extrapolates_as_its_release_did(name):
    """The table holds `predict(make_far_frame())` of adrstats 0.1.0 for each of its files."""
    expected = pd.read_csv(DIRECTORY / "format-1-extrapolation.csv")[name]
    assert_allclose(load_state(read_format_1_state(name)).predict(make_far_frame()), expected, rtol=1e-6)


def test_format_1_fit_of_real_data_loads():
    result, cars = adr.load(DIRECTORY / "format-1-auto-mpg.adr"), adr.datasets.load("auto_mpg")[::40]
    outputs = result.get_prediction(cars).summary_frame().join(result.transform(cars))
    assert_allclose(outputs, pd.read_csv(DIRECTORY / "format-1-auto-mpg.csv", index_col=0), rtol=1e-7)
    assert result.update(dim=1).nobs == result.nobs


@pytest.mark.parametrize("name", ["groups", "ppr", "warped", "quadratic", "neural", "custom", "trials"])
def test_format_1_fit_computes_the_tables_that_it_did_not_store(name):
    stored, result = (
        load_state(read_format_1_state(name)),
        load_state(read_format_1_state(name) | {"kept": {}}),
    )
    errors = [each.get_prediction().se_mean.median() for each in (result, stored)]
    assert 0.5 < errors[0] / errors[1] < 2
    assert result.rsquared == pytest.approx(stored.rsquared) and result.aic == pytest.approx(stored.aic)
    assert np.isfinite(result.get_slopes()).all(axis=None)


def test_format_1_fit_supports_refits():
    result = load_state(read_format_1_state("single"))
    assert np.isfinite(result.get_validation().get_calibration()).all(axis=None)
    assert len(result.bootstrap(2).draws) == 2
    result = load_state(read_format_1_state("sdr"))
    assert result.transform(dim=3).shape == (90, 3)
    assert result.remove_data().risks.equals(result.risks)


def test_update_of_a_format_1_fit_keeps_every_row():
    frame = make_frame()
    assert load_state(read_format_1_state("removed")).update(data=frame.assign(y=frame.mistyped)).nobs == 90


def test_format_1_values_that_the_fixtures_lack_are_migrated():
    state = read_format_1_state("cross_validated")
    state["path"]["dim"], models = 1, state["path"]["models"]
    state["kept"] = {
        "model 3": {"model": models[3]},
        "dimension 2": {"plain": np.array([[4.0, 2], [1.0, 2]])},
    }
    state["path"] |= {"models": models[:2], "criteria": state["path"]["criteria"][:2]}
    result, original = load_state(state), load_state(read_format_1_state("cross_validated"))
    assert result.predict(dim=3).equals(original.predict(dim=3))
    assert result.dimension_tests(2).statistic.tolist() == [4.0, 1.0]


def test_large_format_1_fit_sums_over_batches():
    estimate = decode_fitted(read_format_1_state("removed") | {"nobs": 20_001}).estimate
    assert estimate.path.refined is estimate.path.best
