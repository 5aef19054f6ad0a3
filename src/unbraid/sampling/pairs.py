"""The positive pairs of recordings that lie end to end, as row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbraid._frames import Frames, Recording

HELD_OUT_BLOCKS = 10


def window_rows(centres: np.ndarray, window: int) -> np.ndarray:
    """The rows around each centre, oldest first. An even window has one more before than after."""
    return centres[:, None] + np.arange(window) - window // 2


class Joined:
    """Recordings whose rows are numbered as if they lay end to end."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.recordings = recordings
        self.starts = np.cumsum([0, *map(len, recordings)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def windows(self, rows: np.ndarray, window: int) -> np.ndarray:
        """(rows, window, channels). Past its ends, a recording is taken to repeat its end rows."""
        homes = np.searchsorted(self.starts, rows, side="right") - 1
        found = np.empty((len(rows), window, self.recordings[homes[0]].shape[1]))
        for home in np.unique(homes):
            here, recording = homes == home, self.recordings[home]
            places = window_rows(rows[here] - self.starts[home], window)
            found[here] = recording[places.clip(0, len(recording) - 1)]
        return found

    def window_rows(self, rows: np.ndarray, window: int) -> np.ndarray:
        """The numbers of the rows that `windows` gives."""
        homes = np.searchsorted(self.starts, rows, side="right")[:, None] - 1
        return window_rows(rows, window).clip(self.starts[homes], self.starts[homes + 1] - 1)

    def frames(self, rows: np.ndarray) -> np.ndarray:
        """(rows, colours, height, width), with one read of each source."""
        views, homes, places = self._sources
        masks = {home: homes[rows] == home for home in np.unique(homes[rows])}
        parts = [views[home].read(places[rows[here]]) for home, here in masks.items()]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.argsort(homes[rows], kind="stable"))]

    @cached_property
    def _sources(self) -> tuple[list[Frames], np.ndarray, np.ndarray]:
        """A view of each source of frames; and for each row, which it is and the row there."""
        # A table, as the other modality, only takes up its rows.
        clips = [one if isinstance(one, Frames) else Frames(one) for one in self.recordings]
        views = {id(clip.source): clip for clip in clips}
        numbers = {key: number for number, key in enumerate(views)}
        homes = np.repeat([numbers[id(clip.source)] for clip in clips], np.diff(self.starts))
        return list(views.values()), homes, np.concatenate([clip.rows for clip in clips])


class Batch(NamedTuple):
    """Pairs, by the rows at the centres of their two windows."""

    first: np.ndarray
    second: np.ndarray

    def not_negatives(self, window: int) -> tuple[np.ndarray, int]:
        """For each anchor, the pairs whose second half must not serve as its negative.

        These are its own pair, and any whose second half shares a row with the anchor: in a time
        series one pair's second half is the next pair's anchor. Returns a table of positions in
        the batch, padded with the anchor's own, and the number of negative pairs that remain.
        """
        size = len(self.first)
        order = self.second.argsort()
        ordered = self.second[order]
        first = self.first[order]  # nearly in order too, which makes the searches much faster
        start = ordered.searchsorted(first - window, side="right")
        counts = ordered.searchsorted(first + window, side="left") - start
        further = np.arange(counts.max())[:, None]
        shared = np.where(further < counts, order.take(start + further, mode="clip"), order)
        table = np.empty((size, 1 + len(shared)), np.int64)
        table[order, 0], table[order, 1:] = order, shared.T
        return table, size * (size - 1) - int(np.count_nonzero(shared != order))


@dataclass(frozen=True)
class Pairs:
    """Every row that can be a second half, with the range of lags back to its first half."""

    second: np.ndarray
    longest_lag: np.ndarray
    shortest_lag: int
    window: int
    ordered: bool  # whether neighbouring pairs share rows

    @classmethod
    def in_time(cls, lengths: Sequence[int], lag: tuple[int, int], window: int) -> "Pairs":
        """All pairs whose two windows lie whole inside one recording."""
        low, high = lag
        starts = np.cumsum(lengths) - lengths
        rooms = [np.arange(low, length - window + 1) for length in lengths]
        second = [start + window // 2 + room for start, room in zip(starts, rooms, strict=True)]
        return cls(np.concatenate(second), np.concatenate(rooms).clip(max=high), low, window, True)

    @classmethod
    def given(cls, count: int) -> "Pairs":
        """Row i with row ``count + i``: two tables of explicit pairs, one after the other."""
        return cls(count + np.arange(count), np.full(count, count), count, 1, False)

    def __len__(self) -> int:
        return len(self.second)

    def take(self, which: np.ndarray, rng: np.random.Generator) -> Batch:
        """The pairs at these positions, each with a lag drawn uniformly from its range."""
        second = self.second[which]
        return Batch(second - rng.integers(self.shortest_lag, self.longest_lag[which] + 1), second)

    def sample(self, most: int, rng: np.random.Generator) -> Batch:
        """Up to ``most`` different pairs, in the order of time."""
        return self.take(np.sort(rng.choice(len(self), min(most, len(self)), replace=False)), rng)

    def split(self, share: float) -> tuple["Pairs", "Pairs"]:
        """Training pairs and held-out pairs: evenly spaced blocks of time that share no row."""
        reach = int(self.longest_lag.max()) + self.window - 1 if self.ordered else 0
        n_held = max(2, round(share * len(self)))
        # Each block costs the training pairs on either side that reach into it.
        n_blocks = int(np.clip(n_held // (8 * reach + 8), 1, HELD_OUT_BLOCKS))
        held = np.zeros(len(self), dtype=bool)
        for block in range(1, n_blocks + 1):
            stop = len(self) * block // n_blocks
            held[max(0, stop - n_held // n_blocks) : stop] = True
        if not self.ordered:
            return self._only(~held), self._only(held)
        begins = self.second - self.longest_lag - self.window // 2
        ends = self.second - self.window // 2 + self.window
        # Both rise with time, so only the first held-out pair that ends after a pair begins can
        # tell whether any overlaps it.
        following = np.searchsorted(ends[held], begins, side="right")
        clear = np.append(begins[held], ends[-1])[following] >= ends
        return self._only(clear), self._only(held)

    def _only(self, mask: np.ndarray) -> "Pairs":
        return replace(self, second=self.second[mask], longest_lag=self.longest_lag[mask])
