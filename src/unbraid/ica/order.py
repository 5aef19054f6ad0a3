"""Telling rows that are clearly out of order, for a model whose factors draw on their
neighbours."""

import numpy as np

from unbraid._errors import InputError
from unbraid.data.recordings import Recordings, n_rows, windows, with_arrays
from unbraid.preprocessing import Scaling
from unbraid.stats.memory import CHANCE, evidence_of_order

_MOST_CHANNELS, _MOST_CELLS, _MOST_STRETCHES = 64, 2**21, 12
_CLEAR = 1.5 * CHANCE
_SAFETY = 4  # new rows may stand still for longer than any did in training


def scaled_sample(data: Recordings, channels: Scaling) -> np.ndarray:
    """The first rows of some channels, end to end."""
    some = with_arrays(data, (one[:, _kept(one.shape[1])] for one in data.arrays))
    count = min(n_rows(data), _MOST_CELLS // some.arrays[0].shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        scaling = channels.of_channels(_kept(len(channels.mean)))
        rows = scaling.transform(windows(some, np.arange(count), 1)[:, 0])
        return rows.clip(-1e6, 1e6)


def rows_that_show_order(data: Recordings, channels: Scaling) -> int | None:
    """How many rows like these are sure to show that they are in order; None if all of these do
    not."""
    rows, length = scaled_sample(data, channels), 32
    while _SAFETY * length < len(rows):
        firsts = np.linspace(
            0, len(rows) - length, min(_MOST_STRETCHES, len(rows) // length), dtype=int
        )
        if all(evidence_of_order(rows[first : first + length]) > _CLEAR for first in firsts):
            return _SAFETY * length
        length *= 2
    return len(rows) if evidence_of_order(rows) > _CLEAR else None


def check_order(data: Recordings, channels: Scaling, enough: int) -> None:
    """Refuse ``enough`` rows or more that vary as the training rows did, but show no order. The
    noise of a machine that is switched off varies otherwise, and rows with holes are not judged."""
    if n_rows(data) < enough or n_rows(data) < 2 * len(data.arrays):
        return
    rows = scaled_sample(data, channels)[: max(_SAFETY * enough, 4096)]
    varying = (channels.deviation[_kept(len(channels.mean))] > 0).sum()
    if 0.5 < rows.var(0).sum() / max(1, varying) < 2 and evidence_of_order(rows) < CHANCE:
        raise InputError(
            "These rows are not in the order of time: each is no more like its neighbours than "
            "like any other, while the model takes a row's factors from its neighbours too. Give "
            "whole recordings in order. Cross-validate their factors in blocks of time, since a "
            "shuffled split would leak. For rows in any order, fit with smoothing=1 "
            "(--smoothing 1) and no window."
        )


def _kept(n_channels: int) -> slice:
    return slice(None, None, -(-n_channels // _MOST_CHANNELS))
