"""What the user has said about how to read the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from unbraid._checks import check_choice, quoted
from unbraid._errors import InputError
from unbraid.io.framing import Look, parse_size

NO_TIME = "none"
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Request:
    """Down to ``gray``, the fields are the flags of the same names."""

    key: str | None = None
    lengths: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    dates: str | None = None
    missing: str = "error"
    color_by: str | None = None
    size: str | None = None
    gray: bool = False
    frame_shape: tuple[int, ...] | None = None  # a model's, to which videos and images are brought
    channels: Sequence[str] | None = None  # a model's, to be picked from a file that has names
    optional: frozenset[str] = frozenset()  # columns named by an earlier run, which may be absent
    in_order: bool = True  # whether the order of the rows matters, and so the time is checked
    scoring: bool = False  # the columns are factors, which may well rise evenly in an array
    text_as_classes: bool = False

    def __post_init__(self) -> None:
        check_choice("--missing", self.missing, ("error", "gap"))
        if self.dates is not None:
            check_choice("--dates", self.dates, DATE_ORDERS)
        parse_size(self.size)

    @property
    def look(self) -> Look:
        if self.frame_shape is None:
            return Look(parse_size(self.size), 1 if self.gray else None)
        colours, height, width = self.frame_shape
        return Look((width, height), 1 if colours == 1 else 3)

    def named_columns(self) -> dict[str, str]:
        """Under each flag, the column that it sets apart from the channels."""
        time = None if self.time == NO_TIME else self.time
        flags = {"--group": self.group, "--time": time, "--color-by": self.color_by}
        return {flag: name for flag, name in flags.items() if name is not None}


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
