"""word2vec's two file formats. Each begins with a line that gives the words and the width."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._limits import LONGEST_LINE, check_channels, check_declared
from unbraid.io.atomic import replacing
from unbraid.io.tables.sheet import parsing
from unbraid.io.text import open_bytes

_BLOCK = 2**20


class WordVectors(NamedTuple):
    words: list[str]
    vectors: np.ndarray  # float32, a row for each


def write_vectors(path: Path, words: Sequence[str], vectors: np.ndarray, binary: bool) -> None:
    with replacing(path) as file:
        is_packed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_packed else nullcontext(file) as sink:
            for piece in vector_bytes(words, vectors, binary):
                sink.write(piece)


def vector_bytes(words: Sequence[str], vectors: np.ndarray, binary: bool) -> Iterator[bytes]:
    if odd := [word for word in words if not word or set(word) & set(" \t\r\n")]:
        raise InputError(
            f"word2vec's formats cannot hold an empty word or one with a space: {quoted(odd, 3)}. "
            "Join such words with _ before fitting, or keep the model with save."
        )
    yield f"{len(words)} {vectors.shape[1]}\n".encode()
    numbers = " ".join(["%.9g"] * vectors.shape[1])  # enough digits for any float32
    for word, vector in zip(words, vectors.astype("<f4"), strict=True):
        values = vector.tobytes() if binary else (numbers % tuple(vector.tolist())).encode()
        yield word.encode(errors="backslashreplace") + b" " + values + b"\n"


def read_vectors(path: Path) -> WordVectors:
    """Text or binary, gzipped or not, whatever the file's name. Of a repeated word, the first."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the file of word vectors in it.")
    with parsing(path, "word2vec"), open_bytes(path) as file:
        header = file.readline(100).removeprefix(b"\xef\xbb\xbf").split()
        if len(header) != 2 or not all(part.isdigit() and int(part) for part in header):
            raise InputError(
                f"{path} is not in word2vec's format, whose first line is the number of words and "
                "the width of a vector. For GloVe's files, put such a line in front."
            )
        count, width = map(int, header)
        check_channels(str(path), width)
        check_declared(str(path), (count, width), 4, path.stat().st_size)
        start = file.tell()
        is_text = _is_text(file.readline(LONGEST_LINE) + file.read(4 * width), width)
        file.seek(start)
        vectors, rows, seen = np.empty((count, width), np.float32), dict[str, int](), 0
        for seen, (word, vector) in enumerate(
            (_text if is_text else _binary)(path, file, width), 1
        ):
            if seen > count:
                break
            if not np.isfinite(vector).all():
                raise InputError(
                    f"{path}: word {seen} has NaN or infinity. Remove it, or fit anew."
                )
            if (name := _decoded(word)) not in rows:
                vectors[rows.setdefault(name, len(rows))] = vector
    if seen != count:
        raise InputError(
            f"{path} declares {count:,} words, but holds {'more' if seen > count else seen}. Copy "
            "it again, or correct its first line."
        )
    return WordVectors(list(rows), vectors[: len(rows)])


def _is_text(start: bytes, width: int) -> bool:
    """Going by the first vector: the bytes of floats hardly ever spell numbers."""
    line, _, _ = start.lstrip(b"\r\n").partition(b"\n")
    values = b"".join(line.split()[1:])
    spells = bool(values) and not values.lower().translate(None, b"0123456789.,+-einfa")
    return spells and (len(line.split()) > min(width, 2) or len(values) >= 4 * width)


def _text(path: Path, file: IO[bytes], width: int) -> Iterator[tuple[bytes, np.ndarray]]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), start=2):
        if parts := line.split():
            try:
                vector = np.array(parts[1:], np.float32).reshape(width)
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a word and {width} numbers, with spaces "
                    "between them. Correct the line, or save the file again."
                ) from None
            yield parts[0], vector


def _binary(path: Path, file: IO[bytes], width: int) -> Iterator[tuple[bytes, np.ndarray]]:
    held, at = b"", 0
    while block := file.read(_BLOCK):
        held, at = held[at:] + block, 0
        while 0 <= (space := held.find(b" ", at)) < len(held) - 4 * width:
            yield held[at:space].lstrip(b"\n"), np.frombuffer(held, "<f4", width, space + 1)
            at = space + 1 + 4 * width
        if len(held) - at > LONGEST_LINE:
            raise ValueError("a word has no end")


def _decoded(word: bytes) -> str:
    try:
        return word.decode()
    except UnicodeDecodeError:  # word2vec itself keeps whatever bytes its corpus had
        return word.decode("latin-1")
