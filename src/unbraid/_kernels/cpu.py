"""The all-pairs reduction for float32 on the CPU: lays out the data and runs the loop in threads.

Anchors are stored as (blocks, axes, ROWS) and negatives as (chunks, axes, CHUNK). Padding has an
infinite offset, which gives it no weight.
"""

from functools import lru_cache
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels.axes import CHUNK, KINDS
from unbraid._kernels.loops import reduce_blocks
from unbraid._kernels.problem import Operands, Problem
from unbraid._kernels.simd import ROWS, TILE
from unbraid._kernels.threads import run_shares

# Pairs times axes that it takes to repay waking a thread.
WORK_PER_THREAD = 2**19
_CACHE_LINE = 64


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum."""
    anchors, negatives, anchor_offsets, negative_offsets = (
        part.numpy(force=True) for part in operands
    )
    (n_anchors, n_axes), n_negatives = anchors.shape, len(negatives)
    excluded = np.ascontiguousarray(problem.excluded.numpy())
    if excluded.size and not 0 <= excluded.min() <= excluded.max() < n_negatives:
        raise IndexError("An excluded column does not exist.")  # the loop checks no bounds
    betas, runs = _describe_axes(problem.betas, n_axes)
    inputs = (
        _pack(anchors, ROWS, 0),
        _pack(negatives, CHUNK, 0),
        _pack(anchor_offsets[:, None], ROWS, np.inf),
        _pack(negative_offsets[:, None], CHUNK, np.inf),
    )
    n_blocks, width = len(inputs[2]) // ROWS, len(inputs[3])
    values = np.empty(n_anchors)
    anchor_pulls, anchor_weights = _zeros(len(inputs[0])), _zeros(len(inputs[2]))
    work = n_anchors * n_negatives * n_axes
    n_threads = max(1, min(torch.get_num_threads(), n_blocks, work // WORK_PER_THREAD))

    def run(thread: int) -> tuple[np.ndarray, np.ndarray]:
        # Fixed shares, each with its own sums for the negatives: the result repeats to the bit.
        first, stop = (n_blocks * end // n_threads for end in (thread, thread + 1))
        own = _zeros(width * n_axes), _zeros(width)
        scratch = _zeros(width * ROWS), _zeros(n_axes * TILE), _zeros(3 * ROWS)
        settings = int(problem.reduction), with_gradients, runs, excluded
        reduce_blocks(
            first,
            stop,
            *settings,
            values,
            betas,
            *inputs,
            anchor_pulls,
            anchor_weights,
            *own,
            *scratch,
        )
        return own

    shares = run_shares(run, n_threads)
    value = torch.from_numpy(values)
    if not with_gradients:
        return value, None
    negative_pulls, negative_weights = (
        sum(sums[1:], sums[0]) for sums in zip(*shares, strict=True)
    )
    gradients = (
        _unpack(anchor_pulls, ROWS, anchors.shape) * betas,
        _unpack(negative_pulls, CHUNK, negatives.shape) * -betas,
        anchor_weights[:n_anchors],
        negative_weights[:n_negatives],
    )
    return value, Operands(*map(torch.from_numpy, gradients))


@lru_cache(maxsize=64)
def _describe_axes(betas: tuple[float, ...] | None, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The exponents, and (kind, first, stop) for each run of axes that share their code."""
    if betas is None:
        return np.ones(n_axes, np.float32), np.array([[KINDS["dot"], 0, n_axes]], np.int64)
    runs, first = [], 0
    for kind, members in groupby(KINDS.get(beta, KINDS["any"]) for beta in betas):
        stop = first + len(list(members))
        runs.append((kind, first, stop))
        first = stop
    return np.array(betas, np.float32), np.array(runs, np.int64)


def _zeros(size: int) -> np.ndarray:
    """Aligned, since a vector that straddles two cache lines takes two loads."""
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    skip = -spare.__array_interface__["data"][0] % _CACHE_LINE // 4
    return spare[skip : skip + size]


def _pack(points: np.ndarray, group: int, padding: float) -> np.ndarray:
    count, n_axes = points.shape
    padded = np.full((count + -count % group, n_axes), padding, np.float32)
    padded[:count] = points
    packed = _zeros(padded.size)
    packed.reshape(-1, n_axes, group)[:] = padded.reshape(-1, group, n_axes).transpose(0, 2, 1)
    return packed


def _unpack(packed: np.ndarray, group: int, shape: tuple[int, ...]) -> np.ndarray:
    count, n_axes = shape
    return packed.reshape(-1, n_axes, group).transpose(0, 2, 1).reshape(-1, n_axes)[:count]
