"""A seeded generator of messy frames and formulas, for property tests.

`generate_case(seed)` gives a call that a user might make. Most are valid and some are not; every one must end
in finite numbers or in one of the package's own errors.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NAMES = ["a", "x1", "x2", "Sepal.Length", "body mass", "größe", "C", "I", "lambda", "2nd", "log", "k"]
NUMERIC_TERMS = ["{}"] * 12 + [
    "log({})",
    "sqrt(abs({}))",
    "I({}^2)",
    "scale({})",
    "center({})",
    "poly({}, 2)",
    "bs({}, df=4)",
    "cr({}, df=3)",
    "ns({}, 2)",
    "I({} > 0)",
    "np.tanh({})",
]
FACTOR_TERMS = ["{}", "{}", "{}", "C({})", "factor({})", "C({}, Sum)"]
MISTAKES = ["{}^2", "s({})", "nope", "({}", "{} {{", "2*{}", "(1 | {})", "log()", "poly({}, 99)", "{}:"]


@dataclass(frozen=True)
class RandomCall:
    formula: str
    data: object  # a pandas frame or a dict
    options: dict  # any of linear, weights, offset, groups and subset
    family: str  # "gaussian", "binomial" or "poisson"


def _choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def _quote_name(name):
    return name if name.replace(".", "").isidentifier() else f"`{name}`"


def _make_numeric_column(rng, values):
    series = pd.Series(values)
    days = pd.to_timedelta(np.round(100 * values), unit="D")
    forms = [lambda: series] * 6 + [
        lambda: series.abs() + 0.1,
        lambda: series * 1e-9,
        lambda: series + 1e9,
        lambda: series.astype("float32"),
        lambda: series.astype("Float64"),
        lambda: series.astype("float64[pyarrow]"),
        lambda: series.astype(object),
        lambda: series.astype(str),
        lambda: (3 * series).round().astype("int8"),
        lambda: (3 * series).round().astype("Int64"),
        lambda: series > 0,
        lambda: (series > 0).astype("boolean"),
        lambda: pd.Series(pd.Timestamp("2020-01-01") + days),
        lambda: pd.Series(pd.Timestamp("2020-01-01", tz="Europe/Paris") + days),
        lambda: pd.Series(days),
        lambda: series * 0 + 3,
    ]
    return _choose_item(rng, forms)()


def _make_factor_column(rng, values):
    edges = np.linspace(-0.8, 0.8, rng.integers(1, 4))
    series = pd.Series(np.array(["low", "mid", "high", "très haut"])[np.digitize(values, edges)])
    unused = pd.CategoricalDtype(["never", "low", "mid", "high", "très haut"], ordered=bool(rng.integers(2)))
    return series.astype(_choose_item(rng, [object, "string", "string[pyarrow]", "category", unused]))


def _corrupt_column(rng, series):
    n = len(series)
    forms = [
        lambda: series.astype(object).mask(np.arange(n) == 1, "?"),
        lambda: series.astype(object).mask(np.arange(n) == 1, np.inf),
        lambda: pd.Series([f"id{i}" for i in range(n)]),
        lambda: pd.Series([None] * n),
        lambda: pd.Series([[i] for i in range(n)]),
        lambda: pd.Series(rng.normal(size=n) * 1j),
    ]
    return _choose_item(rng, forms)()


def _make_index(rng, n):
    forms = [
        lambda: pd.RangeIndex(n),
        lambda: pd.Index(rng.permutation(n)),
        lambda: pd.Index(np.arange(n) // 2),
        lambda: pd.Index([f"row {i}" for i in range(n)]),
        lambda: pd.date_range("2021-03-01", periods=n, tz="UTC"),
        lambda: pd.MultiIndex.from_arrays([np.arange(n) // 4, np.arange(n) % 4], names=["unit", "visit"]),
    ]
    return _choose_item(rng, forms)()


def generate_case(seed):
    rng = np.random.default_rng(seed)
    n = _choose_item(rng, [3, 12, 25, 40, 40, 60, 60, 90, 90, 150])
    names = [str(name) for name in rng.choice(NAMES, rng.integers(1, 6), replace=False)]
    latent = rng.normal(size=(len(names), n))
    if len(names) > 2 and rng.random() < 0.2:
        latent[2] = latent[0] - 2 * latent[1]

    columns, terms = {}, []
    for name, values in zip(names, latent, strict=True):
        is_factor = rng.random() < 0.25
        series = _make_factor_column(rng, values) if is_factor else _make_numeric_column(rng, values)
        if rng.random() < 0.2:
            series = series.where(rng.random(n) > 0.1)
        columns[name] = _corrupt_column(rng, series) if rng.random() < 0.03 else series
        forms = MISTAKES if rng.random() < 0.02 else FACTOR_TERMS if is_factor else NUMERIC_TERMS
        terms.append(_choose_item(rng, forms).format(_quote_name(name)))

    family = _choose_item(rng, ["gaussian"] * 4 + ["binomial", "poisson"])
    signal, response = np.sin(latent[0]) + 0.5 * latent[-1], "y"
    if family == "gaussian":
        columns["y"] = signal + 0.3 * rng.normal(size=n)
        response = _choose_item(rng, ["y", "y", "exp(y)", "y / 10"])
    elif family == "poisson":
        columns["y"] = rng.poisson(np.exp(signal))
    elif rng.random() < 0.3:
        columns["trials"] = rng.integers(0, 8, n)
        columns["y"] = rng.binomial(columns["trials"], 1 / (1 + np.exp(-signal)))
        response = "cbind(y, trials - y)"
    else:
        success = signal + rng.logistic(size=n) > 0
        columns["y"] = _choose_item(rng, [success, success.astype(int), np.where(success, "yes", "no")])

    options = {}
    if len(terms) > 1 and rng.random() < 0.2:
        options["linear"] = terms.pop()
    row_arguments = {
        "weights": rng.integers(0, 8, n) / 2,
        "offset": rng.normal(size=n) / 10,
        "groups": rng.integers(0, max(n // 3, 1), n),
        "subset": rng.random(n) < 0.85,
    }
    for keyword, values in row_arguments.items():
        if rng.random() < 0.15:
            by_name = rng.random() < 0.5
            options[keyword] = keyword[0] if by_name else values
            if by_name:
                columns[keyword[0]] = values

    plus = " + ".join(terms)
    right = _choose_item(
        rng, [plus] * 5 + [".", ".", f"{plus} - 1", f"({' + '.join(terms[:3])})^2", " * ".join(terms[:2])]
    )
    data = pd.DataFrame(columns).set_axis(_make_index(rng, n))
    if rng.random() < 0.1:
        data = {name: data[name].array for name in data}
    return RandomCall(f"{response} ~ {right}", data, options, family)
