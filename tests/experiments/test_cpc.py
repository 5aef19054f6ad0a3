"""On small files in the layouts of the real data."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from commands import run

from unbraid import CPC
from unbraid.cpc import _fit
from unbraid.experiments.cpc import cpc_data

RNG = np.random.default_rng(0)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        soundfile.write(name, content, 16_000)
    else:
        Path(name).write_bytes(content)


def hum(pitch, size=1600):
    return np.sin(np.arange(size) * pitch) / 2 + RNG.normal(0, 0.01, size)


def digits():
    for digit, speaker, take in np.ndindex(2, 2, 3):
        write(f"d/spoken-digits/{digit}_s{speaker}_{4 + take}.flac", hum(0.2 + digit + speaker / 3))
    return 8


def timit():
    for speaker in range(4):
        for name in ("sa1", "sx1"):
            write(f"d/dr{speaker}/{name}.flac", np.append(hum(0.2), hum(1)))
            write(f"d/dr{speaker}/{name}.phn", b"0 1400 ao\n1400 1800 q\n1800 3200 h#\n")
    return 6


def watch():
    exercise, subject = np.arange(12) % 2, np.arange(12) // 2
    x = RNG.normal(size=(12, 450, 3)) + exercise[:, None, None]
    Path("d").mkdir()
    np.savez("d/watch.npz", x=np.vstack(x), lengths=[450] * 12, exercise=exercise, subject=subject)
    return 6


def fashion():
    for part, size in (("train", 12), ("t10k", 4)):
        labels = np.arange(size, dtype=np.uint8) % 2
        images = RNG.integers(99, size=(size, 8, 8), dtype=np.uint8) + 99 * labels[:, None, None]
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = np.array([2048 + array.ndim, *array.shape], ">u4").tobytes()
            write(
                f"d/fashion-mnist/{part}-{name}-ubyte.gz", gzip.compress(header + array.tobytes())
            )
    return 12


def text():
    write("d/text/a.txt", b"A b c d e f. G h i j k l. " * 400)
    for name in ("rt-polarity", "custrev", "subj", "mpqa", "TREC.train", "TREC.test"):
        write(f"d/sentences/{name}.all", b"0 a \x85 b\n1 g caf\xe9\n" * 5)
    return 1


@pytest.mark.parametrize("layout", [digits, timit, watch, fashion, text])
def test_a_probe_experiment_pretrains_on_no_test_item(layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_fit, "CHECKED_BATCHES", 1)
    monkeypatch.setattr(_fit, "SCORED_BATCHES", 1)
    monkeypatch.setattr(cpc_data, "SENTENCES", {"CR": "custrev", "TREC": "TREC"})
    seen, fit = [], CPC.fit
    monkeypatch.setattr(
        CPC, "fit", lambda self, X, **k: (seen.append(len(X)), fit(self, X, **k))[1]
    )
    n_seen, name = layout(), f"cpc-{layout.__name__}"
    assert "untrained" in run(f"reproduce {name} --data d --steps 1 --jobs 1 -o out").stdout
    assert set(seen) == {n_seen}
    for result in json.loads(Path(f"out/{name}.json").read_text())["cells"].values():
        assert [list(scores.values())[-1] for scores in result["probes"].values()][-1] == 100
    assert "Give --data" in run(f"reproduce {name} --data out -o other", 1).stderr


@pytest.mark.parametrize(("name", "steps"), [("minigrid", 256), ("corridor", 1280)])
def test_agents(name, steps, tmp_path):
    pytest.importorskip("minigrid")
    output = run(f"reproduce cpc-{name} --steps {steps} --seeds 1 --jobs 1 -o {tmp_path}").stdout
    assert "| A2C with CPC | 0." in output
    assert (tmp_path / f"cpc-{name}.png").exists()


def test_the_next_sentence_is_picked_in_an_unseen_book(tmp_path, monkeypatch):
    """The sentences go through twenty words in order, which no likeness of words can tell."""
    monkeypatch.chdir(tmp_path)
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    for name in "abc":
        write(f"d/text/{name}.txt", "".join(f"The {one} is here. " for one in 25 * words).encode())
    seen, fit = [], CPC.fit
    monkeypatch.setattr(CPC, "fit", lambda self, X, **k: (seen.extend(X), fit(self, X, **k))[1])
    run("reproduce cpc-next-sentence --data d --steps 25 --seeds 1 --jobs 1 -o out")
    (result,) = json.loads(Path("out/cpc-next-sentence.json").read_text())["cells"].values()
    assert [book.stem for book in seen] == ["a", "b"]
    assert result["probes"]["c"]["CPC"] > 70 > 30 > result["probes"]["c"]["bag of words"]
