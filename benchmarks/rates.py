"""Paris's theorems in numbers: rates of convergence, the choice of dimension, and the Hölder link's time.

Run ``python -m benchmarks.rates``, or name some of its parts: rates, threshold, holder, time.
With ``--cache FILE`` each finished fit is kept in that file, and a later run resumes from it.
"""

import argparse
import json
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import adrstats as adr
from adrstats._data.sample import Sample
from adrstats._estimation.baselines import FoldScore, score_kernel, score_neighbors
from adrstats._families.gaussian import Gaussian
from adrstats._solvers.irls import Likelihood
from benchmarks.common import Simulated, draw_directions, format_markdown, score_fit, simulate_data

#: The number of samples at each n. Large ones cost more and vary less.
SAMPLES = {250: 6, 1000: 3, 8000: 2}
QUICK = {250: 2, 500: 1, 1000: 1}
#: The most rows that the Hölder link takes.
MAX_HOLDER_ROWS = 4000
DIMS, COLUMN_COUNTS = (1, 2, 3), (5, 20)
#: The standard deviation of the noise, over that of the truth.
NOISE = 0.3
#: The target for a slope is the theorem's exponent plus this.
ALLOWANCE = 0.15

type Link = Callable[[np.ndarray], np.ndarray]
type Record = dict[str, float | str]


def compute_triangle_wave(t: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest even integer."""
    return np.abs((t + 1) % 2 - 1)


def compute_cone(u: np.ndarray) -> np.ndarray:
    """Return the distance from a sphere off the origin, in u (d × n): an apex, and a curved crease."""
    return np.abs(np.linalg.norm(u - 0.5, axis=0) - 1)


def compute_rough(u: np.ndarray) -> np.ndarray:
    """Return the largest coordinate, plus creases at five scales, each about a different centre."""
    scales = (
        compute_triangle_wave(2**k * np.linalg.norm(u - np.cos(k), axis=0)) / (2**k * (k + 1))
        for k in range(5)
    )
    return u.max(axis=0) + sum(scales)


def compute_l1_norm(u: np.ndarray) -> np.ndarray:
    """Return Σ |u_k|. Each direction explains the same share of the variance, as the threshold rule needs."""
    return np.abs(u).sum(axis=0)


LINKS: frozendict[str, Link] = frozendict(cone=compute_cone, rough=compute_rough, l1=compute_l1_norm)


def draw_sample(link: str, d: int, p: int, n: int, seed: int) -> Simulated:
    """Return a sample with standard normal predictors, and a random subspace that involves them all."""
    rng = np.random.default_rng([d, p, n, seed])
    basis, g = draw_directions(p, d, rng), LINKS[link]
    sd = NOISE * g(np.random.default_rng(0).standard_normal((d, 100_000))).std()
    return simulate_data(lambda x: g(basis.T @ x.T), n, p, sd, rng)


def score_baseline(data: Simulated, score: Callable[[Likelihood, Sample, np.ndarray], FoldScore]) -> Record:
    """Score one of `adr.compare`'s baselines. The held-out rows have the truth as their response."""
    x = np.vstack([data.train[data.test.columns], data.test])
    (n, p), y = x.shape, np.append(data.train["y"], data.truth)
    sample = Sample(
        x, np.ones((n, 1)), y, np.ones(n), np.zeros((n, 1)), units=np.arange(n), terms=np.arange(p)
    )
    risks = score(Likelihood(Gaussian()), sample, np.arange(n) >= len(data.train)).risks
    return {"error": float(risks.mean() / data.truth.var())}


METHODS: dict[str, Callable[[Simulated, int], Record]] = {
    "default": lambda data, _: score_fit(data),
    "kernel": lambda data, _: score_baseline(data, score_kernel),
    "knn": lambda data, _: score_baseline(data, score_neighbors),
    "threshold": lambda data, _: score_fit(data, select="threshold"),
    "holder": lambda data, d: score_fit(data, dim=d, link="holder"),
    "fixed": lambda data, d: score_fit(data, dim=d, link=adr.Holder(constant=2)),
}
KEYS = ["method", "link", "d", "p", "n", "seed"]


class RunCache:
    """The record of each fit, by its key. Each is computed once."""

    def __init__(self, cache: Path | None) -> None:
        lines = cache.read_text().splitlines() if cache and cache.exists() else []
        self.cache, self.records = cache, {tuple(key): record for key, record in map(json.loads, lines)}

    def get_record(self, *key: str | int) -> Record:
        if key not in self.records:
            method, link, d, *rest = key
            self.records[key] = METHODS[method](draw_sample(link, d, *rest), d)
            if self.cache:
                with self.cache.open("a") as file:
                    print(json.dumps([key, self.records[key]]), file=file)
        return self.records[key]

    def run_grid(self, methods, links, dims, column_counts, samples: dict[int, int]) -> pd.DataFrame:
        draws = [(n, seed) for n, count in samples.items() for seed in range(count)]
        keys = [(*cell, *own) for own, cell in product(draws, product(methods, links, dims, column_counts))]
        return pd.DataFrame([dict(zip(KEYS, key, strict=True)) | self.get_record(*key) for key in keys])


def estimate_slope(runs: pd.DataFrame) -> pd.Series:
    """Regress log mean error on log n. The standard error counts both noise and curvature."""
    errors = runs.groupby("n")["error"].mean()
    (rate, _), covariance = np.polyfit(np.log(errors.index), np.log(errors), 1, cov=True)
    ends = {f"error, n = {n:,}": errors[n] for n in errors.index[[0, -1]]}
    return pd.Series({"slope": round(rate, 2), "s.e.": round(covariance[0, 0] ** 0.5, 2)} | ends)


def tabulate_slopes(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return runs.groupby(by)[["n", "error"]].apply(estimate_slope)


def count_wrong_dims(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Count the samples with a wrong dimension, out of all, with a column for each n."""
    misses = runs.assign(miss=runs["dim"] != runs["d"]).groupby([*by, "n"])["miss"]
    return misses.agg(lambda miss: f"{miss.sum()}/{len(miss)}").unstack().rename(columns="n = {:,}".format)


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n\n{format_markdown(table)}", flush=True)


def add_target(table: pd.DataFrame) -> pd.DataFrame:
    target = -2 / (2 + table.index.get_level_values("d").to_numpy()) + ALLOWANCE
    return table.assign(target=target.round(2), met=np.where(table["slope"] <= target, "yes", "NO"))


def report_rates(runs: RunCache, quick: bool) -> None:
    samples, links = QUICK if quick else SAMPLES, ["cone", "rough"]
    ours = runs.run_grid(["default"], links, DIMS, COLUMN_COUNTS, samples)
    print_table("The default estimator", add_target(tabulate_slopes(ours, ["link", "d", "p"])))
    last = ours[ours["n"] == max(samples)].groupby(["link", "d", "p"])["error"].mean().unstack()
    print_table(
        "Last error at p = 20 over that at p = 5 (target: 2)",
        (last[20] / last[5]).unstack().add_prefix("d = "),
    )
    print_table("Wrong dimensions, default rule", count_wrong_dims(ours, ["d"]))
    others = runs.run_grid(["kernel", "knn"], links[:1], [2], COLUMN_COUNTS, dict.fromkeys(samples, 1))
    print_table("The classical estimates, on the cone", tabulate_slopes(others, ["method", "d", "p"]))


def report_threshold(runs: RunCache, quick: bool) -> None:
    samples = {30: 2, 125: 1} if quick else {30: 3, 60: 3, 125: 3, 250: 2, 500: 1}
    print_table(
        "Wrong dimensions, threshold rule",
        count_wrong_dims(runs.run_grid(["threshold"], ["l1"], DIMS, [4], samples), ["d"]),
    )


def report_holder(runs: RunCache, quick: bool) -> None:
    samples = {125: 1, 250: 1, 500: 1} if quick else {125: 3, 250: 2, 500: 1, 1000: 1}
    table = tabulate_slopes(runs.run_grid(["holder"], ["cone"], DIMS, [5], samples), ["d"])
    print_table("The Hölder link at the true dimension, on the cone with p = 5", add_target(table))


def report_times(runs: RunCache, quick: bool) -> None:
    table = runs.run_grid(["fixed"], ["cone"], (1, 2) if quick else (1, 2, 3, 5), [10], {1000: 1})
    if not quick:
        table = pd.concat([table, runs.run_grid(["fixed"], ["cone"], (1, 2), [10], {MAX_HOLDER_ROWS: 1})])
    print_table(
        "CPU seconds of the Hölder link at p = 10, with dim and constant given",
        table.pivot(index="n", columns="d", values="seconds").add_prefix("dim = "),
    )


PARTS = frozendict(rates=report_rates, threshold=report_threshold, holder=report_holder, time=report_times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="by default, all")
    parser.add_argument("--quick", action="store_true", help="a few small samples, to see that it runs")
    parser.add_argument("--cache", type=Path, help="delete it when the package changes")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.compute_error(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    runs = RunCache(arguments.cache)
    with threadpool_limits(1):
        for part in arguments.parts:
            PARTS[part](runs, arguments.quick)


if __name__ == "__main__":
    main()
