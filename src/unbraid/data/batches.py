"""Endless streams of batches: at random, or from a few neighbourhoods of the embedding."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import gcd

import numpy as np

from unbraid.data.pairs import Batch, Pairs

CELL_SIZE, FEWEST_CELLS = 32, 4  # in a batch. Small cells have nearer negatives, but fewer of them
PASSES = 2  # through one pool, each with a new tree, before it is embedded again


def uniform_batches(pairs: Pairs, size: int, rng: np.random.Generator) -> Iterator[Batch]:
    while True:
        yield pairs.sample(size, rng)


@dataclass
class Pool:
    """The state of a stream of neighbourhood batches, for checkpoints."""

    first: np.ndarray = field(default_factory=lambda: np.empty(0))
    second: np.ndarray = field(default_factory=lambda: np.empty(0))
    points: np.ndarray = field(default_factory=lambda: np.empty(0))  # the embedded second halves
    waiting: np.ndarray = field(default_factory=lambda: np.empty(0))  # this pass's further batches
    passes_left: int = 0


def neighbourhood_batches(
    pairs: Pairs,
    size: int,
    embed: Callable[[Batch], np.ndarray],
    pool_size: int,
    rng: np.random.Generator,
    pool: Pool | None = None,
) -> Iterator[Batch]:
    """Batches made of whole cells of pairs whose second halves lie close together.

    When the halves of a pair are close, random negatives are all far away and teach nothing.
    Choosing by the second half alone cancels in InfoNCE's softmax, so its optimum stays where it
    was. For the other losses it thins out far negatives, so their best delta is a little flatter.

    ``embed`` gives the current embedding of the second halves. It is called on a fresh pool of
    pairs whenever the last pool has been used up. The stream has no state but ``pool`` and ``rng``.
    """
    size, pool = min(size, len(pairs)), pool or Pool()
    per_batch = gcd(size, max(FEWEST_CELLS, 2 ** (size // CELL_SIZE).bit_length() // 2))
    n_batches = max(1, min(pool_size, len(pairs)) // size)
    while True:
        if len(pool.waiting) == 0:
            if pool.passes_left == 0:
                fresh = pairs.take(rng.choice(len(pairs), n_batches * size, replace=False), rng)
                (pool.first, pool.second), pool.points = fresh, embed(fresh)
                pool.passes_left = PASSES
            cells = np.stack(split_into_cells(pool.points, n_batches * per_batch, rng))
            pool.waiting = cells[rng.permutation(len(cells))].reshape(n_batches, size)
            pool.passes_left -= 1
        members, pool.waiting = pool.waiting[0], pool.waiting[1:]
        yield Batch(pool.first[members], pool.second[members])


def split_into_cells(
    points: np.ndarray, n_cells: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The leaves of a random-projection tree: positions in ``points``, in equal shares."""
    # Nodes with as many members and cells are split together. A level has only a few such kinds.
    level, leaves = {n_cells: [np.arange(len(points))]}, list[np.ndarray]()
    while level:
        kinds = defaultdict(list)
        for count, nodes in level.items():
            for node in nodes:
                kinds[count, len(node)].append(node)
        level = defaultdict(list)
        for (count, size), nodes in kinds.items():
            if count == 1 or size < 2:
                leaves += nodes + [nodes[0][:0]] * (len(nodes) * (count - 1))
                continue
            members, each = np.stack(nodes), np.arange(len(nodes))
            own = points.take(members, axis=0)
            # The line between two members tends to lie along the cell's longest side.
            one, other = own[each, rng.integers(size, size=(2, len(nodes)))]
            heights = np.einsum("nij,nj->ni", own, one - other)
            cut = size * (count // 2) // count
            members = np.take_along_axis(members, np.argpartition(heights, cut), axis=1)
            level[count // 2] += list(members[:, :cut])
            level[count - count // 2] += list(members[:, cut:])
    return leaves
