"""Word2Vec beside gensim, and its three objectives beside each other.

    python benchmarks/words.py TEXT_FOLDER WORDSIM_FILE [--threads 2] [--seeds 3]

Both get the same lists of tokens and gensim's default settings. Times are of the whole fit, with
the counting of the vocabulary. For the objectives, every twentieth line is held out.
"""

import argparse
import tempfile
import time
from pathlib import Path

import gensim
import numpy as np
from common import shown

from unbraid import TextFiles, Word2Vec

Sentences = list[list[str]]
EPOCHS, SOFTMAX_LINES = 5, 25_000


def beside_gensim(sentences: Sentences, pairs: Path, threads: int, seeds: int) -> None:
    def ours(architecture: str, objective: str, seed: int) -> tuple[float, float]:
        start = time.perf_counter()
        model = Word2Vec(objective=objective, architecture=architecture, n_jobs=threads)
        model.set_params(random_state=seed).fit(sentences)
        return time.perf_counter() - start, model.evaluate(pairs).score

    def theirs(architecture: str, seed: int) -> tuple[float, float]:
        start, is_skipgram = time.perf_counter(), architecture == "skipgram"
        model = gensim.models.Word2Vec(sentences, sg=is_skipgram, workers=threads, seed=seed)
        seconds = time.perf_counter() - start
        with tempfile.TemporaryDirectory() as folder:  # so that one scorer judges both
            model.wv.save_word2vec_format(f"{folder}/vectors.bin", binary=True)
            return seconds, Word2Vec.from_word2vec(f"{folder}/vectors.bin").evaluate(pairs).score

    n_words = EPOCHS * sum(map(len, sentences))
    shown.header("Architecture", "Method", "Million words a second", "Ratio", "WordSim-353")
    for architecture in ("cbow", "skipgram"):
        runs = [
            [theirs(architecture, s), *(ours(architecture, o, s) for o in ("negative", "nce"))]
            for s in range(seeds)
        ]
        means = np.mean(runs, axis=0)
        for name, (seconds, score) in zip(("gensim", "negative", "nce"), means, strict=True):
            speed, ratio = n_words / seconds / 1e6, means[0, 0] / seconds
            shown.row(architecture, name, f"{speed:.2f}", f"{ratio:.2f}", f"{score:.3f}")


def objectives(sentences: Sentences, threads: int) -> None:
    """On a random part of the text, as the softmax is slow."""
    order = np.random.default_rng(0).permutation(len(sentences))[:SOFTMAX_LINES]
    part = [sentences[at] for at in order]
    trained, held_out = [one for at, one in enumerate(part) if at % 20], part[::20]
    print(f"\nCBOW on {sum(map(len, trained)):,} words")
    shown.header("Objective", "Seconds", "Held-out perplexity")
    for objective in ("softmax", "nce", "negative"):
        start = time.perf_counter()
        model = Word2Vec(objective=objective, n_jobs=threads, random_state=0).fit(trained)
        seconds = time.perf_counter() - start
        shown.row(objective, f"{seconds:.2f}", f"{model.perplexity(held_out):,.0f}")
    print(f"\n{len(model.vocabulary_):,} words in the vocabulary")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    sentences = list(TextFiles(options.folder))
    print(f"{sum(map(len, sentences)):,} words in {len(sentences):,} lines")
    Word2Vec(epochs=1).fit(sentences[:5000])  # loads the loops
    beside_gensim(sentences, options.pairs, options.threads, options.seeds)
    objectives(sentences, options.threads)


if __name__ == "__main__":
    main()
