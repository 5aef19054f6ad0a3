"""The rule that chooses a solver, on made-up measures; and the measures against closed forms."""

import numpy as np
import pytest
from planted import chosen, gaussians, lifelike, planted, quick

from unbraid.ica import choice, fitting
from unbraid.ica.choice import Measures, choose

pytestmark = pytest.mark.usefixtures("linear_decoder")

NOISY = Measures(
    has_memory=True,
    in_power=False,
    noise=0.3,
    inertia=0.5,
    recurs=True,
    slowest=0.95,
    linear=0.6,
    nonlinear=0.65,
)


@pytest.mark.parametrize(
    ("changes", "solver"),
    [
        ({}, "multiscale"),
        ({"has_memory": False}, "linear"),
        ({"noise": 0.0, "inertia": 0.0}, "exact"),
        ({"noise": 0.0, "inertia": 0.0, "in_power": True}, "multiscale"),
        ({"noise": 0.0, "nonlinear": 0.97}, "exact"),
        ({"noise": 0.0, "nonlinear": 0.97, "in_power": True}, "exact"),
        ({"noise": 0.0, "nonlinear": 0.97, "recurs": False}, "multiscale"),
        ({"linear": 0.99, "nonlinear": 0.99}, "linear"),
        ({"linear": 0.99, "nonlinear": 0.99, "slowest": 0.5}, "multiscale"),
    ],
    ids=str,
)
def test_the_rule(changes, solver):
    assert choose(NOISY._replace(**changes)) == solver


def test_the_measures_of_one_factor_under_as_much_noise(monkeypatch):
    X = gaussians(40_000, [0.95])[0] + np.random.default_rng(1).normal(size=(40_000, 4))
    seen = []
    monkeypatch.setattr(fitting, "choose", lambda one: seen.append(one) or choice.choose(one))
    quick(1, max_steps=1).fit(X)
    (found,) = seen
    assert (found.has_memory, found.in_power, found.recurs) == (True, False, True)
    assert found.noise == pytest.approx(1 / 2, abs=0.04)
    # The channels' mean holds the factor's variance of 4, and 1 of the noise's 4.
    assert found.linear == pytest.approx(5 / 8, abs=0.03)
    assert found.slowest == pytest.approx(0.95 * 4 / 5, abs=0.03)


@pytest.mark.parametrize(
    ("X", "solver"),
    [
        (planted(3000, 3, sigma=0.01, n_channels=3)[1], "exact"),
        (planted(3000, 3, sigma=0.01, n_channels=5)[1], "exact"),
        (planted(5000, 3, n_channels=12, seed=1)[1], "exact"),
        (lifelike("noise", 5000)[1], "multiscale"),
        (np.random.default_rng(0).normal(size=(3000, 5)), "linear"),
    ],
)
def test_clean_walks_and_white_noise_get_no_memory(X, solver):
    model = quick(3, max_steps=2).fit(X)
    assert (chosen(model), model._model.has_memory) == (solver, solver == "multiscale")
    assert model.candidates_["method"].tolist() == ["linear", "exact", "multiscale"]


def test_a_noiseless_walk_is_not_taken_for_rhythms():
    """Behind a square mixing, the size of the steps shows where the walk is."""
    rng, X = np.random.default_rng(0), (planted(60_000, 20)[0] + 1) / 2
    for _ in range(3):
        X = X @ np.linalg.qr(rng.normal(size=(20, 20))).Q
        X = (X - X.mean(0)) / X.std(0)
        X = 0.2 * X + 0.27 * np.logaddexp(0, 3 * X)
    model = quick(max_steps=1).fit(X @ np.linalg.qr(rng.normal(size=(20, 20))).Q)
    assert (chosen(model), model.features_) == ("exact", "levels")
