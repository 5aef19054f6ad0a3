"""Molecular trajectories, against the nearest of 125 periodic images; and GROMACS's tables."""

from itertools import product
from pathlib import Path

import MDAnalysis
import numpy as np
import pytest
from commands import run
from MDAnalysis.lib.mdamath import triclinic_vectors
from planted import quick
from scipy.spatial.distance import pdist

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


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [("fs", 1e-15), (r"\xm\f{}s", 1e-6), (r"\8m\4s", 1e-6), ("us", 1e-6), ("m", 60), ("h", 3600)],
)
def test_every_unit_of_time_in_an_xvg(unit, seconds):
    table, head = np.c_[np.arange(45), POSITIONS.reshape(-1, 2)], f'@ xaxis label "Time ({unit})"'
    np.savetxt("x.xvg", table, header=head, comments="")
    assert unbraid.read("x.xvg").period / seconds == pytest.approx(1)


@pytest.mark.parametrize("select", ["resid 1:8", "resid 1 8", "resid 1 9", "type C and resid 2:7"])
def test_a_molecule_is_made_whole_and_another_is_at_its_nearest_image(select):
    universe = MDAnalysis.Universe.empty(9, 9, atom_resindex=range(9), trajectory=True)
    for name, values in {
        "names": ["CA"] * 9,
        "resnames": ["ALA"] * 9,
        "resids": range(1, 10),
    }.items():
        universe.add_TopologyAttr(name, values)
    universe.dimensions = [40, 40, 40, 90, 90, 90]
    whole = np.r_[np.c_[25 + 3.8 * np.arange(8), np.full((8, 2), 2)], [[25, 2, -13]]]
    with MDAnalysis.Writer("x.xtc", 9) as writer:
        for at in range(300):
            universe.atoms.positions, universe.trajectory.ts.time = (whole + at) % 40, 1e6 + at / 10
            writer.write(universe)
    universe.atoms.write("x.gro")
    data, chosen = (
        unbraid.read("x.xtc", topology="x.gro", select=select),
        select.replace("type C and", ""),
    )
    expected = pdist(whole[universe.select_atoms(chosen).ix])
    np.testing.assert_allclose(data.arrays[0], np.tile(expected, (300, 1)), atol=0.02)
    assert data.period / 1e-13 == pytest.approx(1, abs=0.01)


def test_lammps_counts_steps_and_colvars_has_its_own_suffix():
    with Path("x.lammpstrj").open("w") as file:
        for step, places in zip([0, 500, 1000, 1500, 9000], POSITIONS, strict=True):
            file.write(
                f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n6\nITEM: BOX BOUNDS pp pp pp\n"
            )
            file.write("0 90\n" * 3 + "ITEM: ATOMS id type x y z\n")
            np.savetxt(file, np.c_[1:7, [1, 2] * 3, places], "%g")
    data = unbraid.read("x.lammpstrj", select="type 2")
    assert (data.period, data.units, data.lengths) == (None, None, [4, 1])
    np.testing.assert_allclose(data.arrays[0][0], pdist(POSITIONS[0, 1::2]), atol=1e-4)
    np.savetxt("x.colvars.traj", np.c_[0:4500:100, POSITIONS.reshape(-1, 2)], header="step d1 d2")
    assert unbraid.read("x.colvars.traj").channels == ["d1", "d2"]


def test_a_periodic_column_enters_as_its_cosine_and_sine():
    rng = np.random.default_rng(0)
    phi, d = rng.normal(0, 0.3, (2, 400)).cumsum(1)
    phi = phi % (2 * np.pi) - np.pi
    head = "#! FIELDS time phi d\n#! SET min_phi -pi\n#! SET max_phi pi"
    np.savetxt("COLVAR", np.c_[np.arange(400), phi, d], header=head, comments="")
    data = unbraid.read("COLVAR", columns="phi,d")
    assert data.channels == ["cos_phi", "sin_phi", "d"]
    np.testing.assert_allclose(data.arrays[0], np.c_[np.cos(phi), np.sin(phi), d])
    assert unbraid.read("COLVAR", drop="phi").channels == ["d"]
    raw = unbraid.Recordings(np.c_[phi, d], ["phi", "d"])
    for own in (data, raw):  # a model that was fitted on the angle itself still gets that
        (model := quick(encoder="linear", smoothing=1).fit(own)).save("model")
        run("transform model COLVAR -o f.npy --force")
        np.testing.assert_allclose(np.load("f.npy"), model.transform(own), atol=1e-5)
        watched = run("watch model COLVAR --no-follow").stdout.splitlines()[1:]
        np.testing.assert_allclose(
            np.loadtxt(watched, delimiter=",", usecols=(1, 2)), np.load("f.npy"), atol=1e-3
        )
