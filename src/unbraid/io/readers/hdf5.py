"""Reading HDF5 files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.data.spool import is_large, mapped
from unbraid.io.extras import extra
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.archives import Entry, read_archive
from unbraid.io.readers.netcdf import described
from unbraid.io.tables.sheet import Sheet, as_text, parsing

_DEEPEST = 32


def read_hdf5(path: Path, options: ReadOptions) -> Sheet:
    with parsing(path, "HDF5"), h5py.File(path, "r") as file:
        return read_arrays(path, file, options)


def read_arrays(path: Path, file: Any, options: ReadOptions) -> Sheet:
    entries = {}
    for name, node in walk(file):
        if isinstance(node, h5py.Dataset) and (node.shape or node.dtype.kind in "iuf"):
            is_text = h5py.check_string_dtype(node.dtype) is not None
            if node.shape is not None and (is_text or node.dtype.kind != "O"):  # not references
                dtype = np.dtype(f"S{node.dtype.itemsize}") if is_text else node.dtype
                entry = Entry(node.shape, dtype, partial(load, path, node), not is_text)
                entries[name] = described(entry, node.attrs, _axes(node))
    return read_archive(path, entries, options)


def _axes(dataset: Any) -> tuple[str, ...]:
    """The names of netCDF's dimensions."""
    scales = dataset.dims if "DIMENSION_LIST" in dataset.attrs else ()
    return tuple(axis[0].name.rpartition("/")[2] if len(axis) else "" for axis in scales)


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
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            needs = f"{label} is compressed by the plugin filter {code} ({as_text(name)[:20]})"
            extra("hdf5plugin", "hdf5", needs)  # which registers its filters as it is imported
            if not h5py.h5z.filter_avail(code):
                raise InputError(f"{needs}. Set HDF5_PLUGIN_PATH to it, or save it with gzip.")
    on_disk = dataset.dtype.kind in "biuf" and is_large(*dataset.shape)
    for shape, stays in ((dataset.shape, on_disk), (dataset.chunks or (), False)):
        check_declared(label, shape, dataset.dtype.itemsize, path.stat().st_size, stays)
    return mapped(dataset) if on_disk else dataset[()]
