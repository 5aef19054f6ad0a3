"""Close pairs and many factors: the paper's section 4.5."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import with_solvers

import unbraid
from unbraid import ContrastiveICA
from unbraid.datasets import Mixing, scenario
from unbraid.datasets._lifelike import mixed_walks
from unbraid.ica.solvers.exact.close_pairs import ClosePairs
from unbraid.ica.solvers.exact.likelihood import Likelihood
from unbraid.losses._contrast import contrast
from unbraid.losses._steadying import normalised_scl
from unbraid.metrics import mcc, r2
from unbraid.nn import Bends
from unbraid.training import Trainer

pytestmark = pytest.mark.usefixtures("linear_decoder")


def fit(s, s_tilde, steps, **options):
    mixing = Mixing(s.shape[1], draws=2000, random_state=0)
    model = ContrastiveICA(s.shape[1], max_steps=steps, random_state=0, **options)
    return model.fit_pairs(mixing(s), mixing(s_tilde)), mixing(s[:5000])


@pytest.mark.parametrize("loss", ["infonce", "nwj"])
def test_very_close_pairs(loss):
    s, s_tilde = scenario("simple-box", 5, sigma=0.002).pairs(30_000, 0)
    model, X = fit(s, s_tilde, 600, batch_size=256, loss=loss)
    assert mcc(s[:5000], model.transform(X)) > 0.98
    assert model.held_out_bits_ > 11


@pytest.mark.parametrize("mixing", ["paper", "square"])
def test_many_factors_are_straightened(mixing, tmp_path):
    """Behind kinks, and behind saturation. Of the error of regression, under half is left."""
    true, X = mixed_walks("square", 30_000, np.random.default_rng(0), 13)
    X = Mixing(13, draws=2000, random_state=0)(true) if mixing == "paper" else X
    model = ContrastiveICA(13, smoothing=1, max_steps=1200, batch_size=256, random_state=0)
    with_solvers(model, {"exact.straighten.most_layers": 2, "exact.steps": 1500}).fit(X)
    assert 1 - r2(true, model.transform(X)) < (1 - r2(true, X)) / 2
    assert model.n_steps_ <= 1200
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "model").transform(X), model.transform(X))


def test_a_linear_mixture_is_not_straightened():
    s, s_tilde = scenario("simple-box", 13).pairs(20_000, 0)
    model = ContrastiveICA(13, max_steps=400, batch_size=64, random_state=0).fit_pairs(s, s_tilde)
    assert model.history_[0]["stage"] == "straighten"
    assert [step.kind for step in model._model.embedding.steps[0].maps] == ["whitening"]


def test_a_straightener_that_diverges_is_dropped(monkeypatch):
    """Its weights overflow in the first step, and the fit goes on without it."""
    run, errors = Trainer.run, []

    def spoiled(trainer, stage, *others):
        if stage.name != "straighten":  # what follows is only shortened
            return run(trainer, replace(stage, steps=min(stage.steps, 5)), *others)
        with pytest.raises(unbraid.DivergenceError) as caught:
            run(trainer, replace(stage, learning_rate=1e30), *others)
        errors.append(caught.value)
        raise caught.value

    monkeypatch.setattr(Trainer, "run", spoiled)
    s, s_tilde = scenario("simple-box", 13).pairs(5000, 0)
    model = ContrastiveICA(13, max_steps=400, batch_size=64, random_state=0).fit_pairs(s, s_tilde)
    assert len(errors) == 1
    assert r2(s, model.transform(s)) > 0.99


def test_many_factors_are_polished_by_likelihood():
    """No linear map has an R² above that of the regression on the channels."""
    true, X = mixed_walks("smooth", 34_000, np.random.default_rng(0), 13)
    options = {"max_steps": 500, "batch_size": 256, "smoothing": 1, "random_state": 0}
    model = with_solvers(ContrastiveICA(13, **options), {"exact.straighten.steps": 0})
    model.fit(X[:30_000])
    assert "likelihood" in {check["stage"] for check in model.history_}
    assert model.n_steps_ <= 500
    assert r2(true[30_000:], model.transform(X[30_000:])) > r2(true[30_000:], X[30_000:])


class Useless(Likelihood):
    def _has_trained(self, *_):
        return False


def test_a_likelihood_that_gains_nothing_gives_way_to_the_contrastive_polish():
    true, X = mixed_walks("smooth", 16_000, np.random.default_rng(0), 13)
    model = ContrastiveICA(13, smoothing=1, batch_size=64, random_state=0)
    values = {"exact.straighten.steps": 0, "exact.likelihood": Useless(steps_before=600)}
    with_solvers(model, values).fit(X)
    polished = [check["step"] for check in model.history_ if check["stage"] == "polish"]
    assert polished[-1] - polished[0] > 200
    assert r2(true, model.transform(X)) > 0.85


def test_the_volume_change_of_bends_is_that_of_their_jacobian():
    generator = torch.Generator().manual_seed(0)
    layer, point = Bends(4), torch.randn(1, 4, generator=generator)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.normal_(generator=generator)
    jacobian = torch.autograd.functional.jacobian(lambda x: layer(x)[0], point).reshape(4, 4)
    torch.testing.assert_close(layer(point, 1)[1], jacobian.slogdet()[1], atol=1e-4, rtol=0)


@given(st.lists(st.floats(1e-4, 2), min_size=1, max_size=11))
def test_stretching_leaves_the_budget_and_spares_the_poorer_axes(sigmas):
    first = np.array([[1.0], [-1.0]]).repeat(len(sigmas), axis=1)
    stretch = ClosePairs().stretch((first, first + sigmas), 2**12, "infonce")
    before, after = (np.log2(1 + (k * np.array(sigmas)) ** -2) / 2 for k in (1, stretch))
    assert after.sum() == pytest.approx(min(before.sum(), 16))
    assert after[stretch > 1 + 1e-9] == pytest.approx(after.max())


def scl_parts(offset):
    generator = torch.Generator().manual_seed(0)
    z = torch.randn(2, 50, 3, generator=generator, requires_grad=True)
    alpha = (offset + torch.randn(50, generator=generator)).requires_grad_()
    delta = contrast(z[0], z[1], 1.0, alpha, None, "second", None, "distance", 1.0)
    return z, alpha, normalised_scl(delta)


def test_normalised_scl_has_the_gradient_of_eq_5():
    z, alpha, loss = scl_parts(-1.0)
    delta = (z[0, :, None] - z[1]).abs().sum(-1).double() + alpha[:, None]
    p, n = (-delta.diagonal()).exp().mean(), (-2 * delta[~torch.eye(50, dtype=bool)]).exp().mean()
    expected = torch.autograd.grad((n - 2 * p) / ((n + p) / 2).detach(), (z, alpha))
    torch.testing.assert_close(torch.autograd.grad(loss, (z, alpha)), expected)


@pytest.mark.parametrize("offset", [-1e4, -100, 100, 1e4])
def test_normalised_scl_is_finite_whatever_the_offsets(offset):
    z, alpha, loss = scl_parts(offset)
    assert all(part.isfinite().all() for part in (loss, *torch.autograd.grad(loss, (z, alpha))))
