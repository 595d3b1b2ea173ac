import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from adrstats import ADRWarning, DataError, FormulaError
from adrstats._formula import Design, Rows, update_formula


def test_nested_and_crossed_random_intercepts(build, data):
    design, rows = build("y ~ . + (1 | g/h)", linear="x + (1 | k) + (1 | h:g)")
    assert design.expanded == "y ~ a + b + (1 | g) + (1 | g:h)"
    assert design.variables == ("a", "b", "x")
    assert list(design.random_terms) == ["g", "g:h", "k"]
    assert design.random_terms["g:h"] == ("u:p", "u:q", "v:p", "v:q", "w:p", "w:q")
    expected_labels = data.g, data.g + ":" + data.h, data.k.astype(str)
    for levels, codes, expected in zip(
        design.random_terms.values(), rows.random_codes.T, expected_labels, strict=True
    ):
        assert_array_equal(np.array(levels)[codes], expected)
    loaded, frame = Design.from_state(design.to_state()), Rows.from_state(rows.to_state()).frame
    assert_array_equal(loaded.encode(frame).random_codes, rows.random_codes)


@pytest.mark.parametrize("site", ["k", "factor(k)"])
def test_new_missing_and_absent_levels_have_code_minus_one(build, site):
    design = build(f"y ~ a + (1 | {site}) + (1 | g:h)")[0]
    new = pd.DataFrame({"a": [0, 0, 0, None, 0], "k": [2, "new", None, 1, 9], "g": [*"vuzu", None], "h": "q"})
    assert design.encode(new).random_codes.tolist() == [[1, 3], [-1, 1], [-1, -1], [-1, -1]]
    assert design.encode({"a": 0, "k": 2.0, "g": "u"}).random_codes.tolist() == [[1, -1]]
    assert design.encode(new[:0]).random_codes.shape == (0, 2)


def test_no_groupings(build, data):
    design, rows = build("y ~ a")
    new = design.encode(data[:3])
    assert (design.random_terms, design.strata_levels, rows.strata, new.strata) == ({}, (), None, None)
    assert (rows.random_codes.shape, new.random_codes.shape) == ((60, 0), (3, 0))


def test_thousands_of_long_identifiers_stay_distinct(build):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(20_000) // 4)
    frame = pd.DataFrame({"y": rng.normal(size=20_000), "id": 2**60 + codes})
    design, rows = build("y ~ (1 | id)", frame)
    assert_array_equal(rows.random_codes[:, 0], codes)
    assert_array_equal(design.encode(rows.frame).random_codes[:, 0], codes)


def test_row_with_a_missing_group_is_dropped(build, data):
    assert build("y ~ a + (1 | g)", data.assign(g=data.g.mask(data.index < 2)))[1].missing_count == 2


def test_strata(build, data):
    frame = data[["y", "a", "g", "h"]]
    design, rows = build("Surv(y) ~ . + strata(g)", frame, linear="strata(h)", response_kind="survival")
    assert (design.expanded, design.variables) == ("Surv(y) ~ a + strata(g)", ("a",))
    assert_array_equal(np.array(design.strata_levels)[rows.strata], data.g + ":" + data.h)
    assert_array_equal(build("Surv(y) ~ a + strata(g, h)", response_kind="survival")[1].strata, rows.strata)
    loaded = Design.from_state(design.to_state())
    new = loaded.encode({"a": [0, 0], "g": ["w", None], "h": ["p", "p"]})
    assert (new.strata.tolist(), new.complete.tolist()) == ([4], [True, False])
    assert loaded.encode(frame[:0]).strata.shape == (0,)
    with pytest.raises(DataError, match="'g:h' has a stratum that the fit has not seen: 'z:p'"):
        loaded.encode({"a": 0, "g": "z", "h": "p"})
    with pytest.raises(DataError, match="lack 'h'"):
        loaded.encode({"a": 0, "g": "u"})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ (1 + a | g)", "Random slopes are not supported"),
        ("y ~ (0 + a || g)", "Random slopes are not supported"),
        ("y ~ a + 1 | g", "in brackets"),
        ("y ~ (1 | 1)", "needs a grouping column"),
        ("y ~ a:(1 | g)", "cannot be part of an interaction"),
        ("y ~ (1 | gg)", "Did you mean 'g'"),
        ("y ~ a + strata(g)", 'family="cox"'),
        ("y ~ a + cluster(g)", "groups="),
    ],
)
def test_unsupported_terms_are_explained(build, formula, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        build(formula)


def test_one_group_is_refused(build):
    with pytest.raises(DataError, match="'g' is 'u' in every row"):
        build("y ~ a + (1 | g)", subset="g == 'u'")


@pytest.mark.parametrize(("terms", "options"), [("a + (1 | g)", {}), ("a", {"groups": "g"})])
@pytest.mark.parametrize(("label", "message"), [("U", "differ only in case"), ("?", "missing values")])
def test_suspect_group_labels_warn(build, data, terms, options, label, message):
    with pytest.warns(ADRWarning, match=f"'g' has .*{message}"):
        build(f"y ~ {terms}", data.assign(g=data.g.mask(data.index == 0, label)), **options)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (". ~ . - b", "a + strata(h) + (1 | g)"),
        (". ~ .^2", "a + b + a:b + strata(h) + (1 | g)"),
        (". ~ . - (1|g) + (1 | k)", "a + b + strata(h) + (1 | k)"),
        (". ~ . - strata(h)", "a + b + (1 | g)"),
        (". ~ x", "x"),
    ],
)
def test_update_keeps_groupings(build, change, expected):
    design = build("Surv(y) ~ a + strata(h) + (1 | g) + b", response_kind="survival")[0]
    assert update_formula(design, change) == f"Surv(y) ~ {expected}"
