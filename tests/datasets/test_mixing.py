import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

from unbraid import InputError
from unbraid.datasets import Mixing
from unbraid.metrics import r2


def test_mixing_is_nonlinear_but_loses_nothing():
    rng = np.random.default_rng(0)
    true = rng.uniform(-1, 1, (20_000, 2))
    mixed = Mixing(2, draws=2000, random_state=rng)(true)
    assert r2(true, mixed) < 0.9
    inverse = KNeighborsRegressor(1).fit(mixed[1000:], true[1000:])
    assert inverse.score(mixed[:1000], true[:1000]) > 0.99


@given(st.integers(1, 6), st.integers(0, 8), st.integers(0, 1000))
def test_the_inverse_undoes_it_for_any_width(n_factors, extra, seed):
    true = np.random.default_rng(seed).normal(size=(2, 20, n_factors))
    mixing = Mixing(n_factors, n_factors + extra, draws=20, random_state=seed)
    assert mixing(true).shape == (2, 20, n_factors + extra)
    np.testing.assert_allclose(mixing.inverse(mixing(true)), true, atol=1e-7)


def test_layers_have_unit_columns_and_more_draws_condition_them_better():
    few, many = (Mixing(6, draws=draws, random_state=0)._layers for draws in (3, 3000))
    np.testing.assert_allclose(np.linalg.norm(many, axis=1), 1)
    assert np.linalg.cond(many).max() < np.linalg.cond(few).min()


def test_bad_shapes():
    with pytest.raises(InputError, match=r"n_channels.* at least 3"):
        Mixing(3, 2)
    with pytest.raises(InputError, match="must have 3 columns"):
        Mixing(3, draws=1)(np.zeros((5, 2)))
