"""``unbraid transform``."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unbraid._errors import InputError
from unbraid._load import load
from unbraid.cli.inputs import as_recordings, blaming, read_inputs
from unbraid.cli.outputs import MODEL, SUMMARY, check_file
from unbraid.cli.terminal import tell
from unbraid.io.factors import SUFFIXES, write_factors
from unbraid.io.table import by_names, by_patterns


def run(
    source: Path,
    files: Sequence[Path],
    output: Path,
    key: str | None,
    lengths: str | None,
    columns: Sequence[str],
    force: bool,
) -> None:
    if output.suffix.lower() not in SUFFIXES:
        raise InputError(f"{output}: the name of the output must end in {' or '.join(SUFFIXES)}.")
    check_file(output, files, force)
    model = load(source / MODEL if source.is_dir() else source)
    if not model.shared_:
        tell("note", "The model has two modalities. Files are taken to be of the first.")
    names = getattr(model, "feature_names_in_", np.array([])).tolist() or None
    if key is None and any(file.suffix.lower() == ".npz" for file in files):
        key = _key_of_fit(source)
    choose = by_patterns(columns)
    tables = read_inputs(files, by_names(names, choose) if names else choose, key, lengths)

    found = tables[0].values.shape[1]
    if found != model.n_features_in_:
        raise InputError(
            f"{tables[0].path} has {found} channels, but the model was fitted on "
            f"{model.n_features_in_}. Give the same channels, if need be with --columns."
        )
    if (names is None) != (tables[0].channels is None):
        tell(
            "note", "Channels are matched by position: the file or the model has no names for them."
        )
    with blaming(tables):
        factors = np.concatenate(model.transform(as_recordings(tables, names)))
    output.parent.mkdir(parents=True, exist_ok=True)
    write_factors(output, factors, model.get_feature_names_out().tolist(), tables)
    print(f"Wrote {factors.shape[1]} factors of {len(factors)} rows to {output}")


def _key_of_fit(folder: Path) -> str | None:
    try:
        return json.loads((folder / SUMMARY).read_text(encoding="utf-8"))["key"]
    except (OSError, ValueError, KeyError, TypeError):
        return None  # the reader asks for --key if it needs one
