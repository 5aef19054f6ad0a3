import json

import numpy as np
import pandas as pd
import pytest
import torch
from commands import run
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import logsumexp
from scipy.stats import rankdata
from sklearn.metrics import mutual_info_score

from unbraid import InputError, UnbraidWarning, mutual_information
from unbraid.datasets._dependent import CASES
from unbraid.information import _folds
from unbraid.information._bounds import BOUNDS
from unbraid.losses._contrast import contrast


def gaussians(n_rows, width, nats, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n_rows, width))
    rest = np.exp(-nats / width)
    return x, np.sqrt(1 - rest**2) * x + rest * noise


def quick(x, y, bound="infonce", **options):
    return mutual_information(x, y, bound, **{"max_steps": 8, "random_state": 0} | options)


def test_the_bounds_against_the_matrix():
    x, y = gaussians(300, 2, 1)
    delta = contrast(
        torch.tensor(x), torch.tensor(y), 2.0, -1.0, None, "second", None, "distance", 1
    )
    scores = 1 - np.square(x[:, None] - y).sum(2)
    own, others = scores.diagonal(), np.exp(scores[~np.eye(300, dtype=bool)]).mean()
    expected = {
        "infonce": np.log(299 * np.exp(own - logsumexp(scores, 1)) + 1 / 300).mean(),
        "nwj": 1 + own.mean() - others,
        "dv": own.mean() - np.log(others),
        "nce": own.mean(),
    }
    assert {name: bound(delta, True)[0] for name, bound in BOUNDS.items()} == pytest.approx(
        expected
    )


@pytest.mark.parametrize("bound", BOUNDS)
def test_warped_gaussians_give_the_closed_form(bound):
    x, y = gaussians(5000, 3, 2)
    found = quick(np.exp(x), y**3 @ np.random.default_rng(1).normal(size=(3, 3)), bound)
    assert found.nats == pytest.approx(2, rel=0.1)
    assert found.bits == pytest.approx(found.nats / np.log(2))
    assert (found.ceiling, found.time_series) == (pytest.approx(np.log(2500)), False)


def test_what_no_correlation_shows_is_learned():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    assert (
        0.5 < quick(x, (np.abs(x) > 0.6745) + 0.05 * noise, max_steps=200).nats < np.log(2) + 0.02
    )


def test_independent_data_has_none_however_wide():
    assert abs(quick(*gaussians(3000, 30, 0), max_steps=60).nats) < 0.02


def test_the_error_bar_is_the_spread_over_new_rows():
    found = [quick(*gaussians(800, 1, 1, seed), max_steps=1) for seed in range(25)]
    ratio = np.std([one.nats for one in found], ddof=1) / np.mean([one.stderr for one in found])
    assert 0.55 < ratio < 1.3


def test_independent_slow_series_share_nothing():
    x, y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, 6000, 4)), axis=1)
    found = quick(x, y, max_steps=40)
    assert found.time_series
    assert found.nats < 0.02
    with pytest.warns(UnbraidWarning, match="stays correlated"):
        quick(x.cumsum(0), y.cumsum(0), max_steps=1)


def test_a_copy_is_near_the_ceiling_and_says_so():
    x = gaussians(400, 2, 0)[0]
    with pytest.warns(UnbraidWarning, match="near its ceiling"):
        found = quick(x, x)
    assert found.ceiling - 0.5 < found.nats <= found.ceiling


@given(st.integers(200, 3000), st.booleans(), st.integers(0, 40))
def test_no_scored_row_is_trained_or_stopped_on(n_rows, in_blocks, gap):
    folds = list(_folds.folds(n_rows, in_blocks, gap, np.random.default_rng(0)))
    assert sorted(np.concatenate([fold.scored for fold in folds])) == list(range(n_rows))
    for trained, stopping, scored, _ in folds:
        assert min(len(trained), len(stopping)) > 5
        assert not set(trained) & set(stopping)
        nearest = np.abs(np.append(trained, stopping)[:, None] - scored).min()
        assert nearest > in_blocks * min(gap, n_rows // 160)


X, Y = gaussians(300, 2, 1)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[1:], "300 rows and y has 299"),
        (X, np.where(np.arange(300)[:, None] == 7, np.nan, Y), "y has NaN at row 7"),
        (X[:50], Y[:50], "too few"),
        (X[None], Y, "must have shape"),
        (0 * X, Y, "Nothing varies in x"),
    ],
)
def test_bad_input(x, y, message):
    with pytest.raises(InputError, match=message):
        mutual_information(x, y)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = gaussians(2000, 2, 1)
    table = pd.DataFrame(np.hstack([x, y]), columns=["a1", "a2", "b1", "b2"])
    table.assign(sign=np.where(x[:, 0] > 0, "up", "down")).to_csv("t.csv", index=False)
    found = json.loads(run("mi t.csv --x a* --y b1,b2 --steps 8 --json").stdout)
    assert found["nats"] == pytest.approx(quick(x, y).nats, abs=1e-3)
    assert "taken as classes" in run("mi t.csv --x a1 --y sign --steps 1").stderr
    assert "both have 'a1'" in run("mi t.csv --x a* --y a1", 1).stderr
    assert "no column matches --y 'c'" in run("mi t.csv --x a1 --y c", 1).stderr


@pytest.mark.parametrize("kind", ["shuffled", "rounded", "counts", "looped", "held"])
def test_rows_that_repeat_do_not_inflate_it(kind):
    rng = np.random.default_rng(0)
    both = rng.poisson(3, (2, 100, 6)) if kind == "counts" else rng.normal(size=(2, 100, 3))
    both = both.round(1) if kind == "rounded" else both
    orders = {"looped": np.arange(2100) % 100, "held": np.arange(2100) // 7 % 100}
    x, y = both[:, orders.get(kind, rng.permutation(2100) % 100)]
    with pytest.warns(UnbraidWarning, match="Only 100 of the 2,100 rows are distinct"):
        found = quick(x, y, max_steps=30, time_series=kind in orders)
    assert found.nats < 0.1


def test_values_that_repeat_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(200, size=5000), rng.normal(size=(5000, 2))
    assert _folds.copies(np.column_stack([labels, rng.permutation(200)[labels]])) is None
    assert _folds.copies(noise.cumsum(1).round(1)) is None
    assert _folds.copies(rng.poisson(1, (5000, 5))) is None


@pytest.mark.parametrize("name", ["heavy tails", "mixture", "discrete side"])
def test_known_values_agree_with_a_histogram(name):
    x, y, nats = CASES[name](400_000, 1, np.random.default_rng(0))
    bins = [rankdata(side[:, 0], "min") * 40 // (len(x) + 1) for side in (x, y)]
    assert mutual_info_score(*bins) == pytest.approx(nats, abs=0.03)


def test_a_fine_pattern_is_found_and_a_short_budget_says_that_it_was_still_rising():
    x, y, nats = CASES["sawtooth"](4000, 1, np.random.default_rng(0))
    short, found = (mutual_information(x, y, max_steps=n, random_state=0) for n in (100, 700))
    assert short.still_rising
    assert "still rising" in str(short)
    assert short.nats < 0.88 * nats < found.nats < nats + 3 * found.stderr


def test_a_critic_that_starts_at_its_best_is_not_rising():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    assert not mutual_information(x, x + noise, max_steps=60, random_state=0).still_rising


@pytest.mark.parametrize(
    "form",
    [np.array, list, pd.Series, pd.Categorical, lambda one: pd.DataFrame({"side": one, "n": 1.0})],
)
def test_classes_as_text_count_as_their_indicators(form):
    rng = np.random.default_rng(0)
    codes = np.r_[0:3, rng.integers(3, size=997)]
    x, options = (codes == 1) + 0.3 * rng.normal(size=1000), {"max_steps": 4, "random_state": 0}
    found = mutual_information(x, form(np.array(["left", "up", "right"])[codes]), **options)
    expected = mutual_information(x, np.eye(3)[codes, 1:], **options)
    assert found.nats == pytest.approx(expected.nats, abs=0.02)
    assert found.nats > 0.4


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b", None] * 100, "no class in row 2"),
        ([*range(299), "n/a"], "300 different texts in 300 rows"),
    ],
)
def test_text_that_is_no_class_is_refused(labels, message):
    with pytest.raises(InputError, match=message):
        mutual_information(np.arange(300.0), labels)
