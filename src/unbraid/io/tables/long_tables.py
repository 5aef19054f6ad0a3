"""Long tables, which have a row for each time and sensor: recognising them, and pivoting them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._limits import MOST_VALUES, check_channels
from unbraid.data.durations import unit_in_name
from unbraid.io.read_options import NO_TIME, ReadOptions
from unbraid.io.tables import dates
from unbraid.io.tables.roles import Roles, assign_roles, flagged_columns
from unbraid.io.tables.sheet import Column, Sheet
from unbraid.io.tables.stamps import is_counter_name, tells_time
from unbraid.io.tables.values import check_numbers

_SENSOR = re.compile(r"sensor|variable|channel|tag|metric|parameter|signal|field", re.IGNORECASE)
_LOOKED_AT = 2**18


def check_not_long(sheet: Sheet, roles: Roles, options: ReadOptions) -> None:
    """Its values would pass for one channel, which leaps from sensor to sensor."""
    if sheet.frames is not None or sheet.typed or options.group or not options.in_order:
        return
    texts = [one for one in sheet.columns if roles.left_out.get(one.name) in ("text", "not chosen")]
    clock = _clock(sheet, options)
    cyclic = [one for one in roles.stamps if one.is_cyclic]  # as numbered sensors in turn are
    for column in texts + cyclic + (roles.channels if len(roles.channels) == 2 else []):
        values = [one for one in roles.channels if one is not column]
        is_named = _SENSOR.search(column.name) is not None
        if len(values) > (3 if is_named else 1) or column is clock:
            continue
        rows = slice(_LOOKED_AT)
        codes, names = pd.factorize(column.values[rows])
        if not 2 <= len(names) <= len(codes) / 4:
            continue
        takes_turns = (np.diff(codes) != 0).mean() > 0.3
        is_long = takes_turns and len(values) == 1 and (is_named or not column.is_numeric)
        if clock is not None:
            times, distinct = pd.factorize(clock.values[rows])
            pairs = len(np.unique(times * len(names) + codes))
            is_long |= len(distinct) < 0.6 * len(times) and pairs > 0.98 * len(times)
        if is_long or (is_named and len(values) == 1 and not column.is_numeric):
            raise InputError(
                f"{sheet.label} is a long table: {values[0].name!r} holds the values of all of "
                f"{quoted(names, 4)}. Make each a channel with --pivot {column.name!r}. If the "
                f"rows do belong together, add --drop {column.name!r}."
            )


def pivoted(sheet: Sheet, options: ReadOptions) -> Sheet:
    """A column for each sensor, and a row for each group and time; or with --bin, for each bin."""
    flagged, clock = flagged_columns(sheet, options), _clock(sheet, options)
    sensor, group = flagged["--pivot"], flagged.get("--group")
    if clock is None or clock is sensor:
        raise InputError(f"{sheet.label}: --pivot needs the time of each row. Name it with --time.")
    values = _value_columns(sheet, options, {**flagged, "--time": clock})
    for column in (clock, sensor, *([group] if group else [])):
        if (absent := column.blanks()).any():
            place = sheet.place(int(absent.argmax()), column.name)
            raise InputError(
                f"{place}: this is needed to pivot the row, and is missing. Fill it in."
            )
    times, is_shown = _times(sheet, clock, options)
    keys = pd.DataFrame({"group": pd.factorize(group.values)[0] if group else 0, "time": times})
    rows = keys.groupby(["group", "time"]).ngroup().to_numpy()
    places, names = pd.factorize(sensor.shown)
    check_channels(sheet.label, len(names) * len(values))
    if (size := (rows.max() + 1) * len(names) * len(values)) > MOST_VALUES / 8:
        raise InputError(
            f"{sheet.label} would have {size:,} values once pivoted, past the limit. If each "
            "sensor has times of its own, bring them together with --bin."
        )
    again = pd.Series(rows * len(names) + places).duplicated().to_numpy()
    if again.any() and options.bin is None:
        raise InputError(
            f"{sheet.place(int(again.argmax()), sensor.name)}: {names[places[again.argmax()]]!r} "
            "has a value at this time already. Remove one, tell recordings apart with --group, or "
            "take the means in bins of time with --bin."
        )
    firsts, columns = np.unique(rows, return_index=True)[1], []
    for column in values:
        wide = pd.Series(column.values).groupby([rows, places]).mean().unstack()
        suffix = f"_{column.name}" * (len(values) > 1)
        columns += [Column(f"{names[at]}{suffix}", wide[at].to_numpy(float)) for at in wide]
    _check_aligned(sheet, columns, options)
    stamp = clock.part(firsts) if is_shown else Column(clock.name, times[firsts], unit=clock.unit)
    stamps = [replace(stamp, is_index=True), *([group.part(firsts)] if group else [])]
    return Sheet(
        f"{sheet.label}, pivoted",
        stamps + columns,
        True,
        key=sheet.key,
        notes=[
            *sheet.notes,
            f"{sheet.label}: {quoted(v.name for v in values)} by {sensor.name!r}.",
        ],
        stated_rate=1 / options.bin_width if options.bin_width else None,
        typed=True,
    )


def _clock(sheet: Sheet, options: ReadOptions) -> Column | None:
    if options.time not in (None, NO_TIME):
        return next((one for one in sheet.columns if one.name == options.time), None)
    counters = (one for one in sheet.columns if is_counter_name(one.name) and one.name != "id")
    return next(filter(tells_time, sheet.columns), None) or next(counters, None)


def _value_columns(sheet: Sheet, options: ReadOptions, flagged: dict[str, Column]) -> list[Column]:
    """--columns and --drop choose among the sensors; but --drop may name a column here too."""
    dropped = [name for name in options.drop if name in {one.name for one in sheet.columns}]
    order = np.arange(len(sheet.columns[0].values))
    values = assign_roles(sheet, ReadOptions(drop=dropped), flagged, order).channels
    check_numbers(sheet, values, options)
    return values


def _times(sheet: Sheet, clock: Column, options: ReadOptions) -> tuple[np.ndarray, bool]:
    """What sorts the rows, and whether the file's own cells are to be shown for it."""
    times, width = clock.values, options.bin_width
    if times.dtype == object:
        codes, cells = pd.factorize(times)
        read = dates.readings if dates.is_clock(cells) else dates.instants
        whole = [one for one in read(cells, options.dates).values() if not pd.isna(one).any()]
        orders = {tuple(np.argsort(one)) for one in whole}
        in_order = [one for one in whole if (one[1:] >= one[:-1]).all()]
        if not whole or (len(orders) > 1 and not in_order):
            raise InputError(
                f"{sheet.label}: {clock.name!r} cannot be read as time in one way alone. Correct "
                "it, or say the order of day and month with --dates."
            )
        times = min(in_order or whole, key=np.ptp)[codes]
    if width is None:
        return times, True
    if times.dtype.kind == "M":
        return pd.DatetimeIndex(times).floor(pd.Timedelta(width, "s")).to_numpy(), False
    width /= (clock.is_numeric and (options.tick or unit_in_name(clock.name))) or 1
    return np.round(np.floor(times / width + 1e-9) * width, 9), False


def _check_aligned(sheet: Sheet, columns: list[Column], options: ReadOptions) -> None:
    is_whole = np.all([np.isfinite(column.values) for column in columns], axis=0)
    if is_whole.mean() < 0.1 and not (options.columns or options.drop or options.channels):
        raise InputError(
            f"{sheet.label}: all sensors have a value at only {is_whole.sum()} of {len(is_whole)} "
            f"times. Take their means in bins of time with {'a wider ' * bool(options.bin)}--bin, "
            "or leave out the rare ones with --drop."
        )
