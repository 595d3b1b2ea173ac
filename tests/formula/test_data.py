import decimal
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adrstats import ADRError, ADRWarning, DataError, FormulaError

CONVERSIONS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object).where(d.notna(), None),
    "decimals": lambda d: d.assign(x=[decimal.Decimal(v) for v in d.x]),
    "numerals": lambda d: d.assign(a=[f" {v!r}" if v == v else "" for v in d.a]),
    "padded levels": lambda d: d.assign(g=d.g.where(d.b > 0, d.g + " ")),
    "unused categories": lambda d: d.assign(g=pd.Categorical(d.g, ["t", "u", "v", "w", "z"])),
    "dictionary": lambda d: d.assign(g=pd.arrays.ArrowExtensionArray(pa.array(d.g).dictionary_encode())),
    "sparse": lambda d: d.assign(a=pd.arrays.SparseArray(d.a)),
    "duplicated index": lambda d: d.set_axis([0, 1] * 30),
    "multi-level index": lambda d: d.set_index(["h", "g"]),
    "dict": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_dict("records"),
    "polars": pl.from_pandas,
    "lazy polars": lambda d: pl.from_pandas(d).lazy().with_columns(pl.col("g").cast(pl.Categorical)),
    "dask": lambda d: dd.from_pandas(d, npartitions=3),
    "arrow table": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", CONVERSIONS)
def test_every_dtype_and_container_gives_the_clean_result(build, data, form):
    incomplete = data.assign(a=data.a.mask(data.index == 3), g=data.g.mask(data.index == 5))
    incomplete["k"] = data.k.mask(data.index == 8)
    formula = "y ~ center(a) + log(x) + C(k) + g + I(k^2):b"
    clean_design, clean = build(formula, data.drop([3, 5, 8]))
    design, rows = build(formula, CONVERSIONS[form](incomplete))
    assert design.index == clean_design.index
    assert_allclose(rows.x, clean.x, rtol=1e-14)
    assert (rows.missing_count, rows.positions.tolist()) == (3, clean.labels.tolist())
    assert_allclose(clean_design.encode(CONVERSIONS[form](incomplete)).x, clean.x, rtol=1e-14)


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "bool[pyarrow]"])
def test_booleans_are_zero_and_one(build, data, dtype):
    frame = pd.DataFrame({"y": data.a > 0, "f": data.b > 0})
    design, rows = build("y ~ f", frame.astype(dtype))
    assert design.index == build("y ~ f", frame.astype(int))[0].index
    assert_array_equal(np.column_stack([rows.y, rows.x]), frame)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t.astype("datetime64[s]"),
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda t: t.dt.date,
        lambda t: t.dt.to_period("D"),
        lambda t: t.dt.strftime("%Y-%m-%d"),
        lambda t: t.astype("date32[pyarrow]"),
        lambda t: t - pd.Timestamp("1970-01-01"),
        lambda t: (t - pd.Timestamp("1970-01-01")).astype(object),
    ],
)
def test_dates_and_durations_are_days(build, data, form):
    days = 18000.0 + data.k.mask(data.index == 0)
    frame = data.assign(t=form(pd.to_datetime(days, unit="D")))
    design, rows = build("y ~ t + I(scale(t)^2)", frame)
    assert_array_equal(rows.x[:, 0], days[1:])
    assert_allclose(design.encode(rows.frame).x, rows.x)
    assert design.encode(frame[:1]).complete.tolist() == [False]


def test_dates_in_expressions(build, data):
    frame = data.assign(t=pd.date_range("2020-01-01", periods=60))
    rows = build("y ~ I(t - min(t)) + t.dt.month", frame, subset="t >= '2020-01-11'")[1]
    assert_array_equal(rows.x, np.column_stack([np.arange(50), frame.t.dt.month[10:]]))


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1, 1e9), (1e200, 0), (1, 0)])
def test_aliasing_does_not_depend_on_units(build, data, unit, origin):
    frame = data[["a", "b", "x"]].assign(sum=data.a + data.b, near=data.a + 1e-4 * data.k, one=1.0)
    design, rows = build("y ~ .", (frame * unit + origin).assign(y=data.y))
    assert design.index.aliased == ("sum", "one")
    assert_array_equal(rows.x, frame[["a", "b", "x", "near"]] * unit + origin)
    assert design.index.terms == {"a": (0,), "b": (1,), "x": (2,), "near": (3,)}


def test_aliasing_across_blocks_and_in_factors(build, data):
    frame = data.assign(twice=2 * data.a + 1, only="same", again=data.g)
    design, rows = build("y ~ a + b + only + g + again", frame, linear="twice + I(-twice)")
    assert design.linear.aliased == ("I(-twice)",)
    assert set(design.index.aliased) == {"a", "only", "again[T.v]", "again[T.w]"}
    assert_array_equal(design.encode(frame).x, rows.x)
    assert rows.x.shape == (60, 3)


def test_wide_data_alias_only_constants_and_duplicates(build):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 50))).add_prefix("v")
    frame = frame.assign(copy=3 - 2 * frame.v7, one=1, sum=frame.v3 + frame.v4, lin=frame.v1 - frame.v2)
    design, rows = build("v0 ~ .", frame, linear="v1 + v2")
    assert design.index.aliased == ("copy", "one", "lin")
    assert rows.x.shape == (20, 48)


def test_row_arguments_stay_aligned_and_rows_are_counted(build, data):
    i = np.arange(60)
    frame = data.assign(x=data.x.mask(i == 1), unused=np.nan, w=np.where(i == 2, 0, i + 1.0))
    frame.index = 100 + i
    design, rows = build(
        "y ~ center(x) + offset(a)",
        frame,
        weights="w",
        offset=np.where(i == 3, np.nan, i),
        groups=pd.Series(2**60 + i // 2, frame.index).iloc[::-1],
        subset=i < 50,
    )
    kept = np.array([0, *range(4, 50)])
    assert (rows.excluded_count, rows.missing_count, rows.zero_weight_count) == (10, 2, 1)
    assert_array_equal(rows.positions, kept)
    assert_array_equal(rows.labels, 100 + kept)
    assert_allclose(rows.x[:, 0], data.x[kept] - data.x[kept].mean())
    assert_array_equal(rows.weights, kept + 1)
    assert_allclose(rows.offset, kept + data.a[kept])
    assert_array_equal(rows.groups, np.maximum(kept // 2 - 1, 0))
    pd.testing.assert_frame_equal(rows.frame, frame.iloc[kept][["x", "a", "w", "y"]])
    assert design.variables == ("x", "a")


def test_dot_leaves_out_the_row_arguments(build):
    design, rows = build("y ~ .", linear="C(k)", weights="1 / x", offset="a", groups="g")
    assert design.expanded == "y ~ b + h"
    assert_array_equal(rows.groups, np.arange(60) % 3)


def test_dot_warns_of_a_files_row_numbers(build, data):
    with pytest.warns(ADRWarning, match="index_col=0"):
        build("y ~ .", data.reset_index(names="Unnamed: 0"))


@pytest.mark.parametrize("subset", ["a > -1 & g != 'u'", "not (a <= -1 or g in ['u'])", "keep"])
def test_subset_leaves_out_rows_where_it_is_unknown(build, data, subset):
    frame = data.assign(a=data.a.mask(data.index == 1), g=data.g.mask(data.index == 2))
    frame["keep"] = keep = (frame.a > -1) & frame.g.isin(["v", "w"])
    design, rows = build("y ~ g", frame, subset=subset)
    assert_array_equal(rows.positions, np.flatnonzero(keep))
    assert (design.index.columns, rows.missing_count) == (("g[T.w]",), 0)


def test_subset_can_remove_the_text_among_numbers(build, data):
    frame = data.assign(x=data.x.astype(object).mask(data.index == 0, "?"))
    assert_array_equal(build("y ~ x", frame, subset="x != '?'")[1].x[:, 0], data.x[1:])


def test_undefined_values_are_dropped_before_transforms_learn(build, data):
    positive = data.a > 0
    with pytest.warns(ADRWarning, match=rf"'center\(log\(a\)\)' is undefined in {(~positive).sum()} of 60"):
        design, rows = build("y ~ center(log(a)) + scale(b)")
    assert_allclose(rows.x, build(design.formula, data[positive])[1].x)
    assert_array_equal(design.encode(data).complete, positive)


def test_an_expression_may_fill_its_missing_values(build, data):
    frame = data.assign(a=data.a.mask(data.k == 1))
    design, rows = build("y ~ ifelse(is.na(a), 0, a) + is.na(a)", frame)
    assert_array_equal(rows.x, np.column_stack([frame.a.fillna(0), data.k == 1]))
    assert_array_equal(design.encode({"a": None}).x, [[0, 1]])


def _replace_first_x(value):
    return lambda d: d.assign(x=d.x.astype(object).mask(d.index == 0, value))


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ x", _replace_first_x("?"), {}, "'x' is text that is mostly numbers, but holds '?'"),
        ("y ~ log(x)", _replace_first_x("1,5"), {}, "'x' is text that is mostly numbers, but holds '1,5'"),
        ("y ~ I(x * 2)", _replace_first_x("?"), {}, "'x' is text that is mostly numbers"),
        ("y ~ I(x == 2)", _replace_first_x("?"), {}, "'x' is text that is mostly numbers"),
        ("x ~ a", _replace_first_x("?"), {}, "'x' is text that is mostly numbers"),
        ("y ~ k", lambda d: d.assign(k=d.k.astype(str) + ",5"), {}, "'k' is text that is mostly numbers"),
        ("y ~ k", lambda d: d.assign(k=d.k.astype(str) + "/2/2024"), {}, "'k' is text that looks like dates"),
        ("y ~ .", lambda d: d.assign(id=[f"s{i}" for i in d.index]), {}, "'id' has 60 different values"),
        ("y ~ C(x)", None, {}, "identifier"),
        ("y ~ x", _replace_first_x(np.inf), {}, "'x' is infinite in 1 of 60 rows"),
        ("y ~ scale(log(x))", _replace_first_x(0), {}, "'scale(log(x))' is infinite in 1 of 60 rows"),
        ("log(x) ~ a", _replace_first_x(0), {}, "'log(x)' is infinite"),
        ("y ~ x:a", lambda d: d.assign(x=d.x * 1e200, a=d.a * 1e200), {}, "'x:a' is infinite"),
        ("y ~ x", lambda d: d.assign(x=d.x * 1j), {}, "'x' holds complex"),
        ("y ~ log(g)", None, {}, "'g' must hold numbers, but holds text: 'u'"),
        ("y ~ x", lambda d: d.assign(y=2.5), {}, "'y' is constant: it is 2.5"),
        ("g ~ x", None, {}, "'g' is text"),
        ("g ~ x", None, {"response_kind": "binomial"}, "'g' is text"),
        ("h ~ x", None, {}, 'family="binomial"'),
        ("k ~ x", None, {"response_kind": "binomial"}, "runs from 1 to 5"),
        ("cbind(k, 3 - k) ~ x", None, {"response_kind": "binomial"}, "negative counts"),
        ("y ~ x", lambda d: d[:9], {}, "too few rows: 9"),
        ("y ~ x", lambda d: d[:0], {}, "too few rows: 0"),
        ("y ~ x", lambda d: d.assign(x=np.nan), {}, "60 have missing values, in 'x' (60)"),
        ("y ~ x", _replace_first_x(None), {"missing": "raise"}, "'x' (1), first in row 0"),
        ("y ~ x", lambda d: d.rename(columns={"a": "x"}), {}, "More than one column is named 'x'"),
        ("y ~ x", lambda d: d.to_numpy(), {}, "named columns"),
        ("y ~ x", lambda d: {"y": d.y, "x": [1, 2]}, {}, "'x' has 2 values"),
        ("y ~ x", None, {"weights": "a"}, "cannot be negative, but 'a'"),
        ("y ~ x", None, {"weights": np.ones(59)}, "weights needs one value for each of the 60 rows"),
        ("y ~ x", lambda d: d.set_axis([0, 1] * 30), {"weights": pd.Series(np.ones(60))}, "index of weights"),
        ("y ~ x", None, {"subset": np.arange(60)}, "True or False"),
    ],
)
def test_unusable_data_are_refused_by_name(build, data, formula, change, options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        build(formula, change(data) if change else data, **options)


def test_a_units_row_does_not_make_a_factor_when_it_is_dropped_as_incomplete(build, data):
    frame = pd.concat([pd.DataFrame({"k": ["mg"]}), data])
    with pytest.raises(DataError, match="'k' is text that is mostly numbers, but holds 'mg'"):
        build("y ~ k", frame)


def test_a_file_read_with_the_wrong_separator(build):
    with pytest.raises(FormulaError, match="sep="):
        build("y ~ .", {"y;x": ["1;2"]})


def test_variant_spellings_of_a_level(build, data):
    accents = data.assign(g=data.g.replace({"v": "\u00e9", "w": "e\u0301"}))
    assert build("y ~ g", accents)[0].get_variable_levels("g") == ("\u00e9", "u")
    with pytest.warns(ADRWarning, match=r"'g' has the levels 'u' and 'U\.'"):
        build("y ~ g", data.assign(g=data.g.replace("v", "U.")))


def test_unknown_missing_policy(build):
    with pytest.raises(ADRError, match="'drop', 'raise'"):
        build("y ~ a", missing="omit")


def test_text_declared_a_factor_is_one(build, data):
    frame = data.assign(k=data.k.astype(str).replace("5", "5+"))
    design, _ = build("y ~ C(k)", frame)
    assert_array_equal(design.encode({"k": [2, 1]}).x, [[1, 0, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    ("response", "success"), [("h", "q"), ("relevel(h, 'q')", "p"), ("factor(h, c('q', 'p'))", "p")]
)
def test_two_level_response(build, data, response, success):
    design, rows = build(f"{response} ~ a", response_kind="binomial")
    assert design.success == success
    assert_array_equal(rows.y, data.h == success)


def test_successes_and_failures(build, data):
    frame = pd.DataFrame({"s": data.k // 3, "n": data.k - 1, "a": data.a})
    design, rows = build("cbind(s, n - s) ~ .", frame, response_kind="binomial")
    nonzero = frame[frame.n > 0]
    assert (design.index.columns, rows.zero_weight_count, rows.weights) == (("a",), 60 - len(nonzero), None)
    assert_array_equal(rows.trials, nonzero.n)
    assert_allclose(rows.y, nonzero.s / nonzero.n)


def test_the_callers_data_are_neither_changed_nor_shared(build, data):
    before, weights = data.copy(), np.ones(60)

    def double_in_place(x):
        x[:] = x * 2
        return x

    design, rows = build(
        "y ~ double_in_place(a) + b + g", namespace={"double_in_place": double_in_place}, weights=weights
    )
    design.encode(data)
    pd.testing.assert_frame_equal(data, before)
    for actual, expected in (
        (rows.y, data.y),
        (rows.frame.b, data.b),
        (rows.x, data.b),
        (rows.weights, weights),
    ):
        assert not np.shares_memory(actual, expected)


class TestNewRows:
    def test_incomplete_rows_are_marked(self, build, data):
        design, rows = build("y ~ scale(a) + g")
        new = data.loc[[5, 5, 9, 2], ["g", "a"]].assign(a=[data.a[5], None, data.a[9], 0.0])
        new.iloc[3, 0] = None
        encoded = design.encode(new)
        assert encoded.complete.tolist() == [True, False, True, False]
        assert encoded.labels.tolist() == [5, 5, 9, 2]
        assert_allclose(encoded.x, rows.x[[5, 9]])

    def test_one_row_and_none(self, build, data):
        design, rows = build("y ~ bs(x, df=4) + C(k) + g + offset(a)", linear="h")
        for row in (data.iloc[[4]], data.iloc[4], data.iloc[4].to_dict()):
            assert_allclose(design.encode(row).x, rows.x[[4]])
        empty = design.encode(data[:0])
        assert (empty.x.shape, empty.z.shape, empty.offset.shape) == ((0, 10), (0, 1), (0,))
        assert build("y ~ 1")[0].encode(data[:3]).x.shape == (3, 0)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda d: d.assign(g="new"), "'g' has a level that the fit has not seen: 'new'"),
            (lambda d: d.assign(k=2.5), "'C(k)' has a level that the fit has not seen: '2.5'"),
            (lambda d: d.rename(columns={"x": "X"}), "lack 'x', which the fit uses. Did you mean 'X'?"),
            (_replace_first_x("?"), "'x' must hold numbers, but holds text: '?'"),
            (_replace_first_x(0), "'log(x)' is infinite"),
            (lambda d: d.assign(x=pd.Timestamp("2020-01-01")), "'x' must hold numbers, but holds dates"),
        ],
    )
    def test_unusable_new_data_are_refused(self, build, data, change, message):
        with pytest.raises(DataError, match=re.escape(message)):
            build("y ~ log(x) + g + C(k)")[0].encode(change(data))

    def test_offset_sources(self, build, data):
        named = build("y ~ b + offset(log(x))", offset="a")[0]
        assert_allclose(named.encode(data).offset, np.log(data.x) + data.a)
        assert_allclose(named.encode(data.drop(columns="a"), offset=0).offset, np.log(data.x))
        array = build("y ~ b", offset=data.a)[0]
        assert_array_equal(array.encode(data[:2], offset=[np.nan, 3]).offset, [3])
        with pytest.raises(DataError, match="pass offset="):
            array.encode(data)
        with pytest.raises(DataError, match="has no offset"):
            build("y ~ b")[0].encode(data, offset=data.a)


def test_summary_that_meets_missing_values_needs_na_rm(build, data):
    frame = data.assign(a=data.a.mask(data.k == 1))
    with pytest.raises(FormulaError, match=r"na\.rm=TRUE"):
        build("y ~ ifelse(is.na(a), median(a), a)", frame)
    for term in "ifelse(is.na(a), median(a, na.rm=TRUE), a)", "a.fillna(a.median())":
        design, rows = build(f"y ~ {term}", frame)
        assert_array_equal(rows.x[:, 0], frame.a.fillna(frame.a.median()))
        assert design.encode({"a": None}).x == frame.a.median()


def test_mostly_empty_column_is_named(build, data):
    with pytest.warns(ADRWarning, match=r"48 of 60 rows are dropped for missing values, in 'note' \(48\)"):
        build("y ~ .", data.assign(note=["checked"] * 12 + [None] * 48))


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_columns_are_converted_only_if_used(build, data, lazy):
    frame = pl.from_pandas(data).with_columns(
        wide=pl.col("k").cast(pl.Int128) + 2**100,
        nested=pl.concat_list("a", "b"),
        g=pl.col("g").cast(pl.Enum(["w", "v", "u"])),
    )
    design, rows = build("y ~ a + g + C(wide)", frame.lazy() if lazy else frame, weights=frame["x"])
    assert design.get_variable_levels("g") == ("w", "v", "u")
    assert_array_equal(rows.x[:, 3:], pd.get_dummies(data.k, drop_first=True))
    assert_array_equal(rows.weights, data.x)


def test_dot_leaves_out_an_index_that_arrow_stored(build, data):
    table = pa.Table.from_pandas(data[["y", "a"]].sample(frac=1, random_state=0))
    assert build("y ~ .", table)[0].variables == ("a",)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["y ", "x"], "str.strip"),
        (["Report", "Unnamed: 1", "Unnamed: 2"], "skiprows="),
        (['"x";"y";"z"'], "sep="),
    ],
)
def test_misread_header_is_explained(build, columns, message):
    with pytest.raises(FormulaError, match=message):
        build("y ~ .", pd.DataFrame(columns=columns))
