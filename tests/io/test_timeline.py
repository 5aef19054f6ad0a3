"""Groups, jumps in time and gaps."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from unbraid import InputError
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_table

VALUES = np.random.default_rng(0).normal(size=(30, 2)).round(3)
TICKS = np.r_[0:10, 15:35]  # five rows are absent


@pytest.fixture
def read(tmp_path):
    def read(columns, /, **options):
        frame = pd.DataFrame({**columns, "a": VALUES[:, 0], "b": VALUES[:, 1]} | columns)
        frame.to_csv(tmp_path / "x.csv", index=False)
        return read_table(tmp_path / "x.csv", ReadOptions(**options))

    return read


def spelled(spelling, start=datetime(2023, 12, 31, 23, 55), ticks=TICKS, minutes=1):
    return [(start + timedelta(minutes=minutes * int(t))).strftime(spelling) for t in ticks]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%y %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        "%H:%M:%S",
        "%I:%M %p",
    ],
)
def test_a_jump_is_found_however_dates_are_spelled(read, spelling):
    table = read({"when": spelled(spelling)})
    assert (table.labels, table.timeline.lengths) == (["a", "b"], [10, 20])
    assert (table.timeline.step, table.stamps["when"].tolist()) == (60, spelled(spelling))


def test_days_and_clock_times_in_two_columns(read):
    ticks = np.r_[0:10, 1450:1470]  # a day is absent, which the clock alone does not show
    table = read({"Date": spelled("%d.%m.%Y", ticks=ticks), "Time": spelled("%H:%M", ticks=ticks)})
    assert (table.timeline.lengths, list(table.stamps)) == ([10, 20], ["Date", "Time"])


def test_day_or_month_first(read):
    def days(ticks, minutes):
        return {"date": spelled("%d/%m/%Y %H:%M", datetime(2024, 2, 1), ticks, minutes)}

    assert "--dates" not in "".join(read(days(TICKS, 1)).notes)  # within a day it does not matter
    even = read(days(range(30), 120))
    assert even.timeline.lengths == [30]
    assert "read as dmy, by which they are evenly spaced; --dates" in even.notes[-1]
    with pytest.raises(InputError, match=r"line 2, .*Add --dates dmy or --dates mdy"):
        read(days(TICKS, 120))
    assert read(days(TICKS, 120), dates="dmy").timeline.lengths == [10, 20]
    assert read(days(TICKS, 120), dates="mdy").timeline.lengths == [10, 9, 11]
    dotted = [cell.replace("/", ".") for cell in days(TICKS, 120)["date"]]
    assert read({"date": dotted}).timeline.lengths == [10, 20]
    with pytest.raises(InputError, match="is no time like the others"):
        read({"date": spelled("%d/%m/%Y %H:%M")}, dates="mdy")


@pytest.mark.parametrize(
    "times",
    [
        np.round(np.arange(30) / 30, 2),
        np.arange(30) + np.random.default_rng(1).uniform(-0.3, 0.3, 30),
        np.arange(30) // 3,
        [f"2023-{month + 1:02}" for month in range(12)]
        + [f"{2024 + month // 12}-{month % 12 + 1:02}" for month in range(18)],
        1_700_000_000 * 10**9 + 10**6 * np.arange(30),
    ],
    ids=["rounded", "jittered", "coarse", "months", "nanoseconds"],
)
def test_an_uneven_clock_has_no_jumps(read, times):
    table = read({"time": times})
    assert (table.timeline.clock, table.timeline.lengths) == ("time", [30])


@pytest.mark.parametrize("name", ["time", "t", "Zeit", ""])
def test_rows_out_of_order_are_refused(read, name):
    times = np.arange(30) / 10
    times[[20, 21]] = times[[21, 20]]
    with pytest.raises(InputError, match=r"line 23, .*out of order, as '2.0' follows '2.1'"):
        read({name: times})
    assert read({name: times}, time="none").labels == ["a", "b"]


def test_a_rounded_clock_is_told_from_lost_rows(tmp_path):
    rng = np.random.default_rng(0)
    lost = rng.random(999) < 0.06
    for times, n_jumps in [
        (np.arange(1000) * 1.06 // 1, 0),
        (np.r_[0, (1 + lost).cumsum()], lost.sum()),
    ]:
        pd.DataFrame({"time": times, "a": rng.normal(size=1000)}).to_csv(tmp_path / "x.csv")
        assert len(read_table(tmp_path / "x.csv", ReadOptions()).timeline.jumps) == n_jumps


def test_a_time_that_starts_again_needs_a_group(read):
    columns = {"trial": np.arange(30) // 10, "time": np.arange(30) % 10}
    with pytest.raises(InputError, match=r"line 12, .*--group"):
        read(columns)
    table = read(columns, group="trial")
    assert (table.labels, table.timeline.lengths) == (["a", "b"], [10, 10, 10])
    assert list(table.stamps) == ["trial", "time"]
    assert read({"": columns["time"]}).timeline.lengths == [10, 10, 10]  # row names may


def test_groups_that_come_back_or_take_turns(read):
    assert read({"g": [*"a" * 10, *"b" * 5, *"a" * 15]}, group="g").timeline.lengths == [10, 5, 15]
    table = read({"time": np.arange(30) // 2, "g": [*"xy" * 15]}, group="g")
    assert table.timeline.order.tolist() == [*range(0, 30, 2), *range(1, 30, 2)]
    assert table.timeline.lengths == [15, 15]
    with pytest.raises(InputError, match="line 5, column 'g': the group is missing"):
        read({"g": [*"aaa", "", *"a" * 26]}, group="g")


def test_a_signal_that_rises_at_first_is_a_channel(tmp_path):
    np.savetxt(tmp_path / "x.txt", np.sin(np.arange(3000)[:, None] / [300, 10]))
    assert read_table(tmp_path / "x.txt", ReadOptions()).labels == ["0", "1"]


def test_a_rising_column_is_time_only_among_others(tmp_path):
    for array, labels in [(np.c_[TICKS, VALUES], "12"), (np.arange(90).reshape(30, 3), "012")]:
        np.save(tmp_path / "x.npy", array)
        assert read_table(tmp_path / "x.npy", ReadOptions()).labels == [*labels]


def test_dates_colour_as_a_scale(read):
    table = read({"when": spelled("%Y-%m-%d %H:%M")}, color_by=["when"])
    np.testing.assert_array_equal(table.colours["when"], 60 * TICKS)


def test_patterns_never_make_time_a_channel_but_its_name_does(read):
    columns = {"time": TICKS, "who": ["me"] * 30}
    assert read(columns, columns=["*"]).labels == ["a", "b"]
    assert read(columns, columns=["time,a"]).labels == ["time", "a"]
    table = read(columns, drop=["[at]*"])
    assert (table.labels, table.timeline.lengths) == (["b"], [30])
    assert table.left_out == {"time": "--drop", "who": "text", "a": "--drop"}


def test_missing_values_become_gaps(read):
    holed = VALUES.astype(object)
    holed[3], holed[7, 0] = None, "NA"
    columns = {"a": holed[:, 0], "b": holed[:, 1]}
    with pytest.raises(
        InputError, match=r"line 9, column 'a': the value is missing.*--missing gap"
    ):
        read(columns)
    table = read(columns, missing="gap")
    assert np.flatnonzero(np.isnan(table.values).any(1)).tolist() == [3, 7]
    holed[9, 1] = "1.2.x"
    with pytest.raises(InputError, match=r"line 11, column 'b': '1\.2\.x' is not a plain"):
        read(columns, missing="gap")
    times = {"time": np.where(np.arange(30) == 4, np.nan, np.arange(30))}
    with pytest.raises(InputError, match="line 6, column 'time': the time is missing"):
        read(times)
    assert read(times, missing="gap").timeline.lengths == [4, 1, 25]
