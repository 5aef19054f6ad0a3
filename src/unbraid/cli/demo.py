"""``unbraid demo``."""

from pathlib import Path

import numpy as np
from sklearn.decomposition import FastICA

from unbraid.cli.common.outputs import check_folder, unused_folder
from unbraid.cli.common.terminal import progress_display
from unbraid.datasets import Mixing
from unbraid.datasets._walks import random_walk
from unbraid.ica import ContrastiveICA
from unbraid.io.atomic import replacing
from unbraid.metrics import mcc
from unbraid.metrics._identifiability import match
from unbraid.report.figures import unmixing

N_FACTORS = 4
TRAINING_ROWS, TEST_ROWS, DRAWN_ROWS = 40_000, 10_000, 400
PICTURE, RECORDING, TRUTH = "demo.png", "mixture.csv", "truth.csv"


def run(folder: Path | None, steps: int | None, seed: int, force: bool) -> None:
    folder = folder or unused_folder("unbraid-demo", force)
    check_folder(folder, (PICTURE, RECORDING, TRUTH), (), force)
    rng = np.random.default_rng(seed)
    sigmas = np.linspace(0.03, 0.06, N_FACTORS)
    truth = 2 * random_walk(TRAINING_ROWS + TEST_ROWS, N_FACTORS, 1.0, sigmas, rng) - 1
    mixture = Mixing(N_FACTORS, random_state=rng)(truth)
    print(f"{N_FACTORS} random walks, mixed by a 3-layer network. Unmixing them without labels...")
    tables = {RECORDING: ("channel", mixture), TRUTH: ("true", truth)}
    training, test, truth = mixture[:TRAINING_ROWS], mixture[TRAINING_ROWS:], truth[TRAINING_ROWS:]

    model = ContrastiveICA(N_FACTORS, max_steps=steps or "auto", random_state=seed)
    with progress_display() as show:
        model.fit(training, progress=show)
    linear = FastICA(N_FACTORS, max_iter=1000, random_state=seed % 2**32).fit(training)

    print(f"MCC with the true factors on {TEST_ROWS} later rows (100 is perfect):")
    recoveries = {}
    for name, factors in (("FastICA", linear.transform(test)), ("unbraid", model.transform(test))):
        score = 100 * mcc(truth, factors)
        print(f"  {name}  {score:5.1f}")
        recoveries[f"{name}: MCC {score:.1f}"] = _laid_over(truth, factors)[:DRAWN_ROWS]

    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / PICTURE) as file:
        file.write(unmixing(truth[:DRAWN_ROWS], test[:DRAWN_ROWS], recoveries))
    for name, (word, values) in tables.items():
        with replacing(folder / name) as file:
            header = ",".join(f"{word}_{k + 1}" for k in range(N_FACTORS))
            np.savetxt(file, values, fmt="%.7g", delimiter=",", header=header, comments="")
    print(f"Picture: {folder / PICTURE}")
    print(f"Next: unbraid fit {folder / RECORDING} -n {N_FACTORS} -o run/")


def _laid_over(truth: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For the picture: in the truth's order, sign and scale, which no method can know."""
    columns, correlations = match(truth, factors)
    standard = ((factors - factors.mean(0)) / factors.std(0))[:, columns]
    return standard * np.sign(correlations) * truth.std(0) + truth.mean(0)
