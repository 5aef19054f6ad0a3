"""The one training loop, its optimiser and its choice of device. Private."""

from unbraid.training.loop import Outcome, Progress, Stage, Trainer, diverged
from unbraid.training.setup import choose_device, make_generator, plain_torch, private_torch_seed

__all__ = [
    "Outcome",
    "Progress",
    "Stage",
    "Trainer",
    "choose_device",
    "diverged",
    "make_generator",
    "plain_torch",
    "private_torch_seed",
]
