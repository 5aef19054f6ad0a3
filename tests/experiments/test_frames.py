import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import run
from planted import moving_spot
from scipy import integrate, stats

from unbraid import datasets
from unbraid.experiments.frames import frame_recipes, frame_running, slowvae
from unbraid.experiments.paper import table3, table4


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells_of(name):
    return json.loads(Path(f"out/{name}.json").read_text())["cells"]


def test_table3_from_files_to_scores(monkeypatch):
    monkeypatch.setattr(frame_recipes, "KITTI_PAIRS", 4)
    place, frames = moving_spot(320, 64)
    masks = frames > 99
    latents = np.column_stack([place, masks.sum((1, 2))])
    np.savez("k.npz", masks=masks, latents=latents, lengths=[249, 1, 70], video=[0, 0, 1])
    command = "reproduce table3 --data k.npz -o out --jobs 1 --seeds 1 --steps 2 --only gap=5,"
    output = run(f"{command}unseen --only gap=5,slowvae").stdout
    assert "related but different" in output
    assert sorted(cell["scored"] for cell in cells_of("table3").values()) == [70, 320]
    assert "Default estimator" not in run(f"{command}nwj,beta=1,box --recipe paper").stdout
    (cell,) = cells_of("table3").values()
    assert 20 < cell["mcc"] < 100

    np.savez("k.npz", masks=masks, latents=latents + 1, lengths=[320])
    assert "are kept" not in run(f"{command}nwj,beta=1,box --recipe paper").stderr
    assert "No cell has" in run(f"{command}unseen", 1).stderr


def test_table4_never_calls_the_stand_in_3dident(monkeypatch):
    monkeypatch.setattr(frame_recipes, "IDENT_PAIRS", 2)
    datasets.make_3dident_stand_in(".", n_train=210, n_test=30, size=8)
    command = "reproduce table4 --data . -o out --jobs 1 --steps 1 --only laplace,nce,box"
    for recipe in ("fast", "paper"):
        output = run(f"{command} --recipe {recipe}").stdout
        assert "not scores on 3DIdent" in output
        assert "98.71" not in output
        ((name, cell),) = cells_of("table4").items()
        assert ("data=stand-in" in name, cell["scored"]) == (True, 30)
    for split in ("train", "test"):
        Path(f"3dident/{split}/STAND-IN.txt").unlink()
    assert "(98.71)" in run(command).stdout


def test_a_loss_alone_has_a_row_of_its_own_in_table4():
    datasets.make_3dident_stand_in(".", n_train=210, n_test=30, size=8)
    output = run("reproduce table4 --data . -o out --jobs 1 --steps 2 --only normal,alone").stdout
    (row,) = [line for line in output.splitlines() if line.startswith("| Normal")]
    assert "δ-InfoNCE alone" in row
    assert "not run" not in row
    assert [cell["steps"] for cell in cells_of("table4").values()] == [2, 2]


def test_the_grids_and_the_papers_budgets():
    assert {cell.usual_seeds for cell in table3.plan()} == {3}
    assert {cell.usual_seeds for cell in table4.plan()} == {1}
    assert len(set(table4.plan())) == 2 * 6 * 2
    for plan, steps in ((table3.plan, 300_000), (table4.plan, 100_000)):
        stage = frame_recipes.paper_stage(replace(plan()[-1], recipe="paper"))
        assert (stage.steps, stage.learning_rate_at(1), stage.learning_rate_at(steps)) == (
            steps,
            1e-4,
            1e-4,
        )


def test_the_published_pairs_are_clipped_to_their_sequences():
    rows = frame_running.clipped_pairs(np.array([3, 1, 2]), 5, 4000, np.random.default_rng(0))
    pairs, counts = np.unique(rows.reshape(2, -1).T, axis=0, return_counts=True)
    assert pairs.tolist() == [[0, 1], [0, 2], [1, 2], [4, 5]]
    np.testing.assert_allclose(counts / 4000, np.array([0.2, 0.8, 1, 1]) / 3, atol=0.02)


@pytest.mark.parametrize(("mean", "deviation"), [(0.0, 1.0), (-0.7, 0.2), (2.0, 1.5)])
def test_slowvaes_divergences_against_quadrature(mean, deviation):
    def divergence(prior):
        z, code = np.linspace(-15, 15, 60_001), stats.norm(mean, deviation)
        return integrate.trapezoid(code.pdf(z) * (code.logpdf(z) - prior.logpdf(z)), z)

    code = torch.tensor(mean), torch.tensor(2 * np.log(deviation))
    assert slowvae.kl_to_normal(*code) == pytest.approx(divergence(stats.norm()), abs=1e-4)
    laplace = stats.laplace(scale=1 / 6)
    assert slowvae.kl_to_laplace(*code, 6) == pytest.approx(divergence(laplace), abs=1e-4)
