"""Reading CSV and other delimited text."""

import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid._limits import LONGEST_LINE
from unbraid.io import text
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables import header
from unbraid.io.tables.cells import as_arrow, may_hide_thousands
from unbraid.io.tables.header import Layout
from unbraid.io.tables.sheet import Sheet
from unbraid.io.tables.text_columns import TextColumns

# Before 3.1, pandas rounds the last digit wrongly unless it is asked not to.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
EXACTLY = {} if _IS_EXACT else {"float_precision": "round_trip"}
_CELLS_AT_ONCE = 2**20


class Text(NamedTuple):
    """A file, or what is in memory."""

    label: str
    source: Path | str
    encoding: str | None = None  # as the user has named it

    def lines(self) -> Iterator[str]:
        is_file, rest = isinstance(self.source, Path), ""
        blocks = text.text_blocks(Path(self.source), self.encoding, False) if is_file else ()
        for block in blocks if is_file else [str(self.source)]:
            *whole, rest = (rest + block).split("\n")
            yield from whole
            if len(rest) > LONGEST_LINE:
                raise InputError(
                    f"{self.label} has a line past the limit of {LONGEST_LINE:,} characters. Time "
                    "must run down the rows."
                )
        yield from [rest] * bool(rest)


def read_delimited(path: Path, options: ReadOptions) -> Sheet:
    from unbraid.io.readers.lab import pose, xvg

    text.check_size(path)
    table = Text(str(path), path, options.encoding)
    if head := pose.pose_header(table):
        return pose.read_pose_table(table, head, options)
    sheet = text_sheet(table, options, names=xvg.legends(table.lines()))
    if sheet.also_numbered:
        sheet = replace(sheet, columns=[xvg.with_unit(column) for column in sheet.columns])
    if not options.encoding and text.encoding_of(path, None) == text.WESTERN:
        sheet.notes.append(f"{path} is read as Windows-1252. --encoding names another.")
    return sheet


def text_sheet(
    table: Text,
    options: ReadOptions,
    delimiter: str | None = None,
    names: dict[int, str] | None = None,
) -> Sheet:
    """``names`` are those of some columns, from elsewhere than a header."""
    layout = header.find_layout(table.label, table.lines, delimiter)
    if names:
        layout = layout._replace(header=[names.get(at, str(at)) for at in range(layout.width)])
    reader = TextColumns(table.label, layout, options)
    # From the quickest way to the one that copes with most.
    cells = _regular(table, layout, reader.plain, reader.decimal)
    cells = _regular(table, layout, (), ".") if cells is None and reader.plain else cells
    lines: Sequence[int] = range(layout.first_line, 2**62)
    if cells is None:
        cells, lines = _row_by_row(table, layout, options.missing != "error")
    return replace(reader.sheet(cells, lines.__getitem__), also_numbered=bool(names))


def _regular(
    table: Text, layout: Layout, plain: Collection[int], decimal: str
) -> pd.DataFrame | None:
    """By pandas, with the ``plain`` columns as numbers and the others as text. None unless every
    line below the header is a whole row of data, and those numbers leave no doubt."""
    places, source, skipped = range(layout.width), table.source, layout.first_line - 1
    # pandas would skip too many lines within quotation marks, and after a lone carriage return.
    if any(not line or line.count('"') % 2 for line in islice(table.lines(), skipped)):
        source, skipped = "\n".join(islice(table.lines(), skipped, None)) + "\n", 0
    is_packed = isinstance(source, Path) and text.is_packed(source)
    doubt = pd.errors.ParserWarning
    with suppress(ValueError, doubt), warnings.catch_warnings(action="error", category=doubt):
        cells = pd.read_csv(
            source if isinstance(source, Path) else io.StringIO(source),
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            header=None,
            skiprows=skipped,
            dtype={at: float if at in plain else pd.ArrowDtype(pa.string()) for at in places},
            keep_default_na=False,
            na_values={at: ["", "NaN", "nan", "NA"] if at in plain else [""] for at in places},
            skip_blank_lines=False,
            decimal=decimal,
            encoding=text.encoding_of(source, table.encoding) if isinstance(source, Path) else None,
            compression="gzip" if is_packed else None,
            **EXACTLY,
        )
        if cells.shape[1] == layout.width and _is_regular(table, layout, cells, plain):
            return cells
    return None


def _is_regular(table: Text, layout: Layout, cells: pd.DataFrame, plain: Collection[int]) -> bool:
    texts = {at: as_arrow(cells[at]) for at in cells if at not in plain}
    for at, column in texts.items():
        odd = rf"\n|^\s*({header.COMMENT}|$)" if at == 0 else r"\n"
        if pc.any(pc.match_substring_regex(column, odd)).as_py():
            return False
    if any(
        may_hide_thousands(one) or np.isinf(one).any()
        for one in (cells[at].to_numpy() for at in plain)
    ):
        return False
    if not cells.iloc[:, -1].hasnans:
        return True
    # pandas fills a short row with missing values, without a word.
    widths = (
        line.count(layout.delimiter) + 1
        for line in islice(table.lines(), layout.first_line - 1, None)
    )
    is_whole = layout.delimiter != " " and all(width == layout.width for width in widths)
    return is_whole and not cells[cells[0].isna()].isna().all(axis=1).any()


def _row_by_row(table: Text, layout: Layout, keep_empty: bool) -> tuple[pd.DataFrame, list[int]]:
    """All cells as text, and each row's line."""
    rows, blocks, lines = _data_rows(table, layout, keep_empty), [], list[int]()
    while block := list(islice(rows, max(1, _CELLS_AT_ONCE // layout.width))):
        lines += [line for line, _ in block]
        columns = zip(*(cells for _, cells in block), strict=True)
        blocks.append(pa.table({str(at): column for at, column in enumerate(columns)}))
    cells = pa.concat_tables(blocks).to_pandas(types_mapper=pd.ArrowDtype)
    return cells.set_axis(range(layout.width), axis=1), lines


def _data_rows(table: Text, layout: Layout, keep_empty: bool) -> Iterator[header.Row]:
    """Adds to the layout's notes."""
    width, names, order = layout.width, layout.header or [], list(range(layout.width))
    noted: dict[str, list[int]] = {note: [] for note in (_EMPTY, _COMMENTED, _LABELLED)}
    empty: list[int] = []
    for line, cells in header.split_rows(table.label, table.lines(), layout.delimiter, True):
        place = f"{table.label}, line {line}"
        if line < layout.first_line or not any(cells):
            empty += [line] * (line > layout.first_line and len(cells) == width > 1)
        elif header.is_comment(cells, layout.labelled):
            order = _order_after(place, cells, names) or order
            noted[_COMMENTED] += [line] * (len(cells) == width and header.has_values(cells[1:]))
        elif len(cells) < width - (names[-1:] == [""]) or any(cells[max(width, len(names)) :]):
            raise InputError(
                f"{place} has {len(cells)} cells where the others have {width}. Complete or "
                "remove the line."
            )
        else:
            yield from (header.Row(one, [""] * width) for one in empty if keep_empty)
            noted[_EMPTY] += empty * (not keep_empty)
            noted[_LABELLED] += [line] * (layout.labelled and header.is_comment(cells))
            empty, padded = [], [*cells, ""]
            yield header.Row(line, [padded[at] for at in order])
    for note, lines in noted.items():
        layout.notes.extend(f"{table.label}: {note.format(len(lines), at)}" for at in lines[:1])


_EMPTY = (
    "skipped {} rows of empty cells, the first in line {}. If they stand for missing values, add "
    "--missing impute or --missing gap."
)
_COMMENTED = "skipped {} rows as comments, the first in line {}. To read them, remove the mark."
_LABELLED = "{} rows that begin with # are read as data, the first in line {}. '# ' is a comment."


def _order_after(place: str, comment: list[str], names: list[str]) -> list[int] | None:
    """A restarted run appends its header again, and may have its columns in another order."""
    if names and sorted(again := header.commented_names(comment)) == sorted(names):
        return [again.index(name) for name in names]
    if re.match(r"#!\s*FIELDS", " ".join(comment)):
        raise InputError(
            f"{place}: these FIELDS are {quoted(header.commented_names(comment))}, and those above "
            f"{quoted(names)}. Split the file there."
        )
    return None
