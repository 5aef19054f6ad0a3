"""The factors of new recordings: smoothed where that makes sense, and otherwise row by row."""

import math
from itertools import groupby
from typing import NamedTuple

import numpy as np

from unbraid._checks import quoted
from unbraid.data.durations import in_words
from unbraid.data.recordings import Recordings, n_rows, windows, with_arrays
from unbraid.ica._model import FactorModel
from unbraid.ica.uses._decoder import Decoder
from unbraid.ica.uses._single_rows import SingleRows
from unbraid.preprocessing import Preprocessing, Scaling

SAME_PERIOD = 0.05
# A value is far outside if it is so many deviations beyond its channel's range in training. Where
# that range is not known, it is taken to reach so many from the mean.
FAR, UNKNOWN_RANGE = 2.0, 6.0
MANY_SHARE, FEWEST_ROWS = 0.05, 10
_LOOKED_AT_CELLS = 2**20
_ALONE = "so each row was taken alone, which gives the same columns with more noise"


class Part(NamedTuple):
    """Some recordings that follow each other, and the factors of their rows."""

    data: Recordings
    factors: np.ndarray
    is_alone: bool = False  # whether each row was taken without those around it

    def features(self, steps: Preprocessing) -> Recordings | None:
        return None if self.is_alone else steps.features(self.data, lazily=True)


def in_parts(
    data: Recordings,
    model: FactorModel,
    side: int,
    single_rows: SingleRows | None,
    period: float | None,
    in_order: bool,
) -> tuple[list[Part], list[str]]:
    """The factors of the recordings, and any warnings about them. ``period`` is that of the
    training data."""
    steps = model.steps[0 if model.critic.shared else side]

    def smoothed(some: Recordings) -> Part:
        return Part(some, model.factors(steps.features(some, lazily=True), side))

    if single_rows is None or not data.arrays:
        return [smoothed(data)] if data.arrays else [], []
    width = steps.smoothing
    smooths = f"The model smooths over {width} rows"
    if not in_order or single_rows.looks_shuffled(data, width):
        doubt = f"{smooths}, but these do not seem to be in the order of time, {_ALONE}."
        alone = Part(data, single_rows.factors(data), is_alone=True)
        return [alone], [f"{doubt} Transform first, and shuffle afterwards."]
    parts, doubts = [], []
    for is_short, run in groupby(data.arrays, key=lambda one: len(one) < width / 2 or len(one) < 2):
        some = with_arrays(data, run)
        if is_short:
            parts.append(Part(some, single_rows.factors(some), is_alone=True))
            doubts = [
                f"{smooths}. A recording is too short for that, {_ALONE}. Transform longer "
                "stretches at a time."
            ]
        else:
            parts.append(smoothed(some))
    if period and data.period and not math.isclose(period, data.period, rel_tol=SAME_PERIOD):
        doubts.append(
            f"{smooths} that were {in_words(period)} apart, but these are {in_words(data.period)} "
            "apart. Resample them, or fit on rows like these."
        )
    return parts, doubts


def doubts_about_range(
    data: Recordings, steps: Preprocessing, decoder: Decoder | None, names: list[str] | None
) -> list[str]:
    """A warning if many rows lie far outside the training data."""
    known = steps.scaling if decoder is None else decoder.channels
    if not isinstance(known, Scaling) or n_rows(data) < FEWEST_ROWS:
        return []
    around = known.mean + np.outer([-UNKNOWN_RANGE, UNKNOWN_RANGE], known.deviation)
    low, high = around if decoder is None else known.limits
    stride = -(-n_rows(data) // max(1000, _LOOKED_AT_CELLS // len(low)))
    values = windows(data, np.arange(0, n_rows(data), stride), 1)[:, 0]
    margin = FAR * np.where(known.deviation > 0, known.deviation, np.inf)
    is_far = (values < low - margin) | (values > high + margin)
    # By channel, for among hundreds of quiet cells some one is past its range in many rows.
    counts = is_far.sum(0)
    far = np.flatnonzero(counts >= max(FEWEST_ROWS, MANY_SHARE * len(values)))
    if len(far) == 0:
        return []
    worst = far[np.argsort(-counts[far], kind="stable")]
    listed = quoted(names[at] for at in worst) if names else quoted(worst).replace("'", "")
    return [
        f"{is_far[:, far].any(1).mean():.0%} of the rows lie far outside the training data, in the "
        f"channel{'s' * (len(far) > 1)} {listed}{'' if names else ' (counting from 0)'}. Their "
        "factors are extrapolated. Check the units and the sensors, or fit on rows like these."
    ]
