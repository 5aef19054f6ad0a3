"""A file's own layout, scale, units and time."""

from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import unbraid
from unbraid import InputError
from unbraid.data.clocks import unrounded
from unbraid.io.tables import rows

pytestmark = pytest.mark.usefixtures("here")
RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(40, 4)).round(3)
NAMES = ["heat", "flow", "head", "load"]
BODY = pd.DataFrame(VALUES).to_csv(header=False, index=False)


def read(text, name="x.csv", **options):
    Path(name).write_text(text, "utf-8")
    return unbraid.read(name, **options)


@pytest.mark.parametrize(
    "top",
    [
        "Rig 4, morning, run 2\n{}\n",
        "Rig 4, morning, run 2, again\n{}\n",
        "Rig 4,morning,run 2,again\n\n{}\nK,l/s,m,kW\n",
        "{}\n\nK,l/s,m,kW\n",
        "heat, flow, head, load\nK,l/s,m,kW\n",
    ],
)
def test_titles_and_units_are_no_names(top):
    data = read(top.format(",".join(NAMES)) + BODY)
    assert data.channels == NAMES
    np.testing.assert_array_equal(data.arrays[0], VALUES)


@pytest.mark.parametrize("index", [None, "frame"])
@pytest.mark.parametrize("name", ["x.csv", "merged.xlsx"])
def test_two_rows_of_names_are_joined(name, index):
    columns = pd.MultiIndex.from_product([["left", "right"], ["x", "y"]])
    table = pd.DataFrame(VALUES, columns=columns).rename_axis(index)
    table.to_csv(name) if name == "x.csv" else table.to_excel(name)
    data = unbraid.read(name)
    assert data.channels == ["left_x", "left_y", "right_x", "right_y"]
    assert list(data.tables[0].stamps) == [index or "index"]
    np.testing.assert_array_equal(data.arrays[0], VALUES)


@pytest.mark.parametrize("name", ["x.csv", "x.xlsx", "x.npy", "x.npz", "x.mat"])
def test_transpose(name):
    times = pd.Index(np.arange(40) / 4, name="time")
    across = pd.DataFrame(VALUES, times, NAMES).T.rename_axis("time")
    across.to_csv("x.csv")
    across.to_excel("x.xlsx")
    np.save("x.npy", VALUES.T)
    np.savez("x.npz", x=VALUES.T, time=times)
    scipy.io.savemat("x.mat", {"x": VALUES.T, "time": times})
    data = unbraid.read(name, transpose=True)
    np.testing.assert_array_equal(data.arrays[0], VALUES)
    assert data.period == (None if name == "x.npy" else 0.25)
    if name in ("x.npz", "x.mat"):
        with pytest.raises(InputError, match=r"one for each column\. Add --transpose"):
            unbraid.read(name)


def test_times_that_do_not_fit_are_never_dropped_silently():
    np.savez("x.npz", x=VALUES, time=np.arange(39))
    with pytest.raises(InputError, match="40 rows, but 'time' has 39 times"):
        unbraid.read("x.npz")
    assert unbraid.read("x.npz", time="none").lengths == [40]
    np.savez("x.npz", x=VALUES, time=np.arange(9), speed=np.ones(9))
    assert "another array's" in "".join(unbraid.read("x.npz").notes)


@pytest.mark.parametrize(
    ("spelling", "step", "seconds"),
    [("%Y%m%d", "D", 86_400), ("%Y%m%d%H", "h", 3600), ("%Y%m%d%H%M%S", "20min", 1200)],
)
@pytest.mark.parametrize("name", ["DATE", "MESS_DATUM"])
def test_dates_spelled_as_numbers(name, spelling, step, seconds):
    when = pd.date_range("2024-01-31 12:00" if step != "D" else "2024-01-20", periods=45, freq=step)
    kept = when.delete(range(30, 35))
    data = read(pd.DataFrame(VALUES, kept.strftime(spelling).rename(name), NAMES).to_csv())
    assert (data.period, data.lengths, data.channels) == (seconds, [30, 10], NAMES)
    assert data.times[0][0] == when[0].timestamp()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from(["", "# a, b", '# 5" pipe', "% so", " "]))
    ),
    st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    st.sampled_from(",;\t "),
)
def test_comments_and_blank_lines_change_nothing_wherever_the_parts_end(
    monkeypatch, odd, end, mark
):
    monkeypatch.setattr(rows, "_BYTES_AT_ONCE", 1)
    monkeypatch.setattr(rows, "_FEWEST_ROWS_AT_ONCE", 7)
    lines = [mark.join(NAMES), *BODY.replace(",", mark).splitlines()]
    for at, line in odd:
        lines.insert(at, line)
    Path("x.csv").write_bytes(end.join(lines).encode())
    np.testing.assert_array_equal(unbraid.read("x.csv").arrays[0], VALUES)


def test_valid_utf_8_is_utf_8_and_a_late_western_letter_is_found():
    data = read(",".join(NAMES) + "\n" + BODY.replace("-", "\N{MINUS SIGN}"))
    np.testing.assert_array_equal(data.arrays[0], VALUES)
    assert not data.notes
    lines = BODY.replace("\n", ",north\n") * 200 + "1,2,3,4,Süd\n"
    Path("x.csv").write_bytes(b"a,b,c,d,site\n" + lines.encode("cp1252"))
    assert unbraid.read("x.csv").lengths == [8001]


@pytest.mark.parametrize("is_classic", [False, True])
@pytest.mark.parametrize("axes", [("when", "station"), ("station", "when")])
def test_netcdf_is_unpacked_and_has_its_own_time(is_classic, axes):
    packed = RNG.integers(-999, 999, (40, 3), "i2")
    packed[5, 1], packed[6, 2] = -32767, 5000
    facts = {"scale_factor": 0.01, "add_offset": 280.0, "units": "K"}
    facts |= {"_FillValue": np.int16(-32767), "valid_max": np.int16(1000)}
    stored, unit = packed if axes[0] == "when" else packed.T, "hours since 1900-01-01"
    if is_classic:
        with scipy.io.netcdf_file("x.nc", "w") as file:
            file.createDimension("when", 40)
            file.createDimension("station", 3)
            (time := file.createVariable("when", "i4", ("when",)))[:] = 6 * np.arange(40)
            (heat := file.createVariable("t2m", "i2", axes))[:], time.units = stored, unit
            for name, value in facts.items():
                setattr(heat, name, value)
    else:
        with h5py.File("x.nc", "w") as file:
            file.update(when=6 * np.arange(40), t2m=stored)
            file["when"].make_scale()
            file["t2m"].dims[axes.index("when")].attach_scale(file["when"])
            file["t2m"].attrs.update(facts)
            file["when"].attrs["units"] = unit
    data = unbraid.read("x.nc")
    expected = np.where(np.abs(packed) > 1000, np.nan, 280 + packed / 100)
    np.testing.assert_allclose(data.arrays[0], expected, atol=1e-5)
    assert (data.period, data.units) == (6 * 3600, ["K"] * 3)


@pytest.mark.parametrize(("kind", "most"), [("gray16le", 60_000), ("gray12le", 4096)])
def test_a_deep_video_keeps_its_levels(kind, most):
    frames = RNG.integers(0, most, (5, 16, 16), "u2")
    with av.open("x.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=20)
        stream.width, stream.height, stream.pix_fmt = 16, 16, kind
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=kind)))
        container.mux(stream.encode())
    np.testing.assert_array_equal(np.asarray(unbraid.read("x.mkv").arrays[0])[:, 0], frames)


@given(st.sampled_from([0.0, 1e4, 1e6]), st.sampled_from([0.1, 0.02, 2.5]), st.integers(100, 900))
def test_times_in_single_precision_are_made_even_again(start, step, jump):
    times = start + step * np.arange(1000) + 40 * (np.arange(1000) >= jump)
    steps = np.diff(unrounded(times.astype(np.float32)))
    np.testing.assert_allclose(steps, np.diff(times), rtol=0.01)


def test_files_in_different_units_are_refused():
    for name, unit in (("a.h5", "K"), ("b.h5", "degC")):
        with h5py.File(name, "w") as file:
            file.create_dataset("x", data=VALUES).attrs["units"] = unit
    with pytest.raises(InputError, match=r"is in K in a\.h5, and in degC in b\.h5"):
        unbraid.read(["a.h5", "b.h5"])
