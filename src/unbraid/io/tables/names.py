"""The rows above a table: which hold names and not units, and names that take several rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from unbraid.io.tables.cells import is_value

_UNIT = re.compile(
    r"|[-1%]|[(\[].*[)\]]|.*[/°%^²³].*|[fpnµμumcdhkMG]?([smglLAVWKNTJSΩ]|Hz|Pa|bar|mol|Wh|Ohm|eV)"
    r"|(?i:deg.*|sec.*|min(utes?)?|h(ours?|r)?|days?|volts?|amps?|counts?|rpm|pp[mb]|psi|db.?|rad|ts"
    r"|rn|avg|smp|unit.*|a\.?u\.?|none|n\.?a\.?|[cf]|mmhg|bpm|lux|px|percent|float.*|int.*)"
)


def are_names(cells: Sequence[str]) -> bool:
    """Different from each other, and mostly neither units nor numbers."""
    others = sum(_UNIT.fullmatch(cell) is not None or is_value(cell) for cell in cells[1:])
    return _are_distinct(cells) and others < len(cells) / 2 - 0.5


def joined_names(
    header: list[str], above: list[list[str]], width: int
) -> tuple[list[str], list[int]] | None:
    """If the header's names recur, as x and y do below left and right: each column's cells in the
    fewest neighbouring rows that tell the columns apart. Also the places of those rows."""
    if _are_distinct(header) or header not in above:
        return None
    own = above.index(header)
    spans = [range(first, last + 1) for first in range(own + 1) for last in range(own, len(above))]
    for span in sorted((one for one in spans if 1 < len(one) <= 4), key=len):
        *upper, lowest = (above[at] for at in span)
        if any(len(row) != width for row in (*upper, lowest)):
            continue
        spread = [_spread(row) for row in upper]
        names = [
            "_".join(filter(None, [row[at] for row in (spread if low else upper)] + [low]))
            for at, low in enumerate(lowest)
        ]
        if _are_distinct(names):
            # pandas gives the name of the index a row of its own.
            named = [at for at in range(span.stop, len(above))[:1] if not any(above[at][1:])]
            return [above[named[0]][0] if named else names[0], *names[1:]], [*span, *named]
    return None


def _spread(cells: list[str]) -> list[str]:
    """A merged cell is saved in its first column alone."""
    spread = list[str]()
    for cell in cells:
        spread.append(cell or "".join(spread[-1:]))
    return spread


def _are_distinct(names: Sequence[str]) -> bool:
    """The first column may lack a name, and so may empty ones at the end, or one other."""
    filled = list(filter(None, names))
    has_hole = any(later and not name for name, later in pairwise(names[1:]))
    return len(set(filled)) == len(filled) and not (has_hole and names[1:].count("") > 1)
