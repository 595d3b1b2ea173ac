"""Designs against R's model.matrix, on the formulas that r_reference/record.py generated and recorded."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from adrstats._formula import build_design
from adrstats._formula.levels import sort_labels

REFERENCE = json.loads(
    gzip.decompress((Path(__file__).parent / "r_reference/reference.json.gz").read_bytes())
)
CASES = REFERENCE["cases"]


def make_frame(columns):
    dtypes = {
        name: pd.CategoricalDtype(levels, name == "grade") for name, levels in REFERENCE["categories"].items()
    }
    return pd.DataFrame(columns).astype(dtypes)


DATA, NEW_DATA = make_frame(REFERENCE["data"]), make_frame(REFERENCE["new"])


def add_intercept(x):
    return np.column_stack([np.ones(len(x)), x])


def test_reference_is_large():
    assert len({case["formula"] for case in CASES}) >= 700
    assert sum("predictions" in case for case in CASES) >= 500


def test_text_sorts_as_in_r():
    assert sort_labels(sorted(REFERENCE["text"])) == REFERENCE["text"]


@pytest.mark.filterwarnings("ignore::adrstats.ADRWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_design_matches_r(case):
    design, rows = build_design(case["formula"], DATA, namespace={}, subset=case["subset"])
    assert sorted(set(DATA.index) - set(rows.positions)) == case["dropped_rows"]
    x, probe = add_intercept(rows.x), np.array(REFERENCE["probe"])[rows.positions]
    norms = np.linalg.norm(x, axis=0)
    coefficients = np.linalg.lstsq(x / norms, probe)[0] / norms
    tolerance = {"rtol": 1e-7 + 1e-13 * case["condition"], "atol": 1e-7}
    assert x.shape[1] == case["rank"]
    assert_allclose(np.sum((probe - x @ coefficients) ** 2), case["residual_sum"], **tolerance)
    assert_allclose(rows.y @ probe, case["response_sum"], **tolerance)
    assert_allclose(0 if rows.offset is None else rows.offset @ probe, case["offset_sum"], **tolerance)
    if "column_sums" in case and not design.index.aliased:
        assert_allclose(probe @ rows.x, case["column_sums"], **tolerance)
    assert_allclose(design.encode(DATA.iloc[rows.positions[:2]]).x, rows.x[:2], atol=1e-10)

    if "predictions" in case:
        expected = {i: value for i, value in enumerate(case["predictions"]) if value != "undetermined"}
        new = design.encode(NEW_DATA.iloc[list(expected)])
        assert new.complete.tolist() == [value is not None for value in expected.values()]
        values = [value for value in expected.values() if value is not None]
        assert_allclose(add_intercept(new.x) @ coefficients, values, **tolerance)
