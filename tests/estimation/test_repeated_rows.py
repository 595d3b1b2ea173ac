"""Smoothing and selection count copies and clusters as units."""

import numpy as np
import pytest

import adrstats as adr
from tests.selection.simulation import compute_error, simulate_data

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4"


def simulate_subjects(subject_count, copy_count, seed=0):
    """Return copies of the subjects' rows, new rows, and the mean of the new rows."""
    data, _, mean = simulate_data(lambda a: np.tanh(2 * a), 1, subject_count + 1000, 5, seed=seed)
    subjects = data[:subject_count].assign(subject=range(subject_count))
    copies = subjects.loc[subjects.index.repeat(copy_count)].reset_index(drop=True)
    return copies, data[subject_count:], mean[subject_count:]


@pytest.mark.parametrize("groups", [None, "subject"])
@pytest.mark.parametrize("copy_count", [2, 4])
def test_copies_are_not_interpolated(groups, copy_count):
    copies, new, mean = simulate_subjects(100, copy_count)
    result, distinct = adr.fit(FORMULA, copies, groups=groups), adr.fit(FORMULA, copies.drop_duplicates())
    limits = result.get_prediction(new).summary_frame()
    assert result.dim == 1
    assert compute_error(result, new, mean) < 1.5 * compute_error(distinct, new, mean)
    assert new.y.between(limits.obs_ci_lower, limits.obs_ci_upper).mean() > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_repeated_measures_fit_like_the_subject_means(seed):
    copies, new, mean = simulate_subjects(70, 6, seed)
    copies["y"] += 0.1 * np.random.default_rng(seed).standard_normal(len(copies))
    grouped = adr.fit(FORMULA, copies, groups="subject")
    averaged = adr.fit(FORMULA, copies.groupby("subject").mean())
    assert compute_error(grouped, new, mean) < 1.6 * compute_error(averaged, new, mean)


def test_copies_do_not_leak_into_the_folds():
    copies = simulate_subjects(100, 3)[0]
    assert adr.fit(FORMULA, copies).risks.cv_risk[1] > 0.8 * 0.3**2
