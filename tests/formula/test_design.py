import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adrstats import DataError, FormulaError
from adrstats._formula import Design, Rows, find_independent_columns, read_frame


def test_column_variables(build):
    design = build("y ~ log(x) + h + a:h + I(a * b)", linear="poly(k, 2)")[0]
    assert design.get_column_variables("index") == [("x",), ("h",), ("a", "b"), ("a", "h"), ("a", "h")]
    assert design.get_column_variables("linear") == [("k",), ("k",)]


def test_factor_variables_and_their_levels(build, data):
    frame = data.assign(flag=data.b > 0, j=data.k % 3, code=np.where(data.x > 3, "1.10", "1.1"))
    formula = "y ~ C(k, Treatment(3)) + relevel(g, 'w') + flag + I(h == 'p'):a + factor(j):x + j + cut(b, 2)"
    fitted = build(formula, frame, linear="C(code):a")[0]
    expected = {"k": (3, 1, 2, 4, 5), "g": ("w", "u", "v"), "flag": (False, True), "h": ("p", "q")}
    for design in fitted, Design.from_state(fitted.to_state()), pickle.loads(pickle.dumps(fitted)):
        levels = {name: design.get_variable_levels(name) for name in design.factor_variables}
        assert levels == expected | {"code": ("1.1", "1.10")}
        for name, values in levels.items():
            new = design.encode(frame.iloc[[0] * len(values)].assign(**{name: values}))
            assert len(np.unique(np.hstack([new.x, new.z]), axis=0)) == len(values)
    with pytest.raises(FormulaError, match="'a' is not a factor"):
        fitted.get_variable_levels("a")


def test_weights_of_new_rows(build):
    design = build("cbind(k, 5 - k + x) ~ a", weights="1 / y", response_kind="binomial")[0]
    design = Design.from_state(design.to_state())
    new = pd.DataFrame({"y": [2, None, 4], "k": [1, 2, 3], "x": [1, 1, 3], "n": [0, 7, 8]})
    assert_array_equal(design.encode_weights(new), [3, np.nan, 2])
    assert_array_equal(design.encode_weights(new[["y", "k"]]), [0.5, np.nan, 0.25])
    assert_array_equal(design.encode_weights(new[["k", "x"]]), [6, 6, 8])
    assert_array_equal(design.encode_weights(new[["n"]]), [1, 1, 1])
    assert_array_equal(design.encode_weights(new, "n"), [np.nan, 7, 8])
    assert_array_equal(design.encode_weights(new, "c * y", namespace={"c": 2}), [4, np.nan, 8])
    assert_array_equal(design.encode_weights(new, 2), [2, 2, 2])
    assert_array_equal(design.encode_weights(new, new.k[::-1]), [1, 2, 3])
    with pytest.raises(DataError, match="cannot be negative"):
        design.encode_weights(new, -1)
    with pytest.raises(FormulaError, match="In weights=: There is no column 'w'"):
        design.encode_weights(new, "w")


def test_weights_keep_the_summaries_of_the_fit(build, data):
    design, rows = build("y ~ a", weights="x / mean(x)")
    assert_allclose(design.encode_weights(data[:2]), rows.weights[:2])
    assert_allclose(design.encode_weights(data[:2], "x / mean(x)"), rows.weights[:2])


def test_offset_of_new_rows_may_be_an_expression(build):
    design = build("y ~ a", offset="log(x / unit)", namespace={"unit": 2})[0]
    new = design.encode({"a": [0, 0, 0], "t": [2, None, 8]}, offset="log2(t / unit)")
    assert (new.offset.tolist(), new.complete.tolist()) == ([0, 2], [True, False, True])
    assert design.without_offset().encode({"a": 0}).offset is None


def test_design_from_columns(data):
    design = Design.from_state(Design.from_columns(np.array(["a", "b"], dtype=object)).to_state())
    assert design.index.terms == {"a": (0,), "b": (1,)}
    assert design.get_column_variables("index") == [("a",), ("b",)]
    assert_array_equal(design.encode(data).x, data[["a", "b"]])


def test_independent_columns_of_many_rows():
    x = np.random.default_rng(0).normal(size=(5000, 4))
    assert find_independent_columns(x).all()
    x[:, 2] = x[:, 0] - x[:, 1]
    assert find_independent_columns(x).tolist() == [True, True, False, True]
    x[1, 2] += 1  # in a row that a subsample lacks
    assert find_independent_columns(x).all()


@pytest.mark.parametrize("indices", [[7, 2, 2], slice(5, 9), np.arange(60) % 7 == 1])
def test_take_rows(build, indices):
    design, rows = build("y ~ a + g + (1 | k)", linear="b", weights="x", offset="a", groups="g")
    taken = Rows.from_state(rows.take(indices).to_state())
    pd.testing.assert_frame_equal(taken.frame, rows.frame.iloc[indices], check_categorical=False)
    for name in "y", "x", "z", "weights", "offset", "random_codes", "positions":
        assert_array_equal(getattr(taken, name), getattr(rows, name)[indices])
    assert_array_equal(taken.groups, pd.factorize(taken.frame.g)[0])
    assert_array_equal(design.encode(taken.frame).x, taken.x)


def test_remembered_values_cover_every_part(build, data):
    namespace = {"p": 2, "q": 3, "r": 4, "cutoff": 1.5, "unused": 0}
    design = build("I(y > cutoff) ~ I(a^p)", namespace=namespace, linear="I(b^q)", weights="x^r")[0]
    assert dict(Design.from_state(design.to_state()).remembered_values) == {
        "p": 2,
        "q": 3,
        "r": 4,
        "cutoff": 1.5,
    }
    assert build("f(y) ~ a", namespace={"f": lambda y: y + 1})[0].to_state()["response_values"] == {}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, dict])
def test_frame_handle_ignores_later_changes(build, data, container):
    original = container({"y": data.y.to_numpy(copy=True), "a": data.a.to_numpy(copy=True)})
    handle = read_frame(original)
    if container is dict:
        original["a"][0] = 99
    else:
        (original.loc if container is pd.DataFrame else original)[0, "a"] = 99.0
    assert_array_equal(build("y ~ .", handle)[1].x[:, 0], data.a)


@pytest.mark.parametrize("missing_count", [0, 1])
def test_numeric_columns_are_copied_once(build, missing_count):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 21))).add_prefix("v")
    frame.iloc[:missing_count, 3] = np.nan
    tracemalloc.start()
    rows = build("v0 ~ .", frame)[1]
    shares_memory, peak = np.shares_memory(rows.frame.v5, rows.x), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shares_memory
    assert peak < 1.4 * rows.x.nbytes
