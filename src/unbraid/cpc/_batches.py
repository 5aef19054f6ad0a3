"""The stretches of the items that are trained on or held out, and batches of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

HELD_OUT_SHARE = 0.05
FEWEST_HELD_WHOLE = 40  # items; fewer give up their ends instead
GROUPS_A_BATCH = 2


class Batch(NamedTuple):
    items: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    pools: np.ndarray


@dataclass(frozen=True)
class Stretches:
    items: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def draw(
        self, size: int, window: int, negatives: str, groups: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        """Windows that do not overlap, so that no frame is its own negative. All frames are about
        equally likely."""
        sizes, own = self.stops - self.starts, groups[self.items]
        counts = np.maximum(1, sizes // window)
        if negatives == "group":
            shares = np.bincount(own, sizes)
            some = min(GROUPS_A_BATCH, int(np.count_nonzero(shares)))
            counts *= np.isin(own, rng.choice(len(shares), some, False, shares / shares.sum()))
        ends = counts.cumsum()
        slots = rng.choice(ends[-1], min(size, ends[-1]), replace=False)
        homes = np.searchsorted(ends, slots, side="right")
        lengths = np.minimum(sizes[homes], window)
        # All windows of a stretch are shifted alike, within what they leave over.
        distinct, places = np.unique(homes, return_inverse=True)
        spare = (sizes - counts * np.minimum(sizes, window))[distinct]
        shifts = (rng.random(len(distinct)) * (spare + 1))[places]
        starts = self.starts[homes] + (slots - ends[homes] + counts[homes]) * window + shifts
        apart = np.arange(len(homes))
        mixed = np.where(apart < len(homes) // 2, 0, apart)
        pools = {"batch": 0 * homes, "sequence": apart, "mixed": mixed, "group": own[homes]}
        return Batch(self.items[homes], starts, lengths, pools[negatives])


def split(
    lengths: np.ndarray, window: int, rng: np.random.Generator
) -> tuple[Stretches, Stretches]:
    """Of the items with something to predict: stretches for training, and held-out ones."""
    items = np.flatnonzero(lengths > 1)
    sizes = lengths[items]
    tails = np.minimum(np.maximum(HELD_OUT_SHARE * sizes, window), sizes // 5).astype(int)
    is_even = len(items) >= FEWEST_HELD_WHOLE and sizes.max() < HELD_OUT_SHARE * sizes.sum()
    if is_even or sizes.max(initial=0) < 2 * window or tails.max() < 2:
        held = rng.permutation(len(items)) < max(1, round(HELD_OUT_SHARE * len(items)))
        tails = np.where(held, sizes, 0) if len(items) > 1 else tails
    cuts = sizes - tails

    def between(starts: np.ndarray, stops: np.ndarray) -> Stretches:
        long = stops - starts > 1
        return Stretches(items[long], starts[long], stops[long])

    return between(0 * cuts, cuts), between(cuts, sizes)
