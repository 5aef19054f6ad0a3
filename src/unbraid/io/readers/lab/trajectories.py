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
from unbraid.data.clocks import unrounded
from unbraid.data.spool import stacked
from unbraid.io.extras import extra
from unbraid.io.formats import LAMMPS_DUMPS
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.lab.molecules import Distances
from unbraid.io.tables.sheet import Column, Sheet, array_sheet, parsing

WITH_TOPOLOGY = (".pdb", ".gro", ".xyz", ".gsd")
_EXAMPLE = '--select "name CA"'


def read_trajectory(path: Path, options: ReadOptions) -> Sheet:
    """One frame at a time is in memory."""
    if options.topology is None and not (_format(path) or path.suffix.lower() in WITH_TOPOLOGY):
        raise InputError(
            f"{path} holds positions but does not name its atoms. Give the file that does, as in "
            f"--topology protein.pdb {_EXAMPLE}."
        )
    topology = Path(options.topology or path)
    if not topology.is_file():
        raise InputError(f"{topology} does not exist. Check the path after --topology.")
    library, stamps = extra("MDAnalysis", "md", path), list[float]()
    with warnings.catch_warnings(action="ignore"):  # of what it has to guess
        with parsing(topology, "topology"):
            universe = library.Universe(str(topology), topology_format=_format(topology))
        with parsing(path, "trajectory"):
            _load(universe, path, topology)
            atoms, frames = _selected(universe, path, options.select), universe.trajectory
            # LAMMPS and HOOMD count steps, and their units are the user's choice.
            counts_steps = bool(_format(path)) or path.suffix.lower() == ".gsd"
            is_timed = bool({"time", "dt"} & frames.ts.data.keys()) and not counts_steps
            lists_all_bonds = topology.suffix.lower() != ".pdb"
            distances = Distances(
                extra("MDAnalysis.lib.distances", "md", path), atoms, lists_all_bonds
            )

            def rows() -> Iterator[np.ndarray]:
                for frame in frames:
                    stamps.append(frame.data["step"] if counts_steps else frame.time)
                    yield distances(frame).astype(np.float32)[None]

            values, declared = stacked(rows()), len(frames)
            frames.close()
    notes = [f"{path}: the {values.shape[1]:,} distances between {len(atoms)} atoms."]
    if len(values) < declared:
        notes.append(f"{path} is cut short: {len(values)} of its {declared} frames can be read.")
    pairs = [f"d_{one}-{other}" for one, other in combinations(_names(atoms), 2)]
    sheet, times = array_sheet(str(path), values, pairs), np.array(stamps)
    clock = Column("frame", np.arange(len(values)), is_index=True, beside=True)
    if counts_steps and np.ptp(times) > 0:
        clock = replace(clock, name="step", values=times)
    elif is_timed and np.ptp(times) > 0:
        is_single = (times.astype(np.float32) == times).all()  # as in XTC
        times = unrounded(times.astype(np.float32)) if is_single else times
        clock = Column("time_ps", times.round(6), beside=True)
    columns = [replace(column, unit="" if counts_steps else "Å") for column in sheet.columns]
    return replace(sheet, columns=[*columns, clock], notes=notes, typed=True)


def _format(path: Path) -> str | None:
    """Where MDAnalysis does not know the usual name."""
    return "LAMMPSDUMP" if path.name.lower().removesuffix(".gz").endswith(LAMMPS_DUMPS) else None


def _load(universe: Any, path: Path, topology: Path) -> None:
    try:
        universe.load_new(str(path), format=_format(path))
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
