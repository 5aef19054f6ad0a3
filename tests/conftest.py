import gc
import os
import pickle

import hypothesis
import pytest
import torch
from filelock import FileLock
from planted import lifelike, planted

from unbraid import ContrastiveICA
from unbraid.experiments.parts import solvers_with

if not torch.cuda.is_available():  # Triton reads this when its kernels are defined
    os.environ["TRITON_INTERPRET"] = "1"

gc.set_threshold(50_000, 20, 20)  # the libraries' million objects are slow to look through
hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def fit_once(tmp_path_factory):
    """Of parallel workers, the first that needs a model fits it, and the others load it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def fitted_model(name, model, X):
        path = folder / f"{name}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(model.fit(X)))
        return pickle.loads(path.read_bytes())

    return fitted_model


@pytest.fixture
def linear_decoder(monkeypatch):
    """For tests that rebuild no channels. Training the decoder takes a third of a short fit."""
    monkeypatch.setattr(ContrastiveICA, "_solvers", solvers_with({"decoder_steps": 0}))


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests that do not look at the report. Its figures are built, but not rasterised."""
    monkeypatch.setattr("unbraid.report.figures.png", lambda figure: b"")


@pytest.fixture(scope="session")
def walk():
    """Three Laplace walks, and their nonlinear mixture in five channels."""
    return planted(12_000, 3, n_channels=5)


@pytest.fixture(scope="session")
def fitted(walk, fit_once):
    """Shared by many tests, so leave it as it is."""
    return fit_once("walk", ContrastiveICA(3, max_steps=700, random_state=0), walk[1][:10_000])


@pytest.fixture(scope="session")
def cells():
    """Two coordinates, and the spike counts of 60 place cells."""
    return lifelike("place-cells", 20_000)


@pytest.fixture(scope="session")
def smoothing_model(cells, fit_once):
    """Shared too."""
    return fit_once("cells", ContrastiveICA(2, random_state=0), cells[1][:16_000])
