"""Between tables with a row for each point and the groups that the CPU loop works on."""

import numpy as np

from unbraid._kernels.compiling import entry_point

_READ_ONLY = "Array(f4, {}, 'A', readonly=True)"


@entry_point(f"void({_READ_ONLY.format(2)}, {_READ_ONLY.format(1)}, intp, f4[::1], f4[::1])")
def pack(
    points: np.ndarray, offsets: np.ndarray, group: int, packed: np.ndarray, padded: np.ndarray
) -> None:
    """To (groups, axes, group). Padding has an infinite offset, which gives it no weight."""
    count, n_axes = points.shape
    for first in range(0, count, group):
        for axis in range(n_axes):
            for at in range(min(group, count - first)):
                packed[first * n_axes + axis * group + at] = points[first + at, axis]
    for at in range(len(padded)):
        padded[at] = offsets[at] if at < count else np.inf


@entry_point("void(f4[::1], intp, f4[::1], f4, f4[:, ::1])")
def unpack(
    packed: np.ndarray, group: int, betas: np.ndarray, sign: float, points: np.ndarray
) -> None:
    """Back, times the exponents, which the loop leaves out of its slopes."""
    count, n_axes = points.shape
    for first in range(0, count, group):
        for axis in range(n_axes):
            factor = sign * betas[axis]
            for at in range(min(group, count - first)):
                points[first + at, axis] = factor * packed[first * n_axes + axis * group + at]
