"""The rows of a text table. Comments and empty lines are set aside, and pandas splits the rest."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unbraid._checks import quoted
from unbraid._errors import InputError
from unbraid.io.tables import header
from unbraid.io.tables.cells import as_arrow
from unbraid.io.tables.header import Layout
from unbraid.io.tables.lines import Lines

# Before 3.1, pandas rounds the last digit wrongly unless it is asked not to.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
EXACTLY = {} if _IS_EXACT else {"float_precision": "round_trip"}
_BYTES_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 2**22, 1000
_EMPTY = (
    "skipped {} rows of empty cells, the first in line {}. If they stand for missing values, add "
    "--missing impute or --missing gap."
)
_COMMENTED = "skipped {} rows as comments, the first in line {}. To read them, remove the mark."
_LABELLED = "{} rows that begin with # are read as data, the first in line {}. '# ' is a comment."


class Rows:
    """It adds to the layout's notes. ``numbers`` has the line in which each row begins."""

    def __init__(self, lines: Lines, layout: Layout, keep_empty: bool) -> None:
        self._label, self._layout = lines.label, layout
        firsts = _first_lines(lines, layout)
        self._texts = lines.between(np.r_[lines.edges[firsts], lines.edges[-1]])
        self._has_quotes = lines.content.find(b'"', lines.edges[firsts[0]]) >= 0
        beginnings = np.frombuffer(lines.content, np.uint8)[lines.edges[firsts]]
        self._orders = {0: list(range(layout.width))}  # of the columns, from some text on
        self._kept = np.flatnonzero(self._are_rows(firsts + 1, beginnings, keep_empty))
        self.numbers = firsts[self._kept] + 1
        step = max(_FEWEST_ROWS_AT_ONCE, len(firsts) * _BYTES_AT_ONCE // len(lines.content))
        cuts = {*range(0, len(self._kept), step), *self._kept.searchsorted([*self._orders])}
        self._parts = [slice(*ends) for ends in pairwise(sorted({*cuts, len(self._kept)}))]

    def cells(
        self, of_numbers: Sequence[int], of_text: Collection[int], decimal: str
    ) -> tuple[np.ndarray, dict[int, pa.ChunkedArray], set[int]]:
        """A matrix of the first columns; the cells of the second; and those of the first in which
        pandas finds more than finite numbers and gaps."""
        matrix, odd = np.empty((len(self._kept), len(of_numbers))), set[int]()

        def read(rows: slice) -> list[pa.ChunkedArray]:
            cells = self._split(rows, of_text, decimal)
            plain = np.empty((len(of_numbers), len(cells)))
            for values, column in zip(plain, (cells[at] for at in of_numbers), strict=True):
                values[:] = column if column.dtype.kind in "biuf" else np.inf
            matrix[rows] = plain.T
            odd.update(np.compress(np.isinf(plain).any(1), of_numbers).tolist())
            return [as_arrow(cells[at]) for at in of_text]

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parts = zip(*pool.map(read, self._parts), strict=True)
        columns = (
            pa.chunked_array([chunk for part in one for chunk in part.chunks]) for one in parts
        )
        return matrix, dict(zip(of_text, columns, strict=True)), odd

    def _split(self, rows: slice, of_text: Collection[int], decimal: str) -> pd.DataFrame:
        kept, (delimiter, width, *_) = self._kept[rows], self._layout
        order = self._orders[max(at for at in self._orders if at <= kept[0])]
        is_unbroken = kept[-1] - kept[0] == len(kept) - 1
        texts = self._texts[kept[0] : kept[-1] + 1] if is_unbroken else self._texts.take(kept)
        start, stop = np.frombuffer(texts.buffers()[1], np.int64)[
            [texts.offset, texts.offset + len(texts)]
        ]
        as_text = {order[at] for at in of_text}

        def split(**more: object) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(texts.buffers()[2][start:stop]),
                sep=r"\s+" if delimiter == " " else delimiter,
                header=None,
                dtype=dict.fromkeys(as_text, pd.ArrowDtype(pa.large_string())),
                keep_default_na=False,
                na_values={at: [""] + ["NaN", "nan", "NA"] * (at not in as_text) for at in order},
                skipinitialspace=self._has_quotes,  # which is slower
                skip_blank_lines=False,
                low_memory=False,
                decimal=decimal,
                **EXACTLY,
                **more,
            )

        cells = pd.DataFrame()
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            cells = split()
        # pandas fills a short row with missing values, without a word.
        if cells.shape[1] != width or cells[width - 1].hasnans:
            self._check_widths(texts, self.numbers[rows])
        if cells.shape[1] != width:  # some rows end in further delimiters, or in a remark
            with suppress(pd.errors.ParserError):
                cells = split(names=range(width), usecols=range(width), index_col=False)
        if len(cells) != len(kept):
            raise InputError(
                f"{self._label}, line {self.numbers[rows][-1]}: a quotation mark is never closed, "
                "and takes in the lines below. Close it or remove it."
            )
        return cells.set_axis(np.argsort(order), axis=1)

    def _check_widths(self, texts: pa.Array, numbers: np.ndarray) -> None:
        delimiter, width, names = self._layout.delimiter, self._layout.width, self._layout.header
        plain = pc.replace_substring_regex(texts, '"[^"]*"', "q")
        if delimiter == " ":
            is_whole = pc.equal(pc.count_substring_regex(plain, r"\S+"), width)
        else:
            filled = pc.count_substring(pc.ascii_rtrim(plain, f"{delimiter} \r\n"), delimiter)
            is_long_enough = pc.greater_equal(pc.count_substring(plain, delimiter), width - 1)
            is_whole = pc.and_(is_long_enough, pc.less(filled, width))
        for at in np.flatnonzero(~np.asarray(is_whole)):
            cells, names = self._cells_in(texts[at]), names or []
            if len(cells) < width - (names[-1:] == [""]) or any(cells[max(width, len(names)) :]):
                raise InputError(
                    f"{self._label}, line {numbers[at]} has {len(cells)} cells where the others "
                    f"have {width}. Complete or remove the line."
                )

    def _cells_in(self, text: pa.Scalar) -> list[str]:
        rows = header.split_rows(
            self._label, [text.as_py().rstrip("\r\n")], self._layout.delimiter, True
        )
        return next(rows).cells

    def _are_rows(
        self, numbers: np.ndarray, beginnings: np.ndarray, keep_empty: bool
    ) -> np.ndarray:
        """For each text, from its line's number and its first byte. A row of empty cells among the
        others may be one, but no blank line."""
        delimiter, width, *_, labelled, _, notes = self._layout
        blank = rf'[\s"\x1a\xa0{re.escape(delimiter.strip())}]*$'
        is_row = (beginnings >= ord("0")) & (beginnings <= ord("9"))
        others = self._texts.filter(~is_row) if is_row.mean() > 0.9 else self._texts
        is_odd = np.asarray(pc.match_substring_regex(others, rf'^(?:[\s"]*[#%/@]|{blank})'))
        is_row[slice(None) if others is self._texts else ~is_row] = ~is_odd
        odd = self._texts.take(places := np.flatnonzero(~is_row))
        is_blank = np.asarray(pc.match_substring_regex(odd, f"^{blank}"))
        noted: dict[str, list[int]] = {_COMMENTED: [], _LABELLED: []}
        for at in places[~is_blank].tolist():
            cells = self._cells_in(self._texts[at])
            is_row[at] = not header.is_comment(cells, labelled)
            if is_row[at]:
                noted[_LABELLED] += [at] * header.is_comment(cells)
                continue
            noted[_COMMENTED] += [at] * (len(cells) == width and header.has_values(cells[1:]))
            place = f"{self._label}, line {numbers[at]}"
            order = _order_after(place, cells, self._layout.header or [])
            if order and order != next(reversed(self._orders.values())):
                self._orders[at] = order
        has_cells = np.asarray(pc.count_substring(odd, delimiter)) == width - 1
        empty = places[is_blank & has_cells & (width > 1 and delimiter != " ")]
        empty = empty[empty < len(is_row) - is_row[::-1].argmax()]
        is_row[empty], noted[_EMPTY] = keep_empty, [] if keep_empty else empty.tolist()
        notes += (
            f"{self._label}: {k.format(len(v), numbers[v[0]])}" for k, v in noted.items() if v
        )
        return is_row


def _first_lines(lines: Lines, layout: Layout) -> np.ndarray:
    """From the first row of data on, the lines that do not go on with a quoted cell above them."""
    first, count = layout.first_line - 1, len(lines.edges) - 1
    marks = lines.places_of(b'"', lines.edges[first])
    begins = np.arange(count) >= first
    for at in (
        np.flatnonzero(np.diff(marks.searchsorted(lines.edges)) % 2).tolist() if len(marks) else ()
    ):
        if begins[at]:
            below: Iterator[str] = lines.starting_at(at)
            rows = header.split_rows(lines.label, below, layout.delimiter, True, at + 1)
            following = [row.line - 1 for row in islice(rows, 1, 2)]
            begins[at + 1 : following[0] if following else count] = False
    return np.flatnonzero(begins)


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
