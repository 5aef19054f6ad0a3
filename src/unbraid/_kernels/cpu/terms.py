"""The innermost loop of the forward pass: one chunk of delta."""

from functools import partial
from typing import Any

from numba.core import cgutils

from unbraid._kernels.cpu.axes import AXES, CHUNK, KINDS, SPAN, Term, any_slope
from unbraid._kernels.cpu.control import Vectors, call_one_of, carried
from unbraid._kernels.cpu.simd import LANES, ROWS, Memory, Vector, writes

ON_GRID = len(KINDS)  # for `add_terms`: all axes are as `grid.py` makes them, and beta is 2 units


def _on_grid(total: Vector, a: Vector, y: Vector, beta: Vector) -> Vector:
    return total.whole_sum(a.whole_maximum(y))


def _terms(
    term: Term | None,
    deltas: Memory,
    slopes: Memory,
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
    """Without a ``term`` it is that of `any_slope`, which goes to ``slopes``: a chunk of tiles for
    each axis."""
    builder = deltas.builder
    places = [(row, lane) for row in range(4) for lane in range(0, SPAN, LANES)]
    beta = betas.view(first).scalar()

    def fill(span: Any, four: Any, is_first: bool) -> None:
        target = deltas.view(span, SPAN * ROWS).view(four, 4 * LANES)
        own, others = offsets.view(four, 4), other_offsets.view(span, SPAN)
        four_anchors, negatives = anchors.view(four, 4), spans.view(builder.mul(span, n_axes), SPAN)

        def add_axis(axis: Any, totals: Vectors) -> Vectors:
            a, y = four_anchors.view(axis, ROWS), negatives.view(axis, SPAN)
            kept = slopes.view(axis, CHUNK * ROWS).view(span, SPAN * ROWS).view(four, 4 * LANES)

            def added(total: Vector, row: int, lane: int) -> Vector:
                anchor, negative = a.scalar(row), y.vector(lane)
                if term is not None:
                    return term(total, anchor, negative, beta)
                slope = any_slope(anchor, negative, beta)
                kept.put(slope.value, lane * ROWS + row * LANES)
                return slope.mul_add(anchor - negative, total)

            return [added(total, *place) for total, place in zip(totals, places, strict=True)]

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
    slopes: Memory,
    slopes_at: Any,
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
    terms = [*(term for term, _ in AXES.values()), None, _on_grid]
    routines, kept = [partial(_terms, term) for term in terms], slopes.view(slopes_at)
    call_one_of(kind, routines, deltas, kept, *arguments, n_axes, first, stop, n_spans)
