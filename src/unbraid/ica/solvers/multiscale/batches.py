"""The multiscale solver's pairs, and how a batch of them is drawn and corrupted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unbraid._errors import InputError
from unbraid.data import Batch, Pairs, Recordings
from unbraid.data.recordings import cut_at, starts
from unbraid.ica.inputs import TableInputs
from unbraid.ica.solvers.objective import Objective
from unbraid.ica.solvers.problem import Context
from unbraid.preprocessing import Multiscale, Scaling
from unbraid.preprocessing.views import map_views

MOST_PAIRS, MOST_CELLS = 2**16, 2**25  # of the pasts in the table; a fit draws about twice as many


class Table(NamedTuple):
    """The pasts of evenly spaced pairs in the order of time, and then their futures."""

    inputs: TableInputs
    training: Pairs
    held_out: Pairs
    starts: np.ndarray  # where the pairs of each unbroken stretch begin, and their end


def table_of(
    channels: Scaling,
    multiscale: Multiscale,
    data: Recordings,
    gap: tuple[int, int],
    blocks: np.ndarray,
    context: Context,
) -> Table:
    """The edges of the held-out ``blocks`` are breaks, so that no window reaches across one."""
    data, width = cut_at(data, blocks.ravel()), int(np.prod(multiscale.shape))
    pairs = Pairs.of(data, gap, 1)
    stride = -(-len(pairs) // min(MOST_PAIRS, max(MOST_CELLS // width, 256)))
    pairs = pairs.only(np.arange(len(pairs)) % max(1, stride) == 0)
    first = pairs.second - context.rng.integers(gap[0], pairs.longest_lag + 1)
    order, count = np.argsort(first, kind="stable"), len(first)
    is_held = np.searchsorted(blocks.ravel(), pairs.second, side="right") % 2 == 1
    if min(is_held.sum(), (~is_held).sum()) < 2:
        raise InputError(
            f"The data is too short to hold out pairs that are {gap[0]} rows apart. Record for "
            "longer, or lower lag and smoothing."
        )
    stored, done = torch.empty(2 * count, width, device=context.device), [0, count]
    for past, future in map_views(
        channels, multiscale, data, lambda *both: both, (first[order], pairs.second)
    ):
        stored[order[done[0] : done[0] + len(past)]] = past.to(context.device)
        stored[done[1] : done[1] + len(future)] = future
        done = [done[0] + len(past), done[1] + len(future)]
    listed = Pairs.given(count, pairs.weights)
    edges = np.unique(np.searchsorted(pairs.second, starts(data)))
    return Table(TableInputs(stored, 1), listed.only(~is_held), listed.only(is_held), edges)


class Corruption:
    """Drops channels at random, from all blocks at once, and adds noise.

    Each batch takes a random stretch of draws that were made once, as drawing anew would take as
    long as the rest of a step.
    """

    _STARTS = 2**18

    def __init__(
        self, shape: tuple[int, int, int], dropout: float, noise: float, objective: Objective
    ) -> None:
        """``shape`` is that of a batch: views, blocks and channels. A lone channel is not
        dropped."""
        self._shape, self._rng, generator = shape, objective.rng, torch.Generator().manual_seed(0)
        dropout = dropout if shape[2] > 1 else 0.0
        draws = torch.rand(shape[0] * shape[2] + self._STARTS, generator=generator)
        self._mask = ((draws >= dropout) / (1 - dropout)).to(objective.device)
        draws = torch.randn(int(np.prod(shape)) + self._STARTS, generator=generator)
        self._noise = (noise * draws).to(objective.device)

    def __call__(self, lines: Tensor) -> Tensor:
        """In place."""
        (views, _, channels), (here, there) = self._shape, self._rng.integers(self._STARTS, size=2)
        lines.view(self._shape).mul_(self._mask[here : here + views * channels].view(views, 1, -1))
        return lines.add_(self._noise[there : there + lines.numel()].view(lines.shape))


def batches_nearby_in_time(
    objective: Objective, n_groups: int, size: int, share: float
) -> Iterator[Batch]:
    """Groups of so many pairs, one after the other, each from one stretch of this share of the
    time.

    A stretch may run from the last pair on to the first, so that all are drawn equally often.
    """
    pairs, rng = objective.training, objective.rng
    length = min(max(round(share * len(pairs)), 4 * size), len(pairs))
    # One pair from each of ``size`` equal parts of the stretch, so that none comes twice.
    edges = np.arange(size + 1) * length // size
    while True:
        places = rng.integers(len(pairs), size=(n_groups, 1)) + rng.integers(
            edges[:-1], edges[1:], (n_groups, size)
        )
        yield pairs.take(places.ravel() % len(pairs), rng)
