"""Rebuilt channels, removed factors, scores and angles, against what was planted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import lifelike, planted, quick, small
from sklearn.metrics import r2_score

import unbraid
from unbraid import InputError, Recordings, UnbraidWarning
from unbraid.ica.uses.densities import KernelDensity
from unbraid.metrics._identifiability import match
from unbraid.stats.rings import find_rings

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1-window.safetensors"
RNG = np.random.default_rng(0)
TURNS, NOISE = RNG.uniform(0, 2 * np.pi, 3000), RNG.normal(size=(3000, 2))
CIRCLE = np.column_stack([np.cos(TURNS), np.sin(TURNS)])


@pytest.fixture(scope="module")
def sensors():
    """Three walks; their bent effects on 12 channels, which add up; the channels; and a model."""
    rng, true = np.random.default_rng(1), planted(10_000, 3)[0]
    parts = np.tanh(true.T[:, :, None] * rng.normal(size=(3, 1, 12)) + rng.normal(size=(3, 1, 12)))
    X = 100 + parts.sum(0) + 0.01 * rng.normal(size=parts.shape[1:])
    return true, parts, X, quick(3, smoothing=1, max_steps=400, batch_size=256).fit(X[:8000])


def test_new_rows_are_rebuilt_in_their_own_units(sensors):
    *_, X, model = sensors
    assert r2_score(X[8000:], model.inverse_transform(model.transform(X[8000:]))) > 0.98


def test_a_removed_factor_goes_and_what_the_model_cannot_explain_stays(sensors):
    true, parts, X, model = sensors
    extra = 0.02 * np.random.default_rng(2).normal(size=X.shape)
    for part, column in zip(parts, match(true, model.transform(X))[0], strict=True):
        left = model.remove(X + extra, [column]) - (X - part)
        assert left.var(0).sum() < 0.1 * part.var(0).sum()
        assert (left * extra).sum() > 0.7 * np.square(extra).sum()
    np.testing.assert_array_equal(model.remove(X, []), X)
    np.testing.assert_array_equal(model.remove(X, "factor_2"), model.remove(X, [1, 1]))


def test_a_linear_model_uses_the_linear_map():
    X = planted(3000, 2)[0] @ np.array([[1, 0, 3.0], [0, 2, -1]]) + [5, 0, -5]
    model = quick(encoder="linear").fit(X)
    factors = model.transform(X).astype(float)
    slopes = np.linalg.lstsq(factors, X - X.mean(0), rcond=None)[0]
    np.testing.assert_allclose(model.inverse_transform(factors), X, atol=1e-3)
    np.testing.assert_allclose(model.remove(X, [0]), X - factors[:, :1] * slopes[0], atol=1e-3)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_linear_model_without_memory_has_fasticas_matrices(noise):
    rng = np.random.default_rng(0)
    X = planted(3000, 2)[0] @ rng.normal(size=(2, 5)) + noise * rng.normal(size=(3000, 5)) + 7
    model = quick(encoder="linear", smoothing=1).fit(X)
    factors = model.transform(X)
    np.testing.assert_allclose((X - model.mean_) @ model.components_.T, factors, atol=1e-3)
    rebuilt = factors @ model.mixing_.T + model.mean_
    np.testing.assert_allclose(rebuilt, model.inverse_transform(factors), atol=1e-3)
    with pytest.raises(AttributeError, match="smoothing=1"):
        _ = quick(encoder="linear", smoothing=4).fit(X).mixing_


def test_a_fault_in_any_channel_scores_low(sensors):
    *_, X, model = sensors
    threshold = np.quantile(model.score_samples(X[8000:]), 0.01)
    for channel in np.eye(12):
        faulty = X[8000:] + 6 * X.std(0) * channel * (np.arange(2000) % 50 == 0)[:, None]
        scores = model.score_samples(faulty).reshape(-1, 50)
        assert (scores[:, 0] < threshold).mean() >= 0.95
        assert (scores[:, 1:] < threshold).mean() < 0.02


def test_a_row_that_is_rebuilt_exactly_can_still_lie_in_the_wrong_place():
    turns = 0.1 * NOISE[:, 0].cumsum()
    X = np.column_stack([np.cos(turns), np.sin(turns)]) + 0.02 * NOISE[::-1]
    model = quick(encoder="linear", smoothing=1).fit(X)
    assert model.score_samples(np.zeros((1, 2)))[0] < np.quantile(model.score_samples(X), 0.01)


def test_each_form_of_data_comes_back_in_its_form(tmp_path):
    table = pd.DataFrame(small(), columns=list("abcd"), index=range(100, 500))
    model = quick(smoothing=1, missing="gap").set_output(transform="pandas").fit(table)
    table.iloc[7, 0] = np.nan
    cleaned, rebuilt = model.remove(table, 0), model.inverse_transform(model.transform(table))
    for found in (cleaned, rebuilt):
        assert (found.index.equals(table.index), list(found)) == (True, list("abcd"))
        assert found.isna().any(axis=1).to_numpy().nonzero()[0].tolist() == [7]
    assert [len(part) for part in model.score_samples([table[:50], table[50:]])] == [50, 350]
    data = model.remove(Recordings([table[:50], table[50:]], units="uV", period="4ms"), 0)
    assert (data.lengths, data.units[0], data.period) == ([50, 350], "uV", 0.004)
    np.testing.assert_array_equal(np.vstack(data.arrays), cleaned)
    model.save(tmp_path / "model")
    loaded = unbraid.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.remove(table, 0), cleaned)
    np.testing.assert_array_equal(loaded.score_samples(table), model.score_samples(table))


def test_counts_come_back_as_rates(cells, smoothing_model):
    X = cells[1][16_000:]
    rates = smoothing_model.inverse_transform(smoothing_model.transform(X))
    assert rates.min() >= 0
    assert rates.sum() == pytest.approx(X.sum(), rel=0.15)
    assert r2_score(X, rates, multioutput="variance_weighted") > 0.15


def test_factors_of_power_cannot_be_removed_and_rebuild_no_rhythm():
    X = lifelike("rhythms", 4000)[1]
    model = quick(features="power", smoothing=32, encoder="linear").fit(X)
    with pytest.raises(InputError, match=r"not their phase.*features='levels'"):
        model.remove(X, [0])
    with pytest.warns(UnbraidWarning, match="not their phase"):
        model.inverse_transform(model.transform(X))


def test_a_spike_that_was_clipped_goes_with_its_factor():
    rng, spikes = np.random.default_rng(0), 400.0 * (np.arange(8000) % 3000 == 1000)
    X = np.column_stack([10 * planted(8000, 2)[0], spikes]) @ rng.normal(size=(3, 8))
    X += rng.normal(scale=0.1, size=X.shape)
    with pytest.warns(UnbraidWarning, match="clipped"):
        model = quick(3, encoder="linear", smoothing=1).fit(X)
    assert np.abs(model.remove(X, [0, 1, 2]) - X.mean(0)).max() < 0.1 * np.abs(X).max()
    np.testing.assert_array_equal(model.remove(X, []), X)


def test_the_angle_of_a_ring_of_cells_is_the_heading(tmp_path):
    true, X = lifelike("ring", 12_000)
    quick(max_steps=200).fit(X).save(tmp_path / "model")
    model = unbraid.load(tmp_path / "model")
    (angles,) = model.angles(X).T
    errors = np.exp(1j * np.outer([1, -1], angles)) / (true @ [1, 1j])
    assert np.median(abs(np.angle(errors.T / errors.mean(1))), axis=0).min() < np.radians(10)
    found = unbraid.diagnose(model, X)
    assert (found.rings, found.verdict) == ([["factor_1", "factor_2"]], "subspace")
    assert "form a ring" in found.explanation
    assert "model.angles(X)" in found.advice[0]


HEADING = Path(__file__).parents[3] / "shared/data/recordings/head_direction_62.npz"


@pytest.mark.skipif(not HEADING.exists(), reason="needs the head-direction cells")
def test_the_two_halves_of_a_recording_give_the_same_angles(linear_decoder):
    X = np.load(HEADING)["x"]
    one, other = (quick(max_steps="auto").fit(x).angles(X)[:, 0] for x in np.split(X, 2))
    assert max(abs(np.exp(1j * (one + sign * other)).mean()) for sign in (1, -1)) > 0.9


@pytest.mark.parametrize(
    "points",
    [
        CIRCLE * np.sqrt(RNG.uniform(size=(3000, 1))),
        np.outer(np.cos(TURNS), [1, 2]) + 0.05 * NOISE,
        NOISE,
        np.sign(NOISE) + 0.2 * NOISE[::-1],
        np.abs(CIRCLE) + 0.03 * NOISE,
        np.column_stack([np.cos(TURNS), np.cos(2 * TURNS)]) + 0.03 * NOISE,
    ],
    ids=["disc", "line", "gaussian", "four clusters", "arc", "parabola"],
)
def test_other_shapes_are_no_ring(points):
    assert find_rings(points) == []


def test_a_thick_ring_with_its_hole_off_centre_is_a_ring():
    disc = CIRCLE * np.sqrt(np.random.default_rng(1).uniform(size=(3000, 1)))
    (ring,) = find_rings(disc[np.hypot(*(disc - [0.3, 0]).T) > 0.35])
    assert np.hypot(ring.centre[0] - 0.3, ring.centre[1]) < 0.35  # within the hole


def test_an_ellipse_among_other_factors_gives_even_angles(fitted, walk):
    factors = np.column_stack([NOISE[:, 0], CIRCLE @ [[2, 0.5], [0, 1]] + 3 + 0.02 * NOISE[::-1]])
    (ring,) = find_rings(factors)
    assert ring.factors == [1, 2]
    assert abs(np.exp(1j * (ring.angles(factors) - TURNS)).mean()) > 0.999
    assert fitted.angles(walk[1]).shape == (12_000, 0)


def test_rows_far_outside_the_training_data_are_warned_of():
    table = pd.DataFrame(small(), columns=list("abcd"))
    model = quick(smoothing=1).fit(table)
    model.transform(table.assign(b=table["b"] + 1000 * (table.index < 3)))  # a few are glitches
    with pytest.warns(UnbraidWarning, match="100% of the rows lie far outside.*channels 'b', 'd'"):
        model.transform(table.assign(b=table["b"] + 1000, d=table["d"] - 1000))


def test_bad_requests_are_refused(fitted, walk):
    for factor in (3, -1, "factor_0", 1.0, True):
        with pytest.raises(InputError, match=r"no factor .*from 0 to 2"):
            fitted.remove(walk[1], [factor])
    with pytest.raises(InputError, match=r"shape \(rows, 3\)"):
        fitted.inverse_transform(walk[1])


def test_format_1_says_how_to_get_a_decoder(tmp_path):
    unbraid.load(FORMAT_1).save(tmp_path / "again")
    old = unbraid.load(tmp_path / "again")
    X = np.zeros((9, old.n_features_in_))
    for call in (old.inverse_transform, old.score_samples, old.angles, lambda X: old.remove(X, 0)):
        with pytest.raises(InputError, match=r"format 1.*Fit it again"):
            call(X)


def test_the_density_of_the_factors_against_a_sum_of_gaussians():
    rng = np.random.default_rng(0)
    density = KernelDensity.fit(rng.normal(size=(2000, 3)), np.arange(2000) < 400)
    factors = rng.normal(size=(5000, 3)).astype(np.float32)  # more than one chunk
    factors[0] = 1e4  # where every Gaussian underflows
    squares = np.square(factors[:, None] - density.points).sum(2) / density.width**2
    expected = np.logaddexp.reduce(-squares / 2, axis=1) - np.log(len(density.points))
    np.testing.assert_allclose(density.log_density(factors), expected, rtol=1e-10)
