"""`Recordings`, the one form of data; which of its rows form pairs, and which pairs a batch."""

from unbraid.data.batches import Pool, neighbourhood_batches, uniform_batches
from unbraid.data.pairs import Batch, Pairs
from unbraid.data.recordings import Recordings

__all__ = [
    "Batch",
    "Pairs",
    "Pool",
    "Recordings",
    "neighbourhood_batches",
    "uniform_batches",
]
