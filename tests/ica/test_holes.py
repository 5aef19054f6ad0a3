"""missing="impute", sessions with channels or baselines of their own, and Python's checks."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from planted import lifelike, planted, quick, small
from sklearn.linear_model import LinearRegression

import unbraid
from unbraid import ContrastiveICA, InputError, Recordings, UnbraidWarning, diagnose
from unbraid.metrics import mcc

pytestmark = pytest.mark.usefixtures("linear_decoder")
TABLE = pd.DataFrame(planted(1500, 2, n_channels=6)[1], columns=list("abcdef"))
SECONDS = pd.to_datetime(np.r_[0:700, 9000:9800], unit="s")


def holed(x, share=0.2):
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.nan, x)


def explained(true, factors):
    return LinearRegression().fit(factors, true).score(factors, true)


@pytest.fixture(scope="module")
def long_cells():
    return lifelike("place-cells", 40_000)


def test_a_fifth_of_the_cells_may_be_missing(long_cells):
    true, X = long_cells[0], holed(long_cells[1])
    model = ContrastiveICA(2, missing="impute", random_state=0).fit(X[:32_000])
    assert model.features_ == "counts"
    assert mcc(true[32_000:], model.transform(X[32_000:])) > 0.93
    assert np.isfinite(model.score_samples(X)).all()
    assert diagnose(model, X[:32_000]).held_out.endswith("that the fit held out")
    assert model.score(X[32_000:]) > 1


def test_sensors_may_be_lost_after_the_fit(cells, smoothing_model, monkeypatch):
    monkeypatch.setattr(smoothing_model, "missing", "impute")
    X = np.where(np.arange(60) % 4 == 0, np.nan, cells[1][16_000:])
    assert mcc(cells[0][16_000:], smoothing_model.transform(X)) > 0.93


def test_two_sessions_that_share_half_of_their_cells_get_the_same_factors(long_cells):
    true, X = long_cells
    table = pd.DataFrame(X).add_prefix("unit")
    sessions = [table.iloc[:20_000, :40], table.iloc[20_000:, :19:-1]]
    model = ContrastiveICA(2, missing="impute", random_state=0).fit(sessions)
    assert set(model.feature_names_in_) == set(table)
    assert mcc(true, np.vstack(model.transform(sessions))) > 0.93
    same = model.transform([Recordings(one) for one in sessions])
    np.testing.assert_allclose(same[1], model.transform(sessions[1]), atol=1e-4)


def test_holes_in_noise_make_no_factor():
    X = holed(np.random.default_rng(0).normal(size=(5000, 8)))
    assert diagnose(quick(missing="impute").fit(X), X).verdict == "none"


def test_only_rows_of_which_little_is_known_have_no_factors():
    model, table = quick(missing="impute").fit(TABLE), TABLE.copy()
    table.iloc[100] = table.iloc[200:300, 1:] = table.iloc[400:500, 2:] = np.nan
    for causal in (False, True):
        lost = np.isnan(model.transform(table, causal=causal)[:, 0])
        assert lost.nonzero()[0].tolist() == list(range(216, 300))
    assert (model.score_samples(table)[200:300] < model.alarm_threshold()).all()


@pytest.mark.parametrize("center", ["all", "recording"])
def test_the_decoder_fills_the_holes_and_leaves_the_rest(center, tmp_path):
    X = planted(4000, 2)[0] @ np.random.default_rng(0).normal(size=(2, 8))
    X[2000:] += 5 * (center == "recording")
    table = pd.DataFrame(holed(X, 0.1))
    quick(missing="impute", center=center, encoder="linear").fit(table, lengths=[2000, 2000]).save(
        tmp_path / "m"
    )
    filled = unbraid.load(tmp_path / "m").remove(table, [], lengths=[2000, 2000])
    np.testing.assert_allclose(filled[table.notna()], table)
    assert np.square(filled - X)[table.isna()].mean(axis=None) < 0.03 * X[:2000].var()


def test_explicit_pairs_are_filled_row_by_row():
    true = planted(4000, 2)[0]
    X = holed(true @ np.random.default_rng(0).normal(size=(2, 12)), 0.1)
    model = quick(missing="impute", encoder="linear").fit_pairs(X[:-1], X[1:])
    assert mcc(true, model.transform(X)) > 0.95
    np.testing.assert_allclose(model.transform(X[::-1])[::-1], model.transform(X), atol=1e-4)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([TABLE[["a", "b", "c"]], TABLE[["d", "e"]]], r"X\[1\] shares no channel with X\[0\]"),
        (TABLE.assign(c=np.nan), "no value at all in the channel 'c'"),
        (np.zeros((50, 8, 8)), "Missing pixels"),
    ],
)
def test_what_cannot_be_filled_is_refused(X, cause):
    with pytest.raises(InputError, match=cause):
        quick(missing="impute").fit(X)


def test_other_channels_need_the_option_and_unknown_ones_are_named():
    with pytest.raises(InputError, match='missing="impute"'):
        quick().fit([TABLE.iloc[:, :5], TABLE.iloc[:, 1:]])
    model = quick(missing="impute").fit(TABLE)
    with pytest.warns(UnbraidWarning, match="does not know the channels 'new'"):
        cleaned = model.remove(TABLE.assign(new=7.0), 0)
    pd.testing.assert_frame_equal(cleaned, model.remove(TABLE, 0).assign(new=7.0))
    with pytest.raises(InputError, match="shares no channel with the model"):
        model.transform(TABLE.add_prefix("x"))


@pytest.fixture(scope="module")
def shifted():
    """Twenty sessions of the same three factors, with baselines that are larger than those."""
    rng, true = np.random.default_rng(0), planted(8000, 3)[0]
    X = true @ rng.normal(size=(3, 12))
    X += X.std() * (0.3 * rng.normal(size=X.shape) + 3 * rng.normal(size=(20, 12)).repeat(400, 0))
    return true, np.split(X, 20)


def test_baselines_are_named_by_the_diagnosis_and_taken_away_by_the_option(shifted):
    true, X = shifted
    found = diagnose(quick(3, encoder="linear", features="levels", smoothing=8).fit(X), X)
    assert "differences between recordings" in found.explanation
    assert 'center="recording"' in found.advice[0]
    model = quick(3, encoder="linear", center="recording", max_steps=200).fit(X)
    assert explained(true, np.vstack(model.transform(X))) > 0.7
    assert "between recordings" not in diagnose(model, X).explanation
    glitch = X[0] + 1000
    np.testing.assert_allclose(model.transform(glitch), model.transform(X[0]), atol=1e-3)
    glitch[-1, 0] = 1e9
    np.testing.assert_allclose(model.transform(glitch)[:50], model.transform(X[0])[:50], atol=0.05)


@pytest.mark.parametrize("causal", [False, True])
def test_an_export_takes_baselines_away_too(shifted, causal, tmp_path):
    model = quick(3, center="recording", smoothing=1).fit(shifted[1])
    model.export(tmp_path / "m.pt2", causal=causal)
    found = torch.export.load(tmp_path / "m.pt2").module()(
        torch.tensor(shifted[1][0][None]).float()
    )
    np.testing.assert_allclose(found[0], model.transform(shifted[1][0], causal=causal), atol=2e-3)


def test_rates_of_their_own_are_divided_out_of_counts(cells):
    gains = np.random.default_rng(0).integers(1, 4, (2, 1, 60))
    sessions = list(gains * cells[1].reshape(2, -1, 60))
    model = quick(center="recording", max_steps=200).fit(sessions)
    assert model.features_ == "counts"
    assert explained(cells[0], np.vstack(model.transform(sessions))) > 0.8


def test_a_jump_in_a_time_index_is_a_break():
    timed, parts = TABLE.set_index(SECONDS), [TABLE[:700], TABLE[700:]]
    assert Recordings(timed).lengths == [700, 800]
    model = quick(smoothing=8).fit(timed)
    expected = np.vstack(quick(smoothing=8).fit(parts).transform(parts))
    np.testing.assert_array_equal(model.transform(timed), expected)
    assert [len(one) for one in model.score_samples([timed, timed[:9]])] == [1500, 9]


def test_a_row_between_two_jumps_gets_factors_but_is_not_trained_on():
    timed = TABLE.set_index(pd.to_timedelta(np.r_[0:700, 5000, 9000:9799], unit="s"))
    with pytest.warns(UnbraidWarning, match="1 of 3 recordings have under 2 rows"):
        assert np.isfinite(quick().fit_transform(timed)).all()


def test_an_unsorted_index_is_refused_where_order_matters():
    timed = TABLE.set_index(SECONDS)
    backwards = timed[::-1]
    for call in (quick().fit, Recordings, quick(smoothing=4).fit(timed).transform):
        with pytest.raises(InputError, match=r"not sorted by time.*sort_index"):
            call(backwards)
    model = quick(smoothing=1).fit(timed)
    np.testing.assert_array_equal(model.transform(backwards), model.transform(timed)[::-1])
    quick().fit(pd.concat([timed[:700], timed[:700]]), lengths=[700, 700])


def test_rows_of_another_period_are_mentioned_at_every_call():
    timed, slow = TABLE.set_index(SECONDS), TABLE.set_index(SECONDS)[::3]
    model = quick(window=2, smoothing=1).fit(timed)
    for call in (model.transform, model.transform, model.score_samples, model.score):
        with pytest.warns(UnbraidWarning, match="1 s apart, but these are 3 s apart"):
            call(slow)
    with pytest.warns(UnbraidWarning, match="1 s apart, but these are 3 s apart"):
        model.stream().update(slow)
    for call in (quick().fit, model.transform, Recordings):
        with pytest.warns(UnbraidWarning, match=r"\[0\] are 1 s apart, and those of .*\[1\] 3 s"):
            call([timed, slow])


@pytest.mark.parametrize("missing", ["gap", "impute"])
def test_a_code_for_no_reading_is_refused_or_missing(missing):
    is_code = np.arange(1600).reshape(400, 4) % 99 == 0
    coded, empty = (np.where(is_code, value, small()) for value in (-9999, np.nan))
    for call in (quick().fit, quick().fit(small()).transform):
        with pytest.raises(InputError, match=r"-9999 .* stand for none.*missing="):
            call(coded)
    with warnings.catch_warnings(action="ignore"):
        expected = quick(missing=missing).fit_transform(empty)
    with pytest.warns(UnbraidWarning, match="-9999 .* taken as missing|Gaps break"):
        model = quick(missing=missing).fit(coded)
    with pytest.warns(UnbraidWarning, match="-9999 .* taken as missing"):
        np.testing.assert_array_equal(model.transform(coded), expected)
    np.testing.assert_array_equal(*(model.stream().update(one)[1] for one in (coded, empty)))


def test_many_gaps_are_named_as_the_cause_of_little_smoothing():
    with pytest.warns(UnbraidWarning, match=r"Gaps break the data.*missing='impute'"):
        quick(missing="gap").fit(holed(TABLE, 0.03))
