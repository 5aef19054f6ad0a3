"""Locks on a command's outputs, from its first look at them to its end, so that of two commands
with one output only one writes it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from unbraid._errors import InputError

LOCK = ".unbraid.lock"
_held = ExitStack()


@contextmanager
def until_the_end() -> Iterator[None]:
    with _held:
        yield


def claim(output: Path, is_folder: bool) -> None:
    """The system frees the lock of a process that is killed. Folders that were made for it go with
    it, if nothing was written there."""
    from filelock import FileLock, Timeout

    path = (
        output / LOCK if is_folder else output.with_name(f".{output.name[:100]}{LOCK}")
    ).absolute()
    new = list(takewhile(lambda folder: not folder.exists(), path.parents))
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, timeout=0)
    try:
        with suppress(NotImplementedError):  # by a file system that has no locks
            lock.acquire()
    except Timeout:
        raise InputError(
            f"Another command is writing {output}. Wait for it to end, or choose another -o."
        ) from None

    @_held.callback
    def free() -> None:
        lock.release()
        with suppress(OSError):
            path.unlink(missing_ok=True)
            for folder in new:
                folder.rmdir()
