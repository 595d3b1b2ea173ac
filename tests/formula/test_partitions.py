import os
import re
import signal
import subprocess
import sys
import threading
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

from adrstats import ADRError, ADRWarning, DataError
from adrstats._formula import (
    Design,
    build_design,
    build_partitioned_design,
    is_partitioned,
    map_partitions,
    partition_execution,
    partition_survey,
    read_frame,
)

ROW_COUNT = 3000


@pytest.fixture(autouse=True)
def use_small_chunks_on_one_thread(monkeypatch):
    monkeypatch.setattr(partition_execution, "_CHUNK_ROW_COUNT", 700)
    with dask.config.set(num_workers=1):
        yield


@pytest.fixture
def data():
    """Rows sorted by a, in which each rare value occurs in one partition."""
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, ROW_COUNT))
    row = np.arange(ROW_COUNT)
    columns = {
        "y": y,
        "a": np.sort(a),
        "b": np.where(row % 50 == 1, np.nan, b),
        "x": rng.lognormal(size=ROW_COUNT),
        "k": np.where(row == 1500, 99, rng.integers(0, 12, ROW_COUNT)),
        "g": np.where(row == 2998, "first", rng.choice(list("uvw"), ROW_COUNT)),
        "code": np.where(row < 2900, rng.choice(["1", "2"], ROW_COUNT), rng.choice(list("pqr"), ROW_COUNT)),
        "numerals": rng.normal(size=ROW_COUNT).round(3).astype(str),
        "flag": row == 10,
        "dose": np.where((row > 20) & (row < 33), b, 0),
        "w": rng.integers(0, 4, ROW_COUNT),
        "when": pd.date_range("2020-01-01", periods=ROW_COUNT, freq="h", tz="Europe/Paris"),
    }
    return pd.DataFrame(columns)


def split_frame(data, boundaries=(0, 0, 1, 900, 900, 2900, ROW_COUNT)):
    parts = [data.iloc[boundaries[i] : boundaries[i + 1]] for i in range(len(boundaries) - 1)]
    return dd.from_map(
        lambda index: parts[index], range(len(parts)), meta=data.iloc[:0], enforce_metadata=False
    )


def make_lazy_frame(data):
    return pl.from_pandas(data).lazy()


def build_partitioned(formula, data, sample_size=100, **options):
    return build_partitioned_design(formula, data, sample_size=sample_size, namespace={}, **options)


def compute_sums(rows):
    optional = [values for values in (rows.weights, rows.trials, rows.offset) if values is not None]
    matrix = np.column_stack([rows.x, rows.z, rows.y, *optional])
    return matrix.T @ matrix, float(len(matrix))


@pytest.mark.filterwarnings("ignore:.*is undefined in")
@pytest.mark.parametrize("partition", [split_frame, make_lazy_frame])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + g + C(code) + numerals + flag + dose + when.dt.hour", {}),
        (
            "y ~ scale(x) + center(log(a + 2)) + factor(k) + bs(a, knots=0)",
            {"linear": "ns(x, knots=c(1, 2))"},
        ),
        ("y ~ I(scale(x - min(x))^2) + I(a / sd(b) + max(k) / sum(x) * x) + as.integer(factor(k)):b", {}),
        ("y ~ cut(a, 4) + cut(x, c(0, 1, 3)) + center(b) + ifelse(x > 20, 'high', 'low')", {}),
        ("y ~ g * factor(w) + I(2 * a + 1) + a + I(a + dose) + I(0 * x)", {"linear": "I(k == 99):x"}),
        (
            "y ~ center(a) + offset(log(x))",
            {"weights": "w", "offset": "b", "subset": "k %% 5 != 0 & code != 'p'"},
        ),
        ("y ~ ifelse(is.na(b), mean(b, na.rm=TRUE), b)", {"weights": "w / mean(w)"}),
        ("cbind(w, k) ~ a", {"response_kind": "binomial"}),
        ("flag ~ a", {"response_kind": "binomial"}),
        ("dose ~ a", {}),
        ("cbind(y, log(x)) ~ a", {"response_kind": "multivariate"}),
        ("g ~ a", {"response_kind": "nominal"}),
        ("k ~ a", {"response_kind": "nominal"}),
    ],
)
def test_design_and_sums_equal_those_in_memory(data, partition, formula, options):
    expected_design, expected = build_design(formula, data, namespace={}, **options)
    design, rows, partitioned = build_partitioned(formula, partition(data), **options)
    assert (design.index, design.linear) == (expected_design.index, expected_design.linear)
    assert design.response_levels == expected_design.response_levels
    assert design.variable_levels == expected_design.variable_levels
    for name in "missing_count", "excluded_count", "zero_weight_count":
        assert getattr(rows, name) == getattr(expected, name)
    gram, row_count = partitioned.sum_partitions(compute_sums)
    assert row_count == partitioned.row_count == len(expected.y)
    assert_allclose(gram, compute_sums(expected)[0], rtol=1e-9, atol=1e-8)
    assert 100 <= len(rows.y) < 200
    assert_allclose(Design.from_state(design.to_state()).encode(rows.frame).x, rows.x, atol=1e-12)


def test_sample_does_not_depend_on_order_or_partitions(data):
    formula, shuffled = "y ~ a + b + g + C(k) + C(code)", data.sample(frac=1, random_state=0)
    expected = build_partitioned(formula, split_frame(data))[1]
    for other in dd.from_pandas(shuffled, npartitions=3, sort=False), make_lazy_frame(shuffled):
        assert_array_equal(build_partitioned(formula, other)[1].x, expected.x)


def test_sample_of_sorted_rows_is_uniform(data):
    sample = build_partitioned("y ~ a", split_frame(data), 600)[1].x[:, 0]
    assert len(np.unique(sample)) == 600
    assert_allclose(np.histogram(np.searchsorted(data.a, sample), 4, (0, ROW_COUNT))[0], 150, atol=35)


@pytest.mark.parametrize("has_unique_rows", [False, True])
def test_sample_keeps_the_frequencies_of_repeated_rows(data, has_unique_rows):
    a = np.where(np.arange(ROW_COUNT) < 2100, 0, data.a if has_unique_rows else data.w + 1)
    rows = build_partitioned("y ~ a", split_frame(pd.DataFrame({"a": a, "y": 2 * a})), 400)[1]
    assert len(rows.y) == 400
    assert np.mean(rows.x == 0) == pytest.approx(0.7, abs=0.07 if has_unique_rows else 0.005)


def test_small_data_are_sampled_whole(data):
    doubled = pd.concat([data[:40], data[:20]])
    rows = build_partitioned("y ~ poly(a, 2)", dd.from_pandas(doubled, npartitions=3))[1]
    assert_array_equal(np.sort(rows.y), np.sort(doubled.y))


def test_quantiles_come_from_the_sample_and_extremes_from_all_rows(data):
    formula = "y ~ cut(a, quantile(a), include.lowest=TRUE) + bs(x, df=4)"
    design, _, partitioned = build_partitioned(formula, split_frame(data), 600)
    assert partitioned.row_count == ROW_COUNT
    x = design.encode(data).x
    assert_allclose(x[:, :3].mean(axis=0), 0.25, atol=0.06)
    assert x[data.x.argmax(), -1] == 1


def test_categories_that_differ_among_partitions_and_a_named_index(data):
    frame = split_frame(data.set_index("x")).astype({"g": "category", "k": "category"})
    design = build_partitioned("y ~ g + k + x", frame)[0]
    assert design.get_variable_levels("g") == ("first", "u", "v", "w")
    assert design.get_variable_levels("k") == (*range(12), 99)
    assert design.index.columns[-1] == "x"


def test_only_the_columns_used_are_read_in_one_pass(data):
    requests = []

    def read_partition(start, columns=None):
        requests.append(columns)
        return data[start : start + 1000][columns or data.columns]

    frame = dd.from_map(read_partition, [0, 1000, 2000], meta=data[:0], enforce_metadata=False)
    build_partitioned("y ~ scale(a) + factor(k)", frame, subset="w > 0")
    assert [sorted(columns) for columns in requests] == [["a", "k", "w", "y"]] * 3


@pytest.mark.parametrize(("partition", "total"), [(split_frame, 6), (make_lazy_frame, 5)])
def test_progress_and_chunk_sizes(data, partition, total):
    calls, sizes = [], []
    partitioned = build_partitioned("y ~ a", partition(data))[2]
    partitioned.sum_partitions(
        lambda rows: (sizes.append(len(rows.y)) or 0,), lambda *call: calls.append(call)
    )
    assert calls == [(done, total) for done in range(1, total + 1)]
    assert (sum(sizes), min(sizes) > 0, max(sizes) <= 700) == (ROW_COUNT, True, True)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"weights": np.ones(ROW_COUNT)}, "weights= must be a column name or an expression"),
        ("y ~ a", {"groups": "g"}, "groups= needs all the rows of each group"),
        ("y ~ a + (1 | g)", {}, "A random intercept needs all the rows"),
        ("Surv(x) ~ a", {"response_kind": "survival"}, "risk sets"),
        ("y ~ aa", {}, "Did you mean 'a'"),
    ],
)
def test_unsupported_calls_are_refused_before_reading(data, formula, options, message):
    unreadable = dd.from_map(lambda index: 1 / 0, [0], meta=data[:0])
    with pytest.raises(ADRError, match=re.escape(message)):
        build_partitioned(formula, unreadable, **options)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ I(a - a.mean())", {}, "needs a summary of all the rows"),
        ("y ~ scale(x) + I(a - np.mean(a))", {}, "needs a summary of all the rows"),
        ("y ~ a", {"subset": "a > mean(a)"}, "needs a summary of all the rows"),
        ("y ~ a.rank()", {}, "depends on the other rows"),
        ("y ~ a", {"subset": "a.rank() > 5"}, "depends on the other rows"),
        ("y ~ I(1 / (k - 99))", {}, "is infinite in 1 of"),
        ("y ~ a", {"weights": "98 - k"}, "cannot be negative"),
        ("I(k / 50) ~ a", {"response_kind": "binomial"}, "lies between 0 and 1"),
        ("y ~ b", {"missing": "raise"}, "missing in 'b'"),
        ("y ~ a", {"subset": "a > 9"}, "too few rows: 0"),
        ("y ~ dirty", {}, "'dirty' is text that is mostly numbers, but holds '?'"),
        ("y ~ name", {}, "'name' has more than 200 different values"),
    ],
)
def test_errors_in_any_partition_are_raised(data, monkeypatch, formula, options, message):
    for module in partition_survey, sys.modules["adrstats._formula.partitions"]:
        monkeypatch.setattr(module, "MAX_LEVEL_COUNT", 200)
    frame = data.assign(dirty=data.numerals.mask(data.k == 99, "?"), name="id" + data.numerals)
    with pytest.raises(ADRError, match=re.escape(message)):
        build_partitioned(formula, split_frame(frame), **options)


def test_undefined_rows_are_counted_over_all_partitions(data):
    with pytest.warns(ADRWarning, match=f"undefined in {(data.a < 0).sum():,} of 3,000 rows"):
        build_partitioned("y ~ log(a)", split_frame(data))


def test_only_lazy_frames_are_partitioned(data):
    frames = [split_frame(data), make_lazy_frame(data), data, pl.from_pandas(data), {"a": [1]}]
    assert [is_partitioned(read_frame(frame)) for frame in frames] == [True, True, False, False, False]
    with pytest.raises(DataError, match="but got DataFrame"):
        build_partitioned("y ~ a", data)
    code = (
        "import sys; from adrstats._formula import is_partitioned; is_partitioned({});"
        "sys.exit(bool({'dask', 'polars', 'distributed'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_map_partitions_is_lazy(data):
    calls = []

    def compute_columns(frame):
        calls.append(len(frame))
        return pd.DataFrame({"twice": 2 * frame.b, "label": frame.g})

    expected = compute_columns(data)
    calls.clear()
    results = [
        map_partitions(frame, compute_columns, expected[:0])
        for frame in (split_frame(data), make_lazy_frame(data))
    ]
    assert not calls
    pd.testing.assert_frame_equal(results[0].compute(), expected, check_dtype=False)
    assert results[1].collect().equals(pl.from_pandas(expected))
    series = map_partitions(split_frame(data), lambda frame: frame.a, data.a[:0])
    pd.testing.assert_series_equal(series.compute(), data.a)


def test_cluster_gives_the_same_bits_even_if_a_worker_dies(data, tmp_path):
    class LargeFunction:
        """Logs each time that it is serialised."""

        def __init__(self):
            self.payload = np.zeros(2_000_000)

        def __getstate__(self):
            with open(tmp_path / "pickles", "a") as log:
                log.write(".")
            return vars(self)

        def __call__(self, rows):
            time.sleep(0.03)
            return compute_sums(rows)

    formula, frame = "y ~ scale(a) + g", dd.from_pandas(data, npartitions=40)
    _, expected_rows, partitioned = build_partitioned(formula, frame)
    expected = partitioned.sum_partitions(compute_sums)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(**options, silence_logs=50) as client:
        _, rows, partitioned = build_partitioned(formula, frame)
        calls = []

        def kill_worker_once(done, total):
            calls.append((done, total, threading.current_thread()))
            if done == 10:
                os.kill(client.cluster.workers[0].pid, signal.SIGTERM)

        actual = partitioned.sum_partitions(LargeFunction(), kill_worker_once)
        with pytest.raises(DataError, match="cannot be negative"):
            build_partitioned("y ~ a", frame, weights="a")
    assert_array_equal(rows.x, expected_rows.x)
    assert_array_equal(actual[0], expected[0])
    assert calls == [(done, 40, threading.current_thread()) for done in range(1, 41)]
    assert (tmp_path / "pickles").stat().st_size < 30  # fewer than the tasks
