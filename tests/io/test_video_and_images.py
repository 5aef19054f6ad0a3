import sys
from pathlib import Path

import av
import numpy as np
import pytest
from clips import tinted, write_images, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from planted import moving_spot

from unbraid import InputError
from unbraid.io.folders import natural_order
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_table, read_tables

GRAY = moving_spot(30, 32)[1][:, :24]
CLIP = tinted(GRAY)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **flags):
    return read_table(Path(path), ReadOptions(**flags))


@pytest.mark.parametrize(
    ("name", "codec", "error"),
    [("a.mkv", "ffv1", 0), ("a.MP4", "libx264", 2), ("a.avi", "mpeg4", 2), ("a.mov", "mpeg4", 2)],
)
def test_a_video_gives_its_frames_and_their_times(name, codec, error):
    table = read(write_video(name, CLIP, codec))
    assert (table.values.dtype, table.timeline.lengths, table.notes) == (np.uint8, [30], [])
    assert np.abs(table.values - CLIP.transpose(0, 3, 1, 2).astype(int)).mean() <= error
    np.testing.assert_allclose(table.stamps["time"], np.arange(30) / 10)
    np.testing.assert_array_equal(table.previews(np.array([9, 2, 9])), table.values[[9, 2, 9]])


@pytest.mark.parametrize("path", ["a.mkv", "frames"])
def test_size_and_gray(path):
    write_video("a.mkv", CLIP, "ffv1"), write_images("frames", CLIP)
    table = read(path, size="16", gray=True)
    luma = (CLIP @ [0.299, 0.587, 0.114]).reshape(30, 1, 12, 2, 16, 2).mean((3, 5))
    assert np.abs(table.values - luma).mean() < 1.5
    assert table.notes == [f"{path}: frames of 32 x 24 pixels are read at 16 x 12."]
    assert table.previews(np.array([0])).shape == (1, 1, 24, 32)
    assert "stretches" in read(path, size="10x20").notes[0]
    assert read(path, size="500").frame_shape == (3, 24, 32)


def test_a_pause_in_a_video_and_a_missing_image_are_breaks():
    write_video("a.mkv", CLIP, "ffv1", stamps=[*range(10), *range(50, 70)])
    assert read("a.mkv").timeline.lengths == [10, 20]
    (write_images("frames", GRAY) / "frame11.png").unlink()
    table = read("frames")
    assert table.timeline.lengths == [11, 18]
    assert "frame12.png: a jump" in table.notes[0]
    assert read("frames", time="none").timeline.lengths == [29]


def test_a_folder_is_read_in_natural_order_without_what_is_no_frame():
    folder = write_images("frames", GRAY)
    (folder / "notes.txt").touch(), (folder / "._frame3.png").touch()
    table = read(folder)
    np.testing.assert_array_equal(table.values[:, 0], GRAY)
    assert table.stamps["file"][10] == "frame10.png"
    assert table.notes == ["frames: left out (no images): 'notes.txt'."]


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 10**12)), unique=True), st.integers(0, 4)
)
def test_natural_order_is_that_of_the_numbers(numbers, digits):
    paths = [Path(f"Take{a}_{b:0{digits}}.png") for a, b in sorted(numbers)]
    backwards = paths[::-1]
    assert sorted(backwards, key=natural_order) == paths


def test_deep_gray_palettes_transparency_and_turned_photographs():
    deep = GRAY.astype(np.uint16) * 200
    np.testing.assert_array_equal(read(write_images("deep", deep)).values[:, 0], deep)
    first, *rest = map(Image.fromarray, deep)
    first.save("stack.tif", save_all=True, append_images=rest)
    np.testing.assert_array_equal(read("stack.tif").values[:, 0], deep)

    folder, exif = write_images("mixed", GRAY[:1]), Image.Exif()
    Image.fromarray(CLIP[1]).quantize().save(folder / "frame1.png")
    Image.new("RGBA", (32, 24), (255, 0, 0, 0)).save(folder / "frame2.png")
    exif[0x0112] = 6
    for name in ("frame3.jpg", "frame4.tif"):
        Image.fromarray(np.rot90(CLIP[3])).save(folder / name, exif=exif)
    expected = [GRAY[0, ..., None].repeat(3, 2), CLIP[1], np.full_like(CLIP[0], 128), *CLIP[[3, 3]]]
    assert (
        np.abs(read(folder).values.transpose(0, 2, 3, 1) - np.int_(expected)).mean((1, 2, 3)).max()
        < 2
    )


def test_arrays_of_frames_stay_mapped():
    np.save("a.npy", CLIP)
    np.savez("a.npz", x=GRAY, lengths=[10, 20])
    assert (read("a.npy").frame_shape, read("a.npy").values.flags.owndata) == ((3, 24, 32), False)
    assert read("a.npz", lengths="lengths").timeline.lengths == [10, 20]


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {}), ("a.mkv", {})],
)
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_a_video_that_is_cut_short(name, options, share):
    noise = np.random.default_rng(0).integers(256, size=CLIP.shape, dtype=np.uint8)
    content = write_video(name, noise, **options).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=f"^{name} is (damaged|empty)"):
        read(name)


def test_videos_without_frames(monkeypatch):
    Path("empty.mp4").touch()
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    write_video("a.mkv", CLIP)
    with av.open("sound.mkv", "w") as container:
        stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    causes = {"empty.mp4": "0 bytes", "list.mp4": "no video file", "sound.mkv": "no video stream"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"^{name} .*{cause}"):
            read(name)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="pip install av"):
        read("a.mkv")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda path: Image.new("L", (9, 9)).save(path),
            r"frame7.png has 9 x 9 .*frame0.png has 32",
        ),
        (lambda path: Image.new("I;16", (32, 24)).save(path), r"frame7.png has .* 16 bits"),
        (lambda path: path.write_bytes(path.read_bytes()[:90]), "frame7.png is damaged"),
        (lambda path: path.write_text("%!PS-Adobe-3.0 EPSF-3.0"), "frame7.png is damaged"),
        (lambda path: Image.new("1", (10**4, 10**4)).save(path), "frame7.png .*exceeds limit"),
    ],
)
def test_a_bad_image_is_named(spoil, message):
    spoil(write_images("frames", GRAY) / "frame7.png")
    with pytest.raises(InputError, match=message):
        read("frames")


@pytest.mark.parametrize(
    ("paths", "flags", "message"),
    [
        (["."], {}, "folder without images"),
        (["frames/frame1.png"], {}, "single image"),
        (["frames"], {"size": "0"}, "--size takes"),
        (["frames"], {"size": "3x"}, "--size takes"),
        (["frames"], {"columns": ["a"]}, "no columns"),
        (["a.npy"], {"gray": True}, "for videos and images"),
        (["frames", "a.npy"], {}, "in 1 colour, but a.npy has frames of 32 x 24 pixels in 3"),
    ],
)
def test_bad_requests(paths, flags, message):
    write_images("frames", GRAY[:3]), np.save("a.npy", CLIP)
    with pytest.raises(InputError, match=message):
        read_tables([*map(Path, paths)], ReadOptions(**flags))


@pytest.mark.parametrize("swaps", [False, True])
@pytest.mark.parametrize(("down", "across"), [(1, -1), (-1, 1), (-1, -1), (1, 1)])
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(swaps, down, across):
    """The track's matrix takes the pixel (x, y) to (a x + c y, b x + d y)."""
    path = write_video("x.mp4", CLIP)
    stored, content = read(path).values, bytearray(path.read_bytes())
    a, b, c, d = (0, down, across, 0) if swaps else (across, 0, 0, down)
    at = content.index(b"tkhd") + 44
    content[at : at + 20] = (2**16 * np.array([a, b, 0, c, d])).astype(">i4").tobytes()
    path.write_bytes(content)
    y, x = np.indices(stored.shape[2:])
    rows, columns = (one - one.min() for one in (b * x + d * y, a * x + c * y))
    np.testing.assert_array_equal(read(path).values[:, :, rows, columns], stored)


def test_a_variable_frame_rate_breaks_only_at_a_pause():
    steps = np.random.default_rng(0).choice([1, 1, 1, 2, 3], 60)
    steps[40] = 50
    frames = np.resize(CLIP, (60, *CLIP.shape[1:]))
    table = read(write_video("x.mkv", frames, "ffv1", stamps=steps.cumsum().tolist()))
    assert table.timeline.lengths == [40, 20]
    assert "variable frame rate" in "".join(table.notes)
