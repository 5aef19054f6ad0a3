"""Reading the tables of GROMACS and PLUMED, whose comments say what their columns are."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from unbraid.io.read_options import ReadOptions
from unbraid.io.readers.delimited import text_sheet
from unbraid.io.tables.angles import periods_in
from unbraid.io.tables.lines import Lines
from unbraid.io.tables.sheet import Column, Sheet

_LEGEND = re.compile(r'@\s*(?:s(\d+)\s+legend|legend\s+string\s+(\d+)|xaxis\s+label)\s+"(.*)"')
_MICRO = re.compile(r"\\xm\\f\{\}|\\8m\\4|\\mu")  # as Grace, its forerunner and GROMACS spell it


def read_simulation(path: Path, options: ReadOptions) -> Sheet:
    lines = Lines.of_file(path, options.encoding)
    comments = list(takewhile(lambda line: line.lstrip()[:1] in "#@", lines))
    names, limits = _legends(comments), periods_in(str(path), comments)
    sheet = text_sheet(lines, options, names=names)
    columns = [
        replace(_with_unit(one, at == 0) if names else one, turn=limits.get(one.name))
        for at, one in enumerate(sheet.columns)
    ]
    return replace(sheet, columns=columns, also_numbered=bool(names))


def _legends(comments: list[str]) -> dict[int, str]:
    """The names in an .xvg file, which are commands for a plot, under their columns' places."""
    names: dict[int, str] = {}
    for found in filter(None, map(_LEGEND.match, comments)):
        at, name = int(found[1] or found[2] or -1) + 1, found[3].strip()
        name = name if at else _MICRO.sub("\N{MICRO SIGN}", name)
        names[at] = f"{name} ({at})".strip() if not name or name in names.values() else name
    return names


def _with_unit(column: Column, is_first: bool) -> Column:
    """Which a legend has at its end, in brackets. GROMACS's minute is m."""
    found = re.search(r"\(([^()]*[^\W\d][^()]*)\)$", column.name)
    unit = _MICRO.sub("\N{MICRO SIGN}", found[1]) if found else ""
    return replace(column, unit="min" if is_first and unit == "m" else unit)
