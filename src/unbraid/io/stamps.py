"""Telling time and index columns from channels. A clock would be the slowest factor of all."""

import re
from collections.abc import Sequence

import numpy as np

_TIME_NAME = re.compile(r"(times?|time_?stamps?|date|date_?time)([\W_].*)?", re.IGNORECASE)
_ROW_NAME = re.compile(r"|unnamed: \d+", re.IGNORECASE)
# These could name a channel as well, as T names a temperature.
_COUNTER_NAME = re.compile(
    r"(t|ts|index|idx|id|row|frame|sample|step|seconds?|secs?|ms|elapsed)([\W_].*)?", re.IGNORECASE
)
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d:\d\d|\d{{8}}T\d|\d\W?({_MONTH})|({_MONTH})\w*\W+\d",
    re.IGNORECASE,
)
# Over fewer rows than this, a channel may well rise all the way by chance.
_ENOUGH_ROWS = 8


def is_time_name(name: str) -> bool:
    return _TIME_NAME.fullmatch(name) is not None


def looks_like_date(cell: str) -> bool:
    return _DATE.search(cell) is not None


def is_text_stamp(name: str, first: bool, cells: Sequence[str]) -> bool:
    named = is_time_name(name) or (first and _ROW_NAME.fullmatch(name) is not None)
    return named or sum(map(looks_like_date, cells)) > len(cells) / 2


def is_number_stamp(name: str, first: bool, values: np.ndarray) -> bool:
    if is_time_name(name) or (first and _ROW_NAME.fullmatch(name)):
        return True
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)
    if len(values) < _ENOUGH_ROWS:
        return False
    if _COUNTER_NAME.fullmatch(name):
        return bool((steps > 0).mean() > 0.95)  # it may start again with each trial
    return bool((steps > 0).all() and (first or np.allclose(steps, steps[0], rtol=1e-3, atol=0)))
