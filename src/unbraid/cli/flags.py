"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from unbraid.io.request import Request

_PANEL = "Reading the files"


def _reading(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_PANEL, **more)


Files = Annotated[
    list[Path],
    typer.Argument(
        help="Recordings with a row per time step: text tables, .xlsx, Parquet, .npy, .npz, HDF5, "
        ".mat, WAV or FLAC; or videos, TIFF stacks and folders of images.",
        metavar="FILE...",
    ),
]
Key = Annotated[str | None, _reading("The array, HDF5 path or worksheet to read.")]
Lengths = Annotated[str | None, _reading("The array with the lengths of the file's recordings.")]
Columns = Annotated[
    list[str] | None,
    _reading("Channels by name or pattern, such as 'd_*'. Repeat it, or use commas."),
]
Drop = Annotated[list[str] | None, _reading("Columns to leave out, named in the same way.")]
Group = Annotated[str | None, _reading("The column that tells recordings apart.")]
Time = Annotated[
    str | None,
    _reading("The time column, or none to ignore jumps and order.", show_default="found by itself"),
]
Dates = Annotated[str | None, _reading("The order within dates: dmy, mdy or ymd.")]
Missing = Annotated[
    str | None, _reading("error, or gap to break the recording there.", show_default="error")
]
Size = Annotated[
    str | None,
    _reading("Of videos and images: the longest side, or WIDTHxHEIGHT.", show_default="64"),
]
Gray = Annotated[
    bool, typer.Option("--gray", help="Read videos and images in gray.", rich_help_panel=_PANEL)
]
Encoding = Annotated[
    str | None, _reading("Of text, such as cp1251.", show_default="Unicode or Latin-1")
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


def request(
    key: str | None,
    lengths: str | None,
    columns: list[str] | None,
    drop: list[str] | None,
    group: str | None,
    time: str | None,
    dates: str | None,
    missing: str | None,
    **more: Any,
) -> "Request":
    from unbraid.io.request import Request  # brings NumPy, which --help does not need

    patterns = columns or (), drop or ()
    return Request(key, lengths, *patterns, group, time, dates, missing or "error", **more)
