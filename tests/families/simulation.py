"""The rows on which the families are compared with statsmodels and with recorded R output."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

#: The terms in which every response of `get_rows` is linear.
TERMS = "a + b + level"


def draw_rows(row_count: int, seed: int) -> pd.DataFrame:
    # NumPy keeps the stream of RandomState fixed, on which the recorded output depends.
    rng = np.random.RandomState(seed)
    a, b = rng.normal(size=(2, row_count))
    level = rng.choice(list("uvw"), row_count)
    eta = 0.6 * a - 0.4 * b + 0.5 * (level == "v")
    site, rater = rng.randint(30, size=row_count), rng.randint(12, size=row_count)
    ward = rng.randint(3, size=row_count)
    site_effect, rater_effect = 0.8 * rng.normal(size=30)[site], 0.5 * rng.normal(size=12)[rater]
    ward_effect = 0.6 * rng.normal(size=(30, 3))[site, ward]
    noise, second_noise = rng.normal(size=(2, row_count))
    event_time, censoring_time = rng.exponential(np.exp(-eta)), rng.exponential(2, row_count)
    time = np.ceil(10 * np.minimum(event_time, censoring_time))
    utilities = np.column_stack([0 * a, eta, b - 0.5]) + rng.gumbel(size=(row_count, 3))
    trials = rng.randint(2, 12, row_count)
    columns = {
        "a": a,
        "b": 5 + 2 * b,
        "level": level,
        "site": site,
        "rater": rater,
        "ward": ward,
        "weight": rng.uniform(0.5, 3, row_count),
        "copies": rng.randint(1, 4, row_count),
        "shift": rng.uniform(-0.5, 0.5, row_count),
        "y": 3 + eta + noise,
        "y2": 1000 * (b + 0.6 * noise + 0.8 * second_noise),
        "binary": rng.binomial(1, expit(eta)),
        "trials": trials,
        "successes": rng.binomial(trials, expit(eta + site_effect)),
        "count": rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2)),
        "positive": rng.gamma(30, (25 + 4 * a + 2 * b) / 30),
        "amount": rng.gamma(rng.poisson(1.5 * np.exp(eta / 2)), np.exp(eta / 2)),
        "share": rng.beta(12 * expit(eta), 12 * expit(-eta)).clip(1e-4, 1 - 1e-4),
        "heavy": 3 + eta + 0.5 * rng.standard_t(4, row_count),
        "spread": 3 + eta + np.exp(0.4 * b - 0.5) * noise,
        "label": np.array(["x", "y", "z"])[utilities.argmax(axis=1)],
        "rating": np.digitize(eta + rng.logistic(size=row_count), [-1, 0.3, 1.5]),
        "entry": np.floor(time * rng.uniform(0, 0.8, row_count)),
        "time": time,
        "event": (event_time < censoring_time).astype(int),
        "y_site": 3 + eta + site_effect + noise,
        "y_nested": 3 + eta + site_effect + ward_effect + noise,
        "y_crossed": 3 + eta + site_effect + rater_effect + noise,
        "binary_site": rng.binomial(1, expit(eta + site_effect)),
        "count_site": rng.poisson(np.exp(eta + site_effect)),
        "count_crossed": rng.poisson(np.exp(eta + site_effect + rater_effect)),
        "binary_crossed": rng.binomial(1, expit(eta + site_effect + rater_effect)),
        "overdispersed_site": rng.poisson(rng.gamma(3, np.exp(1 + eta + site_effect) / 3)),
        "time_site": rng.exponential(np.exp(-eta - site_effect)) + 1e-3,
    }
    return pd.DataFrame(columns).round(6)


@cache
def get_rows() -> pd.DataFrame:
    """Return 600 rows with a response of every kind, each linear in `TERMS`. Do not modify them."""
    return draw_rows(600, seed=0)


@cache
def get_many_levels() -> pd.DataFrame:
    """Return 12,000 rows with 3,000 students, crossed with 60 teachers."""
    rng = np.random.RandomState(1)
    student, teacher, a = np.arange(12_000) % 3000, rng.randint(60, size=12_000), rng.normal(size=12_000)
    effects = 0.7 * rng.normal(size=3000)[student] + 0.4 * rng.normal(size=60)[teacher]
    y = a + effects + rng.normal(size=12_000)
    return pd.DataFrame({"student": student, "teacher": teacher, "a": a, "y": y}).round(6)


@cache
def get_reference() -> dict[str, Any]:
    """Return R's fits to these rows, which r_reference/record.py wrote."""
    return json.loads((Path(__file__).parent / "r_reference" / "reference.json").read_text(encoding="utf-8"))


def get_design(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `TERMS`, with no intercept."""
    return pd.get_dummies(rows[["a", "b", "level"]], drop_first=True, dtype=float)


def draw_index_rows(row_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.random.Generator]:
    """Return predictors x0 to x5, the values of a link on two of their directions, and the generator."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 6))
    first, second = (x[:, 0] + x[:, 1]) / 2**0.5, (x[:, 2] - x[:, 3]) / 2**0.5
    return pd.DataFrame(x).add_prefix("x"), np.sin(1.5 * first) + first * np.tanh(second), rng
