"""Simulated studies whose true effects are known, for every family and index class."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import adrstats as adr
from benchmarks.common import create_frame

NEW_ROW_COUNT = 400
# The two directions. They share x2, and x6 onwards have no effect.
BASIS = np.array([[0.8, 0.4, -0.4, 0.0, 0.2], [0.0, 0.4, 0.4, 0.8, -0.2]]).T


def compute_line(x: np.ndarray) -> np.ndarray:
    return x[:, :5] @ BASIS[:, 0]


def compute_curve(x: np.ndarray) -> np.ndarray:
    a = compute_line(x)
    return np.sin(1.5 * a) + 0.5 * a


def compute_surface(x: np.ndarray) -> np.ndarray:
    a, b = (x[:, :5] @ BASIS).T
    return np.sin(a) + np.tanh(a) * b + 0.3 * a


def compute_ridges(x: np.ndarray) -> np.ndarray:
    a, b = (x[:, :5] @ BASIS).T
    return np.sin(2 * a) + 0.5 * b**2


@dataclass(frozen=True)
class Scenario:
    """x1 and x2 matter. x6 onwards do not, and the last of those has correlation 0.7 with x1."""

    name: str
    signal: Callable[[np.ndarray], np.ndarray] = compute_curve
    dim: int = 1
    row_count: int = 300
    column_count: int = 8
    strength: float = 1.0
    noise_scale: float = 0.5
    design: str = "normal"
    noise: str = "normal"
    response: str = "gaussian"
    options: dict[str, Any] = field(default_factory=dict)
    #: Whether dr's tests are run too, and whether `anova` is.
    runs_dr: bool = False
    runs_anova: bool = False
    #: Its number of samples, relative to that of the others.
    replicate_factor: float = 1.0

    @property
    def predictors(self) -> list[str]:
        return [f"x{j + 1}" for j in range(self.column_count)]

    @property
    def is_straight(self) -> bool:
        return self.signal in (compute_line, _compute_sum)

    def fit_model(self, data: pd.DataFrame) -> adr.Results:
        left = {"cox": "Surv(y, event)", "multivariate": "cbind(y, y2)"}.get(self.response, "y")
        right = " + ".join(self.predictors) + " + (1 | g)" * (self.noise == "random intercept")
        family = {"multivariate": "gaussian", "quantile": adr.Quantile(0.8)}.get(self.response, self.response)
        return adr.fit(f"{left} ~ {right}", data, family=family, progress=False, **self.options)


def _compute_sum(x: np.ndarray) -> np.ndarray:
    return x[:, 0] + 0.5 * x[:, 1]


_SURFACE = {"signal": compute_surface, "dim": 2}
_CLASS_SIGNALS = {
    "single": (compute_curve, 1),
    "additive": (lambda x: np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] ** 2, 2),
    "subset": (lambda x: np.sin(x[:, 0]) * (1 + x[:, 1]), 2),
    "ppr": (compute_ridges, 2),
    "warped": (lambda x: 2 * np.tanh(np.exp(x[:, 0] / 2) + np.tanh(2 * x[:, 1]) - 1), 1),
    "quadratic": (lambda x: 2 * np.tanh((x[:, 0] * x[:, 1] + x[:, 0] + x[:, 2] ** 2 - 1) / 2), 1),
    "neural": (compute_curve, 1),
    "full": (compute_curve, 8),
}
FAMILIES = (
    *("binomial", "poisson", "gamma", "negative_binomial", "tweedie", "beta", "student_t", "quantile"),
    *("location_scale", "multivariate", "multinomial", "ordinal", "cox"),
)
SCENARIOS = [
    Scenario("normal", **_SURFACE, runs_dr=True, replicate_factor=2),
    Scenario("weak", strength=0.12),
    Scenario("weak, two directions", **_SURFACE, strength=0.3),
    Scenario("weak, skewed predictors", strength=0.15, design="skewed"),
    Scenario("weak, even link", lambda x: np.cos(1.5 * compute_line(x)), strength=0.3),
    Scenario("weak, fitted at dim = p", column_count=6, strength=0.2, options={"dim": 6}),
    Scenario("straight link", compute_line, noise_scale=1.0, runs_dr=True),
    Scenario("straight, unequal variances", compute_line, noise_scale=1.0, design="skewed", noise="unequal"),
    Scenario("heavy tails", **_SURFACE, noise="t3", runs_dr=True),
    Scenario("skewed noise", noise="skewed"),
    Scenario("unequal variances", **_SURFACE, noise="unequal", runs_dr=True),
    Scenario(
        "spread like the mean", lambda x: np.exp(compute_curve(x)), noise_scale=0.3, noise="proportional"
    ),
    Scenario("skewed predictors", **_SURFACE, design="skewed", runs_dr=True),
    Scenario("correlated predictors", **_SURFACE, design="correlated", noise_scale=0.4),
    Scenario("curved predictors", design="curved", runs_dr=True, runs_anova=True),
    Scenario("weights", **_SURFACE, noise="weighted", options={"weights": "w"}),
    Scenario("40 clusters", row_count=320, noise="clustered", options={"groups": "g"}, runs_dr=True),
    Scenario("40 clusters, weak", row_count=320, strength=0.25, noise="clustered", options={"groups": "g"}),
    Scenario("linear terms", noise="unequal", options={"linear": "z + f"}),
    Scenario("n = 50", row_count=50),
    Scenario("n = 100", row_count=100, runs_anova=True),
    Scenario("n = 100, two directions", **_SURFACE, row_count=100, noise_scale=0.3, runs_dr=True),
    Scenario("p = 30, sparse", **_SURFACE, column_count=30, noise_scale=0.3),
    Scenario("p = 150, n = 120", row_count=120, column_count=150, noise_scale=0.3),
    Scenario("random intercept", row_count=320, noise="random intercept", replicate_factor=2),
    *(Scenario(name, row_count=400, response=name, replicate_factor=2) for name in FAMILIES),
    *(
        Scenario(f"{name}, weak", row_count=400, strength=0.3, response=name)
        for name in ("binomial", "poisson", "cox")
    ),
    *(Scenario(name, *pair, options={"index": name}) for name, pair in _CLASS_SIGNALS.items()),
    *(
        Scenario(f"{name}, weak", *pair, strength=0.2, options={"index": name})
        for name, pair in _CLASS_SIGNALS.items()
    ),
    Scenario("ensemble", options={"index": "ensemble"}, replicate_factor=0.2),
]


class Study(NamedTuple):
    train: pd.DataFrame
    new: pd.DataFrame
    #: What `predict` estimates at the new rows, on the scale `which`, as (rows, columns).
    truth: np.ndarray
    #: The average slopes of that in x1 and x2 over the training rows, as (2, columns).
    slope: np.ndarray
    which: str


def _draw_predictors(scenario: Scenario, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shape = len(groups), scenario.column_count
    x = (rng.gamma(2.0, size=shape) - 2) / 2**0.5 if scenario.design == "skewed" else rng.normal(size=shape)
    if scenario.noise in ("clustered", "random intercept"):
        x = (x + rng.normal(size=shape)[groups]) / 2**0.5
    if scenario.design == "correlated":
        x[:, :-1] = 0.7**0.5 * rng.normal(size=(len(x), 1)) + 0.3**0.5 * x[:, :-1]
    if scenario.design == "curved":
        x[:, 1] = 0.6 * (x[:, 0] ** 2 - 1) + 0.5 * x[:, 1]
        x[:, -1] = 0.8 * x[:, 1] + 0.6 * x[:, -1]
    x[:, -1] = 0.7 * x[:, 0] + 0.71 * x[:, -1]
    return x


def _compute_truth(response: str, signal: np.ndarray) -> np.ndarray:
    """Return what the fit estimates, as (rows, columns)."""
    f = signal[:, None]
    match response:
        case "binomial" | "beta":
            return expit(f)
        case "poisson" | "gamma" | "negative_binomial" | "tweedie":
            return np.exp(0.5 + 0.7 * f)
        case "quantile":
            return f + 0.5 * np.exp(f / 3) * np.log(5)
        case "multivariate":
            return np.hstack([f, np.tanh(f)])
        case "multinomial":
            return softmax(f * [0, 1, -0.7], axis=1)
        case "ordinal":
            return np.diff(expit(np.array([-np.inf, -1.5, 0, 1.5, np.inf]) - f))
    return f


def _draw_response(
    response: str, signal: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    truth = _compute_truth(response, signal)
    mean = truth[:, 0]
    match response:
        case "binomial":
            return {"y": rng.binomial(1, mean)}
        case "beta":
            return {"y": rng.beta(8 * mean, 8 * (1 - mean)).clip(1e-9, 1 - 1e-9)}
        case "poisson":
            return {"y": rng.poisson(mean)}
        case "gamma":
            return {"y": rng.gamma(4.0, mean / 4)}
        case "negative_binomial":
            return {"y": rng.poisson(rng.gamma(2.0, mean / 2))}
        case "tweedie":
            return {"y": rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)}
        case "student_t":
            return {"y": mean + 0.5 * rng.standard_t(2, len(mean))}
        case "quantile":
            return {"y": signal + 0.5 * np.exp(signal / 3) * rng.exponential(size=len(mean))}
        case "location_scale":
            return {"y": mean + noise * np.exp(signal / 3)}
        case "multivariate":
            return {"y": mean + noise, "y2": truth[:, 1] + 0.5 * noise + 0.5 * rng.normal(size=len(mean))}
        case "multinomial" | "ordinal":
            return {
                "y": pd.Categorical(
                    (truth.cumsum(axis=1) < rng.random((len(mean), 1))).sum(axis=1), ordered=True
                )
            }
        case "cox":
            times, ends = rng.exponential(np.exp(-mean)), rng.exponential(3, len(mean))
            return {"y": np.minimum(times, ends), "event": times <= ends}
    return {"y": mean + noise}


def draw_study(scenario: Scenario, replicate: int) -> Study:
    rng, n = np.random.default_rng([zlib.crc32(scenario.name.encode()), replicate]), scenario.row_count
    count = n + NEW_ROW_COUNT
    groups, weights = np.arange(count) // 8, rng.gamma(2.0, 0.5, count) + 0.1
    x = _draw_predictors(scenario, groups, rng)
    # Of the two linear terms, z has the coefficient 0.5 and the factor f has no effect.
    z, f = 0.5 * np.abs(x[:, 0]) + rng.normal(size=count), rng.choice(list("abc"), count)
    signal, *moved = (
        scenario.strength * scenario.signal(x + step) + 0.5 * z * ("linear" in scenario.options)
        for step in (0, *(1e-6 * np.eye(2, x.shape[1])))
    )
    normal = rng.normal(size=count)
    clustered = (normal + rng.normal(size=count)[groups]) / 2**0.5
    noise = {
        "normal": normal,
        "t3": rng.standard_t(3, count) / 3**0.5,
        "skewed": rng.exponential(size=count) - 1,
        "unequal": normal * np.exp(0.8 * np.tanh(x[:, -1]) - 0.2),
        "proportional": normal * signal,
        "weighted": normal / np.sqrt(weights),
        "clustered": clustered,
        "random intercept": clustered,
    }[scenario.noise]
    table = create_frame(x).assign(
        **_draw_response(scenario.response, signal, scenario.noise_scale * noise, rng),
        z=z,
        f=f,
        w=weights,
        g=groups,
    )
    truth = _compute_truth(scenario.response, signal)
    slope = np.average(
        [(_compute_truth(scenario.response, each) - truth)[:n] / 1e-6 for each in moved],
        axis=1,
        weights=weights[:n] if "weights" in scenario.options else None,
    )
    if scenario.response == "cox":  # the log relative hazard is centred on the training rows
        return Study(table[:n], table[n:], truth[n:] - truth[:n].mean(), slope, "linear")
    return Study(table[:n], table[n:], truth[n:], slope, "mean")
