"""A default fit on planted factors under noise, drift, spikes and rhythms, and on a linear mix.

    python benchmarks/lifelike.py [--only drift,ring] [--seeds 3] [--loss nce] [--count]

The estimator is told only the number of factors, or with --count not even that. It is fitted on
four fifths of the rows and scored on the rest: by MCC, and on the ring by the R² of 25 nearest
neighbours.
"""

import argparse
import time
from functools import partial

import numpy as np
from common.recording_tasks import Task, score
from common.shown import header, row
from sklearn.decomposition import FastICA

import unbraid
from unbraid.datasets._lifelike import WORLDS, rhythms
from unbraid.metrics import mcc

N_ROWS, N_ROWS_OF_RHYTHMS = 60_000, 200_000
CASES = WORLDS | {
    f"rhythms-{low}-{high}": partial(rhythms, cycle=(low, high))
    for low, high in [(3, 10), (10, 50), (20, 100)]  # rows a cycle; the usual world has 5 to 25
}


def scored(name: str, true: np.ndarray, factors: np.ndarray, cut: int) -> float:
    if name == "ring":  # which has no axes
        return score(Task([], cut, true, 2), factors)
    return 100 * mcc(true[cut:], factors[cut:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--loss", default="infonce")
    parser.add_argument("--count", action="store_true")
    options = parser.parse_args()
    header("World", "Seed", "unbraid", "Seconds", "Chose", "Verdict", "FastICA")
    for name in options.only.split(","):
        for seed in range(options.seeds):
            n_rows = N_ROWS_OF_RHYTHMS if "rhythms" in name else N_ROWS
            (true, x), cut = CASES[name](n_rows, np.random.default_rng(seed)), n_rows * 4 // 5
            count, start = "auto" if options.count else true.shape[1], time.perf_counter()
            ours = unbraid.ContrastiveICA(count, loss=options.loss, random_state=seed).fit(x[:cut])
            seconds = time.perf_counter() - start
            peer = FastICA(true.shape[1], max_iter=1000, random_state=seed).fit(x[:cut])
            own, other = (f"{scored(name, true, m.transform(x), cut):.1f}" for m in (ours, peer))
            method = ours.candidates_.query("chosen")["method"].item()
            choice = f"{ours.n_components_} by {method}, {ours.features_}, {ours.smoothing_}"
            verdict = unbraid.diagnose(ours, x[:cut]).verdict
            row(name, seed, own, f"{seconds:.0f}", choice, verdict, other)


if __name__ == "__main__":
    main()
