"""Reading files as recordings."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.data import Recordings
from unbraid.data.aligning import Alignment
from unbraid.data.arrays import split_at
from unbraid.data.sessions import all_channels, under_channels
from unbraid.io.files import FileRecordings
from unbraid.io.folders import Location
from unbraid.io.formats import OF_SOME_FORMATS, check_flags, format_of
from unbraid.io.read_options import ReadOptions, names_a_file
from unbraid.io.readers.lab.spikes import from_spike_table, spike_columns
from unbraid.io.tables.dates import spelled_instants
from unbraid.io.tables.long_tables import pivoted
from unbraid.io.tables.periods import period_of, seconds_of
from unbraid.io.tables.roles import assign_roles
from unbraid.io.tables.sheet import Sheet
from unbraid.io.tables.stamps import counts_rows, is_time_name
from unbraid.io.tables.table import Table, colour_values, make_table
from unbraid.io.tables.timeline import break_at_jumps, by_groups


def read(
    paths: Location | Sequence[Location],
    *,
    key: str | None = None,
    lengths: str | None = None,
    columns: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    dates: str | None = None,
    missing: str = "error",
    size: int | str | None = None,
    gray: bool = False,
    period: float | str | timedelta | None = None,
    bin: float | str | timedelta | None = None,
    pivot: str | None = None,
    topology: Location | None = None,
    select: str | None = None,
    confidence: float | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    transpose: bool = False,
) -> Recordings:
    """Read files as the ``unbraid`` command does. Large ones stay on disk.

    The keywords are the command's flags of the same names, and messages call them so.

    Parameters
    ----------
    paths : path, or list of paths
        Text tables, .xlsx, Parquet, .npy, .npz, HDF5, .mat, WAV or FLAC; EEG and MEG, NWB, the
        output of Phy, suite2p, DeepLabCut and SLEAP, or molecular trajectories; or videos, TIFF
        stacks and folders of images. Several must have the same channels.
    key : str, optional
        The array, HDF5 path or worksheet to read.
    lengths : str, optional
        The array with the lengths of the file's recordings.
    columns, drop : str or list of str
        The channels to take, and the columns to leave out: names, or patterns such as "d_*".
    group : str, optional
        The column that tells recordings apart.
    time : str, optional
        The time column, which is otherwise found; or "none", to ignore jumps and order.
    dates : "dmy", "mdy" or "ymd", optional
    missing : "error", "impute" or "gap"
        With "impute", missing values stay as NaN for an estimator to fill in, and the files may
        differ in their named channels. With "gap" they stay for one that has ``missing="gap"``.
    size : int or "WIDTHxHEIGHT", optional
        Of videos and images: the longest side, which is 64 by default, or both.
    gray : bool
        Read videos and images in gray.
    period : float, str or timedelta, optional
        The time between rows, in place of the one that the files give. With ``bin``, the unit in
        which they count time.
    bin : float, str or timedelta, optional
        The width of the bins in which spikes are counted, or a long table's values averaged.
    pivot : str, optional
        The column of a long table that names each row's sensor, or each spike's unit.
    topology : path, optional
    select : str, optional
        Of a trajectory: the file that names its atoms, and those whose distances are the channels,
        in the language of MDAnalysis, such as "name CA".
    confidence : float, optional
        Below which a tracked body part is missing. By default 0.6 for DeepLabCut, 0.2 for SLEAP.
    encoding : str, optional
        Of text that is neither in Unicode nor in Windows-1252.
    decimal : "." or ",", optional
        The decimal mark. Separators of thousands are then allowed.
    transpose : bool
        For a file in which each row is a channel, and time runs across the columns.

    Returns
    -------
    Recordings
        Each file, group and stretch between jumps in time is a recording.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("time_ms,x,y\\n0,1,5\\n20,3,2\\n40,2,4\\n")
    ...     data = read(f"{folder}/a.csv")
    >>> data.channels, data.period, data.arrays[0].shape
    (['x', 'y'], 0.02, (3, 2))
    """
    listed = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError("read takes a path or a list of paths. For arrays, use Recordings.")
    patterns = ([one] if isinstance(one, str) else one for one in (columns, drop))
    options = ReadOptions(key, lengths, next(patterns), next(patterns), group, time, dates, missing)
    options = replace(options, size=None if size is None else str(size), gray=gray, period=period)
    options = replace(options, bin=bin, pivot=pivot, confidence=confidence, select=select)
    options = replace(options, encoding=encoding, decimal=decimal, transpose=transpose)
    options = replace(options, topology=None if topology is None else os.fspath(topology))
    return read_recordings([Path(path) for path in listed], options)


def read_recordings(paths: Sequence[Path], options: ReadOptions) -> FileRecordings:
    return FileRecordings(read_tables(paths, options), options.row_period)


def read_table(path: Path, options: ReadOptions) -> Table:
    sheet = read_sheet(path, options)
    if sheet.also_numbered:
        options = options.with_names([column.name for column in sheet.columns])
    if not sheet.typed and sheet.frames is None and "pivot" in format_of(path).flags:
        sheet, options = _with_a_row_for_each_time(sheet, options)
    return make_table(path, sheet, options)


def _with_a_row_for_each_time(sheet: Sheet, options: ReadOptions) -> tuple[Sheet, ReadOptions]:
    """Spikes are counted and a long table is pivoted. The flags that did that are then used up."""
    names = {column.name for column in sheet.columns}
    rest = replace(options, pivot=None, drop=[name for name in options.drop if name not in names])
    if options.pivot and (options.bin is None or len(names - {"", *options.drop}) > 2):
        return pivoted(sheet, options), rest
    if (options.in_order or options.bin) and (columns := spike_columns(sheet, options)):
        return from_spike_table(sheet, *columns, options), replace(rest, time=None)
    if options.bin is not None:
        raise InputError(
            f"{sheet.label}: --bin needs a column of spike times and one of units, and it is not "
            f"clear which of {quoted(column.name for column in sheet.columns)} those are. Name "
            "them with --time and --pivot, and --drop the rest. If these are no spikes, leave "
            "--bin out."
        )
    return sheet, options


def read_colours(data: FileRecordings, options: ReadOptions) -> dict[str, np.ndarray]:
    """All that --color-by names, recording after recording: in the files, or in other files."""
    colours = data.colours()
    for name in options.colour_names(colours):
        if name not in colours and names_a_file(name):
            for title, values in _colours_in(Path(name), data, options).items():
                colours[f"{Path(name).stem}[{title}]" if title in colours else title] = values
    return colours


def _colours_in(path: Path, data: FileRecordings, options: ReadOptions) -> dict[str, np.ndarray]:
    """By their times, if both have a clock and the two differ; otherwise row for row."""
    own = ReadOptions(dates=options.dates, missing="gap", text_as_classes=True)
    sheet, count = read_sheet(path, own), sum(data.lengths)
    n_rows, has_clock = len(sheet.columns[0].values), data._times is not None
    if sheet.frames is not None:
        raise InputError(f"--color-by {path} holds frames. Give a table.")
    roles, timeline = assign_roles(sheet, own, {}, np.arange(n_rows)), by_groups(sheet, None)
    with suppress(InputError) if n_rows == count else nullcontext():  # such as trials from time 0
        break_at_jumps(sheet, timeline, roles.stamps, own)
    times = seconds_of(timeline, period_of(path, sheet, timeline, roles.stamps).seconds)
    resampled: Callable[[np.ndarray], np.ndarray] = data.in_recording_order
    if times is not None and data.times and (has_clock or n_rows != count):
        resampled = Alignment(data.times, split_at(times, timeline.lengths), str(path))
    elif n_rows != count:
        raise InputError(
            f"--color-by {path} has {n_rows} rows, and the data has {count}, and "
            f"{path if times is None else 'the data'} has no times to match them by. Give both a "
            "time column, or the same rows."
        )
    return {
        column.name if sheet.named else f"{path.stem}[{column.name}]": resampled(
            colour_values(column, options)
        )
        for column in roles.channels
    }


def read_sheet(path: Path, options: ReadOptions) -> Sheet:
    module, function = format_of(path).reader.rsplit(".", 1)
    sheet = getattr(import_module(f"unbraid.io.readers.{module}"), function)(path, options)
    return sheet if sheet.typed else _with_spelled_dates(sheet, options)


def _with_spelled_dates(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Numbers such as 20240131 are dates, in a column that is named as a time or that rises."""
    columns, channels = [*sheet.columns], {*options.columns, *(options.channels or ())}
    for at, column in enumerate(columns):
        if column.is_numeric and not column.fault and column.name not in channels:
            is_named = is_time_name(column.name) or column.name == options.time
            found = spelled_instants(column.values, is_named or "month" in column.name.lower())
            if found is not None and (is_named or counts_rows("t", True, column.values, False)):
                columns[at] = replace(column, values=found, spelled=column.shown)
    return replace(sheet, columns=columns)


def read_tables(paths: Sequence[Path], options: ReadOptions) -> list[Table]:
    """Several files with the same channels, which are matched by name where they have names."""
    check_flags(list(paths), [flag for flag in OF_SOME_FORMATS if getattr(options, flag)])
    first, *others = _under_one_list([read_table(path, options) for path in paths], options)
    return [first, *(_like(first, other) for other in others)]


def _under_one_list(tables: list[Table], options: ReadOptions) -> list[Table]:
    """Where the files may lack channels, each with those of the model, or else with those of all.
    Under "impute" those are missing, and otherwise they are units that never fired."""
    fills = any(table.missing == "impute" for table in tables)
    if not (fills or all(one.omits_silent for one in tables)) or not all(x.named for x in tables):
        return tables
    wanted = list(options.channels or all_channels({str(one.path): one.labels for one in tables}))
    every = {name: unit for one in tables for name, unit in zip(one.labels, one.units, strict=True)}

    def widened(table: Table) -> Table:
        units = every | dict(zip(table.labels, table.units, strict=True))
        lacking = quoted(name for name in wanted if name not in table.labels)
        fate = "missing" if fills else "silent. If they were not recorded, add --missing impute"
        return replace(
            table,
            values=under_channels(table.values, table.labels, wanted, np.nan if fills else 0),
            labels=wanted,
            units=[units.get(name, "") for name in wanted],
            notes=table.notes + [f"{table.path} lacks {lacking}, taken as {fate}."] * bool(lacking),
            n_missing=len(table.values) if lacking and fills else table.n_missing,
        )

    return [table if table.labels == wanted else widened(table) for table in tables]


def _like(first: Table, other: Table) -> Table:
    if first.rate and other.rate and first.rate != other.rate:
        raise InputError(
            f"{first.path} has {first.rate} samples a second and {other.path} has {other.rate}. "
            "Resample them to one rate."
        )
    if first.frame_shape != other.frame_shape:
        raise InputError(
            f"{first.path} has {first.content}, but {other.path} has {other.content}. Give files "
            "of one kind; --size WIDTHxHEIGHT and --gray bring videos and images to one shape."
        )
    units = dict(zip(first.labels, first.units, strict=True))
    for name, unit in zip(other.labels, other.units, strict=True):
        if unit and units.get(name, unit) not in (unit, ""):
            raise InputError(
                f"{name!r} is in {units[name]} in {first.path}, and in {unit} in {other.path}. "
                "Save them in one unit, or leave the channel out with --drop."
            )
    if first.channels is None and other.channels is None:
        if first.values.shape[1] == other.values.shape[1]:
            return other
    elif first.channels and other.channels and set(first.channels) == set(other.channels):
        places = {name: at for at, name in enumerate(other.channels)}
        order = [places[name] for name in first.channels]
        values = other.values if order == sorted(order) else other.values[:, order]
        return replace(other, values=values, labels=first.channels, units=first.units)

    def describe(table: Table, against: Table) -> str:
        own = [name for name in table.channels or () if name not in (against.channels or ())]
        return f"{table.path} has {table.content}" + (f", among them {quoted(own)}" if own else "")

    raise InputError(
        f"The files have different channels: {describe(first, other)}; {describe(other, first)}. "
        "Choose those that they share with --columns, or give them the same header. With --missing "
        "impute, each may have channels of its own."
    )
