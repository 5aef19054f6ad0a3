import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import quick, small
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import unbraid
from unbraid import InputError
from unbraid.io.models.file import read_model, write_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1-fast.safetensors"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "nwj", "output": "box", "beta": (1.0, 2.5)},
        {"encoder": "paper", "offsets": "constant", "loss": "nce"},
        {"window": np.int64(3), "lag": (3, 5), "offsets": "none"},
    ],
    ids=str,
)
def test_round_trip(options, tmp_path):
    frame = pd.DataFrame(small(), columns=["a", "β", "c d", "<e>"])
    model = quick(**options).fit(frame)
    model.save(tmp_path / "model")
    loaded = unbraid.load(str(tmp_path / "model"))
    np.testing.assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert loaded.score(frame) == model.score(frame)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    for name in (name for name in vars(model) if name.endswith("_")):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_a_users_encoder_is_passed_again(tmp_path):
    def build(width=8):
        layers = torch.nn.Linear(4, width), torch.nn.BatchNorm1d(width), torch.nn.Linear(width, 2)
        return torch.nn.Sequential(*layers)

    model, path = quick(encoder=build()).fit(small()), tmp_path / "model"
    model.save(path)
    loaded = unbraid.load(path, encoder=build())
    np.testing.assert_array_equal(loaded.transform(small()), model.transform(small()))
    with pytest.raises(InputError, match=r"load\(path, encoder=module\)"):
        unbraid.load(path)
    with pytest.raises(InputError, match="does not fit the weights"):
        unbraid.load(path, encoder=build(9))
    with pytest.raises(InputError, match="built-in encoder"):
        unbraid.load(FORMAT_1, encoder=build())


def test_format_1_with_two_modalities_still_opens():
    expected = json.loads((FIXTURES / "format-1.json").read_text())
    model, X = unbraid.load(FIXTURES / "format-1-pair.safetensors"), np.array(expected["X"])
    np.testing.assert_allclose(model.transform(X), expected["pair"]["first"], atol=1e-4)
    np.testing.assert_allclose(model.transform(X[:, :2]), expected["pair"]["second"], atol=1e-4)


@pytest.mark.parametrize("kind", ["fast", "straightened", "paper", "custom"])
def test_format_1_still_opens(kind):
    """These files were written once, by the first release. Never write them again."""
    expected = json.loads((FIXTURES / "format-1.json").read_text())
    encoder = torch.nn.Linear(3, 2) if kind == "custom" else None
    model = unbraid.load(FIXTURES / f"format-1-{kind}.safetensors", encoder)
    frame = pd.DataFrame(expected["X"], columns=["a", "b", "c"])
    np.testing.assert_allclose(model.transform(frame), expected[kind]["factors"], atol=1e-4)
    assert model.score(frame) == pytest.approx(expected[kind]["score"], abs=1e-3)


def test_no_device_is_saved(tmp_path):
    quick(device="cpu").fit(small()).save(tmp_path / "model")
    assert b"cpu" not in (tmp_path / "model").read_bytes()
    assert unbraid.load(tmp_path / "model").device == "auto"


@given(st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_refused(tmp_path_factory, share):
    content, path = FORMAT_1.read_bytes(), tmp_path_factory.mktemp("cut") / "model"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="model is damaged"):
        unbraid.load(path)


@given(st.integers(0, FORMAT_1.stat().st_size - 1), st.integers(0, 7))
def test_a_flipped_bit_never_changes_the_model(tmp_path_factory, place, bit):
    content, path = bytearray(FORMAT_1.read_bytes()), tmp_path_factory.mktemp("flip") / "model"
    content[place] ^= 1 << bit
    path.write_bytes(content)
    try:
        unbraid.load(path).save(path)
    except InputError:
        return
    unbraid.load(FORMAT_1).save(path.with_name("whole"))
    assert path.read_bytes() == path.with_name("whole").read_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 4}, "format version 4, from a newer unbraid"),
        ({"format_version": "one"}, "damaged"),
        ({"format_version": 0}, "damaged"),
        ({"estimator": "Future"}, "'Future' model, from a newer unbraid"),
    ],
)
def test_other_headers(changes, message, tmp_path):
    with safe_open(FORMAT_1, "pt") as file:
        header = json.loads(file.metadata()["unbraid"]) | changes
    save_file(load_file(FORMAT_1), tmp_path / "model", {"unbraid": json.dumps(header)})
    with pytest.raises(InputError, match=message):
        unbraid.load(tmp_path / "model")


def test_other_files(tmp_path):
    save_file({"weight": torch.zeros(2)}, tmp_path / "foreign")
    (tmp_path / "pickled").write_bytes(pickle.dumps({"weight": 1}))
    for name, message in [("foreign", "not an unbraid"), ("pickled", "damaged"), ("", "folder")]:
        with pytest.raises(InputError, match=message):
            unbraid.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        unbraid.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space") as caught:
        unbraid.load(FORMAT_1).save(path)
    assert caught.value.filename == str(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("model", b"earlier")
    ]


@pytest.mark.parametrize("size", ["width", "depth", "n_inputs", "window"])
def test_a_file_cannot_declare_more_than_it_holds(size, tmp_path):
    saved = read_model(FORMAT_1)
    build = saved.description["model"]
    (build if size == "window" else build["encoders"][0])[size] = 10**9
    write_model(tmp_path / "model", saved)
    with pytest.raises(InputError, match=r"larger encoder than it holds|past the limit"):
        unbraid.load(tmp_path / "model")
