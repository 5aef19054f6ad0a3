"""Reading the files that a command was given, each by its suffix."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.framing import STILLS
from unbraid.io.request import Request
from unbraid.io.table import Table, make_table

# A reader's module is imported only for a file of its kind.
_READERS = {
    "delimited.read_delimited": (".csv", ".tsv", ".tab", ".txt", ".dat", ".colvar", ".xvg", ".gz"),
    "workbook.read_workbook": (".xlsx", ".xlsm"),
    "parquet.read_parquet": (".parquet", ".pq"),
    "numpy_files.read_npy": (".npy",),
    "numpy_files.read_npz": (".npz",),
    "hdf5.read_hdf5": (".h5", ".hdf5", ".hdf", ".nwb"),
    "matlab.read_matlab": (".mat",),
    "audio.read_audio": (".wav", ".flac"),
    "video.read_video": (
        *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts"),
        *(".wmv", ".flv", ".ogv", ".gif"),
    ),
    "images.read_pages": (".tif", ".tiff"),
}
_BY_SUFFIX = {suffix: reader for reader, suffixes in _READERS.items() for suffix in suffixes}
# What a folder of recordings is searched for.
TABLES = [s for s, reader in _BY_SUFFIX.items() if not reader.startswith(("video", "images"))]
_ARCHIVES = ("numpy_files.read_npz", "hdf5.read_hdf5", "matlab.read_matlab")


def takes_key(path: Path) -> bool:
    return _BY_SUFFIX.get(path.suffix.lower()) in (*_ARCHIVES, "workbook.read_workbook")


def read_table(path: Path, request: Request) -> Table:
    module, function = _reader(path).split(".")
    if module not in ("video", "images") and (request.size or request.gray):
        raise InputError(
            f"--size and --gray are for videos and images, and {path} is neither. Leave them out."
        )
    read = getattr(import_module(f"unbraid.io.{module}"), function)
    return make_table(path, read(path, request), request)


def _reader(path: Path) -> str:
    if path.is_dir():
        return "images.read_folder"
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() in STILLS:
        raise InputError(f"{path} is a single image. Give the folder that holds all the frames.")
    # Simulation programs write tables under names such as COLVAR and COLVAR.1.
    suffix = path.suffix.lower() if path.suffix.lstrip(".0123456789") else ".txt"
    if suffix not in _BY_SUFFIX:
        raise InputError(
            f"{path}: cannot read this type of file. Save it as one of {', '.join(_BY_SUFFIX)}."
        )
    return _BY_SUFFIX[suffix]


def read_tables(paths: Sequence[Path], request: Request) -> list[Table]:
    """Several files with the same channels, which are matched by name where they have names."""
    if request.key and not any(map(takes_key, paths)):
        raise InputError(
            f"--key names an array or a worksheet, but {paths[0]} holds just one table. Leave it "
            "out; --columns chooses columns."
        )
    if request.lengths and all(_BY_SUFFIX.get(p.suffix.lower()) not in _ARCHIVES for p in paths):
        raise InputError(
            f"--lengths names an array, but {paths[0]} holds just one table. Leave it out; "
            "--group splits a table into recordings."
        )
    first, *others = (read_table(path, request) for path in paths)
    return [first, *(_like(first, other) for other in others)]


def _like(first: Table, other: Table) -> Table:
    if first.rate and other.rate and first.rate != other.rate:
        raise InputError(
            f"{first.path} has {first.rate} samples a second and {other.path} has {other.rate}. "
            "Resample them to one rate."
        )
    if first.frame_shape != other.frame_shape:
        raise InputError(
            f"{first.path} has {first.content}, but {other.path} has {other.content}. Give files "
            "of one kind; --size WIDTHxHEIGHT and --gray bring videos and images to one shape."
        )
    if first.channels is None and other.channels is None:
        if first.values.shape[1] == other.values.shape[1]:
            return other
    elif first.channels and other.channels and set(first.channels) == set(other.channels):
        places = {name: at for at, name in enumerate(other.channels)}
        order = [places[name] for name in first.channels]
        return replace(other, values=other.values[:, order], labels=first.channels)

    def describe(table: Table, against: Table) -> str:
        own = [name for name in table.channels or () if name not in (against.channels or ())]
        return f"{table.path} has {table.content}" + (f", among them {quoted(own)}" if own else "")

    raise InputError(
        f"The files have different channels: {describe(first, other)}; {describe(other, first)}. "
        "Choose those that they share with --columns, or give them the same header."
    )
