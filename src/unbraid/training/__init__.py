"""The one training loop, its optimiser, its checkpoints and its choice of device. Private."""

from unbraid.training.checkpoint import Checkpoint, State
from unbraid.training.loop import Outcome, Progress, Stage, Trainer, Watch, diverged
from unbraid.training.optimisers import Adam, Optimiser, Together
from unbraid.training.setup import (
    choose_device,
    plain_torch,
    private_torch_seed,
    quickest_type,
    reseed,
    sent,
)
from unbraid.training.soap import Soap

__all__ = [
    "Adam",
    "Checkpoint",
    "Optimiser",
    "Outcome",
    "Progress",
    "Soap",
    "Stage",
    "State",
    "Together",
    "Trainer",
    "Watch",
    "choose_device",
    "diverged",
    "plain_torch",
    "private_torch_seed",
    "quickest_type",
    "reseed",
    "sent",
]
