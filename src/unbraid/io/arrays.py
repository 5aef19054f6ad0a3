"""Reading .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from unbraid._checks import as_real_array, check_finite, check_lengths, quoted
from unbraid._errors import InputError
from unbraid.io.stamps import is_time_name
from unbraid.io.table import Chooser, Table, check_distinct, numbered

# What NumPy, its header parser and zipfile raise on a damaged file.
_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    TokenError,
    MemoryError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_npy(path: Path, choose: Chooser) -> Table:
    with _reading(path):
        array = np.lib.format.open_memmap(path, mode="r")
    return _table(path, str(path), array, None, choose)


def read_npz(path: Path, choose: Chooser, key: str | None, lengths: str | None) -> Table:
    """The array ``key``, with names from an array "columns" and times from one called "time..."."""
    with path.open("rb") as file, _reading(path), np.lib.npyio.NpzFile(file) as archive:
        shapes = {name: _shape(archive, name) for name in archive.files}
        key = _only_table(path, shapes) if key is None else key
        for flag, name in (("--key", key), ("--lengths", lengths)):
            if name is not None and name not in shapes:
                raise InputError(f"{path} has no array {name!r} for {flag}. {_listing(shapes)}")
        array, names = archive[key], None
        if array.ndim == 2 and shapes.get("columns") == array.shape[1:]:
            names = _names(archive)
        table = _table(path, f"{path}, array {key!r},", array, names, choose)
        stamps = {
            name: archive[name]
            for name, shape in shapes.items()
            if name != key and is_time_name(name) and shape == array.shape[:1]
        }
        counts = None if lengths is None else archive[lengths]
    notes = list(table.notes)
    if counts is None and "lengths" in shapes:
        notes.append(
            f"{path} is read as one recording. If its array 'lengths' splits it into several, "
            "add --lengths lengths."
        )
    split = None if counts is None else check_lengths(counts, len(array), f"{path}: {lengths!r}")
    return replace(table, stamps=stamps, lengths=split, key=key, notes=notes)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if "object" in str(error).lower():
            raise InputError(
                f"{path} holds Python objects, and loading those could run code. Save plain "
                "numbers instead, as with array.astype(float)."
            ) from None
        raise InputError(
            f"{path} is damaged or is no {path.suffix} file ({error}). Copy or save it again."
        ) from None


def _shape(archive: Any, name: str) -> tuple[int, ...] | None:
    """From the member's header alone; None for Python objects and what is no array."""
    if f"{name}.npy" not in archive.zip.namelist():
        return None
    with archive.zip.open(f"{name}.npy") as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return None if dtype.hasobject else shape


def _names(archive: Any) -> list[str] | None:
    names = archive["columns"]
    return names.astype(str).tolist() if names.dtype.kind in "US" else None


def _only_table(path: Path, shapes: dict[str, tuple[int, ...] | None]) -> str:
    tables = [name for name, shape in shapes.items() if shape is None or len(shape) > 1]
    candidates = tables or list(shapes)
    if len(candidates) != 1:
        raise InputError(f"{path}: say which array to read with --key. {_listing(shapes)}")
    return candidates[0]


def _listing(shapes: dict[str, tuple[int, ...] | None]) -> str:
    described = (f"{name!r} {'(no plain array)' if s is None else s}" for name, s in shapes.items())
    return f"It holds {', '.join(described) or 'nothing'}."


def _table(path: Path, label: str, array: Any, names: list[str] | None, choose: Chooser) -> Table:
    values = as_real_array(array, label)
    if values.ndim not in (1, 2) or values.size == 0:
        raise InputError(
            f"{label} has shape {values.shape}, but must be (time, channels) and not empty. Join "
            "trials end to end in an .npz file, and give their lengths with --lengths."
        )
    values, notes = values.reshape(len(values), -1), []
    if names is not None:
        check_distinct(path, names)
    present = names or numbered(values.shape[1])
    chosen = choose(path, present, names is not None) or present
    if chosen != present:
        values = values[:, [present.index(name) for name in chosen]]
        names = names and chosen
    if len(chosen) < len(present):
        notes.append(f"{path}: left out {quoted(n for n in present if n not in chosen)}.")
    check_finite(values, label, names)
    return Table(path, values, names, notes=notes)
