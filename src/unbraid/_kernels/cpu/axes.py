"""What the CPU kernel computes for one axis, with code of its own for each common exponent."""

from collections.abc import Callable

from unbraid._kernels.cpu.formulas import TINY, power, root
from unbraid._kernels.cpu.simd import LANES, ROWS, TILE, Vector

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
        lambda total, a, y, beta: total + root(abs(a - y)),
        lambda a, y, beta: abs(a - y).if_below(TINY, 0, root(abs(a - y)) / (a - y)),
    ),
    1.0: (
        lambda total, a, y, beta: abs(a - y).mul_add(beta, total),  # spares the busy adder
        lambda a, y, beta: a.constant(0.5).times_sign_of(a - y),
    ),
    1.5: (
        lambda total, a, y, beta: abs(a - y).mul_add(root(abs(a - y)), total),
        lambda a, y, beta: root(abs(a - y), a - y),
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
}


def any_slope(a: Vector, y: Vector, beta: Vector) -> Vector:
    """For the other exponents. It takes a logarithm and an exponential, so the forward pass keeps
    it for the backward one, and gets its own term as ``slope * (a - y)``."""
    return power(abs(a - y), beta - 1).with_sign_of(a - y)


KINDS = {name: number for number, name in enumerate([*AXES, "any"])}
LINEAR = KINDS[1.0]
UNTIED = len(KINDS)  # for `add_pulls`: beta is 1, and no anchor equals a negative
