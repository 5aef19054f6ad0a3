"""The closed-form correction of a linear encoder, for very many factors."""

import numpy as np
import pytest
import torch
from planted import with_solvers
from torch.nn.functional import hardtanh

import unbraid
from unbraid.datasets._lifelike import mixed_walks
from unbraid.ica.solvers.exact.correction import Correction, Decoder, newton_step, set_encoder
from unbraid.metrics import mcc
from unbraid.nn import FastEncoder

pytestmark = pytest.mark.usefixtures("linear_decoder")


def random_correction(n_factors, n_units, generator):
    units = Decoder(n_factors, n_units, 1, generator).units.requires_grad_(False)
    bent = 0.1 * torch.randn(n_units, n_factors, generator=generator)
    return Correction(units, torch.eye(n_factors), bent)


def planted(count, generator):
    """The halves of pairs with Gaussian steps."""
    first = torch.randn(count, 12, generator=generator)
    return first, first + 0.05 * torch.randn(count, 12, generator=generator)


def unexplained(true, found):
    design = torch.cat([found, torch.ones(len(found), 1)], 1)
    return float((true - design @ torch.linalg.lstsq(design, true).solution).square().mean())


def test_one_step_removes_most_of_a_planted_bend():
    generator = torch.Generator().manual_seed(0)
    bend, true = random_correction(12, 16, generator), planted(40_000, generator)
    first, second = bend(true[0]), bend(true[1])
    found = newton_step(bend.units, zip(first.chunk(3), second.chunk(3), strict=True), 0.02)
    assert unexplained(true[0], found(first)) < unexplained(true[0], first) / 2
    assert found.gain(*map(bend, planted(4000, generator))) > 0


def test_the_gain_is_that_of_the_likelihood_with_its_jacobian():
    generator = torch.Generator().manual_seed(0)
    bend, (first, second) = random_correction(12, 16, generator), planted(200, generator)
    jacobians = torch.func.vmap(torch.func.jacrev(bend))(first).double().numpy()
    before, after = (
        np.linalg.slogdet(steps.T @ steps)[1]
        for steps in ((second - first).double().numpy(), (bend(second) - bend(first)).numpy())
    )
    expected = (before - after) / 2 + np.linalg.slogdet(jacobians)[1].mean()
    assert bend.gain(first, second) == pytest.approx(expected, abs=1e-4)
    assert bend.gain(*planted(4000, generator)) < 0  # these steps need no correction


def test_the_encoder_computes_the_correction_up_to_a_constant():
    generator = torch.Generator().manual_seed(0)
    bend = random_correction(3, 24, generator)._replace(straight=torch.ones(3, 3).tril())
    linear, inputs = torch.randn(5, 3, generator=generator), torch.randn(50, 5, generator=generator)
    encoder = FastEncoder(5, 3, 8, 12, 4, generator)
    set_encoder(encoder, linear, bend)
    z = inputs @ linear
    expected = z @ bend.straight + (hardtanh(bend.units(z)) + 1) @ bend.bent
    torch.testing.assert_close(encoder(inputs), expected, atol=1e-5, rtol=1e-5)


def test_a_corrected_fit_beats_every_linear_map_and_is_saved_whole(tmp_path):
    values = {
        "exact.straighten.steps": 0,
        "exact.likelihood.too_many_to_train": 13,
        "exact.likelihood.steps_before": 200,
        "exact.likelihood.steps": 0,
        "exact.likelihood.correction.steps": 400,
    }
    true, X = mixed_walks("saturating", 50_000, np.random.default_rng(0), 13)
    model = unbraid.ContrastiveICA(13, smoothing=1, batch_size=128, random_state=0)
    with_solvers(model, values).fit(X[:40_000])
    regression = X @ np.linalg.lstsq(X[:40_000], true[:40_000] - true.mean(0))[0]
    factors = model.transform(X[40_000:])
    assert mcc(true[40_000:], factors) > mcc(true[40_000:], regression[40_000:])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "model").transform(X[40_000:]), factors)
