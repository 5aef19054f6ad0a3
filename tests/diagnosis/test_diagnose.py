from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from planted import gaussians, planted, quick, small
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import unbraid
from unbraid import ContrastiveICA, InputError, UnbraidWarning, diagnose, plots
from unbraid.diagnosis import _further_runs
from unbraid.metrics._identifiability import match
from unbraid.stats.axes import step_betas
from unbraid.stats.time_scales import Autocorrelation

pytestmark = pytest.mark.usefixtures("linear_decoder")


@pytest.fixture(scope="module")
def found(fitted, walk):
    return diagnose(fitted, walk[1][:10_000])


def with_readout(model, matrix):
    """The same network, with its factors mixed or repeated afterwards."""
    changed = deepcopy(model)
    embedding = replace(model._model.embedding, readout=model._model.embedding.readout @ matrix)
    changed._model = replace(model._model, embedding=embedding)
    return changed


def test_laplace_walks_have_axes(found, fitted):
    assert found.verdict == "axes"
    assert found.held_out == "1000 pairs that the fit held out"
    assert found.bits == pytest.approx(fitted.held_out_bits_, abs=1e-3)
    assert found.bits > found.linear_bits + 0.3 > 1
    np.testing.assert_allclose(found.factors["share"], 1 / 3, atol=0.05)
    np.testing.assert_allclose(found.factors["step_beta"], 1, atol=0.3)
    assert "evidence, not proof" in str(found)
    assert found.headline == "Read factor_1, factor_2 and factor_3 singly."
    for name, least in (("reliability", 0.9), ("replication", 0.95), ("separation", 0.5)):
        low, value, high = (found.factors[name + end] for end in ("_low", "", "_high"))
        assert ((least < low) & (low <= value) & (value <= high) & (high <= 1)).all()


def test_new_rows_and_a_loaded_model(fitted, walk, found, tmp_path):
    fitted.save(tmp_path / "model")
    loaded = unbraid.load(tmp_path / "model")
    assert str(diagnose(loaded, walk[1][:10_000])) == str(found)
    later = diagnose(loaded, walk[1][10_000:])
    assert (later.verdict, later.held_out) == ("axes", "1000 pairs of new data")
    shuffled = np.random.default_rng(0).permutation(walk[1][10_000:])
    assert diagnose(loaded, shuffled).verdict == "none"


def test_axes_that_were_turned_are_named(fitted, walk):
    turn = np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 2**0.5]]) / 2**0.5
    found = diagnose(with_readout(fitted, turn), walk[1][:10_000])
    assert (found.verdict, found.mixed) == ("subspace", [["factor_1", "factor_2"]])
    assert "factor_3 is identified" in found.explanation
    assert found.groups == [["factor_1", "factor_2"]]
    assert found.headline.startswith(
        "Read factor_3 singly; use factor_1 and factor_2 only together"
    )
    assert (found.factors["replication"] > 0.9).tolist() == [False, False, True]
    assert "not independent along these axes" in " ".join(found.advice)


def test_dead_and_duplicate_factors(fitted, walk):
    found = diagnose(with_readout(fitted, np.array([[1, 1, 0], [0] * 3, [0] * 3])), walk[1])
    assert found.factors["status"].tolist()[1:] == ["duplicate", "dead"]
    assert found.verdict == "subspace"
    assert found.advice == ["Ask for fewer factors: 1, or 'auto'."]


def test_gaussian_factors_are_told_apart_only_by_their_time_scales():
    X = gaussians(12_000, [0.95, 0.95, 0.6])[1]
    found = diagnose(quick(3, max_steps=400).fit(X), X)
    assert (found.verdict, found.mixed) == ("subspace", [["factor_1", "factor_2"]])
    expected = -1 / np.log([0.95, 0.95, 0.6])
    np.testing.assert_allclose(found.factors["time_scale"], expected, rtol=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixing_that_is_not_undone_does_not_pass_for_axes(seed):
    X = gaussians(20_000, [0.95, 0.95], seed=seed)[1]
    assert diagnose(quick(max_steps=10).fit(X), X).verdict == "subspace"


def test_one_of_several_equal_gaussians_is_not_identified():
    X = gaussians(8000, [0.9] * 3)[1]
    found = diagnose(quick(1, max_steps=100).fit(X), X)
    assert found.factors["status"].item() in ("mixed", "unstable")


def test_noise_has_none_even_under_overlapping_windows():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    with pytest.warns(UnbraidWarning, match="overlap"):
        model = quick(window=6, lag=1).fit(X)
    found = diagnose(model, X)
    assert found.bits > 1
    assert found.verdict == "none"
    assert "overlap" in found.advice[0]


@pytest.mark.parametrize("rows", [slice(-1), slice(300, 1200), slice(None, None, 2)])
def test_a_part_of_the_training_data_is_known_again(rows, tmp_path):
    X = np.random.default_rng(0).normal(size=(1500, 150))
    quick(encoder="linear").fit(X).save(tmp_path / "model")
    found = diagnose(unbraid.load(tmp_path / "model"), X[rows])
    assert (found.verdict, found.held_out.endswith("that the fit held out")) == ("none", True)
    assert found.bits < 0.1


def test_rows_that_were_all_trained_on_are_refused(fitted, walk):
    with pytest.raises(InputError, match="trained on all of these rows"):
        diagnose(fitted, walk[1][100:700])


def test_a_few_pairs_never_earn_axes(fitted, walk):
    found = diagnose(fitted, walk[1][10_000:10_150])
    assert found.verdict == "subspace"
    assert "takes 100 held-out pairs" in found.advice[0]


def test_overfitting_is_reported(fitted, walk, found):
    model = deepcopy(fitted)
    model.history_[-1]["training_bits"] += 2
    assert "overfits" not in " ".join(found.advice)
    assert "overfits" in " ".join(diagnose(model, walk[1]).advice)


def test_runs_agree_on_laplace_walks_and_not_on_noise():
    X = planted(6000, 2)[1]
    model = quick(max_steps=200, batch_size=256, smoothing=1).fit(X)
    found = diagnose(model, X, runs=2)
    assert found.agreement.shape == (1, 2)
    assert (found.factors["stability"] > 0.97).all()
    assert plots.stability(found, ax=Figure().subplots()).patches[1].get_height() > 0.97
    turned = with_readout(model, np.array([[1, 1], [-1, 1]]) / 2**0.5)
    np.testing.assert_allclose(diagnose(turned, X, runs=2).agreement, 0.5**0.5, atol=0.12)


def test_runs_side_by_side_give_what_they_do_in_turn(monkeypatch):
    X = planted(1500, 2)[1]
    model = quick(max_steps=20, smoothing=1).fit(X)
    in_turn = diagnose(model, X, runs=3).agreement
    monkeypatch.setattr(_further_runs, "FEWEST_STEPS", 0)
    monkeypatch.setattr(_further_runs, "team_size", lambda: 2)
    monkeypatch.setattr(ContrastiveICA, "fit", None)  # so only another process can fit
    np.testing.assert_allclose(diagnose(model, X, runs=3).agreement, in_turn, atol=1e-4)


def test_attribution_finds_a_sparse_mixing_under_the_channels_names():
    rng, true = np.random.default_rng(0), planted(8000, 3)[0]
    linked = np.vstack([np.eye(3), 1 - np.eye(3), np.eye(3), np.zeros((1, 3))])
    X = np.tanh(true @ (linked * rng.uniform(0.6, 1.2, linked.shape)).T)
    X[:, 8] = true[:, 2] ** 2  # uncorrelated with its factor
    frame = pd.DataFrame(X + 0.01 * rng.normal(size=X.shape), columns=[*"abcdefghij"])
    model = quick(3, max_steps=300).fit(frame)
    weights = diagnose(model, frame).attribution
    assert weights.index.tolist() == [*"abcdefghij"]
    matched = weights.iloc[:, match(true, model.transform(frame))[0]]
    assert roc_auc_score(linked.ravel(), matched.to_numpy().ravel()) > 0.98


def test_attribution_of_a_linear_model_is_its_mixing():
    true = planted(4000, 2)[0]
    X = true @ np.array([[1, 0, 3.0], [0, 2, -1]])
    model = quick(max_steps=1).fit(X)
    factors = model.transform(X)
    expected = np.abs(np.linalg.lstsq(factors, (X - X.mean(0)) / X.std(0), rcond=None)[0].T)
    np.testing.assert_allclose(diagnose(model, X).attribution, expected, atol=0.02)


def test_pairs_modalities_windows_and_gaps():
    X = planted(1500, 3)[1]
    other = np.tanh(X @ np.random.default_rng(0).normal(size=(3, 5)))
    for partner in (X[1:], other[1:]):
        found = diagnose(quick().fit_pairs(X[:-1], partner), X[:-1], X_tilde=partner)
        assert found.held_out.endswith("that the fit held out")
        assert min(found.bits, found.linear_bits) > 1
        assert found.factors["time_scale"].isna().all()
    X[::97, 0] = np.nan
    model = quick(window=2, lag=(2, 4), missing="gap").fit(X, lengths=[500, 1000])
    found = diagnose(model, X, lengths=[500, 1000])
    assert (found.attribution.shape, found.verdict != "none") == ((3, 2), True)


def test_time_scales_and_exponents_of_known_signals():
    true = gaussians(200_000, [0.99, 0.8])[0]
    scales = Autocorrelation(true, np.array([0, len(true)])).time_scales()
    np.testing.assert_allclose(scales, -1 / np.log([0.99, 0.8]), rtol=0.1)
    assert np.isnan(Autocorrelation(true, np.arange(0, 200_001, 20)).time_scales()[0])
    rng = np.random.default_rng(0)
    steps = np.column_stack([rng.laplace(size=20_000), rng.normal(size=20_000)])
    np.testing.assert_allclose(step_betas(steps), [1, 2], rtol=0.07)


def test_bad_arguments(fitted, walk, found):
    with pytest.raises(NotFittedError):
        diagnose(quick(), small())
    for call, message in [
        (lambda: diagnose("model", walk[1]), "takes a fitted"),
        (lambda: diagnose(fitted, small()), "other channels"),
        (lambda: diagnose(fitted, walk[1][:4]), "too few"),
        (lambda: diagnose(fitted, walk[1], runs=0), "runs must be"),
        (lambda: plots.steps(found, 3, ax=Figure().subplots()), "factor must be"),
        (lambda: plots.stability(found), "of one run"),
        (lambda: plots.trace(walk[1], ax=Figure().subplots()), "one factor"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_plots_draw_on_the_axes_that_they_are_given(fitted, found):
    axes, values = Figure().subplots(6), np.r_[np.arange(5000.0), np.nan]
    assert plots.trace(values, ax=axes[0]).lines[0].get_ydata()[[0, -1]].tolist() == [2, 4997]
    assert plots.distribution(values, ax=axes[1]).patches[0].get_data().values.sum() == 5000
    density, edges, _ = plots.steps(found, "factor_2", ax=axes[2]).patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.01)
    top = plots.channels(found, 0, top=2, ax=axes[3]).get_yticklabels()[-1].get_text()
    assert top == str(found.attribution["factor_1"].idxmax())
    curve = plots.training(fitted, ax=axes[4]).lines[1].get_ydata()
    assert curve[-1] == fitted.history_[-1]["bits"]
    plots.scatter([0, 1, 2], [0, 1, 2], color_by=["$a", "$a", ""], ax=axes[5])
    assert [t.get_text() for t in axes[5].get_legend().texts] == [r"\$a", "other or missing"]
    points = axes[5].collections[0]
    colours = dict(
        zip(points.get_offsets()[:, 0], map(tuple, points.get_facecolors()), strict=True)
    )
    assert colours[0] == colours[1] != colours[2]
