"""Columns that a file declares periodic. Each enters as its cosine and sine, which do not jump."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from unbraid._errors import InputError
from unbraid.io.tables.sheet import Column

LIMIT = re.compile(r"#!\s*SET\s+(min|max)_(\S+)\s+(\S+)")
PARTS = {"cos_": np.cos, "sin_": np.sin}


def on_a_circle(column: Column) -> list[Column]:
    """The column itself, unless it is periodic."""
    if column.turn is None or column.fault or not column.is_numeric:
        return [column]
    angles, plain = 2 * np.pi / column.turn * column.values, replace(column, turn=None, unit="")
    return [
        replace(plain, name=prefix + column.name, values=part(angles), spelled=None)
        for prefix, part in PARTS.items()
    ]


def wanted_parts(columns: Sequence[Column], wanted: Collection[str]) -> list[Column]:
    """The cosines and sines among a fitted model's channels that the file does not hold itself."""
    lacking = set(wanted) - {column.name for column in columns}
    return [
        part for one in columns if one.turn for part in on_a_circle(one) if part.name in lacking
    ]


def periods_in(label: str, comments: list[str]) -> dict[str, float]:
    """The period of each column that PLUMED declares periodic."""
    ends: dict[str, list[float]] = {}
    for found in filter(None, map(LIMIT.match, comments)):
        parts = re.fullmatch(
            r"([-+]?)(\d*\.?\d*(?:e[-+]?\d+)?)\*?(pi)?(?:/(\d+))?", found[3].lower()
        )
        if not parts or not (parts[3] or parts[2].strip(".")):
            raise InputError(
                f"{label}: {found[0]!r} gives no number. Write one, or one such as 2*pi."
            )
        size = float(parts[1] + (parts[2] or "1")) / int(parts[4] or 1)
        ends.setdefault(found[2], []).append(size * (np.pi if parts[3] else 1))
    return {name: float(np.ptp(both)) for name, both in ends.items() if np.ptp(both) > 0}
