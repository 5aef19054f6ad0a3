"""Which rows a fit, a score or a diagnosis works on, and the pairs among them."""

import numpy as np

from unbraid._errors import InputError, warn
from unbraid._limits import check_window
from unbraid.data import Pairs, Recordings
from unbraid.data.pairs import HELD_OUT_BLOCKS
from unbraid.data.recordings import (
    at_least,
    cut_at,
    n_rows,
    row_weights,
    starts,
    stretches,
    with_arrays,
)
from unbraid.ica import gaps as missing
from unbraid.preprocessing.whitening import MOST_DIRECTIONS

HELD_OUT_SHARE = 0.1
FEWEST_PAIRS = 8
FEW_PAIRS = 200
MOST_ROWS, MOST_CELLS = 2**21, 2**26  # that are trained on; cells of the encoder's input
EXCERPT_BLOCKS = 64
SHORT_PIECES = 30  # rows


def unbroken(data: Recordings, lag: int, window: int) -> Recordings:
    """The recordings, or their pieces between gaps, that hold a pair of unsmoothed windows."""
    check_window(window, data.arrays[0].shape[1])
    if (length := max(data.lengths)) < lag + window:
        which = "The longest recording" if data.arrays[1:] else "The recording"
        raise InputError(
            f"{which} is too short (n_samples = {length}): one pair at lag {lag} and window "
            f"{window} takes {lag + window} rows. Lower them, or record for longer."
        )
    if data._missing == "error":
        return at_least(data, lag + window)
    if not (data := missing.pieces(data, lag + window)).arrays:
        raise InputError(
            f"No {lag + window} rows in a row are free of missing values, and a pair takes that "
            "many. Fill them in with missing='impute', or leave out the channels with the most."
        )
    return data


def warn_of_losses(data: Recordings, kept: Recordings, shortest: int) -> None:
    """``kept`` is what `unbroken` has left of the data."""
    if n_short := sum(length < shortest for length in data.lengths):
        warn(
            f"{n_short} of {len(data.arrays)} recordings have under {shortest} rows, too few for a "
            "pair. They get factors, but are not trained on."
        )
    usual = int(np.median(np.repeat(kept.lengths, np.minimum(kept.lengths, 1000))))
    if data._missing == "gap" and len(kept.arrays) > 4 * len(data.arrays) and usual < SHORT_PIECES:
        warn(
            f"Gaps break the data into {len(kept.arrays)} pieces of about {usual} rows, which "
            "leaves little to smooth over. With missing='impute' (--missing impute), the cells "
            "that exist are used and nothing is broken."
        )


def pairs_in_time(
    data: Recordings, lag: tuple[int, int], window: int, smoothing: int = 1, per_channel: int = 1
) -> tuple[Recordings, Pairs]:
    """The recordings that hold a pair, or an excerpt of them; and the pairs in those."""
    reach = smoothing + window - 1
    check_room(data, lag[0], smoothing, reach)
    data = at_least(data, lag[0] + reach)
    if data.arrays[0].ndim == 2:
        width = window * per_channel * data.arrays[0].shape[1]
        # Features are kept whole, while plain channels are kept as their whitened directions.
        width = width if smoothing > 1 else min(width, MOST_DIRECTIONS)
        data = excerpt(data, min(MOST_ROWS, MOST_CELLS // width), lag[1] + reach)
    return data, Pairs.of(data, lag, reach)


def check_room(data: Recordings, lag: int, smoothing: int, reach: int) -> None:
    if max(data.lengths) < lag + reach:
        raise InputError(
            f"A smoothing of {smoothing} rows at lag {lag} takes {lag + reach} unbroken rows "
            f"for one pair, but the longest recording has {max(data.lengths)}. Lower smoothing, "
            "or give longer recordings."
        )


def multiscale_rows(data: Recordings, shortest: int) -> Recordings:
    """The rows that the multiscale solver works on: those that have weight, or an excerpt of them.
    ``shortest`` is the length of a pair of its narrowest windows."""
    if (weights := row_weights(data)) is not None and not weights.all():
        data = cut_at(data, np.flatnonzero(np.diff(weights > 0)) + 1)
        kept = np.flatnonzero(weights[starts(data)[:-1]]).tolist()
        data = stretches(data, [(at, slice(None)) for at in kept])
    width = data.arrays[0].shape[1]
    # A few channels may each become many bands.
    return excerpt(
        data, min(MOST_ROWS // 2, MOST_CELLS // max(width, min(8 * width, 512))), max(256, shortest)
    )


def held_out_blocks(data: Recordings, reach: int, shortest: int) -> np.ndarray:
    """Evenly spaced, each as its first row and the row after its last. They are several times as
    long as a window's ``reach``, if the data allows."""
    count, total = n_rows(data), round(HELD_OUT_SHARE * n_rows(data))
    n_blocks = int(np.clip(total // (4 * max(reach, shortest)), 1, HELD_OUT_BLOCKS))
    size = min(max(total // n_blocks, 2 * shortest), count // 2)
    # None is at the end, for the latest rows are the most like those still to come.
    firsts = count * (2 * np.arange(n_blocks) + 1) // (2 * n_blocks) - size // 2
    return np.column_stack([firsts, firsts + size])


def excerpt(data: Recordings, most: int, reach: int, shortest: int | None = None) -> Recordings:
    """About ``most`` rows, in evenly spaced blocks. No more would be drawn in a usual fit, and so
    neither its memory nor the cost of a step grows with the data. The blocks are many times the
    ``reach`` of a window. Parts of them under that, or else ``shortest`` rows, are left out."""
    edges, size = starts(data), max(most // EXCERPT_BLOCKS, 16 * reach)
    if edges[-1] <= max(most, size):
        return data
    spans = []
    for first in np.linspace(0, edges[-1] - size, max(1, most // size)).astype(int):
        for home in range(*np.searchsorted(edges, [first + 1, first + size]) - [1, 0]):
            own = first - edges[home]
            spans.append((home, slice(max(0, own), own + size)))
    found = at_least(stretches(data, spans), shortest or reach)
    return found if found.arrays else data


def given_pairs(sides: list[Recordings]) -> tuple[list[Recordings], Pairs]:
    """The halves of explicit pairs are the two arrays of one modality, or one of each. Pairs with a
    gap are left out."""
    first, second = (array for data in sides for array in data.arrays)
    if sides[0]._missing != "error":
        whole = missing.complete_rows(first) & missing.complete_rows(second)
        if not whole.any():
            raise InputError("Every pair has a missing value. Leave out the channels with most.")
        if not whole.all():
            sides = [with_arrays(data, (one[whole] for one in data.arrays)) for data in sides]
    return sides, Pairs.given(len(sides[0].arrays[0]))


def check_enough(pairs: Pairs) -> None:
    if pairs.weights is not None:
        _check_weighted(pairs.weights)
    n_training = len(pairs.split(HELD_OUT_SHARE)[0])
    if len(pairs) < FEWEST_PAIRS or n_training < FEWEST_PAIRS // 2:
        raise InputError(
            f"The data is too short: it has {len(pairs)} pairs, and {n_training} to train on once "
            "some are held out. Record for longer, or lower lag, window and smoothing."
        )
    if len(pairs) < FEW_PAIRS:
        warn(f"Only {len(pairs)} pairs are in the data, so the factors may be due to chance.")


def _check_weighted(weights: np.ndarray) -> None:
    if len(weights) < FEWEST_PAIRS:
        raise InputError(
            f"Only {len(weights)} pairs are clear of rows of weight 0. A pair takes unbroken rows, "
            "so give zeros only to whole stretches of time."
        )
    worth = weights.sum() ** 2 / np.square(weights).sum()  # Kish's effective sample size
    if worth < FEW_PAIRS <= len(weights):
        warn(
            f"The weights are so uneven that the {len(weights)} pairs are worth about {worth:.0f}, "
            "so the factors may be due to chance. Leave out the start of a biased run, or cap them."
        )
