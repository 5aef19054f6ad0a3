"""The log-bilinear model: a word's score is ``hidden . outputs[word] + biases[word]``.

``hidden`` is the mean input vector of the context for CBOW, and the centre's for skip-gram.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from unbraid._checks import check_choice, check_count, check_positive
from unbraid._errors import InputError

OBJECTIVES = ("nce", "negative", "softmax")
_ALSO = {
    "negative_sampling": "negative",
    "negative-sampling": "negative",
    "skip-gram": "skipgram",
    "skip_gram": "skipgram",
}
NOISE_POWER = 0.75


class Tables(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray
    biases: np.ndarray


class Windows(NamedTuple):
    words: np.ndarray  # rows of the tables
    spans: np.ndarray  # for each, where its window starts and stops among the words


@dataclass(frozen=True)
class Settings:
    n_components: int
    objective: str
    is_cbow: bool
    window: int
    epochs: int
    negatives: int
    noise: str
    min_count: int
    subsample: float
    learning_rate: float
    n_jobs: int

    @classmethod
    def checked(cls, params: Mapping[str, Any]) -> "Settings":
        def choice(name: str, choices: tuple[str, ...]) -> str:
            return check_choice(name, _ALSO.get(str(params[name]), params[name]), choices)

        counts = ("n_components", "window", "epochs", "negatives", "min_count")
        subsample, n_jobs = params["subsample"], params["n_jobs"]
        if subsample and check_positive("subsample, unless it is 0,", subsample) >= 1:
            raise InputError(f"subsample is a share of all words, under 1, but is {subsample}.")
        return cls(
            objective=choice("objective", OBJECTIVES),
            is_cbow=choice("architecture", ("cbow", "skipgram")) == "cbow",
            noise=choice("noise", ("frequency", "uniform")),
            subsample=subsample or 0,
            learning_rate=check_positive("learning_rate", params["learning_rate"]),
            n_jobs=effective_n_jobs(n_jobs)
            if n_jobs in (-1, None)
            else check_count("n_jobs", n_jobs),
            **{name: check_count(name, params[name]) for name in counts},
        )


def keep_chances(counts: np.ndarray, subsample: float) -> np.ndarray:
    """word2vec's rule, which thins out words whose share of the corpus is above ``subsample``."""
    if not subsample:
        return np.ones(len(counts))
    ratio = subsample * counts.sum() / counts
    return np.minimum(1, np.sqrt(ratio) + ratio)


def noise_shares(counts: np.ndarray, noise: str) -> np.ndarray:
    weights = counts.astype(np.float64) ** (NOISE_POWER if noise == "frequency" else 0)
    return weights / weights.sum()
