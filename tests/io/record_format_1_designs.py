"""Record format 1 designs whose meaning has since changed, with the values that they gave for new rows.

Run it once with adrstats 0.1.0 installed: `python tests/io/record_format_1_designs.py FILE`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from dateutil import tz

FORMULAS = [
    "I(2 * k %% 3) + I(7 * k %/% 2) + I(a + k %in% c(1, 2)) + I(-k^2) + I(0 < a < 1) + I(k not in [1, 3])",
    "ns(a, 3):g + ns(x) + ns(b, knots=c(-0.5, 0.5))",
    "poly(a, 2) + poly(x, 2, raw=TRUE) + poly(b) + bs(x, df=5, include_intercept=True, lower_bound=0):a",
    "cr(a, df=3) + cc(x, df=3) + scale(b) + standardize(x):center(a)",
    "mixed_case + I(mixed_case < 'a'):a + C(g, Sum):b",
    "factor(code) + C(long_id) + C(dose) + I(dose <= 0.1):a",
    "relevel(factor(2 * k), ref=4) + factor(k / 10 + 0.2):a + factor(a > 0)",
    "as.numeric(cylinders) + round(k / 20 + 0.1, digits=1) + as.numeric(factor(2 * k)):a",
    "when + when.dt.hour + I(when > '2024-01-05') + I(when - min(when)):a",
    "ifelse(is.na(m), mean(m), m) + I(is.na(a) | m %in% c(1, 2))",
    "ifelse(a > 0, m, 0) + I(m %in% c(1)) + pmax(a, b) + log(x, base=2)",
    "ifelse(a > 0, '1', ifelse(b > 0, '2', '5')) + C(stamp.str[:2]) + g.map({'u': 1, 'v': 5, 'w': 2}):a",
    "np.tanh(a) + I(b^power) + I(x / x.max()) + flag + C(g, Treatment('v')) + offset(log(x))",
]
NAMESPACE = {"power": 3}


def make_frame(row_count, seed, time_zone):
    rng = np.random.default_rng(seed)

    def draw_values(values):
        return rng.permutation(np.resize(values, row_count))

    when = pd.date_range("2024-01-01", periods=row_count, freq="7h", tz="UTC").tz_convert(time_zone)
    columns = {
        "y": rng.uniform(1, 2, row_count),
        "a": rng.normal(size=row_count),
        "b": rng.normal(size=row_count),
        "x": rng.uniform(1, 5, row_count),
        "k": draw_values([1, 2, 3, 4]),
        "m": draw_values([1, 2, 3, np.nan]),
        "g": draw_values(["u", "v", "w"]),
        "flag": draw_values([True, False]),
        "mixed_case": draw_values(["apple", "Banana", "cherry"]),
        "code": draw_values(["1.1", "1.10", "1.2"]),
        "stamp": draw_values(["01a", "02b", "10c"]),
        "long_id": draw_values([2**60, 2**60 + 1, 2**61]),
        "dose": draw_values(np.float32([0.05, 0.1, 0.7])),
        "cylinders": pd.Categorical(draw_values([4, 6, 12])),
        "when": when,
    }
    return pd.DataFrame(columns, index=when)


def make_new_frame():
    return make_frame(8, seed=1, time_zone="Asia/Tokyo")


def record_designs(path):
    from adrstats import _storage
    from adrstats._formula import prepare

    cases = []
    for terms in FORMULAS:
        data = make_frame(24, seed=0, time_zone=tz.gettz("Europe/Paris"))
        design, rows = prepare(f"log(y) ~ {terms}", data, namespace=NAMESPACE)
        new = design.encode(make_new_frame())
        case = {"design": design.to_state(), "x": new.x, "offset": new.offset, "complete": new.complete}
        cases.append(case | {"rows": rows.to_state() if terms.startswith("when") else None})
    _storage.write({"cases": cases}, path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record_designs(sys.argv[1])
