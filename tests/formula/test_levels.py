import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from adrstats import ADRWarning, DataError
from adrstats._formula import Design, Rows


@pytest.mark.parametrize("function", ["factor", "C", "as.character", "ordered", "interaction"])
@pytest.mark.parametrize(
    "codes",
    [
        pd.Series(["1.1", "1.10", "01.1"]),
        pd.Series([2**60, 2**60 + 1, 2**60 + 2]),
        pd.Series([2**60, 2**60 + 1, 2**60 + 2], dtype="Int64"),
        pd.Series([2**70, 2**70 + 1, 2**70 + 2]),
        pd.Series([str(2**60 + k) for k in range(3)]),
    ],
)
def test_distinct_codes_stay_distinct(build, data, function, codes):
    frame = data.assign(code=codes.array.take(np.arange(60) % 3))
    design, rows = build(f"y ~ {function}(code)", frame)
    assert len(np.unique(rows.x, axis=0)) == 3
    assert sorted(map(str, design.get_variable_levels("code"))) == sorted(map(str, codes))
    assert_array_equal(design.encode(frame[1:2]).x, rows.x[1:2])


@pytest.mark.parametrize(
    "terms",
    ["factor(code)", "code + C(code):a", "I(code == '1.10') + I(code > 1.5)", "I(g < 'v')", "I(g + '_')"],
)
def test_saved_rows_give_the_same_design_again(build, data, terms):
    design, rows = build(f"y ~ {terms}", data.assign(code=["1.1", "1.10", "02"] * 20))
    refitted, refitted_rows = build(design.formula, Rows.from_state(rows.to_state()).frame)
    assert refitted.index == design.index
    assert_array_equal(refitted_rows.x, rows.x)


def test_numbers_match_text_codes_but_other_text_does_not(build, data):
    design = build("y ~ factor(code)", data.assign(code=["01", "02", "1.5"] * 20))[0]
    assert design.encode({"code": [2, 1.5, 1]}).x.tolist() == [[0, 1], [1, 0], [0, 0]]
    with pytest.raises(DataError, match=r"has not seen: '1\.50'"):
        design.encode({"code": ["1.50"]})
    assert build("y ~ factor(k)")[0].encode({"k": ["2.0"]}).x.tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize(
    "term", ["factor(dose)", "factor(dose, c(0.7, 0.1, 0.2))", "I(dose <= 0.1)", "I(dose == 0.2)"]
)
def test_single_precision_values_equal_their_decimals(build, data, term, dtype):
    double = data.assign(dose=[0.1, 0.2, 0.7] * 20)
    single = double.astype({"dose": dtype})
    (expected_design, expected), (design, rows) = build(f"y ~ {term}", double), build(f"y ~ {term}", single)
    assert design.index == expected_design.index
    for actual in rows, design.encode(double), expected_design.encode(single):
        assert_array_equal(actual.x, expected.x)


def test_levels_that_differ_by_rounding_error_are_one(build, data):
    design = build("y ~ factor(v)", data.assign(v=[0.1 + 0.2, 0.3, 1.0] * 20))[0]
    assert design.index.columns == ("factor(v)[T.1]",)


def test_success_is_the_second_level_in_dictionary_order(build, data):
    assert build("h ~ a", data.assign(h=["Yes", "no"] * 30), response_kind="binomial")[0].success == "Yes"


def test_new_text_gets_the_fitted_order_labels_and_codes(build, data):
    frame = data.assign(g=pd.Categorical(data.g, ["w", "v", "u"], ordered=True))
    formula = "y ~ I(g > 'v'):a + as.integer(g):b + factor(h, labels=c('z', 'y')) + cut(x, 2)"
    design, rows = build(formula, frame)
    assert_array_equal(Design.from_state(design.to_state()).encode(data[57:58]).x, rows.x[57:58])
    assert not design.encode(data[:1].assign(x=99)).complete.any()


def test_intervals_are_labelled_as_in_r(build):
    design = build("y ~ cut(k, c(0, 1, 2.5, Inf), include.lowest=TRUE):a")[0]
    assert [name.partition("TRUE)")[2] for name in design.index.columns] == [
        "[[0,1]]:a",
        "[(1,2.5]]:a",
        "[(2.5,Inf]]:a",
    ]


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("marker", ["-", "?", "N/A ", "n.a.", "#DIV/0!", "NULL", "."])
def test_markers_of_missing_values_warn(build, data, marker, dtype):
    frame = data.assign(g=data.g.mask(data.index < 2, marker).astype(dtype))
    with pytest.warns(ADRWarning, match=f"'g' has levels that look like .*{re.escape(marker.strip())}"):
        build("y ~ g", frame)
    with warnings.catch_warnings(action="error"):
        assert len(build("y ~ factor(g)", frame)[0].index.columns) == 3


@pytest.mark.parametrize("variant", ["U", "u.", "\x1b[32mu\x1b[0m", "<b>u</b>&nbsp;", "**u**"])
def test_decorated_copies_of_a_level_warn(build, data, variant):
    with pytest.warns(ADRWarning, match="'g' has the levels"):
        build("y ~ g", data.assign(g=data.g.mask(data.index == 0, variant)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("levels", [["-", "+", "++"], ["A", "A*", "A-"], ["#1", "#2", "none"]])
def test_ordinary_levels_do_not_warn(build, data, levels):
    assert len(build("y ~ g", data.assign(g=levels * 20))[0].index.columns) == 2
