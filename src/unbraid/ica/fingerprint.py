"""Recognising the rows that a model was fitted on, so that a diagnosis uses its held-out ones."""

from typing import NamedTuple, Self

import numpy as np

from unbraid._checks import row_chunks
from unbraid.data import Pairs
from unbraid.data.recordings import Recordings, n_rows
from unbraid.preprocessing import FrameScaling, Preprocessing, Scaling

ROWS = 64
# In deviations. The same rows still match after a trip through text, or through a narrower float.
TOLERANCE = 0.02
MOST_LANDMARKS, MOST_SKIPPED = 2048, 8
LEVELS = 1024  # in a deviation, to which a row is rounded for its hash


class Fingerprint(NamedTuple):
    n_rows: int
    marks: list[float]  # one fixed mix of the scaled features, at evenly spaced rows

    @classmethod
    def of(cls, steps: Preprocessing, features: Recordings) -> Self:
        count, weights = n_rows(features), np.cos(np.arange(steps.width) ** 2)
        windows = steps.scaled(features, np.linspace(0, count - 1, ROWS).astype(int)).numpy()
        return cls(count, (windows @ weights / np.linalg.norm(weights)).round(4).tolist())


def is_fitted_on(known: Fingerprint | None, steps: Preprocessing, features: Recordings) -> bool:
    """A model of format 1 has no fingerprint, and goes by each channel's mean and deviation."""
    if known is not None:
        found = Fingerprint.of(steps, features)
        return found.n_rows == known.n_rows and np.allclose(found.marks, known.marks, 0, TOLERANCE)
    saved = steps.scaling
    own = (
        Scaling.fit(features)
        if isinstance(saved, Scaling)
        else FrameScaling.fit(features, saved.shrink)
    )
    shape = len(own.deviation), -1  # for frames, a line for each colour
    means, deviation = saved.mean.reshape(shape), saved.deviation[:, None]
    moved = np.maximum(
        abs(own.mean.reshape(shape) - means), abs(own.deviation[:, None] - deviation)
    )
    return bool((moved <= 1e-6 * deviation + 1e-7 * np.abs(means)).all())


class Landmarks(NamedTuple):
    """Hashes of evenly spaced rows of the fit, by which a part of its data is known again."""

    hashes: np.ndarray  # 0 for a row that is like another of them
    is_held_out: np.ndarray
    spacing: np.ndarray  # one number: the rows from one to the next

    @classmethod
    def of(cls, steps: Preprocessing, data: Recordings, held_out: Pairs) -> Self:
        spacing = -(-n_rows(data) // MOST_LANDMARKS)
        rows = np.arange(0, n_rows(data), spacing)
        hashes = _hashes(steps, data, rows)
        _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        return cls(
            hashes * (counts[which] == 1), np.isin(rows, held_out.second), np.array([spacing])
        )

    def were_trained_on(self, steps: Preprocessing, data: Recordings) -> np.ndarray:
        """For each row. A match counts only beside that of a following landmark, as few or whole
        numbers can match by chance. Rows near a match count as trained on, to be safe."""
        rows, order, (spacing,) = np.arange(n_rows(data)), np.argsort(self.hashes), self.spacing
        hashes = _hashes(steps, data, rows)
        nearest = order[np.searchsorted(self.hashes, hashes, sorter=order).clip(max=len(order) - 1)]
        places = np.flatnonzero((self.hashes[nearest] == hashes) & (hashes != 0))
        skips, distances = np.diff(nearest[places]), np.diff(places)
        is_link = (skips > 0) & (skips <= MOST_SKIPPED) & (distances <= skips * spacing)
        if is_link.sum() < max(1, len(is_link) / 4):
            return np.zeros(len(rows), dtype=bool)
        places = places[np.r_[is_link, False] | np.r_[False, is_link]]
        before = places[(places.searchsorted(rows, "right") - 1).clip(min=0)]
        after = places[places.searchsorted(rows).clip(max=len(places) - 1)]
        is_near = np.minimum(abs(rows - before), abs(rows - after)) <= MOST_SKIPPED * spacing
        is_kept_out = self.is_held_out[nearest[before]] & self.is_held_out[nearest[after]]
        is_between = (before <= rows) & (rows <= after) & (after - before <= MOST_SKIPPED * spacing)
        return is_near & ~(is_kept_out & is_between)


def _hashes(steps: Preprocessing, data: Recordings, rows: np.ndarray) -> np.ndarray:
    """Of the standardised channels, rounded so that a trip through text mostly leaves them."""
    plain = Preprocessing(steps.channels)
    weights = np.random.default_rng(0).integers(2**62, size=plain.width)
    chunks = (plain.scaled(data, rows[one]).numpy() for one in row_chunks(len(rows), plain.width))
    return np.concatenate(
        [np.rint(LEVELS * x.clip(-1e6, 1e6)).astype(int) @ weights for x in chunks]
    )
