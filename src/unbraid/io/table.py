"""What a reader finds in a file, and the choice of channels among its columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError

# From a file's column names, and whether the file itself gave them: the columns to use as channels,
# or None to leave the choice to the reader.
Chooser = Callable[[Path, Sequence[str], bool], list[str] | None]


@dataclass(frozen=True)
class Table:
    """The channels of one file."""

    path: Path
    values: np.ndarray  # (rows, channels), finite
    channels: list[str] | None  # None if the file names none
    stamps: dict[str, np.ndarray] = field(default_factory=dict)  # time and index columns
    lengths: list[int] | None = None  # if the file holds several recordings, end to end
    key: str | None = None  # the array's name within the file
    text_channels: list[str] = field(default_factory=list)  # their classes are numbered
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading

    def recordings(self) -> list[np.ndarray]:
        return (
            np.split(self.values, np.cumsum(self.lengths)[:-1]) if self.lengths else [self.values]
        )


def by_patterns(patterns: Sequence[str]) -> Chooser:
    """Columns that match a name or a pattern such as ``d_*``, in the file's order."""

    def matches(name: str, pattern: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    def choose(path: Path, names: Sequence[str], named: bool) -> list[str] | None:
        if not patterns:
            return None
        parts = [
            part.strip()
            for pattern in patterns
            for part in ([pattern] if pattern in names else pattern.split(","))
        ]
        for part in parts:
            if not any(matches(name, part) for name in names):
                raise InputError(
                    f"{path}: no column matches --columns {part!r}. It has {quoted(names)}."
                )
        return [name for name in names if any(matches(name, part) for part in parts)]

    return choose


def by_names(wanted: Sequence[str], otherwise: Chooser) -> Chooser:
    """A model's channels, in its order, from any file that names its columns."""

    def choose(path: Path, names: Sequence[str], named: bool) -> list[str] | None:
        if not named:
            return otherwise(path, names, named)
        present = set(names)
        missing = [name for name in wanted if name not in present]
        if missing:
            raise InputError(
                f"{path} lacks the channels {quoted(missing)}, which the model needs. Its columns "
                f"are {quoted(names)}. Rename them to match, or give another file."
            )
        return list(wanted)

    return choose


def numbered(count: int) -> list[str]:
    """What `--columns` calls the columns of a file that names none."""
    return [str(position) for position in range(count)]


def check_distinct(path: Path, names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{path} has several columns named {quoted(repeated)}. Rename them.")
