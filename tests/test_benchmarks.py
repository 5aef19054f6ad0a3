"""The benchmarks reach into private modules, so a change there can break them. Nothing is timed."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "benchmarks"


def output_of(code):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=FOLDER, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_every_benchmark_can_be_imported_without_its_peers():
    names = sorted(path.stem for path in FOLDER.glob("*.py"))
    assert "race" in names
    assert output_of("\n".join(f"import {n}; print({n}.__name__)" for n in names)) == names


def test_the_papers_recipe_takes_a_step_in_the_race():
    code = """
import numpy as np, race
race.PAPER_SECONDS = 1e-9
x = np.random.default_rng(0).normal(size=(6000, race.N))
name, _, shape = next(race.run_paper(x, lambda embed: embed(x[:7]).shape, 0))
print(name, *shape)
"""
    assert output_of(code) == ["1", "steps", "7", "10"]
