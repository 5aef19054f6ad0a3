import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from stand_ins import write_examples

from unbraid import InputError, datasets

SHARED = Path(__file__).parents[3] / "shared/data"


def test_each_is_downloaded_once_and_read(server, tmp_path, monkeypatch):
    url, files, asked = server
    planted = write_examples(tmp_path, monkeypatch)
    files |= {f"/{path.name}": (path.read_bytes(), 0) for path in tmp_path.iterdir()}
    for name in 2 * list(planted):
        example = getattr(datasets, f"fetch_{name}")(cache=tmp_path / "cache", url=url)
        np.testing.assert_allclose(example.data.arrays[0], planted[name], rtol=1e-6)
        assert len(example.labels) == len(planted[name])
        assert example.data.period > 0
    runs = datasets.fetch_pump_faults(cache=tmp_path / "cache", url=url)
    assert [(len(one.data.channels), one.labels["anomaly"].sum()) for one in runs] == [(4, 50)] * 5
    assert sorted(asked) == sorted(files)


@pytest.mark.parametrize(
    ("served", "cause"), [(None, "404"), ((b"<html>", 0), "another checksum"), ((b"a", 9), "")]
)
def test_a_failed_download_names_the_address_and_the_folder(server, tmp_path, served, cause):
    url, files, _ = server
    files |= {"/COLVAR": served} if served else {}
    (tmp_path / "COLVAR").write_text("mine")
    message = f"^{url}/COLVAR could not be fetched: .*{cause}.*folder {re.escape(str(tmp_path))}"
    with pytest.raises(InputError, match=message):
        datasets.fetch_alanine(cache=tmp_path, url=url)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"COLVAR": "mine"}


@pytest.mark.skipif(not SHARED.exists(), reason="needs copies of the real files")
def test_the_real_files_have_these_checksums(server, tmp_path):
    for path in (
        *SHARED.glob("originals/*"),
        *SHARED.glob("pump/*.csv"),
        *SHARED.glob("eeg/*"),
        *SHARED.glob("pump/*/other/*"),
    ):
        shutil.copy(path, tmp_path)
    shutil.copy(SHARED / "alanine/biased_multithermal.colvar", tmp_path / "COLVAR")
    shapes = {"head_direction": (20_000, 62), "fetal_ecg": (2500, 8), "alanine": (5001, 45)}
    for name, shape in (shapes | {"pump": (9405, 8), "eeg": (30_504, 32)}).items():
        example = getattr(datasets, f"fetch_{name}")(cache=tmp_path, url=server[0])
        assert example.data.arrays[0].shape == shape
    assert len(datasets.fetch_pump_faults(cache=tmp_path, url=server[0])) == 5
    assert not server[2]
