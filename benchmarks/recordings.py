"""unbraid at its defaults beside its peers, on 32 real recordings.

    python benchmarks/recordings.py DATA_FOLDER [--only tuning] [--methods unbraid,tuned-peer,tica]

Every method is fitted on the first four fifths of the rows, and is given only the number of
factors. 25 nearest neighbours then map the standardised factors to the labels, and are scored on
the last fifth. A second score says how well single columns follow single labels.

A third of the recordings is set aside, and reported apart. While you choose a default, pass
--only tuning. With --results FILE, each score is kept there, and a later run does only what is
missing. With --beside FOLDER, the source of another version in that folder is timed too, in turns;
--report adds the diagnosis and the report to both times.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common.recording_peers import METHODS, SEEDED
from common.recording_tasks import (
    FIRST_TEN,
    N_FACTORS,
    SET_ASIDE,
    TUNING,
    column_score,
    load,
    score,
)
from common.shown import header, keep, kept_results, row

OURS, PEER, OTHER = "unbraid", "tuned-peer", "other version"
GROUPS = {
    "all": list(N_FACTORS),
    "tuning": TUNING,
    "set-aside": SET_ASIDE,
    "first-ten": FIRST_TEN,
}
# A process of its own prints the seconds of a default fit. A first, small fit loads the kernels.
_TIMED_FIT = """
import sys, time, warnings, pathlib, numpy, unbraid
from unbraid.report.page import render
from unbraid.report.report_data import ReportData
from common.recording_tasks import load
warnings.simplefilter("ignore")
task = load(pathlib.Path(sys.argv[1]), sys.argv[2])
model = unbraid.ContrastiveICA(task.n_components, random_state=0)
model.set_params(max_steps=30).fit(max(task.training, key=len)[:2000])
start = time.perf_counter()
model.set_params(max_steps="auto").fit(task.training)
if sys.argv[3] == "True":
    found, factors = unbraid.diagnose(model, task.training), model.transform(task.training)
    render(ReportData(model, found, numpy.vstack(factors)))
print(time.perf_counter() - start)
"""


def measure(folder: Path, name: str, method: str, seed: int) -> dict:
    task = load(folder, name)
    start = time.perf_counter()
    embed, choice = METHODS[method](task, seed)
    seconds, factors = time.perf_counter() - start, embed()
    found = {"score": score(task, factors), "columns": column_score(task, factors)}
    found = {key: round(value, 2) for key, value in (found | {"seconds": seconds}).items()}
    return {"recording": name, "method": method, "seed": seed, "choice": choice} | found


def show(results: pd.DataFrame, names: list[str], methods: list[str]) -> None:
    by_cell = results.groupby(["recording", "method"])
    scores, columns = (by_cell[one].mean().unstack().loc[names] for one in ("score", "columns"))
    seconds = by_cell["seconds"].median().unstack().loc[names]

    def cells(some: list[str]) -> list[str]:
        both = ((scores.loc[some, one].mean(), columns.loc[some, one].mean()) for one in methods)
        return ["{:.1f} / {:.1f}".format(*two) for two in both]

    header("Recording", *(f"{method}: score / columns" for method in methods))
    for name in names:
        row(name + " (set aside)" * (name in SET_ASIDE), *cells([name]))
    for title, members in GROUPS.items():
        if set(members) <= set(names):
            row(f"Mean of {title} ({len(members)})", *cells(members))
    row("Median seconds", *(f"{seconds[method].median():.1f}" for method in methods))
    if OURS in methods and PEER in methods:
        header("Recording", "Each seed", "Over the peer", "unbraid chose", "The labels picked")
        for name, gain in (scores[OURS] - scores[PEER]).sort_values().items():
            ours, peer = (by_cell.get_group((name, one)) for one in (OURS, PEER))
            each = ", ".join(f"{value:.1f}" for value in ours["score"])
            row(
                name, each, f"{gain:+.1f}", *("; ".join(t["choice"].unique()) for t in (ours, peer))
            )


def time_beside(folder: Path, names: list[str], other: Path, with_report: bool) -> None:
    def seconds(name: str, *sources: Path) -> float:
        path = os.pathsep.join(map(str, [*sources, Path(__file__).parent]))
        command = [sys.executable, "-c", _TIMED_FIT, str(folder), name, str(with_report)]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))

    header("Recording", f"{OURS}: s", f"{OTHER}: s", "Ratio")
    ratios = []
    for name in names:
        own, theirs = seconds(name), seconds(name, other / "src")
        ratios.append(own / theirs)
        row(name, f"{own:.1f}", f"{theirs:.1f}", f"{ratios[-1]:.2f}")
    row("Median", "", "", f"{np.median(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="all", help=f"names, or one of {', '.join(GROUPS)}")
    parser.add_argument("--methods", default=f"{OURS},{PEER},pca", help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    names, methods = GROUPS.get(options.only) or options.only.split(","), options.methods.split(",")
    if options.beside:
        return time_beside(options.folder, names, options.beside, options.report)
    results = kept_results(options.results)
    done = {(one["recording"], one["method"], one["seed"]) for one in results}
    for seed in range(options.seeds):
        for name in names:
            for method in (one for one in methods if seed == 0 or one in SEEDED):
                if (name, method, seed) not in done:
                    found = measure(options.folder, name, method, seed)
                    results.append(keep(found, options.results))
    show(pd.DataFrame(results), names, methods)


if __name__ == "__main__":
    main()
