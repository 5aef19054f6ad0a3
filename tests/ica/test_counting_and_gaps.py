import numpy as np
import pytest
from planted import planted, quick, small
from torch import nn

import unbraid
from unbraid import InputError
from unbraid.stats.novelty import novelty

pytestmark = pytest.mark.usefixtures("linear_decoder")


def test_squares_products_and_noise_are_no_factors():
    a, b, c = planted(20_000, 3)[0].T
    noise = np.random.default_rng(0).normal(size=len(a))
    columns = np.column_stack([a, a**2, b, a * b, noise, c + 0.3 * a**2, np.sin(3 * b) * c])
    found = novelty(columns[:16_000], (columns[16_000:-1], columns[16_001:]))
    assert np.flatnonzero(found.is_factor).tolist() == [0, 2, 5]


def test_auto_counts_planted_factors_and_then_fits_as_if_told(tmp_path):
    X = planted(6000, 3, n_channels=30)[1]
    model = quick("auto", max_steps=300, batch_size=256, beta=1).fit(X)
    assert (model.n_components_, model.n_components) == (3, "auto")
    told = quick(3, max_steps=300, batch_size=256, beta=1).fit(X)
    np.testing.assert_array_equal(model.transform(X), told.transform(X))
    model.save(tmp_path / "model")
    assert unbraid.load(tmp_path / "model").transform(X).shape == (6000, 3)


def test_auto_gives_one_factor_for_noise_and_for_one_channel():
    assert quick("auto").fit(np.random.default_rng(0).normal(size=(3000, 8))).n_components_ == 1
    assert quick("auto").fit(small(1)).n_components_ == 1


@pytest.mark.parametrize("options", [{"beta": [1, 2]}, {"encoder": nn.Linear(4, 2)}], ids=str)
def test_auto_is_refused_where_the_number_is_fixed(options):
    with pytest.raises(InputError, match="fixes the number of factors"):
        quick("auto", **options).fit(small())


def test_gaps_are_breaks_and_their_rows_stay_empty(tmp_path):
    X, options = small(), {"window": 3, "lag": 3}
    holed = X.copy()
    holed[[0, 200, 203], [1, 0, 2]] = np.nan
    with pytest.raises(InputError, match=r'row 0, channel 1.*missing="gap"'):
        quick(**options).fit(holed)
    model = quick(missing="gap", **options).fit(holed)
    apart = quick(**options).fit([X[1:200], X[204:]])  # two rows hold no pair
    expected = np.full((400, 2), np.nan, np.float32)
    for rows in (slice(1, 200), slice(201, 203), slice(204, 400)):
        expected[rows] = apart.transform(X[rows])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "model").transform(holed), expected)
    assert model.score(holed) == apart.score([X[1:200], X[204:]])
    assert np.isnan(model.transform(holed[:1])).all()


def test_gaps_in_pairs_and_what_is_still_refused():
    X = small()
    holed = X.copy()
    holed[5] = np.nan
    whole = np.delete(np.arange(399), [4, 5])
    model = quick(missing="gap").fit_pairs(holed[:-1], holed[1:])
    expected = quick().fit_pairs(X[whole], X[whole + 1]).transform(X)
    np.testing.assert_array_equal(model.transform(X), expected)
    holed[::2] = np.nan
    with pytest.raises(InputError, match="No 2 rows in a row are free"):
        quick(missing="gap").fit(holed)
    holed[1] = np.inf
    with pytest.raises(InputError, match="infinity at row 1"):
        quick(missing="gap").fit(holed)
