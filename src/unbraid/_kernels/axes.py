"""The two innermost loops of the CPU kernel, with code of their own for each common exponent."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core import cgutils

from unbraid._kernels.control import Vectors, call_one_of, carried
from unbraid._kernels.formulas import TINY, power
from unbraid._kernels.simd import LANES, ROWS, TILE, Memory, Vector, writes

CHUNK = 256  # negatives, whose weights stay in the first-level cache while every axis reads them
# Delta is filled for four anchors and a span of negatives at a time, in half the registers.
SPAN = ROWS // 2 * LANES
WEIGHTS = TILE + LANES  # a tile of weights is followed by the sum of its rows

# One axis of the interaction d, as a function of anchor a, negative y and exponent beta. Each kind
# has its term added to a total, and its slope: the derivative in a, over beta (over 2 at 1).
Term = Callable[[Vector, Vector, Vector, Vector], Vector]
Slope = Callable[[Vector, Vector, Vector], Vector]


def _square(x: Vector) -> Vector:
    return x * x


# LLVM computes a repeated a - y only once.
AXES: dict[float | str, tuple[Term, Slope]] = {
    "dot": (
        lambda total, a, y, beta: (-a).mul_add(y, total),
        lambda a, y, beta: -y,
    ),
    0.5: (
        lambda total, a, y, beta: total + abs(a - y).sqrt(),
        lambda a, y, beta: abs(a - y).if_below(TINY, 0, abs(a - y).sqrt() / (a - y)),
    ),
    1.0: (
        lambda total, a, y, beta: abs(a - y).mul_add(beta, total),  # spares the busy adder
        lambda a, y, beta: a.constant(0.5).times_sign_of(a - y),
    ),
    1.5: (
        lambda total, a, y, beta: abs(a - y).mul_add(abs(a - y).sqrt(), total),
        lambda a, y, beta: abs(a - y).sqrt().with_sign_of(a - y),
    ),
    2.0: (
        lambda total, a, y, beta: (a - y).mul_add(a - y, total),
        lambda a, y, beta: a - y,
    ),
    3.0: (
        lambda total, a, y, beta: _square(a - y).mul_add(abs(a - y), total),
        lambda a, y, beta: (a - y) * abs(a - y),
    ),
    4.0: (
        lambda total, a, y, beta: _square(a - y).mul_add(_square(a - y), total),
        lambda a, y, beta: _square(a - y) * (a - y),
    ),
    5.0: (
        lambda total, a, y, beta: _square(_square(a - y)).mul_add(abs(a - y), total),
        lambda a, y, beta: _square(a - y) * ((a - y) * abs(a - y)),
    ),
    "any": (
        lambda total, a, y, beta: total + power(abs(a - y), beta),
        lambda a, y, beta: power(abs(a - y), beta - 1).with_sign_of(a - y),
    ),
}

KINDS = {name: number for number, name in enumerate(AXES)}
LINEAR = KINDS[1.0]
UNTIED = len(KINDS)  # for `add_pulls`: beta is 1, and no anchor equals a negative
ON_GRID = len(KINDS)  # for `add_terms`: all axes are as `grid.py` makes them, and beta is 2 units


def _on_grid(total: Vector, a: Vector, y: Vector, beta: Vector) -> Vector:
    return total.whole_sum(a.whole_maximum(y))


def _terms(
    term: Term,
    deltas: Memory,
    anchors: Memory,
    spans: Memory,
    offsets: Memory,
    other_offsets: Memory,
    betas: Memory,
    n_axes: Any,
    first: Any,
    stop: Any,
    n_spans: Any,
) -> None:
    builder = deltas.builder
    places = [(row, lane) for row in range(4) for lane in range(0, SPAN, LANES)]
    beta = betas.view(first).scalar()

    def fill(span: Any, four: Any, is_first: bool) -> None:
        target = deltas.view(span, SPAN * ROWS).view(four, 4 * LANES)
        own, others = offsets.view(four, 4), other_offsets.view(span, SPAN)
        four_anchors, negatives = anchors.view(four, 4), spans.view(builder.mul(span, n_axes), SPAN)

        def add_axis(axis: Any, totals: Vectors) -> Vectors:
            a, y = four_anchors.view(axis, ROWS), negatives.view(axis, SPAN)
            return [
                term(total, a.scalar(row), y.vector(lane), beta)
                for total, (row, lane) in zip(totals, places, strict=True)
            ]

        if term is _on_grid:
            a, y = four_anchors.view(stop, ROWS), negatives.view(stop, SPAN)
            totals = [a.scalar(row).whole_sum(y.vector(lane)) for row, lane in places]
        elif is_first:
            totals = [own.scalar(row) + others.vector(lane) for row, lane in places]
        else:
            totals = [target.vector(lane * ROWS + row * LANES) for row, lane in places]
        for total, (row, lane) in zip(carried(first, stop, totals, add_axis), places, strict=True):
            if term is _on_grid:
                total = total.whole_as_float().mul_add(beta, own.scalar(row)) + others.vector(lane)
            target.put(total.value, lane * ROWS + row * LANES)

    with builder.if_else(cgutils.is_null(builder, first)) as branches:
        for branch, is_first in zip(branches, (True, False), strict=True):
            with (
                branch,
                cgutils.for_range(builder, n_spans) as span,
                cgutils.for_range(builder, n_spans.type(ROWS // 4)) as four,
            ):
                fill(span.index, four.index, is_first)


@writes
def add_terms(
    kind: Any,
    first: Any,
    stop: Any,
    deltas: Memory,
    anchors: Memory,
    offsets: Memory,
    block: Any,
    spans: Memory,
    other_offsets: Memory,
    chunk: Any,
    n_spans: Any,
    betas: Memory,
    n_axes: Any,
) -> None:
    """Add the terms of axes ``first`` to ``stop``, all of one exponent, to a block's delta for the
    negatives from ``chunk`` on. With axis 0, delta starts from the offsets."""
    times = deltas.builder.mul
    points = anchors.view(times(block, n_axes), ROWS), spans.view(times(chunk, n_axes))
    arguments = *points, offsets.view(block, ROWS), other_offsets.view(chunk), betas
    routines = [partial(_terms, term) for term, _ in (*AXES.values(), (_on_grid, None))]
    call_one_of(kind, routines, deltas, *arguments, n_axes, first, stop, n_spans)


# Adds weight times slope for one tile: to each anchor's sum, and with the other sign to the
# negatives'. From (the tile's weights, a, y, beta, the anchors' sums, the negatives' sum).
Pull = Callable[[Memory, Vectors, Vector, Vector, Vectors, Vector], tuple[Vectors, Vector]]


def _by_slope(
    name: float | str, tile: Memory, a: Vectors, y: Vector, beta: Vector, own: Vectors, pull: Vector
) -> tuple[Vectors, Vector]:
    sums = []
    for row, weight in enumerate(tile.vectors(ROWS)):
        slope = AXES[name][1](a[row], y, beta)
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


def _pulls(
    add: Pull,
    before: Memory,
    after: Memory,
    anchors: Memory,
    betas: Memory,
    weights: Memory,
    negatives: Memory,
    pulls: Memory,
    n_vectors: Any,
) -> None:
    a, beta = [anchors.scalar(row) for row in range(ROWS)], betas.scalar()

    def add_tile(step: Any, sums: Vectors) -> Vectors:
        y, target = negatives.view(step, LANES).vector(), pulls.view(step, LANES)
        sums, pull = add(weights.view(step, WEIGHTS), a, y, beta, sums, target.vector())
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
    negatives: Memory,
    pulls: Memory,
    negatives_at: Any,
    n_vectors: Any,
) -> None:
    """Sum weight times slope over one axis of one chunk, for a block of anchors.

    The anchors' sums start from the tile of ``sums`` at ``before``, and are stored at ``after``.
    """
    adders: list[Pull] = [*(partial(_by_slope, name) for name in AXES), _untied]
    own = sums.view(before), sums.view(after), anchors.view(anchors_at), betas.view(axis)
    others = weights.view(weights_at), negatives.view(negatives_at), pulls.view(negatives_at)
    call_one_of(kind, [partial(_pulls, add) for add in adders], *own, *others, n_vectors)
