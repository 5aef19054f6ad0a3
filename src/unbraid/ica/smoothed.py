"""The channels smoothed at one width: as levels, counts or band power.

The count of the factors and the diagnosis work on these.
"""

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data.recordings import Recordings
from unbraid.ica.pairing import excerpt
from unbraid.preprocessing import Counts, Power, Preprocessing, Scaling, Smoothing
from unbraid.preprocessing.chain import filtered

LARGEST_MEAN_COUNT = 10  # above it, Poisson noise is nearly Gaussian, and levels serve as well
# Of a count's square root. Poisson noise alone gives that much, so a cell with less is near silent.
LEAST_DEVIATION = 0.5
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**19, 2**13


def looks_like_counts(data: Recordings) -> bool:
    """Small whole numbers, none of them negative. Missing ones do not count."""
    total, count = 0.0, 0
    for recording in data.arrays:
        for rows in row_chunks(*recording.shape):
            chunk = recording[rows]
            chunk = chunk[~np.isnan(chunk)] if data._missing != "error" else chunk
            is_whole = chunk.dtype.kind != "f" or (chunk == chunk.round()).all()
            if not is_whole or chunk.min(initial=0) < 0:
                return False
            total, count = total + float(chunk.sum(dtype=np.float64)), count + chunk.size
    return total <= LARGEST_MEAN_COUNT * count


def check_counts(data: Recordings) -> None:
    for number, recording in enumerate(data.arrays):
        for rows in row_chunks(*recording.shape):
            if len(negative := np.argwhere(recording[rows] < 0)):
                row, channel = negative[0] + [rows.start, 0]
                which = f" of recording {number}" if data.arrays[1:] else ""
                name = f" ({data.channels[channel]!r})" if data.channels else ""
                raise InputError(
                    f"features='counts' is for counts, but row {row}{which}, channel {channel}"
                    f"{name}, counting from 0, is negative ({recording[row, channel]:g}). Give "
                    "the counts as they were before any centring, or use features='levels'."
                )


def fit_smoothed(data: Recordings, channels: Scaling, kind: str, width: int) -> Preprocessing:
    """The steps that make and scale the features. ``channels`` has been fitted on the data."""
    sample = excerpt(data, _SAMPLE_CELLS // len(channels.mean) + _SAMPLE_ROWS, width)
    if kind == "counts":
        filters: tuple[Scaling | Smoothing, ...] = channels.only_clipping(), Counts(width)
    elif kind == "power":
        sample = excerpt(data, _SAMPLE_CELLS // len(channels.mean) // 4, width)
        filters = channels, Power.fit([channels.transform(one) for one in sample.arrays], width)
    elif width > 1:
        filters = channels, Smoothing(width)
    else:
        return Preprocessing(channels)
    scaling = Scaling.fit(filtered(sample, filters))
    return Preprocessing(
        scaling.at_least(LEAST_DEVIATION) if kind == "counts" else scaling, 1, filters
    )
