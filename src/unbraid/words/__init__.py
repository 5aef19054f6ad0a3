"""Word embeddings by the softmax, negative sampling or noise-contrastive estimation."""

from unbraid.words._estimator import Word2Vec
from unbraid.words._files import TextFiles

__all__ = ["TextFiles", "Word2Vec"]
