"""Default fits under missing="impute", on lifelike worlds with holes in them.

    python benchmarks/holes.py [--only noise,place-cells] [--seeds 3]

As in lifelike.py, a fit is told only the number of factors, and is scored on the last fifth.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common.shown import header, row

import unbraid
from unbraid.datasets._lifelike import WORLDS
from unbraid.metrics import mcc

N_ROWS, N_ROWS_OF_RHYTHMS = 60_000, 200_000
CASES = "Whole", "A fifth of the cells missing", "A quarter of the sensors lost", "Two sessions"


def scores(name: str, seed: int) -> list[float]:
    rng, n_rows = np.random.default_rng(seed), N_ROWS_OF_RHYTHMS if name == "rhythms" else N_ROWS
    (true, x), cut = WORLDS[name](n_rows, rng), n_rows * 4 // 5
    width, order = x.shape[1], rng.permutation(x.shape[1])

    def fitted(data: object) -> unbraid.ContrastiveICA:
        return unbraid.ContrastiveICA(true.shape[1], missing="impute", random_state=seed).fit(data)

    whole, holed = fitted(x[:cut]), np.where(rng.random(x.shape) < 0.2, np.nan, x)
    lost = np.where(order < round(width / 4), np.nan, x)
    found = [whole.transform(x), fitted(holed[:cut]).transform(holed), whole.transform(lost)]
    each = [mcc(true[cut:], factors[cut:]) for factors in found]

    # Each session has two thirds of the channels, and shares half of those. One match of factors
    # to truth has to serve the last fifths of both.
    table, half = pd.DataFrame(x).add_prefix("c"), n_rows // 2
    first, second = table.iloc[:half, order[width // 3 :]], table.iloc[half:, order[: -width // 3]]
    model, rest = fitted([first[: cut // 2], second[: cut // 2]]), slice(cut // 2, None)
    factors = np.vstack([one[rest] for one in model.transform([first, second])])
    return [*each, mcc(np.vstack([true[:half][rest], true[half:][rest]]), factors)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="noise,drift,place-cells,rhythms,linear-mix")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header("World", *CASES)
    for name in options.only.split(","):
        each = 100 * np.array([scores(name, seed) for seed in range(options.seeds)])
        row(name, *(", ".join(f"{one:.1f}" for one in case) for case in each.T))


if __name__ == "__main__":
    main()
