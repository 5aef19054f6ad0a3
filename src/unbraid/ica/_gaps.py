"""missing="gap": a row that has a NaN breaks its recording in two."""

from collections.abc import Iterator, Sequence

import numpy as np

from unbraid._checks import row_chunks
from unbraid._frames import Recording
from unbraid.io.spool import stacked


def complete_rows(table: Recording) -> np.ndarray:
    complete = np.ones(len(table), dtype=bool)
    for rows in row_chunks(*table.shape) if table.dtype.kind == "f" else ():
        complete[rows] = ~np.isnan(table[rows]).any(tuple(range(1, table.ndim)))
    return complete


def pieces(recordings: Sequence[Recording], shortest: int = 1) -> list[Recording]:
    """The runs of at least ``shortest`` complete rows, as views."""
    found = []
    for recording in recordings:
        edges = np.flatnonzero(np.diff(complete_rows(recording), prepend=False, append=False))
        found += [recording[a:b] for a, b in edges.reshape(-1, 2) if b - a >= shortest]
    return found


def with_gaps(factors: np.ndarray, table: Recording) -> np.ndarray:
    """The factors of a table's complete rows, spread over all its rows."""
    if len(factors) == len(table):
        return factors

    def spread() -> Iterator[np.ndarray]:
        rest = factors
        for rows in row_chunks(*table.shape):
            complete = complete_rows(table[rows])
            piece = np.full((len(complete), factors.shape[1]), np.nan, factors.dtype)
            piece[complete], rest = np.split(rest, [complete.sum()])
            yield piece

    return stacked(spread())
