"""Whether the tuned constants suit recordings that they were not chosen on.

    python benchmarks/constants.py DATA_FOLDER [--only watch] [--results FILE]

Each constant is set lower and higher in turn, and the ten recordings are scored again, with one
seed. Then each recording is left out: it gets the value that is best on the other nine. If the mean
of those scores is near that of the defaults, the defaults owe little to any one recording.

To save time, a constant of the denoising network is tried only where that network is chosen, and at
the features and width that were chosen.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common.recording_tasks import TASKS, Task, score
from common.shown import header, keep, kept_results, row

import unbraid
from unbraid.ica.fit import choosing, running, scan
from unbraid.ica.fit.candidates import Candidate, Trials
from unbraid.ica.fit.settings import Method
from unbraid.ica.fit.stages import denoise

OF_THE_CHOICE = {
    "POWER_GAIN": (scan, 3.0, 8.0),
    "NOISELESS": (scan, 0.02, 0.08),
    "NEAR_THE_BEST": (choosing, 0.78, 0.92),
    "CLEARLY_HIGHER": (choosing, 0.01, 0.05),
    "FAINT": (choosing, 0.3, 0.8),
    "KEPT_BITS": (choosing, 0.65, 0.85),
}
OF_THE_NETWORK = {
    "DROPOUT": (denoise, 0.05, 0.3),
    "DECODER_WEIGHT": (denoise, 4.0, 25.0),
    "PARTNER_SHARE": (denoise, 0.0, 0.5),
    "STRETCH": (denoise, 0.05, 0.5),
}
CONSTANTS = OF_THE_CHOICE | OF_THE_NETWORK


class Chosen(Exception):
    """Ends a fit once its candidate is known."""


def scores(task: Task) -> Iterator[tuple[str, float, float]]:
    """For each constant and value, the score."""
    model, known = unbraid.ContrastiveICA(task.n_components, random_state=0), {}

    def remembered(settings, data, channels, features, widths, share, outside) -> Trials:
        if (key := (features, tuple(widths), share)) not in known:
            trials = known[key] = Trials(settings, data, channels, features, widths, share, outside)
            at = cache(trials.at)
            trials.at, trials.plain = (
                (lambda width, methods: at(width, tuple(methods))),
                cache(trials.plain),
            )
        return known[key]

    def stop(*arguments) -> None:
        raise Chosen(choosing.choose(*arguments).winner)

    def choice() -> tuple[Method, str, int]:
        with patch.object(choosing, "Trials", remembered), patch.object(running, "choose", stop):
            try:
                model.fit(task.training)
            except Chosen as chosen:
                (winner,) = chosen.args
        return winner.method, winner.features, winner.width

    def score_of(chosen: tuple[Method, str, int]) -> float:
        with patch.object(running, "choose", lambda *_: choosing.Choice(Candidate(*chosen), {})):
            return score(task, np.vstack(model.fit(task.training).transform(task.recordings)))

    usual, usual_score_of = choice(), cache(score_of)
    for name, (module, *values) in CONSTANTS.items():
        yield name, getattr(module, name), usual_score_of(usual)
        for value in values:
            with patch.object(module, name, value):
                if name in OF_THE_CHOICE:
                    found = usual_score_of(choice())
                else:
                    found = (score_of if usual[0] == Method.DENOISING else usual_score_of)(usual)
            yield name, value, found


def show(results: list[dict]) -> None:
    header("Constant", "Values", "Mean score at each", "Each recording left out")
    for name in CONSTANTS:
        own = [one[name] for one in results]
        values = sorted(own[0], key=float)
        table = np.array([[one[value] for value in values] for one in own])
        best_on_the_others = (table.sum(0) - table).argmax(1)
        left_out = table[np.arange(len(table)), best_on_the_others].mean()
        means = ", ".join(f"{mean:.1f}" for mean in table.mean(0))
        row(f"`{name}`", ", ".join(values), means, f"{left_out:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(TASKS))
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    results = kept_results(options.results)
    for name in options.only.split(","):
        if name not in [one["recording"] for one in results]:
            found = {"recording": name}
            for constant, value, result in scores(TASKS[name](options.folder)):
                found.setdefault(constant, {})[f"{value:g}"] = round(result, 2)
            results.append(keep(found, options.results))
    show(results)


if __name__ == "__main__":
    main()
