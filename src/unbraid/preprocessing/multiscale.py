"""The multiscale encoder's input: what the past of each row shows, and what its future does.

Training, `transform` and exports all run this one implementation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from unbraid._limits import LONGEST_WINDOW
from unbraid.preprocessing.step import Step

LEVEL = -1  # in place of a band


class Window(NamedTuple):
    """A mean over the latest ``width`` rows of the past, or over the earliest of the future."""

    block: int  # the windows of a block are added up
    band: int  # the octave whose power is averaged, from 0 for the highest; or LEVEL
    width: int
    delay: int = 0  # rows that are skipped first

    @property
    def span(self) -> int:
        """The rows that it draws on, with those of the band's filter."""
        return self.width + 2 * (2 ** (self.band + 1) - 1)


@dataclass(frozen=True)
class Multiscale(Step):
    """Gives each row two views, each a block of all channels for every time scale and band.

    Both views hold the row itself. So a row's past and the next row's future share nothing.
    """

    kind = "multiscale"

    table: np.ndarray  # a `Window` in each line, in the order of their blocks
    is_counts: int  # whether levels are counts, of which the square root is taken
    is_compressed: int  # whether levels go through asinh before they are averaged
    floor: np.ndarray  # (bands, channels): added to a power before its logarithm, for silence
    centre: np.ndarray  # (windows, channels): taken from each window, which is then
    scale: np.ndarray  # multiplied by this

    def __post_init__(self) -> None:
        is_sound = all(
            0 <= one.block < len(self.table)
            and LEVEL <= one.band < min(len(self.floor), LONGEST_WINDOW.bit_length())
            and 0 <= one.delay <= LONGEST_WINDOW
            and 1 <= one.width <= LONGEST_WINDOW
            for one in self.windows
        )
        if not is_sound or not len(self.table) == len(self.centre) == len(self.scale):
            raise ValueError("the windows are past the limits, or lack their scales")

    @cached_property
    def windows(self) -> list[Window]:
        return [Window(*line) for line in self.table.tolist()]

    @cached_property
    def margin(self) -> int:
        """The rows before a row that its past draws on, and as many after it for its future."""
        return max(one.delay + one.span for one in self.windows) - 1

    @property
    def reach(self) -> int:
        return 2 * self.margin + 1

    @property
    def shape(self) -> tuple[int, int]:
        """Of a view: blocks and channels."""
        return self.windows[-1].block + 1, self.centre.shape[1]

    def views(
        self, values: Tensor, present: Tensor, channels: slice = slice(None)
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The blocks of the past and of the future, each of shape (rows, ..., channels).

        ``values`` has these channels, and `margin` more rows at each end. ``present`` has one
        channel, which is 1 for the rows that exist. Elsewhere both are 0, and a window is the mean
        of the rows that it has.
        """
        levels = values.asinh() if self.is_compressed else values
        series = [_Sums(levels.clamp(min=0) if self.is_counts else levels, present)]
        series += [_Sums(*one) for one in band_powers(values, present, len(self.floor))]
        floor, centre, scale = (
            values.new_tensor(one[:, channels]) for one in (self.floor, self.centre, self.scale)
        )
        past: dict[int, Tensor] = {}
        future: dict[int, Tensor] = {}
        for at, (block, band, width, delay) in enumerate(self.windows):
            sums, counts = series[band + 1].over(width)
            if band != LEVEL:
                # The logarithm of a few squares is far noisier than their number suggests.
                logs = (sums / counts.clamp(min=1)).add_(floor[band]).log()
                feature = (logs - centre[at]).mul_((counts / width).sqrt())
            elif self.is_counts:
                # With Anscombe's 3/8, Poisson noise has about the same size at every rate.
                feature = (sums * (width / counts.clamp(min=1))).add_(3 / 8).sqrt_() - centre[at]
            else:
                feature = (sums / counts.clamp(min=1)).sub_(centre[at])
            feature.mul_(scale[at])
            near, far = self.margin + 1 - delay - self.windows[at].span, self.margin + delay
            for view, start, stop in ((past, near, far), (future, far, near)):
                rows = feature[start : -stop or None]
                view[block] = view[block] + rows if block in view else rows
        return list(past.values()), list(future.values())


def band_powers(values: Tensor, present: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """For each octave from the highest down: the square of its signal, and where all the rows that
    this draws on are present. Each is shorter at both ends than the one before.

    This is the stationary wavelet transform: a band is what one more filter of (1, 2, 1) / 4, with
    twice the spacing, takes away.
    """
    for band in range(count):
        gap = 2**band
        middle, present = values[gap:-gap], present[: -2 * gap] * present[2 * gap :]
        detail = (middle - (values[: -2 * gap] + values[2 * gap :]) / 2) / 2
        values = middle - detail
        yield detail.square() * present, present


class _Sums:
    """Running sums, from sums of 1, 2, 4 and so on. Unlike one sum that is carried along, these
    let no rounding error outlast its window, and do not depend on where the rows were cut."""

    def __init__(self, values: Tensor, present: Tensor) -> None:
        self._known: dict[int, Sequence[Tensor]] = {1: (values, present)}

    def over(self, width: int) -> Sequence[Tensor]:
        """The sum of each ``width`` consecutive rows, and how many of them are present."""
        if width not in self._known:
            later = 2 ** ((width - 1).bit_length() - 1)
            parts = zip(self.over(width - later), self.over(later), strict=True)
            self._known[width] = [head[:-later] + tail[width - later :] for head, tail in parts]
        return self._known[width]
