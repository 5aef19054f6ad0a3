"""Reading a video's frames with PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid.io.framing import PREVIEW_SIDE, Look, resizing_notes, spooled
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, frames_sheet, parsing

# Whatever a file is called, it is not opened as a playlist, which could name other files or hosts.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,flv,ogg,gif"
_SPARE_FRAMES, _SPARE_SHARE = 3, 0.02  # by which a whole video may be shorter than it declares


def read_video(path: Path, options: ReadOptions) -> Sheet:
    look, times = options.look.or_usual(), []
    sizes: list[tuple[int, int]] = []

    def pixels() -> Iterator[np.ndarray]:
        for frame in _decoded(path):
            times.append(frame.time)
            sizes[:] = [_upright((frame.width, frame.height), frame)]
            yield _pixels(frame, look)

    def previews(rows: np.ndarray) -> np.ndarray:
        wanted, larger = set(rows.tolist()), Look(PREVIEW_SIDE, look.colours)
        found = {at: _pixels(one, larger) for at, one in enumerate(_decoded(path)) if at in wanted}
        return np.stack([found[row] for row in rows])

    frames = spooled(pixels())
    seconds = np.sort(np.array(times, dtype=float))  # an AVI stamps frames in the order of decoding
    is_timed = np.isfinite(seconds).all() and (np.diff(seconds) > 0).all()
    columns = [Column("time", seconds.round(6), beside=True)] if is_timed else []
    notes = resizing_notes(str(path), sizes[0], look.extents(*sizes[0]))
    return frames_sheet(str(path), frames, columns, notes, previews)


def _decoded(path: Path) -> Iterator[Any]:
    """All frames of the first video stream: at least one, of one size, and none damaged."""
    try:
        import av
    except ImportError as error:
        raise InputError(
            f"{path}: reading video takes PyAV ({error}). Install it with: pip install av"
        ) from None
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty: it has 0 bytes. Copy or save it again.")
    with (
        parsing(path, "video"),
        path.open("rb") as file,
        av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container,
    ):
        if not container.streams.video:
            raise InputError(f"{path} has no video stream. If it is sound, save it as WAV or FLAC.")
        stream, count, size, end = container.streams.video[0], 0, None, 0.0
        for frame in container.decode(stream):
            if frame.is_corrupt:
                raise ValueError(f"frame {count} cannot be decoded whole")
            size = size or (frame.width, frame.height)
            if size != (frame.width, frame.height):
                raise InputError(
                    f"{path}: frame {count} has {frame.width} x {frame.height} pixels, and those "
                    f"before it {size[0]} x {size[1]}. Cut the video there, or save it at one size."
                )
            shown = float((frame.duration or 0) * (frame.time_base or 0))
            count, end = count + 1, max(end, (frame.time or 0) + shown)
            yield frame
        if count == 0:
            raise InputError(f"{path} is empty: it has no frames. Copy or save it again.")
        _check_whole(container, stream, count, end)


def _check_whole(container: Any, stream: Any, count: int, end: float) -> None:
    """A decoder stops without a word where a file is cut short."""
    rate = float(stream.average_rate or stream.guessed_rate or 0)
    if not (end and rate):
        return
    if container.format.name == "avi":  # whose duration is worked out from the bytes that are there
        declared = float(stream.frames * stream.time_base)
    elif stream.duration:
        declared = float(stream.duration * stream.time_base)
    else:  # the whole file's, which longer sound may set
        declared = (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
    if declared - end > _SPARE_FRAMES / rate + _SPARE_SHARE * declared:
        raise ValueError(
            f"it declares {declared:.4g} s, but ends at {end:.4g} s, after {count} frames"
        )


def _orientation(frame: Any) -> tuple[bool, int, int]:
    """Phones store their frames as the sensor lay, with a matrix that turns and mirrors them.
    Returns whether rows and columns change places, and then the direction of each."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    swaps = abs(b) > abs(a)
    down, across = (b, c) if swaps else (d, a)
    return swaps, -1 if down < 0 else 1, -1 if across < 0 else 1


def _upright(extents: tuple[int, int], frame: Any) -> tuple[int, int]:
    return extents[::-1] if _orientation(frame)[0] else extents


def _pixels(frame: Any, look: Look) -> np.ndarray:
    width, height = _upright(look.extents(*_upright((frame.width, frame.height), frame)), frame)
    colours = look.colours or (1 if frame.format.name.startswith("gray") else 3)
    bits = max(part.bits for part in frame.format.components)
    kind = (("gray", "rgb24"), ("gray16le", "rgb48le"))[bits > 8][colours > 1]
    pixels = frame.to_ndarray(width=width, height=height, format=kind, interpolation="AREA")
    if bits > 8 and frame.format.name.startswith(("yuv", "p0")):
        pixels = pixels / np.float32(257)  # a camera's finer shades, on the usual scale
    elif 8 < bits < 16:
        pixels = pixels >> (16 - bits)
    swaps, down, across = _orientation(frame)
    return np.atleast_3d(pixels).transpose((2, 1, 0) if swaps else (2, 0, 1))[:, ::down, ::across]
