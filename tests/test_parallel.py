"""joblib, Dask, threads, progress bars and Ctrl-C."""

import _thread
import io
import os
import signal
import sys
import threading
from types import SimpleNamespace

import distributed
import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import adrstats as adr
from adrstats import _progress
from adrstats._parallel import TaskRunner, map_threads, numerical_context


def fit_example(**options):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 120))
    return adr.fit("y ~ .", {"a": a, "b": b, "c": c, "y": np.tanh(a + b) + 0.2 * noise}, **options)


def compute_tables(**options):
    result = fit_example(**options)
    return [result.risks, result.bootstrap(4).draws, adr.compare(result, baselines="ols")]


def assert_tables_equal(actual_tables, expected_tables):
    for actual, expected in zip(actual_tables, expected_tables, strict=True):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def inspect_workers(runner):
    """Return the process id and the BLAS thread count of each of a few tasks."""

    def inspect_worker():
        libraries = [library for library in threadpool_info() if library["user_api"] == "blas"]
        return os.getpid(), max(library["num_threads"] for library in libraries)

    return runner.run_tasks("", inspect_worker, [()] * 8)


@pytest.fixture(scope="module")
def serial_tables():
    return compute_tables()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_any_n_jobs_gives_the_same_tables(serial_tables, backend):
    with joblib.parallel_config(backend=backend):
        assert_tables_equal(compute_tables(n_jobs=2), serial_tables)
        for process_id, thread_count in inspect_workers(TaskRunner(2)):
            assert thread_count == 1 and (process_id == os.getpid()) == (backend == "threading")


def test_dask_cluster_gives_the_same_tables(serial_tables):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.Client(**options) as client, joblib.parallel_config(backend="dask"):
        assert_tables_equal(compute_tables(), serial_tables)
        assert any(client.run(lambda: "adrstats" in sys.modules).values())
        expected = {(process_id, 1) for process_id in client.run(os.getpid).values()}
        assert set(inspect_workers(TaskRunner())) <= expected


def test_blas_thread_count_is_restored():
    with threadpool_limits(2):
        expected = threadpool_info()
        fit_example().summary()
        assert threadpool_info()[: len(expected)] == expected


@pytest.mark.parametrize("thread_count", [1, 2])
def test_batches_take_the_blas_threads_and_keep_their_order(thread_count):
    barrier = threading.Barrier(thread_count, timeout=60)

    def run_batch(number):
        barrier.wait()
        # A nested call must not wait for threads that are all taken.
        return sum(map_threads(abs, [number, -number])), threading.get_ident()

    with threadpool_limits(thread_count), numerical_context():
        totals, thread_ids = zip(*map_threads(run_batch, range(12)), strict=True)
    assert totals == tuple(range(0, 24, 2))
    assert len(set(thread_ids)) == thread_count


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream_type", "delay_seconds", "progress", "is_shown"),
    [
        (TerminalStream, 0, "auto", True),
        (TerminalStream, 1e9, "auto", False),
        (TerminalStream, 0, False, False),
        (io.StringIO, 0, "auto", False),
        (io.StringIO, 1e9, True, True),
    ],
)
def test_bar_shows_for_long_work_in_a_terminal(
    monkeypatch, capsys, stream_type, delay_seconds, progress, is_shown
):
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", delay_seconds)
    monkeypatch.setattr(sys, "stderr", stream := stream_type())
    result = fit_example(progress=progress)
    _ = result.risks, result.bootstrap(3)
    if is_shown:
        assert all(part in stream.getvalue() for part in ("Fitting", "Cross-validating", "Bootstrap", "/3"))
    else:
        assert not stream.getvalue()
    assert not capsys.readouterr().out


def test_notebook_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "find_spec", lambda name: None)
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    fit_example()
    assert "Fitting" in capsys.readouterr().out


@pytest.fixture
def interrupt_handler():
    """A process that a shell starts in the background ignores SIGINT, so install Python's handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("interrupt_handler")
@pytest.mark.filterwarnings("ignore:.*tasks:UserWarning")  # joblib counts the tasks that it cancels
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_work_and_leaves_the_result_usable(monkeypatch, n_jobs):
    result, finished_counts, add_count = fit_example(n_jobs=n_jobs), [], _progress.ProgressTracker.add_count

    def interrupt_after_first_task(tracker, count):
        add_count(tracker, count)
        if tracker.label == "Bootstrap" and count:
            finished_counts.append(count)
            _thread.interrupt_main()

    with monkeypatch.context() as patch, joblib.parallel_config(backend="threading"):
        patch.setattr(_progress.ProgressTracker, "add_count", interrupt_after_first_task)
        with pytest.raises(KeyboardInterrupt):
            result.bootstrap(100_000)
        assert finished_counts == [1] and _progress._TRACKER.get() is None
        assert result.risks.equals(fit_example().risks)
