"""The arithmetic of the CPU kernel, on SIMD tiles.

A call into libm would handle one float at a time, so exp and log are polynomials here, each good
to about two float32 roundings.
"""

from collections.abc import Callable
from math import e, log2, sqrt

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from unbraid._kernels.cpu.simd import IS_AVX512, Vector, elementwise

TINY, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
# Weights under 2 ** NEGLIGIBLE become zero: as denormals they would slow every later product.
NEGLIGIBLE = -100.0
HEAVIEST = 2.0**70
# Adding this rounds a float32 to an integer, and leaves that, plus the exponent's bias, in the
# lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


def _polynomial(
    function: Callable[[np.ndarray], np.ndarray], low: float, high: float, degree: int
) -> Callable[[Vector], Vector]:
    fit = Chebyshev.interpolate(function, degree, domain=[low, high]).convert(kind=Polynomial)

    def horner(x: Vector) -> Vector:
        total = x.constant(fit.coef[-1])
        for coefficient in fit.coef[-2::-1]:
            total = total.mul_add(x, coefficient)
        return total

    return horner


_exp2_of_fraction = _polynomial(np.exp2, -0.5, 0.5, degree=5)
_log1p_over_x = _polynomial(lambda x: np.log1p(x) / x, 0, 1, degree=7)
_log2_1p_over_x = _polynomial(lambda x: np.log2(1 + x) / x, sqrt(0.5) - 1, sqrt(2) - 1, degree=7)


def _exp2(x: Vector, lowest: float = NEGLIGIBLE) -> Vector:
    """``2 ** x`` for x up to 127."""
    if IS_AVX512:
        whole = x.rounded()
        return x.if_below(lowest, 0, _exp2_of_fraction(x - whole).times_two_to(whole))
    rounded = x + _ROUNDER
    value = _exp2_of_fraction(x - (rounded - _ROUNDER)) * rounded.low_bits_as_exponent()
    return x.if_below(lowest, 0, value)


def root(size: Vector, signed: Vector | None = None) -> Vector:
    """The square root, with the sign of ``signed``, whose size this is.

    AVX-512's root takes as long as forty products, so there one step of Newton's method refines an
    estimate of its inverse.
    """
    if not IS_AVX512:
        return size.sqrt().with_sign_of(signed) if signed else size.sqrt()
    inverse = (size + TINY).rough_inverse_root()
    rough = (signed or size) * inverse
    return rough * ((abs(rough) if signed else rough) * inverse).mul_add(-0.5, 1.5)


def power(size: Vector, exponent: Vector) -> Vector:
    """``size ** exponent``, but 0 at 0 whatever the exponent, and never infinite."""
    mantissa, binade = size.split_exponent()
    logarithm = _log2_1p_over_x(mantissa - 1).mul_add(mantissa - 1, binade)
    value = _exp2((logarithm * exponent).at_most(127), lowest=-126)
    return size.if_below(TINY, 0, size.mul_add(0, value))  # times 0, to pass a NaN on


add = elementwise(lambda left, right: left + right)
subtract = elementwise(lambda left, right: left - right)
mul_add = elementwise(lambda left, right, addend: left.mul_add(right, addend))
minimum = elementwise(lambda left, right: left.at_most(right))


@elementwise
def exp_of_minus(delta: Vector, steepness: Vector) -> Vector:
    """``exp(-rate * delta)`` up to HEAVIEST, and something not below that beyond."""
    power, most = delta * (steepness * -log2(e)), delta.constant(log2(HEAVIEST) + 1)
    return _exp2(power if IS_AVX512 else most.if_below(power, most, power))  # NaN passes


@elementwise
def exp_of_minus_size(delta: Vector) -> Vector:
    return _exp2(abs(delta) * -log2(e))


@elementwise
def add_softplus(total: Vector, delta: Vector, small: Vector) -> Vector:
    """``total + log(1 + exp(-delta))``, given ``small = exp(-|delta|)``."""
    return _log1p_over_x(small).mul_add(small, total - delta.at_most(0))


@elementwise
def sigmoid_of_minus(delta: Vector, small: Vector) -> Vector:
    """``1 / (1 + exp(delta))``, given ``small = exp(-|delta|)``."""
    return delta.if_below(0, 1, small) / (small + 1)


@elementwise
def zero_if_excluded(delta: Vector) -> Vector:
    return delta.constant(LARGEST).if_below(delta, 0, delta)


@elementwise
def rescale(weight: Vector, factor: Vector) -> Vector:
    """In whole units of about 2 ** -110, so that nothing is denormal."""
    return weight.mul_add(factor, 2.0**-86) - 2.0**-86
