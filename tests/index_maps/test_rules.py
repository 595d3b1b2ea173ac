"""``select="cv"`` and ``select="test"``, which choose the dimension from refits on folds."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import adrstats as adr
from adrstats._data.sample import Sample
from adrstats._selection.rules import compute_paired_margin


@cache
def get_frame():
    """Return rows with one strong direction and one weak one."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (200, 3)), columns=list("abc"))
    return frame.assign(y=np.tanh(frame.a + frame.b) + 0.25 * frame.c**2 + 0.2 * rng.standard_normal(200))


def create_sample(row_count):
    ones = np.ones((row_count, 1))
    return Sample(ones, ones, ones[:, 0], ones[:, 0], 0 * ones, np.arange(row_count), np.arange(1))


def test_margin_is_the_standard_error_without_extreme_rows():
    differences = np.tile([-1.0, 1.0], 150) + 0.3
    assert compute_paired_margin(create_sample(300), differences) == pytest.approx(299**-0.5)


def test_margin_covers_a_difference_that_two_rows_make():
    differences = np.append([7.0, 3.0], np.tile([-0.01, 0.01], 149))
    sample = create_sample(300)
    mean, error = sample.compute_mean_and_error(differences)
    assert error < mean < compute_paired_margin(sample, differences) < 1.05 * mean


@pytest.mark.parametrize(("tolerance", "expected"), [(1, 2), (11, 1), (100, 0)])
def test_tolerance_trades_risk_for_dimension(tolerance, expected):
    result = adr.fit("y ~ .", get_frame(), select=adr.CrossValidation(tolerance))
    assert result.dim == expected
    assert result.transform().shape == (200, expected)


def test_zero_tolerance_takes_the_least_risk():
    result = adr.fit("y ~ .", get_frame(), select=adr.CrossValidation(0))
    assert result.dim == result.risks["cv_risk"].idxmin()


@pytest.mark.parametrize(("max_dim", "expected"), [(None, 2), (1, 1)])
def test_sequential_test_stops_at_the_first_dimension_not_rejected(max_dim, expected):
    result = adr.fit("y ~ .", get_frame(), select="test", max_dim=max_dim)
    assert result.dim == expected
    assert (result.dimension_tests()["pvalue"].loc[:1] < 0.01).all()


@pytest.mark.parametrize("select", ["cv", adr.SequentialTest(alpha=0.01)], ids=["cv", "test"])
@pytest.mark.parametrize(("index", "expected"), [("additive", 3), ("ppr", 2)])
def test_rules_count_the_units_of_each_class(index, expected, select):
    assert adr.fit("y ~ .", get_frame(), index=index, select=select).dim == expected
