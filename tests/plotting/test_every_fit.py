"""Every plot draws for every kind of fit, or says what to call instead."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from tests.plotting.artists import get_band, get_intervals, get_line, get_points, list_bands, list_texts


class Distance(adr.Index):
    def start(self, x):
        return x.mean(axis=0)

    def __call__(self, theta, x):
        return np.linalg.norm(x - theta, axis=1)


LINEAR = ["sdr", "single", "additive", "subset", "ppr"]


@pytest.mark.parametrize(
    "index", [*LINEAR, "warped", "quadratic", "neural", "full", "auto", "ensemble", Distance()]
)
def test_every_class_draws_its_index_and_effects(data, index):
    options = {"dim": 2} if index in ("sdr", "additive", "subset", "ppr", "quadratic") else {}
    result = adr.fit("two ~ a + b", data[:80], index=index, **options)
    link, effect = result.plot_link(1), result.plot_effects("a")
    # A single predictor and a column of a custom index keep their own units.
    coordinates = result.transform(standardized=isinstance(index, str)).join(data[["a", "b"]])
    assert_allclose(get_points(link)[0], np.sort(coordinates[link.get_xlabel()]), atol=1e-12)
    assert_allclose(get_line(effect)[1], result.get_effects("a").estimate)
    assert (np.ptp(get_band(link), axis=0) > 0).all()
    assert len(result.plot().axes) >= 5
    if index in LINEAR:
        assert len(result.plot_directions().figure.axes) == result.dim
        with pytest.raises(adr.Unavailable, match=r"Call plot_effects\(\), or update"):
            result.plot_transformations()
    elif index in ("quadratic", "full"):
        with pytest.raises(adr.Unavailable, match=r"no directions. Call plot_effects\(\)"):
            result.plot_directions()


@pytest.mark.parametrize(
    ("formula", "options", "label"),
    [
        ("success ~ a + b + c", {"family": "binomial", "dim": 3}, "log odds of success"),
        ("count ~ a + b", {"family": "tweedie", "offset": "log(size)", "dim": 2}, "log of count (partial)"),
        ("grade ~ a + b", {"family": "ordinal", "dim": 2}, "Expected level of grade"),
        ("Surv(time, event) ~ a + b", {"dim": 2}, "log relative hazard"),
    ],
)
def test_the_overview_names_the_scale_of_the_link(data, formula, options, label):
    assert label in list_texts(adr.fit(formula, data[:100], **options).plot())


def test_dimension_zero(data):
    result = adr.fit("noise ~ a + b", data, dim=0)
    assert "Dimension 0: no index" in list_texts(result.plot())
    assert get_line(result.plot_link())[1] == pytest.approx(data.noise.mean())
    assert result.plot_diagnostics("residuals").get_xlabel() == "Row"
    for plot in (
        result.plot_directions,
        result.plot_effects,
        result.update(index="warped").plot_transformations,
    ):
        assert plot().texts[0].get_text().startswith("Dimension 0")
    assert adr.fit("noise ~ 1", data, linear="g").plot().axes[-1].get_xlabel() == "g"


def test_the_holder_link_has_no_bands(holder_fit, data):
    ax = holder_fit.plot_effects("a")
    x, y = get_line(ax)[:, ::10]
    assert_allclose(y, [holder_fit.predict(data[:60].assign(a=value)).mean() for value in x])
    assert not list_bands(holder_fit.plot_link()) and not list_bands(ax)
    assert not holder_fit.plot_directions().containers[0].has_xerr
    assert not holder_fit.plot_slopes().containers[0].has_xerr
    assert "no leverages" in holder_fit.plot_diagnostics().axes[3].texts[0].get_text()
    with pytest.raises(adr.Unavailable, match="no leverages"):
        holder_fit.plot_diagnostics("leverage")


def test_without_rows_and_after_loading(data, tmp_path):
    result = adr.fit("one ~ a + b + g", data[:120], dim=1)
    stripped = result.remove_data()
    assert not stripped.plot_risks().axes[0].containers
    assert not stripped.plot_directions().containers[0].has_xerr
    for plot in (stripped.plot, stripped.plot_link, stripped.plot_effects, stripped.plot_diagnostics):
        with pytest.raises(adr.Unavailable, match="remove_data"):
            plot()
    result.save(tmp_path / "fit.adr")
    loaded, expected = adr.load(tmp_path / "fit.adr"), get_intervals(result.plot_directions().containers[0])
    assert_allclose(get_line(loaded.plot_effects("a")), get_line(result.plot_effects("a")))
    assert_allclose(get_band(loaded.plot_link()), get_band(result.plot_link()), rtol=1e-6)
    assert_allclose(get_intervals(result.remove_data().plot_directions().containers[0]), expected)


@pytest.mark.parametrize("row_count", [25_000, 130_000], ids=["in memory", "partitioned"])
def test_many_rows_are_subsampled_but_the_extremes_stay(row_count):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    frame["y"] = np.sin(frame.a + frame.b) + 0.2 * rng.normal(size=row_count)
    source = frame if row_count == 25_000 else pytest.importorskip("dask.dataframe").from_pandas(frame, 2)
    result = adr.fit("y ~ a + b", source, dim=1)
    ax, new = result.plot_link(), frame[:100]
    assert get_points(ax).shape == (2, 3000) and f"3,000 of {row_count:,} rows" in list_texts(ax)
    index = result.transform(new, standardized=True).index1
    assert_allclose(np.interp(index, *get_line(ax)), result.predict(new), atol=0.005)
    assert 0 < np.median(np.ptp(get_band(ax), axis=0)) < 0.05
    ax, residuals = result.plot_diagnostics("residuals"), frame.y - result.predict(frame)
    assert get_points(ax).shape[1] <= 3050
    assert np.abs(get_points(ax)[1]).max() > 0.75
    expected = set(residuals.abs().nlargest(3).index) if source is frame else set()
    assert {int(text.get_text()) for text in ax.texts} == expected
    assert_allclose(get_line(result.plot_effects("a"))[1], result.get_effects("a").estimate)
