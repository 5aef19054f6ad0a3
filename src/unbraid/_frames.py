"""Images that stay in their own type, and where they are, until some of them are asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError

MOST_COLOURS = 4  # of an image whose colours come last


class Frames:
    """Some rows of ``source``, with shape (time, colours, height, width). Indexing gives another
    such view, and `numpy.asarray` reads it.

    ``source`` has a shape and a dtype, and takes a rising array of rows as an index: an array, a
    memmap, an HDF5 dataset, or image files. It may lack the axis of colours, or have it last.
    """

    ndim = 4

    def __init__(self, source: Any, rows: np.ndarray | None = None) -> None:
        self.source, self.dtype = source, np.dtype(source.dtype)
        self.rows = np.arange(source.shape[0]) if rows is None else rows
        self.frame_shape = frame_shape_of(source.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.frame_shape

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Any:
        rows = self.rows[which]
        return Frames(self.source, rows) if rows.ndim else self.read(rows[None])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(self.rows), dtype)

    def __repr__(self) -> str:
        return f"Frames(shape={self.shape}, dtype={self.dtype})"

    def read(self, rows: np.ndarray) -> np.ndarray:
        """These rows of the source."""
        if isinstance(self.source, np.ndarray):
            block = np.asarray(self.source[rows])
        else:
            distinct, places = np.unique(rows, return_inverse=True)
            block = np.asarray(self.source[distinct])[places]
        return colours_first(block)


class Chain:
    """A source for `Frames`: arrays of frames, end to end but not copied."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.parts, self.starts = parts, np.cumsum([0, *map(len, parts)])
        self.shape = (int(self.starts[-1]), *parts[0].shape[1:])
        self.dtype = np.result_type(*{part.dtype for part in parts})

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        shares = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        pieces = zip(self.parts, shares, self.starts, strict=False)
        return np.concatenate([part[share - start] for part, share, start in pieces])


# What has a row for each time step: a table of channels, or frames.
Recording = np.ndarray | Frames


def colours_first(frames: np.ndarray) -> np.ndarray:
    """A view of shape (time, colours, height, width)."""
    if frames.ndim == 3:
        return frames[:, None]
    return np.moveaxis(frames, -1, 1) if _has_colours_last(frames.shape) else frames


def frame_shape_of(shape: Sequence[int]) -> tuple[int, ...]:
    """(colours, height, width), for an array of frames."""
    sizes = tuple(map(int, shape[1:]))
    return (sizes[2], *sizes[:2]) if _has_colours_last(shape) else (1, *sizes)[-3:]


def _has_colours_last(shape: Sequence[int]) -> bool:
    return len(shape) == 4 and shape[3] <= MOST_COLOURS < shape[1]


def check_frames_shape(label: str, shape: tuple[int, ...]) -> None:
    if len(shape) > 4 or min(shape) < 1:
        raise InputError(
            f"{label} has shape {shape}, but frames must have shape (time, [colours,] height, "
            "width) and not be empty. Give several clips as a list, or as several files."
        )


def check_finite_frames(frames: Recording, name: str, allow_nan: bool, remedy: str) -> int:
    """Returns how many frames have a NaN, if those are allowed."""
    count = 0
    for rows in row_chunks(*frames.shape) if frames.dtype.kind == "f" else ():
        chunk = np.asarray(frames[rows])
        refused = np.isinf(chunk) if allow_nan else ~np.isfinite(chunk)
        if refused.any():
            frame, _, row, column = place = np.unravel_index(refused.argmax(), chunk.shape)
            raise InputError(
                f"{name} has {'NaN' if np.isnan(chunk[place]) else 'infinity'} in frame "
                f"{rows.start + frame}, at row {row} and column {column}, counting from 0. {remedy}"
            )
        count += int(np.isnan(chunk).any((1, 2, 3)).sum())
    return count


def describe(frame_shape: tuple[int, ...]) -> str:
    colours, height, width = frame_shape
    return f"{width} x {height} pixels in {colours} colour{'s' * (colours > 1)}"
