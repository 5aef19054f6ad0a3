"""``unbraid cpc``."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unbraid import plots
from unbraid._checks import check_choice
from unbraid._errors import InputError
from unbraid._load import load_as
from unbraid.cli.common import resuming, world
from unbraid.cli.common.outputs import (
    MODEL,
    SUMMARY,
    check_file,
    check_no_input,
    check_run_folder,
    tidy,
)
from unbraid.cli.common.terminal import progress_display, recorded_warnings, show, tell
from unbraid.cli.cpc_inputs import Source, digest, only, top_folders
from unbraid.cpc import CPC, _probes, _saving
from unbraid.cpc._feature_files import FORMATS, write_features
from unbraid.cpc._features import OUTPUTS
from unbraid.cpc._labels import Labels, read_labels
from unbraid.cpc._modality import Items
from unbraid.cpc._rivals import compare, extractor
from unbraid.io.atomic import encoded, replacing, write_all
from unbraid.io.models.file import model_bytes
from unbraid.training import Callbacks
from unbraid.words._vectors import read_vectors

PICTURE = "prediction.png"
WRITTEN = (MODEL, PICTURE, SUMMARY)


def fit(
    source: Source,
    settings: dict[str, Any],
    labels: Path | None,
    vectors: Path | None,
    folder: Path,
    force: bool,
    resume: bool,
) -> None:
    if world.rank() == 0:
        check_run_folder(
            folder, WRITTEN, [*source.files, *filter(None, [labels, vectors])], force, resume
        )
    settings["modality"] = settings["modality"] or source.modality()
    model = CPC(**settings)
    modality = model._new_modality()
    if vectors and model.modality != "text":
        raise InputError("--word-vectors is for text. Leave it out.")
    table = vectors and read_vectors(vectors)
    everything = modality.read(source.entries(model.modality, False, labels), model.get_params())
    known = _labels(labels, everything) if labels else Labels(None, None, None, [])
    if known.labels:  # so that labels which cannot be probed are an error before training
        _probes.targets(known.labels, known.test, known.groups, np.ones(len(known.labels), int))
    kept = ~np.array(known.test or [False] * len(everything.names))
    if not kept.any():
        raise InputError(f"{labels} marks every item as test, so none is left to train on.")
    items, groups = only(everything, kept), None
    if model.negatives == "group":
        groups = np.array(known.groups or top_folders(everything.names, source.files))[
            kept
        ].tolist()
    identity = resuming.identity(digest(items, groups), settings)

    with ExitStack() as around_writing:
        with world.joined(settings["device"]):
            checkpoint = resuming.start(folder, WRITTEN, identity, force, resume)
            if checkpoint is None:
                return
            around_writing.enter_context(resuming.kept(checkpoint))
            with recorded_warnings() as warned, progress_display() as display:
                model._fit(modality, items, groups, Callbacks(display, checkpoint))
        if not checkpoint.is_writer:
            return
        if table:
            model.add_words(table)
        summary = {"settings": settings, "items": len(items.names), "too_short": model.too_short_}
        summary |= {"steps_ahead": model.steps_ahead_.reset_index().to_dict("records")}
        summary |= {"warnings": warned, "identity": identity}
        if known.labels:
            (scores,) = compare(model, everything, [known.labels], known.test, known.groups)
            summary["probe"] = scores.to_dict()
        text = encoded(json.dumps(summary, indent=2) + "\n")
        write_all(
            folder,
            {MODEL: model_bytes(_saving.to_saved(model)), PICTURE: _picture(model), SUMMARY: text},
        )
        tidy(folder, WRITTEN)
    table = model.steps_ahead_.reset_index().round(3).to_string(index=False)
    show(f"On held-out {modality.noun}:\n{table}")
    if known.labels:
        show(_scores_text(scores, known))
    show(f"Wrote {', '.join(WRITTEN)} in {folder}")


def transform(
    run: Path,
    source: Source,
    vectors: Path | None,
    features: str,
    pool: bool,
    output: Path,
    force: bool,
) -> None:
    kind = output.suffix.lower()[1:]
    if kind not in FORMATS:
        raise InputError(f"{output}: the name of the output must end in .{', .'.join(FORMATS)}.")
    check_choice("--features", features, OUTPUTS)
    check_file(output, [*source.files, *filter(None, [vectors]), run, run / MODEL], force)
    model, items = _model_and_items(run, source, vectors, None)
    check_no_input(output, source.paths(model.modality))

    def each() -> Any:  # a few at a time, so that memory does not grow with the files
        for rows in np.array_split(np.arange(len(items.names)), -(-len(items.names) // 256)):
            some = only(items, np.isin(np.arange(len(items.names)), rows))
            yield from extractor(model, model._network, features)(some, pool)

    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as file:
        write_features(file, kind, items.names, each())
    show(f"Wrote the features of {len(items.names)} {model._modality.noun} to {output}")


def probe(
    run: Path, source: Source, vectors: Path | None, labels: Path, features: str, as_json: bool
) -> None:
    check_choice("--features", features, ("auto", *OUTPUTS))
    model, items = _model_and_items(run, source, vectors, labels)
    known = _labels(labels, items)
    if not known.labels:
        raise InputError(f"{labels} has no column 'label' to probe for. Add one.")
    (scores,) = compare(model, items, [known.labels], known.test, known.groups, features)
    show(json.dumps(scores.to_dict()) if as_json else _scores_text(scores, known))


def _model_and_items(
    run: Path, source: Source, vectors: Path | None, labels: Path | None
) -> tuple[CPC, Items]:
    model = load_as("CPC", run / MODEL if run.is_dir() else run)
    if vectors:
        model.add_words(vectors)
    return model, model._read(source.entries(model.modality, True, labels))


def _labels(path: Path, items: Items) -> Labels:
    known = read_labels(path, items.names)
    for note in known.notes:
        tell("note", note)
    return known


def _scores_text(scores: pd.Series, known: Labels) -> str:
    how = "on the test items" if known.test else "by cross-validation"
    lines: Sequence[str] = [f"  {name:20}{100 * score:6.1f}" for name, score in scores.items()]
    return "\n".join([f"Accuracy of a linear probe {how}, in percent:", *lines])


def _picture(model: CPC) -> bytes:
    figure, file = Figure((8, 3), dpi=110, layout="constrained"), BytesIO()
    for measure, ax in zip(("accuracy", "nats"), figure.subplots(1, 2), strict=True):
        plots.prediction(model, measure, ax=ax)
    figure.savefig(file, format="png")
    return file.getvalue()
