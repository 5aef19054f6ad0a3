"""What `remove` writes reads back, by MNE, edfio and pandas, or is refused."""

import json
import zipfile
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import torch
from commands import run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from planted import planted, quick

import unbraid
from unbraid import InputError
from unbraid.io.eeg_output import check_writable, write_eeg
from unbraid.io.factors import write_factors

pytestmark = pytest.mark.usefixtures("here")
mne.set_log_level("error")
in_one_folder = settings(
    max_examples=12, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
SEEDS, NAMES = st.integers(0, 99), ["C0", "C1", "C2"]
X = planted(600, 2, n_channels=3)[1]


def rewritten(source, output, gain):
    """With the channels C* times a gain. Returns them as they were read."""
    data = unbraid.read(source, columns="C*")
    check_writable(Path(output), data)
    write_eeg(Path(output), data, gain * np.vstack(data.arrays))
    return data


@in_one_folder
@given(SEEDS, st.sampled_from([0.5, -40.0]), st.sampled_from([1, 20, 100]), st.booleans())
def test_a_copy_of_an_edf_changes_only_the_cleaned_signals(seed, gain, rate, pauses):
    rng = np.random.default_rng(seed)
    signals = [
        edfio.EdfSignal(one, 100, label=name, physical_dimension=unit)
        for one, name, unit in zip(50 * X.T, NAMES, ["uV", "mV", "degC"], strict=True)
    ]
    codes = rng.integers(0, 999, 600).astype(float)
    signals.append(edfio.EdfSignal(codes, 100, label="Status", physical_range=(-32768, 32767)))
    oxygen = rng.uniform(90, 99, 6 * rate)
    signals.append(edfio.EdfSignal(oxygen, rate, label="SpO2", physical_dimension="%"))
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(1.5, 0.25, "BAD move")]).write("in.edf")
    if pauses:
        content = Path("in.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
        Path("in.edf").write_bytes(content.replace(b"+5\x14\x14", b"+9\x14\x14"))
    data = rewritten("in.edf", "out.edf", gain)
    before, after = edfio.read_edf("in.edf"), edfio.read_edf("out.edf")
    assert (after.annotations, after.is_continuous) == (before.annotations, not pauses)
    for old, new in zip(before.signals, after.signals, strict=True):
        assert new.physical_dimension == old.physical_dimension
        expected, is_cleaned = old.data.copy(), old.label in NAMES
        expected[np.r_[0:150, 175:600] if is_cleaned else []] *= gain
        np.testing.assert_allclose(new.data, expected, 0, 1e-4 * np.ptp(expected) * is_cleaned)
    assert data.units == ["V", "V", "degC"]
    assert unbraid.read("out.edf").lengths == ([150, 325, 100] if pauses else [150, 425])
    if rate == 100:
        rewritten("in.edf", "out.fif", gain)
        assert unbraid.read("out.fif").units == ["V", "V", "degC", "%"]
    else:
        with pytest.raises(InputError, match="several rates"):
            rewritten("in.edf", "out.fif", gain)


@in_one_folder
@given(SEEDS, st.integers(300, 600), st.sampled_from([100, 62.5]), st.sampled_from(["fif", "edf"]))
def test_untouched_channels_events_and_breaks_come_back_exactly(seed, n_rows, rate, kind):
    rng = np.random.default_rng(seed)
    recorded, codes = 1e-7 * rng.integers(-9999, 9999, n_rows), rng.integers(0, 60_000, n_rows)
    info = mne.create_info([*NAMES, "EOG", "STI 014"], rate, ["eeg"] * 3 + ["eog", "stim"])
    raw = mne.io.RawArray(np.vstack([1e-5 * X[:n_rows].T, recorded, codes]), info, first_samp=seed)
    raw.set_annotations(mne.Annotations([0.8, 2.4], [0, 0.4], ["EDGE boundary", "tone"]))
    raw.save("in.fif", fmt="double", overwrite=True)
    data = rewritten("in.fif", f"out.{kind}", 0.5)
    back = mne.io.read_raw(f"out.{kind}")
    values = back.get_data(stop=n_rows)
    np.testing.assert_array_equal(values[4], codes)
    np.testing.assert_allclose(values[3], recorded, 1e-9, 1e-15)
    np.testing.assert_allclose(values[:3].T, 0.5e-5 * X[:n_rows], atol=1e-9)
    np.testing.assert_allclose(back.annotations.onset[:2] - back.first_time, [0.8, 2.4], atol=1e-5)
    again = unbraid.read(f"out.{kind}", columns="C*")
    assert (again.lengths, again.period, again.units) == (data.lengths, data.period, data.units)


@pytest.mark.parametrize(
    ("kind", "values", "is_bad", "cause"),
    [
        ("mag", 1e-13 * X[:, 0], False, "cannot hold"),
        ("eeg", 1e-5 * X[:, 0], False, "values of 'other'"),
        ("stim", 1e5 * np.arange(600), False, "cannot hold"),
        ("eeg", np.zeros(600), True, "marks of bad"),
    ],
)
def test_what_edf_cannot_hold_is_refused(kind, values, is_bad, cause):
    info = mne.create_info([*NAMES, "other"], 100, ["eeg"] * 3 + [kind])
    info["bads"] = ["other"] * is_bad
    mne.io.RawArray(np.vstack([1e-5 * X.T, values]), info).save("in.fif")
    with pytest.raises(InputError, match=f"{cause}.*Write FIF"):
        rewritten("in.fif", "out.edf", 1)
    assert [path.name for path in Path().iterdir()] == ["in.fif"]


@in_one_folder
@given(
    st.lists(st.integers(20, 150), min_size=1, max_size=4),
    st.sampled_from([0.004, 2, 600]),
    st.sampled_from(["csv", "parquet", "fif", "edf"]),
)
def test_a_tables_breaks_and_period_come_back(lengths, period, kind):
    rows = np.arange(sum(lengths)) + 50 * np.repeat(np.arange(len(lengths)), lengths)
    table = pd.DataFrame(X[: len(rows)], pd.Index(rows * period, name="time_s"), NAMES)
    table.to_csv("in.csv")
    if kind in ("fif", "edf"):
        rewritten("in.csv", f"out.{kind}", 1)
    else:
        with Path(f"out.{kind}").open("wb") as file:
            write_factors(file, kind, table.to_numpy(), NAMES, unbraid.read("in.csv").tables)
    back = unbraid.read(f"out.{kind}")
    assert (back.lengths, back.channels, back.period) == (lengths, NAMES, pytest.approx(period))
    np.testing.assert_allclose(np.vstack(back.arrays), table, 0, 1e-4 * (kind == "edf"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    data = unbraid.Recordings(X, NAMES, "Å", "2ps")
    quick(encoder="linear", smoothing=1).fit(data).save(path)
    return path


def test_breaks_that_no_time_shows_get_a_column(model):
    np.savez("in.npz", x=X, columns=NAMES, lengths=[200, 400])
    run(f"remove {model} in.npz --lengths lengths --factors 1 -o out.csv")
    back = unbraid.read("out.csv", group="recording")
    assert (back.lengths, back.channels) == ([200, 400], NAMES)


@pytest.mark.parametrize("name", ["cv.ptc", "cv.pt2"])
def test_an_export_states_what_it_takes_and_holds_no_path(model, name):
    assert "must be in Å" in run(f"export {model} -o {name}").stdout
    with zipfile.ZipFile(name) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for private in (Path(unbraid.__file__).parent, Path(torch.__file__).parent, Path.cwd()):
        assert str(private).encode() not in content
    extra = {"inputs.json": ""}
    if name == "cv.ptc":
        torch.jit.load(name, _extra_files=extra)
    else:
        torch.export.load(name, extra_files=extra)
    assert json.loads(extra["inputs.json"]) == {
        "channels": NAMES,
        "units": ["Å"] * 3,
        "period": 2e-12,
    }
    with pytest.warns(unbraid.UnbraidWarning, match="are in nm, but were fitted in Å"):
        unbraid.load(model).transform(unbraid.Recordings(X, NAMES, "nm"))


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("plane0", "plane0/F.npy"),
        ("plane0/F.npy", "plane0/iscell.npy"),
        ("phy/params.py", "phy/spike_times.npy"),
        ("days", "days/day=1/a.parquet"),
        ("days", "days/new.parquet"),
        ("long.fif", "long-1.fif"),
    ],
)
def test_no_output_replaces_a_part_of_an_input(model, given, output):
    parts = ["plane0/F.npy", "plane0/iscell.npy", "phy/params.py", "phy/spike_times.npy"]
    for path in map(Path, [*parts, "days/day=1/a.parquet", "long.fif", "long-1.fif"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("kept")
    said = run(f"remove {model} {given} --factors 1 -o {output} --force", 1).stderr
    assert "input" in said
    assert {path.read_text() for path in Path().rglob("*") if path.is_file()} == {"kept"}


def test_a_file_of_labels_is_an_input_too():
    np.save("x.npy", X)
    Path("run").mkdir()
    pd.DataFrame(X).to_csv("run/factors.csv")
    assert "is an input" in run("fit x.npy --color-by run/factors.csv -o run --force", 1).stderr


def test_an_output_that_another_command_holds_is_refused(model):
    from filelock import FileLock

    pd.DataFrame(X, columns=NAMES).to_csv("x.csv")
    Path("run").mkdir()
    with FileLock("run/.unbraid.lock"), FileLock(".out.csv.unbraid.lock"):
        for command in ("fit x.csv -o run", f"transform {model} x.csv -o out.csv"):
            assert "Another command is writing" in run(f"{command} --force", 1).stderr
    run("fit absent.csv -o new/run", 1)
    assert not Path("new").exists()
