"""The positive pairs of recordings that lie end to end, as row numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unbraid.data.recordings import Recordings, in_proportion, row_weights

HELD_OUT_BLOCKS = 10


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
    weights: np.ndarray | None = None  # above 0; pairs are drawn in proportion to them

    @classmethod
    def of(cls, data: Recordings, lag: tuple[int, int], window: int) -> "Pairs":
        """`in_time`, with the weights of the rows if they have any.

        A pair has the geometric mean of its halves' weights. It is left out if it reaches a row
        of weight 0, so that such a row has no say even through smoothing.
        """
        pairs, weights = cls.in_time(data.lengths, lag, window), row_weights(data)
        if weights is None:
            return pairs
        n_zeros, (begins, ends) = np.r_[0, np.cumsum(weights == 0)], pairs._spans()
        roots = np.sqrt(weights)
        pairs = replace(pairs, weights=roots[pairs.second] * roots[pairs.second - lag[0]])
        return pairs.only(n_zeros[begins] == n_zeros[ends])

    @classmethod
    def in_time(cls, lengths: Sequence[int], lag: tuple[int, int], window: int) -> "Pairs":
        """All pairs whose two windows lie whole inside one recording."""
        low, high = lag
        starts = np.cumsum(lengths) - lengths
        rooms = [np.arange(low, length - window + 1) for length in lengths]
        second = [start + window // 2 + room for start, room in zip(starts, rooms, strict=True)]
        return cls(np.concatenate(second), np.concatenate(rooms).clip(max=high), low, window, True)

    @classmethod
    def given(cls, count: int, weights: np.ndarray | None = None) -> "Pairs":
        """Row i with row ``count + i``: two tables of explicit pairs, one after the other."""
        return cls(count + np.arange(count), np.full(count, count), count, 1, False, weights)

    def __len__(self) -> int:
        return len(self.second)

    def take(self, which: np.ndarray, rng: np.random.Generator) -> Batch:
        """The pairs at these positions, each with a lag drawn uniformly from its range.

        With weights, evenly drawn positions give pairs in proportion to those.
        """
        which = which if self.weights is None else self._in_proportion[which]
        second = self.second[which]
        return Batch(second - rng.integers(self.shortest_lag, self.longest_lag[which] + 1), second)

    def sample(self, most: int, rng: np.random.Generator) -> Batch:
        """Up to ``most`` pairs, in the order of time. Without weights, all are different."""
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
            return self.only(~held), self.only(held)
        begins, ends = self._spans()
        return self._outside(begins[held], ends[held]), self.only(held)

    def split_at(self, blocks: np.ndarray) -> tuple["Pairs", "Pairs"]:
        """The pairs that share no row with these blocks, and those whose middle lies in one. Each
        line of ``blocks`` has a first row and the row after the last."""
        middles = self.second - self.shortest_lag // 2
        is_held = np.searchsorted(blocks.ravel(), middles, side="right") % 2 == 1
        return self._outside(*blocks.T), self.only(is_held)

    def repeated(self, batch: Batch, times: int) -> Batch:
        """The batch's pairs at a multiple of their lag, as far as the longer pair stays within
        these pairs' rows."""
        lags, whole = batch.second - batch.first, np.ones(len(batch.first), dtype=bool)
        for step in range(1, times):
            rows = batch.second - step * lags
            at = np.searchsorted(self.second, rows).clip(max=len(self) - 1)
            whole &= (self.second[at] == rows) & (self.longest_lag[at] >= lags)
        return Batch((batch.second - times * lags)[whole], batch.second[whole])

    @cached_property
    def _in_proportion(self) -> np.ndarray:
        assert self.weights is not None
        return in_proportion(self.weights)

    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each pair, and the row after its last."""
        oldest = self.second - self.window // 2
        return oldest - self.longest_lag, oldest + self.window

    def _outside(self, starts: np.ndarray, stops: np.ndarray) -> "Pairs":
        # All of these rise with time, so only the first stretch that stops after a pair begins can
        # tell whether any overlaps it.
        begins, ends = self._spans()
        following = np.searchsorted(stops, begins, side="right")
        return self.only(np.append(starts, ends[-1:])[following] >= ends)

    def only(self, mask: np.ndarray) -> "Pairs":
        weights = None if self.weights is None else self.weights[mask]
        lags = self.longest_lag[mask]
        return replace(self, second=self.second[mask], longest_lag=lags, weights=weights)
