import pickle

import numpy as np
import pytest

import adrstats as adr
from tests.io.helpers import CASE_NAMES, get_fit, iterate_nodes, reload_result
from tests.io.recording import make_frame

FRAME = make_frame()
# Among millions of pairs of a saved number and a row's value, a wider tolerance would find matches by chance.
TOLERANCE = 1e-13
# The exceptions that docs/saving.md lists: the knots of ns(), and the values of a Hölder link.
SPLINE_KNOTS, HOLDER_VALUES = "design.inputs.expression.learned.0.value", "estimate.models.link.state.values"


def list_model_values(model, x, z):
    """Return the rows' coordinates in each system that the model uses, and its values at them."""
    h = model.transform(x)
    values = [h, model.orientation.view @ h, model.predict_fixed(x, z)]
    if model.dim:
        values += [model.compute_link(h), model.orientation.view @ (h - model.orientation.center[:, None])]
    if hasattr(model.link, "basis"):
        values.append(model.link.basis.evaluate_kernel(h).points[:, :-2])
    if hasattr(model.link, "whitening"):
        values.append(model.link.whitening.transform(h))
    if hasattr(model.link, "grid"):
        values.append(np.arcsinh(model.link.grid.axes @ h - model.link.grid.origin[:, None]))
    return values


def list_row_values(result):
    """Return by kind the magnitudes of the values that belong to one row."""
    fitted, estimate = result._fitted, result._fitted.estimate
    sample, eta = estimate.sample, estimate.predict_eta(estimate.sample)
    residuals = estimate.family.compute_residuals(sample, eta)
    kinds = {
        "predictor": [
            fitted.rows.x,
            fitted.rows.z,
            fitted.rows.frame.select_dtypes("float"),
            sample.x,
            sample.z,
        ],
        "response": [fitted.rows.y, sample.y],
        "fitted value": [eta, estimate.family.compute_mean(eta)],
        "residual": [residuals, residuals * estimate.scaling.y_scale],
        "index": [
            values
            for _, member in estimate.members
            for model in (member.model, *member.cache.get("extended_path", member.path).models.values())
            for values in list_model_values(model, sample.x, sample.z)
        ],
    }
    for noise, own_eta, own_residuals in zip(
        estimate.cache.get("noise", []), eta.T, residuals.T, strict=False
    ):
        own_eta = own_eta - sample.offset[:, 0]
        variances = estimate.family.compute_variance(eta)[:, 0] * np.maximum(
            1 - estimate.compute_leverage(sample), 0.05
        )
        deviations = noise.compute_deviation(sample.x, sample.z, own_eta)
        kinds["residual"].append(own_residuals / np.sqrt(variances / sample.weights) / deviations)
        features = np.column_stack(
            [(own_eta - noise.eta_center) / noise.eta_scale, sample.x, sample.z[:, 1:]]
        )
        kinds["index"] += list_model_values(noise.spread, features, sample.z[:, :1])
    return {kind: np.sort(np.concatenate(list(map(select_unique, arrays)))) for kind, arrays in kinds.items()}


def select_unique(values):
    """Return the magnitudes that occur once. Integers, such as counts, also occur as sizes and settings."""
    distinct, counts = np.unique(np.abs(values), return_counts=True)
    distinct = distinct[(counts == 1) & np.isfinite(distinct)]
    return distinct[np.abs(distinct - np.rint(distinct)) > 1e-6]


def find_leaks(result, state):
    """Return the kind and the key path of each saved number that is a value of one of the result's rows."""
    leaks, row_values = set(), list_row_values(result)
    for key_path, value in iterate_nodes(state):
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
            saved = np.abs(np.ravel(value))
            for kind, values in row_values.items():
                low, high = values.searchsorted(np.outer([1 - TOLERANCE, 1 + TOLERANCE], saved))
                if (low < high).any():
                    leaks.add((kind, ".".join(key for key in key_path if isinstance(key, str))))
    return leaks


@pytest.mark.parametrize("name", CASE_NAMES)
def test_state_holds_no_value_of_a_row(name):
    result = get_fit(name)
    state = result.remove_data().__getstate__()
    assert state["rows"] is None
    allowed = SPLINE_KNOTS if name == "transforms" else HOLDER_VALUES
    assert {key_path for _, key_path in find_leaks(result, state)} <= {allowed}


def test_holder_link_keeps_no_fitted_value():
    result = get_fit("holder")
    original, light = (each._fitted.estimate.model.link.values for each in (result, result.remove_data()))
    assert not len(np.intersect1d(original, light))


@pytest.mark.parametrize("family", ["student_t", adr.Quantile(0.5)], ids=["student_t", "quantile"])
def test_robust_family_keeps_no_response_of_an_odd_number_of_rows(family):
    result = adr.fit("y ~ a + b", FRAME[:89], family=family, dim=1)
    assert not find_leaks(result, result.remove_data().__getstate__())


def test_search_finds_the_rows_of_a_whole_fit():
    leaks = find_leaks(result := get_fit("holder"), result.__getstate__())
    assert {
        ("predictor", "rows.x"),
        ("response", "rows.y"),
        ("index", "estimate.models.link.state.knots"),
    } <= leaks


def test_labels_and_arrays_of_the_rows_are_not_saved():
    frame = FRAME.rename(index="patient {}".format)
    arrays = {
        "weights": frame.positive,
        "offset": frame.share.to_numpy(),
        "groups": "ward " + frame.site.astype(str),
    }
    with pytest.warns(adr.ADRWarning, match="patient 3"):
        result = adr.fit("mistyped ~ a + b", frame, dim=1, **arrays)
    result.summary()
    content = pickle.dumps(light := result.remove_data())
    traces = [b"patient", b"ward", f"{frame.mistyped.iloc[3]:.6g}".encode()]
    traces += [value.tobytes() for value in frame[["positive", "share", "mistyped"]].to_numpy().ravel()]
    assert not [trace for trace in traces if trace in content]
    assert "1 of the rows" in str(light.summary())


def test_computed_tables_outlive_the_rows():
    result = get_fit("sdr")
    text, intervals = str(result.summary()), result.get_prediction(FRAME).summary_frame()
    for light in (result.remove_data(), reload_result(result.remove_data())):
        assert str(light.summary()) == text
        assert light.get_prediction(FRAME).summary_frame().equals(intervals)
        assert (light.aic, light.rsquared, light.scale) == (result.aic, result.rsquared, result.scale)
        assert light.update(data=FRAME).predict().equals(result.predict())
        for compute in (light.predict, light.update, light.bootstrap, lambda light=light: light.resid):
            with pytest.raises(adr.Unavailable, match="remove_data"):
                compute()
    assert len(result.resid) == 90


def test_summary_says_which_tables_were_not_computed():
    result = adr.fit("y ~ a + b + c", FRAME, dim=1)
    light = reload_result(result.remove_data())
    assert light.predict(FRAME).equals(result.predict(FRAME))
    assert "left out" in str(light.summary())
