import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid import InputError
from unbraid.metrics import dci, mig, sap

RNG = np.random.default_rng(0)
TRUE = RNG.uniform(size=(3000, 2))
CLASSES = RNG.integers(4, size=(3000, 2))
TURN = np.array([[1, 1], [1, -1]])


def test_a_half_turn_is_informative_and_entangled():
    scores = dci(TRUE, TRUE @ TURN)
    assert max(scores.disentanglement, scores.completeness) < 0.02
    assert scores.informativeness > 0.98
    assert max(mig(TRUE, TRUE @ TURN), sap(TRUE, TRUE @ TURN)) < 0.04


def test_noise_scores_nothing():
    noise = np.random.default_rng(1).normal(size=(3000, 3))
    for true in (TRUE, CLASSES):
        assert max(*dci(true, noise)[:2], mig(true, noise), sap(true, noise)) < 0.06
    assert dci(TRUE, noise).informativeness < 0
    assert dci(CLASSES, noise).informativeness == pytest.approx(0.25, abs=0.05)


def test_a_factor_spread_over_two_columns_is_disentangled_but_not_complete():
    true = np.column_stack([TRUE[:, 0] + TRUE[:, 1], np.random.default_rng(1).uniform(size=3000)])
    scores = dci(true, np.column_stack([TRUE, true[:, 1]]))
    assert scores.disentanglement > 0.98
    assert scores.completeness == pytest.approx(1 - np.log(2) / np.log(3) / 2, abs=0.02)


def test_mig_of_a_factor_whose_high_bit_is_in_a_second_column():
    factor = np.tile(np.arange(8), 50)
    assert mig(factor, np.column_stack([factor, factor // 4])) == pytest.approx(2 / 3)


def test_sap_is_a_gap_in_squared_correlation():
    estimated = TRUE @ [[1, 0.5], [0.2, 1]]
    squares = np.corrcoef(TRUE.T, estimated.T)[:2, 2:] ** 2
    assert sap(TRUE, estimated) == pytest.approx(np.abs(squares[:, 0] - squares[:, 1]).mean())


def test_classes_need_no_order():
    estimated = np.array([2.0, 0, 3, 1])[CLASSES]
    assert sap(CLASSES, estimated) == pytest.approx(1 - 1 / 4, abs=0.04)
    assert sap(CLASSES, estimated, discrete=False) < 0.01
    assert sap(CLASSES, estimated, discrete=[True, False]) == pytest.approx(3 / 8, abs=0.03)
    assert min(*dci(CLASSES, estimated), mig(CLASSES, estimated)) > 0.99


@settings(max_examples=8)
@given(st.sampled_from([1e-12, -1, 1e12]), st.booleans())
def test_scale_sign_order_and_dead_columns_do_not_matter(scale, swap):
    true = TRUE[:400]
    estimated = true @ [[1, 0.3], [0, 1]]
    changed = np.column_stack([scale * (estimated[:, :: -1 if swap else 1] + 3), np.ones(400)])
    for score in (mig, sap, lambda *tables: dci(*tables).disentanglement):
        assert score(scale * true, changed) == pytest.approx(score(true, estimated), abs=0.02)


def test_bad_arguments():
    with pytest.raises(InputError, match="each of the 2 true factors"):
        mig(TRUE, TRUE, discrete=[True])
    with pytest.raises(InputError, match="needs 20 rows"):
        dci(TRUE[:9], TRUE[:9])
    with pytest.raises(InputError, match="3000 rows and estimated has 9"):
        sap(TRUE, TRUE[:9])


def test_time_series_that_have_nothing_to_do_with_each_other_are_not_informative():
    true, found = np.random.default_rng(0).normal(size=(2, 5000, 4)).cumsum(1)
    assert dci(true, found).informativeness < 0.3
