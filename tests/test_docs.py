"""The docstrings, the pages and the tutorials."""

import doctest
import inspect
import json
import re
import runpy
import shlex
import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from interface import MODULES
from stand_ins import write_examples
from typer.testing import CliRunner

import unbraid
from unbraid.cli import demo
from unbraid.cli.app import app
from unbraid.experiments.parts import solvers_with

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted(ROOT.glob("docs/[a-z]*/*.md")),
]
TUTORIALS = sorted((ROOT / "tutorials").glob("*.py"))
SHORT = ["--steps", "20"]


def public_callables():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            if callable(public := getattr(module, name)):
                yield name, public
                members = (
                    inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else ()
                )
                for member, method in members:
                    is_ours = (getattr(method, "__module__", "") or "").startswith("unbraid")
                    is_own = is_ours and not is_a_librarys_interface(public, member)
                    if is_own and not member.startswith(("_", "extra_repr")):
                        yield f"{name}.{member}", method


def is_a_librarys_interface(kind, member):
    """An abstract method of another library's class, which that library documents."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("unbraid")]
    return any(member in getattr(base, "__abstractmethods__", ()) for base in bases)


def documented_names(docstring, *titles):
    """In the NumPy-style sections with these titles."""
    sections = re.split(r"^(\w+)\n-+\n", docstring, flags=re.MULTILINE)
    text = "".join(
        body for title, body in zip(sections[1::2], sections[2::2], strict=True) if title in titles
    )
    return {
        name
        for line in re.findall(r"^[\w*][^:\n]*", text, re.MULTILINE)
        for name in re.findall(r"\w+", line)
    }


def test_every_public_name_documents_its_arguments_and_its_result():
    faults, names = [], dict(public_callables())
    for name, public in names.items():
        docstring = inspect.cleandoc(public.__doc__ or "")
        faults += [] if docstring else [f"{name} has no docstring"]
        if inspect.isclass(public) and issubclass(public, BaseException):
            continue
        signature = inspect.signature(public)
        # A result is made by unbraid, so its fields are attributes.
        titles = ["Attributes" if name in ("Diagnosis", "Information") else "Parameters"]
        differing = (set(signature.parameters) - {"self"}) ^ documented_names(docstring, *titles)
        differing -= {"bits"} if name == "Information" else set()
        faults += [f"{name}: {argument}" for argument in sorted(differing)]
        returns = not inspect.isclass(public) and signature.return_annotation is not None
        faults += [f"{name}: Returns"] if returns and "Returns\n-------" not in docstring else []
    assert {"ContrastiveICA.transform", "fetch_pump", "PredictiveA2C"} < set(names)
    assert not faults


@pytest.mark.parametrize("script", TUTORIALS, ids=lambda script: script.stem)
@pytest.mark.usefixtures("linear_decoder")
@pytest.mark.filterwarnings(
    "ignore:.*non-interactive", "ignore::sklearn.exceptions.ConvergenceWarning"
)
def test_a_tutorial_runs_on_stand_in_data(script, tmp_path, monkeypatch, capsys):
    """From top to bottom, with short fits, and as the notebook in the manual shows it."""
    monkeypatch.chdir(tmp_path)
    write_examples(tmp_path, monkeypatch)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    monkeypatch.setattr("pooch.HTTPDownloader", lambda **_: pytest.fail)  # nothing is fetched
    code = script.read_text(encoding="utf-8")
    short = re.sub(r"ICA\((n_components=\d)", r"ICA(max_steps=25, \1", code)
    plt.switch_backend("agg")
    exec(short.replace("100_000, 512, 1500", "1000, 64, 30"), {})
    assert plt.get_fignums()
    plt.close("all")
    assert "nan" not in capsys.readouterr().out.split()
    notebook = json.loads((ROOT / f"docs/tutorials/{script.stem}.ipynb").read_bytes())
    shown = "".join(line for cell in notebook["cells"] for line in cell["source"])
    letters = [re.sub(r"%%( \[markdown])?|[#\s]", "", text) for text in (code, shown)]
    assert letters[0] == letters[1], "run `make tutorials`"


@pytest.mark.parametrize(
    "name",
    ["CPC", "ContrastiveICA", "Diagnosis", "Information", "Recordings", "TextFiles", "Word2Vec"]
    + ["diagnose", "load", "mutual_information", "read"]
    + [
        f"{part}.{name}"
        for part in ("losses", "metrics", "datasets")
        for name in getattr(unbraid, part).__all__
        if not name.startswith("fetch_")  # which would reach for the network
    ],
)
def test_docstring_examples(name, linear_decoder):
    public = unbraid
    for part in name.split("."):
        public = getattr(public, part)
    scope = dict(vars(sys.modules[public.__module__]))
    example = doctest.DocTestParser().get_doctest(public.__doc__, scope, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("name", ["results/reproduction.md", "results/cpc.md"])
def test_the_pages_show_the_committed_results(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    blank = re.sub(r"^\| (Simple|Cube|Without|TREC) .*\n", "", page, flags=re.MULTILINE)
    assert blank != page
    assert runpy.run_path(str(ROOT / "docs/tables.py"))["build"](blank)[0] == page, (
        "run `make docs`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("blank_figures")
def test_the_docs_examples_run_and_their_links_lead_somewhere(page, tmp_path, monkeypatch):
    """Python blocks and `unbraid` commands run as they are, but with fewer steps or none."""
    monkeypatch.chdir(tmp_path)
    steps = 50 if page.name == "README.md" else 500
    values = {
        "exact.steps": steps,
        "exact.steps_on_frames": 4 * steps,
        "multiscale.steps": steps // 5,
    }
    monkeypatch.setattr(
        unbraid.ContrastiveICA, "_solvers", solvers_with(values | {"decoder_steps": 0})
    )
    monkeypatch.setattr(demo, "TRAINING_ROWS", 2000)
    monkeypatch.setattr(demo, "TEST_ROWS", 500)
    text, scope = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, scope)
            continue
        for line in re.findall(r"^unbraid (.*)", block, re.MULTILINE):
            arguments = shlex.split(line, comments=True)
            if arguments[0] in ("fit", "demo", "mi") or arguments[:2] == ["cpc", "fit"]:
                arguments += SHORT
            arguments += ["--list"] * (arguments[0] == "reproduce")
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_map_of_the_paper_names_code_that_exists():
    page = (ROOT / "docs/background/equations.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+\.py)`: `(\w+)`", page)
    assert len(named) > 20
    for path, name in named:
        source = (ROOT / "src/unbraid" / path).read_text(encoding="utf-8")
        assert re.search(rf"(def|class) {name}\b", source), (path, name)
