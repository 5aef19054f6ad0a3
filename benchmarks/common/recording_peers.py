"""Each method fits a task's training rows. It returns a function that gives the factors of all
rows, and a few words on what it chose."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import scipy.linalg
import torch
from common.recording_tasks import Task, score
from sklearn.decomposition import PCA, FastICA

import unbraid
from unbraid.preprocessing.filters import Counts, Power, Smoothing, band_powers

Fitted = tuple[Callable[[], np.ndarray], str]
WIDTHS, NARROWEST_POWER = (1, 3, 8, 20, 50, 128, 320), 20
MOST_CHANNELS_FOR_POWER, POWER_FLOOR = 100, 1e-3
LARGEST_MEAN_COUNT, LEAST_DEVIATION_OF_COUNTS = 10, 0.5
CEBRA_STEPS = 2000


def _standardised(task: Task) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The training recordings, and all of them."""
    seen = np.vstack(task.training, dtype=np.float64)
    mean, deviation = seen.mean(0), np.where(seen.std(0) > 0, seen.std(0), 1)
    return tuple(
        [(x - mean) / deviation for x in part] for part in (task.training, task.recordings)
    )


def fit_unbraid(task: Task, seed: int, causal: bool = False) -> Fitted:
    model = unbraid.ContrastiveICA(task.n_components, random_state=seed).fit(task.training)
    method = model.candidates_.query("chosen")["method"].item()
    choice = f"{method}, {model.features_}, {model.smoothing_}"
    return lambda: np.vstack(model.transform(task.recordings, causal=causal)), choice


def fit_pca(task: Task, seed: int) -> Fitted:
    training, everything = map(np.vstack, _standardised(task))
    model = PCA(task.n_components, svd_solver="covariance_eigh").fit(training)
    return lambda: model.transform(everything), ""


def fit_fastica(task: Task, seed: int) -> Fitted:
    training, everything = map(np.vstack, _standardised(task))
    model = FastICA(task.n_components, max_iter=1000, random_state=seed).fit(training)
    return lambda: model.transform(everything), ""


def fit_tica(task: Task, seed: int) -> Fitted:
    from deeptime.decomposition import TICA

    training, everything = _standardised(task)
    model = TICA(lagtime=1, dim=task.n_components).fit_fetch(training)
    return lambda: model.transform(np.vstack(everything)), ""


def fit_tuned_peer(task: Task, seed: int) -> Fitted:
    """PCA or slow features, of levels, counts or band power at one width: whichever best predicts
    the labels of the last quarter of the training rows. A careful scientist with labels gets
    this."""
    x = np.vstack(task.training)
    is_counts = x.min() >= 0 and (x == x.round()).all() and x.mean() < LARGEST_MEAN_COUNT
    kinds = ["counts" if is_counts else "levels"]
    kinds += ["power"] * (x.shape[1] <= MOST_CHANNELS_FOR_POWER)
    tried = {}
    for kind, width in product(kinds, WIDTHS):
        if kind != "power" or width >= NARROWEST_POWER:
            found = _linear_factors(task, _smoothed(task, kind, width), kind, width)
            tried |= {f"{method}, {kind}, {width}": factors for method, factors in found.items()}
    seen = task.n_training
    validation = task._replace(n_training=seen * 3 // 4, labels=task.labels[:seen])
    best = max(tried, key=lambda name: score(validation, tried[name][:seen], least=-np.inf))
    return lambda: tried[best], best


def _smoothed(task: Task, kind: str, width: int) -> list[np.ndarray]:
    """The features of all recordings."""
    if kind == "counts":
        return [Counts(width).transform(x) for x in task.recordings]
    training, everything = _standardised(task)
    if kind == "levels":
        return [Smoothing(width).transform(x) for x in everything]
    powers = np.vstack([np.stack(list(band_powers(x, width)), -1) for x in training])
    power = Power(width, POWER_FLOOR * np.median(powers, axis=0) + 1e-12)
    return [power.transform(x) for x in everything]


def _linear_factors(
    task: Task, features: list[np.ndarray], kind: str, width: int
) -> dict[str, np.ndarray]:
    """Of all rows, by PCA and by slow features of the training rows."""
    training = task._replace(recordings=features).training
    seen = np.vstack(training, dtype=np.float64)
    scales = seen.std(0).clip(min=LEAST_DEVIATION_OF_COUNTS if kind == "counts" else 1e-12)
    variances, directions = np.linalg.eigh(np.cov((seen / scales).T))
    best_first = {"PCA": directions[:, ::-1]}
    if len(moves := np.vstack([one[width:] - one[:-width] for one in training])):
        keep = variances > 1e-9 * variances[-1]
        white = directions[:, keep] / np.sqrt(variances[keep])
        moves = moves / scales @ white
        best_first["slow features"] = white @ scipy.linalg.eigh(moves.T @ moves)[1]
    rows = (np.vstack(features) - seen.mean(0)) / scales * (seen.std(0) > 0)
    return {method: rows @ one[:, : task.n_components] for method, one in best_first.items()}


def fit_cebra(task: Task, seed: int) -> Fitted:
    """CEBRA-Time with its usual window of 10 rows and cosine distance, which puts the output on a
    sphere. So it gets one more column than the others."""
    import cebra

    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 (CEBRA draws from the global generators)
    training, everything = _standardised(task)
    model = cebra.CEBRA(
        model_architecture="offset10-model",
        output_dimension=task.n_components + 1,
        time_offsets=10,
        batch_size=512,
        max_iterations=CEBRA_STEPS,
        device="cpu",
    ).fit(np.vstack(training, dtype=np.float32))
    return lambda: np.vstack([model.transform(x.astype(np.float32)) for x in everything]), ""


METHODS = {
    "unbraid": fit_unbraid,
    "causal": partial(fit_unbraid, causal=True),
    "tuned-peer": fit_tuned_peer,
    "pca": fit_pca,
    "fastica": fit_fastica,
    "tica": fit_tica,
    "cebra": fit_cebra,
}
SEEDED = ("unbraid", "causal", "fastica", "cebra")
