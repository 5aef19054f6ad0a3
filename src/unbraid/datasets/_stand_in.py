"""Writing a rendered stand-in for 3DIdent, in 3DIdent's layout."""

import tempfile
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from PIL import Image

from unbraid._checks import RandomState, check_count, make_generator
from unbraid._errors import InputError
from unbraid.datasets._fetching import Location
from unbraid.datasets._threedident import IMAGES, LATENTS, N_FACTORS, NAME, SPLITS, STAND_IN

_RAYS_AT_ONCE = 2**19
_NOTICE = "Rendered by unbraid as a stand-in for 3DIdent. Scores on it are not 3DIdent's.\n"


def make_3dident_stand_in(
    folder: Location,
    *,
    n_train: int = 250_000,
    n_test: int = 25_000,
    size: int = 32,
    random_state: RandomState = 0,
) -> Path:
    """Render a teapot under 3DIdent's ten factors, as PNG files.

    The scene is simpler than 3DIdent's, so scores on the two are not comparable.

    Parameters
    ----------
    folder : path
        Gets the folder "3dident", whole or not at all.
    n_train, n_test : int
        The images in each split.
    size : int
        Their width and height, in pixels.
    random_state : int, numpy Generator or RandomState, or None

    Returns
    -------
    pathlib.Path
        For `load_3dident`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     made = make_3dident_stand_in(folder, n_train=20, n_test=5)
    ...     np.load(made / "test" / "raw_latents.npy").shape
    (5, 10)
    """
    from unbraid.datasets._rendering import render  # brings Numba

    counts = check_count("n_train", n_train, 2), check_count("n_test", n_test, 2)
    size, rng = check_count("size", size, 8), make_generator(random_state)
    target, at_once = Path(folder) / NAME, max(1, _RAYS_AT_ONCE // size**2)
    if target.exists():
        raise InputError(f"{target} exists already. Choose another folder, or move it away.")

    def write(images: Path, latents: np.ndarray, start: int) -> None:
        digits = len(str(len(latents) - 1))
        for row, image in enumerate(render(latents[start : start + at_once], size), start):
            Image.fromarray(image).save(images / f"{row:0{digits}}.png", compress_level=1)

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=target.parent) as scratch:
        draft = Path(scratch) / NAME
        for split, count in zip(SPLITS, counts, strict=True):
            latents = rng.uniform(-1, 1, (count, N_FACTORS)).astype(np.float32)
            (images := draft / split / IMAGES).mkdir(parents=True)
            np.save(draft / split / LATENTS, latents)
            (draft / split / STAND_IN).write_text(_NOTICE, encoding="utf-8")
            jobs = (delayed(write)(images, latents, start) for start in range(0, count, at_once))
            Parallel(-1, backend="threading")(jobs)
        draft.replace(target)
    return target
