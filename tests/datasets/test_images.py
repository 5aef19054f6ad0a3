import io
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from unbraid import InputError, datasets
from unbraid._frames import Frames
from unbraid.datasets._mots import run_lengths
from unbraid.datasets._rendering import render
from unbraid.datasets._threedident import ThreeDIdent

RNG = np.random.default_rng(0)
MASKS = [RNG.random((count, 64, 64)) < 0.5 for count in (3, 2)]
LATENTS = [RNG.random((count, 3), np.float32) for count in (3, 2)]
OFFICIAL = {"pedestrians": MASKS, "pedestrians_latents": LATENTS}
REBUILT = Path(__file__).parents[3] / "shared/data/kitti-mots"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pickled(content, protocol=3):
    Path("k.pickle").write_bytes(pickle.dumps(content, protocol))
    return "k.pickle"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_official_pickle(protocol):
    latents = [np.asfortranarray(LATENTS[0]), LATENTS[1].astype(">f8")]
    kitti = datasets.load_kitti_masks(
        pickled(OFFICIAL | {"pedestrians_latents": latents}, protocol)
    )
    np.testing.assert_array_equal(kitti.masks, np.concatenate(MASKS))
    np.testing.assert_array_equal(kitti.latents, np.concatenate(LATENTS))
    assert (kitti.lengths, kitti.videos) == ([3, 2], None)


def test_a_pickle_from_numpy_1():
    content = pickle.dumps(OFFICIAL, 3).replace(b"numpy._core", b"numpy.core")
    Path("k.pkl").write_bytes(content)
    assert datasets.load_kitti_masks(".").lengths == [3, 2]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"more": MakesAFolder()}, r"names \w+\.mkdir"),
        ({"pedestrians": [np.array([MakesAFolder()])]}, r"names \w+\.mkdir"),
        ({"pedestrians": [[1]]}, "no list of arrays of numbers under 'pedestrians'"),
        ({"pedestrians": MASKS[:1]}, "1 sequences of masks, but 2"),
        ({"pedestrians": MASKS * 999}, "far more than it holds"),
        ({"pedestrians": [MASKS[0], MASKS[1][:, 1:]]}, r"sequence 1: the masks .*\(2, 63, 64\)"),
        ({"pedestrians_latents": [one[:, :2] for one in LATENTS]}, r"latents have shape \(3, 2\)"),
        ({"pedestrians": [], "pedestrians_latents": []}, "no sequence"),
    ],
)
def test_bad_pickles(change, message):
    with pytest.raises(InputError, match=f"^k.pickle.*{message}"):
        datasets.load_kitti_masks(pickled(OFFICIAL | change))
    assert not Path("made").exists()


def test_the_rebuilt_layout():
    arrays = {"masks": np.concatenate(MASKS), "latents": np.concatenate(LATENTS), "lengths": [3, 2]}
    np.savez("k.npz", **arrays, video=[4, 7])
    kitti = datasets.load_kitti_masks("k.npz")
    np.testing.assert_array_equal(kitti.masks, arrays["masks"])
    assert (kitti.lengths, kitti.videos.tolist()) == ([3, 2], [4, 7])
    np.savez("k.npz", **arrays | {"latents": np.zeros((5, 4))})
    with pytest.raises(InputError, match=r"^k.npz: the latents have shape \(5, 4\)"):
        datasets.load_kitti_masks("k.npz")
    np.savez("k.npz", masks=arrays["masks"])
    with pytest.raises(InputError, match="lacks 'latents', 'lengths'"):
        datasets.load_kitti_masks("k.npz")


def coded(runs):
    """Each number in two's complement, in as few groups of five bits as hold it."""
    text = ""
    for at, run in enumerate(map(int, runs)):
        value = run - (int(runs[at - 2]) if at > 2 else 0)
        groups = next(n for n in range(1, 9) if -(32**n) // 2 <= value < 32**n // 2)
        digits = [value % 32**groups // 32**k % 32 for k in range(groups)]
        text += "".join(chr(80 + digit) for digit in digits[:-1]) + chr(48 + digits[-1])
    return text


@given(st.lists(st.integers(0, 10**6), min_size=1))
def test_run_lengths(runs):
    assert run_lengths(coded(runs)).tolist() == runs


def mots_line(frame, left, kind=2, height=20):
    """A box 10 wide in a frame of 228 x 128, where the windows are 20 apart."""
    mask = np.zeros((128, 228), bool)
    mask[40 : 40 + height, left : left + 10] = True
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return f"{frame} {kind}001 {kind} 128 228 {coded(np.diff([0, *edges, mask.size]))}\n"


def test_sequences_are_cut_from_mots_tracks():
    lines = [mots_line(frame, 4, height=8 if frame == 2 else 20) for frame in (0, 1, 2, 3, 4, 5, 7)]
    lines += [mots_line(frame, 26) for frame in (9, 10)]  # in view of two windows
    lines += [mots_line(frame, 4, kind=1) for frame in (0, 1)]
    Path("0007.txt").write_text("".join(lines))
    kitti = datasets.load_kitti_masks(".")
    assert (kitti.lengths, kitti.videos.tolist()) == ([2, 3, 2, 2], [7] * 4)
    assert kitti.latents.tolist() == [[24.5, column, 50] for column in [4] * 5 + [15, 15, 5, 5]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2001 2 128", "not five whole numbers"),
        (mots_line(1, 4)[:-6], "cover|cut short"),
        (mots_line(1, 4).replace("228 ", "228 ~"), "'~' cannot"),
        (mots_line(0, 4), "twice"),
        ("1 2001 2 64 64 0", "unlike those before"),
    ],
    ids=range(5),
)
def test_a_bad_mots_line_is_named(line, cause):
    Path("a.txt").write_text(mots_line(0, 4) + line)
    with pytest.raises(InputError, match=rf"^a.txt, line 2: .*({cause})"):
        datasets.load_kitti_masks("a.txt")


@pytest.mark.skipif(not REBUILT.exists(), reason="needs outside data")
def test_real_annotations_give_the_rebuilt_sequences():
    def frames(kitti):
        rows = np.repeat(kitti.videos == 17, kitti.lengths)
        found = zip(kitti.masks[rows], kitti.latents[rows].round(3).tolist(), strict=True)
        return sorted((mask.tobytes(), latents) for mask, latents in found)

    ours, theirs = map(datasets.load_kitti_masks, (REBUILT / "0017.txt", REBUILT))
    assert frames(ours) == frames(theirs)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    return datasets.make_3dident_stand_in(tmp_path_factory.mktemp("ident"), n_train=12, n_test=3)


def test_the_stand_in_has_each_rows_image_however_its_name_is_padded(rendered):
    folder = Path(shutil.copytree(rendered, "3dident"), "train/images")
    (folder / "02.png").rename(folder / "0000002.png"), (folder / "07.png").rename(folder / "7.png")
    train = datasets.load_3dident(".")
    assert (train.images.shape, train.is_stand_in) == ((12, 3, 32, 32), True)
    expected = render(train.latents, 32).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(train.images[[7, 2, 7, 11]], expected[[7, 2, 7, 11]])
    assert datasets.load_3dident("3dident", "test", size=8).images.shape == (3, 3, 8, 8)
    with pytest.raises(InputError, match="exists already"):
        datasets.make_3dident_stand_in(".", n_train=2, n_test=2)


def test_each_of_the_ten_factors_shows_and_no_half_turn_is_a_symmetry():
    latents = np.vstack([np.zeros(10), 0.3 * np.eye(10), np.eye(10)[3:6], -np.eye(10)[3:6]])
    images = render(latents, 32).astype(int)
    assert np.abs(images[1:11] - images[0]).max((1, 2, 3)).min() > 10
    assert np.abs(images[11:14] - images[14:]).max((1, 2, 3)).min() > 30


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda split: (split / "images/05.png").unlink(), "05.png is missing"),
        (lambda split: (split / "images/12.png").touch(), "12.png is the image of row 12"),
        (lambda split: (split / "images/5.png").touch(), "5.png is the image of row 5, but so is"),
        (lambda split: Image.new("RGB", (9, 9)).save(split / "images/03.png"), "03.png has 9 x 9"),
        (lambda split: (split / "raw_latents.npy").unlink(), "raw_latents.npy is missing"),
        (lambda split: np.save(split / "raw_latents", np.ones((12, 9))), r"npy holds .*\(12, 9\)"),
        (lambda split: np.save(split / "raw_latents", np.full((12, 10), 3.0)), "npy reaches 3"),
        (shutil.rmtree, "no folder 'train'"),
    ],
)
def test_a_bad_3dident_folder(rendered, spoil, message):
    spoil(Path(shutil.copytree(rendered, "copy"), "train"))
    with pytest.raises(InputError, match=f"copy.*{message}"):
        datasets.load_3dident("copy")


@pytest.mark.parametrize(("noise", "law"), [("normal", stats.norm), ("laplace", stats.laplace)])
def test_partners_are_the_nearest_other_rows_to_truncated_noise(noise, law):
    # On a fine line, the nearest row is as good as the noisy point itself.
    line = np.linspace(-1, 1, 4001)
    data = ThreeDIdent(Frames(np.zeros((4001, 1, 1))), line[:, None], False)
    partners = data.partners(noise, rows=np.full(4000, 3900), random_state=0)
    step = law(line[3900], 0.1)
    assert stats.kstest(line[partners], lambda x: step.cdf(x) / step.cdf(1)).pvalue > 0.01
    assert (partners != 3900).all()
    far_apart = ThreeDIdent(data.images, np.array([[-1.0] * 10, [0.8] * 10, [0.0] * 10]), False)
    assert far_apart.partners(noise, random_state=0).tolist() == [2, 2, 1]


def test_a_broken_download_leaves_nothing_and_a_whole_one_is_kept(server):
    url, files, asked = server
    whole = pickle.dumps(OFFICIAL)
    for broken in (None, (whole[:999], 50), (whole[:999], 0), (b"<html>Sign in</html>", 0)):
        files.update({"/k": broken} if broken else {})
        with pytest.raises(InputError, match=f"^{url}/k could not be fetched"):
            datasets.fetch_kitti_masks(cache="cache", url=f"{url}/k")
        assert not any(Path("cache").iterdir())
    files["/k"] = whole, 0
    for _ in range(2):
        path = datasets.fetch_kitti_masks(cache="cache", url=f"{url}/k")
    assert (datasets.load_kitti_masks(path).lengths, len(asked)) == ([3, 2], 5)


def test_3dident_is_fetched_and_only_its_layout_is_unpacked(server, rendered):
    url, files, _ = server
    for split in ("train", "test"):
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            archive.add(rendered / split, f"3dident/{split}")
            archive.addfile(tarfile.TarInfo(f"3dident/{split}/../../../../stray"))
        files[f"/3dident_{split}.tar"] = buffer.getvalue(), 0
    whole, _ = files["/3dident_test.tar"]
    for length in (0, whole.index(b"images/2.png") // 512 * 512, whole.index(b"IDAT")):
        files["/3dident_test.tar"] = whole[:length], 0
        with pytest.raises(InputError, match=r"3dident_test\.tar could not be fetched"):
            datasets.fetch_3dident(cache="cache", url=url)
        assert not any(Path("cache").iterdir())
    files["/3dident_test.tar"] = whole, 0
    ours = datasets.load_3dident(datasets.fetch_3dident(cache="cache", url=url))
    np.testing.assert_array_equal(ours.images, datasets.load_3dident(rendered).images)
    assert not list(Path().rglob("stray"))
