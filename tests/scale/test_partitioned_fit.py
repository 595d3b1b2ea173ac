"""adr.fit on Dask DataFrames and Polars LazyFrames with more rows than the client holds."""

import io
import os
import signal
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import adrstats as adr
from adrstats._progress import ProgressTracker

FORMULA, ROW_COUNT, RARE_COUNT = "y ~ a + b + c + d", 160_000, 30


@pytest.fixture(scope="module")
def frame(make_frame):
    """Rows sorted by the response. The level "rare" occurs in one partition, where it adds 2."""
    frame = make_frame(ROW_COUNT)
    rare = frame.index[frame.g == "u"][:RARE_COUNT]
    frame = frame.assign(key=frame.y.mask(frame.index.isin(rare), 0.0))
    frame.loc[rare, "g"] = "rare"
    frame.loc[rare, ["y", "truth"]] += 2
    return frame.sort_values("key", ignore_index=True)


@pytest.fixture(scope="module")
def partitioned(frame):
    """Partitions of 0, 1, 0 and 20,000 rows."""
    bounds = [0, 0, 1, 1, *range(20_000, ROW_COUNT + 1, 20_000)]
    parts = [frame[start:stop] for start, stop in pairwise(bounds)]
    return dd.concat([dd.from_pandas(part, npartitions=1) for part in parts])


@pytest.fixture(scope="module")
def result(partitioned):
    return adr.fit(FORMULA, partitioned, linear="g")


def refuse_computation(*args, **kwargs):
    raise AssertionError("a partition was computed")


def test_fit_agrees_with_the_fit_in_memory(frame, result, new_rows):
    expected = adr.fit(FORMULA, frame, linear="g")
    assert (result.dim, result.nobs, result.converged) == (2, ROW_COUNT, True)
    error, expected_error = (
        np.mean((each.predict(new_rows) - new_rows.truth) ** 2) for each in (result, expected)
    )
    assert error < 1.25 * expected_error < 1e-4
    assert result.rsquared == pytest.approx(expected.rsquared, abs=1e-4)
    slopes, expected_slopes = result.get_slopes(new_rows), expected.get_slopes(new_rows)
    assert (abs(slopes.estimate - expected_slopes.estimate) < expected_slopes.se).all()
    assert_allclose(slopes.se, expected_slopes.se, rtol=0.15)


def test_level_in_one_partition_is_estimated_from_all_its_rows(frame, result):
    rows = frame[frame.g == "rare"]
    residuals = rows.y - result.predict(rows)
    assert residuals.mean() == pytest.approx(0, abs=1e-3)
    errors = result.get_prediction(rows).summary_frame().mean_se
    assert_allclose(errors, residuals.std() / np.sqrt(RARE_COUNT), rtol=0.1)


def test_predict_and_transform_are_lazy(frame, partitioned, result):
    with dask.config.set(scheduler=refuse_computation):
        means, index, own_means = result.predict(partitioned), result.transform(partitioned), result.predict()
    assert isinstance(means, dd.Series) and isinstance(index, dd.DataFrame)
    pd.testing.assert_series_equal(means.compute(), result.predict(frame))
    pd.testing.assert_series_equal(own_means.compute(), result.predict(frame))
    pd.testing.assert_frame_equal(index.compute(), result.transform(frame))


def test_summary_effects_and_plots(result):
    summary = str(result.summary())
    assert "160,000 used" in summary and "tensor-product spline" in summary
    assert result.get_slopes().estimate[["a", "b"]].tolist() == pytest.approx([1, 1], abs=0.02)
    assert np.isfinite(result.get_effects("c").iloc[:, -4:].to_numpy(float)).all()
    assert len(result.plot().axes) > 1
    assert all(ax.has_data() for ax in np.ravel(result.plot_effects("a")))
    plt.close("all")
    with pytest.raises(adr.Unavailable, match="partitioned rows"):
        _ = result.resid


def test_saved_fit_holds_no_rows(frame, result, new_rows):
    result.save(file := io.BytesIO())
    with np.load(io.BytesIO(file.getvalue())) as archive:
        arrays = [
            value for value in archive.values() if isinstance(value, np.ndarray) and value.dtype.kind == "f"
        ]
    numbers = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(frame[["a", "b", "c", "d", "y"]], numbers).any()
    assert max(max(array.shape, default=0) for array in arrays) < 4000
    loaded = adr.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary()) == str(result.summary())
    tables = (each.get_prediction(new_rows[:20]).summary_frame() for each in (loaded, result))
    pd.testing.assert_frame_equal(*tables)


def test_polars_lazy_frame_gives_the_same_fit(frame, result, new_rows):
    fitted = adr.fit(FORMULA, pl.from_pandas(frame).lazy(), linear="g")
    assert fitted.nobs == ROW_COUNT
    means = fitted.predict(pl.from_pandas(new_rows).lazy())
    assert isinstance(means, pl.LazyFrame)
    assert_allclose(means.collect().to_series(), result.predict(new_rows), atol=1e-7)


def test_gross_errors_outside_the_sample_are_excluded(frame, new_rows):
    rows = frame.assign(y=frame.y.mask(frame.index % 8000 == 5, 1e6))
    with pytest.warns(adr.ADRWarning, match=r"excludes y = 1e\+06"):
        fitted = adr.fit(FORMULA, dd.from_pandas(rows, npartitions=3), linear="g")
    assert fitted.nobs == ROW_COUNT - 20
    assert np.mean((fitted.predict(new_rows) - new_rows.truth) ** 2) < 1e-4


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(y, a > 0) ~ b", {}, "survival response needs all the rows"),
        ("g ~ a", {"family": "ordinal"}, "ordinal family needs all the rows"),
        ("y ~ a + (1 | g)", {}, "random intercept needs all the rows"),
        ("y ~ a", {"groups": "g"}, "groups= needs all the rows"),
        ("y ~ a", {"weights": np.ones(ROW_COUNT)}, "weights= must be a column name"),
    ],
)
def test_what_needs_every_row_is_refused_before_reading(partitioned, formula, options, message):
    with dask.config.set(scheduler=refuse_computation), pytest.raises(adr.ADRError, match=message):
        adr.fit(formula, partitioned, **options)


def test_progress_bar_counts_partitions(partitioned, capsys):
    adr.fit("y ~ a", partitioned, dim=0, progress=True)
    assert f"/{partitioned.npartitions} " in (text := capsys.readouterr().err)
    assert "Sampling the partitions" in text and "Reading the partitions" in text


def test_killing_a_worker_does_not_change_the_fit(partitioned, result, new_rows, monkeypatch):
    set_count, reports, killed = ProgressTracker.set_count, [], []
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with Client(**options, silence_logs=50) as client:

        def kill_worker_once(tracker, count, total):
            set_count(tracker, count, total)
            if tracker.label == "Reading the partitions":
                reports.append(count)
            if len(reports) == total + 4 and not killed:  # during the pass that sums the Hessian
                killed.append(client.cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

        monkeypatch.setattr(ProgressTracker, "set_count", kill_worker_once)
        fitted = adr.fit(FORMULA, partitioned, linear="g")
    assert killed
    pd.testing.assert_series_equal(fitted.predict(new_rows), result.predict(new_rows), check_exact=True)
