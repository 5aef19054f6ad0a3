"""Dates and clock times as seconds."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_SHORT_DATE = r"(?<![\d:./-])(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?![\d:])"
_CLOCK = r"^(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?$"
# The places of the year, the month and the day.
_ORDERS = {"dmy": (3, 2, 1), "mdy": (3, 1, 2), "ymd": (1, 2, 3)}
_DAY = 86_400
_TRIED = 50


def is_clock(cells: np.ndarray) -> bool:
    """Times of day or durations, without a date."""
    top = [cell for cell in cells[:_TRIED] if cell]
    return sum(bool(re.match(_CLOCK, cell, re.IGNORECASE)) for cell in top) > len(top) / 2


def readings(cells: np.ndarray, order: str | None) -> dict[str, np.ndarray]:
    """Seconds, NaN where a cell is no time, under each order of day and month that could apply."""
    text = pd.Series(cells, dtype=object)
    if is_clock(cells):
        return {"": _clock_seconds(text)}
    found = next(filter(None, (re.search(_SHORT_DATE, cell) for cell in cells[:_TRIED])), None)
    if found is None:
        return {"": _date_seconds(text)}
    possible = ["dmy"] + ["mdy"] * ("." not in found[0] or not _could_be_months(text))
    possible += ["ymd"] * (len(found[1]) == len(found[3]) == 2)
    orders = [order] if order else possible
    return {name: _date_seconds(_year_first(text, *_ORDERS[name])) for name in orders}


def instant_seconds(instants: np.ndarray) -> np.ndarray:
    """From the first, so that nanoseconds survive."""
    known = instants[~np.isnat(instants)]
    if len(known) == 0:
        return np.full(len(instants), np.nan)
    finer = instants.astype(np.promote_types(instants.dtype, "M8[s]"))  # months differ in length
    return (finer - known[0]) / np.timedelta64(1, "s")


def _could_be_months(text: pd.Series) -> bool:
    """The middle numbers. Between dots they are taken for months wherever they can be."""
    return not text.str.contains(r"\d\. ?(?:1[3-9]|[23]\d)\. ?\d").any()


def _year_first(text: pd.Series, year: int, month: int, day: int) -> pd.Series:
    def rewrite(found: re.Match[str]) -> str:
        number = int(found[year])
        if int(found[month]) > 12:  # or the parser would swap them
            return "no date"
        century = 0 if number > 99 else 1900 if number > 68 else 2000
        return f"{century + number}-{found[month]:0>2}-{found[day]:0>2}"

    return text.str.replace(_SHORT_DATE, rewrite, regex=True)


def _date_seconds(text: pd.Series) -> np.ndarray:
    text = text.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    instants = np.full(len(text), np.datetime64("NaT", "us"))
    left = text[text.str.contains(r"\d") & ~text.str.contains("no date", regex=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of time zones known only by a name, which are ignored
        guessed = guess_datetime_format(left.iloc[0]) if len(left) else None
        # The last is a hundred times slower than the others, so it gets only what they leave.
        for spelling in filter(None, ("ISO8601", guessed, "mixed")):
            if len(left) and _parsed(left.iloc[:_TRIED], spelling).notna().any():
                parsed = _parsed(left, spelling).dropna()
                instants[parsed.index] = parsed.dt.tz_localize(None).to_numpy("M8[us]")
                left = left.drop(parsed.index)
    return instant_seconds(instants)


def _parsed(text: pd.Series, spelling: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=spelling, errors="coerce", utc=True)
    except (ValueError, OverflowError, re.error):
        return pd.Series(pd.NaT, index=text.index)


def _clock_seconds(text: pd.Series) -> np.ndarray:
    """Going on past midnight, or past the hour for minutes and seconds."""
    parts = text.str.extract(_CLOCK, flags=re.IGNORECASE)
    parts[4] = parts[4].str.replace(",", ".")
    days, hours, minutes, seconds, fraction = (
        pd.to_numeric(parts[at], errors="coerce").to_numpy(float, na_value=np.nan)
        for at in range(5)
    )
    half = parts[5].str.lower()
    hours = np.where(half.notna(), hours % 12 + 12 * (half == "p").to_numpy(bool), hours)
    if np.isnan(seconds).all() and (np.isfinite(fraction).any() or (hours > 24).any()):
        clock, period = 60 * hours + minutes + np.nan_to_num(fraction), 3600
    else:
        rest = _DAY * np.nan_to_num(days) + np.nan_to_num(seconds) + np.nan_to_num(fraction)
        clock, period = 3600 * hours + 60 * minutes + rest, _DAY
    known = np.isfinite(clock)
    steps = np.diff(clock[known], prepend=clock[known][:1])
    clock[known] += period * np.cumsum((-period <= steps) & (steps < -0.75 * period))
    return clock
