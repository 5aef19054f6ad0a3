"""The step after the factors: a rebuilt signal, an alarm, an angle and a cleaned ECG.

    python benchmarks/uses.py [DATA_FOLDER] [--only planted,heading] [--seeds 3]

Fits have their default settings, and are told only the number of factors.
"""

import argparse
from pathlib import Path

import numpy as np
from common.shown import header, row
from scipy.signal import find_peaks
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor

import unbraid
from unbraid.datasets import Mixing
from unbraid.datasets._walks import random_walk
from unbraid.metrics._identifiability import match
from unbraid.preprocessing import Counts

ABDOMINAL = slice(0, 5)  # the leads; the other three are on the chest


def planted(_: Path | None, seed: int) -> dict[str, float]:
    """Three walks in 12 channels with 2% noise; fitted on 16,000 rows and tried on 4000 more."""
    rng = np.random.default_rng(seed)
    true = 2 * random_walk(20_000, 3, 1.0, 0.05, rng) - 1
    x = Mixing(3, 12, random_state=rng)(true)
    x += 0.02 * x.std(0) * rng.normal(size=x.shape)
    model = unbraid.ContrastiveICA(3, random_state=seed).fit(x[:16_000])
    new, factors = x[16_000:], model.transform(x[16_000:])
    left = []
    for at, column in enumerate(match(true[16_000:], factors)[0]):
        before, after = (
            _moved_by(true[16_000:], at, channels / x.std(0))
            for channels in (new, model.remove(new, [column]))
        )
        left.append(after / before)
    threshold, caught = np.quantile(model.score_samples(new), 0.01), []
    for channel in np.eye(12):
        faults = 6 * x.std(0) * channel * rng.choice([-1, 1], (len(new), 1))
        scores = model.score_samples(new + faults * (np.arange(len(new)) % 25 == 0)[:, None])
        caught.append(np.mean(scores[::25] < threshold))
    return {
        "R² of rebuilt rows": r2_score(new, model.inverse_transform(factors)),
        "Most of a removed factor's variance that is left": max(left),
        "Faults caught, in the worst channel": min(caught),
    }


def _moved_by(true: np.ndarray, at: int, channels: np.ndarray) -> float:
    """The channels' variance that one true factor alone predicts."""
    probe = KNeighborsRegressor(200).fit(true[:, [at]], channels - _from_others(true, at, channels))
    return float(probe.predict(true[:, [at]]).var(0).sum())


def _from_others(true: np.ndarray, at: int, channels: np.ndarray) -> np.ndarray:
    others = np.delete(true, at, axis=1)
    return KNeighborsRegressor(50).fit(others, channels).predict(others)


def heading(folder: Path, seed: int) -> dict[str, float]:
    data = np.load(folder / "recordings/head_direction_62.npz")
    x, true = data["x"], np.arctan2(data["y"][:, 1], data["y"][:, 0])
    parts = x, *np.array_split(x, 2)
    whole, *halves = (unbraid.ContrastiveICA(2, random_state=seed).fit(part) for part in parts)
    features = Counts(3).transform(x.astype(float))
    principal = [PCA(2).fit(part).transform(features) for part in np.array_split(features, 2)]
    return {
        "Median error in degrees": _angular_error(whole.angles(x)[:, 0], true),
        "R² between the halves' models": _agreement(*(half.transform(x) for half in halves)),
        "Degrees between their angles": _angular_error(*(one.angles(x)[:, 0] for one in halves)),
        "R² between the halves' PCA": _agreement(*principal),
    }


def _angular_error(angles: np.ndarray, true: np.ndarray) -> float:
    """Up to a turn and a mirror."""
    errors = [np.exp(1j * (sign * angles - true)) for sign in (1, -1)]
    return min(np.degrees(np.median(np.abs(np.angle(one / one.mean())))) for one in errors)


def _agreement(one: np.ndarray, other: np.ndarray) -> float:
    return LinearRegression().fit(one, other).score(one, other)


def heartbeats(folder: Path, seed: int) -> dict[str, float]:
    """The mother's factors are those that peak with her beats, which the chest leads show."""
    x = np.load(folder / "recordings/fetal_ecg.npz")["x"].astype(float)
    model = unbraid.ContrastiveICA(8, random_state=seed).fit(x)
    factors, mother = model.transform(x), _beats(x[:, 6] - np.median(x[:, 6]), 120)
    sources = FastICA(8, random_state=0, max_iter=1000).fit_transform(x)
    child = max(sources.T, key=lambda one: _locked(one[:, None], _beats(one, 80)) * _is_fast(one))
    hers = [at for at in range(8) if _locked(factors[:, [at]], mother) > 0.5]
    cleaned = model.remove(x, hers)[:, ABDOMINAL]
    apart = [at for at in _beats(child, 80) if np.abs(at - mother).min() > 25]

    def change(beats: np.ndarray, reach: int) -> float:
        before, after = (
            _mean_beat(one, beats, reach).var(0).sum() for one in (x[:, ABDOMINAL], cleaned)
        )
        return 10 * np.log10(after / before)

    return {
        "Factors removed": len(hers),
        "The mother's beats, dB": change(mother, 15),
        "The foetal beats, dB": change(np.array(apart), 6),
        "Best correlation with FastICA's foetal component": np.abs(
            np.corrcoef(child, factors.T)[0, 1:]
        ).max(),
    }


def _beats(signal: np.ndarray, distance: int) -> np.ndarray:
    peaks = find_peaks(np.abs(signal), height=2.5 * signal.std(), distance=distance)[0]
    return peaks[(peaks >= 15) & (peaks < len(signal) - 15)]


def _is_fast(signal: np.ndarray) -> bool:
    """Whether it has as many beats as a foetus would, where the mother has 14."""
    return 20 <= len(_beats(signal, 80)) <= 27


def _mean_beat(channels: np.ndarray, beats: np.ndarray, reach: int) -> np.ndarray:
    return channels[beats[:, None] + np.arange(-reach, reach + 1)].mean(0)


def _locked(signal: np.ndarray, beats: np.ndarray) -> float:
    """The variance of its mean beat, as a share of its own."""
    return float(_mean_beat(signal, beats, 15).var() / signal.var()) if len(beats) else 0.0


CASES = {"planted": planted, "heading": heading, "heartbeats": heartbeats}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    header("Case", "Measure", "Each seed")
    for name in (options.only or (",".join(CASES) if options.folder else "planted")).split(","):
        results = [CASES[name](options.folder, seed) for seed in range(options.seeds)]
        for measure in results[0]:
            row(name, measure, ", ".join(f"{one[measure]:.3g}" for one in results))


if __name__ == "__main__":
    main()
