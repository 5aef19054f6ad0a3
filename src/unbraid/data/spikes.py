"""Counting spikes in bins of time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from unbraid._checks import as_real_array, quoted, row_chunks
from unbraid._errors import InputError
from unbraid._limits import MOST_VALUES, check_channels
from unbraid.data.durations import in_words

# Spikes in seconds and their units' columns, a part at a time, so that no copy of all is made.
Parts = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]
_USUAL_BINS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_EDGE = 1e-9  # of a bin: 0.15 / 0.05 is a little under 3, and yet 0.15 s begins the fourth bin
WIDTH_OF_A_SPIKE = 16  # in values, for the size of a part: each spike takes several temporaries


class Spikes(NamedTuple):
    label: str  # in messages
    units: list[str]
    parts: Parts


class Binned(NamedTuple):
    counts: np.ndarray  # (bins, units), in the smallest type that holds them
    times: np.ndarray  # at which each bin begins
    note: str


def spikes_of(label: str, times: Any, unit_ids: Any, tick: float = 1.0) -> Spikes:
    """From a time in ticks and an id for each spike, in any order."""
    import pandas as pd

    times, ids = as_real_array(times, f"{label}: the times"), np.asarray(unit_ids)
    if times.shape != ids.shape or times.size != len(np.atleast_1d(times)) or times.ndim == 0:
        raise InputError(
            f"{label}: the times have shape {times.shape} and the units' ids {ids.shape}. Give "
            "one time and one id for each spike."
        )
    times, ids = times.reshape(-1), ids.reshape(-1)
    chunks = list(row_chunks(len(ids), WIDTH_OF_A_SPIKE))
    distinct = pd.unique(np.concatenate([ids[:0], *(pd.unique(ids[rows]) for rows in chunks)]))
    if pd.isna(distinct).any():
        raise InputError(f"{label}: spike {pd.isna(ids).argmax()} has no unit. Give it one.")
    units = pd.Index(sorted(distinct, key=lambda one: (isinstance(one, str), one)))

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in chunks:
            yield np.multiply(times[rows], tick, dtype=np.float64), units.get_indexer(ids[rows])

    return Spikes(label, [unit_name(one) for one in units], parts)


def of_units(spikes: Spikes, units: Sequence[Any]) -> Spikes:
    """With these units alone, in this order, whether they fire or not."""
    if np.ndim(units) != 1 or not 0 < len({unit_name(one) for one in units}) == len(units):
        raise InputError(f"{spikes.label}: units must be a list of ids, each of them once.")
    places = {unit_name(one): at for at, one in enumerate(units)}
    moved = np.array([places.get(name, -1) for name in spikes.units], dtype=int)
    if len(moved) and (moved < 0).all():
        raise InputError(
            f"{spikes.label}: no spike is of the units {quoted(places, 4)}; they are of "
            f"{quoted(spikes.units, 4)}. Spell the ids in the same way."
        )

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for times, columns in spikes.parts():
            is_kept = moved[columns] >= 0
            yield times[is_kept], moved[columns[is_kept]]

    return Spikes(spikes.label, list(places), parts)


def unit_name(unit: object) -> str:
    return str(int(unit)) if isinstance(unit, float | np.floating) and unit % 1 == 0 else str(unit)


def binned(
    spikes: Spikes, width: float | None, start: float | None = None, stop: float | None = None
) -> Binned:
    """The bins' edges are multiples of ``width`` seconds from ``start``. Without that they begin at
    0, unless that would leave out a spike or begin with a silence of over a tenth of the time."""
    count, first, last = _extent(spikes, may_be_empty=None not in (start, stop))
    label, n_units = spikes.label, len(spikes.units)
    if width is None:
        enough = (last - first) / count * max(10, n_units / 5)  # spikes in a row, over all units
        suggested = in_words(next((one for one in _USUAL_BINS if one >= enough), 1.0))
        raise InputError(
            f"{label} holds {count:,} spikes of {n_units} units over {in_words(last - first)}. Say "
            f"how wide the bins are to be, as with --bin {suggested.replace(' ', '')}."
        )
    check_channels(label, n_units)
    if not all(isinstance(end, Real) and math.isfinite(end) for end in (start or 0, stop or 0)):
        raise InputError(f"{label}: start and stop must be numbers of seconds.")
    origin, end = start or 0.0, last if stop is None else stop
    if start is None:
        start = 0.0 if 0 <= first <= (last - first) / 10 else first
    if not ((end - start) / width + 2) * max(8, n_units) < MOST_VALUES:
        raise InputError(
            f"{label}: bins of {in_words(width)} over {in_words(end - start)} would hold "
            f"{(end - start) / width * n_units:.3g} counts, past the limit of {MOST_VALUES:,}. "
            "Give a wider bin, or check the unit of the times."
        )
    first_bin, last_bin = (math.floor((one - origin) / width + _EDGE) for one in (start, end))
    if (n_bins := last_bin - first_bin + (stop is None)) < 1:
        raise InputError(
            f"{label}: no bin of {in_words(width)} fits between {start:.12g} s and {end:.12g} s. "
            "Check start and stop, which are in seconds."
        )
    counts = np.zeros(n_bins * n_units, np.uint8)
    for times, columns in spikes.parts():
        rows = np.floor((times - origin) / width + _EDGE) - first_bin
        inside = (rows >= 0) & (rows < n_bins)
        cells = rows[inside].astype(np.int64) * n_units + columns[inside]
        places, more = np.unique(cells, return_counts=True)
        totals = counts[places] + more
        if totals.max(initial=0) > np.iinfo(counts.dtype).max:
            counts = counts.astype(np.min_scalar_type(totals.max()))
        counts[places] = totals
    edges = origin + (first_bin + np.arange(n_bins)) * width
    note = (
        f"{label}: {counts.sum(dtype=np.int64):,} spikes of {n_units} units are counted in bins of "
        f"{in_words(width)}, from {edges[0]:.12g} s on."
    )
    return Binned(counts.reshape(-1, n_units), edges, note)


def bins_within(times: np.ndarray, width: float, intervals: np.ndarray) -> np.ndarray:
    """Which of the bins that begin at these times lie wholly within some intervals, of shape
    (intervals, 2). Those that touch or overlap count as one."""
    starts, stops = np.sort(np.reshape(intervals, (-1, 2)), axis=0).T
    is_apart = starts[1:] > stops[:-1] + _EDGE * width
    starts, stops = np.r_[starts[:1], starts[1:][is_apart]], np.r_[stops[:-1][is_apart], stops[-1:]]
    latest = starts.searchsorted(times + 1e-6 * width) - 1
    return times + (1 - 1e-6) * width <= np.r_[stops, -np.inf][latest]


def _extent(spikes: Spikes, may_be_empty: bool) -> tuple[int, float, float]:
    """How many spikes there are, and the times of the first and the last."""
    count, first, last = 0, math.inf, -math.inf
    for times, _ in spikes.parts():
        if not (finite := np.isfinite(times)).all():
            raise InputError(
                f"{spikes.label}: spike {count + finite.argmin()} (counting from 0) has the time "
                f"{times[finite.argmin()]}. Correct it, or remove the spike."
            )
        count += len(times)
        first, last = times.min(initial=first), times.max(initial=last)
    if not spikes.units or (count == 0 and not may_be_empty):
        raise InputError(f"{spikes.label} holds no spikes. Give another recording.")
    return count, float(first), float(last)
