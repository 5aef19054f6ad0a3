import numpy as np
import pytest
from scipy.special import gamma

from unbraid.datasets._walks import random_walk


@pytest.mark.parametrize("beta", [1, 4])
def test_walks_stay_in_the_box_with_steps_of_the_stated_size(beta):
    walks = random_walk(100_000, 2, beta, 0.02, np.random.default_rng(0))
    assert 0 <= walks.min() < 0.01
    assert 0.99 < walks.max() <= 1
    inside = np.abs(walks[:-1] - 0.5) < 0.3
    expected = 0.02**2 * gamma(3 / beta) / gamma(1 / beta)
    assert np.diff(walks, axis=0)[inside].var() == pytest.approx(expected, rel=0.03)
