"""The forms in which users hold their data, and scikit-learn's ways to pass it on."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import torch
from planted import quick, small
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unbraid
from unbraid import InputError, UnbraidWarning

pytestmark = pytest.mark.usefixtures("linear_decoder")

X = small()
TRIALS = np.split(X, [90, 200, 290])


@pytest.mark.parametrize("labels", [[7, 8, 9, 10], pd.MultiIndex.from_product([[*"ab"], [*"xy"]])])
def test_labels_that_are_no_names_must_keep_their_order(labels, tmp_path):
    table = pd.DataFrame(X, columns=labels)
    quick().fit(table).save(tmp_path / "model")
    model = unbraid.load(tmp_path / "model")
    np.testing.assert_array_equal(model.transform(table), model.transform(pd.DataFrame(X)))
    both = [table, table.iloc[:, ::-1]]
    for use in (model.transform, quick().fit, unbraid.Recordings):
        with pytest.raises(InputError, match=r"\[1\] has its columns in the order"):
            use(both)


def test_names_that_repeat_or_mix_numbers_with_text():
    with pytest.raises(InputError, match="X has several columns named 'a'"):
        quick().fit(pd.DataFrame(X, columns=[*"abca"]))
    table = pd.DataFrame(X, columns=["a", 1, 2, "d"])
    model = quick().fit(table)
    assert model.feature_names_in_.tolist() == ["a", "1", "2", "d"]
    np.testing.assert_array_equal(model.transform(table), quick().fit_transform(X))


def test_precision_is_named_where_it_hides_the_signal():
    with pytest.raises(InputError, match=r"precision of float32 .* offset of 1e\+06"):
        quick(3).fit((1e6 + 0.2 * X).astype("f4"))


@pytest.mark.parametrize("shape", [4, (1, 4)])
def test_an_object_array_of_trials_is_a_list(shape):
    trials = np.array(TRIALS, dtype=object).reshape(shape)
    found, expected = quick().fit_transform(trials), quick().fit_transform(TRIALS)
    np.testing.assert_array_equal(np.vstack(found), np.vstack(expected))


def test_a_list_of_trajectories_of_one_channel():
    found = quick(1).fit_transform([trial[:, 0] for trial in TRIALS])
    expected = quick(1).fit_transform([trial[:, :1] for trial in TRIALS])
    np.testing.assert_array_equal(np.vstack(found), np.vstack(expected))
    with pytest.raises(InputError, match=r"If each is a trajectory.*If each is a channel"):
        quick(1).fit(list(X.T))


def test_a_search_splits_a_list_of_recordings_and_says_so():
    search = GridSearchCV(quick(), {"lag": [1]}, cv=2)
    with pytest.raises(ValueError, match="Give it a list of recordings as X"):
        search.fit(X, lengths=[90, 110, 90, 110])
    assert search.fit([small(seed=0), small(seed=0)[::-1]]).best_score_ > 0


def test_a_pipeline_routes_lengths_or_is_warned():
    lengths, scaled = [len(trial) for trial in TRIALS], StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), quick(window=3, lag=3))
    expected = pipeline.fit_transform(X, contrastiveica__lengths=lengths)
    with pytest.warns(UnbraidWarning, match="reach from one recording into the next"):
        pipeline.transform(X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(window=3, lag=3).set_fit_request(lengths=True)
        pipeline = make_pipeline(model.set_transform_request(lengths=True, side=True))
        found = pipeline.fit_transform(scaled, lengths=lengths, side="first")
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(pipeline.transform(scaled, lengths=lengths), expected)


def test_sparse_counts_are_taken_as_bytes():
    counts = np.random.default_rng(0).poisson(np.exp(X))
    sparse = scipy.sparse.coo_array(counts.astype(float))
    assert unbraid.Recordings(sparse).arrays[0].dtype == np.uint8
    np.testing.assert_array_equal(
        quick().fit_transform(sparse), quick().fit_transform(counts.astype("u1"))
    )
    with pytest.raises(InputError, match=r"sparse.*The limit is"):
        quick().fit(scipy.sparse.coo_array((10**7, 1000)))


def test_torchs_default_device_changes_nothing(smoothing_model, cells, tmp_path):
    """The meta device stands in for a GPU: a tensor on it cannot be mixed with others either."""

    def everything():
        smoothing_model.save(tmp_path / "model")
        model, counts = unbraid.load(tmp_path / "model"), cells[1][:3000]
        found = [model.transform(counts), model.score_samples(counts), model.remove(counts, 0)]
        return [
            *found,
            model.score(counts),
            quick().fit_transform(X),
            unbraid.diagnose(model, counts[::-1]).bits,
        ]

    expected = everything()
    with torch.device("meta"):
        np.testing.assert_equal(everything(), expected)
