"""`Recordings`: the rows of an experiment, with their names, units and period."""

from collections.abc import Iterable, Sequence
from copy import copy
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from unbraid._checks import as_real_array
from unbraid._errors import InputError, warn
from unbraid._frames import Frames
from unbraid.data.aligning import NO_TIMES, Alignment, offsets_of, rows_around
from unbraid.data.arrays import (
    as_recording,
    check_labels,
    column_labels,
    column_names,
    labelled_parts,
    split_at,
)
from unbraid.data.clocks import Clock, common_period, index_seconds
from unbraid.data.durations import in_words, seconds
from unbraid.data.spikes import binned, of_units, spikes_of


class Recordings:
    """Unbroken runs of rows that share their channels. `unbraid.read` makes one from files.

    Nothing is copied, so a memmap or a large HDF5 dataset stays on disk. No pair, window or filter
    reaches from one recording into the next.

    Parameters
    ----------
    arrays : array or DataFrame of shape (rows, channels), or a list of those
        One for each recording. Or frames of shape (rows, [colours,] height, width). A jump in a
        DataFrame's time index begins a new recording, and an unsorted one is refused.
    channels : list of str, optional
        A name for each channel. By default those of the DataFrames.
    units : str or list of str, optional
        The unit of all channels, or of each.
    period : float, str or timedelta, optional
        The time between rows: seconds, or a duration such as "4ms". By default the usual step of a
        DataFrame's index, if that holds dates or time spans.
    times : array of shape (rows,), or a list with one for each recording, optional
        Each row's time in seconds, in place of such an index. A jump in them is a break too.

    Attributes
    ----------
    arrays : list of arrays of shape (rows, channels)
    channels, units : list of str, or None
    period : float or None
        In seconds.
    times : list of arrays of shape (rows,), or None
        For each recording, its rows' times in seconds on the source's own clock. Dates count from
        1970, and a bin of spikes has the time at which it begins. One recording with only a period
        begins at 0.
    lengths : list of int
        The rows of each recording.
    notes : list of str
        What `unbraid.read` left out or decided, such as the columns that it took for time.

    Examples
    --------
    >>> trials = [np.zeros((500, 2)), np.ones((300, 2))]
    >>> data = Recordings(trials, channels=["C3", "C4"], units="uV", period="4ms")
    >>> data.lengths, data.units, data.period
    ([500, 300], ['uV', 'uV'], 0.004)
    """

    _weights: np.ndarray | None = None  # a fit's sample_weight, for all rows end to end
    _origins: np.ndarray | None = None  # of stretches: the recording that each was cut from
    _missing = "error"  # what NaN means in them: "gap", or "impute" as where a format marks it
    _times: np.ndarray | None = None  # of all rows, end to end
    _places: np.ndarray | None = None  # of electrodes: (channels, 3) on the head, NaN if unknown
    _longest_step: float | None = None  # in seconds, of the steps in time that are no jumps
    _omits_silent = False  # they count spikes, and a unit that never fired has no channel
    _has_checked_codes = False  # a reader has looked for codes such as -9999, or has none to fear

    def __init__(
        self,
        arrays: Any,
        channels: Sequence[str] | None = None,
        units: str | Sequence[str] | None = None,
        period: float | str | timedelta | None = None,
        times: Any = None,
    ) -> None:
        parts = labelled_parts(arrays, "arrays")
        self.arrays: list[Any] = [as_recording(part, name) for name, part in parts.items()]
        (first_name, first), shape = next(iter(parts.items())), self.arrays[0].shape[1:]
        for (name, part), array in zip(parts.items(), self.arrays, strict=True):
            check_labels(name, part, column_labels(first))
            if array.shape[1:] != shape or column_names(part) != column_names(first):
                raise InputError(
                    f"{name} has other channels than {first_name}. Give the same ones in the same "
                    "order, with time down the rows. For sessions whose named channels differ, "
                    'give the list itself to an estimator with missing="impute".'
                )
        named = column_names(first) if channels is None else channels
        self.channels = _one_each("channels", named, shape)
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise InputError("Several channels have the same name. Give each a name of its own.")
        self.units = _one_each(
            "units", [units] * shape[0] if isinstance(units, str) else units, shape
        )
        self.notes: list[str] = []
        self.period: float | None = None
        timed = parts if times is None else _time_indexes(times, self.lengths)
        both = zip(timed.items(), self.lengths, strict=True)
        break_at_jumps(
            self, clocks := [Clock(name, part, [length]) for (name, part), length in both]
        )
        if times is not None:
            self._times = np.concatenate(_times_of_each(times))
        elif all(clock.index is not None for clock in clocks):
            self._times = np.concatenate([index_seconds(clock.index) for clock in clocks])
        if period is not None:
            self.period, self._longest_step = seconds("period", period), None

    @staticmethod
    def from_spikes(
        times: Any,
        unit_ids: Any,
        bin: float | str | timedelta,
        *,
        units: Sequence[Any] | None = None,
        start: float | None = None,
        stop: float | None = None,
    ) -> "Recordings":
        """Count spikes in bins of time, with a channel for each unit.

        Parameters
        ----------
        times : array of shape (spikes,)
            In seconds, in any order.
        unit_ids : array of shape (spikes,)
            Each spike's unit, as a number or a text. Sorted, they name the channels.
        bin : float, str or timedelta
            The width of a bin: seconds, or a duration such as "50ms".
        units : list, optional
            The units that were recorded, in the order of their channels; such as a model's
            ``feature_names_in_``. One without a spike has counts of 0, and the spikes of any other
            are left out. By default, the units that fire.
        start, stop : float, optional
            In seconds: where the first bin begins, and the time before which spikes count. A last
            bin that ``stop`` would cut short is left out.

        Returns
        -------
        Recordings
            Without ``start``, the first bin begins at the time 0. If the first spike comes before
            that, or after a tenth of the time that the spikes span, it is that spike's bin;
            ``notes`` says so. Without ``stop``, the last bin is that of the last spike.

        Examples
        --------
        >>> data = Recordings.from_spikes([0.01, 0.12, 0.13, 0.26], [7, 7, 7, 3], bin="100ms")
        >>> data.channels, data.arrays[0].tolist()
        (['3', '7'], [[0, 1], [0, 2], [1, 0]])
        """
        spikes, width = spikes_of("from_spikes", times, unit_ids), seconds("bin", bin)
        spikes = spikes if units is None else of_units(spikes, units)
        counts, edges, note = binned(spikes, width, start, stop)
        data = Recordings(counts, spikes.units, "spikes", width)
        data._times = edges
        data.notes.append(note)
        data._omits_silent, data._has_checked_codes = units is None, True
        return data

    @property
    def lengths(self) -> list[int]:
        return [len(array) for array in self.arrays]

    @property
    def times(self) -> list[np.ndarray] | None:
        if self._times is not None:
            return split_at(self._times, self.lengths)
        is_plain = self.period and len(self.arrays) == 1
        return [np.arange(self.lengths[0]) * (self.period or 0)] if is_plain else None

    def align(self, other: Any) -> np.ndarray:
        """Another recording's channels at these rows' times, as for behaviour beside spikes.

        Parameters
        ----------
        other : Recordings, or a DataFrame with a time index
            On the same clock, at any rate.

        Returns
        -------
        array of shape (rows, other's channels)
            Interpolated linearly; but angles, and channels of up to ten whole numbers, take the
            nearest row. It is NaN before, after and between the other's recordings.

        Examples
        --------
        >>> bins = Recordings(np.zeros((4, 1)), period="1s")
        >>> bins.align(Recordings([[0.5], [4.5]], times=[0.5, 2.5])).ravel().tolist()
        [nan, 1.5, 3.5, nan]
        """
        other = other if isinstance(other, Recordings) else Recordings(other)
        if other.arrays[0].ndim > 2:
            raise InputError("The other recording holds frames. Give a table of channels.")
        at = Alignment(
            need_times(self, "The data"), need_times(other, "The other one"), "the other"
        )
        return np.column_stack([at(column) for column in np.concatenate(other.arrays).T])

    def around(self, values: Any, events: Any, span: tuple[Any, Any]) -> np.ndarray:
        """The rows around each event, as for a factor's mean response to a stimulus.

        Parameters
        ----------
        values : array of shape (rows,) or (rows, columns)
            With a row for each of these rows, such as their factors.
        events : array of shape (events,)
            Their times in seconds, on the clock of ``times``. Each goes to the nearest row.
        span : (start, end)
            From the event, ends included: seconds, or durations such as ("-1s", "2s").

        Returns
        -------
        array of shape (events, rows, columns)
            NaN past the ends of the event's recording; and throughout, with a warning, for an event
            that lies in none.

        Examples
        --------
        >>> data = Recordings(np.zeros((5, 1)), period="1s")
        >>> data.around(np.arange(5), [0, 3], ("-1s", "1s"))[..., 0].tolist()
        [[nan, 0.0, 1.0], [2.0, 3.0, 4.0]]
        """
        times, table = need_times(self, "The data"), as_real_array(values, "values")
        if table.ndim not in (1, 2) or len(table) != n_rows(self):
            raise InputError(
                f"values has the shape {table.shape}, but the data has {n_rows(self)} rows. Give "
                "one row for each, as transform does."
            )
        period = self.period or float(np.nanmedian(np.diff(np.concatenate(times))))
        rows = rows_around(times, period, events, offsets_of(span, period))
        return np.where(rows[..., None] < 0, np.nan, table.reshape(len(table), -1)[rows])

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.arrays[0].shape[1:]))
        what = "channels" if self.arrays[0].ndim == 2 else "values a frame"
        period = f", a row every {in_words(self.period)}" if self.period else ""
        rows = f"{sum(self.lengths)} rows in {len(self.arrays)}"
        return "\n".join([f"<Recordings: {rows}, {shape} {what}{period}>", *self.notes])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self.lengths])

    @cached_property
    def _frame_sources(self) -> tuple[list[Frames], np.ndarray, np.ndarray]:
        """A view of each source of frames; and for each row, which it is and the row there."""
        clips: list[Frames] = self.arrays
        views = {id(clip.source): clip for clip in clips}
        numbers = {key: number for number, key in enumerate(views)}
        homes = np.repeat([numbers[id(clip.source)] for clip in clips], self.lengths)
        return list(views.values()), homes, np.concatenate([clip.rows for clip in clips])


def unchecked(
    arrays: Iterable[Any], channels: list[str] | None = None, period: float | None = None
) -> Recordings:
    """Of arrays that the library has checked or made itself."""
    data = object.__new__(Recordings)
    data.arrays, data.channels, data.period = list(arrays), channels, period
    data.units, data.notes = None, []
    return data


def need_times(data: Recordings, name: str) -> list[np.ndarray]:
    if (times := data.times) is None:
        raise InputError(f"{name} has no times. {NO_TIMES}")
    return times


def _times_of_each(times: Any) -> list[np.ndarray]:
    is_each = isinstance(times, list | tuple) and len(times) > 0 and np.ndim(times[0]) > 0
    return [as_real_array(one, "times").astype(float) for one in (times if is_each else [times])]


def _time_indexes(times: Any, lengths: list[int]) -> dict[str, Any]:
    """Empty tables with these times as their index, under their names in messages."""
    import pandas as pd

    each = _times_of_each(times)
    if [one.shape for one in each] != [(length,) for length in lengths] or np.isinf(each[0]).any():
        raise InputError(
            "times must have a finite number for each row, in an array for each recording."
        )
    return {
        f"times[{at}]": pd.DataFrame(index=pd.to_timedelta(np.rint(1e9 * one), "ns"))
        for at, one in enumerate(each)
    }


def break_at_jumps(data: Recordings, clocks: Sequence[Clock], needs_order: bool = True) -> None:
    """Cut each of its arrays where its clock jumps, and give it their period."""
    lengths = [clock.unbroken_lengths(needs_order, data._missing != "error") for clock in clocks]
    both = zip(data.arrays, lengths, strict=True)
    data.arrays = [one for x, own in both for one in (split_at(x, own) if own[1:] else [x])]
    data.period, doubt = common_period({clock.name: clock.period for clock in clocks})
    data._longest_step = max(clock.longest_step or 0 for clock in clocks) or None
    if doubt:
        warn(doubt)


def with_arrays(data: Recordings, arrays: Iterable[Any]) -> Recordings:
    """Other rows of the same channels."""
    return unchecked(arrays, data.channels, data.period)


def stretches(data: Recordings, spans: Sequence[tuple[int, slice]]) -> Recordings:
    """These rows of these recordings, as views, and with their weights."""
    whole = slice(None)  # is not taken, since a view of an array on disk may be read at once
    parts = (data.arrays[at] if rows == whole else data.arrays[at][rows] for at, rows in spans)
    found = with_arrays(data, parts)
    found._origins = origins(data)[[at for at, _ in spans]]
    if data._weights is None or not spans:
        return found
    each = np.split(data._weights, data._starts[1:-1])
    return with_weights(found, np.concatenate([each[at][rows] for at, rows in spans]))


def with_values(data: Recordings, arrays: Iterable[Any]) -> Recordings:
    """The same rows, with their weights and all else, but these values."""
    found = copy(data)
    found.arrays = list(arrays)
    return found


def origins(data: Recordings) -> np.ndarray:
    """For each of its arrays, the number of the user's recording that it is a part of."""
    return np.arange(len(data.arrays)) if data._origins is None else data._origins


def at_least(data: Recordings, shortest: int) -> Recordings:
    """The recordings that have so many rows."""
    long = (at for at, length in enumerate(data.lengths) if length >= shortest)
    return stretches(data, [(at, slice(None)) for at in long])


def cut_at(data: Recordings, rows: np.ndarray) -> Recordings:
    """The same rows, with a break before each of these."""
    edges = np.union1d(data._starts, rows)
    homes = np.searchsorted(data._starts, edges[:-1], side="right") - 1
    firsts, stops = edges[:-1] - data._starts[homes], edges[1:] - data._starts[homes]
    return stretches(data, list(zip(homes, map(slice, firsts, stops), strict=True)))


def with_weights(data: Recordings, weights: np.ndarray | None) -> Recordings:
    if weights is None:
        return data
    weighted = copy(data)
    weighted._weights = weights
    return weighted


def row_weights(data: Recordings) -> np.ndarray | None:
    return data._weights


def spread_rows(data: Recordings, stride: int) -> np.ndarray:
    """Every so manyth row; or as many, drawn in proportion to their weights."""
    rows = np.arange(0, n_rows(data), stride)
    return rows if data._weights is None else in_proportion(data._weights)[rows]


def in_proportion(weights: np.ndarray) -> np.ndarray:
    """Systematic resampling: as many rising positions as there are weights, each as often as its
    weight says. Equal weights give each position once."""
    totals = np.cumsum(weights, dtype=np.float64)
    return totals.searchsorted((np.arange(len(totals)) + 0.5) * (totals[-1] / len(totals)))


def starts(data: Recordings) -> np.ndarray:
    """With the rows numbered as if all lay end to end: where each recording begins, and the end."""
    return data._starts


def n_rows(data: Recordings) -> int:
    return int(data._starts[-1])


def window_rows(centres: np.ndarray, window: int) -> np.ndarray:
    """The rows around each centre, oldest first. An even window has one more before than after."""
    return centres[:, None] + np.arange(window) - window // 2


def windows(
    data: Recordings, rows: np.ndarray, window: int, out: np.ndarray | None = None
) -> np.ndarray:
    """(rows, window, channels). Past its ends, a recording is taken to repeat its end rows."""
    homes = np.searchsorted(data._starts, rows, side="right") - 1
    found = np.empty((len(rows), window, data.arrays[0].shape[1])) if out is None else out
    order = np.argsort(homes, kind="stable")
    distinct, firsts = np.unique(homes[order], return_index=True)
    for home, here in zip(distinct, np.split(order, firsts[1:]), strict=False):
        recording = data.arrays[home]
        places = window_rows(rows[here] - data._starts[home], window)
        found[here] = recording[places.clip(0, len(recording) - 1)]
    return found


def rows_of_windows(data: Recordings, rows: np.ndarray, window: int) -> np.ndarray:
    """The numbers of the rows that `windows` gives."""
    homes = np.searchsorted(data._starts, rows, side="right")[:, None] - 1
    return window_rows(rows, window).clip(data._starts[homes], data._starts[homes + 1] - 1)


def frames(data: Recordings, rows: np.ndarray) -> np.ndarray:
    """(rows, colours, height, width), with one read of each source."""
    views, homes, places = data._frame_sources
    masks = {home: homes[rows] == home for home in np.unique(homes[rows])}
    parts = [views[home].read(places[rows[here]]) for home, here in masks.items()]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts)[np.argsort(np.argsort(homes[rows], kind="stable"))]


def _one_each(name: str, values: Any, shape: tuple[int, ...]) -> list[str] | None:
    if values is None:
        return None
    if len(shape) > 1:
        raise InputError(f"Frames have no {name}. Leave that argument out.")
    if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != shape[0]:
        raise InputError(
            f"{name} must be a list with an entry for each of the {shape[0]} channels. Time runs "
            "down the rows, and the channels across."
        )
    return [str(value) for value in values]
