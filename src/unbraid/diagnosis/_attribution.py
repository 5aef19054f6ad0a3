"""Which channels move with which factor, by regression of the channels on the factors.

The encoder's own gradients would mislead. They weigh channels that only cancel other factors or
noise, and of two channels that say the same they may use either (Haufe et al. 2014).
"""

from typing import NamedTuple

import numpy as np

from unbraid.data.recordings import unchecked, windows
from unbraid.diagnosis._evidence import Evidence, alternate_blocks
from unbraid.preprocessing import Scaling
from unbraid.stats.moments import least_squares
from unbraid.stats.probes import Probe

MOST_CELLS, MOVED_ROWS = 2**23, 1000
BINS = 8
MOST_OF_A_CHANNEL = 0.5  # of its deviation
PRIVATE = 0.25  # the most that all other channels together move, as a share of the first
MOST_GAIN = 3.0  # of an effect beside the other factors, over the effect of its factor alone


class Effects(NamedTuple):
    """Each is (channels, factors), in deviations of the channel for one of the factor."""

    attribution: np.ndarray
    loadings: np.ndarray


def effects(evidence: Evidence) -> Effects:
    """Attribution is the root of Sobol's total effect: how far a channel is expected to move when
    one factor is drawn anew and the others stay. For a linear mix, that is the size of the slope.
    """
    steps, rows = evidence.model.steps[0], evidence.spread.first
    n_factors = evidence.factors.shape[1]
    rows = rows[:: -(-len(rows) // max(16 * n_factors, MOST_CELLS // steps.width))]
    factors, targets = evidence.factors[rows].astype(np.float64), _targets(evidence, rows)
    flat = targets.reshape(len(rows), -1)
    # Where factors depend on each other, one can seem to move a channel only because it undoes its
    # own part in another. The channel then does not depend on that factor taken alone.
    squares = np.minimum(_total_effects(factors, flat), MOST_GAIN**2 * _own_effects(factors, flat))
    slopes = least_squares(factors - factors.mean(0), flat, 1e-4)

    shape = n_factors, *targets.shape[1:]
    squares, slopes = squares.reshape(shape).mean(2), slopes.reshape(shape)
    steepest = np.take_along_axis(slopes, np.abs(slopes).argmax(2)[..., None], 2)[..., 0]
    return Effects(np.sqrt(squares.clip(min=0)).T, steepest.T)


def is_private(attribution: np.ndarray) -> np.ndarray:
    """For each factor, whether it is much of one channel's signal, and little of the others'."""
    first, *others = np.sort(attribution, axis=0)[::-1]
    rest = np.linalg.norm(others, axis=0) if others else np.inf
    return (first > MOST_OF_A_CHANNEL) & (rest < PRIVATE * first)


def _total_effects(factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(factors, targets), squared. Each is the product of two regressions, on different blocks of
    time. What either has fitted by chance then cancels, so that noise gets about 0."""
    n_rows, n_factors = factors.shape
    probes = [
        Probe(factors[fold], targets[fold], n_independent=n_rows / 4)
        for fold in alternate_blocks(n_rows)
    ]
    here = factors[:: -(-n_rows // MOVED_ROWS)]
    anew, before = np.random.default_rng(0).permutation(here), [probe(here) for probe in probes]
    squares = np.empty((n_factors, targets.shape[1]))
    for at in range(n_factors):
        moved = np.where(np.arange(n_factors) == at, anew, here)
        one, other = (probe(moved) - still for probe, still in zip(probes, before, strict=True))
        spread = np.square(anew[:, at] - here[:, at]).sum() / max(factors[:, at].var(), 1e-12)
        squares[at] = (one * other).sum(0) / max(spread, 1e-12)
    return squares


def _own_effects(factors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(factors, targets), squared: how much a target's mean changes with each factor alone, plus
    how much its distance from its usual value does, as that of a product of two factors would."""
    centred = targets - targets.mean(0)
    distances, squares = np.abs(centred) - np.abs(centred).mean(0), []
    for factor in factors.T:
        members = np.eye(BINS)[factor.argsort().argsort() * BINS // len(factor)]
        one, other = (
            np.vstack([members[fold].T @ values[fold] for values in (centred, distances)])
            / np.tile(members[fold].sum(0).clip(min=1), 2)[:, None]
            for fold in alternate_blocks(len(factor))
        )
        squares.append((one * other).sum(0) / BINS)
    return np.array(squares)


def _targets(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """(rows, channels, values of a channel): its rows in a window, and its bands.

    Smoothed features are not scaled up to unit variance, which would make noise look like signal.
    Band power has no raw counterpart, and stays a logarithm.
    """
    steps = evidence.model.steps[0]
    if not steps.filters:
        values = steps.scaled(evidence.sides[0], rows).double().numpy()
    elif steps.kind == "power":
        values = windows(evidence.sides[0], rows, steps.window)
    else:
        values = windows(evidence.channels[0], rows, steps.window)
        values = Scaling.fit(unchecked([values[:, 0]])).transform(values)
    values = values.reshape(len(rows), steps.window, -1, steps.per_channel)
    return values.transpose(0, 2, 1, 3).reshape(len(rows), values.shape[2], -1)
