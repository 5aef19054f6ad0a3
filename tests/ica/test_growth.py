"""Deep mixings: when the exact solver tries again, and what that gains."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import with_solvers

import unbraid
from unbraid import ContrastiveICA
from unbraid.datasets._lifelike import mixed_walks
from unbraid.ica.solvers.exact.growth import Growth
from unbraid.metrics import r2
from unbraid.nn import Coupling

pytestmark = pytest.mark.usefixtures("linear_decoder")

SHORT = replace(Growth().straighten, most_layers=4, steps=150, hidden=32, joint_steps=300)


def fitted(X, **growth):
    values = {"exact.steps": 900, "exact.growth": Growth(straighten=SHORT, **growth)}
    model = ContrastiveICA(X.shape[1], smoothing=1, batch_size=128, random_state=0)
    return with_solvers(model, values).fit(X)


def test_a_deep_mixing_gets_a_second_try_that_gains_and_is_saved(tmp_path):
    true, X = mixed_walks("bends", 30_000, np.random.default_rng(0), 4, 0.02, noise=0)
    plain, grown = fitted(X), fitted(X, fewest_pairs=0)
    assert 1 - r2(true, grown.transform(X)) < 0.7 * (1 - r2(true, plain.transform(X)))
    exact = grown._solvers.exact
    assert exact.as_for(grown._model.embedding).straighten == SHORT
    assert exact.as_for(plain._model.embedding).straighten == exact.straighten

    grown.save(tmp_path / "model")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "model").transform(X), grown.transform(X))
    np.testing.assert_allclose(
        grown.as_module()(torch.tensor(X[:99])).detach(), grown.transform(X[:99]), atol=1e-3
    )


def test_an_easy_mixing_gets_none():
    _, X = mixed_walks("smooth", 10_000, np.random.default_rng(0), 3, noise=0)
    stages = []
    model = ContrastiveICA(3, smoothing=1, batch_size=128, random_state=0)
    with_solvers(model, {"exact.steps": 900, "exact.growth.fewest_pairs": 0})
    model.fit(X, progress=lambda check: stages.append(check.stage))
    assert "polish" in stages
    assert "straighten" not in stages


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_coupling_knows_the_volume_of_its_jacobian(width):
    generator = torch.Generator().manual_seed(0)
    layer, points = Coupling(width, 16, generator), torch.randn(7, width, generator=generator)
    assert torch.equal(layer(points)[0], points)
    torch.nn.init.normal_(layer.outer.weight, std=0.3, generator=generator)
    jacobians = torch.func.vmap(torch.func.jacrev(lambda row: layer(row)[0]))(points)
    torch.testing.assert_close(layer(points, 3)[1], jacobians[-3:].slogdet().logabsdet.mean())
