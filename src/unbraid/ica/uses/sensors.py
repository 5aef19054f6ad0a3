"""Faults of a sensor that no density shows: it freezes, it goes missing, or it was constant and
moves."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbraid._checks import row_chunks
from unbraid.data.recordings import Recordings, n_rows
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.step import Step

SAFETY = 2  # a run is a fault once it is so many times as long as the longest in training
CHANCE_REPEATS = 4  # and for equal readings, longer by so many rows
USUAL_SHARE = 0.1  # a channel that had a run as long as this share of the rows is not watched
_ROUNDING = 1e-5  # of a constant's size; a trip through text or float32 moves it by less
_CHANCE_SPIKES = 2  # in one bin, of a unit that was silent


@dataclass(frozen=True)
class SensorLimits(Step):
    runs: np.ndarray  # (2, channels): the most rows that may repeat a reading, or lack one

    @classmethod
    def fit(cls, data: Recordings, is_counts: bool) -> Self:
        """From the rows as they came. Units are silent for long, so counts never freeze."""
        longest = np.zeros((2, data.arrays[0].shape[1]))
        for recording in data.arrays:
            runs = Runs(recording.shape[1])
            for rows in row_chunks(*recording.shape):
                if is_counts and recording.dtype.kind != "f":
                    break
                longest = np.maximum(longest, runs.lengths(recording[rows]).max(0))
        limits = SAFETY * longest + [[np.inf if is_counts else CHANCE_REPEATS], [0]]
        return cls(np.where(longest > USUAL_SHARE * n_rows(data), np.inf, limits))


class Runs:
    """Counts, in one recording, how long each channel has repeated its reading or lacked one."""

    def __init__(self, n_channels: int) -> None:
        self._last = np.full((1, n_channels), np.nan)
        self._lengths = np.zeros((2, n_channels), np.int64)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """(rows, 2, channels), for the next rows."""
        with_last = np.concatenate([self._last, rows])
        goes_on = np.empty((len(rows), *self._lengths.shape), dtype=bool)
        goes_on[:, 0], goes_on[:, 1] = rows == with_last[:-1], np.isnan(rows)
        found = np.zeros(goes_on.shape, np.int64)
        if (live := goes_on.any(0)).any():
            places = np.arange(1, len(rows) + 1)[:, None]
            starts = np.where(goes_on[:, live], -self._lengths[live], places)
            found[:, live] = places - np.maximum.accumulate(starts)
        self._last, self._lengths = with_last[-1:], found[-1]
        return found


def constants_tolerance(channels: Scaling, is_counts: bool) -> np.ndarray:
    """How far each channel may lie from its mean: hardly at all, if it was constant."""
    near = _ROUNDING * np.abs(channels.mean) + _CHANCE_SPIKES * is_counts
    return np.where(channels.deviation > 0, np.inf, near)
