"""From a text file, gzipped or not, to its text."""

import codecs
import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from unbraid._errors import InputError
from unbraid._limits import check_text
from unbraid.io.sheet import parsing

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_WESTERN = "cp1252"  # Windows' encoding, which agrees with Latin-1 on every letter
_MOST_ACCENTS = 0.2  # as a share of the bytes; other scripts have far more above 127
_STRAYS = "unbraid.western"  # the name of an error handler
_BLOCK = 2**20
_ASCII = bytes(range(128))


def read_text(path: Path) -> str:
    content = _content(path)
    try:
        text = content.decode(_announced(content))
    except UnicodeDecodeError:
        text = content.decode(_WESTERN, errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, .npy or Parquet.")
    return text


def open_bytes(path: Path) -> IO[bytes]:
    """Unpacked, if the file is gzipped."""
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def text_blocks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Prose of any size, a block at a time, with every line end as a line feed."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it.")
    name = encoding or _prose_encoding(path)
    errors = _STRAYS if encoding is None and name == "utf-8" else "strict"
    try:
        "".encode(name)
        codecs.lookup(name)
    except LookupError:
        raise InputError(
            f"{encoding!r} is no known encoding. Examples are utf-8, latin-1 and shift_jis."
        ) from None
    with parsing(path, f"{name} text"), io.TextIOWrapper(open_bytes(path), name, errors) as file:
        while block := file.read(_BLOCK):
            if "\0" in block:
                raise InputError(f"{path} is not plain text. Save it as text in UTF-8.")
            yield block


def _announced(head: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return encoding


def _prose_encoding(path: Path) -> str:
    with parsing(path, "text"), open_bytes(path) as file:
        if (encoding := _announced(file.read(4))) != "utf-8":
            return encoding
        file.seek(0)
        decoder, size, high, odd = codecs.getincrementaldecoder("utf-8")("ignore"), 0, 0, 0
        while block := file.read(_BLOCK):
            size, high = size + len(block), high + len(block.translate(None, _ASCII))
            odd += len(block) - len(decoder.decode(block).encode())
    if odd and high > max(_MOST_ACCENTS * size, 8):
        raise InputError(
            f"{path} is neither wholly UTF-8 nor a Western text in Latin-1. Name its encoding "
            "(--encoding), such as cp1251 or shift_jis, or save it as UTF-8."
        )
    return "utf-8"


def _as_western(error: UnicodeError) -> tuple[str, int]:
    """Collections of Western texts mix UTF-8 with Latin-1, so each stray byte is the latter."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode(_WESTERN, "replace"), error.end


codecs.register_error(_STRAYS, _as_western)


def _content(path: Path) -> bytes:
    size = path.stat().st_size
    check_text(str(path), size, size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with parsing(path, "gzip"), gzip.open(path) as file:
        while file.read(2**22):  # once without keeping it, as gzip declares no size to trust
            check_text(str(path), file.tell(), size)
        file.seek(0)
        return file.read()
