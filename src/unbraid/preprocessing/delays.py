"""What a finite filter needs of earlier rows, for a whole stretch or for rows that come in pieces.

The filters are written once, against these two classes, for NumPy's arrays and torch's alike.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

Array = Any  # NumPy's or torch's, with time along the first axis


class Delays:
    """For a whole stretch. The first rows have no earlier ones, so the results are shorter."""

    def earlier(self, name: Hashable, rows: Array, by: int) -> Array:
        """For each row of the result, the one so many before it."""
        return rows[:-by]

    def now(self, rows: Array, by: int) -> Array:
        """The rows that go with those of `earlier`."""
        return rows[by:]


class CarriedDelays(Delays):
    """For rows that come in pieces. It keeps the last rows of each series under its name, so the
    results are as long as the pieces. Before its first row, a series is 0."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, np.ndarray] = {}

    def copy(self) -> "CarriedDelays":
        found = CarriedDelays()
        found._kept = dict(self._kept)  # whose arrays are replaced, and never changed
        return found

    def earlier(self, name: Hashable, rows: np.ndarray, by: int) -> np.ndarray:
        if name not in self._kept:
            self._kept[name] = np.zeros((by, *rows.shape[1:]), rows.dtype)
        joined = np.concatenate([self._kept[name], rows])
        self._kept[name] = joined[-by:].copy() if len(rows) > by else joined[-by:]
        return joined[:-by]

    def now(self, rows: np.ndarray, by: int) -> np.ndarray:
        return rows


class RunningSums:
    """Sums over the latest rows, from sums of 1, 2, 4 and so on. Unlike one sum that is carried
    along, these let no rounding error outlast its window, and do not depend on where the rows were
    cut."""

    def __init__(self, name: Hashable, rows: Array, delays: Delays) -> None:
        self._name, self._delays, self._known = name, delays, {1: rows}

    def over(self, width: int) -> Array:
        if width not in self._known:
            later = 2 ** ((width - 1).bit_length() - 1)
            head = self._delays.earlier((self._name, width), self.over(width - later), later)
            self._known[width] = head + self._delays.now(self.over(later), width - later)
        return self._known[width]
