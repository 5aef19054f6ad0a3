"""Reading suite2p's output: the accepted cells, with their neuropil subtracted."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unbraid._checks import check_choice, row_chunks
from unbraid._errors import InputError
from unbraid.data.spool import stacked
from unbraid.io.folders import natural_order
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.numpy_files import mapped_array
from unbraid.io.readers.pickles import plain_content
from unbraid.io.tables.sheet import Sheet, array_sheet, parsing, time_column

NEUROPIL = 0.7  # suite2p's own default for the share that is subtracted
KEYS = ("F", "spks", "Fneu")
SETTINGS = ("fs", "neucoeff", "neuropil_coefficient", "frames_per_folder")
FILES = (*KEYS, "iscell", "ops", "db", "settings")  # that are read, each as .npy


class Plane(NamedTuple):
    name: str
    load: Callable[[str], np.ndarray]  # by suite2p's names
    settings: Mapping[str, Any]
    iscell: np.ndarray  # for each region, whether it is accepted, and the classifier's probability


def planes_in(folder: Path) -> list[Path]:
    """Of a plane's folder, of suite2p's, or of the one that holds that. A plane that was skipped as
    flyback has no traces, and nor may the combined view."""
    if folder.name == "combined" and not (folder / "F.npy").exists():
        folder = folder.parent
    places = [*folder.glob("plane[0-9]*/"), *folder.glob("suite2p/plane[0-9]*/")]
    found = [x for x in (folder, *places) if (x / "F.npy").exists() or (x / "iscell.npy").exists()]
    return [folder] if folder in found else sorted(found, key=natural_order)


def read_suite2p(path: Path, options: ReadOptions) -> Sheet:
    """``path`` is a folder, or one of the files of traces."""
    folders, key = (planes_in(path), "F") if path.is_dir() else ([path.parent], path.stem)
    top = folders[0].absolute().parent
    every = (
        [_plane(one) for one in planes_in(top)]
        if folders[0].absolute().name.startswith("plane")
        else []
    )
    planes, notes = [_plane(one) for one in folders], []
    if every and (view := top / "combined" / "iscell.npy").is_file():
        combined, ends = mapped_array(view), np.cumsum([len(one.iscell) for one in every])
        if len(combined) == ends[-1]:
            parts = dict(
                zip((one.name for one in every), np.split(combined, ends[:-1]), strict=True)
            )
            planes = [one._replace(iscell=_curated(one.iscell, parts[one.name])) for one in planes]
        elif len(combined) > ends[-1] and len(planes) > 1 and view.with_stem("F").exists():
            planes = [_plane(view.parent)]  # where regions have been merged or drawn
            notes.append(f"{path}: reading {view.parent}, which has more regions than the planes.")
        else:
            notes.append(f"{view} is of other regions than the planes have, and is not used.")
    if len(folders) > 1 and (skipped := len([*top.glob("plane[0-9]*/")]) - len(folders)):
        notes.append(f"{path}: passed over {skipped} planes without traces, such as flyback.")
    sheet = cells_sheet(str(path), planes, options.key or key)
    return replace(sheet, notes=sheet.notes + notes)


def _plane(folder: Path) -> Plane:
    def load(name: str) -> np.ndarray:
        if not (folder / f"{name}.npy").is_file():
            raise InputError(f"{folder} lacks {name}.npy. Copy suite2p's whole folder.")
        return mapped_array(folder / f"{name}.npy")

    return Plane(folder.absolute().name, load, dict(_settings(folder)), load("iscell"))


def _curated(own: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """suite2p saves a curation only where it was made. The combined view's counts, unless that is
    as the classifier left it while the plane's own is not."""

    def is_untouched(iscell: np.ndarray) -> bool:
        is_cell, chance = iscell.reshape(len(iscell), -1)[:, [0, -1]].T
        return bool(chance[is_cell != 0].min(initial=2) > chance[is_cell == 0].max(initial=-1))

    return own if is_untouched(in_view) and not is_untouched(own) else in_view


def cells_sheet(label: str, planes: list[Plane], key: str) -> Sheet:
    check_choice(f"{label}: --key", key, KEYS)
    traces, names, sessions = [], [], []
    for plane in planes:
        own, accepted, settings = plane.load(key), plane.iscell, plane.settings
        neuropil = plane.load("Fneu") if key == "F" else own
        if own.ndim != 2 or neuropil.shape != own.shape or len(accepted) != len(own):
            raise InputError(
                f"{label}: the traces have shape {own.shape}, their neuropil {neuropil.shape} and "
                f"iscell {accepted.shape}. Give the files of one run of suite2p."
            )
        cells = np.flatnonzero(accepted.reshape(len(own), -1)[:, 0])
        share = settings.get("neuropil_coefficient", settings.get("neucoeff", NEUROPIL))
        traces.append((own, neuropil, cells, np.float32(np.squeeze(share) * (key == "F"))))
        names += [f"{plane.name}_" * (len(planes) > 1) + f"cell_{cell}" for cell in cells]
        sessions.append(_sessions(label, plane, own))
    if not names:
        raise InputError(f"{label}: no region is accepted as a cell. Choose some in suite2p.")
    # The last volume of each session may lack some planes.
    sessions = sessions if len(set(map(len, sessions))) == 1 else [[sum(one)] for one in sessions]
    lengths = np.min(sessions, axis=0)
    frames = [
        np.concatenate(
            [
                end - size + np.arange(n)
                for end, size, n in zip(np.cumsum(one), one, lengths, strict=True)
            ]
        )
        for one in sessions
    ]
    values = stacked(
        np.vstack(
            [
                f[np.ix_(c, at[rows])] - k * n[np.ix_(c, at[rows])]
                for (f, n, c, k), at in zip(traces, frames, strict=True)
            ]
        ).T.copy()
        for rows in row_chunks(len(frames[0]), len(names))
    )
    subtracted = f", less {traces[0][3]:g} times their neuropil" * (key == "F")
    n_regions, rate = (
        sum(len(one.iscell) for one in planes),
        np.squeeze(planes[0].settings.get("fs", 0)).item(),
    )
    notes = [f"{label}: {key} of the {len(names)} cells among {n_regions} regions{subtracted}."]
    if max(own.shape[1] for own, *_ in traces) > len(values):
        notes.append(f"{label}: cut to the {len(values)} frames that all planes have.")
    notes += [f"{label}: suite2p has joined {len(lengths)} sessions."] * (len(lengths) > 1)
    sheet = array_sheet(label, values, names)
    stamps = [time_column(frames[0] / rate)] if rate > 0 else []
    return replace(
        sheet,
        columns=sheet.columns + stamps,
        lengths=lengths[lengths > 0].tolist(),
        stated_rate=rate if rate > 0 else None,
        notes=notes,
        key=key,
        typed=True,
    )


def unpadded_length(fluorescence: np.ndarray) -> int:
    """Of (regions, frames). Where suite2p joins planes, it fills the shorter ones up with zeros."""
    length, is_lit = fluorescence.shape[1], fluorescence[:, :10].all(1)
    while length > 10 and (is_lit & (fluorescence[:, length - 1] == 0)).any():
        length -= 1
    return length


def _sessions(label: str, plane: Plane, traces: np.ndarray) -> list[int]:
    """The frames of each folder of images that went into a plane."""
    with suppress(InputError):  # deconvolved traces may have been copied alone
        traces = plane.load("F") if plane.load("F").shape == traces.shape else traces
    length = unpadded_length(traces) if traces.any() else traces.shape[1]
    stated = np.ravel(plane.settings.get("frames_per_folder", length)).astype(int)
    if len(stated) > 1 and abs(stated.sum() - length) > len(stated):
        raise InputError(
            f"{label}: frames_per_folder adds up to {stated.sum()}, but the traces have {length} "
            "frames. Give the files of one run of suite2p."
        )
    return [*stated[:-1].tolist(), length - stated[:-1].sum().item()]


def _settings(folder: Path) -> Iterator[tuple[str, Any]]:
    """suite2p 1 has them in two files, and in groups; earlier ones in ops.npy."""
    for path in filter(Path.is_file, (folder / f"{n}.npy" for n in ("ops", "db", "settings"))):
        with parsing(path, "suite2p"), path.open("rb") as file:
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
            (content,) = plain_content(file)
            for group in (content, content.get("extraction", {})):
                own = ((name, np.asarray(group.get(name))) for name in SETTINGS)
                yield from (
                    (name, one) for name, one in own if one.dtype.kind in "iuf" and one.size
                )
