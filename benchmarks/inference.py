"""The size and power of the tests and the coverage of the intervals, after the fit's own selection.

python -m benchmarks.inference [--quick] [--replicates N] [--fold-replicates N] [--only NAME ...] [--jobs N]

The tests that refit on folds cost several times as much as the rest, so they can take fewer replicates.
R's dr is run beside them if it is installed.
"""

import argparse
import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import adrstats as adr
from benchmarks.common import format_markdown, has_r, run_r
from benchmarks.scenarios import BASIS, SCENARIOS, Scenario, Study, draw_study

LEVEL, TAIL_LEVEL = 0.05, 0.001

DR_SCRIPT = """
suppressMessages(library(dr))
lapply(unname(split(samples[-1], samples$number)), function(rows) {{
  fits <- lapply(c(SIR = "sir", SAVE = "save", pHd = "phdres"), function(m) dr(y ~ ., rows, method = m))
  tests <- lapply(fits, function(fit) dr.test(fit, numdir = {d} + 1))
  dimension <- Map(`[[`, tests, c("p.value", "p.value(Gen)", "General theory"))
  # In dr 3.0.11 it is pval = "restricted" that gives the general form.
  term <- function(without) dr.coordinate.test(fits$SIR, without, pval = "restricted")$P.value
  as.list(c(
    setNames(sapply(dimension, `[`, {d} + 1), paste(names(dimension), "size")),
    setNames(sapply(dimension, `[`, {d}), paste(names(dimension), "power")),
    "SIR term size" = term(~ . - x{p}), "SIR term power" = term(~ . - x1)
  ))
}})
"""


def collect_pvalues(scenario: Scenario, result: adr.Results) -> dict[str, Any]:
    """Return the p-values of the terms' tests, with one for each null predictor."""
    terms = result.predictor_tests()["pvalue"]
    pvalues = {"predictor size": terms[scenario.predictors[5:]].to_numpy(), "predictor power": terms["x1"]}
    if "linear" in scenario.options:
        pvalues |= {"linear term size": terms["f"], "linear term power": terms["z"]}
    return pvalues


def collect_fold_pvalues(scenario: Scenario, result: adr.Results) -> dict[str, Any]:
    """Return the p-values of the tests that refit on folds. One that the fit does not reach is 1."""
    link_pvalue = result.linearity_test()["pvalue"] if result.dim else 1.0
    pvalues, null = (
        {f"link {'size' if scenario.is_straight else 'power'}": link_pvalue},
        scenario.predictors[-1],
    )
    if scenario.options.get("index") not in ("full", "ensemble"):
        dimensions = result.dimension_tests()["pvalue"]
        pvalues |= {
            "dimension size": dimensions.get(scenario.dim, 1.0),
            "dimension power": dimensions.get(scenario.dim - 1, 1.0),
        }
    if scenario.runs_anova:
        table = adr.anova(result.update(f". ~ . - x1 - {null}"), result.update(f". ~ . - {null}"), result)
        pvalues |= {"anova size": table.loc[3, "pvalue"], "anova power": table.loc[2, "pvalue"]}
    return pvalues


def compute_share_inside(lower: object, values: object, upper: object) -> float:
    lower, values, upper = (np.asarray(each, float).ravel() for each in (lower, values, upper))
    return float(np.mean((lower <= values) & (values <= upper)))


def compute_coverage(scenario: Scenario, result: adr.Results, study: Study) -> dict[str, float]:
    band, slopes = (
        result.get_prediction(study.new, which=study.which).summary_frame(),
        result.get_slopes(variables=["x1", "x2"]),
    )
    coverage = {
        "slope": compute_share_inside(slopes["ci_lower"], study.slope, slopes["ci_upper"]),
        "mean": compute_share_inside(band["mean_ci_lower"], study.truth, band["mean_ci_upper"]),
    }
    if "obs_ci_lower" in band:
        coverage["observation"] = compute_share_inside(
            band["obs_ci_lower"], study.new.filter(["y", "y2"]), band["obs_ci_upper"]
        )
    # At another dimension the loadings have no true value.
    if "index" not in scenario.options and result.dim == scenario.dim:
        basis = pd.DataFrame(BASIS[:, : scenario.dim], scenario.predictors[:5]).reindex(
            scenario.predictors, fill_value=0.0
        )
        truth, limits = (
            basis @ np.linalg.pinv(basis.loc[list(result.pivots)]),
            result.conf_int().drop(index="linear", errors="ignore"),
        )
        if len(limits):
            coverage["loadings"] = compute_share_inside(
                limits[0], [truth.loc[name, k - 1] for k, name in limits.index], limits[1]
            )
    return coverage


def run_replicate(scenario: Scenario, number: int, has_folds: bool = True) -> dict[str, float]:
    """Return the share of each kind of test that rejects, and of each kind of interval that covers."""
    study = draw_study(scenario, number)
    with warnings.catch_warnings(action="ignore", category=adr.ADRWarning):
        result = scenario.fit_model(study.train)
        pvalues = collect_pvalues(scenario, result) | (
            collect_fold_pvalues(scenario, result) if has_folds else {}
        )
    if not np.isfinite(np.hstack(list(pvalues.values()))).all():
        raise ValueError(f"{scenario.name}, replicate {number}: a p-value is not finite")
    rates = {name: float(np.mean(values < LEVEL)) for name, values in pvalues.items()}
    rates["tail"] = float(np.mean(pvalues["predictor size"] < TAIL_LEVEL))
    return rates | compute_coverage(scenario, result, study)


def run_dr(scenario: Scenario, count: int) -> pd.Series:
    """Return the rejection rates of dr's tests on the same samples, in their general forms."""
    samples = pd.concat(
        {k: draw_study(scenario, k).train[[*scenario.predictors, "y"]] for k in range(count)},
        names=["number"],
    )
    pvalues = run_r(DR_SCRIPT.format(d=scenario.dim, p=scenario.column_count), samples=samples.reset_index(0))
    return (pd.DataFrame(pvalues).astype(float) < LEVEL).mean()


def measure_scenario(scenario: Scenario, count: int, fold_count: int, jobs: int = 1) -> pd.Series:
    """Return the mean of `run_replicate` over the samples, of which the first also run the folds."""
    count, fold_count = (math.ceil(scenario.replicate_factor * each) for each in (count, fold_count))
    tasks = (delayed(run_replicate)(scenario, number, number < fold_count) for number in range(count))
    rates = pd.DataFrame(Parallel(jobs)(tasks)).mean()
    rates["samples"] = count
    return pd.concat([rates, run_dr(scenario, count)]) if scenario.runs_dr and has_r("dr") else rates


def _format_pair(row: pd.Series, test: str) -> str:
    pair = row.reindex([f"{test} size", f"{test} power"])
    return (
        "" if pair.isna().all() else " / ".join("–" if np.isnan(value) else f"{value:.0f}" for value in pair)
    )


def _tabulate_tests(percent: pd.DataFrame, tests: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(
        {label: percent.apply(_format_pair, axis=1, test=test) for test, label in tests.items()}
    )


def format_report(rates: pd.DataFrame) -> str:
    """Return Markdown tables in percent, from a row of `measure_scenario` for each scenario."""
    percent = (100 * rates).rename_axis("Scenario")
    intervals = percent.reindex(columns=["slope", "loadings", "mean", "observation"]).round()
    tests = _tabulate_tests(percent, {"predictor": "Predictor", "dimension": "Dimension", "link": "Link"})
    tests.insert(0, "Samples", rates["samples"].astype(int))
    peers = _tabulate_tests(
        percent, {"SIR": "SIR", "SAVE": "SAVE", "pHd": "pHd", "SIR term": "SIR's term test"}
    )
    pooled = percent.drop(columns=percent.filter(regex="^(SIR|SAVE|pHd|samples)").columns)
    overall = pd.DataFrame({"Scenarios": pooled.count(), "Percent": pooled.mean()}).rename_axis("Mean of")
    overall = overall.rename(index={"tail": f"predictor size at the {TAIL_LEVEL:.1%} level"})
    tables = tests.join(intervals.rename(columns=str.capitalize)), overall, peers[peers["SIR"] != ""]
    return "\n\n".join(format_markdown(table) for table in tables if len(table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few replicates, to see that it runs")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument(
        "--fold-replicates", type=int, help="for dimension, link and anova tests; by default all"
    )
    parser.add_argument(
        "--only", nargs="+", choices=[scenario.name for scenario in SCENARIOS], metavar="NAME"
    )
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    scenarios = [scenario for scenario in SCENARIOS if not args.only or scenario.name in args.only]
    count = 2 if args.quick else args.replicates
    fold_count = count if args.fold_replicates is None else args.fold_replicates
    rates = {
        scenario.name: measure_scenario(scenario, count, fold_count, args.jobs) for scenario in scenarios
    }
    print(f"Tests show size / power at the {LEVEL:.0%} level, and intervals their coverage, in percent.\n")
    print(format_report(pd.DataFrame(list(rates.values()), list(rates))))


if __name__ == "__main__":
    main()
