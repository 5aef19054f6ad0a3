"""The all-pairs reduction for float32 on the CPU: lays out the data and runs the threads."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unbraid._kernels.cpu import aligned, grid
from unbraid._kernels.cpu.axes import CHUNK, KINDS, SPAN
from unbraid._kernels.cpu.layout import mark_untied, pack, unpack
from unbraid._kernels.cpu.loops import BLOCKS, NEAR, reduce_blocks
from unbraid._kernels.cpu.simd import ROWS, TILE
from unbraid._kernels.cpu.terms import ON_GRID
from unbraid._kernels.problem import Operands, Problem
from unbraid._kernels.threads import run_shares, team_size

# Pairs times axes that it takes to repay waking a thread.
WORK_PER_THREAD = 2**19
VALUES_FOR_THREADS = 2**16  # to pack and unpack
FEWEST_TO_PREPARE = 384  # anchors and negatives that repay a grid, and a search for ties


class _Axes(NamedTuple):
    betas: np.ndarray
    gains: np.ndarray  # what the loop leaves out of its slopes
    kinds: np.ndarray
    runs: np.ndarray  # (kind, first, stop) for each run of axes with one exponent
    keeps_slopes: bool  # see `any_slope`


def reduce(
    operands: Operands, problem: Problem, with_gradients: bool
) -> tuple[Tensor, Operands | None]:
    """Each row's value and, if asked, the gradients of their sum."""
    arrays = [part.numpy(force=True) for part in operands]
    values, gradients = reduce_arrays(arrays, problem, with_gradients)
    return torch.from_numpy(values), Operands(
        *map(torch.from_numpy, gradients)
    ) if gradients else None


def reduce_arrays(
    operands: list[np.ndarray], problem: Problem, with_gradients: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    anchors, negatives, anchor_offsets, negative_offsets = map(np.ascontiguousarray, operands)
    excluded = np.ascontiguousarray(problem.excluded.numpy())
    (n_anchors, n_axes), n_negatives = anchors.shape, len(negatives)
    if excluded.size and excluded.view(np.uint64).max() >= n_negatives:
        raise IndexError("An excluded column does not exist.")
    if problem.is_relative and n_anchors > n_negatives:
        raise IndexError("The diagonal is shorter than the anchors.")
    axes = _describe_axes(problem.betas, n_axes)
    n_blocks, width = -(-n_anchors // ROWS), n_negatives + -n_negatives % SPAN
    height, chunk = n_blocks * ROWS, min(CHUNK, width)
    work = n_anchors * n_negatives * n_axes
    n_threads = max(1, min(team_size(), n_blocks, work // WORK_PER_THREAD))

    in_chunks = with_gradients * (width + -width % chunk) * n_axes
    of_all = height * n_axes, width * n_axes, in_chunks, height, width, height * n_axes, height
    # Each thread has its own sums for the negatives, and its own scratch.
    sums = (2 + (width > CHUNK) * n_axes * BLOCKS) * TILE
    slopes = axes.keeps_slopes * BLOCKS * ROWS * (width + -width % CHUNK) * n_axes
    of_thread = in_chunks, width, BLOCKS * ROWS * width, slopes, sums, NEAR
    parts = aligned.empty(of_all + n_threads * of_thread)
    own, spans, chunks, own_offsets, other_offsets, pulls, weights = parts[: len(of_all)]
    shares = [parts[at:][: len(of_thread)] for at in range(len(of_all), len(parts), len(of_thread))]
    tasks = [partial(pack, negatives, SPAN, spans), partial(pack, anchors, ROWS, own)]
    if chunk == SPAN:
        chunks = spans
    elif with_gradients:
        tasks.insert(0, partial(pack, negatives, chunk, chunks))
    _run_all(tasks, negatives.size)
    for padded, offsets in ((own_offsets, anchor_offsets), (other_offsets, negative_offsets)):
        padded[: len(offsets)], padded[len(offsets) :] = offsets, np.inf  # which has no weight
    is_large = min(n_anchors, n_negatives) >= FEWEST_TO_PREPARE
    runs, for_delta = axes.runs, (axes.betas, own, spans)
    if is_large and problem.has_only(1) and (unit := grid.unit_for(anchors, negatives)):
        runs, for_delta = np.array([[ON_GRID, 0, n_axes]]), _on_grid(own, spans, n_axes, unit)
    kinds = np.empty((with_gradients * n_blocks, n_axes), np.uint8)
    if with_gradients:
        kinds[:] = axes.kinds
        if is_large and 1 in (problem.betas or ()):
            blocks, groups = own.reshape(-1, n_axes, ROWS), chunks.reshape(-1, n_axes, chunk)
            mark_untied(blocks.view(np.uint32), groups.view(np.uint32), kinds)
    values = np.empty(n_anchors)
    settings = int(problem.reduction), problem.is_relative, runs, kinds.ravel(), excluded, values
    shared = *for_delta, axes.betas, own, chunks, own_offsets, other_offsets, pulls, weights

    def run(thread: int) -> None:  # fixed shares, so that the result repeats to the bit
        first, stop = n_blocks * thread // n_threads, n_blocks * (thread + 1) // n_threads
        reduce_blocks(first, stop, *settings, *shared, *shares[thread])

    run_shares(run, n_threads)
    if not with_gradients:
        return values, []
    of_anchors, of_negatives = (np.empty((rows, n_axes), np.float32) for rows in (height, width))
    negative_pulls, negative_weights, *_ = shares[0]

    def unpack_negatives() -> None:
        for share in shares[1:]:
            np.add(negative_pulls, share[0], out=negative_pulls)
            np.add(negative_weights, share[1], out=negative_weights)
        unpack(negative_pulls, chunk, -axes.gains, of_negatives)

    _run_all(
        [unpack_negatives, partial(unpack, pulls, ROWS, axes.gains, of_anchors)], negatives.size
    )
    if problem.is_relative:
        weights[:] = 0  # the anchors' offsets cancel, which rounding must not hide
    gradients = [of_anchors[:n_anchors], of_negatives[:n_negatives]]
    return values, [*gradients, weights[:n_anchors].copy(), negative_weights[:n_negatives].copy()]


def _run_all(tasks: Sequence[Callable[[], None]], n_values: int) -> None:
    if n_values >= VALUES_FOR_THREADS and team_size() > 1:
        run_shares(lambda at: tasks[at](), len(tasks))
    else:
        for task in tasks:
            task()


def _on_grid(
    own: np.ndarray, spans: np.ndarray, n_axes: int, unit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    snapped = aligned.empty([len(part) // n_axes * (n_axes + 1) for part in (own, spans)])
    for packed, group, target in zip((own, spans), (ROWS, SPAN), snapped, strict=True):
        whole = target.view(np.int32).reshape(-1, n_axes + 1, group)
        grid.snap(packed.reshape(-1, n_axes, group), unit, whole)
    return np.full(n_axes + 1, 2 * unit, np.float32), snapped[0], snapped[1]


@lru_cache(maxsize=64)
def _describe_axes(betas: tuple[float, ...] | None, n_axes: int) -> _Axes:
    kinds = [KINDS.get(beta, KINDS["any"]) for beta in betas or ("dot",) * n_axes]
    gains = [2 if beta == 1 else beta for beta in betas] if betas else [1] * n_axes
    runs, first = [], 0
    for _, members in groupby(betas or kinds):
        stop = first + len(list(members))
        runs.append((kinds[first], first, stop))
        first = stop
    exponents, factors = np.array([betas or gains, gains], np.float32)
    codes = np.array(kinds, np.uint8), np.array(runs, np.int64)
    return _Axes(exponents, factors, *codes, KINDS["any"] in kinds)
