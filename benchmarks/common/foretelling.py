"""The diagnosis on the 32 real recordings: whether `replication` foretells how well a fit on other
time matches, and whether any factor that follows a label is called dead."""

from pathlib import Path

import numpy as np
import pandas as pd
from common.recording_tasks import SET_ASIDE, Task, load
from common.shown import header, keep, kept_results, row
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.stats import spearmanr

import unbraid

MOST_ROWS = 10_000  # on which two fits are compared


def alternate_sixths(recordings: list[np.ndarray]) -> list[list[np.ndarray]]:
    starts = np.cumsum([0, *map(len, recordings)])
    sixths = np.arange(6) * starts[-1] // 6
    edges = np.union1d(starts[:-1], sixths)
    parts = zip(np.split(np.vstack(recordings), edges[1:]), edges, strict=True)
    halves: list[list[np.ndarray]] = [[], []]
    for part, first in parts:
        halves[(sixths.searchsorted(first, side="right") - 1) % 2].append(part)
    return halves


def _correlations(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    stride, count = 1 + len(ones) // MOST_ROWS, ones.shape[1]
    both = pd.DataFrame(np.hstack([ones[::stride], others[::stride]])).rank()
    return both.corr().abs().fillna(0).to_numpy()[:count, count:]


def measured(task: Task) -> dict[str, list]:
    halves = alternate_sixths(task.recordings)
    first, second = (
        unbraid.ContrastiveICA(task.n_components, random_state=seed).fit(half)
        for seed, half in enumerate(halves)
    )
    ours, theirs = (np.vstack(one.transform(task.recordings)) for one in (first, second))
    matches, found = _correlations(ours, theirs), unbraid.diagnose(first, halves[0]).factors
    labels = task.labels.reshape(len(ours), -1)
    labels = labels == np.unique(labels) if task.has_classes else labels
    return {
        "replication": found["replication"].round(3).tolist(),
        "match": matches[linear_sum_assignment(matches, maximize=True)].round(3).tolist(),
        "follows": _correlations(ours, labels).max(1).round(3).tolist(),
        "status": found["status"].tolist(),
    }


def report(folder: Path, names: list[str], results: Path | None, picture: Path) -> None:
    found = kept_results(results)
    for name in (one for one in names if one not in {each["recording"] for each in found}):
        found.append(keep({"recording": name} | measured(load(folder, name)), results))
    factors = pd.concat(map(pd.DataFrame, found)).query("recording in @names")
    is_aside = factors["recording"].isin(SET_ASIDE)
    header("Recordings", "Factors", "Rank correlation", "Of those at 0.9, match at 0.8")
    for title, some in (
        ("tuning", factors[~is_aside]),
        ("set aside", factors[is_aside]),
        ("all", factors),
    ):
        if len(some):
            sure = some.query("replication >= 0.9")["match"] >= 0.8
            ranks = spearmanr(some["replication"], some["match"]).statistic
            row(title, len(some), f"{ranks:.2f}", f"{sure.sum()} of {len(sure)}")
    header("Status", "Factors", "Of those, follow a label at 0.6", "Median match")
    for status, some in factors.groupby("status"):
        row(status, len(some), (some["follows"] >= 0.6).sum(), f"{some['match'].median():.2f}")

    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    ax = figure.subplots()
    ax.plot([0, 1], [0, 1], color="0.8", zorder=0)
    for title, some in (("tuning", factors[~is_aside]), ("set aside", factors[is_aside])):
        ax.scatter(some["replication"], some["match"], 16, label=title, alpha=0.8)
    ax.set(xlabel="replication, from the first fit", ylabel="match with a fit on the other sixths")
    ax.legend(title="Recordings")
    figure.savefig(picture, dpi=130)
