"""The two innermost loops of the CPU kernel, with code of their own for each common exponent."""

from collections.abc import Callable
from functools import partial
from typing import Any

from unbraid._kernels.formulas import TINY, power
from unbraid._kernels.simd import (
    LANES,
    ROWS,
    TILE,
    Memory,
    Vector,
    makes_tile,
    switched_loop,
    writes,
)

# Negatives are stored in chunks of shape (axes, CHUNK), so that one chunk, its gradient and its
# weights fit the first-level cache together.
CHUNK = 256
# Delta is filled two tiles at a time; with one, loading the anchors takes longer than the sums.
SPAN = 2 * LANES

# One axis of the interaction d, as a function of anchor a, negative y and exponent beta. Each kind
# has its term added to a total, and its slope: the derivative in a, divided by beta.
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
        lambda total, a, y, beta: total + abs(a - y),
        lambda a, y, beta: a.constant(1).times_sign_of(a - y),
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


@writes
def add_terms(
    kind: Any,
    first: Any,
    stop: Any,
    deltas: Memory,
    deltas_at: Any,
    anchors: Memory,
    anchors_at: Any,
    negatives: Memory,
    negatives_at: Any,
    betas: Memory,
) -> None:
    """Add the terms of axes ``first`` to ``stop``, all of one kind, to SPAN columns of delta."""
    places = [(lane, row) for lane in range(0, SPAN, LANES) for row in range(ROWS)]

    def body(term: Term, axis: Any, totals: list[Vector]) -> list[Vector]:
        a = anchors.view(anchors_at).view(axis, ROWS)
        y = negatives.view(negatives_at).view(axis, CHUNK)
        beta = betas.view(axis).scalar()
        return [
            term(total, a.scalar(row), y.vector(lane), beta)
            for total, (lane, row) in zip(totals, places, strict=True)
        ]

    target, bodies = deltas.view(deltas_at), [partial(body, term) for term, _ in AXES.values()]
    totals = [target.vector(number * LANES) for number in range(len(places))]
    for number, total in enumerate(switched_loop(kind, bodies, first, stop, totals)):
        target.put(total.value, number * LANES)


@makes_tile
def add_pulls(
    kind: Any,
    total: list[Vector],
    a: list[Vector],
    beta: list[Vector],
    weights: Memory,
    negatives: Memory,
    pulls: Memory,
    negatives_at: Any,
    n_vectors: Any,
) -> list[Vector]:
    """Sum weight times slope over one axis of one chunk.

    Each anchor's sum is added to the tile ``total``, and each negative's to ``pulls``.
    """

    def body(slope: Slope, step: Any, total: list[Vector]) -> list[Vector]:
        y = negatives.view(negatives_at).view(step, LANES).vector()
        target = pulls.view(negatives_at).view(step, LANES)
        pull, sums = target.vector(), []
        for row in range(ROWS):
            weight = weights.view(step, TILE).vector(row * LANES)
            if slope is AXES[1.0][1]:
                # No product is needed. Beta is 1, and gives one of the sums to the idle multiplier.
                signed = weight.times_sign_of(a[row] - y)
                sums.append(signed.mul_add(beta[row], total[row]))
                pull += signed
                continue
            of_anchor = slope(a[row], y, beta[row])
            # What is kept is minus the negative's slope: for a distance, the anchor's slope again.
            of_negative = a[row] if slope is AXES["dot"][1] else of_anchor
            sums.append(weight.mul_add(of_anchor, total[row]))
            pull = weight.mul_add(of_negative, pull)
        target.put(pull.value)
        return sums

    bodies = [partial(body, slope) for _, slope in AXES.values()]
    return switched_loop(kind, bodies, n_vectors.type(0), n_vectors, total)
