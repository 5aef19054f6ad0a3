"""Reading WAV and FLAC files: a row for each sample, scaled to [-1, 1]."""

from dataclasses import replace
from pathlib import Path

import soundfile

from unbraid._limits import check_declared
from unbraid.io.request import Request
from unbraid.io.sheet import Sheet, array_sheet, parsing


def read_audio(path: Path, request: Request) -> Sheet:
    kind = path.suffix[1:].upper()
    with parsing(path, kind), path.open("rb") as source, soundfile.SoundFile(source) as sound:
        check_declared(str(path), (sound.frames, sound.channels), 4, path.stat().st_size)
        wide = sound.subtype in ("PCM_32", "DOUBLE")
        samples = sound.read(dtype="float64" if wide else "float32", always_2d=True)
        rate = sound.samplerate
    return replace(array_sheet(str(path), samples), rate=rate)
