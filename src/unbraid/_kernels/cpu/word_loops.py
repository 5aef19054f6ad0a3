"""The compiled loops of word2vec. Importing this module compiles them, or loads them from disk."""

from math import exp

import numpy as np

from unbraid._kernels.cpu.compiling import entry_point, inner
from unbraid._kernels.cpu.rows import add_scaled, dot, exchange

END = -1  # of a sentence, among the tokens
_ONE = np.float32(1)


@inner
def _random(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64 (Steele et al. 2014): the next state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@inner
def _below(bits: np.uint64, count: int) -> np.intp:
    return np.intp(((bits >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32))


@inner
def _drawn(bits: np.uint64, aliases: np.ndarray) -> np.intp:
    """Walker's alias method: the upper bits pick a slot, the lower ones one of its two words."""
    slot = _below(bits, len(aliases))
    return slot if np.uint32(bits) < aliases[slot, 0] else np.intp(aliases[slot, 1])


@entry_point("void(f8[::1], u4[:, ::1])")
def fill_aliases(shares: np.ndarray, aliases: np.ndarray) -> None:
    """For each slot, a threshold and another word. ``shares`` has mean 1, and is used up."""
    small, large = np.empty(len(shares), np.intp), np.empty(len(shares), np.intp)
    n_small = n_large = 0
    for word in range(len(shares)):
        aliases[word, 0], aliases[word, 1] = 0, word
        if shares[word] < 1:
            small[n_small], n_small = word, n_small + 1
        else:
            large[n_large], n_large = word, n_large + 1
    while n_small and n_large:
        word, donor = small[n_small - 1], large[n_large - 1]
        aliases[word, 0], aliases[word, 1] = shares[word] * 2.0**32, donor
        shares[donor] -= 1 - shares[word]
        if shares[donor] < 1:
            small[n_small - 1], n_large = donor, n_large - 1
        else:
            n_small -= 1


@entry_point("void(u4[:, ::1], u8, i4[::1])")
def draw_noise(aliases: np.ndarray, state: np.uint64, words: np.ndarray) -> None:
    for at in range(len(words)):
        state, bits = _random(state)
        words[at] = _drawn(bits, aliases)


@entry_point("intp(i4[::1], f8[::1], intp, u8, i4[::1], i4[:, ::1])")
def fill_windows(
    tokens: np.ndarray,
    keep: np.ndarray,
    window: int,
    state: np.uint64,
    words: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Keep each token with its word's chance, and give it a span of 1 to ``window`` kept words
    each way, within its sentence. Returns how many were kept. Under END is a word that is left out.
    """
    count = first = 0
    for at in range(len(tokens) + 1):
        word = tokens[at] if at < len(tokens) else END
        if word > END:
            state, bits = _random(state)
            words[count] = word
            count += np.uint32(bits) < keep[word] * 2.0**32
        elif word == END:
            for centre in range(first, count):
                state, bits = _random(state)
                reach = 1 + _below(bits, window)
                spans[centre, 0] = max(first, centre - reach)
                spans[centre, 1] = min(count, centre + reach + 1)
            first = count
    return count


@entry_point(
    "void(i4[::1], i4[:, ::1], f4[::1], f4[::1], f4[::1], u4[:, ::1], intp, b1, b1, f8, f8, u8)"
)
def train_windows(
    words: np.ndarray,
    spans: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    offsets: np.ndarray,
    aliases: np.ndarray,
    negatives: int,
    is_cbow: bool,
    is_nce: bool,
    first_rate: float,
    last_rate: float,
    state: np.uint64,
) -> None:
    """Logistic regression of each target against ``negatives`` noise words, by plain SGD.

    The logit is ``hidden . outputs[word] + offsets[word]``. For NCE the offset is the word's bias
    less log kQ. For negative sampling it stays 0, and noise that is the target is passed over.
    """
    width = len(inputs) // len(offsets)
    mean, error = np.empty(width, np.float32), np.empty(width, np.float32)
    rows, steps = np.empty(negatives + 1, np.intp), np.empty(negatives + 1, np.float32)
    for centre in range(len(words)):
        start, stop = spans[centre, 0], spans[centre, 1]
        if stop - start < 2:
            continue
        learning_rate = np.float32(first_rate + (last_rate - first_rate) * centre / len(words))
        if is_cbow:
            mean[:] = 0
            for other in range(start, stop):
                if other != centre:
                    share = _ONE / np.float32(stop - start - 1)
                    add_scaled(mean, 0, inputs, words[other] * width, share, width)
        hidden, hidden_at = (mean, 0) if is_cbow else (inputs, words[centre] * width)
        for target in range(centre if is_cbow else start, centre + 1 if is_cbow else stop):
            if target == centre and not is_cbow:
                continue
            rows[0] = words[target]
            for k in range(1, len(rows)):
                state, bits = _random(state)
                rows[k] = _drawn(bits, aliases)
            # All products first: they do not depend on each other, so their loads overlap.
            for k in range(len(rows)):
                steps[k] = dot(hidden, hidden_at, outputs, rows[k] * width, width)
            for k in range(len(rows)):
                logit = min(max(steps[k] + offsets[rows[k]], np.float32(-20)), np.float32(20))
                steps[k] = learning_rate * (np.float32(k == 0) - _ONE / (_ONE + exp(-logit)))
            error[:] = 0
            for k in range(len(rows)):
                if is_nce:
                    offsets[rows[k]] += steps[k]
                elif k and rows[k] == rows[0]:
                    continue
                exchange(outputs, rows[k] * width, hidden, hidden_at, error, steps[k], width)
            # As in word2vec, each word of a context gets the whole error of their mean.
            for other in range(start if is_cbow else centre, stop if is_cbow else centre + 1):
                if other != centre or not is_cbow:
                    add_scaled(inputs, words[other] * width, error, 0, _ONE, width)
