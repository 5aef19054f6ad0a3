"""NWB files as pynwb writes and reads them."""

import json
import shutil
import sys
from datetime import UTC, datetime

import h5py
import numpy as np
import pynwb
import pytest
from commands import run
from pynwb.behavior import Position
from pynwb.ecephys import ElectricalSeries

import unbraid
from unbraid import InputError

RNG = np.random.default_rng(0)
STORED, PLACES = RNG.integers(-999, 999, (50, 3), "i2"), RNG.normal(size=(30, 2))
STAMPS = np.r_[0:10, 20:40] / 10
SPIKES = {7: [0.01, 0.12, 0.13], 3: [], 12: [0.26]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    file = pynwb.NWBFile("test", "1", datetime(2024, 1, 1, tzinfo=UTC))
    group = file.create_electrode_group("shank", "", "CA1", file.create_device("probe"))
    for number in (10, 11, 12, 13):
        file.add_electrode(id=number, group=group, location="CA1")
    scaling = {"conversion": 2e-6, "offset": 0.5, "channel_conversion": [1.0, 2.0, 4.0]}
    electrodes = file.create_electrode_table_region([3, 0, 1], "")
    timing = {"rate": 250.0, "starting_time": 8.0}
    file.add_acquisition(
        ElectricalSeries(name="lfp", data=STORED, electrodes=electrodes, **scaling, **timing)
    )
    position = Position()
    position.create_spatial_series("head", PLACES, reference_frame="corner", timestamps=STAMPS)
    file.create_processing_module("behavior", "").add(position)
    for number, times in SPIKES.items():
        file.add_unit(id=number, spike_times=times)
    with pynwb.NWBHDF5IO(path := tmp_path_factory.mktemp("nwb") / "x.nwb", "w") as sink:
        sink.write(file)
    return path


@pytest.mark.parametrize("key", ["lfp", "acquisition/lfp", "/acquisition/lfp/data"])
def test_a_series_has_its_gain_offset_rate_and_electrodes(path, key):
    data = unbraid.read(path, key=key)
    with pynwb.NWBHDF5IO(path) as source:
        series = source.read().acquisition["lfp"]
        np.testing.assert_allclose(data.arrays[0], series.get_data_in_units(), rtol=1e-12)
        np.testing.assert_allclose(data.clock()[1], series.get_timestamps())
    assert data.channels == ["electrode_13", "electrode_10", "electrode_11"]
    assert (data.units, data.period) == (["volts"] * 3, 0.004)
    assert unbraid.read(path, key=key, columns="0,2").channels == data.channels[::2]


def test_time_stamps_give_the_period_and_the_breaks(path):
    data = unbraid.read(path, key="head")
    np.testing.assert_array_equal(np.vstack(data.arrays), PLACES)
    assert (data.channels, data.lengths, data.period_assumption) == (["x", "y"], [10, 20], None)
    assert data.period == pytest.approx(0.1)


def test_units_are_binned(path, monkeypatch):
    data = unbraid.read(path, bin="100ms")
    assert data.channels == ["7", "3", "12"]
    assert data.arrays[0].tolist() == [[1, 0, 0], [2, 0, 0], [0, 0, 1]]
    with pytest.raises(InputError, match=r"4 spikes of 3 units.*--bin"):
        unbraid.read(path, key="units")
    monkeypatch.setitem(sys.modules, "pynwb", None)
    with pytest.raises(InputError, match=r"unbraid\[nwb\]"):
        unbraid.read(path, bin="100ms")
    assert unbraid.read(path, key="lfp").period == 0.004


def test_inspect_lists_what_the_file_holds(path):
    assert json.loads(run(f"inspect {path} --json").stdout)["contents"] == {
        "acquisition/lfp": "ElectricalSeries (50, 3) at 250 Hz",
        "processing/behavior/Position/head": "SpatialSeries (30, 2)",
        "units": "4 spikes of 3 units",
    }
    assert "units: 4 spikes" in run(f"fit {path} -o {path.parent / 'run'}", 1).stderr


def test_the_only_series_of_channels_needs_no_key(path, tmp_path):
    with h5py.File(copy := shutil.copy(path, tmp_path), "r+") as file:
        del file["processing/behavior"]
    found = json.loads(run(f"inspect {copy} --json").stdout)
    assert (found["rows"], list(found["contents"])) == (50, ["acquisition/lfp", "units"])


def test_a_unit_is_missing_outside_its_observed_intervals(tmp_path):
    file = pynwb.NWBFile("test", "1", datetime(2024, 1, 1, tzinfo=UTC))
    file.add_unit(
        spike_times=[0.05, 0.31, 0.95], obs_intervals=[[0.0, 0.25], [0.25, 0.4], [0.8, 1]]
    )
    file.add_unit(spike_times=[0.11], obs_intervals=[[0.1, 0.35]])
    with pynwb.NWBHDF5IO(tmp_path / "x.nwb", "w") as sink:
        sink.write(file)
    data = unbraid.read(tmp_path / "x.nwb", bin="100ms")
    assert (data.lengths, data._missing) == ([4, 2], "impute")
    expected = [[1, 0, 0, 1, 0, 1], [np.nan, 1, 0, np.nan, np.nan, np.nan]]
    np.testing.assert_array_equal(np.vstack(data.arrays).T, expected)


def test_invalid_times_are_left_out_of_the_series_that_they_name_and_of_units(tmp_path):
    file = pynwb.NWBFile("test", "1", datetime(2024, 1, 1, tzinfo=UTC))
    series = [pynwb.TimeSeries(name=name, data=STORED, unit="V", rate=10.0) for name in "ab"]
    for one in series:
        file.add_acquisition(one)
    file.add_invalid_time_interval(1.0, 1.5, timeseries=series)
    file.add_invalid_time_interval(3.0, 4.0, timeseries=series[:1])
    with pynwb.NWBHDF5IO(tmp_path / "x.nwb", "w") as sink:
        sink.write(file)
    data = unbraid.read(tmp_path / "x.nwb", key="a")
    np.testing.assert_array_equal(np.vstack(data.arrays), STORED[np.r_[0:10, 15:30, 40:50]])
    assert (data.lengths, unbraid.read(tmp_path / "x.nwb", key="b").lengths) == (
        [10, 15, 10],
        [10, 35],
    )

    file = pynwb.NWBFile("test", "1", datetime(2024, 1, 1, tzinfo=UTC))
    file.add_unit_column("quality", "")
    for quality in ("good", "noise"):
        file.add_unit(spike_times=np.arange(10) / 10 + 0.05, quality=quality)
    file.add_invalid_time_interval(0.25, 0.5)
    with pynwb.NWBHDF5IO(tmp_path / "y.nwb", "w") as sink:
        sink.write(file)
    data = unbraid.read(tmp_path / "y.nwb", bin="100ms")
    assert (data.lengths, data.channels) == ([2, 5], ["0"])


def test_time_stamps_that_do_not_fit_are_refused_or_show_a_transposed_series(path, tmp_path):
    name = "processing/behavior/Position/head/data"
    for values in (PLACES[:-1], PLACES.T):
        with h5py.File(copy := shutil.copy(path, tmp_path), "r+") as file:
            del file[name]
            file[name] = values
        if len(values) == 29:
            with pytest.raises(InputError, match=r"29 rows, but .*timestamps' has 30 times"):
                unbraid.read(copy, key="head")
    np.testing.assert_array_equal(np.vstack(unbraid.read(copy, key="head").arrays), PLACES)


def test_suite2p_s_curation_and_padding(tmp_path):
    traces = RNG.uniform(1, 2, (30, 3)) * (np.arange(30) < 29)[:, None]
    with h5py.File(path := tmp_path / "x.nwb", "w") as file:
        file.update({"cells/id": np.arange(5), "cells/iscell": np.c_[[1, 1, 1, 0, 1], np.ones(5)]})
        for kind in ("Fluorescence", "Deconvolved"):
            series = file.create_group(f"ophys/{kind}/plane1")
            series.update(data=traces, rois=[2, 3, 4], starting_time=0.0)
            series.attrs["neurodata_type"] = "RoiResponseSeries"
            series["rois"].attrs["table"], series["starting_time"].attrs["rate"] = (
                file["cells"].ref,
                5,
            )
    data = unbraid.read(path, key="Deconvolved/plane1")
    assert data.channels == ["roi_2", "roi_4"]
    np.testing.assert_array_equal(data.arrays[0], traces[:29, ::2])
