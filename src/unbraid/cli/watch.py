"""``unbraid watch``."""

import csv
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from unbraid._checks import quoted
from unbraid._errors import InputError, warn
from unbraid.cli.applying import as_in_fit, load_model
from unbraid.cli.common.outputs import SUMMARY, output_columns
from unbraid.cli.common.terminal import show, tell
from unbraid.cli.summary import read_summary
from unbraid.data.clocks import RunningClock
from unbraid.data.durations import unit_in_name
from unbraid.io.factors import as_text
from unbraid.io.following import Lines, lines_of_a_log, lines_of_a_pipe
from unbraid.io.formats import SIMULATION, TEXT, format_of
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.dates import steps_between
from unbraid.io.tables.live_rows import LiveRows, Rows
from unbraid.io.text import encoding_of

QUIET_ROWS = 10  # above the threshold, after which an alarm is over
_MOST_GROUPS = 256  # that take turns; one that has not come for longer begins anew


@dataclass(frozen=True)
class WatchOptions:
    source: Path
    file: Path | None  # None for standard input
    output: Path | None  # None for standard output
    request: ReadOptions
    false_alarms: float
    threshold: float | None
    follows: bool
    force: bool


def watch(options: WatchOptions) -> None:
    """Until the input ends, or Ctrl-C."""
    watcher = None
    with suppress(KeyboardInterrupt, BrokenPipeError), ExitStack() as around:
        if options.file:
            options.file.stat()  # so that a wrong path is reported without the wait for torch
        files = [options.file] if options.file else []
        model = load_model(options.source, options.output, files, options.force)
        request = as_in_fit(options.request, read_summary(options.source / SUMMARY), ())
        watcher = _Watcher(model, options, request)
        for lines in _lines(options, request.encoding):
            for rows in watcher.reader.rows(lines):
                if watcher.out is None:  # only now, so that a refused input replaces nothing
                    watcher.out = _opened(options.output, around)
                watcher.take(rows)
        if not watcher.n_rows:
            raise InputError(
                f"{watcher.label} has no row of the model's {model.n_features_in_} channels. Give "
                "a text table like that of the fit."
            )
    if watcher:
        tell("note", f"{watcher.n_low:,} of {watcher.n_rows:,} rows were under the threshold.")


def _opened(output: Path | None, around: ExitStack) -> TextIO:
    if output is None:
        return sys.stdout
    output.parent.mkdir(parents=True, exist_ok=True)
    return around.enter_context(output.open("w", encoding="utf-8", newline=""))


def _lines(options: WatchOptions, encoding: str | None) -> Iterator[Lines]:
    path = options.file
    if path and path.is_file():
        if format_of(path) not in (TEXT, SIMULATION):
            raise InputError(f"{path} is no text table. For a whole file, use unbraid transform.")
        yield from lines_of_a_log(path, encoding, options.follows)
        return
    name = encoding_of(Path(), encoding or "utf-8")
    with path.open("rb") if path else sys.stdin.buffer as pipe:
        yield from lines_of_a_pipe(str(path or "standard input"), pipe.read1, name)  # type: ignore[union-attr]


@dataclass
class _Recording:
    """The state of one group's rows."""

    stream: Any
    clock: RunningClock | None = None
    last_time: str = ""
    blamed: set[str] = field(default_factory=set)  # the sensors of the alarm that is on, if one is
    n_quiet: int = 0


class _Watcher:
    def __init__(self, model: Any, options: WatchOptions, request: ReadOptions) -> None:
        self.model, self.options = model, options
        self.label, width = str(options.file or "standard input"), model.n_features_in_
        names = [str(name) for name in getattr(model, "feature_names_in_", ())]
        self.channels = names or [str(at) for at in range(width)]
        missing = model.missing if request.missing == "error" else request.missing
        self.request = replace(request, channels=names or None, missing=missing)
        self.reader = LiveRows(self.label, width, self.request)
        # A sensor that goes missing has to raise an alarm, and not end the watch.
        model.set_params(missing="impute" if model._model.intakes else "gap").stream()
        self.threshold = options.threshold
        if self.threshold is None:
            self.threshold = model.alarm_threshold(options.false_alarms)
        self.recordings: dict[str, _Recording] = {}
        self.out: TextIO | None = None
        self.n_rows = self.n_low = 0
        tell("note", f"Watching {self.label}. A score under {self.threshold:.4g} is an alarm.")

    def take(self, rows: Rows) -> None:
        groups = rows.stamps.get(self.request.group or "", [""] * len(rows.lines))
        for group, places in groupby(range(len(groups)), groups.__getitem__):
            own = self.recordings.pop(group, None) or _Recording(self.model.stream())
            self.recordings[group], kept = own, np.array(list(places))
            if len(self.recordings) > _MOST_GROUPS:
                del self.recordings[next(iter(self.recordings))]
            for number, part in enumerate(np.split(kept, self._breaks(own, rows, kept))):
                if number:
                    own.stream.restart()
                self._write(own, rows, part)

    def _breaks(self, own: _Recording, rows: Rows, kept: np.ndarray) -> np.ndarray:
        """Those of the ``kept`` rows at which time jumps or goes back."""
        if (name := self.reader.time) is None:
            return kept[:0]
        times, fitted = [rows.stamps[name][at] for at in kept], self.model._model
        steps, is_dated = steps_between([own.last_time or times[0], *times], self.request.dates)
        unit = 1.0 if is_dated else unit_in_name(name)
        own.clock = own.clock or RunningClock(fitted.period, fitted.longest_step, bool(unit))
        own.last_time = times[-1]
        for at in np.flatnonzero(steps < 0):
            warn(f"{self.label}, line {rows.lines[kept[at]]}: time goes back. A recording begins.")
        return np.flatnonzero(own.clock.jumps(steps * (unit or 1)) | (steps < 0))

    def _write(self, own: _Recording, rows: Rows, kept: np.ndarray) -> None:
        from unbraid.ica.uses.monitor import worst_channels  # brings torch, as the model has by now

        assert self.out
        factors, scores, contributions = own.stream.explain(rows.values[kept])
        if not len(kept):
            return
        values, names = output_columns(self.model, factors, "csv", scores)
        writer, names = csv.writer(self.out, lineterminator="\n"), [*names, "alarm", "sensors"]
        if not self.n_rows:
            stamps = (f"input_{name}" if name in names else as_text(name) for name in rows.stamps)
            writer.writerow([*stamps, *names])
        for at, numbers, score, parts in zip(kept, values, scores, contributions, strict=True):
            is_low = not score >= self.threshold  # as is NaN, where an old model lacks a reading
            self.n_rows, self.n_low = self.n_rows + 1, self.n_low + is_low
            parts = np.isnan(rows.values[at]) * 1.0 if np.isnan(score) else parts
            sensors = [self.channels[one] for one in worst_channels(parts)] if is_low else []
            stamp = [cells[at] for cells in rows.stamps.values()]
            shown = ("" if np.isnan(one) else str(one) for one in numbers)
            writer.writerow(
                [*map(as_text, stamp), *shown, int(is_low), as_text("; ".join(sensors))]
            )
            self._announce(own, " ".join([*stamp, f"(line {rows.lines[at]})"]), score, sensors)
        self.out.flush()

    def _announce(self, own: _Recording, when: str, score: float, sensors: list[str]) -> None:
        """When an alarm begins, when other sensors join it, and when it is over."""
        own.n_quiet = 0 if sensors else own.n_quiet + 1
        if not own.blamed.issuperset(sensors):
            own.blamed.update(sensors)
            self._say("alarm", f"{when}: score {score:.4g}, from {quoted(sensors, 5)}")
        elif own.blamed and own.n_quiet == QUIET_ROWS:
            own.blamed.clear()
            self._say("clear", f"{when}: {QUIET_ROWS} ordinary rows")

    def _say(self, kind: str, message: str) -> None:
        if self.options.output is None:  # the rows have standard output
            return tell(kind, message)
        show(f"{kind}: {message}")
        sys.stdout.flush()
