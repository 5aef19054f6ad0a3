"""unbraid beside FastICA, slow feature analysis and CEBRA on three real recordings.

    python benchmarks/recordings.py DATA_FOLDER [--only alanine] [--methods unbraid,sfa]

Every method is fitted, without labels, on the training rows alone. A 25-nearest-neighbour model
then maps its output to the labels, and is scored on the other rows.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
import torch
from sklearn.decomposition import PCA, FastICA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

Embed = Callable[[np.ndarray], np.ndarray]
CEBRA_STEPS = 2000


@dataclass(frozen=True)
class Task:
    train: list[np.ndarray]
    test: list[np.ndarray]
    train_labels: np.ndarray
    test_labels: np.ndarray
    n_components: int
    window: int  # also the lag, so that the two windows of a pair share no row


def last_fifth(x: np.ndarray, labels: np.ndarray, segment: np.ndarray, n: int, window: int) -> Task:
    cut = len(x) * 4 // 5
    train, test = (
        np.split(x[part].astype(np.float32), np.flatnonzero(np.diff(segment[part])) + 1)
        for part in (slice(cut), slice(cut, None))
    )
    return Task(train, test, labels[:cut], labels[cut:], n, window)


def alanine(folder: Path) -> Task:
    data = np.load(folder / "alanine/biased_multithermal.npz")
    angles = np.hstack([np.sin(data["phi_psi"]), np.cos(data["phi_psi"])])
    return last_fifth(data["x"], angles, np.zeros(len(angles)), n=4, window=1)


def w_maze(folder: Path) -> Task:
    data = np.load(folder / "w-maze/w-maze_100ms.npz")
    return last_fifth(data["x"], data["position"], data["segment"], n=3, window=10)


def watch(folder: Path) -> Task:
    data = np.load(folder / "watch/watch.npz")
    recordings = np.split(data["x"], np.cumsum(data["lengths"])[:-1])
    unseen = data["subject"] >= 8
    labels = np.repeat(data["exercise"], data["lengths"])
    unseen_rows = np.repeat(unseen, data["lengths"])
    train = [x for x, held in zip(recordings, unseen, strict=True) if not held]
    test = [x for x, held in zip(recordings, unseen, strict=True) if held]
    return Task(train, test, labels[~unseen_rows], labels[unseen_rows], n_components=6, window=36)


def windows(x: np.ndarray, window: int) -> np.ndarray:
    rows = np.arange(len(x))[:, None] + np.arange(window) - window // 2
    return x[rows.clip(0, len(x) - 1)].reshape(len(x), -1).astype(np.float64)


def fit_fastica(task: Task, seed: int) -> Embed:
    stacked = np.vstack([windows(x, task.window) for x in task.train])
    model = FastICA(task.n_components, max_iter=1000, random_state=seed).fit(stacked)
    return lambda x: model.transform(windows(x, task.window))


def fit_sfa(task: Task, seed: int) -> Embed:
    parts = [windows(x, task.window) for x in task.train]
    pca = PCA(svd_solver="covariance_eigh").fit(np.vstack(parts))
    keep = pca.explained_variance_ > 1e-9 * pca.explained_variance_[0]
    whiten = pca.components_[keep].T / np.sqrt(pca.explained_variance_[keep])
    steps = np.vstack([x[task.window :] - x[: -task.window] for x in parts]) @ whiten
    slowest = scipy.linalg.eigh(steps.T @ steps)[1][:, : task.n_components]
    return lambda x: (windows(x, task.window) - pca.mean_) @ whiten @ slowest


def fit_cebra(task: Task, seed: int, distance: str) -> Embed:
    import cebra

    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (CEBRA draws from the global generators)
    joined = np.vstack(task.train)
    mean, deviation = joined.mean(0), joined.std(0) + 1e-6
    # The 36-row network has no variant with unnormalised output, so it is given the flat windows.
    flat = task.window == 36 and distance == "euclidean"
    architecture = f"offset{1 if flat else task.window}-model"

    def prepare(x: np.ndarray) -> np.ndarray:
        return windows((x - mean) / deviation, task.window if flat else 1).astype(np.float32)

    model = cebra.CEBRA(
        model_architecture=architecture + ("-mse" if distance == "euclidean" else ""),
        distance=distance,
        output_dimension=task.n_components,
        time_offsets=task.window,
        batch_size=512,
        max_iterations=CEBRA_STEPS,
        device="cpu",
    ).fit(np.vstack([prepare(x) for x in task.train]))
    return lambda x: model.transform(prepare(x))


def fit_unbraid(task: Task, seed: int) -> Embed:
    import unbraid

    model = unbraid.ContrastiveICA(
        task.n_components, lag=task.window, window=task.window, random_state=seed
    )
    return model.fit(task.train).transform


def score(task: Task, embed: Embed) -> float:
    """R² for continuous labels, accuracy for classes; in percent."""
    train, test = (np.vstack([embed(x) for x in part]) for part in (task.train, task.test))
    probe = KNeighborsRegressor if task.train_labels.ndim == 2 else KNeighborsClassifier
    return 100 * probe(25).fit(train, task.train_labels).score(test, task.test_labels)


TASKS = {"alanine": alanine, "w-maze": w_maze, "watch": watch}
METHODS = {
    "unbraid": fit_unbraid,
    "fastica": fit_fastica,
    "sfa": fit_sfa,
    "cebra-cosine": partial(fit_cebra, distance="cosine"),
    "cebra-euclidean": partial(fit_cebra, distance="euclidean"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(TASKS))
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.only.split(","):
        task = TASKS[name](options.folder)
        for method in options.methods.split(","):
            scores, seconds = [], []
            for seed in range(options.seeds):
                start = time.perf_counter()
                embed = METHODS[method](task, seed)
                seconds.append(time.perf_counter() - start)
                scores.append(score(task, embed))
            each = ", ".join(f"{value:.1f}" for value in scores)
            print(
                f"{name:8} {method:16} {np.mean(scores):5.1f} ({each}) {np.mean(seconds):.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
