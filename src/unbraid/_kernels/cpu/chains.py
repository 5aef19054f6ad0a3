"""A fixed chain of small float32 matrix products, which one compiled call runs from end to end.

At these sizes a call into torch takes longer than its arithmetic. All matrices of a chain lie in
one flat array, padded to whole tiles. No bounds are checked.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils

from unbraid._kernels.cpu.compiling import entry_point
from unbraid._kernels.cpu.control import Vectors, call_one_of, carried
from unbraid._kernels.cpu.simd import LANES, ROWS, Memory, Vector, writes

_WIDEST = 3  # vectors across, of the sums that stay in registers
Link = tuple[int, ...]


class Then(IntEnum):
    """What is stored of a product."""

    ALL = 0
    RELU = 1
    GATED = 2  # 0 where the side, a matrix of the result's shape, is not above 0


class Matrix(NamedTuple):
    start: int
    shape: tuple[int, int]
    strides: tuple[int, int]

    @property
    def T(self) -> "Matrix":
        return Matrix(self.start, self.shape[::-1], self.strides[::-1])

    def of(self, flat: np.ndarray) -> np.ndarray:
        (rows, columns), step = self.shape, self.strides[0]
        return flat[self.start : self.start + rows * step].reshape(rows, step)[:, :columns]

    def clear(self, flat: np.ndarray) -> None:
        """With all its padding."""
        rows = self.shape[0]
        flat[self.start : self.start + (rows + -rows % ROWS) * self.strides[0]] = 0

    def places(self) -> np.ndarray:
        down, across = np.indices(self.shape)
        return self.start + down * self.strides[0] + across * self.strides[1]


class Layout:
    """Hands out the room of the flat array."""

    def __init__(self) -> None:
        self.size = 0

    def matrix(self, rows: int, columns: int) -> Matrix:
        start, step = self.size, columns + -columns % LANES
        self.size += (rows + -rows % ROWS) * step
        return Matrix(start, (rows, columns), (step, 1))


def product(
    out: Matrix,
    left: Matrix,
    right: Matrix,
    plus: Matrix,
    then: Then = Then.ALL,
    gate: Matrix | None = None,
) -> Link:
    """``out = then(left @ right + plus)``.

    Only ``left`` may be transposed. A ``plus`` of one row serves all rows.
    """
    (rows, depth), columns = left.shape, right.shape[1]
    assert (out.shape, depth) == ((rows, columns), right.shape[0])
    assert out.strides[1] == right.strides[1] == plus.strides[1] == 1
    starts = out.start, left.start, right.start, plus.start, (gate or out).start
    steps = out.strides[0], *left.strides, right.strides[0], plus.strides[0] * (plus.shape[0] > 1)
    return then, -(-columns // LANES), *starts, *steps, -(-rows // ROWS), depth


_FINISH: dict[Then, Callable[[Vector, Memory], Vector]] = {
    Then.ALL: lambda total, gate: total,
    Then.RELU: lambda total, gate: total.if_below(0, 0, total),
    Then.GATED: lambda total, gate: total.constant(0).if_below(gate.vector(), total, 0),
}


def _panel(
    then: Then,
    n_vectors: int,
    out: Memory,
    left: Memory,
    right: Memory,
    plus: Memory,
    gate: Memory,
    *sizes: Any,
) -> None:
    """All rows of the result, for so many vectors of its columns."""
    out_step, left_step, left_across, right_step, plus_step, n_blocks, depth = sizes
    builder, number = out.builder, depth.type
    places = [(row, lane) for row in range(ROWS) for lane in range(0, n_vectors * LANES, LANES)]
    with cgutils.for_range(builder, n_blocks) as loop:

        def at(matrix: Memory, step: Any, row: int, lane: int = 0) -> Memory:
            down = builder.add(builder.mul(loop.index, number(ROWS)), number(row))
            return matrix.view(builder.add(builder.mul(down, step), number(lane)))

        def add(inner: Any, totals: Vectors) -> Vectors:
            across = builder.mul(inner, left_across)
            factors = [at(left, left_step, row).view(across).scalar() for row in range(ROWS)]
            line = right.view(builder.mul(inner, right_step))
            return [
                factors[row].mul_add(line.vector(lane), total)
                for total, (row, lane) in zip(totals, places, strict=True)
            ]

        first = [at(plus, plus_step, *place).vector() for place in places]
        for total, place in zip(carried(number(0), depth, first, add), places, strict=True):
            at(out, out_step, *place).put(_FINISH[then](total, at(gate, out_step, *place)).value)


@writes
def _multiply(case: Any, flat: Memory, lane: Any, starts: Any, sizes: Any) -> None:
    unpacked = partial(cgutils.unpack_tuple, flat.builder)
    out, left, right, plus, gate = map(flat.view, unpacked(starts))
    routines = [partial(_panel, then, width + 1) for then in Then for width in range(_WIDEST)]
    matrices = out.view(lane), left, right.view(lane), plus.view(lane), gate.view(lane)
    call_one_of(case, routines, *matrices, *unpacked(sizes))


@entry_point("void(i8[:, ::1], f4[::1])")
def run(chain: np.ndarray, flat: np.ndarray) -> None:
    """``chain`` has a row from `product` for each link."""
    for at in range(len(chain)):
        link, done = chain[at], 0
        starts = link[2], link[3], link[4], link[5], link[6]
        sizes = link[7], link[8], link[9], link[10], link[11], link[12], link[13]
        while done < link[1]:
            width = 2 if link[1] - done == 4 else min(_WIDEST, link[1] - done)
            _multiply(link[0] * _WIDEST + width - 1, flat, done * LANES, starts, sizes)
            done += width
