"""Labels, ticks, notes and legends. Users' text is never read as mathtext or TeX."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from adrstats._plotting.canvas import Canvas
from adrstats._plotting.tables import Axis, join_notes

#: Keywords under which no character of a text is markup.
LITERAL: frozendict[str, Any] = frozendict(parse_math=False, usetex=False)
# The characters that fit along the x and the y axis of a grid's panel, and the lines that a label may take.
_X_WIDTH, _Y_WIDTH, _MAX_LABEL_LINES = 30, 26, 3
# The characters of a level's name under an axis, and of all the names if they are to stay horizontal.
_LEVEL_WIDTH, _HORIZONTAL_WIDTH = 16, 26
# The names of more levels than this overlap unless they are vertical.
_MAX_SLANTED_COUNT = 7
# The characters of a legend's row that fit in an inch, and those that each handle takes.
_LEGEND_DENSITY, _HANDLE_WIDTH = 13, 7
# A legend of more entries than this covers the data of its panel.
_MAX_INSIDE_COUNT = 2


def shorten_text(value: object, max_length: int) -> str:
    """Return the text cut in the middle, since its end often distinguishes it from similar names."""
    text = " ".join(str(value).split())
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"


def shorten_names(names: Sequence[object], max_length: int) -> list[str]:
    """Return the names shortened, to as much as twice `max_length` if that keeps them distinct."""
    for length in range(max_length, 2 * max_length):
        if len(set(shortened := [shorten_text(name, length) for name in names])) == len(names):
            return shortened
    return [shorten_text(name, max_length) for name in names]


def wrap_text(text: str, width: int = _X_WIDTH) -> str:
    """Return each line of the text on at most about `_MAX_LABEL_LINES` lines."""
    lines = (shorten_text(line, _MAX_LABEL_LINES * (width - 3)) for line in text.split("\n"))
    return "\n".join(textwrap.fill(line, width) for line in lines)


def set_labels(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    if x:
        ax.set_xlabel(wrap_text(x), **LITERAL)
    if y:
        ax.set_ylabel(wrap_text(y, _Y_WIDTH), **LITERAL)
    if title:
        ax.set_title(wrap_text(title), loc="left", fontsize="medium", **LITERAL)


def set_named_ticks(axis: Any, names: Sequence[object], max_length: int = 28, **style: Any) -> None:
    """Put one named tick at each of 0, 1, ..."""
    axis.set_ticks(range(len(names)), shorten_names(names, max_length), **LITERAL, **style)


def create_sparse_locator() -> MaxNLocator:
    """Return a locator of so few ticks that long numbers do not overlap in a small panel."""
    return MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3)


def set_plain_ticks(axis: Any) -> None:
    """Write the ticks of a logarithmic axis as ordinary numbers."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def set_log_ticks(axis: Any, ratio: float) -> None:
    """Put a few round ticks on a logarithmic axis whose ends have this ratio."""
    # Each threshold is where the finer choice would give more than about seven ticks.
    if ratio < 5:
        axis.set_major_locator(create_sparse_locator())
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 200 else (1,), numticks=7))
    set_plain_ticks(axis)


def format_axis(ax: Axes, name: Literal["x", "y"], table: Axis) -> None:
    """Set the label and the ticks of one axis. Only an x axis may have levels."""
    axis = ax.xaxis if name == "x" else ax.yaxis
    set_labels(ax, **{name: table.label})
    if (levels := table.levels) is not None:
        style: dict[str, Any] = {}
        if len(levels) > _MAX_SLANTED_COUNT:
            style = {"rotation": 90, "fontsize": "small"}
        elif len(levels) * max(map(len, levels)) > _HORIZONTAL_WIDTH:
            style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
        set_named_ticks(axis, levels, _LEVEL_WIDTH, **style)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    elif table.values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axis.set_major_locator(create_sparse_locator())


def add_note(ax: Axes, text: str) -> None:
    """Write above a panel what it leaves out."""
    if text:
        text = textwrap.fill(join_notes(ax.get_title("right"), text), _X_WIDTH + 10)
        # A note goes above a title, where the two cannot overlap.
        text += "\n" * (ax.get_title("left").count("\n") + 2 if ax.get_title("left") else 0)
        ax.set_title(text, loc="right", fontsize="x-small", **LITERAL)


def draw_message(ax: Axes, text: str) -> None:
    """Write text in the place of a panel."""
    text = textwrap.fill(text, _X_WIDTH + 4)
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes, **LITERAL)
    ax.set_axis_off()


def add_legend(target: Any, handles: Mapping[str, Any], title: str = "", **style: Any) -> None:
    """Add a legend of these artists, by label, to an Axes or a figure."""
    legend = target.legend(
        list(handles.values()),
        shorten_names(list(handles), _X_WIDTH),
        title=shorten_text(title, _X_WIDTH) or None,
        **{"fontsize": "small", "title_fontsize": "small", "edgecolor": "none"} | style,
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)


def add_shared_legend(
    canvas: Canvas,
    handles: Mapping[str, Any],
    title: str = "",
    ax: Axes | None = None,
    is_dense: bool = False,
) -> None:
    """Add one legend for all the panels: under them if the layout allows, and otherwise in `ax` or the first.

    A short legend of a single panel stays inside it, unless `is_dense` says that the panel has no empty part.
    """
    figure: Any = canvas.figure
    is_short = len(canvas.axes) == 1 and len(handles) <= _MAX_INSIDE_COUNT and not is_dense
    if not handles:
        return
    if figure is None or is_short or not _has_constrained_layout(figure):
        add_legend(ax or canvas.axes[0], handles, title)
        return
    entry_width = min(max(map(len, handles)), _X_WIDTH) + _HANDLE_WIDTH
    max_count = max(int(figure.bbox.width / figure.dpi * _LEGEND_DENSITY / entry_width), 1)
    row_count = -(-len(handles) // max_count)
    add_legend(figure, handles, title, loc="outside lower center", ncols=-(-len(handles) // row_count))


def _has_constrained_layout(figure: Any) -> bool:
    return isinstance(figure.get_figure(root=True).get_layout_engine(), ConstrainedLayoutEngine)
