from itertools import permutations

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.linear_model import LinearRegression

from unbraid import InputError
from unbraid.metrics import mcc, r2

RNG = np.random.default_rng(0)
TRUE = RNG.normal(size=(300, 3))
ESTIMATED = np.tanh(TRUE @ RNG.normal(size=(3, 5))) + 0.3 * RNG.normal(size=(300, 5))


@pytest.mark.parametrize(("method", "oracle"), [("pearson", pearsonr), ("spearman", spearmanr)])
@pytest.mark.parametrize("width", [3, 5])
def test_mcc_is_the_best_of_all_matchings(method, oracle, width):
    estimated = ESTIMATED[:, :width].round(1)  # with ties
    expected = max(
        np.mean(
            [abs(oracle(TRUE[:, k], estimated[:, column])[0]) for k, column in enumerate(order)]
        )
        for order in permutations(range(width), 3)
    )
    assert mcc(TRUE, estimated, method) == pytest.approx(expected)


def test_only_spearman_forgives_a_monotone_warp():
    assert mcc(TRUE, np.exp(2 * TRUE), "spearman") == pytest.approx(1)
    assert mcc(TRUE, np.exp(2 * TRUE)) < 0.8


def test_r2_is_that_of_linear_regression():
    expected = LinearRegression().fit(ESTIMATED, TRUE).score(ESTIMATED, TRUE)
    assert r2(TRUE, ESTIMATED) == pytest.approx(expected)
    assert r2(1e-200 * TRUE, 1e200 * ESTIMATED) == pytest.approx(expected)


def test_a_dead_output_scores_nothing():
    dead = TRUE * [1, 1, 0] + 0.1
    assert mcc(TRUE, dead) == pytest.approx(2 / 3)
    assert r2(TRUE, dead) == pytest.approx(2 / 3, abs=0.01)


def test_a_single_factor_may_be_flat():
    assert mcc(TRUE[:, 0], list(-TRUE[:, 0])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcc(TRUE, ESTIMATED[:10]), "300 rows and estimated has 10"),
        (lambda: mcc(ESTIMATED, TRUE), "5 true factors need"),
        (lambda: mcc(TRUE, TRUE, "kendall"), "'pearson', 'spearman'"),
        (lambda: r2(TRUE * [1, 0, 1], TRUE), "Column 1 of true is constant"),
        (lambda: r2(TRUE, TRUE * [1, np.nan, 1]), "NaN at row 0, channel 1"),
        (lambda: r2(TRUE[:4], TRUE[:4]), "fit any 4 rows exactly"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
