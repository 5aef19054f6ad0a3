"""The multiscale encoder's input: what the past of each row shows, and what its future does.

Training, `transform`, streams and exports all run this one implementation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unbraid._limits import LONGEST_WINDOW
from unbraid.preprocessing.delays import Array, CarriedDelays, Delays, RunningSums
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
        past: dict[int, Tensor] = {}
        future: dict[int, Tensor] = {}
        for window, feature in self._features(values, present, channels, Delays()):
            block, delay = window.block, window.delay
            near, far = self.margin + 1 - delay - window.span, self.margin + delay
            for view, start, stop in ((past, near, far), (future, far, near)):
                rows = feature[start : -stop or None]
                view[block] = view[block] + rows if block in view else rows
        return list(past.values()), list(future.values())

    def at_the_start(self) -> CarriedDelays:
        """What `past` remembers before the first row of a recording."""
        delays, absent = CarriedDelays(), np.zeros((self.margin, self.shape[1]), np.float32)
        self.past(absent, delays, absent[:, :1])
        return delays

    def past(
        self, values: np.ndarray, delays: CarriedDelays, present: np.ndarray | None = None
    ) -> np.ndarray:
        """The first of the `views`, as (rows, blocks * channels), for the next rows of a
        recording."""
        present = np.ones((len(values), 1), np.float32) if present is None else present
        view = np.zeros((len(values), *self.shape), np.float32)
        for window, feature in self._features(values, present, slice(None), delays):
            delay = window.delay
            view[:, window.block] += delays.earlier(window, feature, delay) if delay else feature
        return view.reshape(len(values), view.shape[1] * view.shape[2])

    def _features(
        self, values: Array, present: Array, channels: slice, delays: Delays
    ) -> Iterator[tuple[Window, Array]]:
        """Of each window, wherever it ends."""
        is_torch = isinstance(values, Tensor)
        xp, like = (torch, values.new_tensor) if is_torch else (np, np.asarray)
        centre, scale = like(self.centre[:, channels]), like(self.scale[:, channels])
        one = like(np.ones((), np.float32))
        levels = xp.arcsinh(values) if self.is_compressed else values
        series = [(levels.clip(min=0) if self.is_counts else levels, present)]
        series += band_powers(values, present, len(self.floor), delays)
        running = [
            [RunningSums((band, at), rows, delays) for at, rows in enumerate(both)]
            for band, both in enumerate(series)
        ]
        for at, window in enumerate(self.windows):
            band, width = window.band, window.width
            of_values, of_rows = running[band + 1]
            sums, counts = of_values.over(width), of_rows.over(width)
            at_least_one = xp.maximum(counts, one)
            if band != LEVEL:
                # The logarithm of a few squares is far noisier than their number suggests.
                feature = (
                    xp.log(sums / at_least_one + like(self.floor[band, channels])) - centre[at]
                )
                feature *= xp.sqrt(counts / width)
            elif self.is_counts:
                # With Anscombe's 3/8, Poisson noise has about the same size at every rate.
                feature = xp.sqrt(sums * (width / at_least_one) + 3 / 8) - centre[at]
            else:
                feature = sums / at_least_one
                feature -= centre[at]
            feature *= scale[at]
            yield window, feature


def band_powers(
    values: Array, present: Array, count: int, delays: Delays
) -> Iterator[tuple[Array, Array]]:
    """For each octave from the highest down: the square of its signal, and where all the rows that
    this draws on are present.

    This is the stationary wavelet transform: a band is what one more filter of (1, 2, 1) / 4, with
    twice the spacing, takes away.
    """
    for band in range(count):
        gap = 2**band
        middle = delays.now(delays.earlier(("middle", band), values, gap), gap)
        ends = delays.earlier(("end", band), values, 2 * gap) + delays.now(values, 2 * gap)
        present = delays.earlier(("present", band), present, 2 * gap) * delays.now(present, 2 * gap)
        detail = (middle - ends / 2) / 2
        values = middle - detail
        yield detail * detail * present, present
