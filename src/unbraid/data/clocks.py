"""Where time jumps, and the period between rows: the same for a file and for a DataFrame."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from unbraid._errors import InputError, warn
from unbraid.data.durations import in_words

# A step in time is a jump if it is this many times the median step, and also lies this many median
# deviations above it, which spares a clock that jitters.
JUMP, JITTER = 1.5, 8
_FEWEST_SKIPS, _RAREST_SKIPS = 20, 50
_SAME_PERIOD = 0.01  # clocks that differ by less than this share agree
_NEAR_PERIOD = 0.05  # and within this share, rows suit a model
_ENOUGH = 2**16
_JUDGED_STEPS = 16  # from which the period of a stream is taken


def jumps_in(steps: np.ndarray) -> np.ndarray:
    forward = _some(steps[(steps > 0) & np.isfinite(steps)])
    if len(forward) == 0:
        return np.zeros(len(steps), dtype=bool)
    usual = np.median(forward)
    return steps / JUMP > max(usual, (usual + JITTER * np.median(np.abs(forward - usual))) / JUMP)


def _some(steps: np.ndarray) -> np.ndarray:
    """Enough for a median. They are drawn at random, since a clock's jitter may have a rhythm."""
    return steps if len(steps) <= _ENOUGH else np.random.default_rng(0).choice(steps, _ENOUGH)


def rounding_skips(steps: np.ndarray) -> np.ndarray:
    """Rows 1.06 s apart, stamped in whole seconds, skip one every 17 rows. Lost rows come at
    random, and then their intervals vary as much as they are long."""
    forward = _some(steps[steps > 0])
    usual = np.median(forward) if len(forward) else np.nan
    skips = np.abs(steps / 2 - usual) <= 1e-3 * usual
    intervals = np.diff(np.flatnonzero(skips))
    is_regular = len(intervals) >= _FEWEST_SKIPS and intervals.std() < intervals.mean() / 2
    return skips & (is_regular and intervals.mean() < _RAREST_SKIPS)


def unrounded(times: np.ndarray) -> np.ndarray:
    """Late times in single precision are rounded by much of a step. They are made even again,
    between their jumps, if that moves none by more than its rounding."""
    found, spacing = times.astype(np.float64), np.spacing(np.abs(times)).astype(np.float64)
    if len(times) < 3 or not np.isfinite(found).all():
        return found
    steps = np.diff(found)
    is_usual = np.abs(steps - np.quantile(steps, 0.5, method="lower")) <= 2 * spacing[1:]
    runs, rows = np.r_[0, np.cumsum(~is_usual)], np.arange(len(times))

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(runs, values) / np.bincount(runs))[runs]

    slope = centred(rows) @ centred(found) / (centred(rows) @ centred(rows))
    even = found - centred(found) + slope * centred(rows)
    return even if slope > 0 and (np.abs(even - found) <= spacing.max()).all() else found


def time_index(table: Any) -> Any:
    """A DataFrame's index, if that holds dates or time spans; otherwise None."""
    index: Any = getattr(table, "index", None)
    if str(getattr(index, "dtype", "")).startswith("period"):
        return index.to_timestamp()
    return index if getattr(getattr(index, "dtype", None), "kind", "O") in "mM" else None


def index_steps(index: Any) -> np.ndarray:
    """The seconds into each row from the one before; NaN for the first."""
    return np.r_[np.nan, np.asarray((index[1:] - index[:-1]).total_seconds())]


def index_seconds(index: Any) -> np.ndarray:
    """Dates count from 1970, in UTC if they have a zone."""
    spans = index if index.dtype.kind == "m" else index.values - np.datetime64(0, "s")
    return np.asarray(spans / np.timedelta64(1, "s"), np.float64)


class Clock:
    """What the time index of a table says of its rows. Without one, it says nothing."""

    def __init__(self, name: str, table: Any, lengths: list[int]) -> None:
        """``lengths`` are those of the recordings that the table is said to hold."""
        self.name, self.index, self.lengths = name, time_index(table), lengths
        self.steps = np.empty(0) if self.index is None else index_steps(self.index)
        self.period: float | None = None
        self.longest_step: float | None = None  # of those that are no jumps
        if self.index is not None:
            self.steps[np.cumsum(lengths[:-1], dtype=int)] = np.nan
            self.jumps = jumps_in(self.steps) & ~rounding_skips(self.steps)
            if (self.steps > 0).any() and not (self.steps < 0).any():
                self.period = float(np.median(self.steps[self.steps > 0]))
                self.longest_step = float(np.nanmax(self.steps[~self.jumps]))

    def unbroken_lengths(self, needs_order: bool, allows_missing: bool = False) -> list[int]:
        """Of the recordings, each cut where time jumps."""
        if self.index is None:
            return self.lengths
        untimed = np.flatnonzero(self.index.isna())
        if needs_order and len(untimed) and not allows_missing:
            raise InputError(
                f"The index of {self.name} has no time at row {untimed[0]}, counting from 0. Fill "
                "it in, or leave the row out."
            )
        if len(falls := np.flatnonzero(self.steps < 0)):
            if not needs_order:
                return self.lengths
            raise InputError(
                f"The index of {self.name} is not sorted by time: {self.index[falls[0]]} follows "
                f"{self.index[falls[0] - 1]}. Sort the rows with sort_index(), or give each "
                "recording as a table of its own. To take the rows as they come, use "
                "reset_index(drop=True)."
            )
        edges = np.r_[0, np.cumsum(self.lengths), np.flatnonzero(self.jumps), untimed, untimed + 1]
        return np.diff(np.unique(edges)).tolist()


class RunningClock:
    """Tells the jumps among steps in time that are still coming, by the steps of a fit."""

    def __init__(self, period: float | None, longest_step: float | None, in_seconds: bool) -> None:
        """Steps that are not ``in_seconds``, or have another period, go by their first few."""
        self._ratio = max(JUMP, 1.001 * longest_step / period if period and longest_step else 0)
        self._period = self._usual = period if in_seconds else None
        self._first: list[float] = []

    def jumps(self, steps: np.ndarray) -> np.ndarray:
        usual = np.full(len(steps), self._usual or np.inf)
        for at in np.flatnonzero(steps > 0)[: _JUDGED_STEPS - len(self._first)]:
            self._first.append(steps[at])
            median = float(np.median(self._first))
            is_other = len(self._first) == _JUDGED_STEPS and warn_of_period(median, self._period)
            if is_other or not self._period:
                usual[at:] = self._usual = median
        return steps > self._ratio * usual


def warn_of_period(period: float | None, trained: float | None) -> bool:
    """If rows lie further apart, or closer, than those of the fit. Returns whether they do."""
    if not period or not trained or math.isclose(trained, period, rel_tol=_NEAR_PERIOD):
        return False
    warn(
        f"The model was fitted on rows that were {in_words(trained)} apart, but these are "
        f"{in_words(period)} apart. Resample them, or fit on rows like these."
    )
    return True


def common_period(periods: Mapping[Any, float | None]) -> tuple[float | None, str | None]:
    """Of some tables, under their names: the period of all, and a note if theirs differ."""
    known = {name: period for name, period in periods.items() if period}
    if not known:
        return None, None
    fastest, slowest = (pick(known, key=known.__getitem__) for pick in (min, max))
    if known[slowest] > (1 + _SAME_PERIOD) * known[fastest]:
        return None, (
            f"The rows of {fastest} are {known[fastest]:.4g} s apart, and those of {slowest} "
            f"{known[slowest]:.4g} s. They are taken row by row, with no period."
        )
    return next(iter(known.values())), None
