"""Known factors are mixed, and must come back."""

import numpy as np
import pytest
import torch
from planted import planted, with_solvers
from scipy.signal import lfilter
from sklearn.decomposition import FastICA

from unbraid import ContrastiveICA, UnbraidWarning
from unbraid.datasets import Mixing
from unbraid.metrics import mcc
from unbraid.stats import axes

pytestmark = pytest.mark.usefixtures("linear_decoder")


def fit(X, n_components=3, **options):
    usual = {"max_steps": 350, "batch_size": 256, "random_state": 0}
    return ContrastiveICA(n_components, **usual | options).fit(X)


def test_laplace_walks_on_later_rows_where_fastica_fails(walk, fitted):
    true, X = (part[10_000:] for part in walk)
    assert mcc(true, fitted.transform(X)) > 0.99
    assert mcc(true, FastICA(3, random_state=0).fit_transform(X)) < 0.9
    assert fitted.beta_.tolist() == [1, 1, 1]
    assert not fitted.linear_


def test_an_exponent_for_each_axis_and_the_slowest_first():
    true, X = planted(20_000, 3, beta=[1, 5, 1], sigma=[0.08, 0.25, 0.03])
    model = fit(X, max_steps=700)
    correlations = np.abs(np.corrcoef(true[:, [2, 0, 1]].T, model.transform(X).T)[:3, 3:])
    assert correlations.diagonal().min() > 0.98
    assert model.beta_[:2].max() <= 1.5
    assert model.beta_[2] >= 3


def test_gaussian_factors_are_told_apart_by_their_time_scales():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3, 20_000))
    rhos = 0.97, 0.88, 0.7
    true = np.column_stack([lfilter([1], [1, -r], e) for r, e in zip(rhos, noise, strict=True)])
    X = Mixing(true.shape[1], draws=1000, random_state=rng)(true / true.std(0))
    assert mcc(true, fit(X, max_steps=700).transform(X)) > 0.97


def test_a_box_fixes_the_axes_of_equal_gaussian_steps():
    true, X = planted(15_000, 3, beta=2, sigma=0.1)
    model = fit(X, output="box", max_steps=800, batch_size=512)
    assert mcc(true, model.transform(X)) > 0.97
    with pytest.warns(UnbraidWarning, match="far outside"):
        assert np.abs(model.transform(1000 * X)).max() < 4


def test_walls_turn_gaussian_axes_of_one_time_scale():
    rng = np.random.default_rng(0)
    true, turn = rng.uniform(size=(10_000, 3)), rng.normal(size=(3, 3))
    first, second = true @ turn, (true + rng.normal(scale=0.05, size=true.shape)) @ turn
    assert mcc(true, first @ axes.find_axes(first, second, box=False, seed=0)) > 0.99


@pytest.mark.parametrize(("worth_a_turn", "is_mended"), [(axes.CLEAR_SHAPE, True), (np.inf, False)])
def test_two_axes_left_at_an_angle_are_mended(worth_a_turn, is_mended):
    """The first two choices of axes are spoiled, and the encoder is given no chance to turn."""
    calls = []

    def spoiled(*arguments):
        calls.append(axes.find_axes(*arguments))
        return calls[-1] @ [[1, 1, 0], [-1, 1, 0], [0, 0, 1]] if len(calls) < 3 else calls[-1]

    true, _ = planted(10_000, 3)
    X = true @ np.random.default_rng(0).normal(size=(3, 3))
    values = {
        "exact.find_axes": spoiled,
        "exact.subspace.regularisations": ((0.0, 0.0),),
        "exact.worth_a_turn": worth_a_turn,
    }
    model = with_solvers(ContrastiveICA(3, max_steps=100, random_state=0), values)
    score = mcc(true, model.fit_transform(X))
    assert score > 0.99 if is_mended else score < 0.9


def test_a_few_wild_steps_do_not_hide_flat_topped_ones():
    rng = np.random.default_rng(0)
    first, steps = rng.normal(size=(20_000, 6)), rng.uniform(-0.1, 0.1, (20_000, 6))
    steps[::20] = rng.laplace(size=(1000, 6)) @ rng.normal(scale=0.045, size=(6, 6))
    turn = np.linalg.qr(rng.normal(size=(6, 6))).Q
    found = axes.find_axes(first @ turn, (first + steps) @ turn, box=False, seed=0)
    assert mcc(first, first @ turn @ found) > 0.98


def test_many_channels_with_sensor_noise():
    true, X = planted(10_000, 3, n_channels=20, seed=1)
    X += 0.02 * X.std(0) * np.random.default_rng(0).normal(size=X.shape)
    assert mcc(true, fit(X).transform(X)) > 0.98


def test_a_few_glitches_do_not_spoil_the_rest(walk):
    true, X = walk
    glitched = X.copy()
    glitched[[50, 3000, 5990, 9000], [0, 2, 2, 4]] = 1e3, -999, 1e38, 50
    with pytest.warns(UnbraidWarning, match="clipped .*: 0, 2, 4"):
        model = fit(glitched)
    assert mcc(true, model.transform(glitched)) > 0.98


@pytest.mark.parametrize("loss", ["nce", "nwj", "scl"])
def test_the_other_losses(walk, fitted, loss):
    true, X = walk
    model = fit(X[:10_000], loss=loss)
    assert mcc(true, model.transform(X)) > 0.97
    assert model.score(X[10_000:]) == pytest.approx(fitted.score(X[10_000:]), abs=0.5)


def test_explicit_pairs_in_any_order(walk):
    true, X = walk
    rows = np.random.default_rng(0).permutation(len(X) - 1)
    model = ContrastiveICA(3, max_steps=350, random_state=0).fit_pairs(X[rows], X[rows + 1])
    assert mcc(true, model.transform(X)) > 0.99
    assert model.score_pairs(X[rows], X[rows + 1]) > 5
    assert model.score_pairs(X[rows], X[np.roll(rows, 1)]) < 0


@pytest.mark.parametrize(("encoder", "steps"), [("paper", 800), ("own", 450)])
def test_other_encoders(walk, encoder, steps):
    true, X = walk
    if encoder == "own":
        torch.manual_seed(0)
        layers = [torch.nn.Linear(5, 64), torch.nn.GELU(), torch.nn.Linear(64, 64)]
        encoder = torch.nn.Sequential(*layers, torch.nn.GELU(), torch.nn.Linear(64, 3))
    assert mcc(true, fit(X, encoder=encoder, max_steps=steps).transform(X)) > 0.95


def test_a_window_sees_what_one_noisy_row_cannot():
    true, _ = planted(12_000, 2, sigma=0.01)
    rng = np.random.default_rng(0)
    X = true @ rng.normal(size=(2, 4)) + 0.7 * rng.normal(size=(12_000, 4))
    single, wide = (fit(X, 2, window=w, smoothing=1, lag=(15, 20), max_steps=100) for w in (1, 15))
    assert wide.score(X) > single.score(X) + 0.5


@pytest.mark.parametrize("seed", range(4))
def test_white_noise_scores_nothing_and_gets_no_network(seed):
    training, fresh = np.random.default_rng(0).normal(size=(2, 3000, 8))
    model = fit(training, max_steps="auto", random_state=seed)
    assert abs(model.score(fresh)) < 0.05
    assert model.linear_


def test_the_score_is_the_mutual_information_of_a_gaussian_pair():
    rho, noise = 0.9, np.random.default_rng(0).normal(size=(2, 20_000, 1))
    first, second = noise[0], rho * noise[0] + np.sqrt(1 - rho**2) * noise[1]
    model = ContrastiveICA(1, max_steps=200, random_state=0).fit_pairs(first, second)
    assert model.score_pairs(first, second) == pytest.approx(-np.log2(1 - rho**2) / 2, abs=0.08)


def test_two_seeds_give_the_same_columns_in_the_same_order_and_sign():
    _, X = planted(10_000, 3, sigma=[0.03, 0.05, 0.08])
    first, second = (fit(X, random_state=seed).transform(X) for seed in (1, 2))
    assert (first * second).mean(0).min() > 0.98


def test_walls_do_not_hide_the_exponent():
    true, _ = planted(20_000, 4, beta=[0.5, 1, 2, 4], sigma=[0.005, 0.05, 0.1, 0.2])
    assert axes.likeliest_betas(axes.inner_steps(true[:-1], true[1:])).tolist() == [0.5, 1, 2, 4]
