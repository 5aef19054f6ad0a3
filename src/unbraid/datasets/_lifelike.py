"""Planted factors behind the kinds of trouble that real recordings have: sensor noise, drift,
spikes, rhythms, and sources without memory. For the tests and the benchmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from unbraid._checks import row_chunks
from unbraid.datasets._sensors import MIXINGS, saturating_sensors, standardised
from unbraid.datasets._walks import random_walk


class World(NamedTuple):
    factors: np.ndarray  # (rows, factors)
    channels: np.ndarray  # (rows, channels)


def smooth_motion(
    n_rows: int, n_factors: int, rng: np.random.Generator, speed: float = 0.006, inertia: int = 20
) -> np.ndarray:
    """Independent positions in [0, 1], reflected at the walls.

    A velocity lasts about ``inertia`` rows, and comes in bursts with rests between them, as an
    animal's does. ``speed`` is its deviation, in lengths of the box a row.
    """
    shape = n_rows, n_factors
    velocity = _ar1(shape, inertia, rng) * np.exp(0.5 * _ar1(shape, 3 * inertia, rng))
    free = rng.uniform(size=n_factors) + speed * (velocity / velocity.std(0)).cumsum(0)
    return 1 - np.abs(free % 2 - 1)


def noisy_sensors(
    n_rows: int, rng: np.random.Generator, n_factors: int = 4, n_channels: int = 30
) -> World:
    """Smooth motion, seen through saturating sensors whose white noise is as large as the
    signal."""
    factors = smooth_motion(n_rows, n_factors, rng)
    signal = saturating_sensors(factors, n_channels, rng)
    return World(factors, signal + rng.normal(size=signal.shape))


def drifting_sensors(
    n_rows: int, rng: np.random.Generator, n_factors: int = 4, n_channels: int = 30
) -> World:
    """Each channel has a drift of its own, far slower than the factors and half their size."""
    factors = smooth_motion(n_rows, n_factors, rng)
    signal = saturating_sensors(factors, n_channels, rng)
    drift = 0.5 * _ar1(signal.shape, 5000, rng)
    return World(factors, signal + drift + 0.3 * rng.normal(size=signal.shape))


def place_cells(
    n_rows: int, rng: np.random.Generator, n_factors: int = 2, n_channels: int = 60
) -> World:
    """Poisson counts of cells that each fire near one place in the box; most counts are 0."""
    factors = smooth_motion(n_rows, n_factors, rng)
    centres = rng.uniform(-0.05, 1.05, (n_channels, n_factors))
    distances = np.square(factors[:, None] - centres).sum(2)
    peaks = rng.uniform(0.3, 1.0, n_channels)
    return World(factors, rng.poisson(0.02 + peaks * np.exp(-distances / (2 * 0.15**2))))


def ring_cells(n_rows: int, rng: np.random.Generator, n_channels: int = 40) -> World:
    """Poisson counts of cells that each prefer one heading. The factors are its cosine and sine."""
    heading = 0.03 * _ar1((n_rows, 1), 20, rng).cumsum(0)
    preferred = rng.uniform(0, 2 * np.pi, n_channels)
    rates = 0.02 + rng.uniform(0.3, 1.0, n_channels) * np.exp(4 * (np.cos(heading - preferred) - 1))
    return World(np.hstack([np.cos(heading), np.sin(heading)]), rng.poisson(rates))


def rhythms(
    n_rows: int,
    rng: np.random.Generator,
    n_factors: int = 3,
    n_channels: int = 12,
    cycle: tuple[float, float] = (5, 25),
) -> World:
    """Each factor is the log loudness of an oscillation with a wandering phase, whose ``cycle``
    takes so many rows. The channels mix the oscillations linearly, and no row shows a factor."""
    factors = random_walk(n_rows, n_factors, 1.0, 0.006, rng)
    turns = 2 * np.pi / rng.uniform(*cycle, n_factors)
    turns = turns + 3 / sum(cycle) * rng.normal(size=factors.shape)
    sources = np.exp(2 * factors - 1) * np.cos(turns.cumsum(0))
    signal = sources @ rng.normal(size=(n_factors, n_channels))
    return World(factors, signal / signal.std(0) + 0.3 * rng.normal(size=signal.shape))


def linear_mix(n_rows: int, rng: np.random.Generator, n_slow: int = 3, n_white: int = 3) -> World:
    """A square linear mix of random walks, and of sparse or flat sources that have no memory."""
    slow = random_walk(n_rows, n_slow, 1.0, rng.uniform(0.02, 0.08, n_slow), rng)
    draws = (rng.laplace, rng.uniform)
    factors = np.column_stack([slow, *(draws[k % 2](size=n_rows) for k in range(n_white))])
    factors = standardised(factors)
    return World(factors, factors @ rng.normal(size=(n_slow + n_white,) * 2))


def mixed_walks(
    mixing: str,
    n_rows: int,
    rng: np.random.Generator,
    n_factors: int = 20,
    sigma: float = 0.05,
    noise: float = 0.02,
) -> World:
    """Laplace walks behind one of `MIXINGS`. The noise is a share of each channel's deviation."""
    factors = random_walk(n_rows, n_factors, 1.0, sigma, rng)
    channels = standardised(MIXINGS[mixing](factors, rng)).astype(np.float32)
    return World(factors, channels + noise * rng.standard_normal(channels.shape, np.float32))


def sprites(n_rows: int, rng: np.random.Generator, in_bursts: bool = False) -> World:
    """A video of a tadpole whose row, column, length and heading each take a Laplace walk.

    Its head is only a little brighter than its tail, and it turns through three quarters of a
    circle, so its line is far easier to see than its heading. With ``in_bursts``, the large steps
    of all four come together, as in real video. The frames are bytes, of 24 by 24 pixels.
    """
    factors, side = random_walk(n_rows, 4, 1.0, 0.05, rng), 24
    if in_bursts:  # a Laplace variable is a Gaussian one with an exponential variance
        steps = 0.05 * np.sqrt(2 * rng.exponential(size=(n_rows, 1))) * rng.normal(size=(n_rows, 4))
        factors = 1 - np.abs((factors[0] + steps.cumsum(0)) % 2 - 1)
    ticks, frames = np.linspace(-0.6, 1.6, side), np.empty((n_rows, side, side), np.uint8)
    pixels = (ticks[:, None] + 1j * ticks).astype(np.complex64)
    for rows in row_chunks(*frames.shape):
        down, across, length, heading = factors[rows].T[..., None, None].astype(np.float32)
        own = (pixels - down - 1j * across) * np.exp(-1.5j * np.pi * heading)
        along = own.real / (0.25 + 0.2 * length)
        body = np.exp(-(along**4) - np.square(own.imag / 0.12))
        frames[rows] = 200 * body * (1 + 0.25 * np.tanh(2 * along))
    return World(factors, frames)


WORLDS: dict[str, Callable[..., World]] = {
    "noise": noisy_sensors,
    "drift": drifting_sensors,
    "place-cells": place_cells,
    "ring": ring_cells,
    "rhythms": rhythms,
    "linear-mix": linear_mix,
}


def _ar1(shape: tuple[int, ...], time_scale: float, rng: np.random.Generator) -> np.ndarray:
    """Stationary Gaussian columns of unit variance, whose correlation falls to 1/e in that time."""
    rho = np.exp(-1 / time_scale)
    start = rho * rng.normal(size=(1, *shape[1:]))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=shape), axis=0, zi=start)[0]
