"""The innermost loop of the gradient: one axis of one chunk."""

from collections.abc import Callable
from functools import partial
from typing import Any

from unbraid._kernels.cpu.axes import AXES, WEIGHTS
from unbraid._kernels.cpu.control import Vectors, call_one_of, carried
from unbraid._kernels.cpu.simd import LANES, ROWS, TILE, Memory, Vector, writes

# Adds weight times slope for one tile: to each anchor's sum, and with the other sign to the
# negatives'. From (the tile's weights, a, y, beta, the anchors' sums, the negatives' sum).
Pull = Callable[[Memory, Vectors, Vector, Vector, Vectors, Vector], tuple[Vectors, Vector]]


def _by_slope(
    name: float | str, tile: Memory, a: Vectors, y: Vector, beta: Vector, own: Vectors, pull: Vector
) -> tuple[Vectors, Vector]:
    sums = []
    for row, weight in enumerate(tile.vectors(ROWS)):
        slope = AXES[name][1](a[row], y, beta)
        if name == 3:  # the same product, with one step fewer that waits for the last
            weight, slope = weight * (a[row] - y), abs(a[row] - y)
        sums.append(weight.mul_add(slope, own[row]))
        pull = weight.mul_add(a[row] if name == "dot" else slope, pull)
    return sums, pull


def _untied(
    tile: Memory, a: Vectors, y: Vector, one: Vector, own: Vectors, pull: Vector
) -> tuple[Vectors, Vector]:
    """Half the sign is ``[a > y] - 1/2``: a comparison and two masked sums.

    The 1/2 is still to be taken off the anchors' sums.
    """
    pull, sums = tile.vector(TILE).mul_add(-0.5, pull), []
    for row, weight in enumerate(tile.vectors(ROWS)):
        pull = pull.plus_if_below(weight, y, a[row])
        if LANES == 16 and row % 2:  # gives the idle multiplier a share of the sums
            sums.append(y.if_below(a[row], weight.mul_add(one, own[row]), own[row]))
        else:
            sums.append(own[row].plus_if_below(weight, y, a[row]))
    return sums, pull


def _by_kept_slopes(
    tile: Memory, slopes: Memory, own: Vectors, pull: Vector
) -> tuple[Vectors, Vector]:
    sums = []
    for weight, slope, total in zip(tile.vectors(ROWS), slopes.vectors(ROWS), own, strict=True):
        sums.append(weight.mul_add(slope, total))
        pull = weight.mul_add(slope, pull)
    return sums, pull


def _pulls(
    add: Pull | None,
    before: Memory,
    after: Memory,
    anchors: Memory,
    betas: Memory,
    weights: Memory,
    slopes: Memory,
    negatives: Memory,
    pulls: Memory,
    n_vectors: Any,
) -> None:
    """Without ``add``, the slopes are those that the forward pass has kept."""
    a, beta = [anchors.scalar(row) for row in range(ROWS)], betas.scalar()

    def add_tile(step: Any, sums: Vectors) -> Vectors:
        y, target = negatives.view(step, LANES).vector(), pulls.view(step, LANES)
        tile = weights.view(step, WEIGHTS)
        if add is None:
            sums, pull = _by_kept_slopes(tile, slopes.view(step, TILE), sums, target.vector())
        else:
            sums, pull = add(tile, a, y, beta, sums, target.vector())
        target.put(pull.value)
        return sums

    after.put_vectors(carried(n_vectors.type(0), n_vectors, before.vectors(ROWS), add_tile))


@writes
def add_pulls(
    kind: Any,
    sums: Memory,
    before: Any,
    after: Any,
    anchors: Memory,
    anchors_at: Any,
    betas: Memory,
    axis: Any,
    weights: Memory,
    weights_at: Any,
    slopes: Memory,
    slopes_at: Any,
    negatives: Memory,
    pulls: Memory,
    negatives_at: Any,
    n_vectors: Any,
) -> None:
    """Sum weight times slope over one axis of one chunk, for a block of anchors.

    The anchors' sums start from the tile of ``sums`` at ``before``, and are stored at ``after``.
    """
    adders: list[Pull | None] = [*(partial(_by_slope, name) for name in AXES), None, _untied]
    own = sums.view(before), sums.view(after), anchors.view(anchors_at), betas.view(axis)
    tiles = weights.view(weights_at), slopes.view(slopes_at)
    others = negatives.view(negatives_at), pulls.view(negatives_at)
    call_one_of(kind, [partial(_pulls, add) for add in adders], *own, *tiles, *others, n_vectors)
