"""The times of rows, other clocks, and events."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from hypothesis import given
from hypothesis import strategies as st
from planted import planted

import unbraid
from unbraid import InputError, Recordings, UnbraidWarning
from unbraid.report.pictures import EventMeans
from unbraid.report.time_axis import TimeAxis

SECONDS = np.r_[0:40, 100:140] / 4 + 1_700_000_000
DATA = Recordings(np.zeros((80, 1)), times=SECONDS - SECONDS[0])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "column",
    [
        {"time": SECONDS},
        {"time_ms": 1000 * SECONDS},
        {"when": pd.to_datetime(SECONDS, unit="s")},
        {"when": pd.to_datetime(SECONDS, unit="s", utc=True).tz_convert("Asia/Tokyo")},
        {"when": pd.to_datetime(SECONDS, unit="s").strftime("%d/%m/%Y %H:%M:%S.%f")},
    ],
)
def test_a_files_times_are_seconds_on_its_own_clock(column):
    table = pd.DataFrame(column | {"x": np.cos(np.arange(80))})
    table.to_csv("x.csv", index=False)
    sources = [unbraid.read("x.csv")]
    sources += [Recordings(table.set_index("when"))] if table.dtypes.iloc[0].kind == "M" else []
    for data in sources:
        assert data.lengths == [40, 40]
        np.testing.assert_allclose(np.concatenate(data.times), SECONDS, rtol=0, atol=1e-5)


def test_bins_of_spikes_have_their_beginnings_and_plain_arrays_no_times():
    bins = Recordings.from_spikes([100.3, 101.4], [1, 1], "500ms")
    np.testing.assert_allclose(bins.times[0], [100, 100.5, 101])
    assert Recordings(np.zeros((3, 1))).times is None


@given(st.floats(0.01, 3), st.floats(-5, 5))
def test_aligning_is_interpolation(period, start):
    times = start + period * np.arange(int(20 / period))
    found = DATA.align(Recordings(np.sin(times)[:, None], times=times))[:, 0]
    own = np.concatenate(DATA.times)
    is_clear = np.minimum(abs(own - times[0]), abs(own - times[-1])) > 1e-9
    expected = np.interp(own, times, np.sin(times), np.nan, np.nan)
    np.testing.assert_allclose(found[is_clear], expected[is_clear], atol=1e-9)


def test_classes_and_angles_are_not_blended_and_pauses_stay_empty():
    times = np.r_[0:50, 300:400] / 10 + 0.03
    angles, classes = 5 * times % (2 * np.pi), np.arange(150) % 2 * 4
    found = DATA.align(Recordings(np.column_stack([angles, classes]), times=times))
    own = np.concatenate(DATA.times)
    is_known = ((own > 0) & (own < 4.93)) | (own > 30.03)
    np.testing.assert_array_equal(np.isfinite(found[:, 0]), is_known)
    assert set(found[is_known, 1]) == {0, 4}
    assert np.cos(found[:, 0] - 5 * own)[is_known].min() > 0.95


def test_rows_around_events_stop_at_the_ends_of_their_recording():
    with pytest.warns(UnbraidWarning, match=r"1 of 3 events lie outside.*'17 s'"):
        found = DATA.around(np.arange(80), [9.6, 17, 25.1], ("-500ms", 0.5))[..., 0]
    expected = [[36, 37, 38, 39, np.nan], [np.nan] * 5, [np.nan, np.nan, 40, 41, 42]]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DATA.align(Recordings(np.zeros((80, 1)), times=SECONDS)), "do not overlap.*1700"),
        (lambda: DATA.align(np.zeros((9, 1))), "has no times.*period"),
        (lambda: DATA.around(np.arange(80), [1e6], (0, 1)), "1 of 1 events lie outside"),
        (lambda: DATA.around(np.arange(80), [1], ("1s", "-1s")), "start first"),
        (lambda: DATA.around(np.arange(9), [1], (0, 1)), "has 80 rows"),
        (lambda: Recordings(np.zeros((3, 1)), times=[0, 1]), "for each row"),
    ],
)
def test_what_cannot_be_matched_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_means_around_events_have_students_intervals():
    around = np.array([1.0, 2, 6, 9, np.nan]).reshape(5, 1, 1)
    found = EventMeans.of(np.zeros(1), around, np.array(list("aaaba"), dtype=object)).conditions
    assert [np.ravel(one)[0] for one in found["a"]] == pytest.approx([3, 3, 6.5724], abs=1e-3)


def test_ticks_fall_on_round_times():
    seconds = 1_700_000_017 + np.arange(3000.0)
    cells = pd.to_datetime(seconds, unit="s").astype(str).to_numpy()
    title, rows, texts = TimeAxis([3000], 1.0, ("when", cells), seconds)._ticks
    assert ("2023-Nov-14" in title, texts[:2]) == (True, ["22:20", "22:30"])
    np.testing.assert_allclose((seconds[0] + rows + 1) % 600, 1, atol=0.01)


def test_the_command_takes_labels_at_another_rate_and_events(blank_figures):
    true, X = planted(2000, 2, n_channels=4)
    times, fine = 50 + np.arange(2000) / 20, 55 + np.arange(5000) / 60
    pd.DataFrame(X, columns=list("abcd")).assign(time=times).to_csv("x.csv", index=False)
    place = np.interp(fine, times, true[:, 0])
    labels = pd.DataFrame({"time": fine, "place": place, "side": np.where(place > 0, "L", "R")})
    labels.to_csv("b.csv", index=False)
    events = pd.DataFrame({"onset": [60, 70, 80, 999], "trial_type": ["<b>", "<b>", "go", "go"]})
    events.to_csv("e.tsv", sep="\t", index=False)
    command = "fit x.csv -n 2 --steps 150 --color-by b.csv --events e.tsv -o run"
    assert "1 of 4 events lie outside" in run(command).stderr
    follows = pd.DataFrame(pd.read_json("run/summary.json", typ="series")["follows"])
    assert follows["place"][:2].abs().max() > 0.9
    page = Path("run/report.html").read_text("utf-8")
    assert ("&lt;b&gt; (2)" in page, "<b>" in page) == (True, False)
    assert page.count('alt="The tuning curve') == page.count('alt="The mean around events') == 2
    labels.assign(time=fine + 1000).to_csv("b.csv", index=False)
    assert "clocks do not overlap" in run(f"{command} --force", 1).stderr
    np.save("x.npy", X)
    assert "--period" in run("fit x.npy --events e.tsv -o other", 1).stderr
