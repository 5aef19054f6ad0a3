"""Gaps: a row that has a NaN, which nothing has filled in, breaks its recording in two."""

from collections.abc import Iterator

import numpy as np

from unbraid._checks import row_chunks
from unbraid._frames import Recording
from unbraid.data.recordings import Recordings, n_rows, stretches
from unbraid.data.spool import stacked


def complete_rows(table: Recording) -> np.ndarray:
    complete = np.ones(len(table), dtype=bool)
    for rows in row_chunks(*table.shape) if table.dtype.kind == "f" else ():
        complete[rows] = ~np.isnan(table[rows]).any(tuple(range(1, table.ndim)))
    return complete


def pieces(data: Recordings, shortest: int = 1) -> Recordings:
    """The runs of at least ``shortest`` complete rows, as views."""
    spans = []
    for at, recording in enumerate(data.arrays):
        edges = np.flatnonzero(np.diff(complete_rows(recording), prepend=False, append=False))
        spans += [(at, slice(a, b)) for a, b in edges.reshape(-1, 2) if b - a >= shortest]
    return stretches(data, spans)


def between_gaps(data: Recordings) -> Recordings:
    """`pieces`, unless the recordings are known to have no NaN."""
    return data if data._missing == "error" else pieces(data)


def with_gaps(factors: np.ndarray, data: Recordings) -> np.ndarray:
    """The factors of the complete rows, spread over all rows."""
    if len(factors) == n_rows(data):
        return factors

    def spread() -> Iterator[np.ndarray]:
        rest = factors
        for recording in data.arrays:
            for rows in row_chunks(*recording.shape):
                complete = complete_rows(recording[rows])
                piece = np.full((len(complete), factors.shape[1]), np.nan, factors.dtype)
                piece[complete], rest = np.split(rest, [complete.sum()])
                yield piece

    return stacked(spread())
