"""The labels of an axis along which the rows lie end to end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, num2date
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from unbraid.data.durations import SECONDS_IN
from unbraid.plots._style import label

TICKS = 5
_LOOKED_AT = 10_000
_LATEST_PLAIN = 1e7  # a clock that reads more counts from some epoch, which says little


@dataclass(frozen=True)
class TimeAxis:
    lengths: Sequence[int]
    period: float | None
    clock: tuple[str, np.ndarray] | None
    seconds: np.ndarray | None = None  # of each row; for dates, since 1970

    @property
    def breaks(self) -> list[int]:
        return np.cumsum(self.lengths)[:-1].tolist()

    def mark(self, ax: Axes) -> Axes:
        title, rows, texts = self._ticks
        ax.set_xticks(rows, texts)
        ax.set(xlabel=title, xlim=(0, max(1, sum(self.lengths) - 1)))
        return ax

    def in_words(self, row: int) -> str:
        """By the file's own clock, or else as the axis counts."""
        if self.clock is not None:
            cell = self.clock[1][row]
            return f"{cell:.10g}" if isinstance(cell, float) else str(cell)
        return f"{row * self.period:.10g} s" if self.period else f"row {row:,}"

    @cached_property
    def _ticks(self) -> tuple[str, np.ndarray, list[str]]:
        """By the file's own dates or times; else by the period; else by rows."""
        count = sum(self.lengths)
        rows = np.unique(np.linspace(0, count - 1, _LOOKED_AT).astype(int))
        if self.clock is not None:
            name, cells = self.clock[0], pd.Series(self.clock[1][rows])
            times = pd.to_numeric(cells, errors="coerce").to_numpy(float)
            is_dated = cells.dtype.kind == "M" or np.isnan(times).mean() > 0.5
            if is_dated and self.seconds is not None and (np.diff(self.seconds[rows]) >= 0).all():
                has_zone = re.search(r":\d\d.*(Z|[-+]\d\d:?\d\d)$", str(cells.iloc[0]))
                day, places, texts = _round_dates(self.seconds[rows], rows)
                return (day or label(name)) + " (UTC)" * bool(has_zone), places, texts
            is_plain = (np.diff(times) >= 0).all() and 0 < times[-1] - times[0] < np.inf
            if is_plain and times[-1] < _LATEST_PLAIN and (unit := self._unit(times, rows)):
                return f"time ({unit})", *_round_ticks(times, rows)
        if self.period is None:
            return "row", *_round_ticks(rows.astype(float), rows)
        span = count * self.period
        unit = next((unit for unit, size in SECONDS_IN.items() if span >= 3 * size), "fs")
        unit = "s" if unit == "min" else unit
        title = f"time ({unit})" + (", recordings end to end" if self.breaks else "")
        return title, *_round_ticks(rows * self.period / SECONDS_IN[unit], rows)

    def _unit(self, times: np.ndarray, rows: np.ndarray) -> str | None:
        """That of the clock, if it agrees with the period."""
        seconds = (self.period or np.nan) / max(np.median(np.diff(times) / np.diff(rows)), 1e-300)
        return next((u for u, size in SECONDS_IN.items() if 0.9 < seconds / size < 1.1), None)


def _round_dates(seconds: np.ndarray, rows: np.ndarray) -> tuple[str, np.ndarray, list[str]]:
    """Also what the labels leave out, such as the day; nothing for times that have none."""
    days = date2num(np.datetime64(0, "s")) + seconds / SECONDS_IN["d"]
    locator = AutoDateLocator(minticks=2, maxticks=TICKS + 1)
    ticks = np.array(locator.tick_values(*num2date([days[0], max(days[-1], days[0] + 1e-9)])))
    ticks, formatter = (
        ticks[(ticks >= days[0]) & (ticks <= days[-1])],
        ConciseDateFormatter(locator),
    )
    texts = formatter.format_ticks(list(ticks)) if len(ticks) else []
    has_day = len(ticks) and abs(seconds[0]) > 30 * SECONDS_IN["d"]
    return formatter.get_offset() if has_day else "", np.interp(ticks, days, rows), texts


def _round_ticks(times: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    ticks = MaxNLocator(TICKS, steps=[1, 2, 5, 10]).tick_values(times[0], times[-1])
    ticks = ticks[(ticks >= times[0]) & (ticks <= times[-1])]
    texts = [ScalarFormatter.fix_minus(f"{tick:z.10g}") for tick in ticks]
    return np.interp(ticks, times, rows), texts
