"""The invertible network that hides factors in channels, after Zimmermann et al. 2021."""

import numpy as np
from numpy.typing import ArrayLike

from unbraid._checks import RandomState, as_real_array, check_count, make_generator, row_chunks
from unbraid._errors import InputError

SLOPE = 0.2
_DRAWS_AT_ONCE = 1000


class Mixing:
    """Three layers without bias, with leaky ReLUs of slope 0.2 between them.

    Parameters
    ----------
    n_factors : int
    n_channels : int, optional
        At least ``n_factors``, which is the default. The first layer widens to it.
    draws : int
        Each layer is the best conditioned of so many uniform matrices with unit columns.
    random_state : int, numpy Generator or RandomState, or None

    Examples
    --------
    >>> mixing = Mixing(2, n_channels=5, draws=100, random_state=0)
    >>> channels = mixing([[0.5, -1.0]])
    >>> channels.shape, mixing.inverse(channels).round(6).tolist()
    ((1, 5), [[0.5, -1.0]])
    """

    def __init__(
        self,
        n_factors: int,
        n_channels: int | None = None,
        *,
        draws: int = 25_000,
        random_state: RandomState = None,
    ) -> None:
        n_factors, draws = check_count("n_factors", n_factors), check_count("draws", draws)
        width = n_factors
        if n_channels is not None:
            width = check_count("n_channels, to lose no factor,", n_channels, n_factors)
        rng = make_generator(random_state)
        self._layers = [_best_matrix(width, n_in, draws, rng) for n_in in (n_factors, width, width)]

    def __call__(self, factors: ArrayLike) -> np.ndarray:
        """From factors of shape (..., n_factors) to channels of shape (..., n_channels)."""
        first, *others = self._layers
        points = _rows(factors, "factors", first.shape[1])
        channels = points.reshape(-1, first.shape[1]) @ first.T
        for rows in row_chunks(*channels.shape):
            for layer in others:
                channels[rows] = np.maximum(channels[rows], SLOPE * channels[rows]) @ layer.T
        return channels.reshape(*points.shape[:-1], len(first))

    def inverse(self, channels: ArrayLike) -> np.ndarray:
        """The factors behind channels that this network gave.

        Parameters
        ----------
        channels : array of shape (..., n_channels)

        Returns
        -------
        array of shape (..., n_factors)
        """
        first, *others = self._layers
        values = _rows(channels, "channels", len(first))
        for layer in reversed(others):
            values = values @ np.linalg.inv(layer).T
            values = np.minimum(values, values / SLOPE)
        return values @ np.linalg.pinv(first).T


def _rows(data: ArrayLike, name: str, width: int) -> np.ndarray:
    array = as_real_array(data, name)
    if array.shape[-1:] != (width,):
        raise InputError(f"{name} must have {width} columns, but has shape {array.shape}.")
    return array


def _best_matrix(n_out: int, n_in: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    def best_of(candidates: np.ndarray) -> np.ndarray:
        return candidates[np.linalg.cond(candidates).argmin()].copy()  # a view would keep them all

    finalists = []
    for done in range(0, draws, _DRAWS_AT_ONCE):
        weights = rng.uniform(-1, 1, (min(_DRAWS_AT_ONCE, draws - done), n_out, n_in))
        finalists.append(best_of(weights / np.linalg.norm(weights, axis=1, keepdims=True)))
    return best_of(np.stack(finalists))
