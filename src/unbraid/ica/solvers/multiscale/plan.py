"""Which windows the multiscale encoder gets: of levels, counts or band power, and how wide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from unbraid._limits import LONGEST_WINDOW
from unbraid.data import Pairs
from unbraid.data.recordings import Recordings, n_rows, windows
from unbraid.ica.pairing import excerpt
from unbraid.ica.settings import Settings
from unbraid.ica.smoothed import LEAST_DEVIATION, looks_like_counts
from unbraid.preprocessing import Multiscale, Scaling
from unbraid.preprocessing.filters import CYCLES, NARROWEST_POWER, POWER_FLOOR
from unbraid.preprocessing.multiscale import LEVEL, Window, band_powers
from unbraid.preprocessing.views import map_views
from unbraid.stats.memory import agreement, neighbouring_windows
from unbraid.stats.moments import correlations

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**20, 2**14  # an excerpt has the more of the two
_SCANNED_LEVELS, _SCANNED_POWERS = 64, 8  # channels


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
    # levels that are then left out, and so it is at most half of their agreement.
    power_margin: float = 0.25
    # Rows that are more alike than this are oversampled. Their halves are drawn further apart, or
    # anything smooth would do as a factor. A longer gap than the longest would reward drift.
    too_alike: float = 0.6
    longest_gap: int = 4

    def plan(self, settings: Settings, data: Recordings, channels: Scaling) -> Plan:
        narrowest, widest = settings.widths
        usual_length = np.median(np.repeat(data.lengths, np.minimum(data.lengths, 1000)))
        fitting = min(n_rows(data) / self.fewest_windows, usual_length / 3, LONGEST_WINDOW)
        widest = max(narrowest, min(widest, int(fitting)))
        kind = settings.features or ("counts" if looks_like_counts(data) else "levels")
        shared, alike = _of_levels(_sample(data, channels, kind, _SCANNED_LEVELS), kind, widest)
        best = max(alike, key=alike.__getitem__)
        slide = max(1, best // self.middle)
        ladder = [self.ladder[0], *([slide * w for w in widths] for widths in self.ladder[1:])]
        blocks = [(LEVEL, widths) for widths in _within(ladder, narrowest, widest)]
        correlation = alike[best]

        may_be_power = (
            settings.features is None and len(channels.mean) <= self.most_channels_for_power
        )
        if kind == "power" or (kind == "levels" and may_be_power and widest >= 2 * NARROWEST_POWER):
            of_bands = _of_powers(_sample(data, channels, kind, _SCANNED_POWERS), narrowest, widest)
            width = max(of_bands, key=lambda w: np.square(of_bands[w].clip(min=0)).sum())
            bands = np.flatnonzero(
                of_bands[width] >= min(of_bands[width].max() / 4, of_bands[width].max())
            )
            margin = min(self.power_margin, max(shared.values()) / 2)
            power = float(of_bands[width][bands].mean())
            if kind == "power" or power > max(shared.get(width, 0), 0) + max(
                margin, self.power_margin / 2
            ):
                kind, best, correlation = "power", width, power
                (widths,) = _within(
                    [[width // 4, width // 2, width]], max(narrowest, NARROWEST_POWER), widest
                )
                blocks = [(LEVEL, widths)]
                blocks += [
                    (band, [w for w in widths if _holds(w, band)] or widths[-1:])
                    for band in bands.tolist()
                ]
        if not settings.preset or settings.preset == "paper":  # such an encoder takes one width
            blocks = blocks if kind == "power" else blocks[-1:]

        # A window of several rows repeats the narrowest block at each delay, the oldest first.
        delayed = [(*blocks[0], delay) for delay in range(settings.window - 1, 0, -1)]
        listed = [
            Window(at, band, width, delay)
            for at, (band, widths, delay) in enumerate([*delayed, *((*one, 0) for one in blocks)])
            for width in widths
        ]
        best = int(np.clip(best, narrowest, widest))
        return Plan(
            kind, listed, self._gap(settings, data, channels, int(fitting)), best, correlation
        )

    def _gap(
        self, settings: Settings, data: Recordings, channels: Scaling, most: int
    ) -> tuple[int, int]:
        """A lag that is given lies between the middles of the narrowest windows."""
        if settings.lag:
            low, high = (
                max(1, lag + 2 - settings.widths[0] - settings.window) for lag in settings.lag
            )
            return low, high
        gap, rng = 1, np.random.default_rng(0)
        while 2 * gap <= min(self.longest_gap, most):
            pairs = Pairs.of(data, (2 * gap, 2 * gap), 1)
            batch = pairs.sample(min(4096, 2**18 // len(channels.mean) + 256), rng)
            halves = (channels.transform(windows(data, rows, 1)[:, 0]) for rows in batch)
            if (
                len(pairs) < 2
                or correlations(*halves)[channels.deviation > 0].mean() < self.too_alike
            ):
                break
            gap *= 2
        return 1, gap


def fit_multiscale(plan: Plan, data: Recordings, channels: Scaling) -> tuple[Scaling, Multiscale]:
    """The scaling of the channels, and the filter with its own scales.

    Levels keep the channels' scale, so that a block is as small as smoothing has made it. Counts
    and powers are standardised in each window. The blocks' squared gains add up to 2.
    """
    n_windows, width, is_counts = len(plan.windows), len(channels.mean), plan.kind == "counts"
    channels = channels.only_clipping() if is_counts else channels
    sample = excerpt(data, max(_SAMPLE_CELLS // width, _SAMPLE_ROWS), plan.best_width)
    n_bands = max(one.band for one in plan.windows) + 1
    scaled = _floats(sample.arrays, channels) if n_bands else []
    floor = [POWER_FLOOR * np.concatenate(one).mean(0) + 1e-12 for one in _bands(scaled, n_bands)]
    plain = Multiscale(
        np.array([one._replace(block=at) for at, one in enumerate(plan.windows)]),
        int(is_counts),
        np.array(floor, np.float32).reshape(n_bands, width),
        np.zeros((n_windows, width), np.float32),
        np.ones((n_windows, width), np.float32),
    )
    centre, deviation = plain.centre, plain.scale
    if plan.kind != "levels":
        rows = (
            Pairs.of(sample, (0, 0), 1)
            .sample(min(8192, _SAMPLE_CELLS // width + 1000), np.random.default_rng(0))
            .second
        )
        pasts = map_views(channels, plain, sample, lambda past, _: past, (rows, rows[:0]))
        lines = torch.cat(list(pasts)).view(-1, n_windows, width).numpy()
        is_level = np.array([[one.band == LEVEL and not is_counts] for one in plan.windows])
        centre = np.where(is_level, 0, lines.mean(0))
        deviation = np.where(
            is_level, 1, lines.std(0).clip(min=LEAST_DEVIATION if is_counts else 0.01)
        )
    sizes = np.bincount([one.block for one in plan.windows])
    gains = np.array([[(2 / len(sizes)) ** 0.5 / sizes[one.block]] for one in plan.windows])
    scale = gains / deviation * (channels.deviation > 0)
    return channels, replace(
        plain,
        table=np.array(plan.windows),
        centre=centre.astype(np.float32),
        scale=scale.astype(np.float32),
    )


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
    rows = excerpt(data, 4 * _SAMPLE_CELLS // len(scaling.mean), 1024)
    return _floats([one[:, kept] for one in rows.arrays], scaling)


def _floats(recordings: Sequence[np.ndarray], scaling: Scaling) -> list[np.ndarray]:
    found = [np.empty(one.shape, np.float32) for one in recordings]
    for out, recording in zip(found, recordings, strict=True):
        scaling.transform_into(out, recording)
    return found


def _bands(recordings: Sequence[np.ndarray], count: int) -> list[list[np.ndarray]]:
    """For each band, its power in each recording, as far as that is long enough."""
    each = [
        band_powers(torch.from_numpy(one), torch.ones(len(one), 1), count) for one in recordings
    ]
    return [[next(one)[0].numpy() for one in each] for _ in range(count)]


def _of_levels(
    recordings: list[np.ndarray], kind: str, widest: int
) -> tuple[dict[int, float], dict[int, float]]:
    """At each width, the agreement of neighbouring windows: in the channels' variance, and in their
    own."""
    shared, alike = {1: 0.0}, {1: 0.0}
    for width, *halves in neighbouring_windows(recordings, widest):
        first, second = (
            np.sqrt(width * one + 3 / 8) if kind == "counts" else one for one in halves
        )
        deviation = first.std(0) + 1e-6
        shared[width], alike[width] = (
            agreement(first, second),
            agreement(first / deviation, second / deviation),
        )
    return shared, alike


def _of_powers(recordings: list[np.ndarray], narrowest: int, widest: int) -> dict[int, np.ndarray]:
    """At each width, the agreement of neighbouring windows in each band that it holds."""
    count, found = (widest // CYCLES).bit_length() - 1, dict[int, list[float]]()
    for band, powers in enumerate(_bands(recordings, min(count, 8))):
        floor = (
            POWER_FLOOR * sum(one.sum(0) / max(1, len(one)) for one in powers) / len(powers) + 1e-12
        )
        for width, *halves in neighbouring_windows(powers, widest):
            if _holds(width, band) and width >= max(narrowest // 2 + 1, min(widest // 2 + 1, 16)):
                first, second = (np.log(one + floor) for one in halves)
                deviation = first.std(0) + 1e-6
                found.setdefault(width, []).append(agreement(first / deviation, second / deviation))
    return {width: np.array(bands) for width, bands in found.items()} or {narrowest: np.zeros(1)}
