"""Reading HDF5 files, and so NWB."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.io.archives import Entry, read_archive
from unbraid.io.request import Request
from unbraid.io.sheet import Sheet, parsing
from unbraid.io.spool import is_large, spool

_DEEPEST = 32


def read_hdf5(path: Path, request: Request) -> Sheet:
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        entries = {}
        for name, node in walk(file):
            if isinstance(node, h5py.Dataset) and node.shape:
                is_text = h5py.check_string_dtype(node.dtype) is not None
                if is_text or node.dtype.kind != "O":  # not references or ragged rows
                    dtype = np.dtype(f"S{node.dtype.itemsize}") if is_text else node.dtype
                    entries[name] = Entry(node.shape, dtype, partial(load, path, node), not is_text)
        return read_archive(path, entries, request)


def walk(group: Any, prefix: str = "", seen: set[Any] | None = None) -> Iterator[tuple[str, Any]]:
    """Groups and datasets under their paths. Links into other files are not followed."""
    seen = {group.id} if seen is None else seen
    for name in group:
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.SoftLink):
            node = _linked(group, link.path)
        else:
            node = group[name] if isinstance(link, h5py.HardLink) else None
        if node is None:
            continue
        yield prefix + name, node
        is_new = isinstance(node, h5py.Group) and node.id not in seen
        if is_new and isinstance(link, h5py.HardLink) and prefix.count("/") < _DEEPEST:
            seen.add(node.id)
            yield from walk(node, f"{prefix}{name}/", seen)


def _linked(group: Any, target: str) -> Any:
    """NWB shares time stamps through soft links. None unless the way there is all hard links."""
    node = group.file if target.startswith("/") else group
    for part in filter(None, target.split("/")):
        if not isinstance(node, h5py.Group):
            return None
        if not isinstance(node.get(part, getlink=True), h5py.HardLink):
            return None
        node = node[part]
    return node


def load(path: Path, dataset: Any) -> np.ndarray:
    label = f"{path}, array {dataset.name!r}"
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{label} is stored in other files, which are not opened. Give those.")
    on_disk = dataset.dtype.kind in "biuf" and is_large(*dataset.shape)
    for shape, stays in ((dataset.shape, on_disk), (dataset.chunks or (), False)):
        check_declared(label, shape, dataset.dtype.itemsize, path.stat().st_size, stays)
    return mapped(dataset) if on_disk else dataset[()]


def mapped(dataset: Any) -> np.ndarray:
    """Where it lies, if it lies in one piece. Otherwise unpacked into a temporary file."""
    is_plain = isinstance(dataset, h5py.Dataset) and dataset.file.driver in ("sec2", "windows")
    if is_plain and dataset.file.mode == "r" and (offset := dataset.id.get_offset()) is not None:
        return np.memmap(dataset.file.filename, dataset.dtype, "r", offset, dataset.shape)
    return spool(np.asarray(dataset[rows]) for rows in row_chunks(*dataset.shape))
