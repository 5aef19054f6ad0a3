"""``unbraid words``."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.cli.common.outputs import MODEL, check_folder
from unbraid.cli.common.terminal import SECONDS_BETWEEN_LINES, show, tell
from unbraid.io.atomic import write_all
from unbraid.words import TextFiles, Word2Vec
from unbraid.words._model import Settings
from unbraid.words._vectors import vector_bytes


def fit(model: Word2Vec, corpus: TextFiles, folder: Path, binary: bool, force: bool) -> None:
    name = "vectors.bin" if binary else "vectors.txt"
    Settings.checked(model.get_params())  # here, or the files would get the blame
    check_folder(folder, (MODEL, name), corpus.paths, force)
    due = time.monotonic() + SECONDS_BETWEEN_LINES

    def display(pace: Any) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            tell("training", f"{pace.step / pace.total:.0%}")

    try:
        model.fit(corpus, progress=display)
    except InputError as error:
        if any(str(path) in str(error) for path in corpus.paths):
            raise
        raise InputError(f"{quoted(corpus.paths, 3)}: {error}") from None
    from unbraid.io.models.file import model_bytes

    vectors = vector_bytes(list(model.vocabulary_), model.vectors_, binary)
    write_all(folder, {MODEL: model_bytes(model._saved()), name: lambda f: f.writelines(vectors)})
    show(f"Wrote {MODEL} and {name}, with {len(model.vocabulary_):,} words, in {folder}")


def similar(run: Path, words: list[str], minus: list[str], count: int, as_json: bool) -> None:
    found = _opened(run).similar(words, minus=minus, count=count)
    lines = (f"{cosine:6.3f}  {word}" for word, cosine in found)
    show(json.dumps(dict(found)) if as_json else "\n".join(lines))


def evaluate(run: Path, files: Sequence[Path], as_json: bool) -> None:
    model = _opened(run)
    found = {str(path): model.evaluate(path) for path in files}
    if as_json:
        show(json.dumps({name: one._asdict() for name, one in found.items()}))
        return
    for name, (measure, score, used, total) in found.items():
        show(f"{name}: {measure} {score:.3f}, on the {used} of {total} lines whose words are known")


def _opened(run: Path) -> Word2Vec:
    path = run / MODEL if run.is_dir() else run
    with path.open("rb") as file:
        is_model = file.read(9)[6:] == b"\0\0{"  # safetensors: a length in 8 bytes, then JSON
    if not is_model:
        return Word2Vec.from_word2vec(path)
    from unbraid._load import load_as

    return load_as("Word2Vec", path)
