"""The flags and help of ``unbraid words``."""

from pathlib import Path
from typing import Annotated

import typer

from unbraid.cli.common import flags
from unbraid.cli.common.terminal import plain_messages

app = typer.Typer(help="Learn word vectors from text, and question them.", no_args_is_help=True)

Vectors = Annotated[
    Path,
    typer.Argument(
        help="A folder that words fit wrote, a model file or a word2vec file.", metavar="RUN"
    ),
]


@app.command()
def fit(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Plain or gzipped text, a sentence a line; or folders.",
            metavar="FILE...",
            callback=flags.expanded,
        ),
    ],
    output: flags.Folder,
    n_components: Annotated[
        int, typer.Option("--n-components", "-n", min=1, help="A vector's width.")
    ] = 100,
    objective: Annotated[str, typer.Option(help="nce, negative (sampling) or softmax.")] = "nce",
    architecture: Annotated[str, typer.Option(help="cbow or skipgram.")] = "cbow",
    window: Annotated[int, typer.Option(min=1, help="The most words on either side.")] = 5,
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the text.")] = 5,
    negatives: Annotated[int, typer.Option(min=1, help="Noise words for each true one.")] = 5,
    noise: Annotated[str, typer.Option(help="frequency or uniform.")] = "frequency",
    min_count: Annotated[int, typer.Option(min=1, help="Rarer words are left out.")] = 5,
    subsample: Annotated[float, typer.Option(help="Thin out words above this share.")] = 1e-3,
    learning_rate: Annotated[float, typer.Option(help="At the start.")] = 0.025,
    tokens: Annotated[str, typer.Option(help="words, spaces or characters.")] = "words",
    encoding: flags.Encoding = None,
    binary: Annotated[
        bool, typer.Option("--binary", help="Write vectors.bin, not vectors.txt.")
    ] = False,
    jobs: Annotated[int, typer.Option(min=1, help="Threads. Only one repeats exactly.")] = 1,
    seed: flags.Seed = 0,
    force: flags.Force = False,
) -> None:
    """Learn word vectors; write the model, and the vectors in word2vec's format."""
    with plain_messages():
        from unbraid.cli import words
        from unbraid.words import TextFiles, Word2Vec

        model = Word2Vec(
            n_components,
            objective=objective,
            architecture=architecture,
            window=window,
            epochs=epochs,
            negatives=negatives,
            noise=noise,
            min_count=min_count,
            subsample=subsample,
            learning_rate=learning_rate,
            n_jobs=jobs,
            random_state=seed,
        )
        words.fit(model, TextFiles(files, tokens=tokens, encoding=encoding), output, binary, force)


@app.command()
def similar(
    run: Vectors,
    words: Annotated[
        list[str], typer.Argument(help="Words whose vectors are added.", metavar="WORD...")
    ],
    minus: Annotated[
        list[str] | None, typer.Option(help="A word to subtract, for analogies.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many to show.")] = 10,
    as_json: flags.Json = False,
) -> None:
    """Show the nearest words, with their cosines. An analogy: king woman --minus man."""
    with plain_messages():
        from unbraid.cli.words import similar

        similar(run, words, minus or [], count, as_json)


@app.command()
def evaluate(
    run: Vectors,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Lines of two words and a rating, or of an analogy's four.", metavar="FILE..."
        ),
    ],
    as_json: flags.Json = False,
) -> None:
    """Score the vectors on rated word pairs, such as WordSim-353, or on analogies."""
    with plain_messages():
        from unbraid.cli.words import evaluate

        evaluate(run, files, as_json)
