"""Each method fits a task's training rows. It returns a function that gives the factors of all
rows, and a few words on what it chose."""

from collections.abc import Callable
from itertools import product

import numpy as np
import scipy.linalg
import torch
from common.recording_tasks import Task, score
from sklearn.decomposition import PCA, FastICA

import unbraid
from unbraid.ica.fit.features import fit_features, looks_like_counts
from unbraid.preprocessing import Scaling

Fitted = tuple[Callable[[], np.ndarray], str]
WIDTHS, NARROWEST_POWER = (1, 3, 8, 20, 50, 128, 320), 20
MOST_CHANNELS_FOR_POWER = 100
CEBRA_STEPS = 2000


def _standardised(task: Task) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The training recordings, and all of them."""
    seen = np.vstack(task.training, dtype=np.float64)
    mean, deviation = seen.mean(0), np.where(seen.std(0) > 0, seen.std(0), 1)
    return tuple(
        [(x - mean) / deviation for x in part] for part in (task.training, task.recordings)
    )


def fit_unbraid(task: Task, seed: int) -> Fitted:
    model = unbraid.ContrastiveICA(task.n_components, random_state=seed).fit(task.training)
    method = model.candidates_.query("chosen")["method"].item()
    choice = f"{method}, {model.features_}, {model.smoothing_}"
    return lambda: np.vstack(model.transform(task.recordings)), choice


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


def fit_label_picked(task: Task, seed: int) -> Fitted:
    """The best, by the test score, of PCA and slow features over unbraid's widths and features:
    what a careful scientist gets by hand, and somewhat more."""
    training, everything = map(unbraid.Recordings, (task.training, task.recordings))
    channels, tried = Scaling.fit(training), {}
    kinds = ["counts" if looks_like_counts(training) else "levels"]
    kinds += ["power"] * (len(channels.mean) <= MOST_CHANNELS_FOR_POWER)
    for kind, width in product(kinds, WIDTHS):
        if kind == "power" and width < NARROWEST_POWER:
            continue
        features, steps = fit_features(training, channels, kind, width, window=1)
        parts = [steps.scaling.transform(one) for one in features.arrays]
        rows = np.vstack(
            [steps.scaling.transform(one) for one in steps.features(everything).arrays]
        )
        variances, directions = np.linalg.eigh(np.cov(np.vstack(parts).T))
        keep = variances > 1e-9 * variances[-1]
        white = directions[:, keep] / np.sqrt(variances[keep])
        moves = np.vstack([one[width:] - one[:-width] for one in parts]) @ white
        slowest = white @ scipy.linalg.eigh(moves.T @ moves)[1]
        for method, best_first in (("PCA", directions[:, ::-1]), ("slow features", slowest)):
            tried[f"{method}, {kind}, {width}"] = rows @ best_first[:, : task.n_components]
    best = max(tried, key=lambda name: score(task, tried[name]))
    return lambda: tried[best], best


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
    "label-picked": fit_label_picked,
    "pca": fit_pca,
    "fastica": fit_fastica,
    "tica": fit_tica,
    "cebra": fit_cebra,
}
SEEDED = ("unbraid", "fastica", "cebra")
