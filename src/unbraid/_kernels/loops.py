"""The compiled all-pairs loop. Importing this module compiles it, or loads it from the disk cache.

For a few blocks of anchors: fill their rows of delta, turn those into weights (the derivatives of
the rows' values in delta) in place, and add both sides' gradients. Nothing of size B x M exists.
"""

from math import exp, log, log1p

import numpy as np

from unbraid._kernels import formulas, simd
from unbraid._kernels.axes import CHUNK, SPAN, add_pulls, add_terms
from unbraid._kernels.compiling import entry_point, inner
from unbraid._kernels.problem import Reduction
from unbraid._kernels.simd import LANES, ROWS, TILE

Floats = np.ndarray  # flat float32


@inner
def _fill(
    rows: Floats,
    anchors: Floats,
    blocks: range,
    negatives: Floats,
    anchor_offsets: Floats,
    negative_offsets: Floats,
    betas: Floats,
    runs: np.ndarray,
) -> None:
    """Write delta into ``rows``: for each block, one tile after another."""
    n_axes, width = len(betas), len(negative_offsets)
    for chunk in range(0, width, CHUNK):
        size = min(CHUNK, width - chunk)
        for block in blocks:
            start = ((block - blocks.start) * width + chunk) * ROWS
            own = simd.load_per_row(anchor_offsets, block * ROWS)
            for lane in range(0, size, LANES):
                offsets = formulas.add(own, simd.load_per_lane(negative_offsets, chunk + lane))
                simd.store(rows, start + lane * ROWS, offsets)
            for run in range(len(runs)):
                kind, first, stop = runs[run, 0], runs[run, 1], runs[run, 2]
                for lane in range(0, size, SPAN):
                    add_terms(
                        kind,
                        first,
                        stop,
                        rows,
                        start + lane * ROWS,
                        anchors,
                        block * n_axes * ROWS,
                        negatives,
                        chunk * n_axes + lane,
                        betas,
                    )


@inner
def _weigh_exp(rows: Floats, rate: float, least: Floats, sums: Floats) -> None:
    """Weights ``exp(-rate * (delta - least))``; the shift by each row's least keeps them finite."""
    shift = simd.filled(formulas.LARGEST)
    for at in range(0, len(rows), TILE):
        shift = formulas.minimum(simd.load(rows, at), shift)
    simd.store_row_minima(least, 0, shift)
    shift = simd.load_per_row(least, 0)
    total = simd.filled(0.0)
    for at in range(0, len(rows), TILE):
        weight = formulas.exp_of_shortfall(simd.load(rows, at), shift, rate)
        total = formulas.add(total, weight)
        simd.store(rows, at, weight)
    simd.store_row_sums(sums, 0, total)


@inner
def _weigh_softplus(rows: Floats, sums: Floats) -> None:
    total = simd.filled(0.0)
    for at in range(0, len(rows), TILE):
        delta = simd.load(rows, at)
        small = formulas.exp_of_minus_size(delta)
        total = formulas.add_softplus(total, delta, small)
        simd.store(rows, at, formulas.sigmoid_of_minus(delta, small))
    simd.store_row_sums(sums, 0, total)


@inner
def _weigh_square(rows: Floats, sums: Floats) -> None:
    total = simd.filled(0.0)
    for at in range(0, len(rows), TILE):
        delta = formulas.zero_if_excluded(simd.load(rows, at))
        total = formulas.mul_add(delta, delta, total)
        simd.store(rows, at, delta)
    simd.store_row_sums(sums, 0, total)


@inner
def _finish_row(reduction: int, rate: float, least: float, total: float) -> tuple[float, float]:
    """A row's value, and the factor that turns its weights into derivatives."""
    if reduction == Reduction.SUM_SOFTPLUS:
        return total, -1.0
    if reduction == Reduction.SUM_SQUARE:
        return total, 2.0
    if reduction == Reduction.LOG1P_SUM_EXP:
        log_sum = log(total) - least
        value = log_sum + log1p(exp(-log_sum)) if log_sum > 0 else log1p(exp(log_sum))
        return value, -exp((log_sum - value) - log(total)) if total > 0 else 0.0
    return total * exp(-rate * least), -rate * exp(-rate * least)


@inner
def _pull(
    rows: Floats,
    factors: Floats,
    anchors: Floats,
    blocks: range,
    negatives: Floats,
    betas: Floats,
    runs: np.ndarray,
    partial: Floats,
    anchor_pulls: Floats,
    negative_pulls: Floats,
    anchor_weights: Floats,
    negative_weights: Floats,
) -> None:
    """Add these anchors' share of all four gradients.

    ``partial`` has one chunk's weights, then for each block a tile for each axis and one more.
    """
    n_axes, width = len(betas), len(negative_weights)
    for tile in range(len(blocks) * (n_axes + 1)):
        simd.store(partial, CHUNK * ROWS + tile * TILE, simd.filled(0.0))
    for chunk in range(0, width, CHUNK):
        size = min(CHUNK, width - chunk)
        for block in blocks:
            at = block - blocks.start
            start, sums = (at * width + chunk) * ROWS, CHUNK * ROWS + at * (n_axes + 1) * TILE
            factor = simd.load_per_row(factors, at * ROWS)
            total = simd.load(partial, sums + n_axes * TILE)
            for lane in range(0, size, LANES):
                weight = formulas.rescale(simd.load(rows, start + lane * ROWS), factor)
                simd.store(partial, lane * ROWS, weight)
                simd.add_per_lane(negative_weights, chunk + lane, weight)
                total = formulas.add(total, weight)
            simd.store(partial, sums + n_axes * TILE, total)
            for run in range(len(runs)):
                for axis in range(runs[run, 1], runs[run, 2]):
                    pulls = add_pulls(
                        runs[run, 0],
                        simd.load(partial, sums + axis * TILE),
                        simd.load_per_row(anchors, (block * n_axes + axis) * ROWS),
                        betas[axis],
                        partial,
                        negatives,
                        negative_pulls,
                        chunk * n_axes + axis * CHUNK,
                        size // LANES,
                    )
                    simd.store(partial, sums + axis * TILE, pulls)
    for block in blocks:
        sums = CHUNK * ROWS + (block - blocks.start) * (n_axes + 1) * TILE
        simd.store_row_sums(anchor_weights, block * ROWS, simd.load(partial, sums + n_axes * TILE))
        for axis in range(n_axes):
            at = (block * n_axes + axis) * ROWS
            simd.store_row_sums(anchor_pulls, at, simd.load(partial, sums + axis * TILE))


@entry_point(
    "void(intp, intp, intp, boolean, i8[:, ::1], i8[:, ::1], f8[::1]" + ", f4[::1]" * 12 + ")"
)
def reduce_blocks(
    first: int,
    stop: int,
    reduction: int,
    with_gradients: bool,
    runs: np.ndarray,
    excluded: np.ndarray,
    values: np.ndarray,
    betas: Floats,
    anchors: Floats,
    negatives: Floats,
    anchor_offsets: Floats,
    negative_offsets: Floats,
    anchor_pulls: Floats,
    anchor_weights: Floats,
    negative_pulls: Floats,
    negative_weights: Floats,
    rows: Floats,
    partial: Floats,
    scalars: Floats,
) -> None:
    """Reduce the blocks of anchors ``first`` to ``stop``. `cpu.py` describes the layouts."""
    least, sums, factors = scalars[:ROWS], scalars[ROWS : 2 * ROWS], scalars[2 * ROWS :]
    rate = 2.0 if reduction == Reduction.SUM_EXP_SQUARED else 1.0
    size = len(negative_offsets) * ROWS
    for start in range(first, stop, len(rows) // size):
        blocks = range(start, min(stop, start + len(rows) // size))
        _fill(rows, anchors, blocks, negatives, anchor_offsets, negative_offsets, betas, runs)
        for block in blocks:
            own = rows[(block - start) * size : (block - start + 1) * size]
            height = min(ROWS, len(values) - block * ROWS)
            for row in range(height):
                for entry in range(excluded.shape[1]):
                    column = excluded[block * ROWS + row, entry]
                    own[column // LANES * TILE + row * LANES + column % LANES] = np.inf
            if reduction == Reduction.SUM_SOFTPLUS:
                _weigh_softplus(own, sums)
            elif reduction == Reduction.SUM_SQUARE:
                _weigh_square(own, sums)
            else:
                _weigh_exp(own, rate, least, sums)
            for row in range(ROWS):
                at = (block - start) * ROWS + row
                factors[at] = 0
                if row < height:
                    values[block * ROWS + row], factors[at] = _finish_row(
                        reduction, rate, np.float64(least[row]), np.float64(sums[row])
                    )
        if with_gradients:
            _pull(
                rows,
                factors,
                anchors,
                blocks,
                negatives,
                betas,
                runs,
                partial,
                anchor_pulls,
                negative_pulls,
                anchor_weights,
                negative_weights,
            )
