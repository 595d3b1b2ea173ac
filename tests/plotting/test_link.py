"""The plot of the link agrees with `transform` and `predict`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import adrstats as adr
from tests.plotting.artists import get_band, get_line, get_points, list_bands


def get_index(result):
    return result.transform(standardized=True).index1.to_numpy()


def test_the_link_passes_through_the_fitted_values(single_fit, data):
    ax, index = single_fit.plot_link(), get_index(single_fit)
    assert_allclose(get_points(ax), [np.sort(index), data.one[np.argsort(index)]])
    assert_allclose(np.interp(index, *get_line(ax)), single_fit.fittedvalues, atol=0.01)
    widths = np.interp(index, get_line(ax)[0], np.ptp(get_band(ax), axis=0))
    whole = single_fit.get_prediction().conf_int()
    assert 0.7 < np.median(widths / (whole.upper - whole.lower)) <= 1.01


def test_another_dimension_has_its_own_index_and_no_band(double_fit):
    ax, index = double_fit.plot_link(dim=1), double_fit.transform(dim=1, standardized=True).index1
    assert_allclose(np.interp(index, *get_line(ax)), double_fit.predict(dim=1), atol=0.02)
    assert not list_bands(ax)


def test_partial_residuals_leave_out_linear_terms_and_offsets(data):
    frame = data.assign(y=data.one + 5 * data.c + data["size"])
    result = adr.fit("y ~ a + b", frame, linear="c", offset="size", dim=1)
    expected = frame.y - frame["size"] - result.params["linear", "c"] * (frame.c - frame.c.mean())
    ax = result.plot_link()
    assert_allclose(get_points(ax)[1], expected[np.argsort(get_index(result))])
    assert ax.get_ylabel() == "y (partial)"


def test_partial_residuals_leave_out_random_intercepts(data):
    result = adr.fit("y ~ a + b + (1 | site)", data.assign(y=data.one + 3 * data.site), dim=1)
    ax = result.plot_link()
    index, partial = get_points(ax)
    expected = result.resid[np.argsort(get_index(result))]
    assert_allclose(partial - np.interp(index, *get_line(ax)), expected, atol=0.01)


def test_each_additive_term_is_drawn_in_its_own_units(data):
    frame = data.assign(b=100 - 10 * data.b)
    result = adr.fit("two ~ a + b + c", frame, index="additive", dim=2)
    ax = next(ax for ax in result.plot_link().axes if ax.get_xlabel() == "b")
    x, y = get_line(ax)
    assert np.ptp((y - 2 * np.sin(1.5 * (100 - x) / 10))[np.abs(x - 100) < 15]) < 0.3
    positions, partial = get_points(ax)
    assert_allclose(positions, np.sort(frame.b))
    assert_allclose(partial - np.interp(positions, x, y), result.resid[np.argsort(frame.b)], atol=0.02)


@pytest.mark.parametrize(
    ("formula", "options", "label"),
    [("two ~ a + b", {}, "two"), ("success ~ a + b", {"family": "binomial", "linear": "c"}, "P(success")],
)
def test_contours_lie_at_the_predicted_mean(data, formula, options, label):
    result = adr.fit(formula, data, dim=2, **options)
    ax, index = result.plot_link(), result.transform(standardized=True)
    contours, inverse = ax.collections[0], np.linalg.lstsq(index.assign(one=1.0), data[["a", "b"]])[0]
    assert contours.colorbar.ax.get_ylabel().startswith(label)
    assert_allclose(get_points(ax)[0], np.sort(index.index1))
    for path, layer in list(zip(contours.get_paths(), contours.layers, strict=True))[2:6]:
        vertices = path.vertices[np.abs(path.vertices).max(axis=1) < 2]
        new = pd.DataFrame(vertices @ inverse[:2] + inverse[2], columns=["a", "b"]).assign(c=data.c.mean())
        assert np.abs(result.predict(new) - layer).max() < 0.6 * np.diff(contours.levels)[0]


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_have_a_line_of_probabilities_each(data, family):
    result = adr.fit("grade ~ a + b", data, family=family, dim=1)
    ax = result.plot_link()
    for position, (level, expected) in enumerate(result.predict().items()):
        assert_allclose(np.interp(get_index(result), *get_line(ax, level)), expected, atol=0.005)
        assert 0 <= get_band(ax, position).min() < get_band(ax, position).max() <= 1


def test_two_coordinates_of_classes_make_a_map(class_fit):
    result = class_fit.update(dim=2)
    ax, index = result.plot_link(), result.transform(standardized=True).to_numpy()
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    columns, rows = ((index - [left, bottom]) / [right - left, top - bottom] * (len(image) - 1)).round().T
    colors = np.array([patch.get_facecolor()[:3] for patch in ax.figure.legends[0].get_patches()])
    is_equal = np.isclose(
        image[rows.astype(int), columns.astype(int), :3], colors[result.predict().to_numpy().argmax(axis=1)]
    )
    assert is_equal.all(axis=1).mean() > 0.95
    contours = result.plot_link(responses="high").collections[0]
    assert contours.colorbar.ax.get_ylabel() == "P(grade = high)"
    assert_allclose(contours.levels[[0, -1]], [0, 1], atol=0.01)


def test_each_response_has_a_panel_in_its_units(multivariate_fit, data):
    index = get_index(multivariate_fit)
    for ax, (name, expected) in zip(
        multivariate_fit.plot_link().axes, multivariate_fit.predict().items(), strict=True
    ):
        assert ax.get_ylabel() == name
        assert_allclose(get_points(ax)[1], data[name][np.argsort(index)])
        assert_allclose(np.interp(index, *get_line(ax)), expected, rtol=0.005)
    assert multivariate_fit.plot_link(responses="large").get_ylabel() == "large"


def test_location_and_scale_have_a_panel_each(data):
    result = adr.fit(
        "y ~ a + b",
        data.assign(y=5 * data.a + np.exp(data.a / 2) * data.noise),
        family="location_scale",
        dim=1,
    )
    axes = result.plot_link().axes
    assert [ax.get_ylabel() for ax in axes] == ["mean of y", "log s.d. of y"]
    for ax, expected in zip(axes, result.predict(which="linear").to_numpy().T, strict=True):
        assert_allclose(np.interp(get_index(result), *get_line(ax)), expected, atol=0.01)


def test_a_cox_link_is_the_log_relative_hazard(data):
    result = adr.fit("Surv(time, event) ~ a + b", data, dim=1)
    ax = result.plot_link()
    assert_allclose(np.interp(get_index(result), *get_line(ax)), result.predict(which="linear"), atol=0.01)
    x, y = get_line(ax, "means of bins")
    assert np.abs(y - np.interp(x, *get_line(ax))).max() < 0.7
