"""Seconds, peak memory and error as the rows grow, beside LightGBM and mgcv's bam.

python -m benchmarks.scale [--quick] [--processor-time] [memory] [additive] [parquet]

Each case runs in a process of its own, so that its peak memory is its own. Keep the machine quiet.
LightGBM and R with mgcv are used where they are installed.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
lazy import dask.dataframe as dd
lazy import lightgbm

import adrstats as adr
from benchmarks.common import format_markdown, has_r, run_r

type Clock = Callable[[], float]

COLUMN_COUNT, NOISE_SD, TEST_ROW_COUNT, PARTITION_ROW_COUNT = 20, 0.5, 50_000, 250_000
LOADINGS = np.linalg.qr(np.random.default_rng(7).normal(size=(COLUMN_COUNT, 3)))[0]
ADDITIVE_COLUMN_COUNT = 6


def compute_two_directions(x: np.ndarray) -> np.ndarray:
    a, b, _ = (x @ LOADINGS).T
    return np.sin(2 * a) * np.tanh(b) + b / 2


def compute_three_directions(x: np.ndarray) -> np.ndarray:
    a, b, c = (x @ LOADINGS).T
    return np.tanh(a * c) + np.exp(-b * b) * a + np.abs(c) / 2


def compute_additive(x: np.ndarray) -> np.ndarray:
    return np.sin(3 * x[:, 0]) + x[:, 1] ** 2 / 2 + np.abs(x[:, 2]) + np.tanh(3 * x[:, 3]) + x[:, 4] / 2


TRUTHS = frozendict(two=compute_two_directions, three=compute_three_directions, additive=compute_additive)

R_BAM = """
suppressMessages(library(mgcv))
formula <- reformulate(sprintf("s(%s, k = 30, bs = 'cr')", names(test)), "y")
threads <- as.integer(Sys.getenv("OMP_NUM_THREADS", parallel::detectCores()))
times <- system.time(fit <- bam(formula, data = train, discrete = TRUE, nthreads = threads))
list(processor = times[[1]] + times[[2]], wall = times[[3]], predicted = as.vector(predict(fit, test)))
"""


def simulate_rows(problem: str, row_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return rows with uniform predictors of unit variance, and their true mean."""
    rng = np.random.default_rng(seed)
    column_count = ADDITIVE_COLUMN_COUNT if problem == "additive" else COLUMN_COUNT
    x = rng.uniform(-np.sqrt(3), np.sqrt(3), (row_count, column_count))
    mean = TRUTHS[problem](x)
    return pd.DataFrame(x, copy=False).add_prefix("x").assign(y=rng.normal(mean, NOISE_SD)), mean


def compute_error(problem: str, predict: Callable[[pd.DataFrame], Any]) -> float:
    """Return the mean squared error on new rows, over the variance of the true mean."""
    test, mean = simulate_rows(problem, TEST_ROW_COUNT, 0)
    return float(np.mean((np.asarray(predict(test.drop(columns="y"))) - mean) ** 2) / mean.var())


def measure_fit(problem: str, clock: Clock, data: Any, **options: Any) -> dict[str, Any]:
    start = clock()
    result = adr.fit("y ~ .", data, progress=False, **options)
    fit_seconds = clock() - start
    str(result.summary())
    return {
        "dim": result.dim,
        "fit, s": fit_seconds,
        "with summary, s": clock() - start,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "error": compute_error(problem, result.predict),
    }


def run_memory(problem: str, row_count: int, clock: Clock) -> dict[str, Any]:
    data, _ = simulate_rows(problem, row_count, 1)
    figures = measure_fit(problem, clock, data)
    if find_spec("lightgbm") is None:
        return figures
    rows, parameters = lightgbm.Dataset(data.drop(columns="y"), data.y), {"learning_rate": 0.1, "verbose": -1}
    start = clock()
    booster = lightgbm.train(parameters, rows, 400)
    seconds = clock() - start
    return figures | {"LightGBM, s": seconds, "LightGBM's error": compute_error(problem, booster.predict)}


def run_additive(problem: str, row_count: int, clock: Clock) -> dict[str, Any]:
    data, _ = simulate_rows(problem, row_count, 1)
    figures = measure_fit(problem, clock, data, index="additive")
    if not has_r("mgcv"):
        return figures
    peer = run_r(R_BAM, train=data, test=simulate_rows(problem, TEST_ROW_COUNT, 0)[0].drop(columns="y"))
    error = compute_error(problem, lambda test: peer["predicted"])
    return figures | {
        "bam, s": peer["processor" if clock is time.process_time else "wall"],
        "bam's error": error,
    }


def run_parquet(problem: str, row_count: int, clock: Clock) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        for number in range(row_count // PARTITION_ROW_COUNT):
            partition, _ = simulate_rows(problem, PARTITION_ROW_COUNT, number + 1)
            partition.to_parquet(f"{directory}/{number:04}.parquet")
        return measure_fit(problem, clock, dd.read_parquet(directory))


TABLES = frozendict(
    memory=(run_memory, ("two", "three"), (30_000, 200_000, 1_000_000)),
    additive=(run_additive, ("additive",), (30_000, 1_000_000)),
    parquet=(run_parquet, ("three",), (1_000_000, 4_000_000)),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=list(TABLES))
    parser.add_argument("--quick", action="store_true", help="only the smallest size of each table")
    parser.add_argument("--processor-time", action="store_true", help="processor seconds, not wall-clock")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.processor_time else time.perf_counter
    for name in arguments.tables or TABLES:
        (run_case, problems, row_counts), figures = TABLES[name], {}
        for problem in problems:
            for row_count in row_counts[:1] if arguments.quick else row_counts:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    figures[problem, row_count] = pool.submit(run_case, problem, row_count, clock).result()
        table = pd.DataFrame.from_dict(figures, orient="index").rename_axis(["problem", "rows"])
        print(f"{name}\n\n{format_markdown(table, 2)}\n", flush=True)


if __name__ == "__main__":
    main()
