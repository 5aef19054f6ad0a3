"""Whether "identified" means that a column follows one true factor, on the lifelike worlds.

    python benchmarks/identified.py [--only drift,ring] [--seeds 10] [--models FOLDER]

Each world is fitted at the defaults with the right number of factors, one too few and two too
many. With --models the fits are kept, so that a run resumes and a diagnosis can be tried again.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common.shown import header, row
from scipy.stats import spearmanr

import unbraid
from unbraid.datasets._lifelike import WORLDS

N_ROWS, N_ROWS_OF_RHYTHMS = 48_000, 160_000
ASKED = {"right": 0, "too few": -1, "too many": 2}
FOLLOWS, FOLLOWS_CLOSELY = 0.9, 0.95  # |Spearman| with the nearest true factor


def fitted(x: np.ndarray, count: int, seed: int, path: Path | None) -> unbraid.ContrastiveICA:
    if path and path.exists():
        return unbraid.load(path)
    model = unbraid.ContrastiveICA(count, random_state=seed).fit(x)
    if path:
        model.save(path)
    return model


def judged(name: str, seed: int, folder: Path | None) -> Iterator[pd.DataFrame]:
    """For each number asked for, a line for each factor: its status, and how well it follows."""
    n_rows = N_ROWS_OF_RHYTHMS if name == "rhythms" else N_ROWS
    true, x = WORLDS[name](n_rows, np.random.default_rng(seed))
    for asked, more in ASKED.items():
        count = true.shape[1] + more
        if count > x.shape[1]:  # a square mix has no room for more
            continue
        model = fitted(x, count, seed, folder and folder / f"{name}-{seed}-{count}.safetensors")
        ranks = spearmanr(model.transform(x)[::5], true[::5]).statistic[:count, count:]
        found = unbraid.diagnose(model, x).factors
        yield found.assign(world=name, asked=asked, follows=np.abs(ranks).max(1))


def summary(title: str, factors: pd.DataFrame) -> None:
    called, follows = factors["status"] == "identified", factors["follows"]
    shares = (follows[called] >= FOLLOWS), called[follows > FOLLOWS_CLOSELY]
    cells = (
        f"{one.sum()} of {len(one)}" + f" ({one.mean():.0%})" * any(one.shape) for one in shares
    )
    row(title, len(factors), *cells)


def report(names: Iterable[str], seeds: int, folder: Path | None) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    factors = pd.concat(
        one for seed in range(seeds) for name in names for one in judged(name, seed, folder)
    )
    header("Fits", "Factors", "Called identified, and reach 0.9", "Above 0.95, and called so")
    for column in ("world", "asked"):
        for title, some in factors.groupby(column, sort=False):
            summary(str(title), some)
    summary("all", factors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(WORLDS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    report(options.only.split(","), options.seeds, options.models)


if __name__ == "__main__":
    main()
