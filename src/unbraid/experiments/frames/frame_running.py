"""One cell on images: read its data, train, and score by the published protocol."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LinearRegression

from unbraid._errors import DivergenceError
from unbraid._frames import Frames
from unbraid.datasets import load_3dident, load_kitti_masks
from unbraid.experiments.cells import DEFAULT, Result
from unbraid.experiments.frames.frame_cells import CONTR, KITTI, SLOWVAE, FrameCell
from unbraid.experiments.frames.frame_recipes import train_as_published
from unbraid.ica import ContrastiveICA
from unbraid.metrics import mcc, r2

KITTI_SCORED, IDENT_SCORED = 10_000, 4096
FAST_SIDE = 64  # the most that 3DIdent's images keep, except under the paper's recipe

Factors = Callable[[Frames], np.ndarray]


def run_on_frames(cell: FrameCell) -> Result:
    return (_on_kitti if cell.scenario == KITTI else _on_3dident)(cell)


def unseen_sequences(lengths: np.ndarray, videos: np.ndarray) -> np.ndarray:
    """Those of every second video, from the one with the second most frames down."""
    places = np.unique(videos, return_inverse=True)[1]
    return np.isin(places, np.argsort(-np.bincount(places, lengths), kind="stable")[1::2])


def clipped_pairs(
    lengths: np.ndarray, gap: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """A frame, and one 1 to ``gap`` frames later or else its sequence's last."""
    ends = np.repeat(lengths.cumsum() - 1, lengths)
    starts = np.flatnonzero(ends > np.arange(len(ends)))
    first = rng.choice(starts, count, replace=len(starts) < count)
    return np.concatenate([first, np.minimum(first + rng.integers(1, gap + 1, count), ends[first])])


def _on_kitti(cell: FrameCell) -> Result:
    training_rng, scoring_rng = np.random.default_rng(cell.seed).spawn(2)
    kitti = load_kitti_masks(cell.source.path)
    masks, lengths = Frames(kitti.masks), np.array(kitti.lengths)
    left_out = np.zeros(len(lengths), dtype=bool)
    if cell.unseen:
        assert kitti.videos is not None
        left_out = unseen_sequences(lengths, kitti.videos)
    trained = ~np.repeat(left_out, lengths)
    lengths = lengths[~left_out]

    if cell.recipe == "paper" or cell.loss in (SLOWVAE, CONTR):
        factors, steps = train_as_published(
            cell,
            masks[trained],
            lambda count: clipped_pairs(lengths, cell.gap, count, training_rng),
        )
    else:
        model = _estimator(cell).set_params(lag=(1, cell.gap))
        paired = masks[trained][np.repeat(lengths > 1, lengths)]
        model.fit(paired, lengths=lengths[lengths > 1])
        factors, steps = model.transform, model.n_steps_

    rows = scoring_rng.permutation(np.flatnonzero(trained != cell.unseen))[:KITTI_SCORED]
    true, found = kitti.latents[rows], _finite(factors(masks[rows]))
    scores = {"mcc": mcc(true, found, "spearman"), "r2": r2(true, found)}
    return _in_percent(scores) | {"steps": steps, "scored": len(rows)}


def _on_3dident(cell: FrameCell) -> Result:
    training_rng, scoring_rng = np.random.default_rng(cell.seed).spawn(2)
    size = None if cell.recipe == "paper" else FAST_SIDE
    train, test = (load_3dident(cell.source.path, part, size=size) for part in ("train", "test"))

    def draw(count: int) -> np.ndarray:
        rows = training_rng.integers(len(train.images), size=count)
        partners = train.partners(cell.noise, rows=rows, random_state=training_rng)
        return np.concatenate([rows, partners])

    if cell.recipe != "fast":
        factors, steps = train_as_published(cell, train.images, draw)
    else:
        partners = train.partners(cell.noise, random_state=training_rng)
        model = _estimator(cell).fit_pairs(train.images, train.images[partners])
        factors, steps = model.transform, model.n_steps_

    rows = scoring_rng.permutation(len(test.images))[:IDENT_SCORED]
    true, found, half = test.latents[rows], _finite(factors(test.images[rows])), len(rows) // 2
    explained = LinearRegression().fit(found[:half], true[:half]).score(found[half:], true[half:])
    scores = {"mcc": mcc(true, found), "r2": explained}
    return _in_percent(scores) | {"steps": steps, "scored": len(rows)}


def _estimator(cell: FrameCell) -> ContrastiveICA:
    model = ContrastiveICA(cell.n_factors, offsets=cell.offsets, output=cell.output)
    model.set_params(max_steps=cell.steps or "auto", random_state=cell.seed)
    return model if cell.loss == DEFAULT else model.set_params(loss=cell.loss, beta=cell.beta)


def _finite(factors: np.ndarray) -> np.ndarray:
    if not np.isfinite(factors).all():
        raise DivergenceError("Training diverged in its last step.")
    return factors.astype(np.float64)


def _in_percent(scores: dict[str, float]) -> Result:
    return {name: round(100 * float(score), 3) for name, score in scores.items()}
