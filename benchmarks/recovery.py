"""MCC and wall time of a default fit on planted random walks, beside FastICA.

    python benchmarks/recovery.py [--only laplace] [--seeds 3] [--loss nce]

Ten factors and 135,000 rows behind the paper's mixing, or 200,000 rows of so many factors behind
a smooth, a saturating or a square one, as in --only smooth-20,saturating-100. The deep mixings
bends, couplings and twists have ten factors and 150,000 rows without noise. They also get a small
network that is trained on the true factors, which no method without labels can be expected to pass.
The estimator is told only the number of factors, and is scored on 10,000 later rows. Each seed
draws new walks and a new mixing.
"""

import argparse
import time

import numpy as np
import torch
from sklearn.decomposition import FastICA
from torch import nn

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
DEEP, DEEP_ROWS = ("bends", "couplings", "twists"), 150_000


class Supervised:
    """Three layers of 128 units, trained for 4000 steps of 256 rows."""

    def __init__(self, true: np.ndarray, seed: int) -> None:
        self.true, self.seed = torch.tensor((true - true.mean(0)) / true.std(0)).float(), seed

    def fit(self, x: np.ndarray) -> None:
        torch.manual_seed(self.seed)
        layers = [part for n in (x.shape[1], 128, 128) for part in (nn.Linear(n, 128), nn.GELU())]
        self.network = nn.Sequential(*layers, nn.Linear(128, self.true.shape[1]))
        optimiser, inputs = torch.optim.Adam(self.network.parameters()), torch.tensor(x)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=4000)
        for rows in torch.randint(len(x), (4000, 256)):
            optimiser.zero_grad()
            (self.network(inputs[rows]) - self.true[rows]).square().mean().backward()
            optimiser.step()
            schedule.step()

    def transform(self, x: np.ndarray) -> np.ndarray:
        return self.network(torch.tensor(x)).detach().numpy()


def planted(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The true factors, and the channels."""
    if name in DEEP:
        rng = np.random.default_rng(seed)
        return mixed_walks(name, DEEP_ROWS + N_LATER, rng, N_FACTORS, noise=0)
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
            peers = [Supervised(true[:-N_LATER], seed)] * (name in DEEP)
            for model in (ours, FastICA(true.shape[1], random_state=seed), *peers):
                start = time.perf_counter()
                model.fit(x[:-N_LATER])
                seconds = time.perf_counter() - start
                scored = true[-N_LATER:], model.transform(x[-N_LATER:])
                line += f"  {type(model).__name__} MCC {100 * mcc(*scored):.2f}"
                line += f" R2 {100 * r2(*scored):.2f} in {seconds:.1f} s"
            print(line, " beta", *(f"{value:g}" for value in np.unique(ours.beta_)), flush=True)


if __name__ == "__main__":
    main()
