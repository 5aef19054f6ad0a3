"""A table that says of each item what it is, which group it is in, and whether to test on it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.tables.header import DELIMITERS, commented_names, split_rows
from unbraid.io.text import read_text

COLUMNS = ("file", "label", "group", "test")
_LONGEST_PREAMBLE = 100  # lines of titles and comments
_YES, _NO = ("1", "1.0", "true", "yes", "test"), ("0", "0.0", "false", "no", "train", "")


class Labels(NamedTuple):
    """For each item, or None without that column. An item without a row has no label."""

    labels: list[str | None] | None
    groups: list[str] | None
    test: list[bool] | None
    notes: list[str]


def read_labels(path: Path, names: Sequence[str]) -> Labels:
    if not path.is_file():
        raise InputError(f"{path} is no file. Check the path after --labels.")
    cells, lines = _columns(path)
    count, notes = len(lines), []

    def place(row: int, column: str) -> str:
        return f"{path}, line {lines[row]}, column {column!r}"

    if "file" in cells:
        rows = _matched(cells["file"], names, place)
        if all(row is None for row in rows):
            raise InputError(
                f"{path}: its labels match no file. It names {quoted(cells['file'], 2)}, but the "
                f"items are {quoted(names, 2)}. Give the files' names in the column 'file'."
            )
        if unused := sorted(set(range(count)) - set(rows)):
            files = quoted((cells["file"][row] for row in unused), 3)
            notes.append(f"{path}: {len(unused)} rows match no file: {files}.")
        if missing := [name for name, row in zip(names, rows, strict=True) if row is None]:
            if "group" in cells:
                raise InputError(f"{path} gives no group for {quoted(missing, 3)}. Add their rows.")
            notes.append(f"{path} has no row for {len(missing)} items: {quoted(missing, 3)}.")
    elif count == len(names):
        rows = list(range(count))
    else:
        raise InputError(
            f"{path} has {count} rows for {len(names)} items. Give a row for each, in their order, "
            "or name them in a column 'file'."
        )
    for name, wrong in (
        ("test", lambda c: c.lower() not in _YES + _NO),
        ("group", lambda c: not c),
    ):
        for row in (row for row, cell in enumerate(cells.get(name, ())) if wrong(cell)):
            remedy = "Write 1 or 0." if name == "test" else "Fill it in."
            raise InputError(f"{place(row, name)}: {cells[name][row]!r} is no {name}. {remedy}")
    of_items = {k: ["" if row is None else v[row] for row in rows] for k, v in cells.items()}
    return Labels(
        [cell or None for cell in of_items["label"]] if "label" in cells else None,
        of_items.get("group"),
        [cell.lower() in _YES for cell in of_items["test"]] if "test" in cells else None,
        notes,
    )


def _columns(path: Path) -> tuple[dict[str, list[str]], list[int]]:
    """Every cell as text, so that 007 and NA stay what they are; and each row's line."""
    text = read_text(path)
    lines, found = text.split("\n"), []
    for delimiter in DELIMITERS.strip(" "):
        for line, cells in split_rows(str(path), lines[:_LONGEST_PREAMBLE], delimiter):
            names = [name.lower() for name in commented_names(cells)] if cells[0] else cells
            if known := {"label", "group", "test"} & {name.lower() for name in names}:
                found.append((-len(known), -len(names), line, delimiter, names))
                break
    if not found:
        raise InputError(
            f"{path} begins with {text.lstrip()[:40]!r}. Give it a header with some of the "
            f"columns {quoted(COLUMNS)}."
        )
    _, _, start, delimiter, names = min(found)
    header = [name.lower() for name in names]
    rows = (
        row
        for row in split_rows(str(path), [""] * start + lines[start:], delimiter)
        if not _is_remark(row.cells, len(header))
    )
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path} has two columns {twice[0]!r}. Remove one.")
    if not (body := list(rows)):
        raise InputError(f"{path} has only a header. Add a row for each item.")
    for line, cells in body:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but the header has {len(header)}. "
                "Complete the line, and put a cell with a delimiter in quotation marks."
            )
    columns = {name: [cells[at] for _, cells in body] for at, name in enumerate(header)}
    return columns, [line for line, _ in body]


def _is_remark(cells: list[str], width: int) -> bool:
    """A label such as #3 is none."""
    is_partial = width > 1 and not any(cells[1:])
    return cells[0].startswith("# ") or (cells[0].startswith("#") and is_partial)


def _matched(
    files: Sequence[str], names: Sequence[str], place: Callable[[int, str], str]
) -> list[int | None]:
    """Each item's row. A row names the end of a path, with or without its suffix, and then stands
    for all items of that file."""
    items = defaultdict(list)
    for at, name in enumerate(names):
        whole = name.rpartition("#")[0] if name.rpartition("#")[2].isdecimal() else name
        for path in {PurePath(one) for one in (name, whole, Path(whole).absolute()) if one}:
            for parts in {path.parts, (*path.parts[:-1], path.stem)}:
                for start in range(len(parts)):
                    items[parts[start:]].append((whole, at))
    rows: list[int | None] = [None] * len(names)
    for row, file in enumerate(files):
        found = set(items.get(PurePath(file.replace("\\", "/")).parts, ()))
        if len(homes := sorted({whole for whole, _ in found})) > 1:
            raise InputError(
                f"{place(row, 'file')}: {file!r} could be any of {quoted(homes, 3)}. Put its "
                "folder in front."
            )
        for _, at in found:
            if rows[at] is not None:
                raise InputError(f"{place(row, 'file')}: {file!r} has a row already. Remove one.")
            rows[at] = row
    return rows
