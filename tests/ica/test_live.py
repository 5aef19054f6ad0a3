"""Causal factors, streams, and the alarms that they raise."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import lifelike, moving_spot, planted, quick

from unbraid import InputError, Recordings, UnbraidWarning
from unbraid.ica.uses.densities import ResidualDensity
from unbraid.ica.uses.sensors import Runs
from unbraid.metrics import mcc

RNG = np.random.default_rng(0)
NOISY = lifelike("noise", 4000)[1][:, :6]
CLEAN = planted(4000, 2, n_channels=6)[1]
HOLES = (RNG.random((4000, 6)) < 0.15) | (np.arange(4000) % 150 > 120)[:, None]
KINDS = {
    "levels": (NOISY, {"window": 2}),
    "counts": (RNG.poisson(np.exp(CLEAN / CLEAN.std(0) - 1)), {}),
    "power": (lifelike("rhythms", 4000)[1][:, :6], {"features": "power"}),
    "clean": (CLEAN, {"smoothing": 1, "output": "box"}),
    "window": (CLEAN, {"smoothing": 1, "window": 4}),
    "holes": (np.where(HOLES, np.nan, NOISY), {"missing": "impute", "center": "recording"}),
    "gaps": (np.where(np.arange(4000)[:, None] % 90 == 50, np.nan, NOISY), {"missing": "gap"}),
}


@cache
def model_of(kind):
    X, options = KINDS[kind]
    return quick(**options).fit(X)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 300), max_size=12))
def test_a_stream_equals_the_batch_however_it_is_cut_and_whatever_comes_later(kind, cuts):
    model, X = model_of(kind), KINDS[kind][0][:500]
    stream = model.stream()
    pieces = [stream.explain(part) for part in np.split(X[:300], sorted(cuts))]
    expected = model.transform(X, causal=True), model.score_samples(X), model.contributions(X)
    for found, whole in zip(zip(*pieces, strict=True), expected, strict=True):
        np.testing.assert_allclose(np.concatenate(found), whole[:300], rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", ["levels", "counts", "power", "window"])
def test_a_causal_module_gives_the_causal_factors(kind):
    model, X = model_of(kind), KINDS[kind][0][:300]
    found = model.as_module(causal=True)(torch.tensor(X[None]))[0]
    np.testing.assert_allclose(found, model.transform(X, causal=True), atol=1e-3)
    assert np.abs(found.numpy() - model.transform(X)).max() > 0.05


def test_causal_factors_are_nearly_as_good(cells, smoothing_model):
    true, X = (one[16_000:] for one in cells)
    causal, centred = (smoothing_model.transform(X, causal=one) for one in (True, False))
    assert mcc(true, causal) > mcc(true, centred) - 0.04


def test_a_causal_window_of_frames_ends_in_its_frame():
    frames = moving_spot(300)[1]
    model = quick(window=3, encoder="linear").fit(frames)
    causal = model.transform(frames[:50], causal=True)
    np.testing.assert_allclose(causal[1:], model.transform(frames)[:49], atol=1e-5)
    np.testing.assert_allclose(causal[0], model.transform(frames[:1])[0], atol=1e-5)


def test_a_stream_does_not_grow():
    stream, X, sizes = model_of("holes").stream(), KINDS["holes"][0], []
    for _ in range(2):
        stream.update(X[:3950])
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[0] == sizes[1]


def test_a_stream_takes_recordings_and_goes_on_after_a_pickle():
    model, data = model_of("levels"), Recordings([NOISY[:100], NOISY[200:300]])
    stream = model.stream()
    np.testing.assert_allclose(stream.update(data)[1], model.score_samples(data))
    later = pickle.loads(pickle.dumps(stream)).update(NOISY[300:310])[1]
    np.testing.assert_allclose(later, model.score_samples(NOISY[200:310])[100:])


def test_refused_rows_leave_the_stream_as_it_was():
    table = pd.DataFrame(NOISY, pd.to_datetime(np.r_[0:200, 900:4700], unit="s"), list("abcdef"))
    model = quick().fit(table)
    stream = model.stream()
    found = [stream.update(table[:100])[1]]
    for bad, cause in (
        (NOISY[0, :5], r"shape \(1, 5\), but the model has 6 channels"),
        (table[100:102].drop(columns="c"), "lack the channels 'c'"),
        (table[100:102].assign(b=[0, np.nan]), r"NaN at row 1, channel 1 \('b'\)"),
        (table[100:102].assign(b=[0, -9999]), "-9999 .* 'b'"),
        (table[50:52], "does not follow"),
    ):
        with pytest.raises(InputError, match=cause):
            stream.update(bad)
    found += [stream.update(table.iloc[row])[1] for row in range(100, 250)]
    found += [stream.update(table.iloc[250, ::-1].to_dict())[1], stream.update(table[:0])[1]]
    np.testing.assert_allclose(np.concatenate(found), model.score_samples(table)[:251])


@pytest.fixture(scope="module")
def plant(fit_once):
    """Twelve noisy sensors and a constant one, a model of them, and rows that it has not seen."""
    true = planted(24_000, 2)[0]
    X = true @ RNG.normal(size=(2, 12))
    table = pd.DataFrame(X / X.std(0) + RNG.normal(size=X.shape)).add_prefix("s").assign(valve=3.0)
    with np.testing.suppress_warnings() as ignored:
        ignored.filter(UnbraidWarning)
        model = fit_once("plant", quick(missing="impute", max_steps=200), table[:16_000])
    return model, table[16_000:].reset_index(drop=True)


def test_the_kept_threshold_gives_about_the_false_alarms_asked_for(plant):
    model, new = plant
    for rate in (0.01, 0.1):
        assert rate / 2 < np.mean(model.score_samples(new) < model.alarm_threshold(rate)) < 2 * rate
    with pytest.warns(UnbraidWarning, match="cannot show a share of 1e-09"):
        model.alarm_threshold(1e-9)
    with pytest.raises(InputError, match=r"0\.01 for 1%"):
        model.alarm_threshold(5)


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        ("s3", lambda column: column + 6 * column.std()),
        ("s4", lambda column: column + 0.7 * column.std()),
        ("s5", lambda column: 0 * column + 0.25),
        ("s6", lambda column: np.nan * column),
        ("valve", lambda column: column + 0.01),
    ],
    ids=["gross", "small and lasting", "frozen", "lost", "constant that moves"],
)
def test_a_faulty_sensor_raises_an_alarm_and_is_named(plant, sensor, fault):
    model, new = plant
    faulty = new[:1500].copy()
    faulty.loc[500:, sensor] = fault(new[sensor][500:1500])
    scores, parts = model.score_samples(faulty), model.contributions(faulty)
    np.testing.assert_array_equal(scores[:500], model.score_samples(new[:500]))
    assert np.mean(scores[570:] < model.alarm_threshold()) > 0.9
    assert np.mean(parts[570:].idxmax(axis=1) == sensor) > 0.9
    assert parts.min(axis=None) >= 0
    assert np.ptp(parts.sum(axis=1) + scores) < 1e-6


def test_a_spike_raises_no_alarms_after_it(plant):
    model, new = plant
    faulty = new.assign(s2=new["s2"] + 50 * (new.index % 200 == 0))
    is_low = (model.score_samples(faulty) < model.alarm_threshold()).reshape(-1, 200)
    assert is_low[:, 0].all()
    assert is_low[:, 1:].mean() < 0.05


def test_a_glitch_in_training_hides_no_later_fault():
    X = NOISY.copy()
    X[1000, 0] = 1e6
    with pytest.warns(UnbraidWarning, match="clipped"):
        model = quick().fit(X)
    faulty = NOISY[:200] + 6 * NOISY.std(0) * np.eye(6)[0]
    assert np.mean(model.score_samples(faulty) < model.alarm_threshold()) > 0.9


def test_holes_and_repeats_that_are_usual_raise_no_alarm():
    X = np.where(RNG.random((8000, 6)) < 0.1, np.nan, RNG.normal(size=(8000, 6)))
    X[:, 0] = RNG.normal(size=400).repeat(20)  # a sensor that is read seldom
    model = quick(missing="impute").fit(X[:6000])
    assert np.mean(model.score_samples(X[6000:]) < model.alarm_threshold()) < 0.05


def test_the_residuals_density_against_a_full_covariance():
    residuals = RNG.normal(size=(20_000, 5)) @ (np.eye(5) + 0.3 * RNG.normal(size=(5, 5)))
    density, rows = ResidualDensity.fit(residuals, 1), residuals[:20]
    precision = np.linalg.inv(residuals.T @ residuals / len(residuals))
    np.testing.assert_allclose(density.parts(rows), rows * (rows @ precision) / 2, atol=1e-2)
    alone = np.square(rows @ precision) / np.diag(precision) / 2
    np.testing.assert_allclose(density.alone(rows), alone, atol=1e-2)


@given(st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=2, max_size=30), st.data())
def test_runs_against_a_plain_count(values, data):
    cut, runs, expected = data.draw(st.integers(1, len(values) - 1)), Runs(1), [(0, 0)]
    for before, value in zip([np.nan, *values], values, strict=False):
        repeats, holes = expected[-1]
        expected.append(((repeats + 1) * (value == before), (holes + 1) * np.isnan(value)))
    found = [runs.lengths(part) for part in np.split(np.array(values)[:, None], [cut])]
    np.testing.assert_array_equal(np.concatenate(found)[..., 0], expected[1:])
