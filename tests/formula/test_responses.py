import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from adrstats import ADRWarning, DataError, FormulaError
from adrstats._formula import has_survival_response


@pytest.fixture
def data(data):
    return data.assign(event=(data.b > 0) * 1, start=data.y / 2)


def test_several_responses(build, data):
    frame = data.assign(x=data.x.mask(data.index == 0))[["y", "x", "a"]]
    design, rows = build("cbind(y, size = log(x, 2)) ~ .", frame, response_kind="multivariate")
    assert (design.response_columns, design.index.columns) == (("y", "size"), ("a",))
    assert_array_equal(rows.y, np.column_stack([data.y, np.log(data.x) / np.log(2)])[1:])
    for response in "y", "cbind(y)":
        design, rows = build(f"{response} ~ a", response_kind="multivariate")
        assert (design.response_columns, rows.y.shape) == ((response,), (60,))


@pytest.mark.parametrize(
    ("kind", "response", "levels"),
    [
        ("nominal", "g", ("u", "v", "w")),
        ("nominal", "relevel(g, 'w')", ("w", "u", "v")),
        ("nominal", "k", (1, 2, 3, 4, 5)),
        ("nominal", "flag", (False, True)),
        ("nominal", "code", ("01", "02", "10")),
        ("nominal", "grade", ("w", "v", "u")),
        ("ordinal", "grade", ("w", "v", "u")),
        ("ordinal", "ordered(g, levels=c('v', 'w', 'u'))", ("v", "w", "u")),
        ("ordinal", "factor(g, levels=c('v', 'none', 'w', 'u'))", ("v", "w", "u")),
        ("ordinal", "k", (1, 2, 3, 4, 5)),
        ("ordinal", "ordered(k)", (1, 2, 3, 4, 5)),
    ],
)
def test_classes_are_codes_of_the_users_labels(build, data, kind, response, levels):
    frame = data.assign(
        flag=data.b > 0,
        code=data.g.map({"u": "10", "v": "02", "w": "01"}),
        grade=pd.Categorical(data.g, ["z", "w", "v", "u"], ordered=True),
    )
    design, rows = build(f"{response} ~ a", frame, response_kind=kind)
    assert repr(design.response_levels) == repr(levels)
    assert rows.y.dtype == float
    assert_array_equal(np.array(levels)[rows.y.astype(int)], frame[list(rows.frame)[-1]])


def test_variant_spellings_of_a_class_warn(build, data):
    with pytest.warns(ADRWarning, match="'g' has the levels 'u' and 'U'"):
        build("g ~ a", data.assign(g=data.g.mask(data.index == 0, "U")), response_kind="nominal")


@pytest.mark.parametrize("kind", ["numeric", "binomial"])
def test_variant_spellings_of_a_binary_response_are_named(build, data, kind):
    with pytest.raises(DataError, match="'yes' and 'Yes', which differ only in case"):
        build("g ~ a", data.assign(g=["Yes", "no", "yes"] * 20), response_kind=kind)


@pytest.mark.parametrize(
    "response",
    [
        "Surv(y, event)",
        "Surv(y, event + 1)",
        "Surv(y, b > 0)",
        "Surv(event = event, time = y)",
        "Surv(time = y, event)",
        "survival::Surv(y, event, type = 'right')",
    ],
)
def test_right_censored_times(build, data, response):
    assert has_survival_response(f"{response} ~ a")
    rows = build(f"{response} ~ a", response_kind="survival")[1]
    assert_array_equal(rows.y, np.column_stack([np.full(60, -np.inf), data.y, data.event]))


def test_counting_process_and_uncensored_times(build, data):
    for response in "Surv(start, y, event)", "Surv(time = start, time2 = y, event = event)":
        design, rows = build(f"{response} ~ .", data[["start", "y", "event", "a"]], response_kind="survival")
        assert_array_equal(rows.y, data[["start", "y", "event"]])
        assert design.index.columns == ("a",)
    assert_array_equal(build("Surv(y) ~ a", response_kind="survival")[1].y[:, 2], np.ones(60))


@pytest.mark.parametrize("formula", ["y ~ Surv", "Surv ~ a", "Surv(y) + 1 ~ a", "a", None])
def test_other_responses_are_not_survival(formula):
    assert not has_survival_response(formula)


@pytest.mark.parametrize(
    ("kind", "response", "error", "message"),
    [
        ("numeric", "Surv(y, event)", FormulaError, 'family="cox"'),
        ("numeric", "cbind(y, x, b)", FormulaError, 'family="gaussian"'),
        ("binomial", "cbind(y, x, b)", FormulaError, 'family="gaussian"'),
        ("nominal", "cbind(k, event)", FormulaError, 'family="binomial"'),
        ("multivariate", "cbind(y, y)", FormulaError, "lists a column twice"),
        ("multivariate", "cbind(y, a)", FormulaError, "'a' is also on the right"),
        ("multivariate", "cbind(y, )", FormulaError, "An argument is missing"),
        ("multivariate", "cbind(y, g)", DataError, "'g' is text"),
        ("multivariate", "cbind(y, 0 * x)", DataError, "'0 * x' is constant"),
        ("multivariate", "g", DataError, 'family="multinomial", or family="ordinal"'),
        ("binomial", "g", DataError, 'family="multinomial"'),
        ("nominal", "y", DataError, "'y' has 60 different values in 60 rows, so it looks continuous"),
        ("ordinal", "round(10 * x)", DataError, "looks continuous"),
        ("nominal", "as.character(y)", DataError, "identifier"),
        ("nominal", "I(y > 0)", DataError, "is constant"),
        ("ordinal", "g", DataError, "ordered(g, levels=c(...))"),
        ("ordinal", "ordered(g)", DataError, "ordered(g, levels=c(...))"),
        ("ordinal", "factor(g)", DataError, "no order"),
        ("survival", "y", FormulaError, "Surv(time, event)"),
        ("survival", "Surv(y, status = event)", FormulaError, "not supported"),
        ("survival", "Surv(start, y, type = 'interval2')", FormulaError, "censored on the right"),
        ("survival", "Surv(y, k %% 3)", DataError, "'k %% 3' holds '0', '1', '2'"),
        ("survival", "Surv(y, h)", DataError, "h == 'q'"),
        ("survival", "Surv(y, y < 0)", DataError, "no event"),
        ("survival", "Surv(k - 2, event)", DataError, "'k - 2' holds '-1'"),
        ("survival", "Surv(k, pmax(k, 5), event)", DataError, "later than 'k', but is not in"),
        ("survival", "Surv(g, event)", DataError, "'g' must hold numbers"),
    ],
)
def test_unsuitable_response_is_explained(build, kind, response, error, message):
    with pytest.raises(error, match=re.escape(message)):
        build(f"{response} ~ a", response_kind=kind)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("log(y)", ("log", "y")),
        ("np.log1p(y)", ("log1p", "y")),
        ("sqrt(`y`)", ("sqrt", "y")),
        ("y", None),
        ("log(y + 1)", None),
        ("log(y, 2)", None),
        ("exp(y)", None),
        ("log10(y)", None),  # the caller's own function
    ],
)
def test_response_transform(build, response, expected):
    assert build(f"{response} ~ a", namespace={"log10": lambda y: y})[0].response_transform == expected


def test_subset_without_events_is_refused_under_coding_one_two(build, data):
    with pytest.raises(DataError, match="every row is censored"):
        build(
            "Surv(y, event) ~ a",
            data.assign(event=data.event + 1),
            subset="event == 1",
            response_kind="survival",
        )
    assert build("Surv(y, event) ~ a", subset="event == 1", response_kind="survival")[1].y[:, 2].all()
