"""Whether rows depend on their neighbours in time, and at which widths of window."""

from collections.abc import Iterator, Sequence

import numpy as np

_STRETCHES = 5  # of time, within each of which agreement is measured
_FEWEST_WINDOWS = 32  # with fewer, a standard error is itself too uncertain
CHANCE = 4.0  # standard errors, which shuffled rows pass about once in a thousand


def neighbouring_windows(
    recordings: Sequence[np.ndarray], widest: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For the widths 1, 2, 4 and so on: the width, the means of windows that tile each recording,
    and the mean of the window after each."""
    width = 1
    while width <= widest and (recordings := [one for one in recordings if len(one) > 1]):
        first, second = ([one[cut] for one in recordings] for cut in (slice(-1), slice(1, None)))
        yield width, np.concatenate(first), np.concatenate(second)
        recordings, width = [(one[:-1:2] + one[1::2]) / 2 for one in recordings], 2 * width


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The mean covariance of a column's halves, less its standard error. Each stretch of time is
    centred by itself, so that drift does not count."""
    count = max(1, min(_STRETCHES, len(first) // 4))
    parts = zip(np.array_split(first, count), np.array_split(second, count), strict=True)
    products = np.concatenate([_products(a - a.mean(0), b - b.mean(0)) for a, b in parts])
    return float(products.mean() - products.std() / np.sqrt(len(products)))


def evidence_of_order(rows: np.ndarray) -> float:
    """By how many standard errors neighbouring windows are more alike than those of shuffled rows,
    at the width that shows it best. It looks at the values and, for rhythms, at their sizes."""
    centred = rows - rows.mean(0)
    standard = (centred / centred.std(0).clip(min=1e-12)).astype(np.float32)
    sizes, most = np.abs(standard) - np.abs(standard).mean(0), 0.0
    for series in (standard, sizes):
        for width, first, second in neighbouring_windows([series], len(rows) // _FEWEST_WINDOWS):
            products = _products(first, second)
            errors = products.mean() / (products.std() + 1e-12) * np.sqrt(len(products))
            # A fast rhythm makes a row unlike the next. Among few windows, centring alone does
            # that.
            most = max(most, float(abs(errors) if width == 1 else errors))
    return most


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second) / first.shape[1]
