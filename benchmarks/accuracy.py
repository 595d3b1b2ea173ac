"""The default fit beside MAVE, ppr and mgcv, on simulated problems.

python -m benchmarks.accuracy [--quick] [--no-peers] [--only NAME ...]
"""

import argparse
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

import adrstats as adr
from benchmarks.common import Simulated, create_frame, draw_directions, format_markdown, has_r, run_r

_TEST_ROWS = 2000
# Each peer as its manual advises. ppr's term count is chosen by 5-fold cross-validation.
R_PEERS = """
x <- as.matrix(train[names(test)]); new <- as.matrix(test); y <- train$y
invisible(capture.output(mave <- MAVE::mave.dim(MAVE::mave.compute(x, y, method = "meanMAVE"))))
fold <- seq_along(y) %% 5
fit_ppr <- function(rows, k) ppr(x[rows, ], y[rows], nterms = k, max.terms = k + 2)
loss <- function(k, j) sum((y[fold == j] - predict(fit_ppr(fold != j, k), x[fold == j, ]))^2)
count <- which.min(sapply(1:6, function(k) sum(sapply(0:4, loss, k = k))))
size <- pmin(sapply(train[names(test)], function(v) length(unique(v))), 10, nrow(x) %/% (ncol(x) + 1))
terms <- ifelse(size < 3, names(test), sprintf("s(%s, k = %d, bs = 'cr')", names(test), size))
list(
  dim = mave$dim.min,
  MAVE = c(predict(mave, new, degree = 2)),
  ppr = c(predict(fit_ppr(fold >= 0, count), new)),
  mgcv = c(predict(mgcv::bam(reformulate(terms, "y"), data = train), test))
)
"""
_DESIGNS: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-1.73, 1.73, size),
    "skewed": lambda rng, size: (rng.chisquare(6, size) - 6) / 12**0.5,
    "factor": lambda rng, size: 0.8 * rng.standard_normal(size) + 0.6 * rng.standard_normal((size[0], 1)),
}
_NOISES: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "normal": lambda rng, x: rng.standard_normal(len(x)),
    "t4": lambda rng, x: rng.standard_t(4, len(x)) / 2**0.5,
    "unequal": lambda rng, x: rng.standard_normal(len(x)) * (0.3 + np.abs(x[:, 0])) / 1.25,
}


class Problem(NamedTuple):
    """y = link(x B) + noise, with B drawn anew for each sample, on the first ``active`` predictors."""

    link: Callable[..., np.ndarray]
    n: int
    p: int
    sd: float
    design: str = "normal"
    noise: str = "normal"
    active: int | None = None

    @property
    def d(self) -> int:
        return self.link.__code__.co_argcount

    def draw_sample(self, rng: np.random.Generator) -> Simulated:
        x = _DESIGNS[self.design](rng, (self.n + _TEST_ROWS, self.p))
        mean = self.link(*(x[:, : self.active] @ draw_directions(self.active or self.p, self.d, rng)).T)
        y = mean + self.sd * _NOISES[self.noise](rng, x)
        return Simulated(create_frame(x).assign(y=y)[: self.n], create_frame(x[self.n :]), mean[self.n :])


PROBLEMS = {
    "faint line": Problem(lambda a: a, 120, 15, 1.0),
    "sigmoid": Problem(lambda a: np.tanh(3 * a), 250, 12, 0.4, "factor"),
    "bump": Problem(lambda a: np.exp(-a * a), 300, 15, 0.15, "skewed"),
    "hinge": Problem(lambda a: np.maximum(a, 0), 350, 8, 0.25, "skewed", "t4"),
    "sawtooth": Problem(lambda a: np.abs(np.abs(a) - 1), 500, 8, 0.2, "uniform"),
    "exponential": Problem(lambda a: np.exp(0.7 * a), 300, 10, 0.5, "normal", "unequal"),
    "saddle": Problem(lambda a, b: a * a - b * b, 300, 12, 0.7, "factor"),
    "maximum": Problem(lambda a, b: np.maximum(a, b), 500, 10, 0.25, "uniform", "t4"),
    "gate": Problem(lambda a, b: a * np.tanh(2 * b), 400, 14, 0.3, "normal", "unequal"),
    "ripple": Problem(lambda a, b: np.sin(2 * a) * np.cos(b), 600, 10, 0.2, "uniform"),
    "triple": Problem(lambda a, b, c: a * b * c, 600, 8, 0.5),
    "mixed": Problem(lambda a, b, c: a + np.cos(1.5 * b) * np.tanh(c + 1), 900, 12, 0.25, "skewed"),
    "five": Problem(lambda a, b, c, d, e: a * b + c * d + np.sin(2 * e), 1000, 10, 0.4, "uniform"),
    "4 of 40": Problem(lambda a, b: np.cos(1.5 * a) + np.tanh(b), 250, 40, 0.2, active=4),
    "6 of 80": Problem(lambda a, b: a * (1 + b), 400, 80, 0.4, "factor", active=6),
}


def score_sample(data: Simulated, d: int | None, has_peers: bool) -> dict[str, float]:
    result = adr.fit("y ~ .", data.train)
    row: dict[str, Any] = {"right d": result.dim == d, "error": data.compute_error(result.predict(data.test))}
    if has_peers:
        peers = run_r(R_PEERS, train=data.train, test=data.test)
        row["MAVE right d"] = peers.pop("dim") == d
        row |= {name: data.compute_error(predicted) for name, predicted in peers.items()}
    return row


def average_scores(rows: dict[str, list[dict[str, float]]]) -> pd.DataFrame:
    table = pd.DataFrame({name: pd.DataFrame(runs, dtype=float).mean() for name, runs in rows.items()}).T
    if "MAVE" in table:
        table["error / best peer"] = table["error"] / table[["MAVE", "ppr", "mgcv"]].min(axis=1)
    return table.rename_axis("problem")


def score_problems(names: list[str], sample_count: int, has_peers: bool) -> pd.DataFrame:
    def score_problem(name: str) -> list[dict[str, float]]:
        problem, seed = PROBLEMS[name], zlib.crc32(name.encode())
        return [
            score_sample(problem.draw_sample(np.random.default_rng([seed, k])), problem.d, has_peers)
            for k in range(sample_count)
        ]

    sizes = pd.DataFrame([(p.n, p.p, p.d) for p in map(PROBLEMS.get, names)], names, ["n", "p", "d"])
    return sizes.join(average_scores({name: score_problem(name) for name in names})).rename_axis("problem")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2 samples of each problem, not 10")
    parser.add_argument("--no-peers", action="store_true", help="without R's peers")
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS), metavar="NAME")
    args = parser.parse_args()
    has_peers = not args.no_peers and has_r("MAVE", "mgcv")
    table = score_problems(args.only, 2 if args.quick else 10, has_peers)
    print(format_markdown(table, 2), end="\n\n")
    for name in table.columns[3:]:
        print(f"{name}: {table[name].mean() if 'right' in name else gmean(table[name]):.3g}")


if __name__ == "__main__":
    main()
