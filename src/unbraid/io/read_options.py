"""The user's options for reading files."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from unbraid._checks import check_choice, check_positive, quoted
from unbraid._errors import InputError
from unbraid.data.durations import seconds
from unbraid.io.framing import Look, parse_size

NO_TIME = "none"
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """Down to ``decimal``, the fields are the flags of the same names."""

    key: str | None = None
    lengths: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    dates: str | None = None
    missing: str = "error"
    color_by: Sequence[str] = ()
    weights: str | None = None
    size: str | None = None
    gray: bool = False
    period: str | float | timedelta | None = None
    bin: str | float | timedelta | None = None
    pivot: str | None = None
    topology: str | None = None
    select: str | None = None
    confidence: float | None = None
    encoding: str | None = None
    transpose: bool = False
    decimal: str | None = None
    frame_shape: tuple[int, ...] | None = None  # a model's, to which videos and images are brought
    channels: Sequence[str] | None = None  # a model's, to be picked from a file that has names
    optional: frozenset[str] = frozenset()  # columns named by an earlier run, which may be absent
    in_order: bool = True  # whether the order of the rows matters, and so the time is checked
    scoring: bool = False  # the columns are factors, which may well rise evenly in an array
    text_as_classes: bool = False

    def __post_init__(self) -> None:
        check_choice("--missing", self.missing, ("error", "gap", "impute"))
        if self.dates is not None:
            check_choice("--dates", self.dates, DATE_ORDERS)
        parse_size(self.size)
        for flag, span in (("--period", self.period), ("--bin", self.bin)):
            if span is not None:
                seconds(flag, span)
        if self.decimal is not None:
            check_choice("--decimal", self.decimal, (".", ","))
        if self.confidence is not None and self.confidence != 0:
            check_positive("--confidence", self.confidence)

    @property
    def bin_width(self) -> float | None:
        return None if self.bin is None else seconds("--bin", self.bin)

    @property
    def tick(self) -> float | None:
        """With --bin, --period is the unit in which the file counts time."""
        return None if None in (self.bin, self.period) else seconds("--period", self.period)

    @property
    def row_period(self) -> float | None:
        return None if self.bin or self.period is None else seconds("--period", self.period)

    def with_names(self, names: Sequence[str]) -> "ReadOptions":
        """With these names in place of the columns' numbers, unless a name matches too."""

        def named(given: str) -> list[str]:
            if given in names:
                return [given]
            parts = [part.strip() for part in given.split(",")]
            by_place = [[n for at, n in enumerate(names) if fnmatchcase(str(at), p)] for p in parts]
            both = zip(parts, by_place, strict=True)
            return [n for p, own in both for n in ([p] if filter_names(names, p) else own or [p])]

        several = ("columns", "drop", "color_by")
        fields: dict[str, Any] = {
            f: [n for g in getattr(self, f) for n in named(g)] for f in several
        }
        single = (field for field in ("group", "time", "weights") if getattr(self, field))
        fields |= {field: named(getattr(self, field))[0] for field in single}
        return replace(self, **fields)

    @property
    def look(self) -> Look:
        if self.frame_shape is None:
            return Look(parse_size(self.size), 1 if self.gray else None)
        colours, height, width = self.frame_shape
        return Look((width, height), 1 if colours == 1 else 3)

    def other_files(self) -> list[Path]:
        """That are read beside the recordings."""
        names = [*self.colour_names(()), self.topology or ""]
        return [Path(name) for name in names if names_a_file(name)]

    def named_columns(self) -> dict[str, str]:
        """Under each flag, the column that it sets apart from the channels."""
        time = None if self.time == NO_TIME else self.time
        flags = {"--group": self.group, "--time": time, "--weights": self.weights}
        flags["--pivot"] = self.pivot
        return {flag: name for flag, name in flags.items() if name is not None}

    def colour_names(self, present: Collection[str]) -> list[str]:
        """What --color-by names, split at commas unless the whole is ``present`` or a file."""
        names = []
        for given in self.color_by:
            is_whole = given in present or names_a_file(given)
            names += [given] if is_whole else [part.strip() for part in given.split(",")]
        return names


def names_a_file(text: str) -> bool:
    with suppress(OSError):  # as for a name that is too long for one
        return Path(text).is_file()
    return False


def matching(label: str, flag: str, patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that match a name or a pattern such as ``d_*``, in the file's order."""
    present, found = set(names), set()
    for pattern in patterns:
        for part in [pattern] if pattern in present else map(str.strip, pattern.split(",")):
            matches = [part] if part in present else [n for n in names if fnmatchcase(n, part)]
            if not matches:
                raise InputError(
                    f"{label}: no column matches {flag} {part!r}. It has {quoted(names)}."
                )
            found.update(matches)
    return [name for name in names if name in found]
