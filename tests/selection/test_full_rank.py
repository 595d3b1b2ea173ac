"""The fit at ℓ = p, as a class and as the summary's reference."""

import numpy as np
import pytest

import adrstats as adr
from tests.selection.simulation import compute_error, simulate_data


def test_the_gap_is_negative_only_where_a_reduction_loses_accuracy():
    data = simulate_data(lambda a, b: a * b + a, 2, 400, 5)[0]
    sufficient, insufficient = adr.fit("y ~ .", data), adr.fit("y ~ .", data, dim=1)
    assert sufficient.full_rank_risk.gap > 0
    assert insufficient.full_rank_risk.gap < -2 * insufficient.full_rank_risk.gap_se
    expected = insufficient.full_rank_risk.cv_risk - insufficient.risks.cv_risk[1]
    assert insufficient.full_rank_risk.gap == pytest.approx(expected)


def test_the_class_fits_a_function_of_every_predictor():
    data, _, mean = simulate_data(lambda a, b, c: np.sin(a) + b * c / 2, 3, 900, 3, sd=0.2)
    result = adr.fit("y ~ .", data[:600], "full")
    assert result.dim == 3
    assert compute_error(result, data[600:], mean[600:]) < 0.08 * mean.var()


def test_an_exactly_linear_mean_falls_back_to_ridge():
    data, _, mean = simulate_data(lambda a: a, 1, 200, 6, sd=0.01)
    assert compute_error(adr.fit("y ~ .", data[:100], "full"), data[100:], mean[100:]) < 1e-4


def test_collinear_spectra_do_not_inflate_the_reference_risk():
    result = adr.fit("fat ~ . - water - protein", adr.datasets.load("meats"), dim=1)
    assert result.full_rank_risk.cv_risk < 0.1 * result.risks.cv_risk[0]


def test_another_dimension_is_refused():
    with pytest.raises(adr.ADRError, match="has the dimension 3"):
        adr.fit("y ~ .", simulate_data(np.sin, 1, 50, 3)[0], "full", dim=2)
