"""The full softmax, as matrix products over a few windows at a time: to train, and to score."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from unbraid.words._model import Settings, Tables, Windows

# Windows in one step. Their gradients are summed, so a small vocabulary can take only a few.
MOST_WINDOWS, WORDS_PER_WINDOW = 128, 32


class Examples(NamedTuple):
    """Words in and words out, each beside the number of its example."""

    size: int
    sources: tuple[np.ndarray, np.ndarray]
    targets: tuple[np.ndarray, np.ndarray]


def examples(windows: Windows, is_cbow: bool, size: int) -> Iterator[tuple[float, Examples]]:
    """Each batch, after the share of the windows that came before it."""
    words, spans = windows
    centres = np.flatnonzero(spans[:, 1] - spans[:, 0] > 1)
    for start in range(0, len(centres), size):
        some = centres[start : start + size]
        first, stop = spans[some, :1], spans[some, 1:]
        places = first + np.arange((stop - first).max())
        inside = (places < stop) & (places != some[:, None])
        around, centre = (
            (inside.nonzero()[0], words[places[inside]]),
            (np.arange(len(some)), words[some]),
        )
        yield (
            start / len(centres),
            Examples(len(some), *((around, centre) if is_cbow else (centre, around))),
        )


def _hidden(tables: Tables, batch: Examples) -> np.ndarray:
    numbers, words = batch.sources
    sizes = np.bincount(numbers)
    sums = np.add.reduceat(tables.inputs[words], sizes.cumsum() - sizes)
    return sums / sizes[:, None].astype(np.float32)


def _weights(tables: Tables, hidden: np.ndarray, batch: Examples) -> tuple[np.ndarray, ...]:
    """exp(score), each row over its largest; that largest score; and the targets' scores."""
    scores = hidden @ tables.outputs.T
    scores += tables.biases
    top, of_targets = scores.max(1, keepdims=True), scores[batch.targets]
    scores -= top
    return np.exp(np.maximum(scores, -50, out=scores), out=scores), top[:, 0], of_targets


def train(tables: Tables, windows: Windows, is_cbow: bool, rates: np.ndarray) -> None:
    size = int(np.clip(len(tables.biases) // WORDS_PER_WINDOW, 4, MOST_WINDOWS))
    for done, batch in examples(windows, is_cbow, size):
        learning_rate, hidden = (
            np.float32(rates[0] + done * (rates[1] - rates[0])),
            _hidden(tables, batch),
        )
        with np.errstate(all="ignore"):  # a run that diverges is reported at its end
            steps = _weights(tables, hidden, batch)[0]
            n_targets = np.bincount(batch.targets[0]).astype(np.float32)
            steps *= (-learning_rate * n_targets / steps.sum(1))[:, None]
            np.add.at(steps, batch.targets, learning_rate)
            errors = steps @ tables.outputs
            tables.outputs[:] += steps.T @ hidden
            tables.biases[:] += steps.sum(0)
            np.add.at(tables.inputs, batch.sources[1], errors[batch.sources[0]])


def score(
    tables: Tables, windows: Windows, is_cbow: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The targets' log-probabilities, and the logarithm of each example's sum of exp(score)."""
    for _, batch in examples(windows, is_cbow, max(1, 2**22 // len(tables.biases))):
        weights, top, of_targets = _weights(tables, _hidden(tables, batch), batch)
        log_sums = np.log(weights.sum(1, dtype=np.float64)) + top
        yield of_targets - log_sums[batch.targets[0]], log_sums


def one_thread_each(settings: Settings) -> AbstractContextManager[object]:
    """So that n_jobs counts all threads, and one job repeats to the bit."""
    return threadpool_limits(1, "blas") if settings.objective == "softmax" else nullcontext()
