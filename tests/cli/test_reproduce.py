import json
from pathlib import Path

import matplotlib.image
import pytest
from commands import run

from unbraid.experiments import EXPERIMENTS, sweep

COST = {"seconds": 1.0, "threads": 1, "peak_mb": 500}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ran(monkeypatch):
    """Cells finish at once, with a score from their seed; SCL's second seed diverges."""
    cells = []

    def pretend(cell):
        if len(cells) == 3 and Path("crash").exists():
            raise KeyboardInterrupt
        cells.append(cell)
        if (cell.loss, cell.seed) == ("scl", 1):
            return {"diverged": "Training diverged", **COST}
        return {"mcc": 50.0 + cell.seed, "r2": 70.0, "curve": [60.0] * 10, **COST}

    monkeypatch.setattr(sweep, "run_cell", pretend)
    return cells


def test_two_real_cells_in_two_processes():
    run("reproduce table-s3 --seeds 1 --only cube-grid --steps 5 --jobs 2 -o out")
    cells = json.loads(Path("out/table-s3.json").read_text())["cells"]
    text = Path("out/table-s3.md").read_text(encoding="utf-8")
    assert len(cells) == 2
    for result, published in zip(cells.values(), ("32.45", "23.53"), strict=True):
        assert f"{result['mcc']:.2f} ({published})" in text
    assert "cut to 5 steps" in text


def test_a_real_cell_of_the_paper_recipe_is_drawn():
    run("reproduce figure2 --only nce --recipe paper --steps 2 -o out")
    assert "Paper recipe, cut to 2 steps" in Path("out/figure2.md").read_text(encoding="utf-8")
    assert matplotlib.image.imread("out/figure2.png").std() > 0.1


@pytest.mark.parametrize(
    "name", [k for k, one in EXPERIMENTS.items() if not one.source and "cpc" not in k]
)
def test_every_experiment_runs_the_cells_that_it_lists_and_shows_them_all(name, ran):
    listed = run(f"reproduce {name} --list").stdout.split()
    assert not ran
    output = run(f"reproduce {name} --jobs 1").stdout
    assert sorted(cell.name for cell in ran) == sorted(set(listed))
    assert "indicative" in output
    assert name in ("figure2", "figure-s1") or "not run" not in output


def test_means_over_seeds_beside_the_published(ran):
    output = run(
        "reproduce table-s1 --seeds 2 --jobs 1 --only nce --only scl,cube-grid,beta=5"
    ).stdout
    assert "| Cube grid | 5 | 50.50 (97.42) | not run (82.26) | 50.00, 1 diverged (96.17)" in output
    assert "| **Mean** |  | **50.50** (99.04) | incomplete (97.15)" in output


def test_a_stopped_run_resumes_and_finished_cells_are_kept(ran):
    Path("crash").touch()
    run("reproduce table-s3 --seeds 1 --jobs 1", 130)
    Path("crash").unlink()
    assert "3 of 11 cells are kept" in run("reproduce table-s3 --seeds 1 --jobs 1").stderr
    assert len(ran) == len(set(ran)) == 11
    run("reproduce table-s3 --seeds 1 --jobs 1 --only cube-grid --force")
    assert len(ran) == 13


def test_the_results_file_alone_resumes_and_another_budget_loses_nothing(ran):
    run("reproduce table-s3 --seeds 1 --jobs 1 -o one")
    Path("two").mkdir()
    Path("two/table-s3.json").write_bytes(Path("one/table-s3.json").read_bytes())
    run("reproduce table-s3 --seeds 1 --jobs 1 -o two --steps 9")
    run("reproduce table-s3 --seeds 1 --jobs 1 -o two")
    assert len(ran) == 22
    assert Path("two/table-s3.md").read_bytes() == Path("one/table-s3.md").read_bytes()


def test_experiments_share_cells(ran):
    run("reproduce table1 --jobs 1 --seeds 1 --only simple-box,beta=1,nce")
    run("reproduce figure3 --jobs 1 --seeds 1 --only n=10,sigma=0.05,nce")
    assert len(ran) == 1


def test_the_default_estimator_stands_beside_the_losses_alone(ran):
    output = run("reproduce table1 --recipe alone --jobs 1 --seeds 1").stdout
    assert {(cell.loss == "default", cell.recipe) for cell in ran} == {
        (True, "fast"),
        (False, "alone"),
    }
    assert "not run" not in output
    assert "Each loss alone" in output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("table9", "'figure3'"),
        ("table1 --recipe slow", "--recipe must be"),
        ("table1 --only cube-grid,beta=3", "No cell has all the tags"),
        ("ablation --recipe paper", "of the fast recipe"),
        ("figure2 --recipe alone", "of the fast or paper recipe"),
        ("table1 --data mine", "draws its own data"),
        ("table3 --data nowhere", "nowhere does not exist"),
        ("table4 --data mine", "mine has no folder 'train'"),
        ("table4 --data mine --download", "here already"),
        ("table1 -o mine", "table1.md already exists"),
        ("table2 -o mine", "table2.json is damaged"),
        ("figure2 -o mine", "figure2.json is damaged"),
    ],
)
def test_bad_requests(command, message, ran):
    files = {"table1.md": "notes", "table2.json": "[1", "figure2.json": '{"cells": {"../x": {}}}'}
    Path("mine").mkdir()
    for name, text in files.items():
        Path("mine", name).write_text(text)
    assert message in run(f"reproduce {command}", 1).stderr
    assert not ran
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == files
