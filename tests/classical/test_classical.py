import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from adrstats import ADRError, DataError, FormulaError, datasets
from adrstats._classical import classical, gradient
from adrstats._classical.base import whiten_predictors

METHODS = ["sir", "save", "phd", "ade", "pfc", "opg"]
FORMULA = "y ~ a + b + c + d"


def make_frame(mean=lambda x: np.exp((x.a + x.b) / 2), n=400, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"), index=np.arange(n) + 100)
    return x.assign(y=mean(x) + noise * rng.normal(size=n))


@pytest.mark.parametrize("method", METHODS)
def test_finds_a_single_index(method):
    direction = classical(FORMULA, make_frame(), method).directions(1)[1]
    assert direction @ np.array([1, 1, 0, 0]) / np.sqrt(2) > 0.98


@pytest.mark.parametrize("method", ["save", "phd", "opg"])
def test_finds_an_even_link(method):
    assert classical(FORMULA, make_frame(lambda x: x.c**2), method).directions().loc["c", 1] > 0.98


@pytest.mark.parametrize("method", METHODS)
def test_units_and_order_do_not_matter(method):
    data = make_frame(n=200).round(1)
    changed = data.assign(a=data.a * 1e9 + 1e10, b=data.b * 1e-9, y=data.y * 1e6 - 5).sample(
        frac=1, random_state=0
    )
    first, second = classical(FORMULA, data, method), classical("y ~ d + c + b + a", changed, method)
    assert_allclose(
        first.directions(standardized=True), second.directions(standardized=True)[::-1], atol=1e-7
    )
    tables = first.summary().tables, second.summary().tables
    for title in tables[0].keys() & {"Dimension tests", "Coordinate tests"}:
        assert_frame_equal(tables[0][title], tables[1][title].sort_index(), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_one_predictor_has_unit_loading(method):
    res = classical("y ~ a", make_frame(n=60), method)
    assert_allclose(res.directions(), [[1.0]])
    assert res.numdir == 1
    assert "Directions" in res.summary().tables


def test_transform_is_centered_design_times_directions():
    data = make_frame()
    res = classical(FORMULA, data)
    x = data[list("abcd")]
    assert_frame_equal(res.transform(), (x - x.mean()) @ res.directions())
    assert_allclose(res.transform().corr(), np.eye(4), atol=1e-10)
    new = x.head(3).assign(b=[np.nan, *x.b[1:3]])
    assert res.transform(new, dim=2).loc[100].isna().all()
    assert_allclose(res.transform(new, dim=2).loc[101:], res.transform(dim=2).loc[101:102])
    assert_frame_equal(pickle.loads(pickle.dumps(res)).transform(x), res.transform())


def test_formula_sees_the_caller_and_rows_are_counted():
    power = 2  # noqa: F841
    cars = datasets.load("auto_mpg").assign(tons=lambda cars: cars.weight / 2000)
    res = classical("mpg ~ weight + tons + I(horsepower**power) + origin", cars, subset="model_year > 1970")
    text = res.summary().as_text()
    assert "363 used, 6 incomplete, 29 outside the subset" in text
    assert "collinear: tons" in text
    assert "categorical" in text
    assert list(res.predictor_tests().index)[::2] == ["weight", "origin"]
    with pytest.raises(DataError, match="horsepower"):
        classical("mpg ~ horsepower", cars, missing="raise")


def test_binary_response_has_one_direction():
    res = classical(FORMULA, make_frame().assign(y=lambda d: (d.y > 1) * 1.0), numdir=3)
    assert (res.numdir, len(res.slice_sizes), res.dimension_tests()["df"].tolist()) == (1, 2, [4])
    with pytest.raises(ADRError, match="dim must be an integer from 0 to 1"):
        res.directions(2)


def test_conditional_test_is_undefined_without_enough_other_columns():
    tests = classical("y ~ a + cbind(b, c)", make_frame()).coordinate_tests(dim=2)
    assert tests["pvalue"].isna().tolist() == [False, True]


def test_sir_agrees_with_statsmodels_without_ties():
    from statsmodels.regression.dimred import SlicedInverseReg

    data = make_frame()
    expected_values = SlicedInverseReg(data.y.to_numpy(), data[list("abcd")].to_numpy(copy=True)).fit(
        slice_n=50
    )
    assert_allclose(classical(FORMULA, data).eigenvalues, expected_values.eigs)


def test_pfc_is_canonical_correlation():
    from statsmodels.multivariate.cancorr import CanCorr

    data = make_frame()
    powers = np.column_stack([data.y, data.y**2])
    full, without = (CanCorr(powers, data[list(names)].to_numpy()).cancorr ** 2 for names in ("abcd", "abc"))
    res = classical(FORMULA, data, "pfc", degree=2)
    assert_allclose(res.eigenvalues, [*full, 0, 0])
    assert_allclose(res.dimension_tests().loc[1, ["statistic", "df"]], [-395.5 * np.log(1 - full[1]), 3])
    ratio = np.log(np.prod(1 - without) / np.prod(1 - full))
    assert_allclose(res.coordinate_tests().loc["d", ["statistic", "df"]], [394 * ratio, 2])


def test_pfc_on_slices_spans_what_sir_does():
    sliced = classical(FORMULA, make_frame(), "pfc", nslices=8)
    assert_frame_equal(sliced.directions(), classical(FORMULA, make_frame(), "sir").directions())


def test_ade_is_exact_for_a_linear_mean_and_close_for_a_curved_one():
    linear = classical(FORMULA, make_frame(lambda x: 3 + 2 * x.a - x.c, noise=0), "ade").average_derivatives()
    assert_allclose(linear["estimate"], [2, 0, -1, 0], atol=1e-10)
    curved = classical(FORMULA, make_frame(lambda x: np.sin(x.a), n=1000), "ade")
    assert_allclose(curved.average_derivatives()["estimate"], [np.exp(-0.5), 0, 0, 0], atol=0.1)
    z = curved.average_derivatives().eval("estimate / se")
    assert_allclose(curved.coordinate_tests()["statistic"], z**2)


def test_ade_does_not_depend_on_the_block_size(monkeypatch):
    whole = classical(FORMULA, make_frame(), "ade").average_derivatives()
    monkeypatch.setattr(gradient, "_KERNEL_BLOCK_SIZE", 5000)
    assert_frame_equal(classical(FORMULA, make_frame(), "ade").average_derivatives(), whole)


def test_opg_with_a_flat_kernel_is_least_squares():
    data = make_frame()
    z, y = whiten_predictors(data[list("abcd")].to_numpy()).z, data.y.to_numpy()
    slope = z.T @ y / len(y)
    assert_allclose(gradient.OPG(z, y, bandwidth=100).values[0], slope @ slope, rtol=1e-3)


def test_refinement_improves_opg():
    data = make_frame(lambda x: np.sin(2 * x.a) + x.b**2)
    plain, refined = classical(FORMULA, data, "opg"), classical(FORMULA, data, "opg", dim=2)
    errors = [np.linalg.norm(res.directions(2).loc[["c", "d"]]) for res in (plain, refined)]
    assert errors[1] < min(0.05, errors[0])
    assert refined.numdir == 2
    assert "2, converged" in str(refined.summary())


@pytest.mark.parametrize(
    ("method", "titles"),
    [
        ("sir", ["Eigenvalues", "Dimension tests", "Coordinate tests"]),
        ("save", ["Eigenvalues", "Dimension tests", "Coordinate tests"]),
        ("pfc", ["Eigenvalues", "Dimension tests", "Coordinate tests"]),
        ("phd", ["Eigenvalues", "Dimension tests"]),
        ("ade", ["Average derivatives", "Coordinate tests"]),
        ("opg", ["Eigenvalues"]),
    ],
)
def test_summary_and_missing_tests(method, titles):
    res = classical(FORMULA, make_frame(), method)
    assert list(res.summary().tables) == ["Directions", *titles]
    for title in {"Dimension tests", "Coordinate tests", "Average derivatives"} - set(titles):
        with pytest.raises(ADRError, match=f"has no {title.lower()}"):
            getattr(res, title.lower().replace(" ", "_"))()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("phdy", {}, "residuals=False"),
        ("phd", {"nslices": 8}, "does not use nslices. It is for 'sir', 'save', 'pfc'"),
        ("sir", {"residuals": False}, "does not use residuals"),
        ("save", {"bandwidth": 1}, "does not use bandwidth"),
        ("ade", {"dim": 1}, "does not use dim"),
        ("opg", {"degree": 2}, "does not use degree"),
        ("pfc", {"trim": 0}, "does not use trim"),
        ("pfc", {"degree": 2, "nslices": 4}, "not both"),
        ("pfc", {"degree": 0}, "degree must be"),
        ("sir", {"nslices": 1}, "from 2 to 200"),
        ("sir", {"nslices": 4.5}, "nslices must be"),
        ("sir", {"numdir": 0}, "numdir must be"),
        ("phd", {"residuals": "no"}, "True or False"),
        ("ade", {"bandwidth": np.nan}, "bandwidth must be"),
        ("opg", {"trim": 0.9}, "trim must be"),
        ("opg", {"dim": 5}, "from 1 to 4"),
    ],
)
def test_bad_options(method, options, message):
    with pytest.raises(ADRError, match=message):
        classical(FORMULA, make_frame(), method, **options)


def test_unusable_data():
    data = make_frame()
    with pytest.raises(FormulaError, match="offset"):
        classical("y ~ a + offset(b)", data)
    with pytest.raises(ADRError, match="predictor"):
        classical("y ~ 1", data)
    with pytest.raises(DataError, match="too few"):
        classical(FORMULA, data.head(5))
    with pytest.raises(DataError, match="too few"):
        classical(FORMULA, data.head(7), "pfc")
    with pytest.raises(DataError, match="continuous"):
        classical("y ~ a + I(b > 0)", data, "ade")
    with pytest.raises(DataError, match="exactly linear"):
        classical(FORMULA, data.assign(y=data.a), "phd")
    with pytest.raises(DataError, match="single slice"):
        classical(FORMULA, data.assign(y=np.minimum(np.arange(400), 10)))


@pytest.mark.parametrize("method", ["sir", "save", "pfc"])
def test_levels_of_a_factor_response_are_slices(method):
    data = make_frame()
    data["code"] = np.digitize(data.y, np.quantile(data.y, np.linspace(0.05, 0.8, 11)))
    data["label"] = [f"class {chr(ord('z') - code)}" for code in data.code]
    expected = classical("code ~ a + b + c + d", data, method, nslices=12)
    for response in "label", "factor(-code)":
        actual = classical(f"{response} ~ a + b + c + d", data, method)
        assert actual.slice_sizes == expected.slice_sizes[::-1]
        assert_frame_equal(actual.directions(), expected.directions())
        assert_frame_equal(actual.dimension_tests(), expected.dimension_tests())
    assert actual.response_levels == tuple(range(-11, 1))
    assert "-11, -10" in str(actual.summary())
    with pytest.raises(ADRError, match="nslices cannot be used"):
        classical("label ~ a + b", data, method, nslices=4)


@pytest.mark.parametrize("method", ["phd", "ade", "opg"])
def test_methods_for_the_mean_take_two_levels(method):
    data = make_frame(n=100)
    actual = classical("ifelse(y > 1, 'yes', 'no') ~ a + b + c", data, method)
    assert_allclose(actual.eigenvalues, classical("I(y > 1) ~ a + b + c", data, method).eigenvalues)
    with pytest.raises(DataError, match="3 levels, but method"):
        classical("cut(y, 3) ~ a + b + c", data, method)


def test_random_intercepts_are_refused():
    with pytest.raises(FormulaError, match="random intercepts"):
        classical("y ~ a + (1 | sign(b))", make_frame())
