"""Splitting text in any script into sentences and words."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

from unbraid.io.text import text_blocks

SUFFIXES = (".txt", ".text", ".md", ".gz")
LONGEST_PIECE = 2**20  # characters of a line that are held at once
# Chinese, Japanese kana, Thai, Lao, Burmese and Khmer, which put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LONG_UNSPACED = re.compile(f"[{_UNSPACED}]{{10}}")
_STOPS = "\u3002\uff01\uff1f\u0964\u061f"  # of East Asian, Indian and Arabic scripts
_SENTENCE_END = re.compile(
    rf"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!\bMrs)([.!?]+[\"'\u201d\u2019)\]]*)\s+(?![a-z])"
    rf"|([{_STOPS}])|\n\s*\n"
)


@cache
def _patterns() -> tuple[str, str]:
    """A word, and a character. Python's \\w lacks the marks that many scripts write vowels with."""
    marks = [code for code in range(0x300, 0x20000) if unicodedata.category(chr(code))[0] == "M"]
    runs = [
        [code for _, code in run] for _, run in groupby(enumerate(marks), lambda e: e[1] - e[0])
    ]
    mark = "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs) + "\u200c\u200d"
    letters = rf"\w[\w{mark}]*"
    return rf"{letters}(?:'{letters})*", rf"\w[{mark}]*"


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")


def words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case, with their inner apostrophes."""
    return re.findall(_patterns()[0], _plain(text))


def characters(text: str) -> list[str]:
    return re.findall(_patterns()[1], _plain(text))


def words_and_signs(text: str) -> list[str]:
    """For sentence encoders, to which a question mark matters. Scripts without spaces go by
    characters."""
    spaced = re.sub(f"([{_UNSPACED}])", r" \1", _plain(text))
    return re.findall(rf"{_patterns()[0]}|[^\w\s]", spaced)


TOKENS: dict[str, Callable[[str], list[str]]] = {
    "words": words,
    "spaces": str.split,
    "characters": characters,
}


def looks_unspaced(tokens: Iterable[str]) -> bool:
    """Whether many of these are whole clauses, of a script that has no spaces."""
    long = [_LONG_UNSPACED.search(token) is not None for token in tokens]
    return sum(long) > 0.2 * len(long)


def sentences(text: str) -> list[str]:
    """Split at stops and at empty lines. A single line break is only a space."""
    marked = _SENTENCE_END.sub("\\1\\2\0", text)
    return [" ".join(part.split()) for part in marked.split("\0") if part.strip()]


def lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Without their ends. A very long one, as in a corpus of one line, comes in pieces."""
    rest = ""
    for block in text_blocks(path, encoding):
        *whole, rest = (rest + block).split("\n")
        yield from whole
        if len(rest) > LONGEST_PIECE:
            cut = rest.rfind(" ") + 1 or len(rest)
            yield rest[:cut]
            rest = rest[cut:]
    if rest:
        yield rest
