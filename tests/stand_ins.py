"""Small planted recordings, in the formats of the example data."""

import hashlib

import numpy as np
import pandas as pd
from scipy.io import savemat

from unbraid.datasets import _examples
from unbraid.datasets._walks import random_walk


def write_examples(folder, monkeypatch):
    """Their checksums take the place of the real files'. Returns what each file holds."""
    rng = np.random.default_rng(0)
    heading = rng.normal(scale=0.2, size=(3000, 1)).cumsum(0) % (2 * np.pi)
    spikes = rng.poisson(4 * np.exp(2 * np.cos(heading - np.arange(19) / 3) - 2)).astype(np.uint8)
    heading[5] = np.nan
    for name, values in (
        ("full_neuron_firing_per_bin", spikes),
        ("angle_per_temporal_bin", heading),
    ):
        savemat(folder / f"{name}.mat", {name: values})

    rows = np.arange(1300)[:, None]
    hearts = np.exp(-np.square((rows % [180, 110] - 30) / [3, 2])) * [10, 2]
    leads = hearts @ [[1, -1, 2, 1, 1, 4, 5, 3], [1, 2, -1, 1, 0, 0, 0, 0]]
    leads += rng.normal(scale=0.2, size=leads.shape)
    np.savetxt(folder / "foetal_ecg.dat", np.hstack([0.002 * rows, leads]), delimiter="\t")

    angles = 3 * random_walk(600, 2, 1.0, 0.1, rng)
    distances = np.cos(angles @ rng.normal(size=(2, 4))) + rng.normal(2, 0.01, (600, 4))
    columns = np.hstack([rows[:600], angles, distances, angles[:, :1]])
    fields = "FIELDS time phi psi d_2_5 d_2_6 d_2_7 d_5_6 opes.bias"
    np.savetxt(folder / "COLVAR", columns, header=fields, comments="#! ")

    sensors = random_walk(900, 1, 1.0, 0.02, rng) + rng.normal(scale=0.05, size=(900, 4))
    dates = pd.date_range("2020-02-08", periods=900, freq="s", name="datetime")
    names = ["Current", "Pressure", "Thermocouple", "Voltage"]
    pd.DataFrame(sensors, dates, names).to_csv(folder / "anomaly-free.csv", sep=";")
    is_fault = rows[:200] // 50 == 2
    for number in range(5, 10):
        run = pd.DataFrame(sensors[:200] + is_fault * [1, 0, 0, 0], dates[:200], names)
        run = run.assign(anomaly=1.0 * is_fault[:, 0], changepoint=0.0).shift(number, freq="840s")
        run.to_csv(folder / f"{number}.csv", sep=";")

    blinks = 300 * np.exp(-np.square((np.arange(4000)[:, None] % 400 - 200) / 8))
    brain = 20 * random_walk(4000, 8, 1.0, 0.3, rng) @ rng.normal(size=(8, 8))
    eeg = (brain + blinks / np.arange(1, 9)).astype("<f4")
    eeg.tofile(folder / "eeglab_data.fdt")
    electrodes = enumerate(["FPz", "F4", "T8", "P4", "Oz", "P3", "T7", "F3"])
    lines = (f"{at + 1}\t{45 * at}\t{0.2 + at / 30}\t{name}\n" for at, name in electrodes)
    (folder / "eeglab_chan32.locs").write_text("".join(lines))

    for name, (home, _) in _examples.FILES.items():
        checksum = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        monkeypatch.setitem(_examples.FILES, name, (home, checksum))
    return {
        "head_direction": spikes,
        "fetal_ecg": leads,
        "alanine": distances,
        "pump": sensors,
        "eeg": eeg,
    }
