"""The flags that several commands share."""

import os
from collections.abc import Callable, Collection
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from unbraid.io.read_options import ReadOptions

_PANEL = "Reading the files"
_IS_WINDOWS = os.name == "nt"


def _reading(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_PANEL, **more)


def expanded(paths: list[Path]) -> list[Path]:
    """Windows's shells leave *.csv to the program. Typer would expand --columns 'd_*' as well."""

    def matches(path: Path) -> list[Path]:
        if not _IS_WINDOWS or (path := path.expanduser()).exists():
            return [path]
        return sorted(Path(path.anchor).glob(str(path.relative_to(path.anchor)))) or [path]

    return [one for path in paths for one in matches(path)]


Files = Annotated[
    list[Path],
    typer.Argument(
        help="Recordings with a row per time step: text tables, .xlsx, Parquet, .npy, .npz, HDF5, "
        ".mat, WAV or FLAC; EEG and MEG, NWB, the output of Phy, suite2p, DeepLabCut and SLEAP, "
        "or molecular trajectories; or videos, TIFF stacks and folders of images.",
        metavar="FILE...",
        callback=expanded,
    ),
]
Key = Annotated[str | None, _reading("The array, HDF5 path or worksheet to read.")]
Decimal = Annotated[str | None, _reading("The decimal mark, . or , if thousands are separated.")]
Encoding = Annotated[
    str | None, _reading("Of text, such as cp1251.", show_default="Unicode or Windows-1252")
]
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
Loss = Annotated[str, typer.Option(help="infonce, nce, scl or nwj.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:1, ...")]
BatchSize = Annotated[
    int | None,
    typer.Option(min=2, help="Over all processes together.", show_default="from the data"),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with a fit that was stopped.")]
Json = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier output.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Steps = Annotated[
    int | None, typer.Option(min=1, help="The most training steps.", show_default="from the data")
]


_READING = {
    "key": Key,
    "lengths": Annotated[
        str | None, _reading("The array with the lengths of the file's recordings.")
    ],
    "columns": Annotated[
        list[str] | None,
        _reading("Channels by name or pattern, such as 'd_*'. Repeat it, or use commas."),
    ],
    "drop": Annotated[list[str] | None, _reading("Columns to leave out, named in the same way.")],
    "group": Annotated[str | None, _reading("The column that tells recordings apart.")],
    "time": Annotated[
        str | None,
        _reading(
            "The time column, or none to ignore jumps and order.", show_default="found by itself"
        ),
    ],
    "dates": Annotated[str | None, _reading("The order within dates: dmy, mdy or ymd.")],
    "missing": Annotated[
        str | None,
        _reading(
            "impute to use the cells that exist, gap to break the recording there, or error.",
            show_default="error",
        ),
    ],
    "period": Annotated[
        str | None, _reading("The time between rows, such as 20ms.", show_default="from the file")
    ],
    "bin": Annotated[
        str | None, _reading("Count spikes, or average a long table, in bins such as 50ms.")
    ],
    "pivot": Annotated[str | None, _reading("Of a long table: the column that names the sensor.")],
    "topology": Annotated[str | None, _reading("Of a trajectory: the file that names its atoms.")],
    "select": Annotated[
        str | None, _reading("The atoms whose distances are taken, such as 'name CA'.")
    ],
    "confidence": Annotated[
        float | None,
        _reading("Below it, a tracked body part is missing.", show_default="0.6; 0.2 for SLEAP"),
    ],
    "encoding": Encoding,
    "decimal": Decimal,
    "transpose": Annotated[
        bool, typer.Option("--transpose", help="Each row is a channel.", rich_help_panel=_PANEL)
    ],
    "size": Annotated[
        str | None,
        _reading("Of videos and images: the longest side, or WIDTHxHEIGHT.", show_default="64"),
    ],
    "gray": Annotated[
        bool, typer.Option("--gray", help="Read videos and images in gray.", rich_help_panel=_PANEL)
    ],
}
_SWITCHES = "gray", "transpose"
Reading = dict[str, Any]  # those flags' values, under their names
Command = Callable[..., None]


def with_reading(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the flags on reading, which it gets together as its argument ``reading``."""
    added = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=False if name in _SWITCHES else None,
            annotation=kind,
        )
        for name, kind in _READING.items()
        if name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            reading = {flag.name: given.pop(flag.name) for flag in added}
            command(**given, reading=reading)

        *own, _ = signature(command).parameters.values()
        with_flags.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        with_flags.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return with_flags

    return decorate


def request(reading: Reading) -> "ReadOptions":
    from unbraid.io.read_options import ReadOptions  # brings NumPy, which --help does not need

    return ReadOptions(**{name: value for name, value in reading.items() if value is not None})
