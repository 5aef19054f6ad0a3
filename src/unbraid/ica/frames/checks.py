"""Checking what users pass as frames."""

import math
from collections.abc import Sequence

import numpy as np

from unbraid._errors import InputError
from unbraid._frames import MOST_COLOURS, Frames, Recording, describe

_SMALLEST_SIDE, _LONGEST_ASPECT = 8, 8
_MOST_BANDS = 4 * MOST_COLOURS
_SMOOTH = 0.9  # the most that neighbouring pixels differ by, as a share of what distant ones do
_JUDGED_FRAMES = 64


def check_like(name: str, recording: Recording, wanted: tuple[int, ...] | None, whose: str) -> None:
    """``wanted`` is the shape of a frame, or None for a table."""
    found = recording.frame_shape if isinstance(recording, Frames) else None
    if found != wanted:
        own, other = (
            f"frames of {describe(one)}" if one else "channels" for one in (found, wanted)
        )
        remedy = "Bring them to one size and one number of colours."
        if not found:
            remedy = "Frames have shape (time, [colours,] height, width); x[None] is a single one."
        elif not wanted:
            remedy = "For trials stacked as (trials, time, channels), pass list(X)."
        raise InputError(f"{name} has {own}, but {whose} {other}. {remedy}")


def doubt_about(recordings: Sequence[Recording]) -> str | None:
    """A warning, if the frames may be something else that has as many dimensions."""
    longest = max(recordings, key=len)
    if not isinstance(longest, Frames):
        return None
    colours, *extents = longest.frame_shape
    taken = f"The data is taken for frames of {describe(longest.frame_shape)}"
    if colours > _MOST_BANDS:
        return f"{taken}. For clips stacked as (clips, time, height, width), pass list(X)."
    if min(extents) >= max(_SMALLEST_SIDE, max(extents) / _LONGEST_ASPECT) and _is_smooth(longest):
        return None
    return (
        f"{taken}, but they do not look like images. For trials stacked as (trials, time, "
        "channels), pass list(X)."
    )


def _is_smooth(frames: Frames) -> bool:
    count = min(_JUDGED_FRAMES, 1 + 2**22 // math.prod(frames.frame_shape))
    sample = np.nan_to_num(np.asarray(frames[:: -(-len(frames) // count)], np.float64))

    def difference(axis: int, distance: int) -> float:
        return np.abs(sample - np.roll(sample, distance, axis)).mean()

    # Across a stripe, or along it, pixels do not differ at all.
    return all(
        difference(axis, 1) <= _SMOOTH * difference(axis, sample.shape[axis] // 3)
        for axis in (2, 3)
    )
