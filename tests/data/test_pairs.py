import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from unbraid.data import Batch, Pairs
from unbraid.data.recordings import window_rows

lengths = st.lists(st.integers(12, 300), min_size=1, max_size=5)
lags = st.tuples(st.integers(1, 5), st.integers(0, 6)).map(lambda x: (x[0], x[0] + x[1]))
windows = st.integers(1, 6)


def every_pair(pairs):
    return {
        (second - lag, second)
        for second, longest in zip(pairs.second, pairs.longest_lag, strict=True)
        for lag in range(pairs.shortest_lag, longest + 1)
    }


def rows_seen(pairs):
    return set(window_rows(np.array(sorted(every_pair(pairs)), int).ravel(), pairs.window).ravel())


@given(lengths, lags, windows)
def test_pairs_are_exactly_those_inside_one_recording(lengths, lag, window):
    home = np.repeat(np.arange(len(lengths)), lengths)
    expected = set()
    for first in range(len(home)):
        for second in range(first + lag[0], first + lag[1] + 1):
            oldest, newest = first - window // 2, second + (window - 1) // 2
            if oldest >= 0 and newest < len(home) and home[oldest] == home[newest]:
                expected.add((first, second))
    pairs = Pairs.in_time(lengths, lag, window)
    assert every_pair(pairs) == expected
    assert set(zip(*pairs.sample(50, np.random.default_rng(0)), strict=True)) <= expected


def test_lags_are_drawn_evenly_with_both_ends():
    batch = Pairs.in_time([30_000], (2, 4), 1).sample(30_000, np.random.default_rng(0))
    shares = np.bincount(batch.second - batch.first) / len(batch.first)
    np.testing.assert_allclose(shares, [0, 0, 1 / 3, 1 / 3, 1 / 3], atol=0.01)


@given(lengths, lags, windows)
def test_held_out_pairs_share_no_row_with_training(lengths, lag, window):
    pairs = Pairs.in_time(lengths, lag, window)
    assume(len(pairs) >= 8)
    training, held_out = pairs.split(0.1)
    assert len(held_out) >= 2
    assert not rows_seen(training) & rows_seen(held_out)


def test_held_out_pairs_are_blocks_of_time():
    training, held_out = Pairs.in_time([10_001], (1, 1), 1).split(0.1)
    assert len(held_out) == 1000
    assert (np.diff(held_out.second) > 1).sum() == 9
    assert len(training) == 9000 - 19  # one pair is lost at each edge of a block


def test_given_pairs_match_row_for_row():
    training, held_out = Pairs.given(100).split(0.1)
    assert every_pair(training) | every_pair(held_out) == {(i, 100 + i) for i in range(100)}
    assert len(training) + len(held_out) == 100


@given(st.sets(st.integers(10, 80), min_size=2), st.integers(1, 8), windows, st.randoms())
def test_an_anchor_never_meets_its_own_rows(seconds, lag, window, random):
    second = np.array(random.sample(sorted(seconds), len(seconds)))
    excluded, count = Batch(second - lag, second).not_negatives(window)
    expected = np.abs((second - lag)[:, None] - second) < window
    np.fill_diagonal(expected, True)
    assert [set(row) for row in excluded] == [set(np.flatnonzero(row)) for row in expected]
    assert count == (~expected).sum()


@given(st.integers(1, 4), st.integers(1, 4))
def test_pairs_at_a_repeated_lag_stay_within_their_recording(lag, times):
    pairs = Pairs.in_time([30, 5, 20], (lag, lag), 1)
    far = pairs.repeated(pairs.sample(99, np.random.default_rng(0)), times)
    assert far.second.tolist() == Pairs.in_time([30, 5, 20], (lag * times,) * 2, 1).second.tolist()
    assert (far.second - far.first == lag * times).all()
