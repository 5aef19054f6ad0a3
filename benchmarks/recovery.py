"""MCC and wall time of a default fit on planted random walks, beside FastICA.

    python benchmarks/recovery.py [--only laplace] [--seeds 3] [--loss nce]

Ten factors and 135,000 rows behind the paper's mixing, or 200,000 rows of so many factors behind
a smooth, a saturating or a square one, as in --only smooth-20,saturating-100.
The estimator is told only the number of factors, and is scored on 10,000 later rows. Each seed
draws new walks and a new mixing.
"""

import argparse
import time

import numpy as np
from sklearn.decomposition import FastICA

import unbraid
from unbraid.datasets import Mixing
from unbraid.datasets._lifelike import mixed_walks
from unbraid.datasets._walks import random_walk
from unbraid.metrics import mcc, r2

N_FACTORS, N_ROWS, MANY_ROWS, N_LATER = 10, 135_000, 200_000, 10_000
# beta, sigma, channels, and sensor noise as a share of each channel's deviation
CASES = {
    "laplace": (1, 0.05, 10, 0.0),
    "beta-4": (4, 0.2, 10, 0.0),
    "laplace-noisy": (1, 0.05, 30, 0.02),
    "beta-4-noisy": (4, 0.2, 30, 0.02),
}


def planted(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The true factors, and the channels."""
    if name not in CASES:
        kind, _, count = name.rpartition("-")
        return mixed_walks(kind, MANY_ROWS + N_LATER, np.random.default_rng(seed), int(count))
    (beta, sigma, n_channels, noise), rng = CASES[name], np.random.default_rng(seed)
    true = random_walk(N_ROWS + N_LATER, N_FACTORS, beta, sigma, rng)
    x = Mixing(N_FACTORS, n_channels, random_state=rng)(true)
    return true, x + noise * x.std(0) * rng.normal(size=x.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--loss", default="infonce")
    options = parser.parse_args()
    for name in options.only.split(","):
        for seed in range(options.seeds):
            true, x = planted(name, seed)
            ours = unbraid.ContrastiveICA(true.shape[1], loss=options.loss, random_state=seed)
            line = f"{name:14} seed {seed}"
            for model in (ours, FastICA(true.shape[1], random_state=seed)):
                start = time.perf_counter()
                model.fit(x[:-N_LATER])
                seconds = time.perf_counter() - start
                scored = true[-N_LATER:], model.transform(x[-N_LATER:])
                line += f"  {type(model).__name__} MCC {100 * mcc(*scored):.2f}"
                line += f" R2 {100 * r2(*scored):.2f} in {seconds:.1f} s"
            print(line, " beta", *(f"{value:g}" for value in np.unique(ours.beta_)), flush=True)


if __name__ == "__main__":
    main()
