"""netCDF's conventions for packed and missing values and for time, and its files before HDF5."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from unbraid._checks import row_chunks
from unbraid.data.spool import stacked
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.archives import Entry, read_archive
from unbraid.io.tables.sheet import Sheet, as_text, parsing

_OF_MISSING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
_OF_PACKING = ("scale_factor", "add_offset", "_Unsigned")


def read_classic(path: Path, options: ReadOptions) -> Sheet:
    with parsing(path, "netCDF"), scipy.io.netcdf_file(path, mmap=False) as file:
        entries = {
            name: described(
                Entry(one.shape, one.data.dtype, partial(_native, one.data)),
                vars(one),
                one.dimensions,
            )
            for name, one in file.variables.items()
        }
        return read_archive(path, entries, options)


def _native(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="))


def described(entry: Entry, attributes: Mapping[str, Any], axes: tuple[str, ...]) -> Entry:
    """As its attributes say that it is meant."""
    facts = {
        name: np.ravel(attributes[name])
        for name in ("units", *_OF_MISSING, *_OF_PACKING)
        if name in attributes
    }
    unit = as_text(facts.pop("units")[0]) if len(facts.get("units", ())) else ""
    if not (facts and entry.shape and entry.dtype.kind in "iuf"):
        return entry._replace(unit=unit, axes=axes)
    marks_missing = not facts.keys().isdisjoint(_OF_MISSING)
    load = partial(_unpacked, entry.load, facts)
    return entry._replace(load=load, unit=unit, axes=axes, marks_missing=marks_missing)


def _unpacked(load: Callable[[], np.ndarray], facts: dict[str, np.ndarray]) -> np.ndarray:
    stored = load()
    is_unsigned = as_text(facts.get("_Unsigned", [""])[0]).lower() == "true"
    kind = stored.dtype.str.replace("i", "u") if is_unsigned else stored.dtype
    numbers = {name: one for name, one in facts.items() if one.dtype.kind in "iuf" and len(one)}

    def packed(*names: str) -> list[np.ndarray]:
        return [numbers[name].astype(stored.dtype).view(kind) for name in names if name in numbers]

    def piece(rows: slice) -> np.ndarray:
        values = stored[rows].view(kind)
        found = values.astype(np.promote_types(kind, np.float32))
        if numbers.keys() & _OF_PACKING:
            scale, offset = numbers.get("scale_factor", [1])[0], numbers.get("add_offset", [0])[0]
            found = values * np.float64(scale) + offset
        for marks in packed("_FillValue", "missing_value"):
            found[np.isin(values, marks)] = np.nan
        # Limits of another type than the stored values are those of the unpacked ones.
        for name, end, is_beyond in _LIMITS:
            if name in numbers and numbers[name].dtype.kind == stored.dtype.kind:
                found[is_beyond(values, packed(name)[0][end])] = np.nan
            elif name in numbers:
                found[is_beyond(found, numbers[name][end])] = np.nan
        return found

    return stacked(map(piece, row_chunks(*stored.shape)))


_LIMITS = (
    *((name, 0, np.less) for name in ("valid_range", "valid_min")),
    *((name, -1, np.greater) for name in ("valid_range", "valid_max")),
)
