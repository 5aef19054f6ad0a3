"""What the parts of a fit are worth on other data than the paper's.

    python benchmarks/ablation.py [DATA_FOLDER] [--only noise,sprites] [--seeds 3] [--results FILE]

Each case is a default fit, told only the number of factors, with and without each part that can
act there. It is fitted on four fifths of the rows, and scored on the rest: planted factors by MCC,
real recordings as in recordings.py. `unbraid reproduce ablation` has the paper's scenarios.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common.recording_tasks import Task, load, score
from common.shown import header, keep, kept_results, row

from unbraid import ContrastiveICA
from unbraid.datasets import scenario
from unbraid.datasets._lifelike import WORLDS, World, mixed_walks, sprites
from unbraid.datasets._sensors import MIXINGS, standardised
from unbraid.metrics import mcc
from unbraid.training import Callbacks

CLOSE_PAIRS = ["stretching", "neighbourhoods", "tempering"]
PLAIN = [*CLOSE_PAIRS, "realignment"]
MANY_FACTORS = ["straightening", "likelihood"]
DENOISING = ["dropout", "decoder"]
# How each is drawn, its rows, and the parts. The plain network is not chosen on the noisy ones.
PLANTED: dict[str, tuple[Callable[..., World], int, list[str]]] = {
    "smooth-10": (partial(mixed_walks, "smooth", n_factors=10), 150_000, PLAIN),
    "saturating-10": (partial(mixed_walks, "saturating", n_factors=10), 150_000, PLAIN),
    "smooth-20": (partial(mixed_walks, "smooth"), 250_000, MANY_FACTORS),
    "saturating-20": (partial(mixed_walks, "saturating"), 250_000, MANY_FACTORS),
    "square-20": (partial(mixed_walks, "square"), 250_000, ["straightening"]),
    **{name: (WORLDS[name], 60_000, DENOISING) for name in ("noise", "drift", "place-cells")},
    "sprites": (sprites, 15_000, ["readout-penalty"]),
    "sprites-in-bursts": (partial(sprites, in_bursts=True), 15_000, ["readout-penalty"]),
    "many-sprites": (sprites, 65_000, ["extra-outputs"]),
}
# Unrelated pairs of ten factors, with 1% noise. Unlike a time series, they have no rows from nearby
# in time to serve as hard negatives.
PAIRED = {"smooth-pairs": CLOSE_PAIRS, "saturating-pairs": CLOSE_PAIRS}
N_PAIRS, PAIRS_SIGMA, PAIRS_NOISE = 150_000, 0.02, 0.01
RECORDED = {"light_position": PLAIN, "head_direction_62": DENOISING, "alanine": DENOISING}


def measure(name: str, part: str, seed: int, folder: Path) -> float:
    rng, without = np.random.default_rng(seed), frozenset([part] if part else [])
    if name in PAIRED:
        return measure_on_pairs(name.removesuffix("-pairs"), without, seed)
    if name in RECORDED:
        task = load(folder, name)
    else:
        draw, n_rows, _ = PLANTED[name]
        true, x = draw(n_rows, rng)
        task = Task([x], n_rows * 4 // 5, true, true.shape[1])
    model = ContrastiveICA(task.n_components, random_state=seed)
    model._fit_in_time(task.training, None, Callbacks(), without=without)
    factors, later = np.vstack(model.transform(task.recordings)), slice(task.n_training, None)
    return score(task, factors) if name in RECORDED else 100 * mcc(true[later], factors[later])


def measure_on_pairs(mixing: str, without: frozenset[str], seed: int) -> float:
    rng, end = np.random.default_rng(seed), N_PAIRS * 4 // 5
    true = np.vstack(scenario("simple-box", 10, sigma=PAIRS_SIGMA).pairs(N_PAIRS, rng))
    x = standardised(MIXINGS[mixing](true, rng))
    first, second = np.split(x + PAIRS_NOISE * rng.normal(size=x.shape), 2)
    model = ContrastiveICA(10, random_state=seed)
    model._fit_pairs(first[:end], second[:end], True, Callbacks(), without)
    return 100 * mcc(true[end:N_PAIRS], model.transform(first[end:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    parts = {name: case[2] for name, case in PLANTED.items()} | PAIRED
    parts |= RECORDED if options.folder else {}
    results = kept_results(options.results)

    def mean(name: str, part: str) -> str:
        scores = {one["seed"]: one["score"] for one in results if one["case"] == [name, part]}
        for seed in set(range(options.seeds)) - set(scores):
            scores[seed] = round(measure(name, part, seed, options.folder), 2)
            keep({"case": [name, part], "seed": seed, "score": scores[seed]}, options.results)
        return f"{np.mean([scores[seed] for seed in range(options.seeds)]):.2f}"

    rows = [
        (name, mean(name, ""), "; ".join(f"{part} {mean(name, part)}" for part in parts[name]))
        for name in (options.only.split(",") if options.only else parts)
    ]
    header("Data", "The whole fit", "Without one part")
    for cells in rows:
        row(*cells)


if __name__ == "__main__":
    main()
