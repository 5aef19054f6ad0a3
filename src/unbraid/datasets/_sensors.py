"""Random mixings that have no kinks, unlike the paper's. Each maps (rows, factors) to channels."""

from collections.abc import Callable

import numpy as np


def smooth_mixing(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three layers with rounded bends between them, and two channels for each factor.

    The slopes of a bend run from 0.2 to 1, as those of the paper's mixing do.
    """
    width, signal = 2 * factors.shape[1], factors
    for _ in range(2):
        sums = standardised(_rotated(signal, width, rng)) + 0.5 * rng.normal(size=width)
        signal = 0.2 * sums + 0.4 * np.logaddexp(0, 2 * sums)
    return _rotated(signal, width, rng)


def saturating_mixing(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Six tanh units and three channels for each factor."""
    return saturating_sensors(factors, 3 * factors.shape[1], rng)


def square_mixing(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three layers with leaky tanh units between them, and no channel to spare."""
    width, signal = factors.shape[1], factors
    for _ in range(2):
        sums = standardised(_rotated(signal, width, rng))
        signal = np.tanh(sums) + 0.2 * sums
    return _rotated(signal, width, rng)


def deep_bends(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Five rotations, each followed by a saturating bend in every axis."""
    signal = factors
    for _ in range(5):
        sums = standardised(_rotated(signal, factors.shape[1], rng))
        signal = np.tanh(1.5 * sums) + 0.1 * sums
    return signal


def deep_couplings(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four rotations, each followed by an affine coupling: half of the axes set a scale and a shift
    for each of the others, through a layer of tanh units."""
    signal, width = standardised(factors), factors.shape[1]
    for _ in range(4):
        kept, moved = np.hsplit(standardised(_rotated(signal, width, rng)), [width // 2])
        scales, shifts = (saturating_sensors(kept, moved.shape[1], rng) for _ in range(2))
        signal = np.c_[kept, moved * np.exp(0.8 * np.tanh(scales)) + shifts]
    return signal


def deep_twists(factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four rotations, after each of which the axes are turned in pairs, by an angle that grows with
    the pair's radius. That keeps all volumes."""
    signal, half = standardised(factors), factors.shape[1] // 2
    for _ in range(4):
        signal = _rotated(signal, factors.shape[1], rng)
        pairs = signal[:, :half] + 1j * signal[:, half : 2 * half]
        pairs *= np.exp(1j * rng.choice([-0.7, 0.7], half) * np.abs(pairs))
        signal = np.c_[pairs.real, pairs.imag, signal[:, 2 * half :]]
    return signal


MIXINGS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "smooth": smooth_mixing,
    "saturating": saturating_mixing,
    "square": square_mixing,
    "bends": deep_bends,
    "couplings": deep_couplings,
    "twists": deep_twists,
}


def saturating_sensors(
    factors: np.ndarray, n_channels: int, rng: np.random.Generator
) -> np.ndarray:
    """A random network with one layer of tanh units; each channel has unit variance."""
    weights = rng.normal(size=(factors.shape[1], 2 * n_channels)) / np.sqrt(factors.shape[1])
    hidden = np.tanh(standardised(factors) @ weights + rng.normal(size=2 * n_channels))
    return standardised(hidden @ rng.normal(size=(2 * n_channels, n_channels)))


def standardised(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(0)) / columns.std(0)


def _rotated(signal: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """At random, into a space of at least its own width."""
    return signal @ np.linalg.qr(rng.normal(size=(width, signal.shape[1])))[0].T
