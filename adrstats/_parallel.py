"""Threads for batches of rows, and joblib for independent fits.

BLAS threads speed up only the matrix products, slow small ones down, and change the rounding. The threads
here take whole batches and return them in order, so that no result depends on the thread count.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy import joblib

from adrstats._progress import report_iteration, track_progress

# More threads than this would only wait for the interpreter's lock.
_MAX_THREAD_COUNT = 8


class _ThreadPool:
    """The threads that `map_threads` may use. They start on first use."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self.executor = ThreadPoolExecutor(thread_count) if thread_count > 1 else None


# None outside `numerical_context`.
_POOL: ContextVar[_ThreadPool | None] = ContextVar("pool", default=None)


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def numerical_context() -> Iterator[None]:
    """Limit BLAS to one thread, give its threads to `map_threads`, and silence floating-point warnings.

    So ``OMP_NUM_THREADS``, threadpoolctl and the limits that joblib and Dask set in their workers all apply.
    Trial steps may overflow; the solvers check that every accepted value is finite.
    """
    if _POOL.get() is not None:
        yield
        return
    controller = _get_blas_controller()
    thread_count = min((library["num_threads"] for library in controller.info()), default=1)
    token = _POOL.set(pool := _ThreadPool(min(thread_count, _MAX_THREAD_COUNT)))
    try:
        with controller.limit(limits=1), np.errstate(all="ignore"):
            yield
    finally:
        _POOL.reset(token)
        if pool.executor is not None:
            pool.executor.shutdown(cancel_futures=True)


def _run_single_threaded[S, T](function: Callable[[S], T], item: S) -> T:
    _POOL.set(_ThreadPool(1))
    return function(item)


def map_threads[S, T](function: Callable[[S], T], items: Sequence[S]) -> Iterator[T]:
    """Return ``map(function, items)``, computed on several threads with few results alive at a time."""
    pool = _POOL.get()
    if len(items) < 2 or pool is None or pool.executor is None:
        return map(function, items)
    return _map_executor(function, items, pool.executor, 2 * pool.thread_count)


def _map_executor[S, T](
    function: Callable[[S], T], items: Sequence[S], executor: ThreadPoolExecutor, max_pending: int
) -> Iterator[T]:
    pending: deque[Future[T]] = deque()
    for item in items:
        pending.append(executor.submit(copy_context().run, _run_single_threaded, function, item))
        if len(pending) > max_pending:
            report_iteration()
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def sum_tuples(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Return the element-wise sum of one or more tuples. The arrays of the first are overwritten."""
    iterator = iter(results)
    totals = list(next(iterator))
    for result in iterator:
        for position, value in enumerate(result):
            totals[position] += value
    return tuple(totals)


def _run_task[T](function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with numerical_context():
        return function(*arguments)


@dataclass(frozen=True)
class TaskRunner:
    """Runs independent fits. With ``n_jobs=None``, joblib's `parallel_config` decides."""

    n_jobs: int | None = None
    progress: bool | None = None

    def run_tasks[T](
        self, label: str, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], threaded: bool = False
    ) -> list[T]:
        """Return ``function(*task)`` for each task.

        `threaded` says that the tasks spend their time in NumPy, so that threads pay where joblib has one
        job.
        """
        outputs: Iterable[T]
        results = []
        with numerical_context(), track_progress(label, self.progress, len(tasks)) as tracker:
            if self.n_jobs == 1 or joblib.effective_n_jobs(self.n_jobs) == 1:
                mapper = map_threads if threaded and self.n_jobs is None else map
                outputs = mapper(lambda task: function(*task), tasks)
            else:
                outputs = self._run_joblib(function, tasks)
            for output in outputs:
                results.append(output)
                tracker.add_count(1)
        return results

    def _run_joblib[T](self, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> Iterable[T]:
        try:
            parallel = joblib.Parallel(n_jobs=self.n_jobs, return_as="generator")
        except ValueError:  # the backend cannot return results one at a time
            parallel = joblib.Parallel(n_jobs=self.n_jobs)
        return parallel(joblib.delayed(_run_task)(function, task) for task in tasks)


SERIAL_RUNNER = TaskRunner(1, False)
