"""Each nonlinear index class beside index="sdr" on truths of its kind, and what index="auto" picks.

Run ``python -m benchmarks.classes``.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

import adrstats as adr
from benchmarks.common import Simulated, draw_directions, format_markdown, score_fit, simulate_data
from benchmarks.ridges import draw_predictors, sum_curves

#: A regression function of the predictors (p × n) and of a random rotation of them.
type Truth = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Problem(NamedTuple):
    index: str
    truth: Truth
    #: The dimension in that class, where it has one.
    dim: int | None
    p: int
    design: str = "normal"
    #: The standard deviation of the noise, over that of the truth.
    noise: float = 0.25


def compute_friedman(x, _):
    u = 0.5 + x / 12**0.5
    return 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]


def compute_powers(x, _):
    return np.sin(0.7 * (np.log(x[0]) + 2 * np.sqrt(x[1]) - np.log(x[2]) + 0.5 * np.log(x[3])))


def compute_two_logs(x, _):
    t = np.log(x)
    return np.tanh(t[0] + t[1] - t[2]) * (1 + 0.5 * (t[3] - t[4]))


def compute_mixed_warps(x, _):
    return np.sin(0.25 * x[0] ** 3 + np.tanh(2 * x[1]) + 0.4 * np.exp(x[2]) - 0.5 * x[3])


def compute_tanh_network(_, u):
    first = np.tanh(1.5 * u[:6] + np.linspace(-1, 1, 6)[:, None])
    return np.sin(0.8 * first.sum(axis=0))


def compute_two_outputs(_, u):
    first = np.tanh(1.5 * u[:6] + 0.5)
    return first[:3].sum(axis=0) * np.tanh(first[3:].sum(axis=0))


def compute_softplus_network(_, u):
    return np.tanh(np.array([1, -1, 1, -1, 1]) @ np.logaddexp(0, 3 * u[:5]) / 3 - 0.5)


PROBLEMS = {
    "six smooths": Problem("additive", lambda x, _: sum_curves("sine parabola gaussian " * 2, x), 6, 10),
    "four smooths, correlated": Problem(
        "additive",
        lambda x, _: sum_curves("sine parabola gaussian sigmoid", x[[0, 2, 3, 5]]),
        4,
        8,
        "correlated",
    ),
    "four ridges": Problem("ppr", lambda _, u: sum_curves("sine parabola gaussian sigmoid", u), 4, 10),
    "Friedman's first": Problem("subset", compute_friedman, 5, 10, "uniform"),
    "four of six, jointly": Problem("subset", lambda x, _: np.sin(x[0] * x[1]) + x[2] * np.tanh(x[3]), 4, 6),
    "surface in 2 of 20": Problem("subset", lambda x, _: np.sin(2 * x[0]) * np.cos(x[1]), 2, 20),
    "logs and a root": Problem("warped", compute_powers, 1, 6, "lognormal"),
    "two indices of logs": Problem("warped", compute_two_logs, 2, 8, "lognormal"),
    "cube, sigmoid, exponential": Problem("warped", compute_mixed_warps, 1, 6, "uniform"),
    "distance from a centre": Problem(
        "quadratic", lambda x, _: np.cos(2 * np.sqrt(((x[:5] - 0.4) ** 2).sum(axis=0))), 1, 8
    ),
    "tilted ellipse, correlated": Problem(
        "quadratic",
        lambda _, u: np.exp(-np.array([0.4, 0.3, 0.2, 0.1]) @ (u[:4] - 0.3) ** 2),
        1,
        6,
        "correlated",
    ),
    "saddle": Problem("quadratic", lambda _, u: np.tanh(u[0] * u[1] + 0.5 * (u[2] ** 2 - u[3] ** 2)), 1, 6),
    "distance and direction": Problem(
        "quadratic", lambda x, u: np.exp(-(x[:4] ** 2).sum(axis=0) / 4) * (1.5 + u[0]), 2, 6
    ),
    "six tanh units": Problem("neural", compute_tanh_network, None, 8),
    "two outputs": Problem("neural", compute_two_outputs, None, 8),
    "five softplus units, correlated": Problem("neural", compute_softplus_network, None, 10, "correlated"),
}


def draw_sample(problem: Problem, n: int, seed: int, p: int | None = None) -> Simulated:
    rng, p = np.random.default_rng(seed), p or problem.p
    rotation = draw_directions(p, p, rng)

    def draw_design(shape: tuple[int, int]) -> np.ndarray:
        return draw_predictors(problem.design, shape, rng)

    def compute_truth(x: np.ndarray) -> np.ndarray:
        return problem.truth(x.T, rotation @ x.T)

    return simulate_data(
        compute_truth, n, p, problem.noise * compute_truth(draw_design((5000, p))).std(), rng, draw_design
    )


def format_counts(values: pd.Series) -> str:
    return ", ".join(f"{value} ({count})" for value, count in values.value_counts().items())


def get_first_problems() -> dict[str, tuple[str, Problem]]:
    """Return for each class, the first truth of its kind."""
    first = {}
    for name, problem in PROBLEMS.items():
        first.setdefault(problem.index, (name, problem))
    return first


def tabulate_accuracy(replicates: int) -> pd.DataFrame:
    """Each class beside "sdr" at n = 1,000: median dimensions, and geometric means of the errors."""
    rows = {}
    for name, problem in PROBLEMS.items():
        samples = [draw_sample(problem, 1000, seed) for seed in range(replicates)]
        own, sdr = (
            pd.DataFrame([score_fit(data, index=index) for data in samples])
            for index in (problem.index, "sdr")
        )
        rows[problem.index, name] = {
            "p": problem.p,
            "true dim": problem.dim or "",
            "dim (samples)": format_counts(own["dim"]),
            "sdr dim": sdr["dim"].median(),
            "error": gmean(own["error"]),
            "sdr error": gmean(sdr["error"]),
            "ratio": gmean(own["error"] / sdr["error"]),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["class", "truth"])


def tabulate_auto(replicates: int) -> pd.DataFrame:
    """What "auto" picks at n = 600 and p = 10, and its error over that of the truth's own class."""
    rows = {}
    for index, (name, problem) in get_first_problems().items():
        samples = [draw_sample(problem, 600, seed, 10) for seed in range(replicates)]
        own, picked = (
            pd.DataFrame([score_fit(data, index=each) for data in samples]) for each in (index, "auto")
        )
        rows[index, name] = {
            "picked (samples)": format_counts(picked["index"]),
            "error ratio": gmean(picked["error"] / own["error"]),
            "max seconds": picked["seconds"].max(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["class", "truth"])


def tabulate_times(_: int) -> pd.DataFrame:
    """Seconds for one fit of each class at p = 10, and for its summary, at n = 500 and n = 30,000."""
    rows, problems = {}, get_first_problems()
    for index, (name, problem) in (
        problems | dict.fromkeys(["single", "sdr", "auto"], problems["ppr"])
    ).items():
        row = rows[index, name] = {}
        for n in (500, 30_000):
            frame, start = draw_sample(problem, n, 0, 10).train, time.process_time()
            result = adr.fit("y ~ .", frame, index=index, progress=False)
            row[f"fit, n = {n:,}"] = (fitted := time.process_time()) - start
            str(result.summary())
            row[f"summary, n = {n:,}"] = time.process_time() - fitted
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["class", "truth"])


def tabulate_noise(replicates: int) -> pd.DataFrame:
    """The samples of pure noise, at n = 200 and p = 6, that are given a dimension."""
    rngs = map(np.random.default_rng, range(25 * replicates))
    samples = [simulate_data(lambda x: np.zeros(len(x)), 200, 6, 1.0, rng).train for rng in rngs]
    rows = {
        index: [len(samples), sum(adr.fit("y ~ .", data, index=index).dim > 0 for data in samples)]
        for index in get_first_problems()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["samples", "dim > 0"]).rename_axis("class")


TABLES = frozendict(accuracy=tabulate_accuracy, auto=tabulate_auto, time=tabulate_times, noise=tabulate_noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="one replicate")
    options = parser.parse_args()
    for table in map(TABLES.get, options.only):
        frame = table(1 if options.quick else options.replicates)
        print(f"{table.__doc__}\n\n{format_markdown(frame, 2)}\n", flush=True)
    print("Errors are mean squared errors over the variance of the truth. Seconds are processor time.")


if __name__ == "__main__":
    main()
