"""What the parts of a fit are worth on other data than the paper's.

    python benchmarks/ablation.py [DATA_FOLDER] [--only noise,sprites] [--seeds 3] [--results FILE]

Each case is a default fit, told only the number of factors, with and without each part that can
act there. It is fitted on four fifths of the rows, and scored on the rest: planted factors by MCC,
the real recordings that were tuned on as in recordings.py.
`unbraid reproduce ablation` has the paper's scenarios.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common.recording_tasks import TUNING, Task, load, score
from common.shown import header, keep, kept_results, row

from unbraid import ContrastiveICA
from unbraid.datasets import scenario
from unbraid.datasets._lifelike import WORLDS, World, mixed_walks, sprites
from unbraid.datasets._sensors import MIXINGS, standardised
from unbraid.experiments.parts import PARTS, solvers_with
from unbraid.metrics import mcc

CLOSE_PAIRS = ["stretching", "neighbourhoods", "tempering"]
PLAIN = [*CLOSE_PAIRS, "realignment"]
MANY_FACTORS = ["straightening", "likelihood"]
MULTISCALE = [part for part, values in PARTS.items() if next(iter(values)).startswith("multiscale")]
# How each is drawn, its rows, and the parts.
PLANTED: dict[str, tuple[Callable[..., World], int, list[str]]] = {
    "smooth-10": (partial(mixed_walks, "smooth", n_factors=10), 150_000, PLAIN),
    "saturating-10": (partial(mixed_walks, "saturating", n_factors=10), 150_000, PLAIN),
    "smooth-20": (partial(mixed_walks, "smooth"), 250_000, MANY_FACTORS),
    "saturating-20": (partial(mixed_walks, "saturating"), 250_000, MANY_FACTORS),
    "square-20": (partial(mixed_walks, "square"), 250_000, ["straightening"]),
    **{name: (WORLDS[name], 60_000, MULTISCALE) for name in ("noise", "drift", "place-cells")},
    "sprites": (sprites, 15_000, ["readout-penalty"]),
    "sprites-in-bursts": (partial(sprites, in_bursts=True), 15_000, ["readout-penalty"]),
    "many-sprites": (sprites, 65_000, ["extra-outputs"]),
}
# Unrelated pairs of ten factors, with 1% noise. Unlike a time series, they have no rows from nearby
# in time to serve as hard negatives.
PAIRED = {"smooth-pairs": CLOSE_PAIRS, "saturating-pairs": CLOSE_PAIRS}
N_PAIRS, PAIRS_SIGMA, PAIRS_NOISE = 150_000, 0.02, 0.01
RECORDED = dict.fromkeys(TUNING, MULTISCALE)
# These are fitted under that loss, whose own schedule is the part.
UNDER_SCL = {"scl-smooth-10": ["scl-schedule"], "scl-smooth-pairs": ["scl-schedule"]}


def estimator(case: str, part: str, n_factors: int, seed: int) -> ContrastiveICA:
    loss = "scl" if case in UNDER_SCL else "infonce"
    model = ContrastiveICA(n_factors, loss=loss, random_state=seed)
    model._solvers = solvers_with(PARTS.get(part, {}) | {"decoder_steps": 0})
    return model


def measure(case: str, part: str, seed: int, folder: Path) -> float:
    rng, name = np.random.default_rng(seed), case.removeprefix("scl-")
    if name in PAIRED:
        return measure_on_pairs(estimator(case, part, 10, seed), name.removesuffix("-pairs"), rng)
    if name in RECORDED:
        task = load(folder, name)
    else:
        draw, n_rows, _ = PLANTED[name]
        true, x = draw(n_rows, rng)
        task = Task([x], n_rows * 4 // 5, true, true.shape[1])
    model = estimator(case, part, task.n_components, seed).fit(task.training)
    factors, later = np.vstack(model.transform(task.recordings)), slice(task.n_training, None)
    return score(task, factors) if name in RECORDED else 100 * mcc(true[later], factors[later])


def measure_on_pairs(model: ContrastiveICA, mixing: str, rng: np.random.Generator) -> float:
    true = np.vstack(scenario("simple-box", 10, sigma=PAIRS_SIGMA).pairs(N_PAIRS, rng))
    x, end = standardised(MIXINGS[mixing](true, rng)), N_PAIRS * 4 // 5
    first, second = np.split(x + PAIRS_NOISE * rng.normal(size=x.shape), 2)
    model.fit_pairs(first[:end], second[:end], shared=True)
    return 100 * mcc(true[end:N_PAIRS], model.transform(first[end:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    parts = {name: case[2] for name, case in PLANTED.items()} | PAIRED | UNDER_SCL
    parts |= RECORDED if options.folder else {}
    results = kept_results(options.results)

    def mean(name: str, part: str) -> float:
        scores = {one["seed"]: one["score"] for one in results if one["case"] == [name, part]}
        for seed in set(range(options.seeds)) - set(scores):
            scores[seed] = round(measure(name, part, seed, options.folder), 2)
            found = {"case": [name, part], "seed": seed, "score": scores[seed]}
            results.append(keep(found, options.results))
        return float(np.mean([scores[seed] for seed in range(options.seeds)]))

    names = options.only.split(",") if options.only else list(parts)
    table = {name: {part: mean(name, part) for part in ["", *parts[name]]} for name in names}
    if recorded := [table[name] for name in names if name in RECORDED]:
        table[f"Mean of {len(recorded)} recordings"] = pd.DataFrame(recorded).mean().to_dict()
    header("Data", "The whole fit", "Without one part")
    for name, scores in table.items():
        without = (f"{part} {value:.2f}" for part, value in scores.items() if part)
        row(name, f"{scores['']:.2f}", "; ".join(without))


if __name__ == "__main__":
    main()
