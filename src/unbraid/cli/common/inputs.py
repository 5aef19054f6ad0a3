"""Reading the files on a command line, and naming them in errors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.cli.common.terminal import tell
from unbraid.io.files import FileRecordings
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_recordings
from unbraid.io.tables.table import Table


def read_inputs(files: Sequence[Path], request: ReadOptions) -> FileRecordings:
    data = read_recordings(files, request)
    for note in data.notes:
        tell("note", note)
    return data


@contextmanager
def blaming(tables: Sequence[Table]) -> Iterator[None]:
    """The estimator knows of no files, so put their names before what it finds wrong."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{quoted(table.path for table in tables)}: {error}") from None
