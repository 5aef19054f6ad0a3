"""The filters against naive formulas, and the promise that each keeps to its reach."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbraid import Recordings
from unbraid.ica.smoothed import fit_smoothed, looks_like_counts
from unbraid.preprocessing import Counts, Power, Scaling, Smoothing, filtered

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(400, 3))


def fit_features(data, kind, width):
    steps = fit_smoothed(data, Scaling.fit(data), kind, width)
    return steps.features(data), steps


def naive_mean(x, width):
    short = max(1, width // 3)
    weights, means = np.convolve(np.ones(width - short + 1), np.ones(short)), []
    for row in range(len(x)):
        rows = np.arange(width) + row - width // 2
        inside = (rows >= 0) & (rows < len(x))
        means.append(np.average(x[rows[inside]], axis=0, weights=weights[inside]))
    return np.array(means)


@given(st.integers(1, 60), st.integers(1, 45))
def test_smoothing_and_counts_against_a_naive_formula(n_rows, width):
    x = np.abs(NOISE[:n_rows])
    np.testing.assert_allclose(Smoothing(width).transform(x), naive_mean(x, width), atol=1e-12)
    expected = np.sqrt(width * naive_mean(x, width) + 3 / 8)
    np.testing.assert_allclose(Counts(width).transform(x), expected, atol=1e-12)


@given(st.sampled_from(["?", "u1", "i1", "i2", "u4", "i8", "u8"]), st.integers(1, 45))
def test_whole_numbers_are_summed_without_overflow(dtype, width):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.array([low, high], dtype)[(NOISE[:60] > [-9, 0, 9]).astype(int)]
    found = Smoothing(width).transform(x)
    np.testing.assert_allclose(found, naive_mean(x.astype(float), width), atol=3e-7 * high)


def test_counts_give_the_same_bytes_in_any_type():
    counts = RNG.poisson([2, 0.3, 0], (500, 3)) + np.array([0, 0, 4])
    datas = [Recordings(counts.astype(dtype)) for dtype in ("u1", "i8", "f4", "f8")]
    first, *others = (fit_features(d, "counts", 20)[0].arrays[0] for d in datas)
    for other in others:
        np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize("cycle", [3, 6, 12, 24])
def test_the_power_of_a_tone_in_each_band_has_its_closed_form(cycle):
    turn, width = 2 * np.pi / cycle, 192
    tone = 3 * np.cos(turn * np.arange(1000))[:, None]
    found = Power(width, np.zeros((1, 5))).transform(tone)[500]
    passed = np.cumprod([1, *(np.cos(turn * 2**band / 2) ** 2 for band in range(5))])
    np.testing.assert_allclose(np.exp(found[1:]), 4.5 * np.diff(passed) ** 2, rtol=0.02, atol=1e-9)
    assert abs(found[0]) < 0.01


@given(st.sampled_from(["levels", "counts", "power"]), st.integers(8, 70), st.integers(0, 399))
def test_a_row_touches_only_the_features_within_the_reach_and_its_recording(kind, width, row):
    x = np.abs(NOISE)
    data = Recordings([x[:150], x[150:]])
    before, steps = fit_features(data, kind, width)
    x[row] += 1  # the recordings are views
    changes = np.abs(np.vstack(steps.features(data).arrays) - np.vstack(before.arrays)).max(1)
    rows = np.arange(400)
    draws_on_it = (rows - width // 2 <= row) & (row < rows - width // 2 + width)
    expected = draws_on_it & ((rows < 150) == (row < 150))
    assert steps.reach == width
    np.testing.assert_array_equal(changes > 1e-6, expected)


@given(st.integers(8, 30), st.lists(st.integers(0, 399), min_size=1, max_size=20))
def test_filtering_in_blocks_gives_what_the_whole_recording_does(width, rows):
    step = Power.fit([NOISE], width)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filtered, "_BLOCK_CELLS", 1)
        view = filtered.Filtered(NOISE, [step], 3 * step.per_channel)
    np.testing.assert_allclose(filtered.whole([view])[0], step.transform(NOISE), atol=1e-5)
    np.testing.assert_array_equal(view[np.array(rows)], filtered.whole([view])[0][rows])


def test_silence_has_finite_power_and_a_near_silent_cell_stays_small():
    counts = RNG.poisson([2, 0.002, 0], (3000, 3))
    data = Recordings(counts)
    features, steps = fit_features(data, "counts", 8)
    deviations = steps.scaling.transform(features.arrays[0]).std(0)
    assert deviations[0] > 0.85
    assert 0.2 > deviations[1] > deviations[2] == 0
    assert np.isfinite(fit_features(data, "power", 20)[0].arrays[0]).all()


def test_what_is_taken_for_counts():
    counts = RNG.poisson(0.5, (100, 4))
    cases = counts, counts / 1, counts > 0, counts - 1, counts / 2, counts + 500
    assert [looks_like_counts(Recordings(x)) for x in cases] == [True] * 3 + [False] * 3
