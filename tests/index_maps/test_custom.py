import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adrstats as adr


class Distance(adr.Index):
    names = ("east", "north")

    def start(self, x):
        return x.mean(axis=0)

    def __call__(self, theta, x):
        return np.linalg.norm(x - theta, axis=1)


class Derived(Distance):
    def jacobian(self, theta, x):
        return (theta - x) / self(theta, x)[:, None]


class Polar(Distance):
    dim = 2

    def __call__(self, theta, x):
        return np.column_stack([super().__call__(theta, x), x[:, 0] / 1000])


def draw_sites(n=250, seed=0):
    """A source at (6000, 3000), in metres."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(0, 10_000, (n, 2)), columns=["e", "n"])
    frame["mean"] = 2 * np.exp(-((np.hypot(frame.e - 6000, frame.n - 3000) / 3000) ** 2))
    return frame.assign(y=frame["mean"] + rng.normal(0, 0.1, n))


DATA, NEW = draw_sites(), draw_sites(50, 1)


@cache
def get_fit():
    return adr.fit("y ~ e + n", DATA, index=Distance())


def get_estimates(result):
    return result.describe_index()["Parameters"]["estimate"]


def create_variant(**members):
    return type("Mine", (Distance,), members)()


def test_parameters_and_index_are_in_the_users_units():
    result = get_fit()
    assert result.dim == 1
    assert_allclose(get_estimates(result)[["east", "north"]], [6000, 3000], atol=60)
    expected = np.linalg.norm(NEW[["e", "n"]] - get_estimates(result).to_numpy(), axis=1)
    assert_allclose(result.transform(NEW)["index1"], expected)
    assert np.mean((result.predict(NEW) - NEW["mean"]) ** 2) < 0.005 * NEW["mean"].var()
    assert "east" in str(result.summary())


def test_columns_come_in_the_order_of_the_formula_and_rows_in_any():
    result = adr.fit("y ~ n + e", DATA[::-1], index=Distance())
    assert_allclose(get_estimates(result), get_estimates(get_fit())[::-1], atol=1)


def test_a_jacobian_gives_the_same_fit():
    assert_allclose(
        get_estimates(adr.fit("y ~ e + n", DATA, index=Derived())), get_estimates(get_fit()), atol=0.01
    )


def test_the_best_of_several_starts_is_fitted():
    result = adr.fit(
        "y ~ e + n", DATA, index=create_variant(start=lambda self, x: [[-9e4, 9e4], [5500, 3500]])
    )
    assert list(result.describe_index()["Parameters"]["start"]) == [5500, 3500]


@pytest.mark.parametrize(("tilt", "dim"), [(0.0, 1), (2e-4, 2)])
def test_a_second_coordinate_is_used_only_if_needed(tilt, dim):
    assert adr.fit("y ~ e + n", DATA.assign(y=DATA.y + tilt * DATA.e), index=Polar()).dim == dim


class Pair(adr.Index):
    dim = 2

    def start(self, x):
        return [0.0]

    def __call__(self, theta, x):
        return np.column_stack([x[:, 0] + theta[0] * x[:, 2], x[:, 1]])


def draw_pair(mean, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((200, 3)), columns=list("abc"))
    return frame.assign(y=frame.eval(mean) + 0.3 * rng.standard_normal(200))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mean", ["a**2 / 4 + 3 * b", "3 * b", "a * b"])
def test_search_continues_past_a_weak_first_coordinate(mean, seed):
    result = adr.fit("y ~ a + b + c", draw_pair(mean, seed), index=Pair())
    assert result.dim == 2
    assert result.scale == pytest.approx(0.09, rel=0.3)


def test_standardized_coordinates_keep_the_users_order_and_signs():
    frame = draw_pair("a**2 / 4 - 3 * b", 0)
    result = adr.fit("y ~ a + b + c", frame, index=Pair())
    natural = result.transform()
    assert_allclose(natural["index2"], frame.b, atol=1e-12)
    expected = (natural - natural.mean()) / natural.std(ddof=0)
    assert_allclose(result.transform(standardized=True), expected, atol=1e-9)


def test_noise_has_no_dimension():
    assert adr.fit("y ~ e + n", DATA.assign(y=DATA.y - DATA["mean"]), index=Distance()).dim == 0


def test_counts_with_weights_and_a_linear_term():
    rng = np.random.default_rng(2)
    frame = DATA.assign(wet=rng.integers(0, 2, len(DATA)), w=rng.integers(1, 3, len(DATA)))
    frame["y"] = rng.poisson(frame.w * np.exp(1 + frame["mean"] + 0.5 * frame.wet)) / frame.w
    result = adr.fit("y ~ e + n", frame, index=Distance(), family="poisson", weights="w", linear="wet")
    assert_allclose(get_estimates(result), [6000, 3000], atol=150)
    assert result.params["linear", "wet"] == pytest.approx(0.5, abs=0.1)


def test_saving_and_pickling(tmp_path):
    get_fit().save(tmp_path / "fit.adr")
    for restored in (adr.load(tmp_path / "fit.adr"), pickle.loads(pickle.dumps(get_fit()))):
        assert_array_equal(restored.predict(NEW), get_fit().predict(NEW))


def test_predictions_outside_the_domain_of_h_stay_finite():
    index = create_variant(
        names=None, start=lambda self, x: [1.0], __call__=lambda self, t, x: np.log(x) @ [1, *t]
    )
    result = adr.fit("I(y + np.log(e * n)) ~ e + n", DATA, index=index)
    assert np.isfinite(result.predict(-NEW)).all()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"dim": 0}, "Mine.dim"),
        ({"names": ["east"]}, "one label for each of the 2 parameters"),
        ({"start": lambda self, x: [np.nan, 0]}, "start must return finite numbers"),
        ({"start": lambda self, x: [0, 0, 0], "names": None}, r"__call__ failed on .* \(250, 2\)"),
        ({"__call__": lambda self, t, x: x}, r"must return an array of shape \(250,\)"),
        ({"__call__": lambda self, t, x: np.log(x[:, 0] - t[0])}, "NaN or infinite at the start"),
        ({"__call__": lambda self, t, x: 0 * x[:, 0]}, "constant at the start"),
        ({"jacobian": lambda self, t, x: Derived().jacobian(t, x) * [1, -1]}, "jacobian is wrong for north"),
    ],
)
def test_invalid_index_is_reported(members, message):
    with pytest.raises(adr.ADRError, match=message):
        adr.fit("y ~ e + n", DATA, index=create_variant(**members))


def test_class_instead_of_instance_is_refused():
    with pytest.raises(adr.ADRError, match=r"write index=Distance\(\)"):
        adr.fit("y ~ e + n", DATA, index=Distance)
