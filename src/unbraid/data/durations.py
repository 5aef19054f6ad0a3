"""Spans of time as people write them, such as "200ms", and as numbers of rows."""

import math
import re
from datetime import timedelta
from numbers import Real

import numpy as np

from unbraid._errors import InputError

# Largest first. pandas has no unit under a nanosecond, and molecules move in picoseconds.
SECONDS_IN = {
    "d": 86_400.0,
    "h": 3600.0,
    "min": 60.0,
    "s": 1.0,
    "ms": 1e-3,
    "us": 1e-6,
    "ns": 1e-9,
    "ps": 1e-12,
    "fs": 1e-15,
}
_SPELLINGS = {
    "d": "day",
    "h": "hr hour",
    "min": "minute",
    "s": "sec second",
    "ms": "msec millis millisecond",
    "us": "\N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec micros microsecond",
    "ns": "nanosecond",
    "ps": "picosecond",
}
_UNITS = SECONDS_IN | {
    word + plural: SECONDS_IN[unit]
    for unit, words in _SPELLINGS.items()
    for word in words.split()
    for plural in ("", "s")
}
_DURATION = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d]+)\s*")


def unit_in_seconds(word: str) -> float | None:
    return _UNITS.get(word.lower())


def unit_in_name(name: str) -> float | None:
    """In seconds, of a column called time_ms or Time (min)."""
    return next(filter(None, map(unit_in_seconds, re.findall(r"[^\W\d_]+", name))), None)


def is_duration(value: object) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64)


def seconds(name: str, value: object) -> float:
    """Of text with a unit, of a timedelta, or of a number of seconds."""
    found = math.nan
    if isinstance(value, str) and (parts := _DURATION.fullmatch(value)):
        found = float(parts[1]) * (unit_in_seconds(parts[2]) or math.nan)
    elif isinstance(value, timedelta | np.timedelta64):
        found = float(value / np.timedelta64(1, "s"))
    elif isinstance(value, Real) and not isinstance(value, bool):
        found = float(value)
    if not 0 < found < math.inf:
        raise InputError(
            f"{name} is {value!r}, which is no duration above 0. Write one with its unit, as in "
            f"'200ms'; the units are {', '.join(SECONDS_IN)}."
        )
    return found


def signed_seconds(name: str, value: object) -> float:
    """As `seconds`, for a time from some moment, which may be 0 or negative."""
    if isinstance(value, str):
        size = value.strip().lstrip("+-\N{MINUS SIGN}")
        if re.fullmatch(r"0*\.?0*\s*[^\W\d]*", size) and "0" in size:
            return 0.0
        return seconds(name, size) * (-1 if value.strip()[0] in "-\N{MINUS SIGN}" else 1)
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    return float(value) if is_number else seconds(name, value)  # type: ignore[arg-type]


def rows_in(name: str, duration: object, period: float | None) -> int:
    """The nearest whole number of rows."""
    span = seconds(name, duration)
    if period is None:
        raise InputError(
            f"{name} is {duration!r}, but the time between rows is not known. Give {name} as a "
            "number of rows, or give the period: unbraid.Recordings(X, period='20ms'), or "
            "--period 20ms."
        )
    if span < period / 2:
        raise InputError(
            f"{name} is {duration!r}, but the rows are {in_words(period)} apart. Give at least "
            "that much."
        )
    return max(1, round(min(span / period, 2**62)))


def in_words(span: float) -> str:
    """Seconds in the largest unit of which they make at least one, or two from minutes up."""
    fits = (unit for unit, size in SECONDS_IN.items() if span >= (2 if size > 1 else 0.9995) * size)
    unit = next(fits, "fs")
    return f"{span / SECONDS_IN[unit]:.3g} {unit}"
