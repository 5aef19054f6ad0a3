"""Writing cleaned channels as FIF, EDF or BDF. A file is kept only if it reads back rightly."""

import json
import tempfile
import warnings
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from unbraid._errors import InputError
from unbraid.data import mne_objects
from unbraid.io import edf
from unbraid.io.extras import extra
from unbraid.io.files import FileRecordings
from unbraid.io.formats import EEG, format_of
from unbraid.io.readers.lab.eeg import BREAK, UNITS, opened, units_of

FORMATS = ("fif", "edf", "bdf")
_PADDING = "BAD_ACQ_SKIP"  # MNE's mark for samples that were never recorded
_EXACT, _ROUNDED = 1e-6, 1e-3  # of a channel's largest value, if it is copied or cleaned


def check_writable(output: Path, data: FileRecordings) -> None:
    extra("mne", "eeg", output)
    source, suffix = data.tables[0].path, output.suffix.lower()
    if len(data.tables) > 1:
        raise InputError(f"{output} can hold one recording. Give one file at a time.")
    if data.period is None:
        raise InputError(f"{output} needs the time between rows. Give it with --period.")
    if source.suffix.lower() == suffix:
        return
    if suffix == ".bdf":
        raise InputError(f"{output}: BDF is written only as a copy of a BDF file. Write FIF.")
    if source.suffix.lower() in edf.SUFFIXES and not edf.Edf(source).has_one_rate:
        raise InputError(
            f"{source} has channels of several rates, which {output} would not keep. Write "
            f"{source.suffix[1:].upper()}."
        )
    if suffix == ".edf":
        extra("edfio", "eeg", output)


def write_eeg(output: Path, data: FileRecordings, values: np.ndarray) -> None:
    """``values`` are in the order of the recordings. Of a file that MNE has read, all else is kept:
    the other channels, the marks, and the spans marked bad."""
    (table,), mne, suffix = data.tables, extra("mne", "eeg", output), output.suffix.lower()
    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder,
        warnings.catch_warnings(action="ignore"),  # of names, and of what the check below finds
        mne.use_log_level("error"),
    ):
        if format_of(table.path) == EEG:
            source = opened(table.path)
            units, every = (
                units_of(table.path, source),
                mne_objects.over_all_samples(source, values),
            )
            cleaned = mne_objects.with_channels(source, table.labels, every)
        else:
            units, cleaned = table.units, _as_raw(mne, data, values)
        draft = Path(folder, output.name)
        try:
            if suffix == ".fif":
                _save_fif(draft, cleaned, units)
            elif suffix == table.path.suffix.lower():
                own = [at for at, name in enumerate(source.ch_names) if name in table.labels]
                changes = cleaned.get_data(own) - source.load_data().get_data(own)
                edf.Edf(table.path).copy_changed(draft, dict(zip(own, changes, strict=True)))
            else:
                _save_edf(draft, cleaned, units)
                _check_values(draft, cleaned, table.labels)
            _check_facts(draft, cleaned, units)
        except (ValueError, RuntimeError, TypeError) as error:
            remedy = "CSV or Parquet" if suffix == ".fif" else "FIF"
            raise InputError(
                f"{output} cannot hold this recording: {error}. Write {remedy}."
            ) from None
        parts = {part: output.with_name(part.name) for part in Path(folder).iterdir()}
        for place in parts.values():  # a FIF of over 2 GB comes in several
            if place != output and place.exists():
                raise InputError(f"{output} needs {place} too, which exists. Choose another name.")
        for part, place in parts.items():
            part.replace(place)


def _as_raw(mne: Any, data: FileRecordings, values: np.ndarray) -> Any:
    info = mne.create_info(data.tables[0].labels, rate := 1 / (data.period or 1), "misc")
    breaks = mne.Annotations(np.cumsum(data.lengths)[:-1] / rate, 0, BREAK)
    return mne.io.RawArray(values.T, info).set_annotations(breaks)


def _save_fif(draft: Path, cleaned: Any, units: list[str]) -> None:
    others = {}
    for channel, coded, unit in zip(
        cleaned.info["chs"], mne_objects.units(cleaned), units, strict=True
    ):
        channel.update(cal=1.0, range=1.0)  # which would be rounded to single precision
        if coded != unit:
            channel["unit"] = mne_objects.UNIT_CODES.get(unit, -1)
        if unit and unit not in mne_objects.UNIT_CODES:
            others[channel["ch_name"]] = unit
    if others:
        earlier = (cleaned.info["description"] or "").partition(UNITS)[0]
        cleaned.info["description"] = f"{earlier.strip()} {UNITS}{json.dumps(others)}".strip()
    cleaned.save(draft) if mne_objects.is_evoked(cleaned) else cleaned.save(draft, fmt="double")


def _save_edf(draft: Path, cleaned: Any, units: list[str]) -> None:
    """The last record is filled up, and the filling is marked."""
    if mne_objects.is_epochs(cleaned) or mne_objects.is_evoked(cleaned):
        raise ValueError("it has no epochs or averages")
    if not np.isfinite(values := cleaned.get_data()).all():
        raise ValueError("it has no missing values")
    edfio, rate = extra("edfio", "eeg", draft), Fraction(cleaned.info["sfreq"]).limit_denominator()
    values = np.pad(values, [(0, 0), (0, padding := -cleaned.n_times % rate.numerator)], "edge")
    signals = [
        edfio.EdfSignal(
            one, float(rate), label=name, physical_dimension=unit, physical_range=_range_of(one)
        )
        for name, own, row in zip(cleaned.ch_names, units, values, strict=True)
        for unit, one in [("uV", 1e6 * row) if own == "V" else (own, row)]
    ]
    marks = [
        edfio.EdfAnnotation(
            one["onset"] - cleaned.first_time, one["duration"], one["description"] + to
        )
        for one in cleaned.annotations
        for to in [f"@@{name}" for name in one.get("ch_names", ())] or [""]
    ]
    marks += [
        edfio.EdfAnnotation(float(cleaned.n_times / rate), float(padding / rate), _PADDING)
    ] * bool(padding)
    file = edfio.Edf(signals, data_record_duration=rate.denominator, annotations=marks)
    if (began := cleaned.info["meas_date"]) and 1985 <= began.year < 2085:  # EDF knows no others
        file.startdate, file.starttime = began.date(), began.time().replace(microsecond=0)
    file.write(draft)


def _range_of(values: np.ndarray) -> tuple[float, float] | None:
    """One whose 16 bits hit every value, if the values are whole multiples of some step, as codes
    and a recorder's samples are. Otherwise edfio takes the values' own range."""
    gaps, tolerance = np.diff(np.unique(values)), _EXACT * np.abs(values).max()
    for step in (1.0, float(f"{gaps.min(initial=np.inf):.6g}")) if len(gaps) else (1.0,):
        digits = np.rint(values / step)
        if np.ptp(digits) < 2**16 and (np.abs(digits * step - values) <= tolerance).all():
            least = np.clip(-(2**15), digits.max() - 2**16 + 1, digits.min())
            low, high = round(least * step, 9), round((least + 2**16 - 1) * step, 9)
            return (low, high) if low <= values.min() and values.max() <= high else None
    return None


def _check_facts(draft: Path, cleaned: Any, units: list[str]) -> None:
    back = opened(draft)

    def facts(source: Any, own_units: list[str]) -> dict[str, Any]:
        return {
            "names of the channels": source.ch_names,
            "rate": np.float32(source.info["sfreq"]),
            "units": own_units,
            "breaks": mne_objects.good_spans(draft.name, source),
            "marks of bad and trigger channels": mne_objects.unfit_channels(source).keys(),
            "projectors": mne_objects.awaits_projection(source),
        }

    found = facts(back, units_of(draft, back))
    for name, expected in facts(cleaned, units).items():
        if found[name] != expected:
            raise ValueError(f"the {name} would change")


def _check_values(draft: Path, cleaned: Any, changed: list[str]) -> None:
    """Of a new EDF. FIF has the very numbers, and so has a copy wherever it was not changed."""
    found = opened(draft).get_data(stop=cleaned.n_times)
    for name, ours, theirs in zip(cleaned.ch_names, cleaned.get_data(), found, strict=True):
        bound = np.abs(ours).max() * (_ROUNDED if name in changed else _EXACT)
        if np.abs(ours - theirs).max() > bound:
            raise ValueError(f"the values of {name!r} would change")
