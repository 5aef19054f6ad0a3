"""The compiled all-pairs loop. Importing this module compiles it, or loads it from the disk cache.

For a few blocks of anchors: turn their rows of delta into weights, which are the derivatives of the
rows' values but for a factor, and then add both sides' gradients. Nothing of size B x M exists.
"""

from math import exp, log, log1p

import numpy as np

from unbraid._kernels.cpu import formulas, simd
from unbraid._kernels.cpu.axes import CHUNK, SPAN, UNTIED, WEIGHTS
from unbraid._kernels.cpu.compiling import entry_point, inner
from unbraid._kernels.cpu.pulls import add_pulls
from unbraid._kernels.cpu.simd import LANES, ROWS, TILE
from unbraid._kernels.cpu.terms import add_terms
from unbraid._kernels.problem import Reduction

Floats = np.ndarray  # flat float32

BLOCKS = 16 // ROWS  # of anchors, that meet a chunk of negatives while it is in the cache
# The passes over a block. The first finds its diagonal; the others are attempts at its weights.
_DIAGONAL, _PLAIN, _SEEKING, _SHIFTED = range(4)
# The parts of `near`, the scratch that stays in the first-level cache. Delta or the scaled weights
# of one chunk come first; then, for each block, a tile of totals, and three values for each row.
_SCALED = CHUNK // LANES * WEIGHTS
_TOTALS = BLOCKS * _SCALED
_SHIFTS = _TOTALS + BLOCKS * TILE
_SUMS, _FACTORS, NEAR = (_SHIFTS + part * BLOCKS * ROWS for part in range(1, 4))


@inner
def _place(row: int, column: int) -> int:
    """Of an entry among a block's tiles."""
    return column // LANES * TILE + row * LANES + column % LANES


@inner
def _slopes_at(chunk: int, member: int, n_axes: int) -> int:
    """Where the kept slopes of one block begin, for the chunk that has this column."""
    return (chunk // CHUNK * BLOCKS + member) * n_axes * CHUNK * ROWS


@inner
def _weigh(
    reduction: int,
    steepness: float,
    near: Floats,
    size: int,
    member: int,
    weights: Floats,
    start: int,
) -> None:
    """From one chunk of a block's delta to its weights, and on with the block's totals."""
    total = simd.load(near, _TOTALS + member * TILE)
    if reduction == Reduction.SUM_SOFTPLUS:
        for at in range(0, size * ROWS, TILE):
            delta = simd.load(near, at)
            small = formulas.exp_of_minus_size(delta)
            total = formulas.add_softplus(total, delta, small)
            simd.store(weights, start + at, formulas.sigmoid_of_minus(delta, small))
    elif reduction == Reduction.SUM_SQUARE:
        for at in range(0, size * ROWS, TILE):
            delta = formulas.zero_if_excluded(simd.load(near, at))
            total = formulas.mul_add(delta, delta, total)
            simd.store(weights, start + at, delta)
    else:
        for at in range(0, size * ROWS, TILE):
            weight = formulas.exp_of_minus(simd.load(near, at), steepness)
            total = formulas.add(total, weight)
            simd.store(weights, start + at, weight)
    simd.store(near, _TOTALS + member * TILE, total)


@inner
def _forward(
    blocks: range,
    attempt: int,
    reduction: int,
    steepness: float,
    runs: np.ndarray,
    excluded: np.ndarray,
    betas: Floats,
    anchors: Floats,
    spans: Floats,
    anchor_offsets: Floats,
    negative_offsets: Floats,
    weights: Floats,
    slopes: Floats,
    near: Floats,
) -> None:
    """Fill ``weights`` and the rows' sums; or, if seeking, their shifts: the least delta, or 0.
    The pass for the diagonal takes ``delta[i, i]`` off each anchor's offset instead."""
    n_axes, width = len(betas), len(negative_offsets)
    near[_TOTALS:_SHIFTS] = 0
    for chunk in range(0, 1 if attempt == _DIAGONAL else width, CHUNK):
        size = min(CHUNK, width - chunk)
        for member, block in enumerate(blocks):
            if attempt == _DIAGONAL:
                chunk, size = block * ROWS // SPAN * SPAN, SPAN
            for run in range(len(runs)):
                add_terms(
                    runs[run, 0],
                    runs[run, 1],
                    runs[run, 2],
                    near,
                    slopes,
                    _slopes_at(chunk, member, n_axes),
                    anchors,
                    anchor_offsets,
                    block,
                    spans,
                    negative_offsets,
                    chunk,
                    size // SPAN,
                    betas,
                    n_axes,
                )
            for row in range(min(ROWS, len(excluded) - block * ROWS)):
                anchor = block * ROWS + row
                if attempt == _DIAGONAL:
                    anchor_offsets[anchor] -= near[_place(row, anchor - chunk)]
                for entry in range(excluded.shape[1]):
                    column = excluded[anchor, entry] - chunk
                    if 0 <= column < size:
                        near[_place(row, column)] = np.inf
            if attempt == _DIAGONAL:
                continue
            if attempt == _SEEKING:
                least = simd.load_per_row(near, _SHIFTS + member * ROWS)
                for at in range(0, size * ROWS, TILE):
                    least = formulas.minimum(simd.load(near, at), least)
                simd.store_row_minima(near, _SHIFTS + member * ROWS, least)
                continue
            if attempt == _SHIFTED:
                shift = simd.load_per_row(near, _SHIFTS + member * ROWS)
                for at in range(0, size * ROWS, TILE):
                    simd.store(near, at, formulas.subtract(simd.load(near, at), shift))
            _weigh(
                reduction, steepness, near, size, member, weights, (member * width + chunk) * ROWS
            )
    for member in range(len(blocks)):
        simd.store_row_sums(near, _SUMS + member * ROWS, simd.load(near, _TOTALS + member * TILE))


@inner
def _finish_row(
    reduction: int, steepness: float, shift: float, total: float
) -> tuple[float, float]:
    """A row's value, and the factor that turns its weights into derivatives."""
    if reduction == Reduction.SUM_SOFTPLUS:
        return total, -1.0
    if reduction == Reduction.SUM_SQUARE:
        return total, 2.0
    if reduction == Reduction.LOG1P_SUM_EXP:
        if shift == 0:
            return log1p(total), -1 / (1 + total)
        return log(exp(shift) + total) - shift, -1 / (exp(shift) + total)
    return total * exp(-steepness * shift), -steepness * exp(-steepness * shift)


@inner
def _backward(
    blocks: range,
    kinds: np.ndarray,
    betas: Floats,
    anchors: Floats,
    chunks: Floats,
    anchor_pulls: Floats,
    anchor_weights: Floats,
    negative_pulls: Floats,
    negative_weights: Floats,
    weights: Floats,
    slopes: Floats,
    partial: Floats,
    near: Floats,
) -> None:
    """Add these anchors' share of all four gradients."""
    n_axes, width = len(betas), len(negative_weights)
    near[_TOTALS:_SHIFTS] = 0
    for chunk in range(0, width, CHUNK):
        n_vectors = min(CHUNK, width - chunk) // LANES
        for member in range(len(blocks)):
            factor = simd.load_per_row(near, _FACTORS + member * ROWS)
            total = simd.load(near, _TOTALS + member * TILE)
            for step in range(n_vectors):
                lane, at = chunk + step * LANES, member * _SCALED + step * WEIGHTS
                weight = formulas.rescale(
                    simd.load(weights, (member * width + lane) * ROWS), factor
                )
                simd.store(near, at, weight)
                simd.add_per_lane(negative_weights, lane, near, at + TILE, weight)
                total = formulas.add(total, weight)
            simd.store(near, _TOTALS + member * TILE, total)
        for axis in range(n_axes):
            at = chunk * n_axes + axis * min(CHUNK, width)
            for member, block in enumerate(blocks):
                # The first tile of `partial` is 0, and the second takes sums that are complete.
                own, kept = block * n_axes + axis, (2 + axis * BLOCKS + member) * TILE
                is_last = chunk + CHUNK >= width
                add_pulls(
                    kinds[own],
                    partial,
                    kept if chunk else 0,
                    TILE if is_last else kept,
                    anchors,
                    own * ROWS,
                    betas,
                    axis,
                    near,
                    member * _SCALED,
                    slopes,
                    _slopes_at(chunk, member, n_axes) + axis * CHUNK * ROWS,
                    chunks,
                    negative_pulls,
                    at,
                    n_vectors,
                )
                if is_last:
                    pulls = simd.load(partial, TILE)
                    if kinds[own] == UNTIED:
                        total = simd.load(near, _TOTALS + member * TILE)
                        pulls = formulas.mul_add(total, -0.5, pulls)
                    simd.store_row_sums(anchor_pulls, own * ROWS, pulls)
    for member, block in enumerate(blocks):
        simd.store_row_sums(anchor_weights, block * ROWS, simd.load(near, _TOTALS + member * TILE))


@entry_point(
    "void(intp, intp, intp, b1, i8[:, ::1], u1[::1], i8[:, ::1], f8[::1]" + ", f4[::1]" * 16 + ")"
)
def reduce_blocks(
    first: int,
    stop: int,
    reduction: int,
    is_relative: bool,
    runs: np.ndarray,
    kinds: np.ndarray,
    excluded: np.ndarray,
    values: np.ndarray,
    span_betas: Floats,
    span_anchors: Floats,
    spans: Floats,
    betas: Floats,
    anchors: Floats,
    chunks: Floats,
    anchor_offsets: Floats,
    negative_offsets: Floats,
    anchor_pulls: Floats,
    anchor_weights: Floats,
    negative_pulls: Floats,
    negative_weights: Floats,
    weights: Floats,
    slopes: Floats,
    partial: Floats,
    near: Floats,
) -> None:
    """Reduce the blocks of anchors ``first`` to ``stop``. `layout.py` describes the layouts.

    ``runs`` and what has span in its name serve delta, and may be on a grid.
    ``kinds`` has the code for the gradient of each block and axis, and is empty if none is wanted.
    ``slopes`` is empty unless an exponent is of the kind "any".
    """
    steepness = 2.0 if reduction == Reduction.SUM_EXP_SQUARED else 1.0
    is_exponential = reduction != Reduction.SUM_SOFTPLUS and reduction != Reduction.SUM_SQUARE
    width = len(negative_offsets)
    negative_pulls[:], negative_weights[:], partial[:TILE] = 0, 0, 0
    for start in range(first, stop, BLOCKS):
        blocks = range(start, min(stop, start + BLOCKS))
        height = min(len(blocks) * ROWS, len(values) - start * ROWS)
        near[_SHIFTS:NEAR] = 0
        # Weights seldom come near overflow. If they do, each row's largest is made 1.
        for attempt in range(_DIAGONAL if is_relative else _PLAIN, _SHIFTED + 1):
            _forward(
                blocks,
                attempt,
                reduction,
                steepness,
                runs,
                excluded,
                span_betas,
                span_anchors,
                spans,
                anchor_offsets,
                negative_offsets,
                weights,
                slopes,
                near,
            )
            is_safe = attempt == _PLAIN
            for row in range(height * is_exponential):
                is_safe &= near[_SUMS + row] < formulas.HEAVIEST
            if is_safe:
                break
        for row in range(height):
            values[start * ROWS + row], near[_FACTORS + row] = _finish_row(
                reduction, steepness, np.float64(near[_SHIFTS + row]), np.float64(near[_SUMS + row])
            )
            if is_relative:  # the diagonal is in every entry of its row, with the other sign
                at = row // ROWS * width * ROWS + _place(row % ROWS, start * ROWS + row)
                weights[at] -= near[_SUMS + row]
        if len(kinds):
            _backward(
                blocks,
                kinds,
                betas,
                anchors,
                chunks,
                anchor_pulls,
                anchor_weights,
                negative_pulls,
                negative_weights,
                weights,
                slopes,
                partial,
                near,
            )
