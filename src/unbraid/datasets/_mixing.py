"""The invertible network that hides factors in channels, after Zimmermann et al. 2021."""

import numpy as np

SLOPE = 0.2
DRAWS = 25_000
_DRAWS_AT_ONCE = 1000


def mix(
    factors: np.ndarray, rng: np.random.Generator, n_channels: int | None = None, draws: int = DRAWS
) -> np.ndarray:
    """Three layers without bias, with leaky ReLUs between; the first widens to ``n_channels``.

    Each layer is the best conditioned of ``draws`` uniform matrices with unit columns.
    """
    width = n_channels or factors.shape[1]
    mixed = factors
    for layer in range(3):
        if layer:
            mixed = np.maximum(mixed, SLOPE * mixed)
        mixed = mixed @ _well_conditioned(width, mixed.shape[1], draws, rng).T
    return mixed


def _well_conditioned(n_out: int, n_in: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    def best_of(candidates: np.ndarray) -> np.ndarray:
        return candidates[np.linalg.cond(candidates).argmin()]

    finalists = []
    for done in range(0, draws, _DRAWS_AT_ONCE):
        weights = rng.uniform(-1, 1, (min(_DRAWS_AT_ONCE, draws - done), n_out, n_in))
        finalists.append(best_of(weights / np.linalg.norm(weights, axis=1, keepdims=True)))
    return best_of(np.stack(finalists))
