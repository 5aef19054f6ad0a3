"""The names that GROMACS gives the columns of an .xvg file, which are commands for a plot."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from unbraid.io.tables.sheet import Column

_LEGEND = re.compile(r'@\s*(?:s(\d+)\s+legend|legend\s+string\s+(\d+)|xaxis\s+label)\s+"(.*)"')


def with_unit(column: Column) -> Column:
    """Which a legend has at its end, in brackets."""
    found = re.search(r"\(([^()]*[^\W\d][^()]*)\)$", column.name)
    return replace(column, unit=found[1]) if found else column


def legends(lines: Iterable[str]) -> dict[int, str]:
    """Under their columns' places. Empty for a file that has none."""
    names: dict[int, str] = {}
    for line in takewhile(lambda line: line[:1] in "#@", lines):
        if found := _LEGEND.match(line):
            at, name = int(found[1] or found[2] or -1) + 1, found[3].strip()
            names[at] = f"{name} ({at})".strip() if not name or name in names.values() else name
    return names
