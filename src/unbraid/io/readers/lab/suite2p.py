"""Reading suite2p's output: the accepted cells, with their neuropil subtracted."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid._checks import check_choice, row_chunks
from unbraid._errors import InputError
from unbraid.data.spool import stacked
from unbraid.io.folders import natural_order
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.numpy_files import mapped_array
from unbraid.io.readers.pickled_literals import literals
from unbraid.io.tables.sheet import Sheet, array_sheet, time_column

NEUROPIL = 0.7  # suite2p's own default for the share that is subtracted
KEYS = ("F", "spks", "Fneu")


class Plane(NamedTuple):
    name: str
    load: Callable[[str], np.ndarray]  # by suite2p's names
    settings: Mapping[str, float]


def planes_in(folder: Path) -> list[Path]:
    """Of a plane's folder, of suite2p's, or of the one that holds that."""
    if (folder / "F.npy").exists() or (folder / "iscell.npy").exists():
        return [folder]
    planes = [*folder.glob("plane[0-9]*/"), *folder.glob("suite2p/plane[0-9]*/")]
    is_suite2p = any((one / "F.npy").exists() or (one / "iscell.npy").exists() for one in planes)
    return sorted(planes, key=natural_order) if is_suite2p else []


def read_suite2p(path: Path, options: ReadOptions) -> Sheet:
    """``path`` is a folder, or one of the files of traces."""

    def plane(folder: Path) -> Plane:
        def load(name: str) -> np.ndarray:
            if not (folder / f"{name}.npy").is_file():
                raise InputError(f"{folder} lacks {name}.npy. Copy suite2p's whole folder.")
            return mapped_array(folder / f"{name}.npy")

        return Plane(folder.name, load, _settings(folder))

    folders, key = (planes_in(path), "F") if path.is_dir() else ([path.parent], path.stem)
    return cells_sheet(str(path), [plane(one) for one in folders], options.key or key)


def cells_sheet(label: str, planes: list[Plane], key: str) -> Sheet:
    check_choice(f"{label}: --key", key, KEYS)
    traces, names, n_regions = [], [], 0
    for plane in planes:
        own, accepted = plane.load(key), plane.load("iscell")
        neuropil = plane.load("Fneu") if key == "F" else own
        if own.ndim != 2 or neuropil.shape != own.shape or len(accepted) != len(own):
            raise InputError(
                f"{label}: the traces have shape {own.shape}, their neuropil {neuropil.shape} and "
                f"iscell {accepted.shape}. Give the files of one run of suite2p."
            )
        cells, n_regions = (
            np.flatnonzero(accepted.reshape(len(own), -1)[:, 0]),
            n_regions + len(own),
        )
        traces.append(
            (own, neuropil, cells, plane.settings.get("neucoeff", NEUROPIL) * (key == "F"))
        )
        names += [f"{plane.name}_" * (len(planes) > 1) + f"cell_{cell}" for cell in cells]
    if not names:
        raise InputError(f"{label}: no region is accepted as a cell. Choose some in suite2p.")
    lengths = [own.shape[1] for own, *_ in traces]  # the last volume may lack some planes
    values = stacked(
        np.hstack([(f[c, rows] - np.float32(share) * n[c, rows]).T for f, n, c, share in traces])
        for rows in row_chunks(min(lengths), len(names))
    )
    subtracted = f", less {traces[0][3]:g} times their neuropil" * (key == "F")
    notes = [f"{label}: {key} of the {len(names)} cells among {n_regions} regions{subtracted}."]
    if max(lengths) > min(lengths):
        notes.append(f"{label}: all planes are cut to the {min(lengths)} frames of the shortest.")
    sheet, rate = array_sheet(label, values, names), planes[0].settings.get("fs")
    stamps = [time_column(np.arange(len(values)) / rate)] if rate else []
    columns = sheet.columns + stamps
    return replace(sheet, columns=columns, stated_rate=rate, notes=notes, key=key, typed=True)


def _settings(folder: Path) -> dict[str, float]:
    """The rate and the neuropil's share, if the pickled settings have them as plain numbers."""
    found = {}
    for path in filter(Path.is_file, (folder / "settings.npy", folder / "ops.npy")):
        with suppress(ValueError), path.open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            for name, value in pairwise(literals(file.read())):
                name = "neucoeff" if name == "neuropil_coefficient" else name
                if name in ("fs", "neucoeff") and isinstance(value, int | float) and value >= 0:
                    found[str(name)] = float(value)
    return found
