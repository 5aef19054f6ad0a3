"""CPC's encoder for text: a convolution over the words, a ReLU, and the mean over a sentence."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

BETWEEN, RARE = 0, 1  # the tokens around each sentence, and for a word without a row


class SentenceEncoder(nn.Module):
    def __init__(self, n_words: int, word_width: int, width: int, word_dropout: float) -> None:
        super().__init__()
        self.words = nn.Embedding(n_words, word_width, padding_idx=BETWEEN)
        self.convolution = nn.Linear(3 * word_width, width)
        self.width, self.word_dropout = width, word_dropout
        with torch.no_grad():
            self.words.weight.mul_(0.1)

    def forward(self, tokens: Tensor, owners: Tensor, sizes: Tensor) -> Tensor:
        """``tokens`` is (words, 3): each with its neighbours. ``owners`` numbers their sentences,
        and ``sizes`` (batch, sentences) counts the words of each."""
        kept = dropout(
            torch.ones_like(tokens, dtype=torch.float32), self.word_dropout, self.training
        )
        vectors = self.words(tokens) * (10 * kept[..., None])  # a small table learns faster
        features = self.convolution(vectors.flatten(1)).relu_()
        sums = features.new_zeros(sizes.numel(), self.width).index_add_(0, owners, features)
        return sums.view(*sizes.shape, -1) / sizes[..., None].clamp(min=1)
