"""Dates and clock times as seconds. pandas parses them, once the order of day and month is set."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from unbraid.io.tables.stamps import looks_like_date

_SHORT_DATE = (
    r"^(?:[^\d]*[^\d:./-])?(?P<day>\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d{4}|\d\d))(?P<clock>[^\d:].*|)$"
)
_CLOCK_FIRST = re.compile(r"^(\d+:[\d:.]+(?: ?[ap]m)?),? +(.+)", re.IGNORECASE)
_CLOCK = r"(?i)^(\d+ days?,? )?\d+:\d\d(:\d\d)?([.,]\d+)? ?([ap]\.?m\.?)?$"
_FORMATS = {"dmy": "%d-%m-%y", "mdy": "%m-%d-%y", "ymd": "%y-%m-%d"}
_DAY = 86_400
_TRIED = 50


def is_clock(cells: np.ndarray) -> bool:
    """Times of day or durations, without a date."""
    top = [cell for cell in cells[:_TRIED] if cell]
    return sum(bool(re.match(_CLOCK, cell)) for cell in top) > len(top) / 2


def readings(cells: np.ndarray, order: str | None) -> dict[str, np.ndarray]:
    """Seconds, NaN where a cell is no time, under each order of day and month that could apply."""
    if is_clock(cells):
        return {"": _clock_seconds(pd.Series(cells, dtype="string"))}
    return {name: instant_seconds(one) for name, one in instants(cells, order).items()}


def on_their_clock(cells: np.ndarray, order: str | None) -> dict[str, np.ndarray]:
    """As `readings`, but dates count from 1970. They may be datetime64."""
    if cells.dtype.kind != "M" and is_clock(cells):
        return readings(cells, order)
    found = {"": cells} if cells.dtype.kind == "M" else instants(cells, order)
    epoch, second = np.datetime64(0, "s"), np.timedelta64(1, "s")
    return {name: (one - epoch) / second for name, one in found.items()}


def steps_between(cells: list[str], order: str | None) -> tuple[np.ndarray, bool]:
    """Into each cell after the first, from the last one that is a time; NaN for any that is none.
    Also whether they are dates or clock times, and so in seconds. Where day and month could be
    swapped, the shorter step is taken."""
    is_dated = any(map(looks_like_date, cells))
    if is_dated:
        times = pd.DataFrame(readings(np.array(cells, dtype=object), order))
    else:
        numbers = pd.to_numeric([cell.replace(",", ".") for cell in cells], "coerce")
        is_dated = (spelled := spelled_instants(numbers)) is not None
        times = pd.DataFrame(numbers if spelled is None else instant_seconds(spelled))
    steps = (times - times.ffill().shift()).to_numpy(float)[1:]
    return steps[np.arange(len(steps)), np.nan_to_num(abs(steps), nan=np.inf).argmin(1)], is_dated


def instants(cells: np.ndarray, order: str | None) -> dict[str, np.ndarray]:
    """The same for dates, as datetime64."""
    if any(map(_CLOCK_FIRST.match, cells[:_TRIED])):
        cells = np.array([_CLOCK_FIRST.sub(r"\2 \1", cell) for cell in cells], dtype=object)
    found = next(filter(None, (re.search(_SHORT_DATE, cell) for cell in cells[:_TRIED])), None)
    if found is None:
        return {"": _parsed_dates(pd.Series(cells, dtype=object))}
    # Few days recur in many rows, and so do times of day. Each is parsed once.
    parts = pc.extract_regex(pa.array(cells, pa.string()), _SHORT_DATE)
    (of_days, days), (of_clocks, clocks) = (
        pd.factorize(
            pc.struct_field(parts, name).fill_null("").to_pandas(types_mapper=pd.ArrowDtype)
        )
        for name in ("day", "clock")
    )
    days = pd.Series(days, dtype=object).str.replace(r"[-/.] ?", "-", regex=True)
    on_first_day = _parsed_dates("1970-01-01" + pd.Series(clocks, dtype=object))
    since_midnight = (on_first_day - np.datetime64(0, "D"))[of_clocks]
    others = np.flatnonzero(parts.is_null())
    unlike = _parsed_dates(pd.Series(cells[others], dtype=object))
    # Between dots, the middle number is the month wherever it can be.
    is_no_month = days.str.match(r"\d+-(1[3-9]|[23]\d)").any()
    possible = ["dmy"] + ["mdy"] * bool("." not in found["day"] or is_no_month)
    possible += ["ymd"] * bool(re.fullmatch(r"\d\d\D+\d+\D+\d\d", found["day"]))

    def in_order(name: str) -> np.ndarray:
        short, long = (_parsed(days, _FORMATS[name].replace("y", year)) for year in "yY")
        whole = short.fillna(long).to_numpy("M8[us]")[of_days] + since_midnight
        whole[others] = unlike
        return whole

    return {name: in_order(name) for name in ([order] if order else possible)}


def spelled_instants(numbers: np.ndarray, is_named: bool = False) -> np.ndarray | None:
    """If all of these spell dates, as 20240131 does. Months alone must be ``is_named`` as such."""
    known = numbers[:_TRIED][np.isfinite(numbers[:_TRIED])]
    first = f"{known[0]:.0f}" if len(known) else ""
    if len(first) not in range(8 - 2 * is_named, 15, 2) or first[:2] not in ("18", "19", "20"):
        return None
    is_known = np.isfinite(numbers)
    if (np.abs(known := numbers[is_known]) >= 1e14).any() or (known % 1).any():
        return None
    spelling, found = "%Y%m%d%H%M%S"[: len(first) - 2], np.full(len(numbers), "NaT", "M8[s]")
    if _parsed(pd.Series([first]), spelling).isna().any():
        return None
    found[is_known] = _parsed(pd.Series(known.astype(np.int64)).astype(str), spelling)
    return None if np.isnat(found[is_known]).any() else found


def instant_seconds(instants: np.ndarray) -> np.ndarray:
    """From the first, so that nanoseconds survive."""
    known = instants[~np.isnat(instants)]
    if len(known) == 0:
        return np.full(len(instants), np.nan)
    finer = instants.astype(np.promote_types(instants.dtype, "M8[s]"))  # months differ in length
    return (finer - known[0]) / np.timedelta64(1, "s")


def _parsed_dates(text: pd.Series) -> np.ndarray:
    found = _parsed(text, "ISO8601").to_numpy("M8[us]", copy=True)
    left = text[np.isnat(found)].astype(object)
    left = left[left.str.contains(r"\d")].str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    # Loggers write the end of a day as 24:00.
    plain = left.str.replace(r"(?<=[ T])24:00(?![:.]\d*[1-9])", "00:00", regex=True)
    next_day, left = left.index[plain != left], plain
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of time zones known only by a name, which are ignored
        guessed = guess_datetime_format(left.iloc[0]) if len(left) else None
        # The last is a hundred times slower than the others, so it gets only what they leave.
        for spelling in filter(None, ("ISO8601", guessed, "mixed")):
            if len(left) and _parsed(left.iloc[:_TRIED], spelling).notna().any():
                parsed = _parsed(left, spelling).dropna()
                found[parsed.index] = parsed.to_numpy("M8[us]")
                left = left.drop(parsed.index)
    found[next_day] += np.timedelta64(1, "D")
    return found


def _parsed(text: pd.Series, spelling: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=spelling, errors="coerce", utc=True).dt.tz_localize(None)
    except (ValueError, OverflowError, re.error):
        return pd.Series(pd.NaT, index=text.index)


def _clock_seconds(text: pd.Series) -> np.ndarray:
    """Going on past midnight, or past the hour for minutes and seconds."""
    text = text.where(text.str.match(_CLOCK)).str.lower().str.replace(r",(\d)", r".\1", regex=True)
    spans, period = text.str.replace(r" ?[ap]\.?m\.?$", "", regex=True), _DAY
    is_short = spans.str.count(":").fillna(1) == 1
    if is_short.all() and spans.str.contains(r"\.|^(?:2[5-9]|[3-9]\d|\d{3})").any():
        minutes, seconds = (pd.to_numeric(spans.str.split(":").str[at]) for at in (0, 1))
        clock, period = (60 * minutes + seconds).to_numpy(float, na_value=np.nan, copy=True), 3600
    else:
        whole = pd.to_timedelta(spans.where(~is_short, spans + ":00"), errors="coerce")
        clock = whole.dt.total_seconds().to_numpy(float, na_value=np.nan, copy=True)
    for half, hours in (("a", 0), ("p", 12)):
        rows = text.str.contains(rf"{half}\.?m", na=False).to_numpy(bool)
        clock[rows] = clock[rows] % (12 * 3600) + hours * 3600
    known = np.isfinite(clock)
    steps = np.diff(clock[known], prepend=clock[known][:1])
    clock[known] += period * np.cumsum((-period <= steps) & (steps < -0.75 * period))
    return clock
