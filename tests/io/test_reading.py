import csv
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from unbraid import InputError
from unbraid.io.factors import write_factors
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_table, read_tables

VALUES = np.random.default_rng(0).normal(size=(12, 2)).round(2)
BODY = [f"{a},{b}" for a, b in VALUES]
CLEAN = "\n".join(["a,b", *BODY]) + "\n"
ALL = ReadOptions()


def read(folder, content, *patterns, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ReadOptions(columns=patterns))


def with_column(name, cells, first=True):
    rows = zip([name, *map(str, cells)], ["a,b", *BODY], strict=True)
    return "\n".join(",".join(row if first else row[::-1]) for row in rows)


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr below a blank line": "\r" + CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "comments": '# a 5" pipe, run 2\n' + CLEAN + "# end\n",
    "header behind #": "# " + CLEAN,
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "plumed": "#! FIELDS a b\n#! SET min_a -pi\n" + "\n".join(BODY).replace(",", " "),
    "commented header and units": "# a b\n# [mV] [m/s]\n# --- ---\n"
    + "\n".join(BODY).replace(",", " "),
    "a long preamble": "% set up\n" * 500 + CLEAN,
    "R's row names": '"a" "b"\n'
    + "\n".join(f'"{k + 1}" {a} {b}' for k, (a, b) in enumerate(VALUES)),
    "empty column": with_column("remarks", [""] * 12, first=False),
    "title": "Run 7 of the rig\n" + CLEAN,
    "padded title": "Run 7,\n" + CLEAN,
    "units": CLEAN.replace("a,b\n", "a,b\nmV,m/s\n"),
    "text column": with_column("who", ["me"] * 12, first=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(form, tmp_path):
    table = read(tmp_path, FORMS[form])
    assert table.channels == ["a", "b"]
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("top", [[], ["# Run 7, second try"], ["0,1"]])
def test_no_row_is_lost_or_gained_without_names(top, tmp_path):
    table = read(tmp_path, "\n".join(top + BODY))
    np.testing.assert_array_equal(table.values, VALUES)


def test_a_first_row_of_whole_numbers_is_not_taken_for_a_header(tmp_path):
    assert len(read(tmp_path, "0,1\n" + "1,0\n0,0\n" * 6).values) == 13


def test_latin_1_names_and_truth_values(tmp_path):
    table = read(tmp_path, "°C,on\n1.5,TRUE\n0.5,false\n".encode("latin-1"))
    assert (table.channels, table.values.tolist()) == (["°C", "on"], [[1.5, 1], [0.5, 0]])


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("time", [f"{0.1 * k:.2f}" for k in range(12)], True),
        ("Time (s)", [k // 2 for k in range(12)], False),
        ("t", range(12), False),
        ("Zeit", [k * k for k in range(12)], True),
        ("when", [f"2024-03-{k + 1:02} 10:00" for k in range(12)], False),
        ("when", [f"{k + 1}.3.2024" for k in range(12)], True),
        ("", range(12), True),
    ],
)
def test_time_and_index_columns_are_carried_not_trained_on(name, cells, first, tmp_path):
    table = read(tmp_path, with_column(name, cells, first))
    assert table.channels == ["a", "b"]
    assert {k: v.tolist() for k, v in table.stamps.items()} == {name or "index": [*map(str, cells)]}
    assert "not a channel" in table.notes[0]


def test_a_temperature_called_t_is_a_channel(tmp_path):
    assert read(tmp_path, with_column("T", VALUES[::-1, 0])).channels == ["T", "a", "b"]


def test_columns_by_name_and_pattern(tmp_path):
    text = with_column("d[0]", range(12))
    assert read(tmp_path, text, "b,a").channels == ["a", "b"]
    assert read(tmp_path, text, "d[0]", "b*").channels == ["d[0]", "b"]
    with pytest.raises(InputError, match="no column matches --columns 'z"):
        read(tmp_path, text, "a", "z*")


def with_line_6(line):
    return "\n".join(["a,b", *BODY[:4], line, *BODY[4:]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("a,b\n", "no rows of numbers"),
        (b"\x00\x01\x02", "not a text table"),
        (with_line_6("1.0,"), "line 6, column 'b': the value is missing"),
        (with_line_6("NaN,1"), "line 6, column 'a': the value is missing"),
        (with_line_6("#N/A,1"), "line 6, column 'a': the value is missing"),
        (with_line_6("inf,1"), "line 6, column 'a': 'inf' is not a plain, finite"),
        (with_line_6("1.0,oops"), "line 6, column 'b': 'oops'"),
        (with_line_6("1_0,1"), "'1_0' is not a plain"),
        (with_line_6("1.0"), "line 6 has 1 cells where the others have 2"),
        (with_line_6("1,2,3"), "line 6 has 3 cells"),
        (CLEAN.replace("a,b\n", "a,b\n1.0,oops\n"), "line 2, column 'b': 'oops'"),
        (CLEAN.replace("a,b\n", "a,b\n,\nNA,NA\n"), "line 3, column 'a': the value is missing"),
        (with_column("time", range(12)) + "\nTotal,1,2", "the last row has 'Total'"),
        (CLEAN.replace("a,b", "a,a"), "several columns named 'a'"),
        (CLEAN.replace("a,b", "a,b,c"), "line 1: .* neither data nor a header"),
        ("a\tb\n1,234\t5\n2,500\t6\n", "could mark decimals or thousands"),
        ("a;b\n1.234,5;5\n2,5;6\n", "'1.234,5' is not a plain"),
    ],
)
def test_bad_tables(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read(tmp_path, content)


@given(
    arrays(float, st.tuples(st.integers(1, 7), st.integers(1, 5)), elements=st.floats(-1e30, 1e30)),
    st.sampled_from(",;\t "),
)
def test_written_numbers_come_back_exactly(tmp_path_factory, values, delimiter):
    rows = [[f"c{k}" for k in range(values.shape[1])], *(map(repr, r) for r in values.tolist())]
    table = read(tmp_path_factory.mktemp("csv"), "\n".join(map(delimiter.join, rows)))
    np.testing.assert_array_equal(table.values, values)


@given(st.lists(st.sampled_from([*'01.,;\t "#\n\n\r-eab', "1,2\n", "time", "nan"]), max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    with suppress(InputError):
        assert np.isfinite(read(tmp_path_factory.mktemp("csv"), "".join(pieces)).values).all()


CELLS = ["", "NA", "1e308", "2,5", '"', "#", "x", "13/01/2024 10:00", "99:99", "00/00/00", "=1"]
CLOCKS = [str, "2024-01-{:02}".format, "{}/2/24".format, "23:{:02}".format, "202401{:02}".format]


@given(
    st.sampled_from(CLOCKS),
    st.dictionaries(
        st.tuples(st.integers(0, 12), st.integers(0, 2)), st.sampled_from(CELLS), max_size=3
    ),
    st.sampled_from(["error", "gap"]),
    st.sampled_from([None, "g"]),
)
def test_a_table_with_stray_cells_is_read_or_refused(
    tmp_path_factory, clock, strays, missing, group
):
    rows = [["date", "g", "a"], *([clock(k), str(k // 7), str(k % 5 - 2.5)] for k in range(1, 13))]
    for (row, column), cell in strays.items():
        rows[row][column] = cell
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_text("\n".join(map("\t".join, rows)))
    with suppress(InputError), np.errstate(all="raise", under="ignore"):
        table = read_table(path, ReadOptions(missing=missing, group=group))
        assert sum(table.timeline.lengths) == len(table.values)
        assert missing == "gap" or np.isfinite(table.values).all()


def test_npz_with_names_times_and_lengths(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, x=VALUES, columns=["a", "b"], time_s=np.arange(12), lengths=[5, 7])
    table = read_table(path, ReadOptions(columns=["b"], lengths="lengths"))
    assert (table.key, table.channels, list(table.stamps)) == ("x", ["b"], ["time_s"])
    np.testing.assert_array_equal(table.values, VALUES[:, 1:])
    assert table.timeline.lengths == [5, 7]
    assert "--lengths lengths" in read_table(path, ALL).notes[1]


def test_bad_arrays(tmp_path):
    np.savez(tmp_path / "two.npz", x=VALUES, y=VALUES, n=[3])
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "cube.npy", np.zeros((3,) * 5))
    np.save(tmp_path / "gap.npy", [[1, 2], [3, np.nan]])
    (tmp_path / "sheet.ods").touch()
    for name, options, message in [
        ("two.npz", {}, r"--key. It holds 'x' \(12, 2\), 'y'"),
        ("two.npz", {"key": "z"}, "no array 'z'"),
        ("two.npz", {"key": "x", "lengths": "n"}, "adds up to 3"),
        ("objects.npz", {}, "could run code"),
        ("objects.npy", {}, "could run code"),
        ("cube.npy", {}, r"shape \(3, 3, 3, 3, 3\)"),
        ("gap.npy", {}, r"row 1 \(counting from 0\), column '1': the value is missing"),
        ("sheet.ods", {}, "cannot read this type"),
        ("absent.csv", {}, "does not exist"),
    ]:
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_table(tmp_path / name, ReadOptions(**options))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@given(place=st.integers(0, 300), byte=st.none() | st.integers(0, 255))
def test_damaged_arrays_are_read_or_refused(tmp_path_factory, suffix, place, byte):
    path = tmp_path_factory.mktemp("array") / f"data{suffix}"
    (np.save if suffix == ".npy" else np.savez_compressed)(path, VALUES)
    content = path.read_bytes()
    tail = b"" if byte is None else bytes([byte]) + content[place + 1 :]
    path.write_bytes(content[:place] + tail)
    with suppress(InputError):
        assert np.isfinite(read_table(path, ALL).values).all()


def test_several_files_are_matched_by_name(tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(3)]
    for path, header in zip(paths, ["a,b", "b,a", "a,c"], strict=True):
        path.write_text(CLEAN.replace("a,b", header))
    np.testing.assert_array_equal(read_tables(paths[:2], ALL)[1].values, VALUES[:, ::-1])
    with pytest.raises(InputError, match=r"2\.csv has 2 channels, among them 'c'"):
        read_tables(paths, ALL)


def test_written_text_is_never_a_formula(tmp_path):
    table = read(tmp_path, "time,a\n=1+1,1\n@x,2\n-0.5,3\n")
    factors = np.float32([[0.1], [-1 / 3], [2e-9]])
    with (tmp_path / "out.csv").open("wb") as file:
        write_factors(file, "csv", factors, ["factor_1"], [table])
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["time", "factor_1"]
    assert [row[0] for row in rows] == ["'=1+1", "'@x", "-0.5"]
    np.testing.assert_array_equal(np.float32([row[1:] for row in rows]), factors)
