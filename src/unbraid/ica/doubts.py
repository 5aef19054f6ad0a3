"""Warnings about new recordings that are unlike those of the fit."""

import numpy as np

from unbraid._checks import quoted
from unbraid.data.recordings import Recordings, n_rows, windows
from unbraid.ica.uses.decoder import Decoder
from unbraid.preprocessing import Preprocessing, Scaling

# A value is far outside if it is so many deviations beyond its channel's range in training. Where
# that range is not known, it is taken to reach so many from the mean.
FAR, UNKNOWN_RANGE = 2.0, 6.0
MANY_SHARE, FEWEST_ROWS = 0.05, 10
_LOOKED_AT_CELLS = 2**20


def about_range(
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
