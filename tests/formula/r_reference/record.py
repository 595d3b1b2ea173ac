"""Generate formulas, and record R's design for each: `python tests/formula/r_reference/record.py`.

It needs Rscript with jsonlite, in a locale that collates with ICU or as English does. The output holds the
data and the formulas too, so the tests need neither R nor this generator.
"""

import gzip
import json
import random
import re
import subprocess
from pathlib import Path

DIRECTORY = Path(__file__).parent
FORMULA_COUNT, ROW_COUNT, NEW_ROW_COUNT = 800, 160, 5

LEVELS = {
    "g": ["u", "v", "w"],
    "h": ["p", "q"],
    "city": ["Zürich", "amiens", "Évry", "Basel"],
    "code": ["1.1", "1.10", "1.2"],
    "mark": ["a b", "A-c", "_z", "ab"],
}
CATEGORIES = {"size": ["small", "large", "medium"], "grade": ["low", "mid", "high"]}  # grade is ordered
TEXT_TO_SORT = "b A a B _x a_b ab a-c é e E z Z 10 2 <5 >=5 5-9 (a) #1 +1 x.y ø o p Ä ad af ß st sr è 50% $5"

# In these templates {v} is a real column, {p} a positive one, {k} an integer one and {e} an expression.
NUMERIC_TERMS = [
    *["{v}"] * 12, *["I({e})"] * 12, "log({p})", "log({p}, 2)", "log({p}, base = 10)", "log1p({p})",
    "sqrt({p})", "exp({v} / 3)", "abs({v})", "I({v}^2)", "I(-{v}^2)", "I(2^-{k})", "I(2^{k}^0.5)",
    "I(1 / {p})", "tanh({v})", "atan({v})", "cosh({v})", "floor({v})", "ceiling({v})", "trunc({v})",
    "sign({v})", "round({v})", "round({v}, 2)", "round(5 * {p}, -1)", "round({k} / 20 + 0.1, digits = 1)",
    "pmin({v}, 0.5)", "pmax({v}, {v}, 0)", "as.integer({p})", "as.numeric({v} > 0)", "as.integer(size)",
    "as.numeric(grade)", "as.numeric(factor(2 * {k}))", "as.numeric(as.character(factor(2 * {k})))",
    "as.integer(interaction(g, h))", "ifelse({c}, {e}, {e})", "I({k} * 2L)", "I(2 * {k} %% 3)",
    "I(7 * {k} %/% 2)", "I(-{k} %% 3)", "I({v} + {k} %in% c(1, 2))", "I({v} * {k} %in% 2:3)",
    "I({v} - mean({v}))", "I({v} / sd({p}))", "I({p} / max({p}) - min({v}))",
    "I({v} * var({p}) + sum({k}) / 100)", "I({v} / IQR({v}))", "pmin({v}, quantile({v}, 0.8))",
    "ifelse({v} > median({v}), {v}, median({p}))", "I({v} - mean({v}[g == 'u']))", "scale({v})",
    "scale({p}, center = FALSE)", "scale({v}, scale = FALSE)", "scale(log({p}), 1, 2)", "I(scale({v})^2)",
    "cut({v}, c(-Inf, -0.3, 1.4, Inf), labels = FALSE)", "cbind({v}, {p}^2)", "log(a + 1)", "sqrt(b + 1.2)",
]  # fmt: skip
BASIS_TERMS = [
    "poly({v}, 2)", "poly({v}, degree = 3)", "poly({k}, 2)", "poly({p}, 2, raw = TRUE)", "poly({v}, deg = 2)",
    "poly(a, b)", "poly(a, x, degree = 2)", "polym(b, x, degree = 2, raw = TRUE)",
    "poly(a, b, x, degree = 2)", "ns({v})", "ns({v}, 2)", "ns({v}, df = 3)", "splines::ns(log({p}), df = 4)",
    "ns(a, knots = c(-0.5, 0.5))", "ns({v}, df = 3, intercept = TRUE)",
    "ns(a, df = 2, Boundary.knots = c(-1, 1))", "ns(x, knots = 2:3)",
    "ns(b, knots = quantile(b, c(0.3, 0.6)), Boundary.knots = quantile(b, c(0.05, 0.95)))", "bs({v})",
    "bs({v}, df = 4)", "bs({v}, 3, degree = 1)", "bs({v}, df = 4, degree = 2, intercept = TRUE)",
    "bs(x, knots = seq(2, 4, by = 1), degree = 2)", "bs(a, df = 4, Boundary.knots = c(-1.5, 1.5))",
    "bs(b, knots = median(b), Boundary.knots = range(b))",
]  # fmt: skip
FACTOR_TERMS = [
    *["g", "h", "city", "mark", "size", "grade"] * 3, "factor({k})", "as.factor({k})", "ordered({k})",
    "factor(code)", "factor({k} %% 2)", "factor(j / 10 + 0.2)", "as.character(j)", "factor({v} > 0)",
    "factor(g, levels = c('w', 'none', 'u', 'v'))", "factor(j, labels = c('z', 'y', 'x'))",
    "factor(j, 3:1, c('high', 'low', 'low'))", "factor(j, labels = 'L')",
    "ordered(g, levels = c('v', 'u', 'w'))", "relevel(size, ref = 2)", "relevel(size, 'medium')",
    "relevel(factor(2 * j), ref = 2)", "relevel(factor(2 * j), ref = '6')", "relevel(factor(city), 3L)",
    "C(size, contr.sum)", "C(factor({k}), contr.helmert)", "C(grade, contr.poly)",
    "C(size, contr.treatment(3, base = 2))", "interaction(g, h)", "interaction(h, j, sep = '_', drop = TRUE)",
    "interaction(h, size, lex.order = TRUE)", "ifelse({c}, 'yes', 'No')", "cut({v}, 3)", "cut(k, c(0, 2, 4))",
    "cut({v}, c(-Inf, 1.2, Inf))", "cut(k, c(1, 3, 4), right = FALSE, include.lowest = TRUE)", "cut(k, 1:4)",
    "cut({v}, quantile({v}, 0:2 / 2), include.lowest = TRUE)", "cut(b, quantile(b, c(0, 0.4, 1)))",
    "cut(x, seq(0, 6, length.out = 4), labels = c('low', 'mid', 'high'))",
]  # fmt: skip
CONDITIONS = [
    "{v} > 0.1", "{v} <= {v} / 2 + 0.1", "{k} == 2", "{k} != 1", "g == 'u'", 'city != "Évry"',
    "code == '1.10'", "g %in% c('u', 'w')", "!{k} %in% 1:2", "{k} + 1 %in% 1:2 > 2", "0 < {v}",
    "grade >= 'mid'", "city < 'c'", "size == 'large'", "flag", "!flag", "{k} %% 2 == 0", "xor(flag, {v} > 0)",
    "{v} > mean({v})",
]  # fmt: skip
# The first are missing wherever their column is. The others give a value in some of those rows.
STRICT_MISSING_TERMS = ["m", "log(m)", "gm", "ns(m, 2)", "scale(m)", "factor(m > 2)", "ifelse(m > 2, a, b)"]
LENIENT_MISSING_TERMS = [
    "as.numeric(is.na(m))", "ifelse(is.na(m), 0, m)", "ifelse(is.na(m), median(m, na.rm = TRUE), m)",
    "ifelse(is.na(m), mean(m, na.rm = T), m)", "as.numeric(gm %in% 'r')", "as.numeric(!gm %in% c('r', NA))",
    "pmax(m, x, na.rm = TRUE)", "ifelse(is.na(gm), 'unknown', gm)", "ifelse(a > 0, m, 0)",
    "as.numeric(m > 2 | a > 0)", "as.numeric(m > 2 & a > 0)", "ifelse(a > -1, b, NA)",
]  # fmt: skip
ADDITIVE_SHAPES = ["A", "A + B", "A + B + C", "A + B + C - B", "1 + A + (B + C)"]
MARGINAL_SHAPES = [
    "A * B",
    "A * B + C",
    "(A + B + C)^2",
    "(A + B) * C",
    "A * B * C",
    "A + B - 1",
    "0 + A * B",
]
OTHER_SHAPES = [
    "A:B", "A + A:B", "B + A:B", "A / B", "A / (B + C)", "(A + B) / C", "A / B / C", "A + B %in% A", "A:B:C",
    "A * B %in% C", "A %in% B:C + C", "A * B - A", "A * B * C - A:B", "(A + B + C)^2 - A:C", "(A + B):C",
    "A:B + A:C", "A:B + B:C + C", "A + A:B:C", "(A + B + C)^3 - B", "A * B:C", "A:B * C", "(A + B):(A + C)",
]  # fmt: skip
DOT_SHAPES = [". - code", ". - code - m - gm + A", "A + . - code - city", ". - code + a:g"]
RESPONSES = ["y", "y", "y", "log(y)", "I(y^2)", "y / 10", "sqrt(y + 1)"]
SUBSETS = ["a > -1", "mark != 'ab'", "!(gm %in% 'r')", "m < 4.5 | b > 0", "k %% 4 != 0 & x > 1.2"]

LEARNS = re.compile(
    r"\b(mean|median|sd|var|IQR|min|max|sum|quantile|range|scale|polym?|ns|bs|cut|as\.numeric)\("
)
RELEARNS_IN_R = re.compile(r"I\(scale|cut\(\w+, 3\)|as\.numeric\(factor|as\.integer\(interaction|labels = '|"
                           r"factor\(j, labels|relevel\(factor|C\(factor|scale\(log")  # fmt: skip


def make_columns(rng, row_count):
    def draw_numbers(draw, missing_fraction=0.0):
        return [None if rng.random() < missing_fraction else round(draw(), 3) for _ in range(row_count)]

    choices = LEVELS | CATEGORIES | {"k": [1, 2, 3, 4], "j": [1, 2, 3], "flag": [True, False]}
    choices["gm"] = ["r", "s", "t"] * 3 + [None]
    return {
        "y": draw_numbers(lambda: rng.uniform(1, 9)),
        "a": draw_numbers(rng.gauss),
        "b": draw_numbers(rng.gauss),
        "x": draw_numbers(lambda: rng.uniform(1, 5)),
        "t": draw_numbers(lambda: rng.lognormvariate(0, 0.5)),
        "m": draw_numbers(lambda: rng.uniform(1, 5), missing_fraction=0.1),
    } | {name: rng.choices(values, k=row_count) for name, values in choices.items()}


def generate_condition(rng):
    first, second, third = (fill_template(rng, rng.choice(CONDITIONS)) for _ in range(3))
    return rng.choice(
        [first, first, f"{first} & {second}", f"{first} | {second} & {third}", f"!({first}) | {second}"]
    )


def generate_arithmetic(rng):
    """Return operands and operators with few brackets, so that precedence decides the value."""
    operands = ["{v}", "{p}", "{k}", "{k}", "2", "3L", "0.5", "-{k}", "({v} + 1)", "{k}^2", "({v} > 0)"]
    text = rng.choice(["{v}", "{k}", "-{p}"])
    for _ in range(rng.randint(1, 3)):
        operator = rng.choice(["+", "-", "*", "*", "/", "%%", "%/%"])
        text += f" {operator} {rng.choice(operands if operator in '+-*' else ['2', '3L', '{k}', '-2'])}"
    return fill_template(rng, text)


def fill_template(rng, template):
    real = rng.choice("abx")  # one column for every {v}, so that a summary matches its column
    generators = {
        "v": lambda: real,
        "p": lambda: rng.choice("xt"),
        "k": lambda: rng.choice("kj"),
        "e": lambda: generate_arithmetic(rng),
        "c": lambda: generate_condition(rng),
    }
    return re.sub(r"\{(\w)\}", lambda match: generators[match[1]](), template)


def generate_case(rng):
    """Return a call that avoids the differences which docs/coming_from_r.md lists."""
    shapes = rng.choices([ADDITIVE_SHAPES, MARGINAL_SHAPES, OTHER_SHAPES, DOT_SHAPES], [8, 4, 8, 0.4])[0]
    shape, terms, basis_count = rng.choice(shapes), [], 0
    while len(terms) < 3:
        pools = [
            NUMERIC_TERMS,
            BASIS_TERMS,
            FACTOR_TERMS,
            STRICT_MISSING_TERMS,
            LENIENT_MISSING_TERMS,
            ["I({c})"],
        ]
        has_main_effects = shapes in (ADDITIVE_SHAPES, MARGINAL_SHAPES)
        weights = [6, 3 * (shapes is ADDITIVE_SHAPES or not basis_count), 7, 0.6, 1, 1.5 * has_main_effects]
        pool = rng.choices(pools, weights)[0]
        basis_count += pool is BASIS_TERMS
        if (term := fill_template(rng, rng.choice(pool))) not in terms:
            terms.append(term)
    right = re.sub(r"[ABC]", lambda match: terms["ABC".index(match[0])], shape)
    if right.count("NA)") > 1:  # R takes two copies of a call that holds NA for different variables
        return generate_case(rng)
    if shapes is not DOT_SHAPES and rng.random() < 0.1:
        right += rng.choice([" + offset(log(t))", " + offset(b) + offset(j / 2)"])
    return {
        "formula": f"{rng.choice(RESPONSES)} ~ {right}",
        "subset": rng.choice(SUBSETS) if rng.random() < 0.1 else None,
        "has_same_columns": shapes is ADDITIVE_SHAPES,
        "learns": bool(LEARNS.search(right)),
        "predicts": not RELEARNS_IN_R.search(right),
    }


def record_reference():
    rng = random.Random(0)
    request = {
        "data": make_columns(rng, ROW_COUNT),
        "new": make_columns(rng, NEW_ROW_COUNT),
        "probe": [round(rng.gauss(), 3) for _ in range(ROW_COUNT)],
        "categories": CATEGORIES,
        "text": TEXT_TO_SORT.split(),
        "cases": [generate_case(rng) for _ in range(FORMULA_COUNT)],
    }
    request["new"]["a"][0], request["new"]["x"][1], request["new"]["m"][2] = 3.5, 5.5, None  # to extrapolate
    command = ["Rscript", str(DIRECTORY / "record.R")]
    output = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True)
    reference = request | json.loads(output.stdout)
    reference["cases"] = [
        {key: case[key] for key in ("formula", "subset")} | result
        for case, result in zip(request["cases"], reference.pop("results"), strict=True)
        if "error" not in result  # R refuses an infinite value and a factor with one level
    ]
    document = json.dumps(reference, separators=(",", ":")).encode()
    (DIRECTORY / "reference.json.gz").write_bytes(gzip.compress(document, mtime=0))


if __name__ == "__main__":
    record_reference()
