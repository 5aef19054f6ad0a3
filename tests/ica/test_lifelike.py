"""Planted factors under noise, drift, spikes and rhythms come back, given only their number.

Most of these worlds are a third of the benchmark's, and the fits are short.
"""

import numpy as np
import pytest
from planted import lifelike, planted, quick
from sklearn.neighbors import KNeighborsRegressor

from unbraid import diagnose
from unbraid.datasets._lifelike import smooth_motion
from unbraid.metrics import mcc
from unbraid.preprocessing import Smoothing
from unbraid.stats.noisy_axes import find_noisy_axes

pytestmark = pytest.mark.usefixtures("linear_decoder")


def chosen(model):
    return model.candidates_.query("chosen")["method"].item()


@pytest.mark.parametrize(("name", "least"), [("noise", 0.94), ("drift", 0.92)])
def test_noisy_and_drifting_sensors(name, least):
    true, X = lifelike(name, 20_000)
    model = quick(4, max_steps=60).fit(X)
    assert (model.features_, model.lag_) == ("levels", model.smoothing_)
    assert mcc(true, model.transform(X)) > least


def test_rhythms_are_taken_as_power():
    true, X = lifelike("rhythms", 200_000)
    model = quick(3, encoder="linear", smoothing=(50, 128)).fit(X)
    assert model.features_ == "power"
    assert mcc(true, model.transform(X)) > 0.9


def test_place_cells_take_a_network(cells, smoothing_model):
    X, tried = cells[1], smoothing_model.candidates_
    assert (smoothing_model.features_, chosen(smoothing_model)) == ("counts", "denoising network")
    assert tried.query("method == 'denoising network'")["smoothing"].nunique() > 1
    assert (
        tried.query("chosen")["score"].item()
        > 1.1 * tried["score"][tried["method"] == "principal components"].max()
    )
    found = diagnose(smoothing_model, X[:16_000])
    assert found.held_out.endswith("that the fit held out")
    assert found.verdict != "none"


def test_a_short_recording_of_place_cells_gives_the_place(cells, smoothing_model):
    """Under this seed, the first try from each start stays folded."""
    true, X = (part[16_000:] for part in cells)
    assert mcc(true, smoothing_model.transform(X)) > 0.94


@pytest.mark.parametrize("loss", ["nce", "nwj", "scl"])
def test_the_other_losses_denoise_too(cells, loss):
    true, X = cells
    model = quick(loss=loss, smoothing=20, encoder="fast", max_steps=250, random_state=2)
    model.fit(X)
    assert (chosen(model), model._model.critic.criterion.loss) == ("denoising network", loss)
    assert mcc(true, model.transform(X)) > 0.94


def test_a_ring_is_counted_as_two_factors_and_gives_the_heading():
    true, X = lifelike("ring", 12_000)
    factors = quick("auto").fit_transform(X)
    assert factors.shape[1] == 2
    probe = KNeighborsRegressor(25).fit(factors[:9000], true[:9000])
    assert probe.score(factors[9000:], true[9000:]) > 0.95


def test_private_drifts_are_not_counted():
    assert quick("auto", encoder="linear").fit(lifelike("drift", 40_000)[1]).n_components_ == 4


def test_sources_without_memory_fill_the_spare_columns_and_are_not_smoothed_away():
    true, X = lifelike("linear-mix", 15_000)
    model = quick(6, max_steps=100).fit(X)
    assert (model.smoothing_, model.linear_) == (1, True)
    assert mcc(true, model.transform(X)) > 0.99


def test_a_spare_column_of_a_network_takes_a_source_among_many_channels():
    true, X = planted(8000, 2, n_channels=4)
    spikes = np.random.default_rng(0).laplace(size=(8000, 1)) ** 3
    X = np.hstack([X, spikes / spikes.std()]) @ np.random.default_rng(1).normal(size=(5, 5))
    factors = quick(3, lag=1, max_steps=300).fit_transform(X)
    assert mcc(spikes, factors[:, 2:]) > 0.99
    assert mcc(true, factors[:, :2]) > 0.85


@pytest.mark.parametrize("n_channels", [3, 5])
def test_short_and_slow_clean_walks_are_not_taken_for_drift(n_channels):
    X = planted(3000, 3, sigma=0.01, n_channels=n_channels)[1]
    assert chosen(quick(3, max_steps=800).fit(X)) == "plain network"


def test_clean_walks_go_to_the_plain_network(fitted):
    assert (chosen(fitted), fitted.smoothing_, fitted.lag_) == ("plain network", 1, 1)
    assert len(fitted.candidates_) > 1


@pytest.mark.parametrize("smoothing", ["auto", 8, 50])
@pytest.mark.parametrize("seed", range(2))
def test_white_noise_has_no_factor_however_it_is_smoothed(smoothing, seed):
    X = np.random.default_rng(seed).normal(size=(6000, 8))
    model = quick(3, smoothing=smoothing).fit(X)
    assert diagnose(model, X).verdict == "none"
    assert model.smoothing_ == (1 if smoothing == "auto" else smoothing)


def test_noise_that_is_large_beside_the_steps_does_not_turn_the_axes():
    rng = np.random.default_rng(0)
    true = smooth_motion(30_000, 4, rng)
    noise = rng.normal(size=true.shape) @ rng.normal(scale=0.05, size=(4, 4))
    z = Smoothing(8).transform(true + noise) @ rng.normal(size=(4, 4))
    assert (
        mcc(true, z @ find_noisy_axes((z[8:], z[:-8]), (z[32:], z[:-32]), 30_000 / 32, seed=0))
        > 0.98
    )


def test_a_short_clean_recording_of_many_channels_goes_to_the_plain_network():
    true, X = planted(7000, 3, n_channels=12, seed=1)
    model = quick(3, max_steps=500).fit(X[:5000])
    assert model.candidates_.query("chosen")["method"].item() == "plain network"
    assert mcc(true[5000:], model.transform(X[5000:])) > 0.98
