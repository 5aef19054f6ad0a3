"""The paths for large files, reached by lowering what counts as large."""

import h5py
import numpy as np
import pandas as pd
import pytest
from commands import run
from hypothesis import given
from hypothesis import strategies as st
from planted import planted, quick

from unbraid import InputError, diagnose
from unbraid.data import spool
from unbraid.data.recordings import unchecked
from unbraid.ica import pairing
from unbraid.io import factors
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_table
from unbraid.io.tables import long_timeline
from unbraid.metrics import mcc
from unbraid.preprocessing import filtered

TRUE, X = planted(9000, 2, n_channels=4)
X = X.astype(np.float32)


def shrink(monkeypatch):
    monkeypatch.setattr(spool, "LARGE", 1000)
    monkeypatch.setattr(long_timeline, "ROWS_AT_ONCE", 700)
    monkeypatch.setattr(factors, "ROWS_AT_ONCE", 999)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    time = np.arange(9000) + 50 * (np.arange(9000) >= 1400) + 50 * (np.arange(9000) >= 5555)
    table = pd.DataFrame(X, columns=list("abcd")).assign(time=time, trial=np.arange(9000) // 2100)
    table["d"] = pd.array((X[:, 3] * 1000).astype(int), "Int32")
    table.loc[8000, "d"] = None
    table.to_parquet("x.parquet", row_group_size=1234)
    with h5py.File("x.h5", "w", userblock_size=512) as file:
        file["plain"], file["time"] = X, time
        file.create_dataset("packed", data=X, compression="gzip")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "flags", "lengths"),
    [
        (
            "x.parquet",
            {"group": "trial", "missing": "gap"},
            [1400, 700, 2100, 1355, 745, 2100, 600],
        ),
        ("x.h5", {"key": "plain"}, [1400, 4155, 3445]),
        ("x.h5", {"key": "packed", "time": "none"}, [9000]),
    ],
)
def test_a_large_file_stays_on_disk_and_reads_as_a_small_one(
    files, monkeypatch, name, flags, lengths
):
    small = read_table(files / name, ReadOptions(**flags))
    shrink(monkeypatch)
    large = read_table(files / name, ReadOptions(**flags))
    np.testing.assert_array_equal(large.values, small.values)
    assert large.timeline.lengths == small.timeline.lengths == lengths
    assert large.timeline.jumps == small.timeline.jumps
    assert large.stamps.keys() == small.stamps.keys()
    home = large.values
    while not isinstance(home, np.memmap):
        home = home.base
    assert (home.filename == str(files / name)) == (flags.get("key") == "plain")


def test_a_fault_far_down_is_placed_rightly(files, monkeypatch):
    shrink(monkeypatch)
    with h5py.File("x.h5", "r+") as file:
        file["time"][7000] = 3
    with pytest.raises(InputError, match=r"row 7000 .* out of order"):
        read_table(files / "x.h5", ReadOptions("plain"))


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy"])
def test_streamed_output_is_the_same(files, monkeypatch, kind):
    quick(missing="gap").fit(X * [1, 1, 1, 1000]).save("model")
    command = f"transform model x.parquet x.parquet --group trial -o %s.{kind}"
    run(command % "small")
    shrink(monkeypatch)
    run(command % "large")
    read = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "npy": lambda p: pd.DataFrame(np.load(p)),
    }
    small, large = (read[kind](f"{size}.{kind}") for size in ("small", "large"))
    pd.testing.assert_frame_equal(large, small)
    assert np.flatnonzero(large.iloc[:, -1].isna()).tolist() == [8000, 17_000]


def test_a_long_recording_is_trained_on_in_blocks(files, monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(pairing, "MOST_ROWS", 4096)
    with h5py.File("x.h5") as file:
        model = quick(max_steps=200).fit(file["packed"])
        found = model.transform(file["plain"])
    assert isinstance(found, np.memmap)
    assert mcc(TRUE, found) > 0.9
    assert diagnose(model, X).held_out == "400 pairs that the fit held out"


def test_a_long_recording_is_smoothed_in_blocks(files, monkeypatch):
    model = quick(smoothing=9, encoder="linear").fit(X)
    expected = model.transform(X)
    shrink(monkeypatch)
    monkeypatch.setattr(filtered, "_BLOCK_CELLS", 2000)
    monkeypatch.setattr("unbraid.preprocessing.views._PIECE_CELLS", 20_000)
    monkeypatch.setattr(pairing, "MOST_ROWS", 4096)
    with h5py.File("x.h5") as file:
        np.testing.assert_allclose(model.transform(file["plain"]), expected, atol=1e-4)
        assert "held out" in diagnose(model.fit(file["packed"]), X).held_out


@given(st.lists(st.integers(3, 4000), min_size=1, max_size=6), st.integers(100, 3000))
def test_an_excerpt_is_of_whole_runs_and_about_its_size(lengths, most):
    recordings = [10_000 * at + np.arange(length) for at, length in enumerate(lengths)]
    pieces = pairing.excerpt(unchecked(recordings), most, 3).arrays
    assert all(len(piece) >= 3 and (np.diff(piece) == 1).all() for piece in pieces)
    rows = np.concatenate(pieces)
    assert (np.diff(rows) > 0).all()
    assert min(most, sum(lengths)) / 2 <= len(rows) <= most
