"""What the parts of a fit are worth on other data than the paper's.

    python benchmarks/ablation.py [DATA_FOLDER] [--only smooth,sprites] [--seeds 3] [--results FILE]

Each case is a default fit, told only the number of factors, with and without each part that can
act there. It is fitted on four fifths of the rows, and scored on the rest: planted factors by MCC,
real recordings as in recordings.py. `unbraid reproduce ablation` has the paper's scenarios.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common.recording_tasks import TASKS, Task, score
from common.shown import header, keep, kept_results, row

from unbraid import ContrastiveICA
from unbraid.datasets._lifelike import MIXINGS, WORLDS, World, sprites
from unbraid.metrics import mcc
from unbraid.training import Callbacks

CLOSE_PAIRS = ["stretching", "neighbourhoods", "tempering"]
PLAIN = [*CLOSE_PAIRS, "realignment"]
DENOISING = ["dropout", "decoder"]
# How each is drawn, its rows, and the parts. The plain network is not chosen on the noisy ones.
PLANTED: dict[str, tuple[Callable[..., World], int, list[str]]] = {
    **{name: (partial(draw, n_factors=10), 150_000, PLAIN) for name, draw in MIXINGS.items()},
    **{f"{name}-20": (draw, 250_000, ["likelihood"]) for name, draw in MIXINGS.items()},
    **{name: (WORLDS[name], 60_000, DENOISING) for name in ("noise", "drift", "place-cells")},
    "sprites": (sprites, 15_000, ["readout-penalty"]),
    "many-sprites": (sprites, 65_000, ["extra-outputs", "unfolding"]),
}
RECORDED = {"light_position": PLAIN} | dict.fromkeys(("head_direction_62", "alanine"), DENOISING)


def measure(name: str, part: str, seed: int, folder: Path) -> float:
    if name in RECORDED:
        task = TASKS[name](folder)
    else:
        draw, n_rows, _ = PLANTED[name]
        true, x = draw(n_rows, np.random.default_rng(seed))
        task = Task([x], n_rows * 4 // 5, true, true.shape[1])
    model = ContrastiveICA(task.n_components, random_state=seed)
    model._fit_in_time(task.training, None, Callbacks(), without=[part] if part else [])
    factors, later = np.vstack(model.transform(task.recordings)), slice(task.n_training, None)
    return score(task, factors) if name in RECORDED else 100 * mcc(true[later], factors[later])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    parts = {name: case[2] for name, case in PLANTED.items()} | (RECORDED if options.folder else {})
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
