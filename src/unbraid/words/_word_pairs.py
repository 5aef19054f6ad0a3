"""Files of word pairs with people's ratings, such as WordSim-353, and files of analogies."""

import csv
import math
from pathlib import Path

from unbraid._errors import InputError
from unbraid.io.tables.stamps import MISSING
from unbraid.words._prose import lines


def read_questions(path: Path) -> tuple[list[tuple[str, str, float]], list[list[str]]]:
    """Rated pairs, and analogies of four words. A file holds one kind."""
    rows = [
        (number, _cells(line))
        for number, line in enumerate(lines(path), start=1)
        if line.strip(" \t,;") and not line.lstrip('" ').startswith(("#", ":"))
    ]
    if rows and all(len(cells) == 4 and _place_of_rating(cells) is None for _, cells in rows):
        return [], [cells for _, cells in rows]
    # Further columns hold parts of speech, deviations or each person's rating.
    pairs, place = [], (_place_of_rating(rows[-1][1]) if rows else None) or 2
    for at, (number, cells) in enumerate(rows):
        is_pair = len(cells) > place and (len(cells) == 3 or _rating(cells[0]) is None)
        rating = _rating(cells[place]) if is_pair else None
        if rating is not None:
            pairs.append((cells[0], cells[1], rating))
        elif at > 0 or not _is_header(cells):
            raise InputError(
                f"{path}, line {number}: expected two words and a rating, or four words of an "
                f"analogy, but found {' '.join(cells)[:60]!r}. Correct it, or put # before it."
            )
    if not pairs:
        raise InputError(f"{path} has no line of two words and a rating. Give another file.")
    return pairs, []


def _cells(line: str) -> list[str]:
    delimiter = next((one for one in "\t;" if one in line), "," if line.count(",") > 1 else " ")
    cells = next(csv.reader([line[:10_000].strip()], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _place_of_rating(cells: list[str]) -> int | None:
    """The first number after the two words."""
    return next((at for at in range(2, len(cells)) if _rating(cells[at]) is not None), None)


def _is_header(cells: list[str]) -> bool:
    """And not a pair whose rating is missing or damaged."""
    title = cells[2].lower() if len(cells) > 2 else ""
    is_missing = title in {*MISSING, "inf", "infinity"}
    return title[:1].isalpha() and not is_missing and not any(c.isdigit() for c in title)


def _rating(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
