"""The recordings of some files, and the way back from their rows to the files' own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from unbraid._frames import Chain, Frames
from unbraid.data.arrays import split_at
from unbraid.data.clocks import common_period
from unbraid.data.recordings import Recordings, frames
from unbraid.data.spool import joined
from unbraid.io.tables.periods import seconds_of
from unbraid.io.tables.table import Table


class FileRecordings(Recordings):
    """What the readers return. ``tables`` keeps each file's time columns, for the output."""

    def __init__(self, tables: Sequence[Table], period: float | None = None) -> None:
        self.tables, self.channels = tables, tables[0].channels
        self.units = tables[0].units if any(tables[0].units) else None
        self._missing = "impute" if any(one.missing == "impute" for one in tables) else "error"
        self._omits_silent = all(table.omits_silent for table in tables)
        self._has_checked_codes = True
        if any(table.places for table in tables):
            places = {name: xyz for table in tables for name, xyz in table.places.items()}
            self._places = np.array([places.get(name, [np.nan] * 3) for name in tables[0].labels])
        self.notes = [note for table in tables for note in table.notes]
        self._file_starts = np.cumsum([0, *(len(table.values) for table in tables)])
        self._order: np.ndarray | slice = slice(None)
        if any(table.timeline.is_gathered for table in tables):
            lines = (table.timeline for table in tables)
            orders = (one.order if one.is_gathered else np.arange(len(one.starts)) for one in lines)
            offsets = self._file_starts[:-1]
            self._order = np.concatenate([s + o for s, o in zip(offsets, orders, strict=True)])
        parts = [table.values for table in tables]
        if parts[0].ndim == 2:
            self.arrays = [one.values[rows] for one in tables for rows in one.timeline.pieces()]
        else:
            film = Frames(parts[0] if len(parts) == 1 else Chain(parts))[self._order]
            self.arrays = split_at(film, [n for table in tables for n in table.timeline.lengths])
        common, doubt = common_period({table.path: table.period.seconds for table in tables})
        self.period = period or (common if all(one.period.seconds for one in tables) else None)
        self.notes += [doubt] if doubt and not period else []
        lines = (table.timeline for table in tables)
        ratios = [one.longest_step / one.step for one in lines if one.longest_step and one.step]
        self._longest_step = self.period * max(ratios) if self.period and ratios else None
        guesses = [table.period.assumption for table in tables if table.period.assumption]
        # For the user, once a duration rests on it.
        self.period_assumption = guesses[0] if guesses and self.period and not period else None

    @cached_property
    def _times(self) -> np.ndarray | None:  # type: ignore[override]
        parts = [seconds_of(one.timeline, self.period or one.period.seconds) for one in self.tables]
        known = [part for part in parts if part is not None]
        return self.in_recording_order(joined(known)) if len(known) == len(parts) else None

    def names(self) -> list[str]:
        """For each recording, its file; with a number, if the file holds several."""
        counts = ((table.path, len(table.timeline.lengths)) for table in self.tables)
        return [f"{path}#{at}" if n > 1 else str(path) for path, n in counts for at in range(n)]

    def colours(self) -> dict[str, np.ndarray]:
        """The columns for --color-by that all files have, recording after recording."""
        found = {}
        for name in self.tables[0].colours:
            parts = [table.colours[name] for table in self.tables if name in table.colours]
            if len({part.dtype.kind in "biuf" for part in parts}) > 1:
                parts = [part.astype(str) for part in parts]
            if len(parts) == len(self.tables):
                found[name] = self.in_recording_order(joined(parts))
        return found

    def weights(self) -> np.ndarray | None:
        parts = [table.weights for table in self.tables if table.weights is not None]
        return self.in_recording_order(joined(parts)) if parts else None

    def clock(self) -> tuple[str, np.ndarray] | None:
        """The name and the cells of the time column, if all files have it."""
        name = self.tables[0].timeline.clock
        if name is None or not all(name in table.stamps for table in self.tables):
            return None
        parts = [np.asarray(table.stamps[name]) for table in self.tables]
        if len({part.dtype.kind for part in parts}) > 1:
            return None
        return name, self.in_recording_order(joined(parts))

    def in_recording_order(self, values: np.ndarray) -> np.ndarray:
        return values[self._order]

    def in_file_order(self, factors: np.ndarray) -> np.ndarray:
        return factors if isinstance(self._order, slice) else factors[np.argsort(self._order)]

    def previews(self, rows: np.ndarray) -> np.ndarray:
        """Frames for the report: afresh from videos and images, if they all give one shape."""
        places = rows if isinstance(self._order, slice) else self._order[rows]
        homes = np.searchsorted(self._file_starts, places, side="right") - 1
        found: dict[int, np.ndarray] = {}
        for home in np.unique(homes):
            if read := self.tables[home].previews:
                here = np.flatnonzero(homes == home)
                found.update(zip(here, read(places[here] - self._file_starts[home]), strict=True))
        if len(found) < len(rows) or len({frame.shape for frame in found.values()}) > 1:
            return frames(self, rows)
        return np.stack([found[at] for at in range(len(rows))])
