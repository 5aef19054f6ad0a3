"""From the files on a command line to what the estimator takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unbraid._checks import quoted, row_chunks
from unbraid._errors import InputError
from unbraid._frames import Chain, Frames, Recording
from unbraid.cli.terminal import tell
from unbraid.io.reading import read_tables
from unbraid.io.request import Request
from unbraid.io.spool import joined, stacked
from unbraid.io.table import Table


def read_inputs(files: Sequence[Path], request: Request) -> list[Table]:
    tables = read_tables(files, request)
    for table in tables:
        for note in table.notes:
            tell("note", note)
    return tables


class Recordings:
    """The rows of all files, recording after recording."""

    def __init__(self, tables: Sequence[Table], names: Sequence[str] | None) -> None:
        starts = np.cumsum([0, *(len(table.values) for table in tables)])
        self._order: np.ndarray | slice = slice(None)
        if any(table.timeline.is_gathered for table in tables):
            lines = (table.timeline for table in tables)
            orders = (one.order if one.is_gathered else np.arange(len(one.starts)) for one in lines)
            self._order = np.concatenate([s + o for s, o in zip(starts, orders, strict=False)])
        self._names, self._tables, self._starts = names, tables, starts
        parts = [table.values for table in tables]
        self.values: Recording
        if parts[0].ndim == 2:
            self.values = self.arranged(parts)
        else:
            self.values = Frames(parts[0] if len(parts) == 1 else Chain(parts))[self._order]
        self.lengths = [length for table in tables for length in table.timeline.lengths]

    def arranged(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """From something with a row for each row of each file. One file is not copied."""
        if len({part.dtype.kind in "biuf" for part in parts}) > 1:
            parts = [part.astype(str) for part in parts]
        return joined(parts)[self._order]

    def in_file_order(self, factors: np.ndarray) -> np.ndarray:
        return factors if isinstance(self._order, slice) else factors[np.argsort(self._order)]

    def previews(self, rows: np.ndarray) -> np.ndarray:
        """Frames for the report: afresh from videos and images, if they all give one shape."""
        places = rows if isinstance(self._order, slice) else self._order[rows]
        homes = np.searchsorted(self._starts, places, side="right") - 1
        found: dict[int, np.ndarray] = {}
        for home in np.unique(homes):
            if read := self._tables[home].previews:
                here = np.flatnonzero(homes == home)
                found.update(zip(here, read(places[here] - self._starts[home]), strict=True))
        if len(found) < len(rows) or len({frame.shape for frame in found.values()}) > 1:
            return np.asarray(self.values[rows])
        return np.stack([found[at] for at in range(len(rows))])

    def table(self, shortest: int = 1) -> tuple[Any, list[int]]:
        """X and lengths, without the recordings that have fewer rows than ``shortest``."""
        lengths, values = np.array(self.lengths), self.values
        if lengths.min() < shortest <= lengths.max():  # if all are, the estimator says so
            kept = np.repeat(lengths >= shortest, lengths)
            if isinstance(values, Frames):
                values = values[kept]
            else:
                values = stacked(
                    self.values[rows][kept[rows]] for rows in row_chunks(*values.shape)
                )
            lengths = lengths[lengths >= shortest]
        if self._names is not None:
            values = pd.DataFrame(values, columns=list(self._names), copy=False)
        return values, lengths.tolist()


@contextmanager
def blaming(tables: Sequence[Table]) -> Iterator[None]:
    """The estimator knows of no files, so put their names before what it finds wrong."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{quoted(table.path for table in tables)}: {error}") from None
