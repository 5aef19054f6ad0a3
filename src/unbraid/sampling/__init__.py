"""Which rows form pairs, and which pairs form a batch. Private."""

from unbraid.sampling.batches import neighbourhood_batches, uniform_batches
from unbraid.sampling.pairs import Batch, Pairs, window_rows

__all__ = ["Batch", "Pairs", "neighbourhood_batches", "uniform_batches", "window_rows"]
