"""Which rows train, stop and score; and the error of a mean over rows that may be dependent."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

BLOCKS = 40  # of a time series; each half has every second one
STOPPING_SHARE = 0.15
MOST_TRAINED, MOST_STOPPING, MOST_SCORED = 2**17, 4096, 2**15  # rows of a half
_MEMORY_CELLS = 2**23
_FEWEST_DISTINCT = 50  # rows; fewer are the values of a discrete variable
_RARE = 0.05  # of the repeats; if chance explains fewer, they are copies


class Fold(NamedTuple):
    trained: np.ndarray
    stopping: np.ndarray
    scored: np.ndarray
    blocks: np.ndarray  # of the scored rows; rows in different blocks count as independent


def memory(table: np.ndarray) -> int:
    """The least power of two of rows after which no column's ranks, nor their distances from the
    middle, are clearly correlated. 0 if not even neighbours are."""
    ranks = rankdata(table[: max(1000, _MEMORY_CELLS // table.shape[1])], axis=0)
    ranks -= ranks.mean(0)
    both = np.hstack([ranks, np.abs(ranks) - np.abs(ranks).mean(0)])
    both /= both.std(0).clip(min=1e-9)
    chance, lag = 4.5 / len(both) ** 0.5, 1
    while lag < len(both) / 2:
        correlation = np.abs(np.einsum("ij,ij->j", both[lag:], both[:-lag])).max() / len(both)
        if correlation < (chance if lag == 1 else max(chance, 0.2)):
            break
        lag *= 2
    return lag if lag > 1 else 0


def copies(table: np.ndarray) -> np.ndarray | None:
    """For each row, the first row that it is a copy of, as after a join. None if none repeats, or
    if rows can repeat by chance, as those of a few discrete columns do."""
    distinct, firsts, numbers = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if not _FEWEST_DISTINCT <= len(distinct) < len(table):
        return None
    counts = [np.unique(column, return_counts=True)[1] for column in distinct.T]
    is_fractional = (distinct % 1 != 0).any(0)
    # Two labels may well go together every time, however many values they have.
    are_labels = not is_fractional.any() and sum(len(one) > 2 for one in counts) <= 2
    # How many others would equal a row, if the columns were independent.
    by_chance = len(table) * np.prod([np.square(one / len(distinct)).sum() for one in counts])
    has_own_values = any(len(one) > 0.9 * len(distinct) for one in compress(counts, is_fractional))
    are_copies = has_own_values or (
        not are_labels and by_chance < _RARE * (len(table) / len(distinct) - 1)
    )
    return firsts[numbers.ravel()] if are_copies else None


def folds(
    n_rows: int,
    in_blocks: bool,
    gap: int,
    rng: np.random.Generator,
    originals: np.ndarray | None = None,
) -> Iterator[Fold]:
    """Two. Of a time series, no training or stopping row is within ``gap`` of a scored one, as far
    as that leaves half of each block. A copy of a row goes wherever its original does."""
    rows = np.arange(n_rows)
    originals = rows if originals is None else originals
    places = np.unique(originals, return_inverse=True)[1]  # among the distinct rows, in their order
    count, inner = places.max() + 1, np.ones(n_rows, dtype=bool)
    blocks = places * BLOCKS // count if in_blocks else rng.permutation(count)[places]
    if in_blocks:
        gap = min(gap, count // BLOCKS // 4)
        before, after = ((places + one).clip(0, count - 1) * BLOCKS // count for one in (-gap, gap))
        inner = before == after

    def some(chosen: np.ndarray, most: int) -> np.ndarray:
        return np.sort(rng.permutation(rows[chosen])[:most])

    for half in (0, 1):
        seen = (blocks % 2 == half) & inner
        stops = seen & np.isin(blocks, _every(np.unique(blocks[seen]), STOPPING_SHARE))
        scored = some(blocks % 2 != half, MOST_SCORED)
        yield Fold(
            some(seen & ~stops, MOST_TRAINED), some(stops, MOST_STOPPING), scored, blocks[scored]
        )


def _every(blocks: np.ndarray, share: float) -> np.ndarray:
    count = round(share * len(blocks))
    return blocks[((np.arange(count) + 0.5) * len(blocks) / count).astype(int)]


def variance_of_mean(influences: np.ndarray, blocks: np.ndarray) -> float:
    sums = np.bincount(np.unique(blocks, return_inverse=True)[1], influences - influences.mean())
    return float(np.square(sums).sum() / len(influences) ** 2 * len(sums) / (len(sums) - 1))
