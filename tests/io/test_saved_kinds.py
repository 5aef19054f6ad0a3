"""The files were written once, by the first release that had each kind. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import unbraid

FIXTURES = Path(__file__).parents[1] / "fixtures"
WAVE = np.sin(np.arange(2048) ** 1.3 / 7)
FRAMES = WAVE.reshape(8, 16, 16)
INPUTS = {
    "keypoints": FRAMES,
    "keypoints-top": FRAMES,
    "cpc-waveform": [WAVE[:200]],
    "cpc-log-mel": [WAVE[:200]],
    "cpc-series": [WAVE[:60].reshape(30, 2)],
    "cpc-image": FRAMES[:2],
    "cpc-text": [["My cat purrs.", "A new van honks."]],
    "word2vec": ["cat", "van"],
}


def output(kind, version):
    model = unbraid.load(FIXTURES / f"format-{version}-{kind}.safetensors")
    if kind.startswith("cpc"):
        return model.transform(INPUTS[kind], output="both", pool=True)
    if kind == "word2vec":
        return np.append(model.transform(INPUTS[kind]), model.predict("cat"))
    return model.transform(INPUTS[kind])


@pytest.mark.parametrize(
    ("kind", "version"), [*((kind, 1) for kind in INPUTS), ("cpc-series", 2), ("word2vec", 2)]
)
def test_an_earlier_format_still_opens(kind, version):
    expected = json.loads((FIXTURES / "format-1-kinds.json").read_text())
    np.testing.assert_allclose(output(kind, version), expected[kind], atol=2e-3)
