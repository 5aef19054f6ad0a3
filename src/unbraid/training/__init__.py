"""The one training loop, its optimiser and its choice of device. Private."""

from unbraid.training.loop import Outcome, Progress, Stage, Trainer
from unbraid.training.setup import choose_device, make_generator, private_torch_seed

__all__ = [
    "Outcome",
    "Progress",
    "Stage",
    "Trainer",
    "choose_device",
    "make_generator",
    "private_torch_seed",
]
