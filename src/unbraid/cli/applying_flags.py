"""The flags and help of the commands that apply a fitted model."""

from pathlib import Path
from typing import Annotated

import typer

from unbraid.cli.common import flags
from unbraid.cli.common.terminal import plain_messages

app = typer.Typer()

Run = Annotated[
    Path, typer.Argument(help="A folder that fit wrote, or a model file.", metavar="RUN")
]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="The .csv, .parquet or .npy to write.")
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
    force: flags.Force = False,
) -> None:
    """Write a model as a file that PLUMED, OpenMM or PyTorch can run without unbraid."""
    with plain_messages():
        from unbraid.cli import applying

        applying.export(run_folder, output, force)
