"""Telling time and index columns from channels. A clock would be the slowest factor of all."""

import re

import numpy as np

from unbraid.io.tables.sheet import Column

_TIME_NAME = re.compile(r"(times?|time_?stamps?|date|date_?time)([\W_].*)?", re.IGNORECASE)
_ROW_NAME = re.compile(r"|unnamed: \d+|index|row\.?names", re.IGNORECASE)
# These could name a channel as well, as T names a temperature.
_COUNTER_NAME = re.compile(
    r"(t|ts|index|idx|id|row|frame|sample|step|seconds?|secs?|ms|elapsed)([\W_].*)?", re.IGNORECASE
)
_CLOCK_WORD = re.compile(
    r"time|clock|stamp|tick|millis|micros|epoch|unix|mjd|record", re.IGNORECASE
)
MISSING = {"", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "?", "-", "."}
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d:\d\d|\d{{8}}T\d|^\d{{4}}-\d\d$"
    rf"|\d\W?({_MONTH})|({_MONTH})\w*\W+\d",
    re.IGNORECASE,
)
LONGEST_VALUE = 400  # characters; a longer cell is text
# Over fewer steps than this, a channel may well rise all the way by chance.
_ENOUGH_STEPS = 7
_SAMPLE_ROWS = 200
_NEARLY_ALL = 0.95


def is_time_name(name: str) -> bool:
    return _TIME_NAME.fullmatch(name) is not None


def is_counter_name(name: str) -> bool:
    return _COUNTER_NAME.fullmatch(name) is not None


def looks_like_date(cell: str) -> bool:
    return len(cell) <= LONGEST_VALUE and _DATE.search(cell) is not None


def tells_time(column: Column) -> bool:
    """By its name or its type, as against a column that merely counts."""
    if column.values.dtype.kind == "M" or is_time_name(column.name) or " since " in column.unit:
        return True
    sample = column.values[:_SAMPLE_ROWS]
    return not column.is_numeric and sum(map(looks_like_date, sample)) > len(sample) / 2


def is_row_name(name: str, first: bool) -> bool:
    return (first or name.lower().startswith("unnamed")) and _ROW_NAME.fullmatch(name) is not None


def may_be_stamp(name: str, first: bool, top: np.ndarray) -> bool:
    """From the first rows of a column of numbers; true of all that `counts_rows` would accept."""
    with np.errstate(invalid="ignore", over="ignore"):
        falls = (np.diff(top) < 0).sum()
    named = is_time_name(name) or is_row_name(name, first) or is_counter_name(name)
    return bool(named or falls <= (1 - _NEARLY_ALL) * len(top))


def counts_rows(name: str, first: bool, values: np.ndarray, may_restart: bool) -> bool:
    """Whether a column of numbers is a time or an index, going by how it rises."""
    if not may_be_stamp(name, first, values[:_SAMPLE_ROWS].astype(np.float64)):
        return False
    known = values[np.isfinite(values)].astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(known)
        moves = steps[steps != 0]
        if len(moves) < _ENOUGH_STEPS or (moves > 0).mean() < _NEARLY_ALL:
            return False
        if is_counter_name(name) or (_CLOCK_WORD.search(name) and (moves > 0).all()):
            return True
        even = np.isclose(steps, np.median(moves), rtol=1e-3, atol=0).mean() > _NEARLY_ALL
        # A phase rises too, but falls back as far as it rose.
        onward = -moves[moves < 0].sum() < 0.1 * moves[moves > 0].sum()
        # A second clock jitters, but little and without memory. A meter's steps wander.
        jitter = steps / np.median(moves) - 1
        ticks = (np.abs(jitter) < 0.5).mean() > _NEARLY_ALL and len(steps) >= _SAMPLE_ROWS
        ticks = ticks and np.median(np.abs(np.diff(jitter))) > np.median(np.abs(jitter))
    if even:
        return bool(onward or (first and may_restart))
    return bool((first or ticks) and onward and (steps > 0).mean() > _NEARLY_ALL)
