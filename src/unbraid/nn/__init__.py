"""The networks. Private. Their parameter names are part of the model file format."""

from unbraid.nn.encoders import FastEncoder, PaperEncoder
from unbraid.nn.layers import Head, OffsetNetwork

__all__ = ["FastEncoder", "Head", "OffsetNetwork", "PaperEncoder"]
