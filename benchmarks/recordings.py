"""unbraid at its defaults beside five peers, on ten real recordings.

    python benchmarks/recordings.py DATA_FOLDER [--only alanine,watch] [--methods unbraid,tica]

Every method is fitted on the first four fifths of the rows, and is given only the number of
factors. 25 nearest neighbours then map the standardised factors to the labels, and are scored on
the last fifth. With --results FILE, each score is kept there, and a later run does only what is
missing.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common.recording_peers import METHODS, SEEDED
from common.recording_tasks import TASKS, score
from common.shown import header, keep, kept_results, row

OURS, PEER = "unbraid", "label-picked"


def measure(folder: Path, name: str, method: str, seed: int) -> dict:
    task = TASKS[name](folder)
    start = time.perf_counter()
    embed, choice = METHODS[method](task, seed)
    seconds = time.perf_counter() - start
    found = {
        "score": round(score(task, embed()), 2),
        "seconds": round(seconds, 2),
        "choice": choice,
    }
    return {"recording": name, "method": method, "seed": seed} | found


def show(results: list[dict], names: list[str], methods: list[str]) -> None:
    def of(name: str, method: str, field: str) -> list:
        return [
            one[field] for one in results if (one["recording"], one["method"]) == (name, method)
        ]

    def cell(name: str, method: str) -> str:
        scores, seconds = of(name, method, "score"), np.median(of(name, method, "seconds"))
        return f"{np.mean(scores):.1f} ({seconds:.{int(seconds < 10)}f} s)"

    header("Recording", *methods)
    for name in names:
        row(name, *(cell(name, method) for method in methods))
    means = {one: np.array([np.mean(of(name, one, "score")) for name in names]) for one in methods}
    row("Mean", *(f"{means[method].mean():.1f}" for method in methods))
    if OURS in methods and PEER in methods:
        header("Recording", "Each seed", "Over the peer", "unbraid chose", "The labels picked")
        for name, gain in zip(names, means[OURS] - means[PEER], strict=True):
            choices = ("; ".join(dict.fromkeys(of(name, one, "choice"))) for one in (OURS, PEER))
            each = ", ".join(f"{value:.1f}" for value in of(name, OURS, "score"))
            row(name, each, f"{gain:+.1f}", *choices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(TASKS))
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    names, methods = options.only.split(","), options.methods.split(",")
    results = kept_results(options.results)
    done = {(one["recording"], one["method"], one["seed"]) for one in results}
    for seed in range(options.seeds):
        for name in names:
            for method in (one for one in methods if seed == 0 or one in SEEDED):
                if (name, method, seed) not in done:
                    found = measure(options.folder, name, method, seed)
                    results.append(keep(found, options.results))
    show(results, names, methods)


if __name__ == "__main__":
    main()
