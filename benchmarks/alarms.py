"""Alarms at the defaults, beside a Hotelling chart of all channels; and the speed of a stream.

    python benchmarks/alarms.py [DATA_FOLDER] [--only plant,faults,sensors,rates,stream] [--seeds 3]

Every threshold is set for one false alarm in a hundred ordinary rows that the fit has not seen.
"""

import argparse
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common.shown import header, row
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import unbraid
from unbraid.datasets._lifelike import WORLDS, noisy_sensors

FALSE_ALARMS = 0.01
Scorer = Callable[[np.ndarray], np.ndarray]


def hotelling(training: np.ndarray) -> Scorer:
    mean, deviation = training.mean(0), training.std(0).clip(min=1e-12)
    fitted = EmpiricalCovariance().fit((training - mean) / deviation)
    return lambda rows: -fitted.mahalanobis((rows - mean) / deviation)


def plant(folder: Path, seed: int) -> dict[str, float]:
    """The Tennessee Eastman plant: 21 runs, each with a fault from row 160 on."""
    data, found = np.load(folder / "plant/tennessee_eastman.npz"), {}
    model = unbraid.ContrastiveICA(6, random_state=seed).fit(data["normal"])
    for name, score in (("unbraid", model.score_samples), ("Hotelling", hotelling(data["normal"]))):
        threshold = np.quantile(score(data["calibration"]), FALSE_ALARMS)
        alarms = np.array([score(run) < threshold for run in data["faults"]])
        found[f"{name}: faulty rows caught, %"] = 100 * alarms[:, 160:].mean()
        found[f"{name}: false alarms, %"] = 100 * alarms[:, :160].mean()
    return found


def faults(folder: Path, seed: int) -> dict[str, float]:
    """The pump's 34 runs with real faults. By their authors' protocol, each is fitted on its first
    400 rows. The rig drifts after those, so the measure is one that needs no threshold."""
    areas = []
    for path in sorted(folder.glob("pump/faults/*/*.csv")):
        table = pd.read_csv(path, sep=";", index_col=0)
        x, is_fault = table.iloc[:, :8].to_numpy(), table["anomaly"].to_numpy()[400:]
        model = unbraid.ContrastiveICA(3, random_state=seed).fit(x[:400])
        scorers = model.score_samples, hotelling(x[:400])
        areas.append([100 * roc_auc_score(is_fault, -score(x)[400:]) for score in scorers])
    names = (f"{name}: area under the ROC curve, %" for name in ("unbraid", "Hotelling"))
    return dict(zip(names, np.mean(areas, 0), strict=True))


def sensors(folder: Path, seed: int) -> dict[str, float]:
    """One of the pump's sensors reads 6 deviations too high or too low: in every twentieth row, or
    from some row on. The rig warms up throughout, so blocks of time take turns to train."""
    x = pd.read_csv(folder / "pump/anomaly-free.csv", sep=";", index_col=0).to_numpy()
    blocks, found = np.array_split(x, 30), {}
    model = unbraid.ContrastiveICA(3, random_state=seed).fit(blocks[::2])
    for kind, rows in (("spikes", slice(10, None, 20)), ("an offset", slice(100, None))):
        named = []
        for at, sign in np.ndindex(x.shape[1], 2):
            faulty = [block.copy() for block in blocks[1::2]]
            for block in faulty:
                block[rows, at] += (6, -6)[sign] * x[:, at].std()
            parts = np.vstack([one[rows] for one in model.contributions(faulty)])
            named.append(100 * np.mean(parts.argmax(1) == at))
        found[f"Rows of {kind} that name the sensor, % for the worst one"] = min(named)
    return found


def rates(_: Path | None, seed: int) -> dict[str, float]:
    """The model's own threshold, on the next 20,000 rows of a lifelike world; and on those with an
    offset of one deviation in a channel."""
    found = {}
    for name in ("noise", "drift", "place-cells", "rhythms", "linear-mix"):
        true, x = WORLDS[name](60_000, np.random.default_rng(seed))
        model = unbraid.ContrastiveICA(true.shape[1], random_state=seed).fit(x[:40_000])
        threshold, offset = model.alarm_threshold(FALSE_ALARMS), np.eye(x.shape[1])[0] * x.std(0)
        for measure, rows in (("false alarms", x[40_000:]), ("caught", x[40_000:] + offset)):
            found[f"{name}: {measure}, %"] = 100 * np.mean(model.score_samples(rows) < threshold)
    return found


def stream(_: Path | None, seed: int) -> dict[str, float]:
    """One row of 100 channels, as a multiple of the time that `PCA.transform` takes for it."""
    x = noisy_sensors(20_000, np.random.default_rng(seed), n_channels=100).channels
    model, pca = unbraid.ContrastiveICA(4, random_state=seed).fit(x), PCA(4).fit(x)
    rows = x[:1000, None]
    holed = np.where(np.random.default_rng(seed).random(rows.shape) < 0.2, np.nan, rows)

    def seconds(call: Callable, given: np.ndarray) -> float:
        return timeit.timeit(lambda: [call(one) for one in given], number=1)

    calls = {
        "A row": partial(seconds, model.stream().update, rows),
        "A row with a fifth of its cells missing": partial(
            seconds, model.set_params(missing="impute").stream().update, holed
        ),
    }
    return {
        f"{name}, over PCA": np.median([call() / seconds(pca.transform, rows) for _ in range(5)])
        for name, call in calls.items()
    }


CASES = {"plant": plant, "faults": faults, "sensors": sensors, "rates": rates, "stream": stream}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header("Case", "Measure", "Each seed")
    names = options.only or (",".join(CASES) if options.folder else "rates,stream")
    for name in names.split(","):
        results = [CASES[name](options.folder, seed) for seed in range(options.seeds)]
        for measure in results[0]:
            row(name, measure, ", ".join(f"{one[measure]:.1f}" for one in results))


if __name__ == "__main__":
    main()
