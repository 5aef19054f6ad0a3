"""The networks. Private. Their parameter names are part of the model file format."""

from unbraid.nn.convolutional import KeypointEncoder, KittiEncoder, ResNet18
from unbraid.nn.encoders import FastEncoder, LinearEncoder, PaperEncoder
from unbraid.nn.layers import Head, OffsetNetwork, compiled_networks
from unbraid.nn.straightener import Bends, Coupling, Straightener

__all__ = [
    "Bends",
    "Coupling",
    "FastEncoder",
    "Head",
    "KeypointEncoder",
    "KittiEncoder",
    "LinearEncoder",
    "OffsetNetwork",
    "PaperEncoder",
    "ResNet18",
    "Straightener",
    "compiled_networks",
]
