import numpy as np
import pandas as pd
import pytest
import torch
from planted import quick, small
from sklearn.exceptions import NotFittedError

from unbraid import DivergenceError, InputError, UnbraidWarning

X = small()
FRAME = pd.DataFrame(X, columns=list("abcd"))


def spoiled(value):
    data = X.copy()
    data[123, 2] = value
    return data


def must_not_train(progress):
    raise AssertionError("training began")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (spoiled(np.nan), {}, "NaN at row 123, channel 2"),
        (spoiled(-np.inf), {}, "infinity at row 123, channel 2"),
        ([X, spoiled(np.nan)], {}, r"X\[1\] has NaN at row 123"),
        (np.ma.masked_equal(spoiled(7), 7), {}, "NaN at row 123, channel 2"),
        (pd.DataFrame(spoiled(np.nan), columns=list("abcd")), {}, r"channel 2 \('c'\)"),
        (pd.DataFrame(spoiled(np.nan)).astype("Float64"), {}, "NaN at row 123"),
        (FRAME.assign(who="me"), {}, "Column 'who'"),
        (FRAME.assign(when=pd.Timestamp(0)), {}, "Column 'when'"),
        (X, {"lag": 400}, "too short.*takes 401 rows"),
        (
            [X[:8], X[:9]],
            {"lag": 5, "window": 5},
            r"longest recording is too short \(n_samples = 9\)",
        ),
        (X[:6], {}, "too short: it has 5 pairs"),
        (X, {"lag": 395}, "too short"),
        (X, {"n_components": 5}, "5 factors .* rank 4"),
        (X[:, :2] @ X[:2], {"n_components": 3}, "rank 2"),
        ((X[:, :2] @ X[:2] + 50).astype(np.float32), {"n_components": 3}, "rank 2"),
        (X.T, {}, "looks transposed"),
        ([X.T, X[:300].T], {}, "looks transposed"),
        (X[:, 0], {}, r"reshape\(-1, 1\)"),
        (X + 0j, {}, "Complex"),
        (X.astype(str), {}, "real numbers"),
        ([[1, 2], [3]], {}, "not a rectangular array"),
        ([X, X[:, :3]], {}, r"X\[1\] has other channels than X\[0\]"),
        ([FRAME, FRAME[list("badc")]], {}, "other channels"),
        (X, {"n_components": 0}, "n_components"),
        (X, {"n_components": 2.0}, "n_components"),
        (X, {"loss": "triplet"}, "loss must be one of"),
        (X, {"beta": -1}, "beta"),
        (X, {"beta": "best"}, "beta"),
        (X, {"offsets": True}, "offsets"),
        (X, {"output": "sphere"}, "output"),
        (X, {"lag": 0}, "lag"),
        (X, {"lag": (3, 2)}, r"\(low, high\)"),
        (X, {"window": 0}, "window"),
        (X, {"max_steps": 0}, "max_steps"),
        (X, {"batch_size": 1}, "batch_size"),
        (X, {"random_state": -1}, "random_state"),
        (X, {"device": "cuda:99"}, "not available"),
        (X, {"device": "toaster"}, "not available"),
        (X, {"encoder": "huge"}, "encoder"),
        (X, {"encoder": torch.nn.Linear(9, 2)}, r"must map \(batch, 4\)"),
        (X, {"encoder": torch.nn.Linear(4, 3)}, r"gave \(8, 3\)"),
        (X, {"encoder": torch.nn.Identity(), "n_components": 4}, "nothing to train"),
    ],
)
def test_refused_before_training(data, options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(data, progress=must_not_train)


@pytest.mark.parametrize(
    ("data", "lengths", "message"),
    [
        (X, [100, 200], "adds up to 300, but there are 400"),
        (X, [500, -100], "whole numbers above 0"),
        (X, [199.5, 200.5], "whole numbers above 0"),
        ([X, X], [400, 400], "X is a list"),
    ],
)
def test_bad_lengths(data, lengths, message):
    with pytest.raises(InputError, match=message):
        quick().fit(data, lengths=lengths)


def test_bad_pairs():
    with pytest.raises(InputError, match="400 rows and X_tilde has 399"):
        quick().fit_pairs(X, X[1:])
    with pytest.raises(InputError, match="X_tilde has other channels"):
        quick().fit_pairs(X, X[:, 1:], shared=True)
    with pytest.raises(InputError, match="no lag or window"):
        quick(window=2).fit_pairs(X, X)


def test_constant_and_duplicate_channels_are_named_and_tolerated():
    frame = FRAME.assign(flat=0.1, again=FRAME["b"])
    with pytest.warns(UnbraidWarning) as caught:
        model = quick().fit(frame)
    assert [str(warning.message) for warning in caught] == [
        "Constant channels are ignored: 'flat'.",
        "Duplicate channels add nothing: 'b' = 'again'.",
    ]
    assert {warning.filename for warning in caught} == {__file__}
    np.testing.assert_array_equal(model.transform(frame.assign(flat=9.0)), model.transform(frame))


def test_nothing_but_constants():
    with pytest.warns(UnbraidWarning), pytest.raises(InputError, match="rank 0"):
        quick().fit(np.ones((300, 3)))


@pytest.mark.parametrize(
    "data",
    [
        np.eye(300)[:, [3, 150]],
        np.repeat([[0, 1], [1, 0], [1, 1]], 100, axis=0),
        np.column_stack([np.arange(300), np.arange(300) % 2]),
    ],
    ids=["two spikes", "three plateaus", "a ramp and a flicker"],
)
@pytest.mark.parametrize("loss", ["infonce", "nce", "scl", "nwj"])
@pytest.mark.filterwarnings("ignore:Channels that only rise")
def test_degenerate_recordings_give_finite_factors(data, loss):
    assert np.isfinite(quick(loss=loss, max_steps=50).fit_transform(data)).all()


def test_overlapping_windows_and_little_data_get_a_warning():
    with pytest.warns(UnbraidWarning, match="lag of at least 5"):
        quick(window=5, lag=1).fit(X)
    with pytest.warns(UnbraidWarning, match="Only 49 pairs"):
        quick().fit(X[:50])


def test_transposed_trials_get_a_warning_and_short_ones_do_not():
    with pytest.warns(UnbraidWarning, match="look transposed"):
        quick().fit([X[start : start + 100].T for start in range(0, 300, 3)])
    wide = X @ np.random.default_rng(0).normal(size=(4, 30))
    assert quick().fit(list(wide.reshape(20, 20, 30))).n_features_in_ == 30


def test_transform_refuses_other_channels_and_bad_values():
    with pytest.raises(NotFittedError):
        quick().transform(X)
    unnamed, named = quick().fit(X), quick().fit(FRAME)
    for model, data, message in [
        (unnamed, X[:, :3], "other channels.*3 features.*expecting 4"),
        (unnamed, X.T, "time down the rows"),
        (named, FRAME[list("badc")], "same order"),
        (named, FRAME.rename(columns={"d": "e"}), "(?s)other channels.*- e"),
        (unnamed, spoiled(np.inf), "row 123"),
        (unnamed, spoiled(1e300), "Row 123 lies so far"),
    ]:
        with pytest.raises(InputError, match=message):
            model.transform(data)


class Breaks(torch.nn.Linear):
    def __init__(self, after):
        super().__init__(4, 2)
        self.calls_left = after

    def forward(self, inputs):
        self.calls_left -= 1
        return super().forward(inputs) * (1 if self.calls_left > 0 else torch.nan)


@pytest.mark.parametrize("after", [0, *range(2, 50, 3)])
def test_divergence_is_an_error_that_leaves_the_last_model(after):
    model = quick().fit(FRAME)
    before = model.transform(FRAME)
    with pytest.raises(DivergenceError, match="Try loss='infonce'"):
        model.set_params(encoder=Breaks(after)).fit(X)
    np.testing.assert_array_equal(model.transform(FRAME), before)
