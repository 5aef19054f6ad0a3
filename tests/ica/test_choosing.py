"""The rules by which a candidate wins, on made-up measures; and the score against a closed form."""

from types import SimpleNamespace

import numpy as np
import pytest
from planted import gaussians
from unbraid.ica.fit import choosing
from unbraid.ica.fit.candidates import Candidate
from unbraid.ica.fit.choosing import best_of, is_worth_widening
from unbraid.ica.fit.ranking import ChannelPrediction, nearest_rows
from unbraid.ica.fit.settings import Method
from unbraid.ica.fit.state import Side

from unbraid import Recordings
from unbraid.data import Batch
from unbraid.preprocessing import Preprocessing, Scaling

PCA, SLOW, NETWORK = Method.PCA, Method.SLOW, Method.DENOISING


@pytest.mark.parametrize(
    ("measures", "winner"),
    [
        ({PCA: (0.60, 3.0), SLOW: (0.40, 9.0), NETWORK: (0.60, 3.0)}, PCA),  # slow, but a drift
        ({PCA: (0.60, 3.0), SLOW: (0.57, 4.0), NETWORK: (0.57, 4.1)}, SLOW),
        ({PCA: (0.60, 3.0), SLOW: (0.57, 4.0), NETWORK: (0.57, 4.2)}, NETWORK),
        ({PCA: (0.60, 3.0), SLOW: (0.57, 4.0), NETWORK: (0.62, 3.5)}, NETWORK),
        ({PCA: (0.60, 3.0), NETWORK: (0.30, 9.0)}, PCA),
        ({PCA: (-0.02, 0.0), NETWORK: (-0.01, 1.0)}, PCA),  # nothing is shared
    ],
)
def test_the_slowest_of_those_that_predict_well_wins(measures, winner):
    candidates = [Candidate(one, "levels", 8, None, *own) for one, own in measures.items()]
    assert best_of(candidates, is_noiseless=False).method == winner


@pytest.mark.parametrize(
    ("narrow", "wide", "widens"),
    [
        ((NETWORK, 8, 0.25, 0.22), (NETWORK, 20, 0.23, 0.26), True),
        ((NETWORK, 8, 0.25, 0.22), (NETWORK, 20, 0.22, 0.245), True),
        ((NETWORK, 20, 0.25, 0.22), (NETWORK, 50, 0.22, 0.245), False),
        ((NETWORK, 8, 0.25, 0.22), (PCA, 20, 0.23, 0.26), False),
        ((NETWORK, 8, 0.10, 0.10), (PCA, 20, 0.23, 0.26), True),
        ((NETWORK, 1, 0.25, 0.22), (NETWORK, 3, 0.23, 0.40), False),
        ((PCA, 1, 0.25, 0.22), (PCA, 3, 0.26, 0.10), True),
    ],
)
def test_widths_are_compared_on_the_features_of_both(narrow, wide, widens):
    scores = {Candidate(method, "levels", width): own for method, width, *own in (narrow, wide)}

    class Trials:
        n_components = 2

        def score(self, candidate, width):
            return scores[candidate][width != narrow[1]]

    assert is_worth_widening(Trials(), *scores, peak=8) == widens


@pytest.mark.parametrize(
    ("width", "bits", "widens"),
    [
        (20, (0.8, 0.7), True),
        (20, (0.8, 0.4), False),
        (20, (3, 2.9), False),
        (1, (0.8, 0.7), False),
    ],
)
def test_faint_factors_that_keep_their_bits_are_smoothed_more(width, bits, widens):
    narrow = Candidate(NETWORK, "counts", width, None, 0.25, bits[0])
    wide = Candidate(NETWORK, "counts", 3 * width, None, 0.24, bits[1])
    trials = SimpleNamespace(n_components=2, score=lambda candidate, _: candidate.score)
    assert is_worth_widening(trials, narrow, wide, peak=8) == widens


def test_the_score_is_the_shared_variance_and_the_bits_are_those_of_the_factor():
    rng = np.random.default_rng(0)
    X = gaussians(20_000, [0.9])[0] + rng.normal(size=(20_000, 4))
    data = Recordings(X)
    steps = Preprocessing(Scaling.fit(data))
    side = Side("X", data, steps, steps.whitened(data)[0].whitening)
    judged = np.arange(10_000, 20_000, 2)
    examination = ChannelPrediction(side, np.arange(0, 9000, 2), Batch(judged - 1, judged))
    (mean,) = examination.measurements(lambda lines: lines.mean(1, keepdim=True))
    # Three channels hold 3/4 of the factor's variance, and that is half of the fourth's.
    assert examination.score(mean) == pytest.approx(3 / 8, abs=0.03)
    assert mean.bits == pytest.approx(-np.log2(1 - (0.9 * 4 / 5) ** 2) / 2, abs=0.06)


@pytest.mark.parametrize(("n_known", "count"), [(7, 7), (1024, 1), (4000, 100)])
def test_nearest_rows_are_those_of_a_full_sort(n_known, count):
    known = np.random.default_rng(0).normal(size=(n_known, 3)).astype("f4")
    queries = np.vstack([known[:5], np.random.default_rng(1).normal(size=(600, 3)).astype("f4")])
    distances = np.square(queries[:, None].astype("f8") - known).sum(2)
    found = np.sort(nearest_rows(known, queries, count))
    assert (np.diff(found) > 0).all()
    np.testing.assert_allclose(
        np.sort(np.take_along_axis(distances, found, 1)),
        np.sort(distances)[:, :count],
        rtol=1e-3,
        atol=1e-5,
    )


@pytest.mark.parametrize(("score", "widest_tried"), [(0.24, 128), (0.2, 50)])
def test_faint_factors_are_widened_once_at_a_cost_in_score(score, widest_tried, monkeypatch):
    scores = {8: 0.24, 20: 0.25, 50: score, 128: 0.1}
    trials = SimpleNamespace(
        n_components=3,
        at=lambda width, _: [Candidate(NETWORK, "counts", width, None, scores[width], 1.1)],
        score=lambda candidate, _: candidate.score,
    )
    monkeypatch.setattr(choosing, "Trials", lambda *_: trials)
    settings = SimpleNamespace(methods=(PCA, NETWORK), features=None, n_components=3)
    scan = SimpleNamespace(
        features="counts", n_pairs=50_000, peak=8, widths=[*scores], is_noiseless=False
    )
    choice = choosing.choose(settings, None, SimpleNamespace(mean=np.zeros(30)), scan, None)
    assert (choice.winner.width, max(one.width for one in choice.scores)) == (50, widest_tried)
