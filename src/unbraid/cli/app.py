"""The commands' flags and help. The work is done in the modules named after them."""

import gc
import os
import re
import signal
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Annotated, Any

import typer

from unbraid._errors import InputError
from unbraid._version import __version__
from unbraid.cli import applying_flags, cpc_flags, words_flags
from unbraid.cli.common import flags
from unbraid.cli.common.flags import Force, Seed, Steps
from unbraid.cli.common.terminal import plain_messages

app = typer.Typer(
    help="Recover the hidden factors behind a recording, one factor per column, without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(applying_flags.app)
app.add_typer(cpc_flags.app, name="cpc")
app.add_typer(words_flags.app, name="words")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"unbraid {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Holds the flags that come before a command."""


@app.command()
@flags.with_reading()
def fit(
    files: flags.Files,
    output: flags.Folder,
    n_components: Annotated[
        str, typer.Option("--n-components", "-n", help="The number of factors, or auto.")
    ] = "auto",
    lag: Annotated[
        str,
        typer.Option(help="Between the halves of a pair: rows, 200ms, a range as in 1,5, or auto."),
    ] = "auto",
    smoothing: Annotated[
        str,
        typer.Option(
            help="The one width to smooth over, or a range, given as the lag is. 1 is none."
        ),
    ] = "auto",
    features: Annotated[str, typer.Option(help="levels, counts, power or auto.")] = "auto",
    window: Annotated[int, typer.Option(min=1, help="Rows seen around each row.")] = 1,
    center: Annotated[
        str, typer.Option(help="all, or recording to take away each recording's own mean.")
    ] = "all",
    runs: Annotated[
        int, typer.Option(min=1, help="Fit under so many seeds, and report the agreement.")
    ] = 1,
    color_by: Annotated[
        list[str] | None,
        typer.Option(
            help="Columns, another array, or another file at any rate, to leave out of training "
            "and to set against the factors. Repeat it, or use commas."
        ),
    ] = None,
    events: Annotated[
        Path | None,
        typer.Option(help="A table of times and conditions, for each factor's mean around them."),
    ] = None,
    around: Annotated[
        str | None, typer.Option(help="The span of that mean, as in -1s,2s.", show_default="-1s,2s")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(help="The column of each row's weight, as for a biased run.")
    ] = None,
    figures: Annotated[
        str | None, typer.Option(help="svg or pdf, to save the report's figures as files too.")
    ] = None,
    steps: Steps = None,
    loss: flags.Loss = "infonce",
    beta: Annotated[str, typer.Option(help="The exponent of the distance, or auto.")] = "auto",
    box: Annotated[bool, typer.Option("--box", help="Keep the factors within a box.")] = False,
    encoder: Annotated[
        str,
        typer.Option(help="auto, fast or linear; paper for tables; kitti or resnet18 for frames."),
    ] = "auto",
    batch_size: flags.BatchSize = None,
    device: flags.Device = "auto",
    seed: Seed = 0,
    format: Annotated[str, typer.Option(help="Of the factors: csv, parquet or npy.")] = "csv",
    resume: flags.Resume = False,
    force: Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Find the factors of recordings; write them, the model, and a report on whether they hold."""
    with plain_messages():
        apart: dict[str, Any] = {"color_by": color_by or (), "weights": weights}
        request = flags.request(reading | apart)
        settings: dict[str, Any] = {
            "n_components": _parse_count(n_components),
            "loss": loss,
            "beta": _parse_beta(beta),
            "output": "box" if box else "unbounded",
            "lag": _parse_rows("--lag", lag),
            "smoothing": _parse_rows("--smoothing", smoothing),
            "features": features,
            "window": window,
            "encoder": encoder,
            "max_steps": steps or "auto",
            "batch_size": batch_size or "auto",
            "missing": request.missing,
            "center": center,
            "device": device,
            "random_state": seed,
        }
        span = None if around is None else tuple(around.split(","))
        from unbraid.cli.fit import FitOptions, run

        run(
            FitOptions(
                files, request, settings, runs, output, format, force, resume, figures, events, span
            )
        )


@app.command()
@flags.with_reading()
def inspect(
    files: flags.Files,
    as_json: flags.Json = False,
    *,
    reading: flags.Reading,
) -> None:
    """Show what fit would read: rows, channels, recordings, and what is left out."""
    with plain_messages():
        from unbraid.cli.inspect import run

        run(files, flags.request(reading), as_json)


@app.command()
def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The folder to write.", show_default="a new unbraid-demo"
        ),
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Mix known signals nonlinearly, unmix them, and compare with FastICA."""
    with plain_messages():
        from unbraid.cli.demo import run

        run(output, steps, seed, force)


@app.command()
def evaluate(
    factors: Annotated[Path, typer.Argument(help="Estimated factors, or a folder that fit wrote.")],
    truth: Annotated[Path, typer.Argument(help="The true factors of the same rows.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The folder to write.", show_default="a new unbraid-evaluation"
        ),
    ] = None,
    key: Annotated[str | None, typer.Option(help="The array or worksheet in FACTORS.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option(help="Columns of FACTORS, by name or pattern.")
    ] = None,
    truth_key: Annotated[str | None, typer.Option(help="The same for TRUTH.")] = None,
    truth_columns: Annotated[list[str] | None, typer.Option(help="The same for TRUTH.")] = None,
    discrete: Annotated[
        list[str] | None,
        typer.Option(help="True factors that are classes.", show_default="text; up to 20 values"),
    ] = None,
    continuous: Annotated[
        list[str] | None, typer.Option(help="True factors that are not classes.")
    ] = None,
    method: Annotated[str, typer.Option(help="pearson or spearman, for the MCC.")] = "pearson",
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    force: Force = False,
    encoding: flags.Encoding = None,
    decimal: flags.Decimal = None,
) -> None:
    """Score factors against the true ones: MCC, R2, DCI, MIG and SAP, with a picture."""
    with plain_messages():
        from unbraid.cli.evaluate import Source, run

        # They concern the true factors alone if the others are a folder that fit wrote.
        text = encoding, decimal
        own = Source(factors, key, columns or [], *(() if factors.is_dir() else text))
        sources = own, Source(truth, truth_key, truth_columns or [], *text)
        kinds = {"discrete": discrete or [], "continuous": continuous or []}
        run(*sources, kinds, method, output, as_json, force)


@app.command()
def mi(
    file: Annotated[Path, typer.Argument(help="A table with a row for each sample.")],
    x: Annotated[list[str], typer.Option("--x", help="One side's columns, by name or pattern.")],
    y: Annotated[list[str], typer.Option("--y", help="The other side's.")],
    bound: Annotated[str, typer.Option(help="infonce, nwj, dv (MINE) or nce.")] = "infonce",
    time_series: Annotated[
        bool | None,
        typer.Option(
            "--time-series/--independent",
            help="Split the rows in blocks, or at random.",
            show_default="by their correlation",
        ),
    ] = None,
    steps: Steps = None,
    device: flags.Device = "auto",
    seed: Seed = 0,
    as_json: flags.Json = False,
    key: flags.Key = None,
    encoding: flags.Encoding = None,
    decimal: flags.Decimal = None,
) -> None:
    """Estimate the mutual information between two sets of columns, with its standard error."""
    with plain_messages():
        from unbraid.cli.mi import run
        from unbraid.io.read_options import ReadOptions

        text: dict[str, Any] = {"encoding": encoding, "decimal": decimal}
        request = ReadOptions(key, **text, in_order=False, scoring=True, text_as_classes=True)
        options = {"bound": bound, "max_steps": steps or "auto", "device": device}
        order = {"time_series": "auto" if time_series is None else time_series}
        run(
            file, {"--x": x, "--y": y}, request, {**options, **order, "random_state": seed}, as_json
        )


@app.command()
def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            help="table1 (with S1), table2 (with S2), table3, table4, table-s3, figure2, "
            "figure-s1, figure3, ablation, converged; cpc-digits, cpc-timit, cpc-timit-ablation, "
            "cpc-watch, cpc-fashion, cpc-text, cpc-next-sentence, cpc-corridor or "
            "cpc-minigrid."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for results and finished cells.")
    ] = Path("unbraid-results"),
    recipe: Annotated[
        str,
        typer.Option(
            help="fast: the estimator's stages. alone: one loss from random weights. "
            "paper: its Appendix C."
        ),
    ] = "fast",
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Cells with all these tags, as in cube-grid,beta=5,nce. Repeat for more."
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(min=1, help="Seeds a cell.", show_default="3, or 1 for a slow cell"),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps a cell.", show_default="the recipe's own")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cells at a time.", show_default="one a core, up to 8")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Name the cells; run none.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Run finished cells again.")] = False,
    data: Annotated[
        Path | None,
        typer.Option(
            help="KITTI Masks for table3; 3DIdent's layout for table4; the data's folder for cpc.",
            show_default="fetched for table3; a rendered stand-in for table4",
        ),
    ] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch the official data into the cache.")
    ] = False,
) -> None:
    """Reproduce a table or figure of Matthes et al. 2023, or run a small experiment with CPC."""
    with plain_messages():
        from unbraid.cli.reproduce import run

        run(name, output, recipe, only or [], seeds, steps, jobs, list_only, force, data, download)


def _parse_count(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise InputError(f"-n takes a whole number above 0, or auto; not {text!r}.")
    return text if text == "auto" else int(text)


def _parse_rows(flag: str, text: str) -> int | str | tuple[int | str, ...]:
    """The estimator reads the durations, once the period is known."""

    def end(part: str) -> int | str:
        with suppress(ValueError):
            return int(part)
        if text != "auto" and not re.fullmatch(r"\s*[\d.]\S*\s*[^\W\d]+\s*", part):
            raise InputError(
                f"{flag} takes a number of rows, a duration such as 200ms, two of those as in 1,5, "
                f"or auto; not {text!r}."
            )
        return part

    ends = tuple(map(end, text.split(",")))
    return ends[0] if len(ends) == 1 else ends


def _parse_beta(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"--beta takes a number above 0, or auto; not {text!r}.") from None


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # and not ignored
        signal.signal(signal.SIGINT, _interrupt)
    # Imports make a million objects that live to the end. At the usual thresholds, looking through
    # them for cycles takes a fifth of the start, and again at the exit.
    gc.set_threshold(200_000, 20, 20)
    try:
        app(prog_name="unbraid", windows_expand_args=False)
    finally:
        gc.freeze()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A library that is interrupted while it is imported can crash, or swallow the interrupt."""
    if any(one.f_code.co_name == "_find_and_load" for one, _ in traceback.walk_stack(frame)):
        os._exit(128 + number)
    raise KeyboardInterrupt
