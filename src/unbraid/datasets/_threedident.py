"""3DIdent (Zimmermann et al. 2021): rendered images of one object, with ten factors."""

import re
import shutil
import tarfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import laplace, norm

from unbraid._checks import RandomState, check_choice, check_count, check_finite, make_generator
from unbraid._errors import InputError
from unbraid._frames import Frames
from unbraid.datasets._fetching import Location, cache_folder, fetch
from unbraid.io.framing import Look, spooled
from unbraid.io.readers.images import ImageFiles
from unbraid.io.readers.numpy_files import mapped_array
from unbraid.io.tables.sheet import parsing

URL = "https://zenodo.org/record/4502485/files"
NAME, SPLITS, LATENTS, IMAGES = "3dident", ("train", "test"), "raw_latents.npy", "images"
STAND_IN = "STAND-IN.txt"  # beside the latents, in a folder that is not the real thing
N_FACTORS, NOISE_SCALE = 10, 0.1
_NOISES = {"normal": norm, "laplace": laplace}
_IMAGE_NAME = re.compile(r"([0-9]{1,12})\.png")


@dataclass(frozen=True, eq=False)
class ThreeDIdent:
    images: Frames
    latents: np.ndarray
    is_stand_in: bool

    def partners(
        self,
        noise: str = "normal",
        *,
        rows: np.ndarray | None = None,
        random_state: RandomState = None,
    ) -> np.ndarray:
        """For each row, or each of ``rows``, the other row nearest to it plus "normal" or "laplace"
        noise of scale 0.1, cut off at the walls."""
        law = _NOISES[check_choice("noise", noise, _NOISES)](scale=NOISE_SCALE)
        rows = np.arange(len(self.latents))[slice(None) if rows is None else rows]
        start = self.latents[rows].astype(np.float64)
        shares = make_generator(random_state).uniform(law.cdf(-1 - start), law.cdf(1 - start))
        nearest, second = self._tree.query((start + law.ppf(shares)).clip(-1, 1), 2)[1].T
        return np.where(nearest == rows, second, nearest)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.latents, leafsize=32)


def load_3dident(path: Location, split: str = "train", *, size: int | None = None) -> ThreeDIdent:
    """Read one split of a folder in 3DIdent's layout.

    Parameters
    ----------
    path
        The folder that holds "train" and "test", or the one above it.
    split : "train" or "test"
    size : int, optional
        The longest side, at most. The images are then decoded once, into a temporary file.
        Without it they keep their size, and are decoded whenever they are used.

    Returns
    -------
    An object with ``images``, uint8 frames of shape (rows, 3, height, width) for `ContrastiveICA`,
    which stay on disk when indexed by rows and are read by `numpy.asarray`; ``latents``, of shape
    (rows, 10); ``partners(noise="normal", random_state=None)``, which draws each row's partner; and
    ``is_stand_in``.

    Examples
    --------
    >>> import tempfile
    >>> from unbraid.datasets import make_3dident_stand_in
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     train = load_3dident(make_3dident_stand_in(folder, n_train=50, n_test=10), size=16)
    >>> X, X_tilde = train.images, train.images[train.partners(random_state=0)]
    >>> X_tilde.shape, train.is_stand_in
    ((50, 3, 16, 16), True)
    """
    folder = split_folder(Path(path), check_choice("split", split, SPLITS))
    latents = read_latents(folder)
    look = Look(None if size is None else check_count("size", size), 3)
    files = ImageFiles(image_paths(folder, len(latents)), look)
    source = files if size is None else spooled(files.read(range(len(latents))))
    return ThreeDIdent(Frames(source), latents, (folder / STAND_IN).exists())


def fetch_3dident(*, cache: Location | None = None, url: str = URL) -> Path:
    """Download and unpack the official images of 3DIdent, once.

    Parameters
    ----------
    cache : path, optional
        The folder that keeps them; by default the user's cache folder for unbraid.
    url : str
        The folder with 3dident_train.tar and 3dident_test.tar, or a mirror.

    Returns
    -------
    pathlib.Path
        For `load_3dident`.

    References
    ----------
    Zimmermann et al. 2021, "Contrastive Learning Inverts the Data Generating Process".

    Examples
    --------
    >>> train = load_3dident(fetch_3dident(), size=64)  # doctest: +SKIP
    """
    target = cache_folder(cache) / NAME
    try:
        for split in reversed(SPLITS):  # the small one first
            fetch(
                f"{url.rstrip('/')}/{NAME}_{split}.tar", target / split, partial(_unpacked, split)
            )
    finally:
        if target.is_dir() and not any(target.iterdir()):
            target.rmdir()
    return target


def split_folder(path: Path, split: str) -> Path:
    for folder in (path / split, path / NAME / split):
        if folder.is_dir():
            return folder
    state = f"has no folder {split!r}" if path.exists() else "does not exist"
    raise InputError(f"{path} {state}. Give the folder that 3DIdent's archives unpack into.")


def read_latents(folder: Path) -> np.ndarray:
    path = folder / LATENTS
    if not path.is_file():
        raise InputError(f"{path} is missing. Unpack the archive again.")
    latents = mapped_array(path)
    if latents.shape[1:] != (N_FACTORS,) or len(latents) < 2 or latents.dtype.kind != "f":
        raise InputError(
            f"{path} holds {latents.dtype} of shape {latents.shape}, but 3DIdent's latents are "
            f"floats of shape (images, {N_FACTORS}). Unpack the archive again."
        )
    check_finite(latents, str(path), remedy="Unpack the archive again.")
    if (reach := np.abs(latents).max()) > 1:
        raise InputError(
            f"{path} reaches {reach:.3g}, but 3DIdent's raw latents lie within [-1, 1]. It may be "
            "latents.npy under the wrong name."
        )
    return np.array(latents, np.float32)


def image_paths(split: Path, count: int) -> list[Path]:
    """By the number in each name, however it is padded."""
    folder = split / IMAGES
    paths: dict[int, Path] = {}
    for path in folder.iterdir() if folder.is_dir() else ():
        if name := _IMAGE_NAME.fullmatch(path.name):
            row = int(name[1])
            if row >= count or row in paths:
                cause = (
                    f"so is {paths[row].name}" if row in paths else f"{LATENTS} has {count} rows"
                )
                raise InputError(f"{path} is the image of row {row}, but {cause}. Move it away.")
            paths[row] = path
    if missing := [row for row in range(count) if row not in paths]:
        digits = min((len(path.stem) for path in paths.values()), default=1)
        more = f", and so are {len(missing) - 1} more" if missing[1:] else ""
        raise InputError(
            f"{folder / f'{missing[0]:0{digits}}.png'} is missing{more}: each row of "
            f"{LATENTS} needs an image. Unpack the archive again."
        )
    return [paths[row] for row in range(count)]


def _unpacked(split: str, download: Path) -> Path:
    """Only plain files of the layout are taken, and no name in the archive becomes a path."""
    folder = download.with_name(split)
    (folder / IMAGES).mkdir(parents=True)
    wanted = re.compile(rf"(?:.*/)?{split}/({LATENTS}|{IMAGES}/{_IMAGE_NAME.pattern})")
    with parsing(download, "tar"), tarfile.open(download, "r|") as archive:
        for member in archive:
            name = wanted.fullmatch(member.name)
            if name and member.isfile() and (content := archive.extractfile(member)):
                with (folder / name[1]).open("wb") as file:
                    shutil.copyfileobj(content, file)
    ImageFiles(image_paths(folder, len(read_latents(folder))), Look())
    return folder
