"""Molecular trajectories, against the nearest of 125 periodic images; and GROMACS's tables."""

from itertools import product

import MDAnalysis
import numpy as np
import pytest
from MDAnalysis.lib.mdamath import triclinic_vectors

import unbraid
from unbraid import InputError
from unbraid.io.readers.lab import trajectories

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore:::MDAnalysis")]
BOX = [20, 22, 24, 90, 80, 70]
POSITIONS = np.random.default_rng(0).uniform(0, 20, (5, 6, 3)).round(1)


@pytest.fixture
def files():
    universe = MDAnalysis.Universe.empty(6, 3, atom_resindex=[0, 0, 1, 1, 2, 2], trajectory=True)
    facts = {"names": ["N", "CA"] * 3, "resnames": ["ALA", "GLY", "SER"], "resids": [1, 2, 3]}
    for name, values in facts.items():
        universe.add_TopologyAttr(name, values)
    universe.dimensions = BOX
    with MDAnalysis.Writer("x.xtc", 6) as xtc, MDAnalysis.Writer("x.dcd", 6, dt=2) as dcd:
        for at, universe.atoms.positions in enumerate(POSITIONS):
            universe.trajectory.ts.time = 2.0 * at
            xtc.write(universe)
            dcd.write(universe)
    universe.atoms.write("x.gro")
    universe.atoms[:4].write("part.gro")


@pytest.mark.parametrize("name", ["x.xtc", "x.dcd"])
def test_distances_are_to_the_nearest_image(files, name):
    data = unbraid.read(name, topology="x.gro", select="name CA")
    shifts = np.array(list(product(range(-2, 3), repeat=3))) @ triclinic_vectors(BOX)
    apart = POSITIONS[:, [1, 1, 3]] - POSITIONS[:, [3, 5, 5]]
    nearest = np.linalg.norm(apart[:, :, None] + shifts, axis=3).min(2)
    assert (nearest < np.linalg.norm(apart, axis=2) - 1).any()
    np.testing.assert_allclose(data.arrays[0], nearest, atol=1e-3)
    assert data.channels == ["d_ALA1:CA-GLY2:CA", "d_ALA1:CA-SER3:CA", "d_GLY2:CA-SER3:CA"]
    assert (data.units, data.period) == (["Å"] * 3, pytest.approx(2e-12, abs=1e-16))


@pytest.mark.parametrize(
    ("topology", "select", "message"),
    [
        (None, "all", "does not name its atoms.*--topology"),
        ("absent.pdb", "all", "absent.pdb does not exist"),
        ("part.gro", "all", "differ in their number of atoms"),
        ("x.gro", None, "has 6 atoms.*--select"),
        ("x.gro", "nome CA", "is no selection"),
        ("x.gro", "name CB", "has 0 atoms"),
        ("x.gro", "all", "15 distances in each of 5 frames.*Select fewer"),
    ],
)
def test_what_is_missing_or_too_large_is_named(files, monkeypatch, topology, select, message):
    monkeypatch.setattr(trajectories, "MOST_CHANNELS", 10)
    with pytest.raises(InputError, match=message):
        unbraid.read("x.xtc", topology=topology, select=select)


def test_xvg_legends_name_the_channels():
    head = '# gmx energy\n@    xaxis  label "Time (ns)"\n@TYPE xy\n'
    head += '@ s0 legend "Potential (kJ/mol)"\n@ s1 legend "Pres-XX, top"\n'
    values = POSITIONS.reshape(-1, 2)
    np.savetxt("x.xvg", np.c_[np.arange(45) / 2, values], "%10.2f", header=head, comments="")
    data = unbraid.read("x.xvg")
    np.testing.assert_array_equal(data.arrays[0], values)
    assert (data.channels, data.units) == (["Potential (kJ/mol)", "Pres-XX, top"], ["kJ/mol", ""])
    assert data.period == pytest.approx(5e-10, abs=1e-16)
    assert unbraid.read("x.xvg", columns="2", time="0").channels == ["Pres-XX, top"]
