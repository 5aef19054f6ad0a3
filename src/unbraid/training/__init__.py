"""The one training loop, its optimiser and its choice of device. Private."""

from unbraid.training.loop import Outcome, Progress, Stage, Trainer, diverged
from unbraid.training.optimisers import Adam, Optimiser, Together
from unbraid.training.setup import choose_device, plain_torch, private_torch_seed
from unbraid.training.soap import Soap

__all__ = [
    "Adam",
    "Optimiser",
    "Outcome",
    "Progress",
    "Soap",
    "Stage",
    "Together",
    "Trainer",
    "choose_device",
    "diverged",
    "plain_torch",
    "private_torch_seed",
]
