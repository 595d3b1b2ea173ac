"""Wall-clock seconds and peak memory of the public calls, with R's peers where they are installed.

python -m benchmarks.speed [--quick] [peers] [calls] [startup]

Each case runs in a process of its own, so that its peak memory is its own. Keep the machine quiet.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

import adrstats as adr
from benchmarks.common import Simulated, draw_directions, format_markdown, has_r, run_r, simulate_data
from benchmarks.ridges import R_GAM, R_PPR

R_MAVE = """
suppressMessages(library(MAVE)); x <- as.matrix(train[names(test)])
time_fit <- function(method) system.time(capture.output(mave.dim(mave.compute(x, train$y, method))))[[3]]
list(seconds = min(time_fit("meanMAVE"), time_fit("meanOPG")))
"""
PEERS = frozendict(
    sdr=("mave and mave.dim", "MAVE", R_MAVE),
    ppr=("ppr, cross-validated", "stats", R_PPR),
    additive=("gam, REML", "mgcv", R_GAM),
)
CLASSES = ("sdr", "additive", "ppr", "subset", "warped", "quadratic", "neural", "full", "auto", "ensemble")
LINKS: frozendict[str, Callable[..., np.ndarray]] = frozendict(
    one=lambda a, b, c: np.tanh(2 * a) + a * a / 4,
    two=lambda a, b, c: np.sin(a) * (1 + b),
    ridges=lambda a, b, c: np.sin(2 * a) + np.tanh(2 * b) + c * c / 2,
    smooth=lambda a, b, c: np.sin(a) + b * np.tanh(c),
    kinked=lambda a, b, c: np.abs(a) + np.cos(b) * c,
)
STARTUP_CODE = """
import time, numpy, pandas, patsy, scipy.linalg
data = pandas.DataFrame(numpy.random.default_rng(0).normal(size=(200, 6)), columns=list("abcdey"))
data["y"] += data["a"] * data["b"]
start = time.perf_counter()
import adrstats
imported = time.perf_counter()
adrstats.fit("y ~ .", data)
print(imported - start, time.perf_counter() - imported)
"""


def simulate_link(link: str, n: int, p: int, *, uses_axes: bool = False) -> Simulated:
    """Return data from a link of three random directions, or of the first three axes."""
    rng = np.random.default_rng([n, p])
    basis = np.eye(p, 3) if uses_axes else draw_directions(p, 3, rng)
    return simulate_data(lambda x: LINKS[link](*(x @ basis).T), n, p, 0.4, rng)


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def get_peak_gigabytes() -> float:
    """Return the most memory that this process has held, with the libraries and the data."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def run_in_subprocess(function: Callable[..., dict], *arguments: Any) -> dict:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_peer(index: str, link: str, n: int, p: int) -> dict:
    data, (name, package, code) = simulate_link(link, n, p, uses_axes=index == "additive"), PEERS[index]

    def time_analysis() -> tuple[float, float]:
        fit_seconds, result = time_call(lambda: adr.fit("y ~ .", data.train, index, progress=False))
        return fit_seconds, fit_seconds + time_call(lambda: str(result.summary()))[0]

    fit_seconds, total_seconds = np.median([time_analysis() for _ in range(4)][1:], axis=0)
    peer_seconds = run_r(code, train=data.train, test=data.test)["seconds"] if has_r(package) else np.nan
    row = {"index": index, "n": n, "p": p, "fit": fit_seconds, "with summary": total_seconds}
    ratios = {"peer / fit": peer_seconds / fit_seconds, "peer / with summary": peer_seconds / total_seconds}
    return row | {"peer": name, "peer's fit": peer_seconds} | ratios


def time_peers(is_quick: bool) -> pd.DataFrame:
    cases = [
        ("sdr", "one", 200, 10),
        ("sdr", "two", 400, 10),
        ("sdr", "smooth", 1000, 15),
        ("sdr", "kinked", 3000, 20),
        *((index, "ridges", n, 10) for index in ("ppr", "additive") for n in (500, 5000)),
    ]
    rows = [run_in_subprocess(time_peer, *case) for case in cases if case[2] <= 500 or not is_quick]
    return pd.DataFrame(rows).set_index("index")


def time_class(index: str, n: int) -> dict:
    """Time each call after those before it, so that later calls reuse what the summary computed."""
    data, buffer = simulate_link("ridges", n, 10, uses_axes=True), BytesIO()
    adr.fit("y ~ x1", data.train[:100]).plot().savefig(BytesIO())  # imports are not timed
    fit_seconds, result = time_call(lambda: adr.fit("y ~ .", data.train, index, progress=False))
    calls = {
        "summary": lambda: str(result.summary()),
        "predict": lambda: result.predict(data.train),
        "get_prediction": lambda: result.get_prediction(data.train).summary_frame(),
        "plot": lambda: result.plot().savefig(BytesIO()),
        "plot_effects": result.plot_effects,
        "save and load": lambda: (result.save(buffer), buffer.seek(0), adr.load(buffer)),
        "bootstrap(2)": lambda: result.bootstrap(2),
    }
    row = {"fit": fit_seconds} | {name: time_call(call)[0] for name, call in calls.items()}
    return row | {"peak GB": get_peak_gigabytes()}


def time_calls(is_quick: bool) -> pd.DataFrame:
    cases = [(n, index) for n in ((500,) if is_quick else (500, 30_000)) for index in CLASSES]
    rows = [run_in_subprocess(time_class, index, n) for n, index in cases]
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(cases, names=["n", "index"]))


def time_startup(_: bool) -> pd.DataFrame:
    runs = [subprocess.check_output([sys.executable, "-c", STARTUP_CODE]).split() for _ in range(5)]
    steps = pd.Index(["import, after pandas, scipy.linalg and patsy", "first fit, n = 200"], name="step")
    return pd.DataFrame({"seconds": np.median(np.array(runs, float), axis=0)}, steps)


def main() -> None:
    parts = {"peers": time_peers, "calls": time_calls, "startup": time_startup}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    args = parser.parse_args()
    for name in args.parts or parts:
        print(format_markdown(parts[name](args.quick), 2), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
