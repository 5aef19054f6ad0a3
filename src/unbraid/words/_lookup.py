"""Questions to a table of word vectors: neighbours, analogies and agreement with ratings."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from unbraid._checks import check_count, quoted, row_chunks
from unbraid._errors import InputError
from unbraid.words._prose import words as split_words
from unbraid.words._word_pairs import read_questions

FEWEST_PAIRS = 3
_SPELLINGS_SEARCHED = 200_000


class UnknownWord(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would quote it


class Evaluation(NamedTuple):
    measure: str  # "Spearman" or "accuracy"
    score: float
    used: int  # questions whose words are all known
    total: int


class Lookup:
    def __init__(self, vocabulary: Mapping[str, int], vectors: np.ndarray) -> None:
        self.vocabulary, self.vectors = vocabulary, vectors

    @cached_property
    def words(self) -> list[str]:
        return sorted(self.vocabulary, key=self.vocabulary.__getitem__)

    @cached_property
    def units(self) -> np.ndarray:
        return self.vectors / np.linalg.norm(self.vectors, axis=1, keepdims=True).clip(min=1e-30)

    def rows(self, words: str | Sequence[str]) -> list[int]:
        words = [words] if isinstance(words, str) else list(words)
        for word in words:
            if not isinstance(word, str):
                raise InputError(f"A word must be a string, but one is {repr(word)[:40]}.")
            if word not in self.vocabulary:
                known = self.words[:_SPELLINGS_SEARCHED]
                near = get_close_matches(word[:100].lower(), known, 5, 0.7)
                hint = f"Near spellings: {quoted(near)}." if near else "No spelling is near it."
                raise UnknownWord(
                    f"{word!r} is not among the {len(self.vocabulary):,} words: the corpus lacked "
                    f"it, or had it under min_count times. {hint}"
                )
        return [self.vocabulary[word] for word in words]

    def nearest(self, plus: list[int], minus: list[int], count: int) -> list[tuple[str, float]]:
        if not plus and not minus:
            raise InputError("No word is given. Give at least one.")
        query = self.units[plus].sum(0) - self.units[minus].sum(0)
        cosines = self.units @ (query / max(np.linalg.norm(query), np.float32(1e-30)))
        order = np.argsort(-cosines, kind="stable")
        order = order[~np.isin(order, plus + minus)][: check_count("count", count)]
        return [(self.words[row], float(cosines[row])) for row in order]

    def evaluate(self, path: Path) -> Evaluation:
        pairs, analogies = read_questions(path)
        questions = [pair[:2] for pair in pairs] or analogies
        rows = np.array([[self._row_in_any_case(word) for word in one] for one in questions])
        known = (rows >= 0).all(1)
        if known.sum() < (FEWEST_PAIRS if pairs else 1):
            raise InputError(
                f"{path}: the model knows the words of only {known.sum()} of its {len(rows)} "
                "questions. Fit on more text, or give a file in the corpus's language."
            )
        rows, counts = rows[known], (int(known.sum()), len(rows))
        if not pairs:
            return Evaluation("accuracy", self._accuracy(rows), *counts)
        cosines = (self.units[rows[:, 0]] * self.units[rows[:, 1]]).sum(1)
        ratings = np.array([pair[2] for pair in pairs])[known]
        if np.ptp(ratings) == 0:
            raise InputError(f"{path}: all ratings are the same, so nothing can agree with them.")
        return Evaluation("Spearman", float(spearmanr(cosines, ratings).statistic), *counts)

    def _row_in_any_case(self, word: str) -> int:
        spellings = word, word.lower(), " ".join(split_words(word))
        return next((self.vocabulary[one] for one in spellings if one in self.vocabulary), -1)

    def _accuracy(self, rows: np.ndarray) -> float:
        right = 0
        for chunk in row_chunks(len(rows), len(self.units)):
            a, b, c = (self.units[rows[chunk, at]] for at in range(3))
            cosines = (b - a + c) @ self.units.T
            np.put_along_axis(cosines, rows[chunk, :3], -np.inf, axis=1)
            right += int((cosines.argmax(1) == rows[chunk, 3]).sum())
        return right / len(rows)
