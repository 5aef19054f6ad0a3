"""Fitting the multiscale filter to the data: the centre and the scale of each window."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from unbraid.data import Pairs
from unbraid.data.recordings import Recordings, n_rows, spread_rows, windows
from unbraid.ica.pairing import excerpt
from unbraid.ica.smoothed import LEAST_DEVIATION
from unbraid.preprocessing import Multiscale, Scaling
from unbraid.preprocessing.delays import Delays
from unbraid.preprocessing.filters import POWER_FLOOR
from unbraid.preprocessing.multiscale import LEVEL, Window, band_powers
from unbraid.preprocessing.views import map_views

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**20, 2**14  # an excerpt has the more of the two
_MOST_LINES = 8192  # from which moments are taken
_NARROWEST_BULK = 0.1  # of a channel's deviation, for one that mostly has a single value


def filter_of_levels(
    listed: list[Window], data: Recordings, channels: Scaling, knee: float | None
) -> tuple[Scaling, Multiscale]:
    """The scaling of the channels, and the filter. All windows keep the scale of single rows, so
    that a block is as small as smoothing has made it.

    Beyond the ``knee``, in robust deviations from the median, levels grow only as a logarithm.
    Otherwise one large excursion sets a channel's scale, and hides all that happens at other times.
    """
    unscaled = _unscaled(listed, len(channels.mean), is_compressed=knee is not None)
    if knee is None:
        return channels, _scaled(unscaled, channels, unscaled.centre, unscaled.scale)
    rows = spread_rows(data, -(-n_rows(data) // _n_lines(channels)))
    values = channels.transform(windows(data, rows, 1)[:, 0])
    median = np.median(values, 0)
    width = knee * (1.48 * np.median(np.abs(values - median), 0)).clip(min=_NARROWEST_BULK)
    compressed, units = np.arcsinh((values - median) / width), channels.deviation
    channels = replace(channels, mean=channels.mean + units * median, deviation=units * width)
    deviation = compressed.std(0).clip(min=_NARROWEST_BULK)
    return channels, _scaled(unscaled, channels, compressed.mean(0), deviation)


def filter_of_counts_or_power(
    listed: list[Window], data: Recordings, channels: Scaling, is_counts: bool
) -> tuple[Scaling, Multiscale]:
    """The scaling of the channels, and the filter. Counts and power are standardised."""
    n_channels, n_bands = len(channels.mean), max(one.band for one in listed) + 1
    channels = channels.only_clipping() if is_counts else channels
    most = max(_SAMPLE_CELLS // n_channels, _SAMPLE_ROWS)
    sample = excerpt(data, most, max(one.width for one in listed) if n_bands else 64)
    bands = in_bands(as_floats(sample.arrays, channels), n_bands) if n_bands else []
    floor = [POWER_FLOOR * np.concatenate(one).mean(0) + 1e-12 for one in bands]
    unscaled = replace(
        _unscaled(listed, n_channels, is_compressed=False, floor=floor), is_counts=int(is_counts)
    )

    apart = replace(unscaled, table=np.array([w._replace(block=k) for k, w in enumerate(listed)]))
    rows = Pairs.of(sample, (0, 0), 1).sample(_n_lines(channels), np.random.default_rng(0)).second
    pasts = map_views(channels, apart, sample, lambda past, _: past, (rows, rows[:0]))
    lines = torch.cat(list(pasts)).view(-1, len(listed), n_channels).numpy()
    is_level = np.array([[one.band == LEVEL and not is_counts] for one in listed])
    deviation = lines.std(0).clip(min=LEAST_DEVIATION if is_counts else 0.01)
    moments = np.where(is_level, 0, lines.mean(0)), np.where(is_level, 1, deviation)
    return channels, _scaled(unscaled, channels, *moments)


def as_floats(recordings: Sequence[np.ndarray], scaling: Scaling) -> list[np.ndarray]:
    found = [np.empty(one.shape, np.float32) for one in recordings]
    for out, recording in zip(found, recordings, strict=True):
        scaling.transform_into(out, recording)
    return found


def in_bands(recordings: Sequence[np.ndarray], count: int) -> list[list[np.ndarray]]:
    """For each band, its power in each recording, as far as that is long enough."""
    each = [band_powers(x, np.ones_like(x[:, :1]), count, Delays()) for x in recordings]
    return [[next(one)[0] for one in each] for _ in range(count)]


def _n_lines(channels: Scaling) -> int:
    return min(_MOST_LINES, _SAMPLE_CELLS // len(channels.mean) + 1000)


def _unscaled(
    listed: list[Window], n_channels: int, is_compressed: bool, floor: Sequence[np.ndarray] = ()
) -> Multiscale:
    ones = np.ones((len(listed), n_channels), np.float32)
    floors = np.array(floor, np.float32).reshape(len(floor), n_channels)
    return Multiscale(np.array(listed), 0, int(is_compressed), floors, 0 * ones, ones)


def _scaled(
    unscaled: Multiscale, channels: Scaling, centre: np.ndarray, deviation: np.ndarray
) -> Multiscale:
    """Each block is the mean of its windows, and the blocks' squared gains add up to 2."""
    sizes = np.bincount([one.block for one in unscaled.windows])
    gains = np.array([[(2 / len(sizes)) ** 0.5 / sizes[one.block]] for one in unscaled.windows])
    scale = (gains / deviation * (channels.deviation > 0)).astype(np.float32)
    return replace(unscaled, centre=(unscaled.centre + centre).astype(np.float32), scale=scale)
