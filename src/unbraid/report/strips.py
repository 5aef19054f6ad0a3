"""For a model of frames: each factor's strip of real frames, and the pixels that move with it."""

import io

import numpy as np
from matplotlib import colormaps
from PIL import Image

from unbraid.io.framing import PREVIEW_SIDE, Previews

STRIP_FRAMES = 8
_GAP, _QUALITY = 3, 80
_SHADES = 255


def strip_rows(factor: np.ndarray) -> np.ndarray:
    """Rows at evenly spaced ranks, from the factor's lowest value to its highest."""
    known = np.flatnonzero(np.isfinite(factor))
    ranks = np.linspace(0, len(known) - 1, STRIP_FRAMES).round().astype(int)
    return known[np.argsort(factor[known], kind="stable")[ranks]]


def strips(rows: np.ndarray, previews: Previews) -> list[bytes]:
    """A JPEG for each line of ``rows``. All share one scale of brightness."""
    frames = _as_rgb(previews(rows.ravel()))
    tiles = [_fitted(Image.fromarray(frame)) for frame in frames]
    (width, height), pictures = tiles[0].size, []
    for start in range(0, len(tiles), STRIP_FRAMES):
        strip = Image.new("RGB", (STRIP_FRAMES * (width + _GAP) - _GAP, height), "white")
        for at, tile in enumerate(tiles[start : start + STRIP_FRAMES]):
            strip.paste(tile, (at * (width + _GAP), 0))
        pictures.append(_jpeg(strip))
    return pictures


def pixel_map(weights: np.ndarray) -> bytes:
    """A JPEG of one factor's attribution, of shape (colours, height, width)."""
    strength = np.sqrt(np.square(weights).mean(0))
    shades = colormaps["magma"](strength / max(strength.max(), 1e-30), bytes=True)
    return _jpeg(_fitted(Image.fromarray(shades[..., :3])))


def _as_rgb(frames: np.ndarray) -> np.ndarray:
    """Bytes stay as they are, unless they only number a few classes; all else is stretched."""
    if frames.dtype != np.uint8 or frames.max() < 32:
        values = frames.astype(np.float64)
        low, high = np.nanmin(values), np.nanmax(values)
        frames = np.nan_to_num(_SHADES * (values - low) / ((high - low) or 1)).round()
    if frames.shape[1] not in (3, 4):
        frames = frames.mean(1, keepdims=True).repeat(3, axis=1)
    return frames[:, :3].transpose(0, 2, 3, 1).astype(np.uint8)


def _fitted(image: Image.Image) -> Image.Image:
    scale = PREVIEW_SIDE / max(image.size)
    sides = max(1, round(scale * image.width)), max(1, round(scale * image.height))
    return image.resize(sides, Image.Resampling.BOX)


def _jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_QUALITY, optimize=True)
    return buffer.getvalue()
