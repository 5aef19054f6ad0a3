"""What the commands write; and making sure, before any work, that it destroys nothing."""

import tempfile
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._checks import row_chunks
from unbraid._errors import InputError
from unbraid.cli.common.claims import LOCK, claim
from unbraid.cli.common.terminal import tell
from unbraid.data.spool import stacked
from unbraid.io.atomic import stale_drafts
from unbraid.io.formats import PARQUET, files_of, folder_format

MODEL, REPORT, SUMMARY = "model.safetensors", "report.html", "summary.json"
CHECKPOINT = "checkpoint.safetensors"
FIGURE_FORMATS = "svg", "pdf"


def output_columns(
    model: Any, factors: np.ndarray, kind: str, scores: np.ndarray | None = None
) -> tuple[np.ndarray, list[str]]:
    """The factors, then each ring's angle and any scores; with their names. An .npy file has no
    names to tell columns apart, and so it gets only what was asked for."""
    parts, names = [factors], model.get_feature_names_out().tolist()
    if model._model.rings and kind == "npy":
        tell("note", "The angles of rings are written only to CSV and Parquet files.")
    elif model._model.rings:
        parts.append(model._model.angles(factors))
        names += [f"angle_{at + 1}" for at in range(len(model._model.rings))]
    if scores is not None:
        parts.append(scores[:, None])
        names.append("score")
    if len(parts) == 1:
        return factors, names
    chunks = row_chunks(len(factors), len(names))
    return stacked(np.hstack([one[rows] for one in parts], dtype="f4") for rows in chunks), names


def factors_name(kind: str) -> str:
    return f"factors.{kind}"


def unused_folder(name: str, force: bool) -> Path:
    """A default with which a command can be run again and again, and overwrites nothing unasked."""
    folders = (Path(name + (f"-{number}" if number > 1 else "")) for number in count(1))
    return next(folder for folder in folders if force or not folder.exists())


def check_folder(
    folder: Path, names: Iterable[str], inputs: Sequence[Path], force: bool, shared: bool = False
) -> None:
    """And keep other commands out of it, unless it may be ``shared``."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but -o needs a folder. Choose another name.")
    for name in names:
        _check_place(folder / name, inputs)
    if not shared:
        claim(folder, is_folder=True)
    if folder.is_dir() and any(one.name != LOCK for one in folder.iterdir()) and not force:
        raise InputError(f"{folder} already exists. Choose another folder, or add --force.")


def check_run_folder(
    folder: Path, names: Sequence[str], inputs: Sequence[Path], force: bool, resume: bool
) -> None:
    is_unfinished = (folder / CHECKPOINT).is_file()
    check_folder(folder, [*names, CHECKPOINT], inputs, force or resume or is_unfinished)
    if is_unfinished and not force and not resume:
        raise InputError(
            f"{folder} holds an unfinished fit. Add --resume to go on with it, or --force to "
            "start anew."
        )


def tidy(folder: Path, names: Sequence[str]) -> None:
    """Remove what a killed run left half written."""
    for name in (*names, CHECKPOINT):
        for draft in stale_drafts(folder / name):
            draft.unlink(missing_ok=True)


def check_file(path: Path, inputs: Sequence[Path], force: bool) -> None:
    """And keep other commands from writing it."""
    _check_place(path, inputs)
    claim(path, is_folder=False)
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Choose another name, or add --force.")


def check_no_input(path: Path, inputs: Iterable[Path]) -> None:
    for given in inputs:
        if path.exists() and any(one.exists() and path.samefile(one) for one in files_of(given)):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another -o.")
        is_inside = given.is_dir() and given.resolve() in path.resolve().parents
        if is_inside and folder_format(given) == PARQUET:
            raise InputError(f"{path} would become a part of the input {given}. Choose another -o.")


def _check_place(path: Path, inputs: Sequence[Path]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, but a file is to be written there. Choose another.")
    check_no_input(path, inputs)
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {nearest}: {error.strerror}. Choose another place with -o."
        ) from None
