"""The multiscale filter against a naive float64 formula, however the rows are cut."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid import Recordings
from unbraid.preprocessing import Multiscale, Scaling, views
from unbraid.preprocessing.multiscale import LEVEL, Window

NOISE = np.abs(np.random.default_rng(0).normal(size=(300, 2)))
AS_GIVEN = Scaling(np.zeros(2), np.ones(2), np.array([[-np.inf] * 2, [np.inf] * 2]))
FLOOR = 0.01


def filter_of(windows, kind="levels"):
    shape = len(windows), 2
    floor, scale = np.full((3, 2), FLOOR, "f4"), np.ones(shape, "f4")
    flags = int(kind == "counts"), int(kind == "compressed")
    return Multiscale(np.array(windows), *flags, floor, np.zeros(shape, "f4"), scale)


def both_views(multiscale, recordings):
    pieces = views.map_views(AS_GIVEN, multiscale, Recordings(recordings), lambda *both: both)
    return [torch.cat(one).numpy() for one in zip(*pieces, strict=True)]


def naive_past(x, window, kind):
    """Of one recording. The future is the past of the reversed rows."""
    found = np.zeros(x.shape)
    for row in range(len(x)):
        stop = max(0, row + 1 - window.delay)
        rows = x[max(0, stop - window.span) : stop]
        for gap in 2 ** np.arange(window.band + 1):
            smooth = (rows[: -2 * gap] + 2 * rows[gap:-gap] + rows[2 * gap :]) / 4
            rows = (rows[gap:-gap] - smooth) ** 2 if gap == 2**window.band else smooth
        rows = np.arcsinh(rows) if (kind, window.band) == ("compressed", LEVEL) else rows
        mean = rows.mean(0) if len(rows) else 0
        if window.band != LEVEL:
            found[row] = np.log(mean + FLOOR) * np.sqrt(len(rows) / window.width)
        else:
            found[row] = np.sqrt(window.width * mean + 3 / 8) if kind == "counts" else mean
    return found


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=4),
    st.builds(Window, st.just(0), st.integers(LEVEL, 2), st.integers(1, 40), st.integers(0, 2)),
    st.sampled_from(["levels", "counts", "compressed"]),
    st.sampled_from([1, 2**21]),
)
def test_a_window_is_the_mean_of_the_rows_that_its_recording_has(lengths, window, kind, cells):
    recordings = np.split(NOISE, np.cumsum(lengths))[:-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "_PIECE_CELLS", cells)
        past, future = both_views(filter_of([window], kind), recordings)
    expected = [naive_past(one, window, kind) for one in recordings]
    np.testing.assert_allclose(past, np.vstack(expected), atol=2e-5)
    expected = [naive_past(one[::-1], window, kind)[::-1] for one in recordings]
    np.testing.assert_allclose(future, np.vstack(expected), atol=2e-5)


@given(st.integers(1, 299))
def test_a_past_and_the_next_rows_future_share_no_row(cut):
    multiscale = filter_of([Window(0, LEVEL, 1), Window(1, LEVEL, 64), Window(2, 2, 32)])
    past, future = both_views(multiscale, [NOISE])
    is_late = np.arange(300)[:, None] >= cut
    np.testing.assert_array_equal(both_views(multiscale, [NOISE + is_late])[0][:cut], past[:cut])
    np.testing.assert_array_equal(both_views(multiscale, [NOISE + ~is_late])[1][cut:], future[cut:])


def test_the_windows_of_a_block_are_added_up():
    apart = both_views(filter_of([Window(0, LEVEL, 3), Window(1, LEVEL, 8)]), [NOISE])[0]
    joined = both_views(filter_of([Window(0, LEVEL, 3), Window(0, LEVEL, 8)]), [NOISE])[0]
    np.testing.assert_allclose(joined, apart[:, :2] + apart[:, 2:], atol=1e-6)


@given(st.integers(1, 400), st.floats(1e2, 1e30))
def test_scaling_is_that_of_the_usual_rows_whatever_the_glitches(n_glitches, size):
    rng = np.random.default_rng(n_glitches)
    X = rng.normal(size=(8000, 1))
    X[rng.permutation(1600)[:n_glitches] * 5] = size
    assert 0.95 < Scaling.fit(Recordings(X)).deviation[0] < 1.4


def test_a_rare_state_that_lasts_is_no_glitch():
    X = np.random.default_rng(0).normal(size=(8000, 1))
    X[3000:3200] += 100
    assert np.isinf(Scaling.fit(Recordings(X)).limits).all()


def test_a_heavy_tail_is_no_glitch():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(8000, 1)) ** 3 + 3 * rng.normal(size=(8000, 1))
    assert np.isinf(Scaling.fit(Recordings(X)).limits).all()
