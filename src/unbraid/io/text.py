"""From a text file, gzipped or not, to its text."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast

import chardet

from unbraid._errors import InputError
from unbraid._limits import check_text
from unbraid.io.tables.sheet import parsing

WESTERN = "cp1252"  # Windows' encoding, which agrees with Latin-1 on every letter
# The few names in a table cannot tell one code page from another, so the others have to be named.
_OF_TABLES = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WESTERN]
_BLOCK = 2**17


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    """Unpacked, if the file is gzipped."""
    return cast(IO[bytes], gzip.open(path)) if is_packed(path) else path.open("rb")


def likeliest_encoding(sample: bytes, is_prose: bool = False) -> str:
    among = None if is_prose else _OF_TABLES
    found = chardet.detect(sample, include_encodings=among, compat_names=False)["encoding"]
    return "utf-8" if found in (None, "ascii") else found


def encoding_of(path: Path, given: str | None, is_prose: bool = False) -> str:
    """The user's, or else that of the first part of the file that is more than ASCII."""
    try:
        if given:
            return io.TextIOWrapper(io.BytesIO(), given).encoding
    except LookupError:
        raise InputError(
            f"{given!r} is no known encoding. Examples are utf-8, latin-1 and shift_jis."
        ) from None
    with parsing(path, "text"), open_bytes(path) as file:
        blocks = chain([first := file.read(2**17)], iter(partial(file.read, 2**17), b""))
        return likeliest_encoding(next((b for b in blocks if not b.isascii()), first), is_prose)


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    with parsing(path, "text"):
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{path} is no {encoding} text throughout ({error}). Name its encoding "
                "(--encoding), such as cp1252 or shift_jis, or save it as UTF-8."
            ) from None


def check_size(path: Path) -> None:
    size = path.stat().st_size
    check_text(str(path), size, size)
    if path.suffix.lower() == ".gz" or is_packed(path):
        with parsing(path, "gzip"), gzip.open(path) as file:
            while file.read(2**22):  # without keeping it, as gzip declares no size to trust
                check_text(str(path), file.tell(), size)


def read_text(path: Path, encoding: str | None = None) -> str:
    check_size(path)
    return "".join(text_blocks(path, encoding, is_prose=False))


def text_blocks(path: Path, encoding: str | None = None, is_prose: bool = True) -> Iterator[str]:
    """Text of any size, a block at a time, with every line end as a line feed."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it.")
    name = encoding_of(path, encoding, is_prose)
    with decoding(path, name), io.TextIOWrapper(open_bytes(path), name) as file:
        while block := file.read(_BLOCK):
            if "\0" in block:
                raise InputError(f"{path} is not plain text. Save it as text in UTF-8.")
            yield block.replace("\ufeff", "")
