import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr


def get_summary_text(result):
    """The summary on one line, once it is known to fit 80 columns and to hold no stray value."""
    text = str(result.summary())
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\b(nan|None|inf)\b", text)
    return " ".join(text.split())


def test_it_has_every_part(double_index_fit):
    text = get_summary_text(double_index_fit)
    for part in (
        "Formula: y2 ~ a + b + c + null",
        "Rows: 300 used",
        'Dimension: 2 directions, chosen by select="risk"',
        "effective df; its basis of",
        f"R-squared {double_index_fit.rsquared:.3f}",
        "; converged",
        "dim df risk criterion CV risk s.e. z p-value",
        " 2 * ",
        "Held-out fit: R-squared",
        "Effects",
        "Directions",
        "the link is linear",
        "robust (sandwich) standard errors",
    ):
        assert part in text


def test_it_prints_the_results_own_numbers(double_index_fit):
    lines = str(double_index_fit.summary()).splitlines()
    cells = next(line for line in lines if line.startswith("2 *")).split()[2:]
    expected = [
        *double_index_fit.risks.loc[2],
        *double_index_fit.dimension_tests().loc[2, ["statistic", "pvalue"]],
    ]
    assert list(map(float, cells)) == pytest.approx(expected, rel=0.05, abs=1e-3)
    tables = double_index_fit.summary().tables
    assert_allclose(
        tables["Directions"][["index1", "index2"]], double_index_fit.directions(standardized=True)
    )
    assert list(tables["Directions"]) == ["index1", "s.e. 1", "index2", "s.e. 2"]
    effects = tables["Effects"]
    assert_allclose(effects.iloc[:, :3], double_index_fit.get_slopes()[["estimate", "ci_lower", "ci_upper"]])
    assert_allclose(effects["p-value"], double_index_fit.predictor_tests()["pvalue"])
    assert (
        f"R-squared {double_index_fit.get_validation().metrics['R-squared']:.3f}, RMSE"
        in get_summary_text(double_index_fit)
    )


def test_a_factor_has_its_test_above_its_levels(data):
    result = adr.fit("y ~ a + b + g", data, dim=1)
    effects = result.summary().tables["Effects"]
    assert list(effects.index) == ["a", "b", "g", "g[T.q]", "g[T.r]"]
    assert effects.loc["g", "p-value"] == result.predictor_tests().loc["g", "pvalue"]
    assert effects.loc["g", :"97.5%"].isna().all() and effects["p-value"].iloc[3:].isna().all()
    assert "Predictor tests" not in result.summary().tables


def test_several_responses_share_one_test(data):
    result = adr.fit("cbind(y, y2) ~ u + null", data, dim=1)
    effects = result.summary().tables["Effects"]
    assert list(effects.loc["null"].index) == ["all", "y", "y2"]
    assert effects.loc[("null", "all"), "p-value"] == result.predictor_tests().loc["null", "pvalue"]


def test_terms_of_an_interaction_are_tested_in_their_own_table(data):
    tables = adr.fit("y2 ~ u * c + null", data, dim=1).summary().tables
    assert list(tables["Predictor tests"].index) == ["u", "c", "u:c"]
    assert list(tables["Effects"]["p-value"].notna()) == [False, False, True]


@pytest.mark.parametrize(("family", "label"), [("binomial", "odds ratio"), ("poisson", "rate ratio")])
def test_linear_terms_have_ratios(data, family, label):
    result = adr.fit("I(1 * (mean + noise > 0)) ~ u", data, linear="c", family=family, dim=1)
    table = result.summary().tables["Linear terms"]
    assert list(table) == [label, "2.5%", "97.5%", "p-value"]
    assert_allclose(table.iloc[:, :3], np.exp(result.coefficients()[["estimate", "lower", "upper"]]))
    assert "more variable" not in get_summary_text(result)


def test_it_explains_a_significant_test_with_a_null_average_effect(data):
    symmetric = pd.concat([data, data.assign(c=-data["c"], noise=data["null"])])
    text = get_summary_text(adr.fit("I(c^2 + noise) ~ c", symmetric))
    assert "For c the test finds an effect, but the interval of its average includes 0" in text


def test_the_call_and_the_rows_left_out(data):
    incomplete = data.assign(
        a=data["a"].mask(np.arange(300) < 4), twice=2 * data["b"], zero=np.arange(300) > 6
    )
    result = adr.fit(
        "y ~ a + b + twice + g",
        incomplete,
        linear="c",
        weights="w * zero",
        groups="site",
        subset="site < 45",
        dim=1,
    )
    text = get_summary_text(result)
    assert result.aliased == ("twice",)
    for part in (
        "Linear: c Weights: w * zero Groups: site Subset: site < 45",
        "263 used in 44 groups; dropped 4 incomplete, 30 outside the subset, 3 of zero weight",
        "fixed by dim=",
        "clustered standard errors",
        "Linear terms",
        "constant or collinear: twice",
        "With factors in the index (g) the dimension is a working one. linear=",
    ):
        assert part in text


def test_dimension_zero(null_fit):
    text = get_summary_text(null_fit)
    assert "0 directions" in text and "no predictor of the index was found to help" in text
    assert "Directions" not in text and "Link" not in text


def test_a_hundred_long_names(sparse_fit):
    text = get_summary_text(sparse_fit)
    assert len(str(sparse_fit.summary()).splitlines()) < 90
    assert "using 2 of 100 terms" in text and "and 93 more" in text
    assert text.count("_70 ") >= 2


def test_dropped_variables_with_the_least_pvalues_are_adjusted(sparse_fit):
    effects, expected = (
        sparse_fit.summary().tables["Effects"],
        sparse_fit.predictor_tests("holm")["adjusted_pvalue"],
    )
    assert len(effects) == 5 and "the test finds an effect" not in get_summary_text(sparse_fit)
    assert_allclose(effects["adjusted p-value"], expected[effects.index])


def test_a_hundred_predictors_that_all_stay():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 100))
    data = {f"x{j}": x[:, j] for j in range(100)} | {"y": x.sum(axis=1) + rng.normal(size=300)}
    result = adr.fit("y ~ .", data, dim=1, sparse=False)
    assert "directions() has 70 more rows" in get_summary_text(result)
    assert len(str(result.summary()).splitlines()) < 160


def test_a_dropped_predictor_is_named_and_has_an_interval(data):
    result = adr.fit("y ~ a + b + c + null", data, sparse=True)
    assert result.selected == ("a", "b")
    assert "Dropped: c, null." in get_summary_text(result)
    effect, lower, upper, _ = result.summary().tables["Effects"].loc["null"]
    assert lower < effect == 0 < upper
    assert list(result.bse.index) == [(1, "a")]


def test_it_explains_when_the_tests_disagree(single_index_fit, data):
    assert "At the 5% level" not in get_summary_text(single_index_fit)
    assert "reject dimension 1: some structure is left. See update(index='sdr')" in get_summary_text(
        adr.fit("y2 ~ u + c", data, "single")
    )
    assert "the tests do not reject dimension 1" in get_summary_text(single_index_fit.update(dim=2))


def test_a_basis_that_is_too_small_is_flagged(data):
    result = adr.fit("I(sin(4 * u) + noise / 10) ~ u", data, link=adr.Smooth(k=10))
    assert "is too small" in get_summary_text(result) and "Try link=adr.Smooth(k=20)" in get_summary_text(
        result
    )


def test_repr_needs_no_refit(data, monkeypatch):
    result = adr.fit("y ~ a + b", data)
    monkeypatch.setattr("adrstats._parallel.TaskRunner.run_tasks", None)
    assert "Directions" in repr(result) and "<table" in result._repr_html_()


def test_html_is_well_formed(data):
    summary = adr.fit("y ~ a + b + I(c < 0)", data, dim=1).summary()
    assert summary._repr_html_() == summary.as_html()
    cells = [cell.text for cell in ElementTree.fromstring(f"<p>{summary.as_html()}</p>").iter("th")]
    assert {"I(c < 0)", "CV risk", "p-value"} <= set(cells)


def test_user_text_is_escaped_in_html_and_latex(data):
    name, level = "<b>a&b</b>", r"z\input{x}_50%"
    rows = data.rename(columns={"a": name}).assign(g=data["g"].replace({"q": level, "r": "r<i>r</i>"}))
    result = adr.fit(f"y ~ `{name}` + b", rows, linear="g", dim=1)
    for html in (result.summary().as_html(), result._repr_html_(), result.bootstrap(2)._repr_html_()):
        assert not {"b", "i"} & {element.tag for element in ElementTree.fromstring(f"<p>{html}</p>").iter()}
    cells = [
        cell.text or "" for cell in ElementTree.fromstring(f"<p>{result.summary().as_html()}</p>").iter("th")
    ]
    assert name in cells and "g[T.r<i>r</i>]" in cells
    latex = result.summary().as_latex()
    assert r"\input" not in latex and r"a\&b" in latex and r"50\%" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_the_page(double_index_fit, null_fit, sparse_fit, tmp_path):
    body = "\n".join(result.summary().as_latex() for result in (double_index_fit, null_fit, sparse_fit))
    (tmp_path / "fit.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\textwidth=16cm\begin{{document}}{body}\end{{document}}"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "fit.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0 and r"Overfull \hbox" not in run.stdout
