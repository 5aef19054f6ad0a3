"""Finding the channels that have glitches, and the limits at which to clip them."""

import numpy as np

from unbraid._checks import row_chunks
from unbraid.data.recordings import Recordings, n_rows, windows, with_arrays

GLITCH = 10  # a value this many times its channel's usual distance from the median is one
_MEDIAN_DISTANCES = 5  # as far as the last thousandth of a Gaussian
_APART = 0.25  # of the outliers, the share that must be glitches; a heavy tail thins out sooner
_LASTING_ROWS, _LASTING_SHARE = 5, 0.01
_SAMPLE_CELLS, _FEWEST_SAMPLED = 2**21, 8192


def usual_limits(data: Recordings, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(2, channels): the usual range of each channel that has glitches, and infinite for the
    others. ``low`` and ``high`` are the channels' extremes.

    A few wild values would otherwise own a channel's variance, and then the loss. The usual
    distance from the median leaves out a thousandth of the values, or any number that lie far apart
    from the middle half. But it takes in any state that lasts for some rows and fills a hundredth
    of the time.
    """
    count = n_rows(data)
    rows = np.arange(0, count, -(-count // max(_FEWEST_SAMPLED, _SAMPLE_CELLS // len(low))))
    skipped = min(max(4, len(rows) // 1000), len(rows) // 10)
    medians, usual = np.empty((2, len(low)))
    with np.errstate(over="ignore", invalid="ignore"):
        # Sorting along a line is far quicker than down a column.
        for some in row_chunks(len(low), len(rows)):
            lines = _of_channels(data, rows, some, 1)[:, 0].T.copy()
            lines.sort()
            medians[some] = lines[:, len(rows) // 2]
            distances = np.sort(np.abs(lines - medians[some, None]))
            middle = _MEDIAN_DISTANCES * distances[:, len(rows) // 2]
            far, near = ((distances > times * middle[:, None]).sum(1) for times in (GLITCH, 2))
            are_apart = (middle > 0) & (far > _APART * near)
            usual[some] = distances[:, -1 - skipped].clip(max=np.where(are_apart, middle, np.inf))
        farthest = np.maximum(medians - low, high - medians)
        for at in np.flatnonzero((usual > 0) & (farthest > GLITCH * usual)):
            around = _of_channels(data, rows, slice(at, at + 1), _LASTING_ROWS)[..., 0]
            lasting = np.sort(np.abs(around - medians[at]))[:, _LASTING_ROWS // 2]
            usual[at] = max(usual[at], np.quantile(lasting, 1 - _LASTING_SHARE, method="lower"))
        has_glitches = (usual > 0) & (farthest > GLITCH * usual)
        return np.where(has_glitches, [medians - usual, medians + usual], [[-np.inf], [np.inf]])


def _of_channels(data: Recordings, rows: np.ndarray, channels: slice, window: int) -> np.ndarray:
    return windows(with_arrays(data, (one[:, channels] for one in data.arrays)), rows, window)
