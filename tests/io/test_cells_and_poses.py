"""The output of suite2p, DeepLabCut and SLEAP."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from commands import run
from planted import planted, quick

import unbraid
from unbraid import InputError

pytestmark = pytest.mark.usefixtures("here")
RNG = np.random.default_rng(0)
TRACES = dict(zip(["F", "Fneu", "spks"], RNG.uniform(size=(3, 4, 40)).astype("f4"), strict=True))
IS_CELL = np.array([[1, 0.9], [0, 0.8], [1, 0.2], [1, 0.7]])


class Runs:
    def __reduce__(self):
        return open, ("ran", "w")


def save_plane(folder, **settings):
    Path(folder).mkdir(parents=True)
    for name, array in (TRACES | {"iscell": IS_CELL}).items():
        np.save(f"{folder}/{name}", array)
    if settings:
        np.save(f"{folder}/ops", {"meanImg": np.ones((9, 9)), "hook": Runs(), **settings})


def corrected(share):
    return (TRACES["F"] - np.float32(share) * TRACES["Fneu"])[[0, 2, 3]].T


def test_accepted_cells_less_their_neuropil():
    save_plane("day/suite2p/plane0")
    for path in ("day", "day/suite2p", "day/suite2p/plane0", "day/suite2p/plane0/F.npy"):
        data = unbraid.read(path)
        np.testing.assert_array_equal(data.arrays[0], corrected(0.7))
        assert (data.channels, data.period) == (["cell_0", "cell_2", "cell_3"], None)
    deconvolved = unbraid.read("day", key="spks").arrays[0]
    np.testing.assert_array_equal(deconvolved, TRACES["spks"][[0, 2, 3]].T)
    Path("day/suite2p/plane0/Fneu.npy").unlink()
    with pytest.raises(InputError, match=r"plane0 lacks Fneu\.npy"):
        unbraid.read("day")


def test_planes_and_settings_without_unpickling():
    for folder in ("plane0", "plane1", "combined"):
        save_plane(f"suite2p/{folder}", tau=1.0, fs=8, neucoeff=0.5)
    data = unbraid.read("suite2p")
    np.testing.assert_array_equal(data.arrays[0], np.tile(corrected(0.5), 2))
    assert (data.channels[3], data.period, Path("ran").exists()) == ("plane1_cell_0", 0.125, False)
    scipy.io.savemat("Fall.mat", TRACES | {"iscell": IS_CELL, "ops": {"fs": 8.0}})
    data = unbraid.read("Fall.mat")
    np.testing.assert_array_equal(data.arrays[0], corrected(0.7))
    assert data.period == 0.125


def test_newer_settings_sessions_and_flyback():
    for folder, sessions in (("plane0", [15, 25]), ("plane1", [14, 26])):
        save_plane(f"suite2p/{folder}")
        np.save(f"suite2p/{folder}/db", {"frames_per_folder": np.array(sessions), "at": Path("a")})
        extraction = {"neuropil_coefficient": np.float32(0.25)}
        np.save(f"suite2p/{folder}/settings", {"fs": np.float64(5), "extraction": extraction})
    Path("suite2p/plane2").mkdir()
    data = unbraid.read("suite2p")
    assert (data.lengths, data.period) == ([14, 25], 0.2)
    expected = [corrected(0.25)[np.r_[0:14, first : first + 25]] for first in (15, 14)]
    np.testing.assert_array_equal(np.vstack(data.arrays), np.hstack(expected))
    ops = {"extraction": {"neuropil_coefficient": 0.25}, "frames_per_folder": [15, 25]}
    scipy.io.savemat("Fall.mat", TRACES | {"iscell": IS_CELL, "ops": ops})
    np.testing.assert_array_equal(unbraid.read("Fall.mat").arrays[1], corrected(0.25)[15:])


@pytest.mark.parametrize("where", ["combined", "plane1"])
def test_a_curation_holds_wherever_it_was_saved(where):
    classified = np.array([[1, 0.9], [0, 0.1], [1, 0.7], [1, 0.8]])
    curated = np.c_[[0, 1, 1, 1], classified[:, 1]]
    for folder in ("plane0", "plane1"):
        save_plane(f"suite2p/{folder}")
        np.save(f"suite2p/{folder}/iscell", curated if folder == where else classified)
    Path("suite2p/combined").mkdir()
    np.save(
        "suite2p/combined/iscell", np.r_[classified, curated if where == "combined" else classified]
    )
    for path in ("suite2p", "suite2p/combined"):
        assert [name[-1] for name in unbraid.read(path).channels] == list("023123")
    assert unbraid.read("suite2p/plane1").channels == ["cell_1", "cell_2", "cell_3"]


@pytest.mark.parametrize("key", ["F", "spks"])
def test_the_zeros_that_pad_a_shorter_plane_are_no_data(key):
    save_plane("combined")
    for name, traces in TRACES.items():
        np.save(f"combined/{name}", traces * ((np.arange(4) < 2)[:, None] | (np.arange(40) < 38)))
    assert unbraid.read("combined", key=key).lengths == [38]


XY = 100 + 50 * planted(600, 2, n_channels=4)[1]
NAMES = ["nose_x", "nose_y", "tail_x", "tail_y"]
SCORES = np.where(np.isin(np.arange(600), [100, 101, 400]), 0.1, 0.9)
SEEN = np.where((SCORES < 0.5)[:, None] & [0, 0, 1, 1], np.nan, XY)


def deeplabcut(*animals):
    levels = [["net"], *animals, ["nose", "tail"], ["x", "y", "likelihood"]]
    titles = ["scorer", *["individuals"] * len(animals), "bodyparts", "coords"]
    columns = pd.MultiIndex.from_product(levels, names=titles)
    values = np.column_stack([XY[:, :2], np.ones(600), XY[:, 2:], SCORES])
    return pd.DataFrame(np.tile(values, len(columns) // 6), columns=columns)


def save_as_table(path, frame):
    """pandas's layout "table", in which the columns' names are a pickle."""
    records = np.empty(len(frame), [("index", "i8"), ("values_block_0", "f8", frame.shape[1])])
    records["index"], records["values_block_0"] = frame.index, frame
    with h5py.File(path, "w") as file:
        file["df_with_missing/table"] = records
        file["df_with_missing"].attrs.update(pandas_type="frame_table")
        file["df_with_missing"].attrs["info"] = np.bytes_(pickle.dumps(Runs(), 0))
        titles = np.bytes_(pickle.dumps(list(frame.columns), 0))
        file["df_with_missing/table"].attrs["values_block_0_kind"] = titles


def save_as_fixed(path, frame):
    with h5py.File(path, "w") as file:
        group = file.create_group("tracks")
        group.attrs["pandas_type"] = "frame"
        group.update(axis1=frame.index.to_numpy(), block0_values=frame.to_numpy())
        for at, level in enumerate(frame.columns.levels):
            group[f"block0_items_level{at}"] = np.array(list(level), "S")
            group[f"block0_items_label{at}"] = frame.columns.codes[at]


def save_as_sleap(path, frame):
    by_node = frame.to_numpy().reshape(600, 1, 2, 3)
    with h5py.File(path, "w") as file:
        file.update(tracks=by_node[..., :2].transpose(1, 3, 2, 0), node_names=[b"nose", b"tail"])
        file.update(point_scores=by_node[..., 2].transpose(1, 2, 0), track_names=[b"track_0"])


def save_with_named_axes(path, frame):
    by_node = frame.to_numpy().reshape(600, 1, 2, 3)
    with h5py.File(path, "w") as file:
        file.update(tracks=by_node[..., :2], point_scores=by_node[..., 2].transpose(2, 0, 1))
        file["tracks"].attrs["dims"] = '["frame", "track", "node", "xy"]'
        file["point_scores"].attrs["dims"] = '["node", "frame", "track"]'
        file["node_names"] = [b"nose", b"tail"]


def save_in_two_blocks(path, frame):
    save_as_fixed(path, frame.iloc[:, :3])
    with h5py.File(path, "r+") as file:
        file["tracks/block1_values"] = frame.iloc[:, 3:].to_numpy()
        for at, codes in enumerate(frame.columns.codes):
            file[f"tracks/block1_items_level{at}"] = file[f"tracks/block0_items_level{at}"][()]
            file[f"tracks/block1_items_label{at}"] = codes[3:]


def save_as_sleap_table(path, frame):
    names = [f"{part}.{c}" for part in ("nose", "tail") for c in ("x", "y", "score")]
    first = pd.DataFrame({"track": "track_0", "frame_idx": range(600), "instance.score": 1.0})
    first.join(frame.set_axis(names, axis=1)).to_csv(path, index=False)


WRITERS = {
    "dlc.csv": lambda path, frame: frame.to_csv(path),
    "excel.csv": lambda path, frame: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "table.h5": save_as_table,
    "fixed.h5": save_as_fixed,
    "sleap.h5": save_as_sleap,
    "named.h5": save_with_named_axes,
    "blocks.h5": save_in_two_blocks,
    "sleap.csv": save_as_sleap_table,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_channel_for_each_part_and_coordinate_with_gaps(name):
    WRITERS[name](name, deeplabcut())
    data = unbraid.read(name)
    np.testing.assert_array_equal(data.arrays[0], SEEN)
    assert (data.channels, data.units, Path("ran").exists()) == (NAMES, ["px"] * 4, False)
    np.testing.assert_array_equal(unbraid.read(name, confidence=0).arrays[0], XY)


def test_several_animals_and_a_part_that_is_never_seen():
    frame = deeplabcut(["ann", "bob"])
    frame["net", "bob", "tail", "likelihood"] = 0.01
    frame.to_csv("x.csv")
    data = unbraid.read("x.csv")
    assert data.channels == [f"ann_{name}" for name in NAMES] + ["bob_nose_x", "bob_nose_y"]
    assert "(seldom detected): 'bob_tail_x', 'bob_tail_y'" in "".join(data.notes)


def test_poor_detections_are_filled_in_without_a_flag():
    deeplabcut().to_csv("x.csv")
    data = unbraid.read("x.csv")
    assert np.isfinite(quick().fit(data).transform(data)).all()
    factors = quick(missing="gap").fit(data).transform(data)
    np.testing.assert_array_equal(np.isnan(factors[:, 0]), SCORES < 0.5)
    run("fit x.csv -n 2 --steps 20 --lag 1 --period 40ms -o run")
    written = pd.read_csv("run/factors.csv")
    np.testing.assert_allclose(written[["frame", "time"]], np.outer(range(600), [1, 0.04]))
    assert written["factor_1"].notna().all()


def test_an_animal_that_a_frame_shows_twice_is_missing_there():
    save_as_sleap_table("x.csv", deeplabcut())
    rows = pd.read_csv("x.csv").assign(track=None)
    pd.concat([rows, rows[7:8]]).to_csv("x.csv", index=False)
    np.testing.assert_array_equal(np.isnan(unbraid.read("x.csv").arrays[0][:, 0]), rows.index == 7)
    pd.concat([rows, rows]).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match="Run SLEAP's tracking"):
        unbraid.read("x.csv")


def test_labels_of_single_images_are_refused():
    save_as_fixed("x.h5", deeplabcut().set_axis(np.arange(600.0)))
    with pytest.raises(InputError, match="labels of single images"):
        unbraid.read("x.h5")
