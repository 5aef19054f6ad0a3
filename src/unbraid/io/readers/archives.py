"""Choosing the table, and what goes with it, in a file of several named arrays."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid._checks import check_lengths
from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import (
    Column,
    Sheet,
    array_sheet,
    as_text,
    check_table_shape,
    transposed,
    typed_column,
)
from unbraid.io.tables.stamps import is_time_name

_LISTED = 30
_RATES = ("rate", "fs", "sfreq", "srate", "fps", "sample_rate", "sampling_rate")  # in Hz


class Entry(NamedTuple):
    """An array as its file declares it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    stays_on_disk: bool = False  # if it is large
    unit: str = ""
    axes: tuple[str, ...] = ()  # the names of its dimensions, where the format has such
    marks_missing: bool = False

    def transposed(self, label: str) -> "Entry":
        return self._replace(shape=self.shape[::-1], load=lambda: transposed(label, self.load()))


def load_entry(path: Path, name: str, entry: Entry) -> np.ndarray:
    label, size = f"{path}, array {name!r}", path.stat().st_size
    check_declared(label, entry.shape, entry.dtype.itemsize, size, entry.stays_on_disk)
    return entry.load()


def read_archive(path: Path, entries: Mapping[str, Entry], options: ReadOptions) -> Sheet:
    """Names are paths with slashes. Arrays beside the table give column names, time and groups."""
    key = _only_table(path, entries) if options.key is None else _find(path, entries, options.key)
    label, folder = f"{path}, array {key!r}", posixpath.dirname(key)
    beside = {posixpath.basename(n): n for n in entries if posixpath.dirname(n) == folder}
    clocks = {
        short: name
        for short, name in beside.items()
        if name != key and _is_clock(short, entries[name])
    }
    if options.transpose or [axis in clocks for axis in entries[key].axes] == [False, True]:
        entries = {**entries, key: entries[key].transposed(label)}
    shape = entries[key].shape

    def load(name: str) -> np.ndarray:
        return load_entry(path, name, entries[name])

    if len(shape) > 0:  # objects are refused for what they are, whatever their shape
        check_table_shape(label, shape)
    names, titles = None, entries.get(beside.get("columns", ""))
    if titles and len(shape) == 2 and titles.shape == shape[1:] and titles.dtype.kind in "SU":
        names = [as_text(name).strip() for name in load(beside["columns"]).tolist()]
    sheet = array_sheet(label, load(key), names)

    own = {column.name for column in sheet.columns}
    extras = {short: name for short, name in clocks.items() if entries[name].shape[0] == shape[0]}
    notes = [] if extras or options.time else _about_clocks(label, key, clocks.values(), entries)
    for flag, wanted in options.named_columns().items():
        name = beside.get(wanted, wanted.strip("/"))
        if wanted not in own and name in entries:
            if entries[name].shape not in (shape[:1], (shape[0], 1)):
                raise InputError(
                    f"{path}: {flag} needs one value for each of the {shape[0]} rows, but "
                    f"{name!r} has shape {entries[name].shape}. Name another array."
                )
            extras[wanted] = name
    columns = [
        replace(
            typed_column(label, short, load(name).ravel()),
            beside=True,
            is_index=short in clocks,
            unit=entries[name].unit,
        )
        for short, name in extras.items()
        if short not in own
    ]
    for wanted in options.colour_names([*own, *beside]):
        name = beside.get(wanted, wanted.strip("/"))
        if wanted not in {*own, *extras} and name in entries:
            columns += _colour_columns(path, wanted, load(name), shape[0])
            extras[wanted] = name

    lengths = None
    if options.key is None and len(entries) > 1 + len(extras):
        notes.append(f"{path}: reading {key!r}, its only table. --key chooses another array.")
    if options.lengths is not None:
        name = _find(path, entries, beside.get(options.lengths, options.lengths), "--lengths")
        lengths = check_lengths(load(name), shape[0], f"{path}: {name!r}")
    elif "lengths" in beside:
        notes.append(
            f"{path} is read as one recording. If its array 'lengths' splits it into several, "
            "add --lengths lengths."
        )
    columns = [
        replace(one, unit=entries[key].unit or one.unit) if not one.beside else one
        for one in sheet.columns
    ] + columns
    sheet = replace(sheet, columns=columns, lengths=lengths, key=key, notes=notes)
    sheet = replace(sheet, marks_missing=entries[key].marks_missing)
    for name in (name for short, name in beside.items() if short.lower() in _RATES):
        if entries[name].shape in ((), (1,), (1, 1)) and entries[name].dtype.kind in "iuf":
            rate = float(load(name).item())
            return replace(sheet, stated_rate=rate if 0 < rate < np.inf else None)
    return sheet


def _is_clock(name: str, entry: Entry) -> bool:
    """netCDF's has a unit such as "hours since 1900-01-01"."""
    is_column = entry.shape[1:] in ((), (1,)) and entry.shape[:1] > (1,)
    return is_column and (is_time_name(name) or " since " in entry.unit)


def _about_clocks(
    label: str, key: str, clocks: Iterable[str], entries: Mapping[str, Entry]
) -> list[str]:
    """Of those that do not fit the table. They are refused, unless they fit another array."""
    shape, notes = entries[key].shape, []
    for name in clocks:
        count = entries[name].shape[0]
        misfit = f"{label} has {shape[0]} rows, but {name!r} has {count} times"
        if shape[1:] == (count,):
            raise InputError(
                f"{misfit}, one for each column. Add --transpose, or else --time none."
            )
        is_series = posixpath.basename(key) == "data"
        if is_series or not any(
            one.shape[:1] == (count,) for other, one in entries.items() if other != name
        ):
            raise InputError(
                f"{misfit}. Cut both to one length, or read it without them by --time none."
            )
        notes.append(f"{misfit}, which are taken to be another array's.")
    return notes


def _colour_columns(path: Path, name: str, array: np.ndarray, n_rows: int) -> list[Column]:
    """Those of a table go by names such as ``y[0]``."""
    if array.shape[:1] != (n_rows,) or array.ndim > 2:
        raise InputError(
            f"{path}: --color-by needs a value or a row of values for each of the {n_rows} rows, "
            f"but {name!r} has shape {array.shape}. Name another array."
        )
    parts = array.reshape(n_rows, -1).T
    names = [f"{name}[{at}]" for at in range(len(parts))] if len(parts) > 1 else [name]
    both = zip(names, parts, strict=True)
    return [replace(typed_column(str(path), *one), beside=True) for one in both]


def _find(path: Path, entries: Mapping[str, Entry], wanted: str, flag: str = "--key") -> str:
    """Also by MATLAB's ``struct.field``, and by the NWB series that holds the data."""
    bare = wanted.strip("/")
    for name in (wanted, bare, bare.replace(".", "/"), f"{bare}/data"):
        if name in entries:
            return name
    raise InputError(f"{path} has no array {wanted!r} for {flag}. {_listing(entries)}")


def _only_table(path: Path, entries: Mapping[str, Entry]) -> str:
    tables = [
        name
        for name, (shape, dtype, *_) in entries.items()
        if dtype.kind in "OV" or (len(shape) > 1 and shape[1:] != (1,) and dtype.kind not in "SU")
    ]
    candidates = tables or [name for name in entries if entries[name].shape] or list(entries)
    if len(candidates) != 1:
        raise InputError(f"{path}: say which array to read with --key. {_listing(entries)}")
    return candidates[0]


def _listing(entries: Mapping[str, Entry]) -> str:
    largest = sorted(entries, key=lambda name: -np.prod(entries[name].shape, dtype=float))
    described = [f"{name!r} {entries[name].shape}" for name in largest[:_LISTED]]
    rest = f" and {len(entries) - _LISTED} smaller ones" if len(entries) > _LISTED else ""
    return f"It holds {', '.join(described) or 'no plain array'}{rest}."
