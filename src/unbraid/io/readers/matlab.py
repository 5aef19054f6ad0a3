"""Reading MATLAB files. Version 7.3 is HDF5 with the axes reversed; both give MATLAB's shapes."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import hdf5
from unbraid.io.readers.archives import Entry, load_entry, read_archive
from unbraid.io.readers.lab import suite2p
from unbraid.io.tables.sheet import Sheet, as_text, parsing

_TYPES = {"double": "f8", "single": "f4", "logical": "u1", "sparse": "f8"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_LOAD = """
import pickle, sys, scipy.io
_, path, name = sys.argv
pickle.dump(scipy.io.loadmat(path, variable_names=[name])[name], sys.stdout.buffer)
"""


def read_matlab(path: Path, options: ReadOptions) -> Sheet:
    with parsing(path, "MATLAB"):
        if not h5py.is_hdf5(path):
            return _sheet(path, dict(_old_entries(path)), options)
        with h5py.File(path, "r") as file:
            return _sheet(path, dict(_new_entries(path, file)), options)


def _sheet(path: Path, entries: dict[str, Entry], options: ReadOptions) -> Sheet:
    """suite2p's Fall.mat is known by its arrays."""
    if not ({"F", "Fneu", "iscell"} <= entries.keys() and options.key in (None, *suite2p.KEYS)):
        return read_archive(path, entries, options)

    @cache
    def load(name: str) -> np.ndarray:
        if name not in entries:
            raise InputError(f"{path} lacks {name!r}. Save it again from suite2p.")
        return load_entry(path, name, entries[name])

    places = {
        x: f"ops/{group}{x}"
        for x in suite2p.SETTINGS
        for group in ("", "extraction/")
        if f"ops/{group}{x}" in entries
    }
    settings = {
        name: load(place) for name, place in places.items() if 0 not in entries[place].shape
    }
    plane = suite2p.Plane("", load, settings, load("iscell"))
    return suite2p.cells_sheet(str(path), [plane], options.key or "F")


def _entry(shape: tuple[int, ...], dtype: Any, load: Callable[[], Any]) -> Entry:
    """MATLAB has no arrays of one dimension, so a row or a column stands for one."""
    if len(shape) == 2 and 1 in shape:
        shape = (shape[0] * shape[1],)

    def dense() -> np.ndarray:
        array = load()
        if scipy.sparse.issparse(array):
            array.check_format(full_check=True)  # toarray trusts the indices
            array = array.toarray()
        return array.reshape(shape)

    return Entry(tuple(map(int, shape)), np.dtype(dtype), dense)


def _old_entries(path: Path) -> Iterator[tuple[str, Entry]]:
    def load(name: str) -> Any:
        # Some damage crashes SciPy's reader, and not every time. So it runs in another process.
        command = [sys.executable, "-P", "-c", _LOAD, str(path), name]
        loaded = subprocess.run(command, capture_output=True)
        if loaded.returncode:
            raise ValueError(f"{name!r} cannot be decoded")
        return pickle.loads(loaded.stdout)  # written by _LOAD, and no part of the user's file

    for name, shape, kind in _variables(path):
        if kind in _TYPES and not name.startswith("__"):
            yield name, _entry(shape, _TYPES[kind], partial(load, name))
        elif kind == "struct" and shape == (1, 1):
            yield from _fields(name, load(name))


def _variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """`whosmat` fails at a string, a datetime or a table, and then gets each variable alone."""
    with suppress(TypeError):
        return scipy.io.whosmat(path)
    found = []
    with path.open("rb") as file:
        for _, alone in scipy.io.matlab.varmats_from_mat(file):
            with suppress(TypeError):
                found += scipy.io.whosmat(alone)
    return found


def _fields(name: str, value: Any) -> Iterator[tuple[str, Entry]]:
    if not hasattr(value, "dtype"):
        return
    if value.dtype.names and value.shape == (1, 1):
        for field in value.dtype.names:
            yield from _fields(f"{name}/{field}", value[field][0, 0])
    elif value.dtype.kind in "biufc":
        yield name, _entry(value.shape, value.dtype, lambda: value)


def _new_entries(path: Path, file: Any) -> Iterator[tuple[str, Entry]]:
    def transposed(dataset: Any) -> np.ndarray:
        array = hdf5.load(path, dataset).T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    def sparse(group: Any, shape: tuple[int, int]) -> Any:
        check_declared(str(path), shape, 8, path.stat().st_size)
        parts = dict(hdf5.walk(group))
        data, rows, starts = (hdf5.load(path, parts[part]) for part in ("data", "ir", "jc"))
        return scipy.sparse.csc_array((data, rows.astype(int), starts.astype(int)), shape)

    for name, node in hdf5.walk(file):
        kind = as_text(node.attrs.get("MATLAB_class"))
        if name.startswith("#") or kind not in _TYPES or "MATLAB_empty" in node.attrs:
            continue
        if isinstance(node, h5py.Dataset):
            yield name, _entry(node.shape[::-1], _TYPES[kind], partial(transposed, node))
        elif "MATLAB_sparse" in node.attrs:
            shape = int(node.attrs["MATLAB_sparse"]), len(dict(hdf5.walk(node))["jc"]) - 1
            yield name, _entry(shape, _TYPES[kind], partial(sparse, node, shape))
