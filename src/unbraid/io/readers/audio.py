"""Reading WAV and FLAC files: a row for each sample, scaled to [-1, 1]."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.data.spool import spool
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Sheet, array_sheet, parsing

SUFFIXES = (".wav", ".flac")
_BLOCK = 2**20  # samples
_FINEST_RATIO = 2000
_UNKNOWN_LENGTH = 2**62  # libsndfile gives its largest number


def read_audio(path: Path, options: ReadOptions) -> Sheet:
    with _opened(path) as sound:
        check_declared(str(path), (sound.frames, sound.channels), 4, path.stat().st_size)
        wide = sound.subtype in ("PCM_32", "DOUBLE")
        samples = sound.read(dtype="float64" if wide else "float32", always_2d=True)
        rate = sound.samplerate
    return replace(array_sheet(str(path), samples), rate=rate)


def sample_rate(path: Path) -> int:
    with _opened(path) as sound:
        return sound.samplerate


def read_clips(paths: Sequence[Path], rate: int) -> list[np.ndarray]:
    """Each file as (samples, 1) at this rate. They are kept on disk, so any amount can be read."""
    lengths = [0] * len(paths)

    def blocks() -> Iterator[np.ndarray]:
        yield np.empty(0, np.float32)
        for at, path in enumerate(paths):
            for block in _mono_blocks(path, rate):
                lengths[at] += len(block)
                yield block

    samples = np.asarray(spool(blocks()))[:, None]
    return np.split(samples, np.cumsum(lengths)[:-1])


def _mono_blocks(path: Path, rate: int) -> Iterator[np.ndarray]:
    from scipy.signal import resample_poly  # slow to import, and only this needs it

    with _opened(path) as sound:
        ratio = Fraction(rate, sound.samplerate).limit_denominator(_FINEST_RATIO)
        up, down = ratio.as_integer_ratio()
        # Blocks begin where the two clocks meet, and overlap by more than the filter's reach.
        size, margin = (down * -(-n // down) for n in (_BLOCK, 12 * max(up, down) // up))
        for start in range(0, sound.frames, size):
            before = min(start, margin)
            sound.seek(start - before)
            block = sound.read(before + size + margin, "float32", always_2d=True).mean(1)
            if len(block) < before + min(size, sound.frames - start):
                raise ValueError("it ends before its declared length")
            if not np.isfinite(block).all():
                raise InputError(f"{path} has NaN or infinity among its samples. Save it again.")
            block = resample_poly(block, up, down)[before * up // down :][: size * up // down]
            yield block.astype(np.float32)


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    kind = path.suffix[1:].upper() if path.suffix.lower() in SUFFIXES else "sound"
    with parsing(path, kind), path.open("rb") as source, soundfile.SoundFile(source) as sound:
        if sound.frames < _UNKNOWN_LENGTH:
            yield sound
            return
        # A FLAC that was written to a stream does not say how long it is, and cannot be sought in.
        sound.seekable = lambda: False
        with tempfile.TemporaryFile() as file:
            layout = sound.samplerate, sound.channels, "FLOAT"
            with soundfile.SoundFile(file, "w", *layout, format="RF64") as copy:
                while len(block := sound.read(_BLOCK, "float32")):
                    copy.write(block)
                    check_declared(str(path), (copy.frames, copy.channels), 4, path.stat().st_size)
            file.seek(0)
            with soundfile.SoundFile(file) as copy:
                yield copy
