"""The all-pairs reduction for float32 on the CPU: lays out the data and runs the loop in threads.

Anchors are stored as (blocks, axes, ROWS) and negatives as (chunks, axes, CHUNK).
"""

from functools import lru_cache
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels.axes import CHUNK, KINDS, SPAN
from unbraid._kernels.layout import pack, unpack
from unbraid._kernels.loops import reduce_blocks
from unbraid._kernels.problem import Operands, Problem
from unbraid._kernels.simd import ROWS, TILE
from unbraid._kernels.threads import run_shares

# Pairs times axes that it takes to repay waking a thread.
WORK_PER_THREAD = 2**19
BLOCKS = 4  # of anchors, that meet a chunk of negatives while it is in the cache
_LINE = 16  # floats in a line of the cache


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum."""
    anchors, negatives, anchor_offsets, negative_offsets = (
        part.numpy(force=True) for part in operands
    )
    (n_anchors, n_axes), n_negatives = anchors.shape, len(negatives)
    excluded = np.ascontiguousarray(problem.excluded.numpy())
    if excluded.size and excluded.view(np.uint64).max() >= n_negatives:
        raise IndexError("An excluded column does not exist.")  # the loop checks no bounds
    betas, runs = _describe_axes(problem.betas, n_axes)
    n_blocks, width = -(-n_anchors // ROWS), n_negatives + -n_negatives % SPAN
    of_anchors = n_blocks * ROWS * n_axes, n_blocks * ROWS
    of_negatives = (width + -width % CHUNK) * n_axes, width
    work = n_anchors * n_negatives * n_axes
    n_threads = max(1, min(torch.get_num_threads(), n_blocks, work // WORK_PER_THREAD))
    # Each thread has its own sums for the negatives, and its own scratch.
    sums = CHUNK * ROWS + BLOCKS * (n_axes + 1) * TILE
    of_thread = *of_negatives, BLOCKS * width * ROWS, sums, (2 + BLOCKS) * ROWS
    own, own_offsets, other, other_offsets, pulls, weights, *rest = _zeros(
        (*of_anchors, *of_negatives, *of_anchors, *n_threads * of_thread)
    )
    shares = [rest[at : at + len(of_thread)] for at in range(0, len(rest), len(of_thread))]
    pack(anchors, anchor_offsets, ROWS, own, own_offsets)
    pack(negatives, negative_offsets, CHUNK, other, other_offsets)
    values = np.empty(n_anchors)
    settings = int(problem.reduction), with_gradients, runs, excluded, values, betas
    shared = own, other, own_offsets, other_offsets, pulls, weights

    def run(thread: int) -> None:  # fixed shares, so that the result repeats to the bit
        first, stop = n_blocks * thread // n_threads, n_blocks * (thread + 1) // n_threads
        reduce_blocks(first, stop, *settings, *shared, *shares[thread])

    run_shares(run, n_threads)
    if not with_gradients:
        return torch.from_numpy(values), None
    negative_pulls, negative_weights, *_ = shares[0]
    for share in shares[1:]:
        negative_pulls += share[0]
        negative_weights += share[1]
    gradients = [np.empty(anchors.shape, np.float32), np.empty(negatives.shape, np.float32)]
    unpack(pulls, ROWS, betas, 1, gradients[0])
    unpack(negative_pulls, CHUNK, betas, -1, gradients[1])
    gradients += [weights[:n_anchors].copy(), negative_weights[:n_negatives].copy()]
    return torch.from_numpy(values), Operands(*map(torch.from_numpy, gradients))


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


def _zeros(sizes: tuple[int, ...]) -> list[np.ndarray]:
    """Each aligned, since a vector that straddles two cache lines takes two loads."""
    spare = np.zeros(sum(sizes) + (len(sizes) + 1) * _LINE, np.float32)
    start, parts = -spare.__array_interface__["data"][0] // 4 % _LINE, []
    for size in sizes:
        parts.append(spare[start : start + size])
        start += size + -size % _LINE
    return parts
