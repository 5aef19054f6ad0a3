"""What the readers of videos and of images share: the size to read at, and where frames go."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from unbraid._errors import InputError
from unbraid._limits import LONGEST_SIDE
from unbraid.data.spool import spool

STILLS = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".pgm", ".ppm")  # hold one frame each
USUAL_SIDE = 64
PREVIEW_SIDE = 160

# From row numbers to their frames for a reader's eyes, of shape (rows, colours, height, width).
Previews = Callable[[np.ndarray], np.ndarray]


class Look(NamedTuple):
    """How to read frames."""

    size: int | tuple[int, int] | None = None  # the longest side at most, or (width, height)
    colours: int | None = None  # 1 or 3; None for as many as the file has

    def extents(self, width: int, height: int) -> tuple[int, int]:
        if isinstance(self.size, tuple):
            return self.size
        scale = min(1, (self.size or max(width, height)) / max(width, height))
        return max(1, round(scale * width)), max(1, round(scale * height))

    def or_usual(self) -> "Look":
        return self._replace(size=self.size or USUAL_SIDE)


def parse_size(text: str | None) -> int | tuple[int, int] | None:
    if text is None:
        return None
    parts = text.lower().split("x")
    extents = [int(part) for part in parts if part.isdecimal() and len(part) < 10]
    if (
        len(extents) != len(parts)
        or len(extents) > 2
        or not 0 < min(extents) <= max(extents) <= LONGEST_SIDE
    ):
        raise InputError(
            "--size takes the longest side, as in 64, or width and height, as in 64x48, each from "
            f"1 to {LONGEST_SIDE}; not {text!r}."
        )
    return (extents[0], extents[1]) if extents[1:] else extents[0]


def resizing_notes(label: str, own: tuple[int, int], extents: tuple[int, int]) -> list[str]:
    if own == extents:
        return []
    is_stretched = abs(extents[0] * own[1] - extents[1] * own[0]) > max(own)
    return [
        f"{label}: frames of {own[0]} x {own[1]} pixels are read at {extents[0]} x {extents[1]}"
        f"{', which stretches them' * is_stretched}."
    ]


def spooled(frames: Iterable[np.ndarray]) -> np.ndarray:
    """One frame or more, stacked on disk."""
    return spool(frame[None] for frame in frames)
