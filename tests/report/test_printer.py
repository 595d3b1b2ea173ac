import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adrstats._report import Facts, Notes, Summary, Table
from adrstats._report.cells import format_column, format_pvalues, measure_width, shorten_names, wrap_text
from adrstats._report.escape import escape_html, escape_latex

SPECIAL_TEXTS = [
    "a<b>&c",
    "<script>x</script>",
    "cost_$ in $ or $$",
    "100% {sure} #1",
    r"back\slash \(x\)",
    "y ~ x^2 | z",
    "[bracket]",
    "*star",
    "Q(\"a--b\") 'c' `d`",
    "d ≤ ℓ, R², λ, d̂",
    "café Ångström Łódź ą",
    "体重",
]


def make_special_summary():
    frame = pd.DataFrame(
        {"a_b & c%": np.linspace(-1, 1, len(SPECIAL_TEXTS)), "text": SPECIAL_TEXTS}, index=SPECIAL_TEXTS
    )
    sections = [
        Facts("Facts_1", zip(SPECIAL_TEXTS, SPECIAL_TEXTS, strict=True)),
        Table("Table & <co>", frame.rename_axis("ℓ_$"), caption=" ".join(SPECIAL_TEXTS)),
        Notes("Notes #", SPECIAL_TEXTS),
    ]
    return Summary("100% of $x_1$", sections)


def make_large_summary():
    names = [f"a_very_long_name_of_a_sensor_{k}_measured_at_the_inlet_of_the_pump" for k in range(100)]
    values = np.random.default_rng(0).normal(size=(100, 12))
    frame = pd.DataFrame(values, index=names, columns=[f"direction {k}" for k in range(1, 13)])
    return Summary("Large", [Facts("", {"Formula": "y ~ " + " + ".join(names)}), Table("Directions", frame)])


def render_table(frame):
    return Summary("S", [Table("T", frame)]).as_text().splitlines()[4:]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([12.3456, -0.5, np.nan], ["12.35", "-0.50", ""]),
        ([0.98765, 0.00012, 3e-12], ["0.98765", "0.00012", "3.0e-12"]),
        ([1.5e-9, -2.25e-10, 0.0], ["1.500e-09", "-2.250e-10", "0"]),
        ([1.5e9, 2.25e10], ["1.500e+09", "2.250e+10"]),
        ([123456.7, 20.5], ["123457", "20"]),
        ([0.99999], ["1.000"]),
        ([70.0, np.nan, 54.0], ["70", "", "54"]),
        ([12345678901, None, pd.NA], ["12345678901", "", ""]),
        ([0.25, "dropped", np.inf, -0.0, True], ["0.2500", "dropped", "inf", "0", "True"]),
        ([np.float32(0.5)], ["0.5000"]),
    ],
)
def test_number_formats(values, expected):
    assert format_column(values) == expected


def test_pvalue_formats():
    values = [0, 1e-300, 0.0001, 0.04999, 1, np.nan, "dropped"]
    assert format_pvalues(values) == ["<0.0001", "<0.0001", "0.0001", "0.0500", "1.0000", "", "dropped"]


@given(st.lists(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300), min_size=1, max_size=6))
@settings(deadline=None, derandomize=True)
def test_every_number_keeps_two_digits(values):
    cells = format_column(values)
    assert [float(cell) for cell in cells] == pytest.approx(values, rel=0.06, abs=0)
    assert max(map(len, cells)) <= 11


def test_table_with_two_levels_of_names():
    index = pd.MultiIndex.from_tuples([(1, "x1"), (1, "x2"), ("linear", "体重")], names=["k", "column"])
    frame = pd.DataFrame({"coef": [0.5, "dropped", -12.0], "p-value (t)": [0.2, np.nan, 0.0]}, index=index)
    assert render_table(frame) == [
        "------------------------------------",
        "k       column     coef  p-value (t)",
        "------------------------------------",
        "1       x1         0.50       0.2000",
        "        x2      dropped",
        "linear  体重     -12.00      <0.0001",
        "------------------------------------",
    ]


def test_headers_wrap_before_the_table_splits():
    lines = render_table(pd.DataFrame([[1.5] * 6], columns=[f"empirical risk {k}" for k in range(6)]))
    assert lines[1].split() == ["empirical"] * 6
    assert len(lines) == 6


def test_wide_table_continues_in_panels_and_loses_nothing():
    summary = make_large_summary()
    text = summary.as_text()
    assert max(map(len, text.splitlines())) <= 80
    rows = {}
    for line in text[text.index("Directions") :].splitlines():
        if line.startswith("a_very"):
            name, *cells = line.split()
            rows.setdefault(name, []).extend(map(float, cells))
    np.testing.assert_allclose(list(rows.values()), summary.tables["Directions"], atol=6e-4)
    assert all(f"_{k}_" in name for k, name in enumerate(rows))


@given(st.lists(st.text("ab体", max_size=3), min_size=2, max_size=8), st.integers(10, 30))
@settings(deadline=None, derandomize=True)
def test_shortened_names_stay_distinct(parts, width):
    names = ["x" * 40 + a + "y" * 40 + b + "z" * 40 for a in parts for b in parts]
    short = shorten_names(names, width)
    assert len(set(short)) == len(set(names))
    assert max(map(measure_width, short)) <= width


@given(st.lists(st.text(max_size=30).map(lambda text: text * 5), min_size=1, max_size=4))
@settings(deadline=None, derandomize=True, max_examples=50)
def test_any_text_fits_80_columns(texts):
    frame = pd.DataFrame([texts] * len(texts), index=[texts, texts], columns=texts)
    sections = [Table(texts[0], frame, texts[0]), Facts("", zip(texts, texts, strict=True)), Notes("", texts)]
    summary = Summary(texts[0], sections)
    assert max(map(measure_width, summary.as_text().splitlines())) <= 80
    assert summary.as_latex().isascii()


def test_wrap():
    assert wrap_text("y ~ alpha + beta", 9) == ["y ~ alpha", "+ beta"]
    assert wrap_text("abcdefg", 3) == ["abc", "def", "g"]
    assert wrap_text("体重体", 5) == ["体重", "体"]


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=["a"]), pd.DataFrame(index=["a"])])
def test_empty_sections(frame):
    summary = Summary("S", [Table("Kept", frame), Notes("Gone", []), Facts("Gone", {})])
    for rendered in summary.as_text(), summary.as_html(), summary.as_latex():
        assert "Kept" in rendered
        assert "Gone" not in rendered


def test_views_and_tables():
    summary = make_special_summary()
    assert str(summary) == repr(summary) == summary.as_text()
    assert summary._repr_html_() == summary.as_html()
    assert list(summary.tables) == ["Table & <co>"]
    table = summary.tables["Table & <co>"]
    table.iloc[0, 0] = 5
    assert summary.tables["Table & <co>"].iloc[0, 0] == -1


def test_html_keeps_text_as_text():
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(make_special_summary().as_html())
    assert tags == {"div", "style", "p", "table", "tr", "th", "td", "ul", "li", "span"}
    assert all("".join(texts).count(text) == 6 for text in SPECIAL_TEXTS)
    assert all(len(text) == 1 for text in texts if re.search(r"[$\\]", text))
    assert escape_html("$<ℓ") == "<span>$</span>&lt;&#8467;"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5% & $2", r"5\% \& \$2"),
        ("-1.5e-09", r"\ensuremath{-}1.5e-09"),
        ("é ℓ λ", r"\'{e} \ensuremath{\ell} \ensuremath{\lambda}"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("体", "{[}U+4F53{]}"),
    ],
)
def test_latex_escapes(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(tmp_path):
    from adrstats._report.escape import _ACCENTS, _LATEX_ESCAPES

    symbols = Summary("Symbols", [Notes("", [" ".join(_LATEX_ESCAPES), " ".join("o" + a for a in _ACCENTS)])])
    body = "\n".join(
        summary.as_latex() for summary in (make_special_summary(), make_large_summary(), symbols)
    )
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "a.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


def test_statsmodels_is_not_imported_before_rendering():
    code = "import sys, adrstats._report; sys.exit('statsmodels' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
