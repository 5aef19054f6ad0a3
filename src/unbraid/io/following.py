"""The whole lines of a text file that is still being written, or of standard input."""

import codecs
import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unbraid._errors import InputError, warn
from unbraid._limits import LONGEST_LINE
from unbraid.io.text import encoding_of, is_packed

POLL_SECONDS = 0.05
_BLOCK, _TAIL = 2**18, 256  # bytes


class Lines(NamedTuple):
    first: int  # the number of the first of them in its file, from 1
    texts: list[str]


class _Splitter:
    """From the bytes of one file, as they come, to its whole lines."""

    def __init__(self, label: str, encoding: str) -> None:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._label, self.number, self.rest = label, 1, ""

    def lines(self, block: bytes, is_last: bool = False) -> Lines:
        text = self.rest + self._decoder.decode(block, is_last).replace("\ufeff", "")
        # A log that is emptied under its writer begins with as many zeros as it was long.
        *whole, self.rest = text.replace("\0", "").split("\n")
        if len(self.rest) > LONGEST_LINE:
            raise InputError(
                f"{self._label} has a line past the limit of {LONGEST_LINE:,} characters. It must "
                "be a text table, with a line for each time step."
            )
        whole += [self.rest] * (is_last and bool(self.rest))
        self.number += len(whole)
        return Lines(self.number - len(whole), whole)


def lines_of_a_pipe(label: str, read: Callable[[int], bytes], encoding: str) -> Iterator[Lines]:
    """``read`` waits for some bytes, and gives none at the end."""
    splitter = _Splitter(label, encoding)
    while block := read(_BLOCK):
        yield splitter.lines(block)
    yield splitter.lines(b"", is_last=True)


def lines_of_a_log(path: Path, encoding: str | None, follows: bool) -> Iterator[Lines]:
    """From its first line on. If it ``follows`` the file it never ends, waits for the rest of a
    half-written line, and goes on with whatever file takes the name when the log is rotated."""
    if path.is_dir() or is_packed(path):
        raise InputError(f"{path} is no plain text file. Give the table that the logger writes.")
    while True:
        with path.open("rb", buffering=0) as file:
            splitter, tail = None, b""
            while True:
                # Asked before the read, so that nothing that the old file got is lost.
                is_replaced = follows and _is_replaced(path, file)
                if not _ends_in(file, tail):
                    break
                if block := file.read(_BLOCK):
                    splitter = splitter or _Splitter(str(path), encoding_of(path, encoding))
                    tail = (tail + block)[-_TAIL:]
                    yield splitter.lines(block)
                elif is_replaced or not follows:
                    break
                else:
                    time.sleep(POLL_SECONDS)
        if not follows:
            yield from [splitter.lines(b"", is_last=True)] if splitter else []
            return
        if splitter and splitter.rest.strip():
            warn(f"{path}, line {splitter.number}: it was never finished, and is skipped.")


def _is_replaced(path: Path, file: io.FileIO) -> bool:
    """Whether another file has the name, and has been written to. Until then, the logger may still
    be writing to the old one."""
    with suppress(FileNotFoundError):
        named = path.stat()
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))
    return False


def _ends_in(file: io.FileIO, tail: bytes) -> bool:
    """Whether the bytes that were read last are still there, as they are not in a log that has been
    emptied and written anew."""
    file.seek(-len(tail), os.SEEK_CUR)
    return file.read(len(tail)) == tail
