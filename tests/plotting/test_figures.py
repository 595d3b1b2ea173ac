"""What every plot does with ``ax``, with text and with bad arguments."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import adrstats as adr
from tests.plotting.artists import (
    list_texts,
)


def test_names_are_not_read_as_mathtext(data):
    # Read as mathtext, each of these would fail to draw.
    x, level, y = r"_$\nope$ <5%", r"_$\a$", r"$\cost_$"
    frame = pd.DataFrame({x: data.a, "long " * 40: data.b, r"$\g$": data.g.replace("u", level), y: data.two})
    frame = frame.set_axis([rf"$\row{k}$" for k in range(300)])[:100]
    result = adr.fit(f"`{y}` ~ .", frame, dim=2)
    classes = adr.fit(rf"`$\g$` ~ `{x}`", frame, "additive", family="multinomial", dim=1)
    for drawn, expected in [
        (result.plot(), {x, y}),
        (result.plot_effects([x, r"$\g$"], by=r"$\g$"), {x, y, level, r"$\g$"}),
        (result.plot_slopes(variables=x, by=r"$\g$"), {level}),
        (result.plot_directions(kind="curve"), set()),
        (classes.plot_link(), {x, level}),
        (classes.get_validation().plot_calibration(), {level}),
    ]:
        drawn.figure.canvas.draw()
        assert expected <= set(list_texts(drawn)) and max(map(len, list_texts(drawn))) < 90


@pytest.mark.parametrize(
    ("method", "count"),
    [
        *[(method, count) for method in ("risks", "link", "directions") for count in (1, 2)],
        ("effects", 1),
        ("effects", 3),
        ("slopes", 1),
        ("diagnostics", 4),
    ],
)
def test_ax_is_used_and_returned(double_fit, method, count):
    figure, ax = plt.subplots(1, count)
    assert getattr(double_fit, f"plot_{method}")(ax=ax) is ax and plt.get_fignums() == [figure.number]
    assert all(each.has_data() for each in np.ravel(ax))


def test_a_figure_is_divided(double_fit):
    subfigure = plt.figure().subfigures(1, 2)[0]
    assert double_fit.plot_effects(ax=subfigure) is subfigure and len(subfigure.axes) == 3


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("diagnostics", {"ax": "left"}, "4 matplotlib Axes"),
        ("diagnostics", {"which": "cook"}, "'scale', 'leverage', not 'cook'"),
        ("diagnostics", {"responses": "two"}, "needs several responses"),
        ("link", {"indices": 3}, "1, 2, not 3"),
        ("link", {"alpha": 5}, "between 0 and 1"),
        ("directions", {"top": 0}, "at least 1"),
        ("directions", {"kind": "bars"}, "kind must be one of"),
        ("effects", {"variables": "z"}, "'z' is not a variable"),
        ("effects", {"variables": []}, "variables must be"),
        ("effects", {"variables": [("a", "b", "c")]}, "one variable or two"),
        ("effects", {"variables": {"a": [0, 1]}, "by": "size"}, "300 groups"),
        ("effects", {"variables": [("a", "b")], "simultaneous": True}, "no band"),
        ("effects", {"variables": [("a", "b")], "individual": True}, "only pairs"),
        ("slopes", {"per": "range"}, "per must be one of"),
        ("slopes", {"per": {"z": 1}}, "per names 'z'"),
        ("slopes", {"per": {"a": -1}}, "above 0"),
    ],
)
def test_a_bad_argument_is_refused_and_opens_no_figure(double_fit, method, arguments, message):
    with pytest.raises(adr.ADRError, match=message):
        getattr(double_fit, f"plot_{method}")(**arguments)
    assert not plt.get_fignums()


def test_a_notebook_shows_a_returned_figure_once(single_fit, monkeypatch):
    figure = single_fit.plot_diagnostics()
    assert figure._repr_mimebundle_() == {} and plt.get_fignums() == [figure.number]
    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_()
    assert not plt.get_fignums()


def test_matplotlib_is_imported_on_first_use():
    code = "import sys, adrstats; assert 'matplotlib' not in sys.modules and 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
