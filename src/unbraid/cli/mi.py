"""``unbraid mi``."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.cli.common.inputs import blaming
from unbraid.cli.common.terminal import recorded_warnings, show, tell
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_tables


def run(
    file: Path,
    sides: dict[str, list[str]],
    request: ReadOptions,
    options: dict[str, Any],
    as_json: bool,
) -> None:
    tables = []
    for flag, columns in sides.items():
        try:
            tables += read_tables([file], replace(request, columns=columns))
        except InputError as error:
            raise InputError(str(error).replace("--columns", flag)) from None
    x, y = tables
    if x.frame_shape:
        raise InputError(f"{file} holds frames. Give a table.")
    if shared := [name for name in x.labels if name in y.labels]:
        raise InputError(f"--x and --y both have {quoted(shared)}. Take it out of one.")
    for table in tables:
        for name in table.text_channels:
            tell("note", f"{file}: the texts of {name!r} are taken as classes.")
    from unbraid.information import mutual_information

    with blaming([x]), recorded_warnings() as warned:
        found = mutual_information(_frame(x), _frame(y), **options)
    if as_json:
        named = {"bits": found.bits, "x": x.labels, "y": y.labels, "warnings": warned}
        show(json.dumps(asdict(found) | named))
        return
    split = "in blocks of time" if found.time_series else "at random"
    show(f"{found}.\nScored on {found.n_scored:,} held-out rows, split {split}.")
    show("The error bar is that of the sampling; the truth may lie further above.")


def _frame(table: Any) -> pd.DataFrame:
    frame = pd.DataFrame(table.values, columns=table.labels)
    return frame.astype(dict.fromkeys(table.text_channels, "category"))
