"""What must not be called identified, and what must."""

import numpy as np
import pandas as pd
import pytest
from planted import gaussians, lifelike, planted, quick

from unbraid import Recordings, UnbraidWarning, diagnose
from unbraid.diagnosis._evidence import Estimate
from unbraid.ica.embedding import Embedding
from unbraid.metrics._identifiability import match
from unbraid.stats.time_scales import Autocorrelation

pytestmark = pytest.mark.usefixtures("linear_decoder")


def statuses(found):
    return found.factors["status"].tolist()


def test_factors_under_noise_are_identified_but_not_when_one_is_left_out():
    X = lifelike("noise", 48_000)[1]
    options = {"max_steps": 300, "smoothing": 50}
    found = diagnose(quick(4, **options).fit(X), X)
    assert found.verdict == "axes"
    assert (found.factors[["other_times", "other_channels"]] > 0.95).all(axis=None)
    found = diagnose(quick(2, **options).fit(X), X)
    assert "identified" not in statuses(found)
    assert found.advice[0].startswith("Ask for more factors: 3, or 'auto'.")


@pytest.mark.parametrize("seed", range(3))
def test_equal_gaussians_under_noise_are_doubted(seed):
    rng = np.random.default_rng(seed)
    X = gaussians(30_000, [0.99] * 3, seed=seed)[0] @ rng.normal(size=(3, 20))
    X += X.std(0) * rng.normal(size=X.shape)
    assert set(statuses(diagnose(quick(3, encoder="linear").fit(X), X))) <= {"mixed", "unstable"}


def test_one_factor_asked_of_four_walks_is_not_identified():
    X = np.tanh(planted(4000, 4)[0] @ np.random.default_rng(5).normal(size=(4, 10)) / 2)
    found = diagnose(quick(1, max_steps=100).fit(X), X)
    assert statuses(found) in (["mixed"], ["unstable"])
    assert found.advice[0].startswith("Ask for more factors")


@pytest.mark.parametrize("kind", ["smoothed", "held", "shuffled"])
def test_noise_of_any_kind_is_dead_or_untested(kind):
    white = np.random.default_rng(0).normal(size=(6000, 10))
    X = {
        "smoothed": pd.DataFrame(white).rolling(30).mean()[30:].to_numpy(),
        "held": white[:300].repeat(20, 0),
        "shuffled": np.random.default_rng(0).permutation(lifelike("noise", 6000)[1]),
    }[kind]
    found = diagnose(quick(3).fit(X), X)
    assert set(statuses(found)) == {"dead" if kind == "shuffled" else "untested"}
    assert found.factors["reliability"].max() < 0.3


def test_too_little_data_is_untested_and_never_dead():
    X = lifelike("noise", 150)[1]
    with pytest.warns(UnbraidWarning, match="Only 149 pairs"):
        found = diagnose(quick(3).fit(X), X)
    assert set(statuses(found)) <= {"untested", "drift", "duplicate"}
    assert found.factors["replication"].isna().all()
    assert "other time" not in found.headline  # a test that was not run


@pytest.mark.parametrize("logger", ["deadband", "rates"])
def test_a_logger_cannot_give_gaussian_factors_axes(logger):
    rng = np.random.default_rng(1)
    X = gaussians(8000, [0.98] * 3)[0] @ rng.normal(size=(3, 8))
    X = X / X.std(0) + 0.01 * rng.normal(size=X.shape)
    if logger == "rates":
        periods = np.array([1, 2, 5, 10, 30, 1, 5, 10])
        X = X[np.arange(8000)[:, None] // periods * periods, np.arange(8)]
    for row in range(1, 8000) if logger == "deadband" else ():
        X[row] = np.where(abs(X[row] - X[row - 1]) > 0.4, X[row], X[row - 1])
    assert "identified" not in statuses(diagnose(quick(3, max_steps=300).fit(X), X))


def test_a_factor_of_one_stretch_of_time_does_not_come_back():
    rng, true = np.random.default_rng(0), planted(12_000, 3)[0]
    true[2000:, 2] = 0
    X = true * [1, 1, 3] @ rng.normal(size=(3, 12)) + 0.3 * rng.normal(size=(12_000, 12))
    model = quick(3, encoder="linear", smoothing=1).fit(X)
    replication = diagnose(model, X).factors["replication"].to_numpy()
    *lasting, passing = replication[match(true, model.transform(X))[0]]
    assert passing < 0.7 < 0.9 < min(lasting)


def tuned_cells(angles):
    """Twelve channels that each peak at another angle."""
    X = np.exp(2 * np.cos(angles[:, None] - np.arange(12) * np.pi / 6))
    return X + 0.02 * np.random.default_rng(5).normal(size=X.shape)


HEADING = np.random.default_rng(0).laplace(0, 0.15, 8000).cumsum()


def test_a_circle_that_one_factor_cuts_open_is_not_identified(monkeypatch):
    """The angle itself, from 0 to 2 pi, explains every channel and leaves no signal out."""
    X = tuned_cells(HEADING)
    model, angle = quick(1, smoothing=1).fit(X), HEADING[:, None] % (2 * np.pi)
    monkeypatch.setattr(Embedding, "factors", lambda *_: (angle - angle.mean()) / angle.std())
    found = diagnose(model, X)
    assert (found.verdict, statuses(found)) == ("subspace", ["mixed"])
    assert found.explanation.startswith("factor_1 is alone on a circle")
    assert found.advice[0].startswith("Ask for more factors: 2. A circle")


def test_one_factor_is_enough_for_an_arc():
    X = tuned_cells(2 * np.arcsin(np.sin(HEADING / 2)) * 0.6)
    assert "circle" not in str(diagnose(quick(1, smoothing=1).fit(X), X))


def test_only_the_factor_that_follows_a_circle_is_doubted_for_it():
    walk = planted(8000, 2, sigma=0.01)[0][:, 0]
    sources = np.column_stack([3 * walk, np.cos(HEADING), 0.5 * np.sin(HEADING)])
    X = sources @ np.random.default_rng(5).normal(size=(3, 8))
    X += 1e-3 * np.random.default_rng(6).normal(size=X.shape)
    found = diagnose(quick(2, encoder="linear", smoothing=1).fit(X), X)
    assert found.explanation.startswith("factor_2 is alone on a circle")


def test_a_row_counter_is_warned_of_and_named_a_drift(monkeypatch):
    monkeypatch.setattr("unbraid.ica.fitting.choose", lambda _: "exact")  # which follows it
    table = pd.DataFrame(planted(4000, 2, n_channels=5)[1], columns=list("abcde"))
    table["time"] = np.arange(4000) / 250
    with pytest.warns(UnbraidWarning, match="as a clock or a row number does.*'time'"):
        model = quick(smoothing=1).fit(table)
    found = diagnose(model, table)
    assert statuses(found)[0] == "drift"
    assert "factor_1 is a drift" in found.explanation


def test_one_channels_own_signal_is_private():
    true = planted(8000, 3)[0]
    X = np.column_stack([true[:, :2] @ np.random.default_rng(1).normal(size=(2, 5)), true[:, 2]])
    table = pd.DataFrame(
        X + 1e-3 * np.random.default_rng(5).normal(size=X.shape), columns=list("abcdef")
    )
    model = quick(3, encoder="linear").fit(table)
    found, columns = diagnose(model, table), match(true, model.transform(table))[0]
    assert [statuses(found)[at] for at in columns] == ["identified", "identified", "private"]
    assert "without 'f'" in found.advice[0]


def test_sources_without_memory_are_identified_by_their_shape():
    X = lifelike("linear-mix", 15_000)[1]
    assert statuses(diagnose(quick(6, encoder="linear").fit(X), X)) == ["identified"] * 6


def test_advice_is_one_step_and_never_suggests_what_was_done(walk):
    X = np.hstack(
        [
            walk[0][:, :2] @ np.random.default_rng(5).normal(size=(2, 4)),
            np.random.default_rng(5).normal(size=(12_000, 2)),
        ]
    )
    model = quick(4, encoder="linear", smoothing=1).fit(X)
    assert diagnose(model, X).advice == ["Ask for fewer factors: 2, or 'auto'."]
    assert diagnose(model.set_params(n_components="auto"), X).advice == [
        "Ask for fewer factors: 2."
    ]


def test_factors_come_in_the_order_of_their_time_scales():
    """Noise makes the slowest factor the least alike from one row to the next."""
    true = gaussians(30_000, [0.995, 0.95])[0]
    X = true + [0.7, 0] * np.random.default_rng(5).normal(size=true.shape)
    found = diagnose(quick(smoothing=1).fit(X), X).factors
    assert found["time_scale"].is_monotonic_decreasing
    assert found["time_scale"].iloc[0] > 60


@pytest.mark.parametrize("options", [{"smoothing": 1, "max_steps": 400}, {"smoothing": 20}])
def test_a_channel_of_noise_gets_no_attribution(options):
    driven = np.tanh(planted(8000, 2, sigma=0.02)[0] @ np.array([[1, 1, 1, -1], [1, -1, 0.5, 1]]))
    X = np.hstack(
        [
            driven + 0.05 * np.random.default_rng(5).normal(size=driven.shape),
            np.random.default_rng(5).normal(size=(8000, 3)),
        ]
    )
    weights = diagnose(quick(**options).fit(X), X).attribution.to_numpy()
    assert weights[4:].max() < 0.1 * weights[:4].max(1).min()


def test_loadings_are_the_signed_slopes():
    X = planted(4000, 2)[0] @ np.array([[1, 0, -3.0], [0, 2, 1]])
    model = quick(encoder="linear").fit(X)
    slopes = np.linalg.lstsq(model.transform(X), (X - X.mean(0)) / X.std(0), rcond=None)[0]
    assert slopes.min() < -0.2
    np.testing.assert_allclose(diagnose(model, X).loadings, slopes.T, atol=0.01)


def test_intervals_cover_the_truth_although_neighbouring_rows_are_alike():
    signals = gaussians(20_000, [0.95] * 3)[0]
    runs = np.hstack([signals, *(gaussians(20_000, [0.95] * 3, seed=k)[0] for k in range(1, 12))])
    low, high = Autocorrelation(runs, np.array([0, len(runs)])).intervals()
    assert ((low < -1 / np.log(0.95)) & (-1 / np.log(0.95) < high)).mean() > 0.8
    assert (high < 1.6 * low).all()
    low, high = np.transpose([Estimate.of(column).interval for column in runs.T])
    assert ((low < 0) & (high > 0)).mean() > 0.8
    assert (high - low).mean() == pytest.approx(4.5 * np.sqrt(39 / 20_000), rel=0.2)


def test_time_scales_are_worded_in_the_periods_unit(fitted, walk):
    found = diagnose(fitted, Recordings(walk[1][:10_000], period="4ms"))
    scale, low, high = 4 * found.factors.iloc[0].filter(like="time_scale")
    assert f"{scale:.3g} ms ({low:.3g} to {high:.3g})" in str(found)
    assert found.bits_interval[0] < found.bits < found.bits_interval[1]
