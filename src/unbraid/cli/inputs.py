"""From the files on a command line to what the estimator takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.cli.terminal import tell
from unbraid.io.reading import read_tables
from unbraid.io.table import Chooser, Table


def read_inputs(
    files: Sequence[Path],
    choose: Chooser,
    key: str | None,
    lengths: str | None,
    text_as_classes: bool = False,
) -> list[Table]:
    tables = read_tables(files, choose, key, lengths, text_as_classes)
    for table in tables:
        for note in table.notes:
            tell("note", note)
    return tables


def as_recordings(tables: Sequence[Table], names: Sequence[str] | None) -> list[Any]:
    arrays = [recording for table in tables for recording in table.recordings()]
    if names is None:
        return arrays
    return [pd.DataFrame(array, columns=list(names), copy=False) for array in arrays]


@contextmanager
def blaming(tables: Sequence[Table]) -> Iterator[None]:
    """The estimator knows of no files, so put their names before what it finds wrong."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{quoted(table.path for table in tables)}: {error}") from None
