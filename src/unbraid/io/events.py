"""--events: a table with the time of each event, and perhaps its condition."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.data.durations import unit_in_name
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_sheet
from unbraid.io.tables import dates
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import tells_time

_ONSET = re.compile(r"(t|onsets?|start|event_?times?)([\W_].*)?", re.IGNORECASE)
_CONDITION = re.compile(
    r"(conditions?|trial_?type|(event_?)?type|labels?|class|description|stimulus)", re.IGNORECASE
)


class Events(NamedTuple):
    label: str  # in messages
    times: np.ndarray  # in seconds
    conditions: np.ndarray  # text


def read_events(path: Path, options: ReadOptions) -> Events:
    """``options`` are those of the recordings, whose dates and decimal marks it shares."""
    own = ReadOptions(dates=options.dates, decimal=options.decimal, encoding=options.encoding)
    sheet = read_sheet(path, own)
    columns = [one for one in sheet.columns if one.name] or sheet.columns
    timed = [one for one in columns if _ONSET.fullmatch(one.name)] or [*filter(tells_time, columns)]
    if sheet.frames is not None or not (timed := timed or columns * (len(columns) == 1)):
        raise InputError(
            f"{sheet.label} has no column with the events' times, only "
            f"{quoted(one.name for one in columns)}. Name one 'time' or 'onset'."
        )
    others = [one for one in columns if one is not timed[0]]
    named = [one for one in others if _CONDITION.fullmatch(one.name)]
    named += [one for one in others if not one.is_numeric and not tells_time(one)]
    times = _seconds(sheet, timed[0], options.dates)
    cells = named[0].values if named else np.full(len(times), "all events", dtype=object)
    conditions = [f"{one:g}" if isinstance(one, float) else str(one) for one in cells.tolist()]
    return Events(sheet.label, times, np.array(conditions, dtype=object))


def _seconds(sheet: Sheet, column: Column, order: str | None) -> np.ndarray:
    if column.is_numeric:
        times = column.values * (unit_in_name(column.name) or 1.0)
    else:
        readings = dates.on_their_clock(column.values, order)
        most = max(np.isfinite(one).sum() for one in readings.values())
        times, *others = (one for one in readings.values() if np.isfinite(one).sum() == most)
        if any(not np.array_equal(one, times, equal_nan=True) for one in others):
            raise InputError(
                f"{sheet.place(0, column.name)}: day or month could come first. Add --dates dmy, "
                "mdy or ymd."
            )
    if not np.isfinite(times).all():
        row = int(np.isfinite(times).argmin())
        raise InputError(f"{sheet.place(row, column.name)}: this is no time. Correct it.")
    return times
