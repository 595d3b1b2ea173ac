"""What the benchmarks share: simulated data, a bridge to R, and Markdown tables."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import adrstats as adr


class Simulated(NamedTuple):
    train: pd.DataFrame  # x1..xp and y
    test: pd.DataFrame  # x1..xp
    truth: np.ndarray  # the regression function on the test rows

    def compute_error(self, predicted: Any) -> float:
        """The mean squared error on the test rows, over the variance of the truth."""
        return float(np.mean((np.asarray(predicted, float) - self.truth) ** 2) / self.truth.var())


def create_frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])])


def simulate_data(
    truth: Callable[[np.ndarray], np.ndarray],
    n: int,
    p: int,
    sd: float,
    rng: np.random.Generator,
    draw: Callable[[tuple[int, int]], np.ndarray] | None = None,
) -> Simulated:
    """y = truth(x) + normal noise, with 2,000 test rows. By default predictors are standard normal."""
    x = (draw or rng.standard_normal)((n + 2000, p))
    mean = truth(x)
    return Simulated(
        create_frame(x[:n]).assign(y=mean[:n] + sd * rng.standard_normal(n)), create_frame(x[n:]), mean[n:]
    )


def score_fit(data: Simulated, **options: Any) -> dict[str, Any]:
    """The class, the dimension and the error of one fit, and its processor seconds."""
    start = time.process_time()
    result = adr.fit("y ~ .", data.train, progress=False, **options)
    seconds = time.process_time() - start
    error = data.compute_error(result.predict(data.test))
    return {"index": result.index, "dim": result.dim, "error": error, "seconds": seconds}


def draw_directions(p: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """A random p × d matrix with orthonormal columns."""
    return np.linalg.qr(rng.standard_normal((p, d)))[0]


@cache
def has_r(*packages: str) -> bool:
    """Whether Rscript is there, with jsonlite and these packages."""
    code = "; ".join(f"library({name})" for name in ("jsonlite", *packages))
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(["Rscript", "-e", code], capture_output=True).returncode
    )


def run_r(code: str, **frames: pd.DataFrame) -> Any:
    """Run R code with these data frames as variables, and return its last value through JSON."""
    with tempfile.TemporaryDirectory() as directory:
        for name, table in frames.items():
            table.to_csv(Path(directory, f"{name}.csv"), index=False)
        lines = [f'{name} <- read.csv("{name}.csv")' for name in frames]
        lines.append(f'jsonlite::write_json({{\n{code}\n}}, "out.json", digits = 10, auto_unbox = TRUE)')
        Path(directory, "run.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "run.R"], cwd=directory, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(directory, "out.json").read_text())


def format_markdown(table: pd.DataFrame, digits: int = 3) -> str:
    """A Markdown table, with the index as its first columns and numbers to so many significant digits."""

    def format_cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{digits}g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    table = table.reset_index()
    rule = ["--:" if pd.api.types.is_numeric_dtype(table[name]) else "---" for name in table]
    rows = [
        list(map(str, table.columns)),
        rule,
        *([format_cell(v) for v in row] for row in table.itertuples(index=False)),
    ]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)
