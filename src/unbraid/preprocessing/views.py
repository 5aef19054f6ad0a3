"""Running the multiscale filter along recordings of any length and number, on all cores."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels import side_by_side
from unbraid.data.recordings import Recordings, n_rows, starts
from unbraid.preprocessing.multiscale import Multiscale
from unbraid.preprocessing.scaling import Scaling

Result = TypeVar("Result")
_PIECE_CELLS, _CACHED_CELLS, _PIECES_AT_ONCE = 2**21, 2**18, 16


def map_views(
    channels: Scaling,
    multiscale: Multiscale,
    data: Recordings,
    use: Callable[[Tensor, Tensor], Result],
    rows: tuple[np.ndarray, np.ndarray] | None = None,
) -> Iterator[Result]:
    """``use(pasts, futures)`` of one piece of the data after another, with a line for each row.

    ``rows`` limits the pasts and the futures, each to some rising rows. The recordings are laid end
    to end with absent rows between them, so that many short ones are filtered at once, and yet no
    window reaches from one into the next.
    """
    margin, (n_blocks, width), edges = multiscale.margin, multiscale.shape, starts(data)
    places = edges + margin * np.arange(len(edges))  # where each recording begins when so laid out
    usual = _PIECE_CELLS // (n_blocks * width + 64) + 1
    # The margins are filtered with each piece, so it should be several times as long.
    height = int(np.clip(8 * margin, usual, max(4 * usual, margin)))

    def piece(first: int, stop: int) -> Result:
        homes = np.searchsorted(edges, np.arange(first, stop), side="right") - 1
        spots = np.arange(first, stop) + margin * homes
        values, present = _laid_out(
            channels, data, places, spots[0] - margin, spots[-1] + 1 + margin
        )
        wanted = [spots] * 2 if rows is None else [spots[_within(one, first, stop)] for one in rows]
        picks = [torch.from_numpy(one - spots[0]) for one in wanted]
        found = [torch.empty(len(one), n_blocks, width) for one in picks]
        is_all = rows is None and homes[0] == homes[-1]
        tile = max(16, _CACHED_CELLS // len(values) // 16 * 16)
        for some in (slice(start, start + tile) for start in range(0, width, tile)):
            both = multiscale.views(values[:, some].contiguous(), present, some)
            for out, pick, blocks in zip(found, picks, both, strict=True):
                for at, block in enumerate(blocks):
                    out[:, at, some] = block if is_all else block.index_select(0, pick)
        return use(found[0].flatten(1), found[1].flatten(1))

    cuts = [*range(0, n_rows(data), height), n_rows(data)]
    jobs = [partial(piece, first, stop) for first, stop in itertools.pairwise(cuts)]
    for start in range(0, len(jobs), _PIECES_AT_ONCE):
        yield from side_by_side([*jobs[start : start + _PIECES_AT_ONCE]])


def _within(rows: np.ndarray, first: int, stop: int) -> np.ndarray:
    return rows[slice(*np.searchsorted(rows, [first, stop]))] - first


def _laid_out(
    channels: Scaling, data: Recordings, places: np.ndarray, first: int, stop: int
) -> tuple[Tensor, Tensor]:
    """The scaled values between these two places, and which of them are present."""
    values, present = torch.zeros(stop - first, len(channels.mean)), torch.zeros(stop - first, 1)
    earliest, latest = np.searchsorted(places, [max(first, 0) + 1, stop])
    for recording, place in zip(
        data.arrays[earliest - 1 : latest], places[earliest - 1 :], strict=False
    ):
        part = recording[max(0, first - place) : stop - place]
        rows = slice(max(0, place - first), max(0, place - first) + len(part))
        channels.transform_into(values[rows].numpy(), part)
        present[rows] = 1
    return values, present
