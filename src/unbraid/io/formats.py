"""Which reader a path goes to, and which flags each reader takes."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unbraid._errors import InputError
from unbraid.io.framing import STILLS
from unbraid.io.readers.lab import suite2p
from unbraid.io.readers.lab.spikes import CURATION
from unbraid.io.text import open_bytes


class Format(NamedTuple):
    reader: str  # a module of `readers` and its function, imported only for a file of this kind
    flags: tuple[str, ...]  # of those that only some formats take
    suffixes: tuple[str, ...] = ()


_TABLE, _FRAMES, _OF_TEXT = ("bin", "pivot"), ("size", "gray"), ("encoding", "decimal")
_ARCHIVE = ("key", "lengths", "transpose", *_TABLE)
LAMMPS_DUMPS = (".lammpstrj", ".lammpsdump", ".dump")
TEXT = Format(
    "delimited.read_delimited",
    (*_TABLE, *_OF_TEXT, "transpose"),
    (".csv", ".tsv", ".tab", ".txt", ".dat", ".colvar", ".xvg", ".lvm", ".gz"),
)
SIMULATION = Format("lab.simulations.read_simulation", (*_TABLE, *_OF_TEXT))
PARQUET = Format("parquet.read_parquet", _TABLE, (".parquet", ".pq"))
HDF5 = Format("hdf5.read_hdf5", _ARCHIVE, (".h5", ".hdf5", ".hdf", ".nc4"))
NWB = Format("lab.nwb.read_nwb", ("key", "lengths", "bin", "transpose"), (".nwb",))
_DEEPLABCUT = Format("lab.pose.read_deeplabcut_table", (*_OF_TEXT, "confidence"))
# Kinds of text table, under what their first lines have.
_BY_BEGINNING = {
    rb'(?ims)^"?scorer"? *[,;\t].*^"?coords"? *[,;\t]': _DEEPLABCUT,
    rb"[,;\t]likelihood[,;\t].*[,;\t]likelihood\b": _DEEPLABCUT,
    rb'\A\W*track"?[,;\t]"?frame_idx"?[,;\t]"?instance\.score': Format(
        "lab.pose.read_sleap_table", (*_OF_TEXT, "confidence")
    ),
    rb"(?m)^\W*(@ *(s\d+ +legend|legend +string|xaxis +label)|#! *SET +min_)": SIMULATION,
}
EEG = Format(
    "lab.eeg.read_eeg",
    (),
    (
        *(".edf", ".bdf", ".gdf", ".vhdr", ".vmrk", ".eeg", ".ahdr", ".amrk", ".fif", ".set"),
        *(".fdt", ".cnt", ".mff", ".mefd", ".ds", ".nxe", ".hdr", ".snirf", ".bin", ".data"),
        *(".sqd", ".con", ".cdt", ".dap", ".rs3", ".cef", ".dpa", ".nedf", ".asc", ".ns3", ".lay"),
    ),
)
TRAJECTORY = Format(
    "lab.trajectories.read_trajectory",
    ("topology", "select"),
    (
        *(".xtc", ".trr", ".dcd", ".nc", ".ncdf", ".mdcrd", ".trj", ".trz", ".tng", ".h5md"),
        *(".pdb", ".gro", ".xyz", ".gsd", *LAMMPS_DUMPS),
    ),
)
PHY, SUITE2P = Format("lab.spikes.read_phy", ("bin",)), Format("lab.suite2p.read_suite2p", ("key",))
IMAGES = Format("images.read_folder", _FRAMES)
_OF_SERIES = (
    TEXT,
    Format("workbook.read_workbook", (*_TABLE, "key", "decimal", "transpose"), (".xlsx", ".xlsm")),
    PARQUET,
    Format("numpy_files.read_npy", (*_TABLE, "transpose"), (".npy",)),
    Format("numpy_files.read_npz", _ARCHIVE, (".npz",)),
    HDF5,
    NWB,
    Format("matlab.read_matlab", _ARCHIVE, (".mat",)),
    Format("audio.read_audio", (), (".wav", ".flac")),
)
_VIDEO = Format(
    "video.read_video",
    _FRAMES,
    (
        *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"),
        *(".flv", ".ogv", ".gif"),
    ),
)
_ALL = (
    *_OF_SERIES,
    EEG,
    TRAJECTORY,
    _VIDEO,
    Format("images.read_pages", _FRAMES, (".tif", ".tiff")),
)
_BY_SUFFIX = {suffix: one for one in _ALL for suffix in one.suffixes}
# What a folder of recordings is searched for. Of a recording in several files, one stands for all.
TABLES = [s for one in _OF_SERIES for s in one.suffixes] + [".edf", ".bdf", ".vhdr", ".fif", ".set"]

_OF_PHY = ("spike_times.npy", "spike_clusters.npy", "spike_templates.npy", "params.py")
_PART = re.compile(r"-\d+(?=\.fif)|split-\d+")
_MEANT_FOR = {
    "key": "names an array or a worksheet, but {} holds just one table. Leave it out; --columns "
    "chooses columns",
    "lengths": "names an array, but {} holds just one table. Leave it out; --group splits a table "
    "into recordings",
    "size": "and --gray are for videos and images, and {} is neither. Leave them out",
    "gray": "and --size are for videos and images, and {} is neither. Leave them out",
    "bin": "is for spikes and long tables, and {} is neither. Leave it out; --smoothing averages",
    "pivot": "is for long tables, and {} is none. Leave it out",
    "transpose": "is for tables and arrays, and {} says itself which way time runs. Leave it out",
    "encoding": "is for text, and {} is none. Leave it out",
    "decimal": "is for tables of text, and {} is none. Leave it out",
    "confidence": "is for the tracks of DeepLabCut and SLEAP, and {} has none. Leave it out",
    "topology": "is for molecular trajectories, and {} is none. Leave it out",
    "select": "is for molecular trajectories, and {} is none. Leave it out; --columns chooses",
}
OF_SOME_FORMATS = tuple(_MEANT_FOR)


def check_flags(paths: list[Path], given: list[str]) -> None:
    taken = {flag for path in paths for flag in format_of(path).flags}
    for flag in given:
        if flag not in taken:
            raise InputError(f"--{flag} {_MEANT_FOR[flag].format(paths[0])}.")


def format_of(path: Path) -> Format:
    if path.is_dir():
        return folder_format(path) or IMAGES
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    suffix = path.suffix.lower()
    if suffix in STILLS:
        raise InputError(f"{path} is a single image. Give the folder that holds all the frames.")
    if suffix == ".slp":
        raise InputError(f"{path} is a project of SLEAP. Export it there as Analysis HDF5 or CSV.")
    if path.name in ("params.py", "spike_times.npy") and folder_format(path.parent) == PHY:
        return PHY
    if suffix == ".npy" and path.stem in suite2p.KEYS and path.with_stem("iscell").exists():
        return SUITE2P
    found = _by_name(path) or _BY_SUFFIX.get(suffix)
    if found is None:
        known = ", ".join(suffix for one in _ALL for suffix in one.suffixes[:5])
        raise InputError(f"{path}: cannot read this type of file. Save it as one of {known}.")
    if found == TEXT:
        # Without its zeros, UTF-16 has the same letters.
        top = (
            _beginning(path)
            .replace(b"\0", b"")
            .replace(b"\r", b"\n")
            .lstrip(b"\xef\xbb\xbf\xff\xfe")
        )
        return next((one for sign, one in _BY_BEGINNING.items() if re.search(sign, top)), TEXT)
    return _kind_of_hdf5(path) if found == HDF5 else found


def _by_name(path: Path) -> Format | None:
    """Where the suffix alone would mislead."""
    name, suffix = path.name.lower(), path.suffix.lower()
    if name.endswith(".fif.gz"):
        return EEG
    if name.removesuffix(".gz").endswith(LAMMPS_DUMPS):
        return TRAJECTORY
    # Simulation programs write tables under names such as COLVAR and COLVAR.1.
    if name.endswith(".colvars.traj") or not suffix.lstrip(".0123456789"):
        return TEXT
    if suffix in (".dat", ".data", ".asc"):  # of text tables, but also of some recorders
        has_header = any(path.with_suffix(one).exists() for one in (".dap", ".head", ".lay"))
        is_eeg = has_header or _beginning(path).startswith((b"BCI2000V=", b"HeaderLen", b"** "))
        return EEG if is_eeg else TEXT
    if suffix == ".nc" and not (top := _beginning(path)).startswith(b"CDF"):
        return HDF5
    return (
        Format("netcdf.read_classic", _ARCHIVE) if suffix == ".nc" and b"AMBER" not in top else None
    )


def _kind_of_hdf5(path: Path) -> Format:
    import h5py

    with suppress(Exception), h5py.File(path, "r") as file:  # its reader says what is wrong
        if "nwb_version" in file.attrs:
            return NWB
        own = (
            file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)
        )
        if "node_names" in file or any("pandas_type" in one.attrs for one in own):
            return Format("lab.pose.read_pose_arrays", (*_ARCHIVE, "confidence"))
    return HDF5


def files_of(path: Path) -> list[Path]:
    """All that belong to an input: the files of a folder, and the other parts of a recording."""
    with suppress(InputError, OSError):
        kind, folder = format_of(path), path if path.is_dir() else path.parent
        if kind == PHY:
            return [folder / name for name in (*_OF_PHY, *CURATION)]
        if kind == SUITE2P:
            planes = suite2p.planes_in(folder)
            planes.append(planes[0].absolute().parent / "combined")
            return [one / f"{name}.npy" for one in planes for name in suite2p.FILES]
        if path.is_dir():
            known = {EEG: None, PARQUET: PARQUET.suffixes}.get(kind, (*STILLS, ".tif", ".tiff"))
            return [one for one in path.rglob("*") if not known or one.suffix.lower() in known]
        if kind == EEG:  # a long FIF goes on in x-1.fif, or by BIDS in x_split-02_meg.fif
            parts = (
                one
                for one in folder.iterdir()
                if _PART.sub("", one.name) == _PART.sub("", path.name)
            )
            return [path, *parts]
    return [path]


def folder_format(folder: Path) -> Format | None:
    """If the folder as a whole is one recording of channels."""
    if folder.suffix.lower() in (".ds", ".mff", ".mefd"):
        return EEG
    if sum((folder / name).exists() for name in _OF_PHY) > 1:
        return PHY
    if suite2p.planes_in(folder):
        return SUITE2P
    is_partitioned = any(folder.glob("*=*/**/*.parquet")) or any(folder.glob("part-*.parquet"))
    return PARQUET if is_partitioned or folder.suffix.lower() in PARQUET.suffixes else None


def _beginning(path: Path) -> bytes:
    with suppress(EOFError, gzip.BadGzipFile, zlib.error), open_bytes(path) as file:
        return file.read(2**16)
    return b""  # its reader says what is wrong
