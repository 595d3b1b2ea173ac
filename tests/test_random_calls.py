"""Index class × family × awkward data: every valid input gives a finite fit, prediction and summary.

The cases are half of a Latin square: the families rotate through the pairs of class and design.
No exception is accepted, and the only warning allowed is `ADRWarning`.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import rankdata

import adrstats as adr
from adrstats._index_maps import INDEX_CLASSES


class Mixture(adr.Index):
    def start(self, x):
        return [0.5]

    def __call__(self, theta, x):
        return np.arcsinh(x[:, 0]) + theta[0] * np.arcsinh(x[:, -1])


INDICES = (*INDEX_CLASSES, "custom")
#: Each of these fits every class on several folds, so they take only one of the designs.
COMPOSITE_INDICES = ("auto", "ensemble")
ROW_COUNT = 50

#: Each maps standard normal predictors a, b and c to awkward ones.
DESIGNS = frozendict(
    {
        "tiny": lambda x, rng: x[:12],
        "wide": lambda x, rng: x[:15].join(pd.DataFrame(rng.standard_normal((15, 17))).add_prefix("x")),
        "one column": lambda x, rng: x[["a"]],
        "skewed": lambda x, rng: np.exp(3 * x),
        "heavy tails": lambda x, rng: x / rng.standard_normal(x.shape),
        "constant": lambda x, rng: x.assign(b=7.0),
        "duplicated": lambda x, rng: x.iloc[np.arange(len(x)) % 14].reset_index(drop=True),
        "collinear": lambda x, rng: x.assign(b=x.a + 1e-6 * x.b, d=x.a - x.c),
        "huge units": lambda x, rng: x * [1e12, 1e-12, 1.0] + [0.0, 0.0, 1e9],
        "binary": lambda x, rng: 1.0 * (x > 0),
        "mostly zero": lambda x, rng: x.where(x.rank() > len(x) - 4, 0.0),
        "rare levels": lambda x, rng: x.assign(g=[*"uvv", *"w" * (len(x) - 3)]),
    }
)


def cut_classes(values, count):
    """Return class labels 0 to count - 1 of nearly equal frequency, increasing in the values."""
    return (count * (rankdata(values, "ordinal") - 1) // len(values)).astype(int)


#: The formula's left side, the family, and the response y given a signal f with unit variance and noise e.
RESPONSES = frozendict(
    {
        "gaussian": ("y", "gaussian", lambda f, e, rng: 1e8 * (f + e)),
        "noiseless": ("y", "gaussian", lambda f, e, rng: f),
        "binomial": ("y", "binomial", lambda f, e, rng: cut_classes(f + 3 * e, 2)),
        "separated": ("y", "binomial", lambda f, e, rng: cut_classes(f, 2)),
        "poisson": ("y", "poisson", lambda f, e, rng: rng.poisson(np.exp(1 + 2 * f))),
        "gamma": ("y", "gamma", lambda f, e, rng: 1e-8 * rng.gamma(2, np.exp(f))),
        "negative binomial": ("y", "negative_binomial", lambda f, e, rng: rng.poisson(np.exp(1 + f + e))),
        "tweedie": ("y", "tweedie", lambda f, e, rng: rng.gamma(rng.poisson(np.exp(0.5 + f / 2)))),
        "beta": ("y", "beta", lambda f, e, rng: expit(f + e)),
        "student t": ("y", "student_t", lambda f, e, rng: f + 0.3 * rng.standard_t(2, len(f))),
        "quantile": ("y", adr.Quantile(0.8), lambda f, e, rng: f + e),
        "location scale": ("y", "location_scale", lambda f, e, rng: f + e * np.exp(f / 2)),
        "multinomial": ("y", "multinomial", lambda f, e, rng: np.array([*"klm"])[cut_classes(f + e, 3)]),
        "ordinal": ("y", "ordinal", lambda f, e, rng: cut_classes(f + e, 3)),
        "cox": ("Surv(y, event)", "cox", lambda f, e, rng: 1 + cut_classes(e - f, 8)),
        "two responses": ("cbind(y, noise)", "gaussian", lambda f, e, rng: f + e),
        "random intercept": ("y", "gaussian", lambda f, e, rng: f + e + np.arange(len(f)) % 5 / 3),
    }
)


def list_cases(seed):
    """Return (index, design, response, seed) for each test. Another seed gives other combinations."""
    responses = list(RESPONSES)
    return [
        (index, design, responses[(seed + 5 * i + j) % len(responses)], seed)
        for i, index in enumerate(INDICES + COMPOSITE_INDICES)
        for j, design in enumerate(DESIGNS)
        if (i + j + seed) % (2 if index in INDICES else 12) == 0
    ]


def create_call(design, response, seed):
    """Return the formula, the data, the family and the names of the numeric predictors."""
    rng = np.random.default_rng([seed, list(DESIGNS).index(design), list(RESPONSES).index(response)])
    x = DESIGNS[design](pd.DataFrame(rng.standard_normal((ROW_COUNT, 3)), columns=list("abc")), rng)
    numeric, (left, family, draw_response) = x.select_dtypes("number"), RESPONSES[response]
    ranks = 4 * numeric.rank(pct=True).to_numpy() - 2
    signal = np.tanh(ranks[:, 0]) + 0.3 * ranks[:, -1] ** 2
    signal = (signal - signal.mean()) / signal.std()
    rows = np.arange(len(x))
    data = x.assign(
        y=draw_response(signal, 0.3 * rng.standard_normal(len(x)), rng),
        noise=rng.standard_normal(len(x)),
        event=rows % 4 > 0,
        site=rows % 5,
    )
    terms = [*x.columns, *["(1 | site)"] * (response == "random intercept")]
    return f"{left} ~ {' + '.join(terms)}", data, family, list(numeric.columns)


def assert_finite(**tables):
    assert [name for name, table in tables.items() if not np.isfinite(np.asarray(table, float)).all()] == []


@pytest.mark.parametrize(("index", "design", "response", "seed"), list_cases(0))
def test_valid_input_gives_a_finite_result(index, design, response, seed):
    formula, data, family, numeric = create_call(design, response, seed)
    extrapolated = data.assign(
        **{name: data[name] + 3 * (data[name] - data[name].mean()) for name in numeric}
    )
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", adr.ADRWarning)
        result = adr.fit(formula, data, index=Mixture() if index == "custom" else index, family=family)
        assert_finite(
            fittedvalues=result.fittedvalues,
            df_model=result.df_model,
            predict=result.predict(data),
            extrapolated=result.predict(extrapolated),
            transform=result.transform(data),
            risks=result.risks[["risk", "cv_risk"]],
        )
        words = str(result.summary()).lower().split()
    assert {"nan", "inf", "-inf"}.isdisjoint(words)
