"""The life of a fit's checkpoint: begun or taken up, saved on a signal, and removed at the end."""

import hashlib
import json
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer

from unbraid import _ranks
from unbraid._checks import row_chunks
from unbraid._errors import DivergenceError, InputError, LostRank
from unbraid._version import __version__
from unbraid.cli.common.outputs import CHECKPOINT, SUMMARY
from unbraid.cli.common.terminal import show, tell
from unbraid.cli.common.world import check_alike
from unbraid.cli.summary import read_summary
from unbraid.data import Recordings
from unbraid.data.recordings import row_weights
from unbraid.training import Checkpoint

INTERRUPTED = 130  # the shell's status for Ctrl-C
# Settings that earlier releases did not record.
_ONCE_FIXED = dict.fromkeys(("encoder", "batch_size", "smoothing", "features"), "auto")
_CALLED = {
    "n_components": "-n",
    "max_steps": "--steps",
    "random_state": "--seed",
    "output": "the output (--box)",
    "version": "the release of unbraid",
}


def identify(data: Recordings, channels: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    """All that decides the factors, as it comes back from JSON. The files' names do not."""
    shape = sum(data.lengths), *data.arrays[0].shape[1:]
    digest = hashlib.sha256(json.dumps([channels, data.lengths, shape]).encode())
    for recording in data.arrays:
        for rows in row_chunks(*recording.shape):
            digest.update(np.ascontiguousarray(recording[rows], np.float64).data)
    if (weights := row_weights(data)) is not None:
        digest.update(weights.data)
    return identity(digest.hexdigest(), settings)


def identity(digest: str, settings: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps({"data": digest, "version": __version__, **settings}))


def start(
    folder: Path, written: Sequence[str], identity: dict[str, Any], force: bool, resume: bool
) -> Checkpoint | None:
    """None if the fit is finished already. Of several ranks, only the first looks at the folder."""
    check_alike(identity)
    checkpoint = _start(folder, written, identity, force, resume) if _ranks.is_first() else None
    checkpoint = _ranks.from_first_rank(checkpoint)
    if checkpoint is not None:
        checkpoint.is_writer = _ranks.is_first()
    return checkpoint


def _start(
    folder: Path, written: Sequence[str], identity: dict[str, Any], force: bool, resume: bool
) -> Checkpoint | None:
    checkpoint = take_up(folder, identity) if resume else None
    if resume and checkpoint is None:
        if not force and any((folder / name).exists() for name in written):
            check_finished(folder, identity)
            show(f"The fit in {folder} is finished already; --force would do it again.")
            return None
        tell("note", f"{folder} has no checkpoint, so the fit starts from the beginning.")
    return checkpoint or begin(folder, identity)


def take_up(folder: Path, identity: dict[str, Any]) -> Checkpoint | None:
    if not (folder / CHECKPOINT).exists():
        return None
    checkpoint = Checkpoint.open(folder / CHECKPOINT)
    _check_same(folder, checkpoint.identity, identity)
    # Sums are rounded differently on another number of threads.
    torch.set_num_threads(checkpoint.identity["threads"])
    tell("note", f"Going on from {checkpoint.path}.")
    return checkpoint


def check_finished(folder: Path, identity: dict[str, Any]) -> None:
    earlier = read_summary(folder / SUMMARY).get("identity")
    if not isinstance(earlier, dict):
        raise InputError(
            f"{folder} has results, but nothing to resume. Choose another folder, or add --force."
        )
    if "smoothing" not in earlier and (earlier.get("lag"), identity.get("lag")) == (1, "auto"):
        earlier["lag"] = "auto"  # the default of the release that wrote it
    _check_same(folder, earlier | {"version": __version__}, identity)  # results outlast a release


def begin(folder: Path, identity: dict[str, Any]) -> Checkpoint:
    return Checkpoint(folder / CHECKPOINT, identity | {"threads": torch.get_num_threads()})


def _check_same(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        "the data has changed"
        if name == "data"
        else f"{_CALLED.get(name, '--' + name.replace('_', '-'))} "
        f"was {earlier.get(name)}, not {value}"
        for name, value in now.items()
        if earlier.get(name, _ONCE_FIXED.get(name)) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume {folder}: {'; '.join(changes)}. Give the same files and settings as "
            "before, or start anew with --force in place of --resume."
        )


@contextmanager
def kept(checkpoint: Checkpoint) -> Iterator[None]:
    """Around a fit and the writing of its results. Ctrl-C, or a scheduler's SIGTERM, saves."""
    if not checkpoint.is_writer:
        yield
        return
    try:
        with _signals_to(checkpoint):
            yield
    except KeyboardInterrupt:
        if not checkpoint.has_begun:
            raise
        checkpoint.save()
        tell("stopped", f"Saved {checkpoint.path}. The same command with --resume goes on.")
        raise typer.Exit(INTERRUPTED) from None
    except (OSError, LostRank):
        with suppress(OSError):
            checkpoint.save()
        if checkpoint.path.exists():
            tell("note", "Once that is put right, the same command with --resume goes on.")
        raise
    except DivergenceError:  # it would only diverge again
        checkpoint.path.unlink(missing_ok=True)
        raise
    checkpoint.path.unlink(missing_ok=True)


@contextmanager
def _signals_to(checkpoint: Checkpoint) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, lambda *_: checkpoint.stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
