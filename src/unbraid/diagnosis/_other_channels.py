"""Whether a factor comes back from other channels, or is one channel's own signal."""

import numpy as np

from unbraid.diagnosis._evidence import Evidence, alternate_blocks
from unbraid.preprocessing import FrameScaling
from unbraid.stats.probes import Probe

CHANNELS_A_FACTOR = 3  # with fewer, half of them cannot be expected to show each factor
SPLITS, MOST_ROWS, MOST_COLUMNS = 2, 4000, 512
MOST_OF_A_CHANNEL = 0.5  # of its deviation
PRIVATE = 0.25  # the most that all other channels together move, as a share of the first


def from_other_channels(evidence: Evidence) -> np.ndarray:
    """Each factor's split-half reliability; NaN for frames, and where channels are too few.

    Two random halves of the channels each predict the factor, on blocks of time that the
    prediction was not fitted on. Their correlation is raised to what all channels would give, by
    the formula of Spearman and Brown.
    """
    steps, n_factors = evidence.model.steps[0], evidence.factors.shape[1]
    rows = evidence.spread.first[:: -(-len(evidence.spread.first) // MOST_ROWS)]
    groups = np.arange(steps.width) % len(steps.scaling.mean) // steps.per_channel
    n_channels = groups.max() + 1
    if isinstance(steps.scaling, FrameScaling) or n_channels < CHANNELS_A_FACTOR * n_factors:
        return np.full(n_factors, np.nan)
    factors, rng = evidence.factors[rows].astype(np.float64), np.random.default_rng(0)
    features = steps.scaled(evidence.sides[0], rows).numpy()

    def agreement() -> np.ndarray:
        is_first = rng.permutation(n_channels)[groups] % 2 == 0
        one, other = (_predicted(features[:, half], factors) for half in (is_first, ~is_first))
        return (one * other).mean(0) / (one.std(0) * other.std(0)).clip(min=1e-12)

    halves = np.mean([agreement() for _ in range(SPLITS)], axis=0).clip(0, 1)
    return 2 * halves / (1 + halves)


def is_private(attribution: np.ndarray) -> np.ndarray:
    """For each factor, whether it is much of one channel's signal, and little of the others'."""
    first, *others = np.sort(attribution, axis=0)[::-1]
    rest = np.linalg.norm(others, axis=0) if others else np.inf
    return (first > MOST_OF_A_CHANNEL) & (rest < PRIVATE * first)


def _predicted(inputs: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Centred. Each block of time is predicted from the blocks on either side of it."""
    if inputs.shape[1] > MOST_COLUMNS:
        shape = inputs.shape[1], MOST_COLUMNS
        inputs = inputs @ np.random.default_rng(0).normal(0, shape[0] ** -0.5, shape)
    predicted = np.empty(factors.shape)
    for fold in alternate_blocks(len(inputs)):
        predicted[~fold] = Probe(inputs[fold], factors[fold], 1e-2, 1000)(inputs[~fold])
    return predicted - predicted.mean(0)
