"""Writing cleaned channels as FIF or EDF, through MNE."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid.data import mne_objects
from unbraid.io.extras import extra
from unbraid.io.files import FileRecordings
from unbraid.io.formats import EEG, format_of
from unbraid.io.readers.lab.eeg import opened

FORMATS = ("fif", "edf")


def check_writable(output: Path, data: FileRecordings) -> None:
    extra("mne", "eeg", output)
    if len(data.tables) > 1:
        raise InputError(f"{output} can hold one recording. Give one file at a time.")
    if data.period is None:
        raise InputError(f"{output} needs the time between rows. Give it with --period.")
    if output.suffix.lower() == ".edf":
        extra("edfio", "eeg", output)
        if data.tables[0].n_missing:
            raise InputError(f"{output}: EDF cannot hold missing values. Write FIF or CSV.")


def write_eeg(output: Path, data: FileRecordings, values: np.ndarray) -> None:
    """Of a file that MNE has read, all else is kept: the other channels, the marks, and the spans
    marked bad."""
    (table,), mne = data.tables, extra("mne", "eeg", output)
    if format_of(table.path) == EEG:
        source = opened(table.path)
        every = mne_objects.over_all_samples(source, values)
        cleaned = mne_objects.with_channels(source, table.labels, every)
    else:
        info = mne.create_info(table.labels, 1 / (data.period or 1), "misc")
        cleaned = mne.io.RawArray(values.T, info, verbose="error")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
        _save(cleaned, Path(folder, output.name), output)
        for part in Path(folder).iterdir():  # a FIF of over 2 GB comes in several
            part.replace(output.with_name(part.name))


def _save(cleaned: Any, draft: Path, output: Path) -> None:
    try:
        if output.suffix.lower() == ".fif":
            cleaned.save(draft, verbose="error")
        else:
            cleaned.export(draft, "edf", physical_range="channelwise", verbose="error")
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{output} cannot hold this recording ({error}). Write FIF or CSV."
        ) from None
