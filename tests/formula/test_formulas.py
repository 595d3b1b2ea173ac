import math
import re

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adrstats import ADRWarning, DataError, FormulaError
from adrstats._formula import build_design, get_caller_namespace, memory, update_formula


@pytest.mark.parametrize(
    ("formula", "expanded"),
    [
        ("y ~ .", "y ~ a + b + x + k + g + h"),
        ("log(y) ~ . - k - g", "log(y) ~ a + b + x + h"),
        ("y ~ (a + b + x)^2", "y ~ a + b + x + a:b + a:x + b:x"),
        ("y ~ (a + b)**2 - b:a", "y ~ a + b"),
        ("y ~ (. - k - g - h - x)^2", "y ~ a + b + a:b"),
        ("y ~ a*b + x", "y ~ a + b + x + a:b"),
        ("y ~ g/a", "y ~ g + g:a"),
        ("y ~ g + a %in% g", "y ~ g + a:g"),
        ("y ~ -1 + a + 0 + `a` + Q('a')", "y ~ a"),
        ("y ~ log(x) + a - log( x )", "y ~ a"),
        ("y ~\n  a +\n  b", "y ~ a + b"),
        ("y ~ . + offset(log(x))", "y ~ a + b + k + g + h + offset(log(x))"),
        ("y ~ 1", "y ~ 1"),
    ],
)
def test_terms_expand_as_in_r(build, formula, expanded):
    design, rows = build(formula)
    assert (design.formula, design.expanded) == (formula, expanded)
    assert_array_equal(build(expanded)[1].x, rows.x)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(x)", lambda d: np.log(d.x)),
        ("log(x, 2)", lambda d: np.log2(d.x)),
        ("np.log(x)", lambda d: np.log(d.x)),
        ("sqrt(exp(a))", lambda d: np.exp(d.a / 2)),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("center(log(x))", lambda d: np.log(d.x) - np.log(d.x).mean()),
        ("I(k^2)", lambda d: d.k**2),
        ("I(-k^-1)", lambda d: -1 / d.k),
        ("I(k^30)", lambda d: d.k.astype(float) ** 30),
        ("I(k %% 2 + k %/% 2)", lambda d: d.k % 2 + d.k // 2),
        ("I((a > 0) + (b > 0))", lambda d: (d.a > 0) * 1 + (d.b > 0)),
        ("I(a > 0 & !b > 0 | k == 1)", lambda d: ((d.a > 0) & (d.b <= 0)) | (d.k == 1)),
        ("I(g %in% c('u', 'w'))", lambda d: d.g != "v"),
        ("ifelse(g == 'u', a, 0)", lambda d: d.a.where(d.g == "u", 0)),
        ("pmax(a, b, 0)", lambda d: d[["a", "b"]].max(axis=1).clip(0)),
        ("I(x - mean(x))", lambda d: d.x - d.x.mean()),
        ("I(x / x.max())", lambda d: d.x / d.x.max()),
        ("I(2 * k % 3 + 7 * k // 2)", lambda d: 2 * d.k % 3 + 7 * d.k // 2),
        ("I(2 * k %% 3)", lambda d: 2 * (d.k % 3)),
        ("I(0 < a < 1 or k not in range(2, 5))", lambda d: d.a.between(0, 1) | d.k.isin([1, 5])),
        ("poly(x, 2, raw=True)[:, 1]", lambda d: d.x**2),
        ("a.abs()", lambda d: d.a.abs()),
        ("g.map({'u': 1, 'v': 5, 'w': 2})", lambda d: d.g.map({"u": 1, "v": 5, "w": 2})),
        ("a:b", lambda d: d.a * d.b),
    ],
)
def test_expressions_have_rs_values_in_the_fit_and_for_one_new_row(build, data, term, expected):
    design, rows = build(f"y ~ {term}")
    assert design.index.columns == (term,)
    assert_allclose(rows.x[:, 0], expected(data).astype(float), atol=1e-14)
    assert_allclose(design.encode(data.iloc[[7]]).x, rows.x[[7]])


@pytest.mark.parametrize("name", ["Sepal.Length", "größe", "C", "I", "Q", "log", "lambda", "in", "np", "T"])
def test_any_plain_name_is_a_column(build, data, name):
    design, rows = build(
        f"y ~ {name} + log({name}) + C(k) + I(a^2) + np.abs(b)", data.rename(columns={"x": name})
    )
    assert design.index.columns[:3] == (name, f"log({name})", "C(k)[T.2]")
    assert_allclose(rows.x[:, :2], np.column_stack([data.x, np.log(data.x)]))


@pytest.mark.parametrize("name", ["body mass", "poids (kg) ~ é", "2nd", "a+b", "it's", "."])
def test_other_names_go_in_backticks_and_are_shown_without(build, data, name):
    frame = data[["y", "x"]].rename(columns={"x": name})
    for spelling in (f"`{name}`", f"Q({name!r})", "."):
        design, rows = build(f"y ~ {spelling} + log(`{name}`)", frame)
        assert design.index.columns == (name, f"log({name})")
        assert_allclose(build(design.expanded, frame)[1].x, rows.x)


def test_integer_column_names(build):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 3)))
    design, rows = build("`0` ~ .", frame)
    assert design.index.columns == ("1", "2")
    assert_array_equal(design.encode(frame).x, frame[[1, 2]])
    assert_array_equal(rows.y, frame[0])


def test_a_thousand_terms(build):
    names = [f"x{j}" for j in range(1000)]
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 1001)), columns=["y", *names])
    design, rows = build("y ~ " + " + ".join(names), frame)
    assert design.index.columns == tuple(names)
    assert_array_equal(rows.x, frame[names])


@pytest.mark.parametrize(
    "right",
    [
        "g",
        "g*h",
        "g:h",
        "a:g",
        "a + a:g",
        "g + g:h",
        "C(k, Sum)",
        "C(g, Treatment('v'))",
        "C(k, Poly)",
        "g:h:C(k > 2)",
        "C(g, Sum('u'))",
    ],
)
@pytest.mark.parametrize("suffix", ["", " - 1"])
def test_factors_are_coded_as_patsy_codes_them_with_an_intercept(build, data, right, suffix):
    expected = patsy.dmatrix(right, data, return_type="dataframe").iloc[:, 1:]
    design, rows = build(f"y ~ {right}{suffix}")
    assert design.index.columns == tuple(expected.columns)
    assert design.index.aliased == ()
    assert_allclose(rows.x, expected, atol=1e-12)


def test_terms_and_factor_flags(build, data):
    design, rows = build("y ~ a + g + f + poly(x, 2)", data.assign(f=data.b > 0), linear="h + b")
    assert design.index.terms == {"a": (0,), "g": (1, 2), "f": (3,), "poly(x, 2)": (4, 5)}
    assert design.index.categorical == (False, True, True, True, False, False)
    assert design.linear.columns == ("h[T.q]", "b")
    assert design.variables == ("a", "g", "f", "x", "h", "b")
    assert_array_equal(rows.z, np.column_stack([data.h == "q", data.b]))


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("factor(k)", "2345"),
        ("as.factor(k)", "2345"),
        ("relevel(factor(k), ref=3)", "1245"),
        ("C(k, Treatment(5))", "1234"),
        ("factor(g, levels=c('w', 'none', 'v', 'u'))", "vu"),
    ],
)
def test_levels_and_references(build, term, levels):
    assert build(f"y ~ {term}")[0].index.columns == tuple(f"{term}[T.{level}]" for level in levels)


def test_poly_is_orthonormal_with_positive_leading_coefficients(build, data):
    q, r = np.linalg.qr(np.vander(data.x, 4, increasing=True))
    expected = (q * np.sign(np.diag(r)))[:, 1:]
    assert_allclose(build("y ~ poly(x, 3)")[1].x, expected, atol=1e-12)
    assert_allclose(build("y ~ poly(x, 3)", data.assign(x=data.x + 1e9))[1].x, expected, atol=1e-6)
    assert_allclose(build("y ~ poly(x, 2, raw=TRUE)")[1].x, np.column_stack([data.x, data.x**2]))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ("bs(x, df=6)", "bs(x, df=6)"),
        ("bs(x, knots=c(2, 3), degree=1)", "bs(x, knots=[2, 3], degree=1)"),
        ("cr(x, df=4)", "cr(x, df=4, constraints='center')"),
        ("cc(x, df=4)", "cc(x, df=4, constraints='center')"),
        ("standardize(x)", "standardize(x)"),
    ],
)
def test_splines_agree_with_patsy(build, data, actual, expected):
    assert_allclose(build(f"y ~ {actual}")[1].x, patsy.dmatrix(f"0 + {expected}", data), atol=1e-12)


@pytest.mark.parametrize(("term", "power"), [("bs(x, df=5)", 3), ("ns(x, 3)", 1), ("ns(x)", 1)])
def test_splines_extrapolate(build, data, term, power):
    design, rows = build(f"y ~ {term}")
    beta = np.linalg.lstsq(np.column_stack([np.ones(60), rows.x]), data.x**power, rcond=None)[0]
    assert_allclose(beta[0] + design.encode({"x": [-2, 9]}).x @ beta[1:], [(-2) ** power, 9**power])


def test_the_callers_names_are_used_and_remembered(data):
    def build_in_caller(formula):
        return build_design(formula, data, namespace=get_caller_namespace())

    def add_one(x):
        return x + 1

    power, knots, unused = 3, [2.0, 3.0], object()
    design, rows = build_in_caller("y ~ add_one(a) + I(b^power) + bs(x, knots=knots)")
    knots[0] = 2.5
    assert_allclose(rows.x[:, :2], np.column_stack([add_one(data.a), data.b**power]))
    assert_allclose(design.encode(data[:3]).x, rows.x[:3])
    remembered = design.remembered_values
    assert set(remembered) == {"add_one", "power", "knots"}
    assert unused not in remembered.values()
    assert_allclose([build_in_caller(f)[1].x[0, 0] for f in ["y ~ I(b^power)"]], data.b[0] ** 3)


def test_a_vector_of_the_callers_is_a_column(build, data):
    extra = np.arange(60.0)
    design, rows = build("y ~ a + extra", data.assign(a=data.a.mask(extra < 5)), {"extra": extra})
    assert_array_equal(rows.x[:, 1], extra[5:])
    with pytest.raises(DataError, match="lack 'extra'"):
        design.encode(data)


def test_a_series_of_the_callers_is_a_lookup_table_and_is_never_misaligned(build, data):
    namespace = {"price": pd.Series({"u": 1.0, "v": 2.0, "w": 4.0}), "short": data.a[5:]}
    assert_allclose(
        build("y ~ I(price[g] * a)", namespace=namespace)[1].x[:, 0], np.tile([1, 2, 4], 20) * data.a
    )
    with pytest.raises(FormulaError, match="55 values for 60 rows"):
        build("y ~ I(short * b)", namespace=namespace)


def test_own_functions_replace_builtins_but_imported_ones_do_not(build, data):
    namespace = {"log": math.log, "scale": lambda x: 2 * x, "C": 1.0, "pt": patsy, "poly": np.poly}
    design, rows = build("y ~ log(x) + scale(a) + pt.center(b) + poly(k) + C(h)", namespace=namespace)
    assert_allclose(rows.x[:, :3], np.column_stack([np.log(data.x), 2 * data.a, data.b - data.b.mean()]))
    assert_allclose(design.encode(data[:1]).x, rows.x[:1])


def test_a_stateful_transform_of_the_callers(build, data):
    class AboveMinimum:
        def memorize_chunk(self, x):
            self.low = x.min()

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x - self.low

    design, _ = build("y ~ above(x)", namespace={"above": patsy.stateful_transform(AboveMinimum)})
    assert_allclose(design.encode({"x": 10}).x, 10 - data.x.min())


@pytest.mark.parametrize("term", ["x.rank()", "z(x)", "np.cumsum(x)", "pd.qcut(x, 3)"])
def test_a_function_of_the_whole_column_warns(build, term):
    with pytest.warns(ADRWarning, match="depends on the other rows"):
        build(f"y ~ {term}", namespace={"z": lambda x: x - x.mean()})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + x**2", "write I(x**2)"),
        ("y ~ x^2", "write I(x^2)"),
        ("y ~ log(x)^2", "write I(log(x)^2)"),
        ("y ~ (a + b)^0.5", "write I((a + b)^0.5)"),
        ("y ~ x*x", "write I(x*x)"),
        ("y ~ 1/x", "write I(1/x)"),
        ("y ~ 2*x", "I(...)"),
        ("y ~ x > 2", "I(...)"),
        ("y ~ s(x, k=5)", 'index="additive"'),
        ("y ~ a + (a | g)", "Random slopes"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ A", "Did you mean 'a'"),
        ("y ~ . - kk", "Did you mean 'k'"),
        ("y ~ x.2", "no column 'x.2'"),
        ("y ~ body mass", "backticks"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "never closed"),
        ("y ~ a +", "missing"),
        ("y ~ a ~ b", "only one '~'"),
        ("~ a", "needs a response"),
        ("y ~ a + y", "also on the right"),
        ("y ~ mean(x)", "a value for each"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ poly(k, 5)", "less than the number of distinct values, 5"),
        ("y ~ a:offset(b)", "interaction"),
        ("y ~ df.x", "whole table"),
        ("y ~ log(df$x)", "without the data frame"),
        ("y ~ I(x - x[1])", "R counts from 1"),
        ("y ~ bs(x, knots=quantile(x)[2:4])", "R counts from 1"),
        ("y ~ I(x * c(1, 2))", "2 values for 60 rows"),
        ("y ~ max(x, 0)", "pmax()"),
        ("y ~ ns(x, dof=3)", "ns() takes x, df, knots, intercept, Boundary.knots"),
        ("y ~ I(a:b)", "write a * b"),
        ("y ~ relevel(factor(10 * k), ref=20)", "write ref='20'"),
        ("y ~ factor(k, labels=c('a', 'b'))", "2 labels for the levels"),
        ("y ~ cut(k, c(1, 1, 5))", "breaks must be distinct"),
        ("y ~ interaction(1 + (k > 2) / 10, 1 + (a > 0) / 10)", "another sep="),
        ("y ~ I(factor(g) > 'u')", "no order"),
        ("cbind(k, k) ~ a", 'family="binomial"'),
    ],
)
def test_mistakes_are_explained(build, data, formula, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        build(formula, namespace={"df": data})


def test_the_error_is_underlined(build, data):
    with pytest.raises(FormulaError) as caught:
        build("y ~ a + log(wieght)", data.assign(weight=1))
    assert str(caught.value).splitlines() == [
        "There is no column 'wieght'. Did you mean 'weight'?",
        "    y ~ a + log(wieght)",
        "                ^^^^^^",
    ]


def test_a_huge_design_is_refused_before_it_is_built(build, monkeypatch):
    monkeypatch.setattr(memory, "get_total_memory", lambda: 3e9)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.permutation(np.arange(3000) % 300) for name in "yabc"})
    with pytest.raises(DataError, match=r"26,999,999 columns.*661\.5 GB.*'C\(a\):C\(b\):C\(c\)'"):
        build("y ~ C(a)*C(b)*C(c)", frame)
    with pytest.raises(FormulaError, match="too many for memory"):
        build("`0` ~ .^3", pd.DataFrame(np.ones((10, 1000))))


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a + b + x", ". ~ . - x", "y ~ a + b"),
        ("y ~ a + b", "log(.) ~ . + k", "log(y) ~ a + b + k"),
        ("y ~ . - g - h", "~ . - k", "y ~ a + b + x"),
        ("y ~ a + b", ". ~ .^2", "y ~ a + b + a:b"),
        ("y ~ a*b", ". ~ . - b:a", "y ~ a + b"),
        ("y ~ a + offset(b)", "x ~ . - a", "x ~ offset(b)"),
        ("y ~ a", ". ~ . - a", "y ~ 1"),
        ("y + 1 ~ a", ".^2 ~ b", "(y + 1)^2 ~ b"),
        ("y ~ 1", ". ~ . + `a b`", "y ~ `a b`"),
    ],
)
def test_update_formula(build, old, change, new):
    assert update_formula(build(old)[0], change) == new


def test_update_refuses_to_remove_what_is_not_there(build):
    with pytest.raises(FormulaError, match=r"no term 'aa' to remove\. Did you mean 'a'"):
        update_formula(build("y ~ a + b")[0], ". ~ . - aa")


@pytest.mark.parametrize("term", ["ns(dose, df=3)", "ns(-dose, df=3)", "bs(dose, df=5)"])
def test_spline_of_a_column_with_many_zeros_loses_its_tied_knots(build, data, term):
    with pytest.warns(ADRWarning, match="tied values put knots on its boundary"):
        design, rows = build(f"y ~ {term}", data.assign(dose=data.x.where(data.k > 3, 0)))
    assert (rows.x.shape[1], design.index.aliased) == (int(term[-2]) - 1, ())


def test_contrast_by_its_short_name(build):
    assert_array_equal(build("y ~ C(g, sum)")[1].x, build("y ~ C(g, Sum)")[1].x)
