"""The flags and help of ``unbraid cpc``."""

from pathlib import Path
from typing import Annotated

import typer

from unbraid.cli.common import flags
from unbraid.cli.common.terminal import plain_messages

app = typer.Typer(
    help="Learn features of audio, series, images or text by Contrastive Predictive Coding.",
    no_args_is_help=True,
)

Run = Annotated[
    Path, typer.Argument(help="A folder that cpc fit wrote, or a model file.", metavar="RUN")
]
Files = Annotated[
    list[Path],
    typer.Argument(help="Files, or folders to search.", metavar="FILE...", callback=flags.expanded),
]
_LABELS = "A table with the columns file and label, and optionally group and test."
Lines = Annotated[bool, typer.Option("--lines", help="Of text: each line is one sentence.")]
Vectors = Annotated[
    Path | None, typer.Option(help="Of text: a word2vec file, through which unseen words come in.")
]


@app.command()
@flags.with_reading(without=("missing", "size", "gray", "period"))
def fit(
    files: Files,
    output: flags.Folder,
    modality: Annotated[
        str | None, typer.Option(help="audio, series, image or text.", show_default="by the files")
    ] = None,
    preset: Annotated[
        str, typer.Option(help="auto, or paper for the published networks.")
    ] = "auto",
    front_end: Annotated[str, typer.Option(help="Of audio: auto, waveform or log-mel.")] = "auto",
    sample_rate: Annotated[
        int | None, typer.Option(help="Of audio.", show_default="the lowest, up to 16000")
    ] = None,
    loss: flags.Loss = "infonce",
    negatives: Annotated[
        str, typer.Option(help="Where they come from: auto, batch, sequence, mixed or group.")
    ] = "auto",
    steps_ahead: Annotated[int | None, typer.Option(min=1, show_default="the preset's")] = None,
    labels: Annotated[
        Path | None, typer.Option(help=f"{_LABELS} Test items are left out, and probed at the end.")
    ] = None,
    lines: Lines = False,
    word_vectors: Vectors = None,
    steps: flags.Steps = None,
    batch_size: flags.BatchSize = None,
    device: flags.Device = "auto",
    seed: flags.Seed = 0,
    resume: flags.Resume = False,
    force: flags.Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Train on unlabelled files; write the model, and how well it predicts each step ahead."""
    with plain_messages():
        from unbraid.cli import cpc

        request = flags.request(reading)
        settings = {
            "modality": modality,
            "preset": preset,
            "front_end": front_end,
            "sample_rate": sample_rate,
            "loss": loss,
            "negatives": negatives,
            "steps_ahead": steps_ahead or "auto",
            "max_steps": steps or "auto",
            "batch_size": batch_size or "auto",
            "device": device,
            "random_state": seed,
        }
        source = cpc.Source(files, request, lines)
        cpc.fit(source, settings, labels, word_vectors, output, force, resume)


@app.command()
@flags.with_reading(without=("missing", "size", "gray", "period"))
def transform(
    run: Run,
    files: Files,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .csv, .parquet, .npy or .npz.")
    ],
    features: Annotated[str, typer.Option(help="context, encoding or both.")] = "context",
    pool: Annotated[bool, typer.Option("--pool", help="One row for each item: its mean.")] = False,
    lines: Lines = False,
    word_vectors: Vectors = None,
    force: flags.Force = False,
    *,
    reading: flags.Reading,
) -> None:
    """Write the features of files, by frame or pooled."""
    with plain_messages():
        from unbraid.cli import cpc

        request = flags.request(reading)
        source = cpc.Source(files, request, lines)
        cpc.transform(run, source, word_vectors, features, pool, output, force)


@app.command()
@flags.with_reading(without=("missing", "size", "gray", "period"))
def probe(
    run: Run,
    files: Files,
    labels: Annotated[Path, typer.Option(help=_LABELS)],
    features: Annotated[str, typer.Option(help="auto, context, encoding or both.")] = "auto",
    as_json: flags.Json = False,
    lines: Lines = False,
    word_vectors: Vectors = None,
    *,
    reading: flags.Reading,
) -> None:
    """Score a linear probe on the features, beside the untrained network and the usual baseline."""
    with plain_messages():
        from unbraid.cli import cpc

        request = flags.request(reading)
        cpc.probe(
            run,
            cpc.Source(files, request, lines),
            word_vectors,
            labels,
            features,
            as_json,
        )
