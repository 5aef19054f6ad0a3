"""The cells of the experiments on images, and where their data comes from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unbraid import datasets
from unbraid.datasets import _threedident
from unbraid.datasets._fetching import cache_folder
from unbraid.datasets._kitti import PICKLES, kitti_files
from unbraid.experiments.cells import DEFAULT, LOSSES, Cell, Source, Tell

KITTI, IDENT = "kitti", "3dident"
# In place of a loss: the baselines with their own encoder and optimiser, whatever the recipe.
SLOWVAE, CONTR = "slowvae", "contr"
OFFICIAL, REBUILT, STAND_IN = "official", "rebuilt", "stand-in"
STAND_IN_IMAGES = 60_000
# The rows of Tables 3 and 4: a loss, and its offsets.
GRID_ROWS = {"InfoNCE without offsets": ("infonce", "none")} | {
    LOSSES[loss]: (loss, "learned") for loss in ("infonce", "nce", "scl", "nwj")
}


@dataclass(frozen=True)
class FrameCell(Cell):
    output: str = "unbounded"
    gap: int = 0  # on KITTI, the most frames between the halves of a pair
    noise: str = ""  # on 3DIdent, that of the pairs
    unseen: bool = False  # some videos are left out of training, and scored

    @property
    def usual_seeds(self) -> int:
        return 3 if self.scenario == KITTI and self.recipe != "paper" else 1

    @property
    def has_own_recipe(self) -> bool:
        return self.loss in (DEFAULT, CONTR) or self.recipe == "alone"

    @property
    def tags(self) -> list[str]:
        tags = {
            self.scenario: True,
            f"gap={self.gap}": self.gap,
            self.noise: self.noise,
            self.loss: True,
            f"beta={self.beta:g}": self.beta,
            self.output: True,
            f"offsets={self.offsets}": True,
            "unseen": self.unseen,
            f"data={self.source.name}": self.source.name,
            self.recipe: True,
            f"steps={self.steps}": self.steps,
            f"seed={self.seed}": True,
        }
        return [tag for tag, there in tags.items() if there]


def kitti_source(path: Path | None, download: bool, tell: Tell) -> Source:
    if path is None:
        tell(f"Without --data, the official KITTI Masks is fetched into {cache_folder(None)}.")
        path = datasets.fetch_kitti_masks()
    kitti = datasets.load_kitti_masks(path)
    kind = OFFICIAL if kitti_files(path)[0].suffix.lower() in PICKLES else REBUILT
    has_videos = kitti.videos is not None and len(set(kitti.videos)) > 1
    return Source(_named(kind, kitti.latents), path.resolve(), lacks="" if has_videos else "unseen")


def ident_source(path: Path | None, download: bool, tell: Tell) -> Source:
    if download:
        tell(f"3DIdent's 275,000 images are fetched into {cache_folder(None)}, once.")
        path = datasets.fetch_3dident()
    elif path is None:
        path = cache_folder(None) / f"{STAND_IN}-{STAND_IN_IMAGES}" / _threedident.NAME
        tell(f"Without --data or --download, a rendered stand-in is used, in {path}.")
        if not path.exists():
            datasets.make_3dident_stand_in(path.parent, n_train=STAND_IN_IMAGES, n_test=5000)
    folders = [_threedident.split_folder(path, split) for split in _threedident.SPLITS]
    latents = [_threedident.read_latents(folder) for folder in folders]
    for folder, rows in zip(folders, latents, strict=True):
        _threedident.image_paths(folder, len(rows))
    is_stand_in = any((folder / _threedident.STAND_IN).exists() for folder in folders)
    return Source(_named(STAND_IN if is_stand_in else OFFICIAL, *latents), path.resolve())


def _named(kind: str, *latents: np.ndarray) -> str:
    """Finished cells are kept under this, so that those of other data are never taken for them."""
    return f"{kind}-{hashlib.sha256(np.concatenate(latents).tobytes()).hexdigest()[:6]}"
