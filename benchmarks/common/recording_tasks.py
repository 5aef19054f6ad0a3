"""The 32 real recordings with their labels, and the two scores of some factors on one."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

NEIGHBOURS, SCORED_ROWS = 25, 25_000
# The number of factors that each method is asked for.
N_FACTORS = {
    "head_direction_62": 2,
    "calcium_track": 3,
    "motor_cortex": 4,
    "w-maze": 3,
    "emg_gestures": 4,
    "watch": 6,
    "light_position": 2,
    "air_quality": 3,
    "alanine": 4,
    "alanine_dipeptide": 3,
    "head_direction_19": 2,
    "hippocampus_buddy": 3,
    "robot_sonar": 3,
    "turbofan": 2,
    "occupancy": 2,
    "uwb_trolley": 2,
    "place_cells_track": 2,
    "fly_compass": 2,
    "ecog_grip": 2,
    "eeg_eye_movement": 4,
    "eeg_ssvep": 3,
    "emg_walking": 4,
    "fetal_beats": 4,
    "fmri_tasks": 3,
    "beef_enose": 2,
    "ev_battery": 3,
    "gait_imu": 2,
    "gearbox_vibration": 2,
    "pump_valve": 3,
    "robot_arm": 4,
    "tennessee_eastman": 6,
    "wifi_csi": 3,
}
FIRST_TEN = list(N_FACTORS)[:10]
# Every third by the alphabet. Leave these out while choosing a default: --only tuning.
SET_ASIDE = sorted(N_FACTORS)[1::3]
TUNING = [name for name in N_FACTORS if name not in SET_ASIDE]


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

    @property
    def has_classes(self) -> bool:
        return self.labels.dtype.kind != "f" and self.labels.size == len(self.labels)


def load(folder: Path, name: str) -> Task:
    if name == "watch":
        return _watch(folder)
    if name == "alanine":
        data = np.load(folder / "alanine/biased_multithermal.npz")
        labels, lengths = np.hstack([np.sin(data["phi_psi"]), np.cos(data["phi_psi"])]), ()
    elif name == "w-maze":
        data = np.load(folder / "w-maze/w-maze_100ms.npz")
        labels, lengths = data["position"], ()
    else:
        data = np.load(folder / f"recordings/{name}.npz")
        labels, lengths = data["y"], data["lengths"]
    recordings = np.split(data["x"], np.cumsum(lengths, dtype=int)[:-1])
    return Task(recordings, len(labels) * 4 // 5, labels, N_FACTORS[name])


def _watch(folder: Path) -> Task:
    """Subjects below 8 train, and the score is the accuracy of the exercise on the others."""
    data = np.load(folder / "watch/watch.npz")
    lengths, unseen = data["lengths"], data["subject"] >= 8
    recordings, order = np.split(data["x"], np.cumsum(lengths)[:-1]), unseen.argsort(kind="stable")
    labels, n_training = np.repeat(data["exercise"][order], lengths[order]), lengths[~unseen].sum()
    return Task([recordings[at] for at in order], int(n_training), labels, N_FACTORS["watch"])


def score(task: Task, factors: np.ndarray, least: float = 0.0) -> float:
    """How well nearest neighbours predict the labels of the rows after the training rows: R², or
    accuracy for classes. In percent."""
    seen = factors[: task.n_training]
    standard, rows = (factors - seen.mean(0)) / seen.std(0).clip(min=1e-12), _scored_rows(factors)
    train, test = rows[rows < task.n_training], rows[rows >= task.n_training]
    probe = (KNeighborsClassifier if task.has_classes else KNeighborsRegressor)(NEIGHBOURS)
    labels = task.labels.ravel() if task.has_classes else task.labels
    probe.fit(standard[train], labels[train])
    return max(least, 100 * probe.score(standard[test], labels[test]))


def column_score(task: Task, factors: np.ndarray) -> float:
    """The mean absolute rank correlation, in percent, of targets or classes and factors that are
    matched one to one."""
    rows = _scored_rows(factors)
    labels = task.labels[rows].reshape(len(rows), -1)
    targets = labels == np.unique(labels) if task.has_classes else labels
    ranks = (rankdata(columns, axis=0) for columns in (targets, factors[rows]))
    one, other = ((r - r.mean(0)) / r.std(0).clip(min=1e-12) for r in ranks)
    correlations = np.abs(one.T @ other) / len(rows)
    return 100 * correlations[linear_sum_assignment(correlations, maximize=True)].mean()


def _scored_rows(factors: np.ndarray) -> np.ndarray:
    return np.arange(0, len(factors), max(1, len(factors) // SCORED_ROWS))
