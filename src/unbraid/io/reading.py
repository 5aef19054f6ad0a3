"""Reading the files that a command was given, each by its suffix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.arrays import read_npy, read_npz
from unbraid.io.delimited import read_delimited
from unbraid.io.table import Chooser, Table

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def read_table(
    path: Path,
    choose: Chooser,
    key: str | None = None,
    lengths: str | None = None,
    text_as_classes: bool = False,
) -> Table:
    suffix = path.suffix.lower()
    if not path.is_file():
        state = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {state}. Check the path.")
    if suffix == ".npz":
        return read_npz(path, choose, key, lengths)
    if suffix not in (".npy", *TEXT_SUFFIXES):
        raise InputError(
            f"{path}: cannot read this type of file. Save it as .npy, .npz or delimited text "
            f"({', '.join(TEXT_SUFFIXES)})."
        )
    return (
        read_npy(path, choose)
        if suffix == ".npy"
        else read_delimited(path, choose, text_as_classes)
    )


def read_tables(
    paths: Sequence[Path],
    choose: Chooser,
    key: str | None,
    lengths: str | None,
    text_as_classes: bool = False,
) -> list[Table]:
    """Several files with the same channels, which are matched by name where they have names."""
    if (key or lengths) and all(path.suffix.lower() != ".npz" for path in paths):
        raise InputError(
            f"--key and --lengths name arrays in an .npz file, but {paths[0]} is none. "
            "Leave them out; --columns chooses columns."
        )
    first, *others = (read_table(path, choose, key, lengths, text_as_classes) for path in paths)
    return [first, *(_like(first, other) for other in others)]


def _like(first: Table, other: Table) -> Table:
    if first.channels is None and other.channels is None:
        if first.values.shape[1] == other.values.shape[1]:
            return other
    elif first.channels and other.channels and set(first.channels) == set(other.channels):
        order = [other.channels.index(name) for name in first.channels]
        return replace(other, values=other.values[:, order], channels=first.channels)

    def describe(table: Table, against: Table) -> str:
        own = [name for name in table.channels or () if name not in (against.channels or ())]
        kind = "unnamed channels" if table.channels is None else "channels"
        return f"{table.path} has {table.values.shape[1]} {kind}" + (
            f", among them {quoted(own)}" if own else ""
        )

    raise InputError(
        f"The files have different channels: {describe(first, other)}; {describe(other, first)}. "
        "Choose those that they share with --columns, or give them the same header."
    )
