"""The lines of a text table, as views of one buffer of UTF-8."""

import codecs
import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from unbraid._errors import InputError
from unbraid._limits import LONGEST_LINE
from unbraid.io import text

_SEARCHED = 2**18  # bytes at once, which stay in the cache
_MAPPED = 2**25  # bytes, from which a file is mapped and not copied


class Lines:
    """``edges`` are the places at which lines begin, and then the end of the last."""

    def __init__(
        self, label: str, content: bytes | mmap.mmap, notes: list[str] | None = None
    ) -> None:
        self.label, self.content, self.notes = label, content, notes or []
        if content.find(b"\0") >= 0:
            raise InputError(f"{label} is not a text table. Save it as text in UTF-8.")
        ends, returns = self.places_of(b"\n"), self.places_of(b"\r")
        following = np.frombuffer(content, np.uint8).take(returns + 1, mode="clip")
        if len(alone := returns[following != ord("\n")]):
            ends = np.sort(np.r_[ends, alone])
        self.edges = np.r_[
            0, ends[ends + 1 < len(content)] + 1, [len(content)] * bool(len(content))
        ]
        self.edges = self.edges.astype(np.int64)

    @classmethod
    def of_file(cls, path: Path, given_encoding: str | None) -> "Lines":
        text.check_size(path)
        encoding = text.encoding_of(path, given_encoding)
        with text.decoding(path, encoding), text.open_bytes(path) as file:
            is_mapped = path.stat().st_size > _MAPPED and not text.is_packed(path)
            content = (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else file.read()
            )
            if encoding != "utf-8" or content[:3] == codecs.BOM_UTF8 or not _is_utf_8(content):
                content = str(content, encoding).replace("\ufeff", "").encode()
        is_guess = encoding == text.WESTERN and not given_encoding
        note = f"{path} is read as Windows-1252. --encoding names another."
        return cls(str(path), content, [note] * is_guess)

    def __iter__(self) -> Iterator[str]:
        return self.starting_at(0)

    def starting_at(self, first: int) -> Iterator[str]:
        for at in range(first, len(self.edges) - 1):
            yield self.content[self.edges[at] : self.edges[at + 1]].decode().rstrip("\r\n")

    def between(self, edges: np.ndarray) -> pa.Array:
        """The texts from each of these places to the next. Nothing is copied."""
        buffers = pa.py_buffer(np.ascontiguousarray(edges)), pa.py_buffer(self.content)
        return pa.LargeStringArray.from_buffers(len(edges) - 1, *buffers)

    def places_of(self, byte: bytes, start: int = 0) -> np.ndarray:
        every, found = np.frombuffer(self.content, np.uint8), [np.empty(0, np.int64)]
        while (start := self.content.find(byte, start)) >= 0:
            found.append(start + np.flatnonzero(every[start : start + _SEARCHED] == ord(byte)))
            start += _SEARCHED
        return np.concatenate(found)

    def check_lengths(self) -> None:
        if np.diff(self.edges).max(initial=0) > LONGEST_LINE:
            raise InputError(
                f"{self.label} has a line past the limit of {LONGEST_LINE:,} characters. If time "
                "runs along the lines, add --transpose."
            )


def _is_utf_8(content: bytes | mmap.mmap) -> bool:
    """Without the copy that decoding would make."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
