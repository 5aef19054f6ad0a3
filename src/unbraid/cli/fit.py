"""``unbraid fit``."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._version import __version__
from unbraid.cli.inputs import as_recordings, blaming, read_inputs
from unbraid.cli.outputs import FACTORS, MODEL, REPORT, SUMMARY, check_folder
from unbraid.cli.terminal import progress_display, recorded_warnings
from unbraid.io.atomic import write_text
from unbraid.io.table import Table, by_patterns

WRITTEN = (MODEL, FACTORS, SUMMARY, REPORT)


def run(
    files: Sequence[Path],
    folder: Path,
    key: str | None,
    lengths: str | None,
    columns: Sequence[str],
    settings: dict[str, Any],
    force: bool,
) -> None:
    check_folder(folder, WRITTEN, files, force)
    tables = read_inputs(files, by_patterns(columns), key, lengths)
    # Only now, so that a wrong path or a bad file is reported without the wait for torch.
    from unbraid.ica import ContrastiveICA
    from unbraid.ica._settings import check_settings
    from unbraid.io.factors import write_factors
    from unbraid.report.page import render

    model, recordings = ContrastiveICA(**settings), as_recordings(tables, tables[0].channels)
    check_settings(model.get_params())  # here, or the files would get the blame
    with blaming(tables), recorded_warnings() as warned, progress_display() as show:
        factors = np.concatenate(model.fit_transform(recordings, progress=show))
    summary = _summarise(model, settings, tables, warned)

    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / MODEL)  # first, as the rest can be made again from it
    write_factors(folder / FACTORS, factors, model.get_feature_names_out().tolist(), tables)
    write_text(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
    sizes = [len(recording) for recording in recordings]
    write_text(folder / REPORT, render(summary, factors, sizes, model.history_))
    kind = "linear " if model.linear_ else ""
    print(
        f"{model.n_components_} {kind}factors of {len(factors)} rows, with "
        f"{model.held_out_bits_:.2f} bits above chance on held-out time."
    )
    print(f"Wrote {', '.join(WRITTEN)} in {folder}")


def _summarise(
    model: Any, settings: dict[str, Any], tables: Sequence[Table], warned: list[str]
) -> dict[str, Any]:
    names = model.get_feature_names_out()
    return {
        "version": __version__,
        "files": [str(table.path) for table in tables],
        "key": next((table.key for table in tables if table.key), None),
        "rows": sum(len(table.values) for table in tables),
        "recordings": sum(len(table.recordings()) for table in tables),
        "n_channels": model.n_features_in_,
        "channels": tables[0].channels,
        "settings": settings,
        "factors": [{"name": n, "beta": b} for n, b in zip(names, model.beta_, strict=True)],
        "held_out_bits": model.held_out_bits_,
        "linear": model.linear_,
        "steps": model.n_steps_,
        "batch_size": model.batch_size_,
        "weight_decay": model.weight_decay_,
        "notes": [note for table in tables for note in table.notes] + warned,
    }
