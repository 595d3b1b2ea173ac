"""Lay a DataFrame out as columns of strings, in panels that fit a page."""

from typing import NamedTuple

import pandas as pd

from adrstats._report.cells import (
    format_column,
    format_pvalues,
    measure_width,
    sanitize_text,
    shorten_names,
    wrap_text,
)

_NAME_WIDTH = 28  # names keep this much even if the table then needs another panel
_HEADER_WIDTH = 10  # headers are not wrapped any narrower, to keep them to two or three lines
_WORD_WIDTH = 20  # a longer word in a header is a user's name for something, and may be shortened


class TextColumn(NamedTuple):
    """A header of one or more lines, the cells under it, and "l" or "r" for their alignment."""

    header: list[str]
    cells: list[str]
    align: str

    @property
    def width(self) -> int:
        return max(map(measure_width, self.header + self.cells))


def format_frame(frame: pd.DataFrame) -> tuple[list[TextColumn], list[TextColumn]]:
    """Format a frame, as one column of row names for each level of its index, and the columns of its body."""
    index = frame.index
    keys = index.tolist() if index.nlevels > 1 else [(key,) for key in index.tolist()]
    row_names = []
    for level, name in enumerate(index.names):
        outer = level < index.nlevels - 1
        cells = [
            ""
            if outer and row and keys[row - 1][: level + 1] == key[: level + 1]
            else sanitize_text(key[level])
            for row, key in enumerate(keys)
        ]
        row_names.append(TextColumn(["" if name is None else sanitize_text(name)], cells, "l"))
    body = []
    for label, values in zip(frame.columns.tolist(), frame.to_numpy(dtype=object).T.tolist(), strict=True):
        header = [sanitize_text(part) for part in (label if isinstance(label, tuple) else [label])]
        is_pvalue = any(line.startswith("p-value") for line in header)
        cells = format_pvalues(values) if is_pvalue else format_column(values)
        is_text = all(isinstance(value, str) or not cell for value, cell in zip(values, cells, strict=True))
        body.append(TextColumn(header, cells, "l" if is_text and any(cells) and not is_pvalue else "r"))
    return row_names, body


def split_into_panels(frame: pd.DataFrame, width: int, spacing: int) -> list[list[TextColumn]]:
    """Fit a frame into `width` characters with `spacing` between columns.

    A table that is too wide first has its headers wrapped, then its names shortened. If it is still
    too wide, it continues in further panels that repeat the row names, as in R.
    """
    row_names, body = format_frame(frame)

    def measure_columns(columns: list[TextColumn]) -> int:
        return sum(column.width + spacing for column in columns)

    if measure_columns(row_names + body) - spacing <= width:
        return [row_names + body]
    body = _wrap_headers(body)
    row_names = _narrow_columns(
        row_names, max(width - measure_columns(body), _NAME_WIDTH) - spacing * (len(row_names) - 1)
    )
    available_width = width - measure_columns(row_names)
    result: list[list[TextColumn]] = [[]]
    for column in body:
        column = _shorten_column(column, available_width)
        if measure_columns(result[-1]) + column.width > available_width:
            result.append([])
        result[-1].append(column)
    return [row_names + panel for panel in result]


def _wrap_headers(columns: list[TextColumn]) -> list[TextColumn]:
    words = [word for column in columns for line in column.header for word in line.split()]
    short = dict(zip(words, shorten_names(words, _WORD_WIDTH), strict=True))
    result = []
    for column in columns:
        lines = [[short[word] for word in line.split()] for line in column.header]
        width = max(
            [
                _HEADER_WIDTH,
                *map(measure_width, column.cells),
                *(measure_width(w) for ws in lines for w in ws),
            ]
        )
        result.append(
            column._replace(header=[part for ws in lines for part in wrap_text(" ".join(ws), width)])
        )
    return result


def _narrow_columns(columns: list[TextColumn], total: int) -> list[TextColumn]:
    """Shorten the widest columns until their widths add up to `total`."""
    widths = [column.width for column in columns]
    cap = min(max(widths), total)
    while cap > _HEADER_WIDTH and sum(min(width, cap) for width in widths) > total:
        cap -= 1
    return [_shorten_column(column, cap) for column in columns]


def _shorten_column(column: TextColumn, width: int) -> TextColumn:
    if column.width <= width:
        return column
    return TextColumn(shorten_names(column.header, width), shorten_names(column.cells, width), column.align)
