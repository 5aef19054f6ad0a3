"""The one training loop, its optimiser, its checkpoints and its choice of device. Private."""

from unbraid.training.checkpoint import Checkpoint, State
from unbraid.training.loop import Callbacks, Outcome, Progress, Stage, Trainer, diverged
from unbraid.training.optimisers import Adam, Decayed, Optimiser, Together
from unbraid.training.setup import (
    choose_device,
    default_torch_state,
    private_torch_seed,
    quickest_type,
    reseed,
    to_device,
)
from unbraid.training.soap import Soap

__all__ = [
    "Adam",
    "Callbacks",
    "Checkpoint",
    "Decayed",
    "Optimiser",
    "Outcome",
    "Progress",
    "Soap",
    "Stage",
    "State",
    "Together",
    "Trainer",
    "choose_device",
    "default_torch_state",
    "diverged",
    "private_torch_seed",
    "quickest_type",
    "reseed",
    "to_device",
]
