"""The saved steps from channels to the encoder's input. Private."""

from unbraid.preprocessing.chain import Preprocessing
from unbraid.preprocessing.filters import Counts, Power, Smoothing
from unbraid.preprocessing.frames import FrameScaling
from unbraid.preprocessing.multiscale import Multiscale
from unbraid.preprocessing.scaling import Scaling
from unbraid.preprocessing.whitening import Straightening, Whitening

__all__ = [
    "Counts",
    "FrameScaling",
    "Multiscale",
    "Power",
    "Preprocessing",
    "Scaling",
    "Smoothing",
    "Straightening",
    "Whitening",
]
