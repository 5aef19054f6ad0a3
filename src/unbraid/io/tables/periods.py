"""The time between a file's rows, in seconds."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid.data.clocks import unrounded
from unbraid.data.durations import SECONDS_IN, unit_in_name
from unbraid.io.tables import dates
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.timeline import Timeline

_WITHOUT_UNIT = re.compile(r"t|ts|times?|time_?stamps?|elapsed", re.IGNORECASE)
_SIMULATION = re.compile(r"colvar|\.xvg", re.IGNORECASE)  # PLUMED and GROMACS write picoseconds
_LATEST_SECOND = 1e11  # a larger time counts something finer from 1970, and does not say what


class Period(NamedTuple):
    seconds: float | None = None
    assumption: str | None = None  # for the user, if the file does not give the unit


def period_of(path: Path, sheet: Sheet, timeline: Timeline, stamps: list[Column]) -> Period:
    """From the file's sampling rate, or else from the median step of its time column."""
    if rate := sheet.rate or sheet.stated_rate:
        return Period(1 / rate)
    clock = next((column for column in stamps if column.name == timeline.clock), None)
    if timeline.is_dated:  # dates and clock times have been read as seconds
        return Period(timeline.step)
    if clock is None or timeline.step is None:
        return Period()
    if unit := unit_in_name(f"{clock.unit} {clock.name}"):
        return Period(timeline.step * unit)
    if not _WITHOUT_UNIT.fullmatch(clock.name) or np.nanmax(clock.values[:100]) > _LATEST_SECOND:
        return Period()
    name = "ps" if _SIMULATION.search(path.name) else "s"
    return Period(
        timeline.step * SECONDS_IN[name],
        f"{sheet.label}: {clock.name!r} names no unit, and is taken to be in {name}. If that is "
        "wrong, give the time between rows with --period.",
    )


def seconds_of(timeline: Timeline, period: float | None) -> np.ndarray | None:
    """Of each row, in the file's order and on its own clock. Numbers count in the unit that gives
    them this ``period``."""
    if (column := timeline.column) is None:
        return None
    if not column.is_numeric:
        order = timeline.date_orders.get(column.name)
        return next(iter(dates.on_their_clock(column.values, order or None).values()))
    if not period or not timeline.step:
        return None
    # A jittering or rounded clock has a median step that is not quite the period.
    unit = period / timeline.step
    unit = next((one for one in SECONDS_IN.values() if 0.99 < unit / one < 1.01), unit)
    return unit * (unrounded(column.values) if column.values.dtype == np.float32 else column.values)
