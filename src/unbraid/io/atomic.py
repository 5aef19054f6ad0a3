"""Writing files so that each is either whole or as it was."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once the block has ended without an error."""
    with _drafts() as drafts, _draft(path, drafts) as file:
        yield file


def write_together(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """No file is replaced until all are on disk, so a full disk cannot leave old beside new."""
    with _drafts() as drafts:
        for path, write in writers.items():
            with _draft(path, drafts) as file:
                write(file)


def write_all(folder: Path, contents: Mapping[str, bytes | Callable[[BinaryIO], object]]) -> None:
    """`write_together`, into a folder that may not exist yet."""

    def writer(content: bytes | Callable[[BinaryIO], object]) -> Callable[[BinaryIO], object]:
        return (lambda file: file.write(content)) if isinstance(content, bytes) else content

    folder.mkdir(parents=True, exist_ok=True)
    write_together({folder / name: writer(content) for name, content in contents.items()})


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(encoded(text))


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def stale_drafts(path: Path) -> list[Path]:
    """What a process leaves of a file if it is killed while writing it."""
    return list(path.parent.glob(f".{path.name}.????????.part"))


@contextmanager
def _drafts() -> Iterator[dict[Path, Path]]:
    drafts: dict[Path, Path] = {}
    try:
        yield drafts
        for path, draft in drafts.items():
            with _naming(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def _draft(path: Path, drafts: dict[Path, Path]) -> Iterator[BinaryIO]:
    # Not tempfile, whose files only their owner can read.
    drafts[path] = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    with _naming(path), drafts[path].open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Errors name the file, not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
