"""Reading EEG, MEG and EMG through MNE."""

import json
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
from unbraid.io import edf
from unbraid.io.extras import extra
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, array_sheet, parsing, time_column

BREAK = "EDGE boundary"  # MNE's own mark, where recordings are joined
UNITS = "Units of channels: "  # in a description, before those for which FIF has no code
_HEADERS = {".eeg": ".vhdr", ".vmrk": ".vhdr", ".amrk": ".ahdr", ".fdt": ".set"}
_OF_MIXED_RATES, _MOST_AT_ONCE = (*edf.SUFFIXES, ".gdf"), 2**27  # values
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
        units, stamps = units_of(path, source), _stamps(path, source, spans)
    sheet, unfit = array_sheet(label, values, source.ch_names), mne_objects.unfit_channels(source)
    places = mne_objects.electrode_places(source)
    columns = [
        replace(one, unit=unit, unfit=unfit.get(one.name), place=places.get(one.name))
        for one, unit in zip(sheet.columns, units, strict=True)
    ]
    notes = [f"{path}: {one.message}" for one in warned if _OF_DAMAGE.search(str(one.message))]
    if (n_bad := len(source.times) - sum(lengths)) > 0:
        notes.append(
            f"{path}: left out {n_bad:,} rows ({in_words(n_bad / rate)}) in spans marked bad."
        )
    notes += [f"{path}: its marks or epochs make {len(spans)} recordings."] * (len(spans) > 1)
    notes += [f"{path}: its projectors are applied."] * mne_objects.awaits_projection(source)
    return replace(
        sheet, columns=columns + stamps, lengths=lengths, stated_rate=rate, notes=notes, typed=True
    )


def units_of(path: Path, source: Any) -> list[str]:
    if path.suffix.lower() in edf.SUFFIXES:
        both = zip(edf.Edf(path).units, source.get_channel_types(), strict=True)
        return ["" if kind == "stim" else unit for unit, kind in both]
    described = json.loads((source.info["description"] or "").partition(UNITS)[2] or "{}")
    both = zip(source.ch_names, mne_objects.units(source), strict=True)
    return [str(described.get(name, unit)) for name, unit in both]


def _stamps(path: Path, source: Any, spans: list[slice]) -> list[Column]:
    if mne_objects.is_epochs(source):
        epochs = source.selection.repeat(len(source.times))
        times = time_column(np.tile(source.times, len(spans)))
        return [Column("epoch", epochs, is_index=True, beside=True), times]
    rows = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    if path.suffix.lower() in edf.SUFFIXES:
        onsets = edf.Edf(path).onsets()
        records, rows = np.divmod(rows, source.n_times // len(onsets))
        return [time_column(onsets[records] + rows / source.info["sfreq"])]
    return [time_column(source.times[0] + rows / source.info["sfreq"])]


def opened(path: Path) -> Any:
    """A `Raw`, `Epochs` or an `Evoked`. Of a recording in several files, any may be given."""
    mne, suffix = extra("mne", "eeg", path), path.suffix.lower()
    header = path.with_suffix(_HEADERS.get(suffix, path.suffix))
    if not header.exists() and suffix != ".eeg":  # which Nihon Kohden's whole files have too
        raise InputError(f"{path} needs its header {header.name} beside it. Copy that there too.")
    path = header if header.exists() else path
    try:
        with mne.utils.catch_logging(verbose="warning"):
            if suffix in edf.SUFFIXES:  # any byte is Latin-1, and the annotations are read anew
                return _annotated(mne, mne.io.read_raw(path, encoding="latin1"), edf.Edf(path))
            try:
                return mne.io.read_raw(path)
            except (TypeError, ValueError) as error:
                if "read_epochs_eeglab" in str(error):
                    return mne.read_epochs_eeglab(path)
                if ".fif" not in path.name.lower() or (kind := mne.what(path)) in (
                    "raw",
                    "unknown",
                ):
                    raise
                return _other_than_raw(mne, path, kind)
    except FileNotFoundError as error:
        raise InputError(
            f"{path} needs a file that is not there ({error}). Copy all files of the recording, "
            "under their first names."
        ) from None
    except (ImportError, RuntimeError) as error:
        if not isinstance(error, ImportError) and "pip install" not in str(error):
            raise
        raise InputError(f"{path}: MNE lacks a library for this format. {error}") from None


def _other_than_raw(mne: Any, path: Path, kind: str) -> Any:
    if kind == "epochs":
        return mne.read_epochs(path, proj=False, preload=False)
    if kind == "evoked" and len(averages := mne.read_evokeds(path, proj=False)) == 1:
        return averages[0]
    kind = "several averages" if kind == "evoked" else f"MNE's {kind!r}"
    raise InputError(f"{path} holds {kind}. Give a file with one recording, or with epochs.")


def _annotated(mne: Any, raw: Any, file: edf.Edf) -> Any:
    """MNE lays the records end to end. So each annotation is moved to its sample, and each pause
    is marked as a break."""
    onsets, rate = file.onsets(), raw.info["sfreq"]
    span = raw.n_times / rate / len(onsets)

    def place(time: float) -> float:
        record = max(0, int(onsets.searchsorted(time, side="right")) - 1)
        return record * span + min(time - onsets[record], span)

    marks = [
        (place(at), place(at + lasts) - place(at), text) for at, lasts, text in file.annotations()
    ]
    pauses = np.flatnonzero(np.abs(np.diff(onsets) - span) > 0.5 / rate) + 1
    marks += [(record * span, 0, BREAK) for record in pauses]
    starts, durations, texts = zip(*marks, strict=True) if marks else ((), (), ())
    # MNE writes the name of a channel behind the text of an annotation that concerns it alone.
    texts, channels = (
        zip(*(one.partition("@@")[::2] for one in texts), strict=True) if marks else ((), ())
    )
    own = [[name] * (name in raw.ch_names) for name in channels]
    found = mne.Annotations(starts, durations, texts, raw.info["meas_date"], own)
    return raw.set_annotations(found, emit_warning=False)


def _bytes_beside(path: Path) -> int:
    """A header is small, and its data lies in the same folder."""
    files = path.rglob("*") if path.is_dir() else path.parent.iterdir()
    return sum(file.stat().st_size for file in files if file.is_file())
