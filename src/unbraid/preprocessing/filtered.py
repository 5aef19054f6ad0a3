"""A recording seen through filters, which are run only on the rows that are asked for."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from unbraid._kernels import side_by_side
from unbraid.preprocessing.filters import Counts, Smoothing
from unbraid.preprocessing.scaling import Scaling

_BLOCK_CELLS = 2**18


class Filtered:
    """Indexed by an array of rows, as an array is. It filters fixed blocks that overlap by the
    filters' reach, so a row gets the same bytes whichever others are asked for with it."""

    ndim, dtype = 2, np.dtype(np.float32)

    def __init__(
        self, source: np.ndarray, steps: Sequence[Scaling | Smoothing], width: int
    ) -> None:
        self._source, self._steps = source, steps
        self.shape = len(source), width
        self._overlap = sum(step.reach // 2 for step in steps)
        self._height = max(_BLOCK_CELLS // width, 12 * self._overlap)
        self._latest: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        found, blocks = np.empty((*rows.shape, self.shape[1]), self.dtype), rows // self._height
        for number in np.unique(blocks).tolist():
            if number not in self._latest:
                self._latest = {number: self._block(number)}
            here = blocks == number
            found[here] = self._latest[number][rows[here] % self._height]
        if rows.max() == len(self) - 1:  # of many recordings, only one holds a block at a time
            self._latest = {}
        return found

    def jobs_to_fill(self, out: np.ndarray) -> list[Callable[[], None]]:
        """One for each block. They may run at the same time."""

        def fill(number: int) -> None:
            out[number * self._height :][: self._height] = self._block(number)

        return [partial(fill, number) for number in range(-(-len(self) // self._height))]

    def _block(self, number: int) -> np.ndarray:
        start = number * self._height
        first = max(0, start - self._overlap)
        values = np.asarray(self._source[first : start + self._height + self._overlap])
        with np.errstate(over="ignore", invalid="ignore"):  # reported once it reaches the factors
            for step in self._steps:
                # A mean loses nothing in float32. A weak band beside a strong one would.
                if values.dtype.kind == "f" and type(step) in (Smoothing, Counts):
                    values = values.astype(np.float32)
                values = step.transform(values)
            return values[start - first :][: self._height].astype(self.dtype)


def whole(views: Sequence[Filtered]) -> list[np.ndarray]:
    """All rows of each, in one allocation. Many small ones would not go back to the system."""
    ends = np.cumsum([len(view) for view in views])
    arrays = np.split(np.empty((ends[-1], views[0].shape[1]), Filtered.dtype), ends[:-1])
    side_by_side([job for v, out in zip(views, arrays, strict=True) for job in v.jobs_to_fill(out)])
    return arrays
