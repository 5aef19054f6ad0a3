"""Distances in a periodic box: within a molecule once it is whole, else to the nearest image."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial.distance import pdist

LONGEST_BOND = 4.8  # Å, so that neighbouring alpha carbons and coarse beads count as bonded
_ATOMS_BEFORE, _FRAMES_COMPARED = 32, 8


class Distances:
    """Between all pairs of some atoms. ``library`` is MDAnalysis's module of distances."""

    def __init__(self, library: Any, atoms: Any, lists_all_bonds: bool) -> None:
        self._library, self._atoms, universe = library, atoms, atoms.universe
        bonds = universe.bonds.indices if hasattr(universe, "bonds") else np.empty((0, 2), int)
        if not (lists_all_bonds and len(bonds)):
            bonds = np.r_[bonds, self._lasting_neighbours(universe.atoms[: atoms.ix.max() + 1])]
        count = len(universe.atoms)
        graph = sparse.csr_matrix((np.ones(len(bonds)), tuple(bonds.T)), (count, count))
        molecules = connected_components(graph, directed=False)[1][atoms.ix]
        self._is_within = pdist(molecules[:, None]) == 0
        # Each atom is reached along bonds from the first of its molecule.
        parents, paths = np.full(count, -1), list[tuple[int, int]]()
        for root in atoms.ix[np.unique(molecules, return_index=True)[1]]:
            reached, before = breadth_first_order(graph, root, directed=False)
            parents[reached] = before[reached]
        for row, atom in enumerate(atoms.ix):
            while parents[atom] >= 0:
                paths.append((row, atom))
                atom = parents[atom]
        rows, passed = np.array(paths, dtype=int).reshape(-1, 2).T
        self._ends, columns = np.unique(passed, return_inverse=True)
        shape, self._starts = (len(atoms), len(self._ends)), parents[self._ends]
        self._paths = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape)

    def __call__(self, frame: Any) -> np.ndarray:
        nearest = self._library.self_distance_array(self._atoms.positions, box := _box(frame))
        if box is None or not self._is_within.any():
            return nearest
        bonds = frame.positions[self._ends] - frame.positions[self._starts]
        whole = self._paths @ self._library.minimize_vectors(bonds, box)
        return np.where(self._is_within, pdist(whole), nearest)

    def _lasting_neighbours(self, atoms: Any) -> np.ndarray:
        """In place of bonds: each atom with the one shortly before it in its chain that stays
        nearest throughout the trajectory, if that is near enough."""
        frames, longest = atoms.universe.trajectory, LONGEST_BOND
        farthest = np.zeros((min(_ATOMS_BEFORE, len(atoms) - 1), len(atoms)), np.float32)
        for frame in frames[: max(1, len(frames) - 1) : 1 + len(frames) // _FRAMES_COMPARED]:
            if (box := _box(frame)) is None:
                return np.empty((0, 2), int)
            longest, places = min(longest, box[:3].min() / 4), atoms.positions
            for back, own in enumerate(farthest, start=1):
                apart = self._library.calc_bonds(places[back:], places[:-back], box)
                own[back:], own[:back] = np.maximum(own[back:], apart), np.inf
        later = np.flatnonzero(farthest.min(0) < longest)
        earlier = later - 1 - farthest.argmin(0)[later]
        chains = [getattr(atoms, name) for name in ("segids", "chainIDs") if hasattr(atoms, name)]
        is_one_chain = np.all([one[later] == one[earlier] for one in chains], axis=0)
        return np.c_[earlier, later][is_one_chain & (later > 0)]


def _box(frame: Any) -> np.ndarray | None:
    """A PDB file without one states a cube of 1 Å."""
    box = frame.dimensions
    return box if box is not None and box[:3].min() > 1 else None
