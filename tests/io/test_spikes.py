"""Spike times in arrays, tables and Phy's folders, against NumPy's histogram."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run
from hypothesis import given
from hypothesis import strategies as st
from planted import quick

import unbraid
from unbraid import InputError, Recordings

RNG = np.random.default_rng(0)
SAMPLES, UNITS = np.sort(RNG.integers(0, 600_000, 4000)), RNG.choice([2, 10, 11, 30], 4000)
TIMES = SAMPLES / 30_000
COUNTS = pd.crosstab(SAMPLES // 1500, UNITS).reindex(range(400), fill_value=0)


@given(st.lists(st.tuples(st.integers(-300, 3000), st.integers(0, 4)), min_size=1, max_size=60))
def test_each_spike_is_in_its_bin_also_on_an_edge(spikes):
    ticks, units = np.array(spikes).T
    data = Recordings.from_spikes(ticks / 100, units, "50ms")
    first = 0 if 0 <= ticks.min() / 100 <= np.ptp(ticks / 100) / 10 else ticks.min() // 5
    expected = pd.crosstab(ticks // 5, units).reindex(range(first, ticks.max() // 5 + 1))
    np.testing.assert_array_equal(data.arrays[0], expected.fillna(0))
    assert (data.channels, data.period) == ([*map(str, expected)], 0.05)


def test_counts_outgrow_a_byte_and_take_little_memory():
    assert Recordings.from_spikes(np.zeros(70_000), ["a"] * 70_000, 1).arrays[0] == 70_000
    times, units = RNG.uniform(0, 100, 3_000_000), RNG.integers(0, 100, 3_000_000)
    tracemalloc.start()
    (counts,) = Recordings.from_spikes(times, units, "10ms").arrays
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.sum(), counts.dtype) == (len(times), np.uint8)
    assert peak < times.nbytes


@pytest.mark.parametrize(
    ("times", "units", "width", "message"),
    [
        ([1, 2], [1], "1s", "one time and one id for each"),
        ([1, np.nan], [1, 1], "1s", "spike 1 .* has the time nan"),
        ([1, 2], [1, np.nan], "1s", "spike 1 has no unit"),
        ([], [], "1s", "no spikes"),
        ([0, 3600], [1, 2], "1ns", "past the limit.*wider bin"),
        ([1, 2], [1, 2], "wide", "no duration"),
    ],
)
def test_bad_spikes(times, units, width, message):
    with pytest.raises(InputError, match=message):
        Recordings.from_spikes(times, units, width)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"time": TIMES, "unit": UNITS}, {}),
        ({"cluster_id": UNITS, "amplitude": RNG.normal(size=4000), "spike_time": TIMES}, {}),
        ({"neuron": UNITS, "time_ms": SAMPLES / 30}, {}),
        ({"sample": SAMPLES, "unit": UNITS}, {"period": 1 / 30_000}),
        ({"when": TIMES, "who": UNITS}, {"time": "when", "pivot": "who"}),
        ({0: UNITS, 1: TIMES}, {}),
    ],
)
def test_a_table_of_spikes_in_any_order(here, columns, options):
    table = pd.DataFrame(columns).sample(frac=1, random_state=0)
    table.to_csv("x.csv", index=False, header=0 not in columns)
    data = unbraid.read("x.csv", bin="50ms", **options)
    np.testing.assert_array_equal(data.arrays[0], COUNTS)
    assert (data.channels, data.period) == (["2", "10", "11", "30"], 0.05)


@pytest.mark.parametrize("header", [["time", "unit"], ["t", "id"], False])
def test_without_a_bin_one_is_suggested(here, header):
    pd.DataFrame({"a": TIMES, "b": UNITS}).to_csv("x.csv", index=False, header=header)
    with pytest.raises(InputError, match=r"4,000 spikes of 4 units over 20 s.*--bin 50ms"):
        unbraid.read("x.csv")


def test_times_in_samples_need_their_unit(here):
    pd.DataFrame({"time": SAMPLES, "unit": UNITS}).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match=r"whole numbers.*--period"):
        unbraid.read("x.csv", bin="50ms")


@pytest.fixture
def phy(here):
    Path("phy").mkdir()
    np.save("phy/spike_times.npy", SAMPLES.astype("u8")[:, None])
    np.save("phy/spike_clusters.npy", UNITS.astype("i4"))
    np.save("phy/spike_templates.npy", 0 * UNITS)
    lines = ["open('ran', 'w')", r"dat_path = 'C:\Users\x.bin'", "sample_rate = 30000.  # Hz"]
    Path("phy/params.py").write_text("\n".join(lines))
    Path("phy/cluster_group.tsv").write_text("cluster_id\tgroup\n2\tgood\n11\tnoise\n30\tmua\n")


def test_phy_leaves_out_noise_and_runs_nothing(phy):
    for path in ("phy", "phy/params.py", "phy/spike_times.npy"):
        data = unbraid.read(path, bin="50ms")
        np.testing.assert_array_equal(data.arrays[0], COUNTS[[2, 10, 30]])
        assert "(marked noise): '11'" in data.notes[0]
    assert not Path("ran").exists()
    Path("phy/params.py").unlink()
    with pytest.raises(InputError, match=r"lacks params\.py.*--period"):
        unbraid.read("phy", bin="50ms")
    assert unbraid.read("phy", bin="50ms", period=1 / 30_000).lengths == [400]


def test_the_commands_keep_the_bin_and_write_its_time(phy):
    assert "--bin 100ms" in run("fit phy -o run", 1).stderr
    found = json.loads(run("inspect phy --bin 20ms --json").stdout)
    assert (found["files"][0]["time_step"], found["units"]) == (0.02, ["spikes"] * 3)
    run("fit phy --bin 20ms -n 2 --steps 20 --lag 1 -o run")
    run("transform run phy -o again.csv")
    written = pd.read_csv("run/factors.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written)
    np.testing.assert_allclose(written["time"], 0.02 * np.arange(1000))


def test_the_units_and_the_span_can_be_given():
    data = Recordings.from_spikes(TIMES, UNITS, "50ms", units=[30, "7", 2.0], start=5, stop=10.02)
    assert data.channels == ["30", "7", "2"]
    expected = COUNTS.reindex(columns=[30, 7, 2], fill_value=0)[100:200]
    np.testing.assert_array_equal(data.arrays[0], expected)
    assert Recordings.from_spikes([], [], "1s", units=[1], start=-0.5, stop=2.5).lengths == [3]
    for options, cause in (
        ({"units": [2, 2]}, "each of them once"),
        ({"units": ["unit 2"]}, "no spike is of the units"),
        ({"start": 9, "stop": 8}, "no bin"),
        ({"start": "5s"}, "numbers of seconds"),
    ):
        with pytest.raises(InputError, match=cause):
            Recordings.from_spikes(TIMES, UNITS, "50ms", **options)


def test_a_unit_may_be_silent_throughout_a_stretch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = quick(smoothing=4).fit(Recordings.from_spikes(TIMES, UNITS, "50ms"))
    times, units = TIMES[UNITS != 11][:60], UNITS[UNITS != 11][:60]
    listed = Recordings.from_spikes(times, units, "50ms", units=model.feature_names_in_)
    expected = model.transform(listed)
    np.testing.assert_array_equal(
        model.transform(Recordings.from_spikes(times, units, 0.05)), expected
    )
    model.save("model")
    pd.DataFrame({"time_s": times, "unit": units}).to_csv("x.csv", index=False)
    assert "lacks '11', taken as silent" in run("transform model x.csv --bin 50ms -o f.npy").stderr
    np.testing.assert_array_equal(np.load("f.npy"), expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cluster_group.tsv", "\ufeffcluster_id\tgroup\r\n2.0\tgood\r\n11.0\tNoise \r\n"),
        ("cluster_groups.csv", "cluster_id,group\n011, noise\n"),
        (
            "cluster_info.tsv",
            "\tamp\tid\tKSLabel\tgroup\n0\t1.5\t11\tgood\tnoise\n1\t2\t2\tnoise\tmua\n",
        ),
    ],
)
def test_phy_s_labels_hold_however_the_ids_are_spelt(phy, name, text):
    Path("phy/cluster_group.tsv").write_text("cluster_id\tKSLabel\n11\tgood\n")
    Path("phy", name).write_text(text, "utf-8", newline="")
    assert unbraid.read("phy", bin="50ms").channels == ["2", "10", "30"]
