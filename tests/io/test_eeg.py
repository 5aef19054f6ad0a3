"""EEG files and MNE's objects, against MNE itself."""

import sys
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from commands import run
from planted import planted, quick

import unbraid
from unbraid import InputError

pytestmark = pytest.mark.usefixtures("here")
mne.set_log_level("error")
NAMES, RATE = ["Fz", "Cz", "Pz", "Oz"], 100
VOLTS = 1e-5 * planted(1000, 2, n_channels=4)[1]
GOOD = np.r_[0:200, 250:1000]


@pytest.fixture
def raw():
    """With a trigger channel, a bad channel, a bad span and an event. It begins at 3 s."""
    info = mne.create_info([*NAMES, "STI 014"], RATE, ["eeg"] * 4 + ["stim"])
    made = mne.io.RawArray(np.vstack([VOLTS.T, np.arange(1000) % 90 == 0]), info, first_samp=300)
    made.info["bads"] = ["Oz"]
    return made.set_annotations(mne.Annotations([2, 6], [0.5, 1], ["BAD_blink", "tone"]))


@pytest.mark.parametrize("name", ["x.edf", "x.vhdr", "x.set", "x_raw.fif", "x_raw.fif.gz"])
def test_each_format_gives_mnes_values_names_and_period(name):
    made = mne.io.RawArray(VOLTS.T, mne.create_info(NAMES, RATE, "eeg"))
    made.save(name) if ".fif" in name else made.export(name)
    data = unbraid.read(name)
    np.testing.assert_array_equal(data.arrays[0], mne.io.read_raw(name).get_data().T)
    np.testing.assert_allclose(data.arrays[0], VOLTS, atol=1e-8)
    assert (data.channels, data.units, data.period) == (NAMES, ["V"] * 4, 0.01)


def test_triggers_and_what_is_marked_bad_are_left_out_with_a_note(raw):
    raw.annotations.append(raw.first_time + 8, 0, "EDGE boundary")
    raw.save("x_raw.fif", fmt="double")
    data = unbraid.read("x_raw.fif")
    assert (data.channels, data.lengths) == (NAMES[:3], [200, 550, 200])
    np.testing.assert_array_equal(np.vstack(data.arrays), VOLTS[GOOD, :3])
    for note in ("(trigger): 'STI 014'", "(marked bad): 'Oz'", "50 rows (500 ms)"):
        assert note in "".join(data.notes)
    assert unbraid.read("x_raw.fif", columns="Cz,Oz").channels == ["Cz", "Oz"]


def test_the_estimator_takes_raw_and_keeps_its_samples_in_place(raw):
    pieces = [VOLTS[:200, :3], VOLTS[250:, :3]]
    model, plain = quick().fit(raw), quick().fit(pieces)
    assert model.feature_names_in_.tolist() == NAMES[:3]
    factors = model.transform(raw.copy().reorder_channels(raw.ch_names[::-1]))
    np.testing.assert_array_equal(factors[GOOD], np.vstack(plain.transform(pieces)))
    assert np.isnan(factors[200:250]).all()
    assert np.isnan(model.score_samples(raw)).sum() == 50
    expected = raw.get_data()
    expected[:3, GOOD] = np.vstack(plain.remove(pieces, 0)).T
    np.testing.assert_array_equal(model.remove(raw, 0).get_data(), expected)
    assert unbraid.diagnose(model, raw).period == 0.01
    with pytest.raises(InputError, match="lacks the channels 'Cz'"):
        model.transform(raw.drop_channels("Cz"))


def test_each_epoch_is_a_recording(raw):
    epochs = mne.make_fixed_length_epochs(raw, 1.0)  # which drops the one with the bad span
    trials = list(epochs.get_data(NAMES[:3]).transpose(0, 2, 1))
    model, plain = quick().fit(epochs), quick().fit(trials)
    np.testing.assert_array_equal(model.transform(epochs), np.vstack(plain.transform(trials)))
    cleaned = model.remove(epochs, 1).get_data(NAMES[:3]).transpose(0, 2, 1)
    np.testing.assert_array_equal(cleaned, plain.remove(trials, 1))
    epochs.save("x-epo.fif", fmt="double")
    np.testing.assert_array_equal(unbraid.read("x-epo.fif").arrays, trials)
    epochs.load_data().pick(NAMES[:3]).export("x.set")
    np.testing.assert_allclose(unbraid.read("x.set").arrays, trials, atol=1e-10)


def test_from_file_to_report_and_back_to_a_cleaned_file(raw):
    raw.save("x_raw.fif")
    run("fit x_raw.fif -n 2 --steps 20 --lag 1 -o run")
    np.testing.assert_allclose(pd.read_csv("run/factors.csv")["time"], GOOD / RATE)
    expected = unbraid.load("run/model.safetensors").remove(raw, 0).get_data()
    run("remove run x_raw.fif --factors 1 -o clean_raw.fif")
    cleaned = mne.io.read_raw("clean_raw.fif")
    assert (cleaned.ch_names, cleaned.info["sfreq"]) == (raw.ch_names, RATE)
    assert list(cleaned.annotations.description) == ["BAD_blink", "tone"]
    np.testing.assert_allclose(cleaned.get_data()[:4], expected[:4], atol=1e-8)
    pd.DataFrame(VOLTS, columns=NAMES).to_csv("x.csv", index=False)
    assert "--period" in run("remove run x.csv --factors 1 -o table_raw.fif", 1).stderr
    run("remove run x.csv --factors 1 --period 10ms -o table_raw.fif")
    np.testing.assert_allclose(
        mne.io.read_raw("table_raw.fif").get_data()[:, GOOD], expected[:3, GOOD], atol=1e-9
    )
    assert not list(Path().glob(".*"))


def test_what_is_missing_is_named(raw, monkeypatch):
    raw.pick(NAMES).export("x.vhdr")
    assert unbraid.read("x.eeg").channels == NAMES
    Path("x.eeg").unlink()
    with pytest.raises(InputError, match=r"x\.vhdr needs a file that is not there.*x\.eeg"):
        unbraid.read("x.vhdr")
    Path("x.edf").write_text("no EDF")
    with pytest.raises(InputError, match=r"x\.edf is damaged"):
        unbraid.read("x.edf")
    with pytest.raises(InputError, match="--bin is for spikes"):
        unbraid.read("x.edf", bin="1s")
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(InputError, match=r"pip install 'unbraid\[eeg\]'"):
        unbraid.read("x.edf")


def test_a_file_that_is_cut_short_has_a_note(raw):
    raw.pick(NAMES).export("x.edf")
    Path("x.edf").write_bytes(Path("x.edf").read_bytes()[:-1500])
    assert "does not match the file size" in "".join(unbraid.read("x.edf").notes)


def test_a_channel_that_a_new_recording_marks_bad_is_missing():
    good = mne.io.RawArray(VOLTS.T, mne.create_info(NAMES, RATE, "eeg"))
    model, later = quick().fit(good), good.copy().apply_function(lambda x: x[::-1], ["Cz"])
    later.info["bads"] = ["Cz"]
    found = model.transform(later)
    model.save("model")
    later.save("x_raw.fif", fmt="double")
    assert "marked bad, and so missing: 'Cz'" in run("transform model x_raw.fif -o f.npy").stderr
    holed = pd.DataFrame(VOLTS, columns=NAMES).assign(Cz=np.nan)
    for same in (np.load("f.npy"), model.set_params(missing="impute").transform(holed)):
        np.testing.assert_allclose(found, same, atol=1e-4)
    with pytest.raises(InputError, match="marks 'Cz' as bad"):
        model.set_params(missing="gap").transform(later)
    assert list(quick().fit([later, good]).feature_names_in_) == ["Fz", "Pz", "Oz"]
    assert quick(missing="impute").fit([later, good]).n_features_in_ == 4


def test_a_factor_is_removed_from_an_evoked_response_as_from_its_rows():
    info = mne.create_info(NAMES, RATE, "eeg")
    model = quick(encoder="linear", smoothing=1).fit(mne.io.RawArray(VOLTS.T, info))
    evoked = mne.EvokedArray(VOLTS[:100].T.copy(), info, tmin=-0.2, nave=7)
    cleaned = model.remove(evoked, [0])
    assert (cleaned.nave, cleaned.times[0]) == (7, -0.2)
    np.testing.assert_allclose(
        cleaned.data.T, model.remove(pd.DataFrame(VOLTS[:100], columns=NAMES), 0)
    )
    np.testing.assert_array_equal(evoked.data.T, VOLTS[:100])


def test_the_report_of_electrodes_has_scalp_maps_and_spectra(blank_figures):
    mne.io.RawArray(VOLTS.T, mne.create_info(NAMES, RATE, "eeg")).export("x.edf")
    places = unbraid.read("x.edf")._places
    assert places[0, 1] > 0 > places[3, 1]  # Fz is in front, and Oz behind
    run("fit x.edf -n 2 --encoder linear --figures svg -o run")
    assert Path("run/report.html").read_text("utf-8").count('alt="The scalp map of') == 2
    assert Path("run/figure-factor-2-spectrum.svg").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_pause_in_an_edf_is_a_break_and_later_marks_stay_with_their_samples(encoding):
    from unbraid.io.readers.lab.eeg import opened

    both = zip(1e5 * VOLTS[:500].T, NAMES, strict=True)
    text = "BAD ferm" + "X" * len("é".encode(encoding))
    signals = [edfio.EdfSignal(one, RATE, label=name) for one, name in both]
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(8.5, 0.2, text)]).write("x.edf")
    content = Path("x.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
    content = content.replace(text.encode(), "BAD fermé".encode(encoding))
    for old, new in ((b"+4", b"+9"), (b"+3", b"+8")):
        content = content.replace(old + b"\x14\x14", new + b"\x14\x14")
    Path("x.edf").write_bytes(content)
    data = unbraid.read("x.edf")
    assert (data.lengths, [one[0] for one in data.times]) == ([300, 50, 130], [0, 8, 8.7])
    assert "BAD fermé" in opened(Path("x.edf")).annotations.description


@pytest.mark.parametrize("before", [100, 101])
@pytest.mark.parametrize("mark", ["boundary", "-99"])
def test_a_boundary_between_two_samples_cuts_there(before, mark):
    made = mne.io.RawArray(VOLTS.T, mne.create_info(NAMES, 128, "eeg"))
    made.set_annotations(mne.Annotations([(before - 0.5) / 128], [0], [mark])).export("x.set")
    assert unbraid.read("x.set").lengths == [before, 1000 - before]


def test_projectors_count_alike_in_a_raw_its_file_and_its_epochs():
    made = mne.io.RawArray(VOLTS.T, mne.create_info(NAMES, RATE, "eeg"))
    made.set_eeg_reference(projection=True).save("x_raw.fif", fmt="double")
    referenced = pd.DataFrame(VOLTS - VOLTS.mean(1, keepdims=True), columns=NAMES)
    np.testing.assert_allclose(unbraid.read("x_raw.fif").arrays[0], referenced, atol=1e-11)
    model, epochs = quick(encoder="linear", smoothing=1), mne.make_fixed_length_epochs(made, 2.0)
    np.testing.assert_allclose(model.fit(made).transform(epochs), model.transform(made), atol=1e-4)
    cleaned = model.remove(made, 0)
    assert (made.proj, cleaned.proj) == (False, False)
    expected = model.remove(referenced, 0)
    np.testing.assert_allclose(cleaned.apply_proj().get_data().T, expected, atol=1e-10)


def test_system_channels_are_left_out_and_any_name_of_a_fif_will_do():
    kinds = ["mag", "grad", "eog", "chpi", "ias", "syst", "exci", "ref_meg"]
    info, values = mne.create_info(kinds, RATE, kinds), np.tile(VOLTS.T, (2, 1))
    mne.EpochsArray(values.reshape(8, 10, 100).swapaxes(0, 1), info).save("trials.fif")
    mne.EvokedArray(values, info).save("mean.fif")
    for name, lengths in (("trials.fif", [100] * 10), ("mean.fif", [1000])):
        data = unbraid.read(name)
        assert (data.channels, data.lengths) == (kinds[:3], lengths)
    mne.write_events("events.fif", np.array([[1, 0, 1]]))
    with pytest.raises(InputError, match="holds MNE's 'events'"):
        unbraid.read("events.fif")
