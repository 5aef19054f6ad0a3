"""Values on one clock at the times of another, and the rows around events."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from unbraid._checks import as_real_array, quoted
from unbraid._errors import InputError, warn
from unbraid.data.durations import signed_seconds

MOST_CLASSES = 10
_ROTATIONS = 2 * np.pi, 360.0
_LOOKED_AT = 2**20  # rows
NO_TIMES = (
    "Give it a time column or a time index, or else times= or period= (--period) for Recordings."
)


def full_turn(values: Any) -> float | None:
    """2 pi or 360 if these values, in the order of time, are angles: they go all the way round
    from 0 or from minus a half turn, and now and then jump from one end to the other."""
    angles = np.asarray(values)[:_LOOKED_AT]
    if angles.dtype.kind not in "iuf" or len(angles := angles[np.isfinite(angles)] * 1.0) < 2:
        return None
    for turn in _ROTATIONS:
        low, high = angles.min() / turn, angles.max() / turn
        fits = any(start - 1e-3 <= low and high <= start + 1.001 for start in (0, -0.5))
        if fits and high - low > 0.95 and (np.abs(np.diff(angles)) > 0.85 * turn).any():
            return turn
    return None


class Alignment:
    """Where some times fall among the rows of other recordings, whose name is for messages."""

    def __init__(
        self, times: Sequence[np.ndarray], others: Sequence[np.ndarray], name: str
    ) -> None:
        firsts, found = np.cumsum([0, *map(len, others)]), []
        if _follow_each_other(others):
            found = [_places(np.concatenate(times), others, 0)]
        elif len(times) == len(others):  # each has a clock of its own
            both = zip(times, others, firsts, strict=False)
            found = [_places(own, [other], first) for own, other, first in both]
        else:
            raise InputError(
                f"The {len(others)} recordings of {name} overlap in time, so they cannot be told "
                f"apart by it, and the data has {len(times)}. Give one for each, or one clock."
            )
        self._places = np.concatenate(found)
        if np.isnan(self._places).all():
            raise InputError(
                f"The clocks do not overlap: the data runs {span_in_words(times)}, and {name} "
                f"{span_in_words(others)}. Check their units, and shift one so that both count "
                "from the same moment."
            )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From a column with the others' rows. It is interpolated linearly, but text, a few whole
        numbers and angles take the nearest row. Where there is none, it is NaN or empty."""
        is_inside = ~np.isnan(self._places)
        places = np.where(is_inside, self._places, 0)
        nearest = values[np.rint(places).astype(int)]
        if values.dtype.kind not in "biuf":
            return np.where(
                is_inside, nearest, "" if values.dtype == object else np.datetime64("NaT")
            )
        distinct = np.unique(values[:_LOOKED_AT][values[:_LOOKED_AT] == values[:_LOOKED_AT]])
        if not (full_turn(values) or (len(distinct) <= MOST_CLASSES and not (distinct % 1).any())):
            before, after = (values[one(places).astype(int)] * 1.0 for one in (np.floor, np.ceil))
            nearest = before + (after - before) * (places % 1)
        return np.where(is_inside, nearest, np.nan)


def _places(times: np.ndarray, others: Sequence[np.ndarray], first: int) -> np.ndarray:
    """As fractional rows; NaN before, after and between the others."""
    every = np.concatenate(others)
    known, slack = np.flatnonzero(np.isfinite(every)), 4 * np.spacing(np.abs(times))
    begins, ends = np.array([(np.fmin.reduce(one), np.fmax.reduce(one)) for one in others]).T
    begins, ends = begins[begins == begins], ends[begins == begins]
    home = (begins.searchsorted(times + slack, side="right") - 1).clip(min=0)
    is_inside = (times + slack >= begins[home]) & (times - slack <= ends[home])
    places = np.interp(times.clip(begins[home], ends[home]), every[known], first + known)
    return np.where(is_inside, places, np.nan)


def _follow_each_other(times: Sequence[np.ndarray]) -> bool:
    return not any(one[-1] > other[0] for one, other in pairwise(times))


def span_in_words(times: Sequence[np.ndarray]) -> str:
    first, last = np.nanmin([one[0] for one in times]), np.nanmax([one[-1] for one in times])
    return f"from {first:.10g} s to {last:.10g} s"


def offsets_of(span: Any, period: float) -> np.ndarray:
    """The rows from an event, for a span such as ("-1s", "2s"), ends included."""
    is_pair = isinstance(span, tuple | list) and len(span) == 2
    ends = [signed_seconds("Each end of the span", end) / period for end in span] if is_pair else []
    if not ends or not -(2**24) < ends[0] <= ends[1] < 2**24:
        raise InputError(
            f"The span around an event must be like ('-1s', '2s'), with its start first and under "
            f"{2**24:,} rows; not {span!r}."
        )
    return np.arange(round(ends[0]), round(ends[1]) + 1)


def rows_around(
    times: Sequence[np.ndarray], period: float, events: Any, offsets: np.ndarray
) -> np.ndarray:
    """(events, offsets): rows, with the recordings end to end; -1 past the ends of a recording."""
    moments = np.atleast_1d(as_real_array(events, "events")).astype(np.float64)
    if moments.ndim > 1 or not len(moments) or not np.isfinite(moments).all():
        raise InputError("events must be a list of times in seconds, none of them NaN.")
    if not _follow_each_other(times):
        raise InputError(
            "The recordings overlap in time, so an event could be in several. Take one at a time."
        )
    every, edges = np.concatenate(times), np.cumsum([0, *map(len, times)])
    known = np.flatnonzero(np.isfinite(every))
    after = every[known].searchsorted(moments).clip(1, max(1, len(known) - 1))
    sides = known[np.stack([after - 1, after]).clip(max=len(known) - 1)]
    nearest = sides[np.abs(every[sides] - moments).argmin(0), np.arange(len(moments))]
    is_outside = np.abs(every[nearest] - moments) > period
    if is_outside.any():
        found = (
            f"{is_outside.sum()} of {len(moments)} events lie outside the recording, which runs "
            f"{span_in_words(times)}: at "
            f"{quoted((f'{one:.10g} s' for one in moments[is_outside]), 3)}. Give their times in "
            "seconds, on the recording's clock."
        )
        if is_outside.all():
            raise InputError(found)
        warn(f"{found} Until then their rows are NaN.")
    home, rows = edges.searchsorted(nearest, side="right")[:, None], nearest[:, None] + offsets
    is_inside = (rows >= edges[home - 1]) & (rows < edges[home]) & ~is_outside[:, None]
    return np.where(is_inside, rows, -1)
