"""Estimates of missing cells, against Gaussian conditioning and against what was taken out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from unbraid.preprocessing.delays import CarriedDelays
from unbraid.preprocessing.filling import WIDTHS, Filling, Refinement

RNG = np.random.default_rng(0)
HOLES = RNG.random((6000, 6)) < 0.2


def standardised(x):
    return (x - x.mean(0)) / x.std(0)


def estimates(filling, rows, cuts=()):
    delays = CarriedDelays()
    return np.vstack([filling.estimates(part, delays)[0] for part in np.split(rows, cuts)])


def error_in_holes(x, holes, widths=WIDTHS):
    holed = np.where(holes, np.nan, x)
    return np.square(estimates(Filling.fit([holed], widths), holed) - x)[holes].mean()


def test_a_row_alone_gets_the_conditional_mean_of_a_gaussian():
    x = standardised(RNG.normal(size=(6000, 6)) @ RNG.normal(size=(6, 6)))
    covariance, holed = np.cov(x.T), np.where(HOLES, np.nan, x)[:50]
    for row, found in zip(holed, estimates(Filling.fit([x], ()), holed), strict=True):
        gone = np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(~gone, ~gone)], covariance[np.ix_(~gone, gone)])
        np.testing.assert_allclose(found[gone], row[~gone] @ slopes, atol=0.01)


def test_channels_that_agree_are_learned_although_most_rows_have_holes():
    x = standardised(RNG.normal(size=(6000, 2)) @ RNG.normal(size=(2, 6)))
    assert error_in_holes(x, HOLES, ()) < 0.01


def test_a_smooth_channel_is_filled_from_its_own_past():
    x = standardised(lfilter([1], [1, -0.995], RNG.normal(size=(6000, 6)), axis=0))
    assert error_in_holes(x, HOLES) < 0.03 < 0.5 < error_in_holes(x, HOLES, ())


def test_white_noise_gains_no_memory():
    holed = np.where(HOLES, np.nan, RNG.normal(size=HOLES.shape))
    filled = np.where(HOLES, estimates(Filling.fit([holed], WIDTHS), holed), holed)
    assert abs((filled[1:] * filled[:-1]).mean()) < 3 / np.sqrt(filled.size)


def test_slow_sources_in_a_square_mixture_are_carried_over_from_row_to_row():
    noise = RNG.normal(size=(6000, 6))
    sources = standardised(
        np.hstack([lfilter([1], [1, -0.99], noise[:, :3], axis=0), noise[:, 3:]])
    )
    x = standardised(sources @ RNG.normal(size=(6, 6)))
    holed = np.where(HOLES, np.nan, x)
    first = estimates(filling := Filling.fit([holed], WIDTHS), holed)
    second = Refinement.fit([holed], filling).estimates(holed, first, CarriedDelays())
    assert np.square(second - x)[HOLES].mean() < 0.6 * np.square(first - x)[HOLES].mean()


WALKS = np.where(HOLES, np.nan, standardised(RNG.normal(size=HOLES.shape).cumsum(0)))
FILLING = Filling.fit([WALKS], WIDTHS)


@given(st.sets(st.integers(1, 199), max_size=6))
def test_estimates_do_not_depend_on_where_the_rows_are_cut(cuts):
    whole = estimates(FILLING, WALKS[:400])[:200]
    assert estimates(FILLING, WALKS[:200], sorted(cuts)) == pytest.approx(whole, abs=1e-5)
