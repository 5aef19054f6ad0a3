"""Reading NWB: the spikes of its units through pynwb, and its series as the HDF5 that they are.

The series need no extra, so that they open wherever unbraid is installed. Their scaling, rate and
units are plain attributes, which the format's schema fixes.
"""

import posixpath
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.data.spikes import WIDTH_OF_A_SPIKE, Spikes
from unbraid.data.spool import stacked
from unbraid.io.extras import extra
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import hdf5
from unbraid.io.readers.lab.spikes import is_noise, overlap, spike_sheet, without_noise
from unbraid.io.readers.lab.suite2p import unpadded_length
from unbraid.io.tables.sheet import Sheet, array_sheet, as_text, parsing, time_column

_LISTED = 30


class Held(NamedTuple):
    """A series, or a table of units."""

    words: str
    is_spikes: bool
    has_channels: bool = False  # more than one


def read_nwb(path: Path, options: ReadOptions) -> Sheet:
    with parsing(path, "NWB"), h5py.File(path, "r") as file:
        nodes, held = dict(hdf5.walk(file)), contents(file)
        key = _chosen(path, held, options) if held else options.key
        if key is not None and f"{key}/spike_times" in nodes and key in held:
            return replace(_units(path, file, key, options), key=key)
        if options.bin is not None:
            raise InputError(f"--bin is for spikes, and {path} has none there. {_listing(held)}")
        is_turned = options.transpose or _is_transposed(nodes, (key or "").removesuffix("/data"))
        sheet = hdf5.read_arrays(path, file, replace(options, key=key, transpose=is_turned))
        series = posixpath.dirname(sheet.key or "")
        is_series = sheet.matrix is not None and sheet.key == f"{series}/data"
        if not is_series:
            return sheet
        sheet = _curated(path, _as_series(path, sheet, file[series]), nodes, series, is_turned)
        sheet.notes.extend(
            [f"{sheet.label} has its time across the columns, and is transposed."] * is_turned
        )
        return _without_invalid_times(sheet, _invalid_times(nodes, file[series]))


def contents_of(path: Path) -> dict[str, Held]:
    with parsing(path, "NWB"), h5py.File(path, "r") as file:
        return contents(file)


def contents(file: Any) -> dict[str, Held]:
    """Each series and each table of units, under its path."""
    nodes, held = dict(hdf5.walk(file)), {}
    for name, node in nodes.items():
        if "neurodata_type" not in node.attrs:
            continue
        if f"{name}/spike_times" in nodes and f"{name}/id" in nodes:
            held[name] = Held(
                f"{len(node['spike_times']):,} spikes of {len(node['id'])} units", True
            )
        elif f"{name}/data" in nodes and node["data"].dtype.kind in "biuf":
            rate = getattr(nodes.get(f"{name}/starting_time"), "attrs", {}).get("rate")
            kind = as_text(node.attrs["neurodata_type"])
            shape, pace = node["data"].shape, f" at {rate:g} Hz" if rate else ""
            held[name] = Held(f"{kind} {shape}{pace}", False, shape[1:] not in ((), (1,)))
    return held


def only_choice(held: dict[str, Held], is_binned: bool) -> str | None:
    """What is read without --key: the units if there is a bin, else the one series of channels."""
    fitting = [
        name for name, one in held.items() if (one.is_spikes if is_binned else one.has_channels)
    ]
    fitting = fitting or list(held)
    return fitting[0] if len(fitting) == 1 else None


def _chosen(path: Path, held: dict[str, Held], options: ReadOptions) -> str:
    """A series also goes by its own name, if no other has that."""
    if options.key is None:
        fitting = list(filter(None, [only_choice(held, options.bin is not None)]))
    else:
        key = options.key.strip("/")
        fitting = [key] if key in held else [n for n in held if n.endswith(f"/{key}")] or [key]
    if len(fitting) != 1:
        raise InputError(f"{path}: say what to read with --key. {_listing(held)}")
    return fitting[0]


def _listing(held: dict[str, Held]) -> str:
    lines = [f"\n  {name}: {one.words}" for name, one in held.items()]
    more = f"\n  and {len(lines) - _LISTED} more" if len(lines) > _LISTED else ""
    return f"It holds:{''.join(lines[:_LISTED]) or ' no series and no units.'}{more}"


def _units(path: Path, file: Any, key: str, options: ReadOptions) -> Sheet:
    pynwb = extra("pynwb", "nwb", path)
    with warnings.catch_warnings(action="ignore"):  # of the schema's versions
        source = pynwb.NWBHDF5IO(file=file, mode="r")
        units = source.read().objects[as_text(file[key].attrs["object_id"])]
    index = units["spike_times"]
    times, ends = index.target.data, np.asarray(index.data[:], np.int64)

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in row_chunks(len(times), WIDTH_OF_A_SPIKE):
            columns = ends.searchsorted(np.arange(rows.start, rows.stop), side="right")
            yield np.asarray(times[rows], np.float64), columns

    names = [str(one) for one in units.id.data[:]]
    observed = units["obs_intervals"][:] if "obs_intervals" in units.colnames else []
    nodes, label = dict(hdf5.walk(file)), f"{path}, {key!r}"
    labels = [units[name][:] for name in ("quality", "group", "KSLabel") if name in units.colnames]
    noise = {
        name
        for own in labels[:1]
        for name, one in zip(names, own, strict=True)
        if is_noise(as_text(one))
    }
    spikes, notes = without_noise(Spikes(label, names, parts), noise)
    observed = [one for name, one in zip(names, observed, strict=False) if name not in noise]
    return spike_sheet(spikes, options, notes, observed, _invalid_times(nodes, None))


def _is_transposed(nodes: dict[str, Any], series: str) -> bool:
    """NWB asks for (time, channels). The other lengths in a series show which it has."""
    shape: tuple[int, ...] = getattr(nodes.get(f"{series}/data"), "shape", ())
    fitting = {"timestamps": shape[::-1], "rois": shape, "electrodes": shape}
    lengths = {
        part: nodes[f"{series}/{part}"].shape for part in fitting if f"{series}/{part}" in nodes
    }
    is_table = len(shape) == 2 and shape[0] != shape[1]
    return (
        is_table
        and bool(lengths)
        and all(one == fitting[part][:1] for part, one in lengths.items())
    )


def _invalid_times(nodes: dict[str, Any], series: Any) -> np.ndarray:
    """(intervals, 2). One that names some series holds for those alone."""
    if (table := nodes.get("intervals/invalid_times")) is None:
        return np.empty((0, 2))
    found = np.c_[table["start_time"][()], table["stop_time"][()]]
    if "timeseries_index" not in table:
        return found
    each = np.split(table["timeseries"]["timeseries"], table["timeseries_index"][:-1].astype(int))
    return found[[not len(own) or any(table.file[one] == series for one in own) for own in each]]


def _without_invalid_times(sheet: Sheet, invalid: np.ndarray) -> Sheet:
    clocks = [
        one.values for one in sheet.columns if one.name in ("time", "timestamps") and one.beside
    ]
    if not clocks or (is_valid := ~overlap(clocks[0], 0, invalid)).all():
        return sheet
    if not is_valid.any():
        raise InputError(
            f"{sheet.label} lies wholly in the file's invalid times. Give another series."
        )
    sheet.notes.append(
        f"{sheet.label}: left out {(~is_valid).sum():,} rows in the file's invalid times."
    )
    return sheet.only(is_valid)


def _curated(path: Path, sheet: Sheet, nodes: dict[str, Any], name: str, is_turned: bool) -> Sheet:
    """Without the regions that suite2p has rejected, and the zeros with which it pads a plane."""
    regions = nodes.get(f"{name}/rois")
    if regions is None or "table" not in regions.attrs or sheet.matrix is None:
        return sheet
    table = regions.file[regions.attrs["table"]]
    own = [table[one] for one in ("iscell", "Accepted", "accepted") if one in table]
    if not own or regions.shape != sheet.matrix.shape[1:]:
        return sheet
    accepted = hdf5.load(path, own[0]).reshape(len(own[0]), -1)[hdf5.load(path, regions), 0]
    marked = (
        replace(one, unfit=None if is_cell else "rejected")
        for one, is_cell in zip(sheet.columns, accepted, strict=False)
    )
    sheet = replace(sheet, columns=[*marked, *sheet.columns[len(accepted) :]])
    raw = nodes.get(re.sub(r"[^/]+(/[^/]+)$", r"Fluorescence\1/data", name))
    if "iscell" not in table or raw is None or raw.shape != nodes[f"{name}/data"].shape:
        return sheet
    length, count = (
        unpadded_length(hdf5.load(path, raw) if is_turned else hdf5.load(path, raw).T),
        len(sheet.columns[0].values),
    )
    return sheet if length == count else sheet.only(np.arange(count) < length)


def _as_series(path: Path, sheet: Sheet, series: Any) -> Sheet:
    """In its own unit, with its time and the names of its electrodes, regions or coordinates."""
    parts, facts, values = dict(hdf5.walk(series)), series["data"].attrs, sheet.matrix
    assert values is not None
    gain, offset = np.float64(facts.get("conversion", 1)), float(facts.get("offset", 0))
    if "channel_conversion" in parts:
        gain = gain * hdf5.load(path, parts["channel_conversion"])
    if np.any(gain != 1) or offset:
        values = stacked(values[rows] * gain + offset for rows in row_chunks(*values.shape))
    names = _names(path, parts, series, values.shape[1])
    own, unit = array_sheet(sheet.label, values, names), as_text(facts.get("unit"))
    columns = [replace(column, unit=unit) for column in own.columns]
    columns += sheet.columns[len(columns) :]
    rate = float(parts["starting_time"].attrs.get("rate", 0)) if "starting_time" in parts else 0
    if rate > 0 and "timestamps" not in parts:
        columns.append(time_column(parts["starting_time"][()] + np.arange(len(values)) / rate))
    return replace(
        sheet,
        columns=[replace(c, unit="s") if c.name == "timestamps" else c for c in columns],
        matrix=own.matrix,
        named=own.named,
        also_numbered=own.named,
        stated_rate=rate if rate > 0 else sheet.stated_rate,
        notes=[note for note in sheet.notes if "its only table" not in note],
    )


def _names(path: Path, parts: dict[str, Any], series: Any, width: int) -> list[str] | None:
    for region, word in (("electrodes", "electrode"), ("rois", "roi")):
        if region in parts and "table" in parts[region].attrs and parts[region].shape == (width,):
            ids = hdf5.load(path, series.file[parts[region].attrs["table"]]["id"])
            names = [f"{word}_{one}" for one in ids[hdf5.load(path, parts[region])]]
            return names if len(set(names)) == width else None
    is_spatial = as_text(series.attrs.get("neurodata_type")) == "SpatialSeries"
    return [*"xyz"[:width]] if is_spatial and 2 <= width <= 3 else None
