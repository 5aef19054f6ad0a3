"""Which reader a path goes to, and which flags each reader takes."""

from pathlib import Path
from typing import NamedTuple

from unbraid._errors import InputError
from unbraid.io.framing import STILLS
from unbraid.io.readers.lab import suite2p


class Format(NamedTuple):
    reader: str  # a module of `readers` and its function, imported only for a file of this kind
    flags: tuple[str, ...]  # of those that only some formats take
    suffixes: tuple[str, ...] = ()


_TABLE, _ARCHIVE, _FRAMES = ("bin", "pivot"), ("key", "lengths", "bin", "pivot"), ("size", "gray")
TEXT = Format(
    "delimited.read_delimited",
    (*_TABLE, "encoding", "decimal", "confidence"),
    (".csv", ".tsv", ".tab", ".txt", ".dat", ".colvar", ".xvg", ".lvm", ".gz"),
)
PARQUET = Format("parquet.read_parquet", _TABLE, (".parquet", ".pq"))
HDF5 = Format("hdf5.read_hdf5", (*_ARCHIVE, "confidence"), (".h5", ".hdf5", ".hdf", ".nc4"))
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
        *(".pdb", ".gro", ".xyz", ".gsd", ".lammpsdump"),
    ),
)
PHY, SUITE2P = Format("lab.spikes.read_phy", ("bin",)), Format("lab.suite2p.read_suite2p", ("key",))
IMAGES = Format("images.read_folder", _FRAMES)
_OF_SERIES = (
    TEXT,
    Format("workbook.read_workbook", (*_TABLE, "key", "decimal"), (".xlsx", ".xlsm")),
    PARQUET,
    Format("numpy_files.read_npy", _TABLE, (".npy",)),
    Format("numpy_files.read_npz", _ARCHIVE, (".npz",)),
    HDF5,
    Format("lab.nwb.read_nwb", ("key", "lengths", "bin"), (".nwb",)),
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
_MEANT_FOR = {
    "key": "names an array or a worksheet, but {} holds just one table. Leave it out; --columns "
    "chooses columns",
    "lengths": "names an array, but {} holds just one table. Leave it out; --group splits a table "
    "into recordings",
    "size": "and --gray are for videos and images, and {} is neither. Leave them out",
    "gray": "and --size are for videos and images, and {} is neither. Leave them out",
    "bin": "is for spikes and long tables, and {} is neither. Leave it out; --smoothing averages",
    "pivot": "is for long tables, and {} is none. Leave it out",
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
    if path.name.lower().endswith(".fif.gz") or (suffix == ".dat" and _is_eeg_data(path)):
        return EEG
    if suffix == ".nc" and _beginning(path).startswith(b"\x89HDF"):  # AMBER's is the older netCDF
        return HDF5
    # Simulation programs write tables under names such as COLVAR and COLVAR.1.
    found = _BY_SUFFIX.get(suffix if suffix.lstrip(".0123456789") else ".txt")
    if found is None:
        known = ", ".join(suffix for one in _ALL for suffix in one.suffixes[:5])
        raise InputError(f"{path}: cannot read this type of file. Save it as one of {known}.")
    return found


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


def _is_eeg_data(path: Path) -> bool:
    """Curry's and BCI2000's files end in .dat, as many text tables do."""
    return _beginning(path) in (b"BCI2000V=", b"HeaderLen") or path.with_suffix(".dap").exists()


def _beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(9)
