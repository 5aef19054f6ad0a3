"""Close pairs and many factors: the paper's section 4.5."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from unbraid.ica.fit.scan import scan
from unbraid.ica.fit.settings import check_settings
from unbraid.ica.fit.stages import likelihood, straighten
from unbraid.ica.fit.stretch import stretch_factors

import unbraid
from unbraid import ContrastiveICA
from unbraid.datasets import Mixing, scenario
from unbraid.datasets._lifelike import mixed_walks
from unbraid.datasets._walks import random_walk
from unbraid.losses._contrast import contrast
from unbraid.losses._steadying import normalised_scl
from unbraid.metrics import mcc, r2
from unbraid.nn import Bends, Straightener
from unbraid.preprocessing import Scaling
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
def test_many_factors_are_straightened(mixing, tmp_path, monkeypatch):
    """Behind kinks, and behind saturation. Of the error of regression, under half is left."""
    monkeypatch.setattr(straighten, "SHARE", 0.8)
    monkeypatch.setattr(straighten, "MOST_LAYERS", 2)
    true, X = mixed_walks("square", 30_000, np.random.default_rng(0), 13)
    X = Mixing(13, draws=2000, random_state=0)(true) if mixing == "paper" else X
    model = ContrastiveICA(13, lag=1, max_steps=1000, batch_size=256, random_state=0).fit(X)
    assert 1 - r2(true, model.transform(X)) < (1 - r2(true, X)) / 2
    assert model.n_steps_ <= 1000
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "model").transform(X), model.transform(X))


@pytest.mark.parametrize(("log_rounding", "is_redrawn"), [(-8.0, True), (0.0, False)])
def test_straight_or_widely_bent_units_try_again_only_beside_kinks(log_rounding, is_redrawn):
    search = object.__new__(straighten._LayerSearch)
    search.network = Straightener(5, 2).requires_grad_(False)
    search.objective = SimpleNamespace(rng=np.random.default_rng(0))
    lower = search.network.layers[0]
    lower.angle[:4], lower.log_rounding[:2] = 0.5, log_rounding
    assert search._redraw_units_without_kinks() == is_redrawn
    assert lower.angle.tolist() == ([0.5, 0.5, 0, 0, 0] if is_redrawn else [0.5] * 4 + [0])
    torch.testing.assert_close(lower.weight[:2], torch.eye(5)[:2])
    torch.testing.assert_close(lower.weight @ lower.weight.T, torch.eye(5))
    assert torch.equal(lower.weight, torch.eye(5)) != is_redrawn


def test_a_linear_mixture_is_not_straightened():
    s, s_tilde = scenario("simple-box", 13).pairs(20_000, 0)
    model = ContrastiveICA(13, max_steps=400, batch_size=64, random_state=0).fit_pairs(s, s_tilde)
    assert model.history_[0]["stage"] == "straighten"
    assert [step.kind for step in model._model.steps[0].maps] == ["whitening"]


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


def test_many_factors_are_polished_by_likelihood(monkeypatch):
    """No linear map has an R² above that of the regression on the channels."""
    monkeypatch.setattr(straighten, "SHARE", 0)
    true, X = mixed_walks("smooth", 34_000, np.random.default_rng(0), 13)
    options = {"max_steps": 500, "batch_size": 256, "lag": 1, "random_state": 0}
    model = ContrastiveICA(13, **options).fit(X[:30_000])
    assert "likelihood" in {check["stage"] for check in model.history_}
    assert model.n_steps_ <= 500
    assert r2(true[30_000:], model.transform(X[30_000:])) > r2(true[30_000:], X[30_000:])


def test_a_likelihood_that_gains_nothing_gives_way_to_the_contrastive_polish(monkeypatch):
    monkeypatch.setattr(straighten, "STEPS", 0)
    monkeypatch.setattr(likelihood, "CONTRASTIVE_STEPS", 600)
    monkeypatch.setattr(likelihood, "_has_trained", lambda _: False)
    true, X = mixed_walks("smooth", 16_000, np.random.default_rng(0), 13)
    model = ContrastiveICA(13, lag=1, batch_size=64, random_state=0).fit(X)
    polished = [check["step"] for check in model.history_ if check["stage"] == "polish"]
    assert polished[-1] - polished[0] > 200
    assert r2(true, model.transform(X)) > 0.85


def test_a_noiseless_walk_is_not_taken_for_rhythms():
    """Behind a square mixing, the size of the steps shows where the walk is."""
    rng = np.random.default_rng(0)
    X = random_walk(60_000, 20, 1.0, 0.05, rng)
    for _ in range(3):
        X = X @ np.linalg.qr(rng.normal(size=(20, 20))).Q
        X = (X - X.mean(0)) / X.std(0)
        X = 0.2 * X + 0.27 * np.logaddexp(0, 3 * X)
    data = unbraid.Recordings(X @ np.linalg.qr(rng.normal(size=(20, 20))).Q)
    found = scan(check_settings(ContrastiveICA(20).get_params()), data, Scaling.fit(data))
    assert (found.features, found.is_noiseless) == ("levels", True)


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
    stretch = stretch_factors(first, first + sigmas, 2**12, "infonce")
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
