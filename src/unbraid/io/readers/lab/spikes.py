"""Reading spike times: the folders of Phy and Kilosort, and tables with a row for each spike."""

import ast
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.data.durations import unit_in_name
from unbraid.data.spikes import Spikes, binned, bins_within, spikes_of, unit_name
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.numpy_files import mapped_array
from unbraid.io.tables.sheet import Column, Sheet, array_sheet, parsing, time_column
from unbraid.io.text import read_text

_UNIT = re.compile(r"(spike)?[\W_]*(unit|cluster|neuron|cell)s?[\W_]*(ids?|no|name)?", re.I)
_TIME = re.compile(r"(.*[\W_]|spike)?(t|times?|time_?stamps?|samples?|seconds?)([\W_].*)?", re.I)
CURATION = ("cluster_group.tsv", "cluster_groups.csv", "cluster_info.tsv", "cluster_KSLabel.tsv")


def spike_sheet(
    spikes: Spikes,
    options: ReadOptions,
    notes: list[str],
    observed: Sequence[np.ndarray] | None = None,
    invalid: np.ndarray | None = None,
) -> Sheet:
    """``observed`` is for a format that lists its units. It holds each one's intervals of time, and
    is empty if the file gives none. ``invalid`` holds the intervals in which no unit counts."""
    counts, times, note = binned(spikes, width := options.bin_width)
    assert width is not None
    notes, lengths = [*notes, note], None
    is_valid = ~overlap(times, width, np.empty((0, 2)) if invalid is None else invalid)
    if observed or not is_valid.all():
        each = [bins_within(times, width, one) for one in observed or ()] or [is_valid]
        is_known = np.column_stack(each) & is_valid[:, None]
        if not is_known.any():
            raise InputError(
                f"{spikes.label}: no bin lies within a unit's observed intervals. Give a narrower "
                "--bin."
            )
        kept = np.flatnonzero(is_known.any(1))
        counts, times, is_known = counts[kept], times[kept], is_known[kept]
        lengths = np.diff(np.flatnonzero(np.diff(kept, prepend=-2, append=-2) != 1)).tolist()
        counts = counts if is_known.all() else np.where(is_known, counts, np.float32(np.nan))
        notes.append(
            f"{spikes.label}: a unit is missing outside its observed intervals, and time that is "
            "invalid or in which none was observed is left out."
        )
    sheet = array_sheet(spikes.label, counts, spikes.units)
    columns = [replace(column, unit="spikes") for column in sheet.columns]
    return replace(
        sheet,
        columns=[*columns, time_column(times)],
        lengths=lengths,
        stated_rate=1 / width,
        notes=notes,
        typed=True,
        marks_missing=bool(observed),
        omits_silent=observed is None,
    )


def overlap(times: np.ndarray, width: float, intervals: np.ndarray) -> np.ndarray:
    """Which of the bins that begin at these times reach into an interval, whose end is open."""
    starts, stops = np.sort(intervals, axis=0).T - 1e-9
    n_begun = starts.searchsorted(times + max(0, width - 1e-8), side="right")
    return n_begun > stops.searchsorted(times, side="right")


def is_noise(label: str) -> bool:
    return label.strip().lower() == "noise"


def without_noise(every: Spikes, noise: set[str]) -> tuple[Spikes, list[str]]:
    """With a note that names those units."""
    is_kept = np.array([unit not in noise for unit in every.units], dtype=bool)
    if is_kept.all():
        return every, []
    if not is_kept.any():
        raise InputError(f"{every.label}: every unit is marked noise. Curate them again.")
    places = is_kept.cumsum() - 1

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for seconds, columns in every.parts():
            own = is_kept[columns]
            yield seconds[own], places[columns[own]]

    names = quoted(unit for unit in every.units if unit in noise)
    kept = Spikes(every.label, [unit for unit in every.units if unit not in noise], parts)
    return kept, [f"{every.label}: left out (marked noise): {names}."]


def read_phy(path: Path, options: ReadOptions) -> Sheet:
    """``path`` is the folder, or a file in it."""
    folder = path if path.is_dir() else path.parent
    sortings = [folder / name for name in ("spike_clusters.npy", "spike_templates.npy")]
    sorting = next(filter(Path.is_file, sortings), sortings[0])
    for needed in (folder / "spike_times.npy", sorting):
        if not needed.is_file():
            raise InputError(f"{folder} lacks {needed.name}. Copy the sorter's whole folder.")
    times, clusters = (mapped_array(one).ravel() for one in (folder / "spike_times.npy", sorting))
    every = spikes_of(str(folder), times, clusters, options.tick or 1 / _sample_rate(folder))
    spikes, notes = without_noise(every, _noise(folder))
    return spike_sheet(spikes, options, notes)


def _sample_rate(folder: Path) -> float:
    """params.py is parsed, never run. Line by line, as Windows paths in it are often no Python."""
    path = folder / "params.py"
    for line in reversed(read_text(path).splitlines() if path.is_file() else []):
        name, _, value = line.partition("=")
        with suppress(ValueError, SyntaxError, TypeError):
            if name.strip() == "sample_rate" and 0 < float(ast.literal_eval(value.strip())) < 1e9:
                return float(ast.literal_eval(value.strip()))
    cause = (
        f"{path} gives no plain number as" if path.is_file() else f"{folder} lacks params.py with"
    )
    raise InputError(
        f"{cause} the sample_rate. Write a line such as sample_rate = 30000 there, or give the "
        "time between samples with --period."
    )


def _noise(folder: Path) -> set[str]:
    """A cluster has the label of the first file that gives it one. A person's goes before
    Kilosort's."""
    labels: dict[str, dict[str, str]] = {"kslabel": {}, "group": {}}
    for path in filter(Path.is_file, (folder / name for name in CURATION[::-1])):
        text = re.sub(r"[;\t]", ",", read_text(path))
        with parsing(path, "Phy table"):
            table = pd.read_csv(
                io.StringIO(text), dtype=str, skipinitialspace=True, index_col=False
            ).dropna(how="all")
            table.columns = table.columns.str.strip().str.lower()
            ids = pd.to_numeric(table.filter(["cluster_id", "id", table.columns[0]]).iloc[:, 0])
            if not labels.keys() & {*table}:
                raise InputError(
                    f"{path} has no column 'group' or 'KSLabel'. Save it again in Phy."
                )
            for kind in labels.keys() & {*table}:
                own = zip(ids.astype(float), table[kind].fillna(""), strict=True)
                labels[kind] |= {unit_name(one): label for one, label in own if label.strip()}
    return {
        unit for unit, label in (labels["kslabel"] | labels["group"]).items() if is_noise(label)
    }


def spike_columns(sheet: Sheet, options: ReadOptions) -> tuple[Column, Column] | None:
    """The times and the units, if the table has a row for each spike. Without --bin that has to
    be plain from its names, or from its having just times and the ids of several units."""
    columns = [one for one in sheet.columns if one.name and one.name not in options.drop]
    units = [one for one in columns if one.name == options.pivot] or [
        one for one in columns if _UNIT.fullmatch(one.name)
    ]
    times = [one for one in columns if one.name == options.time] or [
        one for one in columns if _TIME.fullmatch(one.name)
    ]
    if options.bin is None:
        if options.columns or options.channels:  # which say that these are channels
            return None
        is_spikes = "spike" in " ".join(one.name for one in times).lower() or len(columns) == 2
        if not (is_spikes and len(units) == len(times) == 1) or options.group:
            return _by_values(columns) if len(columns) == 2 else None
    elif len(columns) == 2 and len(units + times) == 1:
        other = [one for one in columns if one is not (units + times)[0]]
        units, times = units or other, times or other
    elif len(columns) == 2 and not units + times:
        times = sorted(columns, key=lambda one: len(pd.unique(one.values)))
        units, times = times[:1], times[1:]
    return (times[0], units[0]) if len(times) == len(units) == 1 and times[0].is_numeric else None


def _by_values(columns: list[Column]) -> tuple[Column, Column] | None:
    """Times that rise as unevenly as spikes come, beside whole numbers that do not persist."""
    for times, units in (columns, columns[::-1]):
        if times.is_numeric and units.is_numeric and len(times.values) >= 100:
            steps, ids = np.diff(times.values[:10_000].astype(float)), units.values[:10_000]
            are_ids = (ids == np.rint(ids)).all() and 1 < len(set(ids)) < len(ids) / 4
            if are_ids and (steps > 0).mean() > 0.9:
                low, high = np.quantile(steps, [0.25, 0.75])
                is_fleeting = abs(np.corrcoef(ids[1:], ids[:-1])[0, 1]) < 0.3
                if high > 2.5 * low and (is_fleeting or (steps < 0).sum() == len(set(ids)) - 1):
                    return times, units
    return None


def from_spike_table(sheet: Sheet, times: Column, units: Column, options: ReadOptions) -> Sheet:
    for column in (times, units):
        if (absent := column.blanks()).any():
            raise InputError(
                f"{sheet.place(int(absent.argmax()), column.name)}: the spike has no "
                f"{'time' if column is times else 'unit'}. Correct or remove the row."
            )
    tick, notes = options.tick or unit_in_name(times.name), [*sheet.notes]
    if tick is None and options.bin is not None:
        if "sample" in times.name.lower() or (times.values == np.rint(times.values)).all():
            raise InputError(
                f"{sheet.label}: the times in {times.name!r} are whole numbers, and name no unit. "
                "Give the time between two of them with --period, such as 1ms or 33.3333us."
            )
        notes.append(
            f"{sheet.label}: {times.name!r} is taken to be in seconds. If it is not, give its "
            "unit with --period, such as 1ms."
        )
    return spike_sheet(
        spikes_of(sheet.label, times.values, units.values, tick or 1), options, notes
    )
