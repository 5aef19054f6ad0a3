"""Reading molecular trajectories through MDAnalysis, as the distances between selected atoms."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid._limits import MOST_CHANNELS, MOST_VALUES
from unbraid.data.spool import stacked
from unbraid.io.extras import extra
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, array_sheet, parsing

WITH_TOPOLOGY = (".pdb", ".gro", ".xyz", ".gsd", ".lammpsdump")
_EXAMPLE = '--select "name CA"'


def read_trajectory(path: Path, options: ReadOptions) -> Sheet:
    """Each distance is to the nearest periodic image. One frame at a time is in memory."""
    if options.topology is None and path.suffix.lower() not in WITH_TOPOLOGY:
        raise InputError(
            f"{path} holds positions but does not name its atoms. Give the file that does, as in "
            f"--topology protein.pdb {_EXAMPLE}."
        )
    topology = Path(options.topology or path)
    if not topology.is_file():
        raise InputError(f"{topology} does not exist. Check the path after --topology.")
    library, times = extra("MDAnalysis", "md", path), list[float]()
    distances = extra("MDAnalysis.lib.distances", "md", path).self_distance_array
    with warnings.catch_warnings(action="ignore"):  # of what it guesses, none of which is used
        with parsing(topology, "topology"):
            universe = library.Universe(str(topology), to_guess=())
        with parsing(path, "trajectory"):
            _load(universe, path, topology)
            atoms, frames = _selected(universe, path, options.select), universe.trajectory
            is_timed, sides = bool({"time", "dt"} & frames.ts.data.keys()), [np.inf]

            def rows() -> Iterator[np.ndarray]:
                for frame in frames:
                    times.append(frame.time)
                    box = frame.dimensions
                    # A PDB file without a box states a cube of 1 Å.
                    box = box if box is not None and box[:3].min() > 1 else None
                    sides[0] = sides[0] if box is None else min(sides[0], box[:3].min())
                    yield distances(atoms.positions, box).astype(np.float32)[None]

            values, declared = stacked(rows()), len(frames)
            frames.close()
    notes = [f"{path}: the {values.shape[1]:,} distances between {len(atoms)} atoms."]
    if len(values) < declared:
        notes.append(f"{path} is cut short: {len(values)} of its {declared} frames can be read.")
    if values[:: 1 + len(values) // 100].max() > sides[0] / 2:
        notes.append(
            f"{path}: some atoms are over half the box apart. Their distance is to the nearest "
            "periodic image, which may be another copy of the molecule."
        )
    pairs = [f"d_{one}-{other}" for one, other in combinations(_names(atoms), 2)]
    sheet = array_sheet(str(path), values, pairs)
    clock = Column("time_ps", np.round(times, 6), beside=True)
    numbers = Column("frame", np.arange(len(values)), is_index=True, beside=True)
    columns = [replace(column, unit="Å") for column in sheet.columns]
    columns.append(clock if is_timed and np.ptp(times) > 0 else numbers)
    return replace(sheet, columns=columns, notes=notes, typed=True)


def _load(universe: Any, path: Path, topology: Path) -> None:
    try:
        universe.load_new(str(path))
    except ValueError as error:
        if "atoms" not in str(error):
            raise
        raise InputError(
            f"{path} and {topology} differ in their number of atoms. Give the topology of just "
            f"the atoms that were saved. {' '.join(str(error).split())}"
        ) from None


def _selected(universe: Any, path: Path, selection: str | None) -> Any:
    if selection is None:
        raise InputError(
            f"{path} has {len(universe.atoms):,} atoms. Choose those whose distances are to be the "
            f"channels, as in {_EXAMPLE}."
        )
    try:
        atoms = universe.select_atoms(selection)
    except Exception as error:  # its parser has no one kind of error
        raise InputError(
            f"--select {selection!r} is no selection of MDAnalysis for {path} ({error}). An "
            f"example is {_EXAMPLE}."
        ) from None
    n_pairs, n_frames = len(atoms) * (len(atoms) - 1) // 2, len(universe.trajectory)
    if n_pairs == 0:
        raise InputError(f"{path}: --select {selection!r} has {len(atoms)} atoms. Take 2 or more.")
    if n_pairs > MOST_CHANNELS or n_pairs * n_frames > MOST_VALUES:
        raise InputError(
            f"{path}: --select {selection!r} has {len(atoms):,} atoms, which make {n_pairs:,} "
            f"distances in each of {n_frames:,} frames. The limits are {MOST_CHANNELS:,} channels "
            f"and {MOST_VALUES:,} values. Select fewer atoms."
        )
    return atoms


def _names(atoms: Any) -> list[str]:
    """As in ALA2:CA; with each atom's index too, if several would have one name."""
    names = [
        f"{getattr(atom, 'resname', '')}{getattr(atom, 'resid', '')}:{getattr(atom, 'name', '')}"
        for atom in atoms
    ]
    numbered = [f"{name}:{atom.index}" for name, atom in zip(names, atoms, strict=True)]
    return names if len(set(names)) == len(names) else numbered
