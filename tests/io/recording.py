"""Record saved fits and their outputs: `python -m tests.io.recording DIRECTORY`.

Run it once for each released format, with that release installed. A recorded directory is never rewritten,
because it stands for the files that users hold.
"""

import gzip
import json
import pickle
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import polars
import statsmodels.api as sm

import adrstats as adr

links = sm.families.links


class Distance(adr.Index):
    names = ("centre of a", "centre of b")

    def start(self, x):
        return x.mean(axis=0)

    def __call__(self, theta, x):
        return np.linalg.norm(x - theta, axis=1)


def make_frame(row_count=90, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, row_count))
    signal = np.sin(a + b) + 0.5 * a + 0.4 * c**2
    frame = pd.DataFrame({"a": 10 * a + 50, "b": b, "c": -c, "g": rng.choice(list("uvw"), row_count)})
    frame["y"] = 3 * signal + 7 + 0.5 * noise + (frame.g == "v")
    frame["skewed"] = np.exp(a + 0.3 * noise)
    frame["radial"] = np.hypot(a - 0.3, b / 10) + 0.1 * noise
    frame["binary"] = rng.binomial(1, 1 / (1 + np.exp(-2 * signal)))
    frame["count"] = rng.poisson(np.exp(1 + signal / 2))
    frame["successes"] = rng.binomial(12, 1 / (1 + np.exp(-signal)))
    frame["positive"] = rng.gamma(20, np.exp(signal / 2) / 20)
    frame["w"], frame["site"] = rng.integers(1, 4, row_count), np.arange(row_count) // 5
    # New columns go last, so that the draws above stay those of the recorded fits.
    latent = signal + 0.5 * rng.logistic(size=row_count)
    frame["rating"] = np.digitize(latent, [-0.5, 1.0])
    frame["kind"] = np.array(["left", "middle", "right"])[frame.rating]
    frame["time"], frame["event"] = rng.exponential(np.exp(-signal)), rng.random(row_count) < 0.8
    frame["share"] = rng.beta(20 / (1 + np.exp(-signal)), 20 / (1 + np.exp(signal)))
    frame["clustered"] = frame.y + rng.normal(size=row_count)[frame.site]
    frame["mistyped"] = frame.y.where(frame.index != 3, 1000 * frame.y)
    frame["heavy"] = np.exp(2 * a)
    return frame


def make_far_frame():
    """Return rows from 2 to 1,000 standard deviations from the centre of `make_frame`."""
    frame, factors = make_frame(8, seed=2), np.geomspace(2, 1000, 8)
    return frame.assign(a=50 + factors * (frame.a - 50), b=factors * frame.b, c=factors * frame.c)


def make_case_frame(name):
    """The name of a case says whether it has many rows, and whether they are partitioned."""
    frame = make_frame(21_000 if "large" in name else 90)
    if "dask" in name:
        return dask.dataframe.from_pandas(frame, npartitions=3)
    return polars.from_pandas(frame).lazy() if "polars" in name else frame


TERMS = "a + b + c"
INDEX_CLASSES = ("sdr", "single", "additive", "ppr", "subset", "warped", "quadratic", "neural", "auto")
FORMAT_1_CASES = {name: (f"y ~ {TERMS}", {"index": name, "max_dim": 2}) for name in INDEX_CLASSES} | {
    "custom": ("radial ~ a + b", {"index": Distance()}),
    "binomial": (f"binary ~ {TERMS}", {"family": "binomial"}),
    "trials": (
        f"cbind(successes, 12 - successes) ~ {TERMS}",
        {"family": sm.families.Binomial(links.Probit())},
    ),
    "poisson": (f"count ~ {TERMS} + offset(log(w))", {"family": "poisson"}),
    "gamma": (f"positive ~ {TERMS}", {"family": "gamma"}),
    "negative_binomial": (f"count ~ {TERMS}", {"family": sm.families.NegativeBinomial(alpha=0.2)}),
    "tweedie": (f"count ~ {TERMS}", {"family": sm.families.Tweedie(var_power=1.5)}),
    "inverse_gaussian": (f"positive ~ {TERMS}", {"family": sm.families.InverseGaussian(links.Log())}),
    "holder": (f"y ~ {TERMS}", {"link": adr.Holder(constant=1.5), "dim": 2}),
    "threshold": ("y ~ a + b", {"select": "threshold", "link": adr.Holder(constant=1.5)}),
    "groups": (f"y ~ {TERMS}", {"groups": "site", "linear": "g", "weights": "w", "offset": "b"}),
    "reweighted": (f"skewed ~ {TERMS}", {}),
    "cross_validated": (f"y ~ {TERMS}", {"select": "cv", "link": adr.Smooth(k=20, kernel="matern32")}),
    "linear_only": ("y ~ 1", {"linear": "a + g"}),
    "transforms": ("log(y) ~ center(a) + ns(b, df=3) + poly(c, 2) + factor(w)", {"linear": "g:bs(a, df=3)"}),
    "removed": (f"y ~ {TERMS}", {"linear": "g"}),
    "removed_additive": (f"count ~ {TERMS}", {"index": "additive", "family": "poisson"}),
}
FORMAT_2_CASES = {
    "full": (f"y ~ {TERMS}", {"index": "full"}),
    "ensemble": (f"y ~ {TERMS}", {"index": "ensemble", "max_dim": 2, "linear": "g"}),
    "multivariate": (f"cbind(y, positive) ~ {TERMS}", {"max_dim": 2}),
    "multinomial": (f"kind ~ {TERMS}", {"family": "multinomial", "dim": 1}),
    "ordinal": (f"rating ~ {TERMS}", {"family": "ordinal", "dim": 1, "linear": "g"}),
    "cox": (f"Surv(time, event) ~ {TERMS} + strata(g)", {"dim": 1}),
    "estimated_negative_binomial": (f"count ~ {TERMS}", {"family": "negative_binomial", "dim": 1}),
    "estimated_tweedie": (f"count ~ {TERMS}", {"family": "tweedie", "dim": 1}),
    "beta": (f"share ~ {TERMS}", {"family": "beta", "dim": 1}),
    "student_t": (f"y ~ {TERMS}", {"family": "student_t", "dim": 1}),
    "quantile": (f"y ~ {TERMS}", {"family": adr.Quantile(0.8), "dim": 1}),
    "location_scale": (f"skewed ~ {TERMS}", {"family": "location_scale", "dim": 1}),
    "random_intercept": (f"clustered ~ {TERMS} + (1 | site)", {"max_dim": 2}),
    "outliers": (f"mistyped ~ {TERMS}", {"max_dim": 2}),
    "fences": ("y ~ heavy + b + c", {"dim": 1, "pivots": "b"}),
    "sparse": ("radial ~ a + b + c + w + g", {"sparse": True, "select": "test", "max_dim": 1}),
    "removed_holder": ("y ~ a + b", {"link": adr.Holder(constant=1.5), "dim": 1}),
    "removed_ensemble": ("binary ~ a + b", {"index": "ensemble", "family": "binomial", "max_dim": 1}),
    "removed_large": ("y ~ a + b", {"dim": 1}),
    "dask": ("y ~ a + b", {"dim": 1, "linear": "g"}),
    "polars": ("count ~ a + b", {"dim": 1, "family": "poisson"}),
}
CASES = FORMAT_1_CASES | FORMAT_2_CASES


_TABLE_ATTRIBUTES = (
    "risks",
    "full_rank_risk",
    "dimension_weights",
    "comparison",
    "ensemble",
    "shape_parameters",
    "variance_components",
    "outliers",
)


def compute_outputs(result, titles=None):
    """Return by title every table that the result can give, or only those of `titles`."""
    new_data = make_frame(8, seed=1)
    calls = {
        "predict": lambda: result.predict(new_data),
        "extrapolation": lambda: result.predict(make_far_frame()),
        "transform": lambda: result.transform(new_data),
        "intervals": lambda: result.get_prediction(new_data, weights=2).summary_frame(),
        "dimension_tests": result.dimension_tests,
        "predictor_tests": result.predictor_tests,
        "linearity_test": result.linearity_test,
        "coefficients": result.coefficients,
        "directions": result.directions,
        "measures": lambda: pd.Series(
            {name: getattr(result, name) for name in ("dim", "nobs", "rsquared", "scale", "deviance", "aic")}
        ),
        "slopes": result.get_slopes,
        "validation": lambda: result.get_validation().metrics,
        "random_effects": lambda: pd.concat(result.random_effects),
        "survival": lambda: result.get_survival(new_data, [0.5, 2]),
        "proportional_hazards_tests": result.proportional_hazards_tests,
    } | {name: partial(getattr, result, name) for name in _TABLE_ATTRIBUTES}
    tables = {f"description: {title}": table for title, table in result.describe_index().items()}
    for name, call in calls.items():
        if titles is None or name in titles:
            with suppress(adr.ADRError):
                tables[name] = pd.DataFrame(call())
    return tables


def encode_outputs(result, titles=None):
    """Return `compute_outputs` as lists, by title and by column."""
    return {
        title: {str(column): values.tolist() for column, values in table.items()}
        for title, table in compute_outputs(result, titles).items()
    }


def fit_case(name):
    """Return the fit of a case, with its rows and with every table computed."""
    formula, options = CASES[name]
    with warnings.catch_warnings(action="ignore", category=adr.ADRWarning):
        result = adr.fit(formula, make_case_frame(name), **options)
    result.summary()
    compute_outputs(result)
    return result


def record_fits(directory):
    directory.mkdir(parents=True)
    outputs = {}
    for name in CASES:
        result = fit_case(name)
        if name.startswith(("removed", "dask", "polars")):
            result = result.remove_data()
        outputs[name] = encode_outputs(result)
        result.save(directory / f"{name}.adr")
        if name == "sdr":
            (directory / "sdr.pickle").write_bytes(pickle.dumps(result))
    (directory / "outputs.json.gz").write_bytes(gzip.compress(json.dumps(outputs).encode(), mtime=0))


if __name__ == "__main__":
    from tests.io import recording  # saved fits must name Distance by its import path

    recording.record_fits(Path(sys.argv[1]))
