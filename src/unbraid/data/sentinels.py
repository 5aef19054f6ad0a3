"""Codes such as -9999, which loggers write in place of a reading."""

from collections.abc import Sequence

import numpy as np

from unbraid._checks import row_chunks
from unbraid.data.spool import stacked

_SAMPLE_CELLS = 2**21
_RAREST = 1e-3  # of a channel's values; fewer than that are clipped as glitches, and do no harm


def sentinels(arrays: Sequence[np.ndarray]) -> dict[int, list[float]]:
    """Under each channel that has any, its extreme values that look like a code, recur, and lie
    further from all others than those span."""
    stride = 1 + sum(array.size for array in arrays) // _SAMPLE_CELLS
    sample, found = np.concatenate([array[::stride] for array in arrays]), dict[int, list[float]]()
    for extremes in (np.fmin.reduce(sample), np.fmax.reduce(sample)):
        for at in map(int, np.flatnonzero((extremes <= -99) | (extremes >= 999))):
            code, column = extremes[at].item(), sample[:, at]
            rest = column[(column != code) & ~np.isin(column, found.get(at, []))].astype(float)
            rest = rest[np.isfinite(rest)]
            if (column == code).sum() < max(2, _RAREST * len(column)) or len(rest) < 10:
                continue
            low, high = np.quantile(rest, [0.02, 0.98])
            is_apart = 0 < high - low < np.abs(rest - code).min()
            # Among readings that are never negative, any far negative number that recurs is one.
            if (is_apart and _is_code(code)) or (-np.inf < code < 0 <= rest.min() < high):
                found.setdefault(at, []).append(code)
    return found


def codes_outside(values: np.ndarray, span: np.ndarray) -> dict[int, list[float]]:
    """As `sentinels`, where each channel's lowest and highest reading are known. A code then need
    not recur, so it is told in a single row."""
    found: dict[int, list[float]] = {}
    lowest, highest = span
    # No code is a small number, and so most rows are passed at a glance.
    for rows in row_chunks(*values.shape):
        if not (np.abs(chunk := values[rows] + 0.0) > 98).any():
            continue
        is_far = (chunk < 2 * lowest - highest) | (chunk > 3 * np.abs(span).max(0))
        for at in is_far.any(0).nonzero()[0].tolist():
            far = np.unique(chunk[is_far[:, at], at]).tolist()
            if codes := [one for one in far if _may_be_code(one, is_signed=lowest[at] < 0)]:
                found.setdefault(at, []).extend(codes)
    return found


def without_codes(values: np.ndarray, codes: dict[int, list[float]]) -> np.ndarray:
    """With NaN in their place."""

    def piece(rows: slice) -> np.ndarray:
        chunk = values[rows].astype(np.result_type(values.dtype, np.float32))
        for at, own in codes.items():
            chunk[np.isin(values[rows, at], own), at] = np.nan
        return chunk

    return stacked(map(piece, row_chunks(*values.shape))) if codes else values


def _may_be_code(value: float, is_signed: bool) -> bool:
    """Among readings that are never negative, so may any whole number far below 0."""
    if value <= -99 and not is_signed and value % 1 == 0:
        return True
    return (value <= -99 or value >= 999) and _is_code(value)


def _is_code(value: float) -> bool:
    """All nines, the limit of a type of number, or huge."""
    size = abs(value)
    is_nines = f"{size:.7g}".replace(".", "").strip("9") == "" or f"{size:.0f}".strip("9") == ""
    return is_nines or size in (32767, 32768, 65535, 2**31 - 1, 2**31) or 1e20 <= size < np.inf
