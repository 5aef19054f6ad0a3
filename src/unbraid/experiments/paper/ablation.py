"""What each part of the fast recipe is worth: the same short fit with and without it."""

from collections.abc import Sequence
from dataclasses import replace

from unbraid.experiments import markdown
from unbraid.experiments.cells import DEFAULT, Cell, Finished, Report
from unbraid.experiments.parts import PARTS

STEPS = 2000
GENERAL = ["stretching", "neighbourhoods", "tempering", "alignment", "soap", "cool-down"]
# Each case, with the parts that act in it.
CASES = {
    "Hollow ball, beta 1": (
        Cell("hollow-ball", 1, DEFAULT, steps=STEPS),
        [part for part in GENERAL if part != "stretching"],
    ),
    "Hollow ball, beta 3": (Cell("hollow-ball", 3, DEFAULT, steps=STEPS), ["alignment"]),
    "Simple box, sigma 0.01": (Cell("simple-box", 1, DEFAULT, sigma=0.01, steps=STEPS), GENERAL),
    "Simple box, 20 factors": (
        Cell("simple-box", 1, DEFAULT, n_factors=20, steps=2 * STEPS),
        ["straightening"],
    ),
    "Complex box, δ-NCE": (Cell("complex-box", 1, "nce", steps=STEPS), ["steadying"]),
    "Simple box, beta 0.5, δ-SCL": (Cell("simple-box", 0.5, "scl", steps=STEPS), ["steadying"]),
}


def plan() -> list[Cell]:
    return [
        replace(cell, without=part) for cell, parts in CASES.values() for part in (None, *parts)
    ]


def report(cells: Sequence[Cell], finished: Finished) -> Report:
    rows = [
        [f"Without {part}" if part else "The whole recipe"]
        + [
            markdown.score(finished, replace(cell, without=part), "mcc")
            if part is None or part in parts
            else ""
            for cell, parts in CASES.values()
        ]
        for part in (None, *PARTS)
        if part is None or any(part in parts for _, parts in CASES.values())
    ]
    return Report(markdown.table("MCC with one part taken out", ["", *CASES], rows))
