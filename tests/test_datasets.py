import numpy as np
import pytest
from scipy.special import gamma
from sklearn.neighbors import KNeighborsRegressor

from unbraid.datasets import Mixing
from unbraid.datasets._walks import random_walk
from unbraid.metrics import r2


@pytest.mark.parametrize("beta", [1, 4])
def test_walks_stay_in_the_box_with_steps_of_the_stated_size(beta):
    walks = random_walk(100_000, 2, beta, 0.02, np.random.default_rng(0))
    assert 0 <= walks.min() < 0.01
    assert 0.99 < walks.max() <= 1
    inside = np.abs(walks[:-1] - 0.5) < 0.3
    expected = 0.02**2 * gamma(3 / beta) / gamma(1 / beta)
    assert np.diff(walks, axis=0)[inside].var() == pytest.approx(expected, rel=0.03)


def test_mixing_is_nonlinear_but_loses_nothing():
    rng = np.random.default_rng(0)
    true = rng.uniform(-1, 1, (20_000, 2))
    mixed = Mixing(2, draws=2000, random_state=rng)(true)
    assert r2(true, mixed) < 0.9
    inverse = KNeighborsRegressor(1).fit(mixed[1000:], true[1000:])
    assert inverse.score(mixed[:1000], true[:1000]) > 0.99
