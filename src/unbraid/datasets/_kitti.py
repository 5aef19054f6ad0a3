"""KITTI Masks (Klindt et al. 2021): the masks of pedestrians, frame by frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid._checks import check_finite, check_lengths
from unbraid._errors import InputError
from unbraid.datasets import _mots
from unbraid.datasets._fetching import Location, cache_folder, fetch
from unbraid.io.folders import natural_order
from unbraid.io.readers.numpy_files import read_arrays
from unbraid.io.readers.pickles import read_lists_of_arrays

URL = "https://zenodo.org/record/3931823/files/kitti_peds_v2.pickle"
PICKLES = (".pickle", ".pkl")
_FRAME, _N_FACTORS = (_mots.SIDE, _mots.SIDE), 3


class KittiMasks(NamedTuple):
    masks: np.ndarray
    latents: np.ndarray
    lengths: list[int]
    videos: np.ndarray | None


def load_kitti_masks(path: Location) -> KittiMasks:
    """Read KITTI Masks, or build such sequences from the annotations of KITTI MOTS.

    Parameters
    ----------
    path
        The official pickle, of which nothing is run; an .npz with "masks", "latents", "lengths"
        and perhaps "video"; a MOTS .txt file; or a folder with one of those files, or else with a
        .txt file for each video.

    Returns
    -------
    masks : bool array of shape (frames, 64, 64), the sequences end to end
    latents : float32 array of shape (frames, 3): the centroid's row and column, and the area
    lengths : list of int, for ``fit``
    videos : the number of each sequence's video; None for the pickle, which does not say

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lines = "0 2001 2 64 64 0X1hn3\\n1 2001 2 64 64 0X1hn3\\n"  # 40 pixels of a column
    ...     _ = pathlib.Path(folder, "0000.txt").write_text(lines)
    ...     kitti = load_kitti_masks(folder)
    >>> kitti.lengths, kitti.latents[0].tolist()
    ([2], [19.5, 0.0, 40.0])
    """
    first, *_ = files = kitti_files(Path(path))
    if first.suffix.lower() == ".txt":
        return _from_mots(Path(path), files)
    return _from_npz(first) if first.suffix.lower() == ".npz" else _from_pickle(first)


def fetch_kitti_masks(*, cache: Location | None = None, url: str = URL) -> Path:
    """Download the official pickle of KITTI Masks, once.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps it; by default the user's cache folder for unbraid.
    url : str
        The file's address, or a mirror's.

    Returns
    -------
    pathlib.Path
        For `load_kitti_masks`.

    References
    ----------
    Klindt et al. 2021, "Towards Nonlinear Disentanglement in Natural Data with Temporal Sparse
    Coding".

    Examples
    --------
    >>> kitti = load_kitti_masks(fetch_kitti_masks())  # doctest: +SKIP
    """

    def checked(download: Path) -> Path:
        _from_pickle(download)
        return download

    target = cache_folder(cache) / Path(URL).name
    fetch(url, target, checked)
    return target


def kitti_files(path: Path) -> list[Path]:
    """The one file of sequences that ``path`` stands for, or its MOTS files."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    files = [one for one in path.iterdir() if one.name[0] != "."] if path.is_dir() else [path]
    whole = [file for file in files if file.suffix.lower() in (*PICKLES, ".npz")]
    if len(whole) > 1:
        raise InputError(f"{path} holds both {whole[0].name} and {whole[1].name}. Name one.")
    if found := whole or [file for file in files if file.suffix.lower() == ".txt"]:
        return sorted(found, key=natural_order)
    raise InputError(f"{path}: KITTI Masks comes as .pickle, .npz or MOTS .txt files. Give those.")


def _from_pickle(path: Path) -> KittiMasks:
    masks, latents = read_lists_of_arrays(path, ("pedestrians", "pedestrians_latents"))
    if len(masks) != len(latents):
        raise InputError(
            f"{path} has {len(masks)} sequences of masks, but {len(latents)} of latents. Fetch the "
            "file again."
        )
    for number, sequence in enumerate(zip(masks, latents, strict=True)):
        _check(f"{path}, sequence {number}", *sequence)
    return _joined(path, masks, latents, None)


def _from_npz(path: Path) -> KittiMasks:
    arrays = read_arrays(path, ("masks", "latents", "lengths"), optional=("video",))
    masks, latents, videos = arrays["masks"], arrays["latents"], arrays.get("video")
    _check(str(path), masks, latents)
    lengths = check_lengths(arrays["lengths"], len(masks), f"{path}: 'lengths'")
    if videos is not None and videos.shape != (len(lengths),):
        raise InputError(f"{path}: 'video' must have an entry for each of 'lengths'. Correct it.")
    return KittiMasks(masks.astype(bool, copy=False), latents.astype(np.float32), lengths, videos)


def _from_mots(path: Path, files: list[Path]) -> KittiMasks:
    by_video = [_mots.read_sequences(file) for file in files]
    masks = [sequence for sequences in by_video for sequence in sequences]
    is_numbered = all(file.stem.isdecimal() for file in files)
    numbers = [int(file.stem) if is_numbered else at for at, file in enumerate(files)]
    videos = np.repeat(numbers, [len(sequences) for sequences in by_video])
    return _joined(path, masks, [_measured(sequence) for sequence in masks], videos)


def _measured(masks: np.ndarray) -> np.ndarray:
    area, ticks = masks.sum((1, 2)), np.arange(_mots.SIDE)
    return np.column_stack([masks.sum(2) @ ticks / area, masks.sum(1) @ ticks / area, area])


def _joined(
    path: Path, masks: list[np.ndarray], latents: list[np.ndarray], videos: np.ndarray | None
) -> KittiMasks:
    if not (lengths := [len(sequence) for sequence in masks if len(sequence)]):
        raise InputError(f"{path} holds no sequence of a pedestrian. Give other files.")
    joined = np.concatenate([sequence.astype(bool, copy=False) for sequence in masks])
    return KittiMasks(joined, np.concatenate(latents).astype(np.float32), lengths, videos)


def _check(label: str, masks: np.ndarray, latents: np.ndarray) -> None:
    if masks.shape[1:] != _FRAME:
        raise InputError(
            f"{label}: the masks have shape {masks.shape}, but must have (frames, 64, 64). Give "
            "another file."
        )
    if latents.shape != (len(masks), _N_FACTORS):
        raise InputError(
            f"{label}: the latents have shape {latents.shape}, but {len(masks)} masks need "
            f"({len(masks)}, 3): row, column and area. Give another file."
        )
    check_finite(latents, f"{label}: the latents' table", remedy="Give another file.")
