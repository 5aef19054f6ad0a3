"""The data of the CPC experiments: where it is, and its items with their labels."""

import gzip
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.experiments.cells import Source, Tell
from unbraid.io.folders import files_in
from unbraid.io.readers.numpy_files import read_arrays
from unbraid.io.tables.sheet import parsing
from unbraid.io.text import read_text

DEBIAN_FASHION = Path("/usr/share/datasets")  # of the package dataset-fashion-mnist
# For each experiment, its folders, and the pattern of the files in each.
LAYOUTS = {
    "digits": {"spoken-digits": "*_*_*.[fw][la][av]*"},
    "timit": {"timit-sample": "*/*.phn"},
    "timit-ablation": {"timit-sample": "*/*.phn"},
    "watch": {"watch": "watch.npz"},
    "fashion": {"fashion-mnist": "*-ubyte.gz"},
    "text": {"text": "*.txt", "sentences": "*.all"},
    "next-sentence": {"text": "*.txt"},
}
SENTENCES = {"MR": "rt-polarity", "CR": "custrev", "Subj": "subj", "MPQA": "mpqa", "TREC": "TREC"}
WATCH_WINDOW = 200  # rows: four seconds
# The 61 symbols of TIMIT, folded to 39 as by Lee and Hon 1989. The glottal stop is left out.
_FOLDED = {
    **dict(ao="aa", ax="ah", axr="er", hv="hh", ix="ih", el="l", em="m", en="n", nx="n"),  # noqa: C408
    **{"ax-h": "ah", "eng": "ng", "zh": "sh", "ux": "uw", "q": None},
    **dict.fromkeys(("pcl", "tcl", "kcl", "bcl", "dcl", "gcl", "h#", "pau", "epi"), "sil"),
}


class Labelled(NamedTuple):
    items: Any
    labels: dict[str, Any]  # for each task
    test: np.ndarray | None
    groups: Any = None


def folder(path: Path, name: str) -> Path:
    return path / name if (path / name).is_dir() else path


def source(experiment: str, path: Path | None, download: bool, tell: Tell) -> Source:
    layout = LAYOUTS[experiment]
    path = path or (DEBIAN_FASHION if experiment == "fashion" and DEBIAN_FASHION.exists() else None)
    if path is None or download:
        raise InputError(
            f"cpc-{experiment} fetches nothing. Give --data the folder that holds {quoted(layout)}."
        )
    total = hashlib.sha256()
    for name, pattern in layout.items():
        if not (files := sorted(folder(path, name).glob(pattern))):
            raise InputError(
                f"{folder(path, name)} has no files like {pattern}. Give --data the folder that "
                f"holds {quoted(layout)}."
            )
        total.update(repr([(file.name, file.stat().st_size) for file in files]).encode())
    return Source(f"{experiment}-{total.hexdigest()[:6]}", path.resolve())


def digits(path: Path) -> Labelled:
    """The Free Spoken Digit Dataset. Takes 0 to 4 are its test set."""
    paths = sorted(folder(path, "spoken-digits").glob(LAYOUTS["digits"]["spoken-digits"]))
    parts = [one.stem.split("_") for one in paths]
    for one, words in zip(paths, parts, strict=True):
        if len(words) != 3 or not words[2].isdecimal():
            raise InputError(f"{one} is not named digit_speaker_take. Move it away.")
    digit, speaker, take = zip(*parts, strict=True)
    return Labelled(paths, {"digit": digit, "speaker": speaker}, np.array(take, int) < 5)


def timit(path: Path) -> Labelled:
    """Every fourth speaker is tested, women and men in turn. Labels are (start, end, phone)."""
    marks = sorted(folder(path, "timit-sample").glob("*/*.phn"))
    speakers = [one.parent.name for one in marks]
    tested = [name for at, name in enumerate(sorted(set(speakers))) if at % 8 in (2, 7)]
    sounds = [
        one.with_suffix(".flac" if one.with_suffix(".flac").exists() else ".wav") for one in marks
    ]
    phones = []
    for one in marks:
        with parsing(one, "TIMIT .phn"):
            rows = [line.split() for line in read_text(one).splitlines() if line.strip()]
            spans = [
                (int(start), int(end), _FOLDED.get(phone, phone)) for start, end, phone in rows
            ]
        phones.append([] if one.stem.lower().startswith("sa") else spans)  # which everyone reads
    return Labelled(sounds, {"phone": phones}, np.isin(speakers, tested), speakers)


def watch(path: Path) -> tuple[list[np.ndarray], Labelled]:
    """The recordings of all but the last three subjects, and labelled windows of everyone's."""
    names = ("x", "lengths", "exercise", "subject")
    x, lengths, *known = read_arrays(folder(path, "watch") / "watch.npz", names, ()).values()
    starts = lengths.cumsum() - lengths
    exercise, subject = (one[starts] if len(one) == len(x) else one for one in known)
    recordings, is_test = np.split(x, starts[1:]), np.isin(subject, np.unique(subject)[-3:])
    homes = np.repeat(np.arange(len(lengths)), lengths // WATCH_WINDOW)
    windows = [
        one[start : start + WATCH_WINDOW]
        for one in recordings
        for start in range(0, len(one) - WATCH_WINDOW + 1, WATCH_WINDOW)
    ]
    seen = [one for one, tested in zip(recordings, is_test, strict=True) if not tested]
    return seen, Labelled(windows, {"exercise": exercise[homes]}, is_test[homes], subject[homes])


def fashion(path: Path) -> Labelled:
    def read(name: str, axes: int) -> np.ndarray:
        file = folder(path, "fashion-mnist") / f"{name}-idx{axes}-ubyte.gz"
        with parsing(file, "IDX"):
            content = gzip.decompress(file.read_bytes())
            shape = np.frombuffer(content, ">u4", axes, 4)
            return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)

    images, labels = (
        [read(f"{s}-{k}", n) for s in ("train", "t10k")] for k, n in (("images", 3), ("labels", 1))
    )
    is_test = np.repeat([False, True], [len(one) for one in labels])
    return Labelled(np.concatenate(images), {"class": np.concatenate(labels)}, is_test)


def books(path: Path) -> list[Path]:
    return files_in([folder(path, "text")], (".txt",))


def sentences(path: Path, task: str) -> Labelled:
    """TREC has a test set, and the others are cross-validated."""
    stems = ("TREC.train", "TREC.test") if task == "TREC" else (SENTENCES[task],)
    parts = []
    for stem in stems:
        text = (folder(path, "sentences") / f"{stem}.all").read_bytes().decode("latin-1")
        parts.append([line.partition(" ") for line in text.split("\n") if line.strip()])
    rows = [row for part in parts for row in part]
    is_test = np.arange(len(rows)) >= len(parts[0]) if parts[1:] else None
    return Labelled([[text] for *_, text in rows], {task: [label for label, *_ in rows]}, is_test)
