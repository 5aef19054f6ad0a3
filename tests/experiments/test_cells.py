from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

from unbraid import DivergenceError
from unbraid.datasets import scenario
from unbraid.experiments import recipes, running, setups
from unbraid.experiments.cells import Cell
from unbraid.experiments.offsets import ClosedForms
from unbraid.experiments.paper import published


def test_published_tables_are_whole():
    for table in ("1", "S1", "2", "S2"):
        assert np.shape(getattr(published, f"TABLE_{table}")) == (len(published.ROWS), 4)
    assert np.mean(published.TABLE_1, axis=0).round(2).tolist() == [99.04, 97.15, 94.03, 98.84]
    assert round(fmean(map(max, published.TABLE_1)), 2) == 99.48


def test_log_z_of_a_truncated_laplace():
    points = np.random.default_rng(0).uniform(size=(200, 2))
    z = 0.05 * (2 - np.exp(-points / 0.05) - np.exp((points - 1) / 0.05))
    found = ClosedForms(Cell("simple-box", 1, "nce")).alpha(points)
    np.testing.assert_allclose(found, np.log(z).sum(1), atol=2e-3)


@pytest.mark.parametrize("name", ["simple-box", "complex-box", "hollow-ball", "cube-grid"])
def test_the_closed_forms_make_a_density_ratio(name):
    """It averages to 1 over either half of the negative pairs."""
    process, exact = scenario(name, 2, sigma=0.3), ClosedForms(Cell(name, 1, "nce", sigma=0.3))
    s, s_tilde = process.pairs(20_000, 0)
    alpha, alpha_tilde = exact.alpha(s), exact.alpha_tilde(s_tilde)
    for row in range(5):
        across = np.exp(-process.distance(s[row], s_tilde) - alpha[row] - alpha_tilde)
        down = np.exp(-process.distance(s, s_tilde[row]) - alpha - alpha_tilde[row])
        assert (across.mean(), down.mean()) == pytest.approx((1, 1), abs=0.04)


def test_the_paper_recipe_is_appendix_c():
    setup = setups.paper_setup(Cell("simple-box", 3, "nce", recipe="paper"), torch.Generator())
    assert (setup.stage.steps, setup.batch_size) == (300_000, 5120)
    assert {setup.stage.learning_rate_at(step) for step in (1, 2, 150_000, 300_000)} == {1e-4}
    widths = [m.out_features for m in setup.encoder.modules() if isinstance(m, torch.nn.Linear)]
    assert widths == [100, *[200] * 7, 10]
    assert setup.criterion.log_scale is None
    assert setup.criterion.temperature == pytest.approx(0.15**3)
    watched = setup.encoder.last.bias, setup.criterion.c, setup.criterion.alpha.first.bias
    before = [parameter.detach().clone() for parameter in watched]
    sum(parameter.sum() for parameter in watched).backward()
    setup.optimiser.step(setup.stage.learning_rate_at(1), 0)
    moves = [(old - new).mean().item() for old, new in zip(before, watched, strict=True)]
    assert moves == pytest.approx([1e-4, 1e-4, 1e-2], rel=1e-3)
    many = setups.paper_setup(Cell("simple-box", 1, "infonce", n_factors=20), torch.Generator())
    assert (many.stage.steps, many.batch_size) == (800_000, 4096)


def test_scl_alone_finds_the_factors_and_bends_them_without_c():
    cell = Cell("simple-box", 1, "scl", 3, recipe="alone", steps=250, batch_size=256)
    learned, at_zero = (running.run_cell(one) for one in (cell, replace(cell, offsets="none")))
    assert learned["mcc"] > 97
    assert at_zero["r2"] < learned["r2"] - 3


def test_a_short_run_learns_log_z(monkeypatch):
    monkeypatch.setattr(recipes, "PAIRS", 20_000)
    cell = Cell("simple-box", 1, "nwj", 2, 0.15, maps_offsets=True, steps=200, batch_size=1024)
    result = running.run_cell(cell)
    assert result["mcc"] > 99
    assert result["alpha_correlation"] > 0.9


def test_a_diverged_cell_has_no_score(monkeypatch):
    def diverge(*_):
        raise DivergenceError("Training diverged: NaN. Try something else.")

    monkeypatch.setattr(running, "train", diverge)
    result = running.run_cell(Cell("simple-box", 1, "scl", n_factors=2))
    assert result["diverged"] == "Training diverged: NaN"
    assert "mcc" not in result
