"""Warnings, before any training, of data that looks turned and of channels that add nothing."""

import hashlib
from collections import defaultdict

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import warn
from unbraid.data.recordings import Recordings, n_rows, windows
from unbraid.ica.frames import checks as frame_checks
from unbraid.preprocessing import Scaling

_COUNTERS = (
    "Channels that only rise or only fall, as a clock or a row number does, will take up a factor. "
    "Leave them out"
)
_FEWEST_COUNTED, _MOST_COUNTED = 200, 10_000  # rows, on which a counter is recognised


def warn_if_turned(data: Recordings) -> None:
    """Many transposed trials add up to enough rows; but so do short trials of many channels."""
    recordings = data.arrays
    if doubt := frame_checks.doubt_about(recordings):
        warn(doubt)
    if all(one.ndim == 2 and len(one) < one.shape[1] for one in recordings):
        sample = [np.asarray(recording, np.float64) for recording in recordings[:20]]
        down, across = (
            sum(np.abs(np.diff(x, axis=axis)).mean() for x in sample) for axis in (0, 1)
        )
        if across < down / 2:
            warn(
                "The recordings look transposed: they are wider than long, and smoother across "
                "than down. Time must run down the rows."
            )


def warn_of_odd_channels(data: Recordings, scaling: Scaling, where: str) -> None:
    names = data.channels or []
    constant, clipped = scaling.deviation == 0, np.isfinite(scaling.limits[0])
    labels = [repr(name) for name in names] or [str(at) for at in range(len(constant))]
    counting = where + ("" if names else " (counting from 0)")
    for which, what in (
        (constant, "Constant channels are ignored"),
        (clipped, "Channels with a few extreme outliers are clipped to their usual range"),
        (_counts_rows(data), _COUNTERS),
    ):
        if which.any():
            warn(f"{what}{counting}: {', '.join(labels[at] for at in np.flatnonzero(which))}.")
    digests = [hashlib.sha256() for _ in labels]
    for recording in data.arrays:
        for rows in row_chunks(*recording.shape):
            columns = np.array(recording[rows].T, order="C") + 0  # -0.0 becomes 0.0
            for digest, column in zip(digests, columns, strict=True):
                digest.update(column.data)
    alike = defaultdict(list)
    for at in np.flatnonzero(~constant):
        alike[digests[at].digest()].append(labels[at])
    if groups := [" = ".join(group) for group in alike.values() if len(group) > 1]:
        warn(f"Duplicate channels add nothing{counting}: {'; '.join(groups)}.")


def _counts_rows(data: Recordings) -> np.ndarray:
    """Which channels move one way in nearly every row. A clock may start anew now and then."""
    rows = np.arange(min(n_rows(data), _MOST_COUNTED, 2**22 // data.arrays[0].shape[1]))
    moves = np.sign(np.diff(windows(data, rows, 1)[:, 0], axis=0))
    return (np.abs(moves.mean(0)) > 0.98) & (len(rows) >= _FEWEST_COUNTED)
