"""Text: each document is a sequence of sentences."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from unbraid._errors import InputError
from unbraid.cpc._modality import Items, Modality, listed, steps_for
from unbraid.cpc._network import Design
from unbraid.io.folders import files_in
from unbraid.io.text import text_blocks
from unbraid.nn.sentences import BETWEEN, RARE
from unbraid.words import Word2Vec
from unbraid.words import _prose as prose

MOST_WORDS, PAPER_WORDS, FEWEST_USES = 30_000, 20_000, 2
LONGEST_SENTENCE = 256  # words; the rest is left out
FEWEST_SHARED = 10  # words, from which a map between two tables is fitted
_FIRST_WORD = 2  # row, after BETWEEN and RARE

Document = list[list[str]]


class Text(Modality):
    noun, baseline_name, probed = "documents", "bag of words", "encoding"
    if_too_short = "A document is a list of its sentences, so give [sentences] for a single one."

    def read(self, X: Any, params: Mapping[str, Any]) -> Items:
        if isinstance(X, str):
            raise InputError(
                "X is a string, but must be a list of documents. Give [text], or for a file or a "
                "folder pathlib.Path(name)."
            )
        names, entries = X if isinstance(X, Items) else (None, listed(X, self.noun))
        if all(isinstance(entry, os.PathLike) for entry in entries):
            paths = files_in(entries, prose.SUFFIXES)
            names, entries = list(map(str, paths)), ["".join(text_blocks(Path(p))) for p in paths]
        names = names or [f"X[{at}]" for at in range(len(entries))]
        return Items(names, list(map(_document, entries, names)))

    def learn(self, items: Items, params: Mapping[str, Any]) -> Design:
        is_paper = params["preset"] == "paper"
        counts = Counter(chain.from_iterable(chain.from_iterable(items.data)))
        common = counts.most_common(PAPER_WORDS if is_paper else MOST_WORDS)
        self.facts["words"] = [word for word, count in common if count >= FEWEST_USES]
        if not self.facts["words"]:
            raise InputError("No word occurs twice in the documents. Give more text.")
        self.facts["has_word_vectors"] = not is_paper
        embedding = {"kind": "sentences", "n_words": _FIRST_WORD + len(self.facts["words"])}
        if is_paper:
            encoder = embedding | {"word_width": 620, "width": 2400, "word_dropout": 0.0}
            return Design(
                encoder, {"kind": "gru", "width": 2400}, 3, 6, 64, 300_000, 2e-4, is_paper=True
            )
        encoder = embedding | {"word_width": 96, "width": 512, "word_dropout": 0.2}
        steps = steps_for(sum(map(len, items.data)), 32 * 8, 6, 2000)
        return Design(
            encoder, {"kind": "gru", "width": 128}, 3, 8, 32, steps, 2e-3, weight_decay=0.1
        )

    def calibrate(self, items: Items, encoder: Any, rng: np.random.Generator) -> None:
        """The table of words becomes their skip-gram vectors, and stays so.

        A sentence gives CPC one noisy lesson, where each of its words gives skip-gram several. On
        a few million words, a table that CPC trains is little better than a random one.
        """
        if not self.facts["has_word_vectors"]:
            return
        embedding = encoder.words.weight
        model = Word2Vec(embedding.shape[1], architecture="skipgram", min_count=FEWEST_USES)
        try:
            model.set_params(random_state=rng).fit(list(chain.from_iterable(items.data)))
        except InputError:  # a few lines are too little for skip-gram, so CPC trains the table
            self.facts["has_word_vectors"] = False
            return
        embedding.requires_grad_(False)
        vectors = model.vectors_[[model.vocabulary_[word] for word in self.facts["words"]]]
        vectors = vectors - vectors.mean(0)
        embedding[_FIRST_WORD:] = (
            torch.from_numpy(vectors / vectors.std().clip(1e-12)) * embedding.std()
        )
        embedding[RARE] = 0

    def lengths(self, items: Items, encoder: Any) -> np.ndarray:
        return np.array([len(document) for document in items.data])

    def pieces(
        self, items: Items, which: np.ndarray, starts: np.ndarray, count: int, encoder: Any
    ) -> tuple[Tensor, ...]:
        rows, sizes, tokens = self._rows(), np.zeros((len(which), count), np.int64), [BETWEEN]
        for size, item, start in zip(sizes, which, starts.astype(int), strict=True):
            for at, sentence in enumerate(items.data[item][start : start + count]):
                size[at] = len(sentence)
                tokens += [*(rows.get(word, RARE) for word in sentence), BETWEEN]
        line = np.array(tokens)
        threes = line[np.flatnonzero(line != BETWEEN)[:, None] + np.arange(-1, 2)]
        owners = np.repeat(np.arange(sizes.size), sizes.ravel())
        return tuple(map(torch.from_numpy, (threes, owners, sizes)))

    def baseline(self, items: Items, encoder: Any, pooled: bool) -> Any:
        bags = [list(chain(*one)) for one in items.data] if pooled else chain(*items.data)
        return CountVectorizer(analyzer=list, binary=True, dtype=np.float32).fit_transform(bags)

    def add_words(self, encoder: Any, words: Sequence[str], vectors: np.ndarray) -> None:
        """Rows for the unknown ones, by the linear map that best gives the known ones theirs."""
        rows, plain = self._rows(), dict[str, int]()
        for at, word in enumerate(words):
            if len(tokens := prose.words_and_signs(word)) == 1:
                plain.setdefault(tokens[0], at)
        n_learned = self.facts.get("n_learned", len(rows))
        shared = [word for word in self.facts["words"][:n_learned] if word in plain]
        if len(shared) < FEWEST_SHARED:
            raise InputError(
                f"The word vectors share only {len(shared)} words with the model, too few to map "
                "the others. Give vectors of the same language."
            )
        embedding, new = encoder.words.weight.detach(), [word for word in plain if word not in rows]
        if new:
            known = vectors[[plain[word] for word in shared]].astype(np.float64)
            targets = embedding[[rows[word] for word in shared]].numpy()
            ridge = Ridge(1e-2 * known.var(0).sum() + 1e-12).fit(known, targets)
            more = torch.from_numpy(ridge.predict(vectors[[plain[word] for word in new]])).float()
            encoder.words = nn.Embedding.from_pretrained(
                torch.cat([embedding, more]), padding_idx=BETWEEN
            )
            self.facts |= {"words": self.facts["words"] + new, "n_learned": n_learned}

    def _rows(self) -> dict[str, int]:
        if len(rows := getattr(self, "_known", {})) != len(self.facts["words"]):
            rows = self._known = {w: at for at, w in enumerate(self.facts["words"], _FIRST_WORD)}
        return rows


def _document(entry: Any, name: str) -> Document:
    """From a text, or from its sentences, each a string or a list of words."""
    try:
        sentences = prose.sentences(entry) if isinstance(entry, str) else entry
        texts = [one if isinstance(one, str) else " ".join(one) for one in sentences]
    except TypeError:
        raise InputError(
            f"{name} is no document. Give a string, or a list of sentences, each a string or a "
            "list of words; or give paths alone."
        ) from None
    return [prose.words_and_signs(text)[:LONGEST_SENTENCE] for text in texts] or [[]]
