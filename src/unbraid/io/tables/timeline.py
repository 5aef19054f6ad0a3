"""Where the rows of a file break into recordings: by groups, and at jumps in time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from unbraid._errors import InputError
from unbraid.data.clocks import jumps_in, rounding_skips, unrounded
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables import dates
from unbraid.io.tables.calendar import calendar_parts, joined_date
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import MISSING, looks_like_date, tells_time

# A video with a greater share of jumps has a variable rate. A pause is then this many long steps.
_VARIABLE_RATE, _PAUSE = 0.05, 3
_INTERLEAVED = 2  # groups whose runs are typically no longer than this take turns


@dataclass
class Timeline:
    order: np.ndarray  # the file's rows, recording after recording
    starts: np.ndarray  # true where a row in that order begins a recording
    clock: str | None = None  # the column that gave the time
    column: Column | None = None  # that, or the date and the time of day joined
    date_orders: dict[str, str] = field(default_factory=dict)  # under the columns' names
    step: float | None = None  # its median step: in seconds for dates, else in its own unit
    longest_step: float | None = None  # of those that are no jumps
    is_dated: bool = False
    jumps: list[int] = field(default_factory=list)  # the file's rows that follow a jump
    notes: list[str] = field(default_factory=list)
    is_gathered: bool = False  # otherwise the order is the file's, and a long file's is left empty

    @property
    def lengths(self) -> list[int]:
        return np.diff(np.flatnonzero(self.starts), append=len(self.starts)).tolist()

    def pieces(self) -> list[slice | np.ndarray]:
        """The rows of each recording."""
        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *self.lengths]))]
        return [self.order[span] if self.is_gathered else span for span in spans]


def by_groups(sheet: Sheet, group: Column | None) -> Timeline:
    n_rows = len(sheet.columns[0].values)
    timeline = Timeline(np.arange(n_rows), np.zeros(n_rows, dtype=bool))
    parts = np.repeat(np.arange(len(sheet.lengths or [0])), sheet.lengths or [n_rows])
    if group is not None:
        labels = pd.factorize(group.shown)[0]
        absent = (labels < 0) | (
            np.asarray(group.shown, object) == "" if group.shown.dtype.kind in "OU" else False
        )
        empty = _is_empty_row(sheet, np.flatnonzero(absent))
        if not empty.all():
            row = np.flatnonzero(absent)[empty.argmin()]
            raise InputError(f"{sheet.place(row, group.name)}: the group is missing. Fill it in.")
        labels = labels[np.maximum.accumulate(np.where(absent, 0, timeline.order))]
        parts = pd.factorize(parts * (n_rows + 1) + labels)[0]
        runs = np.diff(np.flatnonzero(np.diff(parts, prepend=-1, append=-1)))
        if len(runs) > parts.max() + 1 and np.median(runs) <= _INTERLEAVED:
            timeline.order, timeline.is_gathered = np.argsort(parts, kind="stable"), True
            timeline.notes.append(
                f"{sheet.label}: the groups of {group.name!r} take turns, so each one's rows are "
                "gathered."
            )
    timeline.starts = np.diff(parts[timeline.order], prepend=-1) != 0
    return timeline


def _is_empty_row(sheet: Sheet, rows: np.ndarray) -> np.ndarray:
    cells = [column.values[rows] for column in sheet.columns]
    return np.all([one == "" if one.dtype == object else pd.isna(one) for one in cells], axis=0)


def break_at_jumps(
    sheet: Sheet, timeline: Timeline, stamps: Sequence[Column], options: ReadOptions
) -> None:
    """Add to ``timeline`` what the likeliest clock among the time and index columns shows."""
    named = [column for column in stamps if column.name == options.time]
    timed = named or _with_dates_joined([column for column in stamps if tells_time(column)])
    if not timed and (date := joined_date(calendar_parts(stamps))):
        timed = [date]
    stamps = [column for column in stamps if not column.is_cyclic]
    clocks = [(c, t) for c in timed if (t := _times(sheet, timeline, c, options)) is not None]
    if named and not clocks:
        raise InputError(
            f"{sheet.label}: {options.time!r} holds no numbers, dates or clock times. Give another "
            "column to --time, or --time none."
        )
    is_time = bool(clocks)
    if not is_time:
        counters = [(c, _counted_time(c.values[timeline.order])) for c in stamps if c.is_numeric]
        # Not the number of a trial, which stands still.
        clocks = [(c, t) for c, t in counters if (_steps(timeline, t) != 0).mean() > 0.5]
    if not clocks:
        return
    each = ((column, times, _steps(timeline, times)) for column, times in clocks)
    column, times, steps = max(each, key=lambda clock: (clock[2] > 0).sum())
    _check_filled(sheet, timeline, column, times, options)
    backwards = steps < 0
    # Tables that were joined end to end keep their own row numbers.
    restarts = backwards & (times <= times[0]) & (np.roll(steps, -1) > 0) & (not is_time)
    if (backwards & ~restarts).any() or restarts.mean() > 0.1:
        at = int(backwards.argmax())
        before, row = timeline.order[at - 1 : at + 1]
        raise InputError(
            f"{sheet.place(row, column.name)}: the rows are out of order, as "
            f"{str(column.shown[row])!r} follows {str(column.shown[before])!r}. Sort them by "
            "time. If a new recording begins here, name the column that tells them apart with "
            "--group. To take the rows as they come, add --time none."
        )
    jumps = jumps_in(steps) | restarts
    if sheet.frames is not None and is_time and jumps.mean() > _VARIABLE_RATE:
        jumps = steps > _PAUSE * np.nanquantile(steps, 1 - _VARIABLE_RATE)
        timeline.notes.append(
            f"{sheet.label} has a variable frame rate. Its frames are taken as they follow each "
            "other, and only a long pause is a jump."
        )
    elif (skips := rounding_skips(steps)).any():
        jumps &= ~skips
        timeline.notes.append(
            f"{sheet.label}: {column.name!r} skips one tick at regular intervals, {skips.sum()} "
            "times. That is taken for a rounded clock, not for jumps."
        )
    timeline.starts |= jumps
    timeline.clock, timeline.jumps = column.name or "index", timeline.order[jumps].tolist()
    timeline.column = column
    timeline.step = float(np.median(steps[steps > 0])) if (steps > 0).any() else None
    timeline.longest_step = timeline.step and float(np.nanmax(steps[~jumps], initial=0))
    timeline.is_dated = not column.is_numeric
    if timeline.jumps:
        count = f"{len(timeline.jumps)} jumps, the first" if jumps.sum() > 1 else "a jump"
        timeline.notes.append(
            f"{sheet.place(timeline.jumps[0], column.name)}: {count} here. No pair crosses a "
            "jump in time; --time none ignores them."
        )
    if repeats := int((steps == 0).sum()):
        timeline.notes.append(
            f"{sheet.label}: {repeats} rows have the same {timeline.clock!r} as the row before, "
            "and are taken to follow it. If they are of different recordings, add --group."
        )


def _steps(timeline: Timeline, times: np.ndarray) -> np.ndarray:
    """Into each row, from the last that has a time. NaN at the start of a recording."""
    if np.isfinite(times).all():
        with np.errstate(over="ignore"):
            return np.where(timeline.starts, np.nan, np.diff(times, prepend=np.nan))
    steps, known = np.full(len(times), np.nan), np.flatnonzero(np.isfinite(times))
    same = np.diff(np.cumsum(timeline.starts)[known]) == 0
    with np.errstate(over="ignore"):
        steps[known[1:][same]] = np.diff(times[known])[same]
    return steps


def _with_dates_joined(columns: list[Column]) -> list[Column]:
    """A column of days and one of clock times are one time."""
    texts = [column for column in columns if column.values.dtype == object]
    if any(dates.is_clock(column.values) for column in texts):
        texts = [
            one if one.values.dtype == object else Column(one.name, _as_text(one.values))
            for one in columns
            if not one.is_numeric
        ]
    for one, other in pairwise(texts):
        day, clock = (other, one) if dates.is_clock(one.values) else (one, other)
        if dates.is_clock(clock.values) and not dates.is_clock(day.values):
            days = pd.Series(day.values, dtype=object).str.replace(r"[ T]00:00:00$", "", regex=True)
            if not days.str.contains(":").any():
                joined = (days + " " + clock.values).str.strip().to_numpy(object)
                return [Column(clock.name, joined), *columns]
    return columns


def _as_text(instants: np.ndarray) -> np.ndarray:
    return np.datetime_as_string(instants, "auto").astype(object)


def _times(
    sheet: Sheet, timeline: Timeline, column: Column, options: ReadOptions
) -> np.ndarray | None:
    """In the timeline's order; None for a column that cannot be read as time."""
    values = column.values[timeline.order]
    if values.dtype.kind == "M":
        return dates.instant_seconds(values)
    if column.is_numeric:
        return _counted_time(values)
    readings = dates.readings(values, options.dates) if any(map(looks_like_date, values)) else {}
    understood = {name: np.isfinite(times).mean() for name, times in readings.items()}
    if max(understood.values(), default=0) < 0.5 and options.dates is None:
        timeline.notes.append(
            f"{sheet.label}: {column.name!r} cannot be read as time, so it is not checked for "
            "jumps and order."
        )
        return None
    if not readings:
        return None
    steps = {
        name: _steps(timeline, times)
        for name, times in readings.items()
        if understood[name] == max(understood.values())
    }
    if len(steps) == 1:
        timeline.date_orders[column.name] = next(iter(steps))
        return readings[next(iter(steps))]
    fewest = min((one < 0).sum() for one in steps.values())
    jumps = {name: jumps_in(one) for name, one in steps.items() if (one < 0).sum() == fewest}
    best = min(jumps, key=lambda name: jumps[name].sum())
    if fewest == 0 and any((one != jumps[best]).any() for one in jumps.values()):
        flags = " or ".join(f"--dates {name}" for name in jumps)
        example = f"{sheet.place(timeline.order[0], column.name)}: in {values[0]!r}, day or month"
        if jumps[best].any():
            raise InputError(
                f"{example} could come first, and that decides where time jumps. Add {flags}."
            )
        timeline.notes.append(
            f"{example} could come first. The dates are read as {best}, by which they are evenly "
            f"spaced; {flags} settles it."
        )
    timeline.date_orders[column.name] = best
    return readings[best]


def _counted_time(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.float32:
        return unrounded(values)
    # Nanoseconds since 1970 have more digits than a float.
    return (values - values.min() if values.dtype.kind in "iu" else values).astype(np.float64)


def _check_filled(
    sheet: Sheet, timeline: Timeline, column: Column, times: np.ndarray, options: ReadOptions
) -> None:
    for at in np.flatnonzero(~np.isfinite(times)):
        row = timeline.order[at]
        cell = str(column.shown[row])
        if cell.lower() not in {*MISSING, "nat"}:
            raise InputError(
                f"{sheet.place(row, column.name)}: {cell[:40]!r} is no time like the others. "
                "Correct it, say the order of day and month with --dates, or add --time none."
            )
        if options.missing == "error":
            raise InputError(
                f"{sheet.place(row, column.name)}: the time is missing. Fill it in, or add "
                "--missing gap to break the recording there."
            )
        timeline.starts[at : at + 2] = True
