"""The flags and help of the commands that apply a fitted model."""

from pathlib import Path
from typing import Annotated

import typer

from unbraid._errors import InputError
from unbraid.cli.common import flags
from unbraid.cli.common.terminal import plain_messages

app = typer.Typer()

_NOT_OF_LIVE_TEXT = (
    *("key", "lengths", "columns", "drop", "period", "bin", "pivot", "topology", "select"),
    *("confidence", "size", "gray", "transpose"),
)
Run = Annotated[
    Path, typer.Argument(help="A folder that fit wrote, or a model file.", metavar="RUN")
]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="The .csv, .parquet or .npy to write.")
]
Causal = Annotated[
    bool, typer.Option("--causal", help="Take a row's factors from it and earlier rows alone.")
]


@app.command()
@flags.with_reading(without=("size", "gray"))
def transform(
    run_folder: Run,
    files: flags.Files,
    output: Output,
    scores: Annotated[
        bool, typer.Option("--scores", help="Add a score, which is low for rows unlike the fit's.")
    ] = False,
    causal: Causal = False,
    force: flags.Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Compute the factors of other recordings with a fitted model, and the angles of its rings."""
    with plain_messages():
        request = flags.request(reading)
        from unbraid.cli import applying

        applying.transform(
            applying.ApplyOptions(run_folder, files, output, request, reading["missing"], force),
            scores,
            causal,
        )


@app.command()
@flags.with_reading(without=("size", "gray"))
def remove(
    run_folder: Run,
    files: flags.Files,
    factors: Annotated[
        list[str], typer.Option(help="By their numbers from 1, as in 1,3, or by their names.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The .csv, .parquet, .npy, .fif or .edf to write."),
    ],
    force: flags.Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Write the channels without some factors, and with everything else left in."""
    with plain_messages():
        request = flags.request(reading)
        from unbraid.cli import applying

        applying.remove(
            applying.ApplyOptions(run_folder, files, output, request, reading["missing"], force),
            factors,
        )


@app.command()
def export(
    run_folder: Run,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help=".ptc or .pt for TorchScript; .pt2 for torch.export."),
    ],
    causal: Causal = False,
    force: flags.Force = False,
) -> None:
    """Write a model as a file that PLUMED, OpenMM or PyTorch can run without unbraid."""
    with plain_messages():
        from unbraid.cli import applying

        applying.export(run_folder, output, force, causal)


@app.command()
@flags.with_reading(without=_NOT_OF_LIVE_TEXT)
def watch(
    run_folder: Run,
    file: Annotated[
        Path, typer.Argument(help="A text table that is growing, or - for standard input.")
    ] = Path("-"),
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The .csv for the factors and scores. Alarms then go to standard output, and "
            "otherwise to standard error.",
            show_default="standard output",
        ),
    ] = None,
    false_alarms: Annotated[
        float, typer.Option(help="The share of ordinary rows that may raise an alarm.")
    ] = 0.01,
    threshold: Annotated[
        float | None, typer.Option(help="In place of that: the score under which a row does.")
    ] = None,
    follow: Annotated[bool, typer.Option(help="Wait for more at the end of the file.")] = True,
    force: flags.Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Follow a table as it grows: write each row's factors and score, and print alarms."""
    with plain_messages():
        request, source = flags.request(reading), None if file == Path("-") else file
        if output and output.suffix.lower() != ".csv":
            raise InputError(f"{output}: the name of the output must end in .csv.")
        from unbraid.cli.watch import WatchOptions, watch

        watch(
            WatchOptions(
                run_folder, source, output, request, false_alarms, threshold, follow, force
            )
        )
