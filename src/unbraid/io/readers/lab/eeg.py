"""Reading EEG, MEG and EMG through MNE."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid._limits import check_channels, check_declared
from unbraid.data import mne_objects
from unbraid.data.durations import in_words
from unbraid.io.extras import extra
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, array_sheet, parsing, time_column

_HEADERS = {".eeg": ".vhdr", ".vmrk": ".vhdr", ".amrk": ".ahdr", ".fdt": ".set"}
_OF_MIXED_RATES, _MOST_AT_ONCE = (".edf", ".bdf", ".gdf"), 2**27  # values
# Of MNE's warnings, those that say that data or marks are not what the file declares.
_OF_DAMAGE = re.compile(r"does not match|truncat|discontinu|marker ?file|not found", re.IGNORECASE)


def read_eeg(path: Path, options: ReadOptions) -> Sheet:
    label = str(path)
    with parsing(path, f"{path.suffix} recording"), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        source = opened(path)
        spans, rate = mne_objects.good_spans(label, source), source.info["sfreq"]
        lengths, width = [span.stop - span.start for span in spans], len(source.ch_names)
        check_channels(label, width)
        check_declared(label, (sum(lengths), width), 1, _bytes_beside(path), on_disk=True)
        # Channels of a lower rate are resampled as they are read, which leaves seams between parts.
        if path.suffix.lower() in _OF_MIXED_RATES and source.n_times * width <= _MOST_AT_ONCE:
            source.load_data(verbose="error")
        values = mne_objects.samples(source, spans, list(range(width)))
    sheet, unfit = array_sheet(label, values, source.ch_names), mne_objects.unfit_channels(source)
    both = zip(sheet.columns, mne_objects.units(source), strict=True)
    places = mne_objects.electrode_places(source)
    columns = [
        replace(one, unit=unit, unfit=unfit.get(one.name), place=places.get(one.name))
        for one, unit in both
    ]
    notes = [f"{path}: {one.message}" for one in warned if _OF_DAMAGE.search(str(one.message))]
    if mne_objects.is_epochs(source):
        epochs = Column("epoch", source.selection.repeat(lengths), is_index=True, beside=True)
        stamps = [epochs, time_column(np.tile(source.times, len(spans)))]
    else:
        stamps = [time_column(np.concatenate([np.arange(s.start, s.stop) / rate for s in spans]))]
        if n_bad := source.n_times - sum(lengths):
            span = in_words(n_bad / rate)
            notes.append(f"{path}: left out {n_bad:,} rows ({span}) in spans marked bad.")
    notes += [f"{path}: its marks or epochs make {len(spans)} recordings."] * (len(spans) > 1)
    return replace(
        sheet, columns=columns + stamps, lengths=lengths, stated_rate=rate, notes=notes, typed=True
    )


def opened(path: Path) -> Any:
    """A `Raw`, or `Epochs`. Of a recording in several files, any may be given."""
    mne, suffix = extra("mne", "eeg", path), path.suffix.lower()
    header = path.with_suffix(_HEADERS.get(suffix, path.suffix))
    if not header.exists() and suffix != ".eeg":  # which Nihon Kohden's whole files have too
        raise InputError(f"{path} needs its header {header.name} beside it. Copy that there too.")
    path = header if header.exists() else path
    try:
        with mne.utils.catch_logging(verbose="warning"):
            if re.search(r"[-_]epo\.fif(\.gz)?$", path.name):
                return mne.read_epochs(path, preload=False)
            try:
                return mne.io.read_raw(path)
            except TypeError as error:
                if "read_epochs_eeglab" not in str(error):
                    raise
                return mne.read_epochs_eeglab(path)
    except FileNotFoundError as error:
        raise InputError(
            f"{path} needs a file that is not there ({error}). Copy all files of the recording, "
            "under their first names."
        ) from None
    except (ImportError, RuntimeError) as error:
        if not isinstance(error, ImportError) and "pip install" not in str(error):
            raise
        raise InputError(f"{path}: MNE lacks a library for this format. {error}") from None


def _bytes_beside(path: Path) -> int:
    """A header is small, and its data lies in the same folder."""
    files = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    return sum(file.stat().st_size for file in files if file.is_file())
