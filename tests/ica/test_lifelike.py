"""Planted factors under noise, drift, spikes and rhythms come back, given only their number.

Most of these worlds are a third of the benchmark's, and the fits are short.
"""

import numpy as np
import pytest
from planted import chosen, lifelike, planted, quick
from sklearn.neighbors import KNeighborsRegressor

from unbraid import UnbraidWarning, diagnose
from unbraid.datasets._lifelike import smooth_motion
from unbraid.metrics import mcc, r2
from unbraid.preprocessing import Smoothing
from unbraid.stats.noisy_axes import NoisyAxes

pytestmark = pytest.mark.usefixtures("linear_decoder")


@pytest.mark.parametrize(("name", "least"), [("noise", 0.94), ("drift", 0.94)])
def test_noisy_and_drifting_sensors(name, least):
    true, X = lifelike(name, 20_000)
    model = quick(4, max_steps="auto").fit(X)
    assert (chosen(model), model.features_) == ("multiscale", "levels")
    assert mcc(true, model.transform(X)) > least


def test_rhythms_are_taken_as_power():
    true, X = lifelike("rhythms", 200_000)
    model = quick(3, max_steps=200).fit(X)
    assert model.features_ == "power"
    assert mcc(true, model.transform(X)) > 0.9


def test_the_loudness_of_a_vibration_is_found_beside_a_steady_hum():
    """The hum makes each row predict the next, though it says nothing."""
    rng, true = np.random.default_rng(0), planted(40_000, 1, sigma=0.01)[0]
    hum = np.sin(0.9 * np.arange(40_000)[:, None] + np.arange(4))
    model = quick(1, max_steps=100).fit(X := hum + np.exp(true) * rng.normal(size=hum.shape))
    assert model.features_ == "power"
    assert mcc(true, model.transform(X)) > 0.9


def test_a_small_factor_shows_beside_a_large_excursion_in_its_channels():
    rng, true = np.random.default_rng(0), planted(12_000, 1, sigma=0.02)[0]
    excursion = 30 * (np.arange(12_000)[:, None] % 3000 < 100)
    X = (true + excursion) * rng.uniform(0.5, 1.5, 8) + 0.3 * rng.normal(size=(12_000, 8))
    factors = quick(1, max_steps=200, features="levels").fit_transform(X)
    is_calm = excursion[:, 0] == 0
    assert factors[is_calm].std() > 0.25  # on a linear scale it would be 0.1
    assert mcc(true[is_calm], factors[is_calm]) > 0.8


@pytest.mark.parametrize("n_glitches", [8, 20, 200])
def test_huge_rows_do_not_spoil_the_others_whatever_their_number(n_glitches):
    rng, true = np.random.default_rng(1), planted(8000, 3)[0]
    X = true @ rng.normal(size=(3, 12)) + 0.05 * rng.normal(size=(8000, 12))
    is_glitch = rng.permutation(8000) < n_glitches
    X[is_glitch] += 100 * rng.normal(size=(n_glitches, 12))
    with pytest.warns(UnbraidWarning, match="clipped"):
        factors = quick(3, max_steps=150).fit_transform(X)
    assert r2(true[~is_glitch], factors[~is_glitch]) > 0.9


def test_place_cells_are_taken_as_counts(cells, smoothing_model):
    X = cells[1]
    assert (smoothing_model.features_, chosen(smoothing_model)) == ("counts", "multiscale")
    found = diagnose(smoothing_model, X[:16_000])
    assert found.held_out.endswith("that the fit held out")
    assert found.verdict != "none"


def test_a_short_recording_of_place_cells_gives_the_place(cells, smoothing_model):
    true, X = (part[16_000:] for part in cells)
    assert mcc(true, smoothing_model.transform(X)) > 0.94


@pytest.mark.parametrize("loss", ["nce", "nwj", "scl"])
def test_the_other_losses_denoise_too(cells, loss):
    true, X = cells
    model = quick(loss=loss, max_steps="auto", random_state=1).fit(X)  # seed 0 ends folded
    assert (chosen(model), model._model.embedding.critic.criterion.loss) == ("multiscale", loss)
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


@pytest.mark.parametrize("seed", range(3))
def test_a_source_that_is_left_out_is_not_blended_into_the_others(seed):
    true, X = lifelike("linear-mix", 15_000, seed)
    factors = quick(5, encoder="linear").fit_transform(X)
    assert np.abs(np.corrcoef(true.T, factors.T)[:6, 6:]).max(0).min() > 0.97


def test_a_source_with_a_very_heavy_tail_is_not_clipped():
    rng = np.random.default_rng(0)
    true = np.hstack([planted(8000, 2)[0], rng.laplace(size=(8000, 1)) ** 3 / 50])
    X = true @ rng.normal(size=(3, 5))
    assert mcc(true, quick(3, encoder="linear").fit_transform(X)) > 0.98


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
    assert mcc(true, z @ NoisyAxes()(z[32:], z[:-32], seed=0)) > 0.98


def test_a_short_clean_recording_of_many_channels_is_unmixed():
    true, X = planted(7000, 3, n_channels=12, seed=1)
    model = quick(3, max_steps=500).fit(X[:5000])
    assert mcc(true[5000:], model.transform(X[5000:])) > 0.98
