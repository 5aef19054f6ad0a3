"""How often the diagnosis is right.

    python benchmarks/trust.py [DATA_FOLDER] [--only laplace] [--seeds 10] [--rows 20000]

Each seed draws new factors and a new mixing. Fits have their default settings. The case
"identified" is that of identified.py, and --models FOLDER keeps its fits. With the data, the case
"replication" draws its scatter plot, and --results FILE keeps its numbers.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import identified
import numpy as np
from common import foretelling
from common.recording_tasks import N_FACTORS
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import unbraid
from unbraid.datasets import Mixing
from unbraid.datasets._lifelike import WORLDS
from unbraid.datasets._walks import random_walk
from unbraid.metrics._identifiability import match

Rng = np.random.Generator


def laplace(rows: int, n: int, rng: Rng) -> np.ndarray:
    return 2 * random_walk(rows, n, 1.0, 0.05, rng) - 1


def equal_gaussians(rows: int, n: int, rng: Rng, rho: float = 0.95) -> np.ndarray:
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(rows, n)), axis=0)


def noise(rows: int, n: int, rng: Rng) -> np.ndarray:
    return rng.normal(size=(rows, n))


def verdict(draw: Callable[..., np.ndarray], right: str, rows: int, seed: int) -> tuple[bool, str]:
    """Three or four factors in six channels."""
    rng, n = np.random.default_rng(seed), 3 + seed % 2
    x = Mixing(n, 6, random_state=rng)(draw(rows, n, rng))
    found = unbraid.diagnose(unbraid.ContrastiveICA(n, random_state=seed).fit(x), x).verdict
    return found == right, found


def quiet(kind: str, rows: int, seed: int) -> tuple[bool, str]:
    """Whether each of four factors of noise is dead or untested. The seed sets its channels, and
    how many rows it is smoothed or held over."""
    rng, width = np.random.default_rng(seed), (5, 20, 100)[seed % 3]
    x = noise(rows, (4, 12, 40, 8)[seed % 4], rng)
    if kind == "smoothed":
        x = lfilter(np.ones(width), 1, x, axis=0)
    elif kind == "held":
        x = x.repeat(width, 0)[:rows]
    elif kind == "shuffled":
        x = rng.permutation(list(WORLDS.values())[seed % len(WORLDS)](rows, rng).channels)
    found = unbraid.diagnose(unbraid.ContrastiveICA(4, random_state=seed).fit(x), x).factors[
        "status"
    ]
    return found.isin(["dead", "untested"]).all(), "/".join(found.unique())


def logged(kind: str, rows: int, seed: int) -> tuple[bool, str]:
    """Whether all identified factors reach 0.9, once a logger has had its way with eight channels.
    Two seeds in three have equal Gaussian factors, and the third has walks."""
    rng, size = np.random.default_rng(seed), (0.2, 0.4, 0.8, 0.1)[seed % 4]
    true = laplace(rows, 3, rng) if seed % 3 == 2 else equal_gaussians(rows, 3, rng, 0.98)
    x = true @ rng.normal(size=(3, 8))
    x = x / x.std(0) + 0.01 * rng.normal(size=x.shape)
    if kind == "deadband":
        for at in range(1, rows):
            x[at] = np.where(abs(x[at] - x[at - 1]) > size, x[at], x[at - 1])
    elif kind == "rates":
        periods = rng.choice([1, 2, 5, 10, 30], 8)
        x = x[np.arange(rows)[:, None] // periods * periods, np.arange(8)]
    else:
        x = np.round(x / (2 * size))
    model = unbraid.ContrastiveICA(3, random_state=seed).fit(x)
    is_called = unbraid.diagnose(model, x).factors["status"].to_numpy() == "identified"
    follows = np.abs(np.corrcoef(model.transform(x).T, true.T)[:3, 3:]).max(1)
    return (follows[is_called] >= 0.9).all(), str(is_called.sum())


def count(n: int, rows: int, seed: int) -> tuple[bool, str]:
    """In 30 channels; with odd seeds, under sensor noise of 5% of each channel's deviation."""
    rng = np.random.default_rng(seed)
    x = Mixing(n, 30, random_state=rng)(laplace(rows, n, rng))
    x += 0.05 * (seed % 2) * x.std(0) * rng.normal(size=x.shape)
    found = unbraid.ContrastiveICA("auto", random_state=seed).fit(x).n_components_
    return found == n, str(found)


def attribution(rows: int, seed: int) -> tuple[bool, str]:
    """Each of 20 channels is a bent sum of one or two of four factors, with noise."""
    rng, n = np.random.default_rng(seed), 4
    true, linked = laplace(rows, n, rng), np.eye(n, dtype=bool)[np.arange(20) % n]
    linked[np.arange(10), rng.integers(n, size=10)] = True
    sums = true @ (linked * rng.uniform(0.5, 1.5, linked.shape) * rng.choice([-1, 1], (20, n))).T
    x = np.where(np.arange(20) % 3 == 0, np.maximum(sums, 0.2 * sums), np.tanh(sums))
    x += 0.02 * rng.normal(size=x.shape)
    model = unbraid.ContrastiveICA(n, random_state=seed).fit(x)
    weights = unbraid.diagnose(model, x).attribution.to_numpy()
    area = roc_auc_score(linked.ravel(), weights[:, match(true, model.transform(x))[0]].ravel())
    return area >= 0.95, f"{area:.3f}"


CASES = {
    "laplace": partial(verdict, laplace, "axes"),
    "gaussian": partial(verdict, equal_gaussians, "subspace"),
    "noise": partial(verdict, noise, "none"),
    **{f"{kind}-noise": partial(quiet, kind) for kind in ("white", "smoothed", "held", "shuffled")},
    **{kind: partial(logged, kind) for kind in ("deadband", "rates", "quantised")},
    "count-3": partial(count, 3),
    "count-6": partial(count, 6),
    "attribution": attribution,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--results", type=Path)
    parser.add_argument("--picture", type=Path, default=Path("replication.png"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    every = [*CASES, "identified", *["replication"] * bool(options.folder)]
    for name in options.only.split(",") if options.only else every:
        if name == "replication":
            foretelling.report(options.folder, list(N_FACTORS), options.results, options.picture)
            continue
        if name == "identified":
            identified.report(list(WORLDS), options.seeds, options.models)
            continue
        results = [CASES[name](options.rows, seed) for seed in range(options.seeds)]
        right, found = zip(*results, strict=True)
        print(f"{name:15} {sum(right)} of {len(right)}:", *found, flush=True)


if __name__ == "__main__":
    main()
