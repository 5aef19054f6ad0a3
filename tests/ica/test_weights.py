"""Weights say how often each row counts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import planted, quick, small

from unbraid import InputError, Recordings, diagnose
from unbraid.data import Pairs
from unbraid.data.recordings import in_proportion, with_weights
from unbraid.metrics import mcc

pytestmark = pytest.mark.usefixtures("linear_decoder")


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=60).filter(lambda w: sum(w) > 1e-9))
def test_each_position_is_drawn_as_often_as_its_weight_says(weights):
    counts = np.bincount(in_proportion(np.array(weights)), minlength=len(weights))
    expected = np.array(weights) * len(weights) / sum(weights)
    assert (np.abs(counts - expected) < 1 + 1e-6).all()
    assert not counts[expected == 0].any()


def test_a_pair_has_the_geometric_mean_and_reaches_no_row_of_weight_0():
    data = with_weights(Recordings(np.zeros((7, 1))), np.array([1, 4, 9, 0, 1, 1, 16.0]))
    pairs = Pairs.of(data, (2, 2), 1)
    assert (pairs.second.tolist(), pairs.weights.tolist()) == ([2, 6], [3, 4])


def test_the_factors_are_standard_under_the_weights():
    true, X = planted(3000, 2)
    weights = np.exp(2 * true[:, 0])
    model = quick(smoothing=1).fit(X, sample_weight=weights)
    factors = model.transform(X)
    np.testing.assert_allclose(np.average(factors, 0, weights), 0, atol=1e-4)
    np.testing.assert_allclose(np.average(factors**2, 0, weights), 1, atol=1e-4)
    assert np.abs(factors.mean(0)).max() > 0.3
    assert diagnose(model, X, sample_weight=weights).held_out.endswith("that the fit held out")


@pytest.mark.parametrize("faint", [0, 1e-6])
@pytest.mark.parametrize("options", [{"smoothing": 1}, {"smoothing": 3, "encoder": "linear"}])
def test_rows_without_weight_do_not_decide_the_factor(faint, options):
    """Two channels share a slow signal early on, and are noise later. Two do the reverse."""
    rng, slow = np.random.default_rng(0), planted(6000, 1)[0]
    is_early = np.arange(6000) < 2000
    has_signal = is_early[:, None] == [True, True, False, False]
    X = np.where(has_signal, slow + 0.1 * rng.normal(size=(6000, 4)), rng.normal(size=(6000, 4)))
    weighted = quick(1, **options).fit_transform(X, sample_weight=np.where(is_early, 1, faint))
    assert mcc(slow[:2000], weighted[:2000]) > 0.95
    assert mcc(slow[:2000], quick(1, **options).fit_transform(X)[:2000]) < 0.9


def test_equal_weights_change_nothing_and_recordings_can_each_have_theirs():
    X, weights = small(), np.linspace(1, 2, 400)
    plain = quick().fit_transform(X)
    np.testing.assert_array_equal(quick().fit_transform(X, sample_weight=np.full(400, 7)), plain)
    joined = quick().fit_transform(X, lengths=[150, 250], sample_weight=weights)
    apart = quick().fit_transform(np.split(X, [150]), sample_weight=np.split(weights, [150]))
    np.testing.assert_array_equal(np.vstack(apart), joined)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(399), -2], r"sample_weight\[399\]: the weight -2 is negative"),
        (np.r_[np.nan, np.ones(399)], "not a finite number"),
        (np.ones(399), "there are 400 rows"),
        (np.zeros(400), "All weights are zero"),
        (np.arange(400) % 2, "pair"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        quick().fit(small(), sample_weight=weights)
