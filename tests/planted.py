"""Known factors for the tests to find again."""

import numpy as np
from scipy.signal import lfilter

from unbraid import ContrastiveICA
from unbraid.datasets import Mixing
from unbraid.datasets._lifelike import WORLDS
from unbraid.datasets._walks import random_walk
from unbraid.experiments.parts import solvers_with


def planted(n_rows, n_factors, beta=1.0, sigma=0.05, n_channels=None, seed=0):
    rng = np.random.default_rng(seed)
    true = 2 * random_walk(n_rows, n_factors, beta, sigma, rng) - 1
    return true, Mixing(n_factors, n_channels, draws=1000, random_state=rng)(true)


def lifelike(name, n_rows, seed=0):
    return WORLDS[name](n_rows, np.random.default_rng(seed))


def quick(n_components=2, **options):
    """For tests of behaviour, where the quality of the factors does not matter."""
    return ContrastiveICA(n_components, **{"max_steps": 25, "random_state": 0} | options)


def with_solvers(model, values):
    """The estimator, with these constants in place of its solvers' own."""
    model._solvers = solvers_with({"decoder_steps": model._solvers.decoder_steps} | values)
    return model


def chosen(model):
    return model.candidates_.query("chosen")["method"].item()


def small(n_channels=4, seed=0):
    return planted(400, n_channels, seed=seed)[1]


def gaussians(n_rows, rhos, n_channels=None, seed=0):
    """AR(1) factors with these correlations from row to row, and their mixture."""
    rng = np.random.default_rng(seed)
    true = np.column_stack([lfilter([1 - r**2], [1, -r], rng.normal(size=n_rows)) for r in rhos])
    true /= true.std(0)
    return true, Mixing(len(rhos), n_channels, draws=1000, random_state=rng)(true)


def moving_spot(n_frames, side=16, seed=0):
    """A bright spot's row and column, and bytes of shape (time, side, side) that show it."""
    place = random_walk(n_frames, 2, 1.0, 0.05, np.random.default_rng(seed))
    ticks = np.linspace(-0.2, 1.2, side)
    down, across = (np.exp(-(((ticks - axis[:, None]) / 0.15) ** 2)) for axis in place.T)
    return place, (250 * down[:, :, None] * across[:, None, :]).astype(np.uint8)
