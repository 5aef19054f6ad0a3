"""Recognising the rows that a model was fitted on, so that a diagnosis uses its held-out ones."""

from typing import NamedTuple, Self

import numpy as np

from unbraid.data.recordings import Recordings, n_rows
from unbraid.preprocessing import FrameScaling, Preprocessing, Scaling

ROWS = 64
# In deviations. The same rows still match after a trip through text, or through a narrower float.
TOLERANCE = 0.02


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
