"""Each kind of response: held-out risk on real data, and the time of a fit beside a Gaussian one.

    python -m benchmarks.responses [--only risk time]

It needs scikit-learn, for the peers and the digits.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp, xlogy
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import adrstats as adr
from benchmarks.common import create_frame, draw_directions, format_markdown

#: Predictions for the test rows, from the training rows' predictors and responses.
type Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

FOLDS = KFold(5, shuffle=True, random_state=0)
BOOSTING = frozendict(learning_rate=0.05, max_leaf_nodes=6, random_state=0)


class Problem(NamedTuple):
    rows: pd.DataFrame  #: the predictors, and then `responses`
    responses: list[str]
    left_side: str
    family: Any
    metric: str
    compute_risk: Callable[[np.ndarray, np.ndarray], float]
    predict_trees: Peer
    #: By default the linear model is the same family with only linear terms.
    predict_linear: Peer | None = None


def compute_partial_deviance(y: np.ndarray, hazards: np.ndarray) -> float:
    """Return Breslow's -2 log partial likelihood of these rows alone, per event."""
    eta, (times, events) = np.log(hazards), y.T
    totals = logsumexp(eta, b=times >= times[events > 0, None], axis=1)
    return float(2 * np.mean(totals - eta[events > 0]))


def compute_log_loss(y: np.ndarray, probabilities: np.ndarray) -> float:
    """A forest can give a probability of 0, so every model's are held above 0.001."""
    return float(-np.log(np.maximum(probabilities[np.arange(len(y)), y.astype(int)], 1e-3)).mean())


def compute_poisson_deviance(y: np.ndarray, means: np.ndarray) -> float:
    return float(2 * np.mean(xlogy(y, y / means) - y + means))


def compute_pinball_loss(y: np.ndarray, quantiles: np.ndarray) -> float:
    return float(np.mean((y - quantiles) * (0.9 - (y < quantiles))))


def create_peer(model: Any, method: str = "predict", **grid: list[Any]) -> Peer:
    """Return a scikit-learn model as a peer, with `grid` tuned on three inner folds."""
    if grid:
        scoring = "neg_log_loss" if method == "predict_proba" else None
        model = GridSearchCV(model, grid, scoring=scoring, cv=KFold(3, shuffle=True, random_state=0))
    return lambda x, y, new: getattr(model.fit(x, y), method)(new)


def predict_boosted_hazards(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Boost an exponential model: a Poisson regression of the event, with the time as its exposure."""
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=50, **BOOSTING)
    return model.fit(x, y[:, 1] / y[:, 0], sample_weight=y[:, 0]).predict(new)


def create_problems() -> dict[str, Problem]:
    pbc, meats, election = map(adr.datasets.load, ("pbc", "meats", "election"))
    meats = meats.drop_duplicates()  # a copy in a training fold would give away its test row
    logs = np.log(pbc[["bilirubin", "albumin", "prothrombin"]])
    pbc = logs.join(pbc[["age", "edema", "stage", "platelets", "days", "died"]]).dropna()
    images = load_digits()  # every second image, summed over blocks of 2 × 2 pixels
    blocks = images.images[::2].reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4))
    digits = create_frame(blocks.reshape(-1, 16)).assign(target=images.target[::2])
    contents = ["water", "fat", "protein"]
    forest = create_peer(
        RandomForestClassifier(100, random_state=0), "predict_proba", min_samples_leaf=[1, 5, 15]
    )
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return {
        "pbc": Problem(
            pbc,
            ["days", "died"],
            "Surv(days, died)",
            "cox",
            "partial deviance",
            compute_partial_deviance,
            predict_boosted_hazards,
        ),
        "meats": Problem(
            meats,
            contents,
            "cbind(water, fat, protein)",
            "gaussian",
            "1 - R²",
            lambda y, means: float(np.mean((y - means) ** 2 / meats[contents].var().to_numpy())),
            create_peer(RandomForestRegressor(100, max_features=0.33, random_state=0)),
            create_peer(make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 2, 17)))),
        ),
        "election (`party`)": Problem(
            election.drop(columns=["dole", "education"]),
            ["party"],
            "party",
            "ordinal",
            "log loss",
            compute_log_loss,
            forest,
        ),
        "digits": Problem(
            digits,
            ["target"],
            "target",
            "multinomial",
            "log loss",
            compute_log_loss,
            create_peer(RandomForestClassifier(100, random_state=0), "predict_proba"),
            create_peer(logistic, "predict_proba", logisticregression__alpha=[0.1, 1, 10]),
        ),
        "doctor_visits": Problem(
            adr.datasets.load("doctor_visits"),
            ["visits"],
            "visits",
            "negative_binomial",
            "Poisson deviance",
            compute_poisson_deviance,
            create_peer(HistGradientBoostingRegressor(loss="poisson", **BOOSTING), max_iter=[30, 100, 300]),
        ),
        "concrete": Problem(
            adr.datasets.load("concrete"),
            ["strength"],
            "strength",
            adr.Quantile(0.9),
            "pinball loss",
            compute_pinball_loss,
            create_peer(
                GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=300, random_state=0)
            ),
        ),
    }


def score_problem(problem: Problem) -> dict[str, Any]:
    predictors = problem.rows.drop(columns=problem.responses)
    x, terms = pd.get_dummies(predictors).to_numpy(float), " + ".join(predictors)
    y, risks, dims = problem.rows[problem.responses].to_numpy(float).squeeze(), [], []
    for train, test in FOLDS.split(x):
        rows, new = problem.rows.iloc[train], problem.rows.iloc[test]
        result = adr.fit(f"{problem.left_side} ~ {terms}", rows, family=problem.family, progress=False)
        if problem.predict_linear is None:
            linear = result.update(". ~ 1", linear=terms).predict(new)
        else:
            linear = problem.predict_linear(x[train], y[train], x[test])
        predictions = result.predict(new), linear, problem.predict_trees(x[train], y[train], x[test])
        risks.append([problem.compute_risk(y[test], np.asarray(each, float)) for each in predictions])
        dims.append(result.dim)
    labels = {
        "Rows": len(x),
        "Family": str(problem.family),
        "Risk": problem.metric,
        "Dimension": int(np.median(dims)),
    }
    return labels | dict(zip(["adrstats", "Linear", "Trees"], np.mean(risks, axis=0).tolist(), strict=True))


def draw_responses(seed: int, row_count: int = 2000) -> pd.DataFrame:
    """Return ten predictors and a response of each kind, all on one index of two dimensions."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((row_count, 10))
    a, b = (x @ draw_directions(10, 2, rng)).T
    eta, second, noise = (
        np.tanh(2 * a) + 0.8 * np.abs(b) - 0.6,
        a * b / 2,
        rng.standard_normal((3, row_count)),
    )
    site = np.arange(row_count) % 200
    return create_frame(x).assign(
        y=eta + noise[0],
        y2=second + noise[1],
        y3=eta - second + noise[2],
        site=site,
        y_site=eta + noise[0] + rng.standard_normal(200)[site],
        binary=rng.binomial(1, expit(2 * eta)),
        label=(2 * np.column_stack([0 * a, eta, second, -eta]) + rng.gumbel(size=(row_count, 4))).argmax(
            axis=1
        ),
        rating=np.digitize(2 * eta + rng.logistic(size=row_count), [-1.5, 0, 1.5]),
        time=rng.exponential(np.exp(-eta)),
        poisson=rng.poisson(np.exp(eta)),
        count=rng.poisson(rng.gamma(2, np.exp(eta))),
        amount=rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        share=rng.beta(5 * expit(eta), 5 * expit(-eta)).clip(1e-6, 1 - 1e-6),
        heavy=eta + 0.8 * rng.standard_t(3, row_count),
        spread=eta + np.exp(np.tanh(second)) * noise[0],
    )


def time_families(sample_count: int = 5) -> pd.DataFrame:
    terms = " + ".join(create_frame(np.zeros((0, 10))))
    calls = {  # formula, family, outputs
        "gaussian": ("y ~ ", "gaussian", 1),
        "three responses": ("cbind(y, y2, y3) ~ ", "gaussian", 3),
        "random intercept": ("y_site ~ (1 | site) + ", "gaussian", 1),
        "binomial": ("binary ~ ", "binomial", 1),
        "poisson": ("poisson ~ ", "poisson", 1),
        "gamma": ("time ~ ", "gamma", 1),
        "multinomial": ("label ~ ", "multinomial", 3),
        "ordinal": ("rating ~ ", "ordinal", 1),
        "cox": ("Surv(time, time < 2) ~ ", "cox", 1),
        "negative_binomial": ("count ~ ", "negative_binomial", 1),
        "tweedie": ("amount ~ ", "tweedie", 1),
        "beta": ("share ~ ", "beta", 1),
        "student_t": ("heavy ~ ", "student_t", 1),
        "quantile": ("y ~ ", adr.Quantile(0.8), 1),
        "location_scale": ("spread ~ ", "location_scale", 2),
    }
    seconds = np.empty((sample_count, len(calls)))
    for seed in range(sample_count):
        rows = draw_responses(seed)
        for position, (start, family, _) in enumerate(calls.values()):
            started = time.process_time()
            adr.fit(start + terms, rows, family=family, progress=False)
            seconds[seed, position] = time.process_time() - started
    medians, outputs = np.median(seconds, axis=0), [call[2] for call in calls.values()]
    columns = {"Outputs": outputs, "Seconds": medians, "Ratio per output": medians / outputs / medians[0]}
    return pd.DataFrame(columns, pd.Index(list(calls), name="Response"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=["risk", "time"], default=["risk", "time"])
    tables = parser.parse_args().only
    with threadpool_limits(1):
        if "risk" in tables:
            scores = {name: score_problem(problem) for name, problem in create_problems().items()}
            print(
                format_markdown(pd.DataFrame.from_dict(scores, orient="index").rename_axis("Data"), 4), "\n"
            )
        if "time" in tables:
            print(format_markdown(time_families(), 2))


if __name__ == "__main__":
    main()
