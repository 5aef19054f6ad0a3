"""Which rows form pairs, and which pairs form a batch. Private."""

from unbraid.sampling.batches import Pool, neighbourhood_batches, uniform_batches
from unbraid.sampling.pairs import Batch, Joined, Pairs, window_rows

__all__ = [
    "Batch",
    "Joined",
    "Pairs",
    "Pool",
    "neighbourhood_batches",
    "uniform_batches",
    "window_rows",
]
