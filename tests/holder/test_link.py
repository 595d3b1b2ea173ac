"""`adr.Holder` through the public interface."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import adrstats as adr
from adrstats._index_maps import REDUCING_CLASSES
from adrstats._selection.method import Method

FORMULA = "y ~ a + b + c"
MAX_ROW_COUNT = 4000


def compute_mean(frame):
    return np.abs(frame.a + frame.b)


def draw_frame(n, seed, noise=0.2):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=["a", "b", "c"])
    return frame.assign(y=compute_mean(frame) + noise * rng.standard_normal(n))


DATA, NEW = draw_frame(120, 0), draw_frame(300, 1)


@cache
def get_default_fit():
    return adr.fit(FORMULA, DATA, link="holder")


def compute_error(result):
    return np.mean((result.predict(NEW) - compute_mean(NEW)) ** 2) / compute_mean(NEW).var()


def get_constant(result):
    return result._fitted.estimate.model.link.ball.constant


@pytest.mark.parametrize(("dim", "beta", "bound"), [(1, 1, None), (1, 0.4, 1.0), (2, 1, 1.0), (3, 0.6, None)])
def test_the_constraint_holds_between_any_points(dim, beta, bound):
    result = adr.fit(FORMULA, DATA, dim=dim, link=adr.Holder(beta, 1.2, bound))
    points = pd.concat([DATA, NEW, 30 * NEW[:40], DATA + 1e-3], ignore_index=True)
    predicted = ((result.predict(points) - DATA.y.mean()) / DATA.y.std(ddof=0)).to_numpy()
    precision = np.linalg.inv(result.transform().cov(ddof=0))
    moduli = 1.2 * pdist(result.transform(points), "mahalanobis", VI=precision) ** beta
    assert (pdist(predicted[:, None]) / moduli).max() == pytest.approx(1, abs=1e-6)
    assert np.abs(predicted).max() <= (bound or np.inf) + 1e-9
    assert_allclose(result.predict(DATA), result.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("kind", REDUCING_CLASSES, ids=lambda kind: kind.name)
def test_risk_is_nonincreasing_for_every_class(kind):
    data = DATA[:70].assign(y=lambda d: d.y + d.a)
    dim = min(kind.max_dim or 3, 3)
    result = adr.fit(FORMULA, data, kind.name, dim=dim, link=adr.Holder(constant=1.0))
    risks = [np.mean((data.y - result.predict(dim=k)) ** 2) for k in range(dim + 1)]
    assert (np.diff(risks) <= 1e-6).all()
    assert risks[0] == pytest.approx(data.y.var(ddof=0))
    assert result.rsquared > 0.7


def test_defaults_find_a_kink():
    result = get_default_fit()
    assert (result.dim, result.converged) == (1, True)
    assert_allclose(np.abs(result.directions()["index1"]), [0.5**0.5, 0.5**0.5, 0], atol=0.04)
    assert compute_error(result) < 0.02


def test_the_cross_validated_constant_is_near_the_true_slope():
    slope = (DATA.a + DATA.b).std() / DATA.y.std()
    assert get_constant(get_default_fit()) == pytest.approx(slope, rel=0.3)
    for wrong in (slope / 3, slope * 10):
        assert compute_error(
            adr.fit(FORMULA, DATA, dim=1, link=adr.Holder(constant=wrong))
        ) > 1.5 * compute_error(get_default_fit())


def test_the_constant_leaves_its_start_for_a_steep_step():
    data = draw_frame(150, 2, 0).assign(y=lambda d: np.clip(8 * d.a, -1, 1) + 0.02 * d.c)
    result = adr.fit("y ~ a", data, dim=1, link="holder")
    assert get_constant(result) == pytest.approx(8 * data.a.std() / data.y.std(), rel=0.3)


def test_units_do_not_matter():
    def rescale_frame(frame):
        return frame.assign(a=1e4 * frame.a + 7, y=1e-3 * frame.y - 5)

    result = adr.fit(FORMULA, rescale_frame(DATA), link="holder")
    assert_allclose(1e3 * (result.predict(rescale_frame(NEW)) + 5), get_default_fit().predict(NEW), atol=2e-3)


def test_weights_act_as_repeated_rows():
    counts, link = 1 + 3 * (DATA.y.to_numpy() > 2), adr.Holder(0.7, 0.8, 1.2)
    weighted = adr.fit("y ~ a + b", DATA, dim=2, link=link, weights=counts)
    repeated = adr.fit("y ~ a + b", DATA.loc[DATA.index.repeat(counts)], dim=2, link=link)
    assert_allclose(weighted.predict(NEW), repeated.predict(NEW), atol=1e-3)


def test_noise_has_dimension_zero():
    data = DATA.assign(y=np.random.default_rng(3).standard_normal(len(DATA)))
    result = adr.fit(FORMULA, data, link="holder")
    assert result.dim == 0
    assert_allclose(result.predict(NEW), data.y.mean())


def test_a_factor_beside_the_index():
    group = np.arange(len(DATA)) % 3
    data = DATA.assign(g=np.array(list("uvw"))[group], y=DATA.y + np.array([0, 2, -1])[group])
    result = adr.fit(FORMULA, data, dim=1, link=adr.Holder(constant=1.2), linear="g")
    predicted = result.predict(pd.DataFrame({"a": 1.0, "b": 0.0, "c": 0.0, "g": list("uvw")}))
    assert_allclose(predicted, [1, 3, 0], atol=0.2)


def test_saving(tmp_path):
    result = adr.fit(FORMULA, DATA, dim=2, link=adr.Holder(0.7, 1.5, 2.0))
    result.save(tmp_path / "fit.adr")
    loaded = adr.load(tmp_path / "fit.adr")
    for copy in (loaded, pickle.loads(pickle.dumps(result)), loaded.update(data=DATA)):
        assert_array_equal(copy.predict(NEW), result.predict(NEW))
        assert_array_equal(copy.predict(NEW, dim=1), result.predict(NEW, dim=1))


def test_remove_data_replaces_the_knots_and_keeps_the_function():
    """The link's knots are training rows, so they are replaced by a grid."""
    result = adr.fit(FORMULA, DATA, dim=2, link=adr.Holder(constant=1.5))
    change = result.remove_data().predict(NEW) - result.predict(NEW)
    assert np.sqrt(np.mean(change**2)) < 0.02 * DATA.y.std()


@pytest.mark.parametrize(
    ("link", "phrases"),
    [
        (adr.Holder(), ["Hölder ball, beta 1, constant", "the constant is cross-validated"]),
        (adr.Holder(0.5, 2, 0.8), ["beta 0.5, constant 2, bound 0.8", "The link is at its bound for"]),
        (adr.Holder(constant=1e4), ["nearly interpolates"]),
    ],
)
def test_summary(link, phrases):
    text = " ".join(str(adr.fit("y ~ a + b", DATA[:50], dim=1, link=link).summary()).split())
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_standard_errors_point_to_the_bootstrap():
    with pytest.raises(adr.ADRError, match="bootstrap"):
        get_default_fit().conf_int()


@pytest.mark.parametrize(
    "options", [{"link": "holder"}, {"select": "threshold"}, {"link": "holder", "index": "auto"}]
)
def test_too_many_rows_are_refused_before_any_fit(options, monkeypatch):
    monkeypatch.setattr(Method, "search_path", lambda *_: pytest.fail("It began to fit."))
    with pytest.raises(adr.ADRError, match="at most 4,000 rows, and there are 4,001"):
        adr.fit(FORMULA, draw_frame(MAX_ROW_COUNT + 1, 0), **options)


def test_max_row_count_is_accepted():
    result = adr.fit("y ~ I(a + b)", draw_frame(MAX_ROW_COUNT, 0), dim=1, link=adr.Holder(constant=1.8))
    assert compute_error(result) < 0.002


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("beta", value) for value in (0, 1.5, -1, np.nan, "1", True, None)),
        *((name, value) for name in ("constant", "bound") for value in (0, -1, np.inf, np.nan, "2")),
    ],
)
def test_bad_settings(name, value):
    with pytest.raises(adr.ADRError, match=name):
        adr.Holder(**{name: value})
