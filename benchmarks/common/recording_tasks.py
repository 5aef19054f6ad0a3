"""The ten real recordings with their labels, and the score of some factors on one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

NEIGHBOURS, SCORED_ROWS = 25, 25_000


class Task(NamedTuple):
    recordings: list[np.ndarray]  # all rows, those for training first
    n_training: int  # rows
    labels: np.ndarray  # for scoring only
    n_components: int

    @property
    def training(self) -> list[np.ndarray]:
        starts = np.cumsum([0, *map(len, self.recordings)])
        before = zip(self.recordings, self.n_training - starts, strict=False)
        return [recording[:left] for recording, left in before if left > 0]


def _by_time(x: np.ndarray, labels: np.ndarray, n_components: int, lengths=()) -> Task:
    return Task(
        np.split(x, np.cumsum(lengths, dtype=int)[:-1]), len(x) * 4 // 5, labels, n_components
    )


def _recording(name: str, n_components: int, folder: Path) -> Task:
    data = np.load(folder / f"recordings/{name}.npz")
    return _by_time(data["x"], data["y"], n_components, data["lengths"])


def _alanine(folder: Path) -> Task:
    data = np.load(folder / "alanine/biased_multithermal.npz")
    return _by_time(data["x"], np.hstack([np.sin(data["phi_psi"]), np.cos(data["phi_psi"])]), 4)


def _w_maze(folder: Path) -> Task:
    data = np.load(folder / "w-maze/w-maze_100ms.npz")
    return _by_time(data["x"], data["position"], 3)


def _watch(folder: Path) -> Task:
    """Subjects below 8 train, and the score is the accuracy of the exercise on the others."""
    data = np.load(folder / "watch/watch.npz")
    lengths, unseen = data["lengths"], data["subject"] >= 8
    recordings, order = np.split(data["x"], np.cumsum(lengths)[:-1]), unseen.argsort(kind="stable")
    labels = np.repeat(data["exercise"][order], lengths[order])
    return Task([recordings[at] for at in order], int(lengths[~unseen].sum()), labels, 6)


TASKS: dict[str, Callable[[Path], Task]] = {
    "head_direction_62": partial(_recording, "head_direction_62", 2),
    "calcium_track": partial(_recording, "calcium_track", 3),
    "motor_cortex": partial(_recording, "motor_cortex", 4),
    "w-maze": _w_maze,
    "emg_gestures": partial(_recording, "emg_gestures", 4),
    "watch": _watch,
    "light_position": partial(_recording, "light_position", 2),
    "air_quality": partial(_recording, "air_quality", 3),
    "alanine": _alanine,
    "alanine_dipeptide": partial(_recording, "alanine_dipeptide", 3),
}


def score(task: Task, factors: np.ndarray) -> float:
    """R² for continuous labels, accuracy for classes; in percent."""
    seen = factors[: task.n_training]
    standard = (factors - seen.mean(0)) / seen.std(0).clip(min=1e-12)
    rows = np.arange(0, len(factors), max(1, len(factors) // SCORED_ROWS))
    train, test = rows[rows < task.n_training], rows[rows >= task.n_training]
    probe = (KNeighborsRegressor if task.labels.dtype.kind == "f" else KNeighborsClassifier)(
        NEIGHBOURS
    )
    return 100 * probe.fit(standard[train], task.labels[train]).score(
        standard[test], task.labels[test]
    )
