"""SIR, SAVE and pHd against R's dr 3.0.11. dr.json says how its numbers were made."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from adrstats._classical import classical
from adrstats._classical.inverse import slice_response

DIRECTORY = Path(__file__).parent
REFERENCE = json.loads((DIRECTORY / "dr.json").read_text())
PRODUCT = pd.read_csv(DIRECTORY / "product.csv")
DATA = {"product": PRODUCT, "tied": PRODUCT.assign(y=np.floor(2 * PRODUCT["y"]))}
CALLS = {
    "sir": {"method": "sir", "nslices": 8},
    "save": {"method": "save", "nslices": 8},
    "phdy": {"method": "phd", "residuals": False},
    "phdres": {"method": "phd"},
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("method", CALLS)
def test_matches_dr(data, method):
    res, expected = classical("y ~ .", DATA[data], **CALLS[method]), REFERENCE[data][method]
    assert_allclose(res.eigenvalues, expected["eigenvalues"], atol=1e-9)
    actual_values, expected_values = res.directions().to_numpy(), np.array(expected["directions"])
    assert_allclose(
        actual_values * np.sign(np.sum(actual_values * expected_values, axis=0)), expected_values, atol=1e-8
    )
    assert list(res.slice_sizes or []) == expected.get("slice_sizes", [])
    for name in expected.keys() & {"dimension_tests", "coordinate_tests"}:
        table = getattr(res, name)()
        for column, values in expected[name].items():
            assert_allclose(table[column], np.array(values, dtype=float), rtol=1e-7, atol=1e-12)


def test_conditional_and_joint_coordinate_tests():
    """From dr.coordinate.test(fit, ~ . - x3, d = 2) and dr.coordinate.test(fit, ~ . - x3 - x5)."""
    columns, pair = ["statistic", "pvalue"], "y ~ x1 + x2 + x4 + x6 + x7 + x8 + x9 + x10 + cbind(x3, x5)"
    single = classical("y ~ .", PRODUCT, nslices=8).coordinate_tests(dim=2)
    assert_allclose(single.loc["x3", columns], [12.4466324, 0.0002162277665])
    sir = classical(pair, PRODUCT, nslices=8)
    assert_allclose(sir.coordinate_tests().iloc[-1][columns], [35.37661758, 0.0004048825101])
    assert_allclose(sir.coordinate_tests(dim=2).iloc[-1][columns], [20.10914864, 1.746736265e-05])
    save = classical(pair, PRODUCT, "save", nslices=8)
    assert_allclose(save.coordinate_tests().iloc[-1], [11.21620955, 21, 0.958409073, 0.9730592024])


def test_independence_test():
    """From dr.test with the response in reverse order, where the p-value is not 0."""
    tests = classical("y ~ .", PRODUCT.assign(y=PRODUCT["y"].to_numpy()[::-1]), "phd").dimension_tests()
    assert_allclose(tests.loc[0], [55.88087213, 55, 0.4415350673, 0.3979081304, 0.4268216323])


@pytest.mark.parametrize(
    ("counts", "nslices", "sizes"),
    [
        ([1] * 402, 8, [50] * 7 + [52]),
        ([1] * 403, 8, [50] * 8 + [3]),
        ([1] * 30, 8, [3] * 10),
        ([1] * 10, 8, [1] * 7 + [3]),
        ([1, 50, 2, 47], 4, [1, 50, 2, 47]),
        ([24, 2, 24, 2, 24, 2, 22], 4, [26, 26, 26, 22]),
        ([26, 26, 26, 10, 15, 1, 1, 1], 4, [26, 26, 26, 28]),
        ([90, 2, 2, 2, 2, 2], 4, [90, 10]),
    ],
)
def test_slices(counts, nslices, sizes):
    """From dr.slices."""
    y = np.repeat(np.arange(len(counts)), counts)
    assert slice_response(y, nslices).tolist() == np.repeat(np.arange(len(sizes)), sizes).tolist()
