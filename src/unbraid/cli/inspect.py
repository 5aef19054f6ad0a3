"""``unbraid inspect``."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unbraid._checks import quoted, row_chunks
from unbraid._frames import describe
from unbraid.cli.common.inputs import read_inputs
from unbraid.cli.common.terminal import show
from unbraid.io.formats import NWB, format_of
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.periods import Period
from unbraid.io.tables.sheet import numbered
from unbraid.io.tables.table import Table

MOST_SHOWN = 60  # channels; the JSON has all
_COLOURS = {1: ["gray"], 3: ["red", "green", "blue"]}


def run(files: Sequence[Path], request: ReadOptions, as_json: bool) -> None:
    held, needs_choice = _contents(files, request)
    listing = [f"{files[0]} holds:", *(f"  {name}: {what}" for name, what in held.items())]
    if needs_choice:
        listing.append("Choose one with --key. Spikes need --bin too, as in --bin 50ms.")
        show(json.dumps({"contents": held}, indent=2) if as_json else "\n".join(listing))
        return
    data = read_inputs(files, request)
    tables = data.tables
    lengths = [length for table in tables for length in table.timeline.lengths]
    shape = tables[0].frame_shape
    found: dict[str, Any] = {
        "rows": sum(lengths),
        "channels": _COLOURS.get(shape[0], numbered(shape[0])) if shape else tables[0].labels,
        "units": data.units,
        "frame_shape": shape,
        **_statistics(tables),
        "time": list(dict.fromkeys(name for table in tables for name in table.stamps)),
        "left_out": {name: why for table in tables for name, why in table.left_out.items()},
        "recordings": len(lengths),
        "lengths": lengths,
        "missing_rows": sum(table.n_missing for table in tables),
        "files": [_of_file(table, request.row_period) for table in tables],
        "period": data.period,
        "notes": data.notes,
    }
    found["time"] = [name for name in found["time"] if found["left_out"].get(name) != "--group"]
    if as_json:
        print(json.dumps(found | ({"contents": held} if held else {}), indent=2))
    else:
        show("\n".join([*(listing if held else ()), _describe(found)]))


def _contents(files: Sequence[Path], request: ReadOptions) -> tuple[dict[str, str], bool]:
    """The series and the units of an NWB file, and whether more flags are needed to read it."""
    path = files[0]
    if len(files) > 1 or request.key or not path.is_file() or format_of(path) != NWB:
        return {}, False
    from unbraid.io.readers.lab import nwb

    held = nwb.contents_of(path)
    key = nwb.only_choice(held, request.bin is not None)
    is_readable = key is not None and (request.bin is not None or not held[key].is_spikes)
    return {name: one.words for name, one in held.items()}, bool(held) and not is_readable


def _of_file(table: Table, given_period: float | None) -> dict[str, Any]:
    timeline, period = table.timeline, Period(given_period) if given_period else table.period
    return {
        "path": str(table.path),
        "key": table.key,
        "rows": len(table.values),
        "clock": timeline.clock,
        "time_step": period.seconds or timeline.step,
        "in_seconds": bool(period.seconds and not period.assumption),
        "jumps": timeline.jumps,
    }


def _statistics(tables: Sequence[Table]) -> dict[str, list[float]]:
    """Over the values that are there. Each channel is scaled first, so that no sum overflows."""

    def chunks() -> Iterator[np.ndarray]:
        """A frame's colours count as its channels."""
        for values in (table.values for table in tables):
            for rows in row_chunks(*values.shape):
                yield np.moveaxis(values[rows], 1, -1).reshape(-1, values.shape[1])

    low = np.fmin.reduce([np.fmin.reduce(chunk.astype(float)) for chunk in chunks()])
    high = np.fmax.reduce([np.fmax.reduce(chunk.astype(float)) for chunk in chunks()])
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
    counts = np.sum([(chunk == chunk).sum(0) for chunk in chunks()], 0)
    means = np.sum([np.nansum(chunk / unit, 0) for chunk in chunks()], 0) / counts
    squares = np.sum([np.nansum((chunk / unit - means) ** 2, 0) for chunk in chunks()], 0)
    columns = {"means": means * unit, "deviations": np.sqrt(squares / counts) * unit}
    return {name: one.tolist() for name, one in (columns | {"minima": low, "maxima": high}).items()}


def _describe(found: dict[str, Any]) -> str:
    lines = []
    for file in found["files"]:
        line = (
            f"{file['path']}{', ' + repr(file['key']) if file['key'] else ''}: {file['rows']} rows"
        )
        if file["time_step"] is not None:
            step = f"{file['time_step']:.6g}{' s' if file['in_seconds'] else ''}"
            clock = f" in {file['clock']!r}" if file["clock"] else ""
            line += f", steps of {step}{clock}, {len(file['jumps'])} jumps"
        lines.append(line)
    lengths, channels = found["lengths"], found["channels"]
    sizes = f" of {min(lengths)} to {max(lengths)} rows" if len(lengths) > 1 else ""
    lines += [
        f"Recordings: {len(lengths)}{sizes}",
        f"Rows with missing values: {found['missing_rows']}",
        f"Time and index: {quoted(found['time']) or 'none'}",
    ]
    for reason in dict.fromkeys(found["left_out"].values()):
        names = (name for name, why in found["left_out"].items() if why == reason)
        lines.append(f"Left out ({reason}): {quoted(names, MOST_SHOWN)}")
    titles = {"mean": "means", "deviation": "deviations", "minimum": "minima", "maximum": "maxima"}
    table = pd.DataFrame({title: found[name] for title, name in titles.items()}, index=channels)
    if found["units"]:
        table["unit"] = found["units"]
    text = table.to_string(max_rows=MOST_SHOWN, float_format="{:.6g}".format, max_colwidth=40)
    shape = found["frame_shape"]
    heading = f"Frames: {describe(shape)}" if shape else f"Channels: {len(channels)}"
    return "\n".join([*lines, heading, text])
