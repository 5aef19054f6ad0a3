"""The estimator: checks its arguments, and composes the parts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from unbraid._checks import RandomState, make_generator
from unbraid._errors import InputError
from unbraid.io.folders import Location
from unbraid.words import _softmax
from unbraid.words._corpus import Corpus
from unbraid.words._lookup import Evaluation, Lookup
from unbraid.words._model import Settings, Tables, keep_chances
from unbraid.words._vectors import read_vectors, write_vectors

if TYPE_CHECKING:
    from unbraid.io.models.file import SavedModel


class Word2Vec(BaseEstimator):
    """Word vectors, learned by predicting words from their neighbours.

    Parameters
    ----------
    n_components : int
        The width of a vector.
    objective : "nce", "negative" or "softmax"
        Noise-contrastive estimation, whose logit is the score less log kQ, and whose scores become
        log-probabilities; word2vec's negative sampling, whose logit is the score; or the softmax
        over all words, which is exact and slow.
    architecture : "cbow" or "skipgram"
        Predict a word from the mean of its context, or each word of the context from the word.
    window : int
        The most words on either side. Each position draws its reach from 1 to this.
    epochs : int
    negatives : int
        k, the noise words for each true one.
    noise : "frequency" or "uniform"
        Q. "frequency" is the counts to the power of 0.75.
    min_count : int
        Rarer words are left out.
    subsample : float
        Words with a larger share of the corpus are thinned out. 0 keeps all.
    learning_rate : float
        At the start; it falls evenly to nearly 0.
    n_jobs : int
        Threads; -1 is one a core. Only with one does a seed give the same bytes again.
    random_state : int, numpy Generator or RandomState, or None

    Attributes
    ----------
    vectors_ : float32 array of shape (words, n_components)
    vocabulary_ : dict
        Each word's row, the most frequent first.
    counts_ : array of shape (words,), or None for vectors from a word2vec file

    References
    ----------
    Gutmann and Hyvärinen 2010 for NCE; Mnih and Kavukcuoglu 2013 for its use on words; Mikolov et
    al. 2013 for negative sampling.

    Examples
    --------
    >>> pets = [["my", pet, "purrs"] for pet in ("cat", "kitten")]
    >>> cars = [["a", car, "honks"] for car in ("van", "truck")]
    >>> model = Word2Vec(8, subsample=0, random_state=0).fit(300 * (pets + cars))
    >>> model.vectors_.shape, model.similar("cat", count=1)[0][0]
    ((8, 8), 'kitten')
    """

    _tables: Tables | None  # None for vectors from a word2vec file
    _settings: Settings

    def __init__(
        self,
        n_components: int = 100,
        *,
        objective: str = "nce",
        architecture: str = "cbow",
        window: int = 5,
        epochs: int = 5,
        negatives: int = 5,
        noise: str = "frequency",
        min_count: int = 5,
        subsample: float = 1e-3,
        learning_rate: float = 0.025,
        n_jobs: int = 1,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.architecture = architecture
        self.window = window
        self.epochs = epochs
        self.negatives = negatives
        self.noise = noise
        self.min_count = min_count
        self.subsample = subsample
        self.learning_rate = learning_rate
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, sentences: Any, y: Any = None, *, progress: Callable[[Any], None] | None = None
    ) -> Self:
        """Learn a vector for each word.

        Parameters
        ----------
        sentences : iterable of lists of str, or paths
            A list of sentences, or any object that gives them anew each time, such as `TextFiles`.
            Or a `pathlib.Path`, or several.
        y : None
            Ignored.
        progress : function, optional
            Called now and then with an object that has ``step`` and ``total``.

        Returns
        -------
        Word2Vec
            This estimator, fitted.
        """
        settings, rng = Settings.checked(self.get_params()), make_generator(self.random_state)
        corpus = Corpus.read(sentences)
        vocabulary, counts = corpus.vocabulary(settings.min_count)
        from unbraid.words._training import train  # compiles the loops, or loads them

        tables = train(corpus, corpus.rows(vocabulary), counts, settings, rng, progress)
        self._tables, self._settings = tables, settings
        self.vectors_, self.vocabulary_ = tables.inputs, vocabulary
        self.counts_: np.ndarray | None = counts
        return self

    def transform(self, words: Sequence[str]) -> np.ndarray:
        """The vector of each word.

        Parameters
        ----------
        words : list of str

        Returns
        -------
        float32 array of shape (words, n_components)
        """
        rows = self._lookup().rows(words)
        return self.vectors_[rows]

    def similar(
        self, words: str | Sequence[str], *, minus: str | Sequence[str] = (), count: int = 10
    ) -> list[tuple[str, float]]:
        """The words nearest to a sum of unit vectors.

        Parameters
        ----------
        words, minus : str or list of str
            The words whose vectors are added, and subtracted.
        count : int
            How many to return.

        Returns
        -------
        list of (str, float)
            Each word with its cosine, the nearest first.
        """
        lookup = self._lookup()
        return lookup.nearest(lookup.rows(words), lookup.rows(minus), count)

    def analogy(self, a: str, b: str, c: str, *, count: int = 10) -> list[tuple[str, float]]:
        """Complete "``a`` is to ``b`` as ``c`` is to ...".

        Parameters
        ----------
        a, b, c : str
        count : int
            How many words to return.

        Returns
        -------
        list of (str, float)
            As for `similar`.
        """
        return self.similar([b, c], minus=a, count=count)

    def similarity(self, one: str, other: str) -> float:
        """How alike two words are.

        Parameters
        ----------
        one, other : str

        Returns
        -------
        float
            The cosine of their vectors.
        """
        lookup = self._lookup()
        first, second = lookup.units[lookup.rows([one, other])]
        return float(first @ second)

    def evaluate(self, path: Location) -> Evaluation:
        """Score the vectors on people's ratings, or on analogies.

        Parameters
        ----------
        path : path
            A file whose lines are two words and a rating, or the four words of an analogy. Lines
            with an unknown word are counted and left out.

        Returns
        -------
        Evaluation
            With ``measure`` (Spearman's correlation, or accuracy), ``score``, and the lines
            ``used`` of the ``total``.
        """
        return self._lookup().evaluate(Path(path))

    def predict(self, context: str | Sequence[str]) -> np.ndarray:
        """How likely each word is, given its neighbours.

        Parameters
        ----------
        context : str or list of str
            The neighbours; for skip-gram, one word.

        Returns
        -------
        array of shape (words,)
            exp(score), in the order of the vocabulary. The softmax's are divided by their sum.
            NCE's come to sum to about 1 by themselves, and those of negative sampling do not.
        """
        tables, rows = self._whole(), self._lookup().rows(context)
        if not rows:
            raise InputError("The context is empty. Give at least one word.")
        scores = (tables.outputs @ tables.inputs[rows].mean(0) + tables.biases).astype(np.float64)
        is_softmax = self._settings.objective == "softmax"
        return np.exp(scores - (np.logaddexp.reduce(scores) if is_softmax else 0))

    def perplexity(self, sentences: Any) -> float:
        """How well the model predicts a text, under the windows and the subsampling of training.

        Parameters
        ----------
        sentences : iterable of lists of str, or paths
            As for `fit`.

        Returns
        -------
        float
            The perplexity of the softmax of the scores; lower is better.
        """
        return float(np.exp(-self._scored(sentences, self._whole())[0]))

    def save(self, path: Location) -> None:
        """Write one safetensors file, whole or not at all. `unbraid.load` reads it.

        Parameters
        ----------
        path : path
        """
        from unbraid.io.models.file import write_model

        write_model(Path(path), self._saved())

    def save_word2vec(self, path: Location, *, binary: bool = False) -> None:
        """Write the vectors alone, in word2vec's format.

        Parameters
        ----------
        path : path
            The file is gzipped if the name ends in .gz.
        binary : bool
            Write the binary format in place of text.
        """
        write_vectors(Path(path), self._lookup().words, self.vectors_, binary)

    @classmethod
    def from_word2vec(cls, path: Location) -> Self:
        """Read vectors in word2vec's text or binary format.

        Parameters
        ----------
        path : path

        Returns
        -------
        Word2Vec
            It serves for all but `predict` and `perplexity`.
        """
        words, vectors = read_vectors(Path(path))
        model = cls(vectors.shape[1])
        model.vocabulary_ = {word: row for row, word in enumerate(words)}
        model.vectors_, model.counts_, model._tables = vectors, None, None
        return model

    def _saved(self) -> "SavedModel":
        from unbraid.words._saving import to_saved  # brings torch, which nothing else here needs

        return to_saved(self)

    def _lookup(self) -> Lookup:
        check_is_fitted(self)
        kept = getattr(self, "_kept", None)
        if kept is None or kept.vectors is not self.vectors_:
            kept = self._kept = Lookup(self.vocabulary_, self.vectors_)
        return kept

    def _whole(self) -> Tables:
        check_is_fitted(self)
        if self._tables is None:
            raise InputError("A word2vec file holds no output vectors to predict with. Fit anew.")
        return self._tables

    def _scored(self, sentences: Any, tables: Tables) -> tuple[float, float]:
        """The mean log-probability of a target, and the mean logarithm of the sum of exp(score)."""
        from unbraid.words._training import windows

        assert self.counts_ is not None
        corpus, settings = Corpus.read(sentences), self._settings
        rows, keep = corpus.rows(self.vocabulary_), keep_chances(self.counts_, settings.subsample)
        sums, sizes = np.zeros(2), np.zeros(2)
        for chunk in range(len(corpus)):
            batch = windows(rows[corpus[chunk]], keep, settings.window, chunk)
            for parts in _softmax.score(tables, batch, settings.is_cbow):
                sums += [part.sum() for part in parts]
                sizes += [len(part) for part in parts]
        if not sizes.all():
            raise InputError("No sentence has two words that the model knows. Give more text.")
        return sums[0] / sizes[0], sums[1] / sizes[1]
