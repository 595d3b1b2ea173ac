"""index="ppr" beside R's ppr, and index="additive" beside mgcv's gam.

Run ``python -m benchmarks.ridges``. R's columns are left out where it is not installed.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import adrstats as adr
from benchmarks.common import Simulated, format_markdown, has_r, run_r, score_fit, simulate_data

type Curve = Callable[[np.ndarray], np.ndarray]

# The number of terms, from 1 to 6, is chosen by 5-fold cross-validation, which is timed too.
R_PPR = """
x <- as.matrix(train[names(test)]); y <- train$y; fold <- seq_along(y) %% 5
fit <- function(rows, k) ppr(x[rows, ], y[rows], nterms = k, max.terms = k + 2)
held <- function(j, k) sum((y[fold == j] - predict(fit(fold != j, k), x[fold == j, ]))^2)
loss <- function(k) sum(sapply(0:4, held, k))
took <- system.time(model <- fit(TRUE, which.min(sapply(1:6, loss))))
list(seconds = took[[1]] + took[[2]], predicted = as.numeric(predict(model, as.matrix(test))))
"""
# mgcv's default smooth for each predictor, and a plain term for a 0/1 column.
R_GAM = """
suppressMessages(library(mgcv))
terms <- ifelse(sapply(test, function(v) length(unique(v))) > 2, sprintf("s(%s)", names(test)), names(test))
invisible(gam(y ~ s(x1), data = head(train, 50), method = "REML"))  # Loading mgcv's code is not timed.
took <- system.time(model <- gam(reformulate(terms, "y"), data = train, method = "REML"))
list(seconds = took[[1]] + took[[2]], predicted = as.numeric(predict(model, test)))
"""


class Problem(NamedTuple):
    #: Keys of `CURVES`, separated by spaces.
    curves: str
    n: int
    p: int
    sd: float
    design: str = "normal"
    #: The cosine between any two ridge directions, roughly.
    cosine: float = 0.0
    #: The size of each term, relative to the one before.
    decay: float = 1.0

    @property
    def term_count(self) -> int:
        return len(self.curves.split())


CURVES: frozendict[str, Curve] = frozendict(
    sine=lambda u: np.sin(2 * u),
    parabola=lambda u: 0.5 * u**2,
    sigmoid=lambda u: np.tanh(2 * u),
    gaussian=lambda u: 2 * np.exp(-(u**2)),
    absolute=lambda u: np.abs(u - 0.5),
    linear=lambda u: 0.6 * u,
    exponential=lambda u: np.exp(u / 2),
    cosine=lambda u: np.cos(3 * u),
)


def sum_curves(names: str, values: np.ndarray, decay: float = 1.0) -> np.ndarray:
    """Return Σ_k decay^k g_k(values[k]), for the space-separated names of the curves g_k."""
    return sum(decay**k * CURVES[name](values[k]) for k, name in enumerate(names.split()))


MIXED = "sine parabola sigmoid gaussian linear exponential"
RIDGES = {
    "two terms": Problem("sine parabola", 400, 8, 0.3),
    "two close terms": Problem("sigmoid gaussian", 500, 6, 0.2, cosine=0.8),
    "three oblique terms": Problem("sine absolute sigmoid", 600, 10, 0.3, cosine=0.5),
    "three even terms": Problem("gaussian cosine absolute", 800, 8, 0.3, "uniform"),
    "four terms, correlated": Problem("sine parabola sigmoid gaussian", 1000, 10, 0.4, "correlated"),
    "more terms than predictors": Problem("sine gaussian sigmoid cosine", 800, 3, 0.2, "uniform"),
    "small and noisy": Problem("sigmoid parabola", 200, 6, 0.7, cosine=0.3),
    "large": Problem("sine gaussian exponential", 4000, 15, 0.5, cosine=0.3),
}
ADDITIVE = {
    "all active": Problem(MIXED, 400, 6, 0.5, "uniform"),
    "all active, normal": Problem(MIXED, 600, 6, 0.5),
    "all active, correlated": Problem(MIXED, 400, 6, 0.7, "correlated"),
    "all active, decaying": Problem(f"{MIXED} sine linear", 400, 8, 0.7, "uniform", decay=0.65),
    "all active, rough and smooth": Problem("absolute cosine linear exponential", 1000, 4, 0.4, "uniform"),
    "all active, skewed and 0/1": Problem("sine sigmoid gaussian linear linear", 500, 5, 0.5, "mixed"),
    "all active, small and noisy": Problem("sine parabola sigmoid linear", 120, 4, 1.0, "uniform"),
    "half null": Problem("sine parabola sigmoid gaussian linear", 400, 10, 0.5, "uniform"),
    "half null, correlated": Problem("sine parabola sigmoid gaussian", 300, 8, 0.7, "correlated"),
    "half null, large": Problem(MIXED, 3000, 12, 1.0),
}


def draw_predictors(design: str, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return predictors with variance near 1."""
    if design == "uniform":
        return rng.uniform(-(3**0.5), 3**0.5, shape)
    x = rng.standard_normal(shape)
    if design == "correlated":
        lags = np.abs(np.subtract.outer(*2 * [np.arange(shape[1])]))
        x = x @ np.linalg.cholesky(0.6**lags).T
    if design == "lognormal":
        x = np.exp(x)
    if design == "mixed":
        x[:, :-2] = rng.gamma(2.0, 0.5**0.5, x[:, :-2].shape) - 2**0.5
        x[:, -2:] = 2.0 * (x[:, -2:] > 0.3)
    return x


def draw_sample(problem: Problem, index: str, seed: int) -> Simulated:
    rng, count = np.random.default_rng(seed), problem.term_count
    axes = np.eye(problem.p)[:count]
    if index == "ppr":
        axes = rng.standard_normal((count + 1, problem.p))
        if count < problem.p:
            axes = np.linalg.qr(axes.T)[0].T
        axes = problem.cosine**0.5 * axes[0] + (1 - problem.cosine) ** 0.5 * axes[1:]
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)

    def compute_truth(x: np.ndarray) -> np.ndarray:
        return sum_curves(problem.curves, axes @ x.T, problem.decay)

    return simulate_data(
        compute_truth,
        problem.n,
        problem.p,
        problem.sd,
        rng,
        lambda shape: draw_predictors(problem.design, shape, rng),
    )


def score_peer(data: Simulated, code: str) -> dict[str, float]:
    answer = run_r(code, train=data.train, test=data.test)
    return {"R error": data.compute_error(answer["predicted"]), "R seconds": answer["seconds"]}


def tabulate_problems(
    problems: dict[str, Problem], index: str, code: str | None, replicates: int
) -> pd.DataFrame:
    """Return geometric means over the replicates, and in the last row over the problems."""
    rows = {}
    for name, problem in problems.items():
        samples = (draw_sample(problem, index, seed) for seed in range(replicates))
        runs = pd.DataFrame(
            [score_fit(data, index=index) | (score_peer(data, code) if code else {}) for data in samples]
        ).drop(columns="index")
        sizes = {
            "n": problem.n,
            "p": problem.p,
            "terms": problem.term_count,
            "found": runs.pop("dim").mean(),
        }
        rows[name] = sizes | np.exp(np.log(runs).mean()).to_dict()
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("problem")
    if code:
        frame["error ratio"] = frame["error"] / frame["R error"]
        frame["time ratio"] = frame["seconds"] / frame["R seconds"]
        frame.loc["geometric mean"] = np.exp(np.log(frame[["error ratio", "time ratio"]]).mean())
    return frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="one replicate")
    options = parser.parse_args()
    adr.fit("y ~ .", draw_sample(RIDGES["small and noisy"], "ppr", 0).train)  # Imports are not timed.
    for title, problems, index, code in (
        ("Sums of ridge functions, beside R's ppr", RIDGES, "ppr", R_PPR if has_r() else None),
        ("Additive truths, beside mgcv's gam", ADDITIVE, "additive", R_GAM if has_r("mgcv") else None),
    ):
        frame = tabulate_problems(problems, index, code, 1 if options.quick else options.replicates)
        print(f"## {title}\n\n{format_markdown(frame)}\n")
    print("Errors are mean squared errors over the variance of the truth. Seconds are processor time.")


if __name__ == "__main__":
    main()
