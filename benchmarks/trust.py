"""How often the diagnosis is right on planted cases, and what it costs.

    python benchmarks/trust.py [--only laplace] [--seeds 10] [--rows 20000]

Each seed draws new factors and a new mixing. Fits have their default settings. The last case,
"identified", is that of identified.py, which takes 15 minutes; --models FOLDER keeps its fits.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import identified
import numpy as np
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


def cost(rows: int, seed: int) -> tuple[bool, str]:
    """Diagnosis and report as a share of the fit, for 3, 4, ... factors."""
    from unbraid.report.page import render
    from unbraid.report.report_data import ReportData

    rng, n = np.random.default_rng(seed), 3 + seed
    x = Mixing(n, 30, random_state=rng)(laplace(rows, n, rng))
    start = time.perf_counter()
    model = unbraid.ContrastiveICA(n, random_state=seed).fit(x)
    fitted = time.perf_counter()
    render(ReportData(model, unbraid.diagnose(model, x), model.transform(x)))
    share = (time.perf_counter() - fitted) / (fitted - start)
    return share <= 1 / 3, f"{share:.2f}"


CASES = {
    "laplace": partial(verdict, laplace, "axes"),
    "gaussian": partial(verdict, equal_gaussians, "subspace"),
    "noise": partial(verdict, noise, "none"),
    "count-3": partial(count, 3),
    "count-6": partial(count, 6),
    "attribution": attribution,
    "cost": cost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join([*CASES, "identified"]))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    for name in options.only.split(","):
        if name == "identified":
            identified.report(list(WORLDS), options.seeds, options.models)
            continue
        results = [CASES[name](options.rows, seed) for seed in range(options.seeds)]
        right, found = zip(*results, strict=True)
        print(f"{name:12} {sum(right)} of {len(right)}:", *found, flush=True)


if __name__ == "__main__":
    main()
