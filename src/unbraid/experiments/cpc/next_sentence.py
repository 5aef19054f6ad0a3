"""CPC's own task as its measure: pick the next sentence among others of the same unseen book."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from unbraid._errors import InputError
from unbraid.cpc import CPC
from unbraid.cpc._text import Document, Text
from unbraid.nn.sentences import RARE

CANDIDATES = 10
CONTEXT = 7  # the sentences that every method sees, as many as in training
DECAYS = 0.0, 0.5, 0.75, 1.0  # of the rivals' weights for the earlier ones


def split(books: list[Path]) -> tuple[list[Path], list[Path]]:
    """Every fourth is unseen."""
    if len(books) < 3:
        raise InputError(
            f"{books[0].parent} has too few books to leave one unseen. Give three or more."
        )
    unseen = books[2::4]
    return [book for book in books if book not in unseen], unseen


def questions(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each context, and of its candidates. The first of those is the right one, and the
    others are from outside the passage."""
    passages = np.arange(count - CONTEXT)[:, None] + np.arange(CONTEXT + 1)
    others = rng.integers(1, len(passages), size=(len(passages), CANDIDATES - 1))
    return passages[:, :-1], np.hstack([passages[:, -1:], (passages[:, -1:] + others) % count])


def accuracies(model: CPC, document: Document, rng: np.random.Generator) -> dict[str, float]:
    """In percent. A rival has the decay that is best on this very book."""
    contexts, candidates = questions(len(document), rng)
    assert isinstance(model._modality, Text)
    network, rows = model._network, model._modality._rows()
    z = torch.from_numpy(model.transform([document], output="encoding")[0])
    with torch.no_grad():
        states = torch.cat(
            [network.context(z[part])[0][:, -1] for part in torch.tensor(contexts).split(512)]
        )
        guesses = network.predictor.maps(states)[:, : z.shape[1]]
    scores = np.column_stack([(guesses * z[column]).sum(1) for column in candidates.T])

    weighting = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    bags = weighting.fit_transform(document)
    table = network.encoder.words.weight.detach().numpy()
    vectors = bags @ table[[rows.get(word, RARE) for word in weighting.get_feature_names_out()]]
    vectors = normalize(vectors - vectors.mean(0))

    def by_similarity(products: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
        each = np.array([[products(one, other) for other in candidates.T] for one in contexts.T])
        weights = np.array(DECAYS)[:, None] ** np.arange(CONTEXT)[::-1]
        return max(_right(one.T) for one in np.tensordot(weights, each, 1))

    return {
        "CPC": _right(scores),
        "word vectors alone": by_similarity(lambda a, b: (vectors[a] * vectors[b]).sum(1)),
        "bag of words": by_similarity(lambda a, b: bags[a].multiply(bags[b]).sum(1).A1),
    }


def _right(scores: np.ndarray) -> float:
    """A tie for the first place counts as a guess among the tied."""
    is_best = scores == scores.max(1, keepdims=True)
    return 100 * float((is_best[:, 0] / is_best.sum(1)).mean())
