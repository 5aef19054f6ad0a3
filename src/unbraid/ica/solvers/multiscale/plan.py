"""Which windows the multiscale encoder gets: of levels, counts or band power, and how wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbraid._limits import LONGEST_WINDOW
from unbraid.data import Pairs
from unbraid.data.recordings import Recordings, n_rows, windows
from unbraid.ica.pairing import excerpt
from unbraid.ica.settings import Settings
from unbraid.ica.solvers.multiscale.scales import as_floats, in_bands
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.filters import CYCLES, NARROWEST_POWER, POWER_FLOOR
from unbraid.preprocessing.multiscale import LEVEL, Window
from unbraid.stats.memory import agreement, neighbouring_windows
from unbraid.stats.moments import correlations

_SAMPLE_CELLS = 2**22
_SCANNED_LEVELS, _SCANNED_POWERS = 64, 8  # channels
Block = tuple[int, list[int]]  # a band or LEVEL, and the widths whose features are averaged


class Plan(NamedTuple):
    kind: str  # "levels", "counts" or "power"
    windows: list[Window]
    gap: tuple[int, int]  # the range of rows from the end of a past to the start of its future
    best_width: int  # at which neighbouring windows agree best
    agreement: float  # there, as a correlation


@dataclass(frozen=True)
class Planner:
    """The constants were chosen on the benchmark's tuning recordings and the lifelike worlds."""

    # Each block is the mean of the features at these widths. The last two slide up together if
    # windows wider than `middle` agree best, as they do under fast sampling.
    ladder: tuple[tuple[int, ...], ...] = (1,), (4, 8), (16, 32, 64, 128, 256)
    middle: int = 64
    fewest_windows: int = 60  # that the data must span, for a width to be used
    most_channels_for_power: int = 64  # each band is a block of all channels
    # By which power must agree better than levels of the same width. It makes up for the fast
    # levels that are then left out, and so it rises to half of their agreement.
    power_margin: float = 0.125
    # Rows that are more alike than this are oversampled. Their halves are drawn further apart, or
    # anything smooth would do as a factor. A longer gap than the longest would reward drift.
    too_alike: float = 0.6
    longest_gap: int = 4

    def plan(
        self, settings: Settings, data: Recordings, channels: Scaling, is_counts: bool
    ) -> Plan:
        usual_length = np.median(np.repeat(data.lengths, np.minimum(data.lengths, 1000)))
        room = int(min(n_rows(data) / self.fewest_windows, usual_length / 3, LONGEST_WINDOW))
        narrowest, widest = settings.widths[0], int(np.clip(room, *settings.widths))
        gap = self._gap(settings, data, channels, room)

        kind = settings.features or ("counts" if is_counts else "levels")
        shared, alike = _of_levels(_sample(data, channels, kind, _SCANNED_LEVELS), kind, widest)
        best = max(alike, key=alike.__getitem__)
        slide = max(1, best // self.middle)
        ladder = [self.ladder[0], *([slide * w for w in widths] for widths in self.ladder[1:])]
        blocks = [(LEVEL, widths) for widths in _within(ladder, narrowest, widest)]
        if settings.preset in (None, "paper"):  # such an encoder takes one width
            blocks = blocks[-1:]
        best_width = int(np.clip(best, narrowest, widest))
        plan = Plan(kind, _windows(blocks, settings.window), gap, best_width, alike[best])

        is_open = settings.features is None and kind == "levels" and widest >= 2 * NARROWEST_POWER
        if kind != "power" and not (is_open and len(channels.mean) <= self.most_channels_for_power):
            return plan
        sample = _sample(data, channels, kind, _SCANNED_POWERS)
        width, blocks, power = _best_power(_of_powers(sample, narrowest, widest), narrowest, widest)
        margin = max(self.power_margin, max(shared.values()) / 2)
        if kind != "power" and power <= max(shared.get(width, 0), 0) + margin:
            return plan
        best_width = int(np.clip(width, narrowest, widest))
        return Plan("power", _windows(blocks, settings.window), gap, best_width, power)

    def _gap(
        self, settings: Settings, data: Recordings, channels: Scaling, room: int
    ) -> tuple[int, int]:
        """A lag that is given lies between the middles of the narrowest windows."""
        if settings.lag:
            overlap = settings.widths[0] + settings.window - 2
            return max(1, settings.lag[0] - overlap), max(1, settings.lag[1] - overlap)
        gap, rng, varies = 1, np.random.default_rng(0), channels.deviation > 0
        while 2 * gap <= min(self.longest_gap, room):
            pairs = Pairs.of(data, (2 * gap, 2 * gap), 1)
            batch = pairs.sample(min(4096, 2**18 // len(varies) + 256), rng)
            halves = (channels.transform(windows(data, rows, 1)[:, 0]) for rows in batch)
            if len(pairs) < 2 or correlations(*halves)[varies].mean() < self.too_alike:
                break
            gap *= 2
        return 1, gap


def _windows(blocks: list[Block], window: int) -> list[Window]:
    """A ``window`` of several rows repeats the narrowest block at each delay, the oldest first."""
    delayed = [(*blocks[0], delay) for delay in range(window - 1, 0, -1)]
    return [
        Window(at, band, width, delay)
        for at, (band, widths, delay) in enumerate([*delayed, *((*one, 0) for one in blocks)])
        for width in widths
    ]


def _best_power(
    of_bands: dict[int, np.ndarray], narrowest: int, widest: int
) -> tuple[int, list[Block], float]:
    """The width at which the bands agree best; blocks for the levels, and for the bands that have a
    quarter of the best one's agreement there; and the mean agreement of those."""
    width = max(of_bands, key=lambda one: np.square(of_bands[one].clip(min=0)).sum())
    found = of_bands[width]
    bands = np.flatnonzero(found >= min(found.max() / 4, found.max())).tolist()
    (widths,) = _within([[width // 4, width // 2, width]], max(narrowest, NARROWEST_POWER), widest)
    blocks = [(band, [w for w in widths if _holds(w, band)] or widths[-1:]) for band in bands]
    return width, [(LEVEL, widths), *blocks], float(found[bands].mean())


def _within(ladder: Sequence[Sequence[int]], low: int, high: int) -> list[list[int]]:
    """The blocks with only their widths in this range, whose lower end is always among them."""
    blocks = [kept for widths in ladder if (kept := [w for w in widths if low <= w <= high])]
    if len(ladder) == 1 or not blocks:
        return blocks or [[low]]
    return blocks if blocks[0][0] == low else [[low], *blocks]


def _holds(width: int, band: int) -> bool:
    """Whether a window holds a few cycles of a band."""
    return width >= CYCLES * 2 ** (band + 1)


def _sample(data: Recordings, channels: Scaling, kind: str, most_channels: int) -> list[np.ndarray]:
    """Some channels of some rows, scaled."""
    kept = slice(None, None, -(-len(channels.mean) // most_channels))
    scaling = (channels.only_clipping() if kind == "counts" else channels).of_channels(kept)
    rows = excerpt(data, _SAMPLE_CELLS // len(scaling.mean), 1024)
    return as_floats([one[:, kept] for one in rows.arrays], scaling)


def _of_levels(
    recordings: list[np.ndarray], kind: str, widest: int
) -> tuple[dict[int, float], dict[int, float]]:
    """At each width, the agreement of neighbouring windows: as a share of the channels' variance,
    and of their own."""
    shared, alike = {1: 0.0}, {1: 0.0}
    for width, first, second in neighbouring_windows(recordings, widest):
        if kind == "counts":
            first, second = np.sqrt(width * first + 3 / 8), np.sqrt(width * second + 3 / 8)
        shared[width], alike[width] = agreement(first, second), _as_correlation(first, second)
    return shared, alike


def _of_powers(recordings: list[np.ndarray], narrowest: int, widest: int) -> dict[int, np.ndarray]:
    """At each width, the agreement of neighbouring windows in each band that it holds."""
    count, found = (widest // CYCLES).bit_length() - 1, dict[int, list[float]]()
    for band, powers in enumerate(in_bands(recordings, min(count, 8))):
        mean = sum(one.sum(0) / max(1, len(one)) for one in powers) / len(powers)
        for width, *halves in neighbouring_windows(powers, widest):
            if _holds(width, band) and width >= max(narrowest // 2 + 1, min(widest // 2 + 1, 16)):
                logs = (np.log(one + (POWER_FLOOR * mean + 1e-12)) for one in halves)
                found.setdefault(width, []).append(_as_correlation(*logs))
    return {width: np.array(bands) for width, bands in found.items()} or {narrowest: np.zeros(1)}


def _as_correlation(first: np.ndarray, second: np.ndarray) -> float:
    deviation = first.std(0) + 1e-6
    return agreement(first / deviation, second / deviation)
