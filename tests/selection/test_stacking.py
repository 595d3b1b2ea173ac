"""``index="ensemble"``."""

import pickle

import numpy as np
import pytest

import adrstats as adr
from adrstats._families import resolve_family
from adrstats._selection.stacking import fit_weights
from tests.selection.simulation import simulate_data
from tests.solvers.samples import create_sample


@pytest.fixture(scope="module")
def concrete():
    return adr.datasets.load("concrete").sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def ensemble(concrete):
    return adr.fit("strength ~ .", concrete[:300], "ensemble")


def test_weights_recover_a_mixture_and_omit_a_useless_member():
    sample, rng = create_sample(20_000), np.random.default_rng(1)
    error = rng.standard_normal(len(sample))
    etas = np.array([sample.y + error, sample.y - 3 * error, 10 + sample.y])[:, :, None]
    weights = fit_weights(resolve_family("gaussian"), sample, etas, np.full(3, 1 / 3))
    np.testing.assert_allclose(weights, [0.75, 0.25, 0], atol=0.01)


def test_members_that_the_rows_cannot_tell_apart_keep_their_prior_weights():
    sample = create_sample(100)
    etas = np.zeros((3, len(sample), 1))
    weights = fit_weights(resolve_family("gaussian"), sample, etas, prior := np.array([0.5, 0.3, 0.2]))
    np.testing.assert_allclose(weights, prior, atol=1e-3)


def test_the_prediction_is_the_weighted_sum_of_the_members(ensemble, concrete):
    table, members = ensemble.ensemble, ensemble.members
    assert len(table) > 1
    assert (table.weight > 0).all()
    assert table.weight.sum() == pytest.approx(1)
    assert ensemble.dim == table.dim.iloc[0] == table.dim[table.weight.idxmax()]
    expected = sum(weight * members[name].predict(concrete) for name, weight in table.weight.items())
    np.testing.assert_allclose(ensemble.predict(concrete), expected)


def test_it_predicts_new_rows_better_than_the_default(ensemble, concrete):
    default, new = adr.fit("strength ~ .", concrete[:300]), concrete[300:]
    stacked, single = (np.mean((each.predict(new) - new.strength) ** 2) for each in (ensemble, default))
    assert stacked < single


def test_its_intervals_cover_new_rows(ensemble, concrete):
    new = concrete[300:]
    limits = ensemble.get_prediction(new).summary_frame()
    assert 0.9 < new.strength.between(limits.obs_ci_lower, limits.obs_ci_upper).mean() < 0.99


def test_it_survives_pickling(ensemble, concrete):
    loaded = pickle.loads(pickle.dumps(ensemble))
    np.testing.assert_array_equal(loaded.predict(concrete), ensemble.predict(concrete))
    assert loaded.ensemble.equals(ensemble.ensemble)


def test_its_held_out_risk_finds_no_signal_in_noise():
    data = simulate_data(lambda: 0, 0, 120, 8, sd=1)[0]
    assert adr.fit("y ~ .", data, "ensemble").get_validation().metrics["R-squared"] < 0.03


def test_a_fixed_dimension_is_refused(concrete):
    with pytest.raises(adr.ADRError, match="takes no dim="):
        adr.fit("strength ~ .", concrete, "ensemble", dim=1)
