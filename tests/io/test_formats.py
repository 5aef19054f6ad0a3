import gzip
import io
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid import InputError, _limits
from unbraid.io.read_options import ReadOptions
from unbraid.io.readers import audio
from unbraid.io.reading import read_table, read_tables

VALUES = np.random.default_rng(0).integers(-(2**15), 2**15, (30, 3)) / 2**15
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])
TIMES = np.r_[0:10, 20:40] / 10


def read(path, **options):
    return read_table(Path(path), ReadOptions(**options))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_matlab_73(path, **arrays):
    """As MATLAB lays it out: a header in the user block, and each array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if scipy.sparse.issparse(array):
                file.update({f"{name}/data": array.data, f"{name}/ir": array.indices})
                file[f"{name}/jc"] = array.indptr
                file[name].attrs["MATLAB_sparse"] = array.shape[0]
            else:
                file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


WRITERS = {
    "x.csv.gz": lambda path: FRAME.to_csv(path),
    "COLVAR": lambda path: np.savetxt(path, VALUES, header="#! FIELDS a b c", comments=""),
    "x.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=5),
    "x.parquet": lambda path: FRAME.to_parquet(path),
    "records.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "x.npz": lambda path: np.savez_compressed(path, x=VALUES),
    "x.h5": lambda path: save_hdf5(path, **{"deep/down/x": VALUES}),
    "old.mat": lambda path: scipy.io.savemat(path, {"x": VALUES, "fs": 5}, do_compression=True),
    "new.mat": lambda path: save_matlab_73(path, x=VALUES, fs=5.0),
    "struct.mat": lambda path: scipy.io.savemat(path, {"s": {"x": VALUES, "who": "me"}}),
    "old-sparse.mat": lambda path: scipy.io.savemat(path, {"x": scipy.sparse.csc_array(VALUES)}),
    "new-sparse.mat": lambda path: save_matlab_73(path, x=scipy.sparse.csc_array(VALUES)),
    "x.wav": lambda path: soundfile.write(path, (VALUES * 2**15).astype("i2"), 8000),
    "x.flac": lambda path: soundfile.write(path, (VALUES * 2**15).astype("i2"), 8000),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_array(name):
    WRITERS[name](name)
    table = read(name)
    np.testing.assert_allclose(table.values, VALUES, rtol=1e-15)
    assert table.labels == (["a", "b", "c"] if table.named else ["0", "1", "2"])


@pytest.mark.parametrize("name", ["x.csv.gz", "x.xlsx", "x.parquet", "x.h5", "x.wav", "x.flac"])
@settings(max_examples=15)
@given(place=st.floats(0, 0.999), byte=st.none() | st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, place, byte):
    path = tmp_path_factory.mktemp("damaged") / name
    WRITERS[name](path)
    content = path.read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + (b"" if byte is None else bytes([byte]) + content[at + 1 :]))
    with suppress(InputError):
        assert np.isfinite(read(path).values).all()


@pytest.mark.parametrize("name", ["x.gz", "x.xlsx", "x.parquet", "x.h5", "x.mat", "x.wav", "x.npz"])
def test_a_file_of_another_kind_is_named(name):
    Path(name).write_text("a,b\n1,2\n" * 50)
    with pytest.raises(InputError, match=f"{name} is damaged or is no"):
        read(name)


def test_nwb_series_with_linked_time_stamps():
    linked = h5py.SoftLink("/acquisition/raw/timestamps")
    arrays = {"raw/data": VALUES[::-1], "raw/timestamps": TIMES, "lfp/data": VALUES}
    arrays |= {"lfp/timestamps": linked}
    save_hdf5("x.nwb", **{f"acquisition/{name}": array for name, array in arrays.items()})
    with pytest.raises(InputError, match=r"--key.*'acquisition/lfp/data' \(30, 3\)"):
        read("x.nwb")
    for key in ("/acquisition/lfp/data", "acquisition/lfp"):
        table = read("x.nwb", key=key)
        np.testing.assert_array_equal(table.values, VALUES)
        assert (list(table.stamps), table.timeline.lengths) == (["timestamps"], [10, 20])


@pytest.mark.parametrize("save", [lambda p, **a: scipy.io.savemat(p, a), save_matlab_73])
def test_matlab_vectors_beside_the_table(save):
    save("x.mat", x=VALUES, time=TIMES, trial=np.arange(30.0)[:, None] // 15)
    assert read("x.mat", group="trial").timeline.lengths == [10, 5, 15]


def test_damage_that_would_crash_the_matlab_reader():
    scipy.io.savemat("x.mat", {"x": VALUES})
    content = bytearray(Path("x.mat").read_bytes())
    content[176:178] = b"\xff\x7f"  # the type of the numbers
    Path("x.mat").write_bytes(content)
    with pytest.raises(InputError, match=r"x\.mat is damaged"):
        read("x.mat")


def test_hdf5_never_opens_another_file():
    Path("secret.bin").write_bytes(VALUES.tobytes())
    save_hdf5("other.h5", x=VALUES)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("raw", VALUES.shape, "f8", external=[("secret.bin", 0, VALUES.nbytes)])
        file.update(link=h5py.ExternalLink("other.h5", "/"), soft=h5py.SoftLink("/link/x"))
        file["loop"] = file
    for key, message in [("raw", "stored in other files"), ("link/x", "no"), ("soft", "no array")]:
        with pytest.raises(InputError, match=message):
            read("x.h5", key=key)


def test_worksheets_with_titles_units_and_dates():
    book = openpyxl.Workbook()
    rows = [["Run 7"], [], ["when", "a", "b", "c", "who"], [None, "mV", "mV", "mV"]]
    start = datetime(2024, 1, 1, 23, 59, 55)
    rows += [
        [start + timedelta(seconds=10 * t), *v, "me"] for t, v in zip(TIMES, VALUES, strict=True)
    ]
    for row in rows:
        book.active.append(row)
    book.create_sheet("remarks").append(["calibrated", 2024])
    book.save("x.xlsx")
    table = read("x.xlsx")
    assert (table.labels, table.left_out) == (["a", "b", "c"], {"who": "text"})
    assert table.timeline.lengths == [10, 20]
    book["remarks"].append(["checked", 2025])
    book.active["C9"] = None
    book.save("x.xlsx")
    with pytest.raises(InputError, match=r"--key. Those with numbers are 'Sheet', 'remarks'\."):
        read("x.xlsx")
    with pytest.raises(InputError, match="sheet 'Sheet', line 9, column 'b': the value is missing"):
        read("x.xlsx", key="Sheet")


def test_parquet_types_and_index():
    when = pd.Timestamp("2024-03-31 01:59:59", tz="Europe/Berlin") + pd.to_timedelta(TIMES, "s")
    frame = FRAME.assign(on=VALUES[:, 0] > 0, who=pd.Categorical(["me"] * 30), tags=[[1]] * 30)
    frame.set_index(when.rename("when")).to_parquet("x.parquet")
    table = read("x.parquet")
    assert (table.labels, list(table.stamps)) == (["a", "b", "c", "on"], ["when"])
    assert (table.timeline.lengths, table.left_out) == ([10, 20], {"who": "text"})
    assert "'tags'" in table.notes[0]


def test_sounds_must_share_their_rate():
    for name, rate in (("a.wav", 8000), ("b.flac", 16_000)):
        soundfile.write(name, VALUES, rate)
    with pytest.raises(InputError, match=r"8000 samples a second and b\.flac has 16000"):
        read_tables([Path("a.wav"), Path("b.flac")], ReadOptions())


COLVAR = Path(__file__).parents[3] / "shared/data/alanine/biased_multithermal.colvar"


@pytest.mark.skipif(not COLVAR.exists(), reason="needs the alanine recording")
def test_a_plumed_file():
    table = read(COLVAR, columns=["d_*"])
    np.testing.assert_allclose(table.values, np.load(COLVAR.with_suffix(".npz"))["x"], rtol=1e-6)
    assert list(table.stamps) == ["time"]


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


def hollow_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", npy_header((10**8, 10)))


def hollow_hdf5(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", shape, "f8", chunks=(10, 10))


def hollow_matlab(path):
    scipy.io.savemat(path, {"s": {"x": scipy.sparse.csc_array((10**9, 50))}})


def hollow_flac(path):
    WRITERS["x.flac"](path)
    content = bytearray(Path(path).read_bytes())
    content[21] |= 0x0F  # the highest bits of the number of samples
    Path(path).write_bytes(content)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD10000"] = 1
    book.save(path)


TOO_LARGE = {
    "x.npy": lambda path: Path(path).write_bytes(npy_header((10**11, 10))),
    "x.npz": hollow_npz,
    "huge.h5": lambda path: hollow_hdf5(path, (10**12, 10)),
    "unfilled.h5": lambda path: hollow_hdf5(path, (10**8, 10)),
    "wide.h5": lambda path: hollow_hdf5(path, (10, 10**6)),
    "x.mat": hollow_matlab,
    "x.flac": hollow_flac,
    "x.xlsx": far_cell,
    "x.parquet": lambda path: pq.write_table(pa.table({"a": pa.nulls(4 * 10**7)}), path),
    "wide.csv": lambda path: Path(path).write_text(("1," * 70_000 + "1\n") * 3),
    "long.csv": lambda path: Path(path).write_text("1," * 3 * 10**6),
    "x.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(b"0,0\n" * 2**20) * 70),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_files_past_a_limit_are_refused_without_the_memory(name):
    TOO_LARGE[name](name)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{name}.*(limit|too large)"):
        read(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < _limits.ALWAYS_UNPACKED / 4


def test_matlab_strings_and_tables_do_not_hide_the_arrays():
    def element(kind, content):
        return np.array([kind, len(content)], "<u4").tobytes() + content + bytes(-len(content) % 8)

    scipy.io.savemat("x.mat", {"x": VALUES})
    scipy.io.savemat("ids.mat", {"i": np.uint32([[1, 2]])})
    # MATLAB saves these as opaque objects, of class 17, which have no dimensions.
    names = b"".join(element(1, name) for name in (b"who", b"MCOS", b"string"))
    opaque = element(6, np.uint32([17, 0]).tobytes()) + names + Path("ids.mat").read_bytes()[128:]
    content = Path("x.mat").read_bytes()
    Path("x.mat").write_bytes(content[:128] + element(14, opaque) + content[128:])
    np.testing.assert_array_equal(scipy.io.loadmat("x.mat")["x"], VALUES)
    np.testing.assert_array_equal(read("x.mat").values, VALUES)


def test_hdf5_under_a_plugin_filter():
    """In a new process, where no filter is registered yet."""
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=np.tile(VALUES, (9, 1)), **hdf5plugin.Zstd())
    code = """
import sys, unbraid
sys.modules["hdf5plugin"] = None
try:
    unbraid.read("x.h5")
except unbraid.InputError as error:
    print(error)
del sys.modules["hdf5plugin"]
print(unbraid.read("x.h5").arrays[0][-30:].tolist())
"""
    refusal, values = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert "plugin filter 32015" in refusal
    assert "unbraid[hdf5]" in refusal
    assert values == str(VALUES.tolist())


@pytest.mark.parametrize(("dtype", "fill"), [("i2", -7), ("f4", 9.96921e36)])
def test_hdf5s_fill_value_is_a_gap(dtype, fill):
    stored = (100 * np.abs(VALUES)).astype(dtype)
    expected, stored[4, 1] = np.where(np.arange(90).reshape(30, 3) == 13, np.nan, stored), fill
    with h5py.File("x.nc", "w") as file:
        file["x"], file["fs"] = stored, 50
        file["x"].attrs["_FillValue"] = fill
    table = read("x.nc")
    np.testing.assert_array_equal(table.values, expected)
    assert (table.n_missing, table.period.seconds) == (1, 0.02)


def test_a_flac_of_unknown_length():
    WRITERS["x.flac"]("x.flac")
    content = bytearray(Path("x.flac").read_bytes())
    content[22:26] = bytes(4)  # the number of samples, as an encoder leaves it on a stream
    Path("x.flac").write_bytes(content)
    np.testing.assert_array_equal(read("x.flac").values, VALUES)
    (clip,) = audio.read_clips([Path("x.flac")], 8000)
    np.testing.assert_allclose(clip[:, 0], VALUES.mean(1), atol=1e-6)


def test_a_partitioned_parquet_folder():
    FRAME.assign(part=np.repeat([2, 9, 10], 10)).to_parquet("x", partition_cols=["part"])
    Path("x/_SUCCESS").touch()
    table = read("x")
    np.testing.assert_array_equal(table.values, VALUES)
    assert (table.timeline.lengths, read("x", group="part").timeline.lengths) == ([30], [10] * 3)
