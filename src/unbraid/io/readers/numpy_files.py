"""Reading .npy and .npz files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from unbraid._checks import as_real_array, quoted
from unbraid._errors import InputError
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.archives import Entry, load_entry, read_archive
from unbraid.io.tables.sheet import Sheet, array_sheet, parsing, transposed


def read_npy(path: Path, options: ReadOptions) -> Sheet:
    array = mapped_array(path)
    return array_sheet(str(path), transposed(str(path), array) if options.transpose else array)


def read_npz(path: Path, options: ReadOptions) -> Sheet:
    with _entries(path) as entries:
        return read_archive(path, entries, options)


def mapped_array(path: Path) -> np.ndarray:
    """Mapped, not loaded, so no limit on the number of values applies."""
    with parsing(path, ".npy"), path.open("rb") as file:
        _check_header(str(path), file, path.stat().st_size)
        return np.lib.format.open_memmap(path, mode="r")


def read_arrays(path: Path, names: Sequence[str], optional: Sequence[str]) -> dict[str, np.ndarray]:
    """Arrays of numbers in an .npz file, by their exact names."""
    with _entries(path) as entries:
        if missing := [name for name in names if name not in entries]:
            raise InputError(f"{path} lacks {quoted(missing)}. It has {quoted(entries)}.")
        return {
            name: as_real_array(load_entry(path, name, entries[name]), f"{path}, array {name!r}")
            for name in (*names, *optional)
            if name in entries
        }


@contextmanager
def _entries(path: Path) -> Iterator[dict[str, Entry]]:
    with parsing(path, ".npz"), zipfile.ZipFile(path) as archive:

        def load(member: zipfile.ZipInfo) -> np.ndarray:
            with archive.open(member) as file:
                _check_header(f"{path}, array {member.filename[:-4]!r}", file, member.file_size)
                file.seek(0)
                return np.lib.format.read_array(file, allow_pickle=False)

        entries = {}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    entries[member.filename[:-4]] = Entry(*_header(file), partial(load, member))
        yield entries


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _check_header(label: str, file: IO[bytes], n_bytes: int) -> None:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError(
            f"{label} holds Python objects, and loading those could run code. Save plain numbers "
            "instead, as with array.astype(float)."
        )
    if math.prod(shape) * dtype.itemsize > n_bytes:
        raise InputError(
            f"{label} declares the shape {shape}, too large for its {n_bytes:,} bytes. It is "
            "damaged or cut short. Copy or save it again."
        )
