"""Reading a folder of images, or the pages of a TIFF file, as frames."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.folders import natural_order
from unbraid.io.framing import PREVIEW_SIDE, STILLS, Look, resizing_notes, spooled
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, frames_sheet, parsing

SUFFIXES = (*STILLS, ".tif", ".tiff", ".gif")
# Whatever a file is called, no other decoder gets it; some of Pillow's start other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
_NUMBER = re.compile(r"(\d+)")
_BEHIND = (128, 128, 128, 255)  # what shows through a transparent pixel
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)  # in EXIF


class ImageFiles:
    """Images of one size, each decoded when it is asked for: (time, colours, height, width).

    With ``pages``, the one path is a file of so many.
    """

    def __init__(self, paths: Sequence[Path], look: Look, pages: int = 0) -> None:
        self.paths, self.pages = paths, pages
        kinds: dict[tuple[tuple[int, int], np.dtype], str] = {}
        colours = 1
        for name, image in self._opened(range(pages or len(paths))):
            kinds.setdefault((_upright_size(image), _depth(image)), name)
            colours = max(colours, _colours(image))
            _check_alike(kinds)
        ((self.own_size, self.dtype),) = kinds
        self.extents = look.extents(*self.own_size)
        self.shape = (pages or len(paths), look.colours or colours, *self.extents[::-1])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for at, frame in enumerate(self.read(rows.tolist())):
            found[at] = frame
        return found

    def read(
        self, rows: Sequence[int], extents: tuple[int, int] | None = None
    ) -> Iterator[np.ndarray]:
        for row, (_, image) in zip(rows, self._opened(rows), strict=True):
            with parsing(self.paths[0 if self.pages else row], "image"):
                frame = _pixels(image, extents or self.extents, self.shape[1])
            yield frame

    def _opened(self, rows: Sequence[int]) -> Iterator[tuple[str, Image.Image]]:
        if not self.pages:
            for row in rows:
                with _image(self.paths[row]) as image:
                    yield str(self.paths[row]), image
            return
        with _image(self.paths[0]) as image:
            for row in rows:
                with parsing(self.paths[0], "image"):
                    image.seek(row)
                yield f"{self.paths[0]}, page {row + 1},", image


def read_folder(path: Path, options: ReadOptions) -> Sheet:
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    paths = sorted((e for e in entries if e.suffix.lower() in SUFFIXES), key=natural_order)
    if not paths:
        raise InputError(
            f"{path} is a folder without images ({', '.join(SUFFIXES)}). Name the files in it, or "
            "each folder of frames."
        )
    names = [entry.name for entry in paths]
    numbers = _numbers_in(names)
    columns = [Column("file", np.array(names, dtype=object), is_index=True, beside=True)]
    notes = []
    if others := sorted({entry.name for entry in entries} - set(names)):
        notes.append(f"{path}: left out (no images): {quoted(others, 5)}.")
    return _sheet(path, ImageFiles(paths, options.look.or_usual()), numbers, columns, notes)


def read_pages(path: Path, options: ReadOptions) -> Sheet:
    with _image(path) as image, parsing(path, "image"):
        pages = getattr(image, "n_frames", 1)
    return _sheet(path, ImageFiles([path], options.look.or_usual(), pages), None, [], [])


def read_squares(paths: Sequence[Path], most: int) -> np.ndarray:
    """Images of any sizes, stretched to one square of at most this side, and kept on disk."""
    extent, colours, depths = 1, 1, dict[np.dtype, Path]()
    for path in paths:
        with _image(path) as image:
            extent, colours = max(extent, *image.size), max(colours, _colours(image))
            depths.setdefault(_depth(image), path)
    if len(depths) > 1:
        one, other, *_ = (f"{path} has {8 * depth.itemsize} bits" for depth, path in depths.items())
        raise InputError(f"The images differ in depth: {other}, but {one}. Bring them to one.")

    def square(path: Path) -> np.ndarray:
        with _image(path) as image, parsing(path, "image"):
            return _pixels(image, (min(extent, most),) * 2, colours)

    return spooled(map(square, paths))


def _colours(image: Image.Image) -> int:
    return 1 if Image.getmodebase(image.mode) == "L" else 3


def _sheet(
    path: Path,
    images: ImageFiles,
    numbers: np.ndarray | None,
    columns: list[Column],
    notes: list[str],
) -> Sheet:
    def previews(rows: np.ndarray) -> np.ndarray:
        return np.stack([*images.read(rows.tolist(), Look(PREVIEW_SIDE).extents(*images.own_size))])

    notes += resizing_notes(str(path), images.own_size, images.extents)
    frames = spooled(images.read(range(images.shape[0])))
    return frames_sheet(str(path), frames, columns, notes, previews, numbers)


def _numbers_in(names: list[str]) -> np.ndarray | None:
    """The one number in which the names differ, which then shows where an image is missing."""
    parts = [_NUMBER.split(name.casefold().rpartition(".")[0]) for name in names]
    if len({len(one) for one in parts}) > 1:
        return None
    varying = [(at, one) for at, one in enumerate(zip(*parts, strict=True)) if len(set(one)) > 1]
    if len(varying) != 1 or varying[0][0] % 2 == 0 or max(map(len, varying[0][1])) > 7:
        return None  # longer numbers may spell dates
    return np.array([int(number) for number in varying[0][1]])


@contextmanager
def _image(path: Path) -> Iterator[Image.Image]:
    """Open, but not yet decoded."""
    with parsing(path, "image"), warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        image = Image.open(path, formats=_FORMATS)
        if image.format != "PNG":  # which would be decoded whole in search of EXIF
            image.getexif()
    with image:
        yield image


def _is_turned(image: Image.Image) -> bool:
    has_exif = image.format not in ("PNG", "TIFF")  # Pillow turns a TIFF by itself
    return has_exif and image.getexif().get(_ORIENTATION, 1) != 1


def _upright_size(image: Image.Image) -> tuple[int, int]:
    is_sideways = _is_turned(image) and image.getexif()[_ORIENTATION] in _SIDEWAYS
    return image.size[::-1] if is_sideways else image.size


def _depth(image: Image.Image) -> np.dtype:
    if image.mode.startswith("I;16"):
        return np.dtype(np.uint16)
    return np.dtype(np.float32 if image.mode in ("I", "F") else np.uint8)


def _check_alike(kinds: dict[tuple[tuple[int, int], np.dtype], str]) -> None:
    if len(kinds) > 1:
        one, other = (
            f"{name} has {width} x {height} pixels of {8 * depth.itemsize} bits"
            for ((width, height), depth), name in kinds.items()
        )
        raise InputError(
            f"The images differ in size or depth: {other}, but {one}. Bring them to one size and "
            "depth, or move the odd ones away."
        )


def _pixels(image: Image.Image, extents: tuple[int, int], colours: int) -> np.ndarray:
    depth = _depth(image)
    if _is_turned(image):
        image = ImageOps.exif_transpose(image)
    if depth != np.uint8:
        image = Image.fromarray(np.asarray(image, np.float32))
    else:
        if image.has_transparency_data:
            behind = Image.new("RGBA", image.size, _BEHIND)
            image = Image.alpha_composite(behind, image.convert("RGBA"))
        image = image.convert("L" if colours == 1 else "RGB")
    pixels = np.asarray(image.resize(extents, Image.Resampling.BILINEAR))
    pixels = np.atleast_3d(pixels).transpose(2, 0, 1)
    pixels = pixels.round() if depth == np.uint16 else pixels
    return np.broadcast_to(pixels.astype(depth), (colours, *extents[::-1]))
