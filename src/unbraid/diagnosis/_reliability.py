"""Is a factor signal? Two views of it that share no row, or no channel, must agree.

Smoothed noise agrees from row to row, and shuffled rows agree from channel to channel. So either
view counts only in a recording that has both an order and something that its channels share.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from unbraid.diagnosis._evidence import BLOCKS, Evidence, Measure, alternate_blocks
from unbraid.ica.order import scaled_sample
from unbraid.preprocessing import FrameScaling, Scaling
from unbraid.stats.memory import CHANCE, evidence_of_order
from unbraid.stats.probes import Probe

CHANNELS_A_FACTOR = 3  # with fewer, half of them cannot be expected to show each factor
SPLITS, MOST_ROWS, MOST_COLUMNS = 2, 4000, 512
CLEAR = 0.2  # the lower end of an agreement between rows that shows an order by itself
NULL_BLOCKS, NULL_DRAWS, NULL_COLUMNS = 16, 1000, 48
_CLIP = 3.0  # deviations, so that no single row decides


class Reliability(NamedTuple):
    measure: Measure  # the higher of the two views' agreements, as far as they count
    of_rows: Measure
    of_channels: Measure  # NaN for frames, and where channels are too few
    has_order: bool
    is_shared: bool


def reliability(evidence: Evidence) -> Reliability:
    of_rows = _agreement(*evidence.disjoint_halves(evidence.apart(evidence.held_out)))
    of_channels, is_shared = _between_channels(evidence), _channels_share(evidence)
    has_order, channels = bool((of_rows.low > CLEAR).any()), evidence.model.steps[0].channels
    if not has_order and evidence.pairs.ordered and isinstance(channels, Scaling):
        has_order = evidence_of_order(scaled_sample(evidence.channels[0], channels)) > CHANCE
    counts = np.array([is_shared, is_shared and has_order])
    views = np.nan_to_num([of_rows, of_channels]) * counts[:, None, None]
    best = np.take_along_axis(views, views[:, 1].argmax(0)[None, None], 0)[0]
    return Reliability(Measure(*best), of_rows, of_channels, has_order, is_shared)


def _agreement(first: np.ndarray, second: np.ndarray) -> Measure:
    """The size of each column's correlation about 0, which is its mean over all rows. The 95%
    interval is from blocks of time, by the delta method."""
    scale = np.sqrt(np.square(first).mean(0) + np.square(second).mean(0)).clip(min=1e-12) / 2**0.5
    first, second = ((one / scale).clip(-_CLIP, _CLIP) for one in (first, second))
    products, squares = 2 * first * second, first**2 + second**2
    total = squares.mean(0).clip(min=1e-12)
    value = products.mean(0) / total
    blocks = np.array_split((products - value * squares) / total, min(BLOCKS, len(first)))
    error = np.std([one.mean(0) for one in blocks], axis=0, ddof=1) / np.sqrt(len(blocks))
    reach, size = student.ppf(0.975, len(blocks) - 1) * error, np.abs(value)
    return Measure(size, (size - reach).clip(0, 1), (size + reach).clip(0, 1))


def _between_channels(evidence: Evidence) -> Measure:
    """Two random halves of the channels each predict the factor, on blocks of time that the
    prediction was not fitted on. Their correlation is raised to what all channels would give, by
    the formula of Spearman and Brown."""
    steps, n_factors = evidence.model.steps[0], evidence.factors.shape[1]
    rows = evidence.spread.first[:: -(-len(evidence.spread.first) // MOST_ROWS)]
    groups = _channel_of_columns(evidence)
    n_channels = groups.max() + 1
    if isinstance(steps.scaling, FrameScaling) or n_channels < CHANNELS_A_FACTOR * n_factors:
        return Measure(*np.full((3, n_factors), np.nan))
    factors, rng = evidence.factors[rows].astype(np.float64), np.random.default_rng(0)
    features = steps.scaled(evidence.sides[0], rows).numpy()

    def agreement() -> np.ndarray:
        is_first = rng.permutation(n_channels)[groups] % 2 == 0
        one, other = (_predicted(features[:, half], factors) for half in (is_first, ~is_first))
        return np.array(_agreement(one, other)) * ((one * other).sum(0) > 0)

    halves = np.mean([agreement() for _ in range(SPLITS)], axis=0)
    return Measure(*(2 * halves / (1 + halves)))


def _predicted(inputs: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Standardised. Each block of time is predicted from the blocks on either side of it."""
    if inputs.shape[1] > MOST_COLUMNS:
        shape = inputs.shape[1], MOST_COLUMNS
        inputs = inputs @ np.random.default_rng(0).normal(0, shape[0] ** -0.5, shape)
    predicted = np.empty(factors.shape)
    for fold in alternate_blocks(len(inputs)):
        predicted[~fold] = Probe(inputs[fold], factors[fold], 1e-2, 1000)(inputs[~fold])
    return (predicted - predicted.mean(0)) / predicted.std(0).clip(min=1e-12)


def _channels_share(evidence: Evidence) -> bool:
    """Whether the channels' values or steps correlate in the same way from one block of time to
    another. A single channel, frames and explicit pairs are not tested."""
    steps, groups = evidence.model.steps[0], _channel_of_columns(evidence)
    if isinstance(steps.scaling, FrameScaling) or not groups.any() or not evidence.pairs.ordered:
        return True
    rng, stride = np.random.default_rng(0), 1 + len(evidence.spread.first) * steps.width // 2**23
    columns = rng.permutation(len(groups))[:NULL_COLUMNS]
    first, second = (
        steps.scaled(evidence.sides[0], rows[::stride]).numpy()[:, columns].clip(-_CLIP, _CLIP)
        for rows in evidence.spread
    )
    return any(_correlations_recur(one, groups[columns], rng) for one in (first, second - first))


def _correlations_recur(rows: np.ndarray, channels: np.ndarray, rng: np.random.Generator) -> bool:
    """More than in any draw of the null, which is the recording itself with each channel's sign
    drawn anew in each block. That keeps its memory, its bursts and the moments at which it is
    logged. ``channels`` says whose each column is."""
    blocks = (one - one.mean(0) for one in np.array_split(rows, min(NULL_BLOCKS, len(rows))))
    standard = (one / np.linalg.norm(one, axis=0).clip(min=1e-6) for one in blocks)
    correlations = np.array([one.T @ one for one in standard]) * (channels[:, None] != channels)

    def recurrence(signs: np.ndarray) -> float:
        signed = signs[:, :, None] * signs[:, None] * correlations
        # Neighbouring blocks are left out, since a slow channel reaches from one into the next.
        return float(np.square(signed.sum(0)).sum() - 2 * (signed[1:] * signed[:-1]).sum())

    shape = NULL_DRAWS, len(correlations), channels.max() + 1
    draws = rng.choice(np.array([-1, 1], np.float32), shape)[..., channels]
    found = recurrence(np.ones(correlations.shape[:2], np.float32))
    return all(found > recurrence(signs) for signs in draws)


def _channel_of_columns(evidence: Evidence) -> np.ndarray:
    steps = evidence.model.steps[0]
    return np.arange(steps.width) % len(steps.scaling.mean) // steps.per_channel
