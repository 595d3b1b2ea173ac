"""Halve and double each tuning constant of the default search, and show what that does to error and time.

python -m benchmarks.constants [--samples N] [--only TEXT ...]

The cases are the simulated problems of `benchmarks.accuracy`, and small subsamples of the bundled data.
Ratios are against the present value: of the errors in geometric mean and at worst, and of the processor time.
"""

import argparse
import inspect
import re
import sys
import time
import warnings
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean

import adrstats as adr
from benchmarks.accuracy import PROBLEMS
from benchmarks.common import Simulated, format_markdown

_MODULES = (
    "_optimize",
    *(
        f"_selection.{name}"
        for name in ("adjustment", "dimension_search", "evidence", "link_search", "support")
    ),
    *(f"_solvers.{name}" for name in ("link_fit", "model", "variable_projection")),
    *(f"_index_maps.{name}" for name in ("context", "linear", "pilot", "scan")),
)
_REAL_CASES = (
    ("auto_mpg", "mpg", "name", 120),
    ("concrete", "strength", [], 150),
    ("penguins", "body_mass", [], 60),
    ("pbc", "bilirubin", [], 200),
)


@cache
def create_cases(sample_count: int) -> list[Simulated]:
    cases = []
    for seed in range(sample_count):
        rng = np.random.default_rng(seed)
        cases += [problem.draw_sample(rng) for problem in PROBLEMS.values() if problem.n <= 600]
        for name, response, omitted, row_count in _REAL_CASES:
            data = adr.datasets.load(name).drop(columns=omitted).select_dtypes("number").dropna()
            data = data.rename(columns={response: "y"}).sample(frac=1, random_state=seed)
            cases.append(Simulated(data[:row_count], data[row_count:], data.y[row_count:].to_numpy()))
    return cases


def list_constants() -> list[tuple[str, str]]:
    """Return the module and the name of each number that a module defines in capitals."""
    constants = []
    for module_name in _MODULES:
        module = sys.modules[f"adrstats.{module_name}"]
        targets = re.findall(r"^([A-Z_][A-Z_, ]*) = ", inspect.getsource(module), re.MULTILINE)
        names = [name for target in targets for name in target.split(", ")]
        constants += [(module_name, name) for name in names if type(vars(module).get(name)) in (int, float)]
    return constants


def measure_errors(sample_count: int) -> tuple[np.ndarray, float]:
    cases, start = create_cases(sample_count), time.process_time()
    with warnings.catch_warnings(action="ignore", category=adr.ADRWarning):
        errors = [
            case.compute_error(adr.fit("y ~ .", case.train, progress=False).predict(case.test))
            for case in cases
        ]
    return np.array(errors), time.process_time() - start


@cache
def measure_baseline(sample_count: int) -> tuple[np.ndarray, float]:
    return min((measure_errors(sample_count) for _ in range(3)), key=lambda run: run[1])


def score_constant(module_name: str, name: str, sample_count: int) -> dict[str, object]:
    errors, seconds = measure_baseline(sample_count)
    value = getattr(sys.modules[f"adrstats.{module_name}"], name)
    # Modules that import the constant hold the same object.
    holders = [
        module
        for key, module in list(sys.modules.items())
        if key.startswith("adrstats.") and vars(module).get(name) is value
    ]
    row: dict[str, object] = {"constant": f"{module_name}.{name}", "value": float(value)}
    for label, factor in (("half", 0.5), ("double", 2.0)):
        with ExitStack() as stack:
            for module in holders:
                stack.enter_context(patch.object(module, name, type(value)(value * factor)))
            changed_errors, changed_seconds = measure_errors(sample_count)
        ratios = changed_errors / errors
        row |= {
            f"{label}: error": gmean(ratios),
            f"{label}: worst": ratios.max(),
            f"{label}: time": changed_seconds / seconds,
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3, help="samples of each case")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="parts of constants' names")
    args = parser.parse_args()
    constants = [pair for pair in list_constants() if any(text in ".".join(pair) for text in args.only)]
    rows = Parallel(-1, backend="multiprocessing")(
        delayed(score_constant)(*pair, args.samples) for pair in constants
    )
    print(format_markdown(pd.DataFrame(rows).set_index("constant")))


if __name__ == "__main__":
    main()
