"""A summary is a list of sections, and each section renders itself as text, HTML and LaTeX."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
lazy from statsmodels.iolib.table import SimpleTable

from adrstats._report.cells import (
    format_column,
    measure_width,
    pad_text,
    sanitize_text,
    shorten_names,
    wrap_text,
)
from adrstats._report.escape import escape_html, escape_latex
from adrstats._report.layout import TextColumn, format_frame, split_into_panels

PAGE_WIDTH = 80
_COLUMN_SPACING = 2  # spaces between columns of text
_LABEL_WIDTH = 30  # leaves most of a line to a fact's value
_MAX_LATEX_ROW_COUNT = 50  # a tabular cannot break across pages, so a longer table is set in pieces

# Colours are inherited or translucent grey, so light and dark themes both work.
_STYLE = """<style>
.adr-summary {line-height: 1.4; margin-bottom: 1em}
.adr-summary p, .adr-summary ul {max-width: 48em; margin: 0.3em 0; overflow-wrap: anywhere}
.adr-summary p.adr-title {font-size: 1.2em; font-weight: bold}
.adr-summary p.adr-heading {font-weight: bold; margin-top: 1.1em}
.adr-summary p.adr-caption {font-size: 0.9em; opacity: 0.8}
.adr-summary div {overflow-x: auto}
.adr-summary div table {border-collapse: collapse; margin: 0; width: auto; table-layout: auto;
  color: inherit; font-size: inherit; font-variant-numeric: tabular-nums}
.adr-summary div table tr {background: none}
.adr-summary div table :is(th, td) {padding: 0.15em 0.7em; border: none; text-align: right;
  vertical-align: top; white-space: nowrap; max-width: none}
.adr-summary div table :is(th[scope=row], .adr-l) {text-align: left; white-space: normal; max-width: 40em;
  overflow-wrap: break-word}
.adr-summary div table th[scope=row] {font-weight: normal}
.adr-summary div table th[scope=col] {vertical-align: bottom; border-bottom: 1px solid #888}
.adr-summary div.adr-table table {border-top: 1px solid #888; border-bottom: 1px solid #888}
.adr-summary div.adr-table table tr:nth-child(even) {background: #88888818}
.adr-summary div.adr-facts table th {opacity: 0.8; padding-left: 0; white-space: nowrap}
</style>"""


class Table:
    """A DataFrame under a title, with an optional caption below it.

    Parameters
    ----------
    title : str
    frame : DataFrame
        Cells are numbers, strings or missing values, which are left blank. A column whose label starts
        with "p-value" holds p-values. The index gives the row names.
    caption : str
    """

    def __init__(self, title: str, frame: pd.DataFrame, caption: str = "") -> None:
        self.title, self.frame, self.caption = title, frame, caption

    def _render_text(self) -> list[str]:
        lines = []
        for panel in split_into_panels(self.frame, PAGE_WIDTH, _COLUMN_SPACING):
            widths, aligns = [column.width for column in panel], [column.align for column in panel]
            header, body = (
                [
                    (" " * _COLUMN_SPACING).join(map(pad_text, row, widths, aligns, strict=True))
                    for row in rows
                ]
                for rows in _transpose_columns(panel)
            )
            rule = "-" * (sum(widths) + _COLUMN_SPACING * (len(widths) - 1))
            lines += [rule, *header, rule, *body, rule, ""]
        return lines[:-1] + (_wrap_paragraph(self.caption) if self.caption else [])

    def _render_html(self) -> list[str]:
        row_names, columns = format_frame(self.frame)
        header, body = _transpose_columns(row_names + columns)
        classes = [' class="adr-l"' if column.align == "l" else "" for column in row_names + columns]

        def render_cell(column: int, cell: str, in_header: bool) -> str:
            if in_header:
                return f'<th scope="col"{classes[column]}>{escape_html(cell)}</th>'
            if column < len(row_names):
                return f'<th scope="row">{escape_html(cell)}</th>'
            return f"<td{classes[column]}>{escape_html(cell)}</td>"

        rows = [
            [render_cell(j, cell, i < len(header)) for j, cell in enumerate(row)]
            for i, row in enumerate(header + body)
        ]
        table = f'<div class="adr-table">{_make_simple_table([], rows).as_html()}</div>'
        return [table, _render_paragraph(self.caption, "adr-caption")]

    def _render_latex(self) -> list[str]:
        lines = []
        for panel in split_into_panels(self.frame, PAGE_WIDTH, _COLUMN_SPACING):
            header, body = (
                [list(map(escape_latex, row)) for row in rows] for rows in _transpose_columns(panel)
            )
            aligns = "".join(column.align for column in panel)
            for start in range(0, max(len(body), 1), _MAX_LATEX_ROW_COUNT):
                table = _make_simple_table(
                    header, body[start : start + _MAX_LATEX_ROW_COUNT], data_aligns=aligns
                )
                lines += [table.as_latex_tabular(center=False), r"\par\smallskip"]
        if self.caption:
            lines += [r"\nopagebreak", escape_latex(sanitize_text(self.caption)) + r"\par"]
        return lines


class Facts:
    """Labelled values, one to a line. Long values wrap.

    Parameters
    ----------
    title : str
        Empty for no heading.
    items : mapping, or iterable of (label, value)
    """

    def __init__(self, title: str, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        self.title = title
        pairs = items.items() if isinstance(items, Mapping) else items
        self.items = [(sanitize_text(label), format_column([value])[0]) for label, value in pairs]

    def _shorten_labels(self) -> list[tuple[str, str]]:
        labels = shorten_names([label for label, _ in self.items], _LABEL_WIDTH)
        return [(label, value) for label, (_, value) in zip(labels, self.items, strict=True)]

    def _render_text(self) -> list[str]:
        items = self._shorten_labels()
        indent = max((measure_width(label) for label, _ in items), default=0) + len(":") + _COLUMN_SPACING
        return [
            line
            for label, value in items
            for line in _wrap_paragraph(value, pad_text(label + ":", indent, "l"))
        ]

    def _render_html(self) -> list[str]:
        rows = [
            [f'<th scope="row">{escape_html(label)}</th>', f'<td class="adr-l">{escape_html(value)}</td>']
            for label, value in self.items
        ]
        return [f'<div class="adr-facts">{_make_simple_table([], rows).as_html()}</div>'] if rows else []

    def _render_latex(self) -> list[str]:
        # A list and not a tabular, since a long formula must be able to cross a page.
        items = [(escape_latex(label), escape_latex(value)) for label, value in self._shorten_labels()]
        if not items:
            return []
        labels = r"\\".join(label for label, _ in items)
        return [
            rf"\begin{{list}}{{}}{{\settowidth{{\labelwidth}}{{\shortstack{{{labels}}}}}\labelsep=1em",
            r"\leftmargin=\labelwidth \advance\leftmargin\labelsep \topsep=0pt \itemsep=0pt \parsep=0pt}",
            *(rf"\item[{label}\hfill] {value}" for label, value in items),
            r"\end{list}",
        ]


class Notes:
    """Short remarks, as a list.

    Parameters
    ----------
    title : str
    lines : iterable of str
        With none, the section is left out.
    """

    def __init__(self, title: str, lines: Iterable[str]) -> None:
        self.title = title
        self.lines = [sanitize_text(line) for line in lines]

    def _render_text(self) -> list[str]:
        return [part for line in self.lines for part in _wrap_paragraph(line, "- ")]

    def _render_html(self) -> list[str]:
        items = [f"<li>{escape_html(line)}</li>" for line in self.lines]
        return ["<ul>", *items, "</ul>"] if items else []

    def _render_latex(self) -> list[str]:
        items = [rf"\item {escape_latex(line)}" for line in self.lines]
        begin = r"\begin{list}{--}{\leftmargin=1.2em \topsep=0pt \itemsep=0pt \parsep=0pt}"
        return [begin, *items, r"\end{list}"] if items else []


type Section = Table | Facts | Notes


class Summary:
    """The summary of a result. It prints as text and shows itself as HTML in a notebook.

    Parameters
    ----------
    title : str
    sections : iterable of Table, Facts or Notes

    Examples
    --------
    >>> tests = pd.DataFrame({"statistic": [41.57, 3.2], "p-value": [1e-7, 0.362]}, index=["x1", "x2"])
    >>> print(Summary("A fit", [Facts("", {"Rows": 400}), Table("Tests", tests)]))
    A fit
    =====
    <BLANKLINE>
    Rows:  400
    <BLANKLINE>
    Tests
    ----------------------
        statistic  p-value
    ----------------------
    x1      41.57  <0.0001
    x2       3.20   0.3620
    ----------------------
    """

    def __init__(self, title: str, sections: Iterable[Section]) -> None:
        self.title, self.sections = title, tuple(sections)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Copies of the tables by title, at full precision and with whole names."""
        return {
            section.title: section.frame.copy() for section in self.sections if isinstance(section, Table)
        }

    def as_text(self) -> str:
        """Render as plain text.

        Returns
        -------
        str
            Lines of at most 80 columns.

        Examples
        --------
        >>> Summary("A fit", [Facts("", {"Rows": 400})]).as_text().splitlines()
        ['A fit', '=====', '', 'Rows:  400']
        """
        lines = _wrap_paragraph(self.title)
        lines.append("=" * max(map(measure_width, lines)))
        for section in self.sections:
            if body := section._render_text():
                lines += ["", *(_wrap_paragraph(section.title) if section.title else []), *body]
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        """Render as HTML.

        Returns
        -------
        str
            A fragment that takes its colours from the page.

        Examples
        --------
        >>> "x &lt; 1" in Summary("x < 1", []).as_html()
        True
        """
        lines = ['<div class="adr-summary tex2jax_ignore mathjax_ignore">', _STYLE]
        lines.append(_render_paragraph(self.title, "adr-title"))
        for section in self.sections:
            if body := section._render_html():
                lines += [_render_paragraph(section.title, "adr-heading"), *body]
        return "\n".join([*filter(None, lines), "</div>"])

    def as_latex(self) -> str:
        """Render as LaTeX.

        Returns
        -------
        str
            A fragment for a document that loads the package booktabs.

        Examples
        --------
        >>> "flushleft" in Summary("A fit", []).as_latex()
        True
        """
        # At this size, 80 digits span the text of the article class, so the panels are those of as_text.
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{flushleft}\footnotesize\tabcolsep=3.5pt"]
        lines.append(rf"{{\large\bfseries {escape_latex(sanitize_text(self.title))}\par}}")
        for section in self.sections:
            if body := section._render_latex():
                lines.append(r"\medskip")
                if section.title:
                    lines.append(
                        rf"\textbf{{{escape_latex(sanitize_text(section.title))}}}\par\nopagebreak\smallskip"
                    )
                lines += body
        return "\n".join([*lines, r"\end{flushleft}"])

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _wrap_paragraph(text: str, prefix: str = "") -> list[str]:
    """Wrap text to the page, hanging after `prefix`."""
    indent = measure_width(prefix)
    first, *rest = wrap_text(sanitize_text(text), PAGE_WIDTH - indent)
    return [prefix + first, *(" " * indent + line for line in rest)]


def _render_paragraph(text: str, css_class: str) -> str:
    return f'<p class="{css_class}">{escape_html(sanitize_text(text))}</p>' if text else ""


def _transpose_columns(columns: Sequence[TextColumn]) -> tuple[list[Sequence[str]], list[Sequence[str]]]:
    """Return the rows of the header, with short headers at the bottom, and the rows of the body."""
    depth = max(len(column.header) for column in columns)
    headers = [[""] * (depth - len(column.header)) + column.header for column in columns]
    return list(zip(*headers, strict=True)), list(zip(*(column.cells for column in columns), strict=True))


def _make_simple_table(header: Sequence[Sequence[str]], body: Sequence[Sequence[str]], **options: Any) -> Any:
    """Pass formatted cells to statsmodels, which neither measures wide characters nor escapes fully."""
    table = SimpleTable([*header, *body], colwidths=0, data_fmts=["%s"], replacements={}, **options)
    if header and body:
        table[len(header) - 1].dec_below = "header_dec_below"
    return table
